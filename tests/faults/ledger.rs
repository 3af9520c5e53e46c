//! Accounts for every event. Each key's events are numbered, and kept as runs, so memory grows only with the faults.

use std::{collections::BTreeMap, ops::Range};

/// A repeat's id is checked if the first came among this many of the key's latest events.
const IDS_KEPT: u64 = 8192;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Accepted,
    /// Waybill said that it took nothing, or never had the whole request.
    Refused,
    /// It may arrive or not, and at any time.
    Unknown,
}

/// A set of numbers: each run's end, by its start.
#[derive(Default)]
struct Runs(BTreeMap<u64, u64>);

impl Runs {
    fn contains(&self, number: u64) -> bool {
        self.0.range(..=number).next_back().is_some_and(|(_, end)| number < *end)
    }

    /// None of the numbers is in the set yet.
    fn add(&mut self, numbers: Range<u64>) {
        let end = self.0.remove(&numbers.end).unwrap_or(numbers.end);
        match self.0.range_mut(..numbers.start).next_back() {
            Some((_, earlier_end)) if *earlier_end == numbers.start => *earlier_end = end,
            _ => _ = self.0.insert(numbers.start, end),
        }
    }

    fn count(&self) -> u64 {
        self.0.iter().map(|(start, end)| end - start).sum()
    }

    fn end(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(_, end)| *end)
    }

    fn shared_with(&self, other: &Self) -> u64 {
        let overlap = |(start, end): (&u64, &u64)| -> u64 {
            other.0.range(..end).map(|(from, to)| to.min(end).saturating_sub(*from.max(start))).sum()
        };
        self.0.iter().map(overlap).sum()
    }
}

#[derive(Default)]
struct Account {
    accepted: Runs,
    unknown: Runs,
    seen: Runs,
    /// First seen after a higher number.
    late: Runs,
    ids: BTreeMap<u64, Box<[u8]>>,
}

/// The promises hold when all of these are zero.
#[derive(Debug, Default, PartialEq)]
pub struct Breaches {
    pub lost: u64,
    /// Never sent, or refused.
    pub invented: u64,
    pub altered: u64,
    pub out_of_order: u64,
    pub repeats_with_another_id: u64,
}

#[derive(Default)]
pub struct Ledger {
    accounts: BTreeMap<u64, Account>,
    pub accepted: u64,
    pub refused: u64,
    pub unknown: u64,
    pub repeats: u64,
    altered: u64,
    repeats_with_another_id: u64,
}

