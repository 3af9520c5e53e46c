//! Resources as the API shows them: their members, without secrets, and a `status` beside them.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, atomic::Ordering},
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Governance, GovernanceError, permissions};
use crate::{
    auth::Grant,
    broker::Offsets,
    catalog::{Catalog, Entry, Kind, Resource, ResourceId, Subscription, spec::Channel},
    delivery::Destination,
    lineage::ReaderKind,
};

/// Lag takes a question to Kafka for each topic, so a list shows it for this many topics.
const LAG_TOPICS_MAX: usize = 25;

#[derive(Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// Only names or owners that hold this text.
    pub q: Option<String>,
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

/// The offset past each topic's last record, where it could be asked.
type Ends = HashMap<Arc<str>, Option<Offsets>>;

impl Governance {
    /// Blocks.
    pub fn list(&self, kind: Kind, listing: &Listing, grant: &Grant) -> Value {
        let catalog = self.catalog();
        let mut ids: Vec<ResourceId> = match kind {
            Kind::Topic => catalog.topics().map(|topic| ResourceId { kind, name: topic.name.clone() }).collect(),
            _ => catalog.entries_of(kind).map(|(id, _)| id.clone()).collect(),
        };
        ids.sort();
        let text = listing.q.as_deref().unwrap_or_default().to_lowercase();
        if !text.is_empty() || grant.role == crate::auth::Role::Subscribe || grant.is_limited() {
            ids.retain(|id| {
                let entry = catalog.entry(id).map(|entry| &**entry);
                let mut texts = [&*id.name].into_iter().chain(entry.and_then(|entry| entry.resource.owner()));
                permissions::may_see(grant, id, entry) && texts.any(|known| known.to_lowercase().contains(&text))
            });
        }
        let (page, mut ends) =
            (ids.iter().skip(listing.offset.unwrap_or(0)).take(listing.limit.unwrap_or(usize::MAX)), Ends::new());
        json!({kind.plural(): page.filter_map(|id| self.view(&catalog, id, &mut ends)).collect::<Value>(), "total": ids.len()})
    }

    /// One resource, with what is too costly for a list.
    pub async fn show(&self, id: &ResourceId, grant: &Grant) -> Result<Value, GovernanceError> {
        let catalog = self.catalog();
        let topic = catalog.topic(&id.name).filter(|_| id.kind == Kind::Topic);
        match topic {
            Some(_) if !permissions::may_see(grant, id, None) => return Err(GovernanceError::not_yours(id)),
            Some(topic) => self.provisioner.provision([topic.name.clone()].into()).await,
            None => _ = permissions::visible(&catalog, id, grant)?,
        }
        let mut view = tokio::task::block_in_place(|| self.view(&catalog, id, &mut Ends::new()))
            .ok_or_else(|| GovernanceError::NotFound(id.to_string()))?;
        if let Some(topic) = topic {
            let (edges, producers) = self
                .services
                .lineage
                .read(&catalog, |graph| (graph.edges(&topic.name, |_| true), graph.producers(&topic.name)));
            let readers = edges
                .into_iter()
                .map(|edge| edge.reader)
                .filter(|reader| !matches!(reader.kind, ReaderKind::Route | ReaderKind::Topic));
            view["status"]["consumers"] = json!(readers.collect::<BTreeSet<_>>());
            view["status"]["producers"] = json!(producers);
            view["status"]["routes"] = catalog.users(&topic.name, Kind::Route).map(|id| &*id.name).collect();
            view["status"]["spread"] = json!(self.provisioner.spread(topic).await);
        }
        Ok(view)
    }

    /// Newest first. Blocks.
    pub fn history(&self, id: &ResourceId, grant: &Grant) -> Result<Value, GovernanceError> {
        let catalog = self.catalog();
        let entry = catalog.entry(id).map(|entry| &**entry);
        if !permissions::may_see(grant, id, entry) {
            return Err(GovernanceError::not_yours(id));
        }
        let mut versions = self.ledger.history(&catalog, id)?;
        // The name may once have been someone else's.
        versions.retain(|version| {
            grant.role != crate::auth::Role::Subscribe || entry.is_some_and(|entry| version.revision >= entry.born)
        });
        if versions.is_empty() {
            return Err(GovernanceError::NotFound(format!("history of {id}")));
        }
        let shown = |(place, version): (usize, &super::ledger::Version)| {
            let is_first = place == 0 || versions[place - 1].resource.is_none();
            let action = if version.resource.is_none() {
                "delete"
            } else if is_first {
                "create"
            } else {
                "update"
            };
            let resource = version.resource.as_ref().map(|resource| resource.redacted().to_value());
            json!({"revision": version.revision, "author": version.author, "at": version.at, "action": action, "resource": resource})
        };
        Ok(json!({"history": versions.iter().enumerate().rev().map(shown).collect::<Value>()}))
    }

