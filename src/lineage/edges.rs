//! The edges that leave one topic.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Graph, TopicsByField};
use crate::{
    catalog::{Entry, Kind, Resource, ResourceId, schema},
    event::FieldPath,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Declared,
    Derived,
    Observed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReaderKind {
    Consumer,
    Subscription,
    Route,
    /// The topic's own key or `partition_by`.
    Topic,
    /// A Kafka consumer group that nobody has declared. Which fields it reads is unknown.
    Group,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reader {
    pub kind: ReaderKind,
    pub name: Arc<str>,
    pub owner: Option<String>,
}

#[derive(Clone, Serialize)]
pub struct Edge {
    pub topic: Arc<str>,
    pub field: FieldPath,
    pub reader: Reader,
    pub source: Source,
    /// What does the reading: `fields`, `filter`, `key`, `sample` and so on.
    pub through: &'static str,
    pub last_seen: Option<Timestamp>,
    /// Where the reader writes what it makes of the field.
    pub feeds: Vec<Feed>,
}

#[derive(Clone, Serialize)]
pub struct Feed {
    pub topic: Arc<str>,
    pub field: FieldPath,
    /// The value goes on as it is, so what is inside it keeps its path.
    pub is_copy: bool,
}

impl Graph<'_> {
    /// The edges of a topic's fields for which `is_wanted` holds. The topic need not be registered.
    pub fn edges(self, name: &Arc<str>, is_wanted: impl Fn(&FieldPath) -> bool) -> Vec<Edge> {
        let (catalog, mut edges) = (self.catalog, Vec::new());
        let mut add = |(kind, id, entry): (ReaderKind, &ResourceId, &Entry),
                       source,
                       through,
                       field: &FieldPath,
                       feeds: &dyn Fn() -> Vec<Feed>| {
            if is_wanted(field) {
                let reader = Reader { kind, name: id.name.clone(), owner: entry.resource.owner().map(String::from) };
                edges.push(Edge {
                    topic: name.clone(),
                    field: field.clone(),
                    reader,
                    source,
                    through,
                    last_seen: Some(entry.changed_at),
                    feeds: feeds(),
                });
            }
        };
        for (id, entry) in catalog.users(name, Kind::Consumer).filter_map(|id| Some((id, catalog.entry(id)?))) {
            let Resource::Consumer(spec) = &entry.resource else { continue };
            for field in spec
                .subscriptions
                .iter()
                .filter(|reading| *reading.topic == **name)
                .flat_map(|reading| reading.fields.iter())
            {
                add((ReaderKind::Consumer, id, entry), Source::Declared, "fields", field, &Vec::new);
            }
            for (output, made, input) in spec.produces.iter().flat_map(|output| {
                output
                    .fields
                    .iter()
                    .flat_map(move |(made, inputs)| inputs.iter().map(move |input| (output, made, input)))
            }) {
                for (_, field) in spec.inputs(input).iter().filter(|(topic, _)| *topic == &**name) {
                    let feeds =
                        || vec![Feed { topic: output.topic.as_str().into(), field: made.clone(), is_copy: false }];
                    add((ReaderKind::Consumer, id, entry), Source::Declared, "produces", field, &feeds);
                }
            }
        }
        if let Some(topic) = catalog.topic(name) {
            let own = ResourceId { kind: Kind::Topic, name: name.clone() };
            if let Some(entry) = catalog.entry(&own) {
                let partition_reads = topic
                    .partition_by
                    .iter()
                    .flat_map(|rule| rule.reads())
                    .filter_map(|read| topic.field_of_request(&read));
                let key = topic.spec.key.iter().filter_map(|key| key.field.clone()).map(|field| ("key", field));
                for (through, field) in key.chain(partition_reads.map(|field| ("partition_by", field))) {
                    add((ReaderKind::Topic, &own, entry), Source::Derived, through, &field, &Vec::new);
                }
            }
            for (id, entry, route) in catalog
                .users(name, Kind::Route)
                .filter_map(|id| Some((id, catalog.entry(id)?, catalog.route(&id.name)?)))
            {
                for field in route
                    .condition
                    .reads()
                    .iter()
                    .filter(|_| *route.spec.topic == **name)
                    .filter_map(|read| topic.field_of_request(read))
                {
                    add((ReaderKind::Route, id, entry), Source::Derived, "when", &field, &Vec::new);
                }
            }
            for subscription in catalog.subscribers(topic) {
                let id = ResourceId { kind: Kind::Subscription, name: subscription.name.clone() };
                let reader = (ReaderKind::Subscription, &id, &*subscription.entry);
                let filtered = subscription
                    .filter_reads()
                    .filter_map(|read| topic.field_of_event(&read))
                    .map(|field| ("filter", field));
                let worded = subscription
                    .message_reads()
                    .filter_map(|read| topic.field_of_event(&read))
                    .map(|field| ("message", field));
                for (through, field) in filtered.chain(worded).collect::<BTreeSet<_>>() {
                    add(reader, Source::Derived, through, &field, &Vec::new);
                }
                let everything = [FieldPath::whole()];
                for field in subscription.spec.fields.as_ref().map_or(&everything[..], |fields| fields) {
                    let feeds = || {
                        subscription
                            .spec
                            .forwards_to()
                            .map(|to| Feed { topic: to.as_str().into(), field: field.clone(), is_copy: true })
                            .collect()
                    };
                    add(reader, Source::Derived, "fields", field, &feeds);
                }
            }
        }
        edges.extend(self.observed.edges(catalog, name).filter(|edge| is_wanted(&edge.field)));
        edges
    }

    /// Registered topics, and those that only a consumer names.
    pub fn topic_names(self) -> BTreeSet<Arc<str>> {
        let named =
            self.catalog.entries_of(Kind::Consumer).flat_map(|(_, entry)| entry.resource.topics()).map(Arc::from);
        self.catalog.topics().map(|topic| topic.name.clone()).chain(named).collect()
    }

    pub(super) fn topics_by_field(self) -> TopicsByField {
        let mut by_field = TopicsByField::new();
        for name in self.topic_names() {
            let declared =
                self.catalog.topic(&name).and_then(|topic| topic.spec.schema.as_deref()).map(schema::top_level_names);
            let read = self.edges(&name, |_| true).into_iter().filter_map(|edge| edge.field.head().map(String::from));
            declared
                .into_iter()
                .flatten()
                .chain(read)
                .for_each(|head| _ = by_field.entry(head).or_default().insert(name.clone()));
        }
        by_field
    }

    /// Who writes a topic: its declared producers, and the consumers and subscriptions that feed it.
    pub fn producers(self, name: &str) -> BTreeSet<String> {
        let writes = |id: &&ResourceId| match self.catalog.entry(id).map(|entry| &entry.resource) {
            Some(Resource::Consumer(spec)) => spec.produces.iter().any(|output| output.topic == name),
            Some(Resource::Subscription(spec)) => spec.forwards_to().any(|to| to == name),
            _ => false,
        };
        let feeding = [Kind::Consumer, Kind::Subscription]
            .into_iter()
            .flat_map(|kind| self.catalog.users(name, kind))
            .filter(writes);
        let declared = self.catalog.topic(name).into_iter().flat_map(|topic| topic.spec.producers.iter().cloned());
        declared.chain(feeding.map(|id| id.name.to_string())).collect()
    }
}
