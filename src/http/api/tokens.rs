//! Tokens.

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use serde_json::json;
use utoipa_axum::routes;

use super::{Caller, Reply, Routes};
use crate::{
    auth::{ADMIN, Grant, Token},
    http::{Shared, body::Parsed},
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list, create)).routes(routes!(revoke)).routes(routes!(who_am_i))
}

/// List tokens
#[utoipa::path(get, path = "/api/v1/tokens", tag = "tokens")]
async fn list(State(api): State<Shared>) -> Reply {
    let shown = |token: &Token| {
        let mut shown = json!(token.grant);
        shown["created_at"] = json!((token.grant.name != ADMIN).then_some(token.created_at));
        shown
    };
    Ok(Json(json!({"tokens": api.services().tokens.all().iter().map(|token| shown(token)).collect::<Vec<_>>()})))
}

/// Make a token, whose text is shown only now
#[utoipa::path(post, path = "/api/v1/tokens", tag = "tokens", request_body = Grant)]
async fn create(State(api): State<Shared>, Extension(token): Caller, Parsed(grant): Parsed<Grant>) -> Reply {
    let mut shown = json!(grant);
    shown["token"] = api.governance.create_token(grant, &token.grant.name).await?.into();
    Ok(Json(shown))
}

/// Revoke a token
#[utoipa::path(delete, path = "/api/v1/tokens/{name}", tag = "tokens", params(("name" = String, Path)))]
async fn revoke(State(api): State<Shared>, Extension(token): Caller, Path(name): Path<String>) -> Reply {
    api.governance.revoke_token(&name, &token.grant.name).await?;
    Ok(Json(json!({"revoked": name})))
}

/// The caller's own name, role and limits
#[utoipa::path(get, path = "/api/v1/whoami", tag = "tokens", security(("token" = ["read:limited", "subscribe"])))]
async fn who_am_i(Extension(token): Caller) -> Json<Grant> {
    Json(token.grant.clone())
}
