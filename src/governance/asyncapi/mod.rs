//! The catalog as an AsyncAPI 3 document, and back. Both sides are plain JSON, and nothing is ever fetched.
//!
//! A channel's `x-waybill` holds its topic's members. The schema alone is left out of it: that lives under
//! `components/schemas`, named like the channel, where other tools can read it.

mod bindings;
mod export;
mod import;
mod references;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use serde_json::Value;

pub use self::{
    export::export,
    import::{ImportError, Imported, import},
};

const EXTENSION: &str = "x-waybill";
/// The schema's own text, on channels where moving it into the document lost something, such as an `$id`.
const ORIGINAL_SCHEMA: &str = "x-waybill-schema";
/// The channels in the catalog's order, which a JSON object does not keep.
const ORDER: &str = "x-waybill-order";
/// The longest topic name that Kafka allows.
const NAME_CHARACTERS_MAX: usize = 249;

/// Hands out names that are legal both for a Kafka topic and for an AsyncAPI component, each of them once.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    fn claim(&mut self, wanted: &str) -> String {
        let legal = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
        let mut stem: String = wanted.chars().map(|character| if legal(character) { character } else { '-' }).collect();
        if matches!(stem.as_str(), "" | "." | "..") {
            stem = "unnamed".to_owned();
        }
        let mut suffix = String::new();
        let mut attempts = 1;
        loop {
            stem.truncate(NAME_CHARACTERS_MAX - suffix.len());
            let name = format!("{stem}{suffix}");
            if self.0.insert(crate::catalog::folded(&name)) {
                return name;
            }
            attempts += 1;
            suffix = format!("-{attempts}");
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// An object of those members that have a value.
fn present<'a>(members: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let has_value = |value: &Value| !value.is_null() && value.as_object().is_none_or(|object| !object.is_empty());
    members.into_iter().filter(|(_, value)| has_value(value)).collect()
}
