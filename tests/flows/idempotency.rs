use super::{support::read_topic, *};

const KEY: [(&str, &str); 1] = [("idempotency-key", "order-7")];

#[test]
fn fifty_repeats_at_once_publish_one_record_and_the_key_outlives_a_crash() {
    let kafka = mock_kafka();
    for settings in [String::new(), kafka.settings()] {
        let mut node = Node::serving(&settings, &catalog("", ""));
        let together = std::sync::Barrier::new(50);
        let send = |node: &Node| post_with(node, &node.admin_token, &KEY, r#"{"n":1}"#).expect(202);
        let mut answers = std::thread::scope(|scope| {
            let repeat = || {
                together.wait();
                send(&node)
            };
            let callers = Vec::from_iter((0..50).map(|_| scope.spawn(repeat)));
            Vec::from_iter(callers.into_iter().map(|caller| caller.join().unwrap()))
        });
        wait_for_outbox(&node);
        node.stop();
        node.start();
        answers.push(send(&node));
        node.kill();
        node.start();
        answers.push(send(&node));
        answers.dedup();
        wait_for_outbox(&node);
        let records = eventually("the topic", || {
            node.get(&format!("/api/v1/topics/{TOPIC}/records")).json["records"].as_array().cloned()
        });
        assert_eq!((answers.len(), records.len()), (1, 1));
        assert_eq!(
            (&records[0]["headers"]["waybill-id"], &records[0]["value"]["idempotencyKey"]),
            (&answers[0]["id"], &json!("order-7"))
        );
    }
}

#[test]
fn a_key_that_was_accepted_in_an_outage_holds_through_a_crash() {
    let kafka = mock_kafka();
    kafka.0.broker_down(1).unwrap();
    let mut node = Node::serving(&kafka.settings(), &catalog("", ""));
    let first = post_with(&node, &node.admin_token, &KEY, "{}").expect(202);
    let trace = node.cli(&["trace", first["id"].as_str().unwrap(), "--json"]).succeeded().json();
    assert_eq!((&first["status"], &trace["outbox"][0]["topic"]), (&json!("queued"), &json!(TOPIC)));
    node.kill();
    kafka.0.broker_up(1).unwrap();
    node.start();
    assert_eq!(post_with(&node, &node.admin_token, &KEY, "{}").expect(202), first);
    wait_for_outbox(&node);
    assert_eq!(read_topic(&kafka.brokers(), TOPIC).len(), 1);
}

#[test]
fn two_consumers_may_use_the_same_key() {
    let node = Node::serving("", &catalog("", ""));
    let [first, second] = ["web", "till"].map(|name| {
        post_with(&node, &node.token(json!({"name": name, "role": "send"})), &KEY, json!({"from": name})).expect(202)
    });
    assert_ne!(first["id"], second["id"]);
    assert_eq!(node.records(TOPIC).len(), 2);
}

#[test]
fn only_an_acceptance_is_remembered_and_another_body_is_then_refused() {
    let node = Node::serving("", &catalog("key: {field: id}", ""));
    let send = |key: &str, body| post_with(&node, &node.admin_token, &[("idempotency-key", key)], body);
    send("k", "{}").expect(422);
    let first = send("k", r#"{"id":1}"#).expect(202);
    assert_eq!(send("\"k\"", r#"{"id":1}"#).expect(202), first);
    assert_eq!(send("k", r#"{"id":2}"#).expect(422)["code"], "idempotency_key_reused");
    assert_eq!(send(&"k".repeat(256), r#"{"id":1}"#).expect(400)["code"], "bad_header");
    assert_eq!(node.records(TOPIC).len(), 1);
}

#[test]
fn a_repeated_batch_is_published_once_and_each_line_has_its_own_id() {
    let node = Node::serving("", &catalog("", ""));
    for _ in 0..2 {
        let headers = [KEY[0], ("content-type", "application/x-ndjson")];
        assert_eq!(post_with(&node, &node.admin_token, &headers, "{}\n{}\n").expect(202)["accepted"], 2);
    }
    let records = node.records(TOPIC);
    assert!(records.len() == 2 && records[0]["headers"]["waybill-id"] != records[1]["headers"]["waybill-id"]);
}
