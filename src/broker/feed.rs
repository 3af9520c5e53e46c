//! Follows any number of topics, on Kafka and local alike, from one thread. The caller stores the offsets.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Bell, Broker, BrokerError, Consumed, Home, Offsets,
    kafka::{Reader, Seek},
    local,
};
use crate::store::{Batch, StoreError, wall_ms};

const POLL_BYTES: usize = 2 << 20;
const LOOK_AGAIN_WHILE_WAITING: Duration = Duration::from_millis(250);
const LOOK_FOR_NEW_PARTITIONS: Duration = Duration::from_secs(10);

/// Where to begin on a topic that has no offsets yet.
#[derive(Clone, Copy)]
pub enum Origin {
    Earliest,
    /// At the end as it was at this wall-clock time. The time matters only if Kafka cannot be asked at once.
    Latest(i64),
}

pub enum Membership {
    /// Reads every partition.
    Alone,
    /// Shares Kafka's partitions with the other members of the group.
    Shared,
}

/// Offsets that can no longer be read.
pub struct Gap {
    pub topic: Arc<str>,
    pub partition: u32,
    pub offsets: std::ops::Range<u64>,
}

#[derive(Default)]
pub struct Polled {
    /// In order within each partition.
    pub records: Vec<Consumed>,
    pub gaps: Vec<Gap>,
    /// The topics whose offsets have changed.
    pub moved: BTreeSet<Arc<str>>,
    /// The group took partitions away from this member.
    pub lost_partitions: bool,
}

struct Followed {
    home: Home,
    origin: Origin,
    next: Offsets,
    is_attached: bool,
    is_damaged: bool,
}

pub struct Feed {
    broker: Broker,
    group: String,
    membership: Membership,
    bell: Arc<Bell>,
    reader: Option<Reader>,
    topics: BTreeMap<Arc<str>, Followed>,
    look_at: Instant,
    /// The local topic after which the next poll begins, so that a busy one starves no other.
    last_read: Arc<str>,
}

impl Feed {
    pub fn new(broker: &Broker, group: String, membership: Membership, bell: Arc<Bell>) -> Self {
        Self {
            broker: broker.clone(),
            group,
            membership,
            bell,
            reader: None,
            topics: BTreeMap::new(),
            look_at: Instant::now(),
            last_read: "".into(),
        }
    }

    /// Starts, or starts again, to follow a topic. A partition that `offsets` lacks is new, and is read from its start.
    pub fn follow(&mut self, topic: &Arc<str>, home: Home, offsets: Offsets, origin: Origin) {
        self.unfollow(topic);
        self.topics
            .insert(topic.clone(), Followed { home, origin, next: offsets, is_attached: false, is_damaged: false });
        self.look_at = Instant::now();
    }

    pub fn unfollow(&mut self, topic: &str) {
        if let (Some(followed), Some(reader)) = (self.topics.remove(topic), &mut self.reader) {
            reader.detach(topic, followed.next.keys().copied());
        }
    }

    pub fn home(&self, topic: &str) -> Option<&Home> {
        self.topics.get(topic).map(|followed| &followed.home)
    }

