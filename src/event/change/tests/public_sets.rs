use super::*;

fn changes_in(file: &str, format: Format) -> Vec<ChangeEvent> {
    let text = std::fs::read_to_string(crate::public_sets().join("cdc").join(file)).unwrap();
    text.lines().flat_map(|line| all(format, line, &origin())).collect()
}

/// One entry an event: a sign for its type, its id, and for an update what changed.
fn outline(events: &[ChangeEvent]) -> String {
    let entry = |event: &ChangeEvent| match event.kind {
        _ if event.snapshot => format!("={}", event.entity_id),
        ChangeType::EntityCreated => format!("+{}", event.entity_id),
        ChangeType::EntityDeleted => format!("-{}", event.entity_id),
        ChangeType::EntityUpdated => format!("{}:{}", event.entity_id, event.changed_properties.join(",")),
        other => format!("{}:{}", other.as_str(), event.entity_id),
    };
    events.iter().map(entry).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "reads the public test sets"]
fn flinks_debezium_messages_decode() {
    let events = changes_in("debezium/flink--debezium-data-schema-exclude.jsonl", Format::Debezium);
    assert_eq!(
        outline(&events),
        "=101 =102 =103 =104 =105 =106 =107 =108 =109 106:description 107:weight +110 +111 \
         110:description,weight 111:weight -111"
    );
    assert!(events.iter().all(|event| event.entity_type == "products"));
    assert_eq!(events[10].old_values["weight"].get(), "5.300000190734863");
    assert_eq!(events[10].new_values["weight"].get(), "5.099999904632568");
    assert_eq!(events[10].timestamp.as_millisecond(), 1589362099000);
}

#[test]
#[ignore = "reads the public test sets"]
fn flinks_canal_messages_decode() {
    let events = changes_in("canal/flink--canal-data.jsonl", Format::Canal);
    assert_eq!(
        outline(&events),
        "+101 +102 +103 +104 +105 +106 +107 +108 +109 106:description 107:weight +110 +111 \
         110:description,weight 111:weight -111 101:weight 102:weight TYPE_SCHEMA_CHG:user02 -102 -103"
    );
    assert_eq!(difference(&events[17]), json!([["weight"], {"weight": "8.1"}, {"weight": "5.17"}]));
}

#[test]
#[ignore = "reads the public test sets"]
fn flink_cdcs_messages_of_every_column_type_decode() {
    // The sample's schema calls `id` an integer though it holds bytes, so it stays as sent.
    for (variant, id, decimal) in [
        ("include", "AQ==", "123.4567"),
        ("exclude", "AQ==", r#""EtaH""#),
        ("exclude-with-numeric-decimal", "1", "123.4567"),
    ] {
        let events = changes_in(&format!("debezium/flink-cdc--debezium-data-schema-{variant}.jsonl"), Format::Debezium);
        assert_eq!(outline(&events), format!("={id} {id}:timestamp_c"));
        for event in &events {
            assert_eq!(event.entity_properties["decimal_c"].get(), decimal, "{variant}");
            assert_eq!(event.entity_properties["big_c"].get(), "9223372036854775807");
        }
    }
}
