use super::*;

fn at(second: i64, kind: &str, old: Value, new: Value) -> ChangeEvent {
    let message = json!({
        "type": kind, "entity_type": "T", "entity_id": 1, "timestamp": second * 1000, "old_values": old, "new_values": new,
    });
    one(Format::Change, message, &origin())
}

fn digest(events: impl IntoIterator<Item = ChangeEvent>) -> ChangeEvent {
    let mut events = events.into_iter();
    let mut digest = events.next().unwrap();
    events.for_each(|event| digest.absorb(event));
    digest
}

#[test]
fn a_digest_has_the_first_old_and_last_new_values_in_any_order_of_arrival() {
    let events = [
        at(1, "ENTITY_UPDATED", json!({"a": 0}), json!({"a": 1})),
        at(2, "ENTITY_UPDATED", json!({"a": 1, "b": 0}), json!({"a": 2, "b": 1})),
        at(3, "ENTITY_UPDATED", json!({"a": 2}), json!({"a": 3})),
    ];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let digest = digest(order.map(|index| events[index].clone()));
        assert_eq!(difference(&digest), json!([["a", "b"], {"a": 0, "b": 0}, {"a": 3, "b": 1}]), "{order:?}");
        assert_eq!(shown(&digest.entity_properties), json!({"a": 3, "b": 1}));
        assert_eq!(digest.timestamp.as_second(), 3);
    }
}

#[test]
fn an_unknown_first_value_stays_unknown() {
    let first = at(1, "ENTITY_UPDATED", json!({}), json!({"a": 1}));
    let digest = digest([first, at(1, "ENTITY_UPDATED", json!({"a": 1}), json!({"a": 2}))]);
    assert_eq!(difference(&digest), json!([["a"], {}, {"a": 2}]));
}

#[test]
fn created_stays_created_until_it_is_deleted() {
    let created = at(1, "ENTITY_CREATED", json!({}), json!({"a": 1}));
    let mut merged = digest([created, at(2, "ENTITY_UPDATED", json!({"a": 1}), json!({"a": 2}))]);
    assert_eq!((merged.kind, difference(&merged)), (ChangeType::EntityCreated, json!([["a"], {}, {"a": 2}])));
    merged.absorb(at(3, "ENTITY_DELETED", json!({}), json!({})));
    assert_eq!((merged.kind, merged.new_values.len()), (ChangeType::EntityDeleted, 0));
    merged.absorb(at(4, "ENTITY_CREATED", json!({}), json!({"b": 1})));
    assert_eq!((merged.kind, shown(&merged.entity_properties)), (ChangeType::EntityCreated, json!({"b": 1})));
}
