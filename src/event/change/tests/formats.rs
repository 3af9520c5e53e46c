use super::*;

fn refusal(format: Format, message: impl ToString) -> String {
    decode(format, message.to_string().as_bytes(), &origin()).unwrap_err().to_string()
}

#[test]
fn a_sparse_change_event_is_completed() {
    let message = json!({
        "type": "ENTITY_UPDATED", "entity_type": "Device", "entity_id": 9007199254740993_u64,
        "old_values": {"status": "online", "site": "north"}, "new_values": {"status": "offline", "site": "north"},
    });
    let event = one(Format::Change, message, &origin());
    assert_eq!((event.entity_id.as_str(), event.timestamp), ("9007199254740993", origin().received));
    assert_eq!(event.changed_properties, ["status"]);
    assert_eq!(shown(&event.entity_properties), json!({"status": "offline", "site": "north"}));
}

#[test]
fn numbers_keep_their_text_and_an_event_is_one_line() {
    let message = "{\"type\":\"METRIC_CHANGED\",\"entity_type\":\"S\",\"entity_id\":\"s\",\"timestamp\":1783855800000,
        \"metric_name\":\"cpu\",\"metric_value\":1.10,\"entity_properties\":{\"a\":[\n9223372036854775809, \"x \\\" y\"]}}";
    let event = one(Format::Change, message, &origin());
    let text = serde_json::to_string(&event).unwrap();
    assert!(text.contains(r#""metric_value":1.10"#) && text.contains(r#"[9223372036854775809,"x \" y"]"#), "{text}");
    assert_eq!((event.subject(), event.timestamp.to_string()), ("S/s/cpu".into(), "2026-07-12T11:30:00Z".into()));
}

#[test]
fn a_refusal_names_the_member_and_never_the_data() {
    let with = |member: &str, value: Value| {
        let mut message = json!({"type": "ENTITY_UPDATED", "entity_type": "T", "entity_id": "1"});
        message[member] = value;
        refusal(Format::Change, message)
    };
    for member in ["type", "timestamp", "old_values", "changed_properties"] {
        let text = with(member, json!("hunter2"));
        assert!(text.starts_with(&format!("`{member}` must be")) && !text.contains("hunter2"), "{text}");
    }
    assert_eq!(with("entity_id", Value::Null), "`entity_id` is missing");
    assert_eq!(with("type", json!("EDGE_CREATED")), "`edge_type` is missing");
    assert_eq!(refusal(Format::Canal, r#""hunter2""#), "the payload is not a JSON object");
    assert_eq!(refusal(Format::Debezium, "{}"), "`op` is missing");
    let deep = format!(r#"{{"op":"c","after":{{"id":{}{}}}}}"#, "[".repeat(9999), "]".repeat(9999));
    assert_eq!(refusal(Format::Debezium, deep), "a value is nested more than 100 deep");
}

#[test]
fn bookkeeping_is_no_change() {
    let wrapped_heartbeat = r#"{"schema":{},"payload":{"ts_ms":1}}"#;
    let marker = r#"{"status":"BEGIN","id":"571"}"#;
    for message in ["", "null", r#"{"schema":null,"payload":null}"#, wrapped_heartbeat, marker, r#"{"op":"t"}"#] {
        assert!(all(Format::Debezium, message, &origin()).is_empty(), "{message}");
    }
    assert!(all(Format::Nessie, json!({"type": "COMMIT"}), &origin()).is_empty());
}

#[test]
fn a_row_is_identified_by_its_key_in_any_form() {
    let message = json!({"op": "c", "after": {"id": 1, "code": "c"}});
    let keys: [(&[u8], &str); 9] = [
        (br#"{"no":7}"#, "7"),
        (br#"{"schema":{"type":"struct"},"payload":{"no":7}}"#, "7"),
        (b"\0\0\0\0\x01{\"no\":7}", "7"),
        (br#"{"TableId":"db.t","no":7}"#, "7"),
        (br#"{"b":"x,y","a":7}"#, r"7,x\,y"),
        (br#""d1""#, "d1"),
        (b"007", "007"),
        (br#"{"TableId":"db.t"}"#, "1"),
        (b"", "1"),
    ];
    for (key, id) in keys {
        assert_eq!(one(Format::Debezium, &message, &keyed(key)).entity_id, id);
    }
    let event = one(Format::Debezium, &message, &Origin { id_field: Some("code"), ..origin() });
    assert_eq!(event.subject(), "plant.cdc.db.rows/c");
    assert!(refusal(Format::Debezium, json!({"op": "c", "after": {"a": 1}})).starts_with("nothing identifies"));
}

#[test]
fn a_null_old_value_differs_from_an_unknown_one() {
    let update = |before| json!({"op": "u", "before": before, "after": {"id": 1, "a": 2}});
    let changes = |before| difference(&one(Format::Debezium, update(before), &origin()));
    assert_eq!(changes(json!({"id": 1, "a": null})), json!([["a"], {"a": null}, {"a": 2}]));
    assert_eq!(changes(json!({"id": 1})), json!([["a"], {}, {"a": 2}]));
    assert_eq!(changes(Value::Null), json!([["a", "id"], {}, {"a": 2, "id": 1}]));

    let delete = json!({"op": "d", "before": {"id": 1, "a": null}, "source": {"connector": "postgresql"}});
    assert_eq!(shown(&one(Format::Debezium, delete, &keyed(br#"{"id":1}"#)).old_values), json!({"id": 1}));
}

#[test]
fn a_toast_placeholder_is_no_change_and_no_value() {
    let text = "__debezium_unavailable_value";
    let bytes = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
    for placeholder in [json!(text), json!([text]), json!(text.as_bytes()), json!({text: text}), json!(bytes)] {
        let mut message = json!({"op": "u", "before": {"id": 1}, "after": {"id": 1, "a": 2, "big": placeholder}});
        let event = one(Format::Debezium, &message, &origin());
        assert_eq!(shown(&event.entity_properties), json!({"id": 1, "a": 2}));
        assert_eq!(event.changed_properties, ["a"]);
        message["before"]["big"] = json!("long");
        assert_eq!(difference(&one(Format::Debezium, &message, &origin())), json!([["a"], {}, {"a": 2}]));
    }
}

#[test]
fn decimals_use_the_scale_of_their_own_message() {
    let price = |mut column: Value, value: Value| {
        column["field"] = json!("price");
        let schema = json!({"fields": [{"field": "after", "fields": [column]}]});
        let message = json!({"schema": schema, "payload": {"op": "c", "after": {"id": 1, "price": value}}});
        one(Format::Debezium, message, &origin()).entity_properties["price"].get().to_owned()
    };
    let fixed = |scale: i32| json!({"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale.to_string()}});
    for (scale, unscaled, number) in [
        (2, "MDk=", "123.45"),
        (2, "z8c=", "-123.45"),
        (2, "AIA=", "1.28"),
        (0, "gA==", "-128"),
        (4, "BAg=", "0.1032"),
        (1, "BAg=", "103.2"),
        (2, "AA==", "0.00"),
        (-3, "AQ==", "1e3"),
        (0, "AP//////////", "18446744073709551615"),
    ] {
        assert_eq!(price(fixed(scale), json!(unscaled)), number);
    }
    assert_eq!(price(fixed(2), json!(1.5)), "1.5");
    assert_eq!(price(json!({"items": fixed(2)}), json!(["MDk=", null])), "[123.45,null]");
    let variable = json!({"name": "io.debezium.data.VariableScaleDecimal"});
    assert_eq!(price(variable, json!({"scale": 3, "value": "MDk="})), "12.345");
    assert_eq!(price(json!({}), json!("MDk=")), r#""MDk=""#);
}

#[test]
fn canal_rows_each_have_their_own_id_and_old_values() {
    let message = json!({
        "type": "UPDATE", "table": "stock", "pkNames": ["sku", "bin"], "es": 1000, "ts": 2000,
        "data": [{"sku": "a", "bin": 1, "n": "5"}, {"sku": "b", "bin": 1, "n": "6"}], "old": [{"n": "4"}, {"n": null}],
    });
    let events = all(Format::Canal, message, &keyed(b"ignored"));
    assert_eq!(events.iter().map(ChangeEvent::subject).collect::<Vec<_>>(), ["stock/1,a", "stock/1,b"]);
    assert_eq!(difference(&events[0]), json!([["n"], {"n": "4"}, {"n": "5"}]));
    assert_eq!(difference(&events[1]), json!([["n"], {"n": null}, {"n": "6"}]));
    assert_eq!(events[0].timestamp.as_second(), 1);
}

#[test]
fn a_relation_row_that_moves_an_end_is_one_edge_less_and_one_more() {
    let edge = EdgeSpec { kind: "MEMBER_OF".into(), from: "user".into(), to: "team".into() };
    let edges = |message: Value| {
        let events = all(Format::Debezium, message, &Origin { edge: Some(&edge), ..origin() });
        json!(events.iter().map(|event| json!([event.kind, event.edge_type, event.from, event.to])).collect::<Vec<_>>())
    };
    assert_eq!(
        edges(json!({"op": "u", "before": {"user": 1, "team": "a"}, "after": {"user": 1, "team": "b"}})),
        json!([["EDGE_DELETED", "MEMBER_OF", "1", "a"], ["EDGE_CREATED", "MEMBER_OF", "1", "b"]])
    );
    assert_eq!(edges(json!({"op": "c", "after": {"user": 1, "team": null}})), json!([]));
}

#[test]
fn an_iceberg_update_row_keeps_its_exact_commit() {
    let message =
        r#"{"id":1,"_change_type":"UPDATE_BEFORE","_change_ordinal":0,"_commit_snapshot_id":5390529835796506035}"#;
    let event = one(Format::Iceberg, message, &origin());
    assert_eq!(event.half, Some(Half { side: Side::Before, commit: "5390529835796506035".into() }));
    assert_eq!(shown(&event.entity_properties), json!({"id": 1}));
}

#[test]
fn a_nessie_merge_is_about_its_target_branch() {
    let message = json!({
        "type": "MERGE", "id": "e1", "eventCreationTimestamp": "2026-07-12T11:30:00Z", "hashAfter": "beef",
        "sourceReference": {"type": "BRANCH", "name": "etl"}, "targetReference": {"type": "BRANCH", "name": "main"},
    });
    let event = one(Format::Nessie, message, &origin());
    assert_eq!(
        (event.kind, event.subject(), event.id),
        (ChangeType::BranchMerged, "Branch/main".into(), Some("e1".into()))
    );
    assert_eq!(
        shown(&event.entity_properties),
        json!({"source_branch": "etl", "target_branch": "main", "hash_after": "beef"})
    );
}

#[test]
fn what_canal_repeats_for_every_row_is_bounded() {
    let refusal = |table: &str, key: Vec<&str>| {
        let message = json!({"type": "INSERT", "table": table, "pkNames": key, "data": [{"id": 1}]});
        decode(Format::Canal, message.to_string().as_bytes(), &origin()).err().map(|error| error.to_string())
    };
    assert_eq!(refusal(&"t".repeat(256), vec!["id"; 64]), None);
    assert!(refusal(&"t".repeat(257), vec!["id"]).unwrap().contains("`table`"));
    assert!(refusal("t", vec!["id"; 65]).unwrap().contains("`pkNames`"));
    assert!(refusal("t", vec![&"k".repeat(257)]).unwrap().contains("`pkNames`"));
}
