//! Who reads which field.
//!
//! Declared and derived edges are read off the catalog when they are asked for, so they cannot go out of date and a
//! question costs only as much as the topics that it touches. Observed edges are stored here.

mod check;
pub mod diff;
mod edges;
pub mod example;
pub mod export;
mod observed;
mod queries;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use parking_lot::{Mutex, RwLock};

pub use check::{Freshness, Mark};
pub use edges::{Edge, Reader, ReaderKind, Source};
pub use observed::{Observed, Sample};
pub use queries::{Affected, FieldUse, Impact, LineageError};

use crate::catalog::Catalog;

/// A catalog, and what has been seen of its readers.
#[derive(Clone, Copy)]
pub struct Graph<'a> {
    pub catalog: &'a Catalog,
    pub observed: &'a Observed,
}

type TopicsByField = BTreeMap<String, BTreeSet<Arc<str>>>;

#[derive(Default)]
pub struct Lineage {
    observed: RwLock<Observed>,
    /// For questions that name no topic. It is built on the first one after a change.
    by_field: Mutex<(Weak<Catalog>, Arc<TopicsByField>)>,
}

impl Lineage {
    pub fn read<T>(&self, catalog: &Catalog, read: impl FnOnce(Graph<'_>) -> T) -> T {
        read(Graph { catalog, observed: &self.observed.read() })
    }

    /// Who is affected by a change to a field (on one topic, or on any), or to a whole topic.
    /// A field may also be written with its topic in front: `orders.amount`.
    pub fn impact(
        &self,
        catalog: &Arc<Catalog>,
        field: Option<&str>,
        topic: Option<&str>,
    ) -> Result<Impact, LineageError> {
        let qualified = field.filter(|_| topic.is_none()).and_then(|field| {
            field
                .rmatch_indices('.')
                .map(|(at, _)| (&field[..at], &field[at + 1..]))
                .find(|(topic, _)| catalog.topic(topic).is_some())
        });
        let (topic, field) = qualified.map_or((topic, field), |(topic, field)| (Some(topic), Some(field)));
        let field: Option<crate::event::FieldPath> = field.map(str::parse).transpose()?;
        let topics = match (topic, field.as_ref().and_then(|field| field.head())) {
            (Some(name), _) => BTreeSet::from([name.into()]),
            (None, Some(head)) => self.topics_by_field(catalog).get(head).cloned().unwrap_or_default(),
            (None, None) => return Err(LineageError::NoQuestion),
        };
        self.read(catalog, |graph| graph.impact(field, topics, topic.is_some()))
    }

    fn topics_by_field(&self, catalog: &Arc<Catalog>) -> Arc<TopicsByField> {
        let mut cached = self.by_field.lock();
        if !cached.0.ptr_eq(&Arc::downgrade(catalog)) {
            *cached = (Arc::downgrade(catalog), Arc::new(self.read(catalog, |graph| graph.topics_by_field())));
        }
        cached.1.clone()
    }
}
