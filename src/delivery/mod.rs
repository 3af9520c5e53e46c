//! Durable channels. Each destination has its own lane in the store and its own courier, so none delays another.

mod courier;
mod destination;
mod mail;
mod presets;
mod pull;
mod webhook;

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{runtime::Handle, sync::Notify};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use destination::Destination;
pub use pull::Pulled;

use crate::{
    catalog::Live,
    config::Config,
    store::{self, Batch, DEAD_LANE, DeadKind, DeadLetter, Store, StoreError, wall_time},
};

/// One thing to deliver.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Parcel {
    /// The same on every attempt.
    pub id: String,
    /// Parcels with one subject arrive in order.
    pub subject: String,
    /// The record's key, when it goes to a topic.
    pub key: Option<String>,
    pub body: Bytes,
    /// The ids of the events in it.
    pub event_ids: Vec<String>,
    /// Comma-separated.
    pub event_types: String,
    /// For channels that people read.
    pub text: String,
    pub is_resolved: bool,
    pub callback: Option<Callback>,
    pub attempts: Attempts,
}

/// A callback's receiver is the caller's choice, and so is not in the catalog.
#[derive(Clone, Serialize, Deserialize)]
pub struct Callback {
    pub url: String,
    pub secret: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Attempts {
    pub failed: u32,
    /// On the steady clock.
    first_failed_ms: u64,
    pub last_error: Option<String>,
}

/// How an attempt ended, by what to do next. The reasons never quote a URL or a body.
pub enum Outcome {
    Delivered,
    /// With the least time that the receiver asked to be left alone.
    Retry(String, Duration),
    Refused(String),
}

/// Puts a parcel on a topic. Publishing lives beside this module, so the wiring provides it.
pub type Forwarder = Box<dyn Fn(&str, &Parcel) -> BoxFuture<'static, Outcome> + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("cannot make the HTTP client: {0}")]
    Http(#[from] reqwest::Error),
    #[error("setting `smtp`: {0}")]
    Smtp(String),
}

#[derive(Serialize)]
pub struct LaneState {
    pub destination: String,
    pub subscription: Option<String>,
    pub waiting: u64,
    pub bytes: u64,
    /// The failed attempts, error and next try of its oldest parcel.
    pub attempts: u32,
    pub error: Option<String>,
    pub next_retry_at: Option<jiff::Timestamp>,
}

#[derive(Clone)]
pub struct Deliveries(Arc<Shared>);

struct Shared {
    store: Store,
    catalog: Live,
    settings: crate::config::Deliveries,
    http: reqwest::Client,
    mailer: Option<mail::Mailer>,
    forwarder: Forwarder,
    pacer: presets::Pacer,
    queues: pull::Queues,
    /// The lanes whose couriers are running.
    couriers: Mutex<HashMap<Arc<str>, Arc<Notify>>>,
    tasks: TaskTracker,
    stopping: CancellationToken,
    runtime: Handle,
}

impl Deliveries {
    /// Resumes whatever was undelivered. Couriers run on `runtime`.
    pub fn start(
        store: Store,
        catalog: Live,
        config: &Config,
        forwarder: Forwarder,
        runtime: Handle,
    ) -> Result<Self, SetupError> {
        let deliveries = Self(Arc::new(Shared {
            http: webhook::client(config.deliveries.timeout.duration())?,
            mailer: config
                .smtp
                .as_ref()
                .map(|smtp| mail::Mailer::new(smtp, config.deliveries.timeout.duration()))
                .transpose()?,
            settings: config.deliveries.clone(),
            pacer: presets::Pacer::default(),
            queues: pull::Queues::default(),
            couriers: Mutex::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            runtime,
            store,
            catalog,
            forwarder,
        }));
        deliveries.wake_all();
        Ok(deliveries)
    }

    /// Adds a parcel to a batch. Call [`Self::wake`] with the lane once the batch is committed.
    pub fn enqueue(batch: &mut Batch, lane: &Arc<str>, parcel: &Parcel) {
        batch.enqueue(lane.clone(), 0, store::encode(parcel));
    }

    pub fn wake(&self, lane: &Arc<str>) {
        if let Some(Destination::Queue(name)) = Destination::of_lane(lane) {
            return self.0.queues.wake(name);
        }
        let mut couriers = self.0.couriers.lock();
        let start = || {
            let bell = Arc::new(Notify::new());
            self.0.tasks.spawn_on(courier::run(self.0.clone(), lane.clone(), bell.clone()), &self.0.runtime);
            bell
        };
        couriers.entry(lane.clone()).or_insert_with(start).notify_one();
    }

