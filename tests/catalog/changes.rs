//! Apply, plan, get, delete, history, rollback and explain.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    ORDERS, SHOP, assert_says, exported, revision,
    support::{Answer, Node},
};

const STOCK: &str = "topics: [{name: shop.event.stock.changed, owner: warehouse, retention: 1d, schema: {}}]";

#[test]
fn a_plan_a_failed_apply_and_a_second_apply_change_nothing() {
    let node = Node::serving("", SHOP);
    let before = exported(&node);
    node.write("shop.yaml", SHOP);
    node.write("stock.yaml", STOCK);
    node.write("bad.yaml", "routes: [{name: r, context: /r, topic: shop.event.stock.changed}]");
    assert_says(
        &node.cli(&["plan", "stock.yaml"]).succeeded().stdout,
        &["create topic shop.event.stock.changed", "1 to create"],
    );
    assert_says(&node.cli(&["apply", "stock.yaml", "bad.yaml"]).failed().stdout, &["nothing was changed"]);
    assert_says(&node.cli(&["apply", "shop.yaml"]).succeeded().stdout, &["No changes; 2 unchanged"]);
    assert_eq!((exported(&node), revision(&node)), (before, json!(1)));
}

#[test]
fn applying_one_file_leaves_anothers_resources_alone_and_all_outlive_a_crash() {
    let mut node = Node::serving("", SHOP);
    node.write("stock.yaml", STOCK);
    let plan = node.cli(&["apply", "stock.yaml", "--json"]).succeeded().json();
    assert_eq!(plan["changes"], json!([{"kind": "topic", "name": "shop.event.stock.changed", "action": "create"}]));
    node.kill();
    node.start();
    assert_says(&node.cli(&["get", "topics"]).succeeded().stdout, &[ORDERS, "shop.event.stock.changed", "ready"]);
    assert_says(&node.cli(&["get", "routes"]).succeeded().stdout, &["POST", "/orders"]);
    node.post("/in/orders", json!({"orderId": "a"})).expect(202);
}

#[test]
fn history_has_each_version_and_rollback_makes_a_new_revision_of_an_old_one() {
    let node = Node::serving("", SHOP);
    let (first, ann) = (exported(&node), node.token(json!({"name": "ann", "role": "admin"})));
    Answer::to(node.request_as(&ann, Method::POST, "/api/v1/apply").body(SHOP.replace("/orders", "/purchases")))
        .expect(200);
    node.apply(STOCK).expect(200);
    node.cli(&["delete", "route", "orders"]).succeeded();
    node.cli(&["rollback", "1", "--dry-run"]).succeeded();
    assert_says(
        &node.cli(&["rollback", "1"]).succeeded().stdout,
        &["revision 5", "delete topic shop.event.stock.changed"],
    );
    assert_eq!(exported(&node), first);
    node.post("/in/orders", json!({"orderId": "a"})).expect(202);
    let history = node.cli(&["history", "route", "orders", "--json"]).json()["history"].take();
    let told = |version: &Value| {
        json!([version["revision"], version["author"], version["action"], version["resource"]["context"]])
    };
    assert_eq!(
        history.as_array().unwrap().iter().map(told).collect::<Value>(),
        json!([
            [5, "admin", "create", "/orders"],
            [4, "admin", "delete", null],
            [2, "ann", "update", "/purchases"],
            [1, "admin", "create", "/orders"]
        ])
    );
    assert_eq!(node.cli(&["history"]).succeeded().stdout.lines().count(), 6);
    assert_says(&node.cli(&["rollback", "9"]).failed().stderr, &["no revision 9"]);
}

#[test]
fn what_get_shows_can_be_put_back_and_a_topic_in_use_cannot_be_deleted() {
    let node = Node::serving("", SHOP);
    let path = format!("/api/v1/topics/{ORDERS}");
    let put = |body: String| Answer::to(node.request(Method::PUT, &path).body(body));
    assert_eq!(put(node.get(&path).text).expect(200)["unchanged"], 1);
    let shown = node.cli(&["get", "topic", ORDERS]).succeeded().stdout;
    assert_eq!(put(shown.replace("1d", "2d")).expect(200)["changes"][0]["members"], json!(["retention"]));
    assert_says(&put(shown.replace("owner: checkout", "")).text, &["route orders", "is a draft"]);
    put("name: shop.in.orders.other".into()).expect(422);
    assert_says(&node.cli(&["delete", "topic", ORDERS, "--allow", "breaking"]).failed().stderr, &["route orders"]);
    assert_says(&node.cli(&["get", "route", "absent"]).failed().stderr, &["no route absent"]);
    assert_eq!(node.cli(&["get", "things"]).code, Some(2));
}

