//! What is kept about one subject between its events.
//!
//! - The time at which the topic stored an event decides what is inside the window, so a backlog that is read in a
//!   moment loses nothing. The events' own timestamps decide what is newer, property by property, and arrival breaks a tie.
//! - A late event is news to subscribers, but never overwrites what a newer one said.
//! - Repeats are judged by what the source sent, before anything is filled in.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashSet},
    mem,
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::event::change::{ChangeEvent, ChangeType, Half, Properties, Side, canonical, same_value};

/// How many of a subject's events are recognised when a source sends them again behind newer ones.
const RECENT_EVENTS_MAX: usize = 16;
/// How many halves of updates may wait for their other half. Beyond it the oldest is given up.
const WAITING_HALVES_MAX: usize = 64;
/// The headline of every update. Updates are told apart by their properties.
const ANY_UPDATE: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Notify,
    /// Says nothing that subscribers were not told within the window.
    Repeat,
    /// Kept for later, and not a change in itself: a snapshot's row, or half of an update.
    Seed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    told: Told,
    #[serde(skip_serializing_if = "Remembered::is_blank")]
    remembered: Remembered,
    #[serde(skip_serializing_if = "Halves::is_blank")]
    halves: Halves,
}

impl Memory {
    /// Judges the subject's next event, and completes it if it is to be notified.
    pub fn observe(&mut self, event: &mut ChangeEvent, remember: bool, now_ms: u64, window_ms: u64) -> Verdict {
        if !remember {
            self.remembered = Remembered::default();
        }
        if let Some(verdict) = self.halves.pair(event) {
            return verdict;
        }
        self.told.expire(now_ms, window_ms);
        let verdict = if event.snapshot {
            // The row may differ from what subscribers last heard, so its next change is no repeat.
            self.told.properties.clear();
            self.told.headline = None;
            Verdict::Seed
        } else {
            self.told.judge(event, now_ms)
        };
        if remember && describes_state(event.kind) {
            // Learning what was filled in would make old values look as new as this event.
            let as_sent = event.clone();
            if verdict == Verdict::Notify {
                self.remembered.complete(event);
            }
            self.remembered.learn(&as_sent);
        }
        verdict
    }

    /// Whether newer events have already spoken of all that this one does.
    pub fn supersedes(&self, event: &ChangeEvent) -> bool {
        let is_newer = |fact: &Fact| fact.as_of_us > event.timestamp.as_microsecond();
        let is_overtaken = |(name, _): (&str, _)| self.told.properties.get(name).is_some_and(is_newer);
        self.told
            .headline
            .filter(is_newer)
            .is_some_and(|newest| newest.fingerprint != ANY_UPDATE || mentioned(event).all(is_overtaken))
    }

    /// Whether this holds something that must outlive the window.
    pub fn is_lasting(&self) -> bool {
        !self.remembered.properties.is_empty() || !self.halves.waiting.is_empty()
    }
}

fn describes_state(kind: ChangeType) -> bool {
    kind.is_creation() || kind.is_deletion() || kind == ChangeType::EntityUpdated
}

/// What subscribers were told within the window, as fingerprints.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Told {
    /// The newest event as a whole, or [`ANY_UPDATE`].
    headline: Option<Fact>,
    /// Kept one by one, because an update may mention only some.
    properties: BTreeMap<String, Fact>,
    recent: Vec<Fact>,
}

/// A fingerprint, the event's time in microseconds, and its arrival in milliseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "(u64, i64, u64)", into = "(u64, i64, u64)")]
struct Fact {
    fingerprint: u64,
    as_of_us: i64,
    told_ms: u64,
}

impl From<(u64, i64, u64)> for Fact {
    fn from((fingerprint, as_of_us, told_ms): (u64, i64, u64)) -> Self {
        Self { fingerprint, as_of_us, told_ms }
    }
}

impl From<Fact> for (u64, i64, u64) {
    fn from(fact: Fact) -> Self {
        (fact.fingerprint, fact.as_of_us, fact.told_ms)
    }
}

