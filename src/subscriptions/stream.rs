//! One reading of one topic: its records become events, less the repeats, with what the source left out filled in.

use std::sync::Arc;

use super::{
    conceal,
    facts::EventFacts,
    matching::{About, Audience, Matching},
    memory::{Memory, Verdict},
    notice::{Body, Notice},
    rows::Rows,
    seen::Seen,
};
use crate::{
    broker::Consumed,
    catalog::Topic,
    config::Span,
    event::{
        change::{ChangeEvent, without_confluent_prefix},
        derived_id,
        json::{self, Node},
    },
    store::{Batch, Store, StoreError, wall_time},
};

const DEDUP_WINDOW: Span = Span::seconds(60);

pub(super) struct Stream {
    /// The name of its cursors.
    pub reader: Arc<str>,
    /// Off where the main reading has already made dead letters of what cannot be read.
    pub buries: bool,
    seen: Seen,
    memories: Rows<Memory>,
    window_ms: u64,
}

/// One change of a record that may hold several.
pub(super) struct Decoded<'r> {
    pub id: String,
    pub change: ChangeEvent,
    pub consumed: &'r Consumed,
}

impl Stream {
    pub fn load(store: &Store, reader: Arc<str>, topic: &str) -> Result<Self, StoreError> {
        let name = format!("{reader}/{topic}");
        Ok(Self {
            seen: Seen::load(store, &name)?,
            memories: Rows::new(format!("memory/{name}")),
            window_ms: DEDUP_WINDOW.as_millis(),
            buries: true,
            reader,
        })
    }

    pub fn remember_as(&self, other: &Self, store: &Store) -> Result<(), StoreError> {
        self.memories.copy_from(&other.memories, store)
    }

    pub fn erase(self, store: &Store, batch: &mut Batch) -> Result<(), StoreError> {
        self.seen.erase(batch);
        self.memories.erase(store, batch)
    }

    pub fn flush(&mut self, store: &Store, batch: &mut Batch) {
        self.seen.flush(store, batch);
        self.memories.flush(store, batch, |memory| Some(if memory.is_lasting() { u64::MAX } else { self.window_ms }));
    }

    pub fn read(
        &mut self,
        topic: &Arc<Topic>,
        records: &[Consumed],
        audience: &Audience<'_>,
        matching: &mut Matching,
    ) -> Result<(), StoreError> {
        let store = matching.store().clone();
        self.window_ms = topic.spec.dedup_window.unwrap_or(DEDUP_WINDOW).as_millis();
        self.seen.expire(store.steady_ms(), self.window_ms);
        metrics::counter!("waybill_subscription_records_total").increment(records.len() as u64);
        let mut changes = Vec::new();
        for consumed in records {
            let read = with_payload(topic, consumed, |payload| match topic.holds_changes() {
                true => decode(topic, consumed, payload).map(|decoded| changes.extend(decoded)).map(Ok),
                false => Ok(self.plain(topic, consumed, payload, audience, matching)),
            });
            match read {
                Ok(stored) => stored.transpose().map(drop)?,
                Err(reason) if self.buries => matching.outgoing.unreadable(consumed, &record_id(consumed), reason),
                Err(_) => {}
            }
            self.commit_if_large(matching)?;
        }
        changes.sort_by_key(|decoded| decoded.change.timestamp);
        for decoded in changes {
            self.change(topic, decoded, audience, matching)?;
            self.commit_if_large(matching)?;
        }
        Ok(())
    }

    /// A poll that fans out widely is committed in parts. The offsets come last, and the seen ids cover a crash between.
    fn commit_if_large(&mut self, matching: &mut Matching) -> Result<(), StoreError> {
        if matching.is_large() || self.memories.is_full() {
            let mut batch = Batch::default();
            self.flush(matching.store(), &mut batch);
            matching.commit(batch)?;
        }
        Ok(())
    }

