//! Logs: numbered entries, packed many to a sealed frame. Positions are never reused.

use std::sync::Arc;

use bytes::Bytes;
use redb::ReadableTable;

use super::{
    CURSORS, FRAMES, Store, StoreError, Trim, allocated,
    seal::{Place, Sealer, stamp},
    wall_ms,
    writer::Writing,
};

/// With its key and seal, a full frame just fits a 64 KiB page.
const FRAME_BYTES: usize = (64 << 10) - 512;

/// Entries that were stored together.
pub struct Frame {
    pub first: u64,
    /// Wall-clock milliseconds.
    pub stored_at: i64,
    pub entries: Vec<Bytes>,
}

/// A stretch of a log.
#[derive(Default)]
pub struct Chunk {
    pub frames: Vec<Frame>,
    /// Positions that could not be opened, straight after `frames`.
    pub damaged: Option<std::ops::Range<u64>>,
    /// Where the next read starts.
    pub next: u64,
}

impl Chunk {
    /// Each entry with its position and the time at which it was stored.
    pub fn entries(self) -> impl Iterator<Item = (u64, i64, Bytes)> {
        self.frames
            .into_iter()
            .flat_map(|frame| (frame.first..).zip(frame.entries).map(move |(at, entry)| (at, frame.stored_at, entry)))
    }
}

impl Store {
    /// Reads from `from`, or from the oldest entry kept, until about `bytes_max` is reached.
    pub fn read_log(&self, log: &str, from: u64, bytes_max: usize) -> Result<Chunk, StoreError> {
        let extent = self.extent(log);
        let mut chunk = Chunk { next: from.max(extent.first), ..Chunk::default() };
        if chunk.next >= extent.next {
            return Ok(chunk);
        }
        self.read(|transaction| {
            let (table, mut bytes) = (transaction.open_table(FRAMES)?, 0);
            // Stops at the published end, so a reader is never ahead of the extent.
            for row in table.range((log, chunk.next + 1)..=(log, extent.next))? {
                let (key, stored) = row?;
                let (end, stored) = (key.value().1, stored.value());
                let Some(mut entries) = open_frame(&self.shared.secrets.own, log, end, stored) else {
                    chunk.damaged = Some(chunk.next..end);
                    chunk.next = end;
                    break;
                };
                let skipped = (entries.len() as u64).saturating_sub(end - chunk.next);
                entries.drain(..skipped as usize);
                chunk.frames.push(Frame {
                    first: end - entries.len() as u64,
                    stored_at: stamp(stored) as i64,
                    entries,
                });
                (chunk.next, bytes) = (end, bytes + stored.len());
                if bytes >= bytes_max {
                    break;
                }
            }
            Ok(chunk)
        })
    }

    pub fn cursor(&self, log: &str, reader: &str) -> Result<Option<u64>, StoreError> {
        self.read(|transaction| {
            Ok(transaction.open_table(CURSORS)?.get((log, reader))?.map(|position| position.value()))
        })
    }

    /// Every cursor of the logs whose names start with `prefix`, as log, reader and position.
    pub fn cursors(&self, prefix: &str) -> Result<Vec<(String, String, u64)>, StoreError> {
        self.read(|transaction| {
            let mut cursors = Vec::new();
            for row in transaction.open_table(CURSORS)?.range((prefix, "")..)? {
                let (key, position) = row?;
                let (log, reader) = key.value();
                if !log.starts_with(prefix) {
                    break;
                }
                cursors.push((log.to_owned(), reader.to_owned(), position.value()));
            }
            Ok(cursors)
        })
    }

    /// Trims until nothing more may go, in short transactions. It writes nothing when there is nothing to do.
    pub async fn trim_log(&self, log: &Arc<str>, trim: Trim) -> Result<(), StoreError> {
        loop {
            let name = log.clone();
            let is_due = self.reading(move |store| {
                store.read(|transaction| {
                    let limit = trim_limit(&transaction.open_table(CURSORS)?, &name, trim)?;
                    let frames = transaction.open_table(FRAMES)?;
                    let oldest = frames.range((&*name, 0)..=(&*name, limit))?.next().transpose()?;
                    Ok(oldest.is_some_and(|(_, stored)| (stamp(stored.value()) as i64) < trim.stored_before))
                })
            });
            if !is_due.await? {
                return Ok(());
            }
            let mut batch = super::Batch::default();
            batch.trim(log.clone(), trim);
            self.commit(batch).await?;
        }
    }
}

