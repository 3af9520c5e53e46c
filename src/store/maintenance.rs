//! Work on the file as a whole: backup, restore, verification, compaction and key rotation.
//!
//! All but verification copy the rows, still sealed, into a fresh file and put that in place. So a crash leaves the old
//! file whole, and the new one has no stale pages: after a rotation it holds nothing that the old key opens.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use redb::{Database, ReadTransaction, ReadableDatabase, ReadableTable, ReadableTableMetadata, TableDefinition};
use serde::Serialize;

use super::{
    CURSORS, EXTENTS, FRAMES, ITEMS, META, MasterKey, ROWS, Store, StoreError, guarded, keys,
    open::{self, meta},
    seal::Place,
};

/// Told how many rows are done, of how many.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64);

#[derive(Default, Serialize)]
pub struct Findings {
    pub checked: u64,
    pub damaged: Vec<String>,
}

impl Store {
    /// Copies the store as it is at this moment, while work goes on, into a nameless file in `folder`.
    pub fn back_up(&self, folder: &Path) -> Result<File, StoreError> {
        if !self.shared.disk.has_room_for_a_copy() {
            return Err(StoreError::NoRoomForCopy);
        }
        let file = tempfile::tempfile_in(folder).map_err(StoreError::file(folder))?;
        self.read(|source| copy(source, &file, &[], &mut |_, _| {}))?;
        Ok(file)
    }

    /// Opens every sealed value.
    pub fn verify(&self, progress: Progress<'_>) -> Result<Findings, StoreError> {
        self.read(|transaction| {
            let (mut findings, total) = (Findings::default(), count(transaction)?);
            let mut check = |place: Place<'_>, stored: &[u8]| {
                if self.shared.secrets.own.open_at(place, stored).is_err() {
                    findings.damaged.push(match place {
                        Place::Frame(log, end) => {
                            format!("log {log}: the frame that ends with entry {}", end.saturating_sub(1))
                        }
                        Place::Item(lane, number) => format!("queue {lane}: item {number}"),
                        Place::Row(space, _) => format!("table {space}: a row"),
                    });
                }
                findings.checked += 1;
                progress(findings.checked, total);
            };
            for (table, is_log) in [(FRAMES, true), (ITEMS, false)] {
                for row in transaction.open_table(table)?.iter()? {
                    let (key, stored) = row?;
                    let (name, number) = key.value();
                    check(if is_log { Place::Frame(name, number) } else { Place::Item(name, number) }, stored.value());
                }
            }
            for row in transaction.open_table(ROWS)?.iter()? {
                let (key, stored) = row?;
                check(Place::Row(key.value().0, key.value().1), stored.value());
            }
            Ok(findings)
        })
    }
}

/// Fills a data folder that has the key and no store. The result is a store of its own, with a new id.
pub fn restore(backup: &Path, file: &Path, key: &MasterKey, progress: Progress<'_>) -> Result<(), StoreError> {
    if file.exists() {
        return Err(StoreError::Exists(file.into()));
    }
    std::fs::metadata(backup).map_err(StoreError::file(backup))?;
    let source =
        guarded(|| Ok(open::builder().open_read_only(backup)?)).map_err(|_| StoreError::NotAStore(backup.into()))?;
    guarded(|| open::unwrap_secrets(&source, key))?.ok_or_else(|| StoreError::NotAStore(backup.into()))?;
    rewrite(&source, file, &[(meta::STORE_ID, open::new_store_id())], progress)
}

pub fn compact(file: &Path, progress: Progress<'_>) -> Result<(), StoreError> {
    guarded(|| rewrite(&open_existing(file)?, file, &[], progress))
}

/// Wraps the store's secrets with a new key and replaces `key_file`. Gives the file that now holds the old key, which
/// earlier backups need.
///
/// The new key is first saved beside the old one, so at every moment a key on disk opens the store. Running it again
/// finishes a rotation that was cut short.
pub fn rotate_key(file: &Path, key_file: &Path, progress: Progress<'_>) -> Result<PathBuf, StoreError> {
    guarded(|| rotate(&open_existing(file)?, file, key_file, progress))
}

