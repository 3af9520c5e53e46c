//! Debezium's JSON, from its own connectors or from Flink CDC.

use serde_json::value::RawValue;

use super::{
    ChangeError, ChangeEvent, Origin, Properties,
    decimal::Schema,
    json::{Object, is_null},
    row::{Step, Table},
};

/// What stands for a large column that did not change and was not sent, in each of the column types.
const PLACEHOLDERS: &[&str] = &[
    r#""__debezium_unavailable_value""#,
    r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#,
    r#""b68a35a7-17ad-35b3-af2a-ae46edb4545a""#,
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
    r#""{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}""#,
    "95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101",
];

pub(super) fn decode(message: &Object, origin: &Origin) -> Result<Vec<ChangeEvent>, ChangeError> {
    if !message.is_schema_wrapper() {
        return decode_payload(message, None, origin);
    }
    let Some(payload) = message.object("payload")? else { return Ok(Vec::new()) };
    let schema = message.read("schema", "a Kafka Connect schema")?;
    decode_payload(&payload, schema.as_ref(), origin)
}

fn decode_payload(payload: &Object, schema: Option<&Schema>, origin: &Origin) -> Result<Vec<ChangeEvent>, ChangeError> {
    let source = Source::of(payload)?;
    let timestamp = match source.timestamp {
        None => payload.timestamp("ts_ms")?,
        in_database => in_database,
    };
    let table = Table::new(source.table, timestamp, origin);
    let Some(operation) = payload.text("op")? else {
        return match payload.text("ddl")? {
            Some(statement) => Ok(vec![table.schema_change(source.database, Some(statement))]),
            None if is_bookkeeping(payload) => Ok(Vec::new()),
            None => Err(ChangeError::Missing("op")),
        };
    };

    let (mut before, _) = row(payload, "before", schema)?.unwrap_or_default();
    let after = || row(payload, "after", schema)?.ok_or(ChangeError::Missing("after"));
    let step = match operation.as_str() {
        "r" => Step::Read(after()?.0),
        // Old connectors report a snapshot's rows as inserts.
        "c" if source.snapshot => Step::Read(after()?.0),
        "c" => Step::Insert(after()?.0),
        "u" => {
            let (mut after, unsent) = after()?;
            // An unsent column did not change, so the old row's value, if there is one, still holds.
            after.extend(unsent.into_keys().filter_map(|name| before.get(&name).cloned().map(|old| (name, old))));
            Step::Update { before, after }
        }
        "d" => {
            if let Some(key) = &table.key {
                if source.pads_deletes_with_nulls {
                    drop_padding(&mut before, &key.columns);
                }
                for (name, value) in &key.columns {
                    before.entry(name.clone()).or_insert_with(|| value.clone());
                }
            }
            Step::Delete(before)
        }
        // A truncation and a logical message name no row.
        "t" | "m" => return Ok(Vec::new()),
        _ => return Err(ChangeError::Invalid { member: "op", expected: "one of c, r, u, d, t and m" }),
    };
    table.events(step)
}

#[derive(Default)]
struct Source {
    database: Option<String>,
    table: Option<String>,
    timestamp: Option<jiff::Timestamp>,
    snapshot: bool,
    pads_deletes_with_nulls: bool,
}

impl Source {
    fn of(payload: &Object) -> Result<Self, ChangeError> {
        let Some(source) = payload.object("source")? else { return Ok(Self::default()) };
        Ok(Self {
            database: source.text("db")?,
            table: source.text("table")?,
            timestamp: source.timestamp("ts_ms")?,
            snapshot: source.get("snapshot").is_some_and(|marker| !matches!(marker.get(), "false" | r#""false""#)),
            pads_deletes_with_nulls: source.text("connector")?.as_deref() == Some("postgresql"),
        })
    }
}

/// A heartbeat, or the marker at either end of a transaction.
fn is_bookkeeping(payload: &Object) -> bool {
    let is_heartbeat = payload.get("ts_ms").is_some() && payload.has_only(&["ts_ms", "ts_us", "ts_ns"]);
    is_heartbeat || payload.get("status").is_some_and(|status| matches!(status.get(), r#""BEGIN""# | r#""END""#))
}

/// The columns that were sent, and those that hold a placeholder.
fn row(
    payload: &Object,
    member: &'static str,
    schema: Option<&Schema>,
) -> Result<Option<(Properties, Properties)>, ChangeError> {
    let Some(columns) = payload.properties(member)? else { return Ok(None) };
    let (mut sent, unsent) = columns.into_iter().partition(|(_, value)| !is_placeholder(value));
    if let Some(schema) = schema {
        // Some writers give the row's schema in place of the envelope's.
        schema.member(member).unwrap_or(schema).decode_decimals(&mut sent)?;
    }
    Ok(Some((sent, unsent)))
}

fn is_placeholder(value: &RawValue) -> bool {
    let items = value.get().strip_prefix('[').and_then(|text| text.strip_suffix(']'));
    PLACEHOLDERS.contains(&items.unwrap_or(value.get()))
}

/// Without `REPLICA IDENTITY FULL`, PostgreSQL sends a deleted row's key, and nulls that only mean "unknown".
fn drop_padding(row: &mut Properties, key: &Properties) {
    if row.iter().all(|(name, value)| key.contains_key(name) || is_null(value)) {
        row.retain(|name, _| key.contains_key(name));
    }
}
