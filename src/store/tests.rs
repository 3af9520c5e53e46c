//! Power cuts, which `kill -9` does not test: the disk keeps only what was synced.

use std::{io, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use redb::{BackendError, StorageBackend};

use super::{disk::Disk, *};

#[derive(Debug, Default)]
struct Platter {
    live: Vec<u8>,
    synced: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
    steps: usize,
    power_fails_at: Option<usize>,
    /// A disk that only pretends to sync, to prove that the check can fail.
    lies: bool,
}

#[derive(Clone, Debug, Default)]
struct FakeDisk(Arc<Mutex<Platter>>);

impl FakeDisk {
    fn step(&self) -> Result<parking_lot::MutexGuard<'_, Platter>, BackendError> {
        let mut platter = self.0.lock();
        platter.steps += 1;
        match platter.power_fails_at.is_some_and(|step| platter.steps > step) {
            true => Err(io::Error::other("no power").into()),
            false => Ok(platter),
        }
    }

    /// What is found after the cut: all that was synced, and any of the later writes.
    fn after_the_cut(&self, random: &mut StdRng) -> Self {
        let platter = self.0.lock();
        let mut bytes = platter.synced.clone();
        for (offset, data) in platter.unsynced.iter().filter(|_| !platter.lies && random.random()) {
            bytes.resize(bytes.len().max(platter.live.len()).max(offset + data.len()), 0);
            bytes[*offset..offset + data.len()].copy_from_slice(data);
        }
        Self(Arc::new(Mutex::new(Platter { live: bytes.clone(), synced: bytes, ..Platter::default() })))
    }

    fn open(&self) -> Result<Store, StoreError> {
        let disk = self.clone();
        let opener = Box::new(move || Ok(open::builder().create_with_backend(disk.clone())?));
        Store::start(opener, &MasterKey([7; 32]), Disk::new(None, 0))
    }
}

impl StorageBackend for FakeDisk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().live.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let platter = self.0.lock();
        let bytes = platter.live.get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(bytes.ok_or_else(|| io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.step()?.live.resize(len as usize, 0);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let mut platter = self.step()?;
        if !platter.lies {
            platter.synced = platter.live.clone();
            platter.unsynced.clear();
        }
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut platter = self.step()?;
        platter.live[offset as usize..offset as usize + data.len()].copy_from_slice(data);
        platter.unsynced.push((offset as usize, data.to_vec()));
        Ok(())
    }
}

const ROUNDS: u64 = 6;

fn entry(round: u64) -> Bytes {
    vec![round as u8; 100 + 3000 * round as usize].into()
}

/// Each round writes to all three shapes in one batch. Gives how many rounds were acknowledged.
fn workload(store: &Store) -> u64 {
    let commits = |round: &u64| {
        let mut batch = Batch::default();
        batch.append("log", vec![entry(*round)]);
        batch.set_cursor("log", "reader", Some(*round));
        batch.enqueue("lane", 0, encode(round));
        batch.put("space", store.key(&[&round.to_le_bytes()]), encode(round));
        batch.journal(store.key(&[&round.to_le_bytes()]), u64::MAX, encode(round));
        store.commit_blocking(batch).is_ok()
    };
    (0..ROUNDS).take_while(commits).count() as u64
}

/// How many rounds a store holds, having checked that each is whole.
fn rounds_kept(store: &Store) -> u64 {
    let entries: Vec<_> = store.read_log("log", 0, usize::MAX).unwrap().entries().map(|(_, _, entry)| entry).collect();
    let kept = entries.len() as u64;
    assert_eq!(entries, (0..kept).map(entry).collect::<Vec<_>>());
    assert_eq!(store.cursor("log", "reader").unwrap(), kept.checked_sub(1));
    assert_eq!((store.read_lane("lane", 0, 100).unwrap().len() as u64, store.extent("lane").count()), (kept, kept));
    for round in 0..ROUNDS {
        let (key, expected) = (store.key(&[&round.to_le_bytes()]), (round < kept).then(|| encode(&round)));
        assert_eq!([store.get("space", key).unwrap(), store.journaled(key).unwrap()], [expected.clone(), expected]);
    }
    kept
}

/// Rounds acknowledged and rounds found, when the power fails that many disk operations into the workload.
fn cut_power(after_steps: usize, lies: bool, random: &mut StdRng) -> (u64, u64) {
    let disk = FakeDisk::default();
    let store = disk.open().unwrap();
    {
        let mut platter = disk.0.lock();
        (platter.power_fails_at, platter.lies) = (Some(platter.steps + after_steps), lies);
    }
    let acknowledged = workload(&store);
    (acknowledged, rounds_kept(&disk.after_the_cut(random).open().unwrap()))
}

#[test]
fn what_was_acknowledged_outlives_a_power_cut_at_any_step() {
    let random = &mut StdRng::seed_from_u64(1);
    for step in 0.. {
        let (acknowledged, kept) = cut_power(step, false, random);
        assert!(
            kept == acknowledged || kept == acknowledged + 1,
            "step {step}: {acknowledged} acknowledged, {kept} kept"
        );
        if acknowledged == ROUNDS {
            assert!(step > 30, "the workload hardly touched the disk");
            break;
        }
    }
}

