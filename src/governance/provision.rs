//! Keeps Kafka's topics as the catalog declares them, and reports where they differ.
//!
//! A missing topic is created, and a change of the catalog is carried out. What someone else altered on Kafka is
//! reported as drift and left alone. Nothing is ever deleted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use super::Services;
use crate::{
    broker::{
        Broker, BrokerError,
        kafka::{Actual, Kafka, Wanted},
    },
    catalog::{CALLBACK_TOPIC, Catalog, Live, Topic},
    config::Span,
    publish::Publisher,
    store::{self, Batch},
};

/// Holds each topic's declaration as it was last carried out.
const SPACE: &str = "provisioned";
const LOOK_EVERY: Duration = Duration::from_secs(10);
/// How long a change of the catalog waits for its topics.
const WAIT_MAX: Duration = Duration::from_secs(3);
/// Each look also measures this many topics' partitions, in turn.
const SPREADS_PER_LOOK: usize = 20;

#[derive(Clone, Default, Serialize)]
pub struct OnKafka {
    pub exists: bool,
    pub drift: Vec<Drift>,
    pub error: Option<String>,
}

#[derive(Clone, Serialize)]
pub struct Drift {
    pub setting: String,
    pub declared: String,
    pub actual: String,
}

/// How a topic's records lie over its partitions.
#[derive(Clone, Serialize)]
pub struct Spread {
    pub records: Vec<u64>,
    pub hot_partitions: Vec<usize>,
}

type Job = (BTreeSet<Arc<str>>, oneshot::Sender<()>);

pub(super) struct Provisioner {
    jobs: mpsc::UnboundedSender<Job>,
    shared: Arc<Shared>,
}

struct Shared {
    broker: Broker,
    catalog: Live,
    publisher: Publisher,
    found: Mutex<BTreeMap<Arc<str>, OnKafka>>,
    hot: Mutex<BTreeMap<Arc<str>, Vec<usize>>>,
}

impl Provisioner {
    pub fn start(services: &Services) -> Self {
        let (jobs, inbox) = mpsc::unbounded_channel();
        let (broker, catalog, publisher) =
            (services.broker.clone(), services.catalog.clone(), services.publisher.clone());
        let shared = Arc::new(Shared { broker, catalog, publisher, found: Mutex::default(), hot: Mutex::default() });
        tokio::spawn(shared.clone().run(inbox));
        Self { jobs, shared }
    }

    /// Waits briefly for these topics to be as declared, if Kafka is known to be up.
    pub async fn provision(&self, names: BTreeSet<Arc<str>>) {
        let (done, finished) = oneshot::channel();
        let is_up = self.shared.broker.kafka.as_ref().is_some_and(|kafka| kafka.is_up());
        if !names.is_empty() && is_up && self.jobs.send((names, done)).is_ok() {
            let _ = tokio::time::timeout(WAIT_MAX, finished).await;
        }
    }

    /// As of the last look.
    pub fn found(&self, name: &str) -> Option<OnKafka> {
        self.shared.found.lock().get(name).cloned()
    }

    pub fn troubled(&self) -> Vec<(Arc<str>, OnKafka)> {
        let found = self.shared.found.lock();
        found
            .iter()
            .filter(|(_, found)| found.error.is_some() || !found.drift.is_empty())
            .map(|(name, found)| (name.clone(), found.clone()))
            .collect()
    }

    pub fn hot(&self) -> BTreeMap<Arc<str>, Vec<usize>> {
        self.shared.hot.lock().clone()
    }

    pub async fn spread(&self, topic: &Arc<Topic>) -> Option<Spread> {
        self.shared.spread(topic).await
    }
}

impl Shared {
    async fn run(self: Arc<Self>, mut inbox: mpsc::UnboundedReceiver<Job>) {
        let mut health =
            self.broker.kafka.as_ref().map_or_else(|| tokio::sync::watch::channel(None).1, |kafka| kafka.watch());
        health.mark_changed();
        let (mut look_at, mut measured) = (tokio::time::Instant::now() + LOOK_EVERY, Arc::from(""));
        loop {
            let job = tokio::select! {
                job = inbox.recv() => if job.is_some() { job } else { return },
                Ok(()) = health.changed() => None,
                () = tokio::time::sleep_until(look_at) => None,
            };
            let (catalog, started) = (self.catalog.load_full(), Instant::now());
            let mut topics: Vec<_> = match &job {
                Some((names, _)) => names.iter().filter_map(|name| catalog.topic(name)).collect(),
                None => catalog.topics().collect(),
            };
            topics.sort_by_key(|topic| &topic.name);
            if let Some(kafka) = self.broker.kafka.as_ref().filter(|_| *health.borrow() != Some(false)) {
                let wanted: Vec<_> = topics.iter().copied().filter(|topic| is_wanted(&catalog, topic)).collect();
                self.reconcile(kafka, &wanted)
                    .await
                    .unwrap_or_else(|error| tracing::debug!(%error, "cannot provision topics"));
                self.found.lock().retain(|name, _| catalog.topic(name).is_some_and(|topic| topic.is_on_kafka()));
            }
            match job {
                Some((_, done)) => _ = done.send(()),
                None => {
                    topics.retain(|topic| topic.partitions > 1 && topic.is_ready());
                    let start = topics.partition_point(|topic| topic.name <= measured);
                    for topic in topics.iter().cycle().skip(start).take(SPREADS_PER_LOOK.min(topics.len())) {
                        self.spread(topic).await;
                        measured = topic.name.clone();
                    }
                    self.hot.lock().retain(|name, _| catalog.topic(name).is_some());
                    // A large catalog is looked at less often, so that looking stays a small part of the work.
                    look_at = tokio::time::Instant::now() + LOOK_EVERY.max(20 * started.elapsed()).min(30 * LOOK_EVERY);
                }
            }
        }
    }

