use std::time::Instant;

use rustix::process::Signal;

use super::{
    support::{Kafka, Python, Receiver, produce, read_topic, repository},
    *,
};

fn asking(timeout: &str) -> String {
    catalog("", &format!("flow: request_reply, reply_topic: {REPLIES}, timeout: {timeout}"))
}

/// Makes a request while `answer` is given its record.
fn ask(node: &Node, headers: &[(&str, &str)], answer: impl FnOnce(&Value)) -> Answer {
    let place = node.records(TOPIC).len();
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| post_with(node, &node.admin_token, headers, "{}"));
        answer(&record_at(node, TOPIC, place));
        caller.join().unwrap()
    })
}

#[test]
fn on_local_topics_each_caller_gets_its_own_reply_in_whatever_order_they_come() {
    let node = Node::serving("", &asking("80s"));
    std::thread::scope(|scope| {
        for number in 0..20 {
            let node = &node;
            scope.spawn(move || assert_eq!(node.post(PATH, json!({"n": number})).expect(200), json!({"n": number})));
        }
        record_at(&node, TOPIC, 19);
        for request in node.records(TOPIC).iter().rev() {
            respond(&node, request, None, request["value"]["payload"].clone());
        }
    });
}

#[test]
fn a_responder_on_kafka_sets_the_status_and_writes_an_envelope_or_a_bare_payload() {
    let kafka = mock_kafka();
    let node = Node::serving(&kafka.settings(), &asking("80s"));
    wait_for_kafka(&node, "up");
    for (reply_status, value, status, text) in [
        ("201", r#"{"consumerId":"orders","payload":{"price":1.10}}"#, 201, r#"{"price":1.10}"#),
        ("404", r#"{"payload":"is just a member"}"#, 404, r#"{"payload":"is just a member"}"#),
        ("failed", "out of stock", 502, r#""out of stock""#),
    ] {
        let answer = ask(&node, &[], |request| {
            let id = request["headers"]["correlation-id"].as_str().unwrap();
            let headers = [("correlation-id", id), ("reply-status", reply_status)];
            produce(
                &kafka.brokers(),
                REPLIES,
                [(None, &[("correlation-id", "another")][..], "{}"), (None, &headers, value)],
            );
        });
        assert_eq!((answer.status, &*answer.text), (status, text));
        assert!(!format!("{:?}", answer.headers).contains("shop."));
    }
}

#[test]
fn a_missing_reply_is_a_504_that_names_no_topic_and_a_batch_cannot_ask() {
    let node = Node::serving("", &asking("100ms"));
    let problem = node.post(PATH, "{}").expect(504);
    assert!(problem["code"] == "no_reply" && !problem.to_string().contains("shop."), "{problem}");
    let batch = post_with(&node, &node.admin_token, &[("content-type", "application/x-ndjson")], "{}\n{}");
    assert_eq!(batch.expect(422)["code"], "answer_in_batch");
    assert_eq!(node.records(TOPIC).len(), 1);
}

#[test]
fn a_repeated_key_gets_the_first_reply_and_asks_nobody() {
    let (node, key) = (Node::serving("", &asking("80s")), [("idempotency-key", "k1")]);
    let first = ask(&node, &key, |request| respond(&node, request, Some("201"), json!({"order": 7})));
    assert_eq!(post_with(&node, &node.admin_token, &key, "{}").expect(201), first.expect(201));
    assert_eq!(node.records(TOPIC).len(), 1);
}

/// Asks until the answer is 503, which it must be from then on. Gives the numbers of the requests that got it.
fn refused_requests(node: &Node, path: &str) -> Vec<u64> {
    let (mut refused, mut number) = (Vec::new(), 5000);
    until("three refusals", || {
        number += 1;
        let answer = node.post(path, json!({"sku": "nut", "quantity": number}));
        assert!(answer.status == 503 || (answer.status == 504 && refused.is_empty()), "{answer:?}");
        refused.extend((answer.status == 503).then_some(number));
        assert!(answer.status != 503 || answer.headers.contains_key("retry-after"));
        refused.len() == 3
    });
    assert_eq!(node.status()["outbox"]["waiting"], 0);
    refused
}

#[track_caller]
fn assert_never_ran(brokers: &str, topic: &str, refused: &[u64]) {
    let ran = Vec::from_iter(
        read_topic(brokers, topic).iter().filter_map(|record| record.json()["payload"]["quantity"].as_u64()),
    );
    assert!(ran.contains(&1) && !refused.iter().any(|number| ran.contains(number)), "{refused:?} in {ran:?}");
}

#[test]
fn with_kafka_down_the_caller_gets_503_and_the_command_never_runs() {
    let kafka = mock_kafka();
    let node = Node::serving(&kafka.settings(), &asking("500ms"));
    let is_sent = |quantity| node.post(PATH, json!({"quantity": quantity})).status == 504;
    until("a request to be sent", || is_sent(0));
    kafka.0.broker_down(1).unwrap();
    let refused = refused_requests(&node, PATH);
    kafka.0.broker_up(1).unwrap();
    until("a later request to arrive", || {
        is_sent(1) && read_topic(&kafka.brokers(), TOPIC).iter().any(|record| record.value.contains("\"quantity\":1}"))
    });
    assert_never_ran(&kafka.brokers(), TOPIC, &refused);
}

#[test]
#[ignore = "needs Kafka and Python"]
fn the_example_responder_answers_a_thousand_requests_at_once_and_none_that_was_refused() {
    const QUOTES: &str = "/in/quotes/v1";
    let (kafka, receiver) = (Kafka::started(), Receiver::started());
    let example = std::fs::read_to_string(repository().join("examples/responder/catalog.yaml")).unwrap();
    let patient = example.replace("timeout: 10s", "timeout: 80s").replace("https://shop.example", &receiver.url);
    let mut node = Node::serving(&kafka.settings(), &patient);
    until("the topics", || node.get("/api/v1/topics/shop.command.pricing.quote.reply/records").status == 200);
    let _responder = Python::ready("examples/responder/responder.py", &[&kafka.brokers()]);
    let quote = |node: &Node, quantity: u64| {
        let reply = node.post(QUOTES, json!({"sku": "bolt", "quantity": quantity})).expect(200);
        assert_eq!(reply, json!({"sku": "bolt", "quantity": quantity, "totalCents": 25 * quantity}));
    };
    node.stop();
    node.start();
    let (together, started) = (std::sync::Barrier::new(1000), Instant::now());
    quote(&node, 2000);
    std::thread::scope(|scope| {
        for quantity in 2..1002 {
            let (node, together) = (&node, &together);
            scope.spawn(move || {
                together.wait();
                quote(node, quantity);
            });
        }
    });
    eprintln!("the first request and 1,000 more took {:?}", started.elapsed());
    assert_eq!(node.post(QUOTES, json!({"sku": "cog", "quantity": 9})).expect(404)["error"], "no such article");
    node.post(&format!("{QUOTES}?callbackUrl={}/quotes/1", receiver.url), json!({"sku": "nut", "quantity": 3}))
        .expect(202);
    assert_eq!(receiver.wait_for(1)[0].json["payload"]["totalCents"], 30);

    node.apply(&patient.replace("timeout: 80s", "timeout: 5s")).expect(200);
    kafka.signal(1, Signal::KILL);
    let refused = refused_requests(&node, QUOTES);
    kafka.start(None);
    until("an answer after the outage", || node.post(QUOTES, json!({"sku": "bolt", "quantity": 1})).status == 200);
    assert_never_ran(&kafka.brokers(), "shop.command.pricing.quote", &refused);
}
