use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::{Allow, Channel, Scalar, even_if_null, is_default};
use crate::{
    config::{OneOrMany, Span},
    event::{FieldPath, change::ChangeType},
};

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubscriptionSpec {
    #[serde_with(skip_apply)]
    pub name: String,
    pub description: Option<String>,
    pub owner: Option<String>,
    /// Left out, it is every topic of changes.
    pub topic: OneOrMany<String>,
    pub start: Start,
    /// Any one is enough. Without filters, every event matches.
    pub filters: Vec<FilterSpec>,
    /// For the filters that have none of their own.
    pub resolve_when: Option<Value>,
    /// Deliver only these.
    pub fields: Option<OneOrMany<FieldPath>>,
    pub debounce: Option<Span>,
    pub debounce_seconds: Option<u32>,
    pub cooldown: Option<Span>,
    pub cooldown_minutes: Option<u32>,
    /// For channels that people read, with `{field}` filled in.
    pub message: Option<String>,
    pub channels: Vec<Channel>,
    pub allow: OneOrMany<Allow>,
}

impl SubscriptionSpec {
    pub fn forwards_to(&self) -> impl Iterator<Item = &String> {
        self.channels.iter().filter_map(|channel| if let Channel::Topic(name) = channel { Some(name) } else { None })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    #[default]
    Latest,
    Earliest,
}

/// All of its parts must hold.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilterSpec {
    pub event_type: OneOrMany<ChangeType>,
    pub entity_type: OneOrMany<String>,
    pub entity_id: OneOrMany<Scalar>,
    pub edge_type: OneOrMany<String>,
    pub metric_name: OneOrMany<String>,
    /// Each property has this value, or one of this list.
    pub property_filter: BTreeMap<FieldPath, Value>,
    pub property_changes: BTreeMap<FieldPath, Option<Transition>>,
    pub threshold: Option<Threshold>,
    /// JSON Logic.
    #[serde(deserialize_with = "even_if_null")]
    pub when: Option<Value>,
    pub resolve_when: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Transition {
    #[serde(default, deserialize_with = "even_if_null", skip_serializing_if = "is_default")]
    pub from: Option<Value>,
    #[serde(default, deserialize_with = "even_if_null", skip_serializing_if = "is_default")]
    pub to: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Threshold {
    /// A property to watch, in place of `metric_value`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub field: Option<FieldPath>,
    pub operator: Comparison,
    pub value: Number,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Comparison {
    #[serde(rename = ">")]
    Above,
    #[serde(rename = ">=")]
    AtLeast,
    #[serde(rename = "<")]
    Below,
    #[serde(rename = "<=")]
    AtMost,
    #[serde(rename = "==", alias = "=")]
    Equal,
    #[serde(rename = "!=")]
    Different,
}

impl Comparison {
    pub fn opposite(self) -> Self {
        match self {
            Self::Above => Self::AtMost,
            Self::AtLeast => Self::Below,
            Self::Below => Self::AtLeast,
            Self::AtMost => Self::Above,
            Self::Equal => Self::Different,
            Self::Different => Self::Equal,
        }
    }
}
