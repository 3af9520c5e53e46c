//! Request and reply. One thread reads every reply topic, and `callback.out` with them.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::{Answer, Prepared, Router, RoutingError, callbacks::Callbacks};
use crate::{
    broker::{Bell, Broker, BrokerError, Feed, Home, Membership, Offsets, Origin},
    catalog::{CALLBACK_TOPIC, Catalog, Live, Route},
    delivery::Deliveries,
    event::{Record, change::without_confluent_prefix, envelope::Envelope, header, json},
    publish::PublishError,
    store::wall_ms,
};

/// How long a request waits for its reply topic to be found, after a start or a change.
const FIND_TIME: Duration = Duration::from_secs(5);
const READER: &str = "callbacks";

#[derive(Clone)]
pub(super) struct Replies(Arc<Shared>);

struct Shared {
    broker: Broker,
    bell: Arc<Bell>,
    is_stopping: AtomicBool,
    /// By correlation id.
    waiting: Mutex<HashMap<String, oneshot::Sender<Answer>>>,
    /// The topics on which a reply written from now on will be seen.
    followed: watch::Sender<HashSet<Arc<str>>>,
}

impl Replies {
    pub fn start(catalog: Live, broker: &Broker, deliveries: Deliveries) -> Self {
        let shared = Shared {
            broker: broker.clone(),
            bell: broker.bell(),
            is_stopping: false.into(),
            waiting: Mutex::default(),
            followed: Default::default(),
        };
        let replies = Self(Arc::new(shared));
        let (reader, mut callbacks) = (replies.0.clone(), Callbacks::new(broker.store.clone(), deliveries));
        std::thread::spawn(move || {
            while let Err(error) = reader.read(&catalog, &mut callbacks) {
                tracing::warn!(%error, "reading replies starts again from what is stored");
                reader.followed.send_replace(HashSet::new());
                std::thread::sleep(Duration::from_secs(1));
            }
        });
        replies
    }

    pub fn wake(&self) {
        self.0.bell.ring();
    }

    pub fn stop(&self) {
        self.0.is_stopping.store(true, Ordering::Relaxed);
        self.wake();
    }
}

impl Shared {
    fn read(&self, live: &Live, callbacks: &mut Callbacks) -> Result<(), BrokerError> {
        let mut feed = Feed::new(
            &self.broker,
            format!("waybill-{}-replies", self.broker.store.id()),
            Membership::Alone,
            self.bell.clone(),
        );
        let mut catalog: Option<Arc<Catalog>> = None;
        while !self.is_stopping.load(Ordering::Relaxed) {
            let latest = live.load_full();
            if !catalog.replace(latest.clone()).is_some_and(|known| Arc::ptr_eq(&known, &latest)) {
                self.follow(&latest, &mut feed, callbacks.is_expecting())?;
            }
            let polled = feed.poll()?;
            if polled.moved.iter().any(|topic| !self.followed.borrow().contains(topic)) {
                self.followed
                    .send_replace(feed.topics().filter(|topic| feed.offsets(topic).is_some()).cloned().collect());
            }
            let mut results = Vec::new();
            for consumed in &polled.records {
                let Some(id) = consumed.record.header_text(header::CORRELATION_ID) else { continue };
                let envelope = latest.topic(&consumed.topic).map_or(Envelope::Standard, |topic| topic.envelope);
                if let Some(caller) = self.waiting.lock().remove(id) {
                    let _ = caller.send(answer_in(&consumed.record, envelope));
                } else if &*consumed.topic == CALLBACK_TOPIC {
                    results.push((id, answer_in(&consumed.record, envelope)));
                }
            }
            if polled.moved.contains(CALLBACK_TOPIC) {
                callbacks.complete(results, |batch| feed.save(CALLBACK_TOPIC, READER, batch))?;
            }
            if polled.records.is_empty() {
                callbacks.time_out()?;
                self.bell.wait(Duration::from_millis(100));
            }
        }
        Ok(())
    }

