use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::diff;
use crate::{
    catalog::schema::{fields, lacks, unknown_fields},
    lineage::example::example,
};

/// Apicurio says that the updated schema allows more, and the change passes.
const PASS_GOING_FORWARD: &[&str] = &[
    // An added field: the name was forbidden, and is now declared.
    "Basic: false",
    // An added field, on a closed object.
    "Object: property added 2",
    // A string whose `const` is an array: neither schema allows anything.
    "Const",
    // Any string, or anything that is no string: both schemas allow everything.
    "Complex: anyOf 1",
];
/// Apicurio says that the original allows more, and going back to it passes.
const PASS_GOING_BACK: &[&str] = &[
    // As above, neither schema allows anything.
    "Const",
];
/// Apicurio says that the original allows nothing more, and going back to it is breaking.
const BREAK_GOING_BACK: &[&str] = &[
    // Going back removes a declared field, which its readers lose.
    "Basic: false",
    "Object: property added 1",
    "Object: property added 2",
    "Object: property added 3",
    // Apicurio reads `oneOf` as `anyOf`. The branches overlap, and only the original allows a string of 6 or of 1.
    "Complex: oneOf 1",
    "Complex: oneOf 3",
    // Going back removes a declared field.
    "Issue 4965-O1",
    "Issue 4965-O3",
];

fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn breaks(old: &Value, new: &Value) -> bool {
    diff(old, new).iter().any(|change| change.breaking)
}

/// Equal documents are not compared at all, so the copy gets a comment.
fn commented(schema: &Value) -> Value {
    let mut schema = schema.clone();
    schema.as_object_mut().map(|part| part.insert("$comment".into(), "a copy".into()));
    schema
}

#[test]
#[ignore = "reads the public test sets"]
fn apicurio_verdicts_hold_in_both_directions() {
    let cases = read(&crate::public_sets().join("schema-compat-apicurio/compatibility-test-data.json"));
    let cases = cases["tests"].as_array().unwrap();
    assert_eq!(cases.len(), 145);
    let mut found: [Vec<&str>; 4] = Default::default();
    for case in cases {
        let (id, original, updated) = (case["id"].as_str().unwrap(), &case["original"], &case["updated"]);
        assert!([original, updated].iter().all(|schema| diff(schema, &commented(schema)).is_empty()), "{id}");
        let expected = (case["compatibility"] != "both", case["compatibility"] == "none");
        let (forward, back) = (breaks(original, updated), breaks(updated, original));
        let surprises = [expected.0 && !forward, expected.1 && !back, !expected.0 && forward, !expected.1 && back];
        for (ids, surprise) in found.iter_mut().zip(surprises) {
            ids.extend(surprise.then_some(id));
        }
    }
    // Ids repeat, so lists are compared and not sets.
    let known = [PASS_GOING_FORWARD, PASS_GOING_BACK, &[], BREAK_GOING_BACK];
    assert_eq!(found, known);
}

fn github_schemas() -> Vec<Value> {
    let folder = |path: &Path| BTreeSet::from_iter(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
    let events = folder(&crate::public_sets().join("github-webhooks/bundled"));
    let schemas: Vec<_> = events.iter().flat_map(|event| folder(event)).map(|file| read(&file)).collect();
    assert!(schemas.len() > 100);
    schemas
}

#[test]
#[ignore = "reads the public test sets"]
fn github_schemas_equal_themselves_and_take_new_fields() {
    for schema in github_schemas() {
        assert_eq!(diff(&schema, &commented(&schema)), []);
        assert_eq!(
            diff(
                &schema,
                &json!({"allOf": [schema], "definitions": schema["definitions"], "$schema": schema["$schema"]})
            ),
            []
        );
        assert!(fields(&schema).iter().all(|field| !lacks(&schema, &field.path)));
        let mut extended = schema.clone();
        for definition in extended["definitions"].as_object_mut().into_iter().flat_map(|all| all.values_mut()) {
            if let Some(Value::Object(members)) = definition.get_mut("properties") {
                members.insert("brand_new".into(), json!({"type": "string"}));
            }
        }
        assert!(!breaks(&schema, &extended), "{}: {:?}", schema["title"], diff(&schema, &extended));
    }
}

#[test]
#[ignore = "reads the public test sets"]
fn different_github_schemas_diff_quickly() {
    let (schemas, mut times) = (github_schemas(), Vec::new());
    for distance in [1, 7, 50] {
        for (old, new) in schemas.iter().zip(schemas.iter().cycle().skip(distance)) {
            let start = Instant::now();
            let changes = diff(old, new);
            times.push(start.elapsed());
            assert!(changes.iter().any(|change| change.breaking), "{} to {}", old["title"], new["title"]);
            assert!(!changes.iter().any(|change| change.detail.contains("to compare")), "ran out of budget");
        }
    }
    times.sort();
    let (median, slowest) = (times[times.len() / 2], times[times.len() - 1]);
    println!("{} pairs: median {median:?}, slowest {slowest:?}", times.len());
    assert!(median < Duration::from_millis(250));
}

#[test]
#[ignore = "reads the public test sets"]
fn examples_of_github_schemas_are_valid() {
    let (schemas, mut valid) = (github_schemas(), 0);
    for (seed, schema) in (0..).zip(&schemas) {
        let message = example(schema, seed);
        assert_eq!(unknown_fields(schema, &message), [], "{}", schema["title"]);
        valid +=
            usize::from(jsonschema::options().should_validate_formats(true).build(schema).unwrap().is_valid(&message));
    }
    println!("{valid} of {} examples are valid", schemas.len());
    assert!(valid * 100 >= schemas.len() * 98);
}