    async fn reconcile(&self, kafka: &Arc<Kafka>, topics: &[&Arc<Topic>]) -> Result<(), BrokerError> {
        let (store, names): (_, Vec<&str>) = (&self.broker.store, topics.iter().map(|topic| &*topic.name).collect());
        let actual = if names.is_empty() { return Ok(()) } else { kafka.describe(&names).await? };
        let (mut batch, mut missing, mut found) = (Batch::default(), Vec::new(), Vec::new());
        for topic in topics {
            let (wanted, key) = (wanted(topic), store.key(&[topic.name.as_bytes()]));
            let Some(actual) = actual.get(&*topic.name) else {
                match topic.spec.existing {
                    true => found.push((
                        topic.name.clone(),
                        OnKafka {
                            error: Some("it is marked `existing`, and Kafka does not have it".into()),
                            ..OnKafka::default()
                        },
                    )),
                    false => missing.push((topic.name.clone(), wanted, key)),
                }
                continue;
            };
            let before: Option<Wanted> = store.get(SPACE, key)?.and_then(|bytes| store::decode(&bytes).ok());
            let altered = match &before {
                Some(before) if *before != wanted && !topic.spec.existing => {
                    Some(kafka.alter(&topic.name, before, &wanted, actual).await)
                }
                _ => None,
            };
            if before.as_ref() != Some(&wanted) && !matches!(altered, Some(Err(_))) {
                batch.put(SPACE, key, store::encode(&wanted));
            }
            let drift = if matches!(altered, Some(Ok(()))) { Vec::new() } else { drift(topic, &wanted, actual) };
            found.push((
                topic.name.clone(),
                OnKafka { exists: true, drift, error: altered.and_then(Result::err).map(|error| error.to_string()) },
            ));
        }
        self.found.lock().extend(found);
        for some in missing.chunks(100) {
            let results =
                kafka.create(&some.iter().map(|(name, wanted, _)| (&**name, wanted)).collect::<Vec<_>>()).await?;
            for ((name, wanted, key), result) in some.iter().zip(results) {
                if result.is_ok() {
                    tracing::info!(topic = &**name, "created on Kafka");
                    batch.put(SPACE, *key, store::encode(wanted));
                }
                let error = result.err().map(|error| format!("it cannot be created: {error}"));
                self.found.lock().insert(name.clone(), OnKafka { exists: error.is_none(), drift: Vec::new(), error });
            }
        }
        if !batch.is_empty() {
            store.commit(batch).await?;
            self.publisher.wake();
        }
        Ok(())
    }

    /// A partition is hot when it holds half as much again as an even share, and chance does not explain it.
    async fn spread(&self, topic: &Arc<Topic>) -> Option<Spread> {
        let (broker, measured) = (self.broker.clone(), topic.clone());
        let (starts, ends) = tokio::task::spawn_blocking(move || broker.bounds(&measured)).await.ok()?.ok()?;
        let records: Vec<u64> =
            starts.values().zip(ends.values()).map(|(start, end)| end.saturating_sub(*start)).collect();
        let even = records.iter().sum::<u64>() as f64 / records.len().max(1) as f64;
        let hot_partitions: Vec<_> = (0..records.len())
            .filter(|place| records[*place] as f64 > (1.5 * even).max(even + 5.0 * even.sqrt() + 10.0))
            .collect();
        let mut hot = self.hot.lock();
        if hot_partitions.is_empty() {
            hot.remove(&topic.name)
        } else {
            hot.insert(topic.name.clone(), hot_partitions.clone())
        };
        Some(Spread { records, hot_partitions })
    }
}

fn is_wanted(catalog: &Catalog, topic: &Topic) -> bool {
    topic.is_ready()
        && topic.is_on_kafka()
        && (&*topic.name != CALLBACK_TOPIC || catalog.routes().any(|route| route.spec.callback.is_some()))
}

fn wanted(topic: &Topic) -> Wanted {
    let retention = topic
        .spec
        .retention
        .filter(|span| *span != Span::FOREVER)
        .map_or("-1".into(), |span| span.as_millis().to_string());
    // Clocks at the edge are often wrong, so the broker's is used.
    let timestamps = (!topic.spec.existing).then(|| ("message.timestamp.type".to_owned(), "LogAppendTime".to_owned()));
    let own = topic.spec.config.iter().map(|(name, value)| (name.clone(), value.0.clone()));
    Wanted {
        partitions: topic.spec.partitions,
        replication: topic.spec.replication,
        config: timestamps.into_iter().chain([("retention.ms".into(), retention)]).chain(own).collect(),
    }
}

fn drift(topic: &Topic, wanted: &Wanted, actual: &Actual) -> Vec<Drift> {
    let partitions = wanted.partitions.or((!topic.spec.existing).then_some(topic.partitions));
    let counts = [
        ("partitions", partitions, actual.partitions),
        ("replication", wanted.replication.map(u32::from), actual.replication.into()),
    ];
    let counts = counts
        .into_iter()
        .filter_map(|(setting, declared, actual)| Some((setting, declared?.to_string(), actual.to_string())));
    let settings = wanted
        .config
        .iter()
        .filter_map(|(name, value)| Some((name.as_str(), value.clone(), actual.config.get(name)?.clone())));
    counts
        .chain(settings)
        .filter(|(_, declared, actual)| declared != actual)
        .map(|(setting, declared, actual)| Drift { setting: setting.into(), declared, actual })
        .collect()
}
