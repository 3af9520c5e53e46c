//! Rooms: live fan-out, with a history to resume from.
//!
//! A room is a log. A listener has a position in it and reads on from there: from memory when it keeps up, and from
//! the store when it does not. So there is no seam between replay and live, and a slow listener costs the others nothing.

mod burst;

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Weak},
};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use burst::Burst;
pub use burst::Framing;

use crate::{
    config,
    store::{Store, StoreError, Trim, wall_ms},
};

const SHARE: &str = "room";
/// How much of its newest history a room with listeners keeps in memory.
const RECENT_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Rooms(Arc<Shared>);

struct Shared {
    store: Store,
    settings: config::Rooms,
    /// Only the rooms that have listeners.
    live: Mutex<HashMap<Arc<str>, Weak<Room>>>,
}

struct Room {
    log: Arc<str>,
    /// Contiguous, oldest first.
    recent: RwLock<VecDeque<Burst>>,
    /// The position past the newest message.
    end: watch::Sender<u64>,
}

impl Rooms {
    pub fn new(store: Store, settings: config::Rooms) -> Self {
        Self(Arc::new(Shared { store, settings, live: Mutex::default() }))
    }

    /// The log to append a room's notifications to.
    pub fn log(room: &str) -> Arc<str> {
        format!("{SHARE}/{room}").into()
    }

    /// Tells listeners of notifications that were committed to a room's log, from position `first`.
    pub fn announce(&self, log: &str, first: u64, notifications: Vec<Bytes>) {
        let Some(room) = self.0.live.lock().get(log).and_then(Weak::upgrade) else { return };
        let burst = Burst::new(first, notifications);
        let end = burst.end();
        let mut recent = room.recent.write();
        if recent.back().is_some_and(|newest| newest.end() != first) {
            recent.clear();
        }
        let mut kept = recent.iter().map(Burst::size).sum::<usize>();
        while let Some(oldest) = recent.pop_front_if(|_| kept > RECENT_BYTES) {
            kept -= oldest.size();
        }
        recent.push_back(burst);
        drop(recent);
        room.end.send_modify(|known| *known = end.max(*known));
    }

    /// The cursor from which a listener gets everything that comes after now.
    pub fn cursor(&self, room: &str) -> String {
        burst::cursor(self.0.store.id(), self.0.store.extent(&Self::log(room)).next)
    }

    /// Joins a room after a cursor, or at its end.
    pub fn join(&self, room: &str, after: Option<&str>, framing: Framing) -> Listener {
        let (log, store) = (Self::log(room), &self.0.store);
        let mut live = self.0.live.lock();
        let room = live.get(&log).and_then(Weak::upgrade).unwrap_or_else(|| {
            let room = Arc::new(Room {
                log: log.clone(),
                recent: RwLock::default(),
                end: watch::Sender::new(store.extent(&log).next),
            });
            live.insert(log.clone(), Arc::downgrade(&room));
            room
        });
        let end = store.extent(&log).next;
        // A cursor of another node, or of a store that was since restored, says nothing about this log.
        let own = |cursor: &str| {
            cursor.strip_prefix(store.id())?.strip_prefix('-')?.parse().ok().filter(|position| *position <= end)
        };
        let position = after.map_or(Some(end), own);
        metrics::gauge!("waybill_room_listeners").increment(1);
        Listener {
            shared: self.0.clone(),
            end: room.end.subscribe(),
            room,
            position: position.unwrap_or(end),
            is_lost: position.is_none(),
            framing,
        }
    }

    pub fn listeners(&self) -> usize {
        self.0.live.lock().values().map(Weak::strong_count).sum()
    }

    /// Trims each history to its length and age and, when all of them are over their room, to half.
    pub async fn clean_up(&self) -> Result<(), StoreError> {
        self.0.live.lock().retain(|_, room| room.strong_count() > 0);
        let (store, settings) = (&self.0.store, &self.0.settings);
        let is_over = store.share_bytes(SHARE) > settings.max_size.0;
        for (log, extent) in store.extents(&Self::log("")).into_iter().filter(|(_, extent)| extent.count() > 0) {
            let kept = if is_over { extent.count() / 2 } else { settings.history };
            if extent.count() > kept {
                store.trim_log(&log, Trim { before_position: extent.next - kept, ..Trim::ALL }).await?;
            }
            store
                .trim_log(&log, Trim { stored_before: wall_ms() - settings.keep.as_millis() as i64, ..Trim::ALL })
                .await?;
        }
        Ok(())
    }
}

pub struct Listener {
    shared: Arc<Shared>,
    room: Arc<Room>,
    end: watch::Receiver<u64>,
    position: u64,
    /// Its cursor could not be placed, and it has not been told yet.
    is_lost: bool,
    framing: Framing,
}

impl Listener {
    pub fn cursor(&self) -> String {
        burst::cursor(self.shared.store.id(), self.position)
    }

    pub fn framing(&self) -> Framing {
        self.framing
    }

    /// Waits for messages, and gives all that have piled up, framed for the wire. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Vec<Bytes>, StoreError> {
        if std::mem::take(&mut self.is_lost) {
            return Ok(vec![self.framing.gap(&self.cursor(), None)]);
        }
        let position = self.position;
        // The room holds the sender, and this holds the room.
        let _ = self.end.wait_for(|end| *end > position).await;
        match self.recent() {
            frames if frames.is_empty() => Box::pin(self.stored()).await,
            frames => Ok(frames),
        }
    }

    fn recent(&mut self) -> Vec<Bytes> {
        let recent = self.room.recent.read();
        let start = recent.partition_point(|burst| burst.first() < self.position);
        let Some(newest) =
            recent.back().filter(|_| recent.get(start).is_some_and(|burst| burst.first() == self.position))
        else {
            return Vec::new();
        };
        self.position = newest.end();
        recent.range(start..).map(|burst| burst.framed(self.framing, self.shared.store.id())).collect()
    }

    async fn stored(&mut self) -> Result<Vec<Bytes>, StoreError> {
        let (log, from, store) = (self.room.log.clone(), self.position, &self.shared.store);
        let chunk = store.reading(move |store| store.read_log(&log, from, 256 << 10)).await?;
        let first = chunk.frames.first().map_or(chunk.next, |frame| frame.first);
        if chunk.next == from {
            return Err(StoreError::Damaged);
        }
        let gap = (first > from).then(|| self.framing.gap(&burst::cursor(store.id(), first), Some(first - from)));
        let burst = Burst::new(first, chunk.entries().map(|(_, _, notification)| notification).collect());
        self.position = burst.end();
        Ok(gap
            .into_iter()
            .chain([burst.framed(self.framing, store.id())])
            .filter(|frames| !frames.is_empty())
            .collect())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        metrics::gauge!("waybill_room_listeners").decrement(1);
    }
}
