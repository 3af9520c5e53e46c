use serde_json::{Map, Value, json};

use super::*;

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn with(mut schema: Value, keyword: &str, value: Value) -> Value {
    schema[keyword] = value;
    schema
}

fn lines(changes: Vec<FieldChange>) -> Vec<String> {
    let line = |change: FieldChange| {
        format!("{} {}{}", change.field, json!(change.kind).as_str().unwrap(), if change.breaking { "!" } else { "" })
    };
    changes.into_iter().map(line).collect()
}

/// The changes when one field's schema goes from `old` to `new`.
fn of_a_field(old: Value, new: Value) -> Vec<String> {
    lines(diff(&object(json!({"f": old})), &object(json!({"f": new}))))
}

fn hits(old: &Value, new: &Value, read: &str) -> bool {
    diff(old, new).iter().any(|change| change.breaking && change.field.overlaps(&read.parse().unwrap()))
}

#[test]
fn removing_a_field_breaks_and_adding_one_does_not() {
    for open in [true, false] {
        let schema = |properties| with(object(properties), "additionalProperties", open.into());
        let (old, new) =
            (schema(json!({"a": {}, "b": {"type": "string"}})), schema(json!({"a": {}, "c": {"const": 1}})));
        assert_eq!(lines(diff(&old, &new)), ["b removed!", "c added"]);
        assert_eq!(lines(diff(&old, &with(new, "required", json!(["c"])))), ["b removed!", "c added"]);
    }
}

#[test]
fn an_added_field_must_keep_the_type_that_its_name_already_had() {
    let map = |properties| with(object(properties), "additionalProperties", json!({"type": "string"}));
    assert_eq!(lines(diff(&map(json!({})), &map(json!({"a": {"type": "string"}})))), ["a added"]);
    assert!(hits(&map(json!({})), &map(json!({"a": {"type": "number"}})), "a"));
}

#[test]
fn each_way_of_loosening_a_field_has_its_kind() {
    let string = || json!({"type": "string"});
    assert_eq!(of_a_field(string(), json!({"type": ["string", "null"]})), ["f made_nullable!"]);
    assert_eq!(of_a_field(json!({"type": "integer"}), json!({"type": "number"})), ["f type_changed!"]);
    assert_eq!(of_a_field(json!({"enum": ["a"]}), json!({"enum": ["a", "b"]})), ["f widened!"]);
    assert_eq!(of_a_field(with(string(), "format", json!("date")), string()), ["f widened!"]);
    assert_eq!(of_a_field(json!({"pattern": "a"}), json!({"pattern": "b"})), ["f undecided!"]);
    assert_eq!(of_a_field(json!({"maximum": 1_u64 << 53}), json!({"maximum": (1_u64 << 53) + 1})), ["f widened!"]);
    assert_eq!(of_a_field(json!({"required": ["a"]}), json!({})), ["f.a made_optional!"]);
}

#[test]
fn narrowing_is_reported_and_breaks_nobody() {
    assert_eq!(of_a_field(json!({"type": "string", "pattern": "^a"}), json!({"enum": ["ab"]})), ["f narrowed"]);
    assert_eq!(of_a_field(json!({"multipleOf": 0.1}), json!({"multipleOf": 0.3})), ["f narrowed"]);
    assert_eq!(of_a_field(json!({}), json!({"required": ["a"]})), ["f.a made_required"]);
}

#[test]
fn annotations_and_other_spellings_are_no_change() {
    let pairs = [
        (json!({"title": "a", "not": {"title": "a"}}), json!({"default": 1, "not": {"description": "b"}})),
        (json!({"type": ["string", "null"]}), json!({"oneOf": [{"type": "null"}, {"type": "string"}]})),
        (json!({"enum": [1, 2]}), json!({"oneOf": [{"const": 2.0}, {"const": 1}]})),
        (json!({"type": "integer", "minimum": 1}), json!({"allOf": [{"type": "integer"}, {"exclusiveMinimum": 0}]})),
    ];
    for (old, new) in pairs {
        assert_eq!(of_a_field(old, new), [""; 0]);
    }
}

#[test]
fn opening_an_object_concerns_only_readers_of_all_of_it() {
    let user = object(json!({"id": {}}));
    let old = object(json!({"user": with(user.clone(), "additionalProperties", false.into())}));
    let new = object(json!({"user": user}));
    assert!(hits(&old, &new, "user") && hits(&old, &new, "*") && !hits(&old, &new, "user.id"));
}

#[test]
fn a_change_to_the_values_of_a_map_hits_a_reader_of_any_key() {
    let map = |values| object(json!({"id": {}, "labels": {"additionalProperties": values}}));
    let (old, new) = (map(object(json!({"text": {}}))), map(object(json!({}))));
    assert!(hits(&old, &new, "labels.colour.text") && !hits(&old, &new, "id"));
}

#[test]
fn a_shared_definition_is_reported_at_every_path() {
    let schema = |zip| {
        let address = json!({"$ref": "#/$defs/address"});
        let uses = object(json!({"home": address, "past": {"items": address}}));
        with(uses, "$defs", json!({"address": object(json!({"zip": {"type": zip}}))}))
    };
    assert_eq!(
        lines(diff(&schema("string"), &schema("number"))),
        ["home.zip type_changed!", "past[].zip type_changed!"]
    );
}

