//! One RocksDB database, which is read as usual and written only in whole sorted files.
//!
//! All spaces share one column family, each under a two-byte prefix. Prefix 0 is the catalog of the
//! others, and every file repeats it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use parking_lot::{Mutex, RwLock};
use rocksdb::checkpoint::Checkpoint;
use rocksdb::perf::{PerfStatsLevel, set_perf_stats};
use rocksdb::{
    ColumnFamilyDescriptor, DB, DBRawIterator, DEFAULT_COLUMN_FAMILY_NAME,
    IngestExternalFileOptions, ReadOptions, SstFileWriter,
};
use weir_engine::column::Column;
use weir_engine::store::{KeyRange, StoreError};

use crate::failed;
use crate::order::Entry;
use crate::tuning::Tuning;

/// The number in front of each key that says which space it belongs to.
pub type Prefix = u16;
type KeyAndValue<'a> = (&'a [u8], &'a [u8]);
const CATALOG: Prefix = 0;
/// How many unmerged files make the next one wait. RocksDB itself never holds up an ingestion.
const MOST_UNMERGED_FILES: u64 = 32;

/// One task's database.
pub struct Database {
    pub db: DB,
    pub tuning: Arc<Tuning>,
    prefixes: RwLock<BTreeMap<Vec<u8>, Prefix>>,
    /// Held by whoever makes a file, since all have one name.
    ingesting: Mutex<()>,
}

/// A file that is being written. Its spaces, and the keys of each, must come in order.
pub struct Table<'a> {
    writer: SstFileWriter<'a>,
    full_key: Vec<u8>,
}

/// A position among the entries of a key range.
pub struct Cursor<'a> {
    entries: DBRawIterator<'a>,
    prefix: Prefix,
    reverse: bool,
}

impl Database {
    pub fn open(directory: &Path, tuning: Arc<Tuning>) -> Result<Self, StoreError> {
        let family =
            ColumnFamilyDescriptor::new(DEFAULT_COLUMN_FAMILY_NAME, tuning.database.clone());
        let db = DB::open_cf_descriptors(&tuning.database, directory, [family]).map_err(failed)?;
        let database =
            Self { db, tuning, prefixes: RwLock::default(), ingesting: Mutex::default() };
        database.read_catalog()?;
        database.remove_unfinished_file()?;
        Ok(database)
    }

    fn read_catalog(&self) -> Result<(), StoreError> {
        let damaged = |_| StoreError("RocksDB: the catalog of stores is damaged".into());
        let mut cursor = self.cursor(CATALOG, KeyRange::default());
        while let Some((name, prefix)) = cursor.entry()? {
            let prefix = Prefix::from_be_bytes(prefix.try_into().map_err(damaged)?);
            self.prefixes.write().insert(name.to_vec(), prefix);
            cursor.advance();
        }
        Ok(())
    }

    pub fn prefix(&self, space: &str) -> Option<Prefix> {
        self.prefixes.read().get(space.as_bytes()).copied()
    }

    pub fn prefix_or_new(&self, space: &str) -> Result<Prefix, StoreError> {
        if let Some(prefix) = self.prefix(space) {
            return Ok(prefix);
        }
        let mut prefixes = self.prefixes.write();
        let prefix = Prefix::try_from(prefixes.len() + 1)
            .ok()
            .filter(|&prefix| prefix < Prefix::MAX)
            .ok_or_else(|| StoreError("RocksDB: a task has too many stores".into()))?;
        Ok(*prefixes.entry(space.into()).or_insert(prefix))
    }

    pub fn property(&self, name: &str) -> u64 {
        self.db.property_int_value(name).ok().flatten().unwrap_or(0)
    }

