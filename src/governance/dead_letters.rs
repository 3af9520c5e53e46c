//! What operators do with dead letters: look, replay, discard.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Governance, GovernanceError, to_its_end};
use crate::{
    delivery::{Destination, Parcel},
    event::Record,
    store::{self, Batch, DEAD_LANE, DeadKind, DeadLetter, Item, StoreError, wall_time},
};

/// Which dead letters are meant. Nothing is chosen by default.
#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeadSelection {
    /// Each is a dead letter's `number`, or the `id` of its event or notification.
    pub ids: Vec<String>,
    /// All of one topic or subscription.
    pub source: Option<String>,
    pub all: bool,
}

#[derive(Default, Serialize)]
pub struct Handled {
    pub done: u64,
    /// Those that stay dead, because they have nowhere to go or nothing in them.
    pub left: u64,
}

fn letter_in(item: &Item) -> DeadLetter {
    item.decode().unwrap_or_else(|| {
        DeadLetter::new(DeadKind::Damaged, "damaged", "", "this dead letter is damaged on disk", Default::default())
    })
}

/// The topic or subscription that it comes from.
fn source_of(letter: &DeadLetter) -> String {
    let destination = Destination::of_lane(&letter.source);
    destination.map_or(letter.source.clone(), |destination| {
        destination.subscription().map_or_else(|| destination.to_string(), String::from)
    })
}

fn view(number: u64, letter: &DeadLetter) -> Value {
    json!({
        "number": number, "id": letter.id, "kind": letter.kind, "status": "DEAD", "source": source_of(letter),
        "destination": Destination::of_lane(&letter.source).map(|destination| destination.to_string()),
        "reason": letter.reason, "attempts": letter.attempts, "died_at": wall_time(letter.died_at), "bytes": letter.content.len(),
    })
}

impl Governance {
    /// Oldest first, without their content. Blocks.
    pub fn dead_letters(&self, after: u64, limit: usize) -> Result<Value, StoreError> {
        let (store, mut letters) = (&self.services.store, Vec::new());
        store.scan_lane(DEAD_LANE, after.saturating_add(1), |item| {
            letters.push(view(item.number, &letter_in(&item)));
            letters.len() < limit
        })?;
        Ok(json!({"dead_letters": letters, "total": store.extent(DEAD_LANE).count()}))
    }

    pub(super) fn dead_letters_about(&self, id: &str) -> Result<Vec<Value>, StoreError> {
        let mut letters = Vec::new();
        self.services.store.scan_lane(DEAD_LANE, 0, |item| {
            let letter = letter_in(&item);
            let holds_it = || {
                letter.kind == DeadKind::Delivery
                    && store::decode::<Parcel>(&letter.content).is_ok_and(|parcel| parcel.concerns(id))
            };
            letters.extend((letter.id == id || holds_it()).then(|| view(item.number, &letter)));
            true
        })?;
        Ok(letters)
    }

    /// A replayed letter leaves the lane only once it is safe elsewhere. One that dies again is not replayed twice.
    pub async fn handle_dead_letters(
        self: &Arc<Self>,
        selection: DeadSelection,
        is_replay: bool,
    ) -> Result<Handled, GovernanceError> {
        if selection.ids.is_empty() && selection.source.is_none() && !selection.all {
            return Err(GovernanceError::Invalid("say which: `ids`, `source` or `all`".into()));
        }
        let this = self.clone();
        to_its_end(async move {
            let _turn = this.handling_letters.lock().await;
            Ok(this.handle_all(&selection, is_replay).await?)
        })
        .await
    }

    async fn handle_all(&self, selection: &DeadSelection, is_replay: bool) -> Result<Handled, StoreError> {
        let (store, mut handled) = (&self.services.store, Handled::default());
        let (mut from, mut unseen) = (0, store.extent(DEAD_LANE).count());
        let ids: std::collections::HashSet<&str> = selection.ids.iter().map(String::as_str).collect();
        while unseen > 0 {
            let items = store.reading(move |store| store.read_lane(DEAD_LANE, from, unseen.min(512) as usize)).await?;
            let Some(last) = items.last() else { break };
            (from, unseen) = (last.number + 1, unseen - items.len() as u64);
            let is_chosen = |(number, letter): &(u64, DeadLetter)| {
                selection.all
                    || ids.contains(&*letter.id)
                    || ids.contains(&*number.to_string())
                    || selection.source == Some(source_of(letter))
            };
            let chosen = items.iter().map(|item| (item.number, letter_in(item))).filter(is_chosen);
            // Each starts in the lane's order, so events of one key are replayed in theirs.
            let work = chosen
                .map(|(number, letter)| self.handle(number, letter, is_replay))
                .collect::<futures_util::stream::FuturesOrdered<_>>();
            for is_done in futures_util::StreamExt::collect::<Vec<_>>(work).await {
                *if is_done { &mut handled.done } else { &mut handled.left } += 1;
            }
        }
        Ok(handled)
    }

    async fn handle(&self, number: u64, letter: DeadLetter, is_replay: bool) -> bool {
        let (services, mut batch) = (&self.services, Batch::default());
        batch.dequeue(DEAD_LANE, number);
        match letter.kind {
            _ if !is_replay => services.store.commit(batch).await.is_ok(),
            DeadKind::Event => match self.catalog().topic(&letter.source).filter(|topic| topic.is_ready()) {
                Some(topic) => services
                    .publisher
                    .publish_with(topic, vec![Record::from_stored(letter.content)], batch)
                    .await
                    .is_ok(),
                None => false,
            },
            DeadKind::Delivery => match services.deliveries.revive(&letter, &mut batch) {
                Some(lane) => services.store.commit(batch).await.map(|_| services.deliveries.wake(&lane)).is_ok(),
                None => false,
            },
            DeadKind::Unreadable => services.subscriptions.replay(letter, batch).await,
            DeadKind::Damaged | DeadKind::Gap => false,
        }
    }
}
