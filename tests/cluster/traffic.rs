//! Replies, rooms and notifications, whichever node they start on.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader},
    ops::Range,
    time::{Duration, Instant},
};

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    ORDERS, QUESTIONS, REPLIES, agree, mock,
    support::{Node, Receiver, Reply, eventually, produce, read_topic, until},
    three,
};

fn subscribe(nodes: &[Node], name: &str, channel: &str) {
    let filters = r#"[{when: {">=": [{var: payload.n}, 0]}}]"#;
    let subscription = format!("name: {name}, owner: shop, topic: {ORDERS}, filters: {filters}, channels: [{channel}]");
    nodes[0].apply(&format!("subscriptions: [{{{subscription}}}]")).expect(200);
    agree(nodes);
}

fn numbers_in(notification: &Value) -> impl Iterator<Item = u64> {
    notification["events"].as_array().into_iter().flatten().map(|event| event["payload"]["n"].as_u64().unwrap())
}

fn send(node: &Node, numbers: Range<u64>) {
    numbers.for_each(|number| _ = node.post("/in/orders", json!({"n": number})).expect(202));
}

pub fn replies_reach_their_callers(nodes: &[Node], brokers: &str) {
    std::thread::scope(|scope| {
        let ask = |place: usize| {
            let answer = eventually("the request to be passed on", || {
                Some(nodes[place].post("/in/stock", json!({"from": place}))).filter(|answer| answer.status != 503)
            });
            assert_eq!(answer.expect(200), json!({"to": place}));
        };
        let callers: Vec<_> = (0..3).map(|place| scope.spawn(move || ask(place))).collect();
        let mut answered = 0;
        until("every caller to have a reply", || {
            for question in read_topic(brokers, QUESTIONS).into_iter().skip(answered) {
                let reply = json!({"to": question.json()["payload"]["from"]}).to_string();
                let headers = [("correlation-id", question.header("correlation-id").unwrap())];
                produce(brokers, REPLIES, [(None, &headers[..], &*reply)]);
                answered += 1;
            }
            callers.iter().all(|caller| caller.is_finished())
        });
    });
}

pub fn every_node_serves_every_room(nodes: &[Node]) {
    subscribe(nodes, "live", "{room: sales}");
    // The mock cannot look up an offset by its time, so what comes before a node begins to read would be missed.
    until("every node to read the topic", || {
        send(&nodes[0], 99..100);
        nodes.iter().all(|node| node.get("/api/v1/subscriptions/live").json["status"]["notified"].as_u64() > Some(0))
    });
    let deadline = Instant::now() + Duration::from_secs(60);
    let join = |node: &Node| BufReader::new(node.request(Method::GET, "/rooms/sales").send().unwrap());
    let clients: Vec<_> = nodes.iter().map(join).collect();
    (0..).zip(nodes).for_each(|(place, node)| send(node, place * 10..place * 10 + 10));
    for client in clients {
        let lines = client.lines().take_while(|_| Instant::now() < deadline);
        let data = lines.filter_map(|line| serde_json::from_str(line.unwrap().strip_prefix("data:")?).ok());
        let numbers = data.flat_map(|notification: Value| numbers_in(&notification).collect::<Vec<_>>());
        assert_eq!(numbers.filter(|number| *number < 30).take(30).collect::<BTreeSet<_>>(), (0..30).collect());
    }
}

/// The victim dies with notifications that only it holds, and with partitions that the others must take over.
pub fn a_crash_loses_no_notification(nodes: &mut [Node]) {
    let receiver = Receiver::answering(|_| Reply::Status(503));
    subscribe(nodes, "hook", &format!("{{webhook: {{url: \"{}/hook\"}}}}", receiver.url));
    let waiting = |node: &Node| node.status()["deliveries"]["waiting"].as_u64().unwrap();
    let mut next = 100;
    until("every node to take a share", || {
        send(&nodes[0], next..next + 3);
        next += 3;
        nodes.iter().all(|node| waiting(node) > 0)
    });
    send(&nodes[2], next..next + 30);
    nodes[2].kill();
    send(&nodes[1], next + 30..next + 60);
    receiver.answer(|_| Reply::Status(200));
    let told = || receiver.accepted().iter().flat_map(|request| numbers_in(&request.json)).collect::<Vec<_>>();
    let has_told = |numbers: Range<u64>| numbers.collect::<BTreeSet<_>>().is_subset(&told().into_iter().collect());
    until("the others to take over", || has_told(next + 30..next + 60));
    nodes[2].start();
    send(&nodes[2], next + 60..next + 90);
    until("every notification", || has_told(100..next + 90));
    println!("{} events gave {} deliveries", next - 10, told().len());
}

#[test]
fn a_reply_reaches_the_node_that_waits_and_every_node_serves_every_room() {
    let kafka = mock();
    let nodes = three(&kafka.brokers());
    replies_reach_their_callers(&nodes, &kafka.brokers());
    every_node_serves_every_room(&nodes);
}
