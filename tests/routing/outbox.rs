//! Events wait out an outage, and operators can see them wait.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    CATALOG, ORDERS, entries, load, numbers, order, serving_with,
    support::{MockKafka, Node, eventually, until},
    until_drained,
};

fn with_kafka_down(outbox: &str) -> (MockKafka, Node) {
    let kafka = MockKafka::with_topics(&[(ORDERS, 3)]);
    kafka.0.broker_down(1).unwrap();
    let node = Node::serving(&format!("{}[outbox]\n{outbox}", kafka.settings()), CATALOG);
    (kafka, node)
}

#[test]
fn with_kafka_healthy_an_event_is_published_and_never_stored() {
    let kafka = MockKafka::with_topics(&[(ORDERS, 3)]);
    let node = serving_with(&kafka, "[outbox]\npublish_wait = \"60s\"", CATALOG);
    assert_eq!(order(&node, 1)["status"], "published");
    assert_eq!(numbers(&kafka.brokers(), ORDERS), [1]);
    assert_eq!(entries(&node), [Value::Null; 0]);
}

#[test]
fn a_first_boot_without_kafka_is_ready_and_its_events_outlive_a_clean_stop_and_a_crash() {
    let (kafka, mut node) = with_kafka_down("");
    node.get("/readyz").expect(200);
    assert_eq!(order(&node, 1)["status"], "queued");
    assert!(node.cli(&["status"]).succeeded().stdout.contains("Kafka is out of reach"));
    node.stop();
    node.start();
    assert_eq!(order(&node, 2)["status"], "queued");
    node.kill();
    kafka.0.broker_up(1).unwrap();
    node.start();
    order(&node, 3);
    until_drained(&node);
    assert_eq!(numbers(&kafka.brokers(), ORDERS), [1, 2, 3]);
}

#[test]
fn an_event_that_kafka_took_and_never_acknowledged_is_kept() {
    let kafka = MockKafka::with_topics(&[(ORDERS, 3)]);
    let mut node = serving_with(&kafka, "", CATALOG);
    kafka.0.broker_round_trip_time(1, Duration::from_secs(600)).unwrap();
    assert_eq!(order(&node, 1)["status"], "queued");
    kafka.0.broker_down(1).unwrap();
    node.kill();
    node.start();
    assert_eq!(node.status()["outbox"]["waiting"], 1);
    kafka.0.broker_round_trip_time(1, Duration::ZERO).and_then(|()| kafka.0.broker_up(1)).unwrap();
    until_drained(&node);
    assert_eq!(numbers(&kafka.brokers(), ORDERS).last(), Some(&1));
}

#[test]
fn an_entry_waits_is_retried_each_tick_is_delivered_and_then_vanishes() {
    let settings = |kafka: &MockKafka, tick, keep| {
        format!("{}[outbox]\nmax_retries = 1\nretry_every = \"{tick}\"\nkeep_delivered = \"{keep}\"", kafka.settings())
    };
    let (kafka, mut node) = with_kafka_down("retry_every = \"7h\"");
    let id = order(&node, 1)["id"].take();
    let entry = entries(&node).remove(0);
    assert_eq!((&entry["id"], &entry["status"], &entry["max_retries"]), (&id, &json!("NOT_PROCESSING"), &json!(10)));

    // Neither the retry count nor the time for which delivered entries are kept touches one that waits.
    let restart = |node: &mut Node, keep| {
        node.kill();
        node.configure(&settings(&kafka, "1s", keep));
        node.start();
    };
    restart(&mut node, "1ms");
    let mut last = entry;
    for _ in 0..3 {
        let moved = |entry: &Value| entry["last_attempt_at"] != last["last_attempt_at"];
        let entry = eventually("a tick", || entries(&node).pop().filter(moved));
        assert_eq!((&entry["status"], &entry["retry_count"]), (&json!("RETRYING"), &json!(0)));
        assert!(entry["next_retry_at"].is_string() && entry["next_retry_at"] != last["next_retry_at"]);
        last = entry;
    }
    assert!(node.cli(&["trace", id.as_str().unwrap()]).succeeded().stdout.contains("RETRYING"));

    restart(&mut node, "3d");
    kafka.0.broker_up(1).unwrap();
    until_drained(&node);
    restart(&mut node, "3d");
    assert!(node.cli(&["outbox", "--status", "delete"]).succeeded().stdout.contains(id.as_str().unwrap()));
    restart(&mut node, "1s");
    until("the entry to vanish", || entries(&node).is_empty() && node.status()["outbox"]["bytes"] == 0);
    assert_eq!(numbers(&kafka.brokers(), ORDERS), [1]);
}

#[test]
fn under_load_an_outage_and_a_crash_lose_and_reorder_nothing() {
    let kafka = MockKafka::with_topics(&[(ORDERS, 3)]);
    let mut node = serving_with(&kafka, "", CATALOG);
    let accepted = load::during(&mut node, |node, load| {
        load.wait_for(100);
        kafka.0.broker_down(1).unwrap();
        load.wait_for(100);
        node.kill();
        node.start();
        load.wait_for(100);
        kafka.0.broker_up(1).unwrap();
        until("direct sending to resume", || load.is_published());
    });
    load::assert_all_arrived(&node, &kafka.brokers(), &accepted);
}

#[test]
fn a_topic_with_a_backlog_goes_only_with_leave_and_its_events_can_be_replayed() {
    let (kafka, node) = with_kafka_down("");
    (1..=3).for_each(|n| drop(order(&node, n)));
    node.cli(&["delete", "route", "orders"]).succeeded();
    assert!(node.cli(&["delete", "topic", ORDERS]).failed().stderr.contains("--allow backlog"));
    node.cli(&["delete", "topic", ORDERS, "--allow", "backlog"]).succeeded();
    assert_eq!(node.status()["dead_letters"], 3);
    assert!(node.cli(&["dead", "replay", "--all"]).failed().stderr.contains("3 stay dead"));
    node.apply(CATALOG).expect(200);
    node.cli(&["dead", "replay", "--source", ORDERS]).succeeded();
    kafka.0.broker_up(1).unwrap();
    until_drained(&node);
    assert_eq!(numbers(&kafka.brokers(), ORDERS), [1, 2, 3]);
}

#[test]
fn settings_that_would_weaken_the_producer_stop_the_start() {
    for property in ["acks = 1", "\"enable.idempotence\" = false", "\"message.timeout.ms\" = 300000"] {
        let node = Node::new(&format!("{}properties = {{ {property} }}", MockKafka::with_topics(&[]).settings()));
        assert!(node.cli(&["serve"]).failed().stderr.contains("must be"), "{property}");
    }
}
