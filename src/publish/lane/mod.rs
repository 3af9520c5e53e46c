//! A lane: the one task that orders all of a topic's sends.
//!
//! - Callers' records go straight to Kafka only while the outbox holds nothing undelivered for the topic, and that
//!   fact is synced. Otherwise a crash would replay old entries after newer ones.
//! - When `publish_wait` passes, everything unacknowledged is stored in order and its callers are answered. The same
//!   sends stay out with Kafka, and their reports now move the outbox's cursor.
//! - One flight is out at a time, and what failed goes first in the next.

mod draining;
mod storing;
mod window;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use draining::Backlog;
use window::{Flight, Window};

use super::{Accepted, PublishError, Shared, Status, count, outbox, outbox::Progress};
use crate::{
    broker::kafka::Failures,
    catalog::{
        Topic,
        spec::{Ack, Guarantee},
    },
    event::Record,
    store::{Batch, Store, StoreError},
};

/// A submission of this size leaves at once, so that Kafka works on it while the next ones are being checked.
const WORTH_A_FLIGHT_BYTES: usize = 32 << 10;

type Answer = oneshot::Sender<Result<Accepted, PublishError>>;

pub(super) enum Message {
    Report(u64, Failures),
    Tick,
    Wake,
    Bury(oneshot::Sender<Result<(), StoreError>>),
    Stop(oneshot::Sender<()>),
}

pub(super) struct Submission {
    topic: Arc<Topic>,
    records: Vec<Record>,
    bytes: usize,
    caller: Caller,
}

/// Someone who has not been answered yet.
struct Caller {
    events: usize,
    with: Batch,
    answer: Answer,
    since: Instant,
}

impl Submission {
    pub fn new(topic: Arc<Topic>, records: Vec<Record>, with: Batch, answer: Answer) -> Self {
        let caller = Caller { events: records.len(), with, answer, since: Instant::now() };
        Self { topic, bytes: records.iter().map(Record::size).sum(), records, caller }
    }
}

/// A caller may have hung up; its events are accepted all the same.
fn accept(callers: impl IntoIterator<Item = Caller>, status: Status) {
    let answer = |caller: Caller| {
        let _ = caller.answer.send(Ok(Accepted { status, unwritten: caller.with }));
        caller.events
    };
    count(status, callers.into_iter().map(answer).sum());
}

pub(super) fn stores_first(topic: &Topic) -> bool {
    topic.is_kept_locally() || topic.spec.ack == Ack::Queued || topic.spec.delivery == Guarantee::Exactly
}

/// A stopped lane drops what it is sent, and with it the channel on which the sender waits.
pub(super) struct Handle {
    submissions: mpsc::UnboundedSender<Submission>,
    inbox: mpsc::UnboundedSender<Message>,
    pub progress: Arc<Mutex<Progress>>,
}

impl Handle {
    pub fn submit(&self, submission: Submission) {
        let _ = self.submissions.send(submission);
    }

    pub fn tell(&self, message: Message) {
        let _ = self.inbox.send(message);
    }
}

pub(super) struct Lane {
    shared: Arc<Shared>,
    name: Arc<str>,
    log: Arc<str>,
    /// As the newest submission or tick knew it.
    topic: Option<Arc<Topic>>,
    progress: Arc<Mutex<Progress>>,
    /// Neither sent nor stored yet.
    pending: VecDeque<Submission>,
    window: Window,
    backlog: Backlog,
}

