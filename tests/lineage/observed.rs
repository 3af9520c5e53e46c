//! What consumers really read: samples, the check, and contract tests.

use std::{io::Write, process::Stdio};

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    ORDERS, assert_says, consumer, names, orders, serving,
    support::{Answer, Node, Ran, repository, until},
};

fn catalog(fields: &[&str]) -> Value {
    json!({"topics": [orders()], "consumers": [consumer("Billing", ORDERS, fields), consumer("Quiet", ORDERS, &["status"])]})
}

fn report(node: &Node, fields: &[&str]) {
    node.post("/api/v1/lineage/samples", json!({"consumer": "Billing", "topic": ORDERS, "fields": fields})).expect(200);
}

fn check(node: &Node) -> Value {
    node.cli(&["lineage", "check", "--json"]).succeeded().json()
}

fn state(node: &Node, consumer: &str) -> Value {
    node.get(&format!("/api/v1/consumers/{consumer}")).expect(200)["status"]["state"].take()
}

#[test]
fn the_limit_on_a_consumers_fields_holds_over_all_samples_of_a_request() {
    let node = serving(catalog(&["orderId"]));
    let sample = |part: u32| {
        let fields: Vec<_> = (0..1000).map(|number| format!("f{part}x{number}")).collect();
        json!({"consumer": "Billing", "topic": ORDERS, "fields": fields})
    };
    let status = |parts: &[u32]| {
        node.post("/api/v1/lineage/samples", parts.iter().copied().map(sample).collect::<Value>()).status
    };
    assert_eq!([status(&[1, 2, 3]), status(&[1, 2, 1]), status(&[2]), status(&[3])], [422, 200, 200, 422]);
}

#[test]
fn samples_make_a_consumer_stale_until_its_declaration_is_corrected() {
    let mut node = serving(catalog(&["orderId", "coupon"]));
    report(&node, &["orderId", "amount"]);
    // An empty sample says nothing, and wipes nothing.
    report(&node, &[]);
    node.kill();
    node.start();
    let reader = node.get("/api/v1/lineage/impact?field=amount").expect(200)["readers"][0].take();
    assert!(reader["name"] == "Billing" && reader["sources"] == json!(["observed"]) && reader["last_seen"].is_string());

    let mark = check(&node)["consumers"][0].take();
    assert_eq!(
        (&mark["undeclared"], &mark["unused"]),
        (&json!([format!("{ORDERS}.amount")]), &json!([format!("{ORDERS}.coupon")]))
    );
    assert_eq!([state(&node, "Billing"), state(&node, "Quiet")], ["stale", "unknown"]);
    assert_says(&node.cli(&["lineage", "check"]).stdout, &["Billing should declare"]);
    let told = node.records("waybill.event.catalog.changed");
    assert_eq!(told.len(), 1, "the owner is told once");
    assert_eq!(told[0]["value"]["payload"]["entity_properties"]["corrected"], mark["corrected"]);

    node.apply(&json!({"consumers": [{"name": "Billing", "subscriptions": mark["corrected"]}]}).to_string())
        .expect(200);
    assert_eq!((state(&node, "Billing"), node.status()["attention"].take()), (json!("current"), json!([])));
    node.cli(&["delete", "consumer", "Billing"]).succeeded();
    assert_eq!(names(&node.get("/api/v1/lineage/impact?field=amount").json["readers"]), [""; 0]);
}

#[test]
fn the_check_runs_on_its_schedule_and_a_threshold_forgives_a_small_mismatch() {
    let settings = "[lineage]\ncheck_schedule = \"* * * * * *\"\nstale_threshold = 0.4";
    let node = Node::serving(settings, &catalog(&["orderId", "amount"]).to_string());
    report(&node, &["orderId", "amount", "region"]);
    until("a check", || state(&node, "Billing") == "current");
    report(&node, &["status"]);
    until("another check", || state(&node, "Billing") == "stale");
}

