//! Lineage: the questions, samples, and the check.

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use serde::Deserialize;
use serde_json::json;
use utoipa_axum::routes;

use super::{Caller, Reply, Routes, blocking};
use crate::{
    config::OneOrMany,
    governance::LineageReport,
    http::{Shared, body::Parsed, problem::Problem},
    lineage::{Impact, Sample, export::Drawing},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(impact))
        .routes(routes!(fields))
        .routes(routes!(graph))
        .routes(routes!(samples))
        .routes(routes!(check))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Question {
    field: Option<String>,
    topic: Option<String>,
}

/// Who reads a field or a topic, through every hop
#[utoipa::path(get, path = "/api/v1/lineage/impact", tag = "lineage", security(("token" = ["read"])), params(Question))]
async fn impact(State(api): State<Shared>, Query(question): Query<Question>) -> Reply<Impact> {
    let (catalog, lineage) = (api.governance.catalog(), &api.services().lineage);
    let answer = || lineage.impact(&catalog, question.field.as_deref(), question.topic.as_deref());
    // Handing over to another thread would cost more than a small question does.
    let is_small = question.topic.as_ref().is_some_and(|topic| catalog.has_few_users(topic));
    Ok(Json(if is_small { answer() } else { tokio::task::block_in_place(answer) }?))
}

/// What a consumer reads, and who else does
#[utoipa::path(get, path = "/api/v1/lineage/fields/{consumer}", tag = "lineage", security(("token" = ["read"])), params(("consumer" = String, Path)))]
async fn fields(State(api): State<Shared>, Path(consumer): Path<String>) -> Reply {
    let answer = blocking(api, move |api| {
        let fields = api.services().lineage.read(&api.governance.catalog(), |graph| graph.fields_of(&consumer));
        fields.map(|fields| json!({"consumer": consumer, "fields": fields}))
    });
    answer.await.map(Json)
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct View {
    /// Only topics whose names hold this text, and those downstream of them.
    q: Option<String>,
    /// How many topics.
    limit: Option<usize>,
}

/// Topics with their fields, and every edge that leaves them
#[utoipa::path(get, path = "/api/v1/lineage/graph", tag = "lineage", security(("token" = ["read"])), params(View))]
async fn graph(State(api): State<Shared>, Query(view): Query<View>) -> Reply<Drawing> {
    let draw = move |graph: crate::lineage::Graph<'_>| {
        graph.draw(&view.q.unwrap_or_default(), view.limit.unwrap_or(usize::MAX))
    };
    blocking(api, |api| Ok::<_, Problem>(api.services().lineage.read(&api.governance.catalog(), draw))).await.map(Json)
}

/// Report the fields that a consumer has read
///
/// One sample, or a list of them.
#[utoipa::path(post, path = "/api/v1/lineage/samples", tag = "lineage", security(("token" = ["subscribe"])), request_body = Sample)]
async fn samples(
    State(api): State<Shared>,
    Extension(token): Caller,
    Parsed(samples): Parsed<OneOrMany<Sample>>,
) -> Reply {
    api.governance.record_samples(&samples, &token.grant).await?;
    Ok(Json(json!({"accepted": samples.len()})))
}

/// Run the weekly check now
#[utoipa::path(post, path = "/api/v1/lineage/check", tag = "lineage")]
async fn check(State(api): State<Shared>) -> Reply<LineageReport> {
    Ok(Json(api.governance.check_lineage().await?))
}
