//! The three questions, with a server and without.

use serde_json::json;

use crate::{ORDERS, assert_says, consumer, names, orders, serving, support::Node};

fn with_readers() -> Node {
    let catalog = json!({"topics": [orders()], "consumers": [
        consumer("Billing", ORDERS, &["orderId", "amount", "discount"]),
        consumer("Mailer", ORDERS, &["orderId"]),
    ]});
    let node = serving(catalog.clone());
    node.write("shop.json", &catalog.to_string());
    node
}

#[test]
fn the_answers_are_the_same_from_a_server_and_from_files() {
    let node = with_readers();
    let amount = format!("{ORDERS}.amount");
    let cases: [(&[&str], &[&str]); 6] = [
        (&["impact", "orderId"], &["2 readers", "team-mailer", "declared"]),
        (&["impact", "amount", "--topic", ORDERS], &["1 reader", "Need not be told: Mailer"]),
        (&["impact", &amount, "--markdown"], &["| Billing "]),
        (&["impact", "--topic", ORDERS], &["2 readers"]),
        (&["fields", "Billing"], &["nobody else", "Mailer"]),
        (&["export", "mermaid"], &["flowchart LR", "t0 -->|\"amount, discount, orderId\"| r0"]),
    ];
    for (question, says) in cases {
        let answer = node.cli(question).succeeded().stdout;
        assert_says(&answer, says);
        assert_eq!(node.cli(&[question, &["--catalog", "shop.json"]].concat()).succeeded().stdout, answer);
    }
    assert_eq!(
        names(&node.get(&format!("/api/v1/topics/{ORDERS}")).json["status"]["consumers"]),
        ["Billing", "Mailer"]
    );
}

#[test]
fn a_typo_is_never_answered_with_a_plain_nobody() {
    let node = with_readers();
    assert_says(&node.cli(&["impact", "amuont"]).succeeded().stderr, &["no schema here has a field `amuont`"]);
    assert_says(&node.cli(&["impact", "amuont", "--topic", ORDERS]).succeeded().stderr, &["`amuont`"]);
    assert_says(&node.cli(&["impact", "--topic", "shop.in.orders.craeted"]).failed().stderr, &["did you mean"]);
    assert_says(&node.cli(&["fields", "Biling"]).failed().stderr, &["did you mean `Billing`?"]);
    node.get("/api/v1/lineage/impact?field=amount&topci=x").expect(400);
}

#[test]
fn a_declared_field_that_the_schema_lacks_is_flagged_and_a_consumer_must_list_its_fields() {
    let node = with_readers();
    assert_says(&node.cli(&["check", "shop.json"]).succeeded().stderr, &["has no field `discount`"]);
    let uses = node.get("/api/v1/lineage/fields/Billing").expect(200)["fields"].take();
    assert_eq!((&uses[1]["field"], &uses[1]["in_schema"]), (&json!("discount"), &json!(false)));
    node.apply(&json!({"consumers": [consumer("Vague", ORDERS, &[])]}).to_string()).expect(422);
}
