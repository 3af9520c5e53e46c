//! Subscriptions that are behind the others: new from the start, paused, or out of room.

use std::time::{Duration, Instant};

use super::{
    support::{MockKafka, Receiver, Reply, produce},
    *,
};

fn set(node: &Node, action: &str, name: &str) {
    node.cli(&["subscription", action, name]).succeeded();
}

/// Writes numbered events under seven keys.
fn write_keyed(node: &Node, numbers: std::ops::Range<u64>) {
    let padding = "x".repeat(200);
    write_records(node, numbers.map(|n| json!({"key": (n % 7).to_string(), "value": {"n": n, "padding": padding}})));
}

/// Each number came once, and in order within its key.
#[track_caller]
fn assert_whole(events: &[Value], expected: std::ops::Range<u64>) {
    let by_key = |mut numbers: Vec<u64>| {
        numbers.sort_by_key(|number| number % 7);
        numbers
    };
    let numbers = events.iter().map(|event| event["payload"]["n"].as_u64().unwrap()).collect();
    assert_eq!(by_key(numbers), by_key(expected.collect()));
}

/// Runs `check` with a topic of three partitions, local and then on Kafka.
fn in_both_homes(settings: &str, check: impl Fn(Node)) {
    check(plant(settings, "partitions: 3"));
    let kafka = MockKafka::with_topics(&[(TOPIC, 3)]);
    // On a slow machine an event must not go both straight and through the outbox.
    let node = plant(&format!("{settings}\n[outbox]\npublish_wait = \"20s\"\n{}", kafka.settings()), "existing: true");
    until("Kafka", || node.status()["kafka"]["state"] == "up");
    check(node);
}

/// A write that was queued is not on the topic yet, and so is in nobody's lag.
fn flush(node: &Node) {
    until("the outbox to empty", || node.status()["outbox"]["waiting"] == 0);
}

#[test]
fn earliest_reads_the_history_once_and_joins_live_traffic_without_a_seam() {
    in_both_homes("", |mut node| {
        subscribe(&node, "old", "start: earliest");
        write_keyed(&node, 0..300);
        flush(&node);
        catch_up(&node, "old");
        subscribe(&node, "latest", "");
        std::thread::scope(|scope| {
            scope.spawn(|| (30..60).for_each(|tens| write_keyed(&node, tens * 10..tens * 10 + 10)));
            subscribe(&node, "earliest", "start: earliest");
        });
        node.kill();
        node.start();
        subscribe(&node, "earliest", "start: earliest, description: An edit does not start it again");
        write_keyed(&node, 600..610);
        flush(&node);
        assert_whole(&told(&node, "earliest"), 0..610);
        assert_whole(&told(&node, "old"), 0..610);
        assert_whole(&told(&node, "latest"), 300..610);
    });
}

#[test]
fn a_paused_subscription_keeps_its_place_across_restarts_and_holds_up_no_other() {
    in_both_homes("", |mut node| {
        ["paused", "other"].iter().for_each(|name| subscribe(&node, name, "start: earliest"));
        write_keyed(&node, 0..50);
        flush(&node);
        assert_whole(&told(&node, "paused"), 0..50);
        set(&node, "pause", "paused");
        write_keyed(&node, 50..100);
        node.kill();
        node.start();
        write_keyed(&node, 100..150);
        node.stop();
        node.start();
        flush(&node);
        assert_whole(&told(&node, "other"), 0..150);
        let status = status_of(&node, "paused");
        assert_eq!((&status["state"], &status["lag"], &status["waiting"]), (&json!("paused"), &json!(100), &json!(0)));

        set(&node, "resume", "paused");
        write_keyed(&node, 150..200);
        flush(&node);
        assert_whole(&told(&node, "paused"), 50..200);
    });
}

#[test]
fn pausing_resuming_and_crashing_under_traffic_loses_and_doubles_nothing() {
    in_both_homes("", |mut node| {
        let names = ["a", "b", "c", "d", "e", "f"];
        names.iter().for_each(|name| subscribe(&node, name, "start: earliest"));
        let act =
            |node: &Node, name, action| node.post(&format!("/api/v1/subscriptions/{name}/{action}"), "").expect(200);
        for round in 0..60 {
            write_keyed(&node, round * 10..round * 10 + 10);
            act(&node, names[rand::random_range(0..names.len())], if rand::random() { "pause" } else { "resume" });
            if round % 20 == 19 {
                flush(&node);
                node.kill();
                node.start();
            }
        }
        names.iter().for_each(|name| _ = act(&node, name, "resume"));
        names.iter().for_each(|name| assert_whole(&told(&node, name), 0..600));
    });
}

