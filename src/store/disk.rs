//! Keeps the disk from filling, because redb cannot even delete on a full one.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

/// Given back to the disk after a failed write, so that the file can reopen and deletions can commit.
const BALLAST_BYTES: u64 = 8 << 20;

pub(super) struct Disk {
    /// `None` for a store that is not in a file.
    file: Option<PathBuf>,
    reserve_bytes: u64,
    has_room: AtomicBool,
}

impl Disk {
    pub fn new(file: Option<PathBuf>, reserve_bytes: u64) -> Self {
        Self { file, reserve_bytes, has_room: AtomicBool::new(true) }
    }

    pub fn has_room(&self) -> bool {
        self.has_room.load(Ordering::Relaxed)
    }

    pub fn file_bytes(&self) -> u64 {
        self.file.as_ref().and_then(|file| fs::metadata(file).ok()).map_or(0, |file| file.blocks() * 512)
    }

    fn free_bytes(&self) -> Option<u64> {
        let volume = rustix::fs::statvfs(self.file.as_ref()?).ok()?;
        Some(volume.f_bavail.saturating_mul(volume.f_frsize))
    }

    pub fn has_room_for_a_copy(&self) -> bool {
        self.free_bytes().is_none_or(|free| free > self.file_bytes() + self.reserve_bytes)
    }

    pub fn measure(&self) {
        let Some(file) = &self.file else { return };
        let Some(free) = self.free_bytes() else { return };
        if self.has_room.swap(free >= self.reserve_bytes, Ordering::Relaxed) && free < self.reserve_bytes {
            tracing::warn!("the disk is down to its reserve; nothing new is stored until there is room");
        }
        let ballast = file.with_extension("ballast");
        if free >= self.reserve_bytes + BALLAST_BYTES && !ballast.exists() {
            let _ =
                File::create(ballast).and_then(|mut file| io::copy(&mut io::repeat(1).take(BALLAST_BYTES), &mut file));
        }
    }

    pub fn release_ballast(&self) {
        if let Some(file) = &self.file {
            let _ = fs::remove_file(file.with_extension("ballast"));
        }
    }
}
