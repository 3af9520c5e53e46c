use super::{rooms::Events, support::Receiver, *};

const HIDDEN: &str = "ada@example.org";
const COPY: &str = "plant.out.devices.copied";

/// All that every kind of channel but mail carries about one record, a text for each.
fn carried(topic_options: &str, options: &str, record: Value) -> Vec<String> {
    let (node, hook) = (plant("", topic_options), Receiver::started());
    let (mocks, channels): (Vec<_>, Vec<_>) =
        [services::pagerduty(), services::dingtalk(), services::slack()].into_iter().unzip();
    node.apply(&topic(COPY, "")).expect(200);
    let channels = format!("room: all, queue: all, topic: {COPY}, {}, {}", webhook(&hook.url), channels.join(", "));
    subscribe_with(&node, "all", &channels, options);
    let mut room = Events::join(&node, "all", None);
    write_records(&node, [record]);
    let mut texts = Vec::from_iter(mocks.iter().chain([&hook]).map(|mock| format!("{:?}", mock.wait_for(1))));
    let copy = eventually("the copy", || node.records(COPY).pop());
    texts.extend([room.next(), released(&node, "all").remove(0), copy].map(|value| value.to_string()));
    texts
}

#[track_caller]
fn assert_hidden(topic_options: &str, options: &str, record: Value) {
    for text in carried(topic_options, options, record) {
        assert!(text.contains("visible") && !text.contains(HIDDEN), "{text}");
    }
}

#[test]
fn no_channel_carries_a_plain_events_sensitive_fields_nor_a_key_made_of_one() {
    let payload = json!({"note": "visible", "email": HIDDEN, "users": [{"email": HIDDEN}], "card": {"number": HIDDEN}});
    let (options, record) =
        ("sensitive: [email, 'users[].email', card.number]", json!({"key": HIDDEN, "value": payload}));
    assert_hidden(options, "", record.clone());
    assert_hidden(options, "fields: ['*'], message: '{note} {email} {users} {card} {card.number}'", record.clone());
    assert_hidden(options, "fields: [note, card, users], debounce: 50ms", record);
}

#[test]
fn no_channel_carries_a_changes_sensitive_properties() {
    let record = json!({"value": update("d1", json!({"email": HIDDEN}), json!({"email": format!("{HIDDEN}.uk"), "note": "visible"}))});
    let message = "message: '{note} {email} {old_values} {new_values.email} {entity_properties}', cooldown: 1h";
    for options in ["", message] {
        assert_hidden("format: change, sensitive: [email]", options, record.clone());
    }
}

#[test]
fn a_sensitive_column_does_not_come_out_as_an_id_or_an_edges_end() {
    let row = json!({"op": "c", "after": {"email": HIDDEN, "team": "visible"}});
    for key in
        [json!({"email": HIDDEN}).to_string(), json!({"email": HIDDEN, "team": "visible"}).to_string(), HIDDEN.into()]
    {
        assert_hidden("format: debezium, sensitive: [email]", "", json!({"key": key, "value": row}));
    }
    assert_hidden(
        "format: debezium, sensitive: [email], edge: {type: IN, from: email, to: team}",
        "",
        json!({"value": row}),
    );
    assert_hidden("format: change, sensitive: [entity_id]", "", json!({"value": goes(HIDDEN, "away", "visible")}));
}

#[test]
fn fields_reveal_just_the_sensitive_part_that_they_name() {
    let payload = json!({"card": {"last4": "visible", "number": HIDDEN}});
    assert_hidden(
        "sensitive: [card]",
        "fields: [card.last4], message: '{card.last4} {card.number} {card}'",
        json!({"value": payload}),
    );
}

#[test]
fn a_masked_tail_hides_the_value_of_a_sensitive_metric_and_no_other() {
    let node = plant("", "format: change, sensitive: [cpu_usage]");
    let reading = |name: &str, value: u64| json!({"type": "METRIC_THRESHOLD", "entity_type": "Server", "entity_id": "s1", "metric_name": name, "metric_value": value});
    write(&node, [reading("cpu_usage", 987_654_321), reading("fans", 123_456_789)]);
    let shown = node.cli(&["tail", TOPIC, "--mask"]).succeeded().stdout;
    assert!(!shown.contains("987654321") && shown.contains("123456789"), "{shown}");
}

#[test]
fn a_masked_tail_hides_a_key_that_is_made_of_a_sensitive_field_and_no_other() {
    let node = plant("", "sensitive: [email]");
    let keys = [HIDDEN.into(), json!({"email": HIDDEN}).to_string(), "visible".into()];
    write_records(&node, keys.map(|key| json!({"key": key, "value": {"email": HIDDEN}})));
    let shown = node.cli(&["tail", TOPIC, "--mask"]).succeeded().stdout;
    assert!(shown.lines().count() == 3 && !shown.contains(HIDDEN) && shown.contains("visible"), "{shown}");
}