pub(super) fn open_frame(sealer: &Sealer, log: &str, end: u64, stored: &[u8]) -> Option<Vec<Bytes>> {
    split(sealer.open_at(Place::Frame(log, end), stored).ok()?.into())
}

fn split(mut plain: Bytes) -> Option<Vec<Bytes>> {
    let mut entries = Vec::new();
    while !plain.is_empty() {
        let end = 4 + u32::from_le_bytes(*plain.first_chunk()?) as usize;
        plain.get(..end)?;
        entries.push(plain.split_to(end).split_off(4));
    }
    Some(entries)
}

fn trim_limit(
    cursors: &impl ReadableTable<(&'static str, &'static str), u64>,
    log: &str,
    trim: Trim,
) -> Result<u64, StoreError> {
    let mut limit = trim.before_position;
    for row in cursors.range((log, "")..)? {
        let (key, position) = row?;
        if key.value().0 != log {
            break;
        }
        limit = limit.min(position.value());
    }
    Ok(limit)
}

impl Writing<'_> {
    pub(super) fn append(&mut self, log: Arc<str>, mut entries: &[Bytes]) -> Result<u64, StoreError> {
        let (mut extent, now) = (self.extent(&log), wall_ms() as u64);
        let first = extent.next;
        while !entries.is_empty() {
            let mut size = 0;
            let fits = |entry: &&Bytes| {
                let fits = size == 0 || size + 4 + entry.len() <= FRAME_BYTES;
                size += if fits { 4 + entry.len() } else { 0 };
                fits
            };
            let (packed, rest) = entries.split_at(entries.iter().take_while(fits).count());
            extent.next += packed.len() as u64;
            let sealed = self.shared.secrets.own.seal_at(Place::Frame(&log, extent.next), now, size, |out| {
                for entry in packed {
                    out.extend((entry.len() as u32).to_le_bytes());
                    out.extend_from_slice(entry);
                }
            });
            self.frames.insert((&*log, extent.next), &*sealed)?;
            extent.bytes += allocated(sealed.len());
            entries = rest;
        }
        self.set_extent(log, extent);
        Ok(first)
    }

    pub(super) fn trim(&mut self, log: Arc<str>, trim: Trim) -> Result<(), StoreError> {
        let (limit, mut extent, mut freed) = (trim_limit(&self.cursors, &log, trim)?, self.extent(&log), 0);
        while freed < trim.bytes_max {
            let oldest = self.frames.range((&*log, 0)..=(&*log, limit))?.next().transpose()?;
            let oldest =
                oldest.map(|(key, stored)| (key.value().1, stamp(stored.value()) as i64, stored.value().len()));
            let Some((end, _, size)) = oldest.filter(|(_, stored_at, _)| *stored_at < trim.stored_before) else {
                break;
            };
            self.frames.remove((&*log, end))?;
            (extent.first, freed) = (end, freed + allocated(size));
        }
        if freed > 0 {
            extent.bytes = extent.bytes.saturating_sub(freed);
            self.set_extent(log, extent);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    #[test]
    fn any_bytes_split_into_entries_that_add_up_or_into_nothing() {
        let mut random = StdRng::seed_from_u64(3);
        let mut whole = 0;
        for _ in 0..20_000 {
            let plain: Vec<u8> = (0..random.random_range(0..24))
                .map(|_| [0, 0, 0, 0, 0, 1, 3, 255][random.random_range(0..8)])
                .collect();
            if let Some(entries) = super::split(plain.clone().into()) {
                assert_eq!(entries.iter().map(|entry| entry.len() + 4).sum::<usize>(), plain.len());
                whole += 1;
            }
        }
        assert!(whole > 100);
    }
}
