//! Queues that applications pull from. A message is leased, and comes again unless it is acknowledged in time.
//!
//! Leases are in memory: after a restart, everything unacknowledged is there again.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Deliveries, Destination, Parcel};
use crate::store::{Batch, DeadLetter, Store, StoreError};

/// How far past leased messages and their successors a pull looks.
const LOOKAHEAD: usize = 20_000;
const PULL_BYTES_MAX: usize = 8 << 20;

pub struct Pulled {
    pub receipt: u64,
    pub notification: Bytes,
}

#[derive(Default)]
pub(super) struct Queues(Mutex<HashMap<String, Arc<Queue>>>);

#[derive(Default)]
struct Queue {
    leases: Mutex<HashMap<u64, Instant>>,
    changed: Notify,
}

impl Queues {
    pub fn wake(&self, name: &str) {
        self.0.lock().get(name).inspect(|queue| queue.changed.notify_waiters());
    }

    fn get(&self, name: &str) -> Arc<Queue> {
        let mut queues = self.0.lock();
        if !queues.contains_key(name) {
            queues.retain(|_, queue| Arc::strong_count(queue) > 1 || !queue.leases.lock().is_empty());
        }
        queues.entry(name.into()).or_default().clone()
    }
}

impl Queue {
    /// A subject's later messages are held back while an earlier one is leased to someone.
    fn lease(&self, store: &Store, lane: &str, count_max: usize, length: Duration) -> Result<Vec<Pulled>, StoreError> {
        let (mut leases, now) = (self.leases.lock(), Instant::now());
        leases.retain(|_, until| *until > now);
        let (mut pulled, mut held, mut damage, mut looked, mut bytes) =
            (Vec::new(), HashSet::new(), Batch::default(), 0, 0);
        store.scan_lane(lane, 0, |item| {
            match item.decode::<Parcel>() {
                Some(parcel) if leases.contains_key(&item.number) => _ = held.insert(parcel.subject),
                Some(parcel) if held.contains(&parcel.subject) => {}
                Some(parcel) => {
                    bytes += parcel.body.len();
                    pulled.push(Pulled { receipt: item.number, notification: parcel.body });
                }
                None => {
                    damage.dequeue(lane, item.number);
                    damage.bury(&DeadLetter::damaged(lane, item.number..item.number + 1));
                }
            }
            looked += 1;
            pulled.len() < count_max && looked < LOOKAHEAD && bytes < PULL_BYTES_MAX
        })?;
        if !damage.is_empty() {
            store.commit_blocking(damage)?;
        }
        leases.extend(pulled.iter().map(|message| (message.receipt, now + length)));
        Ok(pulled)
    }
}

impl Deliveries {
    /// Leases up to `count_max` messages. When there are none, it waits up to `wait` for the first.
    pub async fn pull(
        &self,
        name: &str,
        count_max: usize,
        lease: Duration,
        wait: Duration,
    ) -> Result<Vec<Pulled>, StoreError> {
        let (queue, lane, started) = (self.0.queues.get(name), Destination::Queue(name).lane(), Instant::now());
        loop {
            let (changed, leasing, lane) = (queue.changed.notified(), queue.clone(), lane.clone());
            let pulled = self.0.store.reading(move |store| leasing.lease(store, &lane, count_max, lease)).await?;
            if !pulled.is_empty() || started.elapsed() >= wait || self.0.stopping.is_cancelled() {
                return Ok(pulled);
            }
            // Nothing rings when a lease runs out.
            let _ =
                tokio::time::timeout(wait.saturating_sub(started.elapsed()).min(Duration::from_millis(500)), changed)
                    .await;
        }
    }

    /// Removes messages for good. Gives how many of them were still there.
    pub async fn acknowledge(&self, name: &str, mut receipts: Vec<u64>) -> Result<usize, StoreError> {
        let (queue, lane) = (self.0.queues.get(name), Destination::Queue(name).lane());
        receipts.sort_unstable();
        receipts.dedup();
        let removal = self.0.store.reading(move |store| {
            let mut batch = Batch::default();
            receipts.retain(|number| store.item(&lane, *number).is_ok_and(|item| item.is_some()));
            receipts.iter().for_each(|number| batch.dequeue(lane.clone(), *number));
            store.commit_blocking(batch)?;
            let mut leases = queue.leases.lock();
            receipts.iter().for_each(|number| _ = leases.remove(number));
            queue.changed.notify_waiters();
            Ok(receipts.len())
        });
        removal.await
    }

    /// Makes dead letters of a queue that no subscription feeds any more. Blocks.
    pub fn bury_queue(&self, name: &str) -> Result<(), StoreError> {
        let lane = Destination::Queue(name).lane();
        self.0
            .store
            .bury_lane(&lane, &lane, |parcel: Parcel| parcel.letter(&lane, "its queue was removed while it waited"))
    }
}
