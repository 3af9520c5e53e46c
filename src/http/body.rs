//! Reads a request's body within the limits on size, time and memory, inflates it, and makes it UTF-8.

use std::{borrow::Cow, io::Read, sync::Arc, time::Duration};

use axum::{
    extract::{FromRequest, Request},
    http::{HeaderMap, StatusCode, header},
};
use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http_body_util::BodyExt;
use hyper::body::Body;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use super::{Shared, problem::Problem};
use crate::config::Limits;

/// A body up to this size needs no share of `bytes_in_flight`, so large or stalled ones never hold up small ones.
const FREE_BYTES: usize = 16 << 10;
/// How long a large body waits for its share, and how long one that holds a share may send nothing.
const PATIENCE: Duration = Duration::from_secs(5);
const DISCARD_TIME: Duration = Duration::from_secs(2);

pub(super) struct Bodies {
    in_flight: Arc<Semaphore>,
    in_flight_max: usize,
    request_time: Duration,
}

/// A share of `bytes_in_flight`, held for as long as the body is in use.
pub(super) type Share = Option<OwnedSemaphorePermit>;

fn too_large(bytes_max: usize) -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", format!("the body is larger than {bytes_max} bytes"))
}

impl Bodies {
    pub fn new(limits: &Limits) -> Self {
        let in_flight_max = limits.bytes_in_flight.0.min(u32::MAX.into()) as usize;
        Self {
            in_flight: Arc::new(Semaphore::new(in_flight_max)),
            in_flight_max,
            request_time: limits.request_time.duration(),
        }
    }

    pub async fn read<B>(&self, headers: &HeaderMap, mut body: B, bytes_max: usize) -> Result<(Bytes, Share), Problem>
    where
        B: Body<Data = Bytes> + Unpin + Send + 'static,
    {
        let mut share = None;
        let raw = match self.collect(&mut body, bytes_max, &mut share).await {
            Ok(raw) => raw,
            Err(problem) => return Err(refuse(body, problem)),
        };
        let plain = match headers.get(header::CONTENT_ENCODING) {
            Some(encoding) => {
                Box::pin(self.inflate(&encoding.as_bytes().to_ascii_lowercase(), raw, bytes_max, &mut share)).await?
            }
            None => raw,
        };
        if let Some(share) = &mut share {
            drop(share.split(share.num_permits().saturating_sub(plain.len())));
        }
        Ok((in_utf8(headers, plain)?, share))
    }

    /// A share is taken whole, and never added to, so bodies cannot starve each other halfway.
    async fn reserve(&self, bytes: usize, share: &mut Share) -> Result<(), Problem> {
        drop(share.take());
        let waiting = tokio::time::timeout(
            PATIENCE,
            self.in_flight.clone().acquire_many_owned(bytes.min(self.in_flight_max) as u32),
        );
        let busy = || {
            Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "busy",
                "too many large requests at once; nothing was accepted",
            )
        };
        *share = Some(waiting.await.ok().and_then(Result::ok).ok_or_else(busy)?);
        Ok(())
    }

    async fn collect(
        &self,
        body: &mut (impl Body<Data = Bytes> + Unpin),
        bytes_max: usize,
        share: &mut Share,
    ) -> Result<Bytes, Problem> {
        let (declared, deadline) =
            (body.size_hint().exact().map(|length| length as usize), Instant::now() + self.request_time);
        let mut whole = Vec::new();
        while !body.is_end_stream() {
            if declared.is_some_and(|length| length > bytes_max) {
                return Err(too_large(bytes_max));
            }
            if declared.unwrap_or(whole.len()) > FREE_BYTES && share.is_none() {
                Box::pin(self.reserve(declared.unwrap_or(bytes_max), share)).await?;
            }
            let data = match tokio::time::timeout_at(
                if share.is_some() { deadline.min(Instant::now() + PATIENCE) } else { deadline },
                body.frame(),
            )
            .await
            {
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(None) => break,
                Ok(Some(Err(_))) => return Err(Problem::bad_request("the body was cut short")),
                Err(_) => {
                    return Err(Problem::new(
                        StatusCode::REQUEST_TIMEOUT,
                        "too_slow",
                        "the body did not arrive in time",
                    ));
                }
            };
            if declared == Some(data.len()) {
                return Ok(data);
            }
            if whole.len() + data.len() > bytes_max {
                return Err(too_large(bytes_max));
            }
            // Growing by doubling would take three times the share. Pages that are never written cost nothing.
            let expected = declared.or(share.is_some().then_some(bytes_max)).unwrap_or(0);
            whole.reserve(expected.saturating_sub(whole.len()));
            whole.extend_from_slice(&data);
        }
        whole.shrink_to_fit();
        Ok(whole.into())
    }

    async fn inflate(
        &self,
        encoding: &[u8],
        raw: Bytes,
        bytes_max: usize,
        share: &mut Share,
    ) -> Result<Bytes, Problem> {
        let mut decoder: Box<dyn Read + Send> = match encoding {
            b"identity" | b"" => return Ok(raw),
            b"gzip" | b"x-gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(&raw[..])),
            b"deflate" => Box::new(flate2::bufread::ZlibDecoder::new(&raw[..])),
            _ => {
                return Err(Problem::new(
                    StatusCode::UNSUPPORTED_MEDIA_TYPE,
                    "unknown_encoding",
                    "Content-Encoding may be gzip or deflate",
                ));
            }
        };
        let mut plain = Vec::new();
        let mut read_up_to = |bytes: usize, plain: &mut Vec<u8>| {
            let read = decoder.by_ref().take((bytes + 1).saturating_sub(plain.len()) as u64).read_to_end(plain);
            read.map(|_| plain.len() > bytes)
                .map_err(|_| Problem::bad_request("the body is not compressed as Content-Encoding says"))
        };
        if read_up_to(FREE_BYTES, &mut plain)? {
            self.reserve(bytes_max, share).await?;
            plain.reserve_exact(bytes_max);
            if tokio::task::block_in_place(|| read_up_to(bytes_max, &mut plain))? {
                return Err(too_large(bytes_max));
            }
            plain.shrink_to_fit();
        }
        Ok(plain.into())
    }
}