#[test]
fn a_full_channel_stops_only_its_own_subscription_which_later_catches_up() {
    in_both_homes("[deliveries]\ndestination_size = \"40KiB\"", |mut node| {
        let (down, healthy) = (Receiver::answering(|_| Reply::Status(503)), Receiver::started());
        subscribe_with(&node, "stuck", &webhook(&down.url), "start: earliest");
        subscribe_with(&node, "healthy", &webhook(&healthy.url), "start: earliest");
        write_keyed(&node, 0..100);
        until("the channel to fill", || status_of(&node, "stuck")["state"] == "full");
        assert!(node.status()["attention"].to_string().contains("stuck has stopped"));
        write_keyed(&node, 100..300);
        flush(&node);
        settle(&node, "healthy");
        node.stop();
        node.start();
        until("it to be full after a restart", || status_of(&node, "stuck")["state"] == "full");
        assert!(status_of(&node, "stuck")["waiting"].as_u64() <= Some(100));

        down.answer(|_| Reply::Status(200));
        write_keyed(&node, 300..400);
        flush(&node);
        for (name, receiver) in [("stuck", &down), ("healthy", &healthy)] {
            settle(&node, name);
            let bodies: Vec<_> = receiver.accepted().into_iter().map(|request| request.json).collect();
            assert_whole(&events_in(&bodies), 0..400);
        }
        until("it to be active", || status_of(&node, "stuck")["state"] == "active");
    });
}

#[test]
fn a_topic_moves_to_kafka_only_once_its_local_records_are_read() {
    let kafka = MockKafka::with_topics(&[(TOPIC, 1)]);
    let node = plant(&kafka.settings(), "storage: local");
    subscribe(&node, "paused", "");
    set(&node, "pause", "paused");
    write(&node, numbered(0..3));
    let moved = || node.apply(&topic(TOPIC, "storage: kafka"));
    assert!(moved().expect(409).to_string().contains("have not read 3 of its records"));
    set(&node, "resume", "paused");
    assert_eq!(told(&node, "paused").len(), 3);
    until("the move to pass", || moved().status == 200);
}

#[test]
fn a_topic_gains_a_local_copy_only_once_its_outbox_has_drained_and_is_read() {
    let kafka = MockKafka::with_topics(&[(TOPIC, 1)]);
    let node = plant(&kafka.settings(), "storage: kafka");
    subscribe(&node, "all", "");
    catch_up(&node, "all");
    kafka.0.broker_down(1).unwrap();
    write(&node, numbered(0..3));
    let moved = || node.apply(&topic(TOPIC, "storage: both"));
    assert!(moved().expect(409).to_string().contains("have not read 3 of its records"));
    kafka.0.broker_up(1).unwrap();
    until("the move to pass", || moved().status == 200);
    assert_eq!(told(&node, "all").len(), 3);
}

#[test]
fn a_pause_also_covers_a_topic_that_is_made_during_it() {
    let node = Node::serving("", "subscriptions: [{name: all, owner: ops, channels: [queue: all]}]");
    set(&node, "pause", "all");
    node.apply(&topic(TOPIC, CHANGES)).expect(200);
    subscribe(&node, "other", "");
    write(&node, [goes("d1", "on", "off")]);
    assert_eq!((told(&node, "other").len(), drain(&node, "all").len()), (1, 0));
    set(&node, "resume", "all");
    assert_eq!(told(&node, "all").len(), 1);
}

#[test]
fn a_backlog_is_judged_as_it_happened_and_outlasts_retention() {
    let catalog = topic(TOPIC, "format: change, dedup_window: 200ms, remember: true").replace("1d", "1s");
    let node = Node::serving("[outbox]\nretry_every = \"1s\"", &catalog);
    subscribe(&node, "paused", "");
    write(&node, [update("d1", json!({}), json!({"status": "online"}))]);
    assert_eq!(told(&node, "paused").len(), 1);
    set(&node, "pause", "paused");
    write(&node, [update("d1", json!({}), json!({"status": "offline"})), json!({"type": "TRANSFORM_DONE"})]);
    let written = Instant::now();
    until("the window and the retention to pass", || written.elapsed() > Duration::from_millis(2500));
    write(&node, [json!({"type": "TRANSFORM_DONE"})]);
    set(&node, "resume", "paused");
    let events = told(&node, "paused");
    assert_eq!(each(&events, "/type"), json!(["ENTITY_UPDATED", "TRANSFORM_DONE", "TRANSFORM_DONE"]));
    assert_eq!(events[0]["old_values"], json!({"status": "online"}));
}

#[test]
fn offsets_that_kafka_dropped_during_a_pause_are_reported_and_the_rest_is_read() {
    let kafka = MockKafka::with_topics(&[(TOPIC, 1)]);
    let node = plant(&kafka.settings(), "existing: true");
    subscribe(&node, "paused", "start: earliest, fields: [n]");
    catch_up(&node, "paused");
    set(&node, "pause", "paused");
    // The mock keeps 5 MiB.
    for number in 0..12 {
        let value = json!({"n": number, "padding": "x".repeat(600_000)}).to_string();
        produce(&kafka.brokers(), TOPIC, [(None, &[][..], &*value)]);
    }
    set(&node, "resume", "paused");
    let events = told(&node, "paused");
    let first = events[0]["payload"]["n"].as_u64().unwrap();
    assert_whole(&events, first..12);
    let letters = node.get("/api/v1/dead-letters").text;
    assert!(letters.contains(&format!("offsets 0 to {} were gone", first - 1)), "{letters}");
}
