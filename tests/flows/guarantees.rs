use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use super::{
    support::{Kafka, read_topic},
    *,
};

fn numbers(brokers: &str) -> Vec<u64> {
    read_topic(brokers, TOPIC).iter().map(|record| record.json()["payload"]["n"].as_u64().unwrap()).collect()
}

#[track_caller]
fn send(node: &Node, numbers: std::ops::Range<u64>) -> Vec<Value> {
    numbers.map(|number| node.post(PATH, json!({"n": number})).expect(202)["status"].take()).collect()
}

#[test]
fn at_most_once_keeps_nothing_in_an_outage_and_sends_nothing_twice() {
    let kafka = mock_kafka();
    let mut node = Node::serving(&kafka.settings(), &catalog("delivery: at_most_once", ""));
    let mut next = 0;
    let mut send_until_one_arrives = |node: &Node| {
        let first = next;
        until("an event to arrive", || {
            send(node, next..next + 1);
            next += 1;
            numbers(&kafka.brokers()).iter().any(|number| (first..next).contains(number))
        });
    };
    send_until_one_arrives(&node);
    kafka.0.broker_down(1).unwrap();
    send(&node, 10_000..10_020);
    wait_for_kafka(&node, "down");
    send(&node, 20_000..20_020);
    let outbox = node.status()["outbox"].take();
    assert_eq!(json!([outbox["waiting"], outbox["bytes"], node.status()["dead_letters"]]), json!([0, 0, 0]));
    kafka.0.broker_up(1).unwrap();
    send_until_one_arrives(&node);
    node.kill();
    node.start();
    send_until_one_arrives(&node);
    let arrived = numbers(&kafka.brokers());
    assert!(arrived.iter().all(|number| *number < 20_000), "{arrived:?}");
    assert_eq!(std::collections::HashSet::<&u64>::from_iter(&arrived).len(), arrived.len(), "{arrived:?}");
}

#[test]
fn ack_queued_answers_from_the_disk_while_kafka_is_up_and_all_arrives_in_order() {
    let kafka = mock_kafka();
    let node = Node::serving(&kafka.settings(), &catalog("ack: queued", ""));
    wait_for_kafka(&node, "up");
    assert_eq!(send(&node, 0..30), vec!["queued"; 30]);
    wait_for_outbox(&node);
    assert_eq!(numbers(&kafka.brokers()), Vec::from_iter(0..30));
}

#[test]
fn with_storage_both_local_reads_go_on_in_an_outage_and_kafka_later_gets_every_event() {
    let kafka = mock_kafka();
    let mut node = Node::serving(&kafka.settings(), &catalog("storage: both", ""));
    node.apply(&format!("subscriptions: [{{name: all, owner: shop, topic: {TOPIC}, channels: [queue: all]}}]"))
        .expect(200);
    send(&node, 0..10);
    wait_for_outbox(&node);
    node.stop();
    kafka.0.broker_down(1).unwrap();
    node.start();
    assert_eq!(send(&node, 10..20), vec!["queued"; 10]);
    node.kill();
    node.start();
    send(&node, 20..30);
    let waiting = || node.get("/api/v1/subscriptions/all").expect(200)["status"]["waiting"].take();
    until("the subscription to hear of all", || waiting() == 30);
    assert_eq!(node.records(TOPIC).len(), 30);

    kafka.0.broker_up(1).unwrap();
    wait_for_outbox(&node);
    assert_eq!((numbers(&kafka.brokers()), waiting()), (Vec::from_iter(0..30), json!(30)));
}

/// Sends one key's numbers in order, each until it is accepted, and gives how many were.
fn keep_sending(request: &reqwest::blocking::RequestBuilder, key: usize, is_done: &AtomicBool) -> u64 {
    const BATCH: u64 = 10;
    let mut accepted = 0;
    while !is_done.load(Ordering::Relaxed) {
        let lines =
            String::from_iter((accepted..accepted + BATCH).map(|n| format!("{}\n", json!({"key": key, "n": n}))));
        until("a batch to be accepted", || {
            let repeat = request.try_clone().unwrap().header("idempotency-key", format!("{key}-{accepted}"));
            Answer::try_to(repeat.body(lines.clone())).is_ok_and(|answer| answer.status == 202)
        });
        accepted += BATCH;
        std::thread::sleep(Duration::from_millis(10));
    }
    accepted
}

#[test]
#[ignore = "needs Kafka"]
fn exactly_once_survives_twenty_kills_under_load_with_each_event_once_and_in_order() {
    let kafka = Kafka::started();
    let mut node =
        Node::serving(&kafka.settings(), &catalog("delivery: exactly_once, partitions: 3, key: {field: key}", ""));
    let request = node.request(Method::POST, PATH).header("content-type", "application/x-ndjson");
    let is_done = AtomicBool::new(false);
    let accepted = std::thread::scope(|scope| {
        let is_done = &is_done;
        let senders = Vec::from_iter((0..4).map(|key| {
            let request = request.try_clone().unwrap();
            scope.spawn(move || keep_sending(&request, key, is_done))
        }));
        let killing = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for kill in 0..20 {
                // Most kills must meet transactions under way, and some the recovery before them.
                let delivered = |node: &Node| node.status()["outbox"]["delivered"].as_u64();
                let before = delivered(&node);
                until("a transaction", || kill % 4 == 3 || delivered(&node) > before);
                std::thread::sleep(Duration::from_millis(rand::random_range(0..400)));
                node.kill();
                node.start();
            }
        }));
        is_done.store(true, Ordering::Relaxed);
        killing.unwrap();
        Vec::from_iter(senders.into_iter().map(|sender| sender.join().unwrap()))
    });
    wait_for_outbox(&node);

    // A transaction's markers reach its partitions a moment after the commit.
    let total = accepted.iter().sum::<u64>() as usize;
    let records =
        eventually("every event", || Some(read_topic(&kafka.brokers(), TOPIC)).filter(|all| all.len() >= total));
    let mut counts = HashMap::<usize, u64>::new();
    for record in records {
        let count = counts.entry(record.key.as_ref().unwrap().parse().unwrap()).or_default();
        assert_eq!(record.json()["payload"]["n"], *count, "{record:?}");
        *count += 1;
    }
    assert_eq!(counts, HashMap::from_iter(accepted.into_iter().enumerate()));
    eprintln!("{total} events came once each");
}

#[test]
#[ignore = "needs Kafka"]
fn exactly_once_steps_past_a_refused_record_and_repeats_nothing_when_the_broker_crashes() {
    let kafka = Kafka::started();
    let settings = format!("{}[outbox]\nretry_every = \"1s\"\nmax_retries = 1", kafka.settings());
    let node = Node::serving(&settings, &catalog("delivery: exactly_once, config: {max.message.bytes: 50000}", ""));
    let noise = hex::encode(Vec::from_iter((0..100_000).map(|_| rand::random::<u8>())));
    let lines = [json!({"n": 0}), json!({"n": 999, "noise": noise}), json!({"n": 1})].map(|line| line.to_string());
    post_with(&node, &node.admin_token, &[("content-type", "application/x-ndjson")], lines.join("\n")).expect(202);
    until("the large record to be dead", || node.status()["dead_letters"] == 1);
    send(&node, 2..50);
    kafka.signal(1, rustix::process::Signal::KILL);
    send(&node, 50..100);
    wait_for_kafka(&node, "down");
    kafka.start(None);
    wait_for_outbox(&node);
    let arrived = eventually("the last event", || Some(numbers(&kafka.brokers())).filter(|all| all.contains(&99)));
    assert_eq!(arrived, Vec::from_iter(0..100));
}
