//! Opening the file: its format, its wrapped secrets, and the writer.

use std::{
    fs::OpenOptions,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::{Arc, mpsc},
    time::Instant,
};

use parking_lot::RwLock;
use redb::{Builder, Database, DatabaseError, ReadableDatabase, ReadableTable, WriteTransaction};

use super::{
    CURSORS, EXTENTS, Extent, Extents, FRAMES, ITEMS, META, MasterKey, ROWS, Sealer, Shared, Store, StoreError,
    disk::Disk, guarded, journal::Journal, keys, writer::Writer,
};

/// Raised with each change to what is stored. A migration from the earlier formats belongs in `unlock`.
pub(super) const FORMAT: u32 = 1;

const CACHE_BYTES: usize = 8 << 20;

pub(super) mod meta {
    pub const FORMAT: &str = "format";
    pub const STORE_ID: &str = "store id";
    /// The root secret and the common one, sealed with the master key.
    pub const SECRETS: &str = "secrets";
    /// The steady clock, and the number of the next queue item.
    pub const COUNTERS: &str = "counters";
}

pub(super) struct Secrets {
    pub own: Sealer,
    pub common: Arc<Sealer>,
    pub store_id: String,
}

pub(super) type Opener = Box<dyn Fn() -> Result<Database, StoreError> + Send>;

pub(super) fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

pub(super) fn open_file(file: &Path) -> Result<Database, StoreError> {
    guarded(|| {
        builder().create(file).map_err(|error| match error {
            DatabaseError::DatabaseAlreadyOpen => StoreError::InUse(file.into()),
            other => other.into(),
        })
    })
}

impl Store {
    /// Opens the store, and on the first start makes it. A key is made only for a store that does not exist yet.
    pub fn open(file: &Path, key_file: &Path, disk_reserve: u64) -> Result<Self, StoreError> {
        let key = match MasterKey::read(key_file) {
            Err(StoreError::KeyMissing(_)) if !file.exists() => MasterKey::create(key_file)?,
            other => other?,
        };
        let folder = keys::folder_of(file);
        keys::create_folder(folder)
            .and_then(|()| OpenOptions::new().append(true).create(true).mode(0o600).open(file))
            .and_then(|_| keys::sync_folder(folder))
            .map_err(StoreError::file(file))?;
        let path = file.to_owned();
        guarded(|| Self::start(Box::new(move || open_file(&path)), &key, Disk::new(Some(file.into()), disk_reserve)))
    }

    pub(super) fn start(opener: Opener, key: &MasterKey, disk: Disk) -> Result<Self, StoreError> {
        let database = opener()?;
        let secrets = unlock(&database, key)?;
        let (extents, clock_ms, _) = load_counts(&database)?;
        disk.measure();
        let shared = Arc::new(Shared {
            journal: RwLock::new(Journal::load(&database, &secrets.own)?),
            database: Some(Arc::new(database)).into(),
            extents: RwLock::new(extents),
            sweeping: Default::default(),
            secrets,
            disk,
            clock: (clock_ms, Instant::now()),
        });
        let (jobs, inbox) = mpsc::channel();
        let writer = Writer::new(shared.clone(), opener)?;
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || writer.run(&inbox));
        thread.map_err(StoreError::file(Path::new("the store's thread")))?;
        Ok(Self { shared, writer: jobs })
    }
}

pub(super) fn read_meta(database: &impl ReadableDatabase, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
    match database.begin_read()?.open_table(META) {
        Ok(table) => Ok(table.get(name)?.map(|value| value.value().to_vec())),
        Err(redb::TableError::TableDoesNotExist(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// The two secrets in clear, or `None` for a file that holds no store yet.
pub(super) fn unwrap_secrets(database: &impl ReadableDatabase, key: &MasterKey) -> Result<Option<Vec<u8>>, StoreError> {
    let Some(format) = read_meta(database, meta::FORMAT)? else { return Ok(None) };
    match super::decode(&format)? {
        found if found > FORMAT => return Err(StoreError::FormatTooNew { found }),
        _ => {}
    }
    let wrapped = read_meta(database, meta::SECRETS)?.ok_or(StoreError::Damaged)?;
    Sealer::new(&key.0).open(meta::SECRETS.as_bytes(), &wrapped).map(Some).map_err(|_| StoreError::KeyWrong)
}

pub(super) fn wrap_secrets(secrets: &[u8], key: &MasterKey) -> Vec<u8> {
    Sealer::new(&key.0).seal(meta::SECRETS.as_bytes(), secrets)
}

pub(super) fn new_store_id() -> Vec<u8> {
    hex::encode(rand::random::<[u8; 6]>()).into_bytes()
}

/// With quick repair, opening after a crash does not walk the whole file.
pub(super) fn begin_write(database: &Database) -> Result<WriteTransaction, StoreError> {
    let mut transaction = database.begin_write()?;
    transaction.set_quick_repair(true);
    Ok(transaction)
}

fn unlock(database: &Database, key: &MasterKey) -> Result<Secrets, StoreError> {
    let secrets = match unwrap_secrets(database, key)? {
        Some(secrets) => secrets,
        None => initialise(database, key)?,
    };
    let ([own, common], []) = secrets.as_chunks::<32>() else { return Err(StoreError::Damaged) };
    let store_id =
        String::from_utf8(read_meta(database, meta::STORE_ID)?.unwrap_or_default()).map_err(|_| StoreError::Damaged)?;
    Ok(Secrets { own: Sealer::new(own), common: Arc::new(Sealer::new(common)), store_id })
}

fn initialise(database: &Database, key: &MasterKey) -> Result<Vec<u8>, StoreError> {
    let secrets = [rand::random(), Sealer::new(&key.0).sign("common secret", &[])].concat();
    let transaction = begin_write(database)?;
    {
        let mut table = transaction.open_table(META)?;
        table.insert(meta::FORMAT, &*super::encode(&FORMAT))?;
        table.insert(meta::STORE_ID, &*new_store_id())?;
        table.insert(meta::SECRETS, &*wrap_secrets(&secrets, key))?;
        transaction.open_table(FRAMES)?;
        transaction.open_table(CURSORS)?;
        transaction.open_table(ITEMS)?;
        transaction.open_table(ROWS)?;
        transaction.open_table(EXTENTS)?;
    }
    transaction.commit()?;
    Ok(secrets)
}

pub(super) fn load_counters(database: &Database) -> Result<(u64, u64), StoreError> {
    read_meta(database, meta::COUNTERS)?.map_or(Ok((0, 1)), |bytes| super::decode(&bytes))
}

/// The extents, the steady clock, and the number of the next queue item.
pub(super) fn load_counts(database: &Database) -> Result<(Extents, u64, u64), StoreError> {
    let mut extents = Extents::default();
    for row in database.begin_read()?.open_table(EXTENTS)?.iter()? {
        let (name, extent) = row?;
        let (first, next, bytes) = extent.value();
        extents.set(&name.value().into(), Some(Extent { first, next, bytes }));
    }
    let (clock_ms, next_item) = load_counters(database)?;
    Ok((extents, clock_ms, next_item))
}
