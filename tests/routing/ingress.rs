//! Which route wins, and what the record then holds.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    CATALOG, NDJSON, ORDERS, send, serving_with,
    support::{Answer, MockKafka, Node, read_topic},
    until_drained,
};

fn topic(name: &str, more: Value) -> Value {
    let mut topic = json!({"name": format!("shop.in.orders.{name}"), "owner": "o", "retention": "1d", "schema": {}});
    topic.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    topic
}

/// A node with one topic, `shop.in.orders.created`, behind `/orders/{region}`.
fn serving_one(more: Value) -> Node {
    let route = json!({"name": "r", "owner": "o", "context": "/orders/{region}", "topic": ORDERS});
    Node::serving("", &json!({"topics": [topic("created", more)], "routes": [route]}).to_string())
}

fn keys(node: &Node) -> Vec<Value> {
    node.records(ORDERS).iter().map(|record| record["key"].clone()).collect()
}

#[test]
fn the_highest_priority_that_holds_wins_and_the_name_breaks_a_tie() {
    let routes = [
        ("fallback", "/orders/{region}", "POST", 0, json!(true)),
        ("big", "/orders/{region}", "POST", 5, json!({">": [{"var": "payload.amount"}, 100]})),
        ("also-big", "/orders/eu", "POST", 5, json!({">": [{"var": "payload.amount"}, 100]})),
        ("header", "/orders/{region}", "POST", 9, json!({"==": [{"var": "headers.x-tier"}, "gold"]})),
        ("query", "/orders/{region}", "POST", 9, json!({"in": [{"var": "query.via"}, ["app", "kiosk"]]})),
        ("param", "/orders/{region}", "POST", 9, json!({"==": [{"var": "params.region"}, "é s"]})),
        ("caller", "/orders/{region}", "POST", 9, json!({"==": [{"var": "consumerId"}, "till"]})),
        ("spy", "/orders/{region}", "POST", 99, json!({"!!": {"var": "headers.authorization"}})),
        ("put", "/orders/{region}", "PUT", 0, json!(true)),
    ];
    let catalog = json!({
        "topics": routes.iter().map(|route| topic(route.0, json!({}))).collect::<Value>(),
        "routes": routes.iter().map(|(name, context, method, priority, when)| json!({
            "name": name, "owner": "o", "context": context, "method": method, "priority": priority, "when": when,
            "topic": format!("shop.in.orders.{name}"),
        })).collect::<Value>(),
    });
    let node = Node::serving("", &catalog.to_string());
    let till = node.token(json!({"name": "till", "role": "send"}));
    let post = |path| node.request(Method::POST, path);
    let requests = [
        ("fallback", post("/in/orders/us").body(r#"{"amount":100}"#)),
        ("big", post("/in/orders/us").body(r#"{"amount":101}"#)),
        ("also-big", post("/in/orders/eu").body(r#"{"amount":101}"#)),
        ("header", post("/in/orders/us").header("X-Tier", "gold").body(r#"{"amount":101}"#)),
        ("query", post("/in/orders/us?via=kiosk")),
        ("param", post("/in/orders/%C3%A9%20s")),
        ("caller", node.request_as(&till, Method::POST, "/in/orders/us")),
        ("put", node.request(Method::PUT, "/in/orders/us")),
    ];
    for (winner, request) in requests {
        let id = Answer::to(request).expect(202)["id"].take();
        let records = node.records(&format!("shop.in.orders.{winner}"));
        assert_eq!(
            records.iter().map(|record| &record["headers"]["waybill-id"]).collect::<Vec<_>>(),
            [&id],
            "{winner}"
        );
    }
}

#[test]
fn the_envelope_carries_the_callers_facts_around_the_untouched_payload() {
    let kafka = MockKafka::with_topics(&[(ORDERS, 3)]);
    let node = serving_with(&kafka, "", &CATALOG.replace("context: /orders", "context: '/orders/{region}'"));
    let payload =
        "{ \"orderId\" : \"1\", \"big\":9223372036854775809,\n\"price\":1.10,\"e\":1E3,\"text\":\"\\u00e9\\/\"}";
    let headers = [("X-Request-Id", "r\"1"), ("Idempotency-Key", "k1"), ("Occurred-At", "2026-07-12T14:30:00+03:00")];
    let answer = send(&node, "/in/orders/eu?via=app", &headers, payload).expect(202);
    assert_eq!(
        answer.as_object().unwrap().keys().collect::<BTreeSet<_>>(),
        [&"id".to_owned(), &"status".to_owned()].into()
    );
    until_drained(&node);
    let record = read_topic(&kafka.brokers(), ORDERS).remove(0);
    assert_eq!(record.key.as_deref(), Some("1"));
    assert_eq!(record.header("waybill-id"), answer["id"].as_str());
    assert_eq!(
        serde_json::from_str::<Value>(&record.value.replace(payload, "0")).unwrap(),
        json!({
            "consumerId": "admin", "externalRequestId": "r\"1", "traceparent": record.header("traceparent").unwrap(),
            "idempotencyKey": "k1", "occurredAt": "2026-07-12T14:30:00+03:00", "payload": 0,
        })
    );
    assert_eq!(
        serde_json::from_str::<Value>(record.header("waybill-request").unwrap()).unwrap(),
        json!({"method": "POST", "path": "/orders/eu", "params": {"region": "eu"}, "query": {"via": "app"}})
    );
    assert!(node.cli(&["tail", ORDERS]).succeeded().stdout.contains("9223372036854775809"));
}

#[test]
fn a_batch_keeps_its_order_and_one_bad_line_refuses_all_of_it() {
    let node = Node::serving("", CATALOG);
    let lines: String = (0..200).map(|n| format!("{{\"orderId\":\"a\",\"n\":{n}}}\r\n")).collect();
    let refused =
        send(&node, "/in/orders", &[NDJSON], format!("{lines}\n{{\"orderId\":\"a\",\"n\":\"x\"}}")).expect(422);
    assert_eq!((&refused["line"], &refused["field"]), (&json!(202), &json!("n")));
    assert_eq!(
        send(&node, "/in/orders", &[NDJSON], lines).expect(202),
        json!({"accepted": 200, "status": "published"})
    );
    let numbers: Vec<_> = node.records(ORDERS).iter().map(|record| record["value"]["payload"]["n"].clone()).collect();
    assert_eq!(numbers, Vec::from_iter(0..200));
}

#[test]
fn a_key_is_the_values_text_without_quotes() {
    let node = serving_one(json!({"key": {"field": "order.id"}}));
    for id in [r#""1""#, "1.10", "9223372036854775809", r#""\u00e9\"""#] {
        node.post("/in/orders/eu", format!(r#"{{"order":{{"id":{id}}}}}"#)).expect(202);
    }
    assert_eq!(keys(&node), ["1", "1.10", "9223372036854775809", "é\""]);
}

#[test]
fn a_key_may_come_from_a_header_a_parameter_or_the_caller() {
    for (from, key) in [("headers.X-Till", "t7"), ("X-Till", "t7"), ("params.region", "eu"), ("consumerId", "admin")] {
        let node = serving_one(json!({"key": {"from": from}}));
        send(&node, "/in/orders/eu", &[("x-till", "t7")], "{}").expect(202);
        assert_eq!(keys(&node), [key]);
        assert_eq!(node.post("/in/orders/eu", "{}").status, if key == "t7" { 422 } else { 202 });
    }
}

#[test]
fn a_hashed_key_hides_its_value_and_outlasts_a_restart_and_a_new_master_key() {
    let mut node = serving_one(json!({"key": {"field": "email", "hash": true}, "sensitive": ["email"]}));
    let mail = |node: &Node, to: &str| node.post("/in/orders/eu", json!({"email": to})).expect(202);
    mail(&node, "ann@example.com");
    node.stop();
    node.cli(&["key", "rotate"]).succeeded();
    node.start();
    mail(&node, "ann@example.com");
    mail(&node, "bob@example.com");
    let keys = keys(&node);
    assert!(keys[0] == keys[1] && keys[0] != keys[2], "{keys:?}");
    assert!(!node.cli(&["tail", ORDERS, "--mask"]).succeeded().stdout.contains("example.com"));
}

#[test]
fn partition_by_places_each_record_and_refuses_a_place_that_is_not_there() {
    let node = serving_one(json!({"partitions": 4, "partition_by": {"var": "payload.lane"}}));
    (0..4).for_each(|lane| drop(node.post("/in/orders/eu", json!({"lane": lane})).expect(202)));
    for lane in [json!(4), json!(-1), json!(1.5), Value::Null] {
        assert_eq!(node.post("/in/orders/eu", json!({"lane": lane})).expect(422)["code"], "no_place");
    }
    let records = node.records(ORDERS);
    assert_eq!(records.len(), 4);
    assert!(records.iter().all(|record| record["partition"] == record["value"]["payload"]["lane"]));
}

#[test]
fn records_without_a_key_spread_over_all_partitions() {
    let node = serving_one(json!({"partitions": 3, "envelope": "none"}));
    (0..90).for_each(|n| drop(node.post("/in/orders/eu", json!({"n": n})).expect(202)));
    let records = node.records(ORDERS);
    assert_eq!(records.iter().map(|record| record["partition"].as_u64()).collect::<BTreeSet<_>>().len(), 3);
    assert!(records.iter().all(|record| record["value"]["n"].is_u64()));
}

#[test]
fn a_partition_that_takes_most_of_the_records_is_reported_as_hot() {
    let node = Node::serving("", CATALOG);
    send(&node, "/in/orders", &[NDJSON], "{\"orderId\":\"a\"}\n".repeat(300)).expect(202);
    let hot = node.records(ORDERS)[0]["partition"].clone();
    assert_eq!(
        node.cli(&["get", "topic", ORDERS, "--json"]).json()["status"]["spread"]["hot_partitions"],
        json!([hot])
    );
    assert!(node.cli(&["status"]).stdout.contains("has hot partitions"));
}
