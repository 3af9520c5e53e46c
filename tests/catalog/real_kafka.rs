//! Provisioning and drift, as Kafka's own tools see them.

use std::time::Duration;

use rdkafka::{
    ClientConfig,
    consumer::{BaseConsumer, Consumer},
};
use serde_json::json;

use crate::{
    ORDERS, SHOP, assert_says,
    support::{Kafka, Node, read_topic, until},
};

const LANES: &str = "
topics:
  - {name: shop.in.orders.lanes, owner: o, retention: forever, schema: {}, partitions: 4, partition_by: {var: payload.lane},
     replication: 1, config: {max.message.bytes: 70000}}
  - {name: shop.in.orders.draft}
  - {name: Theirs, existing: true, owner: o, retention: 1d, schema: {}}
routes: [{name: lanes, owner: o, context: /lanes, topic: shop.in.orders.lanes}]
";

#[test]
#[ignore = "needs real Kafka"]
fn kafkas_topics_are_as_declared_drift_is_reported_and_nothing_is_deleted() {
    let kafka = Kafka::formatted(1, false);
    let node = Node::serving(&kafka.settings(), SHOP);
    node.apply(LANES).expect(200);
    kafka.start(None);
    let on_kafka = |topic: &str| node.get(&format!("/api/v1/topics/{topic}")).expect(200)["status"]["kafka"].take();
    until("the topics", || [ORDERS, "shop.in.orders.lanes"].iter().all(|topic| on_kafka(topic)["exists"] == true));
    let described = kafka.tool(&["topics", "--describe"]);
    let line = |topic: &str| described.lines().find(|line| line.contains(topic) && line.contains("PartitionCount"));
    assert_says(line(ORDERS).unwrap(), &["PartitionCount: 3", "retention.ms=86400000", "LogAppendTime"]);
    assert_says(line("lanes").unwrap(), &["PartitionCount: 4", "retention.ms=-1", "max.message.bytes=70000"]);
    assert_eq!((line("draft"), line("Theirs")), (None, None));
    assert_says(&on_kafka("Theirs").to_string(), &["Kafka does not have it"]);

    (0..8).for_each(|n| drop(node.post("/in/lanes", json!({"lane": n % 4})).expect(202)));
    until("the outbox to drain", || node.status()["outbox"]["waiting"] == 0);
    let records = read_topic(&kafka.brokers(), "shop.in.orders.lanes");
    assert!(records.len() == 8 && records.iter().all(|record| record.json()["payload"]["lane"] == record.partition));

    let altered = [
        "configs",
        "--alter",
        "--entity-type",
        "topics",
        "--entity-name",
        ORDERS,
        "--add-config",
        "retention.ms=7200000,segment.ms=600000",
    ];
    kafka.tool(&altered);
    let drift = json!([{"setting": "retention.ms", "declared": "86400000", "actual": "7200000"}]);
    until("the drift", || on_kafka(ORDERS)["drift"] == drift);
    assert_says(&node.cli(&["status"]).stdout, &["retention.ms is 7200000 on Kafka"]);

    node.write("more.yaml", &SHOP.replace("partitions: 3", "partitions: 5").replace("1d", "2d"));
    assert_says(&node.cli(&["apply", "more.yaml"]).failed().stderr, &["--allow repartition"]);
    node.cli(&["apply", "more.yaml", "--allow", "repartition"]).succeeded();
    until("the change", || on_kafka(ORDERS)["drift"] == json!([]));

    // A group that nobody declared reads the topic, and lineage sees it.
    let consumer: BaseConsumer =
        ClientConfig::new().set("bootstrap.servers", kafka.brokers()).set("group.id", "stranger").create().unwrap();
    consumer.subscribe(&[ORDERS]).unwrap();
    until("the group to be seen", || {
        consumer.poll(Duration::from_millis(200));
        node.post("/api/v1/lineage/check", "").expect(200);
        node.get(&format!("/api/v1/topics/{ORDERS}")).json["status"]["consumers"][0]["name"] == "stranger"
    });

    node.cli(&["delete", "route", "orders"]).succeeded();
    assert_says(
        &node.cli(&["delete", "topic", ORDERS]).succeeded().stderr,
        &["may break the undeclared consumer group stranger"],
    );
    let described = kafka.tool(&["topics", "--describe", "--topic", ORDERS]);
    assert_says(&described, &["PartitionCount: 5", "retention.ms=172800000", "segment.ms=600000"]);
}
