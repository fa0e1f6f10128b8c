//! The default [`Store`]: one RocksDB database for each task.
//!
//! All spaces share one column family, each under a two-byte prefix, so a task has one memtable
//! however many stores the pipeline has. Prefix 0 is the catalog of the others.

#![warn(missing_docs)]

mod bulk;
mod order;

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rocksdb::checkpoint::Checkpoint;
use rocksdb::perf::{PerfStatsLevel, set_perf_stats};
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, ColumnFamilyDescriptor, DB, DBCompressionType,
    DBRecoveryMode, DEFAULT_COLUMN_FAMILY_NAME, FlushOptions, LogLevel, LruCacheOptions, Options,
    ReadOptions, WriteBatch, WriteBufferManager,
};
use weir_engine::column::Column;
use weir_engine::store::{BulkLoader, KeyRange, Store, StoreError, StoreFactory, Visitor, Write};

/// The number in front of each key that says which space it belongs to.
type Prefix = u16;
const CATALOG: Prefix = 0;
/// How many files gather in level 0 before they are compacted.
///
/// Each merge rewrites the whole level below, and write buffers are small. At RocksDB's default of
/// four, merging takes two fifths of the CPU time once state outgrows the cache.
const FILES_TO_MERGE: i32 = 12;
/// What an entry takes in a write buffer beyond its key and value.
const ENTRY_OVERHEAD_BYTES: usize = 24;

/// Opens databases that share one block cache and one budget for write buffers.
pub struct RocksDb {
    options: Options,
    cache: Mutex<Cache>,
    cache_bytes: usize,
    buffer_bytes: usize,
}

impl RocksDb {
    /// Sets up a block cache of `cache_bytes` and a budget of `write_bytes` for write buffers.
    /// `databases` is the most that will be open at once.
    pub fn new(
        cache_bytes: usize,
        write_bytes: usize,
        databases: usize,
    ) -> Result<Self, StoreError> {
        let mut cache = LruCacheOptions::default();
        cache.set_capacity(cache_bytes);
        // A shard must be able to hold the whole filter of a file that 0.1.0 wrote.
        cache.set_num_shard_bits(2);
        let cache = Cache::new_lru_cache_opts(&cache);
        let mut tables = BlockBasedOptions::default();
        tables.set_block_cache(&cache);
        tables.set_bloom_filter(10.0, false);
        // A file of small rows has megabytes of filter. In one block, a lookup that misses the
        // cache would read all of that.
        tables.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        tables.set_partition_filters(true);
        tables.set_pin_top_level_index_and_filter(true);
        tables.set_cache_index_and_filter_blocks(true);
        tables.set_pin_l0_filter_and_index_blocks_in_cache(true);

        // Every read sorts the memtable's range deletions, so they must not pile up there.
        let mut options = Options::default()
            .get_options_from_string("memtable_max_range_deletions=256;allow_fallocate=false")
            .map_err(failed)?;
        options.create_if_missing(true);
        options.set_block_based_table_factory(&tables);
        options.set_write_buffer_manager(&WriteBufferManager::new_write_buffer_manager(
            write_bytes,
            false,
        ));
        let buffer_bytes = (write_bytes / databases.max(1)).clamp(256 << 10, 32 << 20);
        options.set_write_buffer_size(buffer_bytes);
        options.set_arena_block_size(64 << 10);
        options.set_memtable_prefix_bloom_ratio(0.02);
        options.set_memtable_whole_key_filtering(true);
        options.set_allow_concurrent_memtable_write(false);
        options.set_level_zero_file_num_compaction_trigger(FILES_TO_MERGE);
        options.set_level_zero_slowdown_writes_trigger(2 * FILES_TO_MERGE);
        // The newest files are soon rewritten.
        options.set_compression_per_level(&[DBCompressionType::None, DBCompressionType::Lz4]);
        options.set_target_file_size_base(32 << 20);
        // Each database keeps two such buffers, which otherwise grow to a megabyte.
        options.set_writable_file_max_buffer_size(64 << 10);
        options.set_max_file_opening_threads(1);
        // The log is never synced: a lost tail only means a longer replay from Kafka.
        options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
        options.set_log_level(LogLevel::Warn);
        options.set_keep_log_file_num(2);
        options.set_stats_dump_period_sec(0);
        options.set_stats_persist_period_sec(0);
        Ok(Self { options, cache: Mutex::new(cache), cache_bytes, buffer_bytes })
    }

    fn open_database(&self, directory: &Path) -> Result<Arc<RocksStore>, StoreError> {
        let family = ColumnFamilyDescriptor::new(DEFAULT_COLUMN_FAMILY_NAME, self.options.clone());
        let db = DB::open_cf_descriptors(&self.options, directory, [family]).map_err(failed)?;
        let options = self.options.clone();
        let buffer_bytes = self.buffer_bytes;
        let mut store = RocksStore { db, options, buffer_bytes, prefixes: RwLock::default() };
        store.prefixes = RwLock::new(store.read_catalog()?);
        store.remove_unfinished_sst()?;
        Ok(Arc::new(store))
    }
}