    fn follow(&self, catalog: &Catalog, feed: &mut Feed, expects_results: bool) -> Result<(), BrokerError> {
        let mut wanted: BTreeSet<&str> =
            catalog.routes().filter_map(|route| route.spec.reply_topic.as_deref()).collect();
        wanted.extend(
            (expects_results || catalog.routes().any(|route| route.spec.callback.is_some())).then_some(CALLBACK_TOPIC),
        );
        for name in feed.topics().filter(|name| !wanted.contains(&***name)).cloned().collect::<Vec<_>>() {
            feed.unfollow(&name);
            self.followed.send_modify(|followed| _ = followed.remove(&name));
        }
        for topic in wanted.into_iter().filter_map(|name| catalog.topic(name)) {
            // Responders write to Kafka, also when the topic has a local copy.
            let home = if topic.is_on_kafka() { Home::Kafka } else { Home::of(topic) };
            if feed.home(&topic.name) == Some(&home) {
                continue;
            }
            self.followed.send_modify(|followed| _ = followed.remove(&topic.name));
            match &*topic.name {
                CALLBACK_TOPIC => feed.follow(
                    &topic.name,
                    home.clone(),
                    self.broker.stored_offsets(&topic.name, &home, READER)?,
                    Origin::Earliest,
                ),
                _ => feed.follow(&topic.name, home, Offsets::new(), Origin::Latest(wall_ms())),
            }
        }
        Ok(())
    }
}

/// `reply-status` is an HTTP status, or a word. A value that is not JSON reaches the caller as a JSON string.
fn answer_in(record: &Record, envelope: Envelope) -> Answer {
    let status = match record.header_text(header::REPLY_STATUS).map(|text| text.trim().to_ascii_lowercase()).as_deref()
    {
        None | Some("ok" | "completed" | "success") => 200,
        Some(other) => other.parse().ok().filter(|status| (200..600).contains(status)).unwrap_or(502),
    };
    let (value, mut body) = (without_confluent_prefix(record.value()), Vec::new());
    let envelope = if envelope == Envelope::None { Envelope::Standard } else { envelope };
    match json::parse(value, json::DEPTH_ANY) {
        Ok(document) => body.extend_from_slice(json::text(envelope.unwrap(document.root()))),
        Err(_) if value.is_empty() => body.extend_from_slice(b"null"),
        Err(_) => json::write_string(&mut body, &String::from_utf8_lossy(value)),
    }
    Answer { status, body: Bytes::from(body) }
}

/// Forgets a caller that is no longer waiting.
struct Waiting<'a>(&'a Shared, &'a str);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(self.1);
    }
}

impl Router {
    pub(super) async fn ask(&self, mut prepared: Prepared, route: &Route) -> Result<Answer, RoutingError> {
        let (shared, reply_topic) = (&self.0.replies.0, route.spec.reply_topic.as_deref().unwrap_or_default());
        let (topic, record) = prepared
            .parts
            .pop()
            .and_then(|(topic, mut records)| Some((topic, records.pop()?)))
            .ok_or(RoutingError::NoRoute)?;
        if topic.is_on_kafka() && !shared.broker.kafka.as_ref().is_some_and(|kafka| kafka.is_up()) {
            return Err(PublishError::Unavailable.into());
        }
        if !shared.followed.borrow().contains(reply_topic) {
            let mut followed = shared.followed.subscribe();
            let found = tokio::time::timeout(FIND_TIME, followed.wait_for(|topics| topics.contains(reply_topic)));
            found.await.map(drop).map_err(|_| PublishError::Unavailable)?;
        }
        let deadline = tokio::time::Instant::now() + route.reply_timeout().duration();
        let (caller, replied) = oneshot::channel();
        shared.waiting.lock().insert(prepared.id.clone(), caller);
        let _waiting = Waiting(shared, &prepared.id);
        // Only a failure that is certain may be a 503. After any other, a reply can still come.
        let refused = async {
            match self.0.publisher.publish_now(&topic, record).await {
                Ok(()) | Err(PublishError::Unknown) => std::future::pending().await,
                Err(certain) => certain,
            }
        };
        tokio::select! {
            answer = replied => answer.map_err(|_| RoutingError::Timeout),
            error = refused => Err(error.into()),
            () = tokio::time::sleep_until(deadline) => Err(RoutingError::Timeout),
        }
    }
}
