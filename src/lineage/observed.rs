//! What consumers were seen to read. Each source replaces only its own edges.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Edge, Lineage, LineageError, Mark, Reader, ReaderKind, Source};
use crate::{
    catalog::{Catalog, Kind, Resource},
    config::Span,
    event::FieldPath,
    store::{Batch, Store, StoreError},
};

const SPACE: &str = "lineage";
const FIELDS_MAX: usize = 2000;
const READINGS_MAX: usize = 200_000;
/// A read that is already known is written again no more often than this.
const REFRESH_AFTER: SignedDuration = SignedDuration::from_mins(10);

/// Fields that a consumer has read from a topic.
#[derive(Deserialize, Serialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    pub consumer: String,
    pub topic: String,
    #[schema(value_type = Vec<String>)]
    pub fields: Vec<FieldPath>,
    /// Found by `contract-test --probe`, which sees only the reads that a consumer cannot do without.
    #[serde(default)]
    pub probe: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sighting {
    pub at: Timestamp,
    pub is_probe: bool,
}

/// A topic, and a consumer or group.
type Pair = (Arc<str>, Arc<str>);

#[derive(Serialize, Deserialize)]
enum Row {
    Reads(Pair, BTreeMap<FieldPath, Sighting>),
    Groups(Vec<(Pair, Timestamp)>),
    Mark(Mark),
}

#[derive(Default)]
pub struct Observed {
    pub(super) reads: BTreeMap<Pair, BTreeMap<FieldPath, Sighting>>,
    groups: BTreeMap<Pair, Timestamp>,
    pub(super) marks: BTreeMap<Arc<str>, Mark>,
}

fn on_topic<'a, T>(
    map: &'a BTreeMap<Pair, T>,
    topic: &Arc<str>,
) -> impl Iterator<Item = (&'a Pair, &'a T)> + use<'a, T> {
    let topic = topic.clone();
    map.range((topic.clone(), Arc::from(""))..).take_while(move |((found, _), _)| *found == topic)
}

impl Observed {
    pub fn mark(&self, consumer: &str) -> Option<&Mark> {
        self.marks.get(consumer)
    }

    pub fn in_state(&self, state: super::Freshness) -> impl Iterator<Item = &Arc<str>> {
        self.marks.values().filter(move |mark| mark.state == state).map(|mark| &mark.consumer)
    }

    pub(super) fn edges<'a>(&'a self, catalog: &'a Catalog, topic: &'a Arc<str>) -> impl Iterator<Item = Edge> + 'a {
        let edge = |kind, name: &Arc<str>, field: &FieldPath, through, at| {
            let reader =
                Reader { kind, name: name.clone(), owner: catalog.consumer(name).and_then(|spec| spec.owner.clone()) };
            Edge {
                topic: topic.clone(),
                field: field.clone(),
                reader,
                source: Source::Observed,
                through,
                last_seen: Some(at),
                feeds: Vec::new(),
            }
        };
        let sampled = on_topic(&self.reads, topic).flat_map(move |((_, name), fields)| {
            fields.iter().map(move |(field, seen)| {
                edge(ReaderKind::Consumer, name, field, if seen.is_probe { "probe" } else { "sample" }, seen.at)
            })
        });
        let is_declared = |group: &str| {
            let mut consumers = catalog.users(topic, Kind::Consumer).filter_map(|id| catalog.entry(id));
            consumers.any(|entry| matches!(&entry.resource, Resource::Consumer(spec) if spec.group.as_ref().unwrap_or(&spec.name) == group))
        };
        let strangers = on_topic(&self.groups, topic).filter(move |((_, group), _)| !is_declared(group));
        sampled.chain(
            strangers.map(move |((_, group), at)| edge(ReaderKind::Group, group, &FieldPath::whole(), "group", *at)),
        )
    }
}

fn write(store: &Store, batch: &mut Batch, key: &[&str], row: Option<&Row>) {
    let key = store.key(&key.iter().map(|part| part.as_bytes()).collect::<Vec<_>>());
    match row {
        Some(row) => batch.put(SPACE, key, serde_json::to_vec(row).unwrap_or_default()),
        None => batch.delete(SPACE, key),
    }
}

fn write_reads(store: &Store, batch: &mut Batch, pair: &Pair, fields: &BTreeMap<FieldPath, Sighting>) {
    write(
        store,
        batch,
        &["reads", &pair.0, &pair.1],
        (!fields.is_empty()).then(|| Row::Reads(pair.clone(), fields.clone())).as_ref(),
    );
}

