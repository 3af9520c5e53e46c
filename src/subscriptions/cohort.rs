//! Subscriptions that are behind the others on a topic: new with `start: earliest`, paused, or out of room.
//!
//! A cohort reads the topic by itself, with its own cursors and memory, until it is level with the main reading or
//! ahead of it. It then waits, and the main reading serves its members from their offsets on. When those offsets are
//! the main reading's own, the cohort ends.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{outgoing::Outgoing, stream::Stream};
use crate::{
    broker::{Feed, Home, Offsets},
    catalog::Catalog,
    store::{self, Batch, Store, StoreError},
};

/// A stopped subscription goes on once its channels are down to this share of their room.
const RESUME_SHARE: f64 = 0.5;

#[derive(Serialize, Deserialize)]
pub(super) struct Roster {
    pub number: u32,
    pub topic: Arc<str>,
    pub members: BTreeSet<Arc<str>>,
    /// Stored as cursors. Empty until the start of the topic has been found.
    #[serde(skip)]
    pub offsets: Offsets,
}

pub(super) struct Cohort {
    pub roster: Roster,
    pub stream: Stream,
    /// Set while it is reading.
    pub feed: Option<Feed>,
    pub is_level: bool,
    pub is_full: bool,
    pub is_roster_changed: bool,
    pub has_moved: bool,
}

fn space(part: &str) -> String {
    format!("cohorts/{part}")
}

impl Cohort {
    pub fn new(store: &Store, part: &str, roster: Roster) -> Result<Self, StoreError> {
        let stream = Stream::load(store, format!("{part}.{}", roster.number).into(), &roster.topic)?;
        Ok(Self {
            roster,
            stream,
            feed: None,
            is_level: false,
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

    pub fn has_reached(&self, main: &Offsets) -> bool {
        main.iter().all(|(partition, offset)| self.roster.offsets.get(partition).is_some_and(|own| own >= offset))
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
