//! The admin API. Its OpenAPI document is made from the handlers, and says who may call each.

mod changes;
mod exports;
mod lineage;
mod operations;
mod records;
mod resources;
mod subscribers;
mod tokens;

use std::sync::Arc;

use axum::{Extension, Json, Router, middleware};
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Shared, access, ingress, problem::Problem, rooms};
use crate::auth::Token;

type Caller = Extension<Arc<Token>>;
type Reply<T = Value> = Result<Json<T>, Problem>;
type Routes = OpenApiRouter<Shared>;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Waybill",
        description = "Each operation's `security` lists the roles that may call it, beside `admin`."
    ),
    paths(ingress::handle),
    components(schemas(Problem))
)]
struct Base;

pub(super) fn router(api: Shared) -> Router {
    let parts = [
        changes::routes(),
        exports::routes(),
        lineage::routes(),
        operations::routes(),
        records::routes(),
        resources::routes(),
        subscribers::routes(),
        tokens::routes(),
    ];
    let routes = parts
        .into_iter()
        .fold(Routes::with_openapi(Base::openapi()), Routes::merge)
        .routes(routes!(rooms::join))
        .routes(routes!(document));
    let (router, description) = routes.split_for_parts();
    let description = Arc::new(completed(json!(description)));
    let rules = middleware::from_fn_with_state(Arc::new(access::Rules::of(&description)), access::enforce);
    router.route_layer(rules).layer(Extension(description)).with_state(api)
}

/// Adds what is the same for every operation: the token, a JSON answer, and the shape of errors.
fn completed(mut document: Value) -> Value {
    document["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            operation["operationId"] = format!(
                "{method}{}",
                path.trim_start_matches("/api/v1").replace(['{', '}'], "").replace(['/', '-', '.'], "_")
            )
            .into();
            if operation["security"].is_null() {
                operation["security"] = json!([{"token": ["admin"]}]);
            }
            if operation["responses"].as_object().is_none_or(|responses| responses.is_empty()) {
                operation["responses"] =
                    json!({"200": {"description": "Done", "content": {"application/json": {"schema": {}}}}});
            }
            operation["responses"]["default"] = json!({"description": "Refused or failed", "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}});
        }
    }
    document
}

/// This document
#[utoipa::path(get, path = "/api/v1/openapi.json", tag = "operations", security(("token" = ["read:limited", "subscribe"])))]
async fn document(Extension(description): Extension<Arc<Value>>) -> Json<Arc<Value>> {
    Json(description)
}

/// Runs work that may wait for the disk or for Kafka away from the threads that serve requests.
async fn blocking<T: Send + 'static, E: Into<Problem> + Send + 'static>(
    api: Shared,
    work: impl FnOnce(&super::Api) -> Result<T, E> + Send + 'static,
) -> Result<T, Problem> {
    match tokio::task::spawn_blocking(move || work(&api)).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(Problem::new(
            axum::http::StatusCode::INTERNAL_SERVER_ERROR,
            "failed",
            "the request could not be finished",
        )),
    }
}
