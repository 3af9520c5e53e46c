//! The thread that reads topics and commits what comes of them. After any error it starts again from the store.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Handle, Part, Request, Standing, Surroundings, cohort::Cohort, matching::Matching, stream::Stream};
use crate::{
    broker::{Bell, BrokerError, Consumed, Feed, Membership, Origin},
    catalog::{Catalog, Subscription},
    event::Record,
    store::{Batch, DeadLetter, Store},
};

/// Progress that notifies nobody is committed no more often than this.
const QUIET_COMMIT_EVERY: Duration = Duration::from_millis(250);
const IDLE_WAIT: Duration = Duration::from_millis(100);
/// Each cohort that reads Kafka has a consumer of its own.
const COHORTS_READING_MAX: usize = 4;
/// A change of the catalog waits this long for Kafka to say where a new topic ends.
const FIND_TIME: Duration = Duration::from_secs(2);

pub(super) struct Engine {
    pub part: Part,
    pub around: Surroundings,
    pub bell: Arc<Bell>,
    pub feed: Feed,
    /// The main reading of each followed topic.
    pub streams: HashMap<Arc<str>, Stream>,
    pub cohorts: BTreeMap<u32, Cohort>,
    /// For each topic, the subscriptions that are in a cohort, and in which.
    pub apart: HashMap<Arc<str>, HashMap<Arc<str>, u32>>,
    pub matching: Matching,
    /// Writes for the next commit.
    pub batch: Batch,
    /// Subscriptions that must leave the main reading as soon as its offsets are known.
    pub to_split: BTreeSet<Arc<str>>,
    /// Topics whose main offsets are not committed yet, and since when.
    moved: BTreeSet<Arc<str>>,
    uncommitted_since: Option<Instant>,
    standing: Arc<Mutex<Standing>>,
}

pub(super) fn spawn(part: Part, around: Surroundings) -> Handle {
    let (requests, inbox) = mpsc::channel();
    let handle = Handle { requests, bell: around.broker.bell(), standing: Arc::default() };
    let (bell, standing) = (handle.bell.clone(), handle.standing.clone());
    std::thread::spawn(move || {
        while let Err(error) = Engine::load(&part, &around, &bell, &standing).and_then(|mut engine| engine.run(&inbox))
        {
            tracing::warn!(%error, "subscriptions start again from what is stored");
            std::thread::sleep(Duration::from_secs(1));
        }
    });
    handle
}

impl Engine {
    fn load(
        part: &Part,
        around: &Surroundings,
        bell: &Arc<Bell>,
        standing: &Arc<Mutex<Standing>>,
    ) -> Result<Self, BrokerError> {
        let (group, membership) = match part {
            Part::Durable { group } => (group.clone(), Membership::Shared),
            _ => (format!("waybill-{}", around.broker.store.id()), Membership::Alone),
        };
        let nothing = Arc::new(Catalog::empty(around.catalog.load().rules.clone()));
        let mut engine = Self {
            part: part.clone(),
            around: around.clone(),
            bell: bell.clone(),
            feed: Feed::new(&around.broker, group, membership, bell.clone()),
            streams: HashMap::new(),
            cohorts: BTreeMap::new(),
            apart: HashMap::new(),
            matching: Matching::load(part, around, nothing)?,
            batch: Batch::default(),
            to_split: BTreeSet::new(),
            moved: BTreeSet::new(),
            uncommitted_since: None,
            standing: standing.clone(),
        };
        engine.restore(around.catalog.load_full())?;
        Ok(engine)
    }

    pub fn store(&self) -> &Store {
        &self.around.broker.store
    }

