//! Subscriptions, from a topic's records to each kind of channel.

#[path = "../support/mod.rs"]
mod support;

mod applications;
mod catching_up;
mod filters;
mod formats;
mod holding;
mod kafka;
mod mail;
mod queues;
mod rooms;
mod sensitive;
mod services;
mod webhooks;

use serde_json::{Value, json};
use support::{Node, eventually, until};

const TOPIC: &str = "plant.event.devices.changed";
const CHANGES: &str = "format: change";
const PLAIN: &str = "format: json";

/// A node with [`TOPIC`]. Here and below, `options` are more members of a YAML mapping.
#[track_caller]
fn plant(settings: &str, options: &str) -> Node {
    Node::serving(settings, &topic(TOPIC, options))
}

fn topic(name: &str, options: &str) -> String {
    format!("topics: [{{name: {name}, owner: ops, retention: 1d, schema: {{type: object}}, {options}}}]")
}

/// Subscribes to [`TOPIC`], with a queue of the subscription's name.
#[track_caller]
fn subscribe(node: &Node, name: &str, options: &str) {
    subscribe_with(node, name, &format!("queue: {name}"), options);
}

#[track_caller]
fn subscribe_with(node: &Node, name: &str, channels: &str, options: &str) {
    node.apply(&subscription(name, channels, options)).expect(200);
}

fn subscription(name: &str, channels: &str, options: &str) -> String {
    format!("subscriptions: [{{name: {name}, owner: ops, topic: {TOPIC}, channels: [{channels}], {options}}}]")
}

fn webhook(url: &str) -> String {
    format!("webhook: {{url: '{url}'}}")
}

#[track_caller]
fn write(node: &Node, payloads: impl IntoIterator<Item = Value>) {
    write_records(node, payloads.into_iter().map(|payload| json!({"value": payload})));
}

#[track_caller]
fn write_records(node: &Node, records: impl IntoIterator<Item = Value>) {
    node.post(&format!("/api/v1/topics/{TOPIC}/records"), json!({"records": Value::from_iter(records)})).expect(202);
}

fn update(device: &str, old: Value, new: Value) -> Value {
    json!({"type": "ENTITY_UPDATED", "entity_type": "Device", "entity_id": device, "old_values": old, "new_values": new})
}

fn goes(device: &str, from: &str, to: &str) -> Value {
    update(device, json!({"status": from}), json!({"status": to}))
}

fn cpu(server: &str, value: i64) -> Value {
    json!({"type": "METRIC_CHANGED", "entity_type": "Server", "entity_id": server, "metric_name": "cpu", "metric_value": value})
}

fn at_second(second: u8, mut event: Value) -> Value {
    event["timestamp"] = format!("2026-07-12T11:30:{second:02}Z").into();
    event
}

fn numbered(numbers: std::ops::Range<u64>) -> impl Iterator<Item = Value> {
    numbers.map(|number| json!({"n": number}))
}

#[track_caller]
fn status_of(node: &Node, name: &str) -> Value {
    node.get(&format!("/api/v1/subscriptions/{name}")).expect(200)["status"].take()
}

/// Returns once all that is on the topic was matched, and what came of it is stored.
#[track_caller]
fn catch_up(node: &Node, name: &str) {
    until(&format!("{name} to catch up"), || status_of(node, name)["lag"] == 0);
}

/// Returns once nothing is left to match or to deliver.
#[track_caller]
fn settle(node: &Node, name: &str) {
    catch_up(node, name);
    until(&format!("{name}'s deliveries"), || status_of(node, name)["waiting"] == 0);
}

/// Takes every notification that is in a queue now.
#[track_caller]
fn drain(node: &Node, queue: &str) -> Vec<Value> {
    let mut notifications = Vec::new();
    loop {
        let pulled = node.post(&format!("/api/v1/queues/{queue}/pull"), json!({"max": 1000})).expect(200);
        let receipts = each(list(&pulled["messages"]), "/receipt");
        if receipts == json!([]) {
            return notifications;
        }
        node.post(&format!("/api/v1/queues/{queue}/ack"), json!({"receipts": receipts})).expect(200);
        notifications.extend(list(&pulled["messages"]).iter().map(|message| message["notification"].clone()));
    }
}

/// All the events that a subscription with its own queue was told since the last call.
#[track_caller]
fn told(node: &Node, name: &str) -> Vec<Value> {
    catch_up(node, name);
    events_in(&drain(node, name))
}

/// Waits for what a debounce or cooldown holds.
#[track_caller]
fn released(node: &Node, queue: &str) -> Vec<Value> {
    eventually("a notification", || Some(drain(node, queue)).filter(|all| !all.is_empty()))
}

fn events_in(notifications: &[Value]) -> Vec<Value> {
    notifications.iter().flat_map(|notification| list(&notification["events"])).cloned().collect()
}

#[track_caller]
fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// What a JSON pointer gives in each value, or null.
fn each(values: &[Value], pointer: &str) -> Value {
    values.iter().map(|value| value.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[track_caller]
fn dead_letters(node: &Node, count: usize) -> Vec<Value> {
    eventually(&format!("{count} dead letters"), || {
        Some(list(&node.get("/api/v1/dead-letters").expect(200)["dead_letters"]).to_vec())
            .filter(|all| all.len() == count)
    })
}
