//! The only writer of topics. While Kafka is healthy an event goes straight to it; otherwise it waits in the outbox.

mod aside;
mod lane;
mod listing;
mod outbox;

use std::{collections::HashMap, sync::Arc};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, oneshot};

use lane::{Lane, Message, Submission};
pub use listing::{EntryStatus, OutboxEntry, TopicBacklog};

use crate::{
    broker::{
        Broker,
        kafka::{Fault, Kafka},
        local,
    },
    catalog::{Live, Topic, spec::Guarantee},
    config::Config,
    event::Record,
    store::{Batch, Store, StoreError},
};

/// What all topics together may have out with Kafka, beyond a small allowance each.
const SHARED_WINDOW_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The topic has it.
    Published,
    /// It is synced to the outbox.
    Queued,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum PublishError {
    #[error("there is no room to keep more events; nothing was accepted")]
    Full,
    #[error("the request cannot be passed on now; it was not sent")]
    Unavailable,
    #[error("the outcome is unknown; send it again with the same Idempotency-Key")]
    Unknown,
}

/// How an event was accepted.
pub struct Accepted {
    pub status: Status,
    /// The writes that were to go with the event, when the event itself touched no disk.
    pub unwritten: Batch,
}

#[derive(Clone)]
pub struct Publisher(Arc<Shared>);

struct Shared {
    broker: Broker,
    catalog: Live,
    settings: crate::config::Outbox,
    local_bytes_max: u64,
    lanes: RwLock<HashMap<Arc<str>, lane::Handle, foldhash::fast::RandomState>>,
    window_bytes: Arc<Semaphore>,
    /// Held by the one task that retries refused records.
    retrying_aside: tokio::sync::Mutex<()>,
    runtime: tokio::runtime::Handle,
}

impl Publisher {
    /// Starts to drain whatever the outbox holds.
    pub fn start(broker: Broker, catalog: Live, config: &Config) -> Result<Self, StoreError> {
        let publisher = Self(Arc::new(Shared {
            broker,
            catalog,
            settings: config.outbox.clone(),
            local_bytes_max: config.local.max_size.0,
            lanes: RwLock::default(),
            window_bytes: Arc::new(Semaphore::new(SHARED_WINDOW_BYTES)),
            retrying_aside: tokio::sync::Mutex::default(),
            runtime: tokio::runtime::Handle::current(),
        }));
        for topic in outbox::topics(publisher.store()) {
            publisher.with_lane(&topic, |lane| lane.tell(Message::Wake))?;
        }
        if let Some(mut health) = publisher.kafka().map(|kafka| kafka.watch()) {
            let publisher = publisher.clone();
            tokio::spawn(async move {
                while health.changed().await.is_ok() {
                    publisher.wake();
                }
            });
        }
        Ok(publisher)
    }

    /// Takes the records in order, at once: the work goes on even if the future is dropped.
    /// `with` is committed in the same transaction if the records are stored.
    pub fn publish(
        &self,
        topic: &Arc<Topic>,
        records: Vec<Record>,
        with: Batch,
    ) -> impl Future<Output = Result<Accepted, PublishError>> + use<> {
        let (answer, answered) = oneshot::channel();
        match self.kafka().filter(|_| topic.is_on_kafka() && topic.spec.delivery == Guarantee::AtMostOnce) {
            Some(kafka) => {
                kafka.send_and_forget(&topic.name, &records);
                count(Status::Published, records.len());
                let _ = answer.send(Ok(Accepted { status: Status::Published, unwritten: with }));
            }
            None => drop(
                self.with_lane(&topic.name, |lane| lane.submit(Submission::new(topic.clone(), records, with, answer))),
            ),
        }
        async { answered.await.unwrap_or(Err(PublishError::Unknown)) }
    }

    /// Publishes, and has committed `with` when it returns.
    pub async fn publish_with(
        &self,
        topic: &Arc<Topic>,
        records: Vec<Record>,
        with: Batch,
    ) -> Result<Status, PublishError> {
        let accepted = self.publish(topic, records, with).await?;
        if !accepted.unwritten.is_empty() {
            self.store().commit(accepted.unwritten).await.map_err(|_| PublishError::Unknown)?;
        }
        Ok(accepted.status)
    }

    /// Publishes a request that must not run later: it never goes through the outbox, nor past what waits there.
    pub async fn publish_now(&self, topic: &Arc<Topic>, record: Record) -> Result<(), PublishError> {
        let Some(kafka) = self.kafka().filter(|_| topic.is_on_kafka()) else {
            return self.publish(topic, vec![record], Batch::default()).await.map(drop);
        };
        if !kafka.is_up() || self.waiting(&topic.name) > 0 {
            return Err(PublishError::Unavailable);
        }
        kafka.send_now(&topic.name, &record).await.map_err(|fault| match fault {
            Fault::Interrupted => PublishError::Unknown,
            Fault::Unsent | Fault::Outage(_) | Fault::Refused(_) => PublishError::Unavailable,
        })?;
        count(Status::Published, 1);
        if topic.is_kept_locally() {
            let mut batch = Batch::default();
            local::append(&mut batch, topic, [&record].into_iter());
            self.store().commit(batch).await.map_err(|_| PublishError::Unknown)?;
            self.0.broker.ring();
        }
        Ok(())
    }

