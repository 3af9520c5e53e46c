//! Which topics an engine reads, and which subscriptions are apart on each, as the catalog changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    cohort::{Cohort, Roster},
    engine::Engine,
    stream::Stream,
};
use crate::{
    broker::{BrokerError, Home, Offsets, Origin},
    catalog::{Catalog, Kind, ResourceId, Topic, spec::Start},
    store::{self, Store},
};

/// Holds the newest revision that has made a subscription, so that `start: earliest` is acted on once.
const SPACE: &str = "engines";

/// A topic that remembers is read from the start of its life, so its first subscription finds the state there.
fn is_read(catalog: &Catalog, topic: &Topic) -> bool {
    topic.is_ready() && (catalog.filters_on(topic).next().is_some() || (topic.spec.remember && !topic.is_child))
}

impl Engine {
    /// Picks up after a start: the stored cohorts, and no cursor that nothing uses any more.
    pub(super) fn restore(&mut self, catalog: Arc<Catalog>) -> Result<(), BrokerError> {
        let (store, part) = (self.store().clone(), self.part.name());
        for roster in Cohort::rosters(&store, part)? {
            let mut cohort = Cohort::new(&store, part, roster)?;
            cohort.roster.members.retain(|name| catalog.subscription(name).is_some());
            match catalog
                .topic(&cohort.roster.topic)
                .filter(|topic| is_read(&catalog, topic) && !cohort.roster.members.is_empty())
            {
                Some(topic) => {
                    cohort.roster.offsets =
                        self.around.broker.stored_offsets(&topic.name, &Home::of(topic), &cohort.stream.reader)?;
                    self.enrol(cohort);
                }
                None => cohort.erase(&store, part, &Home::Kafka, &mut self.batch)?,
            }
        }
        // The number of a cohort that was erased may be used again at once.
        self.commit()?;
        self.take_up(catalog)?;
        let is_ours = |reader: &str| {
            reader.split('.').next() == Some(part)
                || (self.part == super::Part::Everything && reader.starts_with("rooms"))
        };
        for (log, reader, _) in store.cursors("")?.into_iter().filter(|(_, reader, _)| is_ours(reader)) {
            let topic = log.split('/').nth(1).unwrap_or_default();
            let is_home = self.feed.home(topic).is_some_and(|home| log.starts_with(&home.log(topic, "")));
            if !is_home
                || !(reader == part
                    || self
                        .cohorts
                        .values()
                        .any(|cohort| *cohort.stream.reader == reader && *cohort.roster.topic == *topic))
            {
                self.batch.set_cursor(log, reader, None);
            }
        }
        self.commit()
    }

    pub(super) fn take_up(&mut self, catalog: Arc<Catalog>) -> Result<(), BrokerError> {
        let (store, before) = (self.store().clone(), std::mem::replace(&mut self.matching.catalog, catalog.clone()));
        // Looking over every topic is left out when only routes or consumers have changed.
        if before.differences(&catalog).any(|id| !matches!(id.kind, Kind::Route | Kind::Consumer)) {
            self.follow(&store, &catalog)?;
        }
        let key = store.key(&[self.part.name().as_bytes()]);
        let known: u64 = store.get(SPACE, key)?.map_or(Ok(0), |bytes| store::decode(&bytes))?;
        let (mut newest, mut from_start) = (known, BTreeMap::<_, BTreeSet<_>>::new());
        for id in before.differences(&catalog).filter(|id| id.kind == Kind::Subscription) {
            let (old, new) = (before.subscription(&id.name), catalog.subscription(&id.name));
            old.inspect(|old| self.matching.count(old, false));
            new.inspect(|new| self.matching.count(new, true));
            old.inspect(|old| self.matching.holding.retime(old, new.map(|new| &**new)));
            let is_same = |topic: &str| {
                new.is_some_and(|new| {
                    new.entry.born <= known
                        && (new.spec.topic.is_empty() || new.spec.topic.iter().any(|name| name == topic))
                })
            };
            for topic in self
                .apart
                .iter()
                .filter(|(topic, apart)| apart.contains_key(&id.name) && !is_same(topic))
                .map(|(topic, _)| topic.clone())
                .collect::<Vec<_>>()
            {
                self.leave(&topic, &id.name);
            }
            let Some(new) = new else { continue };
            if new.entry.born > known && new.spec.start == Start::Earliest {
                catalog
                    .sources(new)
                    .into_iter()
                    .for_each(|topic| _ = from_start.entry(topic.name.clone()).or_default().insert(new.name.clone()));
            }
            self.to_split.extend(new.entry.is_paused.then(|| new.name.clone()));
            newest = newest.max(new.entry.born);
        }
        for (topic, members) in from_start {
            let cohort = self.new_cohort(&store, topic, members, Offsets::new(), true)?;
            self.enrol(cohort);
        }
        if newest > known {
            self.batch.put(SPACE, key, store::encode(&newest));
        }
        Ok(())
    }

