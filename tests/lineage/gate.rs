//! A schema change that would break a reader is refused, with their name.

use serde_json::{Value, json};

use crate::{
    ORDERS, assert_says, consumer, names, orders, serving,
    support::{Node, until},
    topic,
};

/// The topic without what is at a pointer under its `properties`.
fn without(topic: &Value, pointer: &str) -> Value {
    let (mut topic, pointer) = (topic.clone(), format!("/schema/properties/{pointer}"));
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    topic.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(name).unwrap();
    topic
}

/// Those for whose sake the change would be refused.
#[track_caller]
fn objectors(node: &Node, topic: Value) -> Vec<String> {
    let answer = node.post("/api/v1/apply?dry_run=true", json!({"topics": [topic]}));
    let affected = answer.json["schemas"][0].get("affected").map(names).unwrap_or_default();
    assert_eq!(answer.status, if affected.is_empty() { 200 } else { 409 }, "{}", answer.text);
    assert_says(answer.json["detail"].as_str().unwrap_or_default(), &affected);
    affected.into_iter().map(String::from).collect()
}

#[test]
fn a_key_a_condition_and_a_filter_protect_their_fields_with_no_declaration() {
    let mut keyed = orders();
    keyed["key"] = json!({"field": "orderId"});
    let node = serving(json!({
        "topics": [keyed],
        "routes": [{"name": "eu", "owner": "o", "context": "/o", "topic": ORDERS, "when": {"==": [{"var": "payload.region"}, "eu"]}}],
        "subscriptions": [{
            "name": "late", "owner": "o", "topic": ORDERS, "fields": ["amount"], "channels": [{"room": "r"}],
            "filters": [{"property_filter": {"status": "late"}}, {"when": {"some": [{"var": "payload.items"}, {"var": "sku"}]}}],
        }],
    }));
    for (field, reader) in [
        ("orderId", ORDERS),
        ("region", "eu"),
        ("status", "late"),
        ("amount", "late"),
        ("items/items/properties/sku", "late"),
    ] {
        assert_eq!(objectors(&node, without(&keyed, field)), [reader], "{field}");
    }
    for field in ["coupon", "items/items/properties/price"] {
        assert_eq!(objectors(&node, without(&keyed, field)), [""; 0], "{field}");
    }
}

#[test]
fn a_reader_of_a_list_is_affected_by_what_is_in_it_and_so_is_one_two_topics_downstream() {
    let (picks, stock) = ("shop.event.picks.made", "shop.event.stock.changed");
    let mut picker = consumer("Picker", ORDERS, &["items"]);
    picker["produces"] = json!({"topic": picks, "fields": {"article": "items[].sku"}});
    let node = serving(json!({
        "topics": [orders(), topic(picks, json!({"article": {}, "shelf": {}})), topic(stock, json!({"article": {}}))],
        "subscriptions": [{"name": "relay", "owner": "o", "topic": picks, "fields": ["article"], "channels": [{"topic": stock}]}],
        "consumers": [picker, consumer("Buyer", stock, &["article"]), consumer("Shelver", picks, &["shelf"])],
    }));
    assert_eq!(objectors(&node, without(&orders(), "items/items/properties/sku")), ["Picker", "relay", "Buyer"]);
    assert_eq!(objectors(&node, without(&orders(), "items/items/properties/price")), ["Picker"]);
    let impact = || node.cli(&["impact", "items[].sku", "--json"]).succeeded().json()["readers"].take();
    assert_eq!(impact()[2]["via"], json!(["Picker", "relay"]));

    // With the middle of the chain gone, nothing links its ends.
    node.cli(&["delete", "subscription", "relay"]).succeeded();
    assert_eq!(names(&impact()), ["Picker"]);
}

#[test]
fn whatever_could_hand_a_reader_something_new_is_refused_through_refs_and_combinations() {
    let with = |status: Value, required: Value| {
        let line = json!({"type": "object", "required": required, "properties": {"status": status}});
        let lines =
            json!({"oneOf": [{"type": "null"}, {"type": "array", "items": {"allOf": [{"$ref": "#/$defs/line"}]}}]});
        let mut topic = topic(ORDERS, json!({"lines": lines}));
        topic["schema"]["$defs"] = json!({"line": line});
        topic
    };
    let (status, required) = (json!({"type": "string", "enum": ["new", "paid"]}), json!(["status"]));
    let node = serving(
        json!({"topics": [with(status.clone(), required.clone())], "consumers": [consumer("Billing", ORDERS, &["lines[].status"])]}),
    );
    assert_eq!(objectors(&node, with(status, json!([]))), ["Billing"]);
    for wider in [
        json!({"enum": ["new", "paid", "void"]}),
        json!({"enum": ["new", "paid", null]}),
        json!({"type": "integer"}),
        json!({"type": "string", "pattern": "^[np]"}),
    ] {
        assert_eq!(objectors(&node, with(wider, required.clone())), ["Billing"]);
    }
    let narrower = node.apply(&json!({"topics": [with(json!({"const": "new"}), required)]}).to_string()).expect(200);
    assert_says(&narrower["warnings"].to_string(), &["today's callers may be refused", "lines[].status"]);
}

