//! From HTTP to a topic, directly and through the outbox.

#[path = "../support/mod.rs"]
mod support;

use serde_json::json;
use support::{Kafka, MockKafka, Node, read_topic, until};

const ORDERS: &str = "shop.in.orders.created";
const CATALOG: &str = "
topics:
  - {name: shop.in.orders.created, owner: checkout, retention: 1d, partitions: 3, key: {field: orderId}, schema: {type: object}}
routes:
  - {name: orders, owner: checkout, context: /orders, topic: shop.in.orders.created}
";

#[test]
fn an_event_is_queued_while_kafka_is_down_and_arrives_after_a_crash() {
    let kafka = MockKafka::with_topics(&[(ORDERS, 3)]);
    let mut node = Node::serving(&kafka.settings(), CATALOG);
    node.post("/in/orders", json!({"orderId": "a", "n": 1})).expect(202);
    until("the first event", || read_topic(&kafka.brokers(), ORDERS).len() == 1);
    kafka.0.broker_down(1).unwrap();
    assert_eq!(node.post("/in/orders", json!({"orderId": "a", "n": 2})).expect(202)["status"], "queued");
    node.kill();
    kafka.0.broker_up(1).unwrap();
    node.start();
    until("the outbox to drain", || node.status()["outbox"]["waiting"] == 0);
    let numbers: Vec<_> =
        read_topic(&kafka.brokers(), ORDERS).iter().map(|record| record.json()["payload"]["n"].clone()).collect();
    assert_eq!(numbers, [1, 2]);
}

#[test]
#[ignore = "needs real Kafka"]
fn a_ready_topic_is_created_on_kafka_and_takes_events() {
    let kafka = Kafka::started();
    let node = Node::serving(&kafka.settings(), CATALOG);
    node.post("/in/orders", json!({"orderId": "a"})).expect(202);
    until("the event", || node.records(ORDERS).len() == 1);
    assert_eq!(read_topic(&kafka.brokers(), ORDERS)[0].key.as_deref(), Some("a"));
}
