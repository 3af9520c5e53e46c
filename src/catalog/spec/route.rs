use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Allow, even_if_null, is_default};
use crate::config::{OneOrMany, Secret, Span};

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteSpec {
    #[serde_with(skip_apply)]
    pub name: String,
    pub description: Option<String>,
    pub owner: Option<String>,
    /// The path under `/in`, such as `/orders/v1/{region}`.
    #[serde_with(skip_apply)]
    pub context: String,
    /// `POST` when left out.
    pub method: Option<String>,
    pub priority: i64,
    /// JSON Logic.
    #[serde(deserialize_with = "even_if_null")]
    pub when: Option<Value>,
    #[serde_with(skip_apply)]
    pub topic: String,
    pub flow: Flow,
    pub reply_topic: Option<String>,
    /// How long `request_reply` waits.
    pub timeout: Option<Span>,
    pub callback: Option<CallbackSpec>,
    pub allow: OneOrMany<Allow>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    #[default]
    FireAndForget,
    RequestReply,
    Orchestration,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallbackSpec {
    /// The URL prefixes that a `callbackUrl` may have.
    pub allow: OneOrMany<String>,
    pub secret: Option<Secret>,
    pub timeout: Option<Span>,
}
