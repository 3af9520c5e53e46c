//! A few callers, each with a key of its own, who go on sending while a test breaks things.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use serde_json::json;

use crate::{
    ORDERS,
    support::{Answer, Node, read_topic, until},
    until_drained,
};

const CALLERS: usize = 8;
/// Bounds the traffic, and keeps it within what the mock cluster holds.
const PAUSE: Duration = Duration::from_millis(40);
/// It is in every payload and key.
const MARK: &str = "marmalade";

#[derive(Default)]
pub struct Load {
    accepted: AtomicUsize,
    is_published: AtomicBool,
    is_over: AtomicBool,
}

impl Load {
    #[track_caller]
    pub fn wait_for(&self, more: usize) {
        let goal = self.accepted.load(Relaxed) + more;
        until("more events to be accepted", || self.accepted.load(Relaxed) >= goal);
    }

    /// Whether the latest answer came from Kafka, and not from the outbox.
    pub fn is_published(&self) -> bool {
        self.is_published.load(Relaxed)
    }
}

struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

/// Gives, for each caller, the numbers that got a 202.
pub fn during(node: &mut Node, trouble: impl FnOnce(&mut Node, &Load)) -> Vec<Vec<u64>> {
    let (load, http, url, token) = (&Load::default(), node.http.clone(), node.url.clone(), node.admin_token.clone());
    let call = &|caller: usize| {
        let is_accepted = |n: &u64| {
            std::thread::sleep(PAUSE);
            let event = json!({"orderId": format!("{MARK}-{caller}"), "n": n});
            let answer = Answer::try_to(http.post(format!("{url}/in/orders")).bearer_auth(&token).json(&event));
            let Some(answer) = answer.ok().filter(|answer| answer.status == 202) else { return false };
            load.is_published.store(answer.json["status"] == "published", Relaxed);
            load.accepted.fetch_add(1, Relaxed);
            true
        };
        (0..).take_while(|_| !load.is_over.load(Relaxed)).filter(is_accepted).collect()
    };
    std::thread::scope(|scope| {
        let ending = Ending(load);
        let callers: Vec<_> = (0..CALLERS).map(|caller| scope.spawn(move || call(caller))).collect();
        trouble(node, load);
        drop(ending);
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    })
}

/// Every accepted event is on Kafka, first seen in its key's order, and none is readable on Waybill's disk.
pub fn assert_all_arrived(node: &Node, brokers: &str, accepted: &[Vec<u64>]) {
    until_drained(node);
    let records = read_topic(brokers, ORDERS);
    for (caller, accepted) in accepted.iter().enumerate() {
        let (key, mut seen) = (format!("{MARK}-{caller}"), HashSet::new());
        let own = records.iter().filter(|record| record.key.as_ref() == Some(&key));
        let first = own.filter(|record| seen.insert(record.header("waybill-id")));
        let numbers = first.map(|record| record.json()["payload"]["n"].as_u64().unwrap());
        assert_eq!(&numbers.filter(|n| accepted.binary_search(n).is_ok()).collect::<Vec<_>>(), accepted, "{key}");
    }
    for file in ["data/waybill.redb", "log"] {
        assert!(memchr::memmem::find(&std::fs::read(node.path(file)).unwrap(), MARK.as_bytes()).is_none(), "{file}");
    }
    eprintln!("{} events accepted, {} records on Kafka", accepted.concat().len(), records.len());
}
