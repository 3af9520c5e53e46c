//! Topics in the local store: one log for each partition.

use std::{collections::BTreeMap, sync::Arc};

use super::Consumed;
use crate::{
    catalog::{Catalog, Topic},
    config::Span,
    event::Record,
    store::{Batch, Store, StoreError, Trim, wall_ms},
};

pub const SHARE: &str = "topic";

/// A topic that is taken out of the catalog by mistake and put back still has its records.
const ORPHANS_KEPT: Span = Span::hours(7 * 24);

/// The seed of the hash by which Java's producer places a key.
const KAFKA_SEED: u32 = 0x9747_b28c;

pub(super) fn log(topic: &str, partition: impl std::fmt::Display) -> String {
    format!("{SHARE}/{topic}/{partition}")
}

/// Adds the records to the batch, each on the partition that Kafka would give it.
pub fn append<'a>(batch: &mut Batch, topic: &Topic, records: impl Iterator<Item = &'a Record>) {
    let mut by_partition = BTreeMap::<u32, Vec<_>>::new();
    for record in records {
        let hashed = || record.key().map_or_else(rand::random, |key| murmur2::murmur2(key, KAFKA_SEED) & 0x7fff_ffff);
        by_partition
            .entry(record.partition().unwrap_or_else(hashed) % topic.partitions)
            .or_default()
            .push(record.stored().clone());
    }
    by_partition.into_iter().for_each(|(partition, entries)| batch.append(log(&topic.name, partition), entries));
}

/// Reads on from `next`, and moves it. Gives the offsets that were passed over because they are gone or damaged.
pub(super) fn read(
    store: &Store,
    (topic, partition): (&Arc<str>, u32),
    next: &mut u64,
    bytes_max: usize,
    out: &mut Vec<Consumed>,
) -> Result<Option<std::ops::Range<u64>>, StoreError> {
    let chunk = store.read_log(&log(topic, partition), *next, bytes_max)?;
    let first = chunk.frames.first().map_or(chunk.next, |frame| frame.first);
    let missed = chunk.damaged.clone().or((first > *next).then_some(*next..first));
    *next = chunk.next;
    let consumed = |(offset, stored_at, entry)| Consumed {
        topic: topic.clone(),
        partition,
        offset,
        stored_at,
        record: Record::from_stored(entry),
    };
    out.extend(chunk.entries().map(consumed));
    Ok(missed)
}

/// Removes what is past its topic's retention.
pub async fn apply_retention(store: &Store, catalog: &Catalog) -> Result<(), StoreError> {
    for (log, _) in store.extents(&format!("{SHARE}/")).into_iter().filter(|(_, extent)| extent.count() > 0) {
        let topic = log.split('/').nth(1).and_then(|name| catalog.topic(name));
        let kept = topic.and_then(|topic| topic.spec.retention).unwrap_or(ORPHANS_KEPT);
        store.trim_log(&log, Trim { stored_before: wall_ms() - kept.as_millis() as i64, ..Trim::ALL }).await?;
    }
    Ok(())
}
