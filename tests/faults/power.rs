//! Power cuts, and syncs that fail, under the real binary.

use std::fs;

use crate::{
    delivered, drain, kafka_that_is_down,
    ledger::Breaches,
    machine, send,
    support::{MockKafka, Node, until},
    traffic::{CATALOG, DIRECT, STORED, Traffic},
};

fn cut_off_node() -> (MockKafka, Node) {
    let kafka = kafka_that_is_down();
    let mut node = Node::new(&kafka.settings());
    machine::watch_writes(&mut node);
    node.start();
    node.apply(CATALOG).expect(200);
    (kafka, node)
}

fn breaches_after_power_cuts(cuts: usize, are_syncs_skipped: bool) -> Breaches {
    let (kafka, mut node) = cut_off_node();
    if are_syncs_skipped {
        node.write("skip-syncs", "");
    }
    let traffic = Traffic::to(&node, 1, 100);
    for _ in 0..cuts {
        traffic.expect(&["queued"]);
        machine::cut_power(&mut node);
        node.start();
    }
    traffic.expect(&["queued"]);
    traffic.expect(&["stored first"]);
    kafka.0.broker_up(1).unwrap();
    let _readers = [DIRECT, STORED].map(|topic| traffic.read(&kafka.brokers(), topic));
    let _held = traffic.settle();
    traffic.books.ledger.lock().breaches()
}

#[test]
fn what_was_accepted_outlives_power_cuts() {
    assert_eq!(breaches_after_power_cuts(5, false), Breaches::default());
}

#[test]
fn the_accounts_show_losses_when_the_sync_is_taken_out() {
    assert!(breaches_after_power_cuts(1, true).lost > 0);
}

#[test]
fn the_first_start_syncs_the_key_and_the_folders_that_hold_its_files() {
    let (_kafka, node) = cut_off_node();
    let (synced, folder) = (fs::read_to_string(node.path("synced")).unwrap(), node.path("").canonicalize().unwrap());
    let place = |path: &str| match path.strip_prefix(folder.to_str().unwrap()).unwrap() {
        "" => "parent",
        "/data" => "folder",
        _ => "file",
    };
    // The folder's own entry, the key, the data file's entry, and the token.
    let expected = ["parent", "file", "folder", "folder", "file", "folder"];
    assert_eq!(synced.lines().map(place).collect::<Vec<_>>(), expected);
}

#[test]
fn a_failed_sync_is_no_acceptance_and_the_node_recovers_by_itself() {
    let (kafka, mut node) = cut_off_node();
    send(&node, 1).expect(202);
    let switch = node.write("fail-syncs", "");
    (0..3).for_each(|_| _ = send(&node, 0).expect(503));
    fs::remove_file(switch).unwrap();
    until("an acceptance", || send(&node, 2).status == 202);
    machine::cut_power(&mut node);
    kafka.0.broker_up(1).unwrap();
    node.start();
    drain(&node);
    assert_eq!(delivered(&kafka.brokers()).into_iter().filter(|number| *number != 0).collect::<Vec<_>>(), [1, 2]);
}
