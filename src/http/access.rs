//! Who may call what. Each handler lists its roles once, in its OpenAPI description, and that list is what is enforced.
//!
//! An admin may call everything. `read` means a token that is not limited to topics; `read:limited` admits those too.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{HeaderMap, Method, header},
    middleware::Next,
    response::Response,
};

use super::{Api, problem::Problem};
use crate::auth::{Role, Token};

/// The roles of each operation, by method and path.
pub(super) struct Rules(HashMap<(String, String), Vec<String>>);

impl Rules {
    pub fn of(document: &serde_json::Value) -> Self {
        let members = |value: &serde_json::Value| value.as_object().cloned().unwrap_or_default();
        let operations = members(&document["paths"]).into_iter().flat_map(|(path, item)| {
            let roles = |operation: serde_json::Value| {
                serde_json::from_value(operation["security"][0]["token"].clone()).unwrap_or_default()
            };
            members(&item)
                .into_iter()
                .map(move |(method, operation)| ((method.to_uppercase(), path.clone()), roles(operation)))
        });
        Self(operations.collect())
    }
}

pub(super) fn bearer(api: &Api, headers: &HeaderMap) -> Result<Arc<Token>, Problem> {
    let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let (_, text) = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .ok_or_else(|| Problem::unauthorized("send a token as `Authorization: Bearer TOKEN`"))?;
    api.services()
        .tokens
        .verify(text.trim())
        .ok_or_else(|| Problem::unauthorized("the token is not known, or was revoked"))
}

/// The caller of anything but ingress. A `send` token learns nothing here, not even which paths exist.
pub(super) fn caller(api: &Api, request: &Request) -> Result<Arc<Token>, Problem> {
    let room =
        request.uri().path().strip_prefix("/rooms/").filter(|_| !request.headers().contains_key(header::AUTHORIZATION));
    let query = request.uri().query().unwrap_or_default();
    let token = match room
        .and_then(|room| Some((room, form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "ticket")?.1)))
    {
        Some((room, ticket)) => api
            .services()
            .tokens
            .verify_ticket(&ticket, room)
            .ok_or_else(|| Problem::unauthorized("the ticket is not for this room, or has expired"))?,
        None => bearer(api, request.headers())?,
    };
    if token.grant.role == Role::Send { Err(Problem::forbidden("a send token may only call /in/")) } else { Ok(token) }
}

pub(super) async fn enforce(
    State(rules): State<Arc<Rules>>,
    path: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let grant = &request.extensions().get::<Arc<Token>>().ok_or_else(|| Problem::unauthorized("send a token"))?.grant;
    let method = if request.method() == Method::HEAD { "GET" } else { request.method().as_str() };
    let is_listed = |role: &String| match (role.as_str(), grant.role) {
        ("subscribe", Role::Subscribe) | ("read:limited", Role::Read) => true,
        ("read", Role::Read) => !grant.is_limited(),
        _ => false,
    };
    if grant.role == Role::Admin
        || rules.0.get(&(method.into(), path.as_str().into())).is_some_and(|roles| roles.iter().any(is_listed))
    {
        return Ok(next.run(request).await);
    }
    Err(Problem::forbidden(format!(
        "a {}{} token may not do this",
        if grant.is_limited() { "limited " } else { "" },
        grant.role
    )))
}
