use super::*;

const OFFLINE: &str = "filters: [{event_type: ENTITY_UPDATED, property_changes: {status: {to: offline}}}]";
const HOT: &str = "filters: [{event_type: METRIC_THRESHOLD, metric_name: cpu, threshold: {operator: '>', value: 90}}]";

#[test]
fn a_device_that_goes_offline_notifies_once_with_its_topics_facts() {
    let node = plant("", "format: change, classification: confidential");
    subscribe(&node, "offline", OFFLINE);
    write(&node, [at_second(0, goes("d1", "online", "offline")), goes("d2", "offline", "online")]);
    catch_up(&node, "offline");
    let notifications = drain(&node, "offline");
    let event = json!({
        "id": notifications[0]["events"][0]["id"], "type": "ENTITY_UPDATED", "entity_type": "Device", "entity_id": "d1",
        "timestamp": "2026-07-12T11:30:00Z", "entity_properties": {"status": "offline"}, "changed_properties": ["status"],
        "old_values": {"status": "online"}, "new_values": {"status": "offline"},
        "domain": "plant", "owner": "ops", "classification": "confidential",
    });
    assert_eq!(notifications, [json!({"id": notifications[0]["id"], "subscription": "offline", "events": [event]})]);
}

#[test]
fn the_same_event_five_times_notifies_once_even_across_a_crash() {
    let mut node = plant("", "format: change, dedup_window: 1h");
    subscribe(&node, "offline", OFFLINE);
    (0..5).for_each(|_| write(&node, [goes("d1", "online", "offline")]));
    assert_eq!(told(&node, "offline").len(), 1);
    node.kill();
    node.start();
    write(&node, [goes("d1", "online", "offline")]);
    assert_eq!(told(&node, "offline").len(), 0);
}

#[test]
fn a_plain_event_is_a_repeat_only_by_its_id() {
    let node = plant("", "dedup_window: 1h");
    subscribe(&node, "all", "");
    write_records(&node, ["a", "a", "b", "a"].map(|id| json!({"headers": {"waybill-id": id}, "value": {"n": 1}})));
    assert_eq!(told(&node, "all"), ["a", "b"].map(|id| json!({"id": id, "payload": {"n": 1}})));
}

#[test]
fn a_flap_is_three_events_and_ends_offline() {
    let node = plant("", CHANGES);
    subscribe(&node, "all", "");
    subscribe(&node, "offline", OFFLINE);
    write(&node, [goes("d1", "online", "offline"), goes("d1", "offline", "online"), goes("d1", "online", "offline")]);
    assert_eq!(each(&told(&node, "all"), "/new_values/status"), json!(["offline", "online", "offline"]));
    assert_eq!(told(&node, "offline").len(), 2);
}

#[test]
fn all_parts_of_a_filter_must_hold_and_any_filter_matches_once() {
    let node = plant("", CHANGES);
    let north =
        "{entity_type: Device, property_filter: {site: [north, east]}, property_changes: {status: {from: online}}}";
    subscribe(&node, "some", &format!("filters: [{north}, {{when: {{'>': [{{var: payload.temperature}}, 80]}}}}]"));
    let event = |device, from, site, temperature| {
        let mut event = goes(device, from, "offline");
        event["entity_properties"] = json!({"site": site, "temperature": temperature});
        event
    };
    write(
        &node,
        [
            event("first", "online", "north", 20),
            event("elsewhere", "online", "south", 20),
            event("was-idle", "idle", "north", 20),
            event("second", "idle", "south", 81),
            event("both", "online", "east", 81),
        ],
    );
    assert_eq!(each(&told(&node, "some"), "/entity_id"), json!(["first", "second", "both"]));
}

#[test]
fn each_of_the_six_comparisons_fires_on_its_own_side_of_the_line() {
    let node = plant("", CHANGES);
    let cases = [
        ("above", ">", json!([91])),
        ("at-least", ">=", json!([90, 91])),
        ("below", "<", json!([89])),
        ("at-most", "<=", json!([89, 90])),
        ("equal", "==", json!([90])),
        ("different", "!=", json!([89, 91])),
    ];
    cases.iter().for_each(|(name, operator, _)| subscribe(&node, name, &HOT.replace('>', operator)));
    write(&node, [cpu("a", 89), cpu("b", 90), cpu("c", 91), goes("d1", "online", "offline")]);
    for (name, _, values) in cases {
        assert_eq!(each(&told(&node, name), "/metric_value"), values, "{name}");
    }
}

