//! Every librdkafka setting that a promise depends on.

use rdkafka::ClientConfig;

use crate::{broker::BrokerError, config};

/// Users may override these, except where a [`Role`] sets its own.
const DEFAULTS: [(&str, &str); 10] = [
    ("client.id", "waybill"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
    ("socket.connection.setup.timeout.ms", "10000"),
    ("reconnect.backoff.max.ms", "1000"),
    ("topic.metadata.refresh.interval.ms", "30000"),
    ("topic.metadata.propagation.max.ms", "5000"),
    // Records are grouped before they reach librdkafka, so a lone caller waits for nothing.
    ("linger.ms", "0"),
    // A full queue would otherwise stop fetching for a second.
    ("fetch.queue.backoff.ms", "5"),
    ("queued.max.messages.kbytes", "8192"),
];

/// Users may repeat these with one of the listed values, and may not change them.
const FIXED: [(&[&str], &[&str], &str); 8] = [
    (&["acks", "request.required.acks"], &["all", "-1"], "must be `all`, or a 202 could be lost"),
    (&["enable.idempotence"], &["true"], "must be `true`, or retries could reorder events"),
    (&["message.timeout.ms", "delivery.timeout.ms"], &["0"], "must be 0, or a slow event could be overtaken"),
    (
        &["retries", "message.send.max.retries", "enable.gapless.guarantee"],
        &[],
        "is set by Waybill, to keep events in order",
    ),
    (
        &["partitioner"],
        &["murmur2_random"],
        "must be `murmur2_random`, so that keys land where Java's producer puts them",
    ),
    (
        &["transactional.id", "group.id", "enable.auto.commit", "auto.offset.reset", "isolation.level"],
        &[],
        "is set by Waybill for each client",
    ),
    (&["delivery.report.only.error", "allow.auto.create.topics"], &["false"], "must be `false`"),
    (&["bootstrap.servers", "metadata.broker.list"], &[], "is set by `kafka.brokers`"),
];

pub(super) fn common(kafka: &config::Kafka, limits: &config::Limits) -> Result<ClientConfig, BrokerError> {
    let mut settings = ClientConfig::new();
    settings.set("bootstrap.servers", kafka.brokers.join(",")).set("allow.auto.create.topics", "false");
    settings.set("message.max.bytes", (limits.event_size.0 + 1024).to_string());
    settings.extend(DEFAULTS.map(|(name, value)| (name.to_owned(), value.to_owned())));
    for (name, value) in &kafka.properties {
        let value = value.text().unwrap_or_default();
        match FIXED.iter().find(|(names, ..)| names.contains(&name.as_str())) {
            Some((_, allowed, _)) if allowed.contains(&value.to_lowercase().as_str()) => {}
            Some((.., reason)) => return Err(BrokerError::Property(name.clone(), reason)),
            None => drop(settings.set(if name == "queue.buffering.max.ms" { "linger.ms" } else { name }, value)),
        }
    }
    // librdkafka's own message would quote the value, which may be a password.
    match settings.create_native_config() {
        Err(rdkafka::error::KafkaError::ClientConfig(_, _, name, _)) => {
            Err(BrokerError::Property(name, "is not a librdkafka property of this build, or its value is not valid"))
        }
        other => Ok(other.map(|_| settings)?),
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Admin,
    Prompt,
    Bulk,
    Careful,
    Urgent,
    Unacknowledged,
    Transactional,
    Consumer,
}

impl Role {
    pub fn settings(self, common: &ClientConfig) -> ClientConfig {
        // Without this, librdkafka carries on past a refused batch, and its innocent records come out of order.
        const GAPLESS: (&str, &str) = ("enable.gapless.guarantee", "true");
        const PRODUCER: [(&str, &str); 5] = [
            ("acks", "all"),
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("message.timeout.ms", "0"),
            // The outbox's windows bound the queue, in bytes.
            ("queue.buffering.max.messages", "0"),
        ];
        let own: &[(&str, &str)] = match self {
            Self::Admin => &[],
            Self::Prompt => &[GAPLESS, ("sticky.partitioning.linger.ms", "0")],
            Self::Bulk => &[GAPLESS, ("sticky.partitioning.linger.ms", "0"), ("linger.ms", "1")],
            Self::Careful => &[("message.timeout.ms", "10000")],
            Self::Urgent => &[("message.timeout.ms", "1500"), ("sticky.partitioning.linger.ms", "0")],
            Self::Unacknowledged => &[
                ("acks", "0"),
                ("enable.idempotence", "false"),
                ("retries", "0"),
                ("message.timeout.ms", "3000"),
                ("queue.buffering.max.kbytes", "32768"),
                ("linger.ms", "1"),
            ],
            Self::Transactional => &[
                ("message.timeout.ms", "15000"),
                ("transaction.timeout.ms", "30000"),
                ("linger.ms", "1"),
                ("retry.backoff.ms", "10"),
            ],
            Self::Consumer => &[
                ("enable.auto.commit", "false"),
                ("enable.auto.offset.store", "false"),
                ("auto.offset.reset", "earliest"),
                ("isolation.level", "read_committed"),
                ("partition.assignment.strategy", "cooperative-sticky"),
                ("session.timeout.ms", "6000"),
                ("heartbeat.interval.ms", "500"),
                ("fetch.wait.max.ms", "100"),
                ("fetch.error.backoff.ms", "100"),
            ],
        };
        let base = if matches!(self, Self::Admin | Self::Consumer) { &[][..] } else { &PRODUCER };
        let mut settings = common.clone();
        settings.extend(base.iter().chain(own).map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
        settings
    }
}