    fn run(&mut self, inbox: &mpsc::Receiver<Request>) -> Result<(), BrokerError> {
        let mut taking_up: Vec<(Instant, oneshot::Sender<()>)> = Vec::new();
        loop {
            let (requests, mut answers, mut is_stopping): (Vec<_>, Vec<_>, _) =
                (inbox.try_iter().collect(), Vec::new(), false);
            let catalog = self.around.catalog.load_full();
            if !Arc::ptr_eq(&catalog, &self.matching.catalog) {
                self.take_up(catalog)?;
            }
            for request in requests {
                match request {
                    Request::TakeUp(done) => taking_up.push((Instant::now(), done)),
                    Request::Test(subscription, id, done) => {
                        self.matching.outgoing.send_test(&subscription, &id);
                        answers.push(done);
                    }
                    Request::Replay(letter, with, done) => answers.extend(self.replay(letter, with)?.then_some(done)),
                    Request::Stop(done) => {
                        is_stopping = true;
                        answers.push(done);
                    }
                }
            }
            let is_busy = self.store().has_disk() && !is_stopping && self.round()?;
            let is_kafka_up = self.around.broker.kafka.as_ref().is_some_and(|kafka| kafka.is_up());
            let is_finding = !taking_up.is_empty()
                && is_kafka_up
                && self.feed.topics().any(|topic| self.feed.offsets(topic).is_none());
            answers.extend(
                taking_up.extract_if(.., |(since, _)| !is_finding || since.elapsed() > FIND_TIME).map(|(_, done)| done),
            );
            let is_overdue = self.uncommitted_since.is_some_and(|since| since.elapsed() >= QUIET_COMMIT_EVERY);
            if !answers.is_empty() || is_overdue || !self.batch.is_empty() || !self.matching.outgoing.is_empty() {
                self.commit()?;
            }
            answers.into_iter().for_each(|done| _ = done.send(()));
            if is_stopping {
                return Ok(());
            }
            if !is_busy {
                let due_in = self
                    .matching
                    .holding
                    .next_due_ms()
                    .filter(|_| self.store().has_disk())
                    .map(|due_ms| due_ms.saturating_sub(self.store().steady_ms()));
                self.bell.wait(due_in.map_or(IDLE_WAIT, Duration::from_millis).min(IDLE_WAIT));
            }
        }
    }

    /// Reads what is there. Gives whether there was anything.
    fn round(&mut self) -> Result<bool, BrokerError> {
        self.to_split.append(&mut self.matching.outgoing.overflowing);
        self.split_off()?;
        let mut is_busy = self.read_cohorts()?;
        let mut polled = self.feed.poll()?;
        is_busy |= !polled.records.is_empty();
        polled.gaps.iter().for_each(|gap| self.matching.outgoing.gap(gap));
        polled.records.sort_by(|a, b| a.topic.cmp(&b.topic));
        for records in polled.records.chunk_by(|a, b| a.topic == b.topic) {
            self.read_main(records)?;
        }
        self.moved.append(&mut polled.moved);
        self.rejoin()?;
        let due_before = self.matching.holding.next_due_ms();
        self.matching.holding.release_due(&self.matching.catalog, &mut self.matching.outgoing, polled.lost_partitions);
        if is_busy || !self.moved.is_empty() || due_before != self.matching.holding.next_due_ms() {
            self.uncommitted_since.get_or_insert_with(Instant::now);
        }
        Ok(is_busy)
    }

    fn read_main(&mut self, records: &[Consumed]) -> Result<(), BrokerError> {
        let Some(topic) = records.first().and_then(|first| self.matching.catalog.topic(&first.topic)).cloned() else {
            return Ok(());
        };
        let (apart, cohorts) = (self.apart.get(&topic.name), &self.cohorts);
        let audience = |subscription: &Subscription, consumed: &Consumed| {
            let cohort = apart.and_then(|apart| cohorts.get(apart.get(&subscription.name)?));
            cohort.is_none_or(|cohort| cohort.takes_from_main(consumed))
        };
        let Some(stream) = self.streams.get_mut(&topic.name) else { return Ok(()) };
        Ok(stream.read(&topic, records, &audience, &mut self.matching)?)
    }

