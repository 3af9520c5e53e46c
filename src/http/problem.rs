//! Every error as `application/problem+json`, with a stable `code`. No conversion from an error has a wildcard arm.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    broker::BrokerError,
    catalog::Refusal,
    event::json::JsonError,
    governance::{self, GovernanceError},
    lineage::LineageError,
    publish::PublishError,
    routing::RoutingError,
    store::StoreError,
};

const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Serialize, utoipa::ToSchema)]
pub(super) struct Problem {
    status: u16,
    /// Stable, for programs.
    code: &'static str,
    title: &'static str,
    detail: String,
    /// `field` and `line` on ingress, and the plan's members for a refused change.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    more: Map<String, Value>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl ToString) -> Self {
        Self {
            status: status.as_u16(),
            code,
            title: status.canonical_reason().unwrap_or_default(),
            detail: detail.to_string(),
            more: Map::new(),
        }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", detail)
    }

    pub fn unauthorized(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
    }

    pub fn forbidden(detail: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", detail)
    }

    pub fn not_found(what: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", format!("there is no {what}"))
    }

    pub fn code(&self) -> &'static str {
        self.code
    }

    fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.more.insert(name.into(), json!(value));
        self
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], json!(self).to_string()).into_response();
        let allowed = self.more.get("allow").and_then(|methods| HeaderValue::from_str(methods.as_str()?).ok());
        response.headers_mut().extend(match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, HeaderValue::from_static("5"))),
            _ => allowed.map(|methods| (header::ALLOW, methods)),
        });
        response
    }
}

/// Gives the router's own refusals the same shape as the rest.
pub(super) async fn uniform(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error() || response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == MEDIA_TYPE)
    {
        return response;
    }
    let allowed = response.headers().get(header::ALLOW).and_then(|methods| methods.to_str().ok()).map(String::from);
    let text = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
    match (status, allowed) {
        (StatusCode::NOT_FOUND, _) => Problem::not_found("such path"),
        (_, Some(allowed)) => {
            Problem::new(status, "method_not_allowed", "this path does not take this method").with("allow", allowed)
        }
        _ => Problem::bad_request(String::from_utf8_lossy(&text)),
    }
    .into_response()
}

impl From<RoutingError> for Problem {
    fn from(error: RoutingError) -> Self {
        let detail = error.to_string();
        let new = |status, code| Self::new(status, code, &detail);
        match error {
            RoutingError::NoContext => new(StatusCode::NOT_FOUND, "no_such_context"),
            RoutingError::Method(methods) => new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed")
                .with("allow", methods.iter().map(|method| method.as_str()).collect::<Vec<_>>().join(", ")),
            RoutingError::NoRoute => new(StatusCode::UNPROCESSABLE_ENTITY, "no_route"),
            RoutingError::Json(JsonError::Malformed(_)) => new(StatusCode::BAD_REQUEST, "bad_json"),
            RoutingError::Json(JsonError::TooDeep(_)) => new(StatusCode::BAD_REQUEST, "too_deep"),
            RoutingError::CloudEvent(_) => new(StatusCode::BAD_REQUEST, "bad_cloudevent"),
            RoutingError::Header(..) => new(StatusCode::BAD_REQUEST, "bad_header"),
            RoutingError::Refused(Refusal::Contract { field, .. }) => {
                new(StatusCode::UNPROCESSABLE_ENTITY, "contract_broken").with("field", field)
            }
            RoutingError::Refused(Refusal::NoKey(field)) => {
                new(StatusCode::UNPROCESSABLE_ENTITY, "no_key").with("field", field)
            }
            RoutingError::Refused(Refusal::NoPartition) => new(StatusCode::UNPROCESSABLE_ENTITY, "no_place"),
            RoutingError::Refused(Refusal::TooLarge(_)) | RoutingError::BatchTooLong => {
                new(StatusCode::PAYLOAD_TOO_LARGE, "too_large")
            }
            RoutingError::Callback => new(StatusCode::UNPROCESSABLE_ENTITY, "callback_not_allowed"),
            RoutingError::AnswerInBatch => new(StatusCode::UNPROCESSABLE_ENTITY, "answer_in_batch"),
            RoutingError::KeyReused => new(StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused"),
            RoutingError::Publish(PublishError::Full) => new(StatusCode::SERVICE_UNAVAILABLE, "full"),
            RoutingError::Publish(PublishError::Unavailable) => new(StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            RoutingError::Publish(PublishError::Unknown) => new(StatusCode::SERVICE_UNAVAILABLE, "outcome_unknown"),
            RoutingError::Timeout => new(StatusCode::GATEWAY_TIMEOUT, "no_reply"),
            RoutingError::Line(line, error) => Self { detail: detail.clone(), ..Self::from(*error) }.with("line", line),
        }
    }
}

impl From<GovernanceError> for Problem {
    fn from(error: GovernanceError) -> Self {
        let detail = error.to_string();
        let new = |status, code| Self::new(status, code, &detail);
        match error {
            GovernanceError::Refused(refusal, plan) => {
                let problem = match refusal {
                    governance::Refusal::Forbidden => new(StatusCode::FORBIDDEN, "forbidden"),
                    governance::Refusal::FileOwned => new(StatusCode::CONFLICT, "file_owned"),
                    governance::Refusal::Invalid => new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_catalog"),
                    governance::Refusal::NeedsAllow => new(StatusCode::CONFLICT, "needs_allow"),
                };
                Self { more: serde_json::from_value(json!(plan)).unwrap_or_default(), ..problem }
            }
            GovernanceError::NotFound(_) => new(StatusCode::NOT_FOUND, "not_found"),
            GovernanceError::Invalid(_) => new(StatusCode::UNPROCESSABLE_ENTITY, "invalid"),
            GovernanceError::Exists(_) => new(StatusCode::CONFLICT, "exists"),
            GovernanceError::Lost => new(StatusCode::CONFLICT, "changed_meanwhile"),
            GovernanceError::CutOff(_) => new(StatusCode::SERVICE_UNAVAILABLE, "cut_off"),
            GovernanceError::Store(error) => error.into(),
            GovernanceError::Broker(error) => error.into(),
        }
    }
}

impl From<LineageError> for Problem {
    fn from(error: LineageError) -> Self {
        match error {
            LineageError::NoQuestion | LineageError::Path(_) => Self::bad_request(error),
            LineageError::NoTopic(..) | LineageError::NoConsumer(..) => {
                Self::new(StatusCode::NOT_FOUND, "not_found", error)
            }
            LineageError::TooMany(_) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", error),
        }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_failed", error)
    }
}

impl From<BrokerError> for Problem {
    fn from(error: BrokerError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", error)
    }
}