    fn plain(
        &mut self,
        topic: &Arc<Topic>,
        consumed: &Consumed,
        payload: Node<'_>,
        audience: &Audience<'_>,
        matching: &mut Matching,
    ) -> Result<(), StoreError> {
        let key = String::from_utf8_lossy(consumed.record.key().unwrap_or_default());
        let subject = conceal::key(topic, key, payload, matching.store().common_sealer());
        let facts = EventFacts { topic, record: &consumed.record, payload };
        // Most events concern nobody, and need no id at all.
        let notice = || {
            let id = record_id(consumed);
            self.seen.is_new(&id).then(|| {
                Notice::new(id, topic, &subject, Body::Plain(String::from_utf8_lossy(json::text(payload)).into()))
            })
        };
        let about = About { subject: &subject, kind: None, is_superseded: false };
        matching.offer(&facts, about, |subscription| audience(subscription, consumed), notice)
    }

    fn change(
        &mut self,
        topic: &Arc<Topic>,
        decoded: Decoded<'_>,
        audience: &Audience<'_>,
        matching: &mut Matching,
    ) -> Result<(), StoreError> {
        let Decoded { id, mut change, consumed } = decoded;
        if !self.seen.is_new(&id) {
            return Ok(());
        }
        let (subject, stored_ms) = (change.subject(), u64::try_from(consumed.stored_at).unwrap_or_default());
        let observe = |memory: &mut Memory| {
            let verdict = memory.observe(&mut change, topic.spec.remember, stored_ms, self.window_ms);
            ((verdict, memory.supersedes(&change)), true)
        };
        let (Verdict::Notify, is_superseded) = self.memories.with(matching.store(), &subject, observe)? else {
            return Ok(());
        };
        let unknown = change
            .changed_properties
            .iter()
            .filter(|name| !change.kind.is_creation() && !change.old_values.contains_key(*name));
        metrics::counter!("waybill_unknown_old_values_total").increment(unknown.count() as u64);
        let (text, kind) = (serde_json::to_vec(&change).unwrap_or_default(), change.kind);
        let document = match json::parse(&text, json::DEPTH_ANY) {
            Ok(document) => document,
            Err(error) => {
                matching.outgoing.unreadable(consumed, &id, error.to_string());
                return Ok(());
            }
        };
        let facts = EventFacts { topic, record: &consumed.record, payload: document.root() };
        conceal::ids(topic, &mut change, matching.store().common_sealer());
        let notice = || Some(Notice::new(id, topic, &change.subject(), Body::Change(change.into())));
        let about = About { subject: &subject, kind: Some(kind), is_superseded };
        matching.offer(&facts, about, |subscription| audience(subscription, consumed), notice)
    }
}

/// Runs `read` on a record's payload. A tombstone has none.
pub(super) fn with_payload<T>(
    topic: &Topic,
    consumed: &Consumed,
    read: impl FnOnce(Node<'_>) -> Result<T, String>,
) -> Result<Option<T>, String> {
    match without_confluent_prefix(consumed.record.value()) {
        b"" => Ok(None),
        value => {
            read(topic.envelope.unwrap(json::parse(value, json::DEPTH_ANY).map_err(|error| error.to_string())?.root()))
                .map(Some)
        }
    }
}

pub(super) fn decode<'r>(topic: &Topic, consumed: &'r Consumed, payload: Node<'_>) -> Result<Vec<Decoded<'r>>, String> {
    let changes = topic
        .changes(json::text(payload), consumed.record.key(), wall_time(consumed.stored_at))
        .map_err(|error| error.to_string())?;
    let record_id = record_id(consumed);
    let decoded = |(place, mut change): (u32, ChangeEvent)| {
        let id = match (change.id.take(), place) {
            (Some(own), 0) => own,
            (_, 0) => record_id.clone(),
            (own, _) => derived_id([own.as_ref().unwrap_or(&record_id).as_bytes(), &place.to_le_bytes()]).to_string(),
        };
        Decoded { id, change, consumed }
    };
    Ok((0..).zip(changes).map(decoded).collect())
}

/// Waybill's id, else a CloudEvent's, else one made from the record's place.
fn record_id(consumed: &Consumed) -> String {
    let record = &consumed.record;
    match (record.id(), record.header("ce_source").zip(record.header("ce_id"))) {
        (Some(id), _) => id.into(),
        (None, Some((source, id))) => derived_id([source, id]).to_string(),
        (None, None) => derived_id([
            consumed.topic.as_bytes(),
            &consumed.partition.to_le_bytes(),
            &consumed.offset.to_le_bytes(),
            &consumed.stored_at.to_le_bytes(),
        ])
        .to_string(),
    }
}
