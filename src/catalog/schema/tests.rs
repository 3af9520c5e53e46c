use serde_json::{Map, Value, json};

use super::*;

fn order() -> Value {
    json!({
        "allOf": [{"$ref": "#/$defs/with%20id"}],
        "required": ["items"],
        "properties": {
            "items": {"type": "array", "items": {"$ref": "#line"}},
            "note": {"type": ["string", "null"]},
            "extra": {"type": "object"},
            "tags": {"type": "array"},
            "labels": {"properties": {"a": {}}, "additionalProperties": {"properties": {"text": {}}}},
            "headers": {"properties": {"a": {}}, "patternProperties": {"^x-": {}}, "additionalProperties": true},
        },
        "$defs": {
            "with id": {"required": ["id"], "properties": {"id": {"type": "integer"}}},
            "line": {"$anchor": "line", "type": "object", "required": ["sku"], "properties": {"sku": {"enum": ["a"]}}},
        },
    })
}

fn listed(schema: &Value) -> Vec<String> {
    let line =
        |field: Field| format!("{}:{}{}", field.path, field.types.join("|"), if field.required { "!" } else { "" });
    fields(schema).into_iter().map(line).collect()
}

fn is_lacking(schema: &Value, path: &str) -> bool {
    lacks(schema, &path.parse().unwrap())
}

#[test]
fn fields_are_listed_through_references_parents_first() {
    let listed = listed(&order());
    assert_eq!(listed[3..7], ["id:integer!", "items:array!", "items[]:object", "items[].sku:string!"]);
    assert!(listed.contains(&"note:string|null".to_owned()));
    assert_eq!(top_level_names(&order()), ["extra", "headers", "id", "items", "labels", "note", "tags"]);
}

#[test]
fn a_field_is_required_only_when_every_branch_requires_it() {
    let schema = json!({"oneOf": [
        {"required": ["a", "b"], "properties": {"a": {"type": "string"}, "b": {"type": "boolean"}}},
        {"required": ["a"], "properties": {"a": {"type": "number"}}},
        {"type": "null"},
    ]});
    assert_eq!(listed(&schema), ["a:string|number!", "b:boolean"]);
}

#[test]
fn a_field_is_lacking_only_where_the_schema_lists_others_or_a_scalar() {
    for path in ["nope", "items[].nope", "id.part", "note[]", "items.sku", "labels.any.nope", "headers.other"] {
        assert!(is_lacking(&order(), path), "{path}");
    }
    for path in ["*", "id", "items[].sku", "extra.any.depth", "tags[].any", "labels.any.text", "headers.x-trace"] {
        assert!(!is_lacking(&order(), path), "{path}");
    }
}

#[test]
fn unknown_fields_are_the_topmost_ones_each_once() {
    let payload = json!({"id": 1, "new": {"a": 1}, "extra": {"a": 1}, "items": [{"sku": "a", "qty": 1}, {"qty": 2}]});
    let unknown: Vec<_> = unknown_fields(&order(), &payload).iter().map(ToString::to_string).collect();
    assert_eq!(unknown, ["items[].qty", "new"]);
}

#[test]
fn a_recursive_schema_is_listed_once_and_known_at_any_depth() {
    let tree = json!({"allOf": [{"$ref": "#"}], "properties": {"name": {"type": "string"}, "next": {"$ref": "#"}}});
    assert_eq!(listed(&tree), ["name:string", "next:"]);
    assert!(!is_lacking(&tree, "next.next.next.name"));
    assert!(is_lacking(&tree, "next.next.next.nope"));
}

#[test]
fn a_reference_inside_a_nested_resource_stays_inside_it() {
    let schema = json!({"properties": {"a": {"$ref": "inner.json"}}, "$defs": {
        "leaf": {"type": "string"},
        "inner": {"$id": "inner.json", "$ref": "#/$defs/leaf", "$defs": {"leaf": {"type": "boolean"}}},
    }});
    assert_eq!(listed(&schema), ["a:boolean"]);
}

#[test]
fn keywords_beside_a_reference_count_only_after_draft_7() {
    let mut schema = json!({"$ref": "#/definitions/a", "properties": {"b": {}}, "definitions": {"a": {}}});
    assert_eq!(top_level_names(&schema), ["b"]);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    assert!(top_level_names(&schema).is_empty());
}

#[test]
fn a_schema_built_to_explode_is_read_within_bounds() {
    let doubling = |level: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        (level.to_string(), json!({"properties": {"a": next, "b": next}}))
    };
    let choices = vec![json!({"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}); 40];
    let schema = json!({"$ref": "#/$defs/0", "allOf": choices, "$defs": Map::from_iter((0..60).map(doubling))});
    assert_eq!(fields(&schema).len(), MAX_FIELDS);
    assert!(is_lacking(&schema, "a.b.c"));
}
