//! A webhook receiver that only counts. `POST /hook` answers 204, and `GET /count` tells what has come so far.

use std::{
    net::Ipv4Addr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{
    Router,
    body::Bytes,
    extract::Request,
    http::StatusCode,
    routing::{get, post},
};
use tokio::net::TcpListener;

use crate::Result;

static SIGNED: AtomicUsize = AtomicUsize::new(0);
static ORDERS: AtomicUsize = AtomicUsize::new(0);

async fn hook(request: Request) -> StatusCode {
    let signed = request.headers().contains_key("webhook-signature");
    let body: Bytes = axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap_or_default();
    if signed {
        SIGNED.fetch_add(1, Relaxed);
        ORDERS.fetch_add(memchr::memmem::find_iter(&body, b"\"orderId\"").count(), Relaxed);
    }
    StatusCode::NO_CONTENT
}

async fn count() -> String {
    format!(r#"{{"signed":{},"orders":{}}}"#, SIGNED.load(Relaxed), ORDERS.load(Relaxed))
}

pub async fn serve(port: u16) -> Result {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    Ok(axum::serve(listener, Router::new().route("/hook", post(hook)).route("/count", get(count))).await?)
}
