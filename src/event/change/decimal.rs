//! Kafka Connect's decimals: an integer in base64, whose scale only the message's own schema gives.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use openssl::bn::BigNum;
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
#[serde(from = "Declared")]
pub(super) struct Schema {
    field: Option<String>,
    name: Option<String>,
    scale: Option<Box<RawValue>>,
    fields: BTreeMap<String, Schema>,
    items: Option<Box<Schema>>,
    holds_decimals: bool,
}

#[derive(Deserialize)]
struct Declared {
    field: Option<String>,
    name: Option<String>,
    parameters: Option<BTreeMap<String, Box<RawValue>>>,
    fields: Option<Vec<Schema>>,
    items: Option<Box<Schema>>,
}

impl From<Declared> for Schema {
    fn from(Declared { field, name, parameters, fields, items }: Declared) -> Self {
        let holds_decimals = matches!(name.as_deref(), Some(FIXED_SCALE | VARIABLE_SCALE))
            || fields.iter().flatten().chain(items.as_deref()).any(|inner| inner.holds_decimals);
        let fields = fields.into_iter().flatten().filter_map(|mut inner| Some((inner.field.take()?, inner))).collect();
        Self { field, name, scale: parameters.and_then(|mut all| all.remove("scale")), fields, items, holds_decimals }
    }
}

impl Schema {
    pub fn of(value: &RawValue) -> Option<Self> {
        serde_json::from_str(value.get()).ok()
    }

    pub fn member(&self, name: &str) -> Option<&Self> {
        self.fields.get(name)
    }

    /// Turns the row's decimals into JSON numbers.
    pub fn decode_decimals(&self, row: &mut Properties) -> Result<(), ChangeError> {
        let mut described = row.iter_mut().filter_map(|(name, value)| Some((self.member(name)?, value)));
        described.try_for_each(|(schema, value)| schema.decode_value(value)).ok_or(ChangeError::BadDecimal)
    }

    /// Goes by the JSON type first: Flink writes plain numbers under a schema that says bytes.
    fn decode_value(&self, value: &mut Box<RawValue>) -> Option<()> {
        match (self.name.as_deref(), value.get().as_bytes().first()?) {
            (Some(FIXED_SCALE), b'"') => *value = number(value, self.scale.as_ref()?)?,
            (Some(VARIABLE_SCALE), b'{') => {
                let parts = Object::of(value)?;
                *value = number(parts.get("value")?, parts.get("scale")?)?;
            }
            (_, b'{') if self.holds_decimals => {
                let mut members = Object::of(value)?.to_properties().ok()?;
                self.decode_decimals(&mut members).ok()?;
                *value = to_raw_value(&members).ok()?;
            }
            (_, b'[') if self.holds_decimals => {
                let mut items: Vec<Box<RawValue>> = serde_json::from_str(value.get()).ok()?;
                items.iter_mut().try_for_each(|item| self.items.as_ref()?.decode_value(item))?;
                *value = to_raw_value(&items).ok()?;
            }
            _ => {}
        }
        Some(())
    }
}

fn number(unscaled: &RawValue, scale: &RawValue) -> Option<Box<RawValue>> {
    let scale: i32 = scalar_text(scale)?.parse().ok()?;
    let mut bytes = STANDARD.decode(scalar_text(unscaled)?).ok().filter(|bytes| bytes.len() <= UNSCALED_BYTES_MAX)?;
    let negative = *bytes.first()? >= 0x80;
    if negative {
        negate(&mut bytes);
    }
    let (sign, digits) =
        (if negative { "-" } else { "" }, BigNum::from_slice(&bytes).ok()?.to_dec_str().ok()?.to_string());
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