impl Lane {
    pub fn spawn(shared: Arc<Shared>, name: Arc<str>) -> Result<Handle, StoreError> {
        let progress = Progress::load(&shared.broker.store, &name)?;
        let ((inbox, messages), (submissions, submitted)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (runtime, backlog) = (shared.runtime.clone(), Backlog::starting_at(progress.delivered));
        let handle = Handle { submissions, inbox: inbox.clone(), progress: Arc::new(Mutex::new(progress)) };
        let lane = Self {
            topic: shared.catalog.load().topic(&name).cloned(),
            window: Window::new(shared.window_bytes.clone(), inbox),
            log: outbox::log(&name),
            progress: handle.progress.clone(),
            pending: VecDeque::new(),
            shared,
            name,
            backlog,
        };
        runtime.spawn(lane.run(submitted, messages));
        Ok(handle)
    }

    async fn run(
        mut self,
        mut submitted: mpsc::UnboundedReceiver<Submission>,
        mut messages: mpsc::UnboundedReceiver<Message>,
    ) {
        loop {
            // While callers wait for a flight, later ones can only wait behind them, so they need not wake the lane.
            let (is_listening, deadline, mut first) = (self.window.oldest_caller().is_none(), self.deadline(), None);
            tokio::select! {
                biased;
                message = messages.recv() => first = message,
                Some(submission) = submitted.recv(), if is_listening => {
                    let is_small = submission.bytes < WORTH_A_FLIGHT_BYTES;
                    self.pending.push_back(submission);
                    // Requests that are already readable get to join a small one.
                    if is_small {
                        tokio::task::yield_now().await;
                    }
                }
                () = async { tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)).await }, if deadline.is_some() => {}
            }
            let (count, mut arrived) = (submitted.len(), Vec::new());
            submitted.recv_many(&mut arrived, count).await;
            self.pending.extend(arrived);
            if let Some(newest) = self.pending.back() {
                self.topic = Some(newest.topic.clone());
            }
            for message in first.into_iter().chain(std::iter::from_fn(|| messages.try_recv().ok())) {
                match message {
                    Message::Report(flight, failures) => self.window.report(flight, failures),
                    Message::Tick => self.tick(),
                    Message::Wake => self.backlog.resume(),
                    Message::Bury(done) => drop(done.send(self.bury().await)),
                    Message::Stop(done) => {
                        self.settle();
                        self.store_unanswered().await;
                        let _ = done.send(());
                        return;
                    }
                }
            }
            self.step().await;
        }
    }

    async fn step(&mut self) {
        self.backlog.paused_until.take_if(|until| *until <= Instant::now());
        self.settle();
        if self.is_save_due() {
            self.save().await;
        }
        if self.oldest_caller().is_some_and(|since| since + self.publish_wait() <= Instant::now()) {
            self.backlog.is_flowing = false;
            self.store_unanswered().await;
        } else if self.window.has_unstored_failure() || (!self.pending.is_empty() && !self.may_wait_for_kafka()) {
            self.store_unanswered().await;
            self.settle();
        }
        if self.has_backlog() { self.drain().await } else { self.send_direct() }
    }

    /// Whether callers may be kept waiting for a direct send.
    ///
    /// That includes the end of a drain: if new events went on joining the backlog, steady load would never let it end.
    fn may_wait_for_kafka(&self) -> bool {
        let is_up = self.shared.broker.kafka.as_ref().is_some_and(|kafka| kafka.is_up());
        let is_direct =
            !self.pending.iter().any(|submission| stores_first(&submission.topic)) && !self.backlog.is_throttled();
        is_up && is_direct && (!self.has_backlog() || self.backlog.is_ending(self.end()))
    }

    fn send_direct(&mut self) {
        let Some(kafka) =
            self.shared.broker.kafka.as_ref().filter(|_| self.window.is_empty() && !self.pending.is_empty())
        else {
            return;
        };
        let (room, mut flight) = (self.window.room(window::DIRECT_BYTES), Flight::default());
        while let Some(next) = self.pending.pop_front_if(|next| flight.bytes == 0 || flight.bytes + next.bytes <= room)
        {
            flight.bytes += next.bytes;
            flight.records.extend(next.records);
            flight.callers.push(next.caller);
        }
        self.window.send(flight, kafka, &self.name);
    }

    /// Takes in the flight's report.
    fn settle(&mut self) {
        match self.window.take_reported() {
            Some((flight, _)) if flight.positions.is_empty() => accept(flight.callers, Status::Published),
            Some((flight, failures)) => self.settle_stored(flight, failures),
            None => {}
        }
    }

    fn oldest_caller(&self) -> Option<Instant> {
        self.window.oldest_caller().or(self.pending.front().map(|submission| submission.caller.since))
    }

    fn deadline(&self) -> Option<Instant> {
        let overdue = self.oldest_caller().map(|since| since + self.publish_wait());
        [overdue, self.backlog.paused_until, self.save_deadline()].into_iter().flatten().min()
    }

    fn publish_wait(&self) -> Duration {
        self.shared.settings.publish_wait.duration()
    }

    fn store(&self) -> &Store {
        &self.shared.broker.store
    }

    /// The position of the next entry to be stored.
    fn end(&self) -> u64 {
        self.store().extent(&self.log).next
    }

    fn has_backlog(&self) -> bool {
        self.backlog.saved < self.end()
    }
}
