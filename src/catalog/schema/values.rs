//! Sets of JSON types, and JSON values compared the way a schema compares them.

use std::{
    cmp::Ordering,
    ops::{BitAnd, BitOr, Sub},
};

use serde_json::{Number, Value};

/// A set of types. `number` is split in two, so that no two members overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const OBJECT: Self = Self(1);
    pub const ARRAY: Self = Self(1 << 1);
    pub const STRING: Self = Self(1 << 2);
    pub const INTEGER: Self = Self(1 << 3);
    pub const FRACTION: Self = Self(1 << 4);
    pub const BOOLEAN: Self = Self(1 << 5);
    pub const NULL: Self = Self(1 << 6);
    pub const NUMBER: Self = Self(Self::INTEGER.0 | Self::FRACTION.0);
    pub const ANY: Self = Self((1 << 7) - 1);

    const NAMES: [(&'static str, Self); 7] = [
        ("object", Self::OBJECT),
        ("array", Self::ARRAY),
        ("string", Self::STRING),
        ("number", Self::NUMBER),
        ("integer", Self::INTEGER),
        ("boolean", Self::BOOLEAN),
        ("null", Self::NULL),
    ];

    /// What the value of a `type` keyword allows.
    pub fn named(keyword: &Value) -> Self {
        let names = keyword.as_array().map_or(std::slice::from_ref(keyword), Vec::as_slice);
        Self::NAMES.iter().filter(|(name, _)| names.iter().any(|given| given == name)).map(|entry| entry.1).collect()
    }

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(number) if number.as_f64().is_some_and(|number| number.fract() != 0.0) => Self::FRACTION,
            Value::Number(_) => Self::INTEGER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    pub fn each(self) -> impl Iterator<Item = Self> {
        (0..7).map(|bit| Self(1 << bit)).filter(move |one| self.overlaps(*one))
    }

    pub fn names(self) -> Vec<&'static str> {
        let number = self.overlaps(Self::FRACTION);
        let shown = |types| match types {
            Self::NUMBER => number,
            Self::INTEGER if number => false,
            _ => self.overlaps(types),
        };
        Self::NAMES.iter().filter(|(_, types)| shown(*types)).map(|(name, _)| *name).collect()
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for Types {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<Self> for Types {
    fn from_iter<I: IntoIterator<Item = Self>>(types: I) -> Self {
        types.into_iter().fold(Self::NONE, BitOr::bitor)
    }
}

/// The number exactly, when it is whole: floats cannot tell integers above 2^53 apart.
pub fn whole(number: &Number) -> Option<i128> {
    let float = || number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e38);
    number.as_i128().or_else(|| float().map(|float| float as i128))
}

pub fn compare_numbers(left: &Number, right: &Number) -> Ordering {
    match (whole(left), whole(right)) {
        (Some(left), Some(right)) => left.cmp(&right),
        _ => left.as_f64().partial_cmp(&right.as_f64()).unwrap_or(Ordering::Equal),
    }
}

/// A value's text, the same for `1` and `1.0`.
pub fn literal_text(value: &Value) -> String {
    value.as_number().and_then(whole).map_or_else(|| value.to_string(), |whole| whole.to_string())
}
