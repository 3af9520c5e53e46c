use std::{
    future::pending,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::{Body, to_bytes},
    http::{HeaderMap, Request, Response},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{net::TcpListener, runtime::Runtime};

use super::{eventually, free_ports};

/// A request that a [`Receiver`] got.
#[derive(Clone, Debug)]
pub struct Received {
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    pub text: String,
    /// Null when the text is not JSON.
    pub json: Value,
    pub at: Instant,
    /// The status that it was answered with, unless it was left hanging.
    pub status: Option<u16>,
}

impl Received {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} in {self:#?}")).to_str().unwrap()
    }
}

pub enum Reply {
    Status(u16),
    /// A status, headers and a body.
    Full(u16, Vec<(&'static str, String)>, String),
    /// Keeps the connection open, and never answers.
    Hang,
}

type Script = Box<dyn FnMut(&Received) -> Reply + Send>;

/// An HTTP server on loopback that keeps what it gets and answers by a script. It keeps its port while it is down.
pub struct Receiver {
    /// Without a trailing slash.
    pub url: String,
    port: u16,
    state: Arc<Mutex<(Script, Vec<Received>)>>,
    runtime: Option<Runtime>,
}

impl Receiver {
    /// Answers 200 to everything.
    pub fn started() -> Self {
        Self::answering(|_| Reply::Status(200))
    }

    pub fn answering(script: impl FnMut(&Received) -> Reply + Send + 'static) -> Self {
        let (port, state) = (free_ports(1), Arc::new(Mutex::new((Box::new(script) as Script, Vec::new()))));
        let mut receiver = Self { url: format!("http://127.0.0.1:{port}"), port, state, runtime: None };
        receiver.start();
        receiver
    }

    /// Replaces the script.
    pub fn answer(&self, script: impl FnMut(&Received) -> Reply + Send + 'static) {
        self.state.lock().0 = Box::new(script);
    }

    pub fn start(&mut self) {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (listener, state) =
            (runtime.block_on(TcpListener::bind(("127.0.0.1", self.port))).unwrap(), self.state.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let state = state.clone();
                let service = service_fn(move |request| serve(state.clone(), request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        self.runtime = Some(runtime);
    }

    /// Closes every connection, and refuses new ones.
    pub fn stop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(Duration::from_secs(60));
        }
    }

    /// Everything so far, in order of arrival.
    pub fn requests(&self) -> Vec<Received> {
        self.state.lock().1.clone()
    }

    /// Those that were answered with a success.
    pub fn accepted(&self) -> Vec<Received> {
        self.requests().into_iter().filter(|request| matches!(request.status, Some(200..300))).collect()
    }

    /// Waits until at least `count` were accepted, and gives all that were.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Received> {
        eventually(&format!("{count} requests"), || Some(self.accepted()).filter(|all| all.len() >= count))
    }
}

async fn serve(
    state: Arc<Mutex<(Script, Vec<Received>)>>,
    request: Request<Incoming>,
) -> Result<Response<Body>, axum::Error> {
    let (parts, body) = request.into_parts();
    let text = String::from_utf8_lossy(&to_bytes(Body::new(body), 64 << 20).await?).into_owned();
    let (path, json) = (parts.uri.to_string(), serde_json::from_str(&text).unwrap_or_default());
    let received = Received { path, headers: parts.headers, text, json, at: Instant::now(), status: None };
    let reply = {
        let (script, requests) = &mut *state.lock();
        let reply = match script(&received) {
            Reply::Status(status) => Some((status, Vec::new(), String::new())),
            Reply::Full(status, headers, body) => Some((status, headers, body)),
            Reply::Hang => None,
        };
        requests.push(Received { status: reply.as_ref().map(|(status, ..)| *status), ..received });
        reply
    };
    let Some((status, headers, body)) = reply else { return pending().await };
    let response = Response::builder().status(status);
    Ok(headers.into_iter().fold(response, |all, (name, value)| all.header(name, value)).body(body.into()).unwrap())
}

/// HMAC-SHA256, by another library than the one that Waybill signs with.
pub fn hex_hmac(secret: &str, text: &str) -> String {
    let key = openssl::pkey::PKey::hmac(secret.as_bytes()).unwrap();
    let mut signer = openssl::sign::Signer::new(openssl::hash::MessageDigest::sha256(), &key).unwrap();
    hex::encode(signer.sign_oneshot_to_vec(text.as_bytes()).unwrap())
}
