//! What systemd is told. Without `NOTIFY_SOCKET` none of this does anything.

use sd_notify::{NotifyState, notify};

use crate::store::{Batch, Store};

pub(super) fn ready() {
    let _ = notify(&[NotifyState::Ready]);
}

pub(super) fn reloading() {
    let _ = NotifyState::monotonic_usec_now().and_then(|now| notify(&[NotifyState::Reloading, now]));
}

pub(super) fn stopping() {
    let _ = notify(&[NotifyState::Stopping]);
}

/// Alive means that requests are scheduled and the store's writer answers. Kafka is the outbox's worry, not systemd's.
pub(super) async fn feed_watchdog(store: Store) {
    let Some(period) = sd_notify::watchdog_enabled() else { return };
    loop {
        let _ = store.commit(Batch::default()).await;
        let _ = notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(period / 3).await;
    }
}
