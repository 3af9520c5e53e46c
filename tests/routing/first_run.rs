//! What a newcomer does: the shipped settings, the shop, and the commands that send and show events.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::{
    CATALOG, ORDERS, order,
    support::{Answer, Node, repository, until},
};

#[test]
fn the_shipped_settings_route_an_order_and_tail_prints_it() {
    let mut node = Node::new("");
    for file in ["config.toml", "examples/shop/catalog.yaml", "examples/shop/order.schema.json"] {
        node.write(file, &fs::read_to_string(repository().join(file)).unwrap());
    }
    node.environment.push(("WAYBILL_LISTEN".into(), format!("127.0.0.1:{}", node.port())));
    node.start();
    // As curl sends it when nobody names a content type.
    let form = ("content-type", "application/x-www-form-urlencoded");
    let answer = crate::send(&node, "/in/orders/v1/us", &[form], r#"{"orderId":"A-1","amount":1.10}"#).expect(202);
    assert_eq!(answer["status"], "published");
    assert!(node.cli(&["tail", ORDERS]).succeeded().stdout.contains(r#""payload":{"orderId":"A-1","amount":1.10}"#));
    node.cli(&["send", "/orders/v1/eu", r#"{"orderId":"A-2","amount":2000}"#]).succeeded();
    assert_eq!(node.records("shop.in.orders.held")[0]["key"], "A-2");
    assert!(node.cli(&["status"]).succeeded().stdout.contains("Nothing needs attention"));
    assert!(!node.log().contains("WARN"), "{}", node.log());
    for file in ["waybill.redb", "master.key", "admin.token"] {
        assert_eq!(node.path("data").join(file).metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file}");
    }
    for path in ["/healthz", "/readyz"] {
        Answer::to(node.http.get(format!("{}{path}", node.url))).expect(200);
    }
    node.stop();
    assert!(node.cli(&["status"]).failed().stderr.contains("cannot reach"));
}

#[test]
fn send_takes_a_batch_from_standard_input_and_says_why_it_is_refused() {
    let node = Node::serving("", CATALOG);
    let sent = node.cli_with_input(&["send", "orders"], "{\"orderId\":\"a\"}\n{\"orderId\":\"b\"}\n").succeeded();
    assert_eq!(sent.json()["accepted"], 2);
    assert!(node.cli(&["send", "orders", "{}"]).failed().stderr.contains("`orderId`"));
    assert_eq!(node.cli(&["send", "orders", "{}", "--json"]).failed().json()["code"], "no_key");
    assert_eq!(node.cli(&["send"]).code, Some(2));
}

#[test]
fn produce_writes_under_the_contract_with_repeated_and_binary_headers() {
    let node = Node::serving("", CATALOG);
    node.cli(&["produce", ORDERS, r#"{"orderId":"a"}"#, "-H", "tag:one", "-H", "tag:two"]).succeeded();
    assert!(node.cli(&["produce", ORDERS, r#"{"orderId":"a","n":"x"}"#]).failed().stderr.contains("`n`"));
    let binary = json!({"value": {"orderId": "a"}, "headers": {"raw": {"base64": "/wA="}}});
    node.post(&format!("/api/v1/topics/{ORDERS}/records"), binary).expect(202);
    let records = node.records(ORDERS);
    assert_eq!(records.len(), 2);
    assert_eq!(records[0]["headers"]["tag"], json!(["one", "two"]));
    assert_eq!(records[1]["headers"]["raw"], json!({"base64": "/wA="}));
    assert!(node.cli(&["tail", "shop.in.orders.craeted"]).failed().stderr.contains("did you mean"));
}

#[test]
fn records_are_read_from_the_start_the_end_or_an_offset_and_outlive_a_crash() {
    let mut node = Node::serving("", CATALOG);
    (0..15).for_each(|n| drop(order(&node, n)));
    node.kill();
    node.start();
    let read = |query: &str| {
        let page = node.get(&format!("/api/v1/topics/{ORDERS}/records?{query}")).expect(200);
        page["records"]
            .as_array()
            .unwrap()
            .iter()
            .map(|record| record["value"]["payload"]["n"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(read("from=earliest&limit=2"), [0, 1]);
    assert_eq!(read(&format!("from={}:13", node.records(ORDERS)[0]["partition"])), [13, 14]);
    assert_eq!(read("from=latest"), [0; 0]);
    let lines =
        |arguments: &[&str]| node.cli(&[&["tail", ORDERS], arguments].concat()).succeeded().stdout.lines().count();
    assert_eq!((lines(&[]), lines(&["--from", "earliest"]), lines(&["-n", "3", "--json"])), (10, 15, 3));
    node.get(&format!("/api/v1/topics/{ORDERS}/records?from=yesterday")).expect(400);
}

#[test]
fn a_local_topic_drops_what_is_past_its_retention() {
    let node = Node::serving("[outbox]\nretry_every = \"1s\"", CATALOG);
    order(&node, 1);
    assert_eq!(node.records(ORDERS).len(), 1);
    node.apply(&CATALOG.replace("1d", "1ms")).expect(200);
    until("the record to go", || node.records(ORDERS).is_empty());
}

#[test]
fn metrics_count_events_and_gain_no_series_from_new_callers_or_paths() {
    let node = Node::serving("", CATALOG);
    let call = |n: u64| {
        crate::send(&node, "/in/orders", &[("connection", "close")], json!({"orderId": n}).to_string()).expect(202);
        node.post(&format!("/in/nowhere/{n}"), "{}").expect(404);
    };
    call(0);
    let series = |text: &str| text.lines().filter(|line| line.starts_with("waybill_")).count();
    let before = series(&node.get("/metrics").text);
    (1..40).for_each(call);
    let metrics = node.get("/metrics").text;
    assert_eq!(series(&metrics), before);
    assert!(metrics.contains("waybill_events_total{status=\"published\"} 40"), "{metrics}");
    assert!(metrics.contains("waybill_refusals_total{code=\"no_such_context\"} 40"), "{metrics}");
}
