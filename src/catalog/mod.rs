//! The catalog: what users declare, checked and compiled into the snapshot that the hot path reads. No I/O.

mod contract;
mod events;
mod fields;
mod naming;
mod problem;
mod route;
mod router;
pub mod schema;
mod snapshot;
pub mod spec;
mod subscription;
mod topic;
mod update;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use contract::{Incoming, Refusal};
pub use fields::MASK;
pub use naming::{BadPattern, NamingPolicy, folded, is_plain_name, is_topic_name};
pub use problem::Problem;
pub use route::{REQUEST_FACTS, Route};
pub use router::{Fit, Lookup};
pub use snapshot::Catalog;
pub use spec::{Kind, Resource};
pub use subscription::{Filter, Subscription};
pub use topic::{CALLBACK_TOPIC, CATALOG_TOPIC, Topic};
pub use update::Update;

/// The snapshot in force. Readers take no lock, and see one whole catalog for as long as they hold it.
pub type Live = Arc<arc_swap::ArcSwap<Catalog>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ResourceId {
    pub kind: Kind,
    pub name: Arc<str>,
}

impl ResourceId {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.into() }
    }
}

impl std::fmt::Display for ResourceId {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.kind, self.name)
    }
}

/// A resource, with what Waybill knows about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub resource: Resource,
    /// The file that owns it.
    pub file: Option<String>,
    /// The `subscribe` token that made it.
    pub made_by: Option<String>,
    /// The revision that made it. A name that is deleted and made again is a new resource.
    pub born: u64,
    pub revision: u64,
    pub changed_at: jiff::Timestamp,
    pub changed_by: String,
    pub is_paused: bool,
}

/// One resource's new state. `None` removes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub id: ResourceId,
    pub entry: Option<Arc<Entry>>,
}

/// The settings that compiling depends on.
#[derive(Clone)]
pub struct Rules {
    pub naming: NamingPolicy,
    pub has_kafka: bool,
    pub limits: crate::config::Limits,
}

impl Rules {
    pub fn new(config: &crate::config::Config) -> Result<Self, naming::BadPattern> {
        Ok(Self {
            naming: NamingPolicy::new(&config.naming)?,
            has_kafka: config.kafka.is_some(),
            limits: config.limits.clone(),
        })
    }
}