impl StoreFactory for RocksDb {
    fn open(&self, directory: &Path) -> Result<Arc<dyn Store>, StoreError> {
        Ok(self.open_database(directory)?)
    }

    fn check_snapshot(&self, files: &[&str]) -> Result<(), StoreError> {
        if let Some(name) = files.iter().find(|name| !is_database_file(name)) {
            return Err(StoreError(format!("it has an unexpected file, {name:?}")));
        }
        // Without this file, RocksDB would start an empty database.
        let lacking = || StoreError("it lacks the file CURRENT".into());
        files.contains(&"CURRENT").then_some(()).ok_or_else(lacking)
    }

    fn lend_cache(&self, bytes: usize) {
        self.cache.lock().set_capacity(self.cache_bytes.saturating_sub(bytes));
    }
}

/// One task's database.
struct RocksStore {
    db: DB,
    options: Options,
    /// The size of the database's write buffer.
    buffer_bytes: usize,
    prefixes: RwLock<HashMap<Vec<u8>, Prefix>>,
}

impl RocksStore {
    fn property(&self, name: &str) -> u64 {
        self.db.property_int_value(name).ok().flatten().unwrap_or(0)
    }

    fn read_catalog(&self) -> Result<HashMap<Vec<u8>, Prefix>, StoreError> {
        let mut entries = Vec::new();
        self.scan_under(CATALOG, KeyRange::default(), &mut |name, prefix| {
            let prefix = prefix.try_into().ok().map(Prefix::from_be_bytes);
            entries.push(prefix.map(|prefix| (name.to_vec(), prefix)));
            ControlFlow::Continue(())
        })?;
        let catalog: Option<_> = entries.into_iter().collect();
        catalog.ok_or_else(|| StoreError("RocksDB: the catalog of stores is damaged".into()))
    }

    fn prefix(&self, space: &str) -> Option<Prefix> {
        self.prefixes.read().get(space.as_bytes()).copied()
    }

    fn prefix_or_new(&self, space: &str) -> Result<Prefix, StoreError> {
        if let Some(prefix) = self.prefix(space) {
            return Ok(prefix);
        }
        let mut prefixes = self.prefixes.write();
        let prefix = Prefix::try_from(prefixes.len() + 1)
            .ok()
            .filter(|&prefix| prefix < Prefix::MAX)
            .ok_or_else(|| StoreError("RocksDB: a task has too many stores".into()))?;
        self.db.put(prefixed(CATALOG, space.as_bytes()), prefix.to_be_bytes()).map_err(failed)?;
        prefixes.insert(space.into(), prefix);
        Ok(prefix)
    }

    fn scan_under(
        &self,
        prefix: Prefix,
        range: KeyRange<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<(), StoreError> {
        stop_counting();
        let mut bounds = ReadOptions::default();
        bounds.set_iterate_lower_bound(prefixed(prefix, range.start));
        bounds.set_iterate_upper_bound(match range.end {
            Some(end) => prefixed(prefix, end),
            None => prefixed(prefix + 1, &[]),
        });
        let mut entries = self.db.raw_iterator_opt(bounds);
        if range.reverse {
            entries.seek_to_last();
        } else {
            entries.seek_to_first();
        }
        while let Some((key, value)) = entries.item() {
            if visit(&key[size_of::<Prefix>()..], value).is_break() {
                break;
            }
            if range.reverse {
                entries.prev();
            } else {
                entries.next();
            }
        }
        entries.status().map_err(failed)
    }
}

impl Store for RocksStore {
    fn get(&self, space: &str, keys: &Column) -> Result<Column, StoreError> {
        let Some(prefix) = self.prefix(space) else {
            return Ok(Column::nulls(keys.len()));
        };
        stop_counting();
        if let (1, Some(key)) = (keys.len(), keys.iter().flatten().next()) {
            // Setting up a batched read costs more than it saves here.
            let found = self.db.get_pinned(prefixed(prefix, key)).map_err(failed)?;
            return Ok(Column::from_iter([found.as_deref()]));
        }
        let family = (self.db.cf_handle(DEFAULT_COLUMN_FAMILY_NAME))
            .ok_or_else(|| StoreError("RocksDB: the column family is missing".into()))?;
        let mut full_keys = Column::with_capacity(keys.len(), keys.data().len() + 2 * keys.len());
        for key in keys.iter() {
            full_keys.push_with(|cell| append_key(cell, prefix, key.unwrap_or_default()));
        }
        let mut values = Column::with_capacity(keys.len(), 0);
        for found in self.db.batched_multi_get_cf(family, full_keys.iter().flatten(), false) {
            values.push(found.map_err(failed)?.as_deref());
        }
        Ok(values)
    }

