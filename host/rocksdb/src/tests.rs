use std::fs;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use weir_engine::column::Column;
use weir_engine::store::{KeyRange, Layer, Write, suite};
use weir_test_support::wait_until;

use super::*;

fn put(store: &dyn Store, key: &[u8], value: &[u8]) -> Result<(), StoreError> {
    let [keys, values] = [key, value].map(|it| Column::from_iter([Some(it)]));
    store.write(&[Write::Put { space: "s", keys: &keys, values: &values }])
}

/// Opens a store whose buffer is full at `buffer_bytes`.
fn open(directory: &Path, buffer_bytes: usize) -> Result<Arc<dyn Store>, StoreError> {
    let tuning = Tuning::new(&Cache::new_lru_cache(1 << 20), buffer_bytes)?;
    let database = Database::open(directory, Arc::new(tuning))?;
    Ok(Arc::new(RocksStore::new(database, Arc::new(Flusher::start()?))))
}

#[test]
fn a_snapshot_may_hold_only_a_whole_databases_files() {
    let rocksdb = RocksDb::new(1 << 20, 1 << 20, 1).unwrap();
    assert_eq!(rocksdb.check_snapshot(&["CURRENT", "000009.sst", "MANIFEST-000005"]), Ok(()));
    for name in [".sst", "LOCK"] {
        let error = rocksdb.check_snapshot(&["CURRENT", name]).unwrap_err().to_string();
        assert!(error.contains("unexpected file"), "{name}: {error}");
    }
    assert!(rocksdb.check_snapshot(&["000009.sst"]).unwrap_err().0.contains("lacks"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_lookup_reads_little_where_the_filters_outgrow_the_cache() {
    let bytes_read = || -> u64 {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    let keys = |first: u32, step| {
        let mut keys = Column::default();
        (first..1_000_000).step_by(step).for_each(|it| keys.push(Some(&it.to_be_bytes())));
        keys
    };
    let directory = tempfile::tempdir().unwrap();
    let store = RocksDb::new(1 << 20, 64 << 20, 1).unwrap().open_database(directory.path());
    let store = store.unwrap();
    let even = keys(0, 2);
    for _ in 0..2 {
        store.write(&[Write::Put { space: "s", keys: &even, values: &even }]).unwrap();
        store.buffered.flush().unwrap();
    }
    store.buffered.database.db.compact_range(None::<&[u8]>, None::<&[u8]>);

    let odd = keys(1, 10_000);
    let before = bytes_read();
    assert!(store.get("s", &odd).unwrap().iter().all(|value| value.is_none()));
    let each = (bytes_read() - before) / odd.len() as u64;
    assert!(each < 32 << 10, "{each} bytes for each lookup");
}

#[test]
fn agrees_with_an_ordered_map_across_reopening_with_any_size_of_buffer() {
    for (seed, buffer_bytes) in (0..9).zip([1 << 20, 8 << 10, 2 << 10].into_iter().cycle()) {
        let directory = tempfile::tempdir().unwrap();
        suite::check_durable(seed, || open(directory.path(), buffer_bytes)).unwrap();
    }
}

#[test]
fn so_do_its_bulk_loader_and_a_layer_on_it() {
    let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [one, other] = directories.each_ref().map(|it| open(it.path(), 8 << 10).unwrap());
    suite::check(1, &*one.bulk_loader().unwrap().unwrap()).unwrap();
    suite::check(2, &Layer::new(other, "layer")).unwrap();
}

#[test]
fn readers_never_go_back_while_buffers_become_files() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path(), 2 << 10).unwrap();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut seen = Vec::new();
            while !is_done.load(Ordering::Relaxed) {
                let mut see = |value: &[u8]| {
                    assert!(*value >= *seen);
                    seen = value.to_vec();
                };
                let got = store.get("s", &Column::from_iter([Some(&b"k"[..])])).unwrap();
                see(got.get(0).unwrap_or_default());
                let mut scanned = Vec::new();
                let mut visit = |_: &[u8], value: &[u8]| {
                    scanned.extend(value);
                    ControlFlow::Continue(())
                };
                store.scan("s", KeyRange::default(), &mut visit).unwrap();
                see(&scanned);
            }
        });
        (0..10_000_u32).for_each(|number| put(&*store, b"k", &number.to_be_bytes()).unwrap());
        is_done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn a_quiet_buffer_reaches_the_disk_and_an_expired_entry_never_does() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path(), 1 << 20).unwrap();
    put(&*store, b"a", &[7; 100_000]).unwrap();
    store.write(&[Write::DeleteRange { space: "s", start: b"", end: b"b" }]).unwrap();
    put(&*store, b"b", b"kept").unwrap();
    wait_until("a file", || store.snapshot_bytes() > Some(0));
    assert!(store.snapshot_bytes() < Some(10_000));
}

#[test]
fn a_buffer_that_cannot_be_written_still_answers_and_fails_the_next_write() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path(), 1 << 20).unwrap();
    fs::create_dir(directory.path().join("restoring")).unwrap();
    put(&*store, b"k", b"v").unwrap();
    assert!(store.snapshot(&directory.path().join("copy")).is_err());
    assert!(put(&*store, b"k", b"w").unwrap_err().0.contains("restoring"));
    let found = store.get("s", &Column::from_iter([Some(&b"k"[..])])).unwrap();
    assert_eq!(found.get(0), Some(&b"v"[..]));
}
