use serde_json::{Value, json};

use super::*;

fn catalog() -> Value {
    let tree = json!({
        "type": "object", "required": ["id"],
        "properties": {"id": {"$ref": "#/$defs/id"}, "enum": {"$ref": "#"}, "note": {"const": {"$ref": "#/data"}}},
        "$defs": {"id": {"type": "string"}},
    });
    let with_ids = json!({
        "$id": "https://shop.example/stock.json",
        "properties": {"id": {"$ref": "#code"}, "bin": {"$ref": "bin.json"}},
        "$defs": {
            "a code": {"$anchor": "code", "type": "string"},
            "bin": {"$id": "bin.json", "allOf": [{"$ref": "#/$defs/n"}], "$defs": {"n": {"type": "integer"}}},
        },
    });
    json!({
        "topics": [
            {
                "name": "shop.orders", "purpose": "Orders", "owner": "checkout", "producers": ["Order Service"],
                "schema": tree, "key": {"field": "id"}, "partitions": 3, "replication": 2, "retention": "7d",
                "config": {"cleanup.policy": "compact, delete", "max.message.bytes": "1000", "segment.ms": "1"},
                "sensitive": ["note"], "ack": "queued",
            },
            {"name": "legacy", "existing": true, "schema": with_ids, "retention": "forever"},
            {"name": "cloud", "envelope": "cloudevents", "schema": tree, "storage": "local"},
            {"name": "bare", "envelope": "none", "schema": {"$ref": "#/$defs/a", "$defs": {"a": {"type": "array"}}}},
            {"name": "changes", "format": "change", "envelope": "none", "schema": tree},
            {"name": "rows", "format": "debezium", "existing": true, "schema": tree},
            {"name": "anything", "schema": {}},
            {"name": "draft"},
        ],
        "routes": [{"name": "r", "topic": "shop.orders", "callback": {"secret": "hunter2"}}],
        "consumers": [{"name": "billing", "owner": "finance", "subscriptions": [
            {"topic": "shop.orders", "fields": ["id"]}, {"topic": "unknown", "fields": ["id"]},
        ]}],
    })
}

/// Validates with the whole document as the root, as a reader of it would.
fn fits(document: &Value, channel: &str, record: Value) -> bool {
    let mut root = document.clone();
    root["$ref"] = json!(format!("#/channels/{channel}/messages/event/payload"));
    jsonschema::is_valid(&root, &record)
}

fn foreign(channels: Value, schemas: Value) -> Imported {
    let info = json!({"contact": {"name": "Team"}});
    import(&json!({"asyncapi": "3.1.0", "info": info, "channels": channels, "components": {"schemas": schemas}}))
        .unwrap()
}

fn is_noted(imported: &Imported, text: &str) -> bool {
    imported.notes.iter().any(|note| note.contains(text))
}

#[test]
fn a_message_describes_what_is_on_the_topic() {
    let document = export(&catalog(), None);
    let enveloped = |payload: Value| {
        json!({
            "consumerId": "c", "externalRequestId": "r", "traceparent": "t", "idempotencyKey": "k",
            "occurredAt": "2026-07-12T14:30:00+03:00", "payload": payload,
        })
    };
    assert!(fits(
        &document,
        "shop.orders",
        enveloped(json!({"id": "a", "enum": {"id": "b"}, "note": {"$ref": "#/data"}}))
    ));
    assert!(!fits(&document, "shop.orders", enveloped(json!({"id": "a", "enum": {"id": 1}}))));
    assert!(!fits(&document, "shop.orders", json!({"id": "a"})));
    assert!(fits(&document, "legacy", json!({"id": "a", "bin": 1})));
    assert!(!fits(&document, "legacy", json!({"id": 1})) && !fits(&document, "legacy", json!({"bin": "a"})));
    let cloud = |id: Value| json!({"specversion": "1.0", "id": "1", "source": "s", "type": "t", "data": {"id": id}});
    assert!(fits(&document, "cloud", cloud(json!("a"))) && !fits(&document, "cloud", cloud(json!(1))));
    assert!(fits(&document, "bare", json!([])) && !fits(&document, "bare", json!({})));
    assert!(fits(&document, "changes", json!({"type": "ENTITY_UPDATED", "entity_properties": {"id": "a"}})));
}

#[test]
fn an_export_has_bindings_servers_and_operations_but_no_secrets() {
    let document = export(&catalog(), Some("a:9092, SSL://b:9093"));
    let settings =
        json!({"cleanup.policy": ["compact", "delete"], "max.message.bytes": 1000, "retention.ms": 604800000});
    assert_eq!(
        document["channels"]["shop.orders"]["bindings"]["kafka"],
        json!({"topic": "shop.orders", "partitions": 3, "replicas": 2, "topicConfiguration": settings, "bindingVersion": "0.5.0"})
    );
    assert_eq!(document["servers"]["kafka-2"]["host"], "b:9093");
    assert_eq!(document["operations"].as_object().unwrap().len(), 2);
    assert_eq!(document["operations"]["Order-Service.send.shop.orders"]["action"], "send");
    assert_eq!(document["operations"]["billing.receive.shop.orders"]["x-waybill"]["fields"], json!(["id"]));
    assert!(!document.to_string().contains("hunter2"));
}

#[test]
fn importing_an_export_gives_the_same_topics() {
    let imported = import(&export(&catalog(), None)).unwrap();
    assert_eq!(imported.catalog["topics"], catalog()["topics"]);
    assert_eq!(imported.notes, [""; 0]);
}

