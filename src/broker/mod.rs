//! The two homes of a topic, Kafka and the local store, behind one way to read them.

mod browse;
mod feed;
pub mod kafka;
pub mod local;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

pub use browse::{From, Page};
pub use feed::{Feed, Gap, Membership, Origin, Polled};

use crate::{
    catalog::Topic,
    event::Record,
    store::{Store, StoreError},
};

/// For each partition, the offset of the next record to read.
pub type Offsets = BTreeMap<u32, u64>;

#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    #[error("Kafka: {0}")]
    Kafka(#[from] rdkafka::error::KafkaError),
    #[error("Kafka cannot be reached")]
    Unreachable,
    #[error("Kafka does not have this topic yet")]
    NoTopic,
    #[error("Kafka refused: {0}")]
    Refused(rdkafka::types::RDKafkaErrorCode),
    #[error("setting `kafka.properties`: `{0}` {1}")]
    Property(String, &'static str),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A record, read from a topic.
pub struct Consumed {
    pub topic: Arc<str>,
    pub partition: u32,
    pub offset: u64,
    /// Wall-clock milliseconds, from the broker.
    pub stored_at: i64,
    pub record: Record,
}

/// Where a topic is read from.
#[derive(Clone, Debug, PartialEq)]
pub enum Home {
    Kafka,
    Local { partitions: u32 },
}

impl Home {
    /// A topic with a local copy is read from that, so reading goes on while the uplink is down.
    pub fn of(topic: &Topic) -> Self {
        if topic.is_kept_locally() { Self::Local { partitions: topic.partitions } } else { Self::Kafka }
    }

    /// The name under which a partition's cursors are stored. A local log's cursors hold back its retention.
    pub fn log(&self, topic: &str, partition: impl std::fmt::Display) -> String {
        match self {
            Self::Kafka => format!("kafka/{topic}/{partition}"),
            Self::Local { .. } => local::log(topic, partition),
        }
    }
}

#[derive(Clone)]
pub struct Broker {
    pub kafka: Option<Arc<kafka::Kafka>>,
    pub store: Store,
    bells: Arc<Mutex<Vec<Weak<Bell>>>>,
}

impl Broker {
    pub fn new(kafka: Option<Arc<kafka::Kafka>>, store: Store) -> Self {
        Self { kafka, store, bells: Arc::default() }
    }

    /// Wakes the feeds, after records were committed to a local topic.
    pub fn ring(&self) {
        self.bells.lock().retain(|bell| bell.upgrade().inspect(|bell| bell.ring()).is_some());
    }

    /// A bell that rings when a local topic has new records.
    pub fn bell(&self) -> Arc<Bell> {
        let bell = Arc::new(Bell::default());
        let mut bells = self.bells.lock();
        bells.retain(|bell| bell.strong_count() > 0);
        bells.push(Arc::downgrade(&bell));
        bell
    }

    /// The offsets that `reader` has stored for a topic.
    pub fn stored_offsets(&self, topic: &str, home: &Home, reader: &str) -> Result<Offsets, StoreError> {
        let prefix = home.log(topic, "");
        let own = self.store.cursors(&prefix)?.into_iter().filter(|(_, name, _)| name == reader);
        Ok(own.filter_map(|(log, _, offset)| Some((log.strip_prefix(&prefix)?.parse().ok()?, offset))).collect())
    }
}

/// Wakes a thread that waits for records. A ring before the wait is not lost.
#[derive(Default)]
pub struct Bell {
    has_rung: Mutex<bool>,
    rung: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *self.has_rung.lock() = true;
        self.rung.notify_one();
    }

    pub fn wait(&self, time_max: Duration) {
        let mut has_rung = self.has_rung.lock();
        if !*has_rung {
            self.rung.wait_for(&mut has_rung, time_max);
        }
        *has_rung = false;
    }
}
