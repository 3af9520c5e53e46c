//! The values that rules work on, with JavaScript's coercions and exact integers.

use std::{borrow::Cow, cmp::Ordering};

use jsonlogic_rs::js_op;
use jsonschema::json::Node as _;
use serde_json::Value;

use crate::event::json::Node;

#[derive(Clone, Debug)]
pub enum Operand<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    /// An array or an object.
    Nested(Cow<'a, Value>),
}

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i128),
    /// May be infinite or NaN, which JSON's numbers cannot.
    Float(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other, self.as_f64().partial_cmp(&other.as_f64())?) {
            (Self::Integer(left), Self::Integer(right), _) => Some(left.cmp(&right)),
            // Equal as floats means that the float is whole, so it converts exactly.
            (Self::Integer(left), Self::Float(right), Ordering::Equal) => Some(left.cmp(&(right as i128))),
            (Self::Float(left), Self::Integer(right), Ordering::Equal) => Some((left as i128).cmp(&right)),
            (_, _, order) => Some(order),
        }
    }

    /// A whole float that is exact becomes an integer, so that it prints as JavaScript prints it.
    pub(super) fn tidy(float: f64) -> Self {
        let is_whole = float.fract() == 0.0 && float.abs() <= 9_007_199_254_740_992.0;
        if is_whole { Self::Integer(float as i128) } else { Self::Float(float) }
    }

    fn of_text(text: &str) -> Self {
        let text = text.trim();
        // Rust reads `inf` and `nan` as numbers, and JavaScript does not.
        if !text.trim_start_matches(['+', '-']).starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return Self::Float(if text.is_empty() { 0.0 } else { f64::NAN });
        }
        text.parse().map_or_else(|_| Self::Float(js_op::str_to_number(text).unwrap_or(f64::NAN)), Self::Integer)
    }
}

impl From<&serde_json::Number> for Number {
    fn from(number: &serde_json::Number) -> Self {
        number.as_i128().map_or_else(|| Self::tidy(number.as_f64().unwrap_or(f64::NAN)), Self::Integer)
    }
}

impl<'a> From<&'a Value> for Operand<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => Self::Number(number.into()),
            Value::String(text) => Self::Text(text.into()),
            nested => Self::Nested(Cow::Borrowed(nested)),
        }
    }
}

impl From<Value> for Operand<'_> {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(flag),
            Value::Number(number) => Self::Number((&number).into()),
            Value::String(text) => Self::Text(text.into()),
            nested => Self::Nested(Cow::Owned(nested)),
        }
    }
}

impl<'a> From<Node<'a>> for Operand<'a> {
    fn from(node: Node<'a>) -> Self {
        let scalar = node.as_string().map(Self::Text).or_else(|| Some(Self::Number((&node.as_number()?).into())));
        scalar.unwrap_or_else(|| node.to_value().into_owned().into())
    }
}

impl<'a> From<&'a str> for Operand<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> Operand<'a> {
    pub fn is_truthy(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Bool(flag) => *flag,
            Self::Number(number) => number.as_f64().abs() > 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::Nested(nested) => nested.as_array().is_none_or(|items| !items.is_empty()),
        }
    }

    /// JavaScript's `Number(x)`.
    pub fn to_number(&self) -> Number {
        match self {
            Self::Null => Number::Integer(0),
            Self::Bool(flag) => Number::Integer((*flag).into()),
            Self::Number(number) => *number,
            Self::Text(_) | Self::Nested(_) => Number::of_text(&self.to_text()),
        }
    }

    /// JavaScript's `parseFloat(x)`.
    pub(super) fn parse_float(&self) -> Number {
        match self {
            Self::Number(number) => *number,
            other => Number::tidy(js_op::parse_float(&other.to_text().into()).unwrap_or(f64::NAN)),
        }
    }

    /// JavaScript's `String(x)`.
    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Number(Number::Integer(integer)) => integer.to_string().into(),
            Self::Number(Number::Float(float)) => float.to_string().replace("inf", "Infinity").into(),
            Self::Nested(nested) => js_op::to_string(nested).into(),
            other => js_op::to_string(&other.clone().into_value()).into(),
        }
    }

    pub fn into_value(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => flag.into(),
            Self::Number(Number::Integer(integer)) => {
                serde_json::Number::from_i128(integer).map_or_else(|| (integer as f64).into(), Value::Number)
            }
            Self::Number(Number::Float(float)) => float.into(),
            Self::Text(text) => text.into(),
            Self::Nested(nested) => nested.into_owned(),
        }
    }

    pub(super) fn as_list(&self) -> Option<&[Value]> {
        if let Self::Nested(nested) = self { nested.as_array().map(Vec::as_slice) } else { None }
    }

    /// Follows member names, and numbers into arrays.
    pub fn descend(self, path: &[String]) -> Option<Self> {
        fn walk<'v>(value: &'v Value, path: &[String]) -> Option<&'v Value> {
            path.iter().try_fold(value, |value, name| match value {
                Value::Array(items) => items.get(name.parse::<usize>().ok()?),
                other => other.as_object()?.get(name),
            })
        }
        match self {
            whole if path.is_empty() => Some(whole),
            Self::Nested(Cow::Borrowed(value)) => walk(value, path).map(Self::from),
            Self::Nested(Cow::Owned(value)) => walk(&value, path).cloned().map(Self::from),
            _ => None,
        }
    }

    fn is_textual(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Nested(_))
    }

    /// The order behind `<` and its kin. `None` when a side is not a number, and then no comparison holds.
    pub(super) fn compare(&self, other: &Self) -> Option<Ordering> {
        match self.is_textual() && other.is_textual() {
            true => Some(self.to_text().cmp(&other.to_text())),
            false => self.to_number().compare(other.to_number()),
        }
    }

    /// `==`.
    pub(super) fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Null, _) | (_, Self::Null) | (Self::Nested(_), Self::Nested(_)) => false,
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }

    /// `===`.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.equals(other)
    }
}
