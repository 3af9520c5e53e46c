use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Allow, Scalar, is_default};
use crate::{
    config::{OneOrMany, Span},
    event::{
        FieldPath,
        change::{EdgeSpec, Format},
        envelope::Envelope,
    },
};

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TopicSpec {
    #[serde_with(skip_apply)]
    pub name: String,
    pub purpose: Option<String>,
    pub owner: Option<String>,
    pub domain: Option<String>,
    pub source: Option<String>,
    pub target: Option<String>,
    pub producers: OneOrMany<String>,
    /// JSON Schema of the payload, or of the entity's properties on a topic of changes.
    pub schema: Option<Arc<Value>>,
    /// A file that holds the schema, relative to this one.
    pub schema_file: Option<PathBuf>,
    pub key: Option<KeySpec>,
    /// JSON Logic that gives the partition's number.
    pub partition_by: Option<Value>,
    pub partitions: Option<u32>,
    pub replication: Option<u16>,
    /// Kafka's own topic settings.
    pub config: BTreeMap<String, Scalar>,
    pub retention: Option<Span>,
    pub classification: Classification,
    pub sensitive: OneOrMany<FieldPath>,
    pub retry_topic: Option<String>,
    pub dlt_topic: Option<String>,
    /// Made by others: any legal name, never created or altered.
    pub existing: bool,
    pub storage: Option<Storage>,
    pub envelope: Option<Envelope>,
    pub ack: Ack,
    pub delivery: Guarantee,
    pub format: Format,
    /// Reads a relation table's rows as edges.
    pub edge: Option<EdgeSpec>,
    pub dedup_window: Option<Span>,
    /// Keeps each entity's last state, to fill in what the source leaves out.
    pub remember: bool,
    pub allow: OneOrMany<Allow>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeySpec {
    pub field: Option<FieldPath>,
    /// `consumerId`, `headers.NAME`, `params.NAME` or `query.NAME`.
    pub from: Option<String>,
    pub hash: bool,
    pub rationale: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Classification {
    Public,
    #[default]
    Internal,
    Confidential,
    Restricted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    Kafka,
    Local,
    Both,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ack {
    #[default]
    Published,
    Queued,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Guarantee {
    #[default]
    #[serde(rename = "at_least_once")]
    AtLeastOnce,
    #[serde(rename = "at_most_once")]
    AtMostOnce,
    #[serde(rename = "exactly_once")]
    Exactly,
}

/// A short way to give a topic's schema.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventSpec {
    #[serde_with(skip_apply)]
    pub name: String,
    #[serde_with(skip_apply)]
    pub topic: String,
    pub producer: Option<String>,
    pub fields: Vec<EventField>,
    pub allow: OneOrMany<Allow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventField {
    pub name: FieldPath,
    #[serde(rename = "type")]
    pub kind: FieldType,
    #[serde(default, skip_serializing_if = "is_default")]
    pub required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FieldType {
    String,
    Int,
    Integer,
    Long,
    Number,
    Float,
    Double,
    Decimal,
    Bool,
    Boolean,
    Array,
    Object,
}

impl FieldType {
    pub fn in_json_schema(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Int | Self::Integer | Self::Long => "integer",
            Self::Number | Self::Float | Self::Double | Self::Decimal => "number",
            Self::Bool | Self::Boolean => "boolean",
            Self::Array => "array",
            Self::Object => "object",
        }
    }
}

impl TopicSpec {
    /// What a draft needs to be ready. Routes and subscriptions may use only ready topics.
    pub fn lacking(&self) -> Vec<&'static str> {
        let has_owner = self.owner.as_ref().is_some_and(|owner| !owner.trim().is_empty());
        let parts = [("owner", has_owner), ("schema", self.schema.is_some()), ("retention", self.retention.is_some())];
        parts.into_iter().filter(|(_, is_there)| !is_there).map(|(part, _)| part).collect()
    }
}
