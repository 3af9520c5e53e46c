//! One run reports every mistake in a catalog, once, with its file, its line and a remedy.

use serde_json::{Value, json};

use crate::{SHOP, assert_says, revision, support::Node};

/// A line that ends in `#! text` must get one problem that says so, and no other line may get any.
#[track_caller]
fn assert_reported(catalog: &str) {
    let expected: Vec<_> = (1..)
        .zip(catalog.lines())
        .flat_map(|(line, text)| text.split(" #! ").skip(1).map(move |says| (line, says)))
        .collect();
    let node = Node::serving("", "");
    node.write("bad.yaml", catalog);
    let run = |command| node.cli(&[command, "bad.yaml", "--json"]).failed().json();
    for (plan, file) in [
        (run("check"), json!("bad.yaml")),
        (run("apply"), json!("bad.yaml")),
        (node.apply(catalog).expect(422), Value::Null),
    ] {
        let problems = plan["problems"].as_array().unwrap();
        let all: String = problems
            .iter()
            .map(|found| format!("{}: {} {}\n", found["line"], found["member"], found["message"]))
            .collect();
        for (line, says) in &expected {
            let is_it = |found: &Value| found["line"] == *line && found["message"].as_str().unwrap().contains(says);
            assert!(problems.iter().any(is_it), "no `{says}` on line {line} in:\n{all}");
        }
        assert_eq!(problems.len(), expected.len(), "{all}");
        assert!(problems.iter().all(|found| found["file"] == file && found["remedy"] != ""), "{plan}");
    }
    assert_eq!(revision(&node), 0);
}

#[test]
fn every_broken_rule_is_reported_in_one_run() {
    assert_reported(
        "topics:
  - name: Orders #! naming policy
  - name: shop.in.a_b.c #! collides with `shop.in.a.b_c`
  - name: shop.in.a.b_c #! collides with `shop.in.a_b.c`
  - name: shop.in.people.joined
    sensitive: [email]
    key: {field: email} #! in clear
    dlt_topic: elsewhere #! naming policy
    schema:
      properties:
        email: {type: text} #! the schema is broken
  - name: shop.in.draft.only
  - {name: a.in.b.c, owner: o, retention: 1d, schema: {}, dlt_topic: shop.in.draft.only} #! is a draft
  - name: no spaces #! not a legal topic name
    existing: true
routes:
  - {name: nobodys, context: /a, topic: callback.out} #! no owner
  - name: lost
    owner: o
    context: /b
    topic: shop.in.draft.onyl #! not registered; did you mean `shop.in.draft.only`?
  - name: early
    owner: o
    context: /c
    when: {equals: [1, 2]} #! `equals` is not
    topic: shop.in.draft.only #! is a draft
  - {name: bare, owner: o, context: /d, topic: callback.out, when: {var: amount}} #! `amount` is never set
rotues: [] #! did you mean `routes`?
",
    );
}

#[test]
fn a_misspelt_member_hides_none_of_its_resources_other_faults() {
    assert_reported(
        "topics:
  - name: Orders #! naming policy
    ownr: checkout #! did you mean `owner`?
    retention: 7 #! not a duration
    partitions: three #! a whole number
    partition_by: {var: payload.lane}
    colour: red #! unknown member
    classification: secret #! is not known
    schema: {type: objekt} #! the schema is broken
  - name: shop.in.orders.paid
    owner: o
    retension: 1d #! did you mean `retention`?
    schema: {}
    key: {feild: id} #! did you mean `field`?
routes:
  - {name: a, owner: o, context: /a, topic: Orders}
  - name: b #! `context` is missing #! no owner
    topic: shop.in.orders.paid
    when: {equals: [1, 2]} #! `equals` is not
  - name: c
    owner: o
    contxt: /c #! did you mean `context`?
    topic: shop.in.orders.unknown #! not registered
",
    );
}

#[test]
fn a_bad_item_of_a_list_is_one_mistake_and_later_ones_keep_their_lines() {
    assert_reported(
        "subscriptions:
  - name: near
    owner: o
    topic: callback.out
    channels:
      - webhok: {url: 'https://example.com'} #! did you mean `webhook`?
  - name: far #! no owner
    topic: callback.out
    channels:
      - pigeon: {loft: 3} #! unknown member
      - room: fine
      - webhook: {secret: x} #! `url` is missing
      - fax: 12 #! unknown member
",
    );
}

#[test]
fn text_that_is_not_a_catalog_is_refused_at_its_line() {
    let node = Node::new("");
    node.write("two.yaml", "type: object\n---\ntype: array\n");
    let cases = [
        ("topics:\n  - name: a\n   owner: b\n", "bad.yaml:3:"),
        ("topics:\n  - name: a.in.b.c\n    owner: a\n    owner: b\n", "bad.yaml:4:"),
        ("topics:\n  name: a\n", "not a list"),
        ("topics: [{name: a.in.b.c}, {name: a.in.b.c}]", "declared twice"),
        ("\r\n", "the file is empty"),
        ("topics: [{name: a.in.b.c, schema_file: two.yaml}]", "holds 2 schemas"),
        ("- name: a\n", "not a catalog"),
        ("topics: [{name: a.in.b.c, schema_file: gone.json}]", "gone.json"),
        ("topics: [{name: a.in.b.c, schema: {$ref: 'other.json'}}]", "must point inside"),
    ];
    for (text, says) in cases {
        node.write("bad.yaml", text);
        assert_says(&node.cli(&["check", "bad.yaml"]).failed().stderr, &["bad.yaml", says]);
    }
    assert_says(&node.cli(&["check", "absent.yaml"]).failed().stderr, &["absent.yaml"]);
}

