use super::{
    support::{produce, public_sets},
    *,
};

const STRUCTURED: [(&str, &str); 1] = [("content-type", "application/cloudevents+json")];
const BATCH: [(&str, &str); 1] = [("content-type", "application/cloudevents-batch+json")];

fn event(id: &str) -> Value {
    json!({"specversion": "1.0", "id": id, "source": "/till", "type": "order.placed", "time": "2026-07-12T11:30:00Z",
        "subject": "Café 1", "datacontenttype": "application/json", "data": {"n": 1}})
}

fn send(node: &Node, headers: &[(&str, &str)], body: impl ToString) -> Answer {
    post_with(node, &node.admin_token, headers, body)
}

/// `attributes` go in headers.
fn send_binary(node: &Node, attributes: &Value, body: &str) -> Answer {
    let header = |(name, value): (&String, &Value)| match (&**name, value.as_str().unwrap()) {
        ("datacontenttype", text) => ("content-type".to_owned(), text.to_owned()),
        (_, text) => (
            format!("ce-{name}"),
            percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string(),
        ),
    };
    let headers =
        Vec::from_iter(attributes.as_object().unwrap().iter().filter(|(name, _)| *name != "data").map(header));
    send(node, &Vec::from_iter(headers.iter().map(|(name, value)| (&**name, &**value))), body)
}

fn last(node: &Node) -> Value {
    node.records(TOPIC).pop().unwrap()
}

