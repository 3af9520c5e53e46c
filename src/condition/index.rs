//! Finds the rules that may hold for an event without trying them all.
//!
//! Rules that test the same fields for equality form a group, in which one hash of those fields' values finds a
//! bucket. Inside a bucket, rules with a numeric bound are sorted by it, so only those that the value passes are
//! visited. The index only ever leaves out rules that cannot hold; each one that it finds is then run whole.
//!
//! A clone shares its memory with the original, and a change copies only the bucket that it touches.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash, Hasher},
    sync::{Arc, LazyLock},
};

use foldhash::fast::RandomState;
use serde_json::Value;

use super::{Condition, Expression, Facts, Operand, Operator, Path};

/// How many buckets the `in` lists of one rule may multiply into.
const COPIES_MAX: usize = 1024;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

type Buckets<T> = imbl::GenericHashMap<u64, Arc<Bucket<T>>, RandomState, imbl::shared_ptr::DefaultSharedPtr>;

/// The field and side that a shelf's rules put a bound on, if any.
type Bounded = Option<(Path, Side)>;

/// Sorted by bound, then by the condition's address, which tells entries apart.
type Shelf<T> = BTreeMap<(u64, usize), (Condition, T)>;

#[derive(Clone)]
pub struct Index<T> {
    groups: Vec<(Arc<[Path]>, Buckets<T>)>,
}

#[derive(Clone)]
struct Bucket<T> {
    shelves: Vec<(Bounded, Shelf<T>)>,
}

/// Where the event's value must lie, seen from the rule's bound.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Above,
    Below,
}

/// Where one rule is filed.
struct Filing {
    fields: Arc<[Path]>,
    buckets: Vec<u64>,
    shelf: Bounded,
    position: (u64, usize),
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { groups: Vec::new() }
    }
}

impl<T: Clone> Index<T> {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Each compiled condition may be filed once.
    pub fn insert(&mut self, condition: &Condition, item: T) {
        let filing = Filing::of(condition);
        let buckets = slot(&mut self.groups, &filing.fields);
        for hash in filing.buckets {
            let bucket = buckets.entry(hash).or_insert_with(|| Arc::new(Bucket { shelves: Vec::with_capacity(1) }));
            slot(&mut Arc::make_mut(bucket).shelves, &filing.shelf)
                .insert(filing.position, (condition.clone(), item.clone()));
        }
    }

    pub fn remove(&mut self, condition: &Condition) {
        let filing = Filing::of(condition);
        let buckets = slot(&mut self.groups, &filing.fields);
        for hash in filing.buckets {
            let Some(bucket) = buckets.get_mut(&hash).map(Arc::make_mut) else { continue };
            slot(&mut bucket.shelves, &filing.shelf).remove(&filing.position);
            bucket.shelves.retain(|(_, shelf)| !shelf.is_empty());
            if bucket.shelves.is_empty() {
                buckets.remove(&hash);
            }
        }
        self.groups.retain(|(_, buckets)| !buckets.is_empty());
    }

    /// Visits, once each and in no set order, every rule that holds and a few that may not.
    pub fn candidates<'s>(&'s self, facts: &dyn Facts, mut visit: impl FnMut(&'s Condition, &'s T)) {
        let read = |path: &Path| facts.get(path).unwrap_or(Operand::Null);
        for (fields, buckets) in &self.groups {
            let Some(bucket) = buckets.get(&fields.iter().fold(0, |hash, field| mix(hash, &read(field)))) else {
                continue;
            };
            for (bounded, shelf) in &bucket.shelves {
                let passed = match bounded.as_ref().map(|(field, side)| (read(field).to_number().as_f64(), side)) {
                    None => shelf.range(..),
                    Some((value, _)) if value.is_nan() => continue,
                    Some((value, Side::Above)) => shelf.range(..=(sortable(value), usize::MAX)),
                    Some((value, Side::Below)) => shelf.range((sortable(value), 0)..),
                };
                passed.for_each(|(_, (condition, item))| visit(condition, item));
            }
        }
    }

    pub fn matches<'s>(&'s self, facts: &dyn Facts, mut visit: impl FnMut(&'s T)) {
        self.candidates(facts, |condition, item| {
            if condition.holds(facts) {
                visit(item);
            }
        });
    }
}

