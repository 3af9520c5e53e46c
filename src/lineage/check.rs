//! Compares what each consumer declares with what it was seen to read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{Lineage, observed::Sighting};
use crate::{
    catalog::{
        Catalog, Kind, Resource,
        spec::{ConsumerSpec, Reading},
    },
    config::OneOrMany,
    event::FieldPath,
    store::{Batch, Store},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Freshness {
    /// It has sent no samples.
    Unknown,
    Current,
    Stale,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub consumer: Arc<str>,
    pub owner: Option<String>,
    pub state: Freshness,
    /// Read and not declared, as `topic.field`.
    pub undeclared: Vec<String>,
    /// Declared and not read.
    pub unused: Vec<String>,
    /// Its `subscriptions` as they should be.
    pub corrected: Vec<Reading>,
}

type Reads<'a> = BTreeMap<&'a str, &'a BTreeMap<FieldPath, Sighting>>;

impl Lineage {
    /// Marks a consumer again when its declaration changes, so that a correction shows at once. Only the check makes
    /// a consumer stale, because it is the check that tells the owner.
    pub fn reconsider(&self, spec: &ConsumerSpec, store: &Store, threshold: f64, batch: &mut Batch) {
        let observed = self.observed.read();
        if observed.mark(&spec.name).is_some_and(|mark| mark.state == Freshness::Stale) {
            let own = observed.reads.iter().filter(|((_, consumer), _)| **consumer == *spec.name);
            let new = mark(spec, &own.map(|((topic, _), fields)| (&**topic, fields)).collect(), threshold);
            drop(observed);
            self.set_mark(store, &new, batch);
        }
    }

    /// Marks every consumer. Gives each mark with whether it is new, and adds the new ones to the batch.
    pub fn check(&self, catalog: &Catalog, store: &Store, threshold: f64, batch: &mut Batch) -> Vec<(Mark, bool)> {
        let marks: Vec<_> = {
            let observed = self.observed.read();
            let mut by_consumer = BTreeMap::<&str, Reads<'_>>::new();
            observed.reads.iter().for_each(|((topic, consumer), fields)| {
                _ = by_consumer.entry(consumer).or_default().insert(topic, fields)
            });
            let specs = catalog.entries_of(Kind::Consumer).filter_map(|(_, entry)| {
                if let Resource::Consumer(spec) = &entry.resource { Some(spec) } else { None }
            });
            let marked = specs.map(|spec| mark(spec, &by_consumer.remove(&*spec.name).unwrap_or_default(), threshold));
            marked.map(|mark| (observed.mark(&mark.consumer) != Some(&mark), mark)).collect()
        };
        marks.iter().filter(|(is_new, _)| *is_new).for_each(|(_, mark)| self.set_mark(store, mark, batch));
        marks.into_iter().map(|(is_new, mark)| (mark, is_new)).collect()
    }
}

fn mark(spec: &ConsumerSpec, reads: &Reads<'_>, threshold: f64) -> Mark {
    let mut declared = BTreeMap::<&str, BTreeSet<&FieldPath>>::new();
    spec.subscriptions
        .iter()
        .for_each(|reading| declared.entry(&reading.topic).or_default().extend(reading.fields.iter()));
    let (mut undeclared, mut unused, mut compared) = (Vec::new(), Vec::new(), 0);
    for (topic, seen) in reads {
        let fields = declared.entry(topic).or_default();
        let missing: Vec<_> = seen.keys().filter(|read| !fields.iter().any(|field| field.contains(read))).collect();
        compared += fields.len() + missing.len();
        // A probe shows what is needed, and says nothing of what else is read.
        if seen.values().any(|sighting| !sighting.is_probe) {
            unused.extend(
                fields
                    .extract_if(.., |field| !seen.keys().any(|read| read.overlaps(field)))
                    .map(|field| format!("{topic}.{field}")),
            );
        }
        undeclared.extend(missing.iter().map(|field| format!("{topic}.{field}")));
        fields.extend(missing);
    }
    let state = match (undeclared.len() + unused.len()) as f64 / compared.max(1) as f64 {
        _ if reads.is_empty() => Freshness::Unknown,
        share if share > spec.stale_threshold.unwrap_or(threshold) => Freshness::Stale,
        _ => Freshness::Current,
    };
    let reading = |(topic, fields): (&str, BTreeSet<&FieldPath>)| Reading {
        topic: topic.into(),
        fields: OneOrMany(fields.into_iter().cloned().collect()),
    };
    Mark {
        consumer: spec.name.as_str().into(),
        owner: spec.owner.clone(),
        state,
        undeclared,
        unused,
        corrected: declared.into_iter().map(reading).collect(),
    }
}
