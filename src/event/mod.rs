//! What an event is: its id, its JSON, its envelope, the record that carries it, and the change formats.

pub mod change;
pub mod cloudevent;
pub mod envelope;
pub mod json;
mod path;
mod record;
mod trace;

use sha2::{Digest, Sha256};

pub use path::{BadPath, FieldPath, Step};
pub use record::{Record, RecordBuilder};
pub use trace::Traceparent;

pub type EventId = uuid::Uuid;

/// Names of the record headers that Waybill writes or reads.
pub mod header {
    pub const ID: &str = "waybill-id";
    pub const REQUEST: &str = "waybill-request";
    pub const CLOUDEVENT: &str = "waybill-cloudevent";
    pub const ERROR: &str = "waybill-error";
    pub const TRACEPARENT: &str = "traceparent";
    pub const REPLY_TO: &str = "reply-to";
    pub const REPLY_STATUS: &str = "reply-status";
    pub const CORRELATION_ID: &str = "correlation-id";
}

pub fn random_id() -> EventId {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid()
}

/// The same parts always give the same id, on any node.
pub fn derived_id<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> EventId {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&hash.finalize()[..16]);
    uuid::Builder::from_custom_bytes(bytes).into_uuid()
}
