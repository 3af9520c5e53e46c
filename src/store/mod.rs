//! The data file: redb, with every value sealed.
//!
//! Three shapes serve every module: logs with cursors, queues with ordered lanes and due times, and tables with expiry.
//! - A [`Batch`] spans all three and is atomic. When `commit` returns `Ok`, it is synced.
//! - One thread commits every batch that is waiting in one transaction.
//! - After an error the batch may or may not be stored, and the file is reopened.
//! - Names (of logs, lanes, spaces and readers) are in clear. The part before the first `/` is the name's share of
//!   the room. Table keys are HMACs.

mod batch;
mod dead_letters;
mod disk;
mod filter;
mod journal;
mod keys;
mod log;
mod maintenance;
mod open;
mod queue;
mod seal;
mod table;
#[cfg(test)]
mod tests;
mod writer;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, mpsc},
    time::Instant,
};

use parking_lot::{Mutex, RwLock};
use redb::{Database, ReadTransaction, ReadableDatabase, TableDefinition};
use tokio::sync::oneshot;

pub use batch::{Batch, Trim};
pub use dead_letters::{DEAD_LANE, DeadKind, DeadLetter};
pub use keys::{MasterKey, write_private_file};
pub use log::{Chunk, Frame};
pub use maintenance::{Findings, Progress, compact, restore, rotate_key};
pub use queue::Item;
pub use seal::Sealer;
pub use table::Key;

const META: TableDefinition<&str, &[u8]> = TableDefinition::new("meta");
/// By log and the position just past the frame, so that a range from any position starts at the frame that holds it.
const FRAMES: TableDefinition<(&str, u64), &[u8]> = TableDefinition::new("log_frames");
const CURSORS: TableDefinition<(&str, &str), u64> = TableDefinition::new("log_cursors");
const ITEMS: TableDefinition<(&str, u64), &[u8]> = TableDefinition::new("queue_items");
const ROWS: TableDefinition<(&str, u128), &[u8]> = TableDefinition::new("table_rows");
/// The [`Extent`] of each log and lane.
const EXTENTS: TableDefinition<&str, (u64, u64, u64)> = TableDefinition::new("extents");

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the data file failed: {0}")]
    Database(Arc<redb::Error>),
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, Arc<std::io::Error>),
    #[error("the data file is closed, after a disk error or for shutdown")]
    Closed,
    #[error("a stored value is damaged")]
    Damaged,
    #[error("{} is in use; stop the Waybill that has it open", .0.display())]
    InUse(PathBuf),
    #[error("the master key {} is missing, and the store cannot be read without it; put the key back", .0.display())]
    KeyMissing(PathBuf),
    #[error("{} is not a master key: it must hold 32 bytes, raw or as 64 hex digits or base64", .0.display())]
    KeyMalformed(PathBuf),
    #[error("the master key is not the one that this store was sealed with")]
    KeyWrong,
    #[error("the store has format {found}, and this build reads up to {}; run a newer release", open::FORMAT)]
    FormatTooNew { found: u32 },
    #[error("{} already exists; move it away first", .0.display())]
    Exists(PathBuf),
    #[error("{} is not a Waybill store, or is cut short", .0.display())]
    NotAStore(PathBuf),
    #[error("the disk has no room for a copy of the store")]
    NoRoomForCopy,
}

macro_rules! from_redb {
    ($($error:ident),*) => {$(
        impl From<redb::$error> for StoreError {
            fn from(error: redb::$error) -> Self {
                Self::Database(Arc::new(error.into()))
            }
        }
    )*};
}
from_redb!(StorageError, TableError, TransactionError, CommitError, DatabaseError, CompactionError);

impl StoreError {
    fn file(path: &std::path::Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::File(path.into(), Arc::new(error))
    }
}

/// How much a log or a lane holds. A log's entries are `first..next`. For a lane only the difference counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub first: u64,
    pub next: u64,
    /// Counted as redb allocates them.
    pub bytes: u64,
}

impl Extent {
    pub fn count(&self) -> u64 {
        self.next - self.first
    }
}

#[derive(Default)]
struct Extents {
    by_name: BTreeMap<Arc<str>, Extent>,
    by_share: BTreeMap<String, u64>,
}

impl Extents {
    fn set(&mut self, name: &Arc<str>, extent: Option<Extent>) {
        let before = match extent {
            Some(extent) => self.by_name.insert(name.clone(), extent),
            None => self.by_name.remove(name),
        };
        let share = self.by_share.entry(name.split('/').next().unwrap_or(name).to_owned()).or_default();
        *share = *share + extent.unwrap_or_default().bytes - before.unwrap_or_default().bytes;
    }
}

