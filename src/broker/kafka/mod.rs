//! Kafka, through librdkafka: the clients, and whether it is within reach.

mod admin;
mod producer;
mod reader;
mod settings;
mod transactions;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext, admin::AdminClient, config::RDKafkaLogLevel, error::KafkaError,
    types::RDKafkaErrorCode,
};
use tokio::sync::watch;

pub use admin::{Actual, Wanted};
pub use producer::{Failures, Fault, Producer};
pub(super) use reader::{Reader, Seek};
use settings::Role;
pub use transactions::Transactor;

use super::{Bell, BrokerError, Membership, Offsets};
use crate::{config, event::Record};

/// How long a question to Kafka may take.
const ASK_TIME: Duration = Duration::from_secs(3);
/// Fewer records than this never wait for each other inside librdkafka.
const FEW_RECORDS: usize = 5;
/// Up to this many are enqueued before librdkafka's thread wakes, nearly always, and a near broker makes the rest cheap.
const SOME_RECORDS: usize = 32;
const NEAR: Duration = Duration::from_millis(4);
const PROBE_EVERY: Duration = Duration::from_millis(500);

pub struct Kafka {
    settings: ClientConfig,
    health: Arc<Health>,
    admin: AdminClient<Watcher>,
    /// These carry all ordinary traffic. One stops for good at the first record that is refused, and is then replaced.
    shared: [(Role, ArcSwap<Producer>); 2],
    others: Mutex<HashMap<Role, Arc<Producer>>>,
    inspector: OnceLock<Reader>,
    /// Held while a topic has a record out alone.
    alone: Mutex<HashMap<Arc<str>, Arc<tokio::sync::Mutex<()>>>>,
}

struct Health {
    /// `None` until Kafka has first been asked.
    is_up: watch::Sender<Option<bool>>,
    cause: Mutex<Option<String>>,
}

impl Health {
    fn set(&self, is_up: bool) {
        if *self.is_up.borrow() == Some(is_up) {
            return;
        }
        self.is_up.send_replace(Some(is_up));
        metrics::gauge!("waybill_kafka_up").set(u8::from(is_up));
        if is_up {
            *self.cause.lock() = None;
            tracing::info!("Kafka is up");
        } else {
            tracing::warn!(cause = self.cause.lock().as_deref(), "Kafka is out of reach; events go to the outbox");
        }
    }
}

/// Hears what librdkafka has to say about its connections.
#[derive(Clone)]
struct Watcher(Arc<Health>);

impl ClientContext for Watcher {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, message, "librdkafka");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, reason, "librdkafka");
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::AllBrokersDown) => self.0.set(false),
            Some(
                RDKafkaErrorCode::Authentication
                | RDKafkaErrorCode::SSL
                | RDKafkaErrorCode::BrokerTransportFailure
                | RDKafkaErrorCode::Resolve,
            ) => {
                *self.0.cause.lock() = Some(reason.to_owned());
            }
            _ => {}
        }
    }
}

impl Kafka {
    /// Makes the clients. It does not wait for Kafka.
    pub fn connect(config: &config::Kafka, limits: &config::Limits) -> Result<Arc<Self>, BrokerError> {
        let settings = settings::common(config, limits)?;
        let health = Arc::new(Health { is_up: watch::Sender::new(None), cause: Mutex::default() });
        let shared = |role: Role| {
            Producer::new(&role.settings(&settings), &health).map(|producer| (role, ArcSwap::from_pointee(producer)))
        };
        let kafka = Arc::new(Self {
            admin: Role::Admin.settings(&settings).create_with_context(Watcher(health.clone()))?,
            shared: [shared(Role::Prompt)?, shared(Role::Bulk)?],
            others: Mutex::default(),
            inspector: OnceLock::new(),
            alone: Mutex::default(),
            settings,
            health,
        });
        repeat(&kafka, PROBE_EVERY, Self::probe);
        repeat(&kafka, Duration::from_millis(100), |kafka| {
            kafka.shared().filter(|producer| producer.has_failed()).for_each(|producer| kafka.replace(&producer));
        });
        Ok(kafka)
    }

    /// False once Kafka is known to be down.
    pub fn is_up(&self) -> bool {
        *self.health.is_up.borrow() != Some(false)
    }

    /// `None` until Kafka has first been asked.
    pub fn watch(&self) -> watch::Receiver<Option<bool>> {
        self.health.is_up.subscribe()
    }

    /// Why it is down, in librdkafka's words.
    pub fn cause(&self) -> Option<String> {
        self.health.cause.lock().clone().filter(|_| !self.is_up())
    }

    /// The producer for that many records, given how long the topic's last ones took. The topic must have none out.
    ///
    /// With no linger, a lone caller waits for nothing, but a large group is split while it is being enqueued, and its
    /// second part costs another round trip. A millisecond of linger keeps it whole.
    pub fn producer_for(&self, records: usize, round_trip: Duration) -> Arc<Producer> {
        let is_prompt = records < FEW_RECORDS || (records <= SOME_RECORDS && round_trip < NEAR);
        self.shared[usize::from(!is_prompt)].1.load_full()
    }

