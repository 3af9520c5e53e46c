//! The one thread that writes: it takes every batch that is waiting and syncs once.

use std::{
    collections::HashMap,
    mem::take,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use redb::{ReadableTable, Table};
use tokio::sync::oneshot;

use super::{
    Batch, CURSORS, EXTENTS, Extent, FRAMES, ITEMS, Key, META, Positions, ROWS, Shared, StoreError, allocated,
    batch::Write,
    guarded,
    journal::{Journal, Turn},
    open::{self, Opener, meta},
    seal::{Place, stamp},
};

const MEASURE_EVERY: Duration = Duration::from_millis(100);
/// An idle store still saves its steady clock this often.
const CLOCK_SAVED_EVERY: Duration = Duration::from_secs(600);

type Receipt = oneshot::Sender<Result<Positions, StoreError>>;

pub(super) enum Job {
    Commit(Batch, Receipt),
    Close(oneshot::Sender<()>),
}

pub(super) struct Writer {
    shared: Arc<Shared>,
    opener: Opener,
    next_item: u64,
}

/// One transaction's open tables, and the extents that it has changed.
pub(super) struct Writing<'t> {
    pub shared: &'t Shared,
    pub frames: Table<'t, (&'static str, u64), &'static [u8]>,
    pub cursors: Table<'t, (&'static str, &'static str), u64>,
    items: Table<'t, (&'static str, u64), &'static [u8]>,
    rows: Table<'t, (&'static str, u128), &'static [u8]>,
    changed: HashMap<Arc<str>, Option<Extent>>,
    pub turn: Turn,
    next_item: u64,
}

impl Writer {
    pub fn new(shared: Arc<Shared>, opener: Opener) -> Result<Self, StoreError> {
        let (_, next_item) = open::load_counters(shared.database.load().as_ref().ok_or(StoreError::Closed)?)?;
        Ok(Self { shared, opener, next_item })
    }

    pub fn run(mut self, inbox: &Receiver<Job>) {
        let (mut measured, mut committed) = (Instant::now(), Instant::now());
        loop {
            let first = match inbox.recv_timeout(Duration::from_secs(1)) {
                Err(RecvTimeoutError::Disconnected) => return,
                other => other.ok(),
            };
            let (mut batches, mut receipts, mut closing) = (Vec::new(), Vec::new(), None);
            for job in first.into_iter().chain(inbox.try_iter()) {
                match job {
                    Job::Commit(batch, receipt) => {
                        batches.push(batch);
                        receipts.push(receipt);
                    }
                    Job::Close(done) => closing = Some(done),
                }
            }
            if self.shared.database.load().is_none() {
                self.reopen();
            }
            if !batches.iter().all(Batch::is_empty) || closing.is_some() || committed.elapsed() > CLOCK_SAVED_EVERY {
                self.commit(batches, receipts);
                committed = Instant::now();
            } else {
                receipts.into_iter().for_each(|receipt| drop(receipt.send(Ok(Positions::new()))));
            }
            if let Some(done) = closing {
                self.release_file();
                let _ = done.send(());
                return;
            }
            if measured.elapsed() > MEASURE_EVERY {
                self.shared.disk.measure();
                measured = Instant::now();
            }
        }
    }

    fn commit(&mut self, batches: Vec<Batch>, receipts: Vec<Receipt>) {
        // A receiver may have stopped waiting; its batch is stored all the same.
        match guarded(|| self.write(batches)) {
            Ok(positions) => receipts.into_iter().zip(positions).for_each(|(receipt, at)| drop(receipt.send(Ok(at)))),
            Err(error) => {
                metrics::counter!("waybill_store_errors_total").increment(1);
                tracing::error!(%error, "a commit failed; reopening the data file");
                self.shared.disk.release_ballast();
                self.reopen();
                self.shared.disk.measure();
                receipts.into_iter().for_each(|receipt| drop(receipt.send(Err(error.clone()))));
            }
        }
    }

    /// A failed commit may still be in the file, so the counts and the journal are read again too.
    fn reopen(&mut self) {
        let reopened = guarded(|| {
            self.release_file();
            let reopened = (self.opener)()?;
            Ok((open::load_counts(&reopened)?, Journal::load(&reopened, &self.shared.secrets.own)?, reopened))
        });
        if let Ok(((extents, _, next_item), journal, reopened)) = reopened {
            *self.shared.journal.write() = journal;
            (*self.shared.extents.write(), self.next_item) = (extents, next_item);
            self.shared.database.store(Some(Arc::new(reopened)));
        }
    }

