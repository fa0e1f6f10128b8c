//! Fills a database with large files, which bypass its write buffer.

use std::collections::BTreeMap;

use weir_engine::column::Column;
use weir_engine::store::{BulkLoader, KeyRange, Store, StoreError, Visitor, Write};

use crate::buffered::Buffered;
use crate::database::{Database, Prefix, Source};
use crate::failed;
use crate::order::{self, Entry, latest_in_order};
use crate::tuning::FILES_TO_MERGE;

const COMPACT_AT: &str = "level0_file_num_compaction_trigger";
/// The compaction trigger during a load. Merging many files at once rewrites less than merging a
/// few at a time.
const FILES_WHILE_LOADING: &str = "16";

/// A store on which each write of puts becomes one file. That suits only large writes.
pub struct BulkStore<'a>(&'a Buffered);

impl<'a> BulkStore<'a> {
    pub fn new(store: &'a Buffered) -> Result<Self, StoreError> {
        store.database.db.set_options(&[(COMPACT_AT, FILES_WHILE_LOADING)]).map_err(failed)?;
        Ok(Self(store))
    }

    fn database(&self) -> &Database {
        &self.0.database
    }
}

impl BulkLoader for BulkStore<'_> {
    fn is_congested(&self) -> bool {
        self.database().is_congested()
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
            let Write::Put { space, keys, values } = *write else {
                return self.0.write(writes).and_then(|()| self.0.flush());
            };
            spaces
                .entry(self.database().prefix_or_new(space)?)
                .or_default()
                .extend(order::entries(keys, values));
        }
        if spaces.is_empty() {
            return Ok(());
        }
        // Earlier writes would otherwise hide these.
        self.0.flush()?;
        self.database().ingest(Source::Restore, |table| {
            spaces.iter().try_for_each(|(&prefix, entries)| {
                latest_in_order(entries.len(), |row| entries[row].0)
                    .try_for_each(|row| table.put(prefix, entries[row]))
            })
        })
    }
}

impl Drop for BulkStore<'_> {
    fn drop(&mut self) {
        if let Err(error) =
            self.database().db.set_options(&[(COMPACT_AT, &FILES_TO_MERGE.to_string())])
        {
            tracing::warn!("RocksDB: cannot resume compaction after a restore: {error}");
        }
    }
}
