//! The console's static files, from `assets/`.

use axum::{
    http::{Request, StatusCode, header},
    response::{IntoResponse, Response},
};

use super::problem::Problem;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

#[derive(rust_embed::Embed)]
#[folder = "assets/"]
struct Assets;

pub(super) fn serves(path: &str) -> bool {
    path == "/" || path.starts_with("/assets/")
}

pub(super) fn file<B>(request: &Request<B>) -> Response {
    let Some(file) = Assets::get(request.uri().path().strip_prefix("/assets/").unwrap_or("index.html")) else {
        return Problem::not_found("such file").into_response();
    };
    let tag = format!("\"{}\"", hex::encode(&file.metadata.sha256_hash()[..12]));
    let headers = [
        (header::CONTENT_TYPE, file.metadata.mimetype()),
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, &tag),
    ];
    match request.headers().get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        true => (StatusCode::NOT_MODIFIED, headers).into_response(),
        false => (headers, file.data).into_response(),
    }
}