#[test]
fn what_the_gate_cannot_decide_it_refuses_and_says_so() {
    let with = |pattern: &str| topic(ORDERS, json!({"code": {"type": "string", "not": {"pattern": pattern}}}));
    let node = serving(json!({"topics": [with("^a")], "consumers": [consumer("Billing", ORDERS, &["code"])]}));
    let change = node.apply(&json!({"topics": [with("^b")]}).to_string()).expect(409)["schemas"][0]["fields"][0].take();
    assert_eq!((&change["kind"], &change["breaking"]), (&json!("undecided"), &json!(true)), "{change}");
}

#[test]
fn an_optional_field_may_be_added_even_for_a_reader_of_everything() {
    for is_open in [true, false] {
        let mut topic = orders();
        topic["schema"]["additionalProperties"] = is_open.into();
        let node = serving(json!({"topics": [topic], "consumers": [consumer("Archive", ORDERS, &["*"])]}));
        assert_eq!(objectors(&node, without(&topic, "coupon")), ["Archive"]);
        topic["schema"]["properties"]["regionCode"] = json!({"type": "string"});
        assert_eq!(objectors(&node, topic), [""; 0]);
    }
}

#[test]
fn the_gate_holds_on_plan_reload_delete_and_rollback_and_a_field_may_move_with_its_reader() {
    let catalog = |topic: Value, field| {
        json!({"topics": [topic], "consumers": [consumer("Billing", ORDERS, &[field])]}).to_string()
    };
    let mut node = Node::new("catalog = \"shop.json\"");
    node.write("shop.json", &catalog(orders(), "amount"));
    node.start();
    node.write("shop.json", &catalog(without(&orders(), "amount"), "amount"));
    assert_says(
        &node.cli(&["reload"]).failed().stderr,
        &["shop.json:1", "`amount`", "Billing (team-billing)", "--allow breaking"],
    );
    assert_says(
        &node.cli(&["reload", "--dry-run", "--markdown"]).failed().stdout,
        &["Who must be told", "| Billing ", "team-billing"],
    );
    node.write("shop.json", &catalog(without(&orders(), "amount"), "status"));
    node.cli(&["reload"]).succeeded();

    let node = Node::serving("", &catalog(without(&orders(), "amount"), "status"));
    node.apply(&json!({"topics": [orders()], "consumers": [consumer("Billing", ORDERS, &["status"])]}).to_string())
        .expect(200);
    assert_says(&node.cli(&["delete", "topic", ORDERS]).failed().stderr, &["Billing"]);
    node.post("/api/v1/lineage/samples", json!({"consumer": "Billing", "topic": ORDERS, "fields": ["amount"]}))
        .expect(200);
    assert_says(&node.cli(&["rollback", "1"]).failed().stderr, &["`amount`", "Billing"]);
}

#[test]
fn an_owner_who_subscribes_to_a_field_hears_of_its_change_and_of_no_other() {
    let filter = json!({"event_type": "TYPE_SCHEMA_CHG", "entity_id": ORDERS, "property_changes": {"amount": {}}});
    let node = serving(json!({
        "topics": [orders()],
        "consumers": [consumer("Billing", ORDERS, &["amount"])],
        "subscriptions": [{"name": "s", "owner": "o", "topic": "waybill.event.catalog.changed", "filters": [filter], "channels": [{"queue": "q"}]}],
    }));
    let smaller = without(&orders(), "coupon");
    node.apply(&json!({"topics": [smaller]}).to_string()).expect(200);
    node.post("/api/v1/apply?allow=breaking", json!({"topics": [without(&smaller, "amount")]})).expect(200);
    assert_eq!(node.records("waybill.event.catalog.changed").len(), 2);
    let mut pulled = String::new();
    until("the notification", || {
        pulled = node.post("/api/v1/queues/q/pull", "{}").text;
        pulled.contains("TYPE_SCHEMA_CHG")
    });
    assert!(pulled.contains("team-billing") && !pulled.contains("coupon"), "{pulled}");
}

#[test]
fn a_field_is_protected_however_its_reader_spells_it() {
    let subscription = |name: &str, topic: &str, member: &str, value: Value| {
        let mut spec =
            json!({"name": name, "owner": "o", "topic": topic, "fields": ["status"], "channels": [{"room": "r"}]});
        spec[member] = value;
        spec
    };
    let table = "shop.cdc.db.orders";
    let mut rows = topic(table, json!({"status": {}, "source": {}, "from": {}, "region": {}, "op": {}}));
    rows["format"] = "canal".into();
    let node = serving(json!({
        "topics": [orders(), rows],
        "routes": [{"name": "eu", "owner": "o", "context": "/o", "topic": table, "when": {"and": [{"var": "payload.data.0.region"}, {"var": "payload.op"}]}}],
        "subscriptions": [
            subscription("bare", ORDERS, "fields", json!(["items.sku"])),
            subscription("worded", ORDERS, "message", json!("{items.0.price}")),
            subscription("column", table, "filters", json!([{"when": {"and": [{"var": "payload.source"}, {"var": "payload.from"}]}}])),
        ],
    }));
    assert_eq!(objectors(&node, without(&orders(), "items/items/properties/sku")), ["bare"]);
    assert_eq!(objectors(&node, without(&orders(), "items/items/properties/price")), ["worded"]);
    for (column, readers) in [("source", &["column"][..]), ("from", &["column"]), ("region", &["eu"]), ("op", &[])] {
        assert_eq!(objectors(&node, without(&rows, column)), readers, "{column}");
    }
}