    fn shared(&self) -> impl Iterator<Item = Arc<Producer>> {
        self.shared.iter().map(|(_, producer)| producer.load_full())
    }

    /// Gives up on a shared producer. What it has not delivered is reported as interrupted.
    pub fn replace(&self, old: &Arc<Producer>) {
        let Some((role, place)) = self.shared.iter().find(|(_, place)| Arc::ptr_eq(&place.load(), old)) else { return };
        match Producer::new(&role.settings(&self.settings), &self.health).map(Arc::new) {
            Ok(new) => {
                metrics::counter!("waybill_kafka_producers_replaced_total").increment(1);
                Producer::retire(place.swap(new));
            }
            Err(error) => tracing::error!(%error, "cannot make a new Kafka producer"),
        }
    }

    /// Sends one record in a batch of its own, so that a refusal is its own fault.
    pub async fn send_alone(&self, topic: &Arc<str>, record: &Record) -> Result<(), Fault> {
        let turn = self.alone.lock().entry(topic.clone()).or_default().clone();
        let _turn = turn.lock().await;
        self.other(Role::Careful)?.send_one(topic, record).await
    }

    /// Has the producers forget that a topic was missing or forbidden.
    pub async fn look_again(&self, topic: &Arc<str>) {
        let (producers, topic) = (Vec::from_iter(self.shared().chain(self.other(Role::Careful))), topic.clone());
        let _ = tokio::task::spawn_blocking(move || producers.iter().for_each(|producer| _ = producer.refresh(&topic)))
            .await;
    }

    /// Sends a record that must go now or never.
    pub async fn send_now(&self, topic: &str, record: &Record) -> Result<(), Fault> {
        self.other(Role::Urgent)?.send_one(topic, record).await
    }

    /// Sends once, with `acks=0`, and asks nothing.
    pub fn send_and_forget(&self, topic: &str, records: &[Record]) {
        let count_lost = |count: usize| metrics::counter!("waybill_at_most_once_dropped_total").increment(count as u64);
        match self.other(Role::Unacknowledged).ok().filter(|_| self.is_up()) {
            Some(producer) => producer.send(topic, records, move |failures| count_lost(failures.len())),
            None => count_lost(records.len()),
        }
    }

    /// Waits briefly for records that were sent without acknowledgement to leave. Blocks.
    pub fn flush(&self) {
        self.others.lock().get(&Role::Unacknowledged).inspect(|producer| producer.flush(Duration::from_secs(1)));
    }

    fn other(&self, role: Role) -> Result<Arc<Producer>, Fault> {
        let mut others = self.others.lock();
        if let Some(producer) = others.get(&role).filter(|producer| !producer.has_failed()) {
            return Ok(producer.clone());
        }
        let producer =
            Arc::new(Producer::new(&role.settings(&self.settings), &self.health).map_err(|_| Fault::Unsent)?);
        others.insert(role, producer.clone()).into_iter().for_each(Producer::retire);
        Ok(producer)
    }

    /// Each partition's first offset, and the one past its last. Blocks.
    pub fn bounds(&self, topic: &str) -> Result<(Offsets, Offsets), BrokerError> {
        let reader = if self.is_up() { self.inspector()? } else { return Err(BrokerError::Unreachable) };
        let partitions: Vec<u32> = (0..reader.partitions(topic)?).collect();
        Ok((reader.find(topic, &partitions, Seek::Start)?, reader.find(topic, &partitions, Seek::End)?))
    }

    /// A consumer that only asks about offsets.
    fn inspector(&self) -> Result<&Reader, BrokerError> {
        if let Some(reader) = self.inspector.get() {
            return Ok(reader);
        }
        let reader = Reader::new(self, "waybill-browse", &Membership::Alone, Arc::new(Bell::default()))?;
        Ok(self.inspector.get_or_init(|| reader))
    }

    /// Asking about one topic is the cheapest round trip there is, and any answer will do.
    fn probe(&self) {
        let is_answered = self.shared[0].1.load_full().refresh(crate::catalog::CALLBACK_TOPIC);
        if !is_answered {
            self.health.cause.lock().get_or_insert_with(|| "Kafka does not answer".into());
        }
        // With one of several brokers frozen a probe can go unanswered while the others acknowledge records.
        self.health.set(self.shared().fold(is_answered, |is_up, producer| is_up | producer.take_progress()));
    }
}

/// Runs `work` on a thread of its own for as long as the clients exist.
fn repeat(kafka: &Arc<Kafka>, pause: Duration, work: fn(&Kafka)) {
    let kafka: Weak<Kafka> = Arc::downgrade(kafka);
    std::thread::spawn(move || {
        while kafka.upgrade().map(|kafka| work(&kafka)).is_some() {
            std::thread::sleep(pause);
        }
    });
}
