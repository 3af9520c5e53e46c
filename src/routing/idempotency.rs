//! `Idempotency-Key`: a repeat gets the first answer and publishes nothing.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Answer, Request, Router, RoutingError};
use crate::{
    config::Span,
    event::derived_id,
    publish::PublishError,
    store::{self, Batch, Key},
};

const KEPT: Span = Span::hours(24);
const KEY_BYTES_MAX: usize = 255;

/// The header's value is a quoted string by its draft standard, and bare in practice. Both are the same key.
pub(super) fn key_of(request: &Request) -> Result<Option<String>, RoutingError> {
    let Some(value) = request.headers.get("idempotency-key") else { return Ok(None) };
    let text = value.to_str().unwrap_or_default();
    let key = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
    match key.len() {
        1..=KEY_BYTES_MAX => Ok(Some(key.into())),
        _ => Err(RoutingError::Header("Idempotency-Key", "must be 1 to 255 ASCII characters")),
    }
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    fingerprint: [u8; 16],
    answer: Answer,
}

pub(super) struct Receipt {
    key: Key,
    fingerprint: [u8; 16],
    expires_ms: u64,
}

impl Receipt {
    pub fn of(&self, answer: &Answer) -> Batch {
        let mut batch = Batch::default();
        batch.journal(
            self.key,
            self.expires_ms,
            store::encode(&Remembered { fingerprint: self.fingerprint, answer: answer.clone() }),
        );
        batch
    }
}

/// One lock for each key that has a request under way.
#[derive(Default)]
pub(super) struct InFlight(Mutex<HashMap<Key, Arc<tokio::sync::Mutex<()>>, foldhash::fast::RandomState>>);

impl Router {
    /// Must run to its end, so the caller spawns it.
    pub(super) async fn handle_once(&self, request: &Request, text: &str) -> Result<Answer, RoutingError> {
        let key = self.0.store.key(&[&request.consumer_id, request.path(), text].map(str::as_bytes));
        let lock = self.0.keys_in_flight.0.lock().entry(key).or_default().clone();
        let turn = lock.lock().await;
        let answer = self.answer_once(request, text, key).await;
        drop(turn);
        let mut in_flight = self.0.keys_in_flight.0.lock();
        // The map's reference and this one: nobody else is waiting.
        if Arc::strong_count(&lock) == 2 {
            in_flight.remove(&key);
        }
        drop(lock);
        answer
    }

    async fn answer_once(&self, request: &Request, text: &str, key: Key) -> Result<Answer, RoutingError> {
        let (store, query) = (&self.0.store, request.uri.query().unwrap_or_default());
        let callback_url = request.header("callback-url").unwrap_or_default();
        let [method, query, callback_url] = [request.method.as_str(), query, callback_url].map(str::as_bytes);
        let fingerprint = derived_id([method, query, callback_url, &request.body]).into_bytes();
        let remembered =
            store.journaled(key).and_then(|row| row.map(|bytes| store::decode::<Remembered>(&bytes)).transpose());
        match remembered.map_err(|_| PublishError::Unavailable)? {
            Some(first) if first.fingerprint == fingerprint => {
                metrics::counter!("waybill_repeats_total").increment(1);
                Ok(first.answer)
            }
            Some(_) => Err(RoutingError::KeyReused),
            None if !store.has_disk() => Err(PublishError::Full.into()),
            None => {
                let receipt = Receipt { key, fingerprint, expires_ms: store.steady_ms() + KEPT.as_millis() };
                self.send(self.prepare(request, Some(text))?, Some(&receipt)).await
            }
        }
    }
}