#[test]
fn a_threshold_fires_on_crossing_and_resolves_after_a_crash() {
    let mut node = plant("", CHANGES);
    subscribe(&node, "hot", HOT);
    write(&node, [50, 95, 97].map(|value| cpu("s1", value)));
    assert_eq!(each(&told(&node, "hot"), "/metric_value"), json!([95]));
    node.kill();
    node.start();
    write(&node, [99, 60, 50, 92].map(|value| cpu("s1", value)));
    let events = told(&node, "hot");
    assert_eq!((each(&events, "/metric_value"), each(&events, "/resolved")), (json!([60, 92]), json!([true, null])));
}

#[test]
fn a_late_reading_neither_ends_an_alarm_nor_raises_one() {
    let node = plant("", "format: change, dedup_window: 1h");
    subscribe(&node, "hot", HOT);
    for (second, value, heard) in [(10, 95, 1), (5, 50, 0), (20, 40, 1), (15, 99, 0), (30, 96, 1)] {
        write(&node, [at_second(second, cpu("s1", value))]);
        assert_eq!(told(&node, "hot").len(), heard, "{value} at second {second}");
    }
}

#[test]
fn a_threshold_on_a_property_ignores_updates_without_it_and_ends_with_the_entity() {
    let node = plant("", CHANGES);
    subscribe(&node, "warm", "filters: [{threshold: {field: temperature, operator: '>', value: 80}}]");
    let reading = |value| update("d1", json!({}), json!({"temperature": value}));
    let deleted = json!({"type": "ENTITY_DELETED", "entity_type": "Device", "entity_id": "d1"});
    write(&node, [reading(70), reading(85), goes("d1", "online", "idle"), reading(86), deleted]);
    let events = told(&node, "warm");
    assert_eq!(each(&events, "/type"), json!(["ENTITY_UPDATED", "ENTITY_DELETED"]));
    assert_eq!(each(&events, "/resolved"), json!([null, true]));
}

#[test]
fn resolve_when_ends_only_an_alarm_that_was_raised() {
    let node = plant("", CHANGES);
    subscribe(&node, "offline", &format!("{OFFLINE}, resolve_when: {{'==': [{{var: payload.status}}, online]}}"));
    write(&node, [goes("d2", "idle", "online"), goes("d1", "online", "offline"), goes("d1", "offline", "online")]);
    let events = told(&node, "offline");
    assert_eq!((each(&events, "/entity_id"), each(&events, "/resolved")), (json!(["d1", "d1"]), json!([null, true])));
}

#[test]
fn fields_narrow_an_event_and_a_message_may_name_others() {
    let node = plant("", CHANGES);
    subscribe(&node, "narrow", "fields: [status], message: '{entity_id} in {site} is {status}, {missing}'");
    write(&node, [update("d1", json!({"status": "on", "site": "a"}), json!({"status": "off", "site": "b"}))]);
    let notification = &released(&node, "narrow")[0];
    assert_eq!(notification["message"], "d1 in b is off, ?");
    let event = &notification["events"][0];
    assert_eq!((&event["old_values"], &event["changed_properties"]), (&json!({"status": "on"}), &json!(["status"])));
}

#[test]
fn without_a_topic_it_reads_every_topic_of_changes_and_later_ones_too() {
    let node = plant("", CHANGES);
    node.apply("subscriptions: [{name: all, owner: ops, channels: [queue: all]}]").expect(200);
    for (name, options) in [("plant.event.pumps.changed", CHANGES), ("plant.event.pumps.logged", PLAIN)] {
        node.apply(&topic(name, options)).expect(200);
        node.post(&format!("/api/v1/topics/{name}/records"), json!({"value": goes("p1", "on", "off")})).expect(202);
    }
    write(&node, [goes("d1", "on", "off")]);
    let mut entities = list(&each(&told(&node, "all"), "/entity_id")).to_vec();
    entities.sort_by_key(Value::to_string);
    assert_eq!(entities, ["d1", "p1"]);
}

#[test]
fn explain_says_which_filters_a_sample_matches_and_why_not() {
    let node = plant("", CHANGES);
    subscribe(&node, "offline", OFFLINE);
    subscribe(&node, "hot", HOT);
    let sample = json!({"topic": TOPIC, "payload": goes("d1", "online", "offline")});
    let verdicts = node.post("/api/v1/explain", sample).expect(200)["subscriptions"].take();
    assert_eq!(each(list(&verdicts), "/name"), json!(["offline", "hot"]));
    assert_eq!(each(list(&verdicts), "/matches"), json!([true, false]));
    assert!(verdicts[1]["reasons"][0].as_str().unwrap().contains("METRIC_THRESHOLD"), "{verdicts}");
    assert_eq!(told(&node, "offline").len(), 0);
}