    /// Whether that many bytes could be accepted for each topic. For a batch that spans topics, before any is sent.
    pub async fn has_room(&self, parts: &[(&Topic, u64)]) -> bool {
        let bytes_where = |applies: &dyn Fn(&Topic) -> bool| {
            parts.iter().filter(|(topic, _)| applies(topic)).map(|(_, bytes)| bytes).sum()
        };
        let is_up = self.kafka().is_some_and(|kafka| kafka.is_up());
        let is_stored = |topic: &Topic| {
            topic.is_on_kafka() && (!is_up || lane::stores_first(topic) || self.waiting(&topic.name) > 0)
        };
        self.0.make_room(bytes_where(&is_stored), bytes_where(&Topic::is_kept_locally)).await
    }

    /// The retry tick.
    pub fn tick(&self) {
        self.0.lanes.read().values().for_each(|lane| lane.tell(Message::Tick));
        tokio::spawn(aside::retry_all(self.clone()));
    }

    /// Has paused topics try again now, because something has changed on Kafka.
    pub fn wake(&self) {
        self.0.lanes.read().values().for_each(|lane| lane.tell(Message::Wake));
    }

    /// Removes delivered entries that are past `keep_delivered`.
    pub async fn clean_up(&self) -> Result<(), StoreError> {
        let lanes: Vec<_> =
            self.0.lanes.read().iter().map(|(topic, lane)| (topic.clone(), lane.progress.clone())).collect();
        for (topic, progress) in lanes {
            let expired = progress.lock().expired_before(&self.0.settings);
            outbox::trim(self.store(), &topic, expired).await?;
        }
        Ok(())
    }

    /// Makes dead letters of everything that waits for a topic.
    pub async fn bury(&self, topic: &Arc<str>) -> Result<(), StoreError> {
        let (done, buried) = oneshot::channel();
        self.with_lane(topic, |lane| lane.tell(Message::Bury(done)))?;
        buried.await.unwrap_or(Err(StoreError::Closed))
    }

    /// Stores whatever is unacknowledged, and ends the lanes.
    pub async fn stop(&self) {
        let stop = |lane: &lane::Handle| {
            let (done, stopped) = oneshot::channel();
            lane.tell(Message::Stop(done));
            stopped
        };
        let stopping: Vec<_> = self.0.lanes.read().values().map(stop).collect();
        futures_util::future::join_all(stopping).await;
        if let Some(kafka) = self.kafka().cloned() {
            let _ = tokio::task::spawn_blocking(move || kafka.flush()).await;
        }
    }

    /// A topic's lane starts when it is first needed.
    fn with_lane(&self, topic: &Arc<str>, work: impl FnOnce(&lane::Handle)) -> Result<(), StoreError> {
        if let Some(lane) = self.0.lanes.read().get(topic) {
            work(lane);
            return Ok(());
        }
        let mut lanes = self.0.lanes.write();
        match lanes.get(topic) {
            Some(lane) => work(lane),
            None => work(lanes.entry(topic.clone()).or_insert(Lane::spawn(self.0.clone(), topic.clone())?)),
        }
        Ok(())
    }

    fn store(&self) -> &Store {
        &self.0.broker.store
    }

    fn kafka(&self) -> Option<&Arc<Kafka>> {
        self.0.broker.kafka.as_ref()
    }
}

impl Shared {
    /// Whether the outbox and the local topics can each take that much more. Delivered entries give way.
    async fn make_room(&self, outbox_bytes: u64, local_bytes: u64) -> bool {
        let store = &self.broker.store;
        while !self.has_room(outbox_bytes, 0) {
            let delivered: Vec<_> =
                self.lanes.read().iter().map(|(topic, lane)| (topic.clone(), lane.progress.lock().delivered)).collect();
            if !outbox::give_way(store, delivered, self.settings.max_size.0 / 64).await {
                return false;
            }
        }
        self.has_room(0, local_bytes)
    }

    fn has_room(&self, outbox_bytes: u64, local_bytes: u64) -> bool {
        let store = &self.broker.store;
        let fits =
            |bytes: u64, used: u64, bytes_max: u64| bytes == 0 || (store.has_disk() && used + bytes <= bytes_max);
        fits(outbox_bytes, outbox::bytes(store), self.settings.max_size.0)
            && fits(local_bytes, store.share_bytes(local::SHARE), self.local_bytes_max)
    }
}

fn count(status: Status, events: usize) {
    match status {
        Status::Published => metrics::counter!("waybill_events_total", "status" => "published"),
        Status::Queued => metrics::counter!("waybill_events_total", "status" => "queued"),
    }
    .increment(events as u64);
}
