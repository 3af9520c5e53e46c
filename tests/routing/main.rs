//! From HTTP to a topic, directly and through the outbox.

#[path = "../support/mod.rs"]
mod support;

mod bodies;
mod first_run;
mod ingress;
mod load;
mod outbox;
mod public_sets;
mod real_kafka;
mod refusals;
mod refused_records;

use reqwest::Method;
use serde_json::{Value, json};
use support::{Answer, MockKafka, Node, read_topic, until};

const ORDERS: &str = "shop.in.orders.created";
const CATALOG: &str = "
topics:
  - name: shop.in.orders.created
    owner: checkout
    retention: 1d
    partitions: 3
    key: {field: orderId}
    schema: {type: object, properties: {n: {type: integer}, items: {items: {required: [sku]}}}}
routes:
  - {name: orders, owner: checkout, context: /orders, topic: shop.in.orders.created}
";
const NDJSON: (&str, &str) = ("content-type", "application/x-ndjson");

/// The mock cluster never answers about its topics' settings, so the catalog is applied before it is named.
fn serving_with(kafka: &MockKafka, settings: &str, catalog: &str) -> Node {
    let mut node = Node::serving("", catalog);
    node.kill();
    node.configure(&format!("{}{settings}", kafka.settings()));
    node.start();
    until_kafka_is(&node, "up");
    node
}

fn send(node: &Node, path: &str, headers: &[(&str, &str)], body: impl Into<reqwest::blocking::Body>) -> Answer {
    let request = node.request(Method::POST, path).body(body);
    Answer::to(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)))
}

/// Sends the `n`th event of one order, which must be accepted.
#[track_caller]
fn order(node: &Node, n: u64) -> Value {
    node.post("/in/orders", json!({"orderId": "a", "n": n})).expect(202)
}

fn numbers(brokers: &str, topic: &str) -> Vec<u64> {
    read_topic(brokers, topic).iter().map(|record| record.json()["payload"]["n"].as_u64().unwrap()).collect()
}

/// The outbox's entries, as `waybill outbox` gives them.
fn entries(node: &Node) -> Vec<Value> {
    serde_json::from_value(node.cli(&["outbox", "--json"]).succeeded().json()["entries"].take()).unwrap()
}

#[track_caller]
fn until_kafka_is(node: &Node, state: &str) {
    until(&format!("Kafka to be {state}"), || node.status()["kafka"]["state"] == state);
}

#[track_caller]
fn until_drained(node: &Node) {
    until("the outbox to drain", || node.status()["outbox"]["waiting"] == 0);
}
