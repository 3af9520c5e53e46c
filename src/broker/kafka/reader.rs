//! One librdkafka consumer. Questions to Kafka block; taking records does not.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use rdkafka::{
    ClientContext, Message, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance},
    error::{KafkaError, KafkaResult},
    message::Headers,
    metadata::Metadata,
};

use super::{ASK_TIME, Kafka, settings::Role};
use crate::{
    broker::{Bell, BrokerError, Consumed, Membership, Offsets, feed::Jump},
    event::Record,
};

/// Offsets also jump at every transaction's marker, so Kafka is asked about a jump no more often than this.
const ASK_ABOUT_JUMPS_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Seek {
    Start,
    End,
    /// The first record at or after this wall-clock time, or else the end.
    Time(i64),
}

#[derive(Default)]
struct Context {
    has_lost_partitions: AtomicBool,
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, message, "librdkafka");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, reason, "librdkafka");
    }
}

impl ConsumerContext for Context {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Revoke(_) = rebalance {
            self.has_lost_partitions.store(true, Ordering::Relaxed);
        }
    }
}

pub struct Reader {
    consumer: Arc<BaseConsumer<Context>>,
    is_shared: bool,
    attached: BTreeSet<Arc<str>>,
    jumps_checked: HashMap<(Arc<str>, u32), Instant>,
    errors_logged: HashSet<String>,
}

impl Reader {
    pub(in crate::broker) fn new(
        kafka: &Kafka,
        group: &str,
        membership: &Membership,
        bell: Arc<Bell>,
    ) -> KafkaResult<Self> {
        let mut consumer: BaseConsumer<Context> =
            Role::Consumer.settings(&kafka.settings).set("group.id", group).create_with_context(Context::default())?;
        consumer.set_nonempty_callback(move || bell.ring());
        Ok(Self {
            consumer: Arc::new(consumer),
            is_shared: matches!(membership, Membership::Shared),
            attached: BTreeSet::new(),
            jumps_checked: HashMap::new(),
            errors_logged: HashSet::new(),
        })
    }

    /// Each topic's number of partitions.
    pub fn layout(&self) -> KafkaResult<HashMap<String, u32>> {
        self.consumer.fetch_metadata(None, ASK_TIME).map(|metadata| layout_of(&metadata))
    }

    pub fn partitions(&self, topic: &str) -> Result<u32, BrokerError> {
        layout_of(&self.consumer.fetch_metadata(Some(topic), ASK_TIME)?).remove(topic).ok_or(BrokerError::NoTopic)
    }

