//! Changing the catalog as a whole.

use std::collections::BTreeSet;

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
    http::{HeaderMap, header},
};
use serde::{Deserialize, de::IntoDeserializer};
use serde_json::json;
use utoipa_axum::routes;

use super::{Caller, Reply, Routes, blocking};
use crate::{
    auth::{Role, Token},
    catalog::spec::Allow,
    governance::{Plan, Proposal, Sample, load::Draft},
    http::{
        Shared,
        body::{Parsed, Text},
        problem::Problem,
    },
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(apply))
        .routes(routes!(reload))
        .routes(routes!(reload_at_root))
        .routes(routes!(revisions))
        .routes(routes!(roll_back))
        .routes(routes!(explain))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    /// Only plan.
    #[serde(default)]
    pub dry_run: bool,
    /// Any of `breaking`, `repartition` and `backlog`, with commas.
    allow: Option<String>,
}

impl Options {
    fn allow(&self) -> Result<BTreeSet<Allow>, Problem> {
        let words = self.allow.iter().flat_map(|words| words.split(',')).filter(|word| !word.is_empty());
        words
            .map(|word| {
                Allow::deserialize(word.into_deserializer())
                    .map_err(|error: serde::de::value::Error| Problem::bad_request(format!("`allow`: {error}")))
            })
            .collect()
    }

    pub fn proposal(&self, draft: Draft, token: &Token) -> Result<Proposal, Problem> {
        let application = (token.grant.role == Role::Subscribe).then(|| token.grant.clone());
        Ok(Proposal { allow: self.allow()?, application, ..Proposal::new(draft, &token.grant.name) })
    }
}

/// Apply a catalog
///
/// YAML or JSON. It is all or nothing, and deletes nothing. An application may apply its own subscriptions and consumers.
#[utoipa::path(post, path = "/api/v1/apply", tag = "catalog", security(("token" = ["subscribe"])), params(Options), request_body = Value)]
async fn apply(
    State(api): State<Shared>,
    Extension(token): Caller,
    Query(options): Query<Options>,
    headers: HeaderMap,
    Text(text, _share): Text,
) -> Reply<Plan> {
    let is_json =
        headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    let draft = if text.len() < 1 << 16 {
        Draft::from_text(text, is_json)
    } else {
        tokio::task::block_in_place(|| Draft::from_text(text, is_json))
    };
    Ok(Json(api.governance.change(options.proposal(draft, &token)?, options.dry_run).await?))
}

/// Apply the files that the settings name
#[utoipa::path(post, path = "/api/v1/reload", tag = "catalog", params(Options))]
async fn reload(State(api): State<Shared>, Extension(token): Caller, Query(options): Query<Options>) -> Reply<Plan> {
    Ok(Json(api.governance.reload(&token.grant.name, options.allow()?, options.dry_run).await?))
}

/// The same as `/api/v1/reload`
#[utoipa::path(post, path = "/reload", tag = "catalog", params(Options))]
async fn reload_at_root(api: State<Shared>, caller: Caller, options: Query<Options>) -> Reply<Plan> {
    reload(api, caller, options).await
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Newest {
    limit: Option<u64>,
}

/// The newest revisions, newest first
#[utoipa::path(get, path = "/api/v1/revisions", tag = "catalog", security(("token" = ["read"])), params(Newest))]
async fn revisions(State(api): State<Shared>, Query(newest): Query<Newest>) -> Reply {
    let revisions =
        blocking(api, move |api| api.governance.ledger.revisions(newest.limit.unwrap_or(20).min(1000))).await?;
    Ok(Json(json!({"revisions": revisions.iter().rev().collect::<Vec<_>>()})))
}

/// Make the catalog what a revision left it
#[utoipa::path(post, path = "/api/v1/revisions/{revision}/rollback", tag = "catalog", params(("revision" = u64, Path), Options))]
async fn roll_back(
    State(api): State<Shared>,
    Extension(token): Caller,
    Path(revision): Path<u64>,
    Query(options): Query<Options>,
) -> Reply<Plan> {
    Ok(Json(api.governance.roll_back(revision, &token.grant.name, options.allow()?, options.dry_run).await?))
}

/// Which route and filters a sample matches, and why the others do not
#[utoipa::path(post, path = "/api/v1/explain", tag = "catalog", security(("token" = ["read:limited", "subscribe"])), request_body = Sample)]
async fn explain(State(api): State<Shared>, Extension(token): Caller, Parsed(sample): Parsed<Sample>) -> Reply {
    blocking(api, move |api| api.governance.explain(&sample, &token.grant)).await.map(Json)
}
