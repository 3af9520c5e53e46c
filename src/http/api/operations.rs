//! Running a node: status, metrics, the outbox, dead letters, tracing and backup.

use axum::{
    Json,
    body::Body,
    extract::{Path, Query, State},
    http::header,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::json;
use tokio_util::io::ReaderStream;
use utoipa_axum::routes;

use super::{Reply, Routes, blocking};
use crate::{
    governance::{DeadSelection, Handled},
    http::{Shared, body::Parsed, problem::Problem},
    publish::EntryStatus,
};

const LIMIT_MAX: usize = 10_000;

pub(super) fn routes() -> Routes {
    let dead = Routes::new().routes(routes!(dead_letters)).routes(routes!(replay)).routes(routes!(discard));
    dead.routes(routes!(status))
        .routes(routes!(metrics))
        .routes(routes!(outbox))
        .routes(routes!(trace))
        .routes(routes!(backup))
}

/// How the node is doing, and what needs attention
#[utoipa::path(get, path = "/api/v1/status", tag = "operations", security(("token" = ["read"])))]
async fn status(State(api): State<Shared>) -> Reply {
    blocking(api, |api| Ok::<_, Problem>(api.governance.status())).await.map(Json)
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "operations", security(("token" = ["read"])), responses((status = 200, description = "The text format", content_type = "text/plain")))]
async fn metrics(State(api): State<Shared>) -> Result<Response, Problem> {
    let text = blocking(api, |api| {
        api.governance.status();
        Ok::<_, Problem>(api.metrics.render())
    });
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text.await?).into_response())
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct OutboxQuery {
    topic: Option<String>,
    /// `NOT_PROCESSING`, `RETRYING`, `DELETE` or `DEAD`.
    #[param(value_type = Option<String>)]
    status: Option<EntryStatus>,
    limit: Option<usize>,
}

/// The outbox's entries, without their content
#[utoipa::path(get, path = "/api/v1/outbox", tag = "operations", security(("token" = ["read"])), params(OutboxQuery))]
async fn outbox(State(api): State<Shared>, Query(query): Query<OutboxQuery>) -> Reply {
    let listing = blocking(api, move |api| {
        let publisher = &api.services().publisher;
        let entries =
            publisher.entries(query.topic.as_deref(), query.status, query.limit.unwrap_or(100).min(LIMIT_MAX));
        entries.map(|entries| json!({"entries": entries, "topics": publisher.backlogs()}))
    });
    listing.await.map(Json)
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct DeadQuery {
    /// The `number` of the last one seen.
    after: Option<u64>,
    limit: Option<usize>,
}

/// Dead letters, oldest first, without their content
#[utoipa::path(get, path = "/api/v1/dead-letters", tag = "operations", security(("token" = ["read"])), params(DeadQuery))]
async fn dead_letters(State(api): State<Shared>, Query(query): Query<DeadQuery>) -> Reply {
    blocking(api, move |api| {
        api.governance.dead_letters(query.after.unwrap_or(0), query.limit.unwrap_or(100).min(LIMIT_MAX))
    })
    .await
    .map(Json)
}

/// Send dead letters again
#[utoipa::path(post, path = "/api/v1/dead-letters/replay", tag = "operations", request_body = DeadSelection)]
async fn replay(State(api): State<Shared>, Parsed(selection): Parsed<DeadSelection>) -> Reply<Handled> {
    Ok(Json(api.governance.handle_dead_letters(selection, true).await?))
}

/// Delete dead letters for good
#[utoipa::path(post, path = "/api/v1/dead-letters/discard", tag = "operations", request_body = DeadSelection)]
async fn discard(State(api): State<Shared>, Parsed(selection): Parsed<DeadSelection>) -> Reply<Handled> {
    Ok(Json(api.governance.handle_dead_letters(selection, false).await?))
}

/// Where a stored event or delivery stands
#[utoipa::path(get, path = "/api/v1/events/{id}", tag = "operations", security(("token" = ["read"])), params(("id" = String, Path)))]
async fn trace(State(api): State<Shared>, Path(id): Path<String>) -> Reply {
    let missing = Problem::not_found(format!(
        "stored event or delivery `{id}`; one that went straight to Kafka leaves no trace here"
    ));
    blocking(api, move |api| api.governance.trace(&id)).await?.map(Json).ok_or(missing)
}

/// The store as one file, sealed, without its key
#[utoipa::path(get, path = "/api/v1/backup", tag = "operations", responses((status = 200, description = "The backup", content_type = "application/octet-stream")))]
async fn backup(State(api): State<Shared>) -> Result<Response, Problem> {
    let file = blocking(api, |api| api.services().store.back_up(&api.services().config.data_dir)).await?;
    let length = file.metadata().map_or(0, |metadata| metadata.len()).to_string();
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 20));
    Ok(([(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_LENGTH, &length)], body).into_response())
}