    /// Reads that are under way keep the file open. Short ones are waited for; after a backup, the next round tries again.
    fn release_file(&self) {
        let Some(database) = self.shared.database.swap(None) else { return };
        let asked = Instant::now();
        while Arc::strong_count(&database) > 1 && asked.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn write(&mut self, batches: Vec<Batch>) -> Result<Vec<Positions>, StoreError> {
        let database = self.shared.database.load_full();
        let transaction = open::begin_write(database.as_ref().ok_or(StoreError::Closed)?)?;
        let mut writing = Writing {
            shared: &self.shared,
            frames: transaction.open_table(FRAMES)?,
            cursors: transaction.open_table(CURSORS)?,
            items: transaction.open_table(ITEMS)?,
            rows: transaction.open_table(ROWS)?,
            changed: HashMap::new(),
            turn: Turn::default(),
            next_item: self.next_item,
        };
        let positions = batches
            .into_iter()
            .map(|batch| batch.0.into_iter().filter_map(|write| writing.apply(write).transpose()).collect())
            .collect::<Result<_, _>>()?;
        writing.write_journal()?;
        let (changed, turn, next_item) = (take(&mut writing.changed), take(&mut writing.turn), writing.next_item);
        drop(writing);
        {
            let mut table = transaction.open_table(EXTENTS)?;
            for (name, extent) in &changed {
                match extent {
                    Some(extent) => table.insert(&**name, (extent.first, extent.next, extent.bytes))?,
                    None => table.remove(&**name)?,
                };
            }
            transaction
                .open_table(META)?
                .insert(meta::COUNTERS, &*super::encode(&(self.shared.steady_ms(), next_item)))?;
        }
        transaction.commit()?;
        metrics::counter!("waybill_store_commits_total").increment(1);
        self.next_item = next_item;
        self.shared.journal.write().take(turn);
        let mut extents = self.shared.extents.write();
        changed.iter().for_each(|(name, extent)| extents.set(name, *extent));
        Ok(positions)
    }
}

impl Writing<'_> {
    pub fn extent(&self, name: &str) -> Extent {
        let committed = || self.shared.extents.read().by_name.get(name).copied();
        self.changed.get(name).copied().unwrap_or_else(committed).unwrap_or_default()
    }

    pub fn set_extent(&mut self, name: Arc<str>, extent: Extent) {
        self.changed.insert(name, Some(extent));
    }

    /// Gives the first position of an append.
    fn apply(&mut self, write: Write) -> Result<Option<u64>, StoreError> {
        let sealer = &self.shared.secrets.own;
        match write {
            Write::Append { log, entries } => return self.append(log, &entries).map(Some),
            Write::Trim { log, trim } => self.trim(log, trim)?,
            Write::Cursor { log, reader, position: Some(position) } => {
                drop(self.cursors.insert((&*log, &*reader), position)?)
            }
            Write::Cursor { log, reader, position: None } => drop(self.cursors.remove((&*log, &*reader))?),
            Write::Enqueue { lane, replacing, due_ms, value } => {
                if replacing.map_or(Ok(true), |number| self.dequeue(&lane, number))? {
                    let number = replacing.unwrap_or(self.next_item);
                    self.next_item += u64::from(replacing.is_none());
                    let sealed =
                        sealer.seal_at(Place::Item(&lane, number), due_ms, value.len(), |out| out.extend(value));
                    self.items.insert((&*lane, number), &*sealed)?;
                    let Extent { first, next, bytes } = self.extent(&lane);
                    self.set_extent(lane, Extent { first, next: next + 1, bytes: bytes + allocated(sealed.len()) });
                }
            }
            Write::Dequeue { lane, number } => drop(self.dequeue(&lane, number)?),
            Write::Put { space, key, expires_ms, value } => self.put(&space, key, expires_ms, &value)?,
            Write::Journal(key, row) => self.turn.added.push((key, row)),
            Write::FileJournal => self.turn.files_all = true,
            Write::Delete { space, key, if_expired } => {
                let now_ms = self.shared.steady_ms();
                if !if_expired || self.rows.get((&*space, key.0))?.is_some_and(|row| stamp(row.value()) <= now_ms) {
                    self.rows.remove((&*space, key.0))?;
                }
            }
        }
        Ok(None)
    }

    pub fn put(&mut self, space: &str, key: Key, expires_ms: u64, value: &[u8]) -> Result<(), StoreError> {
        let place = Place::Row(space, key.0);
        let sealed = self.shared.secrets.own.seal_at(place, expires_ms, value.len(), |out| out.extend(value));
        Ok(self.rows.insert((space, key.0), &*sealed).map(drop)?)
    }

    fn dequeue(&mut self, lane: &Arc<str>, number: u64) -> Result<bool, StoreError> {
        let Some(freed) = self.items.remove((&**lane, number))?.map(|item| allocated(item.value().len())) else {
            return Ok(false);
        };
        let Extent { first, next, bytes } = self.extent(lane);
        let left = Extent { first: (first + 1).min(next), next, bytes: bytes.saturating_sub(freed) };
        self.changed.insert(lane.clone(), (left.count() > 0).then_some(left));
        Ok(true)
    }
}
