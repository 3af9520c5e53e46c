//! Reads what databases, lakes and applications say about a change, and gives it one shape.
//!
//! - Values keep their text: no id or decimal passes through a float.
//! - Absent, null and unknown are three things. An old value that is unknown is left out of `old_values`.
//! - No error quotes the payload, because errors are logged.

mod canal;
mod debezium;
mod decimal;
mod iceberg;
mod json;
mod key;
mod model;
mod native;
mod nessie;
mod row;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::json::Object;
pub use self::{
    json::{canonical, same_value},
    key::is_part_of_id,
    model::{ChangeEvent, ChangeType, Half, MEMBERS, Properties, Side},
};

/// What a topic's payloads are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Any JSON, not read as a change.
    #[default]
    Json,
    /// Waybill's own change event.
    Change,
    /// Debezium's JSON, with or without its schema.
    Debezium,
    /// Canal's JSON, as Canal or Flink CDC writes it.
    Canal,
    /// Rows of an Iceberg changelog view.
    Iceberg,
    /// Nessie's events, of which merges are read.
    Nessie,
}

/// Reads the rows of a relation table as edges.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EdgeSpec {
    /// The `edge_type` of the events.
    #[serde(rename = "type")]
    pub kind: String,
    /// The column that holds where the edge starts.
    pub from: String,
    /// The column that holds where the edge ends.
    pub to: String,
}

/// What is known about a record besides its payload.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub topic: &'a str,
    pub key: Option<&'a [u8]>,
    /// Stands in when the message has no time of its own.
    pub received: Timestamp,
    pub edge: Option<&'a EdgeSpec>,
    /// The column that identifies a row when the record has no key.
    pub id_field: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChangeError {
    #[error("the payload is not JSON (line {line}, column {column})")]
    NotJson { line: usize, column: usize },
    #[error("the payload is not a JSON object")]
    NotAnObject,
    #[error("a value is nested more than {} deep", json::DEPTH_MAX)]
    TooDeep,
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error("`{member}` must be {expected}")]
    Invalid { member: &'static str, expected: &'static str },
    #[error("a decimal column does not hold what the message's schema says")]
    BadDecimal,
    #[error("nothing identifies the row: give the record a key, or name the id column in the topic's `key.field`")]
    NoIdentity,
    #[error("the row has no column `{0}`, which the topic's `edge` names")]
    NoEdgeColumn(String),
}

/// The changes that one record reports.
///
/// Tombstones, heartbeats and other bookkeeping report none, and neither does [`Format::Json`].
pub fn decode(format: Format, payload: &[u8], origin: &Origin) -> Result<Vec<ChangeEvent>, ChangeError> {
    let decode_message = match format {
        Format::Json => return Ok(Vec::new()),
        Format::Change => native::decode,
        Format::Debezium => debezium::decode,
        Format::Canal => canal::decode,
        Format::Iceberg => iceberg::decode,
        Format::Nessie => nessie::decode,
    };
    match payload.trim_ascii() {
        b"" | b"null" => Ok(Vec::new()),
        _ => decode_message(&Object::parse(payload)?, origin),
    }
}

/// Drops the schema id that Confluent's serialisers put first. No JSON text starts with either marker byte.
pub fn without_confluent_prefix(bytes: &[u8]) -> &[u8] {
    let prefix_bytes = match bytes.first() {
        Some(0) => 1 + 4,
        Some(1) => 1 + 16,
        _ => 0,
    };
    // A prefix with nothing behind it is damage, and must not pass for a tombstone.
    bytes.get(prefix_bytes..).filter(|data| !data.is_empty()).unwrap_or(bytes)
}
