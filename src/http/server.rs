//! Connections: accepting, TLS, their limits, and a graceful end.

use std::{
    convert::Infallible,
    future::{pending, poll_fn},
    io,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::{Arc, OnceLock},
    task::{Context, Poll},
    time::Duration,
};

use axum::http::{HeaderName, HeaderValue, Request, response::Parts};
use futures_util::FutureExt;
use hyper::{body::Incoming, server::conn::http1};
use hyper_util::rt::{TokioIo, TokioTimer};
use openssl::pkey::PKey;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_native_tls::{TlsAcceptor, TlsStream, native_tls};
use tokio_util::{either::Either, task::TaskTracker};
use tower::{Layer, ServiceExt};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use super::{Api, Site, rooms};
use crate::config::{self, Config, TextError, read_text};

const BUFFER_BYTES_MAX: usize = 64 << 10;
/// Anyone can make each connection hold this much, with no token.
const HEAD_BYTES_MAX: usize = 16 << 10;
const STOP_TIME: Duration = Duration::from_secs(15);
const BUSY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-type: application/problem+json\r\n\r\n\
    {\"status\":503,\"code\":\"busy\",\"title\":\"Service Unavailable\",\"detail\":\"too many connections\"}";

pub(super) type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("setting `tls`: {0}")]
    TlsFile(#[from] TextError),
    #[error("setting `tls`: `cert` and `key` must be a PEM certificate and its unencrypted key ({0})")]
    Tls(String),
    #[error("setting `cors_origins`: `{0}` is not an origin; write it like https://app.example")]
    Origin(String),
}

pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    cors: Option<CorsLayer>,
    limits: config::Limits,
}

struct Serving {
    site: Site,
    tls: Option<TlsAcceptor>,
    cors: Option<CorsLayer>,
    request_time: Duration,
    outbound: Handle,
}

impl Server {
    pub fn bind(config: &Config) -> Result<Self, ServerError> {
        let (tls, cors) = (config.tls.as_ref().map(acceptor).transpose()?, cors(&config.cors_origins)?);
        let listen = || {
            let socket = if config.listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(config.listen)?;
            socket.listen(4096)
        };
        Ok(Self {
            listener: listen().map_err(|error| ServerError::Listen(config.listen, error))?,
            tls,
            cors,
            limits: config.limits.clone(),
        })
    }

    pub fn url(&self) -> String {
        let address = self.listener.local_addr().map(|address| address.to_string()).unwrap_or_default();
        format!("{}://{address}", if self.tls.is_some() { "https" } else { "http" })
    }