    /// Has every lane look at the catalog again: its subscription may have been resumed, changed or removed.
    pub fn wake_all(&self) {
        self.0.store.extents(destination::PREFIX).iter().for_each(|(lane, _)| self.wake(lane));
    }

    /// Whether a lane may take more. `share` is the part of its room to count, so that a paused lane need not flap.
    pub fn has_room(&self, lane: &str, share: f64) -> bool {
        let (store, settings) = (&self.0.store, &self.0.settings);
        let (own, all) = (
            store.extent(lane).bytes as f64,
            (store.share_bytes(destination::SHARE) + store.share_bytes(DEAD_LANE)) as f64,
        );
        // When stuck lanes have filled the whole room, one that keeps up still may use a little.
        let is_keeping_up = own < share * f64::from(1 << 20)
            && (store.share_bytes(DEAD_LANE) as f64) < share * settings.max_size.0 as f64;
        own < share * settings.destination_size.0 as f64 && (all < share * settings.max_size.0 as f64 || is_keeping_up)
    }

    pub fn waiting(&self, lane: &str) -> u64 {
        self.0.store.extent(lane).count()
    }

    /// Parcels and bytes in all lanes.
    pub fn totals(&self) -> (u64, u64) {
        let lanes = self.0.store.extents(destination::PREFIX);
        (lanes.iter().map(|(_, extent)| extent.count()).sum(), self.0.store.share_bytes(destination::SHARE))
    }

    /// The fullest lanes. Blocks.
    pub fn fullest(&self, limit: usize) -> Vec<LaneState> {
        let mut lanes = self.0.store.extents(destination::PREFIX);
        lanes.sort_by_key(|(_, extent)| std::cmp::Reverse(extent.count()));
        lanes.iter().take(limit).map(|(lane, _)| self.state(lane)).collect()
    }

    /// Blocks.
    pub fn state(&self, lane: &str) -> LaneState {
        self.state_at(lane, self.0.store.read_lane(lane, 0, 1).unwrap_or_default().first())
    }

    fn state_at(&self, lane: &str, item: Option<&store::Item>) -> LaneState {
        let (extent, destination) = (self.0.store.extent(lane), Destination::of_lane(lane));
        let attempts = item.and_then(|item| item.decode::<Parcel>()).unwrap_or_default().attempts;
        let due_in =
            item.filter(|_| attempts.failed > 0).map(|item| item.due_ms.saturating_sub(self.0.store.steady_ms()));
        LaneState {
            destination: destination.map(|destination| destination.to_string()).unwrap_or_default(),
            subscription: destination.and_then(Destination::subscription).map(String::from),
            waiting: extent.count(),
            bytes: extent.bytes,
            attempts: attempts.failed,
            error: attempts.last_error,
            next_retry_at: due_in.map(|millis| wall_time(store::wall_ms() + millis as i64)),
        }
    }

    /// The lanes that hold a notification, callback or event with this id. It reads them all, and blocks.
    pub fn find(&self, id: &str) -> Result<Vec<LaneState>, StoreError> {
        let mut found = Vec::new();
        for (lane, _) in self.0.store.extents(destination::PREFIX) {
            self.0.store.scan_lane(&lane, 0, |item| {
                found.extend(
                    item.decode::<Parcel>()
                        .filter(|parcel| parcel.concerns(id))
                        .map(|_| self.state_at(&lane, Some(&item))),
                );
                true
            })?;
        }
        Ok(found)
    }

    /// Adds a dead letter's parcel to a batch, with a fresh count of attempts. Gives its lane, if it still has one.
    pub fn revive(&self, letter: &DeadLetter, batch: &mut Batch) -> Option<Arc<str>> {
        let parcel = Parcel { attempts: Attempts::default(), ..store::decode(&letter.content).ok()? };
        let lane = Destination::of_lane(&letter.source)?.successor(&self.0.catalog.load())?;
        Self::enqueue(batch, &lane, &parcel);
        Some(lane)
    }

    /// Lets attempts that are under way finish, briefly. The rest stays stored.
    pub async fn stop(&self) {
        self.0.stopping.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }
}

impl Parcel {
    pub fn concerns(&self, id: &str) -> bool {
        self.id == id || self.event_ids.iter().any(|event| event == id)
    }

    fn letter(&self, lane: &str, reason: &str) -> DeadLetter {
        let letter = DeadLetter::new(DeadKind::Delivery, &self.id, lane, reason, store::encode(self).into());
        DeadLetter { attempts: self.attempts.failed, ..letter }
    }
}
