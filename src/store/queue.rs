//! Queues: lanes of items in the order of their arrival, each removable on its own.

use std::ops::RangeInclusive;

use redb::ReadableTable;

use super::{
    ITEMS, Store, StoreError, decode,
    seal::{Place, stamp},
};

pub struct Item {
    /// Unique over all lanes, and rising.
    pub number: u64,
    /// On the steady clock.
    pub due_ms: u64,
    /// `None` when the item is damaged.
    pub value: Option<Vec<u8>>,
}

impl Item {
    pub fn decode<T: serde::de::DeserializeOwned>(&self) -> Option<T> {
        decode(self.value.as_ref()?).ok()
    }
}

impl Store {
    /// The lane's items from number `from`, up to a count and about 1 MiB.
    pub fn read_lane(&self, lane: &str, from: u64, count_max: usize) -> Result<Vec<Item>, StoreError> {
        self.read_items(lane, from..=u64::MAX, count_max)
    }

    pub fn item(&self, lane: &str, number: u64) -> Result<Option<Item>, StoreError> {
        Ok(self.read_items(lane, number..=number, 1)?.pop())
    }

    /// Visits the whole lane, a stretch at a time, until `visit` gives `false`.
    pub fn scan_lane(&self, lane: &str, mut from: u64, mut visit: impl FnMut(Item) -> bool) -> Result<(), StoreError> {
        loop {
            let items = self.read_lane(lane, from, 1024)?;
            let Some(last) = items.last() else { return Ok(()) };
            from = last.number + 1;
            if !items.into_iter().all(&mut visit) {
                return Ok(());
            }
        }
    }

    fn read_items(&self, lane: &str, numbers: RangeInclusive<u64>, count_max: usize) -> Result<Vec<Item>, StoreError> {
        self.read(|transaction| {
            let (table, mut items, mut bytes) = (transaction.open_table(ITEMS)?, Vec::new(), 0);
            for row in table.range((lane, *numbers.start())..=(lane, *numbers.end()))?.take(count_max) {
                let (key, stored) = row?;
                let (number, stored) = (key.value().1, stored.value());
                let value = self.shared.secrets.own.open_at(Place::Item(lane, number), stored).ok();
                items.push(Item { number, due_ms: stamp(stored), value });
                bytes += stored.len();
                if bytes > 1 << 20 {
                    break;
                }
            }
            Ok(items)
        })
    }
}
