//! Putting an amendment in force, and telling those whom it concerns.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Map, Value, json};

use super::{Amendment, Governance, Plan, gate};
use crate::{
    catalog::{CATALOG_TOPIC, Catalog, Kind, Update, spec::Channel},
    delivery::Destination,
    event::change::ChangeType,
    routing::Produced,
    store::{Batch, StoreError},
};

impl Governance {
    /// Stores an amendment and has every part take it up. `compiled` is its result, if that is already known.
    pub async fn adopt(
        &self,
        amendment: Amendment,
        compiled: Option<Update>,
        cluster_offset: Option<u64>,
    ) -> Result<(), StoreError> {
        let (services, before, mut batch) = (&self.services, self.catalog(), Batch::default());
        let update = compiled.unwrap_or_else(|| tokio::task::block_in_place(|| before.update(&amendment.edits)));
        amendment.tokens.iter().for_each(|(name, token)| services.tokens.write(name, token.as_ref(), &mut batch));
        let deleted = amendment.edits.iter().filter(|edit| edit.id.kind == Kind::Consumer && edit.entry.is_none());
        let deleted: BTreeSet<_> = deleted.map(|edit| edit.id.name.clone()).collect();
        if !deleted.is_empty() {
            batch.extend(services.lineage.forget(&services.store, &deleted));
        }
        for edit in amendment.edits.iter().filter(|edit| edit.id.kind == Kind::Consumer) {
            if let Some(spec) = update.catalog.consumer(&edit.id.name) {
                services.lineage.reconsider(spec, &services.store, services.config.lineage.stale_threshold, &mut batch);
            }
        }
        self.ledger.write(&amendment, &before, cluster_offset, batch).await?;
        amendment.tokens.iter().for_each(|(name, token)| services.tokens.set(name, token.as_ref()));
        if amendment.edits.is_empty() {
            return Ok(());
        }
        let after = Arc::new(update.catalog);
        services.catalog.store(after.clone());
        tracing::info!(
            revision = amendment.revision,
            author = amendment.author,
            changes = amendment.edits.len(),
            "the catalog changed"
        );
        services.router.catalog_changed();
        for name in update.topics.iter().filter(|name| before.topic(name).is_some_and(|old| old.is_on_kafka())) {
            if !after.topic(name).is_some_and(|new| new.is_on_kafka()) && services.publisher.undelivered(name) > 0 {
                services.publisher.bury(name).await?;
            }
        }
        let has_callback = |edit: &&crate::catalog::Edit| {
            after.route(&edit.id.name).is_some_and(|route| route.spec.callback.is_some())
        };
        let callbacks = amendment.edits.iter().find(has_callback).map(|_| crate::catalog::CALLBACK_TOPIC.into());
        self.provisioner.provision(update.topics.into_iter().chain(callbacks).collect()).await;
        services.subscriptions.take_up_catalog().await;
        self.rouse_channels(&amendment, &before, &after)
    }

    /// A channel that was removed or resumed must be looked at by its courier.
    fn rouse_channels(&self, amendment: &Amendment, before: &Catalog, after: &Catalog) -> Result<(), StoreError> {
        let deliveries = &self.services.deliveries;
        for old in amendment
            .edits
            .iter()
            .filter(|edit| edit.id.kind == Kind::Subscription)
            .filter_map(|edit| before.subscription(&edit.id.name))
        {
            for (channel, lane) in
                old.spec.channels.iter().map(|channel| (channel, Destination::channel_lane(&old.name, channel)))
            {
                match channel {
                    Channel::Queue(name) if gate::is_dropped(after, &old.name, channel, &self.services) => {
                        tokio::task::block_in_place(|| deliveries.bury_queue(name))?
                    }
                    _ if deliveries.waiting(&lane) > 0 => deliveries.wake(&lane),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Each changed field is a changed property, so `property_changes` picks out the fields that someone reads.
    pub(super) async fn announce_schema_changes(&self, plan: &Plan, author: &str) {
        let events = plan.schemas.iter().map(|schema| {
            let fields: Map<_, _> = schema.fields.iter().flat_map(|change| {
                [change.field.to_string()].into_iter().chain(change.field.head().map(String::from)).map(|name| (name, json!(change.kind)))
            }).collect();
            let readers: Vec<_> = schema.affected.iter().map(|affected| &affected.reader).take(500).collect();
            let changes: Vec<_> = schema.fields.iter().take(500).collect();
            let is_breaking = schema.fields.iter().any(|change| change.breaking);
            json!({
                "type": ChangeType::TypeSchemaChanged, "entity_type": "Topic", "entity_id": schema.topic,
                "changed_properties": fields.keys().collect::<Vec<_>>(), "new_values": fields,
                "entity_properties": {"schema_change": {"revision": plan.revision, "author": author, "breaking": is_breaking, "changes": changes, "readers": readers}},
            })
        });
        self.announce(events.collect()).await;
    }

    /// Writes change events to Waybill's own topic.
    pub(super) async fn announce(&self, events: Vec<Value>) {
        let catalog = self.catalog();
        let Some(topic) = catalog.topic(CATALOG_TOPIC).filter(|_| !events.is_empty()) else { return };
        let record = |event: &Value| {
            let produced =
                Produced { author: "waybill", key: None, headers: &[], payload: &event.to_string().into_bytes() };
            produced
                .record(&catalog, topic, self.services.store.common_sealer())
                .inspect_err(|error| tracing::warn!(%error, "cannot announce a change"))
                .ok()
        };
        if let Err(error) =
            self.services.publisher.publish(topic, events.iter().filter_map(record).collect(), Batch::default()).await
        {
            tracing::warn!(%error, "cannot announce a change");
        }
    }
}
