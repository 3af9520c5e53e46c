//! Sends a lane's backlog, and decides what a failure means.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Lane,
    window::{DRAIN_BYTES, Flight},
};
use crate::{
    broker::kafka::{Failures, Fault, Kafka, Transactor},
    catalog::spec::Guarantee,
    event::Record,
    publish::aside::Refused,
    store::{DeadLetter, StoreError, wall_ms},
};

const READ_AHEAD_ENTRIES_MIN: u64 = 2048;
/// Long enough for a failed producer to be replaced.
const AFTER_INTERRUPTION: Duration = Duration::from_millis(150);
/// A producer that gets nothing through for this long is given up: it may be wedged, or spinning on a frozen broker.
const STUCK_AFTER: Duration = Duration::from_secs(20);
/// Kafka has aborted a transaction by then. librdkafka's own time limits do not all hold: after a broker's crash,
/// `send_offsets_to_transaction` may never return.
const TRANSACTION_TIME: Duration = Duration::from_secs(30);
const THROTTLE_FOR: Duration = Duration::from_secs(600);

pub struct Backlog {
    /// The synced cursor.
    pub saved: u64,
    pub saved_at: Instant,
    /// The next position to read from the log.
    pub unread: u64,
    /// Entries that failed or were read ahead, each with whether it must go alone.
    pub again: BTreeMap<u64, (Record, bool)>,
    /// Passed by the cursor, and to be committed with it.
    pub refused: Vec<Refused>,
    pub lost: Vec<DeadLetter>,
    /// Kafka has acknowledged something since the last sign of trouble.
    pub is_flowing: bool,
    pub paused_until: Option<Instant>,
    /// The next send finds out whether an outage is over.
    is_probing: bool,
    /// A smaller window, for a topic that refuses whole batches, and until when it holds.
    throttle: Option<(usize, Instant)>,
    /// The size of the last batch that was refused, until one of its records is found to be at fault.
    unexplained_bytes: Option<usize>,
    up_since: Instant,
    transactor: Option<Arc<Mutex<Transactor>>>,
}

impl Backlog {
    pub fn starting_at(position: u64) -> Self {
        Self {
            saved: position,
            saved_at: Instant::now(),
            unread: position,
            again: BTreeMap::new(),
            refused: Vec::new(),
            lost: Vec::new(),
            is_flowing: false,
            paused_until: None,
            is_probing: false,
            throttle: None,
            unexplained_bytes: None,
            up_since: Instant::now(),
            transactor: None,
        }
    }

    /// A transactional producer that has sat through an outage is not trusted again.
    pub fn resume(&mut self) {
        (self.paused_until, self.up_since, self.transactor) = (None, Instant::now(), None);
    }

    pub fn is_throttled(&self) -> bool {
        self.throttle.is_some_and(|(_, until)| Instant::now() < until)
    }

    /// Whether the last of it is on its way to a Kafka that is answering.
    pub fn is_ending(&self, end: u64) -> bool {
        self.is_flowing && self.unread == end && !self.is_next_alone()
    }

    fn is_next_alone(&self) -> bool {
        self.again.first_key_value().is_some_and(|(_, (_, alone))| *alone || self.is_probing)
    }

    fn window_bytes(&self) -> usize {
        self.throttle.filter(|_| self.is_throttled()).map_or(DRAIN_BYTES, |(bytes, _)| bytes)
    }

    fn pause(&mut self, length: Duration) {
        self.paused_until = self.paused_until.max(Some(Instant::now() + length));
    }
}

impl Lane {
    pub(super) async fn drain(&mut self) {
        let Some(kafka) = self.shared.broker.kafka.clone().filter(|kafka| kafka.is_up()) else { return };
        let is_transactional = self.topic.as_ref().is_some_and(|topic| topic.spec.delivery == Guarantee::Exactly);
        // Twice, so that the flight after this one is read while this one is out.
        for _ in 0..2 {
            let room = self.window.room(self.backlog.window_bytes());
            if self.backlog.paused_until.is_some() {
                return;
            } else if let Err(error) = self.read_ahead(room).await {
                self.progress.lock().trouble = Some(format!("its outbox cannot be read: {error}"));
                return self.backlog.pause(Duration::from_secs(1));
            } else if !self.window.is_empty() || self.backlog.again.is_empty() {
                return;
            }
            match self.next_flight(room) {
                flight if is_transactional => self.send_in_transaction(flight, &kafka),
                flight if flight.is_alone => self.send_alone(flight, &kafka),
                flight => self.window.send(flight, &kafka, &self.name),
            }
        }
    }

    /// While a flight is out, a few entries are left in the log, where more will join them.
    async fn read_ahead(&mut self, bytes: usize) -> Result<(), StoreError> {
        let unread_min = if self.window.is_empty() { 1 } else { READ_AHEAD_ENTRIES_MIN };
        while self.backlog.again.is_empty() && self.backlog.unread + unread_min <= self.end() {
            let read = self.read_on(bytes).await?;
            self.backlog.again.extend(read.into_iter().map(|(position, record)| (position, (record, false))));
        }
        Ok(())
    }

    fn next_flight(&mut self, bytes_max: usize) -> Flight {
        let is_alone = self.backlog.is_next_alone();
        let mut flight = Flight { is_alone, ..Flight::default() };
        while let Some(next) = self.backlog.again.first_entry() {
            let (record, alone) = next.get();
            // A read ends on a whole frame, and its tail is not worth a flight of its own.
            let slack = if self.backlog.throttle.is_some() { 0 } else { 64 << 10 };
            if !flight.records.is_empty() && (is_alone || *alone || flight.bytes + record.size() > bytes_max + slack) {
                break;
            }
            let (position, (record, _)) = next.remove_entry();
            flight.bytes += record.size();
            flight.positions.push(position);
            flight.records.push(record);
        }
        flight
    }

