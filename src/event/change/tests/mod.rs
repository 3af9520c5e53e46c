mod digests;
mod formats;
mod mutations;
mod public_sets;

use serde_json::{Value, json};

use super::*;

const RECEIVED: &str = "2026-07-12T12:00:00Z";

fn origin<'a>() -> Origin<'a> {
    Origin { topic: "plant.cdc.db.rows", key: None, received: RECEIVED.parse().unwrap(), edge: None, id_field: None }
}

fn keyed(key: &[u8]) -> Origin<'_> {
    Origin { key: Some(key), ..origin() }
}

fn all(format: Format, message: impl ToString, origin: &Origin) -> Vec<ChangeEvent> {
    decode(format, message.to_string().as_bytes(), origin).unwrap()
}

fn one(format: Format, message: impl ToString, origin: &Origin) -> ChangeEvent {
    let [event] = all(format, message, origin).try_into().unwrap();
    event
}

fn shown(event: &impl Serialize) -> Value {
    serde_json::from_str(&serde_json::to_string(event).unwrap()).unwrap()
}

/// The changed names, the old values and the new ones.
fn difference(event: &ChangeEvent) -> Value {
    json!([event.changed_properties, shown(&event.old_values), shown(&event.new_values)])
}

#[test]
fn values_are_compared_by_meaning_and_exactly() {
    let same =
        |left: &str, right: &str| same_value(serde_json::from_str(left).unwrap(), serde_json::from_str(right).unwrap());
    assert!(same("1.10", "11e-1") && same("100", "1E+2") && same("-0.0", "0"));
    assert!(same(r#"{"a": [1.0, "\u0041"], "b": null}"#, r#"{"b":null,"a":[1,"A"]}"#));
    assert!(!same("9007199254740993", "9007199254740992"));
    assert!(!same("1", r#""1""#) && !same("10", "1") && !same("-1", "1") && !same("[1,2]", "[2,1]"));
}

#[test]
fn confluent_prefixes_are_dropped_and_plain_json_is_not_touched() {
    assert_eq!(without_confluent_prefix(b"\0\0\0\0\x07{}"), b"{}");
    assert_eq!(without_confluent_prefix(b"\x010123456789abcdef{}"), b"{}");
    assert_eq!(without_confluent_prefix(b"{\"a\":1}"), b"{\"a\":1}");
    assert_eq!(without_confluent_prefix(b"\0\0\0\0\x07"), b"\0\0\0\0\x07");
}

#[test]
fn type_and_member_names_agree_with_the_json() {
    for kind in ChangeType::ALL {
        assert_eq!(json!(kind), kind.as_str());
    }
    let full = json!({
        "id": "e", "type": "EDGE_CREATED", "entity_type": "T", "entity_id": "1", "timestamp": RECEIVED,
        "entity_properties": {"a": null}, "changed_properties": [], "old_values": {}, "new_values": {},
        "edge_type": "E", "from": "a", "to": "b", "metric_name": "m", "metric_value": 1,
    });
    assert_eq!(shown(&serde_json::from_str::<ChangeEvent>(&full.to_string()).unwrap()), full);
    assert_eq!(full.as_object().unwrap().len(), MEMBERS.len());
    assert!(MEMBERS.iter().all(|member| full.get(member).is_some()));
}

#[test]
fn different_entities_never_share_a_subject() {
    let subject = |kind: &str, id: &str| {
        ChangeEvent::new(ChangeType::EntityUpdated, kind.into(), id.into(), Timestamp::UNIX_EPOCH).subject()
    };
    assert_eq!(subject("Device", "d1"), "Device/d1");
    assert_ne!(subject("a/b", "c"), subject("a", "b/c"));
}
