//! Other people's test cases, sent over HTTP.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    CATALOG, ORDERS, send,
    support::{Node, public_sets},
};

fn text(path: &str) -> String {
    std::fs::read_to_string(public_sets().join(path)).unwrap()
}

pub fn cases(path: &str) -> Vec<Value> {
    serde_json::from_str(&text(path)).unwrap()
}

/// A rule that holds when `rule` gives `expected`. JSON Logic cannot compare lists, so their length and text stand in.
fn gives(rule: &Value, expected: &Value) -> Value {
    fn as_text(value: &Value) -> String {
        match value {
            Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
            Value::Object(_) => "[object Object]".into(),
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        }
    }
    let has_text = json!({"===": [{"cat": [rule]}, as_text(expected)]});
    match expected {
        Value::Array(items) => {
            json!({"and": [has_text, {"===": [{"reduce": [rule, {"+": [{"var": "accumulator"}, 1]}, 0]}, items.len()]}]})
        }
        Value::Object(_) => has_text,
        scalar => json!({"===": [rule, scalar]}),
    }
}

#[test]
#[ignore = "needs the public test sets"]
fn every_classic_json_logic_case_gives_its_answer_as_a_routes_condition() {
    let cases: Vec<_> = cases("jsonlogic-classic/tests.json").into_iter().filter(Value::is_array).collect();
    assert_eq!(cases.len(), 277);
    let node = Node::serving("", CATALOG);
    for case in cases {
        // `some` makes the case's data all that its rule sees.
        let route = |context: &str, when: Value| {
            let when = json!({"some": [{"var": "payload.data"}, when]});
            json!({"name": context, "owner": "o", "context": context, "topic": ORDERS, "when": when})
        };
        let holds = gives(&case[0], &case[2]);
        let applied =
            node.apply(&json!({"routes": [route("no", json!({"!": [holds]})), route("yes", holds)]}).to_string());
        if case[0].get("log").is_some() {
            assert!(applied.status == 422 && applied.text.contains("`log`"), "{case}");
            continue;
        }
        let event = json!({"orderId": "a", "data": [case[1]]});
        assert_eq!(
            (applied.status, node.post("/in/yes", &event).status, node.post("/in/no", &event).status),
            (200, 202, 422),
            "{case}"
        );
    }
}

#[test]
#[ignore = "needs the public test sets"]
fn github_webhooks_are_routed_by_header_and_checked_against_their_own_schemas() {
    let manifest = cases("github-webhooks/manifest.json");
    assert_eq!(manifest.len(), 150);
    let name = |case: &Value| {
        let schema = case["bundled"].as_str().unwrap().trim_start_matches("bundled/").trim_end_matches(".schema.json");
        format!("github.in.{}", schema.replace('.', "-").replace('/', "."))
    };
    let kinds: BTreeMap<_, _> = manifest.iter().map(|case| (name(case), case)).collect();
    let topics = kinds.iter().map(|(name, case)| {
        let file = public_sets().join("github-webhooks").join(case["bundled"].as_str().unwrap());
        json!({"name": name, "owner": "o", "retention": "1d", "envelope": "none", "schema_file": file})
    });
    let routes = kinds.iter().map(|(name, case)| {
        let event = json!({"==": [{"var": "headers.x-github-event"}, case["event"]]});
        let action = case["action"].as_str().map(|action| json!({"==": [{"var": "payload.action"}, action]}));
        let when = json!({"and": [event, action.unwrap_or(true.into())]});
        json!({"name": name, "owner": "o", "context": "/github", "when": when, "topic": name})
    });
    let node = Node::serving("", "");
    node.write(
        "github.json",
        &json!({"topics": topics.collect::<Value>(), "routes": routes.collect::<Value>()}).to_string(),
    );
    assert_eq!(node.cli(&["apply", "github.json"]).succeeded().stderr, "");
    for case in &manifest {
        let payload = text(&format!("github-webhooks/{}", case["payload"].as_str().unwrap()));
        let header = [("X-GitHub-Event", case["event"].as_str().unwrap())];
        send(&node, "/in/github", &header, payload.clone()).expect(202);
        assert!(node.get(&format!("/api/v1/topics/{}/records", name(case))).text.contains(payload.trim()), "{case}");
        let mut broken: Value = serde_json::from_str(&payload).unwrap();
        broken["sender"] = 7.into();
        assert_eq!(send(&node, "/in/github", &header, broken.to_string()).expect(422)["code"], "contract_broken");
    }
}

#[test]
#[ignore = "needs the public test sets"]
fn a_valid_traceparent_is_continued_and_any_other_starts_a_new_trace() {
    let (node, cases) = (Node::serving("", CATALOG), cases("w3c-traceparent/cases.json"));
    assert_eq!(cases.len(), 38);
    let shape = regex::Regex::new("^00-([0-9a-f]{32})-[0-9a-f]{16}-0[0-3]$").unwrap();
    for case in cases {
        let headers = case["headers"].as_array().unwrap().iter();
        let headers: Vec<_> = headers.map(|pair| (pair[0].as_str().unwrap(), pair[1].as_str().unwrap())).collect();
        send(&node, "/in/orders", &headers, r#"{"orderId":"a"}"#).expect(202);
        let record = node.records(ORDERS).pop().unwrap();
        assert_eq!(record["headers"]["traceparent"], record["value"]["traceparent"]);
        let trace = &shape.captures(record["headers"]["traceparent"].as_str().unwrap()).unwrap()[1];
        match case["valid"] == true {
            true => assert_eq!(case["trace_id"], trace, "{case}"),
            false => assert!(!case["headers"].to_string().contains(trace), "{case}"),
        }
    }
}
