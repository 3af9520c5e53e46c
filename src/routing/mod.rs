//! From a caller's request to its answer. Nothing that comes out of here names a topic, a rule or Kafka.

mod callbacks;
mod explain;
mod facts;
mod idempotency;
mod prepare;
mod produce;
mod replies;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri};
use serde::{Deserialize, Serialize};

pub use explain::{RouteVerdict, Routed};
use prepare::{Expects, Prepared};
pub use produce::Produced;

use crate::{
    broker::Broker,
    catalog::{Live, Refusal},
    delivery::Deliveries,
    event::{cloudevent::CloudEventError, json::JsonError},
    publish::{PublishError, Publisher, Status},
    store::{Batch, Store},
};

/// Above this, reading a body would hold up the thread's other connections.
const LARGE_BODY_BYTES: usize = 1 << 20;

pub struct Request {
    pub method: Method,
    /// Its path starts with `/in`.
    pub uri: Uri,
    pub headers: HeaderMap,
    pub consumer_id: String,
    /// Inflated, and in UTF-8 if it is text.
    pub body: Bytes,
}

impl Request {
    fn path(&self) -> &str {
        self.uri.path().strip_prefix("/in").unwrap_or_default()
    }

    /// `name` is in lower case. Among a request's few headers, a scan is quicker than parsing and hashing the name.
    fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.iter().find(|(found, _)| found.as_str() == name)?.1.as_bytes()).ok()
    }
}

/// JSON for the caller.
#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    pub status: u16,
    pub body: Bytes,
}

#[derive(Debug, thiserror::Error)]
pub enum RoutingError {
    #[error("nothing is registered at this path")]
    NoContext,
    #[error("this path does not take this method")]
    Method(Vec<Method>),
    #[error("this path accepts no event like this one")]
    NoRoute,
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error(transparent)]
    CloudEvent(#[from] CloudEventError),
    #[error("the header {0} {1}")]
    Header(&'static str, &'static str),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("this `callbackUrl` is not allowed here")]
    Callback,
    #[error("a request that expects an answer cannot be part of a batch")]
    AnswerInBatch,
    #[error("the batch holds too many events; split it")]
    BatchTooLong,
    #[error("this Idempotency-Key was used for a different request")]
    KeyReused,
    #[error(transparent)]
    Publish(#[from] PublishError),
    #[error("no reply came in time; the request may still be carried out")]
    Timeout,
    #[error("line {0}: {1}")]
    Line(usize, Box<RoutingError>),
}

#[derive(Clone)]
pub struct Router(Arc<Shared>);

struct Shared {
    catalog: Live,
    store: Store,
    publisher: Publisher,
    deliveries: Deliveries,
    replies: replies::Replies,
    keys_in_flight: idempotency::InFlight,
}

impl Router {
    pub fn start(catalog: Live, broker: &Broker, publisher: Publisher, deliveries: Deliveries) -> Self {
        let replies = replies::Replies::start(catalog.clone(), broker, deliveries.clone());
        Self(Arc::new(Shared {
            catalog,
            store: broker.store.clone(),
            publisher,
            deliveries,
            replies,
            keys_in_flight: Default::default(),
        }))
    }

    /// Starts to read any reply topics that are new.
    pub fn catalog_changed(&self) {
        self.0.replies.wake();
    }

    pub fn stop(&self) {
        self.0.replies.stop();
    }

    /// Once everything is checked, the work goes on even if this future is dropped.
    pub async fn handle(&self, request: Request) -> Result<Answer, RoutingError> {
        if let Some(key) = idempotency::key_of(&request)? {
            let router = self.clone();
            return detached(async move { router.handle_once(&request, &key).await }).await;
        }
        let prepared = self.prepare(&request, None)?;
        drop(request);
        if let Expects::Callback(..) = prepared.expects {
            let router = self.clone();
            return detached(async move { router.send(prepared, None).await }).await;
        }
        self.send(prepared, None).await
    }

    fn prepare(&self, request: &Request, key: Option<&str>) -> Result<Prepared, RoutingError> {
        let prepare = || prepare::prepare(&self.0.catalog.load(), self.0.store.common_sealer(), request, key);
        if request.body.len() > LARGE_BODY_BYTES { tokio::task::block_in_place(prepare) } else { prepare() }
    }

    /// `receipt` makes the writes that remember an answer. They are synced before it is given.
    async fn send(
        &self,
        mut prepared: Prepared,
        receipt: Option<&idempotency::Receipt>,
    ) -> Result<Answer, RoutingError> {
        let remember = |answer: &Answer| receipt.map(|receipt| receipt.of(answer)).unwrap_or_default();
        let (answer, unwritten) = match std::mem::take(&mut prepared.expects) {
            Expects::Nothing => self.publish(prepared, &remember).await?,
            Expects::Reply(route) => {
                let answer = Box::pin(self.ask(prepared, &route)).await?;
                let unwritten = remember(&answer);
                (answer, unwritten)
            }
            Expects::Callback(route, url) => {
                Box::pin(self.publish_with_callback(prepared, &route, &url, &remember)).await?
            }
        };
        if !unwritten.is_empty() {
            self.0.store.commit(unwritten).await.map_err(|_| PublishError::Unknown)?;
        }
        Ok(answer)
    }

    /// Gives the answer, and the writes that remember it unless they went with the events.
    async fn publish(&self, mut prepared: Prepared, remember: &Remember<'_>) -> Result<(Answer, Batch), RoutingError> {
        let (publisher, mut parts) = (&self.0.publisher, std::mem::take(&mut prepared.parts));
        if let [(topic, records)] = &mut parts[..] {
            let if_stored = prepared.answer(if topic.is_on_kafka() { Status::Queued } else { Status::Published });
            let accepted = publisher.publish(topic, std::mem::take(records), remember(&if_stored)).await?;
            let answer = prepared.answer(accepted.status);
            let unwritten = if accepted.unwritten.is_empty() { accepted.unwritten } else { remember(&answer) };
            return Ok((answer, unwritten));
        }
        let sizes: Vec<_> = parts
            .iter()
            .map(|(topic, records)| (&**topic, records.iter().map(|record| record.size() as u64).sum()))
            .collect();
        if !publisher.has_room(&sizes).await {
            return Err(PublishError::Full.into());
        }
        let sending: Vec<_> =
            parts.into_iter().map(|(topic, records)| publisher.publish(&topic, records, Batch::default())).collect();
        let mut status = Status::Published;
        for accepted in sending {
            // Other parts may have been accepted, so no failure here is a clean refusal.
            status = status.max(accepted.await.map_err(|_| PublishError::Unknown)?.status);
        }
        let answer = prepared.answer(status);
        let unwritten = remember(&answer);
        Ok((answer, unwritten))
    }
}

type Remember<'a> = dyn Fn(&Answer) -> Batch + Sync + 'a;

impl Prepared {
    fn answer(&self, status: Status) -> Answer {
        let status = if status == Status::Published { "published" } else { "queued" };
        let body = match self.batch_size {
            Some(count) => format!(r#"{{"accepted":{count},"status":"{status}"}}"#),
            None => [r#"{"id":""#, &self.id, r#"","status":""#, status, r#""}"#].concat(),
        };
        Answer { status: StatusCode::ACCEPTED.as_u16(), body: body.into() }
    }
}

async fn detached(
    work: impl Future<Output = Result<Answer, RoutingError>> + Send + 'static,
) -> Result<Answer, RoutingError> {
    tokio::spawn(work).await.unwrap_or(Err(PublishError::Unknown.into()))
}
