//! A list of writes that are stored together or not at all.

use std::sync::Arc;

use bytes::Bytes;

use super::{Key, journal::Row};

#[derive(Default)]
pub struct Batch(pub(super) Vec<Write>);

pub(super) enum Write {
    Append { log: Arc<str>, entries: Vec<Bytes> },
    Trim { log: Arc<str>, trim: Trim },
    Cursor { log: Arc<str>, reader: Arc<str>, position: Option<u64> },
    Enqueue { lane: Arc<str>, replacing: Option<u64>, due_ms: u64, value: Vec<u8> },
    Dequeue { lane: Arc<str>, number: u64 },
    Put { space: Arc<str>, key: Key, expires_ms: u64, value: Vec<u8> },
    Delete { space: Arc<str>, key: Key, if_expired: bool },
    Journal(Key, Row),
    FileJournal,
}

/// Which of a log's oldest frames to remove. A frame that a cursor has not passed always stays.
#[derive(Clone, Copy)]
pub struct Trim {
    pub before_position: u64,
    /// Wall-clock milliseconds.
    pub stored_before: i64,
    /// Stops once this much is freed, which also keeps a transaction short.
    pub bytes_max: u64,
}

impl Trim {
    pub const ALL: Self = Self { before_position: u64::MAX, stored_before: i64::MAX, bytes_max: 32 << 20 };
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn append(&mut self, log: impl Into<Arc<str>>, entries: Vec<Bytes>) {
        self.0.push(Write::Append { log: log.into(), entries });
    }

    pub fn trim(&mut self, log: impl Into<Arc<str>>, trim: Trim) {
        self.0.push(Write::Trim { log: log.into(), trim });
    }

    /// `None` removes the cursor.
    pub fn set_cursor(&mut self, log: impl Into<Arc<str>>, reader: impl Into<Arc<str>>, position: Option<u64>) {
        self.0.push(Write::Cursor { log: log.into(), reader: reader.into(), position });
    }

    /// `due_ms` is on the steady clock.
    pub fn enqueue(&mut self, lane: impl Into<Arc<str>>, due_ms: u64, value: Vec<u8>) {
        self.0.push(Write::Enqueue { lane: lane.into(), replacing: None, due_ms, value });
    }

    /// Changes an item and keeps its place. Nothing happens if it is gone.
    pub fn requeue(&mut self, lane: impl Into<Arc<str>>, number: u64, due_ms: u64, value: Vec<u8>) {
        self.0.push(Write::Enqueue { lane: lane.into(), replacing: Some(number), due_ms, value });
    }

    pub fn dequeue(&mut self, lane: impl Into<Arc<str>>, number: u64) {
        self.0.push(Write::Dequeue { lane: lane.into(), number });
    }

    pub fn put(&mut self, space: impl Into<Arc<str>>, key: Key, value: Vec<u8>) {
        self.put_until(space, key, u64::MAX, value);
    }

    /// `expires_ms` is on the steady clock.
    pub fn put_until(&mut self, space: impl Into<Arc<str>>, key: Key, expires_ms: u64, value: Vec<u8>) {
        self.0.push(Write::Put { space: space.into(), key, expires_ms, value });
    }

    pub fn delete(&mut self, space: impl Into<Arc<str>>, key: Key) {
        self.0.push(Write::Delete { space: space.into(), key, if_expired: false });
    }
}
