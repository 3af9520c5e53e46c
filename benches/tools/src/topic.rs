//! Making, measuring and removing topics without the seconds that a JVM takes to start.

use std::time::Duration;

use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
};

use crate::Result;

pub const PATIENCE: Duration = Duration::from_secs(20);
const PARTITIONS: i32 = 3;

fn config(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("socket.nagle.disable", "true");
    config
}

/// Idempotence implies `acks=all`.
pub fn producer_config(brokers: &str) -> ClientConfig {
    let mut config = config(brokers);
    config.set("enable.idempotence", "true");
    config
}

fn consumer_config(brokers: &str) -> ClientConfig {
    let mut config = config(brokers);
    config.set("group.id", "bench-tools").set("enable.auto.commit", "false").set("fetch.queue.backoff.ms", "1");
    config
}

fn end_offsets(consumer: &BaseConsumer, topic: &str) -> Result<Vec<i64>> {
    let metadata = consumer.fetch_metadata(Some(topic), PATIENCE)?;
    let partitions = metadata.topics().first().map_or(0, |topic| topic.partitions().len());
    (0..i32::try_from(partitions)?).map(|number| Ok(consumer.fetch_watermarks(topic, number, PATIENCE)?.1)).collect()
}

fn assign(consumer: &BaseConsumer, topic: &str, offsets: &[i64]) -> Result {
    let mut list = TopicPartitionList::new();
    for (partition, &offset) in (0..).zip(offsets) {
        list.add_partition_offset(topic, partition, Offset::Offset(offset))?;
    }
    Ok(consumer.assign(&list)?)
}

/// A consumer that will see everything written to `topic` from now on.
pub fn follow(brokers: &str, topic: &str) -> Result<BaseConsumer> {
    let consumer = consumer_config(brokers).create()?;
    assign(&consumer, topic, &end_offsets(&consumer, topic)?)?;
    Ok(consumer)
}

pub async fn create(brokers: &str, topic: &str) -> Result {
    let admin: AdminClient<DefaultClientContext> = config(brokers).create()?;
    let new = NewTopic::new(topic, PARTITIONS, TopicReplication::Fixed(1));
    for outcome in admin.create_topics([&new], &AdminOptions::new()).await? {
        outcome.map_err(|(_, code)| code)?;
    }
    Ok(())
}

/// A topic that was never made is as good as deleted.
pub async fn delete(brokers: &str, topic: &str) -> Result {
    let admin: AdminClient<DefaultClientContext> = config(brokers).create()?;
    admin.delete_topics(&[topic], &AdminOptions::new().request_timeout(Some(Duration::from_secs(3)))).await?;
    Ok(())
}

/// Prints each partition's end offset: none for a topic that is not there.
pub fn print_offsets(brokers: &str, topic: &str) -> Result {
    println!("{:?}", end_offsets(&config(brokers).create()?, topic)?);
    Ok(())
}

/// Counts by reading, since transaction markers and aborted records take up offsets too.
pub fn print_committed(brokers: &str, topic: &str, from: &[i64]) -> Result {
    let consumer: BaseConsumer = consumer_config(brokers)
        .set("isolation.level", "read_committed")
        .set("enable.partition.eof", "true")
        .set("fetch.wait.max.ms", "10")
        .create()?;
    assign(&consumer, topic, from)?;
    let (mut records, mut ended) = (0_u64, vec![false; from.len()]);
    while ended.contains(&false) {
        match consumer.poll(PATIENCE).ok_or("Kafka went quiet")? {
            Ok(_) => records += 1,
            Err(KafkaError::PartitionEOF(partition)) => ended[usize::try_from(partition)?] = true,
            Err(error) => return Err(error.into()),
        }
    }
    println!("{records}");
    Ok(())
}
