//! Checks a whole request and turns it into records. Nothing is sent, so a refusal loses nothing.

use std::{
    borrow::Cow,
    sync::{Arc, LazyLock, atomic::Ordering},
};

use http::Method;
use smallvec::SmallVec;
use url::Url;

use super::{
    Request, RoutingError,
    facts::{CALLBACK_MEMBER, RequestFacts},
};
use crate::{
    catalog::{
        CALLBACK_TOPIC, Catalog, Fit, Incoming, Lookup, Refusal, Route, Topic,
        spec::{Flow, is_under, receiver_url},
    },
    event::{
        Record, Traceparent,
        cloudevent::{Attributes, CloudEventError},
        derived_id,
        envelope::Provenance,
        header,
        json::{self, Node},
        random_id,
    },
    store::Sealer,
};

/// Tiny events are mostly envelope, so a batch is also bounded by what its records take: this many times its limit.
const RECORDS_TO_BATCH: u64 = 4;

#[derive(Default)]
pub(super) enum Expects {
    #[default]
    Nothing,
    Reply(Arc<Route>),
    Callback(Arc<Route>, Url),
}

#[derive(Default)]
pub(super) struct Prepared {
    /// Each topic's records, in the request's order.
    pub parts: SmallVec<[(Arc<Topic>, Vec<Record>); 1]>,
    /// Of the only event, when it is not a batch.
    pub id: String,
    pub batch_size: Option<usize>,
    pub expects: Expects,
}

enum Shape {
    Single,
    Lines,
    BinaryCloudEvent,
    StructuredCloudEvent,
    CloudEventBatch,
}

impl Shape {
    fn of(request: &Request) -> Self {
        let media_type =
            request.header("content-type").and_then(|text| text.split(';').next()).unwrap_or_default().trim();
        let starts_with =
            |prefix: &str| media_type.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        match () {
            () if starts_with("application/cloudevents-batch") => Self::CloudEventBatch,
            () if starts_with("application/cloudevents") => Self::StructuredCloudEvent,
            () if request.header("ce-specversion").is_some() => Self::BinaryCloudEvent,
            () if ["application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonl"]
                .into_iter()
                .any(starts_with) =>
            {
                Self::Lines
            }
            () => Self::Single,
        }
    }
}

/// What all of a request's events share.
pub(super) struct Preparing<'a> {
    catalog: &'a Catalog,
    signer: &'a Sealer,
    request: &'a Request,
    pub fits: Vec<Fit<'a>>,
    query: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    idempotency_key: Option<&'a str>,
    /// From the query or the header.
    given_callback_url: Option<Cow<'a, str>>,
    request_id: Cow<'a, str>,
    occurred_at: Cow<'a, str>,
    traceparent: Traceparent,
    record_bytes: u64,
    pub prepared: Prepared,
}

pub(super) fn prepare(
    catalog: &Catalog,
    signer: &Sealer,
    request: &Request,
    key: Option<&str>,
) -> Result<Prepared, RoutingError> {
    let mut preparing = Preparing::new(catalog, signer, request, key)?;
    let (body, limits) = (&request.body[..], &catalog.rules.limits);
    let parse = |text| match <[u8]>::len(text) as u64 > limits.event_size.0 {
        true => Err(RoutingError::from(Refusal::TooLarge(limits.event_size.0))),
        false => Ok(json::parse(text, limits.json_depth)?),
    };
    let structured = |preparing: &mut Preparing<'_>, event: Node<'_>, line| {
        let (attributes, data) = Attributes::from_structured(event)?;
        preparing.add(json::parse(data, limits.json_depth)?.root(), Some(&attributes), line)
    };
    let on_line = |line| move |error| RoutingError::Line(line, Box::new(error));
    match Shape::of(request) {
        Shape::Single => {
            preparing.add(parse(if body.trim_ascii().is_empty() { b"{}" } else { body })?.root(), None, None)?
        }
        Shape::Lines => {
            preparing.prepared.batch_size = Some(0);
            let mut start = 0;
            for (number, end) in (1..).zip(memchr::memchr_iter(b'\n', body).chain([body.len()])) {
                let line = body[std::mem::replace(&mut start, end + 1)..end].trim_ascii();
                if !line.is_empty() {
                    parse(line)
                        .and_then(|event| preparing.add(event.root(), None, Some(number)))
                        .map_err(on_line(number))?;
                }
            }
        }
        Shape::BinaryCloudEvent => {
            let headers = request
                .headers
                .iter()
                .filter_map(|(name, value)| Some((name.as_str().strip_prefix("ce-")?, value.as_bytes())));
            let (attributes, data) = Attributes::from_binary(headers, request.header("content-type"), body)?;
            preparing.add(json::parse(&data, limits.json_depth)?.root(), Some(&attributes), None)?;
        }
        Shape::StructuredCloudEvent => structured(&mut preparing, parse(body)?.root(), None)?,
        Shape::CloudEventBatch => {
            preparing.prepared.batch_size = Some(0);
            let events = json::parse(body, limits.json_depth + 2)?;
            for (number, event) in (1..).zip(json::elements(events.root()).ok_or(CloudEventError::NotAList)?) {
                structured(&mut preparing, event, Some(number)).map_err(on_line(number))?;
            }
        }
    }
    Ok(preparing.prepared)
}

