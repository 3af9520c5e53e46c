//! The records that a lane has out with Kafka, oldest first.

use std::{collections::VecDeque, sync::Arc};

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
pub const DRAIN_BYTES: usize = 4 << 20;
/// What a topic may have out when stuck topics hold all of the shared window.
const ALLOWANCE_BYTES: usize = 128 << 10;

/// Records that were sent together, and report together.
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
    number: u64,
    flight: Flight,
    sent: Instant,
    report: Option<Failures>,
    _loan: Option<OwnedSemaphorePermit>,
}

pub struct Window {
    out: VecDeque<Out>,
    flights_sent: u64,
    shared_bytes: Arc<Semaphore>,
    /// The producer of everything that is out.
    producer: Option<Arc<Producer>>,
    is_troubled: bool,
}

impl Window {
    pub fn new(shared_bytes: Arc<Semaphore>) -> Self {
        Self { out: VecDeque::new(), flights_sent: 0, shared_bytes, producer: None, is_troubled: false }
    }

    pub fn is_empty(&self) -> bool {
        self.out.is_empty()
    }

    /// Something that is out has failed or went its own way, so a further send could overtake it.
    pub fn is_troubled(&self) -> bool {
        self.is_troubled
    }

    pub fn room(&self, bytes_max: usize) -> usize {
        let used: usize = self.out.iter().map(|out| out.flight.bytes).sum();
        bytes_max
            .saturating_sub(used)
            .min(self.shared_bytes.available_permits().max(ALLOWANCE_BYTES.saturating_sub(used)))
    }

    pub fn newest_sent(&self) -> Option<Instant> {
        self.out.back().map(|out| out.sent)
    }

    pub fn oldest_sent(&self) -> Option<Instant> {
        self.out.front().map(|out| out.sent)
    }

    pub fn oldest_caller(&self) -> Option<Instant> {
        self.out.iter().find_map(|out| out.flight.callers.first()).map(|caller| caller.since)
    }

    pub fn oldest_position(&self) -> Option<u64> {
        self.out.iter().find_map(|out| out.flight.positions.first()).copied()
    }

    pub fn producer(&self) -> Option<&Arc<Producer>> {
        self.producer.as_ref()
    }

    pub fn unanswered(&mut self) -> impl Iterator<Item = &mut Flight> {
        self.out.iter_mut().map(|out| &mut out.flight).filter(|flight| !flight.callers.is_empty())
    }

    pub fn has_unstored_failure(&self) -> bool {
        self.is_troubled && self.oldest_caller().is_some()
    }

    /// Sends through the shared producer.
    pub fn send(&mut self, flight: Flight, kafka: &Kafka, topic: &str, inbox: &UnboundedSender<Message>) {
        let (number, inbox) = (self.flights_sent, inbox.clone());
        let producer = self.producer.get_or_insert_with(|| kafka.shared());
        self.is_troubled |=
            !producer.send(topic, &flight.records, move |failures| drop(inbox.send(Message::Report(number, failures))));
        self.push(flight);
    }

    /// Sends in some other way, with nothing else out until it has reported.
    pub fn send_by(
        &mut self,
        flight: Flight,
        inbox: &UnboundedSender<Message>,
        sending: impl Future<Output = Failures> + Send + 'static,
    ) {
        let (number, inbox) = (self.flights_sent, inbox.clone());
        tokio::spawn(async move { drop(inbox.send(Message::Report(number, sending.await))) });
        self.is_troubled = true;
        self.push(flight);
    }

    fn push(&mut self, flight: Flight) {
        let borrowed = flight.bytes.min(self.shared_bytes.available_permits()) as u32;
        let _loan = self.shared_bytes.clone().try_acquire_many_owned(borrowed).ok();
        self.out.push_back(Out { number: self.flights_sent, flight, sent: Instant::now(), report: None, _loan });
        self.flights_sent += 1;
    }

    pub fn report(&mut self, number: u64, failures: Failures) {
        if let Some(out) = self.out.iter_mut().find(|out| out.number == number) {
            self.is_troubled |= !failures.is_empty();
            out.report = Some(failures);
        }
    }

    /// The oldest flight, once it has reported. One that failed stays until its callers' records are stored.
    pub fn pop_reported(&mut self) -> Option<(Flight, Failures)> {
        let is_done = |out: &mut Out| {
            out.report.as_ref().is_some_and(|failures| failures.is_empty() || out.flight.callers.is_empty())
        };
        let out = self.out.pop_front_if(is_done)?;
        if self.out.is_empty() {
            self.clear();
        }
        Some((out.flight, out.report?))
    }

    /// Forgets what is out. Its reports are ignored.
    pub fn clear(&mut self) {
        self.out.clear();
        (self.producer, self.is_troubled) = (None, false);
    }
}