    /// Serves until `stop` is ready, and then lets the requests that are under way finish. Rooms' listeners move to `outbound`.
    pub async fn run(self, api: Api, outbound: Handle, stop: impl Future<Output = ()>) {
        let (seats, connections) =
            (Arc::new(Semaphore::new(self.limits.connections.min(Semaphore::MAX_PERMITS))), TaskTracker::new());
        let serving = Arc::new(Serving {
            site: Site::new(api),
            tls: self.tls,
            cors: self.cors,
            request_time: self.limits.request_time.duration(),
            outbound,
        });
        let mut stop = pin!(stop);
        loop {
            let accepted = tokio::select! {
                accepted = self.listener.accept() => accepted,
                () = &mut stop => break,
            };
            match (accepted, seats.clone().try_acquire_owned()) {
                (Ok((socket, _)), Ok(seat)) => drop(connections.spawn(serving.clone().connection(socket, seat))),
                (Ok((socket, _)), Err(_)) => {
                    metrics::counter!("waybill_refusals_total", "code" => "busy").increment(1);
                    let _ = socket.into_std().and_then(|mut socket| {
                        io::Write::write(&mut socket, if serving.tls.is_none() { BUSY } else { b"" })
                    });
                }
                (Err(error), _) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self.listener);
        serving.site.api.stopping.cancel();
        connections.close();
        let _ = tokio::time::timeout(STOP_TIME, connections.wait()).await;
    }
}

impl Serving {
    /// `seat` is the connection's place within `limits.connections`.
    async fn connection(self: Arc<Self>, socket: TcpStream, seat: OwnedSemaphorePermit) {
        let _ = socket.set_nodelay(true);
        // The kernel drops a peer that takes nothing for this long, which no timer around a request would see.
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_user_timeout(
            &socket,
            self.request_time.as_millis().try_into().unwrap_or(i32::MAX as u32),
        );
        let stream: Stream = match &self.tls {
            None => Either::Left(socket),
            Some(tls) => match Box::pin(tokio::time::timeout(self.request_time, tls.accept(socket))).await {
                Ok(Ok(stream)) => Either::Right(Box::new(stream)),
                _ => return,
            },
        };
        let (site, cors, admitted) = (&self.site, &self.cors, &OnceLock::new());
        let answer = move |request: Request<Incoming>| async move { Ok::<_, Infallible>(site.answer(request).await) };
        let service = hyper::service::service_fn(|request| async move {
            let Ok(response) = match cors {
                None => answer(request).await,
                Some(cors) => Box::pin(cors.layer(tower::service_fn(answer)).oneshot(request)).await,
            };
            if response.extensions().get::<rooms::Admission>().is_none() {
                return Ok::<_, Infallible>(response);
            }
            let _ = admitted.set(response.into_parts().0);
            pending().await
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(self.request_time).max_buf_size(BUFFER_BYTES_MAX);
        builder.max_header_size(HEAD_BYTES_MAX);
        let mut connection = builder.serve_connection(TokioIo::new(stream), service);
        // HTTP is over when the connection closes, or when a room takes it.
        let speak_http = |connection: &mut http1::Connection<_, _>, context: &mut Context<'_>| {
            let is_over = Pin::new(connection).poll(context).is_ready() || admitted.get().is_some();
            if is_over { Poll::Ready(()) } else { Poll::Pending }
        };
        tokio::select! {
            biased;
            () = poll_fn(|context| speak_http(&mut connection, context)) => {}
            () = site.api.stopping.cancelled() => {
                Pin::new(&mut connection).graceful_shutdown();
                return poll_fn(|context| speak_http(&mut connection, context)).await;
            }
        }
        let http1::Parts { io, read_buf, .. } = connection.into_parts();
        let attend = |response: &Parts| rooms::attend(site.api.clone(), response, io.into_inner(), read_buf.to_vec());
        if let Some(listening) = admitted.get().and_then(attend) {
            self.outbound.spawn(listening.map(|()| drop(seat)));
        }
    }
}

fn acceptor(tls: &config::Tls) -> Result<TlsAcceptor, ServerError> {
    let (cert, key) = (read_text(&tls.cert, 1 << 20)?, read_text(&tls.key, 1 << 20)?);
    let unusable = |error: &dyn ToString| ServerError::Tls(error.to_string());
    // native-tls takes only PKCS #8, and keys come in three forms.
    let key = PKey::private_key_from_pem_passphrase(key.as_bytes(), b"")
        .and_then(|key| key.private_key_to_pem_pkcs8())
        .map_err(|error| unusable(&error))?;
    let identity = native_tls::Identity::from_pkcs8(cert.as_bytes(), &key).map_err(|error| unusable(&error))?;
    let acceptor =
        native_tls::TlsAcceptor::builder(identity).min_protocol_version(Some(native_tls::Protocol::Tlsv12)).build();
    Ok(acceptor.map_err(|error| unusable(&error))?.into())
}

fn cors(origins: &[String]) -> Result<Option<CorsLayer>, ServerError> {
    let origin = |text: &String| {
        let url = url::Url::parse(text).ok().filter(|url| url.origin().is_tuple() && url.path() == "/");
        url.and_then(|url| HeaderValue::from_str(&url.origin().ascii_serialization()).ok())
            .ok_or_else(|| ServerError::Origin(text.clone()))
    };
    let allowed = match origins {
        [] => return Ok(None),
        [any] if any == "*" => AllowOrigin::any(),
        _ => AllowOrigin::list(origins.iter().map(origin).collect::<Result<Vec<_>, _>>()?),
    };
    let layer = CorsLayer::new()
        .allow_origin(allowed)
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request());
    Ok(Some(layer.expose_headers([HeaderName::from_static("retry-after")]).max_age(Duration::from_secs(600))))
}