/// Each change here gives the writes that store it.
impl Lineage {
    pub fn load(store: &Store) -> Result<Self, StoreError> {
        let mut observed = Observed::default();
        store.scan(SPACE, |_, _, bytes| match serde_json::from_slice(&bytes) {
            Ok(Row::Reads(pair, fields)) => drop(observed.reads.insert(pair, fields)),
            Ok(Row::Groups(groups)) => observed.groups = groups.into_iter().collect(),
            Ok(Row::Mark(mark)) => drop(observed.marks.insert(mark.consumer.clone(), mark)),
            Err(_) => {}
        })?;
        Ok(Self { observed: observed.into(), ..Self::default() })
    }

    pub fn record(&self, store: &Store, samples: &[Sample]) -> Result<Batch, LineageError> {
        let (mut batch, at) = (Batch::default(), Timestamp::now());
        // Each pair's fields, with whether only probes saw them.
        let mut reported = BTreeMap::<Pair, BTreeMap<&FieldPath, bool>>::new();
        for sample in samples.iter().filter(|sample| !sample.fields.is_empty()) {
            let fields = reported.entry((sample.topic.as_str().into(), sample.consumer.as_str().into())).or_default();
            sample.fields.iter().for_each(|field| *fields.entry(field).or_insert(true) &= sample.probe);
        }
        let mut observed = self.observed.write();
        let is_too_wide = |(pair, fields): (&Pair, &BTreeMap<&FieldPath, bool>)| {
            let known = observed.reads.get(pair).into_iter().flat_map(BTreeMap::keys);
            fields.len() + known.filter(|field| !fields.contains_key(field)).count() > FIELDS_MAX
        };
        let new_pairs = reported.keys().filter(|pair| !observed.reads.contains_key(pair)).count();
        if observed.reads.len() + new_pairs > READINGS_MAX || reported.iter().any(is_too_wide) {
            return Err(LineageError::TooMany(FIELDS_MAX));
        }
        for (pair, reported) in reported {
            let (fields, mut is_news) = (observed.reads.entry(pair.clone()).or_default(), false);
            for (field, is_probe) in reported {
                let known = fields.get(field).copied();
                if known.is_none_or(|seen| at.duration_since(seen.at) > REFRESH_AFTER || (seen.is_probe && !is_probe)) {
                    let is_probe = is_probe && known.is_none_or(|seen| seen.is_probe);
                    fields.insert(field.clone(), Sighting { at, is_probe });
                    is_news = true;
                }
            }
            if is_news {
                write_reads(store, &mut batch, &pair, fields);
            }
        }
        drop(observed);
        if !batch.is_empty() {
            *self.by_field.lock() = Default::default();
        }
        Ok(batch)
    }

    /// A group that is not running just now keeps its edge until it expires.
    pub fn saw_groups(&self, store: &Store, groups: BTreeMap<String, BTreeSet<String>>) -> Batch {
        let (mut observed, mut batch) = (self.observed.write(), Batch::default());
        for (group, topics) in groups.iter().filter(|(group, _)| !group.starts_with("waybill-")) {
            observed
                .groups
                .extend(topics.iter().map(|topic| ((topic.as_str().into(), group.as_str().into()), Timestamp::now())));
        }
        write(store, &mut batch, &["groups"], Some(&Row::Groups(observed.groups.clone().into_iter().collect())));
        batch
    }

    /// Forgets reads that are older than `kept`.
    pub fn expire(&self, store: &Store, kept: Span) -> Batch {
        let is_fresh = |at: Timestamp| Timestamp::now().duration_since(at).as_millis() < kept.as_millis().into();
        self.observed.write().groups.retain(|_, at| is_fresh(*at));
        self.retain_reads(store, |_, seen| is_fresh(seen.at))
    }

    /// Forgets a consumer that was deleted.
    pub fn forget(&self, store: &Store, consumers: &BTreeSet<Arc<str>>) -> Batch {
        let mut batch = self.retain_reads(store, |(_, name), _| !consumers.contains(name));
        for consumer in consumers.iter().filter(|consumer| self.observed.write().marks.remove(*consumer).is_some()) {
            write(store, &mut batch, &["mark", consumer], None);
        }
        batch
    }

    pub(super) fn set_mark(&self, store: &Store, mark: &Mark, batch: &mut Batch) {
        self.observed.write().marks.insert(mark.consumer.clone(), mark.clone());
        write(store, batch, &["mark", &mark.consumer], Some(&Row::Mark(mark.clone())));
    }

    fn retain_reads(&self, store: &Store, keeps: impl Fn(&Pair, &Sighting) -> bool) -> Batch {
        let mut batch = Batch::default();
        self.observed.write().reads.retain(|pair, fields| {
            if fields.extract_if(.., |_, seen| !keeps(pair, seen)).count() > 0 {
                write_reads(store, &mut batch, pair, fields);
            }
            !fields.is_empty()
        });
        batch
    }
}
