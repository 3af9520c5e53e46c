//! Looking at a topic's records, for people and scripts. Everything here blocks.

use std::{
    collections::HashMap,
    str::FromStr,
    time::{Duration, Instant},
};

use super::{Broker, BrokerError, Consumed, Feed, Home, Membership, Offsets, Origin, local};
use crate::{catalog::Topic, store::StoreError};

const PAGE_BYTES: usize = 16 << 20;
/// A partition that ends in a transaction's marker never gives its last offset, so a read also ends on silence.
const SILENCE_MAX: Duration = Duration::from_millis(1500);

pub enum From {
    Earliest,
    /// The end: only what is written from now on.
    Latest,
    /// The newest records.
    Recent,
    /// Only these partitions.
    Offsets(Offsets),
}

impl FromStr for From {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pair = |pair: &str| {
            pair.split_once(':').and_then(|(partition, offset)| {
                Some((partition.parse().ok()?, offset.parse::<i64>().ok()?.try_into().ok()?))
            })
        };
        match text.to_ascii_lowercase().as_str() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            "recent" => Ok(Self::Recent),
            pairs => pairs
                .split(',')
                .map(pair)
                .collect::<Option<_>>()
                .map(Self::Offsets)
                .ok_or("`from` is earliest, latest, recent, or partition:offset"),
        }
    }
}

pub struct Page {
    pub records: Vec<Consumed>,
    /// Where to go on from.
    pub next: Offsets,
}

impl Broker {
    /// Each partition's first offset, and the one past its last.
    pub fn bounds(&self, topic: &Topic) -> Result<(Offsets, Offsets), BrokerError> {
        if topic.is_kept_locally() {
            let extents = (0..topic.partitions)
                .map(|partition| (partition, self.store.extent(&local::log(&topic.name, partition))));
            return Ok(extents
                .map(|(partition, extent)| ((partition, extent.first), (partition, extent.next)))
                .unzip());
        }
        self.kafka.as_ref().ok_or(BrokerError::Unreachable)?.bounds(&topic.name)
    }

    /// How many records the slowest reader of each partition has yet to read.
    pub fn unread(&self, topic: &Topic) -> Result<u64, BrokerError> {
        let (home, (_, ends)) = (super::Home::of(topic), self.bounds(topic)?);
        let cursors = self.store.cursors(&home.log(&topic.name, ""))?;
        let ends: HashMap<_, _> =
            ends.iter().map(|(partition, end)| (home.log(&topic.name, partition), *end)).collect();
        let behind = |(log, _, position): &(String, String, u64)| Some(ends.get(log)?.saturating_sub(*position));
        Ok(cursors
            .chunk_by(|one, other| one.0 == other.0)
            .filter_map(|readers| readers.iter().filter_map(behind).max())
            .sum())
    }

    /// The records of local topics that have this id. It reads them all.
    pub fn find_local(&self, id: &str) -> Result<Vec<Consumed>, StoreError> {
        let mut found = Vec::new();
        for (log, extent) in self.store.extents(&format!("{}/", local::SHARE)) {
            let mut parts = log.split('/').skip(1);
            let Some((topic, partition)) =
                parts.next().map(Into::into).zip(parts.next().and_then(|number| number.parse().ok()))
            else {
                continue;
            };
            let (mut next, mut records) = (extent.first, Vec::new());
            while next < extent.next {
                let before = next;
                local::read(&self.store, (&topic, partition), &mut next, 1 << 20, &mut records)?;
                found.extend(records.drain(..).filter(|consumed| consumed.record.id() == Some(id)));
                next = next.max(before + 1);
            }
        }
        Ok(found)
    }

    /// Up to `limit` records, oldest first. When there are none, it waits up to `wait` for the first.
    pub fn browse(&self, topic: &Topic, from: &From, limit: usize, wait: Duration) -> Result<Page, BrokerError> {
        let (starts, ends) = self.bounds(topic)?;
        let begin = |(partition, end): (&u32, &u64)| {
            let wanted = match from {
                From::Earliest => 0,
                From::Latest => *end,
                From::Recent => end.saturating_sub(limit as u64),
                From::Offsets(offsets) => *offsets.get(partition)?,
            };
            Some((*partition, wanted.min(*end).max(starts.get(partition).copied().unwrap_or(0))))
        };
        let mut next: Offsets = ends.iter().filter_map(begin).collect();
        let is_behind =
            |next: &Offsets| next.iter().any(|(partition, offset)| ends.get(partition).is_some_and(|end| offset < end));
        let (bell, started, mut heard) = (self.bell(), Instant::now(), Instant::now());
        let mut feed = Feed::new(self, "waybill-browse".into(), Membership::Alone, bell.clone());
        feed.follow(
            &topic.name,
            Home::of(topic),
            ends.clone().into_iter().chain(next.clone()).collect(),
            Origin::Earliest,
        );
        let (mut records, mut reached, mut bytes) = (Vec::new(), next.clone(), 0);
        let wanted = if matches!(from, From::Recent) { limit.saturating_mul(next.len()) } else { limit };
        while records.len() < wanted && bytes < PAGE_BYTES {
            if !(is_behind(&reached) && heard.elapsed() < SILENCE_MAX || records.is_empty() && started.elapsed() < wait)
            {
                break;
            }
            let polled = feed.poll()?;
            if polled.records.is_empty() {
                bell.wait(Duration::from_millis(50));
            }
            for consumed in polled.records.into_iter().filter(|consumed| next.contains_key(&consumed.partition)) {
                (heard, bytes) = (Instant::now(), bytes + consumed.record.size());
                reached.insert(consumed.partition, consumed.offset + 1);
                records.push(consumed);
            }
        }
        let mut records = in_time_order(records);
        if matches!(from, From::Recent) {
            records.drain(..records.len().saturating_sub(limit));
            return Ok(Page { records, next: reached });
        }
        records.truncate(limit);
        next.extend(records.iter().map(|consumed| (consumed.partition, consumed.offset + 1)));
        Ok(Page { records, next })
    }
}

/// Interleaves partitions by time, and keeps each partition's own order even if its clock stepped back.
fn in_time_order(records: Vec<Consumed>) -> Vec<Consumed> {
    let mut latest = std::collections::HashMap::new();
    let mut timed: Vec<_> = records
        .into_iter()
        .map(|consumed| {
            let time = latest.entry(consumed.partition).or_insert(i64::MIN);
            *time = consumed.stored_at.max(*time);
            (*time, consumed)
        })
        .collect();
    timed.sort_by_key(|(time, _)| *time);
    timed.into_iter().map(|(_, consumed)| consumed).collect()
}
