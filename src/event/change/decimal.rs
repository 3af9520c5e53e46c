//! Kafka Connect's decimals: an integer in base64, whose scale only the message's own schema gives.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{
    ChangeError, Properties,
    json::{Object, scalar_text},
};

const FIXED_SCALE: &str = "org.apache.kafka.connect.data.Decimal";
const VARIABLE_SCALE: &str = "io.debezium.data.VariableScaleDecimal";
/// About 2,400 digits. The conversion takes quadratic time.
const UNSCALED_BYTES_MAX: usize = 1024;
/// A larger scale is written as an exponent, so that a small message cannot ask for a huge text.
const PLAIN_SCALE_MAX: usize = 100;

/// As much of a Kafka Connect schema as it takes to find the decimals.
#[derive(Deserialize)]
pub(super) struct Schema {
    field: Option<String>,
    name: Option<String>,
    parameters: Option<BTreeMap<String, Box<RawValue>>>,
    fields: Option<Vec<Schema>>,
    items: Option<Box<Schema>>,
}

impl Schema {
    pub fn of(value: &RawValue) -> Option<Self> {
        serde_json::from_str(value.get()).ok()
    }

    pub fn member(&self, name: &str) -> Option<&Self> {
        self.fields.iter().flatten().find(|schema| schema.field.as_deref() == Some(name))
    }

    /// Turns the row's decimals into JSON numbers.
    pub fn decode_decimals(&self, row: &mut Properties) -> Result<(), ChangeError> {
        for schema in self.fields.iter().flatten() {
            if let Some(value) = schema.field.as_ref().and_then(|name| row.get_mut(name)) {
                schema.decode_value(value).ok_or(ChangeError::BadDecimal)?;
            }
        }
        Ok(())
    }

    /// Goes by the JSON type first: Flink writes plain numbers under a schema that says bytes.
    fn decode_value(&self, value: &mut Box<RawValue>) -> Option<()> {
        match (self.name.as_deref(), value.get().as_bytes().first()?) {
            (Some(FIXED_SCALE), b'"') => *value = number(value, self.parameters.as_ref()?.get("scale")?)?,
            (Some(VARIABLE_SCALE), b'{') => {
                let parts = Object::of(value)?;
                *value = number(parts.get("value")?, parts.get("scale")?)?;
            }
            (_, b'{') if self.holds_decimals() => {
                let mut members = Object::of(value)?.to_properties().ok()?;
                self.decode_decimals(&mut members).ok()?;
                *value = to_raw_value(&members).ok()?;
            }
            (_, b'[') if self.holds_decimals() => {
                let mut items: Vec<Box<RawValue>> = serde_json::from_str(value.get()).ok()?;
                items.iter_mut().try_for_each(|item| self.items.as_ref()?.decode_value(item))?;
                *value = to_raw_value(&items).ok()?;
            }
            _ => {}
        }
        Some(())
    }

    fn holds_decimals(&self) -> bool {
        matches!(self.name.as_deref(), Some(FIXED_SCALE | VARIABLE_SCALE))
            || self.fields.iter().flatten().chain(self.items.as_deref()).any(Self::holds_decimals)
    }
}

fn number(unscaled: &RawValue, scale: &RawValue) -> Option<Box<RawValue>> {
    let scale: i32 = scalar_text(scale)?.parse().ok()?;
    let mut bytes = STANDARD.decode(scalar_text(unscaled)?).ok().filter(|bytes| bytes.len() <= UNSCALED_BYTES_MAX)?;
    let negative = *bytes.first()? >= 0x80;
    if negative {
        negate(&mut bytes);
    }
    let (sign, digits) = (if negative { "-" } else { "" }, decimal_digits(bytes));
    let text = match usize::try_from(scale) {
        Ok(0) => format!("{sign}{digits}"),
        Ok(scale @ ..=PLAIN_SCALE_MAX) => {
            let padded = format!("{digits:0>width$}", width = scale + 1);
            let (whole, fraction) = padded.split_at(padded.len() - scale);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{sign}{digits}e{}", -i64::from(scale)),
    };
    RawValue::from_string(text).ok()
}

/// Two's complement, big-endian.
fn negate(bytes: &mut [u8]) {
    let mut carry = true;
    for byte in bytes.iter_mut().rev() {
        (*byte, carry) = (!*byte).overflowing_add(carry.into());
    }
}

/// Long division of a big-endian magnitude by ten, until nothing is left.
fn decimal_digits(mut bytes: Vec<u8>) -> String {
    let mut digits = Vec::new();
    while digits.is_empty() || bytes.iter().any(|byte| *byte != 0) {
        let mut remainder = 0;
        for byte in &mut bytes {
            let dividend = u16::from_be_bytes([remainder, *byte]);
            (*byte, remainder) = ((dividend / 10) as u8, (dividend % 10) as u8);
        }
        digits.push(char::from(b'0' + remainder));
    }
    digits.into_iter().rev().collect()
}
