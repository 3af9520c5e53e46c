//! Several nodes, coordinated by Kafka alone. Consumer groups are tried only on real Kafka.

#[path = "../support/mod.rs"]
mod support;

mod catalog;
mod membership;
mod traffic;

use serde_json::Value;
use support::{Kafka, MockKafka, Node, until};

const KEY: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
const ORDERS: &str = "shop.in.orders.created";
const QUESTIONS: &str = "shop.command.stock.check";
const REPLIES: &str = "shop.command.stock.check.reply";
const CATALOG: &str = "
topics:
  - {name: shop.in.orders.created, owner: shop, retention: 1d, partitions: 6, key: {field: n}, schema: {type: object}}
  - {name: shop.command.stock.check, owner: shop, retention: 1d, partitions: 1, schema: {type: object}}
  - {name: shop.command.stock.check.reply, owner: shop, retention: 1d, partitions: 1, schema: {type: object}}
routes:
  - {name: orders, owner: shop, context: /orders, topic: shop.in.orders.created}
  - {name: stock, owner: shop, context: /stock, topic: shop.command.stock.check, flow: request_reply,
     reply_topic: shop.command.stock.check.reply, timeout: 60s}
";

fn mock() -> MockKafka {
    MockKafka::with_topics(&[("waybill.cluster.test", 1), (ORDERS, 6), (QUESTIONS, 1), (REPLIES, 1)])
}

fn settings(brokers: &str) -> String {
    format!("[kafka]\nbrokers = \"{brokers}\"\n[cluster]\nname = \"test\"\n")
}

/// Not started yet.
fn member(brokers: &str, key: &str) -> Node {
    let node = Node::new(&settings(brokers));
    node.write("data/master.key", key);
    node
}

fn three(brokers: &str) -> [Node; 3] {
    let mut nodes = [(); 3].map(|()| member(brokers, KEY));
    nodes.iter_mut().for_each(Node::start);
    until("a first change", || nodes[0].apply(CATALOG).status == 200);
    agree(&nodes);
    nodes
}

fn route(name: &str, description: &str) -> String {
    format!("routes: [{{name: {name}, description: {description}, owner: shop, context: /{name}, topic: {ORDERS}}}]")
}

fn revision(node: &Node) -> Value {
    node.status()["catalog"]["revision"].take()
}

fn agree(nodes: &[Node]) {
    until("the nodes to agree", || nodes.iter().all(|node| revision(node) == revision(&nodes[0])));
}

#[test]
#[ignore = "needs real Kafka"]
fn three_nodes_work_together_on_real_kafka() {
    let kafka = Kafka::started();
    let mut nodes = three(&kafka.brokers());
    catalog::an_apply_routes_everywhere(&nodes);
    catalog::conflicts_have_one_winner(&nodes);
    catalog::tokens_are_shared(&nodes);
    traffic::replies_reach_their_callers(&nodes, &kafka.brokers());
    traffic::every_node_serves_every_room(&nodes);
    traffic::a_crash_loses_no_notification(&mut nodes);
}
