//! Callers that record every answer, and readers that record everything that reaches Kafka.

use std::{
    collections::BTreeMap,
    io::Write,
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    message::Headers,
};

use crate::{
    ledger::{Ledger, Outcome, payload},
    support::{Answer, Node, until},
};

pub const DIRECT: &str = "test.in.faults.direct";
pub const STORED: &str = "test.in.faults.stored";
pub const PARTITIONS: i32 = 3;
pub const CATALOG: &str = "
topics:
  - {name: test.in.faults.direct, owner: test, retention: 1d, partitions: 3, key: {field: key}, schema: {type: object}}
  - {name: test.in.faults.stored, owner: test, retention: 1d, partitions: 3, key: {field: key}, schema: {type: object},
     ack: queued}
routes:
  - {name: direct, owner: test, context: /direct, topic: test.in.faults.direct}
  - {name: stored, owner: test, context: /stored, topic: test.in.faults.stored}
";

/// Each caller's path and number of keys. The one with a single key sends single events, and the others batches.
const CALLERS: [(&str, u64); 5] =
    [("/in/direct", 8), ("/in/direct", 8), ("/in/direct", 8), ("/in/stored", 8), ("/in/direct", 1)];
const ANSWER_EVERY: Duration = Duration::from_millis(100);

/// A thread that works until this is dropped.
pub struct Worker(Arc<AtomicBool>, Option<JoinHandle<()>>);

impl Worker {
    pub fn repeating(mut work: impl FnMut() + Send + 'static) -> Self {
        let is_done = Arc::new(AtomicBool::new(false));
        let flag = is_done.clone();
        let thread = std::thread::spawn(move || {
            while !flag.load(Relaxed) {
                work();
            }
        });
        Self(is_done, Some(thread))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
        let ended = self.1.take().unwrap().join();
        assert!(ended.is_ok() || std::thread::panicking());
    }
}

#[derive(Default)]
pub struct Books {
    pub ledger: Mutex<Ledger>,
    /// How many requests ended in each way.
    pub answers: Mutex<BTreeMap<String, u64>>,
    pub are_callers_hanging_up: AtomicBool,
    /// Each caller holds this for reading while it has a request out.
    gate: RwLock<()>,
}

pub struct Traffic {
    pub books: Arc<Books>,
    _callers: Vec<Worker>,
}

impl Traffic {
    /// About `rate` events a second.
    pub fn to(node: &Node, seed: u64, rate: u64) -> Self {
        let books = Arc::new(Books::default());
        let start = |(number, (path, keys)): (u64, (&'static str, u64))| {
            let mut caller = Caller {
                books: books.clone(),
                http: node.http.clone(),
                token: node.admin_token.clone(),
                port: node.port(),
                random: StdRng::seed_from_u64(seed ^ number),
                keys: number * 100..number * 100 + keys,
                rounds_max: if keys == 1 { 1 } else { (rate / 160).max(2) },
                sent: 0,
                path,
            };
            Worker::repeating(move || caller.call())
        };
        Self { _callers: (0..).zip(CALLERS).map(start).collect(), books }
    }

    /// Reads a topic from its start into the ledger.
    pub fn read(&self, brokers: &str, topic: &str) -> Worker {
        let settings = [
            ("bootstrap.servers", brokers),
            ("group.id", "test"),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "earliest"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.min.bytes", "65536"),
            ("fetch.queue.backoff.ms", "5"),
            ("reconnect.backoff.max.ms", "500"),
            ("socket.timeout.ms", "5000"),
            ("topic.metadata.refresh.interval.ms", "2000"),
        ];
        let consumer: BaseConsumer =
            ClientConfig::from_iter(settings.map(|(name, value)| (name.into(), value.into()))).create().unwrap();
        let (mut all, books) = (TopicPartitionList::new(), self.books.clone());
        (0..PARTITIONS).for_each(|partition| all.add_partition_offset(topic, partition, Offset::Beginning).unwrap());
        consumer.assign(&all).unwrap();
        Worker::repeating(move || {
            let Some(Ok(record)) = consumer.poll(Duration::from_millis(100)) else { return };
            let id =
                record.headers().and_then(|headers| headers.iter().find(|header| header.key == "waybill-id")?.value);
            let (key, value) = (record.key().unwrap_or_default(), record.payload().unwrap_or_default());
            books.ledger.lock().arrived(key, id.expect("a record has an id"), value);
        })
    }

    pub fn count(&self, answer: &str) -> u64 {
        self.books.answers.lock().get(answer).copied().unwrap_or(0)
    }

    /// Waits for more requests to end in one of these ways than can be out just now.
    #[track_caller]
    pub fn expect(&self, answers: &[&str]) {
        let count = || answers.iter().map(|answer| self.count(answer)).sum::<u64>();
        let before = count();
        until(&format!("answers like {answers:?}"), || count() > before + CALLERS.len() as u64);
    }

    /// Holds the callers back, and returns once the readers have seen the last event of every key.
    #[track_caller]
    pub fn settle(&self) -> impl Drop + use<'_> {
        let held = self.books.gate.write();
        until("every key's last event to reach Kafka", || self.books.ledger.lock().is_caught_up());
        held
    }
}

