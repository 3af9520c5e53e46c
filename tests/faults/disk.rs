//! A disk that fills up.

use crate::{
    delivered, drain, expect_attention, kafka_that_is_down,
    machine::Volume,
    send,
    support::{Node, eventually, until},
    traffic::CATALOG,
};

/// Sends until an event is refused, and gives that answer's code.
fn send_until_refused(node: &Node, next: &mut u64, accepted: &mut Vec<u64>) -> String {
    eventually("a refusal", || {
        *next += 1;
        let padded = serde_json::json!({"key": 1, "n": *next, "padding": "x".repeat(20_000)});
        let answer = node.post("/in/direct", padded);
        if answer.status == 202 {
            accepted.push(*next);
            return None;
        }
        assert!(answer.headers.contains_key("retry-after"));
        answer.expect(503)["code"].as_str().map(String::from)
    })
}

fn assert_delivered(brokers: &str, accepted: &[u64]) {
    assert_eq!(delivered(brokers).into_iter().filter(|number| accepted.contains(number)).collect::<Vec<_>>(), accepted);
}

/// With no reserve, it is the write itself that fails.
#[test]
#[ignore = "needs root"]
fn a_full_disk_gives_503_and_the_node_recovers_without_a_restart() {
    for (reserve, codes) in [("8MiB", &["full", "outcome_unknown"][..]), ("0B", &["outcome_unknown"])] {
        let kafka = kafka_that_is_down();
        let mut node = Node::new(&format!("{}[limits]\ndisk_reserve = \"{reserve}\"", kafka.settings()));
        let (volume, mut next, mut accepted) = (Volume::under(&node, 48), 0, vec![0]);
        node.start();
        node.apply(CATALOG).expect(200);
        send(&node, 0).expect(202);
        volume.fill();
        assert!(codes.contains(&&*send_until_refused(&node, &mut next, &mut accepted)));
        // What the node gave back to the disk is taken too.
        volume.fill();
        send_until_refused(&node, &mut next, &mut accepted);
        node.get("/healthz").expect(200);
        volume.make_room();
        until("an acceptance", || send(&node, 9000).status == 202);
        accepted.push(9000);
        kafka.0.broker_up(1).unwrap();
        drain(&node);
        assert_delivered(&kafka.brokers(), &accepted);
        node.stop();
        node.cli(&["store", "verify"]).succeeded();
    }
}

#[test]
#[ignore = "needs root"]
fn a_node_starts_on_a_full_disk_and_its_backlog_drains() {
    let kafka = kafka_that_is_down();
    let mut node = Node::new(&format!("{}[limits]\ndisk_reserve = \"8MiB\"", kafka.settings()));
    let (volume, mut next, mut accepted) = (Volume::under(&node, 48), 100, Vec::from_iter(0..100));
    node.start();
    node.apply(CATALOG).expect(200);
    accepted.iter().for_each(|number| _ = send(&node, *number).expect(202));
    node.kill();
    volume.fill();
    node.start();
    assert_eq!(send_until_refused(&node, &mut next, &mut accepted), "full");
    expect_attention(&node, "reserve");
    kafka.0.broker_up(1).unwrap();
    drain(&node);
    until("direct sending", || send(&node, 9000).json["status"] == "published");
    assert_delivered(&kafka.brokers(), &accepted);
}

#[test]
fn a_disk_below_its_reserve_refuses_only_what_would_be_stored() {
    let kafka = kafka_that_is_down();
    let node = Node::serving(&format!("{}[limits]\ndisk_reserve = \"1000PB\"", kafka.settings()), CATALOG);
    until("Kafka to be missed", || node.status()["kafka"]["state"] == "down");
    assert_eq!(send(&node, 1).expect(503)["code"], "full");
    expect_attention(&node, "reserve");
    kafka.0.broker_up(1).unwrap();
    until("direct sending", || send(&node, 2).json["status"] == "published");
    assert_eq!(delivered(&kafka.brokers()), [2]);
}
