//! Topics, routes, subscriptions, consumers and events: the same five calls for each.

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use utoipa_axum::routes;

use super::{Caller, Reply, Routes, blocking, changes::Options};
use crate::{
    catalog::{Kind, ResourceId},
    governance::{Listing, Plan, Proposal, load::Draft},
    http::{Shared, body::Text, problem::Problem},
};

/// `$who` is the one role beside `admin` that may change this kind; for most, that is `admin` again.
macro_rules! resource {
    ($module:ident, $kind:expr, $list:literal, $one:literal, $history:literal, $who:literal) => {
        mod $module {
            use super::*;

            pub fn routes() -> Routes {
                Routes::new().routes(routes!(list)).routes(routes!(show, put, delete)).routes(routes!(history))
            }

            /// List them, by name
            #[utoipa::path(get, path = $list, tag = "catalog", security(("token" = ["read:limited", $who])), params(Listing))]
            async fn list(State(api): State<Shared>, Extension(token): Caller, Query(listing): Query<Listing>) -> Reply {
                blocking(api, move |api| Ok::<_, Problem>(api.governance.list($kind, &listing, &token.grant))).await.map(Json)
            }

            /// Show one, with its status
            #[utoipa::path(get, path = $one, tag = "catalog", security(("token" = ["read:limited", $who])), params(("name" = String, Path)))]
            async fn show(State(api): State<Shared>, Extension(token): Caller, Path(name): Path<String>) -> Reply {
                Ok(Json(api.governance.show(&ResourceId::new($kind, &name), &token.grant).await?))
            }

            /// Create or replace one
            #[utoipa::path(put, path = $one, tag = "catalog", security(("token" = [$who])), params(("name" = String, Path), Options), request_body = Value)]
            async fn put(State(api): State<Shared>, Extension(token): Caller, Path(name): Path<String>, Query(options): Query<Options>, Text(text, _share): Text) -> Reply<Plan> {
                let draft = Draft::from_one(&ResourceId::new($kind, &name), &text);
                Ok(Json(api.governance.change(options.proposal(draft, &token)?, options.dry_run).await?))
            }

            /// Delete one
            #[utoipa::path(delete, path = $one, tag = "catalog", security(("token" = [$who])), params(("name" = String, Path), Options))]
            async fn delete(State(api): State<Shared>, Extension(token): Caller, Path(name): Path<String>, Query(options): Query<Options>) -> Reply<Plan> {
                let proposal = Proposal { removals: vec![ResourceId::new($kind, &name)], ..options.proposal(Draft::default(), &token)? };
                Ok(Json(api.governance.change(proposal, options.dry_run).await?))
            }

            /// Its versions, newest first
            #[utoipa::path(get, path = $history, tag = "catalog", security(("token" = ["read:limited", $who])), params(("name" = String, Path)))]
            async fn history(State(api): State<Shared>, Extension(token): Caller, Path(name): Path<String>) -> Reply {
                blocking(api, move |api| api.governance.history(&ResourceId::new($kind, &name), &token.grant)).await.map(Json)
            }
        }
    };
}

resource!(topics, Kind::Topic, "/api/v1/topics", "/api/v1/topics/{name}", "/api/v1/topics/{name}/history", "admin");
resource!(routing, Kind::Route, "/api/v1/routes", "/api/v1/routes/{name}", "/api/v1/routes/{name}/history", "admin");
resource!(
    events,
    Kind::Event,
    "/api/v1/event-types",
    "/api/v1/event-types/{name}",
    "/api/v1/event-types/{name}/history",
    "admin"
);
resource!(
    subscriptions,
    Kind::Subscription,
    "/api/v1/subscriptions",
    "/api/v1/subscriptions/{name}",
    "/api/v1/subscriptions/{name}/history",
    "subscribe"
);
resource!(
    consumers,
    Kind::Consumer,
    "/api/v1/consumers",
    "/api/v1/consumers/{name}",
    "/api/v1/consumers/{name}/history",
    "subscribe"
);

pub(super) fn routes() -> Routes {
    topics::routes()
        .merge(routing::routes())
        .merge(events::routes())
        .merge(subscriptions::routes())
        .merge(consumers::routes())
}
