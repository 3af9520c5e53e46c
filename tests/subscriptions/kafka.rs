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