#[test]
fn an_edit_to_an_export_is_taken_or_noted() {
    let mut document = export(&catalog(), None);
    document["components"]["schemas"]["legacy"] = json!({"type": "string"});
    document["channels"]["shop.orders"]["bindings"]["kafka"]["partitions"] = json!(9);
    let imported = import(&document).unwrap();
    assert_eq!(imported.catalog["topics"][1]["schema"], json!({"type": "string"}));
    assert!(is_noted(&imported, "channel shop.orders: its address or binding differs"));
}

#[test]
fn several_recursive_messages_become_one_schema_that_stands_alone() {
    let node = json!({"$ref": "#/components/schemas/node"});
    let imported = foreign(
        json!({
            "a": {"address": "t", "messages": {"tree": {"payload": node}}},
            "b": {"address": "t", "messages": {"text": {"payload": {"type": "string"}}}},
        }),
        json!({"node": {"type": "object", "properties": {
            "next": node, "far": {"$ref": "other.yaml#/far"}, "loop": {"$ref": "#/components/schemas/node/properties/loop"},
        }}}),
    );
    let [topic] = imported.catalog["topics"].as_array().unwrap().as_slice() else { panic!("{imported:?}") };
    let accepts = |payload: Value| jsonschema::is_valid(&topic["schema"], &payload);
    assert!(accepts(json!({"next": {"next": {"far": 1, "loop": 1}}})) && accepts(json!("text")));
    assert!(!accepts(json!({"next": {"next": 1}})));
    assert!(is_noted(&imported, "`other.yaml#/far` is outside the document") && is_noted(&imported, "leads nowhere"));
}

#[test]
fn a_foreign_channel_is_adopted_under_a_legal_name() {
    let settings = json!({"retention.ms": 90000, "cleanup.policy": ["compact", "delete"]});
    let imported = foreign(
        json!({
            "a": {
                "address": "user/{env}/{id}", "parameters": {"env": {"default": "prod"}},
                "bindings": {"kafka": {"partitions": 4, "replicas": 2, "topicConfiguration": settings}},
                "messages": {"m": {"payload": {"schemaFormat": "application/vnd.apache.avro", "schema": {}}}},
            },
            "b": {"address": "USER prod id"},
            "c": {"address": null},
        }),
        json!({}),
    );
    assert_eq!(
        imported.catalog["topics"],
        json!([
            {
                "name": "user-prod-id", "existing": true, "owner": "Team", "partitions": 4, "replication": 2,
                "retention": "90s", "config": {"cleanup.policy": "compact,delete"},
            },
            {"name": "USER-prod-id-2", "existing": true, "owner": "Team"},
            {"name": "c", "existing": true, "owner": "Team"},
        ])
    );
    for text in ["`{id}`", "avro` is not JSON Schema", "no address", "draft until it has: schema, retention"] {
        assert!(is_noted(&imported, text), "{text}");
    }
}

#[test]
fn other_versions_and_other_documents_are_refused() {
    let refusal = |document: Value| import(&document).unwrap_err();
    assert_eq!(refusal(json!({"asyncapi": "2.6.0"})), ImportError::UnsupportedVersion("2.6.0".into()));
    assert_eq!(refusal(json!({"openapi": "3.0.0"})), ImportError::NotAsyncApi);
    assert_eq!(refusal(json!({"asyncapi": "3.0.0", "channels": []})), ImportError::BadChannels);
}

fn public_file(path: &str) -> String {
    std::fs::read_to_string(crate::public_sets().join("asyncapi").join(path)).unwrap()
}

fn assert_valid(document: &Value) {
    let specification: Value = serde_json::from_str(&public_file("schemas/3.0.0-without-id.json")).unwrap();
    let validator = jsonschema::validator_for(&specification).unwrap();
    let faults: Vec<_> = validator.iter_errors(document).map(|error| error.instance_path().to_string()).collect();
    assert_eq!(faults, [""; 0]);
}

#[test]
#[ignore = "reads the public test sets"]
fn an_export_fits_the_specifications_schema() {
    assert_valid(&export(&catalog(), Some("a:9092,b:9092")));
    assert_valid(&export(&json!({}), None));
}

#[test]
#[ignore = "reads the public test sets"]
fn the_specifications_examples_import() {
    let example =
        |path: String| import(&serde_saphyr::from_str(&public_file(&format!("examples/{path}.yml"))).unwrap());
    for version in ["3.0.0", "3.1.0"] {
        for name in ["kafka", "operation-security"] {
            let catalog = example(format!("{version}/streetlights-{name}-asyncapi")).unwrap().catalog;
            assert_eq!(items(&catalog["topics"]).count(), 4);
            let name = "smartylighting.streetlights.1.0.event.streetlightId.lighting.measured";
            let schema = &items(&catalog["topics"]).find(|topic| topic["name"] == name).unwrap()["schema"];
            assert!(jsonschema::is_valid(schema, &json!({"lumens": 3, "sentAt": "2026-07-12T11:30:00Z"})));
            assert!(!jsonschema::is_valid(schema, &json!({"sentAt": 1})));
            assert_valid(&export(&catalog, None));
        }
        let adeo = example(format!("{version}/adeo-kafka-request-reply-asyncapi")).unwrap();
        let [request, _] = adeo.catalog["topics"].as_array().unwrap().as_slice() else { panic!("{adeo:?}") };
        assert_eq!(request["name"], "adeo-env-case-study-COSTING-REQUEST-V1");
        assert_eq!(request["retention"], if version == "3.0.0" { "7d" } else { "1000m" });
        assert!(request["partitions"] == 3 && is_noted(&adeo, "is not JSON Schema"));
    }
    assert!(matches!(example("2.6.0/streetlights-kafka".into()), Err(ImportError::UnsupportedVersion(_))));
}
