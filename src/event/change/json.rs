//! JSON read one level at a time, so that values keep their text.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{
    error::Category,
    value::{RawValue, to_raw_value},
};

use super::{ChangeError, Properties};
use crate::event::json::{write_list, write_string};

pub(super) const DEPTH_MAX: usize = 100;

/// An object whose members are not parsed yet. Its getters treat a null member as a missing one.
pub(super) struct Object<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self, ChangeError> {
        serde_json::from_slice(text).map(Self).map_err(|error| match error.classify() {
            Category::Data => ChangeError::NotAnObject,
            _ => ChangeError::NotJson { line: error.line(), column: error.column() },
        })
    }

    pub fn of(value: &'a RawValue) -> Option<Self> {
        serde_json::from_str(value.get()).map(Self).ok()
    }

    pub fn has_only(&self, names: &[&str]) -> bool {
        self.0.keys().all(|name| names.contains(&name.as_str()))
    }

    /// Whether this is Kafka Connect's `{"schema", "payload"}`.
    pub fn is_schema_wrapper(&self) -> bool {
        self.0.len() == 2 && self.has_only(&["schema", "payload"])
    }

    pub fn get(&self, member: &str) -> Option<&'a RawValue> {
        self.0.get(member).copied().filter(|value| !is_null(value))
    }

    pub fn read<T: Deserialize<'a>>(
        &self,
        member: &'static str,
        expected: &'static str,
    ) -> Result<Option<T>, ChangeError> {
        let read = self.get(member).map(|value| serde_json::from_str(value.get()));
        read.transpose().map_err(|_| ChangeError::Invalid { member, expected })
    }

    /// A string's content, or a number's text. An empty string counts as missing.
    pub fn text(&self, member: &'static str) -> Result<Option<String>, ChangeError> {
        let invalid = ChangeError::Invalid { member, expected: "a string or a number" };
        let text = self.get(member).map(|value| scalar_text(value).ok_or(invalid)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub fn required_text(&self, member: &'static str) -> Result<String, ChangeError> {
        self.text(member)?.ok_or(ChangeError::Missing(member))
    }

    pub fn object(&self, member: &'static str) -> Result<Option<Self>, ChangeError> {
        Ok(self.read(member, "an object")?.map(Self))
    }

    pub fn properties(&self, member: &'static str) -> Result<Option<Properties>, ChangeError> {
        self.object(member)?.map(|object| object.to_properties()).transpose()
    }

    pub fn to_properties(&self) -> Result<Properties, ChangeError> {
        self.0.iter().map(|(name, value)| Ok((name.clone(), compact(value)?))).collect()
    }

    /// RFC 3339, or milliseconds since 1970. Zero is how connectors write "no time".
    pub fn timestamp(&self, member: &'static str) -> Result<Option<Timestamp>, ChangeError> {
        let invalid =
            ChangeError::Invalid { member, expected: "an RFC 3339 time with an offset, or epoch milliseconds" };
        let Some(text) = self.text(member).map_err(|_| invalid.clone())? else { return Ok(None) };
        let whole = text.split_once('.').map_or(text.as_str(), |(whole, _)| whole);
        match whole.parse() {
            Ok(0) => Ok(None),
            Ok(milliseconds) if !text.contains(['e', 'E']) => {
                Timestamp::from_millisecond(milliseconds).map(Some).map_err(|_| invalid)
            }
            _ => text.parse().map(Some).map_err(|_| invalid),
        }
    }
}

pub(super) fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

pub(super) fn scalar_text(value: &RawValue) -> Option<String> {
    match value.get().as_bytes().first()? {
        b'"' => serde_json::from_str(value.get()).ok(),
        b'-' | b'0'..=b'9' => Some(value.get().to_owned()),
        _ => None,
    }
}

/// Properties from those of the texts that are present.
pub(super) fn text_properties<const N: usize>(texts: [(&str, Option<String>); N]) -> Properties {
    texts.into_iter().filter_map(|(name, text)| Some((name.to_owned(), to_raw_value(&text?).ok()?))).collect()
}

/// A copy without white space between tokens, so that an event always fits on one line.
pub(super) fn compact(value: &RawValue) -> Result<Box<RawValue>, ChangeError> {
    let text = value.get();
    if !text.starts_with(['{', '[']) {
        return Ok(value.to_owned());
    }
    let (mut kept, mut copied) = (String::new(), 0);
    let (mut in_string, mut escaped, mut depth) = (false, false, 0);
    for (place, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' if depth == DEPTH_MAX => return Err(ChangeError::TooDeep),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b' ' | b'\t' | b'\r' | b'\n' => kept.push_str(&text[std::mem::replace(&mut copied, place + 1)..place]),
            _ => {}
        }
    }
    let compacted = (copied > 0).then(|| RawValue::from_string(kept + &text[copied..]).ok());
    Ok(compacted.flatten().unwrap_or_else(|| value.to_owned()))
}

/// Whether two values mean the same, however they are spaced, escaped, ordered or padded with zeros.
pub fn same_value(left: &RawValue, right: &RawValue) -> bool {
    left.get() == right.get() || canonical(left) == canonical(right)
}

/// A text that two values share exactly when they mean the same.
pub fn canonical(value: &RawValue) -> Vec<u8> {
    let mut out = Vec::with_capacity(value.get().len());
    write_canonical(value, DEPTH_MAX, &mut out);
    out
}

fn write_canonical(value: &RawValue, depth_left: usize, out: &mut Vec<u8>) {
    let text = value.get();
    let written = match text.as_bytes().first().filter(|_| depth_left > 0) {
        Some(b'{') => Object::of(value).map(|object| {
            write_list(out, *b"{}", object.0, |out, (name, value)| {
                write_string(out, &name);
                out.push(b':');
                write_canonical(value, depth_left - 1, out);
            })
        }),
        Some(b'[') => serde_json::from_str(text).ok().map(|items: Vec<&RawValue>| {
            write_list(out, *b"[]", items, |out, item| write_canonical(item, depth_left - 1, out))
        }),
        Some(b'"') if text.contains('\\') => scalar_text(value).map(|text| write_string(out, &text)),
        Some(b'-' | b'0'..=b'9') => write_canonical_number(text, out),
        _ => None,
    };
    written.unwrap_or_else(|| out.extend_from_slice(text.as_bytes()))
}

/// The significant digits and a power of ten: `1.50` and `150e-2` are both `15e-1`. `None` if nothing was written.
fn write_canonical_number(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let (sign, magnitude) = text.strip_prefix('-').map_or(("", text), |magnitude| ("-", magnitude));
    let (mantissa, exponent) = magnitude.split_once(['e', 'E']).unwrap_or((magnitude, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        out.push(b'0');
        return Some(());
    }
    let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
    let exponent = i128::from(exponent.parse::<i64>().ok()?) + trailing_zeros as i128 - fraction.len() as i128;
    [sign, significant, "e", itoa::Buffer::new().format(exponent)].iter().for_each(|part| out.extend(part.as_bytes()));
    Some(())
}