#[test]
fn binary_structured_and_batched_events_reach_a_cloudevents_topic_as_they_were() {
    let node = Node::serving("", &catalog("envelope: cloudevents", ""));
    send_binary(&node, &event("a"), r#"{"n":1}"#).expect(202);
    send(&node, &STRUCTURED, event("b")).expect(202);
    assert_eq!(send(&node, &BATCH, json!([event("c"), event("d")])).expect(202)["accepted"], 2);
    assert_eq!(send(&node, &BATCH, "[]").expect(202)["accepted"], 0);
    let values = Vec::from_iter(node.records(TOPIC).iter().map(|record| record["value"].clone()));
    assert_eq!(values, ["a", "b", "c", "d"].map(event));
    assert_eq!(last(&node)["headers"]["content-type"], STRUCTURED[0].1);
}

#[test]
fn an_event_without_data_is_given_none() {
    let (node, mut bare) = (Node::serving("", &catalog("envelope: cloudevents", "")), event("a"));
    bare.as_object_mut().unwrap().remove("data");
    bare["datacontenttype"] = "text/xml".into();
    send_binary(&node, &bare, "").expect(202);
    send(&node, &STRUCTURED, &bare).expect(202);
    assert_eq!(Vec::from_iter(node.records(TOPIC).iter().map(|record| &record["value"])), [&bare; 2]);
}

#[test]
fn plain_json_becomes_a_cloudevent_and_a_cloudevent_fits_the_other_envelopes() {
    let node = Node::serving("", &catalog("envelope: cloudevents", ""));
    let id = node.post(PATH, r#"{"n":1}"#).expect(202)["id"].take();
    let made = last(&node)["value"].take();
    assert_eq!(
        json!([made["specversion"], made["id"], made["source"], made["data"]]),
        json!(["1.0", id, "/admin", {"n": 1}])
    );

    let node = Node::serving("", &catalog("key: {field: n}", ""));
    let ids = ["a", "a", "b"].map(|id| send(&node, &STRUCTURED, event(id)).expect(202)["id"].take());
    assert!(ids[0] == ids[1] && ids[1] != ids[2], "a source and an id name one event");
    let envelope = last(&node)["value"].take();
    assert_eq!(json!([envelope["payload"], envelope["occurredAt"]]), json!([{"n": 1}, "2026-07-12T11:30:00Z"]));

    let node = Node::serving("", &catalog("envelope: none", ""));
    send(&node, &STRUCTURED, event("a")).expect(202);
    let record = last(&node);
    assert_eq!(
        json!([record["value"], record["headers"]["ce_id"], record["headers"]["ce_subject"]]),
        json!([{"n": 1}, "a", "Café 1"])
    );
}

#[test]
fn an_event_that_breaks_the_specification_is_refused_with_its_whole_batch() {
    let node = Node::serving("", &catalog("", ""));
    for (member, value) in [
        ("id", json!("")),
        ("source", Value::Null),
        ("specversion", json!("2.0")),
        ("time", json!("noon")),
        ("data_base64", json!("AA==")),
    ] {
        let mut bad = event("b");
        bad[member] = value;
        let problem = send(&node, &BATCH, json!([event("a"), bad])).expect(400);
        assert_eq!((&problem["code"], &problem["line"]), (&json!("bad_cloudevent"), &json!(2)), "{member}");
    }
    assert_eq!(node.records(TOPIC).len(), 0);
}

fn public(name: &str) -> String {
    std::fs::read_to_string(public_sets().join("cloudevents").join(name)).unwrap()
}

fn public_list(name: &str) -> Vec<Value> {
    serde_json::from_str(&public(name)).unwrap()
}

fn pairs(object: &Value) -> Vec<(&str, &str)> {
    object.as_object().unwrap().iter().map(|(name, value)| (&**name, value.as_str().unwrap())).collect()
}

#[test]
#[ignore = "needs the public test sets"]
fn the_public_examples_and_conformance_events_come_out_valid_and_unchanged() {
    let node = Node::serving("", &catalog("envelope: cloudevents", ""));
    let mut schema: Value = serde_json::from_str(&public("cloudevents.schema.json")).unwrap();
    schema.as_object_mut().unwrap().remove("$schema");
    // The examples have prose where their base64 would be.
    let validator = jsonschema::draft7::options().without_content_encoding_support("base64").build(&schema).unwrap();
    let mut count = 0;
    let mut check = |answer: Answer, mut expected: Value| {
        assert_eq!(answer.status, 202, "{expected}: {}", answer.text);
        let found = last(&node)["value"].take();
        expected.as_object_mut().unwrap().retain(|name, value| name == "data" || !value.is_null());
        assert_eq!(found, expected);
        assert!(validator.is_valid(&found), "{found}");
        count += 1;
    };
    for case in public_list("bindings.json").iter().filter(|case| case["transport"] == "http") {
        let mut expected = case["attributes"].clone();
        expected["data"] = case["data"].clone();
        check(send(&node, &pairs(&case["headers"]), case["body"].as_str().unwrap()), expected);
    }
    for example in public_list("spec-examples.json") {
        match (send(&node, &STRUCTURED, &example["event"]), example["schema_valid"] == true) {
            (answer, true) => check(answer, example["event"].clone()),
            (answer, false) => _ = answer.expect(400),
        }
    }
    for file in ["v1", "v1_minimum", "v03", "v03_minimum"] {
        let text = public(&format!("conformance/{file}.yaml"))
            .replace("specversion: 1.0", "specversion: '1.0'")
            .replace("specversion: 0.3", "specversion: '0.3'");
        for document in text.split("\n---\n") {
            let case: Value = serde_saphyr::from_str(document).unwrap();
            let (mut attributes, data) =
                (case["ContextAttributes"].as_object().unwrap().clone(), case["Data"].as_str().unwrap());
            let extensions = attributes.remove("Extensions").unwrap_or(json!({}));
            attributes.extend(extensions.as_object().unwrap().clone());
            let is_json = attributes.get("datacontenttype").is_none_or(|kind| kind.to_string().contains("json"));
            let mut event = Value::from(attributes);
            event["data"] = if is_json { serde_json::from_str(data).unwrap() } else { data.into() };
            let mut expected = event.clone();
            expected["specversion"] = "1.0".into();
            check(send_binary(&node, &event, data), expected.clone());
            check(send(&node, &STRUCTURED, &event), expected);
        }
    }
    node.post(PATH, "{}").expect(202);
    assert!(validator.is_valid(&last(&node)["value"]));
    eprintln!("{count} events were checked");
    assert!(count >= 40);
}

#[test]
#[ignore = "needs the public test sets"]
fn subscriptions_read_the_public_kafka_bindings() {
    for case in public_list("bindings.json").iter().filter(|case| case["transport"] == "kafka") {
        let kafka = mock_kafka();
        produce(&kafka.brokers(), TOPIC, [(None, &pairs(&case["headers"])[..], case["body"].as_str().unwrap())]);
        let node = Node::serving(&kafka.settings(), &catalog("envelope: cloudevents", ""));
        node.apply(&format!(
            "subscriptions: [{{name: all, owner: shop, topic: {TOPIC}, start: earliest, channels: [queue: all]}}]"
        ))
        .expect(200);
        let pulled = node.post("/api/v1/queues/all/pull", json!({"wait": "25s"})).expect(200);
        assert_eq!(pulled["messages"][0]["notification"]["events"][0]["payload"], case["data"], "{case}");
    }
}
