//! Tries a sample against routes and filters, and publishes nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::{Governance, GovernanceError, permissions};
use crate::{
    auth::{Grant, Role},
    catalog::{Kind, ResourceId},
    routing::{Produced, Request, Routed, RoutingError},
    subscriptions,
};

const VERDICTS_MAX: usize = 200;

/// A request as a caller would make it or, with `topic`, an event on that topic.
#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = ExplainSample)]
pub struct Sample {
    /// The path under `/in`, with its query if it has one.
    #[serde(alias = "path")]
    pub context: Option<String>,
    pub topic: Option<String>,
    pub method: Option<String>,
    pub headers: BTreeMap<String, String>,
    #[serde(rename = "consumerId")]
    pub consumer_id: Option<String>,
    #[schema(value_type = Value)]
    pub payload: Option<Box<RawValue>>,
}

impl Governance {
    /// Blocks.
    pub fn explain(&self, sample: &Sample, grant: &Grant) -> Result<Value, GovernanceError> {
        let (catalog, invalid) = (self.catalog(), |message: &str| GovernanceError::Invalid(message.into()));
        let (payload, caller) =
            (sample.payload.as_deref().map_or("{}", RawValue::get), sample.consumer_id.as_ref().unwrap_or(&grant.name));
        let mut routed = match (&sample.context, &sample.topic) {
            (Some(_), None) if grant.role == Role::Subscribe || grant.is_limited() => {
                return Err(GovernanceError::not_yours(&ResourceId::new(Kind::Route, "*")));
            }
            (Some(context), None) => {
                let request = Request {
                    method: sample
                        .method
                        .as_deref()
                        .unwrap_or("POST")
                        .to_uppercase()
                        .parse()
                        .map_err(|_| invalid("`method` is not an HTTP method"))?,
                    uri: format!("/in/{}", context.trim_start_matches('/'))
                        .parse()
                        .map_err(|_| invalid("`context` is not a path"))?,
                    headers: sample
                        .headers
                        .iter()
                        .map(|(name, value)| name.parse::<http::HeaderName>().ok().zip(value.parse().ok()))
                        .collect::<Option<_>>()
                        .ok_or_else(|| invalid("`headers` has a name or value that HTTP does not allow"))?,
                    consumer_id: caller.clone(),
                    body: payload.to_owned().into(),
                };
                self.services.router.explain(&catalog, &request)
            }
            (None, Some(name)) if !grant.reaches_topic(name) => {
                return Err(GovernanceError::not_yours(&ResourceId::new(Kind::Topic, name)));
            }
            (None, Some(name)) => {
                let topic = catalog.topic(name).ok_or_else(|| GovernanceError::NotFound(format!("topic {name}")))?;
                let headers: Vec<_> =
                    sample.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
                let record = Produced { author: caller, key: None, headers: &headers, payload: payload.as_bytes() }
                    .record(&catalog, topic, self.services.store.common_sealer());
                Routed { routes: Vec::new(), outcome: record.map(|record| (topic.clone(), record)) }
            }
            _ => return Err(invalid("give either `context` or `topic`")),
        };
        let winner =
            routed.routes.first().filter(|route| route.wins).map(|route| (route.name.clone(), route.topic.clone()));
        let mut answer = json!({
            "accepted": routed.outcome.is_ok(),
            "error": routed.outcome.as_ref().err().map(RoutingError::to_string),
            "route": winner.as_ref().map(|(name, _)| name),
            "topic": winner.as_ref().map(|(_, topic)| topic).or(sample.topic.as_ref()),
            "total_routes": routed.routes.len(),
            "routes": routed.routes.drain(..).take(VERDICTS_MAX).collect::<Vec<_>>(),
            "subscriptions": [],
        });
        if let Ok((topic, record)) = routed.outcome {
            // The hash of a guess would tell whose records are whose.
            let is_hashed = topic.spec.key.as_ref().is_some_and(|key| key.hash);
            answer["key"] =
                json!(record.key().filter(|_| !is_hashed || grant.role == Role::Admin).map(String::from_utf8_lossy));
            let is_shown = |subscription: &crate::catalog::Subscription| {
                permissions::may_see(
                    grant,
                    &ResourceId::new(Kind::Subscription, &subscription.name),
                    Some(&subscription.entry),
                )
            };
            let verdicts =
                subscriptions::explain(&catalog, &topic, record, is_shown).map_err(GovernanceError::Invalid)?;
            answer["total_subscriptions"] = verdicts.len().into();
            answer["subscriptions"] = json!(verdicts.iter().take(VERDICTS_MAX).collect::<Vec<_>>());
        }
        Ok(answer)
    }
}
