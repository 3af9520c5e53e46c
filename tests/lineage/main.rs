//! Who reads which field, and the changes that are refused for their sake.

#[path = "../support/mod.rs"]
mod support;

mod gate;
mod observed;
mod public_sets;
mod queries;

use serde_json::{Value, json};
use support::Node;

const ORDERS: &str = "shop.in.orders.created";

fn topic(name: &str, properties: Value) -> Value {
    json!({"name": name, "owner": "o", "retention": "1d", "schema": {"type": "object", "properties": properties}})
}

fn orders() -> Value {
    let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
    let items = json!({"type": "array", "items": {"type": "object", "properties": {"sku": text, "price": number}}});
    topic(
        ORDERS,
        json!({"orderId": text, "amount": number, "region": text, "status": text, "coupon": text, "items": items}),
    )
}

fn consumer(name: &str, topic: &str, fields: &[&str]) -> Value {
    json!({"name": name, "owner": format!("team-{}", name.to_lowercase()), "subscriptions": [{"topic": topic, "fields": fields}]})
}

fn serving(catalog: Value) -> Node {
    Node::serving("", &catalog.to_string())
}

fn names(readers: &Value) -> Vec<&str> {
    readers.as_array().unwrap().iter().map(|reader| reader["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}
