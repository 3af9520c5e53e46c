//! Subscriptions that are behind the others on a topic: new with `start: earliest`, paused, or out of room.
//!
//! A cohort reads the topic by itself, with its own cursors and memory. Each partition on which it is level with the
//! main reading, or ahead, it leaves to that reading, which serves its members from their offset on. So in a cluster it
//! takes nothing from partitions that other nodes read. When all its offsets are the main reading's, the cohort ends.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{outgoing::Outgoing, stream::Stream};
use crate::{
    broker::{Consumed, Feed, Home, Offsets},
    catalog::Catalog,
    store::{self, Batch, Store, StoreError},
};

/// A stopped subscription goes on once its channels are down to this share of their room.
const RESUME_SHARE: f64 = 0.5;
/// One that has had nothing to read for this long, yet is not level, must not keep others from their turn.
const TURN_TIME: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(super) struct Roster {
    pub number: u32,
    pub topic: Arc<str>,
    pub members: BTreeSet<Arc<str>>,
    /// It reads what the main reading may never have seen.
    pub is_from_start: bool,
    /// Stored as cursors. Empty until the start of the topic has been found.
    #[serde(skip)]
    pub offsets: Offsets,
}

pub(super) struct Cohort {
    pub roster: Roster,
    pub stream: Stream,
    /// Set while it is reading.
    pub feed: Option<Feed>,
    pub read_at: Instant,
    /// The partitions that it has left to the main reading.
    pub level: BTreeSet<u32>,
    pub is_full: bool,
    pub is_roster_changed: bool,
    pub has_moved: bool,
}

fn space(part: &str) -> String {
    format!("cohorts/{part}")
}

impl Cohort {
    pub fn new(store: &Store, part: &str, roster: Roster) -> Result<Self, StoreError> {
        let mut stream = Stream::load(store, format!("{part}.{}", roster.number).into(), &roster.topic)?;
        stream.buries = roster.is_from_start;
        Ok(Self {
            roster,
            stream,
            feed: None,
            read_at: Instant::now(),
            level: BTreeSet::new(),
            is_full: false,
            is_roster_changed: true,
            has_moved: true,
        })
    }

    pub fn rosters(store: &Store, part: &str) -> Result<Vec<Roster>, StoreError> {
        let mut rosters = Vec::new();
        store.scan(&space(part), |_, _, bytes| rosters.extend(store::decode(&bytes)))?;
        Ok(rosters)
    }

    /// Whether it may go on. Only a cohort of one is ever stopped: a member that must stop is split off first.
    pub fn may_run(&mut self, catalog: &Catalog, outgoing: &Outgoing) -> bool {
        let only = self.roster.members.first().filter(|_| self.roster.members.len() == 1);
        let Some(subscription) = only.and_then(|name| catalog.subscription(name)) else { return true };
        self.is_full = !outgoing.has_room(subscription, if self.is_full { RESUME_SHARE } else { 1.0 });
        !self.is_full && !subscription.entry.is_paused
    }

    pub fn has_turn(&self) -> bool {
        self.feed.is_some() && self.read_at.elapsed() < TURN_TIME
    }

    /// Leaves to the main reading the partitions on which it has reached it. Gives whether that is all of them.
    pub fn hand_over(&mut self, main: Option<&Offsets>) -> bool {
        let Some(main) = main else { return false };
        let is_reached = |(partition, offset): &(&u32, &u64)| self.roster.offsets.get(partition) >= Some(offset);
        self.level.extend(main.iter().filter(is_reached).map(|(partition, _)| *partition));
        main.keys().all(|partition| self.level.contains(partition))
    }

    /// Whether its members take this record from the main reading.
    pub fn takes_from_main(&self, consumed: &Consumed) -> bool {
        self.level.contains(&consumed.partition)
            && self.roster.offsets.get(&consumed.partition) <= Some(&consumed.offset)
    }

    /// Moves on, to `offsets`, on the partitions that are level or on those that are not.
    pub fn advance(&mut self, offsets: &Offsets, is_level: bool) {
        for (partition, offset) in offsets.iter().filter(|(partition, _)| self.level.contains(partition) == is_level) {
            let own = self.roster.offsets.get(partition);
            // Its own reading goes back when the topic was made again.
            if own < Some(offset) || (!is_level && own != Some(offset)) {
                self.roster.offsets.insert(*partition, *offset);
                self.has_moved = true;
            }
        }
    }

    pub fn save(&mut self, store: &Store, part: &str, home: &Home, batch: &mut Batch) {
        self.stream.flush(store, batch);
        if std::mem::take(&mut self.has_moved) {
            self.set_cursors(home, batch, true);
        }
        if std::mem::take(&mut self.is_roster_changed) {
            batch.put(space(part), store.key(&[&self.roster.number.to_le_bytes()]), store::encode(&self.roster));
        }
    }

    pub fn erase(self, store: &Store, part: &str, home: &Home, batch: &mut Batch) -> Result<(), StoreError> {
        self.set_cursors(home, batch, false);
        batch.delete(space(part), store.key(&[&self.roster.number.to_le_bytes()]));
        self.stream.erase(store, batch)
    }

    pub fn set_cursors(&self, home: &Home, batch: &mut Batch, are_kept: bool) {
        for (partition, offset) in &self.roster.offsets {
            batch.set_cursor(
                home.log(&self.roster.topic, partition),
                self.stream.reader.clone(),
                are_kept.then_some(*offset),
            );
        }
    }
}
