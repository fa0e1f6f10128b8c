//! Keeping state in something other than RocksDB.
//!
//! Implement [`Store`], hold it to the [`suite`], and hand a [`StoreFactory`] to
//! [`RunOptions::stores`](crate::RunOptions::stores). `examples/custom_store.rs` does all three.
//! Kafka holds the durable copy, so a store that forgets everything is slow to start but correct.

pub mod suite;

use std::path::Path;
use std::sync::Arc;

pub use weir_engine::column::Column;
pub use weir_engine::store::{KeyRange, MemoryStore, Store, StoreError, Visitor, Write};

/// Opens the store of each task that an instance is given.
pub trait StoreFactory: Send + Sync {
    /// `directory` exists, belongs to one task, and is open at most once at a time. Keep all that
    /// lasts in it: weir discards a store that fails by dropping it and emptying its directory.
    fn open(&self, directory: &Path) -> Result<Arc<dyn Store>, StoreError>;
}

impl<F> StoreFactory for F
where
    F: Fn(&Path) -> Result<Arc<dyn Store>, StoreError> + Send + Sync,
{
    fn open(&self, directory: &Path) -> Result<Arc<dyn Store>, StoreError> {
        self(directory)
    }
}
