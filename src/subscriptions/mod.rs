//! From topics' records to notifications: decode, dedup, enrich, match, debounce, cool down, hand over.
//!
//! One commit holds the topics' offsets, all of this state, and the notifications. Kafka's offsets follow it.

mod cohort;
mod conceal;
mod engine;
mod explain;
mod facts;
mod holding;
mod matching;
mod memory;
mod notice;
mod outgoing;
mod rows;
mod seen;
mod stream;
mod topics;

use std::{
    collections::HashMap,
    sync::{Arc, mpsc},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub use explain::{SubscriptionVerdict, explain};
pub use facts::EventFacts;

use crate::{
    broker::{Bell, Broker, Offsets},
    catalog::{Live, Subscription, spec::Channel},
    delivery::Deliveries,
    rooms::Rooms,
    store::{Batch, DeadLetter},
};

/// How long a change of the catalog waits for subscriptions to take it up.
const TAKE_UP_TIME: Duration = Duration::from_secs(5);

/// Which channels an engine serves. In a cluster every node feeds its own rooms, and the nodes share the rest.
#[derive(Clone, PartialEq)]
enum Part {
    Everything,
    Rooms,
    Durable { group: String },
}

impl Part {
    /// The name of its cursors and state. A node that joins a cluster keeps its durable ones.
    fn name(&self) -> &'static str {
        if *self == Self::Rooms { "rooms" } else { "subscriptions" }
    }

    fn serves(&self, channel: &Channel) -> bool {
        *self == Self::Everything || matches!(channel, Channel::Room(_)) == (*self == Self::Rooms)
    }
}

enum Request {
    /// Answered once the catalog in force is taken up, and where its topics are read from is stored.
    TakeUp(oneshot::Sender<()>),
    Test(Arc<Subscription>, String, oneshot::Sender<()>),
    /// An unreadable record, and the writes that take it out of the dead letters.
    Replay(DeadLetter, Batch, oneshot::Sender<()>),
    Stop(oneshot::Sender<()>),
}

/// How far subscriptions have read.
#[derive(Default)]
struct Standing {
    by_topic: HashMap<Arc<str>, Offsets>,
    /// Subscriptions that are behind the others on a topic: offsets, and whether they are waiting for room.
    behind: HashMap<(Arc<str>, Arc<str>), (Offsets, bool)>,
}

#[derive(Clone)]
struct Surroundings {
    catalog: Live,
    broker: Broker,
    deliveries: Deliveries,
    rooms: Rooms,
}

struct Handle {
    requests: mpsc::Sender<Request>,
    bell: Arc<Bell>,
    standing: Arc<Mutex<Standing>>,
}

#[derive(Clone)]
pub struct Subscriptions(Arc<[Handle]>);

impl Subscriptions {
    pub fn start(catalog: Live, broker: Broker, deliveries: Deliveries, rooms: Rooms, cluster: Option<&str>) -> Self {
        let parts = cluster.map_or(vec![Part::Everything], |name| {
            vec![Part::Durable { group: format!("waybill-{name}") }, Part::Rooms]
        });
        let around = Surroundings { catalog, broker, deliveries, rooms };
        Self(parts.into_iter().map(|part| engine::spawn(part, around.clone())).collect())
    }

    /// Returns when events from now on are matched against the catalog in force.
    pub async fn take_up_catalog(&self) {
        let _ = tokio::time::timeout(TAKE_UP_TIME, self.ask_all(Request::TakeUp)).await;
    }

    /// Sends a made-up notification through all of a subscription's channels but its topics. Gives its id.
    pub async fn send_test(&self, subscription: &Arc<Subscription>) -> Option<String> {
        let id = crate::event::random_id().to_string();
        self.ask_all(|done| Request::Test(subscription.clone(), id.clone(), done)).await.then_some(id)
    }

    /// Reads a record again. `with` is committed along with whatever comes of it.
    pub async fn replay(&self, letter: DeadLetter, with: Batch) -> bool {
        let (done, answered) = oneshot::channel();
        self.0[0].ask(Request::Replay(letter, with, done));
        answered.await.is_ok()
    }

    pub async fn stop(&self) {
        let _ = tokio::time::timeout(TAKE_UP_TIME, self.ask_all(Request::Stop)).await;
    }

    /// A subscription's offsets on a topic, and whether it is stopped there for want of room.
    pub fn standing(&self, subscription: &Arc<str>, topic: &Arc<str>) -> Option<(Offsets, bool)> {
        let standing = self.0[0].standing.lock();
        let own = standing.behind.get(&(subscription.clone(), topic.clone())).cloned();
        own.or_else(|| Some((standing.by_topic.get(topic)?.clone(), false)))
    }

    /// The subscriptions that have stopped because a channel is full.
    pub fn stalled(&self) -> std::collections::BTreeSet<Arc<str>> {
        self.0[0]
            .standing
            .lock()
            .behind
            .iter()
            .filter(|(_, (_, is_full))| *is_full)
            .map(|((name, _), _)| name.clone())
            .collect()
    }

    async fn ask_all(&self, request: impl Fn(oneshot::Sender<()>) -> Request) -> bool {
        let ask = |handle: &Handle| {
            let (done, answered) = oneshot::channel();
            handle.ask(request(done));
            answered
        };
        futures_util::future::try_join_all(self.0.iter().map(ask)).await.is_ok()
    }
}

impl Handle {
    fn ask(&self, request: Request) {
        let _ = self.requests.send(request);
        self.bell.ring();
    }
}
