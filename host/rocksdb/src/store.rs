//! The [`Store`] of one task.

use std::path::Path;
use std::sync::Arc;

use weir_engine::column::Column;
use weir_engine::store::{BulkLoader, KeyRange, Store, StoreError, Visitor, Write};

use crate::buffered::{Buffered, Urgency};
use crate::bulk::BulkStore;
use crate::database::Database;
use crate::flusher::{Flusher, Hold};

pub struct RocksStore {
    pub buffered: Arc<Buffered>,
    flusher: Arc<Flusher>,
    hold: Arc<Hold>,
}

impl RocksStore {
    pub fn new(database: Database, flusher: Arc<Flusher>) -> Self {
        let buffered = Arc::new(Buffered::new(database));
        Self { hold: flusher.watch(Arc::clone(&buffered)), buffered, flusher }
    }
}

impl Store for RocksStore {
    fn get(&self, space: &str, keys: &Column) -> Result<Column, StoreError> {
        self.buffered.get(space, keys)
    }

    fn scan(
        &self,
        space: &str,
        range: KeyRange<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<(), StoreError> {
        self.buffered.scan(space, range, visit)
    }

    fn write(&self, writes: &[Write<'_>]) -> Result<(), StoreError> {
        if self.buffered.urgency() == Urgency::Overdue {
            self.buffered.flush_if_due()?;
        }
        self.buffered.write(writes)?;
        if self.buffered.urgency() != Urgency::None {
            self.flusher.wake();
        }
        Ok(())
    }

    /// Counts the files, and not what is still in the buffer.
    fn snapshot_bytes(&self) -> Option<u64> {
        Some(self.buffered.database.property("rocksdb.live-sst-files-size"))
    }

    fn snapshot(&self, directory: &Path) -> Result<(), StoreError> {
        self.buffered.flush()?;
        self.buffered.database.checkpoint(directory)
    }

    fn bulk_loader(&self) -> Result<Option<Box<dyn BulkLoader + '_>>, StoreError> {
        Ok(Some(Box::new(BulkStore::new(&self.buffered)?)))
    }
}

impl Drop for RocksStore {
    fn drop(&mut self) {
        self.hold.lock().take();
        if let Err(error) = self.buffered.flush() {
            tracing::warn!("the latest state was not saved, and will come from Kafka: {error}");
        }
    }
}
