//! The weekly check: declarations against what was seen, and schemas against recent traffic.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Governance, GovernanceError};
use crate::{
    auth::{Grant, Role},
    broker::{Broker, From},
    catalog::{Kind, ResourceId, Topic, is_plain_name, schema},
    event::{
        FieldPath,
        change::{ChangeType, without_confluent_prefix},
        json,
    },
    lineage::{Freshness, Mark, Sample},
    store::{Batch, StoreError, wall_time},
};

/// Traffic is sampled by reading each topic's newest records, so it costs the hot path nothing.
const SAMPLED_RECORDS: usize = 100;
const TOPICS_AT_ONCE: usize = 4;
const UNKNOWN_FIELDS_MAX: usize = 50;

#[derive(Serialize, Deserialize)]
pub struct LineageReport {
    pub consumers: Vec<Mark>,
    /// For each topic, fields that are sent and are not in its schema.
    pub unknown_fields: BTreeMap<Arc<str>, BTreeSet<FieldPath>>,
}

impl Governance {
    /// An application may report for any consumer but another application's.
    pub async fn record_samples(&self, samples: &[Sample], grant: &Grant) -> Result<(), GovernanceError> {
        let (services, catalog) = (&self.services, self.catalog());
        for sample in samples {
            let consumer = ResourceId::new(Kind::Consumer, &sample.consumer);
            let maker = catalog.entry(&consumer).and_then(|entry| entry.made_by.as_ref());
            if !grant.reaches_topic(&sample.topic)
                || (grant.role != Role::Admin && maker.is_some_and(|maker| *maker != grant.name))
            {
                return Err(GovernanceError::not_yours(&consumer));
            }
            catalog.topic(&sample.topic).ok_or_else(|| GovernanceError::NotFound(format!("topic {}", sample.topic)))?;
            if !is_plain_name(&sample.consumer) {
                return Err(GovernanceError::Invalid(
                    "a consumer's name is up to 128 letters, digits, `.`, `_` and `-`".into(),
                ));
            }
        }
        let batch = services
            .lineage
            .record(&services.store, samples)
            .map_err(|error| GovernanceError::Invalid(error.to_string()))?;
        Ok(services.store.commit(batch).await.map(drop)?)
    }

    pub async fn check_lineage(&self) -> Result<LineageReport, StoreError> {
        let (services, catalog) = (&self.services, self.catalog());
        let (lineage, store, settings, mut batch) =
            (&services.lineage, &services.store, &services.config.lineage, Batch::default());
        batch.extend(lineage.expire(store, settings.keep_samples));
        if let Some(kafka) = services.broker.kafka.clone().filter(|kafka| kafka.is_up()) {
            let groups = tokio::task::spawn_blocking(move || kafka.groups()).await.ok().and_then(Result::ok);
            batch.extend(lineage.saw_groups(store, groups.unwrap_or_default()));
        }
        let marks = lineage.check(&catalog, store, settings.stale_threshold, &mut batch);
        let newly_stale =
            marks.iter().filter(|(mark, is_new)| *is_new && mark.state == Freshness::Stale).map(|(mark, _)| {
                json!({"type": ChangeType::EntityUpdated, "entity_type": "Consumer", "entity_id": mark.consumer,
                "entity_properties": mark, "changed_properties": ["state"], "new_values": {"state": mark.state}})
            });
        self.announce(newly_stale.collect()).await;
        store.commit(batch).await?;
        let sample = |topic: Arc<Topic>| {
            let broker = services.broker.clone();
            tokio::task::spawn_blocking(move || (topic.name.clone(), unknown_fields(&broker, &topic)))
        };
        let topics: Vec<_> = catalog.topics().filter(|topic| topic.spec.schema.is_some()).cloned().collect();
        let sampled: Vec<_> =
            futures_util::stream::iter(topics).map(sample).buffer_unordered(TOPICS_AT_ONCE).collect().await;
        let unknown_fields: BTreeMap<_, _> =
            sampled.into_iter().flatten().filter(|(_, fields)| !fields.is_empty()).collect();
        unknown_fields.iter().for_each(|(topic, fields)| {
            tracing::warn!(topic = &**topic, fields = fields.len(), "fields are sent that the schema lacks")
        });
        Ok(LineageReport { consumers: marks.into_iter().map(|(mark, _)| mark).collect(), unknown_fields })
    }
}

fn unknown_fields(broker: &Broker, topic: &Topic) -> BTreeSet<FieldPath> {
    let (Some(declared), Ok(page)) =
        (&topic.spec.schema, broker.browse(topic, &From::Recent, SAMPLED_RECORDS, Duration::ZERO))
    else {
        return BTreeSet::new();
    };
    let mut payloads: Vec<Value> = Vec::new();
    for consumed in &page.records {
        let Ok(document) = json::parse(without_confluent_prefix(consumed.record.value()), json::DEPTH_ANY) else {
            continue;
        };
        let payload = json::text(topic.envelope.unwrap(document.root()));
        match topic.holds_changes() {
            true => payloads.extend(
                topic
                    .changes(payload, consumed.record.key(), wall_time(consumed.stored_at))
                    .iter()
                    .flatten()
                    .map(|change| json!(change.entity_properties)),
            ),
            false => payloads.extend(serde_json::from_slice(payload)),
        }
    }
    let found: BTreeSet<_> = payloads.iter().flat_map(|payload| schema::unknown_fields(declared, payload)).collect();
    found.into_iter().take(UNKNOWN_FIELDS_MAX).collect()
}
