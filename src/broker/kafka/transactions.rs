//! Exactly once: a transaction holds the records and the outbox position that follows them.
//!
//! The position is a consumer group's offset on the topic's first partition. After a crash or any doubt, a new
//! producer settles the old one's transaction and reads the position back. Its metadata is the id of the last record
//! sent, so a position that belongs to another history of this store (a restored disk image) is not believed.

use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use rdkafka::{
    Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata},
    error::{KafkaError, KafkaResult},
    producer::Producer as _,
    types::RDKafkaErrorCode,
};

use super::{Failures, Fault, Kafka, Producer, settings::Role};
use crate::event::Record;

const STEP_TIME: Duration = Duration::from_secs(20);

/// Gives the id of the outbox entry at a position.
type Witness = Box<dyn Fn(u64) -> Option<String> + Send>;

pub struct Transactor {
    kafka: Arc<Kafka>,
    topic: Arc<str>,
    /// Both the transactional id and the group.
    name: String,
    witness: Witness,
    session: Option<Session>,
}

struct Session {
    producer: Arc<Producer>,
    group: ConsumerGroupMetadata,
    /// Everything before this position is on Kafka.
    committed: u64,
}

impl Drop for Session {
    fn drop(&mut self) {
        Producer::retire(self.producer.clone());
    }
}

impl Transactor {
    pub fn new(kafka: Arc<Kafka>, store_id: &str, topic: Arc<str>, witness: Witness) -> Self {
        Self { kafka, name: format!("waybill-{store_id}-{topic}"), topic, witness, session: None }
    }

    /// Sends the entries at `positions`, less those that Kafka already has. All succeed or all fail. Blocks.
    pub fn send(&mut self, positions: &[u64], records: &[Record]) -> Failures {
        let mut culprits = Vec::new();
        let Err(error) = self.transact(positions, records, &mut culprits) else { return Vec::new() };
        self.session = None;
        let outage = culprits.iter().map(|(_, fault)| *fault).find(|fault| matches!(fault, Fault::Outage(_)));
        let is_explained = culprits.iter().any(|(_, fault)| matches!(fault, Fault::Refused(_)));
        let general = outage.unwrap_or(match (is_explained, Fault::of(&error)) {
            (false, Fault::Outage(code)) => Fault::Outage(code),
            _ => Fault::Interrupted,
        });
        let mut failures: Failures = (0..records.len()).map(|place| (place, general)).collect();
        for (place, fault) in culprits.into_iter().filter(|(_, fault)| matches!(fault, Fault::Refused(_))) {
            failures[place].1 = fault;
        }
        failures
    }

    fn transact(&mut self, positions: &[u64], records: &[Record], culprits: &mut Failures) -> KafkaResult<()> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.recover()?,
        };
        let session = self.session.insert(session);
        let done = positions.partition_point(|position| *position < session.committed);
        let (Some(last), Some(record)) = (positions[done..].last(), records.last()) else { return Ok(()) };
        let producer = &session.producer.0;
        producer.begin_transaction()?;
        let (report, reported) = mpsc::channel();
        session.producer.send(&self.topic, &records[done..], move |failures| drop(report.send(failures)));
        let mut offsets = TopicPartitionList::new();
        let mut offset = offsets.add_partition(&self.topic, 0);
        offset.set_offset(Offset::Offset(*last as i64 + 1))?;
        offset.set_metadata(record.id().unwrap_or_default());
        let offsets_sent = producer.send_offsets_to_transaction(&offsets, &session.group, STEP_TIME);
        let interrupted = || KafkaError::MessageProduction(RDKafkaErrorCode::PurgeQueue);
        let failures: Failures = reported.recv_timeout(STEP_TIME).map_err(|_| interrupted())?;
        culprits.extend(failures.into_iter().map(|(place, fault)| (place + done, fault)));
        offsets_sent?;
        if !culprits.is_empty() {
            return Err(interrupted());
        }
        producer.commit_transaction(STEP_TIME)?;
        session.committed = last + 1;
        Ok(())
    }

    fn recover(&self) -> KafkaResult<Session> {
        let producer = Producer::new(
            Role::Transactional.settings(&self.kafka.settings).set("transactional.id", &self.name),
            &self.kafka.health,
        )?;
        producer.0.init_transactions(STEP_TIME)?;
        let mut settings = Role::Consumer.settings(&self.kafka.settings);
        // It would warn of every setting that is meant for producers.
        let consumer: BaseConsumer =
            settings.set("group.id", &self.name).set_log_level(RDKafkaLogLevel::Error).create()?;
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition(&self.topic, 0);
        let found = consumer.committed_offsets(wanted, STEP_TIME)?;
        let mut committed = 0;
        for element in found.elements() {
            element.error()?;
            if let Offset::Offset(position @ 1..) = element.offset()
                && (self.witness)(position as u64 - 1).as_deref() == Some(element.metadata())
            {
                committed = position as u64;
            }
        }
        let group = consumer.group_metadata().ok_or(KafkaError::Global(RDKafkaErrorCode::InvalidGroupId))?;
        Ok(Session { producer: Arc::new(producer), group, committed })
    }
}
