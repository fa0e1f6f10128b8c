//! The [`Store`] of one task, and the thread that writes its buffer.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use weir_engine::column::Column;
use weir_engine::store::{BulkLoader, KeyRange, Store, StoreError, Visitor, Write};

use crate::buffered::{Buffered, OLDEST, Urgency};
use crate::bulk::BulkStore;
use crate::database::Database;

pub struct RocksStore {
    pub buffered: Arc<Buffered>,
    is_closing: Arc<AtomicBool>,
    flusher: Option<JoinHandle<()>>,
}

impl RocksStore {
    pub fn start(database: Database) -> Result<Self, StoreError> {
        let buffered = Arc::new(Buffered::new(database));
        let is_closing = Arc::new(AtomicBool::new(false));
        let shared = (Arc::clone(&buffered), Arc::clone(&is_closing));
        let flusher = thread::Builder::new().name("weir-flush".into()).spawn(move || {
            let (buffered, is_closing) = shared;
            // The next write reports a failure.
            while !is_closing.load(Ordering::Acquire) && buffered.flush_if_due().is_ok() {
                thread::park_timeout(OLDEST / 2);
            }
        });
        let flusher = flusher.map_err(|error| StoreError(format!("cannot start a thread: {error}")))?;
        Ok(Self { buffered, is_closing, flusher: Some(flusher) })
    }

    /// Has the database hold every write so far.
    pub fn flush(&self) -> Result<(), StoreError> {
        self.buffered.flush_if(|| true)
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
            self.flusher.iter().for_each(|flusher| flusher.thread().unpark());
        }
        Ok(())
    }

    /// Counts the files, and not what is still in the buffer.
    fn snapshot_bytes(&self) -> Option<u64> {
        Some(self.buffered.database.property("rocksdb.live-sst-files-size"))
    }

    fn snapshot(&self, directory: &Path) -> Result<(), StoreError> {
        self.flush()?;
        self.buffered.database.checkpoint(directory)
    }

    fn bulk_loader(&self) -> Result<Option<Box<dyn BulkLoader + '_>>, StoreError> {
        Ok(Some(Box::new(BulkStore::new(self)?)))
    }
}

impl Drop for RocksStore {
    fn drop(&mut self) {
        self.is_closing.store(true, Ordering::Release);
        if let Some(flusher) = self.flusher.take() {
            flusher.thread().unpark();
            drop(flusher.join());
        }
        if let Err(error) = self.flush() {
            tracing::warn!("the latest state was not saved, and will come from Kafka: {error}");
        }
    }
}
