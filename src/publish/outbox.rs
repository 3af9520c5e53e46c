//! How the outbox lies in the store: for each topic a log, a cursor, and the times at which the cursor moved.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    config,
    store::{self, Batch, Store, StoreError, Trim, wall_ms},
};

const SHARE: &str = "outbox";
pub(super) const ASIDE_SHARE: &str = "aside";
const CURSOR: &str = "delivered";

pub(super) fn log(topic: &str) -> Arc<str> {
    format!("{SHARE}/{topic}").into()
}

pub(super) fn aside_lane(topic: &str) -> Arc<str> {
    format!("{ASIDE_SHARE}/{topic}").into()
}

/// The topics that have entries, delivered or not.
pub(super) fn topics(store: &Store) -> Vec<Arc<str>> {
    let logs = store.extents(&log("")).into_iter().chain(store.extents(&aside_lane("")));
    let names =
        logs.filter(|(_, extent)| extent.count() > 0).filter_map(|(log, _)| Some(log.split_once('/')?.1.into()));
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

pub(super) fn bytes(store: &Store) -> u64 {
    store.share_bytes(SHARE) + store.share_bytes(ASIDE_SHARE)
}

pub(super) async fn trim(store: &Store, topic: &str, before_position: u64) -> Result<(), StoreError> {
    let log = log(topic);
    if store.extent(&log).first >= before_position {
        return Ok(());
    }
    store.trim_log(&log, Trim { before_position, ..Trim::ALL }).await
}

/// Removes some of each topic's oldest delivered entries. Gives whether that freed anything.
pub(super) async fn give_way(store: &Store, delivered: Vec<(Arc<str>, u64)>, bytes_wanted: u64) -> bool {
    let mut logs: Vec<_> = delivered.into_iter().map(|(topic, position)| (log(&topic), position)).collect();
    logs.retain(|(log, position)| store.extent(log).first < *position);
    let firsts = || logs.iter().map(|(log, _)| store.extent(log).first).sum::<u64>();
    let (before, mut batch) = (firsts(), Batch::default());
    for (log, before_position) in &logs {
        batch.trim(
            log.clone(),
            Trim {
                before_position: *before_position,
                bytes_max: bytes_wanted.clamp(1, Trim::ALL.bytes_max),
                ..Trim::ALL
            },
        );
    }
    !batch.is_empty() && store.commit(batch).await.is_ok() && firsts() > before
}

/// Where a topic's outbox stands. Each entry's status and times are derived from this, so a tick costs nothing for each.
#[derive(Clone, Default)]
pub(super) struct Progress {
    /// Synced: everything before this position is settled.
    pub delivered: u64,
    /// Waiting entries before this position have been through a failed attempt.
    pub tried: u64,
    pub last_attempt_at: Option<i64>,
    pub next_retry_at: Option<i64>,
    /// Why the topic is paused.
    pub trouble: Option<String>,
    pub marks: Vec<Mark>,
}

/// The entries from the previous mark up to `end` were delivered between these wall-clock times.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Mark {
    pub end: u64,
    pub from: i64,
    pub until: i64,
}

impl Progress {
    pub fn load(store: &Store, topic: &str) -> Result<Self, StoreError> {
        let log = log(topic);
        if store.extent(&log).next == 0 {
            return Ok(Self::default());
        }
        // Without its marks, a topic only keeps delivered entries for longer.
        let marks = store
            .get(SHARE, store.key(&[topic.as_bytes()]))
            .ok()
            .flatten()
            .and_then(|bytes| store::decode(&bytes).ok());
        Ok(Self {
            delivered: store.cursor(&log, CURSOR)?.unwrap_or(0),
            marks: marks.unwrap_or_default(),
            ..Self::default()
        })
    }

    /// The marks as they will be once `delivered` is synced, which this adds to the batch.
    pub fn advanced(
        &self,
        store: &Store,
        topic: &str,
        delivered: u64,
        settings: &config::Outbox,
        batch: &mut Batch,
    ) -> Vec<Mark> {
        let (now, expired) = (wall_ms(), self.expired_before(settings));
        let mut marks: Vec<_> = self.marks.iter().copied().filter(|mark| mark.end >= expired).collect();
        match marks.last_mut() {
            Some(last) if now - last.from < settings.keep_delivered.as_millis() as i64 / 64 => {
                (last.end, last.until) = (delivered, now)
            }
            _ => marks.push(Mark { end: delivered, from: now, until: now }),
        }
        batch.set_cursor(log(topic), CURSOR, Some(delivered));
        batch.put(SHARE, store.key(&[topic.as_bytes()]), store::encode(&marks));
        marks
    }

    /// Entries before this position were delivered longer ago than `keep_delivered`.
    pub fn expired_before(&self, settings: &config::Outbox) -> u64 {
        let cutoff = wall_ms() - settings.keep_delivered.as_millis() as i64;
        self.marks.iter().take_while(|mark| mark.until <= cutoff).last().map_or(0, |mark| mark.end)
    }
}
