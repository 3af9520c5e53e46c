//! A dry run of one record: which subscriptions its filters match, and why the others do not.

use std::sync::Arc;

use serde::Serialize;

use super::{facts::EventFacts, stream};
use crate::{
    broker::Consumed,
    catalog::{Catalog, Subscription, Topic},
    event::{Record, json},
    store::wall_ms,
};

#[derive(Serialize)]
pub struct SubscriptionVerdict {
    pub name: Arc<str>,
    pub matches: bool,
    /// One for each filter.
    pub reasons: Vec<String>,
}

/// It knows nothing of earlier events, so repeats, remembered state and crossings play no part. Matches come first.
pub fn explain(
    catalog: &Catalog,
    topic: &Topic,
    record: Record,
    is_shown: impl Fn(&Subscription) -> bool,
) -> Result<Vec<SubscriptionVerdict>, String> {
    let consumed = Consumed { topic: topic.name.clone(), partition: 0, offset: 0, stored_at: wall_ms(), record };
    let payloads = stream::with_payload(topic, &consumed, |payload| match topic.holds_changes() {
        true => Ok(stream::decode(topic, &consumed, payload)?
            .iter()
            .flat_map(|decoded| serde_json::to_vec(&decoded.change))
            .collect()),
        false => Ok(vec![json::text(payload).to_vec()]),
    })?;
    let payloads: Vec<Vec<u8>> = payloads.unwrap_or_default();
    let documents: Vec<_> = payloads.iter().flat_map(|payload| json::parse(payload, json::DEPTH_ANY)).collect();
    let verdict = |subscription: &Arc<Subscription>| {
        let failing = |filter: &crate::catalog::Filter| {
            let each = documents.iter().map(|document| {
                filter.condition.failing_parts(&EventFacts {
                    topic,
                    record: &consumed.record,
                    payload: document.root(),
                })
            });
            each.min_by_key(Vec::len)
        };
        let failures: Vec<_> = subscription.filters.iter().map(failing).collect();
        let reason = |failing: &Option<Vec<serde_json::Value>>| match failing.as_deref() {
            None => "the record holds no change".into(),
            Some([]) => "it holds".into(),
            Some([part, ..]) => format!("{part} does not hold"),
        };
        SubscriptionVerdict {
            name: subscription.name.clone(),
            matches: failures.iter().flatten().any(Vec::is_empty),
            reasons: failures.iter().map(reason).collect(),
        }
    };
    let mut verdicts: Vec<_> =
        catalog.subscribers(topic).filter(|subscription| is_shown(subscription)).map(verdict).collect();
    verdicts.sort_by_key(|verdict| !verdict.matches);
    Ok(verdicts)
}