/// A client that is still sending would get a reset in place of the answer, so the rest is read and dropped.
pub(super) fn refuse<B: Body<Data = Bytes> + Unpin + Send + 'static>(mut body: B, problem: Problem) -> Problem {
    if !body.is_end_stream() {
        tokio::spawn(tokio::time::timeout(DISCARD_TIME, async move {
            while body.frame().await.is_some_and(|frame| frame.is_ok()) {}
        }));
    }
    problem
}

/// Bytes that are not in their encoding are left as they are: they may be a CloudEvent's binary data.
fn in_utf8(headers: &HeaderMap, body: Bytes) -> Result<Bytes, Problem> {
    let with_parameters = headers.get(header::CONTENT_TYPE).filter(|value| value.as_bytes().contains(&b';'));
    let media_type = with_parameters.and_then(|value| value.to_str().ok()?.parse::<mime::Mime>().ok());
    let encoding = match media_type.as_ref().and_then(|media_type| media_type.get_param(mime::CHARSET)) {
        Some(label) => Encoding::for_label(label.as_str().as_bytes()).ok_or_else(|| {
            Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unknown_encoding", "the charset is not known")
        })?,
        None => UTF_8,
    };
    Ok(match encoding.decode(&body) {
        (Cow::Borrowed(text), _, _) => body.slice_ref(text.as_bytes()),
        (Cow::Owned(text), _, false) => text.into(),
        (Cow::Owned(_), _, true) => body,
    })
}

/// The body of an API call, as text.
pub(super) struct Text(pub String, pub Share);

impl FromRequest<Shared> for Text {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Shared) -> Result<Self, Problem> {
        let (limits, (parts, body)) = (&api.services().config.limits, request.into_parts());
        let bytes_max = if parts.uri.path().ends_with("/apply") { limits.catalog_size } else { limits.batch_size };
        let (bytes, share) = api.bodies.read(&parts.headers, body, bytes_max.0 as usize).await?;
        Ok(Self(String::from_utf8(bytes.into()).map_err(|_| Problem::bad_request("the body is not UTF-8"))?, share))
    }
}

/// The body of an API call, as JSON whatever its content type says. An empty one is `{}`.
pub(super) struct Parsed<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Shared> for Parsed<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Shared) -> Result<Self, Problem> {
        let Text(text, _share) = Text::from_request(request, api).await?;
        parse(&text).map(Self)
    }
}

pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })
        .map_err(|error| Problem::bad_request(format!("the body: {error}")))
}
