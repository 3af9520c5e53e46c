//! A dry run of one request: which route wins, and why each of the others does not.

use std::sync::Arc;

use serde::Serialize;

use super::{Request, Router, RoutingError, prepare::Preparing};
use crate::{
    catalog::{Catalog, Topic},
    event::{Record, json},
};

#[derive(Serialize)]
pub struct RouteVerdict {
    pub name: String,
    pub priority: i64,
    pub topic: String,
    pub matches: bool,
    pub wins: bool,
    pub reason: String,
}

pub struct Routed {
    /// Best first.
    pub routes: Vec<RouteVerdict>,
    /// What would be published, or what the caller would be told.
    pub outcome: Result<(Arc<Topic>, Record), RoutingError>,
}

impl Router {
    pub fn explain(&self, catalog: &Catalog, request: &Request) -> Routed {
        let mut routes = Vec::new();
        let mut run = || {
            let mut preparing = Preparing::new(catalog, self.0.store.common_sealer(), request, None)?;
            let document = json::parse(&request.body, catalog.rules.limits.json_depth)?;
            let (payload, is_async) = (document.root(), preparing.is_async(document.root()));
            let winner = preparing.choose(payload, None, is_async).map(|(route, _)| &route.spec);
            for (fit, route) in preparing.fits.iter().flat_map(|fit| fit.routes().map(move |route| (fit, route))) {
                let failing = route.condition.failing_parts(&preparing.facts(fit, payload, None, is_async));
                let reason = match (failing.first(), winner) {
                    (Some(part), _) => format!("{part} does not hold"),
                    (None, Some(winner)) if winner.priority > route.spec.priority => {
                        format!("`{}` has a higher priority", winner.name)
                    }
                    (None, Some(winner)) if winner.name != route.spec.name => {
                        format!("`{}` has the same priority and an earlier name", winner.name)
                    }
                    (None, _) => "it holds, and nothing outranks it".into(),
                };
                let (spec, wins) = (&route.spec, winner.is_some_and(|winner| winner.name == route.spec.name));
                routes.push(RouteVerdict {
                    name: spec.name.clone(),
                    priority: spec.priority,
                    topic: spec.topic.clone(),
                    matches: failing.is_empty(),
                    wins,
                    reason,
                });
            }
            preparing.add_record(payload, None, None)?;
            let (topic, mut records) = preparing.prepared.parts.pop().ok_or(RoutingError::NoRoute)?;
            Ok((topic, records.pop().ok_or(RoutingError::NoRoute)?))
        };
        let outcome = run();
        routes.sort_by(|a, b| (b.wins, b.matches, b.priority, &a.name).cmp(&(a.wins, a.matches, a.priority, &b.name)));
        Routed { routes, outcome }
    }
}
