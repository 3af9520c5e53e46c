//! One whole catalog, immutable. A clone is cheap and shares its memory.

use std::sync::Arc;

use http::Method;

use super::{
    Entry, Kind, Lookup, Resource, ResourceId, Route, Rules, Subscription, Topic, router::Router, spec::ConsumerSpec,
};
use crate::condition::Index;

pub(super) type Map<K, V> = imbl::GenericHashMap<K, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;

/// Subscriptions by their filters: each item is a subscription and the number of one of its filters.
type FilterIndex = Index<(Arc<Subscription>, usize)>;

/// Stands for "every topic of changes" in `users` and `filters`. No topic can have this name.
pub(super) const ANY_CHANGES: &str = "*";

#[derive(Clone)]
pub struct Catalog {
    pub rules: Arc<Rules>,
    pub(super) entries: imbl::OrdMap<ResourceId, Arc<Entry>>,
    /// Declared topics, and those that an event, a parent or Waybill itself implies.
    pub(super) topics: Map<Arc<str>, Arc<Topic>>,
    pub(super) routes: Map<Arc<str>, Arc<Route>>,
    pub(super) subscriptions: Map<Arc<str>, Arc<Subscription>>,
    pub(super) router: Router,
    pub(super) filters: Map<Arc<str>, FilterIndex>,
    /// Each topic, and the resources that name it.
    pub(super) users: imbl::OrdSet<(Arc<str>, ResourceId)>,
    pub(super) folded_names: imbl::OrdSet<(String, Arc<str>)>,
}

impl Catalog {
    pub fn entry(&self, id: &ResourceId) -> Option<&Arc<Entry>> {
        self.entries.get(id)
    }

    /// By kind, then by name.
    pub fn entries(&self) -> impl Iterator<Item = (&ResourceId, &Arc<Entry>)> {
        self.entries.iter()
    }

    pub fn entries_of(&self, kind: Kind) -> impl Iterator<Item = (&ResourceId, &Arc<Entry>)> {
        self.entries.range(ResourceId::new(kind, "")..).take_while(move |(id, _)| id.kind == kind)
    }

    /// The resources that differ in `other`. It costs as much as the difference, when one was made from the other.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a ResourceId> {
        use imbl::ordmap::DiffItem;
        self.entries.diff(&other.entries).map(|item| match item {
            DiffItem::Add(id, _) | DiffItem::Remove(id, _) | DiffItem::Update { new: (id, _), .. } => id,
        })
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(name)
    }

    /// In no set order.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.topics.values()
    }

    pub fn route(&self, name: &str) -> Option<&Arc<Route>> {
        self.routes.get(name)
    }

    pub fn routes(&self) -> impl ExactSizeIterator<Item = &Arc<Route>> {
        self.routes.values()
    }

    pub fn subscription(&self, name: &str) -> Option<&Arc<Subscription>> {
        self.subscriptions.get(name)
    }

    pub fn subscriptions(&self) -> impl ExactSizeIterator<Item = &Arc<Subscription>> {
        self.subscriptions.values()
    }

    pub fn consumer(&self, name: &str) -> Option<&Arc<ConsumerSpec>> {
        match &self.entry(&ResourceId::new(Kind::Consumer, name))?.resource {
            Resource::Consumer(spec) => Some(spec),
            _ => None,
        }
    }

    pub fn lookup<'a>(&'a self, method: &Method, path: &'a str) -> Lookup<'a> {
        self.router.lookup(method, path)
    }

    /// The routes that see every request that `route` sees, itself included.
    pub fn rivals<'a>(&'a self, route: &'a Route) -> impl Iterator<Item = &'a Arc<Route>> {
        self.router.rivals(route)
    }

    /// The resources of one kind that name a topic.
    pub fn users(&self, topic: &str, kind: Kind) -> impl Iterator<Item = &ResourceId> + use<'_> {
        let topic: Arc<str> = topic.into();
        let from = self.users.range((topic.clone(), ResourceId::new(kind, ""))..);
        from.take_while(move |(used, id)| *used == topic && id.kind == kind).map(|(_, id)| id)
    }

    pub fn has_few_users(&self, topic: &str) -> bool {
        [topic, ANY_CHANGES]
            .iter()
            .flat_map(|topic| Kind::ALL.map(|kind| self.users(topic, kind)))
            .flatten()
            .nth(200)
            .is_none()
    }

    /// The indexes that an event of this topic is matched against.
    pub fn filters_on(&self, topic: &Topic) -> impl Iterator<Item = &FilterIndex> + use<'_> {
        self.filters
            .get(&topic.name)
            .into_iter()
            .chain(self.filters.get(ANY_CHANGES).filter(|_| topic.joins_any_changes()))
    }

    pub fn subscribers<'a>(&'a self, topic: &'a Topic) -> impl Iterator<Item = &'a Arc<Subscription>> {
        let of_all = self.users(ANY_CHANGES, Kind::Subscription).take_while(|_| topic.joins_any_changes());
        let named =
            self.users(&topic.name, Kind::Subscription).chain(of_all).filter_map(|id| self.subscription(&id.name));
        named.filter(|subscription| {
            subscription.spec.topic.is_empty() || subscription.spec.topic.iter().any(|name| **name == *topic.name)
        })
    }

    /// The topics that a subscription reads.
    pub fn sources<'a>(&'a self, subscription: &'a Subscription) -> Vec<&'a Arc<Topic>> {
        match &subscription.spec.topic[..] {
            [] => self.topics().filter(|topic| topic.joins_any_changes()).collect(),
            names => names.iter().filter_map(|name| self.topic(name)).collect(),
        }
    }
}

impl Topic {
    /// Whether a subscription that names no topic reads this one. Waybill's own must be asked for by name.
    pub fn joins_any_changes(&self) -> bool {
        self.holds_changes() && self.is_ready() && !self.is_child && &*self.name != super::CATALOG_TOPIC
    }
}
