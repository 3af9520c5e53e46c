use std::{process::Command, time::Duration};

use super::{
    support::{Ran, Received, Receiver, Reply, hex_hmac, repository},
    *,
};

const SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

fn numbers(requests: &[Received]) -> Value {
    requests.iter().map(|request| request.json["events"][0]["payload"]["n"].clone()).collect()
}

fn signed_request() -> Received {
    let (node, receiver) = (plant("", CHANGES), Receiver::started());
    node.write("hook.secret", &format!("{SECRET}\n"));
    let channel = format!("webhook: {{url: '{}/hook', secret: {{file: hook.secret}}}}", receiver.url);
    node.write("hook.yaml", &subscription("hook", &channel, ""));
    node.cli(&["apply", "hook.yaml"]).succeeded();
    write(&node, [goes("泵-1", "online", "offline")]);
    let shown = node.get("/api/v1/subscriptions/hook").text + &node.get("/api/v1/subscriptions/hook/history").text;
    let request = receiver.wait_for(1).remove(0);
    assert!(!(shown + &node.log()).contains(SECRET));
    request
}

#[test]
fn a_webhook_carries_its_id_event_type_and_a_signature_of_the_body() {
    let request = signed_request();
    assert_eq!((&*request.path, request.header("content-type")), ("/hook", "application/json"));
    assert_eq!(request.json["id"], request.header("webhook-id"));
    assert_eq!(request.header("x-onto-event-type"), "ENTITY_UPDATED");
    assert_eq!(request.header("x-onto-signature"), hex_hmac(SECRET, &request.text));
}

#[test]
#[ignore = "needs Python"]
fn the_standard_webhooks_library_verifies_the_signature() {
    let request = signed_request();
    let verify = |body: &str| {
        let headers = ["webhook-id", "webhook-timestamp", "webhook-signature"].map(|name| request.header(name));
        let script = repository().join("tests/subscriptions/verify_webhook.py");
        Ran::from(Command::new("python3").arg(script).args([SECRET, body]).args(headers).output().unwrap())
    };
    verify(&request.text).succeeded();
    assert!(verify(&request.text.replace("offline", "online")).failed().stderr.contains("No matching signature"));
}

#[test]
fn a_receiver_that_hangs_delays_no_other_and_causes_no_repeat() {
    let (hanging, healthy) = (Receiver::answering(|_| Reply::Hang), Receiver::started());
    // With this timeout, a delivery that waited behind the hanging receiver would never come.
    let node = plant("[deliveries]\ntimeout = \"1h\"", PLAIN);
    subscribe_with(&node, "both", &format!("{}, {}", webhook(&hanging.url), webhook(&healthy.url)), "");
    write(&node, numbered(0..200));
    until("only the hanging receiver's to wait", || {
        each(list(&status_of(&node, "both")["deliveries"]), "/waiting") == json!([200, 0])
    });
    assert_eq!(healthy.requests().len(), 200);
}

#[test]
fn a_passing_failure_is_retried_under_the_same_id_and_any_other_is_dead_at_once() {
    let mut failed = std::collections::HashSet::new();
    let receiver =
        Receiver::answering(move |request| match request.json["events"][0]["payload"]["n"].as_u64().unwrap() {
            status if !failed.insert(status) => Reply::Status(200),
            429 => Reply::Full(429, vec![("retry-after", "2".into())], String::new()),
            status => Reply::Full(status as u16, vec![("location", "/elsewhere".into())], String::new()),
        });
    let node = plant("", PLAIN);
    subscribe_with(&node, "hook", &webhook(&receiver.url), "");
    write(&node, [408, 429, 500, 503, 302, 400, 410].map(|status| json!({"n": status})));
    settle(&node, "hook");
    assert_eq!(each(&dead_letters(&node, 3), "/attempts"), json!([1, 1, 1]));
    let requests = receiver.requests();
    assert_eq!((requests.len(), receiver.accepted().len()), (11, 4));
    for second in receiver.accepted() {
        let first = requests.iter().find(|first| first.header("webhook-id") == second.header("webhook-id")).unwrap();
        let least_wait = Duration::from_millis(if first.status == Some(429) { 1990 } else { 990 });
        assert!(second.at - first.at >= least_wait && first.text == second.text, "{first:?}");
    }
}