    pub fn topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.topics.keys()
    }

    /// `None` until it is known where the topic is read from. Anything written after that is seen.
    pub fn offsets(&self, topic: &str) -> Option<&Offsets> {
        self.topics.get(topic).map(|followed| &followed.next).filter(|offsets| !offsets.is_empty())
    }

    /// Adds a topic's offsets to a batch, as the cursors of `reader`.
    pub fn save(&self, topic: &str, reader: &str, batch: &mut Batch) {
        let Some(followed) = self.topics.get(topic) else { return };
        followed.next.iter().for_each(|(partition, offset)| {
            batch.set_cursor(followed.home.log(topic, partition), reader, Some(*offset))
        });
    }

    /// Tells Kafka how far these topics are read. Call it only once the offsets are stored.
    pub fn acknowledge<'a>(&self, topics: impl IntoIterator<Item = &'a Arc<str>>) {
        let on_kafka = topics
            .into_iter()
            .filter_map(|name| Some((&**name, &self.topics.get(name).filter(|it| it.home == Home::Kafka)?.next)));
        self.reader.iter().zip([on_kafka]).for_each(|(reader, offsets)| reader.commit(offsets));
    }

    /// Takes what is there now. Wait on the bell when it is empty.
    pub fn poll(&mut self) -> Result<Polled, BrokerError> {
        let mut polled = Polled::default();
        if Instant::now() >= self.look_at {
            self.attach_local(&mut polled);
            if let Err(error) = self.attach_kafka(&mut polled) {
                tracing::debug!(%error, "cannot look up Kafka's topics yet");
            }
            let is_waiting = self.topics.values().any(|followed| !followed.is_attached);
            self.look_at = Instant::now() + if is_waiting { LOOK_AGAIN_WHILE_WAITING } else { LOOK_FOR_NEW_PARTITIONS };
        }
        self.poll_local(&mut polled)?;
        self.poll_kafka(&mut polled);
        Ok(polled)
    }

    fn attach_local(&mut self, polled: &mut Polled) {
        for (name, followed) in self.topics.iter_mut().filter(|(_, followed)| !followed.is_attached) {
            let Home::Local { partitions } = followed.home else { continue };
            let from_end = followed.next.is_empty() && matches!(followed.origin, Origin::Latest(_));
            for partition in 0..partitions {
                let extent = self.broker.store.extent(&local::log(name, partition));
                followed.next.entry(partition).or_insert(if from_end { extent.next } else { extent.first });
            }
            followed.is_attached = true;
            polled.moved.insert(name.clone());
        }
    }

    fn attach_kafka(&mut self, polled: &mut Polled) -> Result<(), BrokerError> {
        let wanted = self.topics.values().any(|followed| followed.home == Home::Kafka);
        let Some(kafka) = self.broker.kafka.as_ref().filter(|kafka| wanted && kafka.is_up()) else { return Ok(()) };
        let reader = match &mut self.reader {
            Some(reader) => reader,
            empty => empty.insert(Reader::new(kafka, &self.group, &self.membership, self.bell.clone())?),
        };
        let layout = reader.layout()?;
        for (name, followed) in self.topics.iter_mut().filter(|(_, followed)| followed.home == Home::Kafka) {
            let Some(count) = layout.get(&**name).copied() else { continue };
            let unknown: Vec<u32> = (0..count).filter(|partition| !followed.next.contains_key(partition)).collect();
            let seek = match followed.origin {
                // Nodes of a group learn of a topic at different moments, and must agree on where it starts.
                Origin::Latest(time) if followed.next.is_empty() => {
                    match wall_ms() - time < 200 && matches!(self.membership, Membership::Alone) {
                        true => Seek::End,
                        false => Seek::Time(time),
                    }
                }
                _ => Seek::Start,
            };
            let found = reader.find(name, &unknown, seek)?;
            followed.next.extend(&found);
            let to_attach = if followed.is_attached { &found } else { &followed.next };
            if !to_attach.is_empty() {
                reader.attach(name, to_attach)?;
                polled.moved.insert(name.clone());
            }
            followed.is_attached = true;
        }
        Ok(())
    }

    fn poll_local(&mut self, polled: &mut Polled) -> Result<(), BrokerError> {
        let is_local =
            |(_, followed): &(&Arc<str>, &mut Followed)| followed.is_attached && followed.home != Home::Kafka;
        let (earlier, later): (Vec<_>, Vec<_>) =
            self.topics.iter_mut().filter(is_local).partition(|(name, _)| **name <= self.last_read);
        let mut bytes = 0;
        for (name, followed) in later.into_iter().chain(earlier) {
            let (share, before) = (POLL_BYTES / followed.next.len().max(1), polled.records.len());
            for (partition, next) in &mut followed.next {
                let start = *next;
                let missed = match local::read(&self.broker.store, (name, *partition), next, share, &mut polled.records)
                {
                    // A damaged page cannot be passed over. It holds up its own partition alone.
                    Err(StoreError::Damaged) => {
                        if !std::mem::replace(&mut followed.is_damaged, true) {
                            tracing::error!(
                                topic = &**name,
                                partition,
                                "a partition is damaged; run `waybill store verify`"
                            );
                        }
                        continue;
                    }
                    other => other?,
                };
                polled.gaps.extend(missed.map(|offsets| Gap { topic: name.clone(), partition: *partition, offsets }));
                polled.moved.extend((*next != start).then(|| name.clone()));
            }
            bytes += polled.records[before..].iter().map(|consumed| consumed.record.size()).sum::<usize>();
            if bytes >= POLL_BYTES {
                self.last_read = name.clone();
                break;
            }
        }
        Ok(())
    }

    fn poll_kafka(&mut self, polled: &mut Polled) {
        let Some(reader) = &mut self.reader else { return };
        let mut bytes = 0;
        while let Some(consumed) = (bytes < POLL_BYTES).then(|| reader.next()).flatten() {
            bytes += consumed.record.size();
            let Some(followed) = self.topics.get_mut(&consumed.topic).filter(|followed| followed.home == Home::Kafka)
            else {
                continue;
            };
            let next = followed.next.entry(consumed.partition).or_default();
            if consumed.offset != *next {
                match reader.explain_jump(&consumed, *next) {
                    Jump::AlreadyRead => continue,
                    Jump::Harmless => {}
                    Jump::Missed(offsets) => {
                        polled.gaps.push(Gap { topic: consumed.topic.clone(), partition: consumed.partition, offsets })
                    }
                }
            }
            *next = consumed.offset + 1;
            if !polled.moved.contains(&consumed.topic) {
                polled.moved.insert(consumed.topic.clone());
            }
            polled.records.push(consumed);
        }
        polled.lost_partitions = reader.take_lost_partitions();
    }
}

/// Why a record's offset is not the one that was expected.
pub(super) enum Jump {
    AlreadyRead,
    /// Compaction, a transaction's marker, or another member's work.
    Harmless,
    Missed(std::ops::Range<u64>),
}
