//! Backup, restore, key rotation and compaction.

use std::fs;

use crate::{
    delivered, drain, kafka_that_is_down,
    ledger::Breaches,
    send,
    support::{Node, until},
    traffic::{CATALOG, DIRECT, STORED, Traffic},
};

const KEY: &str = "data/master.key";
const STORE: &str = "data/waybill.redb";

#[test]
fn a_backup_taken_under_load_restores_on_an_empty_box_and_its_backlog_drains() {
    let kafka = kafka_that_is_down();
    let (mut lost, mut spare) = (Node::serving(&kafka.settings(), CATALOG), Node::new(&kafka.settings()));
    let (traffic, backup) = (Traffic::to(&lost, 1, 100), spare.path("backup").display().to_string());
    traffic.expect(&["queued"]);
    traffic.expect(&["stored first"]);
    let before = traffic.books.ledger.lock().accepted_so_far();
    lost.cli(&["backup", &backup]).succeeded();
    traffic.expect(&["queued"]);
    lost.kill();

    let key = fs::read_to_string(lost.path(KEY)).unwrap();
    assert!(spare.cli(&["restore", &backup]).failed().stderr.contains("master key"));
    spare.write(KEY, &"0".repeat(64));
    assert!(spare.cli(&["restore", &backup]).failed().stderr.contains("master key"));
    spare.write(KEY, &key);
    assert!(spare.cli(&["restore", "config.toml"]).failed().stderr.contains("not a Waybill store"));
    spare.cli(&["restore", &backup]).succeeded();
    assert!(spare.cli(&["restore", &backup]).failed().stderr.contains("already exists"));
    spare.cli(&["store", "verify"]).succeeded();

    kafka.0.broker_up(1).unwrap();
    spare.start();
    let _readers = [DIRECT, STORED].map(|topic| traffic.read(&kafka.brokers(), topic));
    until("all that was accepted before the backup", || traffic.books.ledger.lock().has_seen(&before));
    drain(&spare);
    // What was accepted after the backup went with the box.
    assert_eq!(Breaches { lost: 0, ..traffic.books.ledger.lock().breaches() }, Breaches::default());
}

#[test]
fn after_a_rotation_everything_old_opens_and_the_old_key_opens_nothing() {
    let kafka = kafka_that_is_down();
    let mut node = Node::serving(&kafka.settings(), CATALOG);
    let once = |node: &Node| {
        let request = node.request(reqwest::Method::POST, "/in/direct").header("idempotency-key", "once");
        crate::support::Answer::to(request.body(r#"{"key":1,"n":1}"#)).expect(202)
    };
    let (first, old_key) = (once(&node), fs::read_to_string(node.path(KEY)).unwrap());
    for command in [["key", "rotate"], ["store", "compact"]] {
        assert!(node.cli(&command).failed().stderr.contains("in use"));
    }
    node.kill();
    let rotated = node.cli(&["key", "rotate", "--json"]).succeeded().json();
    assert_eq!(fs::read_to_string(node.path(rotated["old_key_file"].as_str().unwrap())).unwrap(), old_key);
    let new_key = fs::read_to_string(node.path(KEY)).unwrap();

    node.write(KEY, &old_key);
    for command in [&["serve"][..], &["store", "verify"], &["key", "rotate"]] {
        assert!(node.cli(command).failed().stderr.contains("not the one"));
    }
    // This is also how a rotation looks that was cut short before its last step.
    node.write("data/master.key.next", &new_key);
    node.cli(&["key", "rotate"]).succeeded();
    assert_eq!(fs::read_to_string(node.path(KEY)).unwrap(), new_key);

    node.start();
    assert_eq!(once(&node), first);
    send(&node, 2).expect(202);
    kafka.0.broker_up(1).unwrap();
    drain(&node);
    assert_eq!(delivered(&kafka.brokers()), [1, 2]);
}

#[test]
fn a_store_whose_key_is_missing_does_not_start_and_gets_no_new_one() {
    let mut node = Node::serving("", CATALOG);
    node.stop();
    fs::remove_file(node.path(KEY)).unwrap();
    assert!(node.cli(&["serve"]).failed().stderr.contains("is missing"));
    assert!(!node.path(KEY).exists());
    node.write(KEY, "not a key");
    assert!(node.cli(&["serve"]).failed().stderr.contains("not a master key"));
}

#[test]
fn compaction_gives_room_back_and_keeps_the_backlog() {
    let kafka = kafka_that_is_down();
    let settings = format!("{}[outbox]\nretry_every = \"1s\"\nkeep_delivered = \"1s\"", kafka.settings());
    let mut node = Node::serving(&settings, CATALOG);
    let large = serde_json::json!({"key": 1, "padding": "x".repeat(500_000)});
    (0..8).for_each(|_| _ = node.post("/in/stored", &large).expect(202));
    kafka.0.broker_up(1).unwrap();
    until("delivered entries to be removed", || node.status()["outbox"]["bytes"] == 0);
    kafka.0.broker_down(1).unwrap();
    send(&node, 1).expect(202);
    node.kill();
    let size = |node: &Node| node.path(STORE).metadata().unwrap().len();
    let (before, sizes) = (size(&node), node.cli(&["store", "compact", "--json"]).succeeded().json());
    assert!(sizes["bytes_before"] == before && sizes["bytes_after"] == size(&node) && size(&node) < before, "{sizes}");
    kafka.0.broker_up(1).unwrap();
    node.start();
    drain(&node);
    assert_eq!(delivered(&kafka.brokers()), [1]);
}
