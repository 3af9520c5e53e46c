//! The questions: who reads a field or a topic, through every hop, and what a consumer reads.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Freshness, Graph, Reader, ReaderKind, Source};
use crate::{
    catalog::{Kind, schema},
    config::did_you_mean,
    event::{BadPath, FieldPath},
};

#[derive(Debug, thiserror::Error)]
pub enum LineageError {
    #[error("name a field, a topic, or both")]
    NoQuestion,
    #[error(transparent)]
    Path(#[from] BadPath),
    #[error("there is no topic `{0}`{1}")]
    NoTopic(String, String),
    #[error("there is no consumer or subscription `{0}`{1}")]
    NoConsumer(String, String),
    #[error("too many samples: a consumer may report {0} fields of a topic")]
    TooMany(usize),
}

/// One reader of one topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Affected {
    #[serde(flatten)]
    pub reader: Reader,
    pub topic: Arc<str>,
    pub fields: BTreeSet<FieldPath>,
    pub sources: BTreeSet<Source>,
    pub through: BTreeSet<String>,
    /// The readers that carry the field to this topic, nearest first. Empty for a direct reader.
    pub via: Vec<Arc<str>>,
    pub last_seen: Option<Timestamp>,
    pub stale: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Impact {
    pub field: Option<FieldPath>,
    pub topics: BTreeSet<Arc<str>>,
    pub producers: BTreeSet<String>,
    pub readers: Vec<Affected>,
    /// Consumers and subscriptions of those topics that need not be told.
    pub unaffected: BTreeSet<Arc<str>>,
    /// Set when no schema of those topics has the field, which may be a typo.
    pub warning: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct FieldUse {
    pub topic: Arc<str>,
    pub field: FieldPath,
    pub sources: BTreeSet<Source>,
    /// Empty when nobody else reads it.
    pub also_read_by: BTreeSet<Arc<str>>,
    pub in_schema: bool,
}

impl Graph<'_> {
    /// Everyone whom a change to these fields reaches.
    pub fn affected(self, fields: impl IntoIterator<Item = (Arc<str>, FieldPath)>) -> Vec<Affected> {
        let mut waiting: VecDeque<_> = fields.into_iter().map(|(topic, field)| (topic, field, Vec::new())).collect();
        let (mut followed, mut found) = (BTreeSet::new(), BTreeMap::new());
        while let Some((topic, field, via)) = waiting.pop_front() {
            if !followed.insert((topic.clone(), field.clone())) {
                continue;
            }
            for edge in self.edges(&topic, |read| read.overlaps(&field)) {
                for feed in edge.feeds {
                    let carried = if feed.is_copy && feed.field.contains(&field) { field.clone() } else { feed.field };
                    waiting.push_back((
                        feed.topic,
                        carried,
                        via.iter().cloned().chain([edge.reader.name.clone()]).collect(),
                    ));
                }
                let affected = found.entry((edge.reader.clone(), topic.clone())).or_insert_with(|| Affected {
                    stale: edge.reader.kind == ReaderKind::Consumer
                        && self.observed.mark(&edge.reader.name).is_some_and(|mark| mark.state == Freshness::Stale),
                    reader: edge.reader,
                    topic: topic.clone(),
                    fields: BTreeSet::new(),
                    sources: BTreeSet::new(),
                    through: BTreeSet::new(),
                    via: via.clone(),
                    last_seen: None,
                });
                affected.fields.insert(edge.field);
                affected.sources.insert(edge.source);
                affected.through.insert(edge.through.into());
                affected.last_seen = affected.last_seen.max(edge.last_seen);
            }
        }
        let mut affected: Vec<_> = found.into_values().collect();
        affected.sort_by_key(|affected| affected.via.len());
        affected
    }

    pub(super) fn impact(
        self,
        field: Option<FieldPath>,
        mut topics: BTreeSet<Arc<str>>,
        is_topic_named: bool,
    ) -> Result<Impact, LineageError> {
        let (catalog, asked) = (self.catalog, field.clone().unwrap_or_default());
        if let Some(name) = topics
            .iter()
            .find(|name| catalog.topic(name).is_none() && catalog.users(name, Kind::Consumer).next().is_none())
        {
            return Err(LineageError::NoTopic(
                name.to_string(),
                did_you_mean(name, catalog.topics().map(|topic| &*topic.name)),
            ));
        }
        topics.retain(|name| {
            is_topic_named
                || !self.lacks(name, &asked)
                || !self.edges(name, |read| !read.is_whole() && read.overlaps(&asked)).is_empty()
        });
        let readers = self.affected(topics.iter().map(|topic| (topic.clone(), asked.clone())));
        let consumers = topics.iter().flat_map(|name| {
            let reads_it = |consumer: &&Arc<str>| {
                catalog
                    .consumer(consumer)
                    .is_some_and(|spec| spec.subscriptions.iter().any(|reading| *reading.topic == **name))
            };
            let subscribers = catalog
                .topic(name)
                .into_iter()
                .flat_map(|topic| catalog.subscribers(topic))
                .map(|subscription| &subscription.name);
            catalog.users(name, Kind::Consumer).map(|id| &id.name).filter(reads_it).chain(subscribers)
        });
        let told: BTreeSet<_> = readers.iter().map(|affected| &affected.reader.name).collect();
        Ok(Impact {
            unaffected: consumers.filter(|name| !told.contains(name)).cloned().collect(),
            producers: topics.iter().flat_map(|name| self.producers(name)).collect(),
            warning: topics
                .iter()
                .all(|name| self.lacks(name, &asked))
                .then(|| format!("no schema here has a field `{asked}`")),
            field,
            topics,
            readers,
        })
    }

    pub fn lacks(self, topic: &str, field: &FieldPath) -> bool {
        self.catalog
            .topic(topic)
            .and_then(|topic| topic.spec.schema.as_deref())
            .is_some_and(|declared| schema::lacks(declared, field))
    }

    /// What a consumer or subscription reads, and who else does.
    pub fn fields_of(self, name: &str) -> Result<Vec<FieldUse>, LineageError> {
        let catalog = self.catalog;
        let declared = catalog
            .consumer(name)
            .into_iter()
            .flat_map(|spec| &spec.subscriptions)
            .map(|reading| reading.topic.as_str().into());
        let subscribed = catalog
            .subscription(name)
            .into_iter()
            .flat_map(|subscription| catalog.sources(subscription))
            .map(|topic| topic.name.clone());
        let sampled =
            self.observed.reads.keys().filter(|(_, consumer)| **consumer == *name).map(|(topic, _)| topic.clone());
        let topics: BTreeSet<Arc<str>> = declared.chain(subscribed).chain(sampled).collect();
        if topics.is_empty() && catalog.consumer(name).is_none() {
            return Err(LineageError::NoConsumer(
                name.into(),
                did_you_mean(name, catalog.entries_of(Kind::Consumer).map(|(id, _)| &*id.name)),
            ));
        }
        let mut uses = BTreeMap::new();
        for topic in topics {
            let (own, others): (Vec<_>, Vec<_>) =
                self.edges(&topic, |_| true).into_iter().partition(|edge| *edge.reader.name == *name);
            for edge in own {
                let used = uses.entry((topic.clone(), edge.field.clone())).or_insert_with(|| FieldUse {
                    topic: topic.clone(),
                    sources: BTreeSet::new(),
                    also_read_by: others
                        .iter()
                        .filter(|other| other.field.overlaps(&edge.field))
                        .map(|other| other.reader.name.clone())
                        .collect(),
                    in_schema: !self.lacks(&topic, &edge.field),
                    field: edge.field,
                });
                used.sources.insert(edge.source);
            }
        }
        Ok(uses.into_values().collect())
    }
}