    pub fn own_subscription(&self, name: &str, grant: &Grant) -> Result<Arc<Subscription>, GovernanceError> {
        let (catalog, id) = (self.catalog(), ResourceId::new(Kind::Subscription, name));
        permissions::visible(&catalog, &id, grant)?;
        catalog.subscription(name).cloned().ok_or_else(|| GovernanceError::NotFound(id.to_string()))
    }

    fn view(&self, catalog: &Catalog, id: &ResourceId, ends: &mut Ends) -> Option<Value> {
        let (entry, services): (Option<&Arc<Entry>>, _) = (catalog.entry(id), &self.services);
        let (resource, mut status) = match id.kind {
            Kind::Topic => {
                let (topic, waiting) = (catalog.topic(&id.name)?, services.publisher.undelivered(&id.name));
                let state = if topic.is_ready() { "ready" } else { "draft" };
                let status = json!({"state": state, "lacking": topic.spec.lacking(), "storage": topic.storage, "partitions": topic.partitions,
                    "waiting": waiting, "kafka": self.provisioner.found(&id.name)});
                (Resource::Topic(topic.spec.clone()), status)
            }
            Kind::Route => (
                entry?.resource.redacted(),
                json!({"hits": catalog.route(&id.name).map(|route| route.hits.load(Ordering::Relaxed))}),
            ),
            Kind::Subscription => {
                (entry?.resource.redacted(), self.subscription_status(catalog, catalog.subscription(&id.name)?, ends))
            }
            Kind::Consumer => {
                let mark = services.lineage.read(catalog, |graph| graph.observed.mark(&id.name).cloned());
                (
                    entry?.resource.clone(),
                    json!({"state": mark.as_ref().map_or(json!("unknown"), |mark| json!(mark.state)), "check": mark}),
                )
            }
            Kind::Event => (entry?.resource.clone(), json!({})),
        };
        if let Some(entry) = entry {
            let own = json!({"revision": entry.revision, "changed_at": entry.changed_at, "changed_by": entry.changed_by, "file": entry.file});
            status.as_object_mut()?.extend(own.as_object()?.clone());
        }
        let mut view = resource.to_value();
        view["status"] = status;
        Some(view)
    }

    fn subscription_status(&self, catalog: &Catalog, subscription: &Subscription, ends: &mut Ends) -> Value {
        let (services, mut lag, mut is_full) = (&self.services, Some(0), false);
        for topic in catalog.sources(subscription) {
            if ends.len() < LAG_TOPICS_MAX && !ends.contains_key(&topic.name) {
                ends.insert(topic.name.clone(), services.broker.bounds(topic).ok().map(|(_, ends)| ends));
            }
            let standing = services.subscriptions.standing(&subscription.name, &topic.name);
            is_full |= standing.as_ref().is_some_and(|(_, is_full)| *is_full);
            let behind = standing.zip(ends.get(&topic.name).and_then(Option::as_ref)).map(|((read, _), ends)| {
                ends.iter()
                    .map(|(partition, end)| end.saturating_sub(read.get(partition).copied().unwrap_or(0)))
                    .sum::<u64>()
            });
            lag = lag.zip(behind).map(|(sum, behind)| sum + behind);
        }
        let durable = subscription.spec.channels.iter().filter(|channel| !matches!(channel, Channel::Room(_)));
        let lanes: Vec<_> = durable
            .map(|channel| services.deliveries.state(&Destination::channel_lane(&subscription.name, channel)))
            .collect();
        json!({
            "state": if subscription.entry.is_paused { "paused" } else if is_full { "full" } else { "active" },
            "lag": lag,
            "notified": subscription.notified.load(Ordering::Relaxed),
            "waiting": lanes.iter().map(|lane| lane.waiting).sum::<u64>(),
            "deliveries": lanes,
        })
    }
}
