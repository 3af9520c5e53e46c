//! A catalog that the settings name belongs to its files.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    ORDERS, SHOP, assert_says, exported, revision,
    support::{Answer, Node, until},
};

fn serving_files(catalog: &str) -> Node {
    let mut node = Node::new("catalog = [\"catalog\"]");
    node.write("catalog/shop.yaml", catalog);
    node.start();
    node
}

#[test]
fn the_api_cannot_change_what_a_file_owns_and_the_file_removes_only_its_own() {
    let node = serving_files(SHOP);
    node.apply("routes: [{name: extra, owner: o, context: /extra, topic: shop.in.orders.created}]").expect(200);
    for answer in
        [node.apply(&SHOP.replace("1d", "2d")), Answer::to(node.request(Method::DELETE, "/api/v1/routes/orders"))]
    {
        assert_says(&answer.expect(409).to_string(), &["file_owned", "catalog/shop.yaml"]);
    }
    node.write("catalog/shop.yaml", SHOP.split("routes:").next().unwrap());
    node.signal(Signal::HUP);
    until("the route to go", || node.get("/api/v1/routes/orders").status == 404);
    node.post("/in/extra", json!({"orderId": "a"})).expect(202);
}

#[test]
fn a_bad_file_leaves_the_last_good_catalog_running_at_boot_too() {
    let mut node = serving_files(SHOP);
    let good = exported(&node);
    for bad in ["", "topics: [", &SHOP.replace("retention", "retension"), &SHOP.replace("routes", "rotues")] {
        node.write("catalog/shop.yaml", bad);
        assert_says(&node.cli(&["reload"]).failed().stderr, &["catalog/shop.yaml:"]);
    }
    node.stop();
    node.start();
    assert_eq!(exported(&node), good);
    node.post("/in/orders", json!({"orderId": "a"})).expect(202);
    assert_says(&node.cli(&["status"]).stdout, &["not in force", "rotues"]);
    node.write("catalog/shop.yaml", SHOP);
    node.post("/reload", "").expect(200);
    assert_eq!((node.status()["attention"].take(), revision(&node)), (json!([]), json!(1)));
}

#[test]
fn a_folder_that_has_lost_all_its_files_removes_nothing() {
    let node = serving_files(SHOP);
    std::fs::remove_file(node.path("catalog/shop.yaml")).unwrap();
    assert_says(&node.cli(&["reload"]).failed().stderr, &["no catalog file"]);
    node.post("/in/orders", json!({"orderId": "a"})).expect(202);
    node.write("catalog/shop.yaml", "topics: []");
    node.cli(&["reload"]).succeeded();
    node.post("/in/orders", json!({"orderId": "a"})).expect(404);
}

#[test]
fn a_folder_may_hold_yaml_json_schemas_and_samples_as_windows_saves_them() {
    let node = Node::new("");
    let topic = "\u{feff}x-team: &team checkout\r\ntopics:\r\n- {name: shop.in.orders.created, owner: *team, retention: 1d, schema_file: order.json}\r\n";
    node.write("catalog/topics.yml", topic);
    node.write(
        "catalog/order.json",
        "\u{feff}{\r\n\t\"title\": \"\\ud83d\\udce6 \\/\",\r\n\t\"enum\": [1e2, 9007199254740993]\r\n}",
    );
    node.write("catalog/sample.json", r#"{"orderId": "a"}"#);
    node.write(
        "catalog/more/routes.json",
        &json!({"routes": [{"name": "r", "owner": "no", "context": "/r", "topic": ORDERS}]}).to_string(),
    );
    let catalog = node.cli(&["export", "catalog", "--catalog", "catalog", "--json"]).succeeded().json();
    assert_eq!(catalog["topics"][0]["schema"], json!({"title": "📦 /", "enum": [100.0, 9_007_199_254_740_993_u64]}));
    assert_eq!((&catalog["topics"][0]["owner"], &catalog["routes"][0]["owner"]), (&json!("checkout"), &json!("no")));
}

#[test]
fn the_server_reads_no_file_or_variable_for_a_caller() {
    let node = Node::serving("", SHOP);
    node.write("order.json", "{}");
    let refused = node.apply(
        "topics: [{name: a.in.b.c, schema_file: order.json}]
subscriptions: [{name: s, owner: o, topic: callback.out, channels: [{webhook: {url: 'https://example.com', secret: {env: PATH}}}]}]",
    );
    assert_says(&refused.expect(422).to_string(), &["reads no files", "reads no variable"]);
}

#[test]
fn a_hundred_reloads_under_load_drop_no_request_and_each_sees_one_whole_catalog() {
    // Any mix of the two catalogs would refuse an event, or give it the other's key.
    let catalog = |side: &str| {
        let topic = |name: &str| {
            let field = if name == side { "right" } else { "wrong" };
            json!({"name": format!("a.in.b.{name}"), "owner": "o", "retention": "1d", "schema": {}, "key": {"field": field}})
        };
        let route = json!({"name": side, "owner": "o", "context": "/e", "topic": format!("a.in.b.{side}")});
        json!({"topics": [topic("blue"), topic("green")], "routes": [route]}).to_string()
    };
    let (node, sent) = (serving_files(&catalog("blue")), AtomicUsize::new(0));
    let keys = std::thread::scope(|scope| {
        let reloading = scope.spawn(|| {
            for (count, side) in (1..=100).zip(["green", "blue"].into_iter().cycle()) {
                until("more requests", || sent.load(Relaxed) >= count * 4);
                node.write("catalog/shop.yaml", &catalog(side));
                node.post("/api/v1/reload", "").expect(200);
            }
        });
        while !reloading.is_finished() && sent.load(Relaxed) < 9000 {
            std::thread::scope(|callers| {
                (0..4).for_each(|_| {
                    drop(callers.spawn(|| node.post("/in/e", json!({"right": "y", "wrong": "n"})).expect(202)))
                });
            });
            sent.fetch_add(4, Relaxed);
        }
        reloading.join().unwrap();
        ["blue", "green"].map(|side| node.records(&format!("a.in.b.{side}")))
    });
    assert_eq!((revision(&node), keys.concat().len()), (json!(101), sent.into_inner()));
    assert!(keys.iter().all(|records| !records.is_empty() && records.iter().all(|record| record["key"] == "y")));
}
