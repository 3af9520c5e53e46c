//! CloudEvents 1.0 and 0.3, read in binary and structured mode and written as 1.0.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    RecordBuilder,
    envelope::Provenance,
    json::{self, Node},
};

const CONTENT_TYPE: &str = "datacontenttype";

#[derive(Debug, thiserror::Error)]
pub enum CloudEventError {
    #[error("a CloudEvent needs a non-empty `{0}`")]
    Missing(&'static str),
    #[error("CloudEvents `specversion` must be 1.0 or 0.3")]
    Version,
    #[error("the CloudEvents attribute `{0}` has a name or value that the specification does not allow")]
    Attribute(String),
    #[error("a CloudEvent has `data` or `data_base64`, not both")]
    TwoBodies,
    #[error("a batch of CloudEvents is a JSON array")]
    NotAList,
}

/// An event's context attributes.
#[derive(Clone, Debug, Default)]
pub struct Attributes {
    values: BTreeMap<String, Value>,
    /// The payload is a JSON string that holds the data in base64.
    is_base64: bool,
    /// The event has no data. Its payload is `{}` for rules and contracts, and is not written back as data.
    is_empty: bool,
}

impl Attributes {
    /// Binary mode: `ce-*` headers (named here without the prefix), and a body that is the data.
    /// Data that is not JSON becomes a JSON string.
    pub fn from_binary<'h, 'b>(
        headers: impl Iterator<Item = (&'h str, &'h [u8])>,
        content_type: Option<&str>,
        body: &'b [u8],
    ) -> Result<(Self, Cow<'b, [u8]>), CloudEventError> {
        let mut attributes = Self::default();
        for (name, value) in headers {
            let unquoted = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(value);
            let text = percent_encoding::percent_decode(unquoted).decode_utf8();
            let text = text.map_err(|_| CloudEventError::Attribute(name.into()))?;
            attributes.values.insert(name.into(), text.into());
        }
        attributes.values.extend(content_type.map(|text| (CONTENT_TYPE.into(), text.into())));
        attributes.is_empty = body.is_empty();
        if attributes.is_empty || attributes.holds_json() {
            return Ok((attributes.checked()?, Cow::Borrowed(if body.is_empty() { b"{}" } else { body })));
        }
        let mut payload = Vec::new();
        let text = str::from_utf8(body).ok().filter(|text| !text.contains('\0'));
        attributes.is_base64 = text.is_none();
        json::write_string(&mut payload, &text.map_or_else(|| BASE64_STANDARD.encode(body).into(), Cow::Borrowed));
        Ok((attributes.checked()?, payload.into()))
    }

    /// Structured mode: one object with the attributes and the data.
    pub fn from_structured<'a>(event: Node<'a>) -> Result<(Self, &'a [u8]), CloudEventError> {
        let (mut attributes, mut data) = (Self::default(), None);
        for (name, node) in json::members(event) {
            match (&*name, json::text(node)) {
                (_, b"null") if name != "data" => {}
                ("data" | "data_base64", text) => {
                    attributes.is_base64 = name == "data_base64";
                    if data.replace(text).is_some() {
                        return Err(CloudEventError::TwoBodies);
                    }
                }
                (_, text) => {
                    drop(attributes.values.insert(name.into(), serde_json::from_slice(text).unwrap_or_default()))
                }
            }
        }
        attributes.is_empty = data.is_none();
        Ok((attributes.checked()?, data.unwrap_or(b"{}")))
    }

    pub(super) fn describing(event: &Provenance<'_>, event_type: &str) -> Self {
        let consumer = percent_encoding::utf8_percent_encode(event.consumer_id, percent_encoding::NON_ALPHANUMERIC);
        let values = [
            ("specversion", "1.0"),
            ("id", event.id),
            ("source", &format!("/{}", consumer.to_string().replace("%2D", "-"))),
            ("type", event_type),
            ("time", event.occurred_at),
            (CONTENT_TYPE, "application/json"),
            ("traceparent", &String::from_utf8_lossy(event.traceparent.as_bytes())),
            ("consumerid", event.consumer_id),
            ("externalrequestid", event.request_id),
            ("idempotencykey", event.idempotency_key),
        ]
        .map(|(name, text)| (name.to_owned(), Value::from(text)));
        Self { values: values.into(), ..Self::default() }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.as_str()
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    fn holds_json(&self) -> bool {
        let is_json = |kind: mime::Mime| kind.subtype() == mime::JSON || kind.suffix() == Some(mime::JSON);
        self.text(CONTENT_TYPE).is_none_or(|text| text.parse().is_ok_and(is_json))
    }

    fn checked(mut self) -> Result<Self, CloudEventError> {
        for name in ["specversion", "id", "source", "type"] {
            self.text(name).filter(|text| !text.is_empty()).ok_or(CloudEventError::Missing(name))?;
        }
        match self.text("specversion") {
            Some("1.0") => {}
            Some("0.3") => {
                let schema = self.values.remove("schemaurl");
                self.values.extend(schema.map(|url| ("dataschema".into(), url)));
                self.is_base64 |= self.values.remove("datacontentencoding").is_some();
                self.values.insert("specversion".into(), "1.0".into());
            }
            _ => return Err(CloudEventError::Version),
        }
        let is_allowed = |name: &str, value: &Value| match name {
            "" | "data" => false,
            "time" => value.as_str().is_some_and(|text| text.parse::<jiff::Timestamp>().is_ok()),
            _ => name.bytes().all(|byte| byte.is_ascii_alphanumeric()) && !value.is_object() && !value.is_array(),
        };
        match self.values.iter().find(|(name, value)| !is_allowed(name, value)) {
            Some((name, _)) => Err(CloudEventError::Attribute(name.clone())),
            None => Ok(self),
        }
    }

    pub(super) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(&self.values).unwrap_or_default()
    }

    /// Kafka's binary mode. The record's value is always JSON, whatever the data's own type was.
    pub(super) fn write_headers(&self, record: &mut RecordBuilder) {
        for (name, value) in self.values.iter().filter(|(name, _)| *name != CONTENT_TYPE) {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            record.header(&format!("ce_{name}"), text.as_bytes());
        }
        let declared = self.text(CONTENT_TYPE).filter(|_| self.holds_json() && !self.is_base64);
        record.header("content-type", declared.unwrap_or("application/json").as_bytes());
    }

    pub(super) fn write_event(&self, payload: &[u8], out: &mut Vec<u8>) {
        out.extend(self.to_json());
        if self.is_empty {
            return;
        }
        out.pop();
        out.extend_from_slice(if self.is_base64 { b",\"data_base64\":" } else { b",\"data\":" });
        out.extend_from_slice(payload);
        out.push(b'}');
    }
}
