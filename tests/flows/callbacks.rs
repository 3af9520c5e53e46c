use super::{
    support::{Receiver, hex_hmac, produce, read_topic},
    *,
};

const SECRET: &str = "a shared secret";

fn calling_back(receiver: &Receiver, timeout: &str) -> String {
    catalog("", &format!("callback: {{allow: ['{}/hooks'], secret: {SECRET}, timeout: {timeout}}}", receiver.url))
}

#[test]
fn a_callback_arrives_signed_after_two_crashes_and_after_its_receiver_was_down() {
    let (kafka, mut receiver) = (mock_kafka(), Receiver::started());
    let mut node = Node::serving(&kafka.settings(), &calling_back(&receiver, "1h"));
    receiver.stop();
    let id = node.post(&format!("{PATH}?callbackUrl={}/hooks/private-1", receiver.url), "{}").expect(202)["id"].take();
    let trace = |node: &Node| node.cli(&["trace", id.as_str().unwrap(), "--json"]).succeeded().json();
    assert!(trace(&node)["callback_due"].is_string());
    wait_for_outbox(&node);
    node.kill();

    let request = read_topic(&kafka.brokers(), TOPIC).remove(0);
    assert!(!format!("{request:?}").contains("private-1"));
    let headers = [("correlation-id", request.header("correlation-id").unwrap())];
    produce(&kafka.brokers(), request.header("reply-to").unwrap(), [(None, &headers[..], r#"{"total":1.10}"#); 2]);
    node.start();
    until("a failed attempt", || trace(&node)["deliveries"][0]["attempts"].as_u64() > Some(0));
    node.kill();
    receiver.start();
    node.start();

    let callback = receiver.wait_for(1).remove(0);
    assert_eq!(callback.text, format!(r#"{{"id":{id},"status":"completed","payload":{{"total":1.10}}}}"#));
    assert_eq!(
        (&*callback.path, callback.header("x-onto-signature")),
        ("/hooks/private-1", &*hex_hmac(SECRET, &callback.text))
    );
    let signed =
        format!("{}.{}.{}", callback.header("webhook-id"), callback.header("webhook-timestamp"), callback.text);
    let signature =
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, hex::decode(hex_hmac(SECRET, &signed)).unwrap());
    assert_eq!(callback.header("webhook-signature"), format!("v1,{signature}"));
    until("nothing to wait", || node.status()["deliveries"]["waiting"] == 0);
    assert_eq!(receiver.requests().len(), 1);
    let stored = std::fs::read(node.path("data/waybill.redb")).unwrap();
    assert!(memchr::memmem::find(&stored, b"private-1").is_none() && !node.log().contains("private-1"));
}

#[test]
fn the_url_may_be_in_the_query_the_body_or_a_header_and_a_result_may_be_a_failure() {
    let receiver = Receiver::started();
    let node = Node::serving("", &calling_back(&receiver, "1h"));
    let url = |name| format!("{}/hooks/{name}", receiver.url);
    node.post(&format!("{PATH}?callbackUrl={}", url("query")), "{}").expect(202);
    node.post(PATH, json!({"callbackUrl": url("body")})).expect(202);
    post_with(&node, &node.admin_token, &[("callback-url", &url("header"))], "{}").expect(202);
    let cases = [
        ("/hooks/query", None, "completed"),
        ("/hooks/body", Some("201"), "completed"),
        ("/hooks/header", Some("422"), "failed"),
    ];
    for (place, (path, reply_status, status)) in cases.into_iter().enumerate() {
        let request = record_at(&node, TOPIC, place);
        respond(&node, &request, reply_status, json!({"n": place}));
        let callback = &receiver.wait_for(place + 1)[place];
        let expected = json!({"id": request["headers"]["waybill-id"], "status": status, "payload": {"n": place}});
        assert_eq!((&*callback.path, &callback.json), (path, &expected));
    }
}

#[test]
fn a_missing_result_gives_timed_out_also_across_a_crash_and_a_late_one_is_dropped() {
    let mut receiver = Receiver::started();
    let mut node = Node::serving("", &calling_back(&receiver, "1s"));
    let path = format!("{PATH}?callbackUrl={}/hooks", receiver.url);
    receiver.stop();
    let id = node.post(&path, "{}").expect(202)["id"].take();
    node.kill();
    receiver.start();
    node.start();
    assert_eq!(receiver.wait_for(1)[0].json, json!({"id": id, "status": "timed_out", "payload": null}));

    node.apply(&calling_back(&receiver, "1h")).expect(200);
    let next_id = node.post(&path, "{}").expect(202)["id"].take();
    node.records(TOPIC).iter().for_each(|request| respond(&node, request, None, json!({})));
    receiver.wait_for(2);
    until("nothing to wait", || node.status()["deliveries"]["waiting"] == 0);
    assert_eq!(Vec::from_iter(receiver.requests().iter().map(|callback| &callback.json["id"])), [&id, &next_id]);
}

#[test]
fn a_url_off_the_list_is_refused_and_nothing_is_published() {
    let (receiver, other) = (Receiver::started(), Receiver::started());
    let node = Node::serving("", &calling_back(&receiver, "1h"));
    let (own, host) = (&receiver.url, &receiver.url["http://".len()..]);
    let refuse = |url: &str| {
        assert_eq!(node.post(PATH, json!({"callbackUrl": url})).expect(422)["code"], "callback_not_allowed", "{url}")
    };
    for path in
        ["/", "/hooks-admin", "/hooks/../admin", "/hooks/%2e%2e/admin", "/hooks/..%2Fadmin", "/hooks\\..\\admin"]
    {
        refuse(&format!("{own}{path}"));
    }
    for url in [
        &other.url,
        &format!("http://{host}@{}", &other.url["http://".len()..]),
        &format!("https://{host}"),
        &own.replace("127.0.0.1", "localhost"),
        "nowhere",
    ] {
        refuse(&format!("{url}/hooks"));
    }
    node.apply(&catalog("", "")).expect(200);
    refuse(&format!("{own}/hooks"));
    assert_eq!(node.records(TOPIC).len(), 0);
}

#[test]
fn a_repeated_key_is_called_back_once_and_may_not_name_another_url() {
    let receiver = Receiver::started();
    let node = Node::serving("", &calling_back(&receiver, "1h"));
    let send = |path: &str| {
        let headers = [("idempotency-key", "k"), ("callback-url", &format!("{}{path}", receiver.url))];
        post_with(&node, &node.admin_token, &headers, "{}")
    };
    let first = send("/hooks/1").expect(202);
    assert_eq!(send("/hooks/2").expect(422)["code"], "idempotency_key_reused");
    respond(&node, &record_at(&node, TOPIC, 0), None, json!({}));
    receiver.wait_for(1);
    assert_eq!(send("/hooks/1").expect(202), first);
    let trace = node.get(&format!("/api/v1/events/{}", first["id"].as_str().unwrap())).expect(200);
    assert_eq!((&trace["callback_due"], node.records(TOPIC).len()), (&Value::Null, 1));
}
