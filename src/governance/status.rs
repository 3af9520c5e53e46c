//! How the node is doing, and what needs attention.

use serde_json::{Value, json};

use super::Governance;
use crate::{
    catalog::Kind,
    lineage::Freshness,
    publish::TopicBacklog,
    store::{DEAD_LANE, StoreError},
};

/// Of each kind of trouble, this many cases are named.
const NAMED_MAX: usize = 10;

impl Governance {
    /// Also sets the gauges, which are read off the store and so need no upkeep. Blocks.
    pub fn status(&self) -> Value {
        let (services, catalog) = (&self.services, self.catalog());
        let (store, kafka, backlogs) = (&services.store, services.broker.kafka.as_ref(), services.publisher.backlogs());
        let sum = |part: fn(&TopicBacklog) -> u64| backlogs.iter().map(part).sum::<u64>();
        let (waiting, waiting_bytes, max_size) =
            (sum(|topic| topic.waiting), sum(|topic| topic.waiting_bytes), services.config.outbox.max_size.0);
        let (oldest, dead, (parcels, parcel_bytes)) = (
            backlogs.iter().filter_map(|topic| topic.oldest).min(),
            store.extent(DEAD_LANE).count(),
            services.deliveries.totals(),
        );
        let local_bytes = store.share_bytes(crate::broker::local::SHARE);
        let age = oldest.map_or(0.0, |oldest| jiff::Timestamp::now().duration_since(oldest).as_secs_f64());
        for (name, value) in [
            ("waybill_outbox_waiting", waiting as f64),
            ("waybill_outbox_waiting_bytes", waiting_bytes as f64),
            ("waybill_outbox_max_bytes", max_size as f64),
            ("waybill_outbox_oldest_seconds", age),
            ("waybill_dead_letters", dead as f64),
            ("waybill_deliveries_waiting", parcels as f64),
            ("waybill_local_bytes", local_bytes as f64),
            ("waybill_local_max_bytes", services.config.local.max_size.0 as f64),
            ("waybill_disk_low", f64::from(u8::from(!store.has_disk()))),
            ("waybill_catalog_files_refused", f64::from(u8::from(self.file_error.lock().is_some()))),
            ("waybill_subscriptions_stalled", services.subscriptions.stalled().len() as f64),
        ] {
            metrics::gauge!(name).set(value);
        }

        let mut attention = Vec::new();
        let mut note = |level: &str, about: &str, name: Option<&str>, message: String| {
            attention.push(json!({"level": level, "about": about, "name": name, "message": message}))
        };
        if let Some(kafka) = kafka.filter(|kafka| !kafka.is_up()) {
            note(
                "error",
                "kafka",
                None,
                format!(
                    "Kafka is out of reach, and events wait in the outbox: {}",
                    kafka.cause().unwrap_or("no answer yet".into())
                ),
            );
        }
        let general = [
            (!store.is_open(), "error", "store", "The data file cannot be opened after a disk error".into()),
            (!store.has_disk(), "error", "store", "The disk is down to its reserve, so nothing new is stored".into()),
            (
                waiting_bytes > max_size / 10 * 8,
                "error",
                "outbox",
                format!("The outbox is {}% full", 100 * waiting_bytes / max_size.max(1)),
            ),
            (
                kafka.is_none() && waiting > 0,
                "error",
                "outbox",
                format!("{waiting} events wait for Kafka, and the settings have no `[kafka]`"),
            ),
            (
                local_bytes > services.config.local.max_size.0 / 10 * 8,
                "warning",
                "store",
                "Local topics have nearly filled `local.max_size`".into(),
            ),
            (
                dead > 0,
                "warning",
                "dead_letters",
                format!("{dead} dead {} to replay or discard", if dead == 1 { "letter" } else { "letters" }),
            ),
        ];
        general
            .into_iter()
            .filter(|(holds, ..)| *holds)
            .for_each(|(_, level, about, message)| note(level, about, None, message));
        self.file_error
            .lock()
            .iter()
            .for_each(|error| note("error", "catalog", None, format!("The catalog's files are not in force: {error}")));
        self.carrier
            .get()
            .and_then(|carrier| carrier.trouble())
            .into_iter()
            .for_each(|trouble| note("error", "cluster", None, trouble));
        for (topic, error) in
            backlogs.iter().filter_map(|topic| Some((&topic.topic, topic.error.as_ref()?))).take(NAMED_MAX)
        {
            note("error", "topic", Some(topic), format!("{topic} is paused, and its events are kept: {error}"));
        }
        for TopicBacklog { topic, refused, .. } in backlogs.iter().filter(|topic| topic.refused > 0).take(NAMED_MAX) {
            note(
                "warning",
                "topic",
                Some(topic),
                format!("Kafka refuses {refused} of the records for {topic}, which are tried again"),
            );
        }
        for (topic, found) in self.provisioner.troubled().into_iter().take(NAMED_MAX) {
            let drift = found.drift.iter().map(|drift| {
                format!("{} is {} on Kafka, and {} in the catalog", drift.setting, drift.actual, drift.declared)
            });
            note(
                "warning",
                "topic",
                Some(&topic),
                format!("{topic}: {}", found.error.iter().cloned().chain(drift).collect::<Vec<_>>().join("; ")),
            );
        }
        for (topic, partitions) in self.provisioner.hot().into_iter().take(NAMED_MAX) {
            let numbers = partitions.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
            note("warning", "topic", Some(&topic), format!("{topic} has hot partitions: {numbers}"));
        }
        for name in services.subscriptions.stalled().into_iter().take(NAMED_MAX) {
            note("error", "subscription", Some(&name), format!("{name} has stopped until its channel has room again"));
        }
        let lanes = services.deliveries.fullest(NAMED_MAX);
        for (lane, error) in lanes.iter().filter_map(|lane| Some((lane, lane.error.as_ref()?))) {
            note(
                "warning",
                "subscription",
                lane.subscription.as_deref(),
                format!("{} has {} waiting: {error}", lane.destination, lane.waiting),
            );
        }
        for name in services.lineage.read(&catalog, |graph| {
            graph.observed.in_state(Freshness::Stale).take(NAMED_MAX).cloned().collect::<Vec<_>>()
        }) {
            note("warning", "consumer", Some(&name), format!("{name} does not read what it declares"));
        }

        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "node": store.id(),
            "cluster": services.config.cluster.as_ref().map(|cluster| &cluster.name),
            "started_at": self.started_at,
            "now": jiff::Timestamp::now(),
            "kafka": {
                "state": kafka.map_or("none", |kafka| if kafka.is_up() { "up" } else { "down" }),
                "brokers": services.config.kafka.as_ref().map(|kafka| kafka.brokers.join(",")),
                "error": kafka.and_then(|kafka| kafka.cause()),
            },
            "outbox": {
                "waiting": waiting, "delivered": sum(|topic| topic.delivered), "bytes": sum(|topic| topic.bytes),
                "waiting_bytes": waiting_bytes, "max_size": max_size, "oldest": oldest, "topics": backlogs,
            },
            "dead_letters": dead,
            "deliveries": {"waiting": parcels, "bytes": parcel_bytes, "fullest": lanes},
            "rooms": {"listeners": services.rooms.listeners()},
            "catalog": {
                "revision": self.ledger.head().revision, "topics": catalog.topics().len(), "routes": catalog.routes().len(),
                "subscriptions": catalog.subscriptions().len(), "consumers": catalog.entries_of(Kind::Consumer).count(),
                "error": *self.file_error.lock(),
            },
            "store": {"file_bytes": store.file_bytes(), "local_bytes": local_bytes, "has_room": store.has_disk()},
            "attention": attention,
        })
    }

    /// Everywhere that an event, notification or callback is stored. It reads all that is stored, and blocks.
    pub fn trace(&self, id: &str) -> Result<Option<Value>, StoreError> {
        let services = &self.services;
        let (outbox, deliveries, awaited) =
            (services.publisher.find(id)?, services.deliveries.find(id)?, services.router.awaited_until(id)?);
        let (dead, local) = (self.dead_letters_about(id)?, services.broker.find_local(id)?);
        let local: Vec<_> = local
            .iter()
            .map(|found| json!({"topic": found.topic, "partition": found.partition, "offset": found.offset}))
            .collect();
        let is_found =
            !(outbox.is_empty() && deliveries.is_empty() && dead.is_empty() && local.is_empty() && awaited.is_none());
        Ok(is_found.then(|| json!({"id": id, "outbox": outbox, "local": local, "deliveries": deliveries, "dead_letters": dead, "callback_due": awaited})))
    }
}
