//! Transport only: ingress, the admin API, rooms, the page, and errors as statuses.

mod access;
mod api;
mod body;
mod ingress;
mod page;
mod problem;
mod rooms;
mod server;

use std::sync::Arc;

use axum::{
    body::Body,
    http::{HeaderValue, Request, StatusCode},
    response::{IntoResponse, Response},
};
use hyper::body::Incoming;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

pub use server::{Server, ServerError};

use crate::{
    auth::Gateway,
    governance::{Governance, Services},
};
use problem::Problem;

pub struct Api {
    governance: Arc<Governance>,
    gateway: Option<Gateway>,
    metrics: PrometheusHandle,
    request_seconds: metrics::Histogram,
    bodies: body::Bodies,
    /// Ends the streams that would otherwise never end.
    stopping: CancellationToken,
}

type Shared = Arc<Api>;

impl Api {
    pub fn new(governance: Arc<Governance>, gateway: Option<Gateway>, metrics: PrometheusHandle) -> Self {
        let bodies = body::Bodies::new(&governance.services.config.limits);
        Self {
            governance,
            gateway,
            metrics,
            bodies,
            request_seconds: metrics::histogram!("waybill_request_seconds"),
            stopping: CancellationToken::new(),
        }
    }

    fn services(&self) -> &Services {
        &self.governance.services
    }
}

#[derive(Clone)]
struct Site {
    api: Shared,
    routes: axum::Router,
}

impl Site {
    fn new(api: Api) -> Self {
        let api = Arc::new(api);
        Self { routes: api::router(api.clone()), api }
    }

    /// Ingress skips the router: it has one handler, and is nearly all of the traffic.
    async fn answer(&self, request: Request<Incoming>) -> Response {
        let (api, path) = (&self.api, request.uri().path());
        if path.strip_prefix("/in").is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
            return ingress::handle(api, request).await;
        }
        match path {
            "/healthz" => "ok\n".into_response(),
            "/readyz" if api.services().store.is_open() && !api.stopping.is_cancelled() => "ready\n".into_response(),
            "/readyz" => Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "not_ready",
                "Waybill is stopping, or its data file is closed",
            )
            .into_response(),
            _ if page::serves(path) => page::file(&request),
            _ => Box::pin(self.route(request.map(Body::new))).await,
        }
    }

    async fn route(&self, mut request: Request<Body>) -> Response {
        let mut response = match access::caller(&self.api, &request) {
            Ok(token) => {
                request.extensions_mut().insert(token);
                let Ok(response) = self.routes.clone().oneshot(request).await;
                problem::uniform(response).await
            }
            Err(problem) => problem.into_response(),
        };
        response.headers_mut().insert("cache-control", HeaderValue::from_static("no-store"));
        response.headers_mut().insert("x-content-type-options", HeaderValue::from_static("nosniff"));
        response
    }
}
