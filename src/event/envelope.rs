//! What wraps a payload on a topic.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    RecordBuilder, Traceparent,
    cloudevent::Attributes,
    header,
    json::{self, Node, write_string},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Envelope {
    Standard,
    None,
    Cloudevents,
}

/// Everything that is known of an event beside its payload.
#[derive(Clone, Copy)]
pub struct Provenance<'a> {
    pub id: &'a str,
    pub consumer_id: &'a str,
    pub request_id: &'a str,
    pub idempotency_key: &'a str,
    pub occurred_at: &'a str,
    pub traceparent: &'a Traceparent,
    /// Set when the event arrived as a CloudEvent.
    pub cloudevent: Option<&'a Attributes>,
}

impl Envelope {
    /// About how many bytes the headers and the envelope add.
    pub const SIZE_GUESS: usize = 448;

    pub fn write_headers(self, event: &Provenance<'_>, record: &mut RecordBuilder) {
        record.header(header::ID, event.id.as_bytes());
        record.header(header::TRACEPARENT, event.traceparent.as_bytes());
        match (self, event.cloudevent) {
            (Self::Cloudevents, _) => record.header("content-type", b"application/cloudevents+json"),
            (Self::None, Some(attributes)) => attributes.write_headers(record),
            (Self::Standard, Some(attributes)) => record.header(header::CLOUDEVENT, &attributes.to_json()),
            (_, None) => {}
        }
    }

    /// `event_type` is the CloudEvents type of an event that did not bring its own.
    pub fn wrap(self, event: &Provenance<'_>, event_type: &str, payload: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::None => out.extend_from_slice(payload),
            Self::Cloudevents => match event.cloudevent {
                Some(attributes) => attributes.write_event(payload, out),
                None => Attributes::describing(event, event_type).write_event(payload, out),
            },
            Self::Standard => {
                out.extend_from_slice(b"{\"consumerId\":");
                write_string(out, event.consumer_id);
                out.extend_from_slice(b",\"externalRequestId\":");
                write_string(out, event.request_id);
                out.extend_from_slice(b",\"traceparent\":\"");
                out.extend_from_slice(event.traceparent.as_bytes());
                out.extend_from_slice(b"\",\"idempotencyKey\":");
                write_string(out, event.idempotency_key);
                out.extend_from_slice(b",\"occurredAt\":");
                write_string(out, event.occurred_at);
                out.extend_from_slice(b",\"payload\":");
                out.extend_from_slice(payload);
                out.push(b'}');
            }
        }
    }

    /// The payload in a record's value. Other producers may write it bare, whatever the topic's envelope.
    pub fn unwrap<'a>(self, value: Node<'a>) -> Node<'a> {
        let (marks, holder): (&[&str], _) = match self {
            Self::None => return value,
            Self::Standard => (&["consumerId", "externalRequestId", "idempotencyKey", "traceparent"], "payload"),
            Self::Cloudevents => (&["specversion"], "data"),
        };
        let is_wrapped = json::members(value).any(|(name, _)| marks.contains(&&*name));
        json::member(value, holder).filter(|_| is_wrapped).unwrap_or(value)
    }
}
