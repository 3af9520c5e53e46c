use std::{collections::HashMap, time::Duration};

use super::{
    support::{Kafka, Receiver, produce},
    *,
};

#[test]
#[ignore = "needs Kafka"]
fn killing_it_at_random_moments_loses_no_notification_and_no_pending_digest() {
    const EVENTS: usize = 3000;
    let (kafka, receiver) = (Kafka::started(), Receiver::started());
    let mut node = plant(&kafka.settings(), "format: change, partitions: 3");
    until("the topic", || node.get(&format!("/api/v1/topics/{TOPIC}/records")).status == 200);
    subscribe_with(&node, "hook", &webhook(&receiver.url), "");
    for (name, options) in [("each", ""), ("digests", "debounce: 300ms"), ("pending", "debounce: 1h")] {
        subscribe(&node, name, options);
    }
    catch_up(&node, "each");
    let records =
        Vec::from_iter((0..EVENTS).map(|n| (format!("d{n}"), goes(&format!("d{n}"), "on", "off").to_string())));
    for part in records.chunks(EVENTS / 12) {
        produce(&kafka.brokers(), TOPIC, part.iter().map(|(key, value)| (Some(&**key), &[][..], &**value)));
        std::thread::sleep(Duration::from_millis(rand::random_range(0..700)));
        node.kill();
        node.start();
    }
    subscribe(&node, "from-start", "start: earliest");
    settle(&node, "hook");
    subscribe(&node, "pending", "debounce: 100ms");
    for name in ["each", "digests", "pending", "from-start"] {
        let mut events = Vec::new();
        while events.len() < EVENTS {
            events.extend(events_in(&released(&node, name)));
        }
        let devices: std::collections::HashSet<_> = events.iter().map(|event| &event["entity_id"]).collect();
        assert_eq!((events.len(), devices.len()), (EVENTS, EVENTS), "{name}");
    }
    let mut ids = HashMap::new();
    for request in receiver.requests() {
        let id = ids.entry(request.json["events"][0]["entity_id"].clone()).or_insert(request.json["id"].clone());
        assert_eq!(*id, request.json["id"], "a repeat carries the same id");
    }
    assert_eq!(ids.len(), EVENTS);
}

#[test]
#[ignore = "needs Kafka"]
fn in_a_cluster_a_resumed_subscription_is_caught_up_by_each_node_for_its_own_partitions() {
    let (kafka, receiver) = (Kafka::started(), Receiver::started());
    let settings = format!("{}[cluster]\nname = \"plant\"", kafka.settings());
    let (mut first, mut second) = (Node::new(&settings), Node::new(&settings));
    first.start();
    until("the cluster to take changes", || first.apply(&topic(TOPIC, "partitions: 4")).status == 200);
    std::fs::create_dir(second.path("data")).unwrap();
    std::fs::copy(first.path("data/master.key"), second.path("data/master.key")).unwrap();
    second.start();
    subscribe_with(&first, "hook", &webhook(&receiver.url), "filters: [{when: {var: payload.n}}]");
    subscribe(&first, "other", "");
    let nodes = [&first, &second];
    let write_spread = |payload: &dyn Fn(u64) -> Value| {
        write_records(&first, (1..=40).map(|number| json!({"key": number.to_string(), "value": payload(number)})))
    };
    let have_state =
        |state| nodes.iter().all(|node| node.get("/api/v1/subscriptions/hook").json["status"]["state"] == state);
    until("both nodes to know it", || have_state("active"));
    until("both nodes to have partitions", || {
        nodes.iter().for_each(|node| drop(drain(node, "other")));
        write_spread(&|_| json!({}));
        std::thread::sleep(Duration::from_millis(500));
        nodes.iter().all(|node| !drain(node, "other").is_empty())
    });

    first.cli(&["subscription", "pause", "hook"]).succeeded();
    until("both nodes to pause", || have_state("paused"));
    write_spread(&|number| json!({"n": number}));
    let mut seen = 0;
    until("the other subscription to pass them", || {
        let events = nodes.iter().flat_map(|node| events_in(&drain(node, "other")));
        seen += events.filter(|event| event["payload"]["n"].is_number()).count();
        seen >= 40
    });
    second.cli(&["subscription", "resume", "hook"]).succeeded();
    receiver.wait_for(40);
    write_spread(&|number| json!({"n": 40 + number}));
    let numbers = || {
        let requests = receiver.requests();
        Vec::from_iter(requests.iter().map(|request| request.json["events"][0]["payload"]["n"].as_u64().unwrap()))
    };
    until("every event", || (1..=80).all(|number| numbers().contains(&number)));
    until("the deliveries to end", || {
        nodes
            .iter()
            .all(|node| node.status()["deliveries"]["waiting"].as_u64() <= status_of(node, "other")["waiting"].as_u64())
    });
    assert_eq!(numbers().len(), 80);
}