fn slot<'a, K: Clone + PartialEq, V: Default>(list: &'a mut Vec<(K, V)>, key: &K) -> &'a mut V {
    let position = list.iter().position(|(found, _)| found == key).unwrap_or_else(|| {
        list.push((key.clone(), V::default()));
        list.len() - 1
    });
    &mut list[position].1
}

/// Values that `==` finds equal hash alike: whatever reads as a number hashes as that number.
fn mix(hash: u64, value: &Operand<'_>) -> u64 {
    let mut hasher = HASHER.build_hasher();
    hasher.write_u64(hash);
    match value.to_number().as_f64() {
        number if number.is_nan() => value.to_text().hash(&mut hasher),
        number => hasher.write_u64(sortable(number)),
    }
    hasher.finish()
}

/// Bits that sort as the numbers do, with both zeros alike.
fn sortable(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

impl Filing {
    fn of(condition: &Condition) -> Self {
        let parts = condition.0.conjuncts();
        let mut equalities: Vec<_> = parts.iter().filter_map(|part| equality(part)).collect();
        equalities.sort_by_key(|(field, values)| (values.len(), *field));
        let mut copies = 1_usize;
        let mut taken = BTreeMap::new();
        for (field, values) in equalities {
            if taken.is_empty() || (!taken.contains_key(field) && copies.saturating_mul(values.len()) <= COPIES_MAX) {
                copies = copies.saturating_mul(values.len());
                taken.insert(field, values);
            }
        }
        let buckets = taken.values().fold(vec![0], |hashes, values| {
            hashes.iter().flat_map(|hash| values.iter().map(|value| mix(*hash, &Operand::from(*value)))).collect()
        });
        let bound = parts.iter().find_map(|part| bound(part));
        Self {
            fields: taken.into_keys().cloned().collect(),
            buckets,
            position: (bound.as_ref().map_or(0, |(_, _, limit)| sortable(*limit)), Arc::as_ptr(&condition.0) as usize),
            shelf: bound.map(|(field, side, _)| (field.clone(), side)),
        }
    }
}

/// A part that holds only when a field has one of some values.
fn equality(part: &Expression) -> Option<(&Path, Vec<&Value>)> {
    use Expression::{Apply, Literal, Read};
    let Apply(operator, arguments) = part else { return None };
    match (operator, &**arguments) {
        (Operator::Equal | Operator::Same, [Read(field), Literal(value)] | [Literal(value), Read(field)]) => {
            Some((field, vec![value]))
        }
        (Operator::In, [Read(field), Literal(Value::Array(values))]) => Some((field, values.iter().collect())),
        (Operator::Or, [first, rest @ ..]) => rest.iter().try_fold(equality(first)?, |(field, mut values), other| {
            values.extend(equality(other).filter(|(other, _)| *other == field)?.1);
            Some((field, values))
        }),
        _ => None,
    }
}

/// A part that holds only when a field is on one side of a number.
fn bound(part: &Expression) -> Option<(&Path, Side, f64)> {
    use Expression::{Apply, Literal, Read};
    let Apply(operator, arguments) = part else { return None };
    let (left_is, right_is) = match operator {
        Operator::Less | Operator::LessOrEqual => (Side::Below, Side::Above),
        Operator::Greater | Operator::GreaterOrEqual => (Side::Above, Side::Below),
        _ => return None,
    };
    match &**arguments {
        [Read(field), Literal(limit), ..] => Some((field, left_is, limit.as_f64()?)),
        [Literal(limit), Read(field), ..] => Some((field, right_is, limit.as_f64()?)),
        _ => None,
    }
}