    fn scan(
        &self,
        space: &str,
        range: KeyRange<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<(), StoreError> {
        match self.prefix(space) {
            Some(prefix) if !range.is_empty() => self.scan_under(prefix, range, visit),
            _ => Ok(()),
        }
    }

    fn write(&self, writes: &[Write<'_>]) -> Result<(), StoreError> {
        let mut batch = WriteBatch::with_capacity_bytes(writes.iter().map(batch_bytes).sum());
        for write in writes {
            match *write {
                Write::Put { space, keys, values } => {
                    put_sorted(&mut batch, self.prefix_or_new(space)?, keys, values);
                }
                Write::DeleteRange { space, start, end } => {
                    if let Some(prefix) = self.prefix(space).filter(|_| start < end) {
                        batch.delete_range(prefixed(prefix, start), prefixed(prefix, end));
                    }
                }
            }
        }
        stop_counting();
        let overfills =
            batch.size_in_bytes() + ENTRY_OVERHEAD_BYTES * batch.len() > self.buffer_bytes;
        self.db.write(batch).map_err(failed)?;
        if overfills {
            // RocksDB would keep all of it in memory until this database's next write.
            let mut in_background = FlushOptions::default();
            in_background.set_wait(false);
            self.db.flush_opt(&in_background).map_err(failed)?;
        }
        Ok(())
    }

    /// Counts the SST files, and not what is still in write buffers.
    fn snapshot_bytes(&self) -> Option<u64> {
        Some(self.property("rocksdb.live-sst-files-size"))
    }

    /// Makes a RocksDB checkpoint, most of whose files are hard links.
    fn snapshot(&self, directory: &Path) -> Result<(), StoreError> {
        Checkpoint::new(&self.db).and_then(|it| it.create_checkpoint(directory)).map_err(failed)
    }

    fn bulk_loader(&self) -> Result<Option<Box<dyn BulkLoader + '_>>, StoreError> {
        Ok(Some(Box::new(self.bulk()?)))
    }
}

fn is_database_file(name: &str) -> bool {
    let forms = [("", ".sst"), ("", ".log"), ("MANIFEST-", ""), ("OPTIONS-", "")];
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    name == "CURRENT"
        || forms.iter().any(|(before, after)| {
            name.strip_prefix(before).and_then(|it| it.strip_suffix(after)).is_some_and(is_number)
        })
}

/// Turns off RocksDB's performance counters for this thread. They would count every comparison.
fn stop_counting() {
    set_perf_stats(PerfStatsLevel::Disable);
}

/// Estimates what `write` adds to a batch, which would otherwise grow by copying itself.
fn batch_bytes(write: &Write<'_>) -> usize {
    match write {
        Write::Put { keys, values, .. } => keys.data().len() + values.data().len() + 8 * keys.len(),
        Write::DeleteRange { .. } => 64,
    }
}

fn put_sorted(batch: &mut WriteBatch, prefix: Prefix, keys: &Column, values: &Column) {
    let entries: Vec<_> = order::entries(keys, values).collect();
    let mut full_key = Vec::new();
    for (key, value) in order::latest_in_order(&entries) {
        full_key.clear();
        append_key(&mut full_key, prefix, key);
        match value {
            Some(value) => batch.put(&full_key, value),
            None => batch.delete(&full_key),
        }
    }
}

fn append_key(buffer: &mut Vec<u8>, prefix: Prefix, key: &[u8]) {
    buffer.extend_from_slice(&prefix.to_be_bytes());
    buffer.extend_from_slice(key);
}

fn prefixed(prefix: Prefix, key: &[u8]) -> Vec<u8> {
    [&prefix.to_be_bytes(), key].concat()
}

fn failed(error: rocksdb::Error) -> StoreError {
    StoreError(format!("RocksDB: {error}"))
}

#[cfg(test)]
mod freeing;

#[cfg(test)]
mod tests {
    use super::*;
    use weir_engine::store::suite;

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
            let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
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
        store.write(&[Write::Put { space: "s", keys: &even, values: &even }]).unwrap();
        store.db.compact_range(None::<&[u8]>, None::<&[u8]>);

        let odd = keys(1, 10_000);
        let before = bytes_read();
        assert!(store.get("s", &odd).unwrap().iter().all(|value| value.is_none()));
        let each = (bytes_read() - before) / odd.len() as u64;
        assert!(each < 32 << 10, "{each} bytes for each lookup");
    }

    #[test]
    fn agrees_with_an_ordered_map_across_reopening() {
        let rocksdb = RocksDb::new(1 << 20, 1 << 20, 4).unwrap();
        for seed in 0..8 {
            let directory = tempfile::tempdir().unwrap();
            suite::check_durable(seed, || rocksdb.open(directory.path())).unwrap();
        }
    }
}
