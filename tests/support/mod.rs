//! What the tests share: the real binary in a folder of its own, Kafka, and polling to a deadline.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod kafka;
mod node;
mod python;
mod receiver;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

pub use kafka::{Kafka, KafkaRecord, MockKafka, produce, read_topic};
pub use node::{Answer, Node, Ran, waybill};
pub use python::Python;
pub use receiver::{Received, Receiver, Reply, hex_hmac};

const DEADLINE: Duration = Duration::from_secs(90);

/// Polls until `look` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

pub fn repository() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

/// The folder of the public test sets, which are read where they lie.
pub fn public_sets() -> PathBuf {
    std::env::var_os("PUBLIC_SETS").expect("PUBLIC_SETS names the folder of the public test sets").into()
}

/// The first of `count` ports in a row that are free, below the range that the system hands out by itself.
pub fn free_ports(count: u16) -> u16 {
    let is_free = |port: u16| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok();
    std::iter::repeat_with(|| rand::random_range(12_000..32_000))
        .find(|first| (*first..first + count).all(is_free))
        .unwrap()
}
