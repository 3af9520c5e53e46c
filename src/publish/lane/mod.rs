//! A lane: the one task that orders all of a topic's sends.
//!
//! - Callers' records go straight to Kafka only while the outbox holds nothing undelivered for the topic, and that
//!   fact is synced. Otherwise a crash would replay old entries after newer ones.
//! - When `publish_wait` passes, everything unacknowledged is stored in order and its callers are answered. The same
//!   sends stay out with Kafka, and their reports now move the outbox's cursor.
//! - After a failure nothing more is sent until every report is in. What failed then goes first.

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

/// While earlier records are out, new ones wait this long for company, unless there are already this many bytes.
const GATHER_TIME: Duration = Duration::from_millis(2);
const GATHER_BYTES: usize = 512 << 10;

type Answer = oneshot::Sender<Result<Accepted, PublishError>>;

pub(super) enum Message {
    Submit(Submission),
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

pub(super) struct Handle {
    inbox: mpsc::UnboundedSender<Message>,
    pub progress: Arc<Mutex<Progress>>,
}

impl Handle {
    pub fn tell(&self, message: Message) {
        // A stopped lane drops the message, and with it the channel on which its sender waits.
        let _ = self.inbox.send(message);
    }
}

pub(super) struct Lane {
    shared: Arc<Shared>,
    name: Arc<str>,
    log: Arc<str>,
    /// As the newest submission or tick knew it.
    topic: Option<Arc<Topic>>,
    inbox: mpsc::UnboundedSender<Message>,
    progress: Arc<Mutex<Progress>>,
    /// Neither sent nor stored yet.
    pending: VecDeque<Submission>,
    window: Window,
    backlog: Backlog,
}

impl Lane {
    pub fn spawn(shared: Arc<Shared>, name: Arc<str>) -> Result<Handle, StoreError> {
        let progress = Progress::load(&shared.broker.store, &name)?;
        let (inbox, messages) = mpsc::unbounded_channel();
        let (runtime, backlog) = (shared.runtime.clone(), Backlog::starting_at(progress.delivered));
        let handle = Handle { inbox: inbox.clone(), progress: Arc::new(Mutex::new(progress)) };
        let lane = Self {
            topic: shared.catalog.load().topic(&name).cloned(),
            window: Window::new(shared.window_bytes.clone()),
            log: outbox::log(&name),
            progress: handle.progress.clone(),
            pending: VecDeque::new(),
            shared,
            name,
            inbox,
            backlog,
        };
        runtime.spawn(lane.run(messages));
        Ok(handle)
    }

    async fn run(mut self, mut messages: mpsc::UnboundedReceiver<Message>) {
        let mut arrived = Vec::new();
        loop {
            match self.deadline() {
                Some(deadline) => {
                    drop(tokio::time::timeout_at(deadline, messages.recv_many(&mut arrived, usize::MAX)).await)
                }
                None => drop(messages.recv_many(&mut arrived, usize::MAX).await),
            }
            if self.window.is_empty() && matches!(arrived[..], [Message::Submit(_)]) {
                // Requests that are already readable get to join this send.
                tokio::task::yield_now().await;
                arrived.extend(std::iter::from_fn(|| messages.try_recv().ok()));
            }
            for message in arrived.drain(..) {
                match message {
                    Message::Submit(submission) => {
                        self.topic = Some(submission.topic.clone());
                        self.pending.push_back(submission);
                    }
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
        let Some(kafka) = self.shared.broker.kafka.clone().filter(|_| !self.pending.is_empty()) else { return };
        let has_gathered = self.window.newest_sent().is_none_or(|sent| sent + GATHER_TIME <= Instant::now());
        if self.window.is_troubled()
            || !(has_gathered || self.pending.iter().map(|waiting| waiting.bytes).sum::<usize>() >= GATHER_BYTES)
        {
            return;
        }
        let (room, mut flight) = (self.window.room(window::DIRECT_BYTES), Flight::default());
        let is_first = self.window.is_empty();
        while let Some(next) =
            self.pending.pop_front_if(|next| flight.bytes + next.bytes <= room || (is_first && flight.bytes == 0))
        {
            flight.bytes += next.bytes;
            flight.records.extend(next.records);
            flight.callers.push(next.caller);
        }
        if !flight.callers.is_empty() {
            self.window.send(flight, &kafka, &self.name, &self.inbox);
        }
    }

    /// Takes in the reports of the oldest flights.
    fn settle(&mut self) {
        while let Some((flight, failures)) = self.window.pop_reported() {
            match flight.positions.is_empty() {
                true => accept(flight.callers, Status::Published),
                false => self.settle_stored(flight, failures),
            }
        }
    }

    fn oldest_caller(&self) -> Option<Instant> {
        self.window.oldest_caller().or(self.pending.front().map(|submission| submission.caller.since))
    }

    fn deadline(&self) -> Option<Instant> {
        let overdue = self.oldest_caller().map(|since| since + self.publish_wait());
        let gathered = self.window.newest_sent().filter(|_| !self.pending.is_empty()).map(|sent| sent + GATHER_TIME);
        [gathered.filter(|time| *time > Instant::now()), overdue, self.backlog.paused_until, self.save_deadline()]
            .into_iter()
            .flatten()
            .min()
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