#[test]
fn retry_and_dead_letter_topics_come_and_go_with_their_parent_and_have_its_contract() {
    let children = format!("partitions: 3\n    retry_topic: {ORDERS}.retry\n    dlt_topic: {ORDERS}.dlt");
    let node = Node::serving("", &SHOP.replace("partitions: 3", &children));
    for child in [format!("{ORDERS}.retry"), format!("{ORDERS}.dlt")] {
        node.cli(&["produce", &child, r#"{"orderId":"a"}"#]).succeeded();
        node.cli(&["produce", &child, r#"{"orderId":1}"#]).failed();
        assert_says(&node.cli(&["delete", "topic", &child]).failed().stderr, &["goes with the topic"]);
    }
    node.apply(SHOP).expect(200);
    node.get(&format!("/api/v1/topics/{ORDERS}.dlt")).expect(404);
}

#[test]
fn reordering_a_keyed_topic_needs_repartition_and_allow_on_it_covers_one_change() {
    let node = Node::serving("", SHOP);
    let with = |count: u32, more: &str| SHOP.replace("partitions: 3", &format!("partitions: {count}\n    {more}"));
    assert_eq!(node.apply(&with(4, "")).expect(409)["code"], "needs_allow");
    assert_eq!(node.apply(&SHOP.replace("field: orderId", "field: amount")).expect(409)["code"], "needs_allow");
    node.post("/api/v1/apply?allow=breaking", with(4, "")).expect(409);
    node.post("/api/v1/apply?allow=repartition", with(2, "")).expect(422);
    node.post("/api/v1/apply?dryrun=true&allow=repartition", with(4, "")).expect(400);
    node.post("/api/v1/apply?allow=repartition", with(4, "")).expect(200);
    node.apply(&with(5, "allow: [repartition]")).expect(200);
    node.apply(&with(5, "allow: [repartition]")).expect(200);
    assert_says(&node.apply(&with(6, "allow: [repartition]")).text, &["needs_allow", "earlier change"]);
}

#[test]
fn check_runs_the_gate_between_two_checkouts_with_no_server_and_no_secrets() {
    let node = Node::new("");
    let hook = "subscriptions: [{name: s, owner: o, topic: shop.in.orders.created, fields: [amount],
        channels: [{webhook: {url: 'https://example.com', secret: {env: NOT_SET_ANYWHERE}}}]}]";
    node.write("old/shop.yaml", &format!("{SHOP}{hook}"));
    node.write("new/shop.yaml", &format!("{SHOP}{hook}"));
    assert_says(&node.cli(&["check", "new", "--against", "old"]).succeeded().stdout, &["No changes"]);
    node.write(
        "new/shop.yaml",
        &format!("{SHOP}{hook}").replace("partitions: 3", "partitions: 4").replace("number", "string"),
    );
    node.cli(&["check", "new"]).succeeded();
    let refused = node.cli(&["check", "new", "--against", "old"]).failed().stderr;
    assert_says(&refused, &["new/shop.yaml:6", "--allow repartition", "subscription s", "--allow breaking"]);
    node.cli(&["check", "new", "--against", "old", "--allow", "breaking,repartition"]).succeeded();
    assert!(!node.path("data").exists());
}

#[test]
fn explain_says_which_route_wins_and_why_not_the_others_and_publishes_nothing() {
    let big = "  - {name: big, owner: o, context: /orders, priority: 1, when: {'>': [{var: payload.amount}, 9]}, topic: shop.in.orders.created}";
    let node = Node::serving("", &format!("{SHOP}{big}"));
    let explain = |event| node.cli(&["explain", "/orders", event]);
    assert_says(
        &explain(r#"{"orderId":"a","amount":1}"#).succeeded().stdout,
        &[ORDERS, "key a", "payload.amount", "does not hold"],
    );
    assert_says(&explain(r#"{"orderId":"a","amount":10}"#).succeeded().stdout, &["`big` has a higher priority"]);
    assert_says(&explain(r#"{"orderId":1}"#).failed().stdout, &["Refused: `orderId`"]);
    assert!(node.records(ORDERS).is_empty());
    assert_eq!(node.get("/api/v1/routes/big").json["status"]["hits"], 0);
}
