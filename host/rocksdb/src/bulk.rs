//! Fills a database with whole sorted files, which bypass its log and its write buffers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use rocksdb::{IngestExternalFileOptions, SstFileWriter};
use weir_engine::column::Column;
use weir_engine::store::{BulkLoader, KeyRange, Store, StoreError, Visitor, Write};

use crate::order::{self, Entry, latest_in_order};
use crate::{CATALOG, FILES_TO_MERGE, Prefix, RocksStore, append_key, failed};

const COMPACT_AT: &str = "level0_file_num_compaction_trigger";
/// The compaction trigger during a load. Merging many files at once rewrites less than merging a
/// few at a time.
const FILES_WHILE_LOADING: &str = "16";
/// How many unmerged files make a load wait. RocksDB stops ordinary writes at 36, but never an
/// ingestion.
const MOST_UNMERGED_FILES: u64 = 32;

/// A [`RocksStore`] on which each write of puts becomes one file. That suits only large writes.
pub struct BulkStore<'a>(&'a RocksStore);

impl RocksStore {
    pub(super) fn bulk(&self) -> Result<BulkStore<'_>, StoreError> {
        self.db.set_options(&[(COMPACT_AT, FILES_WHILE_LOADING)]).map_err(failed)?;
        Ok(BulkStore(self))
    }

    fn unfinished_sst(&self) -> PathBuf {
        self.db.path().join("restoring")
    }

    /// Removes the file that a load was writing. After a crash it may be a hard link to a file in
    /// use, so it must never be overwritten.
    pub(super) fn remove_unfinished_sst(&self) -> Result<(), StoreError> {
        let path = self.unfinished_sst();
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(StoreError(format!("cannot remove {}: {error}", path.display())))
            }
            _ => Ok(()),
        }
    }
}

impl BulkStore<'_> {
    fn ingest(&self, spaces: BTreeMap<Prefix, Vec<Entry<'_>>>) -> Result<(), StoreError> {
        let store = self.0;
        let path = self.0.unfinished_sst();
        store.remove_unfinished_sst()?;
        let mut table = SstFileWriter::create(&store.options);
        table.open(&path).map_err(failed)?;
        let mut full_key = Vec::new();
        for (prefix, entries) in &spaces {
            for (key, value) in latest_in_order(entries) {
                full_key.clear();
                append_key(&mut full_key, *prefix, key);
                match value {
                    Some(value) => table.put(&full_key, value),
                    None => table.delete(&full_key),
                }
                .map_err(failed)?;
            }
        }
        table.finish().map_err(failed)?;
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        store.db.ingest_external_file_opts(&options, vec![path]).map_err(failed)
    }
}

impl BulkLoader for BulkStore<'_> {
    /// Whether compaction has fallen behind. One that has failed does not count, since a write that
    /// waited for it would do so for ever.
    fn is_congested(&self) -> bool {
        let unmerged = self.0.db.property_value("rocksdb.num-files-at-level0").ok().flatten();
        unmerged.and_then(|files| files.parse().ok()).unwrap_or(0) >= MOST_UNMERGED_FILES
            && self.0.property("rocksdb.background-errors") == 0
    }
}

impl Store for BulkStore<'_> {
    fn get(&self, space: &str, keys: &Column) -> Result<Column, StoreError> {
        self.0.get(space, keys)
    }

    fn scan(
        &self,
        space: &str,
        range: KeyRange<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<(), StoreError> {
        self.0.scan(space, range, visit)
    }

    fn write(&self, writes: &[Write<'_>]) -> Result<(), StoreError> {
        let mut spaces = BTreeMap::<Prefix, Vec<Entry<'_>>>::new();
        for write in writes {
            let Write::Put { space, keys, values } = *write else { return self.0.write(writes) };
            spaces
                .entry(self.0.prefix_or_new(space)?)
                .or_default()
                .extend(order::entries(keys, values));
        }
        if spaces.is_empty() {
            return Ok(());
        }
        // The file is synced and the log is not, so the file must not need the log to name its spaces.
        let catalog: Vec<_> = (self.0.prefixes.read().iter())
            .map(|(name, prefix)| (name.clone(), prefix.to_be_bytes()))
            .collect();
        let catalog = catalog.iter().map(|(name, prefix)| (&name[..], Some(&prefix[..])));
        spaces.insert(CATALOG, catalog.collect());
        self.ingest(spaces)
    }
}

impl Drop for BulkStore<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.0.db.set_options(&[(COMPACT_AT, &FILES_TO_MERGE.to_string())]) {
            tracing::warn!("RocksDB: cannot resume compaction after a restore: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RocksDb;
    use weir_engine::store::suite;

    #[test]
    fn agrees_with_an_ordered_map() {
        let directory = tempfile::tempdir().unwrap();
        let rocksdb = RocksDb::new(1 << 20, 1 << 20, 1).unwrap();
        let store = rocksdb.open_database(directory.path()).unwrap();
        suite::check(1, &store.bulk().unwrap()).unwrap();
    }

    #[test]
    fn a_file_names_its_spaces_even_if_the_log_is_lost() {
        let directory = tempfile::tempdir().unwrap();
        let rocksdb = RocksDb::new(1 << 20, 1 << 20, 1).unwrap();
        let store = rocksdb.open_database(directory.path()).unwrap();
        let cells: Column = [Some(&b"x"[..])].into_iter().collect();
        let put = Write::Put { space: "a", keys: &cells, values: &cells };
        store.bulk().unwrap().write(&[put]).unwrap();
        drop(store);
        for file in directory.path().read_dir().unwrap().map(|file| file.unwrap().path()) {
            if file.extension().is_some_and(|extension| extension == "log") {
                fs::write(file, "").unwrap();
            }
        }
        let store = rocksdb.open_database(directory.path()).unwrap();
        assert_eq!(store.get("a", &cells).unwrap().get(0), cells.get(0));
    }
}