    /// Reads on from `unread`. Entries that no longer open become a dead letter that says so.
    pub(super) async fn read_on(&mut self, bytes: usize) -> Result<Vec<(u64, Record)>, StoreError> {
        let (log, from) = (self.log.clone(), self.backlog.unread);
        let chunk = self.store().reading(move |store| store.read_log(&log, from, bytes)).await?;
        if chunk.next == from {
            return Err(StoreError::Damaged);
        }
        self.backlog.lost.extend(chunk.damaged.clone().map(|positions| DeadLetter::damaged(&self.name, positions)));
        self.backlog.unread = chunk.next;
        Ok(chunk.entries().map(|(position, _, entry)| (position, Record::from_stored(entry))).collect())
    }

    fn send_alone(&mut self, flight: Flight, kafka: &Arc<Kafka>) {
        let (kafka, topic, record, is_probe) =
            (kafka.clone(), self.name.clone(), flight.records[0].clone(), self.backlog.is_probing);
        self.window.send_by(flight, async move {
            if is_probe {
                kafka.look_again(&topic).await;
            }
            kafka.send_alone(&topic, &record).await.err().map(|fault| (0, fault)).into_iter().collect()
        });
    }

    fn send_in_transaction(&mut self, flight: Flight, kafka: &Arc<Kafka>) {
        let (store, log) = (self.store().clone(), self.log.clone());
        // One that is still held has outstayed its time. Its successor fences it.
        self.backlog.transactor.take_if(|transactor| Arc::strong_count(transactor) > 1);
        let transactor = self.backlog.transactor.get_or_insert_with(|| {
            let store_id = store.id().to_owned();
            let witness = move |position| {
                let (found, _, entry) = store.read_log(&log, position, 1).ok()?.entries().next()?;
                Record::from_stored(entry).id().filter(|_| found == position).map(String::from)
            };
            Arc::new(Mutex::new(Transactor::new(kafka.clone(), &store_id, self.name.clone(), Box::new(witness))))
        });
        let (transactor, positions, records) = (transactor.clone(), flight.positions.clone(), flight.records.clone());
        let all_interrupted = (0..records.len()).map(|place| (place, Fault::Interrupted));
        let sending = tokio::task::spawn_blocking(move || transactor.lock().send(&positions, &records));
        self.window.send_by(flight, async {
            let reported = tokio::time::timeout(TRANSACTION_TIME, sending).await;
            reported.ok().and_then(Result::ok).unwrap_or_else(|| all_interrupted.collect())
        });
    }

    pub(super) fn settle_stored(&mut self, flight: Flight, failures: Failures) {
        let backlog = &mut self.backlog;
        metrics::counter!("waybill_outbox_delivered_total").increment((flight.records.len() - failures.len()) as u64);
        let (mut trouble, mut refused_bytes) = (None, 0);
        (backlog.is_flowing, backlog.is_probing) = (failures.is_empty(), false);
        for (place, fault) in failures {
            let (position, record) = (flight.positions[place], flight.records[place].clone());
            match fault {
                Fault::Refused(_) if flight.is_alone => {
                    backlog.refused.push(Refused::new(position, &record, fault));
                    backlog.unexplained_bytes = None;
                    continue;
                }
                Fault::Refused(_) => refused_bytes += record.size(),
                Fault::Interrupted | Fault::Unsent => backlog.pause(AFTER_INTERRUPTION),
                Fault::Outage(_) => trouble = Some(fault),
            }
            backlog.again.insert(position, (record, matches!(fault, Fault::Refused(_))));
        }
        if refused_bytes > 0 {
            backlog.unexplained_bytes = Some(refused_bytes);
        } else if !backlog.is_next_alone()
            && let Some(bytes) = backlog.unexplained_bytes.take()
        {
            // Each record passed alone, so it was the batch that was too large.
            backlog.throttle = Some((bytes / 2, Instant::now() + THROTTLE_FOR));
        }
        let mut progress = self.progress.lock();
        if let Some(fault) = trouble {
            if progress.trouble.is_none() {
                tracing::warn!(topic = &*self.name, %fault, "the topic is paused, and its events are kept");
            }
            backlog.is_probing = true;
            backlog.pause(self.shared.settings.retry_every.duration());
            progress.trouble = Some(fault.to_string());
        } else if backlog.is_flowing {
            (progress.trouble, progress.next_retry_at) = (None, None);
        }
    }

    /// An outage costs no retries: a tick only moves the times that waiting entries show.
    pub(super) fn tick(&mut self) {
        self.topic = self.shared.catalog.load().topic(&self.name).cloned().or(self.topic.take());
        let kafka = self.shared.broker.kafka.as_ref().filter(|kafka| kafka.is_up());
        let waited = self.window.waited();
        if !self.has_backlog() || (kafka.is_some() && self.backlog.is_flowing && waited < self.publish_wait()) {
            return;
        }
        let is_stuck = waited.min(self.backlog.up_since.elapsed()) > STUCK_AFTER;
        if let Some((kafka, producer)) =
            self.shared.broker.kafka.as_ref().zip(self.window.producer()).filter(|_| is_stuck)
        {
            kafka.replace(producer);
        }
        let (now, mut progress) = (wall_ms(), self.progress.lock());
        (progress.tried, progress.last_attempt_at) = (self.end(), Some(now));
        progress.next_retry_at = Some(now + self.shared.settings.retry_every.as_millis() as i64);
        if kafka.is_some() && waited > self.shared.settings.retry_every.duration() {
            progress
                .trouble
                .get_or_insert_with(|| "Kafka answers, but does not acknowledge this topic's records".into());
        }
    }
}
