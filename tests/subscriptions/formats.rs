use super::{
    support::{MockKafka, produce, public_sets},
    *,
};

/// A node whose subscription `all` reads a topic that another producer writes.
fn reading(options: &str) -> (MockKafka, Node) {
    let kafka = MockKafka::with_topics(&[(TOPIC, 1)]);
    let node = plant(&kafka.settings(), &format!("existing: true, {options}"));
    subscribe(&node, "all", "start: earliest");
    (kafka, node)
}

fn send(kafka: &MockKafka, key: Option<&str>, values: impl IntoIterator<Item = impl ToString>) {
    let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    produce(&kafka.brokers(), TOPIC, values.iter().map(|value| (key, &[][..], value.as_str())));
}

fn debezium(operation: &str, before: Value, after: Value) -> Value {
    json!({"op": operation, "before": before, "after": after, "source": {"db": "plant", "table": "devices"}})
}

/// For each event a sign for its type, its id, and for an update what changed.
fn outline(events: &[Value]) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let entry = |event: &Value| match (&*text(&event["type"]), text(&event["entity_id"])) {
        ("ENTITY_CREATED", id) => format!("+{id}"),
        ("ENTITY_DELETED", id) => format!("-{id}"),
        ("ENTITY_UPDATED", id) => {
            format!("{id}:{}", Vec::from_iter(list(&event["changed_properties"]).iter().map(text)).join(","))
        }
        (other, id) => format!("{other}:{id}"),
    };
    Vec::from_iter(events.iter().map(entry)).join(" ")
}

#[test]
fn each_of_the_ten_change_types_can_be_subscribed_to_alone() {
    let node = plant("", CHANGES);
    let types = "ENTITY_CREATED ENTITY_UPDATED ENTITY_DELETED EDGE_CREATED EDGE_DELETED METRIC_CHANGED METRIC_THRESHOLD \
                 TYPE_SCHEMA_CHG BRANCH_MERGED TRANSFORM_DONE";
    types.split(' ').for_each(|kind| subscribe(&node, kind, &format!("filters: [{{event_type: {kind}}}]")));
    let event = |kind| {
        json!({"type": kind, "entity_type": "Device", "entity_id": "d1", "edge_type": "FEEDS", "from": "d1", "to": "d2",
            "metric_name": "cpu", "metric_value": 1})
    };
    write(&node, types.split(' ').map(event));
    types.split(' ').for_each(|kind| assert_eq!(each(&told(&node, kind), "/type"), json!([kind])));
}