    fn follow(&mut self, store: &Store, catalog: &Catalog) -> Result<(), BrokerError> {
        let (part, same_place) =
            (self.part.name(), |a: &Home, b: &Home| std::mem::discriminant(a) == std::mem::discriminant(b));
        for name in self.feed.topics().cloned().collect::<Vec<_>>() {
            let Some(home) = self.feed.home(&name).cloned() else { continue };
            let offsets = self.feed.offsets(&name).cloned().unwrap_or_default();
            match catalog.topic(&name).filter(|topic| is_read(catalog, topic)).map(|topic| Home::of(topic)) {
                Some(now) if now == home => {}
                // It has more partitions.
                Some(now) if same_place(&now, &home) => {
                    self.feed.follow(&name, now, offsets, Origin::Earliest);
                    self.cohorts.values_mut().for_each(|cohort| cohort.feed = None);
                }
                _ => {
                    self.feed.unfollow(&name);
                    offsets.keys().for_each(|partition| self.batch.set_cursor(home.log(&name, partition), part, None));
                    self.streams.remove(&name).map(|stream| stream.erase(store, &mut self.batch)).transpose()?;
                    self.apart.remove(&name);
                    for (_, cohort) in self.cohorts.extract_if(.., |_, cohort| cohort.roster.topic == name) {
                        cohort.erase(store, part, &home, &mut self.batch)?;
                    }
                    self.commit()?;
                }
            }
        }
        for topic in catalog.topics().filter(|topic| is_read(catalog, topic)) {
            if self.streams.contains_key(&topic.name) {
                continue;
            }
            let (home, declared) = (Home::of(topic), catalog.entry(&ResourceId::new(Kind::Topic, &topic.name)));
            let offsets = self.around.broker.stored_offsets(&topic.name, &home, part)?;
            let first_asked = catalog.subscribers(topic).map(|subscription| subscription.entry.changed_at).min();
            let since = first_asked.max(declared.map(|entry| entry.changed_at)).unwrap_or_else(jiff::Timestamp::now);
            self.feed.follow(&topic.name, home, offsets, Origin::Latest(since.as_millisecond()));
            self.streams.insert(topic.name.clone(), Stream::load(store, part.into(), &topic.name)?);
            let paused = catalog.subscribers(topic).filter(|subscription| subscription.entry.is_paused);
            self.to_split.extend(paused.map(|subscription| subscription.name.clone()));
        }
        Ok(())
    }

    /// Gives each subscription that must stop a cohort of its own, from where it stands.
    pub(super) fn split_off(&mut self) -> Result<(), BrokerError> {
        if self.to_split.is_empty() {
            return Ok(());
        }
        // A cohort starts from committed memory.
        self.commit()?;
        let (store, catalog) = (self.store().clone(), self.matching.catalog.clone());
        for subscription in std::mem::take(&mut self.to_split).iter().filter_map(|name| catalog.subscription(name)) {
            for topic in catalog.sources(subscription) {
                let parent =
                    self.apart.get(&topic.name).and_then(|apart| self.cohorts.get(apart.get(&subscription.name)?));
                let (offsets, stream) = match (parent, self.feed.offsets(&topic.name), self.streams.get(&topic.name)) {
                    (Some(parent), ..) if parent.roster.members.len() == 1 => continue,
                    (Some(parent), ..) => (&parent.roster.offsets, &parent.stream),
                    (None, Some(offsets), Some(stream)) => (offsets, stream),
                    _ => {
                        self.to_split.insert(subscription.name.clone());
                        continue;
                    }
                };
                let (members, is_from_start) =
                    ([subscription.name.clone()], parent.is_some_and(|it| it.roster.is_from_start));
                let cohort =
                    self.new_cohort(&store, topic.name.clone(), members.into(), offsets.clone(), is_from_start)?;
                cohort.stream.remember_as(stream, &store)?;
                self.leave(&topic.name, &subscription.name);
                self.enrol(cohort);
            }
        }
        self.commit()
    }

    /// Moves level cohorts along with the main reading, and ends those that it has caught up with.
    pub(super) fn rejoin(&mut self) -> Result<(), BrokerError> {
        let store = self.store().clone();
        let has_ended = |_: &u32, cohort: &mut Cohort| {
            let main = self.feed.offsets(&cohort.roster.topic);
            main.inspect(|main| cohort.advance(main, true));
            cohort.roster.members.is_empty()
                || main.is_some_and(|main| cohort.level.len() == main.len() && cohort.roster.offsets == *main)
        };
        for (_, cohort) in self.cohorts.extract_if(.., has_ended).collect::<Vec<_>>() {
            cohort.roster.members.iter().for_each(|name| self.leave(&cohort.roster.topic, name));
            let home = self.feed.home(&cohort.roster.topic).cloned().unwrap_or(Home::Kafka);
            cohort.erase(&store, self.part.name(), &home, &mut self.batch)?;
        }
        Ok(())
    }

    /// Numbers are used again, so that names in the store do not pile up.
    fn new_cohort(
        &self,
        store: &Store,
        topic: Arc<str>,
        members: BTreeSet<Arc<str>>,
        offsets: Offsets,
        is_from_start: bool,
    ) -> Result<Cohort, BrokerError> {
        let number = (0..).find(|number| !self.cohorts.contains_key(number)).unwrap_or_default();
        Ok(Cohort::new(store, self.part.name(), Roster { number, topic, members, is_from_start, offsets })?)
    }

    fn enrol(&mut self, cohort: Cohort) {
        let members = cohort.roster.members.iter().map(|name| (name.clone(), cohort.roster.number));
        self.apart.entry(cohort.roster.topic.clone()).or_default().extend(members);
        self.cohorts.insert(cohort.roster.number, cohort);
    }

    fn leave(&mut self, topic: &str, subscription: &str) {
        let number = self.apart.get_mut(topic).and_then(|apart| apart.remove(subscription));
        if let Some(cohort) = number.and_then(|number| self.cohorts.get_mut(&number)) {
            cohort.roster.members.remove(subscription);
            cohort.is_roster_changed = true;
        }
    }
}
