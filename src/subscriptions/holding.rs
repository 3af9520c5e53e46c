//! Debounce and cooldown. What is held back is stored, and timed on the steady clock.
//!
//! Debounce comes first, so a digest always shows the latest state. Cooldown then works on each of its entities.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    notice::{Body, Notice},
    outgoing::Outgoing,
};
use crate::{
    catalog::{Catalog, Subscription},
    store::{Batch, Store, StoreError},
};

/// A digest goes out at the latest after this many times its quiet period.
const DEBOUNCE_PERIODS_MAX: u64 = 5;
/// Or when it has grown this large.
const DIGEST_EVENTS_MAX: usize = 10_000;
const DIGEST_BYTES_MAX: usize = 4 << 20;

/// A subscription, with the revision that made it.
type Owner = (Arc<str>, u64);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Place {
    /// One entry of a digest. For its timer, the whole digest.
    Digest(Owner, String),
    Cooldown(Owner, String),
}

#[derive(Serialize, Deserialize)]
enum Held {
    Entry(Entry),
    Cooling(Cooling),
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    order: usize,
    first_ms: u64,
    last_ms: u64,
    notice: Notice,
}

#[derive(Clone, Serialize, Deserialize)]
struct Cooling {
    since_ms: u64,
    latest: Option<Notice>,
    /// The last thing that the subscriber heard was not a resolve.
    is_alarmed: bool,
}

#[derive(Default)]
struct Digest {
    entries: HashMap<String, Entry>,
    first_ms: u64,
    last_ms: u64,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Holding {
    space: Arc<str>,
    digests: HashMap<Owner, Digest>,
    cooling: HashMap<Place, Cooling>,
    /// A timer may be early; it is then set again, by the subscription as it is by then.
    timers: BTreeSet<(u64, Place)>,
    changed: HashSet<Place>,
}

impl Holding {
    pub fn load(store: &Store, part: &str) -> Result<Self, StoreError> {
        let mut holding = Self { space: format!("held/{part}").into(), ..Self::default() };
        store.scan(&holding.space.clone(), |_, _, bytes| match serde_json::from_slice(&bytes) {
            Ok((Place::Digest(owner, slot), Held::Entry(entry))) => {
                holding.timers.insert((0, Place::Digest(owner.clone(), String::new())));
                let digest =
                    holding.digests.entry(owner).or_insert_with(|| Digest { first_ms: u64::MAX, ..Digest::default() });
                (digest.first_ms, digest.last_ms) =
                    (digest.first_ms.min(entry.first_ms), digest.last_ms.max(entry.last_ms));
                digest.entries.insert(slot, entry);
            }
            Ok((place, Held::Cooling(cooling))) => {
                holding.timers.insert((0, place.clone()));
                holding.cooling.insert(place, cooling);
            }
            _ => {}
        })?;
        Ok(holding)
    }

    pub fn take(&mut self, subscription: &Subscription, notice: Notice, outgoing: &mut Outgoing) {
        let now_ms = outgoing.store().steady_ms();
        let Some(quiet) = subscription.debounce else { return self.release(subscription, vec![notice], outgoing) };
        let owner = owner_of(subscription);
        let digest = self.digests.entry(owner.clone()).or_insert_with(|| {
            self.timers.insert((now_ms + quiet.as_millis(), Place::Digest(owner.clone(), String::new())));
            Digest { first_ms: now_ms, ..Digest::default() }
        });
        // Plain events have no old and new values to merge, so each keeps its own entry.
        let (slot, bytes) = match &notice.body {
            Body::Plain(text) => (format!("{} {}", notice.topic, notice.id), text.len()),
            Body::Change(change) => (
                format!("{}/{}", notice.topic, notice.subject),
                change.entity_properties.values().map(|value| value.get().len()).sum(),
            ),
        };
        digest.last_ms = now_ms;
        if let Some(entry) = digest.entries.get_mut(&slot) {
            entry.notice.absorb(notice);
            entry.last_ms = now_ms;
        } else {
            digest.bytes += bytes;
            digest
                .entries
                .insert(slot.clone(), Entry { order: digest.entries.len(), first_ms: now_ms, last_ms: now_ms, notice });
        }
        let is_full = digest.entries.len() >= DIGEST_EVENTS_MAX || digest.bytes >= DIGEST_BYTES_MAX;
        self.changed.insert(Place::Digest(owner.clone(), slot));
        if is_full {
            let notices = self.close_digest(&owner);
            self.release(subscription, notices, outgoing);
        }
    }

    fn close_digest(&mut self, owner: &Owner) -> Vec<Notice> {
        let mut entries: Vec<_> = self.digests.remove(owner).unwrap_or_default().entries.into_iter().collect();
        entries.sort_by_key(|(_, entry)| entry.order);
        let close = |(slot, entry): (String, Entry)| {
            self.changed.insert(Place::Digest(owner.clone(), slot));
            entry.notice
        };
        entries.into_iter().map(close).collect()
    }

