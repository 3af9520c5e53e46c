//! Sends records in groups, with one wake-up for all of a group's reports.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext,
    bindings::{rd_kafka_message_status, rd_kafka_msg_status_t},
    config::RDKafkaLogLevel,
    error::{KafkaError, KafkaResult},
    message::{Header, OwnedHeaders},
    producer::{BaseRecord, DeliveryResult, Producer as _, ProducerContext, PurgeConfig, ThreadedProducer},
    types::RDKafkaErrorCode as Code,
};

use super::{ASK_TIME, Health, Watcher};
use crate::event::Record;

/// Why a record was not delivered, by what to do next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Its producer was given up. It may have been written. Send it again.
    Interrupted,
    /// It timed out without ever being written.
    Unsent,
    /// The topic takes nothing just now. Wait, and send it again.
    Outage(Code),
    /// Its batch was refused for what was in it. If it was alone, the fault is its own.
    Refused(Code),
}

impl Fault {
    pub(super) fn of(error: &KafkaError) -> Self {
        match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
            Code::PurgeQueue
            | Code::PurgeInflight
            | Code::Fatal
            | Code::QueueFull
            | Code::InvalidDifferentRecord
            | Code::State => Self::Interrupted,
            code @ (Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidMessage
            | Code::InvalidMessageSize) => Self::Refused(code),
            // An error that is not known to be the record's is never a reason to give the record up.
            code => Self::Outage(code),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interrupted => out.write_str("the send was interrupted"),
            Self::Unsent => out.write_str("Kafka did not take the record in time"),
            Self::Outage(code) | Self::Refused(code) => code.fmt(out),
        }
    }
}

/// The records of a group that failed, by their place in it, in no set order.
pub type Failures = Vec<(usize, Fault)>;

type Report = Box<dyn FnOnce(Failures) + Send>;

/// Each record holds its group. When the last one lets go, the group reports.
pub(super) struct Group {
    failures: Mutex<Failures>,
    report: Mutex<Option<Report>>,
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(report) = self.report.get_mut().take() {
            report(std::mem::take(self.failures.get_mut()));
        }
    }
}

pub(super) struct Reports {
    watcher: Watcher,
    has_progressed: AtomicBool,
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.watcher.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.watcher.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = Box<(Arc<Group>, usize)>;

    fn delivery(&self, result: &DeliveryResult<'_>, opaque: Self::DeliveryOpaque) {
        let Err((error, message)) = result else { return self.has_progressed.store(true, Ordering::Relaxed) };
        // SAFETY: the pointer is librdkafka's own message, which lives until this callback returns.
        let status = unsafe { rd_kafka_message_status(message.ptr()) };
        let fault = match Fault::of(error) {
            Fault::Outage(Code::MessageTimedOut)
                if status == rd_kafka_msg_status_t::RD_KAFKA_MSG_STATUS_NOT_PERSISTED =>
            {
                Fault::Unsent
            }
            Fault::Outage(Code::MessageTimedOut) => Fault::Interrupted,
            other => other,
        };
        opaque.0.failures.lock().push((opaque.1, fault));
    }
}

pub struct Producer(pub(super) ThreadedProducer<Reports>);

impl Producer {
    pub(super) fn new(settings: &ClientConfig, health: &Arc<Health>) -> KafkaResult<Self> {
        settings
            .create_with_context(Reports { watcher: Watcher(health.clone()), has_progressed: AtomicBool::new(false) })
            .map(Self)
    }

    /// Enqueues the records in order, and never waits. `report` is called once, on another thread or on this one.
    /// It stops at a record that librdkafka will not take.
    pub fn send(&self, topic: &str, records: &[Record], report: impl FnOnce(Failures) + Send + 'static) {
        let group = Arc::new(Group { failures: Mutex::default(), report: Mutex::new(Some(Box::new(report))) });
        for (place, record) in records.iter().enumerate() {
            let add = |headers: OwnedHeaders, (key, value)| headers.insert(Header { key, value: Some(value) });
            let mut message = BaseRecord::<[u8], [u8], _>::with_opaque_to(topic, Box::new((group.clone(), place)));
            message.headers = Some(record.headers().fold(OwnedHeaders::new_with_capacity(4), add));
            (message.key, message.payload) = (record.key(), Some(record.value()));
            message.partition = record.partition().map(|partition| partition as i32);
            if let Err((error, _)) = self.0.send(message) {
                let rest = (place + 1..records.len()).map(|place| (place, Fault::Interrupted));
                group.failures.lock().extend([(place, Fault::of(&error))].into_iter().chain(rest));
                return;
            }
        }
    }

    pub(super) async fn send_one(&self, topic: &str, record: &Record) -> Result<(), Fault> {
        let (report, reported) = tokio::sync::oneshot::channel();
        self.send(topic, std::slice::from_ref(record), move |failures| drop(report.send(failures)));
        reported.await.map_err(|_| Fault::Interrupted)?.first().map_or(Ok(()), |(_, fault)| Err(*fault))
    }

    pub(super) fn has_failed(&self) -> bool {
        self.0.client().fatal_error().is_some()
    }

    /// Whether a record was acknowledged since this was last asked.
    pub(super) fn take_progress(&self) -> bool {
        self.0.context().has_progressed.swap(false, Ordering::Relaxed)
    }

    /// Asks about a topic, and gives whether Kafka answered at all. Blocks.
    pub(super) fn refresh(&self, topic: &str) -> bool {
        self.0.client().fetch_metadata(Some(topic), ASK_TIME).is_ok()
    }

    pub(super) fn flush(&self, time_max: Duration) {
        let _ = self.0.flush(time_max);
    }

    /// Lets what is already on the wire finish, then fails the rest until nobody uses the producer.
    pub(super) fn retire(producer: Arc<Self>) {
        std::thread::spawn(move || {
            producer.0.purge(PurgeConfig::default().queue());
            producer.flush(Duration::from_secs(1));
            while Arc::strong_count(&producer) > 1 || producer.0.in_flight_count() > 0 {
                producer.0.purge(PurgeConfig::default().queue().inflight());
                std::thread::sleep(Duration::from_millis(50));
            }
        });
    }
}
