//! A topic's partitions, replicas, retention and settings as a channel's Kafka binding, and back.

use serde_json::{Value, json};

use super::{items, members, present};
use crate::config::Span;

pub(super) const VERSION: &str = "0.5.0";
const RETENTION: &str = "retention.ms";
const CLEANUP: &str = "cleanup.policy";
/// The binding's other numeric settings, each with the least value that it allows.
const NUMERIC_SETTINGS: [(&str, i64); 3] =
    [("retention.bytes", -1), ("delete.retention.ms", 0), ("max.message.bytes", 0)];

/// `null` for a topic that is not on Kafka.
pub(super) fn of_topic(topic: &Value) -> Value {
    if topic["storage"] == "local" {
        return Value::Null;
    }
    let config = &topic["config"];
    let policies = config[CLEANUP].as_str().map(|list| list.split(',').map(str::trim).collect::<Vec<_>>());
    let retention = match topic["retention"].as_str() {
        Some("forever") => Some(-1),
        Some(text) => humantime::parse_duration(text).ok().and_then(|time| i64::try_from(time.as_millis()).ok()),
        None => integer(&config[RETENTION]),
    };
    let numbers = NUMERIC_SETTINGS.map(|(name, least)| (name, json!(integer(&config[name]).filter(|it| *it >= least))));
    present([
        ("topic", topic["name"].clone()),
        ("partitions", positive(&topic["partitions"])),
        ("replicas", positive(&topic["replication"])),
        (
            "topicConfiguration",
            present([(CLEANUP, json!(policies)), (RETENTION, json!(retention))].into_iter().chain(numbers)),
        ),
        ("bindingVersion", json!(VERSION)),
    ])
}

/// The members of a topic that a binding gives, `null` where it does not.
pub(super) fn to_topic(binding: &Value) -> [(&'static str, Value); 4] {
    let settings = &binding["topicConfiguration"];
    let config = members(settings).filter(|(name, _)| *name != RETENTION && !name.starts_with("x-"));
    [
        ("partitions", positive(&binding["partitions"])),
        ("replication", positive(&binding["replicas"])),
        ("retention", json!(integer(&settings[RETENTION]).map(retention_text))),
        ("config", present(config.map(|(name, value)| (name.as_str(), json!(setting_text(value)))))),
    ]
}

fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn positive(value: &Value) -> Value {
    json!(integer(value).filter(|count| *count > 0))
}

fn retention_text(milliseconds: i64) -> String {
    u64::try_from(milliseconds).map_or(Span::FOREVER, Span::millis).to_string()
}

fn setting_text(value: &Value) -> Option<String> {
    match value {
        Value::Null | Value::Object(_) => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(_) => Some(items(value).filter_map(setting_text).collect::<Vec<_>>().join(",")),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
    }
}
