//! A route, checked and compiled.

use std::sync::{Arc, atomic::AtomicU64};

use http::Method;
use url::Url;

use super::{
    Rules,
    problem::Report,
    router::Pattern,
    spec::{Flow, RouteSpec, receiver_url},
};
use crate::{condition::Condition, config::Span};

/// What a route's `when` sees.
pub const REQUEST_FACTS: &[&str] = &["method", "path", "params", "query", "headers", "consumerId", "async", "payload"];

const METHODS: [Method; 5] = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::GET];

pub struct Route {
    pub spec: Arc<RouteSpec>,
    pub method: Method,
    pub condition: Condition,
    pub part_hashes: Vec<u64>,
    pub callback_prefixes: Vec<Url>,
    /// Events routed since start-up. It outlives edits of the route.
    pub hits: Arc<AtomicU64>,
    pub(super) pattern: Pattern,
}

impl Route {
    pub(super) fn compile(
        spec: &Arc<RouteSpec>,
        before: Option<&Self>,
        rules: &Rules,
        report: &mut Report<'_>,
    ) -> Option<Self> {
        report.plain_name("name", &spec.name);
        report.owner(spec.owner.as_deref());
        let waits = spec.flow == Flow::RequestReply;
        report.require(
            !waits || spec.reply_topic.is_some(),
            "flow",
            "`request_reply` has nowhere to read replies",
            "Add `reply_topic`",
        );
        report.require(
            waits || spec.reply_topic.is_none(),
            "reply_topic",
            "only `request_reply` reads replies",
            "Add `flow: request_reply`",
        );
        let is_own_reply = spec.reply_topic.as_ref() == Some(&spec.topic);
        report.require(
            !is_own_reply,
            "reply_topic",
            "a request would be read as its own reply",
            "Use another topic, such as `<topic>.reply`",
        );
        if spec.flow == Flow::Orchestration && !rules.naming.is_orchestration(&spec.topic) {
            report.add(
                "topic",
                "an `orchestration` flow needs an orchestration topic",
                "Name it <domain>.orchestration.<engine>.<flow>",
            );
        }
        let prefixes = spec.callback.iter().flat_map(|callback| callback.allow.iter());
        let mut unusable =
            |error| report.add("callback.allow", error, "List URL prefixes, like https://app.example/hooks/");
        let callback_prefixes =
            prefixes.filter_map(|prefix| receiver_url(prefix).map_err(&mut unusable).ok()).collect();
        let method = METHODS
            .into_iter()
            .find(|method| method.as_str().eq_ignore_ascii_case(spec.method.as_deref().unwrap_or("POST")));
        report.require(
            method.is_some(),
            "method",
            "it is not a method that Waybill takes",
            "Use POST, PUT, PATCH, DELETE or GET",
        );
        let pattern = Pattern::parse(&spec.context);
        report.require(
            pattern.is_some(),
            "context",
            "it is not a path",
            "Write it like /orders/v1/{region}, each parameter a whole segment",
        );
        let condition = spec
            .when
            .as_ref()
            .map_or_else(|| Some(Condition::always()), |rule| report.rule("when", rule, rules, REQUEST_FACTS));
        let (method, pattern, condition) = (method?, pattern?, condition?);
        for read in condition.reads().iter().filter_map(|read| read.members()) {
            match &read[..] {
                [root, name, ..] if root == "params" && !pattern.parameters().any(|(_, known)| known == name) => {
                    report.add(
                        "when",
                        format!("`params.{name}` is never set"),
                        format!("Add {{{name}}} to the context"),
                    );
                }
                _ => {}
            }
        }
        let hits = before.map(|before| before.hits.clone()).unwrap_or_default();
        Some(Self {
            spec: spec.clone(),
            part_hashes: Vec::from_iter(condition.part_hashes()),
            method,
            condition,
            callback_prefixes,
            hits,
            pattern,
        })
    }

    /// The route that wins comes first.
    pub fn rank(&self) -> impl Ord + use<'_> {
        (std::cmp::Reverse(self.spec.priority), &self.spec.name)
    }

    pub fn reply_timeout(&self) -> Span {
        self.spec.timeout.unwrap_or(Span::seconds(10))
    }

    pub fn callback_timeout(&self) -> Span {
        self.spec.callback.as_ref().and_then(|callback| callback.timeout).unwrap_or(Span::hours(1))
    }
}
