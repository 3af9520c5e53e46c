//! JSON read one level at a time, so that values keep their text.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{
    Value,
    error::Category,
    value::{RawValue, to_raw_value},
};

use super::{ChangeError, Properties};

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
    let mut kept = String::with_capacity(text.len());
    let (mut in_string, mut escaped, mut depth) = (false, false, 0);
    for character in text.chars() {
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => in_string = !in_string,
            _ if in_string => {}
            '{' | '[' if depth == DEPTH_MAX => return Err(ChangeError::TooDeep),
            '{' | '[' => depth += 1,
            '}' | ']' => depth -= 1,
            ' ' | '\t' | '\r' | '\n' => continue,
            _ => {}
        }
        kept.push(character);
    }
    Ok(RawValue::from_string(kept).unwrap_or_else(|_| value.to_owned()))
}

/// Whether two values mean the same, however they are spaced, escaped, ordered or padded with zeros.
pub fn same_value(left: &RawValue, right: &RawValue) -> bool {
    left.get() == right.get() || canonical(left) == canonical(right)
}

/// A text that two values share exactly when they mean the same.
pub fn canonical(value: &RawValue) -> String {
    canonical_within(value, DEPTH_MAX).unwrap_or_else(|| value.get().to_owned())
}

/// `None` when the value's own text has to serve.
fn canonical_within(value: &RawValue, depth_left: usize) -> Option<String> {
    let (text, depth_left) = (value.get(), depth_left.checked_sub(1)?);
    let inner = |value: &RawValue| canonical_within(value, depth_left).unwrap_or_else(|| value.get().to_owned());
    match text.as_bytes().first()? {
        b'{' => {
            let members = Object::of(value)?.0.into_iter();
            let members: Vec<_> =
                members.map(|(name, value)| format!("{}:{}", Value::from(name), inner(value))).collect();
            Some(format!("{{{}}}", members.join(",")))
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            Some(format!("[{}]", items.into_iter().map(inner).collect::<Vec<_>>().join(",")))
        }
        b'"' if text.contains('\\') => Some(Value::from(scalar_text(value)?).to_string()),
        b'-' | b'0'..=b'9' => canonical_number(text),
        _ => None,
    }
}

/// The significant digits and a power of ten: `1.50` and `150e-2` are both `15e-1`.
fn canonical_number(text: &str) -> Option<String> {
    let (sign, magnitude) = text.strip_prefix('-').map_or(("", text), |magnitude| ("-", magnitude));
    let (mantissa, exponent) = magnitude.split_once(['e', 'E']).unwrap_or((magnitude, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        return Some("0".to_owned());
    }
    let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
    let exponent = i128::from(exponent.parse::<i64>().ok()?) + trailing_zeros as i128 - fraction.len() as i128;
    Some(format!("{sign}{significant}e{exponent}"))
}