impl Told {
    fn expire(&mut self, now_ms: u64, window_ms: u64) {
        // Events are not judged in the order in which they were stored, and clocks are set back.
        let is_fresh = |fact: &Fact| now_ms.abs_diff(fact.told_ms) < window_ms;
        self.headline = self.headline.filter(is_fresh);
        self.properties.retain(|_, fact| is_fresh(fact));
        self.recent.retain(is_fresh);
    }

    fn judge(&mut self, event: &ChangeEvent, now_ms: u64) -> Verdict {
        let as_of_us = event.timestamp.as_microsecond();
        let fact = |fingerprint| Fact { fingerprint, as_of_us, told_ms: now_ms };
        let mut properties = property_fingerprints(event);
        let whole = event_fingerprint(event, &properties);
        let headline = if event.kind == ChangeType::EntityUpdated {
            ANY_UPDATE
        } else {
            properties.clear();
            whole
        };

        let is_late = self.headline.is_some_and(|newest| as_of_us < newest.as_of_us);
        let continues = self.headline.is_some_and(|newest| newest.fingerprint == headline);
        let was_told =
            |(name, value): (&&str, &u64)| self.properties.get(*name).is_some_and(|it| it.fingerprint == *value);
        if continues && properties.iter().all(was_told) {
            // The state is confirmed as of now, but the window still runs from when it was told.
            let confirmed = self.properties.iter_mut().filter(|(name, _)| properties.contains_key(name.as_str()));
            for told in confirmed.map(|(_, told)| told).chain(&mut self.headline) {
                told.as_of_us = told.as_of_us.max(as_of_us);
            }
            return Verdict::Repeat;
        }
        if is_late && self.recent.iter().any(|seen| (seen.fingerprint, seen.as_of_us) == (whole, as_of_us)) {
            return Verdict::Repeat;
        }

        if !is_late {
            self.headline = Some(fact(headline));
            if !continues {
                self.properties.clear();
            }
        }
        for (name, value) in properties {
            if self.properties.get(name).is_none_or(|told| told.as_of_us <= as_of_us) {
                self.properties.insert(name.to_owned(), fact(value));
            }
        }
        push_bounded(&mut self.recent, fact(whole), RECENT_EVENTS_MAX);
        Verdict::Notify
    }
}

/// The entity's last known properties.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Remembered {
    /// Each value with the time, in microseconds, of the event that gave it.
    properties: BTreeMap<String, (Box<RawValue>, i64)>,
    /// When the entity was last created or deleted. Anything older is about an entity that is gone.
    reset_us: Option<i64>,
}

impl Remembered {
    fn is_blank(&self) -> bool {
        self.properties.is_empty() && self.reset_us.is_none()
    }

    fn complete(&self, event: &mut ChangeEvent) {
        if event.kind.is_creation() {
            return;
        }
        let (event_us, listed, mut unchanged) =
            (event.timestamp.as_microsecond(), event.changed_names(), HashSet::new());
        for (name, (known, _)) in self.properties.iter().filter(|(_, (_, as_of_us))| *as_of_us <= event_us) {
            let is_listed = listed.contains(name);
            if event.kind.is_deletion() {
                let last = event.entity_properties.entry(name.clone()).or_insert_with(|| known.clone());
                event.old_values.entry(name.clone()).or_insert_with(|| last.clone());
                event.changed_properties.extend((!is_listed).then(|| name.clone()));
            } else if !is_listed {
                event.entity_properties.entry(name.clone()).or_insert_with(|| known.clone());
            } else if event.old_values.contains_key(name) {
                // The source's own word stands.
            } else if event.new_values.get(name).is_some_and(|new| same_value(known, new)) {
                event.new_values.remove(name);
                unchanged.insert(name);
            } else {
                event.old_values.insert(name.clone(), known.clone());
            }
        }
        event.changed_properties.retain(|name| !unchanged.contains(name));
    }