#[test]
fn the_power_cut_check_fails_when_the_sync_is_taken_out() {
    assert_eq!(cut_power(100_000, true, &mut StdRng::seed_from_u64(1)), (ROUNDS, 0));
}

#[test]
fn the_store_works_again_once_its_disk_does() {
    let disk = FakeDisk::default();
    let store = disk.open().unwrap();
    disk.0.lock().power_fails_at = Some(0);
    assert_eq!(workload(&store), 0);
    disk.0.lock().power_fails_at = None;
    assert_eq!((workload(&store), rounds_kept(&store)), (ROUNDS, ROUNDS));
}

#[test]
fn a_trim_never_passes_a_cursor_and_positions_are_not_reused() {
    let store = FakeDisk::default().open().unwrap();
    workload(&store);
    let trim = |cursor| {
        let mut batch = Batch::default();
        batch.set_cursor("log", "reader", cursor);
        batch.trim("log", Trim::ALL);
        store.commit_blocking(batch).unwrap();
        (store.extent("log").first, store.share_bytes("log") > 0)
    };
    assert_eq!((trim(Some(2)), trim(None)), ((2, true), (ROUNDS, false)));
    let mut batch = Batch::default();
    batch.append("log", vec![entry(0)]);
    assert_eq!(store.commit_blocking(batch).unwrap(), [ROUNDS]);
}

#[test]
fn an_expired_row_is_absent_and_a_sweep_leaves_the_others() {
    let store = FakeDisk::default().open().unwrap();
    let (old, new) = (store.key(&[b"old"]), store.key(&[b"new"]));
    let mut batch = Batch::default();
    batch.put_until("space", old, store.steady_ms(), vec![1]);
    batch.put("space", new, vec![2]);
    store.commit_blocking(batch).unwrap();
    assert_eq!((store.get("space", old).unwrap(), store.verify(&mut |_, _| {}).unwrap().checked), (None, 2));
    store.sweep().unwrap();
    assert_eq!((store.get("space", new).unwrap(), store.verify(&mut |_, _| {}).unwrap().checked), (Some(vec![2]), 1));
}

#[test]
fn journaled_rows_are_all_found_over_many_laps_and_power_cuts_while_their_log_stays_short() {
    let (mut disk, random) = (FakeDisk::default(), &mut StdRng::seed_from_u64(2));
    let value = |number: u32| number.to_le_bytes().repeat(4000);
    let mut written = 0u32;
    for _ in 0..3 {
        let store = disk.open().unwrap();
        for round in 0..20 {
            if round == 10 {
                store.sweep().unwrap();
            }
            let mut batch = Batch::default();
            for _ in 0..random.random_range(1..100) {
                batch.journal(store.key(&[&written.to_le_bytes()]), u64::MAX, value(written));
                written += 1;
            }
            store.commit_blocking(batch).unwrap();
        }
        disk = disk.after_the_cut(random);
        for store in [store, disk.after_the_cut(random).open().unwrap()] {
            let found = |number: u32| store.journaled(store.key(&[&number.to_le_bytes()])).unwrap();
            assert!((0..written).all(|number| found(number) == Some(value(number))));
            assert_eq!(found(written), None);
        }
    }
    assert!(disk.open().unwrap().extent("journal").count() < u64::from(written) * 2 / 3);
}

#[test]
fn an_expired_row_leaves_an_idle_journal_and_the_others_stay() {
    let store = FakeDisk::default().open().unwrap();
    let (old, new) = (store.key(&[b"old"]), store.key(&[b"new"]));
    let mut batch = Batch::default();
    batch.journal(old, store.steady_ms(), vec![1]);
    batch.journal(new, u64::MAX, vec![2]);
    store.commit_blocking(batch).unwrap();
    assert_eq!((store.journaled(old).unwrap(), store.extent("journal").count()), (None, 2));
    store.sweep().unwrap();
    assert_eq!((store.journaled(new).unwrap(), store.extent("journal").count()), (Some(vec![2]), 0));
    assert_eq!(store.verify(&mut |_, _| {}).unwrap().checked, 1);
}

#[test]
fn a_sealed_value_opens_only_in_its_own_place() {
    let sealed = Sealer::new(&[1; 32]).seal(b"here", b"text");
    assert_eq!(Sealer::new(&[1; 32]).open(b"here", &sealed).unwrap(), b"text");
    assert!(Sealer::new(&[1; 32]).open(b"there", &sealed).is_err());
    assert!(Sealer::new(&[2; 32]).open(b"here", &sealed).is_err());
}

#[test]
fn a_newer_format_is_refused() {
    let disk = FakeDisk::default();
    let database = open::builder().create_with_backend(disk.clone()).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction.open_table(META).unwrap().insert(open::meta::FORMAT, &*encode(&(open::FORMAT + 1))).unwrap();
    transaction.commit().unwrap();
    drop(database);
    assert!(matches!(disk.open(), Err(StoreError::FormatTooNew { .. })));
}