    pub fn find(&self, topic: &str, partitions: &[u32], seek: Seek) -> KafkaResult<Offsets> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        // The end is asked for first: a record written between the two questions is then found by its time.
        let (mut found, target) = match seek {
            Seek::Start => (Offsets::new(), Offset::Beginning),
            Seek::End => (Offsets::new(), Offset::End),
            Seek::Time(time) => (self.find(topic, partitions, Seek::End)?, Offset::Offset(time)),
        };
        let wanted = list(partitions.iter().map(|partition| (topic, *partition, target)))?;
        for element in self.consumer.offsets_for_times(wanted, ASK_TIME)?.elements() {
            element.error()?;
            if let Offset::Offset(offset) = element.offset() {
                found.insert(element.partition() as u32, offset as u64);
            }
        }
        Ok(found)
    }

    pub(in crate::broker) fn attach(&mut self, topic: &Arc<str>, offsets: &Offsets) -> KafkaResult<()> {
        self.attached.insert(topic.clone());
        match self.is_shared {
            true => self.resubscribe(),
            false => self.consumer.incremental_assign(&offsets_list([(&**topic, offsets)])?),
        }
    }

    pub(in crate::broker) fn detach(&mut self, topic: &str, partitions: impl Iterator<Item = u32>) {
        let detached = match (self.attached.remove(topic), self.is_shared) {
            (false, _) => Ok(()),
            (true, true) => self.resubscribe(),
            (true, false) => list(partitions.map(|partition| (topic, partition, Offset::Invalid)))
                .and_then(|all| self.consumer.incremental_unassign(&all)),
        };
        detached.unwrap_or_else(|error| tracing::warn!(%error, topic, "cannot stop reading a topic"));
    }

    fn resubscribe(&self) -> KafkaResult<()> {
        if self.attached.is_empty() {
            self.consumer.unsubscribe();
            return Ok(());
        }
        self.consumer.subscribe(&self.attached.iter().map(|name| &**name).collect::<Vec<_>>())
    }

    /// A member commits only for the partitions that it holds.
    pub(in crate::broker) fn commit<'a>(&self, offsets: impl Iterator<Item = (&'a str, &'a Offsets)>) {
        let held = self.consumer.assignment().unwrap_or_default();
        let each = offsets.flat_map(|(topic, offsets)| {
            offsets.iter().map(move |(partition, offset)| (topic, *partition, Offset::Offset(*offset as i64)))
        });
        let read = self.consumer.position().unwrap_or_default();
        let has_read = |topic: &str, partition: u32| {
            read.find_partition(topic, partition as i32).is_some_and(|at| matches!(at.offset(), Offset::Offset(_)))
        };
        let own = each.filter(|(topic, partition, _)| {
            held.find_partition(topic, *partition as i32).is_some() && (!self.is_shared || has_read(topic, *partition))
        });
        if let Some(own) = list(own).ok().filter(|own| own.count() > 0) {
            // A commit that fails costs only repeats, after a change of owner.
            let _ = self.consumer.commit(&own, CommitMode::Async);
        }
    }

    pub(in crate::broker) fn next(&mut self) -> Option<Consumed> {
        // An empty poll may only mean that one of librdkafka's own events was handled.
        for _ in 0..4 {
            let message = match self.consumer.poll(Duration::ZERO) {
                Some(Ok(message)) => message,
                Some(Err(error)) if self.errors_logged.insert(error.to_string()) => {
                    tracing::warn!(%error, "reading from Kafka");
                    continue;
                }
                _ => continue,
            };
            let Some(topic) = self.attached.get(message.topic()) else { continue };
            let value = message.payload().unwrap_or_default();
            let mut builder = Record::builder(None, message.key(), value.len() + 160);
            for header in message
                .headers()
                .into_iter()
                .flat_map(|headers| (0..headers.count()).filter_map(|place| header_at(headers, place)))
            {
                builder.header(header.key, header.value.unwrap_or_default());
            }
            return Some(Consumed {
                topic: topic.clone(),
                partition: message.partition() as u32,
                offset: message.offset() as u64,
                stored_at: message.timestamp().to_millis().unwrap_or(0),
                record: builder.value(|out| out.extend_from_slice(value)),
            });
        }
        None
    }

    pub(in crate::broker) fn take_lost_partitions(&self) -> bool {
        self.consumer.context().has_lost_partitions.swap(false, Ordering::Relaxed)
    }

    pub(in crate::broker) fn explain_jump(&mut self, consumed: &Consumed, expected: u64) -> Jump {
        let (topic, partition) = (&consumed.topic, consumed.partition as i32);
        let went_back = consumed.offset < expected;
        let place = (topic.clone(), consumed.partition);
        if self.jumps_checked.get(&place).is_some_and(|checked| checked.elapsed() < ASK_ABOUT_JUMPS_EVERY)
            && (self.is_shared || !went_back)
        {
            return if went_back { Jump::AlreadyRead } else { Jump::Harmless };
        }
        self.jumps_checked.insert(place, Instant::now());
        match self.consumer.fetch_watermarks(topic, partition, ASK_TIME).map(|(low, high)| (low as u64, high as u64)) {
            // The topic was made again, and is read from its new start.
            Ok((_, high)) if went_back && (high < expected || !self.is_shared) => Jump::Missed(expected..expected),
            Ok((low, _)) if low > expected && !self.is_shared => Jump::Missed(expected..low),
            _ if went_back && self.is_shared => {
                let _ = self.consumer.seek(topic, partition, Offset::Offset(expected as i64), ASK_TIME);
                Jump::AlreadyRead
            }
            _ => Jump::Harmless,
        }
    }
}

impl Drop for Reader {
    /// Closing a consumer waits for Kafka, so the last reference is dropped elsewhere.
    fn drop(&mut self) {
        let consumer = self.consumer.clone();
        std::thread::spawn(move || {
            while Arc::strong_count(&consumer) > 1 {
                std::thread::yield_now();
            }
        });
    }
}

/// rdkafka panics on a header name that is not UTF-8, which any producer can write.
fn header_at<H: Headers>(headers: &H, place: usize) -> Option<rdkafka::message::Header<'_, &[u8]>> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| headers.try_get(place))).ok().flatten()
}

pub(super) fn layout_of(metadata: &Metadata) -> HashMap<String, u32> {
    let known = metadata.topics().iter().filter(|topic| !topic.partitions().is_empty());
    known.map(|topic| (topic.name().to_owned(), topic.partitions().len() as u32)).collect()
}

fn list<'a>(elements: impl Iterator<Item = (&'a str, u32, Offset)>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    elements
        .into_iter()
        .try_for_each(|(topic, partition, offset)| list.add_partition_offset(topic, partition as i32, offset))?;
    Ok(list)
}

fn offsets_list<'a>(topics: impl IntoIterator<Item = (&'a str, &'a Offsets)>) -> KafkaResult<TopicPartitionList> {
    list(topics.into_iter().flat_map(|(topic, offsets)| {
        offsets.iter().map(move |(partition, offset)| (topic, *partition, Offset::Offset(*offset as i64)))
    }))
}
