//! A catalog that was written elsewhere, and OpenLineage's own schemas.

use std::fs;

use serde_json::{Value, json};

use crate::{
    assert_says, names,
    support::{Node, public_sets, repository},
};

fn with_the_example() -> (Node, String) {
    let (node, folder) = (Node::serving("", ""), public_sets().join("../examples/lineage").display().to_string());
    assert_eq!(node.cli(&["apply", &folder]).succeeded().stderr, "");
    (node, folder)
}

#[test]
#[ignore = "needs the public test sets"]
fn the_example_loads_as_it_is_and_answers_who_reads_what() {
    let (node, folder) = with_the_example();
    let graph = node.get("/api/v1/lineage/graph").expect(200);
    let producers: Value = graph["topics"].as_array().unwrap().iter().map(|topic| topic["producers"].clone()).collect();
    assert_eq!(producers, json!([["InventoryService"], ["OrderService"], ["PaymentService"]]));
    assert_eq!(node.status()["catalog"]["consumers"], 8);
    assert_eq!(graph["edges"].as_array().unwrap().iter().filter(|edge| edge["source"] == "declared").count(), 23);
    for source in [&[][..], &["--catalog", &folder]] {
        let ask = |question: &[&str]| node.cli(&[question, source, &["--json"]].concat()).succeeded().json();
        assert_eq!(names(&ask(&["impact", "orderId"])["readers"]).len(), 5);
        assert_eq!(names(&ask(&["impact", "--topic", "orders"])["readers"]).len(), 3);
        let amount = ask(&["impact", "amount", "--topic", "orders"]);
        assert_eq!(names(&amount["readers"]), ["OrderAnalytics"]);
        assert_eq!(amount["unaffected"], json!(["FulfillmentEngine", "OrderNotifier"]));
        let uses = ask(&["fields", "OrderAnalytics"])["fields"].take();
        let alone = uses.as_array().unwrap().iter().filter(|used| used["also_read_by"] == json!([]));
        assert_eq!(Vec::from_iter(alone.map(|used| &used["field"])), ["amount", "timestamp"]);
    }
}

#[test]
#[ignore = "needs the public test sets"]
fn the_examples_amount_cannot_go_and_its_coupon_can() {
    let (node, folder) = with_the_example();
    let events = fs::read_to_string(format!("{folder}/events.yaml")).unwrap();
    node.write("events.yaml", &events.replacen("      - {name: amount, type: int, required: true}\n", "", 1));
    let readers = format!("{folder}/lineage.yaml");
    for command in [
        &["plan", "events.yaml"][..],
        &["apply", "events.yaml"],
        &["check", "events.yaml", &readers, "--against", &folder],
    ] {
        let refused = node.cli(command).failed().stderr;
        assert_says(&refused, &["events.yaml:2", "`amount`", "OrderAnalytics"]);
        assert!(!refused.contains("OrderNotifier") && !refused.contains("Payment"), "{refused}");
    }
    node.write("events.yaml", &events.replace("couponCode", "regionCode"));
    assert_says(
        &node.cli(&["apply", "events.yaml"]).succeeded().stdout,
        &["couponCode", "regionCode", "Nobody need be told"],
    );
}

#[test]
#[ignore = "needs the public test sets"]
fn the_export_fits_openlineages_schemas() {
    let read = |name: &str| {
        serde_json::from_slice::<Value>(&fs::read(public_sets().join("openlineage").join(name)).unwrap()).unwrap()
    };
    let core = read("OpenLineage.json");
    let validator = |mut schema: Value| {
        // The core schema goes inside, where its `$id` is found without fetching it.
        schema["$defs"]["core"] = core.clone();
        jsonschema::options().should_validate_formats(true).build(&schema).unwrap()
    };
    let event = validator(json!({"$ref": core["$id"]}));
    let facets =
        ["ColumnLineageDatasetFacet", "SchemaDatasetFacet"].map(|name| validator(read(&format!("facets/{name}.json"))));

    let (node, _) = with_the_example();
    node.cli(&["apply", repository().join("examples/shop").to_str().unwrap()]).succeeded();
    node.apply("consumers: [{name: Totals, subscriptions: [{topic: orders, fields: [amount]}], produces: {topic: totals, fields: {sum: amount}}}]").expect(200);
    let events = node.cli(&["export", "openlineage"]).succeeded().json();
    for job in events.as_array().unwrap() {
        event.validate(job).unwrap();
        for dataset in ["inputs", "outputs"].iter().flat_map(|side| job[side].as_array().unwrap()) {
            facets.iter().for_each(|facet| facet.validate(&dataset["facets"]).unwrap());
        }
    }
    let totals = events.as_array().unwrap().iter().find(|job| job["job"]["name"] == "consumer.Totals").unwrap();
    let input = &totals["outputs"][1]["facets"]["columnLineage"]["fields"]["sum"]["inputFields"][0];
    assert_eq!((&input["name"], &input["field"]), (&json!("orders"), &json!("amount")));
}