impl<'a> Preparing<'a> {
    pub fn new(
        catalog: &'a Catalog,
        signer: &'a Sealer,
        request: &'a Request,
        idempotency_key: Option<&'a str>,
    ) -> Result<Self, RoutingError> {
        let fits = match catalog.lookup(&request.method, request.path()) {
            Lookup::Fits(fits) => fits,
            Lookup::OtherMethods(methods) => return Err(RoutingError::Method(methods)),
            Lookup::NoContext => return Err(RoutingError::NoContext),
        };
        let occurred_at = match request.header("occurred-at") {
            Some(text) if text.parse::<jiff::Timestamp>().is_ok() => text.into(),
            Some(_) => {
                return Err(RoutingError::Header(
                    "Occurred-At",
                    "must be a time with its offset, like 2026-07-12T14:30:00+03:00",
                ));
            }
            None => now().into(),
        };
        let request_id = ["x-request-id", "activityid"]
            .into_iter()
            .find_map(|name| request.header(name).filter(|id| !id.is_empty()));
        let query: Vec<_> = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).collect();
        let in_query = query.iter().find(|(name, _)| name == CALLBACK_MEMBER).map(|(_, url)| url.clone());
        Ok(Self {
            given_callback_url: in_query.or_else(|| request.header("callback-url").map(Cow::Borrowed)),
            query,
            request_id: request_id.map_or_else(|| random_id().to_string().into(), Cow::Borrowed),
            traceparent: Traceparent::continuing(
                request.headers.get_all("traceparent").iter().map(http::HeaderValue::as_bytes),
            ),
            record_bytes: 0,
            prepared: Prepared::default(),
            catalog,
            signer,
            request,
            fits,
            idempotency_key,
            occurred_at,
        })
    }

    fn callback_url<'e>(&'e self, payload: Node<'e>) -> Option<Cow<'e, str>> {
        static IN_BODY: LazyLock<[String; 1]> = LazyLock::new(|| [CALLBACK_MEMBER.into()]);
        let given = self.given_callback_url.as_deref().map(Cow::Borrowed);
        given.or_else(|| json::string(json::descend(payload, &*IN_BODY)?)).filter(|url| !url.is_empty())
    }

    pub fn facts<'e>(
        &'e self,
        fit: &'e Fit<'a>,
        payload: Node<'e>,
        cloudevent: Option<&'e Attributes>,
        is_async: bool,
    ) -> RequestFacts<'e> {
        RequestFacts { request: self.request, params: &fit.params, query: &self.query, cloudevent, is_async, payload }
    }

    pub fn is_async(&self, payload: Node<'_>) -> bool {
        self.callback_url(payload).is_some()
    }

    /// A rule is run only if its route could beat the best so far.
    pub fn choose<'e>(
        &'e self,
        payload: Node<'e>,
        cloudevent: Option<&'e Attributes>,
        is_async: bool,
    ) -> Option<(&'a Arc<Route>, RequestFacts<'e>)> {
        let mut best: Option<(&Arc<Route>, _)> = None;
        for fit in &self.fits {
            let facts = self.facts(fit, payload, cloudevent, is_async);
            fit.index.candidates(&facts, |condition, route| {
                if best.as_ref().is_none_or(|(best, _)| route.rank() < best.rank()) && condition.holds(&facts) {
                    best = Some((route, facts));
                }
            });
        }
        best
    }

    fn add(
        &mut self,
        payload: Node<'_>,
        cloudevent: Option<&Attributes>,
        line: Option<usize>,
    ) -> Result<(), RoutingError> {
        let route = self.add_record(payload, cloudevent, line)?;
        route.hits.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    pub fn add_record(
        &mut self,
        payload: Node<'_>,
        cloudevent: Option<&Attributes>,
        line: Option<usize>,
    ) -> Result<&'a Arc<Route>, RoutingError> {
        let (request, limits, callback_url) = (self.request, &self.catalog.rules.limits, self.callback_url(payload));
        let (route, facts) = self.choose(payload, cloudevent, callback_url.is_some()).ok_or(RoutingError::NoRoute)?;
        let topic = self.catalog.topic(&route.spec.topic).ok_or(RoutingError::NoRoute)?;
        let (expects, reply_to) = match (callback_url, route.spec.flow) {
            (Some(url), _) => {
                let url = receiver_url(&url)
                    .ok()
                    .filter(|url| route.callback_prefixes.iter().any(|prefix| is_under(url, prefix)));
                (Expects::Callback(route.clone(), url.ok_or(RoutingError::Callback)?), Some(CALLBACK_TOPIC))
            }
            (None, Flow::RequestReply) => (Expects::Reply(route.clone()), route.spec.reply_topic.as_deref()),
            (None, Flow::FireAndForget | Flow::Orchestration) => (Expects::Nothing, None),
        };
        if reply_to.is_some() && line.is_some() {
            return Err(RoutingError::AnswerInBatch);
        }
        let own_id = cloudevent.and_then(|attributes| attributes.text("source").zip(attributes.text("id")));
        let id = match (self.idempotency_key, own_id) {
            (Some(key), _) => derived_id([
                request.consumer_id.as_bytes(),
                request.path().as_bytes(),
                key.as_bytes(),
                &(line.unwrap_or(0) as u64).to_le_bytes(),
            ]),
            (None, Some((source, id))) if reply_to.is_none() => {
                derived_id([&request.consumer_id, source, id].map(str::as_bytes))
            }
            (None, _) => random_id(),
        };
        let mut id_text = uuid::Uuid::encode_buffer();
        let id: &str = id.hyphenated().encode_lower(&mut id_text);
        let has_query = facts.query.iter().any(|(name, _)| name != CALLBACK_MEMBER);
        let described = (request.method != Method::POST || !facts.params.is_empty() || has_query).then(|| {
            serde_json::json!({"method": request.method.as_str(), "path": request.path(), "params": facts.params_object(), "query": facts.query_object()}).to_string()
        });
        let mut headers = SmallVec::<[_; 3]>::new();
        headers.extend(described.as_ref().map(|text| (header::REQUEST, text.as_bytes())));
        headers.extend(
            reply_to
                .into_iter()
                .flat_map(|topic| [(header::REPLY_TO, topic.as_bytes()), (header::CORRELATION_ID, id.as_bytes())]),
        );
        let provenance = Provenance {
            id,
            consumer_id: &request.consumer_id,
            request_id: &self.request_id,
            idempotency_key: self.idempotency_key.or(own_id.map(|(_, id)| id)).unwrap_or(id),
            occurred_at: cloudevent.and_then(|attributes| attributes.text("time")).unwrap_or(&self.occurred_at),
            traceparent: &self.traceparent,
            cloudevent,
        };
        let record = topic.record(
            &Incoming { payload, facts: &facts, provenance, headers: &headers, key: None },
            self.signer,
            limits.event_size.0,
        )?;
        drop(headers);
        self.record_bytes += record.size() as u64;
        if self.record_bytes > limits.batch_size.0 * RECORDS_TO_BATCH {
            return Err(RoutingError::BatchTooLong);
        }
        let prepared = &mut self.prepared;
        match prepared.parts.iter_mut().find(|(known, _)| Arc::ptr_eq(known, topic)) {
            Some((_, records)) => records.push(record),
            None => prepared.parts.push((topic.clone(), vec![record])),
        }
        match &mut prepared.batch_size {
            Some(count) => *count += 1,
            None => (prepared.id, prepared.expects) = (id.into(), expects),
        }
        Ok(route)
    }
}

pub(super) fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
