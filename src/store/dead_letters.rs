//! The lane of everything that could not be delivered. Only an operator takes things out of it.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Batch, Store, StoreError, encode, wall_ms};

pub const DEAD_LANE: &str = "dead";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeadKind {
    /// A record that did not reach its topic. The source is the topic.
    Event,
    /// A notification or callback that did not reach its receiver. The source is the delivery lane.
    Delivery,
    /// A record that subscriptions could not read. The source is the topic.
    Unreadable,
    /// Stored entries that no longer open. There is nothing to replay.
    Damaged,
    /// Records that their topic dropped before subscriptions read them. There is nothing to replay.
    Gap,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DeadLetter {
    pub kind: DeadKind,
    pub id: String,
    pub source: String,
    /// Never quotes the content.
    pub reason: String,
    pub attempts: u32,
    /// Wall-clock milliseconds.
    pub died_at: i64,
    pub content: Bytes,
}

impl DeadLetter {
    pub fn new(kind: DeadKind, id: &str, source: &str, reason: impl ToString, content: Bytes) -> Self {
        Self {
            kind,
            id: id.into(),
            source: source.into(),
            reason: reason.to_string(),
            attempts: 0,
            died_at: wall_ms(),
            content,
        }
    }

    pub fn damaged(source: &str, positions: std::ops::Range<u64>) -> Self {
        let reason = format!("entries {} to {} are damaged on disk", positions.start, positions.end - 1);
        tracing::error!(source, reason, "setting damaged entries aside");
        Self::new(DeadKind::Damaged, &format!("damaged-{}", positions.start), source, reason, Bytes::new())
    }
}

impl Batch {
    pub fn bury(&mut self, letter: &DeadLetter) {
        metrics::counter!("waybill_dead_letters_total").increment(1);
        self.enqueue(DEAD_LANE, 0, encode(letter));
    }
}

impl Store {
    /// Empties a lane into dead letters. `source` is named for an item that is damaged. Blocks.
    pub fn bury_lane<T: DeserializeOwned>(
        &self,
        lane: &Arc<str>,
        source: &str,
        letter: impl Fn(T) -> DeadLetter,
    ) -> Result<(), StoreError> {
        while self.extent(lane).count() > 0 {
            let mut batch = Batch::default();
            for item in self.read_lane(lane, 0, 1024)? {
                batch.dequeue(lane.clone(), item.number);
                batch.bury(
                    &item.decode().map_or_else(|| DeadLetter::damaged(source, item.number..item.number + 1), &letter),
                );
            }
            self.commit_blocking(batch)?;
        }
        Ok(())
    }
}
