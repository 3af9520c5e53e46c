//! Each refusal has its own code, tells nothing of what is behind the router, and costs no accepted event.

use reqwest::Method;
use serde_json::json;

use crate::{
    CATALOG, ORDERS, numbers, order,
    support::{Answer, MockKafka, Node},
    until_drained, until_kafka_is,
};

#[track_caller]
fn assert_refused(answer: &Answer, status: u16, code: &str) {
    assert_eq!((answer.status, answer.json["code"].as_str()), (status, Some(code)), "{}", answer.text);
    assert_eq!(answer.headers["content-type"], "application/problem+json");
    for word in ["shop.in", "topic", "partition", "offset", "broker", "kafka", "only-gold", "s3cret"] {
        assert!(!answer.text.to_lowercase().contains(word), "{}", answer.text);
    }
}

#[test]
fn each_kind_of_bad_request_gets_its_own_code_even_with_kafka_down() {
    let kafka = MockKafka::with_topics(&[(ORDERS, 3)]);
    kafka.0.broker_down(1).unwrap();
    let gold =
        "  - {name: only-gold, owner: o, context: /gold, when: {var: payload.gold}, topic: shop.in.orders.created}";
    let node = Node::serving(&kafka.settings(), &format!("{CATALOG}{gold}"));
    order(&node, 1);
    let nested =
        |depth: usize| format!(r#"{{"orderId":"a","n":2,"x":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    let padded = |bytes: usize| json!({"orderId": "a", "pad": "x".repeat(bytes)}).to_string();
    let cases = [
        ("/in/orders", r#"{"orderId": s3cret"#.into(), 400, "bad_json", None),
        ("/in/orders", nested(101), 400, "too_deep", None),
        ("/in/orders", nested(100_000), 400, "too_deep", None),
        ("/in/ordrs", "{}".into(), 404, "no_such_context", None),
        ("/in/orders", padded(1_000_001), 413, "too_large", None),
        ("/in/orders", padded(999_950), 413, "too_large", None),
        ("/in/gold", "{}".into(), 422, "no_route", None),
        ("/in/orders", r#"{"orderId":"a","n":"s3cret"}"#.into(), 422, "contract_broken", Some("n")),
        (
            "/in/orders",
            r#"{"orderId":"a","items":[{"sku":1},{}]}"#.into(),
            422,
            "contract_broken",
            Some("items[1].sku"),
        ),
        ("/in/orders", String::new(), 422, "no_key", Some("orderId")),
        ("/in/orders", r#"{"orderId":null}"#.into(), 422, "no_key", Some("orderId")),
        ("/in/orders", r#"{"orderId":""}"#.into(), 422, "no_key", Some("orderId")),
    ];
    for (path, body, status, code, field) in cases {
        let answer = node.post(path, body);
        assert_refused(&answer, status, code);
        assert_eq!(answer.json["field"].as_str(), field);
    }
    let answer = node.get("/in/orders");
    assert_refused(&answer, 405, "method_not_allowed");
    assert_eq!(answer.headers["allow"], "POST");
    assert_refused(&Answer::to(node.request_as("wb_wrong", Method::POST, "/in/ordrs")), 401, "unauthorized");
    node.post("/in/orders", nested(100)).expect(202);
    kafka.0.broker_up(1).unwrap();
    until_drained(&node);
    assert_eq!(numbers(&kafka.brokers(), ORDERS), [1, 2]);
    assert!(!node.log().contains("s3cret"));
}

#[test]
fn a_full_outbox_refuses_new_events_keeps_the_old_and_takes_more_once_it_has_drained() {
    let kafka = MockKafka::with_topics(&[(ORDERS, 3)]);
    kafka.0.broker_down(1).unwrap();
    let catalog = CATALOG.replace("partitions: 3", "partitions: 3\n    ack: queued");
    let node = Node::serving(&format!("{}[outbox]\nmax_size = \"1MiB\"", kafka.settings()), &catalog);
    let send = |n: u64| node.post("/in/orders", json!({"orderId": "a", "n": n, "pad": "x".repeat(50_000)}));
    let accepted = (0..100).find(|n| send(*n).status != 202).expect("a refusal");
    assert!((8..=21).contains(&accepted), "{accepted}");
    let answer = send(accepted);
    assert_refused(&answer, 503, "full");
    assert!(answer.headers.contains_key("retry-after"));
    kafka.0.broker_up(1).unwrap();
    until_kafka_is(&node, "up");
    // Delivered entries give way, long before `keep_delivered`.
    for n in accepted..accepted + 4 {
        until_drained(&node);
        send(n).expect(202);
    }
    until_drained(&node);
    assert_eq!(numbers(&kafka.brokers(), ORDERS), Vec::from_iter(0..accepted + 4));
}