fn rotate(source: &Database, file: &Path, key_file: &Path, progress: Progress<'_>) -> Result<PathBuf, StoreError> {
    let next_file = key_file.with_added_extension("next");
    let is_rewrapped = MasterKey::read(&next_file).is_ok_and(|next| open::unwrap_secrets(source, &next).is_ok());
    if !is_rewrapped {
        let secrets = open::unwrap_secrets(source, &MasterKey::read(key_file)?)?;
        let secrets = secrets.ok_or_else(|| StoreError::NotAStore(file.into()))?;
        let next = if next_file.exists() { MasterKey::read(&next_file)? } else { MasterKey::create(&next_file)? };
        rewrite(source, file, &[(meta::SECRETS, open::wrap_secrets(&secrets, &next))], progress)?;
    }
    let old_file = key_file.with_added_extension(jiff::Timestamp::now().strftime("until-%Y%m%dT%H%M%S%3f").to_string());
    keys::write_private_file(&old_file, |copy| std::io::copy(&mut File::open(key_file)?, copy).map(drop))?;
    std::fs::rename(&next_file, key_file)
        .and_then(|()| keys::sync_folder(keys::folder_of(key_file)))
        .map_err(StoreError::file(key_file))?;
    Ok(old_file)
}

fn open_existing(file: &Path) -> Result<Database, StoreError> {
    std::fs::metadata(file).map_err(StoreError::file(file))?;
    open::open_file(file)
}

fn rewrite(
    source: &impl ReadableDatabase,
    file: &Path,
    new_meta: &[(&str, Vec<u8>)],
    progress: Progress<'_>,
) -> Result<(), StoreError> {
    let folder = keys::folder_of(file);
    let draft = keys::create_folder(folder)
        .and_then(|()| tempfile::NamedTempFile::new_in(folder))
        .map_err(StoreError::file(folder))?;
    guarded(|| copy(&source.begin_read()?, draft.as_file(), new_meta, progress))?;
    keys::put_in_place(draft, file).map_err(StoreError::file(file))
}

fn count(source: &ReadTransaction) -> Result<u64, StoreError> {
    Ok(source.open_table(FRAMES)?.len()? + source.open_table(ITEMS)?.len()? + source.open_table(ROWS)?.len()?)
}

fn copy(
    source: &ReadTransaction,
    file: &File,
    new_meta: &[(&str, Vec<u8>)],
    progress: Progress<'_>,
) -> Result<(), StoreError> {
    fn table<K: redb::Key, V: redb::Value>(
        definition: TableDefinition<'_, K, V>,
        (source, target): (&ReadTransaction, &redb::WriteTransaction),
        step: &mut dyn FnMut(),
    ) -> Result<(), StoreError> {
        let mut copy = target.open_table(definition)?;
        for row in source.open_table(definition)?.iter()? {
            let (key, value) = row?;
            copy.insert(key.value(), value.value())?;
            step();
        }
        Ok(())
    }
    let file = file.try_clone().map_err(StoreError::file(Path::new("the copy")))?;
    let database = open::builder().create_with_backend(redb::backends::FileBackend::new(file))?;
    let target = open::begin_write(&database)?;
    let (both, total, mut done) = ((source, &target), count(source)?, 0);
    let mut step = || {
        done += 1;
        progress(done, total);
    };
    table(FRAMES, both, &mut step)?;
    table(ITEMS, both, &mut step)?;
    table(ROWS, both, &mut step)?;
    table(CURSORS, both, &mut || {})?;
    table(EXTENTS, both, &mut || {})?;
    // Replaced values are never written, so that no stale page holds them.
    for row in source.open_table(META)?.iter()? {
        let (name, value) = row?;
        let replacement = new_meta.iter().find(|(replaced, _)| *replaced == name.value());
        target.open_table(META)?.insert(name.value(), replacement.map_or(value.value(), |(_, value)| value))?;
    }
    target.commit()?;
    Ok(database.close()?)
}
