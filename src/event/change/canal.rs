//! Canal's JSON. Canal sends many rows with only the changed columns in `old`; Flink CDC one, with all of them.

use serde_json::value::RawValue;

use super::{
    ChangeError, ChangeEvent, Origin, Properties,
    json::Object,
    row::{Step, Table},
};

/// Every row repeats the table's name and looks up its key, so both are bounded. MySQL's own limits are lower.
const NAME_BYTES_MAX: usize = 256;
const KEY_COLUMNS_MAX: usize = 64;

pub(super) fn decode(message: &Object, origin: &Origin) -> Result<Vec<ChangeEvent>, ChangeError> {
    let timestamp = match message.timestamp("es")? {
        None => message.timestamp("ts")?,
        in_database => in_database,
    };
    let mut table = Table::new(message.text("table")?, timestamp, origin);
    if message.read("isDdl", "true or false")? == Some(true) {
        return Ok(vec![table.schema_change(message.text("database")?, message.text("sql")?)]);
    }
    let step: fn(Properties, Option<Properties>) -> Step = match message.required_text("type")?.as_str() {
        "INSERT" => |row, _| Step::Insert(row),
        "UPDATE" => update,
        "DELETE" => |row, _| Step::Delete(row),
        "INIT" => |row, _| Step::Read(row),
        "QUERY" | "GTID" | "XACOMMIT" | "XAROLLBACK" | "MHEARTBEAT" => return Ok(Vec::new()),
        _ => return Err(ChangeError::Invalid { member: "type", expected: "INSERT, UPDATE or DELETE" }),
    };

    let data = rows(message, "data")?.ok_or(ChangeError::Missing("data"))?;
    let old = rows(message, "old")?.unwrap_or_default();
    if !old.is_empty() && old.len() != data.len() {
        return Err(ChangeError::Invalid { member: "old", expected: "as long as `data`" });
    }
    table.key_columns = message.read("pkNames", "a list of column names")?.unwrap_or_default();
    if table.name.len() > NAME_BYTES_MAX {
        return Err(ChangeError::Invalid { member: "table", expected: "at most 256 bytes" });
    }
    if table.key_columns.len() > KEY_COLUMNS_MAX || table.key_columns.iter().any(|name| name.len() > NAME_BYTES_MAX) {
        return Err(ChangeError::Invalid { member: "pkNames", expected: "at most 64 names of 256 bytes" });
    }
    if data.len() > 1 {
        // One key cannot name several rows.
        table.key = None;
    }
    let (mut events, mut old) = (Vec::new(), old.into_iter());
    for row in data {
        events.extend(table.events(step(row, old.next()))?);
    }
    Ok(events)
}

fn update(after: Properties, old: Option<Properties>) -> Step {
    let before = old.map(|old| after.clone().into_iter().chain(old).collect());
    Step::Update { before: before.unwrap_or_default(), after }
}

fn rows(message: &Object, member: &'static str) -> Result<Option<Vec<Properties>>, ChangeError> {
    let expected = "a list of rows";
    let row = |value| Object::of(value).ok_or(ChangeError::Invalid { member, expected })?.to_properties();
    message.read::<Vec<&RawValue>>(member, expected)?.map(|rows| rows.into_iter().map(row).collect()).transpose()
}
