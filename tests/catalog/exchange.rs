//! Export and import.

use serde_json::{Value, json};

use crate::{
    assert_says, exported, revision,
    support::{Node, public_sets, repository},
};

/// Values that YAML would read as something else if they were written without quotes.
const AWKWARD: &str = r##"
topics:
  - name: plant.cdc.erp.parts
    owner: "no"
    purpose: "a: b # c\n  d "
    retention: forever
    format: debezium
    config: {cleanup.policy: compact, min.insync.replicas: 2}
    key: {field: id, hash: true}
    schema: {properties: {id: {enum: ["007", "1e3", "0x1F", "null", "~", "", "1_000", "<<", 1.5, 1.0, 9007199254740993, null]}, "<<": {}, "1": {}}}
  - {name: Legacy, existing: true}
events:
  - {name: Paid, topic: payments, producer: Till, fields: [{name: "lines[].sum", type: int, required: true}]}
subscriptions:
  - name: parts
    owner: o
    topic: plant.cdc.erp.parts
    debounce_seconds: 30
    filters: [{property_changes: {id: {from: null, to: "007"}}}]
    channels: [{webhook: {url: "https://example.com/hook", secret: s3cret}}, {slack: {url: "https://example.com/s3cret"}},
      {webhook: {url: "https://crm:s3cret@example.com/hook"}}]
"##;

fn serving_everything() -> Node {
    let node = Node::serving("", AWKWARD);
    node.cli(&["apply", repository().join("examples/shop").to_str().unwrap()]).succeeded();
    node
}

#[test]
fn applying_an_export_changes_nothing_and_it_shows_no_secret() {
    let node = serving_everything();
    for form in [&["export", "catalog"][..], &["export", "catalog", "--json"]] {
        let text = node.cli(form).succeeded().stdout;
        assert!(!text.contains("s3cret"));
        node.write("export.yaml", &text);
        assert_says(&node.cli(&["apply", "export.yaml"]).succeeded().stdout, &["No changes; 11 unchanged"]);
    }
    assert_eq!(revision(&node), 2);
}

#[test]
fn the_schema_for_editors_takes_a_catalog_and_marks_a_misspelt_member() {
    let node = serving_everything();
    let schema = jsonschema::validator_for(&node.cli(&["export", "schema"]).succeeded().json()).unwrap();
    schema.validate(&exported(&node)).unwrap();
    for written in [AWKWARD, "{$schema: waybill.json, x-team: checkout, topics: []}"] {
        schema.validate(&serde_saphyr::from_str::<Value>(written).unwrap()).unwrap();
    }
    assert!(!schema.is_valid(&json!({"topics": [{"name": "a", "ownr": "b"}]})));
    assert!(!schema.is_valid(&json!({"topcis": []})));
}

#[test]
fn topics_exported_as_asyncapi_import_on_another_node_as_they_were() {
    let (from, to) = (Node::serving("", crate::SHOP), Node::serving("", ""));
    to.write("api.yaml", &from.cli(&["export", "asyncapi"]).succeeded().stdout);
    to.cli(&["import", "asyncapi", "api.yaml", "--apply"]).succeeded();
    assert_eq!(exported(&to)["topics"], exported(&from)["topics"]);
}

#[test]
#[ignore = "needs the public test sets"]
fn the_specifications_documents_import_and_the_export_fits_its_schema() {
    let (node, folder) = (serving_everything(), public_sets().join("asyncapi"));
    let assert_valid = |node: &Node| {
        let document = node.cli(&["export", "asyncapi", "--json"]).succeeded().json();
        let schema =
            std::fs::read(folder.join(format!("schemas/{}-without-id.json", document["asyncapi"].as_str().unwrap())));
        jsonschema::validator_for(&serde_json::from_slice(&schema.unwrap()).unwrap())
            .unwrap()
            .validate(&document)
            .unwrap();
    };
    assert_valid(&node);
    let files = ["3.0.0", "3.1.0"].map(|version| std::fs::read_dir(folder.join("examples").join(version)).unwrap());
    let files: Vec<_> = files.into_iter().flatten().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 6);
    for file in files {
        let node = Node::serving("", "");
        node.write("imported.yaml", &node.cli(&["import", "asyncapi", file.to_str().unwrap()]).succeeded().stdout);
        node.cli(&["apply", "imported.yaml"]).succeeded();
        assert!(exported(&node)["topics"].as_array().unwrap().len() >= 2, "{file:?}");
        assert_valid(&node);
    }
    let old = folder.join("examples/2.6.0/streetlights-kafka.yml");
    assert_says(&node.cli(&["import", "asyncapi", old.to_str().unwrap()]).failed().stderr, &["2.6.0"]);
}
