//! A data file that the disk has damaged.

use std::fs;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use redb::{ReadableDatabase, ReadableTable, TableDefinition};

use crate::{
    delivered, drain, expect_attention, kafka_that_is_down, send,
    support::{MockKafka, Node},
    traffic::{CATALOG, DIRECT},
};

/// Events 0 to 9 wait in its outbox, each in a frame of its own.
fn stopped_with_a_backlog() -> (MockKafka, Node) {
    let kafka = kafka_that_is_down();
    let mut node = Node::serving(&kafka.settings(), CATALOG);
    (0..10).for_each(|number| _ = send(&node, number).expect(202));
    node.stop();
    node.cli(&["store", "compact"]).succeeded();
    (kafka, node)
}

/// Flips a bit behind redb's back. `spot` picks the byte, given where the event's frame starts in the file.
fn damage_event(node: &Node, number: u64, spot: fn(usize) -> usize) {
    let (file, frames) = (node.path("data/waybill.redb"), TableDefinition::<(&str, u64), &[u8]>::new("log_frames"));
    let frame = {
        let database = redb::Database::open(&file).unwrap();
        let table = database.begin_read().unwrap().open_table(frames).unwrap();
        ReadableTable::get(&table, (&*format!("outbox/{DIRECT}"), number + 1)).unwrap().unwrap().value().to_vec()
    };
    let mut bytes = fs::read(&file).unwrap();
    let places: Vec<_> = memchr::memmem::find_iter(&bytes, &frame).collect();
    places.into_iter().for_each(|place| bytes[spot(place)] ^= 0x40);
    fs::write(file, bytes).unwrap();
}

#[test]
fn a_damaged_entry_is_found_set_aside_and_reported_and_the_rest_drains() {
    let (kafka, mut node) = stopped_with_a_backlog();
    node.cli(&["store", "verify"]).succeeded();
    damage_event(&node, 4, |start| start + 100);
    let findings = node.cli(&["store", "verify", "--json"]).failed().json();
    assert_eq!(
        findings["damaged"],
        serde_json::json!([format!("log outbox/{DIRECT}: the frame that ends with entry 4")])
    );

    node.start();
    // A crash must not make the damage fatal either.
    send(&node, 10).expect(202);
    node.kill();
    kafka.0.broker_up(1).unwrap();
    node.start();
    drain(&node);
    assert_eq!(delivered(&kafka.brokers()), [0, 1, 2, 3, 5, 6, 7, 8, 9, 10]);
    let letters = node.get("/api/v1/dead-letters").expect(200);
    assert_eq!(letters["total"], 1);
    assert_eq!(letters["dead_letters"][0]["reason"], "entries 4 to 4 are damaged on disk");
    expect_attention(&node, "1 dead letter");
}

#[test]
fn a_page_that_cannot_be_read_pauses_its_topic_and_is_reported() {
    let (kafka, mut node) = stopped_with_a_backlog();
    // A page starts with the offsets of its keys.
    damage_event(&node, 1, |start| start / 4096 * 4096 + 7);
    node.cli(&["store", "verify"]).failed();
    kafka.0.broker_up(1).unwrap();
    node.start();
    expect_attention(&node, "its outbox cannot be read");
    node.post("/in/stored", r#"{"key":1}"#).expect(202);
}

#[test]
fn verify_and_compact_end_with_a_plain_answer_wherever_the_damage_is() {
    let (_kafka, node) = stopped_with_a_backlog();
    let (file, mut random) = (node.path("data/waybill.redb"), StdRng::seed_from_u64(1));
    let (whole, mut found) = (fs::read(&file).unwrap(), 0);
    let used = whole.chunks(4096).enumerate().filter(|(_, page)| page.iter().any(|byte| *byte != 0));
    for (page, _) in used {
        for length in [8, 4096] {
            let mut bytes = whole.clone();
            random.fill(&mut bytes[page * 4096 + 4 * usize::from(length == 8)..][..length]);
            for command in [["store", "verify"], ["store", "compact"]] {
                fs::write(&file, &bytes).unwrap();
                let ran = node.cli(&command);
                assert!(matches!(ran.code, Some(0 | 1)), "page {page}, {command:?}: {ran:?}");
                found += u32::from(ran.code == Some(1));
            }
        }
    }
    assert!(found > 5);
}
