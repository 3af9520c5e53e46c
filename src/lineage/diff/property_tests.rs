//! Random schemas and random edits to them, with a real validator as the judge.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{ChangeKind, diff, refuses_callers};
use crate::lineage::example::{example, without};

const CASES: u64 = 400;

fn pick(rng: &mut StdRng, options: &[Value]) -> Value {
    options.choose(rng).unwrap().clone()
}

fn leaf(rng: &mut StdRng) -> Value {
    let number = rng.random_range(1..5);
    let options = [
        json!({}),
        json!({"type": "string"}),
        json!({"type": ["string", "null"], "maxLength": number}),
        json!({"type": "string", "pattern": "^a"}),
        json!({"type": "integer", "minimum": number}),
        json!({"type": "number", "exclusiveMaximum": number}),
        json!({"multipleOf": number}),
        json!({"type": "boolean"}),
        json!({"enum": ["a", number, null]}),
        json!({"const": number}),
    ];
    pick(rng, &options)
}

/// With `tests`, it also uses keywords under which a schema is a test, and an added field may change the outcome.
fn schema(rng: &mut StdRng, depth: usize, tests: bool) -> Value {
    if depth == 0 {
        return leaf(rng);
    }
    let [one, two, three] = [(); 3].map(|()| schema(rng, depth - 1, tests));
    let required = pick(rng, &[json!([]), json!(["a"]), json!(["a", "b"])]);
    let rest = pick(rng, &[json!(true), json!(false), three.clone()]);
    match rng.random_range(0..if tests { 16 } else { 8 }) {
        0..=1 => {
            json!({
                "type": "object", "properties": {"a": one, "b": two}, "required": required,
                "additionalProperties": rest,
            })
        }
        2 => {
            json!({
                "type": "object", "properties": {"a": one}, "patternProperties": {"^[ac]": two},
                "additionalProperties": rest,
            })
        }
        3 => json!({"type": "array", "items": one, "maxItems": rng.random_range(1..4)}),
        4 => json!({"type": "array", "prefixItems": [one], "items": rest}),
        5 => json!({"anyOf": [one, two]}),
        6 => json!({"allOf": [one, two]}),
        7 => leaf(rng),
        8 => json!({"oneOf": [one, two]}),
        9 => json!({"not": one}),
        10 => json!({"if": one, "then": two, "else": three}),
        11 => json!({"properties": {"a": one, "b": {"$ref": "#"}}}),
        12 => json!({"properties": {"a": one}, "dependentSchemas": {"a": two}, "dependentRequired": {"c": required}}),
        13 => json!({"allOf": [one, two], "unevaluatedProperties": rest}),
        14 => json!({"allOf": [one, two], "unevaluatedItems": rest}),
        _ => json!({"type": "array", "contains": one}),
    }
}

/// Drops a keyword or a member somewhere, or swaps a subschema. It never declares a new name.
fn mutate(schema: &mut Value, rng: &mut StdRng) {
    let Value::Object(part) = schema else { return };
    let Some(keyword) = Vec::from_iter(part.keys()).choose(rng).map(|keyword| (*keyword).clone()) else { return };
    match (rng.random_range(0..8), keyword.as_str(), &mut part[&keyword]) {
        (0, ..) => drop(part.remove(&keyword)),
        (1, ..) => *schema = leaf(rng),
        (_, "properties" | "patternProperties" | "dependentSchemas" | "dependentRequired", Value::Object(members)) => {
            let position = rng.random_range(0..members.len());
            mutate(members.values_mut().nth(position).unwrap(), rng);
        }
        (_, "required", value) => *value = pick(rng, &[json!([]), json!(["b"]), json!(["a", "b"])]),
        (_, "anyOf" | "allOf" | "oneOf" | "prefixItems", Value::Array(branches)) => {
            let position = rng.random_range(0..branches.len());
            mutate(&mut branches[position], rng);
        }
        (_, _, value @ Value::Number(_)) => *value = rng.random_range(1..5).into(),
        (_, _, Value::Bool(flag)) => *flag = !*flag,
        (_, _, value @ Value::Object(_)) => mutate(value, rng),
        _ => drop(part.remove(&keyword)),
    }
}

fn arbitrary(rng: &mut StdRng, depth: usize) -> Value {
    match rng.random_range(0..if depth == 0 { 2 } else { 5 }) {
        0 => rng.random_range(0..6).into(),
        1 => pick(rng, &[json!(null), json!(true), json!(2.5), json!("a"), json!("bcd"), json!("abcde")]),
        2 => (0..rng.random_range(0..4)).map(|_| arbitrary(rng, depth - 1)).collect(),
        _ => {
            let member = |name| rng.random_bool(0.6).then(|| (name, arbitrary(rng, depth - 1)));
            ["a", "b", "c", "d"].into_iter().filter_map(member).collect()
        }
    }
}

#[test]
fn a_change_that_passes_lets_nothing_new_through_and_refuses_no_caller() {
    let mut passed = 0;
    for seed in 0..CASES {
        let rng = &mut StdRng::seed_from_u64(seed);
        let old = schema(rng, 1 + seed as usize % 3, true);
        let mut new = old.clone();
        mutate(&mut new, rng);
        let [accepted, accepts] = [&old, &new].map(|schema| jsonschema::validator_for(schema).unwrap());
        let mut messages: Vec<_> = (0..60).map(|_| arbitrary(rng, 2)).collect();
        messages.extend([example(&old, seed), example(&new, seed)]);
        let safe = !diff(&old, &new).iter().any(|change| change.breaking);
        let lenient = refuses_callers(&old, &new).is_empty();
        passed += u64::from(safe && old != new);
        for message in &messages {
            let (before, after) = (accepted.is_valid(message), accepts.is_valid(message));
            assert!(!safe || before || !after, "readers: {old} to {new} lets {message} through");
            assert!(!lenient || after || !before, "callers: {old} to {new} refuses {message}");
        }
    }
    assert!(passed > CASES / 10, "only {passed} changes passed");
}

#[test]
fn examples_of_a_schema_that_passes_fit_the_old_one_less_added_fields() {
    for seed in 0..CASES {
        let rng = &mut StdRng::seed_from_u64(seed);
        let members = json!({"a": schema(rng, 2, false), "b": schema(rng, 2, false)});
        let old = json!({"type": "object", "properties": members, "additionalProperties": seed % 2 == 0});
        let mut new = old.clone();
        new["properties"]["added"] = schema(rng, 1, true);
        assert!(diff(&old, &new).iter().all(|change| !change.breaking), "{old} to {new}");
        assert!(refuses_callers(&old, &new).is_empty(), "{old} to {new}");

        mutate(&mut new, rng);
        let (changes, message) = (diff(&old, &new), example(&new, seed));
        if changes.iter().all(|change| !change.breaking) && jsonschema::is_valid(&new, &message) {
            let added = changes.iter().filter(|change| change.kind == ChangeKind::Added);
            let known = added.fold(message, |message, change| without(&message, &change.field));
            assert!(jsonschema::is_valid(&old, &known), "{old} to {new} lets {known} through");
        }
    }
}