/// Its numbers are ones that a JSON library would rewrite.
pub fn payload(key: u64, number: u64) -> String {
    format!(r#"{{"key":{key},"n":{number},"big":9223372036854775809,"price":{}.10}}"#, key ^ number)
}

impl Ledger {
    /// A key has one request out at a time, and its numbers only rise.
    pub fn answered(&mut self, key: u64, numbers: Range<u64>, outcome: Outcome) {
        let (account, count) = (self.accounts.entry(key).or_default(), numbers.end - numbers.start);
        match outcome {
            Outcome::Accepted => {
                self.accepted += count;
                account.accepted.add(numbers);
            }
            Outcome::Unknown => {
                self.unknown += count;
                account.unknown.add(numbers);
            }
            Outcome::Refused => self.refused += count,
        }
    }

    /// A record that was read from Kafka, which may be before its request is answered.
    pub fn arrived(&mut self, key: &[u8], id: &[u8], value: &[u8]) {
        let Some((key, number)) = recognise(key, value) else { return self.altered += 1 };
        let account = self.accounts.entry(key).or_default();
        if account.seen.contains(number) {
            self.repeats += 1;
            self.repeats_with_another_id += u64::from(account.ids.get(&number).is_some_and(|first| **first != *id));
            return;
        }
        if number < account.seen.end() {
            account.late.add(number..number + 1);
        }
        account.seen.add(number..number + 1);
        account.ids.insert(number, id.into());
        if account.ids.len() as u64 > IDS_KEPT {
            account.ids.pop_first();
        }
    }

    /// Whether each key's last accepted event, or a later one, has arrived. Whatever is missing then is a breach.
    pub fn is_caught_up(&self) -> bool {
        self.accounts.values().all(|account| account.seen.end() >= account.accepted.end())
    }

    /// For each key, the number after its last accepted event.
    pub fn accepted_so_far(&self) -> Vec<(u64, u64)> {
        self.accounts.iter().map(|(key, account)| (*key, account.accepted.end())).collect()
    }

    /// Whether every event before those numbers has arrived.
    pub fn has_seen(&self, ends: &[(u64, u64)]) -> bool {
        ends.iter().all(|(key, end)| (0..*end).all(|number| self.accounts[key].seen.contains(number)))
    }

    pub fn breaches(&self) -> Breaches {
        let sum = |part: fn(&Account) -> u64| self.accounts.values().map(part).sum();
        Breaches {
            lost: sum(|key| key.accepted.count() - key.accepted.shared_with(&key.seen)),
            invented: sum(|key| {
                key.seen.count() - key.seen.shared_with(&key.accepted) - key.seen.shared_with(&key.unknown)
            }),
            altered: self.altered,
            out_of_order: sum(|key| key.late.shared_with(&key.accepted)),
            repeats_with_another_id: self.repeats_with_another_id,
        }
    }
}

fn recognise(key: &[u8], value: &[u8]) -> Option<(u64, u64)> {
    let key = str::from_utf8(key).ok()?.parse().ok()?;
    let found = str::from_utf8(value).ok()?.strip_suffix('}')?;
    let found = &found[found.rfind('{')?..];
    let number = found.split([':', ',']).nth(3)?.parse().ok()?;
    (found == payload(key, number)).then_some((key, number))
}

fn envelope(number: u64) -> String {
    format!(r#"{{"payload":{}}}"#, payload(1, number))
}

/// Events 0 to 3 are accepted, 4 has no answer, 5 is refused and 6 is accepted.
fn after(arrivals: &[u64]) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.answered(1, 0..4, Outcome::Accepted);
    ledger.answered(1, 4..5, Outcome::Unknown);
    ledger.answered(1, 5..6, Outcome::Refused);
    ledger.answered(1, 6..7, Outcome::Accepted);
    arrivals.iter().for_each(|number| ledger.arrived(b"1", &number.to_be_bytes(), envelope(*number).as_bytes()));
    ledger
}

#[test]
fn the_ledger_allows_repeats_and_an_unanswered_event_that_is_late_or_absent() {
    for arrivals in [&[0, 1, 2, 3, 6][..], &[0, 1, 2, 0, 1, 2, 3, 4, 6], &[0, 1, 2, 3, 6, 4]] {
        assert_eq!(after(arrivals).breaches(), Breaches::default(), "{arrivals:?}");
    }
    assert!(after(&[6]).is_caught_up() && !after(&[0, 1, 2, 3, 4]).is_caught_up());
}

#[test]
fn the_ledger_finds_each_kind_of_breach() {
    let none = Breaches::default;
    assert_eq!(after(&[0, 1, 3, 4]).breaches(), Breaches { lost: 2, ..none() });
    assert_eq!(after(&[0, 1, 2, 3, 5, 6, 7]).breaches(), Breaches { invented: 2, ..none() });
    assert_eq!(after(&[0, 2, 1, 2, 3, 6]).breaches(), Breaches { out_of_order: 1, ..none() });
    let mut ledger = after(&[0, 1, 2, 3, 6]);
    ledger.arrived(b"1", &6_u64.to_be_bytes(), envelope(6).replace(".10", ".1").as_bytes());
    ledger.arrived(b"2", &6_u64.to_be_bytes(), envelope(6).as_bytes());
    ledger.arrived(b"1", b"another", envelope(6).as_bytes());
    assert_eq!(ledger.breaches(), Breaches { altered: 2, repeats_with_another_id: 1, ..none() });
}
