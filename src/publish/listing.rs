//! What operators see of the outbox. Listing and finding block.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Publisher, aside, aside::Refused, outbox, outbox::Progress};
use crate::{
    event::Record,
    store::{DEAD_LANE, DeadKind, DeadLetter, StoreError, wall_time},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum EntryStatus {
    /// Waiting.
    NotProcessing,
    /// Tried, and failed.
    Retrying,
    /// Delivered, and kept for a while.
    Delete,
    Dead,
}

#[derive(Serialize)]
pub struct OutboxEntry {
    pub id: String,
    pub topic: Arc<str>,
    pub status: EntryStatus,
    pub retry_count: u32,
    pub max_retries: u32,
    pub next_retry_at: Option<Timestamp>,
    pub last_attempt_at: Option<Timestamp>,
    pub stored_at: Option<Timestamp>,
    pub bytes: usize,
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct TopicBacklog {
    pub topic: Arc<str>,
    /// Undelivered, refused records included.
    pub waiting: u64,
    pub refused: u64,
    /// Delivered and still kept.
    pub delivered: u64,
    pub bytes: u64,
    /// About how much of `bytes` cannot give way.
    pub waiting_bytes: u64,
    pub oldest: Option<Timestamp>,
    pub error: Option<String>,
}

impl Publisher {
    fn progress(&self, topic: &str) -> Progress {
        self.0.lanes.read().get(topic).map(|lane| lane.progress.lock().clone()).unwrap_or_default()
    }

    /// How many entries are in line for a topic.
    pub fn waiting(&self, topic: &str) -> u64 {
        let Some(delivered) = self.0.lanes.read().get(topic).map(|lane| lane.progress.lock().delivered) else {
            return 0;
        };
        self.store().extent(&outbox::log(topic)).next.saturating_sub(delivered)
    }

    /// Waiting entries and refused ones.
    pub fn undelivered(&self, topic: &str) -> u64 {
        self.waiting(topic) + self.store().extent(&outbox::aside_lane(topic)).count()
    }

    pub fn backlogs(&self) -> Vec<TopicBacklog> {
        let store = self.store();
        let describe = |topic: Arc<str>| {
            let (log, progress) = (outbox::log(&topic), self.progress(&topic));
            let (extent, aside) = (store.extent(&log), store.extent(&outbox::aside_lane(&topic)));
            let in_line = extent.next.saturating_sub(progress.delivered);
            let oldest = store
                .read_log(&log, progress.delivered, 1)
                .ok()
                .and_then(|chunk| Some(wall_time(chunk.frames.first()?.stored_at)));
            TopicBacklog {
                waiting: in_line + aside.count(),
                refused: aside.count(),
                delivered: progress
                    .delivered
                    .saturating_sub(extent.first.max(progress.expired_before(&self.0.settings))),
                bytes: extent.bytes + aside.bytes,
                waiting_bytes: (extent.bytes as f64 * in_line as f64 / extent.count().max(1) as f64) as u64
                    + aside.bytes,
                error: progress.trouble.filter(|_| in_line > 0),
                oldest,
                topic,
            }
        };
        outbox::topics(store).into_iter().map(describe).collect()
    }

    /// Up to `limit` entries: the dead and the refused, then those in line from the oldest, then the newest delivered.
    pub fn entries(
        &self,
        topic: Option<&str>,
        status: Option<EntryStatus>,
        limit: usize,
    ) -> Result<Vec<OutboxEntry>, StoreError> {
        let wanted = |entry: &OutboxEntry| {
            topic.is_none_or(|topic| *entry.topic == *topic) && status.is_none_or(|status| entry.status == status)
        };
        let (mut entries, mut apart) = (Vec::new(), HashSet::new());
        self.scan_apart(|entry| {
            apart.insert(entry.id.clone());
            entries.extend(Some(entry).filter(|entry| wanted(entry) && entries.len() < limit));
            apart.len() < 100_000
        })?;
        let topics: Vec<_> = outbox::topics(self.store())
            .into_iter()
            .filter(|name| topic.is_none_or(|topic| **name == *topic))
            .collect();
        for section in [EntryStatus::Retrying, EntryStatus::NotProcessing, EntryStatus::Delete] {
            for topic in topics.iter().filter(|_| status.is_none_or(|status| status == section)) {
                let (progress, room) = (self.progress(topic), (limit - entries.len()) as u64);
                let (delivered, tried) = (progress.delivered, progress.tried.max(progress.delivered));
                let positions = match section {
                    EntryStatus::Retrying => delivered..tried.min(delivered + room),
                    EntryStatus::NotProcessing => tried..tried + room,
                    _ => delivered.saturating_sub(room)..delivered,
                };
                self.scan_log(
                    topic,
                    &progress,
                    positions,
                    |_| true,
                    |entry| entries.extend((!apart.contains(&entry.id)).then_some(entry)),
                )?;
            }
        }
        Ok(entries)
    }

    /// Every entry with this id. It reads the whole outbox.
    pub fn find(&self, id: &str) -> Result<Vec<OutboxEntry>, StoreError> {
        let mut found = Vec::new();
        self.scan_apart(|entry| {
            found.extend((entry.id == id).then_some(entry));
            true
        })?;
        let is_apart = !found.is_empty();
        for topic in outbox::topics(self.store()) {
            let keep =
                |entry: OutboxEntry| found.extend((!is_apart || entry.status != EntryStatus::Delete).then_some(entry));
            self.scan_log(&topic, &self.progress(&topic), 0..u64::MAX, |record| record.id() == Some(id), keep)?;
        }
        Ok(found)
    }

    fn entry(&self, topic: &str, record: &Record, status: EntryStatus) -> OutboxEntry {
        OutboxEntry {
            id: record.id().unwrap_or_default().into(),
            topic: topic.into(),
            status,
            retry_count: 0,
            max_retries: self.0.settings.max_retries,
            next_retry_at: None,
            last_attempt_at: None,
            stored_at: None,
            bytes: record.size(),
            error: None,
        }
    }

    fn scan_log(
        &self,
        topic: &str,
        progress: &Progress,
        positions: std::ops::Range<u64>,
        is_wanted: impl Fn(&Record) -> bool,
        mut visit: impl FnMut(OutboxEntry),
    ) -> Result<(), StoreError> {
        let (log, mut from) = (outbox::log(topic), positions.start.max(progress.expired_before(&self.0.settings)));
        while from < positions.end {
            let chunk = self.store().read_log(&log, from, 256 << 10)?;
            if std::mem::replace(&mut from, chunk.next) == chunk.next {
                break;
            }
            let records =
                chunk.entries().map(|(position, stored_at, entry)| (position, stored_at, Record::from_stored(entry)));
            for (position, stored_at, record) in
                records.filter(|(position, _, record)| *position < positions.end && is_wanted(record))
            {
                if position < progress.delivered && aside::was_given_up(self.store(), topic, position) {
                    continue;
                }
                let (status, last, next) = if position < progress.delivered {
                    (
                        EntryStatus::Delete,
                        progress.marks.iter().find(|mark| position < mark.end).map(|mark| mark.until),
                        None,
                    )
                } else if position < progress.tried {
                    (EntryStatus::Retrying, progress.last_attempt_at, progress.next_retry_at)
                } else {
                    (EntryStatus::NotProcessing, None, progress.next_retry_at)
                };
                visit(OutboxEntry {
                    stored_at: Some(wall_time(stored_at)),
                    last_attempt_at: last.map(wall_time),
                    next_retry_at: next.map(wall_time),
                    error: progress.trouble.clone().filter(|_| status == EntryStatus::Retrying),
                    ..self.entry(topic, &record, status)
                });
            }
        }
        Ok(())
    }

    /// Visits the entries that have left the line: dead ones and refused ones.
    fn scan_apart(&self, mut visit: impl FnMut(OutboxEntry) -> bool) -> Result<(), StoreError> {
        self.store().scan_lane(DEAD_LANE, 0, |item| {
            let Some(letter) = item.decode::<DeadLetter>().filter(|letter| letter.kind == DeadKind::Event) else {
                return true;
            };
            let entry = self.entry(&letter.source, &Record::from_stored(letter.content), EntryStatus::Dead);
            visit(OutboxEntry {
                retry_count: letter.attempts,
                last_attempt_at: Some(wall_time(letter.died_at)),
                error: Some(letter.reason),
                ..entry
            })
        })?;
        for topic in outbox::topics(self.store()) {
            self.store().scan_lane(&outbox::aside_lane(&topic), 0, |item| {
                let Some(refused) = item.decode::<Refused>() else { return true };
                visit(OutboxEntry {
                    retry_count: refused.refusals,
                    last_attempt_at: Some(wall_time(refused.last_attempt_at)),
                    next_retry_at: Some(wall_time(
                        refused.last_attempt_at + self.0.settings.retry_every.as_millis() as i64,
                    )),
                    error: Some(refused.reason.clone()),
                    ..self.entry(&topic, &refused.record(), EntryStatus::Retrying)
                })
            })?;
        }
        Ok(())
    }
}
