//! The machine under a node: its power, its disk and its clock.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::PathBuf,
    process::Command,
};

use crate::support::{Node, Ran, repository, until};

#[track_caller]
fn run(command: &mut Command) {
    Ran::from(command.output().unwrap()).succeeded();
}

fn preload(node: &mut Node, library: PathBuf) {
    match node.environment.iter_mut().find(|(name, _)| name == "LD_PRELOAD") {
        Some((_, libraries)) => *libraries += &format!(":{}", library.display()),
        None => node.environment.push(("LD_PRELOAD".into(), library.display().to_string())),
    }
}

/// Has the node start with `machine.c`.
pub fn watch_writes(node: &mut Node) {
    let (source, library) = (repository().join("tests/faults/machine.c"), node.path("machine.so"));
    run(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source));
    preload(node, library);
}

/// Kills the node. What it had written stays, as the kernel would keep it.
pub fn crash(node: &mut Node) {
    node.kill();
    let _ = fs::remove_file(node.path("unsynced"));
}

/// Kills the node, and takes back every write to the data file since its last sync.
pub fn cut_power(node: &mut Node) {
    node.kill();
    let (journal, mut writes) = (fs::read(node.path("unsynced")).unwrap_or_default(), Vec::new());
    let mut rest = &journal[..];
    // An entry that is cut short is of a write that had not begun.
    while let Some((offset, tail)) = rest.split_first_chunk()
        && let Some((length, tail)) = tail.split_first_chunk()
        && let Some((before, tail)) = tail.split_at_checked(u64::from_ne_bytes(*length) as usize)
    {
        writes.push((u64::from_ne_bytes(*offset), before));
        rest = tail;
    }
    let file = File::options().write(true).open(node.path("data/waybill.redb")).unwrap();
    writes.into_iter().rev().for_each(|(offset, before)| file.write_all_at(before, offset).unwrap());
    crash(node);
}

/// Has the node start with libfaketime, which leaves the monotonic clock alone.
pub fn loosen_clock(node: &mut Node) {
    let places = [format!("lib/{}-linux-gnu", std::env::consts::ARCH), "lib64".into(), "lib".into()];
    let mut libraries = places.iter().map(|place| PathBuf::from(format!("/usr/{place}/faketime/libfaketime.so.1")));
    preload(node, libraries.find(|library| library.exists()).expect("libfaketime is installed"));
    let file = node.write("clock", "+0d").display().to_string();
    let settings = [
        ("FAKETIME_TIMESTAMP_FILE", &*file),
        ("FAKETIME_CACHE_DURATION", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ("FAKETIME_FORCE_MONOTONIC_FIX", "0"),
        ("FAKETIME_DISABLE_SHM", "1"),
        ("NO_FAKE_STAT", "1"),
    ];
    node.environment.extend(settings.map(|(name, value)| (name.into(), value.into())));
}

/// Returns once the node's clock is that many days from the real one.
pub fn set_clock(node: &Node, days: i64) {
    fs::rename(node.write("clock.next", &format!("{days:+}d")), node.path("clock")).unwrap();
    until("the node's clock to move", || {
        let now: jiff::Timestamp = node.status()["now"].as_str().unwrap().parse().unwrap();
        (now.as_second() - jiff::Timestamp::now().as_second() - days * 86_400).abs() < 3600
    });
}

/// A small tmpfs as a node's `data_dir`. It needs root.
pub struct Volume(PathBuf);

impl Volume {
    pub fn under(node: &Node, mebibytes: u32) -> Self {
        let folder = node.path("data");
        fs::create_dir(&folder).unwrap();
        run(Command::new("mount").args(["-t", "tmpfs", "-o", &format!("size={mebibytes}m"), "tmpfs"]).arg(&folder));
        Self(folder)
    }

    /// Takes every byte that is free, as another program would.
    pub fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.0.join("filler")).unwrap();
        let block = vec![1; 1 << 20];
        let error = std::iter::repeat_with(|| io::Write::write_all(&mut filler, &block)).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), io::ErrorKind::StorageFull);
    }

    pub fn make_room(&self) {
        fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
