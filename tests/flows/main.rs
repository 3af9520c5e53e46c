//! Replies, callbacks, idempotency, gateways, CloudEvents and the delivery guarantees.

#[path = "../support/mod.rs"]
mod support;

mod callbacks;
mod cloudevents;
mod examples;
mod gateway;
mod guarantees;
mod idempotency;
mod replies;

use reqwest::Method;
use serde_json::{Value, json};
use support::{Answer, MockKafka, Node, eventually, until};

const TOPIC: &str = "shop.command.orders.place";
const REPLIES: &str = "shop.command.orders.place.reply";
const PATH: &str = "/in/orders";

/// [`TOPIC`], [`REPLIES`] and a route at [`PATH`]. The options are more members of their YAML mappings.
fn catalog(topic_options: &str, route_options: &str) -> String {
    let ready = "owner: shop, retention: 1d, schema: {}";
    format!(
        "topics: [{{name: {TOPIC}, {ready}, {topic_options}}}, {{name: {REPLIES}, {ready}}}]\n\
         routes: [{{name: orders, owner: shop, context: /orders, topic: {TOPIC}, {route_options}}}]"
    )
}

fn mock_kafka() -> MockKafka {
    MockKafka::with_topics(&[(TOPIC, 1), (REPLIES, 1), ("callback.out", 1)])
}

#[track_caller]
fn wait_for_kafka(node: &Node, state: &str) {
    until(&format!("Kafka to be {state}"), || node.status()["kafka"]["state"] == state);
}

#[track_caller]
fn wait_for_outbox(node: &Node) {
    until("the outbox to empty", || node.status()["outbox"]["waiting"] == 0);
}

#[track_caller]
fn post_with(node: &Node, token: &str, headers: &[(&str, &str)], body: impl ToString) -> Answer {
    let request = node.request_as(token, Method::POST, PATH).body(body.to_string());
    Answer::to(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)))
}

/// Waits for the record at this place in a topic of one partition.
#[track_caller]
fn record_at(node: &Node, topic: &str, place: usize) -> Value {
    eventually("a record", || node.records(topic).get(place).cloned())
}

/// Plays a responder, through the records API.
#[track_caller]
fn respond(node: &Node, request: &Value, status: Option<&str>, payload: Value) {
    let mut headers = json!({"correlation-id": request["headers"]["correlation-id"]});
    status.inspect(|status| headers["reply-status"] = (*status).into());
    let topic = request["headers"]["reply-to"].as_str().unwrap();
    node.post(&format!("/api/v1/topics/{topic}/records"), json!({"headers": headers, "value": payload})).expect(202);
}
