//! `/in/`: who is calling, and their body. The rest is `routing`'s.

use std::time::Instant;

use axum::{
    body::Body,
    http::{HeaderValue, Request, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use hyper::body::Incoming;

use super::{Api, access, body, problem::Problem};
use crate::{auth::Role, routing};

const CONSUMER_ID_BYTES_MAX: usize = 256;

/// Send an event
///
/// The body is JSON, whatever its content type says, unless that names NDJSON or CloudEvents. A route may take another
/// method. `request_reply` routes answer with the reply.
#[utoipa::path(post, path = "/in/{context}", tag = "ingress", security(("token" = ["send"])),
    params(("context" = String, Path), ("Idempotency-Key" = Option<String>, Header), ("callbackUrl" = Option<String>, Query)),
    request_body = Value, responses((status = 202, description = "Published, or synced to the outbox", body = Value)))]
pub(super) async fn handle(api: &Api, request: Request<Incoming>) -> Response {
    let started = Instant::now();
    match send(api, request).await {
        Ok(answer) => {
            api.request_seconds.record(started.elapsed());
            let mut response = Response::new(Body::from(answer.body));
            *response.status_mut() = StatusCode::from_u16(answer.status).unwrap_or(StatusCode::BAD_GATEWAY);
            response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            response
        }
        Err(problem) => {
            metrics::counter!("waybill_refusals_total", "code" => problem.code()).increment(1);
            problem.into_response()
        }
    }
}

async fn send(api: &Api, request: Request<Incoming>) -> Result<routing::Answer, Problem> {
    let (parts, incoming) = request.into_parts();
    let consumer_id = match consumer_id(api, &parts) {
        Ok(consumer_id) => consumer_id,
        Err(problem) => return Err(body::refuse(incoming, problem)),
    };
    let (services, Parts { method, uri, headers, .. }) = (api.services(), parts);
    let (body, _share) = api.bodies.read(&headers, incoming, services.config.limits.batch_size.0 as usize).await?;
    Ok(services.router.handle(routing::Request { method, uri, headers, consumer_id, body }).await?)
}

fn consumer_id(api: &Api, request: &Parts) -> Result<String, Problem> {
    let grant = &access::bearer(api, &request.headers)?.grant;
    if !matches!(grant.role, Role::Send | Role::Admin) || !grant.reaches_context(&request.uri.path()["/in".len()..]) {
        return Err(Problem::forbidden("this token may not send here"));
    }
    // A gateway that adds its header to the caller's own leaves two, and then neither can be trusted.
    let only = |name: &str| {
        let mut values = request.headers.get_all(name).iter();
        let value =
            values.next().filter(|_| values.next().is_none()).and_then(|value| str::from_utf8(value.as_bytes()).ok());
        value
            .filter(|text| !text.is_empty())
            .ok_or_else(|| Problem::unauthorized(format!("this gateway's requests need one {name} header")))
    };
    let id = match (&grant.consumer_from, &grant.consumer_claim, &api.gateway) {
        (Some(name), ..) => only(name)?.to_owned(),
        (_, Some(claim), Some(gateway)) => {
            gateway.claim(only("X-JWT-Assertion")?, claim).map_err(Problem::unauthorized)?
        }
        (_, Some(_), None) => return Err(Problem::unauthorized("this node has no key to verify X-JWT-Assertion with")),
        (None, None, _) => return Ok(grant.name.clone()),
    };
    if id.len() > CONSUMER_ID_BYTES_MAX { Err(Problem::unauthorized("the caller's id is too long")) } else { Ok(id) }
}
