//! One catalog and one set of tokens for all nodes.

use std::{sync::Barrier, time::Instant};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    CATALOG, KEY, agree, member, mock, revision, route,
    support::{Answer, Node, read_topic, until},
    three,
};

pub fn an_apply_routes_everywhere(nodes: &[Node]) {
    for round in 0..6 {
        let started = Instant::now();
        nodes[round % 3].apply(&route(&format!("new{round}"), "new")).expect(200);
        for node in nodes {
            until("the route", || node.post(&format!("/in/new{round}"), json!({"n": -1})).status == 202);
        }
        println!("an apply routed on all nodes {:?} after it was sent", started.elapsed());
    }
}

/// Applies a catalog on each node at the same moment.
fn race(nodes: &[Node], catalog: impl Fn(usize) -> String + Sync) -> Vec<u16> {
    let start = Barrier::new(nodes.len());
    let apply = |place: usize| {
        start.wait();
        nodes[place].apply(&catalog(place)).status
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..nodes.len()).map(|place| scope.spawn(move || apply(place))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn conflicts_have_one_winner(nodes: &[Node]) {
    let mut round = 0;
    // Two applies that happen not to overlap both succeed, one after the other.
    until("two applies to overlap", || {
        round += 1;
        let (before, text) = (revision(&nodes[0]).as_u64().unwrap(), |place| format!("round{round}node{place}"));
        let statuses = race(&nodes[..2], |place| route("contested", &text(place)));
        agree(nodes);
        let winners: Vec<_> = (0..2).filter(|place| statuses[*place] == 200).collect();
        assert!(matches!(statuses[..], [200, 200 | 409] | [409, 200]), "{statuses:?}");
        assert_eq!(revision(&nodes[2]), before + winners.len() as u64);
        let [winner] = winners[..] else { return false };
        for node in nodes {
            assert!(node.get("/api/v1/routes/contested").text.contains(&text(winner)));
        }
        true
    });
    assert_eq!(race(nodes, |place| route(&format!("apart{place}"), "unrelated")), [200; 3]);
    agree(nodes);
    (0..3).for_each(|place| _ = nodes[0].get(&format!("/api/v1/routes/apart{place}")).expect(200));
}

pub fn tokens_are_shared(nodes: &[Node]) {
    let token = nodes[0].token(json!({"name": "till", "role": "send"}));
    let status =
        |node: &Node| Answer::to(node.request_as(&token, Method::POST, "/in/orders").body(r#"{"n":-1}"#)).status;
    until("the token to work everywhere", || nodes.iter().all(|node| status(node) == 202));
    nodes[1].cli(&["token", "revoke", "till"]).succeeded();
    until("the token to work nowhere", || nodes.iter().all(|node| status(node) == 401));
}

#[test]
fn changes_and_tokens_reach_every_node_and_a_conflict_has_one_winner() {
    let kafka = mock();
    let nodes = three(&kafka.brokers());
    an_apply_routes_everywhere(&nodes);
    conflicts_have_one_winner(&nodes);
    tokens_are_shared(&nodes);
}

#[test]
fn a_node_that_was_away_catches_up_also_on_a_change_of_several_records() {
    let kafka = mock();
    let mut nodes = three(&kafka.brokers());
    nodes[1].kill();
    nodes[2].signal(Signal::STOP);
    let noise = |_| hex::encode(rand::random::<[u8; 32]>());
    nodes[0].apply(&route("large", &format!("x{}", (0..20_000).map(noise).collect::<String>()))).expect(200);
    nodes[1].start();
    nodes[2].signal(Signal::CONT);
    agree(&nodes);
    nodes.iter().for_each(|node| _ = node.post("/in/large", json!({"n": 1})).expect(202));
    assert!(read_topic(&kafka.brokers(), "waybill.cluster.test").len() > 2);
}

#[test]
fn a_node_cut_off_from_kafka_keeps_routing_and_refuses_changes_also_after_a_restart() {
    let kafka = mock();
    let mut node = member(&kafka.brokers(), KEY);
    node.start();
    until("a first change", || node.apply(CATALOG).status == 200);
    kafka.0.broker_down(1).unwrap();
    for is_restarted in [false, true] {
        if is_restarted {
            node.stop();
            node.start();
        }
        until("Kafka to be missed", || node.status()["kafka"]["state"] == "down");
        assert_eq!(node.post("/in/orders", json!({"n": 1})).expect(202)["status"], "queued");
        assert_eq!(node.apply(&route("later", "later")).expect(503)["code"], "cut_off");
    }
    kafka.0.broker_up(1).unwrap();
    until("changes to be taken again", || node.apply(&route("later", "later")).status == 200);
    node.post("/in/later", json!({"n": 1})).expect(202);
}
