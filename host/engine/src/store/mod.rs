//! Where a task's committed state lives.

pub mod suite;

mod memory;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

pub use memory::MemoryStore;

use crate::column::Column;

/// Ordered maps of bytes, called *spaces*, that change together atomically. Each task has its
/// own `Store`, with a space for each store in the pipeline. A space never written is empty.
///
/// One thread writes, and only what Kafka has committed. Any thread may read. After a crash the
/// store may lack its latest writes, but must hold a prefix of them, each one whole.
pub trait Store: Send + Sync {
    /// One cell for each key, null where it is absent. No key is null.
    fn get(&self, space: &str, keys: &Column) -> Result<Column, StoreError>;

    /// Visits entries in byte order of their keys, until `visit` breaks.
    fn scan(
        &self,
        space: &str,
        range: KeyRange<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<(), StoreError>;

    /// Applies all of `writes`, in order, or none.
    fn write(&self, writes: &[Write<'_>]) -> Result<(), StoreError>;

    /// Returns about how many bytes a [snapshot](Self::snapshot) has, if the store can make one.
    /// Only then do instances copy it from each other, which is quicker than a replay.
    fn snapshot_bytes(&self) -> Option<u64> {
        None
    }

    /// Creates `directory`, with plain files that [`StoreFactory::open`] makes a store of all that
    /// this one holds now. Writes may go on meanwhile.
    fn snapshot(&self, _directory: &Path) -> Result<(), StoreError> {
        Err(StoreError("this store makes no snapshots".into()))
    }

    /// Returns a quicker way to write for a long restore, if the store has one.
    fn bulk_loader(&self) -> Result<Option<Box<dyn BulkLoader + '_>>, StoreError> {
        Ok(None)
    }
}

/// A view of a [`Store`] that is tuned for writes of many megabytes, until it is dropped.
pub trait BulkLoader: Store {
    /// Whether the next write should wait for the store's background work.
    fn is_congested(&self) -> bool;
}

/// Opens the store of each task that an instance is given.
pub trait StoreFactory: Send + Sync {
    /// Opens or creates the store in `directory`, which exists, belongs to one task, and is open at
    /// most once at a time. Keep all that lasts in it: weir discards a store that fails by dropping
    /// it and emptying its directory.
    fn open(&self, directory: &Path) -> Result<Arc<dyn Store>, StoreError>;

    /// Refuses a peer's snapshot by the names of its files, before any of them is written.
    fn check_snapshot(&self, _files: &[&str]) -> Result<(), StoreError> {
        Ok(())
    }

    /// Keeps the stores' shared cache `bytes` below its size until the next call, since restores
    /// are using that memory.
    fn lend_cache(&self, _bytes: usize) {}
}

impl<F> StoreFactory for F
where
    F: Fn(&Path) -> Result<Arc<dyn Store>, StoreError> + Send + Sync,
{
    fn open(&self, directory: &Path) -> Result<Arc<dyn Store>, StoreError> {
        self(directory)
    }
}

/// Takes a key and its value.
pub type Visitor<'a> = dyn FnMut(&[u8], &[u8]) -> ControlFlow<()> + 'a;

/// From `start`, up to but not including `end`. Empty if `end` is not after `start`.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeyRange<'a> {
    pub start: &'a [u8],
    pub end: Option<&'a [u8]>,
    /// Visit the same keys, last first.
    pub reverse: bool,
}

impl KeyRange<'_> {
    pub fn is_empty(&self) -> bool {
        self.end.is_some_and(|end| end <= self.start)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Write<'a> {
    /// Sets each key to its value. A null value deletes.
    Put { space: &'a str, keys: &'a Column, values: &'a Column },
    /// Deletes from `start`, up to but not including `end`.
    DeleteRange { space: &'a str, start: &'a [u8], end: &'a [u8] },
}

/// The store failed, or holds bytes that make no sense. Its task must be opened again.
#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
#[error("{0}")]
pub struct StoreError(pub String);
