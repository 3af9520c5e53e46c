//! Reading and writing a topic's records.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use utoipa_axum::routes;

use super::{Caller, Reply, Routes, blocking};
use crate::{
    broker::{Consumed, From},
    catalog::{Catalog, MASK, Topic},
    config::{OneOrMany, Span},
    event::{change::without_confluent_prefix, json},
    http::{
        Shared,
        body::{self, Text},
        problem::Problem,
    },
    routing::{Produced, RoutingError},
    store::{Batch, wall_time},
};

const LIMIT_MAX: usize = 10_000;
const WAIT_MAX: Duration = Duration::from_secs(25);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(read, write))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Reading {
    /// `earliest` (the default), `latest`, `recent`, or `partition:offset` pairs with commas, as in `next`.
    from: Option<String>,
    limit: Option<usize>,
    /// How long to wait for a first record, such as `10s`.
    #[param(value_type = Option<String>)]
    wait: Option<Span>,
    /// Hide sensitive fields.
    #[serde(default)]
    mask: bool,
}

/// Text, or bytes that are not text.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Data {
    Text(String),
    Binary { base64: String },
}

impl Data {
    fn of(bytes: &[u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Binary { base64: BASE64_STANDARD.encode(bytes) }, |text| Self::Text(text.into()))
    }

    fn bytes(&self) -> Result<Vec<u8>, Problem> {
        match self {
            Self::Text(text) => Ok(text.clone().into()),
            Self::Binary { base64 } => {
                BASE64_STANDARD.decode(base64).map_err(|_| Problem::bad_request("a header is not base64"))
            }
        }
    }
}

#[derive(Serialize)]
struct Shown {
    partition: u32,
    offset: u64,
    timestamp: jiff::Timestamp,
    key: Option<Data>,
    /// A header that is repeated is a list.
    headers: BTreeMap<String, Value>,
    /// JSON as it is on the topic. Anything else is shown as `Data`.
    value: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct Records {
    records: Vec<Shown>,
    next: String,
}

fn find(catalog: &Catalog, name: &str) -> Result<Arc<Topic>, Problem> {
    let hint = || crate::config::did_you_mean(name, catalog.topics().map(|topic| &*topic.name));
    catalog.topic(name).cloned().ok_or_else(|| Problem::not_found(format!("topic `{name}`{}", hint())))
}

fn show(topic: &Topic, consumed: &Consumed, is_masked: bool) -> Shown {
    let (record, mut headers) = (&consumed.record, BTreeMap::<String, Vec<Data>>::new());
    record.headers().for_each(|(name, value)| headers.entry(name.into()).or_default().push(Data::of(value)));
    let is_masked = is_masked && !topic.spec.sensitive.is_empty();
    let parsed = json::parse(without_confluent_prefix(record.value()), json::DEPTH_ANY);
    // Without its value, as on a tombstone, there is no telling what a key is.
    let is_revealing =
        |key| parsed.as_ref().map_or(true, |value| topic.key_reveals(&String::from_utf8_lossy(key), value.root()));
    let key =
        record.key().map(|key| if is_masked && is_revealing(key) { MASK.trim_matches('"').as_bytes() } else { key });
    let text = match &parsed {
        Ok(document) if is_masked => topic.masked(document.root()),
        Ok(document) => json::text(document.root()).to_vec(),
        Err(_) if record.value().is_empty() || is_masked => b"null".to_vec(),
        Err(_) => json!(Data::of(record.value())).to_string().into(),
    };
    Shown {
        partition: consumed.partition,
        offset: consumed.offset,
        timestamp: wall_time(consumed.stored_at),
        key: key.map(Data::of),
        headers: headers
            .into_iter()
            .map(|(name, values)| (name, if let [only] = &values[..] { json!(only) } else { json!(values) }))
            .collect(),
        value: String::from_utf8(text).ok().and_then(|text| RawValue::from_string(text).ok()),
    }
}

/// Read records
#[utoipa::path(get, path = "/api/v1/topics/{name}/records", tag = "records", params(("name" = String, Path), Reading))]
async fn read(State(api): State<Shared>, Path(name): Path<String>, Query(reading): Query<Reading>) -> Reply<Records> {
    let topic = find(&api.governance.catalog(), &name)?;
    let from = reading.from.as_deref().map_or(Ok(From::Earliest), str::parse).map_err(Problem::bad_request)?;
    let (limit, wait) = (
        reading.limit.unwrap_or(100).min(LIMIT_MAX),
        reading.wait.map_or(Duration::ZERO, Span::duration).min(WAIT_MAX),
    );
    let stopping = api.stopping.clone();
    let browsing = blocking(api, move |api| {
        api.services().broker.browse(&topic, &from, limit, wait).map(|page| Records {
            records: page.records.iter().map(|consumed| show(&topic, consumed, reading.mask)).collect(),
            next: page
                .next
                .iter()
                .map(|(partition, offset)| format!("{partition}:{offset}"))
                .collect::<Vec<_>>()
                .join(","),
        })
    });
    stopping
        .run_until_cancelled(browsing)
        .await
        .unwrap_or_else(|| Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", "Waybill is stopping")))
        .map(Json)
}

/// One record, or `records` with several.
#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Writing {
    /// Used when the topic does not take its key from the payload.
    key: Option<String>,
    #[serde(default)]
    #[schema(value_type = Object)]
    headers: BTreeMap<String, OneOrMany<Data>>,
    /// The payload. The topic's envelope is put around it.
    #[serde(alias = "payload")]
    #[schema(value_type = Value)]
    value: Option<Box<RawValue>>,
    #[schema(no_recursion)]
    records: Option<Vec<Writing>>,
}

/// Write records, under the topic's contract
#[utoipa::path(post, path = "/api/v1/topics/{name}/records", tag = "records", params(("name" = String, Path)), request_body = Writing,
    responses((status = 202, description = "Published, or synced to the outbox", body = Value)))]
async fn write(
    State(api): State<Shared>,
    Extension(token): Caller,
    Path(name): Path<String>,
    Text(text, _share): Text,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let (services, catalog, writing) = (api.services(), api.governance.catalog(), body::parse::<Writing>(&text)?);
    let topic = find(&catalog, &name)?;
    if !topic.is_ready() {
        return Err(Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "draft",
            format!("the topic is a draft; give it: {}", topic.spec.lacking().join(", ")),
        ));
    }
    let mut records = Vec::new();
    for (number, given) in (1..).zip(writing.records.as_deref().unwrap_or(std::slice::from_ref(&writing))) {
        let values = given
            .headers
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| Ok((name.as_str(), value.bytes()?))));
        let headers = values.collect::<Result<Vec<_>, Problem>>()?;
        let headers: Vec<_> = headers.iter().map(|(name, value)| (*name, &value[..])).collect();
        let payload =
            given.value.as_ref().ok_or_else(|| Problem::bad_request("a record needs a `value`"))?.get().as_bytes();
        let record = Produced { author: &token.grant.name, key: given.key.as_deref(), headers: &headers, payload }
            .record(&catalog, &topic, services.store.common_sealer());
        records.push(record.map_err(|error| {
            if writing.records.is_some() { RoutingError::Line(number, error.into()) } else { error }
        })?);
    }
    let mut answer = json!({"accepted": records.len(), "id": records.first().and_then(|record| record.id())});
    answer["status"] =
        json!(services.publisher.publish(&topic, records, Batch::default()).await.map_err(RoutingError::from)?.status);
    Ok((StatusCode::ACCEPTED, Json(answer)))
}