struct Caller {
    books: Arc<Books>,
    http: reqwest::blocking::Client,
    token: String,
    port: u16,
    path: &'static str,
    keys: std::ops::Range<u64>,
    /// Every request has the same numbers for all of its keys.
    sent: u64,
    rounds_max: u64,
    random: StdRng,
}

impl Caller {
    fn call(&mut self) {
        let (books, started) = (self.books.clone(), Instant::now());
        let (turn, rounds) = (books.gate.read(), self.random.random_range(1..=self.rounds_max));
        let numbers = self.sent..self.sent + rounds;
        self.sent = numbers.end;
        let lines = numbers.clone().flat_map(|number| self.keys.clone().map(move |key| payload(key, number)));
        let body = lines.collect::<Vec<_>>().join("\n");
        let kind = if self.rounds_max == 1 { "application/json" } else { "application/x-ndjson" };
        let (answer, outcome) = match books.are_callers_hanging_up.load(Relaxed) && self.random.random() {
            true => self.hang_up(kind, &body),
            false => self.post(kind, body),
        };
        self.keys.clone().for_each(|key| books.ledger.lock().answered(key, numbers.clone(), outcome));
        *books.answers.lock().entry(answer).or_default() += 1;
        drop(turn);
        std::thread::sleep(ANSWER_EVERY.mul_f64(self.random.random_range(0.0..2.0)).saturating_sub(started.elapsed()));
    }

    fn post(&self, kind: &str, body: String) -> (String, Outcome) {
        let request = self.http.post(format!("http://127.0.0.1:{}{}", self.port, self.path));
        match Answer::try_to(request.bearer_auth(&self.token).header("content-type", kind).body(body)) {
            Ok(answer) => match (answer.status, answer.json["status"].as_str(), answer.json["code"].as_str()) {
                (202, Some("queued"), _) if self.path == "/in/stored" => ("stored first".into(), Outcome::Accepted),
                (202, Some(status), _) => (status.into(), Outcome::Accepted),
                (503, _, Some(code @ ("full" | "busy"))) => (code.into(), Outcome::Refused),
                (503, _, Some(code @ "outcome_unknown")) => (code.into(), Outcome::Unknown),
                _ => panic!("no fault excuses {answer:?}"),
            },
            Err(error) if error.is_timeout() => panic!("a request was never answered"),
            Err(error) if error.is_connect() => ("not listening".into(), Outcome::Refused),
            Err(_) => ("no answer".into(), Outcome::Unknown),
        }
    }

    /// Leaves after the whole request, or after part of it.
    fn hang_up(&mut self, kind: &str, body: &str) -> (String, Outcome) {
        let (path, token, length) = (self.path, &self.token, body.len());
        let head =
            format!("POST {path} HTTP/1.1\r\nhost: test\r\nauthorization: Bearer {token}\r\ncontent-type: {kind}");
        let sent = if self.random.random() { length } else { self.random.random_range(0..length) };
        if let Ok(mut socket) = TcpStream::connect(("127.0.0.1", self.port)) {
            let _ = socket.write_all(format!("{head}\r\ncontent-length: {length}\r\n\r\n{}", &body[..sent]).as_bytes());
            std::thread::sleep(Duration::from_micros(self.random.random_range(0..5000)));
        }
        ("hung up".into(), if sent == length { Outcome::Unknown } else { Outcome::Refused })
    }
}
