use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::{config::OneOrMany, event::FieldPath};

/// A program that reads topics on its own, and what it reads.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConsumerSpec {
    #[serde_with(skip_apply)]
    pub name: String,
    pub description: Option<String>,
    pub owner: Option<String>,
    /// Its Kafka consumer group, when that is not its name.
    pub group: Option<String>,
    pub subscriptions: Vec<Reading>,
    pub produces: OneOrMany<Output>,
    /// The share of mismatched fields past which it is stale.
    pub stale_threshold: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    pub topic: String,
    /// `["*"]` is all of them.
    pub fields: OneOrMany<FieldPath>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Output {
    pub topic: String,
    /// Each output field, and the input fields that it is made from: `amount`, or `orders.amount` with its topic.
    #[serde(default)]
    pub fields: BTreeMap<FieldPath, OneOrMany<String>>,
}

impl ConsumerSpec {
    /// The topics and fields that an input of `produces` means. A bare field means it on each topic that is read.
    pub fn inputs(&self, input: &str) -> Vec<(&str, FieldPath)> {
        let qualified = self.subscriptions.iter().filter_map(|reading| {
            Some((reading.topic.as_str(), input.strip_prefix(&reading.topic)?.strip_prefix(['.', ':'])?.parse().ok()?))
        });
        if let Some(found) = qualified.max_by_key(|(topic, _)| topic.len()) {
            return vec![found];
        }
        let Ok(field) = input.parse::<FieldPath>() else { return Vec::new() };
        let reads_it = |reading: &&Reading| reading.fields.iter().any(|read| read.overlaps(&field));
        self.subscriptions.iter().filter(reads_it).map(|reading| (reading.topic.as_str(), field.clone())).collect()
    }
}