#[test]
fn a_recursive_definition_hits_readers_at_any_depth() {
    let schema = |fields: Value| {
        let (a, b) = (json!({"$ref": "#/$defs/a"}), json!({"$ref": "#/$defs/b"}));
        let definitions = json!({"a": object(with(fields, "b", b.clone())), "b": object(json!({"a": a}))});
        with(object(json!({"a": a, "b": b, "id": {}})), "$defs", definitions)
    };
    let old = schema(json!({"x": {"type": "string"}}));
    for new in [schema(json!({"x": {"type": "number"}})), schema(json!({}))] {
        assert!(["a.x", "b.a.x", "a.b.a.b.a.x", "b.a.b.a.b.a.x"].iter().all(|read| hits(&old, &new, read)));
        assert!(!hits(&old, &new, "id"));
    }
    assert!(!hits(&old, &schema(json!({"x": {"type": "string"}, "y": {"type": "null"}})), "*"));
}

#[test]
fn branches_are_matched_by_their_discriminator() {
    let branch = |kind, fields| with(object(with(fields, "kind", json!({"const": kind}))), "required", json!(["kind"]));
    let (card, cash) = (branch("card", json!({"last4": {"type": "string"}})), branch("cash", json!({"till": {}})));
    let old = json!({"oneOf": [card, cash]});
    let retyped = json!({"oneOf": [cash, branch("card", json!({"last4": {"type": "integer"}}))]});
    assert_eq!(lines(diff(&old, &retyped)), ["last4 type_changed!"]);
    assert_eq!(lines(diff(&old, &json!({"oneOf": [card]}))), ["kind narrowed", "till removed!"]);
    assert!(hits(&old, &json!({"oneOf": [card, cash, branch("gift", json!({}))]}), "kind"));
    let reused = json!({"oneOf": [card, branch("cash", json!({"till": {}, "last4": {"type": "integer"}}))]});
    assert!(hits(&old, &reused, "last4") && !hits(&old, &reused, "till"));
}

#[test]
fn overlapping_one_of_is_not_any_of() {
    let choice = |keyword: &str, most| json!({"type": "integer", keyword: [{"maximum": most}, {"multipleOf": 2}]});
    assert_eq!(of_a_field(choice("oneOf", 9), choice("anyOf", 9)), ["f undecided!"]);
    assert_eq!(of_a_field(choice("oneOf", 9), choice("oneOf", 5)), ["f undecided!"]);
    assert_eq!(of_a_field(choice("anyOf", 9), choice("anyOf", 5)), ["f narrowed"]);
}

#[test]
fn a_definition_that_narrows_under_not_or_if_is_breaking() {
    let test = json!({"$ref": "#/$defs/test"});
    for rule in [json!({"not": test}), json!({"if": test, "then": {"maxLength": 0}})] {
        let schema = |values| with(object(json!({"f": rule})), "$defs", json!({"test": {"enum": values}}));
        let changes = diff(&schema(json!(["a", "b"])), &schema(json!(["a"])));
        assert!(changes[0].detail.starts_with("cannot decide"));
        assert_eq!(lines(changes), ["f undecided!"]);
    }
}

#[test]
fn what_cannot_be_read_passes_only_while_it_is_untouched() {
    let schema = |target, fields| object(with(fields, "f", json!({"$ref": target})));
    assert_eq!(lines(diff(&schema("a.json", json!({})), &schema("a.json", json!({"g": {}})))), ["g added"]);
    assert_eq!(lines(diff(&schema("a.json", json!({})), &schema("b.json", json!({})))), ["f undecided!"]);
}

#[test]
fn schemas_built_to_explode_end_with_a_safe_verdict() {
    for levels in [40, 2_000] {
        let schema = |leaf| {
            let doubling = |level: usize| {
                let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
                (level.to_string(), object(json!({"a": next, "b": next})))
            };
            let definitions = (0..levels).map(doubling).chain([(levels.to_string(), json!({"type": leaf}))]);
            json!({"$ref": "#/$defs/0", "$defs": Map::from_iter(definitions)})
        };
        assert!(hits(&schema("string"), &schema("number"), &vec!["b"; levels].join(".")));
    }
}

#[test]
fn callers_are_refused_by_new_demands_and_not_by_optional_fields() {
    let old = object(json!({"a": {"type": "string"}, "b": {}}));
    assert!(refuses_callers(&old, &object(json!({"a": {}, "c": {"type": "string"}}))).is_empty());
    let strict = with(object(json!({"a": {"type": "string", "maxLength": 3}, "c": {}})), "required", json!(["c"]));
    let refusals = refuses_callers(&old, &with(strict, "additionalProperties", false.into()));
    assert_eq!(refusals[1].detail, "was no maxLength, now maxLength 3");
    assert_eq!(lines(refusals), ["\\* narrowed", "a narrowed", "b narrowed", "c made_required"]);
}

#[test]
fn a_field_can_be_added_beside_more_choices_than_are_expanded() {
    let choice = |number: usize| json!({"oneOf": [{"required": [format!("a{number}")]}, {"required": ["b"]}]});
    let schema = |fields| with(object(fields), "allOf", (0..12).map(choice).collect());
    assert_eq!(lines(diff(&schema(json!({"b": {}})), &schema(json!({"b": {}, "c": {}})))), ["c added"]);
}

#[test]
fn a_conditional_requirement_protects_its_field() {
    let plain = object(json!({"kind": {}, "vat": {}}));
    let old = with(with(plain.clone(), "if", json!({"required": ["kind"]})), "then", json!({"required": ["vat"]}));
    assert_eq!(lines(diff(&old, &plain)), ["vat undecided!"]);
    assert_eq!(lines(diff(&old, &with(plain, "required", json!(["vat"])))), ["vat made_required"]);
}