#[test]
fn a_condition_left_empty_is_refused_and_does_not_match_everything() {
    assert_reported(
        "routes:
  - name: a
    owner: o
    context: /a
    topic: callback.out
    when: #! is empty
subscriptions:
  - name: b
    owner: o
    topic: callback.out
    channels: [room: b]
    filters:
      - when: #! is empty
",
    );
}

#[test]
fn the_special_templates_versions_and_adopted_names_are_allowed() {
    let node = Node::serving("", SHOP);
    let status = |topic: Value| node.post("/api/v1/apply?dry_run=true", json!({"topics": [topic]})).status;
    for name in
        ["a.cdc.b.c", "a.out.b.c.v2", "a.in.b.c.retry", "a.in.b.c.dlt", "a.in.b.c.reply", "a.orchestration.kestra.c"]
    {
        assert_eq!(status(json!({"name": name})), 200, "{name}");
    }
    for name in ["a.in.b", "a.sideways.b.c", "a.in.b.c.v1", "A.in.b.c", "a.in.b.c.d", "waybill.event.catalog.changed"] {
        assert_eq!(status(json!({"name": name})), 422, "{name}");
    }
    assert_eq!(status(json!({"name": "LEGACY-Orders", "existing": true})), 200);
    assert_eq!(status(json!({"name": "SHOP_in_orders_created", "existing": true})), 422);
}

#[test]
fn the_settings_change_the_naming_policy() {
    let node = Node::new("[naming]\npattern = \"<team>.<thing>\"\napproved = { team = [\"red\", \"blue\"] }");
    node.write("good.yaml", "topics: [{name: red.orders, dlt_topic: red.orders.dlt}]");
    node.write("bad.yaml", "topics: [{name: green.orders}]");
    node.cli(&["check", "good.yaml"]).succeeded();
    assert_says(&node.cli(&["check", "bad.yaml"]).failed().stderr, &["<team>.<thing>", "red, blue"]);
}

#[test]
fn the_plan_warns_of_what_is_legal_and_probably_not_meant() {
    let node = Node::serving("", SHOP);
    let catalog = "topics:
  - name: shop.in.orders.later
    schema:
      properties:
        requird: {type: string, maxlength: 3, x-note: mine, nullable: true}
routes:
  - {name: under, owner: o, context: /orders, priority: -1, topic: shop.in.orders.created}
  - {name: typo, owner: o, context: /other, when: {var: payload.amuont}, topic: shop.in.orders.created}
  - {name: keyless, owner: o, context: /in/parts, topic: shop.in.parts.made}
";
    node.apply("topics: [{name: shop.in.parts.made, owner: o, retention: 1d, schema: {}, key: {from: params.id}}]")
        .expect(200);
    node.write("more.yaml", catalog);
    let warnings = node.cli(&["plan", "more.yaml"]).succeeded().stderr;
    assert_says(
        &warnings,
        &[
            "more.yaml:2",
            "draft",
            "more.yaml:5",
            "`maxLength`",
            "more.yaml:7",
            "never win",
            "more.yaml:8",
            "no field `amuont`",
        ],
    );
    assert_says(&warnings, &["more.yaml:9", "/in/in/parts", "Add {id} to the context"]);
    assert_eq!(warnings.lines().count(), 6, "{warnings}");
}

#[test]
fn the_plan_warns_of_an_alert_that_would_never_fire_or_would_mix_machines() {
    let node = Node::new("");
    node.write("plant.yaml", "
topics:
  - {name: plant.event.m.read, owner: o, retention: 1d, schema: &s {properties: {temp: {}, status: {enum: [running, fault]}}}}
  - {name: plant.event.m.changed, owner: o, retention: 1d, schema: *s, format: change, key: {field: entity_id}}
subscriptions:
  - {name: hot, owner: o, topic: plant.event.m.read, fields: [temp], channels: [room: r], message: 'at {tmp}',
     filters: [threshold: {field: temp, operator: '>', value: 80}]}
  - {name: down, owner: o, topic: plant.event.m.changed, fields: [status], channels: [room: r], message: '{entity_id} {id}',
     filters: [property_changes: {status: {from: running, to: falt}}]}
");
    let ran = node.cli(&["check", "plant.yaml"]).succeeded();
    assert_says(&ran.stderr, &["has no key", "has no field `tmp`", "never lets `status` be `falt`"]);
    assert_says(&ran.stdout, &["Warnings: 3."]);
}
