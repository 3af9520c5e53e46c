//! The records that a lane has out with Kafka: one flight at a time.
//!
//! librdkafka's idempotent producer sends nothing more to a partition while five records are unacknowledged, and spins
//! on what waits behind them. So a second flight would gain nothing, and what gathers meanwhile makes the next one larger.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc::UnboundedSender},
    time::Instant,
};

use super::{Caller, Message};
use crate::{
    broker::kafka::{Failures, Kafka, Producer},
    event::Record,
};

/// The most that one topic has out. Callers' records are in memory anyway; a backlog's need not be.
pub const DIRECT_BYTES: usize = 16 << 20;
pub const DRAIN_BYTES: usize = 2 << 20;
/// What a topic may have out when stuck topics hold all of the shared window.
const ALLOWANCE_BYTES: usize = 128 << 10;

/// Records that are sent together, and report together.
#[derive(Default)]
pub struct Flight {
    pub records: Vec<Record>,
    pub bytes: usize,
    /// Each record's place in the outbox. Empty for a direct send.
    pub positions: Vec<u64>,
    /// Empty once they are answered.
    pub callers: Vec<Caller>,
    pub is_alone: bool,
}

struct Out {
    flight: Flight,
    sent: Instant,
    producer: Option<Arc<Producer>>,
    report: Option<Failures>,
    _loan: Option<OwnedSemaphorePermit>,
}

pub struct Window {
    out: Option<Out>,
    /// Tells the report of the flight that is out from that of one that was given up.
    flights_sent: u64,
    shared_bytes: Arc<Semaphore>,
    inbox: UnboundedSender<Message>,
    /// How long the last flight took.
    round_trip: Duration,
}

impl Window {
    pub fn new(shared_bytes: Arc<Semaphore>, inbox: UnboundedSender<Message>) -> Self {
        Self { out: None, flights_sent: 0, shared_bytes, inbox, round_trip: Duration::ZERO }
    }

    pub fn is_empty(&self) -> bool {
        self.out.is_none()
    }

    /// How large the next flight may be.
    pub fn room(&self, bytes_max: usize) -> usize {
        bytes_max.min(self.shared_bytes.available_permits().max(ALLOWANCE_BYTES))
    }

    /// How long the flight has been out.
    pub fn waited(&self) -> Duration {
        self.out.as_ref().map_or(Duration::ZERO, |out| out.sent.elapsed())
    }

    pub fn oldest_caller(&self) -> Option<Instant> {
        Some(self.out.as_ref()?.flight.callers.first()?.since)
    }

    pub fn oldest_position(&self) -> Option<u64> {
        self.out.as_ref()?.flight.positions.first().copied()
    }

    pub fn producer(&self) -> Option<&Arc<Producer>> {
        self.out.as_ref()?.producer.as_ref()
    }

    /// The flight, while its callers are waiting.
    pub fn unanswered(&mut self) -> impl Iterator<Item = &mut Flight> {
        self.out.iter_mut().map(|out| &mut out.flight).filter(|flight| !flight.callers.is_empty())
    }

    pub fn has_unstored_failure(&self) -> bool {
        self.out.as_ref().is_some_and(|out| {
            !out.flight.callers.is_empty() && out.report.as_ref().is_some_and(|failures| !failures.is_empty())
        })
    }

    /// Sends through a shared producer.
    pub fn send(&mut self, flight: Flight, kafka: &Kafka, topic: &str) {
        let producer = kafka.producer_for(flight.records.len(), self.round_trip);
        producer.send(topic, &flight.records, self.reporter());
        self.hold(flight, Some(producer));
    }

    /// Sends in some other way.
    pub fn send_by(&mut self, flight: Flight, sending: impl Future<Output = Failures> + Send + 'static) {
        let report = self.reporter();
        tokio::spawn(async move { report(sending.await) });
        self.hold(flight, None);
    }

    fn reporter(&mut self) -> impl FnOnce(Failures) + Send + use<> {
        self.flights_sent += 1;
        let (number, inbox) = (self.flights_sent, self.inbox.clone());
        move |failures| drop(inbox.send(Message::Report(number, failures)))
    }

    fn hold(&mut self, flight: Flight, producer: Option<Arc<Producer>>) {
        let borrowed = flight.bytes.min(self.shared_bytes.available_permits()) as u32;
        let _loan = self.shared_bytes.clone().try_acquire_many_owned(borrowed).ok();
        self.out = Some(Out { flight, sent: Instant::now(), producer, report: None, _loan });
    }

    pub fn report(&mut self, number: u64, failures: Failures) {
        if let Some(out) = self.out.as_mut().filter(|_| number == self.flights_sent) {
            (self.round_trip, out.report) = (out.sent.elapsed(), Some(failures));
        }
    }

    /// The flight, once it has reported. One that failed stays until its callers' records are stored.
    pub fn take_reported(&mut self) -> Option<(Flight, Failures)> {
        let is_unstored = self.has_unstored_failure();
        let out = self.out.take_if(|out| out.report.is_some() && !is_unstored)?;
        Some((out.flight, out.report?))
    }

    /// Forgets what is out. Its report is ignored.
    pub fn clear(&mut self) {
        self.out = None;
    }
}
