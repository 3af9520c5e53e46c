use std::{collections::HashSet, path::PathBuf, process::Command, time::Duration};

use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
    message::{Header, Headers, OwnedHeaders},
    mocking::MockCluster,
    producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer},
};
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use super::{Ran, eventually, free_ports, repository, until};

/// librdkafka's own broker, which needs no Java. It cannot create topics, and keeps only 5 MiB of a partition.
pub struct MockKafka(pub MockCluster<'static, DefaultProducerContext>);

impl MockKafka {
    pub fn with_topics(topics: &[(&str, i32)]) -> Self {
        let cluster = MockCluster::new(1).unwrap();
        topics.iter().for_each(|(name, partitions)| cluster.create_topic(name, *partitions, 1).unwrap());
        Self(cluster)
    }

    pub fn brokers(&self) -> String {
        self.0.bootstrap_servers()
    }

    pub fn settings(&self) -> String {
        format!("[kafka]\nbrokers = \"{}\"\n", self.brokers())
    }
}

/// Real Apache Kafka, through `tests/kafka`. Brokers are numbered from 1, and are killed when this is dropped.
pub struct Kafka {
    folder: TempDir,
    port: u16,
    count: u16,
}

impl Kafka {
    pub fn started() -> Self {
        let kafka = Self::formatted(1, false);
        kafka.start(None);
        kafka
    }

    pub fn formatted(count: u16, is_secure: bool) -> Self {
        let kafka = Self { folder: tempfile::tempdir().unwrap(), port: free_ports(20), count };
        let (port, count) = (kafka.port.to_string(), count.to_string());
        kafka.script(
            "format",
            &[&[&*port, "--brokers", &count][..], if is_secure { &["--secure"] } else { &[] }].concat(),
        );
        kafka
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn brokers(&self) -> String {
        (0..self.count).map(|number| format!("127.0.0.1:{}", self.port + number)).collect::<Vec<_>>().join(",")
    }

    pub fn settings(&self) -> String {
        format!("[kafka]\nbrokers = \"{}\"\n", self.brokers())
    }

    /// One broker, or all of them.
    pub fn start(&self, broker: Option<u16>) {
        self.script("start", &broker.map(|number| number.to_string()).as_deref().into_iter().collect::<Vec<_>>());
    }

    pub fn stop(&self) {
        self.script("stop", &[]);
    }

    pub fn signal(&self, broker: u16, signal: Signal) {
        let pid = std::fs::read_to_string(self.path(&format!("{broker}/pid")))
            .ok()
            .and_then(|text| Pid::from_raw(text.trim().parse().ok()?));
        pid.map(|pid| rustix::process::kill_process(pid, signal));
    }

    /// Kafka's own `topics`, `configs`, `acls` or `groups` tool.
    pub fn tool(&self, arguments: &[&str]) -> String {
        self.script("tool", arguments)
    }

    fn script(&self, command: &str, arguments: &[&str]) -> String {
        let output = Command::new(repository().join("tests/kafka"))
            .arg(command)
            .arg(self.folder.path())
            .args(arguments)
            .output();
        Ran::from(output.unwrap()).succeeded().stdout
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        (1..=self.count).for_each(|broker| self.signal(broker, Signal::KILL));
    }
}

#[derive(Clone, Debug)]
pub struct KafkaRecord {
    pub partition: i32,
    pub key: Option<String>,
    pub headers: Vec<(String, String)>,
    pub value: String,
}

impl KafkaRecord {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.value).unwrap()
    }
}

/// All that is committed on a topic now, in order within each partition.
pub fn read_topic(brokers: &str, topic: &str) -> Vec<KafkaRecord> {
    let settings = [
        ("bootstrap.servers", brokers),
        ("group.id", "test"),
        ("enable.partition.eof", "true"),
        ("enable.auto.commit", "false"),
        ("fetch.wait.max.ms", "10"),
        ("fetch.queue.backoff.ms", "5"),
    ];
    let consumer: BaseConsumer =
        ClientConfig::from_iter(settings.map(|(name, value)| (name.into(), value.into()))).create().unwrap();
    let count = eventually("the topic to exist", || {
        Some(consumer.fetch_metadata(Some(topic), Duration::from_secs(2)).ok()?.topics()[0].partitions().len())
            .filter(|count| *count > 0)
    });
    let mut partitions = TopicPartitionList::new();
    (0..count)
        .for_each(|partition| partitions.add_partition_offset(topic, partition as i32, Offset::Beginning).unwrap());
    consumer.assign(&partitions).unwrap();
    let (mut records, mut ended, text) =
        (Vec::new(), HashSet::new(), |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
    until("the end of the topic", || {
        while let Some(polled) = (ended.len() < count).then(|| consumer.poll(Duration::from_millis(100))).flatten() {
            match polled {
                Ok(message) => records.push(KafkaRecord {
                    partition: message.partition(),
                    key: message.key().map(text),
                    headers: message
                        .headers()
                        .iter()
                        .flat_map(|headers| headers.iter())
                        .map(|header| (header.key.into(), text(header.value.unwrap_or_default())))
                        .collect(),
                    value: text(message.payload().unwrap_or_default()),
                }),
                Err(KafkaError::PartitionEOF(partition)) => _ = ended.insert(partition),
                Err(_) => {}
            }
        }
        ended.len() == count
    });
    records
}

/// Writes as another producer would. Each record is a key, headers and a value.
pub fn produce<'a>(
    brokers: &str,
    topic: &str,
    records: impl IntoIterator<Item = (Option<&'a str>, &'a [(&'a str, &'a str)], &'a str)>,
) {
    let producer: BaseProducer =
        ClientConfig::new().set("bootstrap.servers", brokers).set("enable.idempotence", "true").create().unwrap();
    for (key, headers, value) in records {
        let headers = headers
            .iter()
            .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(*value) }));
        producer.send(BaseRecord::<str, str> { key, ..BaseRecord::to(topic).payload(value).headers(headers) }).unwrap();
    }
    producer.flush(Duration::from_secs(60)).unwrap();
}
