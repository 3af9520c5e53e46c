//! Kafka answers with an error: an outage pauses the topic, and only a record that fails alone steps aside.

use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr, RDKafkaRespErr::*};
use serde_json::json;

use crate::{
    CATALOG, NDJSON, ORDERS, entries, numbers, order, send, serving_with,
    support::{MockKafka, Node, read_topic, until},
    until_drained,
};

const DLT: &str = "shop.in.orders.created.dlt";
const INVALID: RDKafkaRespErr = RD_KAFKA_RESP_ERR_INVALID_RECORD;

fn serving(settings: &str, catalog: &str) -> (MockKafka, Node) {
    let kafka = MockKafka::with_topics(&[(ORDERS, 3), (DLT, 3)]);
    let node = serving_with(&kafka, settings, catalog);
    (kafka, node)
}

/// The answers to the next produce requests.
fn answer_with(kafka: &MockKafka, errors: &[RDKafkaRespErr]) {
    kafka.0.request_errors(RDKafkaApiKey::Produce, errors);
}

#[test]
fn only_the_record_that_fails_alone_steps_aside_and_the_others_keep_their_order() {
    // The lingering makes one request of the batch.
    let (kafka, node) = serving("properties = { \"linger.ms\" = 200 }\n[outbox]\nretry_every = \"7h\"", CATALOG);
    answer_with(&kafka, &[INVALID, RD_KAFKA_RESP_ERR_NO_ERROR, INVALID]);
    let lines: String = (1..=4).map(|n| format!("{}\n", json!({"orderId": "a", "n": n}))).collect();
    assert_eq!(send(&node, "/in/orders", &[NDJSON], lines).expect(202)["status"], "queued");
    order(&node, 5);
    until("one record to be left", || {
        let topic = node.status()["outbox"]["topics"][0].clone();
        topic["waiting"] == 1 && topic["refused"] == 1
    });
    assert_eq!(numbers(&kafka.brokers(), ORDERS), [1, 3, 4, 5]);
    let refused = entries(&node).remove(0);
    assert_eq!((&refused["status"], &refused["retry_count"]), (&json!("RETRYING"), &json!(1)));
    assert!(refused["error"].as_str().unwrap().contains("InvalidRecord"), "{refused}");
}

#[test]
fn a_refused_record_is_tried_again_and_arrives_if_kafka_relents() {
    let (kafka, node) = serving("[outbox]\nretry_every = \"1s\"", CATALOG);
    answer_with(&kafka, &[INVALID; 3]);
    order(&node, 1);
    until_drained(&node);
    assert_eq!((numbers(&kafka.brokers(), ORDERS), node.status()["dead_letters"].take()), (vec![1], json!(0)));
}

#[test]
fn past_max_retries_a_record_is_dead_until_it_is_replayed_or_discarded() {
    let (kafka, mut node) = serving("[outbox]\nretry_every = \"1s\"\nmax_retries = 2", CATALOG);
    let ids = [1, 2].map(|n| {
        // Once in company, and then alone for each retry.
        answer_with(&kafka, &[RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE; 3]);
        let id = order(&node, n)["id"].as_str().unwrap().to_owned();
        until("a dead letter", || node.status()["dead_letters"] == n);
        id
    });
    node.kill();
    node.start();
    order(&node, 3);
    until_drained(&node);
    let dead = node.cli(&["outbox", "--status", "DEAD", "--json"]).json()["entries"].take();
    assert_eq!((&dead[0]["id"], &dead[0]["retry_count"], &dead[1]["id"]), (&json!(ids[0]), &json!(2), &json!(ids[1])));
    assert!(node.cli(&["dead", "list"]).succeeded().stdout.contains("MessageSizeTooLarge"));
    node.cli(&["dead", "replay", &ids[0]]).succeeded();
    node.cli(&["dead", "discard", &ids[1]]).succeeded();
    assert!(node.cli(&["dead", "replay", &ids[1]]).failed().stderr.contains("no such dead letter"));
    until_drained(&node);
    assert_eq!((numbers(&kafka.brokers(), ORDERS), node.status()["dead_letters"].take()), (vec![3, 1], json!(0)));
    assert_eq!(read_topic(&kafka.brokers(), ORDERS)[1].header("waybill-id"), Some(&*ids[0]));
    let shown: Vec<_> = entries(&node).into_iter().filter(|entry| entry["id"] == ids[1]).collect();
    assert!(shown.is_empty(), "an event that never reached its topic is shown as delivered: {shown:?}");
}

#[test]
fn past_max_retries_a_record_goes_to_the_dead_letter_topic_with_its_reason() {
    let catalog = CATALOG.replace("partitions: 3", &format!("partitions: 3\n    dlt_topic: {DLT}"));
    let (kafka, node) = serving("[outbox]\nretry_every = \"1s\"\nmax_retries = 1", &catalog);
    answer_with(&kafka, &[INVALID; 2]);
    let id = order(&node, 1)["id"].take();
    until("the dead-letter topic to have it", || numbers(&kafka.brokers(), DLT) == [1]);
    let record = read_topic(&kafka.brokers(), DLT).remove(0);
    assert_eq!((record.key.as_deref(), record.header("waybill-id")), (Some("a"), id.as_str()));
    assert!(record.header("waybill-error").unwrap().contains("InvalidRecord"));
    until_drained(&node);
    assert_eq!((numbers(&kafka.brokers(), ORDERS), node.status()["dead_letters"].take()), (vec![], json!(0)));
}

/// The error outlasts `max_retries`, and then goes away.
fn assert_is_an_outage(error: RDKafkaRespErr) {
    let (kafka, node) = serving("[outbox]\nretry_every = \"1s\"\nmax_retries = 1", CATALOG);
    order(&node, 0);
    until_drained(&node);
    answer_with(&kafka, &[error; 1000]);
    (1..=5).for_each(|n| assert_eq!(order(&node, n)["status"], "queued"));
    let mut ticks = std::collections::HashSet::new();
    until("three ticks", || {
        let retrying = node.get("/api/v1/outbox?status=RETRYING").expect(200)["entries"][0].clone();
        assert!(retrying.is_null() || retrying["retry_count"] == 0, "{retrying}");
        ticks.extend(retrying["last_attempt_at"].as_str().map(String::from));
        ticks.len() >= 3
    });
    until("the topic to be paused", || node.status()["attention"].to_string().contains("is paused"));
    kafka.0.clear_request_errors(RDKafkaApiKey::Produce);
    until_drained(&node);
    assert_eq!(
        (numbers(&kafka.brokers(), ORDERS), node.status()["dead_letters"].take()),
        (Vec::from_iter(0..=5), json!(0))
    );
}

#[test]
fn a_revoked_permission_pauses_the_topic_and_uses_up_no_retries() {
    assert_is_an_outage(RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED);
}

#[test]
fn an_error_that_is_not_known_to_be_the_records_is_an_outage() {
    assert_is_an_outage(RD_KAFKA_RESP_ERR_POLICY_VIOLATION);
}

#[test]
fn after_a_fatal_error_the_producer_is_made_anew_and_nothing_is_lost() {
    let (kafka, node) = serving("[outbox]\nretry_every = \"1s\"\nmax_retries = 1", CATALOG);
    order(&node, 0);
    until_drained(&node);
    answer_with(
        &kafka,
        &[RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED, RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER],
    );
    (1..=5).for_each(|n| drop(order(&node, n)));
    until_drained(&node);
    assert_eq!(numbers(&kafka.brokers(), ORDERS), Vec::from_iter(0..=5));
}