    /// Sends what no cooldown holds back.
    fn release(&mut self, subscription: &Subscription, notices: Vec<Notice>, outgoing: &mut Outgoing) {
        let now_ms = outgoing.store().steady_ms();
        let passing: Vec<_> =
            notices.into_iter().filter_map(|notice| self.cool(subscription, notice, now_ms)).collect();
        outgoing.send(subscription, &passing);
    }

    fn cool(&mut self, subscription: &Subscription, mut notice: Notice, now_ms: u64) -> Option<Notice> {
        let Some(length) = subscription.cooldown else { return Some(notice) };
        let place = Place::Cooldown(owner_of(subscription), format!("{}/{}", notice.topic, notice.subject));
        self.changed.insert(place.clone());
        let Some(cooling) = self.cooling.get_mut(&place) else {
            if !notice.is_resolved {
                self.timers.insert((now_ms + length.as_millis(), place.clone()));
                self.cooling.insert(place, Cooling { since_ms: now_ms, latest: None, is_alarmed: true });
            }
            return Some(notice);
        };
        // Someone who was told of an alarm hears of its end at once.
        if notice.is_resolved && cooling.is_alarmed {
            (notice.held_back, cooling.is_alarmed) = (cooling.latest.take().map_or(0, |held| held.count), false);
            return Some(notice);
        }
        match &mut cooling.latest {
            Some(held) => held.absorb(notice),
            empty => *empty = Some(notice),
        }
        None
    }

    /// Has what is held go by a subscription's new periods, or be dropped with the subscription.
    pub fn retime(&mut self, old: &Subscription, new: Option<&Subscription>) {
        let owner = owner_of(old);
        if old.cooldown.is_some() && old.cooldown != new.and_then(|new| new.cooldown) {
            let own = self.cooling.keys().filter(|place| matches!(place, Place::Cooldown(whose, _) if *whose == owner));
            self.timers.extend(own.map(|place| (0, place.clone())));
        }
        if self.digests.contains_key(&owner) {
            self.timers.insert((0, Place::Digest(owner, String::new())));
        }
    }

    pub fn next_due_ms(&self) -> Option<u64> {
        self.timers.first().map(|(due_ms, _)| *due_ms)
    }

    /// Sends what has fallen due or, with `all_digests`, every digest as well.
    pub fn release_due(&mut self, catalog: &Catalog, outgoing: &mut Outgoing, all_digests: bool) {
        let now_ms = outgoing.store().steady_ms();
        self.timers.extend(
            self.digests.keys().filter(|_| all_digests).map(|owner| (0, Place::Digest(owner.clone(), String::new()))),
        );
        while let Some((_, place)) = self
            .next_due_ms()
            .filter(|due_ms| *due_ms <= now_ms && (all_digests || !outgoing.is_large()))
            .and_then(|_| self.timers.pop_first())
        {
            let (Place::Digest(owner, _) | Place::Cooldown(owner, _)) = &place;
            let subscription = catalog.subscription(&owner.0).filter(|subscription| subscription.entry.born == owner.1);
            let notices = if let Place::Cooldown(..) = place {
                let length = subscription.and_then(|subscription| subscription.cooldown);
                let due_ms = self.cooling.get(&place).zip(length).map(|(it, length)| it.since_ms + length.as_millis());
                if let Some(due_ms) = due_ms.filter(|due_ms| *due_ms > now_ms) {
                    self.timers.insert((due_ms, place));
                    continue;
                }
                self.changed.insert(place.clone());
                let held = self.cooling.remove(&place).and_then(|cooling| cooling.latest);
                held.map(|mut notice| {
                    notice.held_back = std::mem::replace(&mut notice.count, 1);
                    notice
                })
                .into_iter()
                .collect()
            } else {
                let quiet_ms =
                    subscription.and_then(|subscription| subscription.debounce).map_or(0, |quiet| quiet.as_millis());
                let due_ms = self.digests.get(owner).map_or(0, |digest| {
                    (digest.last_ms + quiet_ms).min(digest.first_ms + DEBOUNCE_PERIODS_MAX * quiet_ms)
                });
                if due_ms > now_ms && !all_digests {
                    self.timers.insert((due_ms, place));
                    continue;
                }
                self.close_digest(owner)
            };
            subscription.inspect(|subscription| self.release(subscription, notices, outgoing));
        }
    }

    pub fn flush(&mut self, store: &Store, batch: &mut Batch) {
        for place in self.changed.drain() {
            let held = match &place {
                Place::Digest(owner, slot) => {
                    self.digests.get(owner).and_then(|digest| digest.entries.get(slot)).cloned().map(Held::Entry)
                }
                Place::Cooldown(..) => self.cooling.get(&place).cloned().map(Held::Cooling),
            };
            let key = store.key(&[&crate::store::encode(&place)]);
            match held {
                Some(held) => {
                    batch.put(self.space.clone(), key, serde_json::to_vec(&(place, held)).unwrap_or_default())
                }
                None => batch.delete(self.space.clone(), key),
            }
        }
    }
}

fn owner_of(subscription: &Subscription) -> Owner {
    (subscription.name.clone(), subscription.entry.born)
}
