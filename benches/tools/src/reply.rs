//! Both ends of request and reply, on nothing but a Kafka client.

use std::time::{Duration, Instant};

use rdkafka::{
    Message,
    message::{BorrowedMessage, Header, Headers, OwnedHeaders},
    producer::{BaseRecord, DefaultProducerContext, ThreadedProducer},
};

use crate::{
    Result, print_latencies,
    topic::{PATIENCE, follow, producer_config},
};

const CORRELATION: &str = "correlation-id";

/// Round trips left out of the figures, while connections are made.
const WARM_UP: u64 = 200;

type Producer = ThreadedProducer<DefaultProducerContext>;

fn eager_producer(brokers: &str) -> Result<Producer> {
    Ok(producer_config(brokers).set("linger.ms", "0").create()?)
}

fn correlation<'a>(message: &'a BorrowedMessage<'_>) -> Option<&'a [u8]> {
    message.headers()?.iter().find(|header| header.key == CORRELATION)?.value
}

fn send(producer: &Producer, topic: &str, id: &[u8], payload: &[u8]) -> Result {
    let headers = OwnedHeaders::new().insert(Header { key: CORRELATION, value: Some(id) });
    Ok(producer.send(BaseRecord::to(topic).key(id).payload(payload).headers(headers)).map_err(|(error, _)| error)?)
}

/// Echoes each request to `replies`, until it is killed.
pub fn respond(brokers: &str, topic: &str, replies: &str) -> Result {
    let (consumer, producer) = (follow(brokers, topic)?, eager_producer(brokers)?);
    println!("ready");
    for request in consumer.iter() {
        let request = request?;
        if let Some(id) = correlation(&request) {
            send(&producer, replies, id, request.payload().unwrap_or_default())?;
        }
    }
    Ok(())
}

/// Asks, waits for the answer, and asks again.
pub fn round_trips(brokers: &str, topic: &str, replies: &str, duration: Duration, payload: &str) -> Result {
    let (consumer, producer) = (follow(brokers, replies)?, eager_producer(brokers)?);
    let ask = |number: u64| -> Result<Duration> {
        let (id, asked) = (format!("bare-{number}"), Instant::now());
        send(&producer, topic, id.as_bytes(), payload.as_bytes())?;
        while correlation(&consumer.poll(PATIENCE).ok_or("no reply came")??) != Some(id.as_bytes()) {}
        Ok(asked.elapsed())
    };
    (0..WARM_UP).try_for_each(|number| ask(number).map(drop))?;
    let started = Instant::now();
    let latencies = (WARM_UP..).take_while(|_| started.elapsed() < duration).map(ask).collect::<Result<_>>()?;
    print_latencies(latencies, started.elapsed());
    Ok(())
}