#[test]
fn an_application_reports_only_on_its_own_topics_and_not_for_another_application() {
    let node = serving(catalog(&["orderId"]));
    let grants = [("mine", json!([])), ("rival", json!([])), ("narrow", json!(["plant.*"]))];
    let [mine, rival, narrow] =
        grants.map(|(name, topics)| node.token(json!({"name": name, "role": "subscribe", "topics": topics})));
    Answer::to(node.request_as(&mine, Method::PUT, "/api/v1/consumers/App").json(&consumer(
        "App",
        ORDERS,
        &["amount"],
    )))
    .expect(200);
    let status = |token: &str, consumer: &str| {
        let sample = json!({"consumer": consumer, "topic": ORDERS, "fields": ["amount"]});
        Answer::to(node.request_as(token, Method::POST, "/api/v1/lineage/samples").json(&sample)).status
    };
    assert_eq!([status(&mine, "App"), status(&rival, "App"), status(&narrow, "Billing")], [200, 403, 403]);
}

#[test]
fn sampled_traffic_shows_fields_that_the_schema_lacks() {
    let node = serving(catalog(&["orderId"]));
    node.cli(&["produce", ORDERS, r#"{"orderId":"a","gift":true,"items":[{"sku":"s","size":4}]}"#]).succeeded();
    assert_eq!(check(&node)["unknown_fields"], json!({ORDERS: ["gift", "items[].size"]}));
}

#[test]
fn a_contract_test_gives_only_the_declared_fields_and_a_probe_names_the_missing_one() {
    let node = serving(catalog(&["orderId"]));
    let test = |more: &[&str]| node.cli(&[&["contract-test", "Billing", "--messages", "1"], more].concat());
    test(&["--run", "tee seen | grep -q orderId"]).succeeded();
    let seen: Value = serde_json::from_slice(&std::fs::read(node.path("seen")).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(seen.as_object().unwrap().keys()), ["orderId"]);
    test(&["--run", "grep -q orderId", "--probe"]).succeeded();
    assert_says(
        &test(&["--run", "grep -q sku || { echo no sku >&2; exit 1; }"]).failed().stdout,
        &["it failed on", "no sku"],
    );
    assert_says(&test(&["--run", "sleep 600", "--timeout", "100ms"]).failed().stdout, &["did not finish"]);
    let probed = test(&["--run", "grep -q sku", "--probe", "--json"]).failed().json();
    assert_eq!(probed["topics"][0]["undeclared"], json!(["items[].sku"]));
    let reader = node.get("/api/v1/lineage/impact?field=items").expect(200)["readers"][0].take();
    assert_eq!((&reader["name"], &reader["through"]), (&json!("Billing"), &json!(["probe"])));
}

#[test]
fn a_contract_test_can_post_to_a_url() {
    let node = serving(catalog(&["orderId"]));
    let test = |path: &str| node.cli(&["contract-test", "Billing", "--url", &format!("{}{path}", node.url)]);
    assert_says(&test("/healthz").succeeded().stdout, &["passed"]);
    assert_says(&test("/in/orders").failed().stdout, &["401"]);
}

#[test]
#[ignore = "needs Python"]
fn the_example_consumers_undeclared_read_is_caught_by_a_probe_and_by_its_samples() {
    let (folder, node) = (repository().join("examples/lineage"), Node::serving("", ""));
    let (path, script) = (folder.to_str().unwrap(), folder.join("invoicing.py"));
    let run = format!("python3 '{}'", script.display());
    let probed =
        node.cli(&["contract-test", "Invoicing", "--catalog", path, "--run", &run, "--probe", "--messages", "1"]);
    assert_eq!(probed.failed().stdout, "orders: it reads fields that it does not declare: country\n");

    node.cli(&["apply", path]).succeeded();
    let token = node.token(json!({"name": "invoicing", "role": "subscribe"}));
    let mut consumer = std::process::Command::new("python3");
    consumer.arg(script).envs([("WAYBILL_URL", &*node.url), ("WAYBILL_TOKEN", &token), ("no_proxy", "*")]);
    let mut consumer = consumer.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let order = json!({"orderId": "a", "amount": 5, "country": "fr", "couponCode": "x", "items": [{"sku": "s", "quantity": 1}]});
    writeln!(consumer.stdin.take().unwrap(), "{order}").unwrap();
    Ran::from(consumer.wait_with_output().unwrap()).succeeded();
    let mark = check(&node)["consumers"][0].take();
    assert_eq!(
        (&mark["state"], &mark["undeclared"], &mark["unused"]),
        (&json!("stale"), &json!(["orders.country"]), &json!([]))
    );
}
