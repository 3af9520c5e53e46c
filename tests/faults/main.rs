//! The promises under faults. `suite` says how to run the fault suite, short or long.

#[path = "../support/mod.rs"]
mod support;

mod damage;
mod disk;
mod ledger;
mod limits;
mod link;
mod machine;
mod maintenance;
mod openapi;
mod power;
mod secured;
mod suite;
mod traffic;

use serde_json::{Value, json};
use support::{Answer, MockKafka, Node, read_topic, until};
use traffic::{DIRECT, PARTITIONS, STORED};

fn kafka_that_is_down() -> MockKafka {
    let kafka = MockKafka::with_topics(&[(DIRECT, PARTITIONS), (STORED, PARTITIONS)]);
    kafka.0.broker_down(1).unwrap();
    kafka
}

fn send(node: &Node, number: u64) -> Answer {
    node.post("/in/direct", json!({"key": 1, "n": number}))
}

fn drain(node: &Node) {
    until("the outbox to drain", || node.status()["outbox"]["waiting"] == 0);
}

/// The numbers that `send` got through, without their repeats.
fn delivered(brokers: &str) -> Vec<u64> {
    first_occurrences(read_topic(brokers, DIRECT).iter().map(|record| record.json()))
}

fn first_occurrences(envelopes: impl Iterator<Item = Value>) -> Vec<u64> {
    let mut seen = std::collections::HashSet::new();
    envelopes.map(|envelope| envelope["payload"]["n"].as_u64().unwrap()).filter(|number| seen.insert(*number)).collect()
}

/// Waits for the status page to list something with these words in it.
#[track_caller]
fn expect_attention(node: &Node, words: &str) {
    until(&format!("a note about `{words}`"), || node.status()["attention"].to_string().to_lowercase().contains(words));
}
