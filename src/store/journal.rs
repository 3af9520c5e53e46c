//! The journal: a table for rows that are written once, and at a high rate.
//!
//! A row with a random key costs its table a leaf and a branch in every commit. So these rows are appended to a log and
//! wait in memory. Once enough wait, a hand goes round them in key order and files them, and neighbours share pages.
//! When the hand ends a lap, everything that was logged before that lap is filed, and leaves the log.
//!
//! Most keys that are asked for are new. A filter of the filed ones answers for those without the disk.

use std::collections::BTreeMap;

use redb::{Database, ReadableDatabase, ReadableTable};

use super::{
    Batch, FRAMES, Key, ROWS, Store, StoreError, Trim, batch::Write, decode, encode, filter::Filter, guarded,
    log::open_frame, seal::Sealer, table::ROWS_PER_STRETCH, writer::Writing,
};

const LOG: &str = "journal";
const SPACE: &str = "journal";
/// The log holds up to two laps, which is four times this.
const WAITING_BYTES_MAX: usize = 4 << 20;

#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Row {
    expires_ms: u64,
    value: bytes::Bytes,
}

impl Row {
    fn size(&self) -> usize {
        self.value.len() + 48
    }
}

#[derive(Default)]
pub(super) struct Journal {
    waiting: BTreeMap<Key, Row>,
    bytes: usize,
    hand: Hand,
    /// `None` until the table has been read through.
    filed: Option<Filter>,
    /// The filter that is being made. Rows that are filed meanwhile go into both.
    next_filed: Option<Filter>,
}

#[derive(Clone, Copy, Default)]
struct Hand {
    next: u128,
    /// Where the log ended when this lap began.
    lap_began: u64,
}

/// What one transaction does to the journal. It shows in memory only once that is committed.
#[derive(Default)]
pub(super) struct Turn {
    pub added: Vec<(Key, Row)>,
    pub files_all: bool,
    filed: Vec<Key>,
    hand: Option<Hand>,
}

impl Journal {
    /// Damage is reported and passed over, like that of any row.
    pub fn load(database: &Database, sealer: &Sealer) -> Result<Self, StoreError> {
        let mut journal = Self::default();
        let mut is_whole = true;
        let read = guarded(|| {
            for frame in database.begin_read()?.open_table(FRAMES)?.range((LOG, 0)..=(LOG, u64::MAX))? {
                let (key, stored) = frame?;
                journal.hand.lap_began = key.value().1;
                let entries = open_frame(sealer, LOG, key.value().1, stored.value());
                is_whole &= entries.is_some();
                for entry in entries.unwrap_or_default() {
                    let (key, row) = decode(&entry)?;
                    journal.set(Key(key), Some(row));
                }
            }
            Ok(())
        });
        match read {
            Ok(()) if is_whole => {}
            Ok(()) | Err(StoreError::Damaged) => tracing::error!("stored rows are damaged; run `waybill store verify`"),
            Err(error) => return Err(error),
        }
        Ok(journal)
    }

    pub fn take(&mut self, turn: Turn) {
        self.hand = turn.hand.unwrap_or(self.hand);
        for key in turn.filed {
            self.filed.iter_mut().chain(&mut self.next_filed).for_each(|filter| filter.add(key));
            self.set(key, None);
        }
        turn.added.into_iter().for_each(|(key, row)| self.set(key, Some(row)));
    }

    fn set(&mut self, key: Key, row: Option<Row>) {
        self.bytes += row.as_ref().map_or(0, Row::size);
        let replaced = match row {
            Some(row) => self.waiting.insert(key, row),
            None => self.waiting.remove(&key),
        };
        self.bytes -= replaced.as_ref().map_or(0, Row::size);
    }
}

impl Batch {
    /// `expires_ms` is on the steady clock. The key must not be journaled again before then.
    pub fn journal(&mut self, key: Key, expires_ms: u64, value: Vec<u8>) {
        self.0.push(Write::Journal(key, Row { expires_ms, value: value.into() }));
    }
}

impl Store {
    /// Memory is asked first, and a row leaves it only after it is filed, so none is missed on its way.
    pub fn journaled(&self, key: Key) -> Result<Option<Vec<u8>>, StoreError> {
        // While the file is closed, a failed commit may have stored rows that memory knows nothing of.
        let (is_open, journal) = (self.is_open(), self.shared.journal.read());
        if let Some(row) = journal.waiting.get(&key).filter(|row| row.expires_ms > self.steady_ms()) {
            return Ok(Some(row.value.to_vec()));
        }
        let is_new = journal.filed.as_ref().is_some_and(|filed| !filed.may_hold(key));
        drop(journal);
        if is_new && is_open { Ok(None) } else { self.get(SPACE, key) }
    }

    /// Takes expired rows out of the log, where little traffic would leave them, and makes the filter anew. Blocks.
    pub fn sweep_journal(&self) -> Result<(), StoreError> {
        let _turn = self.shared.sweeping.lock();
        let (journal, now_ms) = (&self.shared.journal, self.steady_ms());
        if journal.read().waiting.values().any(|row| row.expires_ms <= now_ms) {
            self.commit_blocking(Batch(vec![Write::FileJournal]))?;
        }
        journal.write().next_filed = Some(Filter::new());
        let mut from = Some(0);
        while let Some(first) = from {
            let keys: Vec<u128> = self.read(|transaction| {
                let table = transaction.open_table(ROWS)?;
                let rows = table.range((SPACE, first)..=(SPACE, u128::MAX))?.take(ROWS_PER_STRETCH);
                rows.map(|row| Ok(row?.0.value().1)).collect()
            })?;
            from = keys.last().and_then(|last| last.checked_add(1));
            journal.write().next_filed.iter_mut().for_each(|filter| keys.iter().for_each(|key| filter.add(Key(*key))));
        }
        let mut journal = journal.write();
        journal.filed = journal.next_filed.take();
        Ok(())
    }
}

impl Writing<'_> {
    pub(super) fn write_journal(&mut self) -> Result<(), StoreError> {
        let (shared, end) = (self.shared, self.extent(LOG).next);
        let journal = shared.journal.read();
        let added_bytes: usize = self.turn.added.iter().map(|(_, row)| row.size()).sum();
        let (hand, mut due_bytes) = match self.turn.files_all {
            true => (Hand { next: 0, lap_began: end }, usize::MAX),
            // Filing outpaces adding, and still keeps a commit short.
            false => (journal.hand, journal.bytes.saturating_sub(WAITING_BYTES_MAX).min(2 * added_bytes)),
        };
        if due_bytes > 0 {
            let (mut ahead, now_ms) = (journal.waiting.range(Key(hand.next)..), shared.steady_ms());
            while due_bytes > 0
                && let Some((key, row)) = ahead.next()
            {
                if row.expires_ms > now_ms {
                    self.put(SPACE, *key, row.expires_ms, &row.value)?;
                }
                self.turn.filed.push(*key);
                due_bytes = due_bytes.saturating_sub(row.size());
            }
            self.turn.hand = Some(match ahead.next() {
                Some((key, _)) => Hand { next: key.0, ..hand },
                None => {
                    self.trim(LOG.into(), Trim { before_position: hand.lap_began, bytes_max: u64::MAX, ..Trim::ALL })?;
                    Hand { next: 0, lap_began: end }
                }
            });
        }
        if !self.turn.added.is_empty() {
            let entries: Vec<_> = self.turn.added.iter().map(|(key, row)| encode(&(key.0, row)).into()).collect();
            self.append(LOG.into(), &entries)?;
        }
        Ok(())
    }
}
