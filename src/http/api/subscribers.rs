//! What subscribers call: pausing and testing a subscription, tickets for rooms, and queues.

use std::time::Duration;

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use utoipa_axum::routes;

use super::{Caller, Reply, Routes};
use crate::{
    auth::TICKET_LIFE,
    config::Span,
    http::{Shared, body::Parsed, rooms},
    store::StoreError,
};

const PULL_MAX: usize = 1000;
const WAIT_MAX: Duration = Duration::from_secs(25);
const LEASE: Span = Span::seconds(30);

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(test))
        .routes(routes!(ticket))
        .routes(routes!(pull))
        .routes(routes!(acknowledge))
}

/// Pause a subscription, keeping its place
#[utoipa::path(post, path = "/api/v1/subscriptions/{name}/pause", tag = "subscriptions", security(("token" = ["subscribe"])), params(("name" = String, Path)))]
async fn pause(State(api): State<Shared>, Extension(token): Caller, Path(name): Path<String>) -> Reply {
    api.governance.pause(&name, true, &token.grant).await?;
    Ok(Json(json!({"name": name, "state": "paused"})))
}

/// Resume a subscription from where it was paused
#[utoipa::path(post, path = "/api/v1/subscriptions/{name}/resume", tag = "subscriptions", security(("token" = ["subscribe"])), params(("name" = String, Path)))]
async fn resume(State(api): State<Shared>, Extension(token): Caller, Path(name): Path<String>) -> Reply {
    api.governance.pause(&name, false, &token.grant).await?;
    Ok(Json(json!({"name": name, "state": "active"})))
}

/// Send a test notification through its channels
#[utoipa::path(post, path = "/api/v1/subscriptions/{name}/test", tag = "subscriptions", security(("token" = ["subscribe"])), params(("name" = String, Path)))]
async fn test(State(api): State<Shared>, Extension(token): Caller, Path(name): Path<String>) -> Reply {
    let subscription = api.governance.own_subscription(&name, &token.grant)?;
    Ok(Json(
        json!({"name": name, "id": api.services().subscriptions.send_test(&subscription).await.ok_or(StoreError::Closed)?}),
    ))
}

/// Trade a token for a ticket to one room
///
/// `url` joins the room at the place where it is now, so nothing is missed before the connection is made.
#[utoipa::path(post, path = "/api/v1/rooms/{room}/tickets", tag = "subscriptions", security(("token" = ["subscribe"])), params(("room" = String, Path)))]
async fn ticket(State(api): State<Shared>, Extension(token): Caller, Path(room): Path<String>) -> Reply {
    rooms::check(&token, &room)?;
    let expires_at = jiff::Timestamp::now() + TICKET_LIFE;
    let (ticket, cursor) =
        (api.services().tokens.ticket(&token, &room, expires_at), api.services().rooms.cursor(&room));
    Ok(Json(
        json!({"url": format!("/rooms/{room}?ticket={ticket}&after={cursor}"), "ticket": ticket, "cursor": cursor, "expires_at": expires_at}),
    ))
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Pull {
    /// 100 by default.
    #[serde(alias = "limit")]
    max: Option<usize>,
    /// How long to wait for a first message.
    #[schema(value_type = Option<String>)]
    wait: Option<Span>,
    /// After this long a message that is not acknowledged comes again. 30s by default.
    #[schema(value_type = Option<String>)]
    lease: Option<Span>,
}

#[derive(Serialize)]
struct Message {
    receipt: String,
    notification: Box<RawValue>,
}

#[derive(Serialize)]
struct Messages {
    messages: Vec<Message>,
}

/// Lease a queue's next messages
#[utoipa::path(post, path = "/api/v1/queues/{name}/pull", tag = "subscriptions", security(("token" = ["subscribe"])), params(("name" = String, Path)), request_body = Pull)]
async fn pull(
    State(api): State<Shared>,
    Extension(token): Caller,
    Path(name): Path<String>,
    Parsed(pull): Parsed<Pull>,
) -> Reply<Messages> {
    rooms::check(&token, &name)?;
    let (count, wait) =
        (pull.max.unwrap_or(100).clamp(1, PULL_MAX), pull.wait.map_or(Duration::ZERO, Span::duration).min(WAIT_MAX));
    let pulling = api.services().deliveries.pull(&name, count, pull.lease.unwrap_or(LEASE).duration(), wait);
    let pulled = api.stopping.run_until_cancelled(pulling).await.transpose()?.unwrap_or_default();
    let message = |pulled: &crate::delivery::Pulled| {
        Some(Message {
            receipt: pulled.receipt.to_string(),
            notification: serde_json::from_slice(&pulled.notification).ok()?,
        })
    };
    Ok(Json(Messages { messages: pulled.iter().filter_map(message).collect() }))
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Acknowledgement {
    receipts: Vec<String>,
}

/// Remove messages from a queue
#[utoipa::path(post, path = "/api/v1/queues/{name}/ack", tag = "subscriptions", security(("token" = ["subscribe"])), params(("name" = String, Path)), request_body = Acknowledgement)]
async fn acknowledge(
    State(api): State<Shared>,
    Extension(token): Caller,
    Path(name): Path<String>,
    Parsed(given): Parsed<Acknowledgement>,
) -> Reply {
    rooms::check(&token, &name)?;
    let receipts = given.receipts.iter().filter_map(|receipt| receipt.parse().ok()).collect();
    Ok(Json(json!({"acknowledged": api.services().deliveries.acknowledge(&name, receipts).await?})))
}