    pub fn get<'k>(
        &self,
        prefix: Prefix,
        keys: impl Iterator<Item = &'k [u8]>,
    ) -> Result<Column, StoreError> {
        stop_counting();
        let mut full_keys = Column::default();
        keys.for_each(|key| full_keys.push_with(|cell| append_key(cell, prefix, key)));
        if let (1, Some(key)) = (full_keys.len(), full_keys.iter().flatten().next()) {
            // Setting up a batched read costs more than it saves here.
            return Ok(Column::from_iter([self.db.get_pinned(key).map_err(failed)?.as_deref()]));
        }
        let family = (self.db.cf_handle(DEFAULT_COLUMN_FAMILY_NAME))
            .ok_or_else(|| StoreError("RocksDB: the column family is missing".into()))?;
        let mut values = Column::with_capacity(full_keys.len(), 0);
        for found in self.db.batched_multi_get_cf(family, full_keys.iter().flatten(), false) {
            values.push(found.map_err(failed)?.as_deref());
        }
        Ok(values)
    }

    pub fn cursor(&self, prefix: Prefix, range: KeyRange<'_>) -> Cursor<'_> {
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
        Cursor { entries, prefix, reverse: range.reverse }
    }

    /// Whether compaction has fallen behind. One that has failed does not count, since a write that
    /// waited for it would do so for ever.
    pub fn is_congested(&self) -> bool {
        let unmerged = self.db.property_value("rocksdb.num-files-at-level0").ok().flatten();
        unmerged.and_then(|files| files.parse().ok()).unwrap_or(0) >= MOST_UNMERGED_FILES
            && self.property("rocksdb.background-errors") == 0
    }

    /// Adds the file that `fill` writes, all of it or none. A catalog must name a space by then.
    pub fn ingest(
        &self,
        source: Source,
        fill: impl FnOnce(&mut Table<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        stop_counting();
        let _only = self.ingesting.lock();
        let path = self.unfinished_file();
        self.remove_unfinished_file()?;
        let options = match source {
            Source::Buffer => &self.tuning.small_file,
            Source::Restore => &self.tuning.database,
        };
        let mut table = Table { writer: SstFileWriter::create(options), full_key: Vec::new() };
        table.writer.open(&path).map_err(failed)?;
        for (name, prefix) in self.prefixes.read().iter() {
            table.put(CATALOG, (name, Some(&prefix.to_be_bytes())))?;
        }
        fill(&mut table)?;
        table.writer.finish().map_err(failed)?;
        drop(table);
        if source == Source::Buffer {
            // The writer has dropped the file from the system's cache, and its C API cannot say no to
            // that. Lookups of these latest rows would each wait for the disk.
            let read = fs::File::open(&path).and_then(|it| {
                io::copy(&mut io::BufReader::with_capacity(256 << 10, it), &mut io::sink())
            });
            read.map_err(|error| StoreError(format!("cannot read {}: {error}", path.display())))?;
        }
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        self.db.ingest_external_file_opts(&options, vec![path]).map_err(failed)
    }

    fn unfinished_file(&self) -> PathBuf {
        self.db.path().join("restoring")
    }

    /// After a crash it may be a hard link to a file in use, so it must never be overwritten.
    fn remove_unfinished_file(&self) -> Result<(), StoreError> {
        let path = self.unfinished_file();
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(StoreError(format!("cannot remove {}: {error}", path.display())))
            }
            _ => Ok(()),
        }
    }

    /// Makes a RocksDB checkpoint, most of whose files are hard links.
    pub fn checkpoint(&self, directory: &Path) -> Result<(), StoreError> {
        Checkpoint::new(&self.db).and_then(|it| it.create_checkpoint(directory)).map_err(failed)
    }
}

/// Where the rows of a new file come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Buffer,
    Restore,
}

impl Table<'_> {
    pub fn put(&mut self, prefix: Prefix, (key, value): Entry<'_>) -> Result<(), StoreError> {
        self.full_key.clear();
        append_key(&mut self.full_key, prefix, key);
        match value {
            Some(value) => self.writer.put(&self.full_key, value),
            None => self.writer.delete(&self.full_key),
        }
        .map_err(failed)
    }

    /// Deletes the keys of earlier files, and none of this one's.
    pub fn delete_range(&mut self, prefix: Prefix, keys: Range<&[u8]>) -> Result<(), StoreError> {
        self.writer
            .delete_range(prefixed(prefix, keys.start), prefixed(prefix, keys.end))
            .map_err(failed)
    }
}

impl Cursor<'_> {
    pub fn entry(&self) -> Result<Option<KeyAndValue<'_>>, StoreError> {
        match self.entries.item() {
            Some((key, value)) => Ok(Some((&key[size_of::<Prefix>()..], value))),
            None => self.entries.status().map(|()| None).map_err(failed),
        }
    }

    pub fn advance(&mut self) {
        if self.reverse { self.entries.prev() } else { self.entries.next() }
    }

    /// Goes on to the first entry beyond `keys`, which hold the present one.
    pub fn pass(&mut self, keys: Range<&[u8]>) {
        if self.reverse {
            let start = prefixed(self.prefix, keys.start);
            self.entries.seek_for_prev(&start);
            if self.entries.key() == Some(&start) {
                self.entries.prev();
            }
        } else {
            self.entries.seek(prefixed(self.prefix, keys.end));
        }
    }
}

/// Turns off RocksDB's performance counters for this thread. They would count every comparison.
fn stop_counting() {
    set_perf_stats(PerfStatsLevel::Disable);
}

fn append_key(buffer: &mut Vec<u8>, prefix: Prefix, key: &[u8]) {
    buffer.extend_from_slice(&prefix.to_be_bytes());
    buffer.extend_from_slice(key);
}

fn prefixed(prefix: Prefix, key: &[u8]) -> Vec<u8> {
    [&prefix.to_be_bytes(), key].concat()
}
