//! Records that Kafka refused when they were sent alone. They wait apart, hold up nothing, and are tried each tick.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Publisher, outbox};
use crate::{
    broker::kafka::Fault,
    event::{Record, header},
    store::{self, Batch, DeadKind, DeadLetter, Item, Store, StoreError, wall_ms},
};

/// The outbox's cursor passes a refused record as it does a delivered one. A row here tells them apart afterwards.
const GIVEN_UP: &str = "given up";

fn place(store: &Store, topic: &str, position: u64) -> store::Key {
    store.key(&[topic.as_bytes(), &position.to_le_bytes()])
}

pub(super) fn was_given_up(store: &Store, topic: &str, position: u64) -> bool {
    store.get(GIVEN_UP, place(store, topic, position)).is_ok_and(|row| row.is_some())
}

#[derive(Serialize, Deserialize)]
pub(super) struct Refused {
    /// Where it was in the outbox.
    pub position: u64,
    pub refusals: u32,
    pub reason: String,
    pub last_attempt_at: i64,
    record: Bytes,
}

impl Refused {
    pub fn new(position: u64, record: &Record, fault: Fault) -> Self {
        metrics::counter!("waybill_outbox_refusals_total").increment(1);
        Self {
            position,
            refusals: 1,
            reason: fault.to_string(),
            last_attempt_at: wall_ms(),
            record: record.stored().clone(),
        }
    }

    pub fn record(&self) -> Record {
        Record::from_stored(self.record.clone())
    }

    pub fn step_aside(&self, topic: &str, batch: &mut Batch) {
        batch.enqueue(outbox::aside_lane(topic), 0, store::encode(self));
    }

    fn letter(&self, topic: &str, reason: &str) -> DeadLetter {
        let letter = DeadLetter::new(
            DeadKind::Event,
            self.record().id().unwrap_or_default(),
            topic,
            reason,
            self.record.clone(),
        );
        DeadLetter { attempts: self.refusals, ..letter }
    }
}

pub(super) async fn retry_all(publisher: Publisher) {
    let Ok(_turn) = publisher.0.retrying_aside.try_lock() else { return };
    for (lane, _) in publisher.store().extents(&outbox::aside_lane("")) {
        if let Err(error) = retry_lane(&publisher, &lane).await {
            tracing::warn!(%error, "cannot retry refused records");
        }
    }
}

async fn retry_lane(publisher: &Publisher, lane: &Arc<str>) -> Result<(), StoreError> {
    let Some(kafka) = publisher.kafka().filter(|kafka| kafka.is_up()) else { return Ok(()) };
    let (topic, store): (Arc<str>, _) = (lane[outbox::ASIDE_SHARE.len() + 1..].into(), publisher.store());
    let mut from = 0;
    while let Some(item) = read(store, lane, from, 1).await?.pop() {
        from = item.number + 1;
        let mut batch = Batch::default();
        let Some(mut refused) = item.decode::<Refused>() else {
            batch.dequeue(lane.clone(), item.number);
            batch.bury(&DeadLetter::damaged(&topic, item.number..from));
            store.commit(batch).await?;
            continue;
        };
        let sent = match refused.refusals < publisher.0.settings.max_retries {
            true => kafka.send_alone(&topic, &refused.record()).await.map_err(Some),
            false => Err(None),
        };
        match sent {
            Ok(()) => batch.dequeue(lane.clone(), item.number),
            Err(Some(fault @ Fault::Refused(_))) => {
                refused = Refused {
                    refusals: refused.refusals + 1,
                    ..Refused::new(refused.position, &refused.record(), fault)
                };
                batch.requeue(lane.clone(), item.number, 0, store::encode(&refused));
            }
            Err(Some(_)) => return Ok(()),
            Err(None) => {
                batch.dequeue(lane.clone(), item.number);
                let outlasts_entry = store.steady_ms() + 2 * publisher.0.settings.keep_delivered.as_millis();
                batch.put_until(GIVEN_UP, place(store, &topic, refused.position), outlasts_entry, Vec::new());
                let catalog = publisher.0.catalog.load_full();
                if let Some(dlt) = catalog.topic(&topic).and_then(|topic| catalog.topic(topic.spec.dlt_topic.as_ref()?))
                {
                    // Should this fail, the record stays aside and the next tick tries again.
                    let _ = publisher
                        .publish_with(dlt, vec![refused.record().annotated(header::ERROR, &refused.reason)], batch)
                        .await;
                    continue;
                }
                batch.bury(&refused.letter(&topic, &refused.reason));
            }
        }
        store.commit(batch).await?;
    }
    Ok(())
}

pub(super) async fn bury_all(store: &Store, topic: Arc<str>, reason: &'static str) -> Result<(), StoreError> {
    let lane = outbox::aside_lane(&topic);
    store.reading(move |store| store.bury_lane(&lane, &topic, |refused: Refused| refused.letter(&topic, reason))).await
}

async fn read(store: &Store, lane: &Arc<str>, from: u64, count: usize) -> Result<Vec<Item>, StoreError> {
    let lane = lane.clone();
    store.reading(move |store| store.read_lane(&lane, from, count)).await
}