    fn read_cohorts(&mut self) -> Result<bool, BrokerError> {
        let (mut is_busy, mut reading) = (false, self.cohorts.values().filter(|cohort| cohort.has_turn()).count());
        for cohort in self.cohorts.values_mut() {
            let Some((topic, home)) =
                self.matching.catalog.topic(&cohort.roster.topic).cloned().zip(self.feed.home(&cohort.roster.topic))
            else {
                continue;
            };
            let was_full = cohort.is_full;
            let may_run = cohort.may_run(&self.matching.catalog, &self.matching.outgoing);
            if was_full != cohort.is_full {
                self.uncommitted_since.get_or_insert_with(Instant::now);
            }
            let main = self.feed.offsets(&topic.name);
            if !may_run {
                cohort.level.clear();
            }
            if !may_run || cohort.hand_over(main) || (cohort.feed.is_none() && reading >= COHORTS_READING_MAX) {
                cohort.feed = None;
                continue;
            }
            let feed = cohort.feed.get_or_insert_with(|| {
                (reading, cohort.read_at) = (reading + 1, Instant::now());
                let mut feed = Feed::new(
                    &self.around.broker,
                    format!("waybill-{}-behind", self.around.broker.store.id()),
                    Membership::Alone,
                    self.bell.clone(),
                );
                feed.follow(&topic.name, home.clone(), cohort.roster.offsets.clone(), Origin::Earliest);
                feed
            });
            let mut polled = feed.poll()?;
            polled.records.retain(|consumed| !cohort.level.contains(&consumed.partition));
            polled.gaps.retain(|gap| !cohort.level.contains(&gap.partition));
            if let Some(offsets) = feed.offsets(&topic.name).filter(|_| !polled.moved.is_empty()).cloned() {
                cohort.advance(&offsets, false);
                is_busy = true;
            }
            if !polled.records.is_empty() {
                cohort.read_at = Instant::now();
            }
            polled.gaps.iter().for_each(|gap| self.matching.outgoing.gap(gap));
            let members = &cohort.roster.members;
            cohort.stream.read(
                &topic,
                &polled.records,
                &|subscription, _| members.contains(&subscription.name),
                &mut self.matching,
            )?;
            cohort.hand_over(main);
        }
        Ok(is_busy)
    }

    /// Gives whether the record's topic is still read.
    fn replay(&mut self, letter: DeadLetter, with: Batch) -> Result<bool, BrokerError> {
        let Some((topic, _)) = self.streams.get_key_value(&*letter.source) else { return Ok(false) };
        let record = Record::from_stored(letter.content).annotated(crate::event::header::ID, &letter.id);
        self.read_main(&[Consumed {
            topic: topic.clone(),
            partition: 0,
            offset: 0,
            stored_at: letter.died_at,
            record,
        }])?;
        self.batch.extend(with);
        Ok(true)
    }

    pub fn commit(&mut self) -> Result<(), BrokerError> {
        let (store, mut batch, moved) =
            (self.store().clone(), std::mem::take(&mut self.batch), std::mem::take(&mut self.moved));
        for (topic, stream) in &mut self.streams {
            stream.flush(&store, &mut batch);
            if moved.contains(topic) {
                self.feed.save(topic, &stream.reader, &mut batch);
            }
        }
        for cohort in self.cohorts.values_mut() {
            self.feed
                .home(&cohort.roster.topic)
                .inspect(|home| cohort.save(&store, self.part.name(), home, &mut batch));
        }
        self.matching.commit(batch)?;
        self.uncommitted_since = None;
        if self.part != Part::Rooms {
            self.feed.acknowledge(&moved);
        }
        let mut standing = self.standing.lock();
        standing
            .by_topic
            .extend(moved.into_iter().filter_map(|topic| Some((topic.clone(), self.feed.offsets(&topic)?.clone()))));
        let members = |cohort: &Cohort| {
            let own = (cohort.roster.offsets.clone(), cohort.is_full);
            cohort
                .roster
                .members
                .iter()
                .map(|name| ((name.clone(), cohort.roster.topic.clone()), own.clone()))
                .collect::<Vec<_>>()
        };
        standing.behind = self.cohorts.values().flat_map(members).collect();
        Ok(())
    }
}
