//! Governing the catalog: checking files, changing it, who may do what, and the settings.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod changes;
mod exchange;
mod files;
mod mistakes;
mod real_kafka;
mod settings;

use serde_json::Value;
use support::Node;

const ORDERS: &str = "shop.in.orders.created";
const SHOP: &str = "
topics:
  - name: shop.in.orders.created
    owner: checkout
    retention: 1d
    partitions: 3
    key: {field: orderId}
    schema: {type: object, properties: {orderId: {type: string}, amount: {type: number}}}
routes:
  - {name: orders, owner: checkout, context: /orders, topic: shop.in.orders.created}
";

#[track_caller]
fn exported(node: &Node) -> Value {
    node.get("/api/v1/export/catalog").expect(200)
}

#[track_caller]
fn revision(node: &Node) -> Value {
    node.status()["catalog"]["revision"].take()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}
