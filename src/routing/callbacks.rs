//! Callbacks: a row says where a request's result goes, until the result or its deadline makes a delivery of it.
//!
//! Deadlines wait in one lane for each length of timeout, so each lane is in the order in which it falls due.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Answer, Prepared, Remember, Router, RoutingError};
use crate::{
    catalog::Route,
    delivery::{Callback, Deliveries, Destination, Parcel},
    publish::PublishError,
    store::{self, Batch, Store, StoreError},
};

const SPACE: &str = "callbacks";
const DEADLINES: &str = "deadlines/";

#[derive(Serialize, Deserialize)]
struct Expected {
    callback: Callback,
    lane: Arc<str>,
    due_ms: u64,
}

impl Router {
    pub(super) async fn publish_with_callback(
        &self,
        prepared: Prepared,
        route: &Route,
        url: &Url,
        remember: &Remember<'_>,
    ) -> Result<(Answer, Batch), RoutingError> {
        let (store, lane, timeout) = (&self.0.store, Destination::callback_lane(url), route.callback_timeout());
        if !store.has_disk() || !self.0.deliveries.has_room(&lane, 1.0) {
            return Err(PublishError::Full.into());
        }
        let secret =
            route.spec.callback.as_ref().and_then(|callback| callback.secret.as_ref()?.text()).map(String::from);
        let expected = Expected {
            callback: Callback { url: url.to_string(), secret },
            lane,
            due_ms: store.steady_ms() + timeout.as_millis(),
        };
        let (key, mut batch) = (store.key(&[prepared.id.as_bytes()]), Batch::default());
        batch.put(SPACE, key, store::encode(&expected));
        batch.enqueue(format!("{DEADLINES}{timeout}"), expected.due_ms, prepared.id.clone().into());
        store.commit(batch).await.map_err(|_| PublishError::Unavailable)?;
        let published = self.publish(prepared, remember).await;
        if let Err(RoutingError::Publish(PublishError::Full)) = published {
            let mut batch = Batch::default();
            batch.delete(SPACE, key);
            let _ = store.commit(batch).await;
        }
        published
    }

    /// When a request that still waits for its result will time out.
    pub fn awaited_until(&self, id: &str) -> Result<Option<jiff::Timestamp>, StoreError> {
        let store = &self.0.store;
        Ok(expected(store, id)?.map(|expected| {
            store::wall_time(store::wall_ms() + expected.due_ms.saturating_sub(store.steady_ms()) as i64)
        }))
    }
}

fn expected(store: &Store, id: &str) -> Result<Option<Expected>, StoreError> {
    match store.get(SPACE, store.key(&[id.as_bytes()])) {
        Err(StoreError::Damaged) => Ok(None),
        row => Ok(row?.and_then(|bytes| store::decode(&bytes).ok())),
    }
}

/// Runs on the thread that reads results.
pub(super) struct Callbacks {
    store: Store,
    deliveries: Deliveries,
    batch: Batch,
    lanes: HashSet<Arc<str>>,
    /// Requests that are answered in `batch`.
    answered: HashSet<String>,
    look_at_ms: u64,
}

impl Callbacks {
    pub fn new(store: Store, deliveries: Deliveries) -> Self {
        Self {
            store,
            deliveries,
            batch: Batch::default(),
            lanes: HashSet::new(),
            answered: HashSet::new(),
            look_at_ms: 0,
        }
    }

    pub fn is_expecting(&self) -> bool {
        !self.store.extents(DEADLINES).is_empty()
    }

    /// `save` adds the reader's position, so that it and the deliveries are one commit.
    pub fn complete(&mut self, results: Vec<(&str, Answer)>, save: impl FnOnce(&mut Batch)) -> Result<(), StoreError> {
        for (id, result) in results {
            if let Some(expected) = expected(&self.store, id)? {
                self.answer(id, expected, if result.status < 400 { "completed" } else { "failed" }, &result.body);
            }
        }
        save(&mut self.batch);
        self.commit()
    }

    pub fn time_out(&mut self) -> Result<(), StoreError> {
        let now_ms = self.store.steady_ms();
        if now_ms < self.look_at_ms {
            return Ok(());
        }
        self.look_at_ms = now_ms + 100;
        for (lane, _) in self.store.extents(DEADLINES) {
            let is_due = self.store.read_lane(&lane, 0, 1)?.first().is_some_and(|item| item.due_ms <= now_ms);
            for item in self
                .store
                .read_lane(&lane, 0, if is_due { 8192 } else { 0 })?
                .into_iter()
                .take_while(|item| item.due_ms <= now_ms)
            {
                self.batch.dequeue(lane.clone(), item.number);
                let id = String::from_utf8(item.value.unwrap_or_default()).unwrap_or_default();
                // The same request may have been made again since, with a later deadline.
                if let Some(expected) = expected(&self.store, &id)?.filter(|expected| expected.due_ms <= now_ms) {
                    self.answer(&id, expected, "timed_out", b"null");
                }
            }
        }
        self.commit()
    }

    fn answer(&mut self, id: &str, expected: Expected, status: &str, payload: &[u8]) {
        if !self.answered.insert(id.into()) {
            return;
        }
        // Only an id that Waybill made has a row, so it needs no escaping.
        let body = [format!(r#"{{"id":"{id}","status":"{status}","payload":"#).as_bytes(), payload, b"}"].concat();
        let parcel = Parcel {
            id: id.into(),
            subject: id.into(),
            body: body.into(),
            callback: Some(expected.callback),
            ..Parcel::default()
        };
        Deliveries::enqueue(&mut self.batch, &expected.lane, &parcel);
        self.batch.delete(SPACE, self.store.key(&[id.as_bytes()]));
        self.lanes.insert(expected.lane);
    }

    fn commit(&mut self) -> Result<(), StoreError> {
        self.answered.clear();
        if !self.batch.is_empty() {
            self.store.commit_blocking(std::mem::take(&mut self.batch))?;
        }
        self.lanes.drain().for_each(|lane| self.deliveries.wake(&lane));
        Ok(())
    }
}