    fn learn(&mut self, event: &ChangeEvent) {
        let event_us = event.timestamp.as_microsecond();
        if self.reset_us.is_some_and(|reset_us| event_us < reset_us) {
            return;
        }
        if event.kind != ChangeType::EntityUpdated && !event.snapshot {
            self.properties.retain(|_, (_, as_of_us)| *as_of_us > event_us);
            self.reset_us = Some(event_us);
        }
        if event.kind.is_deletion() {
            return;
        }
        // A snapshot is stamped when it is read, which can be after changes that the log has yet to deliver.
        let learnt_us = if event.snapshot { i64::MIN } else { event_us };
        for (name, value) in mentioned(event) {
            if self.properties.get(name).is_none_or(|(_, as_of_us)| *as_of_us <= event_us) {
                match value {
                    Some(value) => self.properties.insert(name.to_owned(), (value.to_owned(), learnt_us)),
                    None => self.properties.remove(name),
                };
            }
        }
    }
}

/// Joins the two rows of an Iceberg update, whichever comes first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Halves {
    waiting: Vec<(Half, Properties)>,
    /// Fingerprints of halves that were joined. One sent again would otherwise wait for ever.
    joined: Vec<u64>,
}

impl Halves {
    fn is_blank(&self) -> bool {
        self.waiting.is_empty() && self.joined.is_empty()
    }

    /// `None` when the event is whole, or has just been made so.
    fn pair(&mut self, event: &mut ChangeEvent) -> Option<Verdict> {
        let half = event.half.take()?;
        let row = mem::take(&mut event.entity_properties);
        if self.joined.contains(&half_fingerprint(&half, &row)) {
            return Some(Verdict::Repeat);
        }
        let position = self.waiting.iter().position(|(other, _)| other.commit == half.commit);
        let waiting = position.map(|position| self.waiting.remove(position));
        let Some((other, other_row)) = waiting.filter(|(other, _)| other.side != half.side) else {
            push_bounded(&mut self.waiting, (half, row), WAITING_HALVES_MAX);
            return Some(Verdict::Seed);
        };
        if !half.commit.is_empty() {
            for fingerprint in [half_fingerprint(&half, &row), half_fingerprint(&other, &other_row)] {
                push_bounded(&mut self.joined, fingerprint, RECENT_EVENTS_MAX);
            }
        }
        match half.side {
            Side::Before => event.set_rows(row, other_row),
            Side::After => event.set_rows(other_row, row),
        }
        None
    }
}

/// Every property that the event speaks of. One that changed to no known value has `None`.
fn mentioned(event: &ChangeEvent) -> impl Iterator<Item = (&str, Option<&RawValue>)> {
    let present = event.entity_properties.iter().map(|(name, value)| (name.as_str(), Some(&**value)));
    let absent = event.changed_properties.iter().filter(|name| !event.entity_properties.contains_key(*name));
    present.chain(absent.map(|name| (name.as_str(), event.new_values.get(name).map(|value| &**value))))
}

fn property_fingerprints(event: &ChangeEvent) -> BTreeMap<&str, u64> {
    mentioned(event)
        .map(|(name, value)| (name, fingerprint([name.as_bytes()].into_iter().chain(value.map(canonical).as_deref()))))
        .collect()
}

fn event_fingerprint(event: &ChangeEvent, properties: &BTreeMap<&str, u64>) -> u64 {
    let metric = event.metric_value.as_deref().map(canonical).unwrap_or_default();
    let head = fingerprint([event.kind.as_str().as_bytes(), &metric]);
    fingerprint([&head].into_iter().chain(properties.values()).map(|part| part.to_le_bytes()))
}

fn half_fingerprint(half: &Half, row: &Properties) -> u64 {
    let head = [half.commit.clone(), (half.side == Side::After).to_string()].map(String::into_bytes);
    fingerprint(
        head.into_iter().chain(row.iter().flat_map(|(name, value)| [name.clone().into_bytes(), canonical(value)])),
    )
}

/// Fingerprints are stored, so they must not depend on the build or the process.
fn fingerprint(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u64 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().take(8).fold(0, |value, byte| value << 8 | u64::from(*byte))
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, length_max: usize) {
    if list.len() >= length_max {
        list.remove(0);
    }
    list.push(item);
}