#[test]
fn with_remember_from_matches_a_debezium_update_that_has_no_before() {
    let (kafka, mut node) = reading("format: debezium, remember: true");
    subscribe(&node, "fell", "start: earliest, filters: [{property_changes: {status: {from: online, to: offline}}}]");
    let row = |id, status| json!({"id": id, "status": status, "site": "north"});
    send(&kafka, Some(r#"{"id":1}"#), [debezium("r", Value::Null, row(1, "online"))]);
    assert_eq!(told(&node, "all").len(), 0, "a snapshot's row only seeds state");
    node.kill();
    node.start();
    send(&kafka, Some(r#"{"id":1}"#), [debezium("u", Value::Null, row(1, "offline"))]);
    send(&kafka, Some(r#"{"id":2}"#), [debezium("u", Value::Null, row(2, "offline"))]);
    let events = told(&node, "fell");
    assert_eq!((outline(&events), &events[0]["old_values"]), ("1:status".into(), &json!({"status": "online"})));
    assert_eq!(told(&node, "all")[1]["old_values"], json!({}), "what was never known stays unknown");
    assert!(node.get("/metrics").text.contains("waybill_unknown_old_values_total"));
}

#[test]
fn a_placeholder_for_a_large_column_is_no_change_and_no_data() {
    let (kafka, node) = reading("format: debezium, remember: true");
    let row = |status, manual| json!({"id": 1, "status": status, "manual": manual});
    let unsent = row("off", "__debezium_unavailable_value");
    send(&kafka, None, [debezium("c", Value::Null, row("on", "long")), debezium("u", Value::Null, unsent)]);
    let events = told(&node, "all");
    assert_eq!((outline(&events), &events[1]["entity_properties"]), ("+1 1:status".into(), &row("off", "long")));
}

#[test]
fn a_decimal_has_its_own_messages_scale_and_is_not_guessed_without_one() {
    let (kafka, node) = reading("format: debezium");
    let insert = |id| debezium("c", Value::Null, json!({"id": id, "price": "BAg="}));
    let wrapped = |id, parameters| {
        let price = json!({"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": parameters});
        json!({"schema": {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": [price]}]}, "payload": insert(id)})
    };
    send(
        &kafka,
        None,
        [wrapped(1, json!({"scale": "4"})), wrapped(2, json!({"scale": "2"})), insert(3), wrapped(4, json!({}))],
    );
    assert_eq!(each(&told(&node, "all"), "/entity_properties/price"), json!([0.1032, 10.32, "BAg="]));
    assert!(dead_letters(&node, 1)[0]["reason"].as_str().unwrap().contains("decimal"));
}

#[test]
fn tombstones_are_skipped_and_an_unreadable_record_is_one_dead_letter_that_holds_up_nothing() {
    let (kafka, node) = reading("format: debezium");
    catch_up(&node, "all");
    subscribe(&node, "paused", "");
    node.cli(&["subscription", "pause", "paused"]).succeeded();
    let behind_a_schema_id = format!("\0\0\0\0\x07{}", debezium("d", json!({"id": 1}), Value::Null));
    send(&kafka, Some("1"), ["{not JSON", &behind_a_schema_id, ""]);
    assert_eq!(outline(&told(&node, "all")), "-1");
    node.cli(&["subscription", "resume", "paused"]).succeeded();
    assert_eq!(outline(&told(&node, "paused")), "-1");
    assert_eq!(dead_letters(&node, 1)[0]["source"], TOPIC);
}

#[test]
fn an_unreadable_record_can_be_replayed_once_the_format_is_corrected() {
    let (kafka, node) = reading("format: canal");
    send(&kafka, None, [debezium("c", Value::Null, json!({"id": 1}))]);
    dead_letters(&node, 1);
    node.post("/api/v1/apply?allow=breaking", topic(TOPIC, "existing: true, format: debezium")).expect(200);
    node.cli(&["dead", "replay", "--all"]).succeeded();
    assert_eq!(outline(&told(&node, "all")), "+1");
    dead_letters(&node, 0);
}

#[test]
fn canal_as_flink_cdc_writes_it_shows_only_what_changed() {
    let (kafka, node) = reading("format: canal");
    let row = |status| json!([{"code": 7, "status": status, "site": "north"}]);
    let message = json!({"old": row("on"), "data": row("off"), "type": "UPDATE", "database": "plant", "table": "devices", "pkNames": ["code"]});
    send(&kafka, Some(r#"{"TableId":"plant.devices","code":7}"#), [message]);
    let events = told(&node, "all");
    assert_eq!((outline(&events), &events[0]["entity_type"]), ("7:status".into(), &json!("devices")));
}

#[test]
fn a_relation_tables_rows_are_edges() {
    let node = plant("", "format: debezium, edge: {type: FEEDS, from: source, to: sink}");
    subscribe(&node, "all", "filters: [{edge_type: FEEDS}]");
    let row = |sink| json!({"id": 1, "source": "a", "sink": sink});
    write(&node, [debezium("c", Value::Null, row("b")), debezium("u", row("b"), row("c"))]);
    let events = told(&node, "all");
    assert_eq!(each(&events, "/type"), json!(["EDGE_CREATED", "EDGE_DELETED", "EDGE_CREATED"]));
    assert_eq!(each(&events, "/to"), json!(["b", "b", "c"]));
}

#[test]
fn the_two_rows_of_an_iceberg_update_are_one_event_with_a_crash_between_them() {
    let mut node = plant("", "format: iceberg");
    subscribe(&node, "all", "");
    let row = |kind, id, status| json!({"id": id, "status": status, "_change_type": kind, "_change_ordinal": 0, "_commit_snapshot_id": 9007199254740993_u64});
    write(&node, [row("UPDATE_BEFORE", 1, "on"), row("INSERT", 2, "on")]);
    assert_eq!(outline(&told(&node, "all")), "+2");
    node.kill();
    node.start();
    write(&node, [row("UPDATE_AFTER", 1, "off"), row("DELETE", 2, "on")]);
    let events = told(&node, "all");
    assert_eq!((outline(&events), &events[0]["old_values"]), ("1:status -2".into(), &json!({"status": "on"})));
}

#[test]
fn of_nessies_events_a_merge_is_told() {
    let node = plant("", "format: nessie");
    subscribe(&node, "all", "");
    let branch = |name| json!({"type": "BRANCH", "name": name});
    let merge =
        json!({"type": "MERGE", "id": "m1", "sourceReference": branch("etl"), "targetReference": branch("main")});
    write(&node, [json!({"type": "COMMIT", "id": "c1"}), merge]);
    let events = told(&node, "all");
    assert_eq!(outline(&events), "BRANCH_MERGED:main");
    assert_eq!(events[0]["entity_properties"]["source_branch"], "etl");
}

#[test]
#[ignore = "needs the public test sets"]
fn every_public_change_message_becomes_the_right_event() {
    let changes = "106:description 107:weight +110 +111 110:description,weight 111:weight -111";
    let created = "+101 +102 +103 +104 +105 +106 +107 +108 +109";
    for (file, expected) in [
        ("debezium/flink--debezium-data-schema-exclude", changes.to_owned()),
        (
            "canal/flink--canal-data",
            format!("{created} {changes} 101:weight 102:weight TYPE_SCHEMA_CHG:user02 -102 -103"),
        ),
        ("debezium/flink-cdc--debezium-data-schema-include", "AQ==:timestamp_c".into()),
        ("debezium/flink-cdc--debezium-data-schema-exclude", "AQ==:timestamp_c".into()),
        ("debezium/flink-cdc--debezium-data-schema-exclude-with-numeric-decimal", "1:timestamp_c".into()),
    ] {
        let (kafka, node) = reading(&format!("format: {}", file.split('/').next().unwrap()));
        send(&kafka, None, std::fs::read_to_string(public_sets().join(format!("cdc/{file}.jsonl"))).unwrap().lines());
        // Order holds for each entity. Between entities it goes by timestamp within whatever one poll brought.
        let by_entity = |outline: &str| {
            let mut entries = Vec::from_iter(outline.split(' ').map(String::from));
            entries.sort_by_key(|entry| entry.trim_start_matches(['+', '-']).split(':').next().map(String::from));
            entries
        };
        assert_eq!(by_entity(&outline(&told(&node, "all"))), by_entity(&expected), "{file}");
        dead_letters(&node, 0);
    }
}

#[test]
fn a_property_that_is_put_beside_entity_properties_is_refused_or_else_masked() {
    let node = plant("", "format: change, sensitive: [operator]");
    let mut stray =
        json!({"event_type": "ENTITY_UPDATED", "entity_type": "Door", "entity_id": "d1", "operator": "BOB"});
    let refused = node.post(&format!("/api/v1/topics/{TOPIC}/records"), json!({"records": [{"value": stray}]}));
    assert!(refused.expect(422).to_string().contains("`operator`: a change event has no such member"));
    stray["entity_properties"] = json!({"status": "open"});
    write(&node, [stray]);
    let shown = node.cli(&["tail", TOPIC, "--mask"]).succeeded().stdout;
    assert!(shown.contains("open") && !shown.contains("BOB"), "{shown}");
}