struct Shared {
    database: arc_swap::ArcSwapOption<Database>,
    extents: RwLock<Extents>,
    journal: RwLock<journal::Journal>,
    /// The journal's filter is made by one sweep at a time.
    sweeping: Mutex<()>,
    secrets: open::Secrets,
    disk: disk::Disk,
    /// The steady clock's reading when the store was opened.
    clock: (u64, Instant),
}

#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    writer: mpsc::Sender<writer::Job>,
}

/// For each append in a batch, in order, the position of its first entry.
pub type Positions = Vec<u64>;

impl Store {
    /// Hands the batch to the writer at once, so batches are committed in the order of the calls.
    pub fn commit(&self, batch: Batch) -> impl Future<Output = Result<Positions, StoreError>> + use<> {
        let receipt = self.submit(batch);
        async { receipt.await.unwrap_or(Err(StoreError::Closed)) }
    }

    pub fn commit_blocking(&self, batch: Batch) -> Result<Positions, StoreError> {
        self.submit(batch).blocking_recv().unwrap_or(Err(StoreError::Closed))
    }

    fn submit(&self, batch: Batch) -> oneshot::Receiver<Result<Positions, StoreError>> {
        let (done, receipt) = oneshot::channel();
        let _ = self.writer.send(writer::Job::Commit(batch, done));
        receipt
    }

    /// Commits what is waiting and closes the file.
    pub async fn close(&self) {
        let (done, closed) = oneshot::channel();
        let _ = self.writer.send(writer::Job::Close(done));
        let _ = closed.await;
    }

    /// Runs reads that may wait for the disk away from the async threads.
    pub async fn reading<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Self) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let store = self.clone();
        tokio::task::spawn_blocking(move || read(&store)).await.unwrap_or(Err(StoreError::Closed))
    }

    /// Tells this store from every other, its restored backups included.
    pub fn id(&self) -> &str {
        &self.shared.secrets.store_id
    }

    /// Seals and signs alike on all nodes that began with one master key, before and after a rotation.
    pub fn common_sealer(&self) -> &Arc<Sealer> {
        &self.shared.secrets.common
    }

    /// Milliseconds that this store has been open, over all its runs. No clock step moves it.
    pub fn steady_ms(&self) -> u64 {
        self.shared.steady_ms()
    }

    pub fn extent(&self, name: &str) -> Extent {
        self.shared.extents.read().by_name.get(name).copied().unwrap_or_default()
    }

    /// The logs and lanes whose names start with `prefix`.
    pub fn extents(&self, prefix: &str) -> Vec<(Arc<str>, Extent)> {
        use std::ops::Bound::{Included, Unbounded};
        let extents = self.shared.extents.read();
        let from = extents.by_name.range::<str, _>((Included(prefix), Unbounded));
        from.take_while(|(name, _)| name.starts_with(prefix)).map(|(name, extent)| (name.clone(), *extent)).collect()
    }

    pub fn share_bytes(&self, share: &str) -> u64 {
        self.shared.extents.read().by_share.get(share).copied().unwrap_or(0)
    }

    /// Whether the disk is above its reserve. Below it, nothing new should be stored.
    pub fn has_disk(&self) -> bool {
        self.shared.disk.has_room()
    }

    pub fn is_open(&self) -> bool {
        self.shared.database.load().is_some()
    }

    pub fn file_bytes(&self) -> u64 {
        self.shared.disk.file_bytes()
    }

    fn read<T>(&self, read: impl FnOnce(&ReadTransaction) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let database = self.shared.database.load_full();
        guarded(|| read(&database.as_ref().ok_or(StoreError::Closed)?.begin_read()?))
    }
}

impl Shared {
    fn steady_ms(&self) -> u64 {
        self.clock.0 + self.clock.1.elapsed().as_millis() as u64
    }
}

/// redb trusts its own pages, and panics on one that the disk has damaged.
fn guarded<T>(work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or(Err(StoreError::Damaged))
}

/// What a value costs in the file. Large ones take a power of two of pages, and small ones share pages.
fn allocated(length: usize) -> u64 {
    let length = length as u64 + 64;
    if length > 2048 { length.next_power_of_two().max(4096) } else { length * 3 / 2 }
}

/// Encodes a value for a queue item or a table row.
pub fn encode<T: serde::Serialize>(value: &T) -> Vec<u8> {
    postcard::to_stdvec(value).expect("stored types have lists of known length")
}

pub fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    postcard::from_bytes(bytes).map_err(|_| StoreError::Damaged)
}

pub fn wall_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn wall_time(millis: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(millis).unwrap_or_default()
}
