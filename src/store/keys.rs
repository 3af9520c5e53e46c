//! The master key, and files that only their owner may read.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::StoreError;

#[derive(Clone)]
pub struct MasterKey(pub(super) [u8; 32]);

impl MasterKey {
    pub fn read(file: &Path) -> Result<Self, StoreError> {
        let bytes = fs::read(file).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => StoreError::KeyMissing(file.into()),
            _ => StoreError::file(file)(error),
        })?;
        let text = bytes.trim_ascii();
        let readings = [Some(bytes.clone()), hex::decode(text).ok(), BASE64_STANDARD.decode(text).ok()];
        let key = readings.into_iter().flatten().find_map(|key| key.try_into().ok());
        key.map(Self).ok_or_else(|| StoreError::KeyMalformed(file.into()))
    }

    pub fn create(file: &Path) -> Result<Self, StoreError> {
        let key = Self(rand::random());
        write_private_file(file, |file| writeln!(file, "{}", hex::encode(key.0)))?;
        Ok(key)
    }
}

/// Writes a file with mode 0600 so that after a power cut it is whole or absent.
pub fn write_private_file(file: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), StoreError> {
    let write = || {
        create_folder(folder_of(file))?;
        let mut draft = tempfile::NamedTempFile::new_in(folder_of(file))?;
        fill(draft.as_file_mut())?;
        put_in_place(draft, file)
    };
    write().map_err(StoreError::file(file))
}

pub(super) fn put_in_place(draft: tempfile::NamedTempFile, file: &Path) -> io::Result<()> {
    // An operator may run this as root in the service's folder. Anyone else cannot change the owner, and need not.
    if let Ok(owner) = fs::metadata(file).or_else(|_| fs::metadata(folder_of(file))) {
        use std::os::unix::fs::MetadataExt;
        if owner.mode() & 0o002 == 0 {
            let _ = std::os::unix::fs::fchown(draft.as_file(), Some(owner.uid()), Some(owner.gid()));
        }
    }
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    sync_folder(folder_of(file))
}

pub(super) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    create_folder(folder_of(folder))?;
    DirBuilder::new().mode(0o700).create(folder)?;
    sync_folder(folder_of(folder))
}

pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
