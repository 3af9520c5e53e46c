//! A table of state by subject, with a bounded cache in front. Changes wait in the cache for the next commit.

use std::{collections::HashMap, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use crate::store::{Batch, Store, StoreError};

const CACHED_MAX: usize = 20_000;

pub(super) struct Rows<T> {
    space: Arc<str>,
    cache: HashMap<String, (T, bool), foldhash::fast::RandomState>,
    changed: Vec<String>,
}

impl<T: Default + Serialize + DeserializeOwned> Rows<T> {
    pub fn new(space: String) -> Self {
        Self { space: space.into(), cache: HashMap::default(), changed: Vec::new() }
    }

    /// Runs `work` on a subject's state. It gives its result, and whether it changed the state.
    pub fn with<R>(
        &mut self,
        store: &Store,
        subject: &str,
        work: impl FnOnce(&mut T) -> (R, bool),
    ) -> Result<R, StoreError> {
        let (state, is_changed) = match self.cache.get_mut(subject) {
            Some(cached) => cached,
            None => {
                // Damaged state is forgotten: that costs a repeat at worst, where an error would stop every subscription.
                let row = store
                    .get(&self.space, store.key(&[subject.as_bytes()]))
                    .or_else(|error| matches!(error, StoreError::Damaged).then_some(None).ok_or(error))?;
                self.cache
                    .entry(subject.into())
                    .or_insert((row.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default(), false))
            }
        };
        let (result, changes) = work(state);
        if changes && !std::mem::replace(is_changed, true) {
            self.changed.push(subject.into());
        }
        Ok(result)
    }

    pub fn is_full(&self) -> bool {
        self.cache.len() > 2 * CACHED_MAX
    }

    /// `kept_ms` says how long a state matters, or `None` if it no longer does. The batch must be committed next.
    pub fn flush(&mut self, store: &Store, batch: &mut Batch, kept_ms: impl Fn(&T) -> Option<u64>) {
        for subject in self.changed.drain(..) {
            let (key, Some((state, is_changed))) = (store.key(&[subject.as_bytes()]), self.cache.get_mut(&subject))
            else {
                continue;
            };
            *is_changed = false;
            match kept_ms(state) {
                Some(kept_ms) => batch.put_until(
                    self.space.clone(),
                    key,
                    store.steady_ms().saturating_add(kept_ms),
                    serde_json::to_vec(state).unwrap_or_default(),
                ),
                None => batch.delete(self.space.clone(), key),
            }
        }
        if self.cache.len() > CACHED_MAX {
            self.cache.clear();
        }
    }

    /// Starts from what another table has committed.
    pub fn copy_from(&self, other: &Self, store: &Store) -> Result<(), StoreError> {
        let (mut batch, mut count, mut result) = (Batch::default(), 0_usize, Ok(()));
        store.scan(&other.space, |key, expires_ms, value| {
            batch.put_until(self.space.clone(), key, expires_ms, value);
            count += 1;
            if count.is_multiple_of(CACHED_MAX) && result.is_ok() {
                result = store.commit_blocking(std::mem::take(&mut batch)).map(drop);
            }
        })?;
        result.and_then(|()| store.commit_blocking(batch).map(drop))
    }

    pub fn erase(self, store: &Store, batch: &mut Batch) -> Result<(), StoreError> {
        store.scan(&self.space, |key, _, _| batch.delete(self.space.clone(), key))
    }
}
