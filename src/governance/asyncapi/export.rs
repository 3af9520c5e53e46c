//! Describes the catalog's topics as they are on the wire.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::{
    EXTENSION, Names, ORDER, ORIGINAL_SCHEMA, bindings, items, members, present,
    references::{embed, extract},
};

/// An AsyncAPI 3.0.0 document. `brokers` is Kafka's comma-separated bootstrap list.
///
/// Routes are left out: they describe HTTP, and may hold secrets.
pub fn export(catalog: &Value, brokers: Option<&str>) -> Value {
    let mut document = Document::default();
    for topic in items(&catalog["topics"]) {
        document.add_topic(topic);
    }
    for consumer in items(&catalog["consumers"]) {
        for subscription in items(&consumer["subscriptions"]) {
            let details = present([("owner", consumer["owner"].clone()), ("fields", subscription["fields"].clone())]);
            document.add_operation("receive", &consumer["name"], &subscription["topic"], details);
        }
    }
    present([
        ("asyncapi", json!("3.0.0")),
        ("info", json!({"title": "Waybill catalog", "version": "1.0.0"})),
        ("defaultContentType", json!("application/json")),
        ("servers", servers(brokers.unwrap_or_default())),
        ("channels", document.channels.into()),
        ("operations", document.operations.into()),
        ("components", present([("schemas", document.schemas.into())])),
        (ORDER, json!(document.order)),
    ])
}

pub(super) fn schema_home(channel_id: &str) -> String {
    format!("#/components/schemas/{channel_id}")
}

#[derive(Default)]
struct Document<'a> {
    channels: Map<String, Value>,
    operations: Map<String, Value>,
    schemas: Map<String, Value>,
    order: Vec<String>,
    channel_ids: Names,
    operation_ids: Names,
    channel_of_topic: HashMap<&'a str, String>,
}

impl<'a> Document<'a> {
    fn add_topic(&mut self, topic: &'a Value) {
        let Some(name) = topic["name"].as_str() else { return };
        let id = self.channel_ids.claim(name);
        let (mut content, mut original) = (json!({}), Value::Null);
        if let Some(schema) = topic.get("schema").filter(|schema| !schema.is_null()) {
            let home = schema_home(&id);
            let embedded = embed(schema, &home);
            if extract(&embedded, &home).as_ref() != Some(schema) {
                // As text, because tools follow a `$ref` wherever they find one.
                original = json!(schema.to_string());
            }
            self.schemas.insert(id.clone(), embedded);
            content = json!({"$ref": home});
        }
        let own = members(topic).filter(|(member, value)| *member != "schema" || value.is_null());
        let channel = present([
            ("address", json!(name)),
            ("description", topic["purpose"].clone()),
            ("messages", json!({"event": message(topic, content)})),
            ("bindings", present([("kafka", bindings::of_topic(topic))])),
            (EXTENSION, own.map(|(member, value)| (member.clone(), value.clone())).collect()),
            (ORIGINAL_SCHEMA, original),
        ]);
        self.channels.insert(id.clone(), channel);
        self.order.push(id.clone());
        self.channel_of_topic.insert(name, id);
        for producer in items(&topic["producers"]) {
            self.add_operation("send", producer, &topic["name"], Value::Null);
        }
    }

    fn add_operation(&mut self, action: &str, application: &Value, topic: &Value, details: Value) {
        let channel = topic.as_str().and_then(|topic| self.channel_of_topic.get(topic));
        let (Some(application), Some(channel)) = (application.as_str(), channel) else { return };
        let operation = present([
            ("action", json!(action)),
            ("title", json!(format!("{application} {action}s {channel}"))),
            ("channel", json!({"$ref": format!("#/channels/{channel}")})),
            ("messages", json!([{"$ref": format!("#/channels/{channel}/messages/event")}])),
            (EXTENSION, details),
        ]);
        self.operations.insert(self.operation_ids.claim(&format!("{application}.{action}.{channel}")), operation);
    }
}

fn servers(brokers: &str) -> Value {
    let mut ids = Names::default();
    let addresses = brokers.split(',').map(str::trim).filter(|address| !address.is_empty());
    let hosts = addresses.map(|address| address.split_once("://").map_or(address, |(_, host)| host));
    hosts.map(|host| (ids.claim("kafka"), json!({"host": host, "protocol": "kafka"}))).collect()
}

fn message(topic: &Value, content: Value) -> Value {
    let is_adopted = topic["existing"] == true;
    let payload = payload(topic["format"].as_str().unwrap_or("json"), content);
    let (content_type, value) = match topic["envelope"].as_str() {
        Some("cloudevents") => ("application/cloudevents+json", cloud_event(payload)),
        Some("none") => ("application/json", payload),
        None if is_adopted => ("application/json", payload),
        _ => ("application/json", standard_envelope(payload)),
    };
    let headers = json!({"type": "object", "properties": {
        "waybill-id": {"type": "string", "description": "The event's id. A repeat carries the same one."},
        "traceparent": {"type": "string", "description": "W3C trace context."},
    }});
    let key = json!({"kafka": {"key": {"type": "string"}, "bindingVersion": bindings::VERSION}});
    let mut message = present([
        ("contentType", json!(content_type)),
        ("headers", json!((!is_adopted).then_some(headers))),
        ("bindings", json!(topic["key"].is_object().then_some(key))),
    ]);
    message["payload"] = value;
    message
}

/// On a topic of changes the schema describes the entity, and the payload is the format's own.
fn payload(format: &str, content: Value) -> Value {
    let description = match format {
        "json" => return content,
        "change" => {
            return json!({"type": "object", "description": "A change event.", "properties": {
                "type": {"type": "string"},
                "entity_type": {"type": "string"},
                "entity_id": {"type": ["string", "number"]},
                "timestamp": {"type": ["string", "number"]},
                "entity_properties": content,
                "changed_properties": {"type": "array", "items": {"type": "string"}},
                "old_values": {"type": "object"},
                "new_values": {"type": "object"},
            }});
        }
        // These write rows in encodings of their own, such as numbers in strings, so the schema does not bind them.
        other => format!("A message in the {other} format, about the entity in x-entity-schema."),
    };
    json!({"type": "object", "description": description, "x-entity-schema": content})
}

fn standard_envelope(payload: Value) -> Value {
    json!({
        "type": "object",
        "required": ["consumerId", "externalRequestId", "traceparent", "idempotencyKey", "occurredAt", "payload"],
        "properties": {
            "consumerId": {"type": "string", "description": "Who sent the event."},
            "externalRequestId": {"type": "string", "description": "Names this attempt."},
            "traceparent": {"type": "string", "description": "W3C trace context."},
            "idempotencyKey": {"type": "string", "description": "Names the business request."},
            "occurredAt": {"type": "string", "format": "date-time"},
            "payload": payload,
        },
    })
}

fn cloud_event(payload: Value) -> Value {
    json!({
        "type": "object",
        "required": ["specversion", "id", "source", "type"],
        "properties": {
            "specversion": {"const": "1.0"},
            "id": {"type": "string"},
            "source": {"type": "string"},
            "type": {"type": "string"},
            "time": {"type": "string", "format": "date-time"},
            "data": payload,
        },
    })
}
