//! A row's id, from the record's key or from its own columns.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::value::RawValue;

use super::{
    Properties,
    decimal::Schema,
    json::{Object, is_null, scalar_text},
    without_confluent_prefix,
};

pub(super) struct Key {
    pub id: String,
    /// Empty for a bare key.
    pub columns: Properties,
}

impl Key {
    /// `None` when the key identifies nothing, as for a table without a primary key.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        // A binary key may start with a zero too, so the prefix only counts when JSON follows it.
        match serde_json::from_slice(without_confluent_prefix(bytes)) {
            Ok(value) => Self::from_json(value),
            Err(_) => Self::bare(str::from_utf8(bytes).map_or_else(|_| STANDARD.encode(bytes), str::to_owned)),
        }
    }

    fn from_json(value: &RawValue) -> Option<Self> {
        let (value, schema) = match Object::of(value).filter(Object::is_schema_wrapper) {
            Some(wrapper) => (wrapper.get("payload")?, wrapper.get("schema").and_then(Schema::of)),
            None => (value, None),
        };
        let Some(object) = Object::of(value) else { return Self::bare(id_text(value)?) };
        let mut columns = object.to_properties().ok()?;
        // Flink CDC puts the table's name beside the primary key.
        columns.remove("TableId");
        if let Some(schema) = schema {
            schema.decode_decimals(&mut columns).ok()?;
        }
        Some(Self { id: id_from_columns(&columns, columns.keys().map(String::as_str))?, columns })
    }

    fn bare(id: String) -> Option<Self> {
        (!id.is_empty()).then(|| Self { id, columns: Properties::new() })
    }
}

/// One column gives its text. Several are joined by commas in the order of their names, whoever lists them.
pub(super) fn id_from_columns<'a>(row: &Properties, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort_unstable();
    let values: Vec<_> = names.iter().map(|name| row.get(*name).map(|value| id_text(value))).collect::<Option<_>>()?;
    match values.as_slice() {
        [only] => only.clone(),
        several if several.iter().all(Option::is_none) => None,
        several => Some(join_escaped(several.iter().map(|value| value.as_deref().unwrap_or_default()), ',')),
    }
}

pub(super) fn id_text(value: &RawValue) -> Option<String> {
    (!is_null(value)).then(|| scalar_text(value).unwrap_or_else(|| value.get().to_owned()))
}

/// Whether a column's value is the id, or one of those that were joined to make it.
pub fn is_part_of_id(value: &RawValue, id: &str) -> bool {
    id_text(value)
        .is_some_and(|text| text == id || format!(",{id},").contains(&format!(",{},", join_escaped([&*text], ','))))
}

/// Joins so that different lists never give the same text.
pub(super) fn join_escaped<'a>(parts: impl IntoIterator<Item = &'a str>, separator: char) -> String {
    let mut joined = String::new();
    for part in parts {
        for character in part.chars() {
            if character == separator || character == '\\' {
                joined.push('\\');
            }
            joined.push(character);
        }
        joined.push(separator);
    }
    joined.pop();
    joined
}
