use serde_json::json;

use super::*;
use crate::catalog::schema::fields;

fn path(text: &str) -> FieldPath {
    text.parse().unwrap()
}

fn order() -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": {
        "id": {"type": "string", "pattern": "^(ORD|RET)-[A-Z]{2}\\d{4,6}$"},
        "at": {"type": "string", "format": "date-time"},
        "trace": {"type": "string", "format": "uuid"},
        "code": {"type": "string", "minLength": 20, "maxLength": 21},
        "amount": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.1},
        "debt": {"type": "integer", "maximum": -7, "multipleOf": 5},
        "status": {"enum": ["open", "paid", null]},
        "customer": {"anyOf": [{"type": "null"}, {"properties": {"email": {"type": "string", "format": "email"}}}]},
        "items": {"type": "array", "minItems": 3, "uniqueItems": true, "items": {"$ref": "#/$defs/line"}},
    }, "$defs": {"line": {"type": "object", "properties": {"sku": {"const": "a"}, "qty": {"type": "integer"}}}}})
}

#[test]
fn an_example_is_valid_and_has_every_declared_field() {
    let validator = jsonschema::options().should_validate_formats(true).build(&order()).unwrap();
    for message in (0..20).map(|seed| example(&order(), seed)) {
        assert!(validator.is_valid(&message), "{message}");
        for field in fields(&order()) {
            assert_ne!(without(&message, &field.path), message, "{}", field.path);
        }
    }
}

#[test]
fn the_seed_decides_the_example() {
    assert_eq!(example(&order(), 1), example(&order(), 1));
    assert_ne!(example(&order(), 1), example(&order(), 2));
}

#[test]
fn the_schemas_own_examples_are_used() {
    assert_eq!(example(&json!({"properties": {"a": {"examples": ["hi"]}}}), 0), json!({"a": "hi"}));
}

#[test]
fn recursion_is_cut_after_one_repeat() {
    let node = json!({"type": "object", "required": ["kids"], "properties": {
        "kids": {"type": "array", "maxItems": 1, "items": {"$ref": "#"}},
    }});
    assert_eq!(example(&node, 0), json!({"kids": [{"kids": []}]}));
}

#[test]
fn impossible_and_enormous_schemas_still_give_a_message() {
    let huge = json!({"type": "array", "minItems": u64::MAX, "items": {"$ref": "#"}});
    let odd = json!({"type": "number", "minimum": 1e308, "maximum": -1e308, "multipleOf": 1e-300});
    let patterns = ["(", "[", "a{99999999999}", "((a{9999}){9999}){9999}"].map(|pattern| json!({"pattern": pattern}));
    for schema in [json!(false), json!({"$ref": "#"}), json!({"enum": []}), huge, odd].iter().chain(&patterns) {
        assert!(example(schema, 0).to_string().len() < 1_000_000);
    }
}

#[test]
fn messages_are_cut_down_by_path() {
    let message = json!({"id": 1, "user": {"a": 1, "b": 2}, "items": [{"sku": "x", "qty": 1}, {"qty": 2}]});
    let kept = keep_only(&message, &[path("user"), path("items[].sku"), path("absent")]);
    assert_eq!(kept, json!({"user": {"a": 1, "b": 2}, "items": [{"sku": "x"}, {}]}));
    assert_eq!(keep_only(&message, &[path("*")]), message);
    assert_eq!(keep_only(&message, &[]), json!({}));
    assert_eq!(without(&message, &path("items[].qty"))["items"], json!([{"sku": "x"}, {}]));
    assert_eq!(without(&message, &path("user.a"))["user"], json!({"b": 2}));
    assert_eq!(without(&message, &path("id.deeper")), message);
}