#[test]
fn a_receiver_that_is_silent_or_down_is_tried_again_in_order_after_a_crash() {
    let mut receiver = Receiver::answering(|_| Reply::Hang);
    let mut node = plant("[deliveries]\ntimeout = \"200ms\"", "key: {field: device}");
    subscribe_with(&node, "hook", &webhook(&format!("{}/hidden-path", receiver.url)), "");
    write(&node, (0..5).map(|number| json!({"device": "d1", "n": number})));
    let error = |node: &Node| status_of(node, "hook")["deliveries"][0]["error"].to_string();
    until("a timeout", || error(&node).contains("did not answer in time"));
    receiver.stop();
    until("a refused connection", || error(&node).contains("could not be reached"));
    let id = node.records(TOPIC)[4]["headers"]["waybill-id"].take();
    let trace = node.cli(&["trace", id.as_str().unwrap(), "--json"]).succeeded().json();
    assert_eq!(trace["deliveries"][0]["subscription"], "hook");
    assert!(!format!("{trace}{}{}", node.status(), node.log()).contains("hidden-path"));
    node.kill();
    node.configure("");
    receiver.answer(|_| Reply::Status(204));
    receiver.start();
    node.start();
    assert_eq!(numbers(&receiver.wait_for(5)), json!([0, 1, 2, 3, 4]));
}

#[test]
fn a_message_that_always_fails_holds_up_only_its_own_entity() {
    let receiver =
        Receiver::answering(|request| Reply::Status(if request.text.contains("\"n\":0") { 500 } else { 200 }));
    let node = plant("", "key: {field: device}");
    subscribe_with(&node, "hook", &webhook(&receiver.url), "");
    write(&node, [("d1", 0), ("d1", 1), ("d2", 2), ("d2", 3)].map(|(device, n)| json!({"device": device, "n": n})));
    receiver.wait_for(2);
    until("a retry", || receiver.requests().len() > 3);
    assert_eq!(numbers(&receiver.accepted()), json!([2, 3]));
    receiver.answer(|_| Reply::Status(200));
    assert_eq!(numbers(&receiver.wait_for(4)), json!([2, 3, 0, 1]));
}

#[test]
fn spent_retries_make_dead_letters_whose_discard_and_replay_outlive_a_crash() {
    let receiver = Receiver::answering(|_| Reply::Status(500));
    let mut node = plant("", PLAIN);
    subscribe_with(&node, "hook", &format!("webhook: {{url: '{}', max_retries: 1}}", receiver.url), "");
    write(&node, numbered(0..3));
    let letters = dead_letters(&node, 3);
    assert_eq!((each(&letters, "/attempts"), receiver.requests().len()), (json!([2, 2, 2]), 6));
    node.cli(&["dead", "discard", letters[0]["id"].as_str().unwrap()]).succeeded();
    node.kill();
    node.start();
    dead_letters(&node, 2);

    let corrected = Receiver::started();
    subscribe_with(&node, "hook", &webhook(&corrected.url), "");
    node.cli(&["dead", "replay", "--source", "hook"]).succeeded();
    settle(&node, "hook");
    let ids = |ids: Vec<&Value>| std::collections::BTreeSet::from_iter(ids.into_iter().map(Value::to_string));
    let replayed = corrected.requests();
    assert_eq!(
        ids(replayed.iter().map(|request| &request.json["id"]).collect()),
        ids(vec![&letters[1]["id"], &letters[2]["id"]])
    );
    dead_letters(&node, 0);
}

#[test]
fn retries_end_after_retry_for() {
    let receiver = Receiver::answering(|_| Reply::Status(503));
    let node = plant("[deliveries]\nretry_for = \"500ms\"", PLAIN);
    subscribe_with(&node, "hook", &webhook(&receiver.url), "");
    write(&node, numbered(0..1));
    assert!(dead_letters(&node, 1)[0]["reason"].as_str().unwrap().contains("503"));
}

#[test]
fn removing_a_channel_with_a_backlog_must_be_allowed_and_makes_dead_letters() {
    let (node, receiver) = (plant("", PLAIN), Receiver::answering(|_| Reply::Status(503)));
    subscribe_with(&node, "hook", &format!("{}, queue: kept", webhook(&receiver.url)), "");
    write(&node, numbered(0..2));
    catch_up(&node, "hook");
    node.cli(&["delete", "subscription", "hook"]).failed();
    node.cli(&["delete", "subscription", "hook", "--allow", "backlog"]).succeeded();
    assert_eq!(each(&dead_letters(&node, 4), "/kind"), Value::from(vec!["delivery"; 4]));
}

#[test]
fn a_test_notification_goes_through_each_channel() {
    let (node, receiver) = (plant("", PLAIN), Receiver::started());
    subscribe_with(&node, "hook", &format!("{}, queue: hook", webhook(&receiver.url)), "debounce: 1h");
    let id = node.cli(&["subscription", "test", "hook", "--json"]).succeeded().json()["id"].take();
    for notification in [&receiver.wait_for(1)[0].json, &drain(&node, "hook")[0]] {
        assert_eq!((&notification["id"], &notification["test"]), (&id, &json!(true)));
    }
}
