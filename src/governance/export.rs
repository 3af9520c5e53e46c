//! The catalog, for other hands.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    catalog::{Catalog, Kind, ResourceId, Topic, spec::CatalogFile},
    config,
};

/// The catalog as one file, with its secrets hidden. Applying it changes nothing.
pub fn catalog(catalog: &Catalog) -> CatalogFile {
    catalog.entries().map(|(_, entry)| entry.resource.redacted()).collect()
}

/// Every topic that users declared or implied, with its whole contract.
pub fn asyncapi(catalog: &Catalog, kafka: Option<&config::Kafka>) -> Value {
    let is_users = |topic: &&Arc<Topic>| {
        topic.is_child
            || catalog.users(&topic.name, Kind::Event).next().is_some()
            || catalog.entry(&ResourceId::new(Kind::Topic, &topic.name)).is_some()
    };
    let mut file = CatalogFile {
        topics: catalog.topics().filter(is_users).map(|topic| topic.spec.clone()).collect(),
        ..self::catalog(catalog)
    };
    file.topics.sort_by(|a, b| a.name.cmp(&b.name));
    super::asyncapi::export(&json!(file), kafka.map(|kafka| kafka.brokers.join(",")).as_deref())
}
