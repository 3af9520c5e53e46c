//! The ids seen on a topic within its window, as 64-bit hashes. Each commit logs its new ones as one entry.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use crate::{
    event::derived_id,
    store::{self, Batch, Store, StoreError, Trim},
};

/// Past this many, the window is shorter than it was asked to be, and memory stays bounded.
const IDS_MAX: usize = 3_000_000;

pub(super) struct Seen {
    log: Arc<str>,
    ids: HashSet<u64, foldhash::fast::RandomState>,
    /// The log's entries: when, on the steady clock, and which.
    logged: VecDeque<(u64, Vec<u64>)>,
    unlogged: Vec<u64>,
}

impl Seen {
    pub fn load(store: &Store, name: &str) -> Result<Self, StoreError> {
        let mut seen = Self {
            log: format!("seen/{name}").into(),
            ids: HashSet::default(),
            logged: VecDeque::new(),
            unlogged: Vec::new(),
        };
        let entries = store.read_log(&seen.log, 0, usize::MAX)?.entries();
        seen.logged.extend(entries.map(|(_, _, entry)| store::decode(&entry).unwrap_or_default()));
        seen.ids.extend(seen.logged.iter().flat_map(|(_, ids)| ids));
        Ok(seen)
    }

    /// Notes an id, and gives whether it is new.
    pub fn is_new(&mut self, id: &str) -> bool {
        let (high, low) = derived_id([id.as_bytes()]).as_u64_pair();
        let is_new = self.ids.insert(high ^ low);
        self.unlogged.extend(is_new.then_some(high ^ low));
        is_new
    }

    pub fn expire(&mut self, now_ms: u64, window_ms: u64) {
        while let Some((_, ids)) =
            self.logged.pop_front_if(|(at_ms, _)| *at_ms + window_ms <= now_ms || self.ids.len() > IDS_MAX)
        {
            ids.iter().for_each(|id| _ = self.ids.remove(id));
        }
    }

    pub fn flush(&mut self, store: &Store, batch: &mut Batch) {
        if self.unlogged.is_empty() {
            return;
        }
        let before_position = store.extent(&self.log).next.saturating_sub(self.logged.len() as u64);
        batch.trim(self.log.clone(), Trim { before_position, ..Trim::ALL });
        let entry = (store.steady_ms(), std::mem::take(&mut self.unlogged));
        batch.append(self.log.clone(), vec![store::encode(&entry).into()]);
        self.logged.push_back(entry);
    }

    pub fn erase(self, batch: &mut Batch) {
        batch.trim(self.log, Trim { bytes_max: u64::MAX, ..Trim::ALL });
    }
}
