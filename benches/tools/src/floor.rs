//! The least that HTTP to Kafka can cost: no token, no JSON, no rule. Lines become records, and the answer follows
//! Kafka's acknowledgement. Requests that arrive together are sent together and share one cross-thread wake-up.

use std::{net::Ipv4Addr, sync::Arc};

use axum::{Router, body::Bytes, http::StatusCode, routing::post};
use rdkafka::{
    ClientContext,
    producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer},
};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};

use crate::{Result, topic::producer_config};

/// An order starts with its id, so this much of it spreads over partitions as a real key would.
const KEY_BYTES: usize = 24;

struct Call {
    body: Bytes,
    answer: oneshot::Sender<()>,
}

/// Shared by the records of a group. The last delivery report drops it, which hands the callers back to the runtime.
struct Group {
    callers: Vec<oneshot::Sender<()>>,
    acknowledged: mpsc::UnboundedSender<Vec<oneshot::Sender<()>>>,
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.acknowledged.send(std::mem::take(&mut self.callers));
    }
}

struct Strict;

impl ClientContext for Strict {}

impl ProducerContext for Strict {
    type DeliveryOpaque = Arc<Group>;

    fn delivery(&self, result: &DeliveryResult<'_>, _group: Arc<Group>) {
        if let Err((error, _)) = result {
            panic!("a record was not delivered: {error}");
        }
    }
}

async fn pump(producer: ThreadedProducer<Strict>, topic: &str, mut calls: mpsc::UnboundedReceiver<Call>) -> Result {
    let (acknowledged, mut finished) = mpsc::unbounded_channel();
    let mut arrived = Vec::new();
    loop {
        tokio::select! {
            1.. = calls.recv_many(&mut arrived, usize::MAX) => {
                let (bodies, callers): (Vec<_>, _) = arrived.drain(..).map(|call| (call.body, call.answer)).unzip();
                let group = Arc::new(Group { callers, acknowledged: acknowledged.clone() });
                for line in bodies.iter().flat_map(|body| lines(body)) {
                    let key = &line[..line.len().min(KEY_BYTES)];
                    let record = BaseRecord::with_opaque_to(topic, group.clone()).key(key).payload(line);
                    producer.send(record).map_err(|(error, _)| error)?;
                }
            }
            Some(callers) = finished.recv() => {
                for caller in callers {
                    let _ = caller.send(());
                }
            }
        }
    }
}

fn lines(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', body).chain([body.len()]);
    ends.map(move |end| &body[std::mem::replace(&mut start, end + 1)..end]).filter(|line| !line.is_empty())
}

pub async fn serve(port: u16, brokers: &str, topic: &str, linger_ms: &str) -> Result {
    let producer = producer_config(brokers).set("linger.ms", linger_ms).create_with_context(Strict)?;
    let (queue, calls) = mpsc::unbounded_channel();
    let accept = async move |body: Bytes| {
        let (answer, answered) = oneshot::channel();
        let _ = queue.send(Call { body, answer });
        if answered.await.is_ok() { StatusCode::ACCEPTED } else { StatusCode::SERVICE_UNAVAILABLE }
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    tokio::spawn(axum::serve(listener, Router::new().route("/in/orders", post(accept))).into_future());
    // In a task of its own it runs after every connection that is ready, which is what makes the groups large.
    let topic = topic.to_owned();
    Ok(tokio::spawn(async move { pump(producer, &topic, calls).await.map_err(|error| error.to_string()) }).await??)
}
