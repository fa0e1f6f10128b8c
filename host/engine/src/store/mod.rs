//! The interface between weir and the storage engine that holds a task's committed state.
//!
//! To use another engine, implement [`Store`] and [`StoreFactory`], and test them with [`suite`].

pub mod suite;

mod layer;
mod memory;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

pub use layer::Layer;
pub use memory::MemoryStore;

use crate::column::Column;

/// Ordered maps of bytes, called *spaces*, that change together atomically. Each task has its
/// own `Store`, with a space for each store in the pipeline. A space never written is empty.
///
/// One thread writes each space, and only what Kafka has committed. Any thread may read. After a crash the
/// store may lack its latest writes, but must hold a prefix of them, each one whole.
pub trait Store: Send + Sync {
    /// Looks up `keys` in `space`, and returns one cell for each, in the same order. A cell is null
    /// where its key is absent. No key is null.
    fn get(&self, space: &str, keys: &Column) -> Result<Column, StoreError>;

    /// Calls `visit` with each entry of `space` in `range`, until it breaks. Entries come in the
    /// byte order of their keys, or the opposite with [`KeyRange::reverse`]. `visit` never uses the
    /// store.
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

    /// Creates `directory` and fills it with plain files, from which [`StoreFactory::open`] makes a
    /// store with all that this one holds now. Writes may go on meanwhile. The default fails.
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
    /// Returns whether the next write should wait for the store's background work.
    fn is_congested(&self) -> bool;
}

/// Opens the store of each task that an instance is given.
pub trait StoreFactory: Send + Sync {
    /// Opens or creates the store in `directory`, which exists, belongs to one task, and is open at
    /// most once at a time. Keep every file of the store in there: weir discards a store that fails
    /// by dropping it and emptying its directory.
    fn open(&self, directory: &Path) -> Result<Arc<dyn Store>, StoreError>;

    /// Checks the file names of a peer's snapshot before any of them is written, and fails to
    /// refuse it. The default accepts any.
    fn check_snapshot(&self, _files: &[&str]) -> Result<(), StoreError> {
        Ok(())
    }

    /// Keeps the stores' shared cache `bytes` below its size until the next call, since restores
    /// are using that memory. The default does nothing.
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

/// The callback of [`Store::scan`]. It takes a key and its value, and breaks to end the scan.
pub type Visitor<'a> = dyn FnMut(&[u8], &[u8]) -> ControlFlow<()> + 'a;

/// A range of keys in byte order, and the direction in which to scan it. The default is every key,
/// in ascending order.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeyRange<'a> {
    /// The lower bound, which is included. The empty key comes before all others.
    pub start: &'a [u8],
    /// The upper bound, which is left out, or `None` for no bound.
    pub end: Option<&'a [u8]>,
    /// Whether to visit the keys last first. The bounds keep their meaning.
    pub reverse: bool,
}

impl KeyRange<'_> {
    /// Returns whether no key can lie in the range, because `end` is not after `start`.
    pub fn is_empty(&self) -> bool {
        self.end.is_some_and(|end| end <= self.start)
    }
}

/// One change to one space, as part of an atomic [`Store::write`].
#[derive(Clone, Copy, Debug)]
pub enum Write<'a> {
    /// Sets each key to its value, in order, so that the last value of a repeated key stays.
    Put {
        /// The name of the space, which need not have been written before.
        space: &'a str,
        /// The keys, in any order. None of them is null.
        keys: &'a Column,
        /// One cell for each key. A null deletes the key, while an empty cell is a value.
        values: &'a Column,
    },
    /// Deletes every key in a range. It deletes nothing if `end` is not after `start`.
    DeleteRange {
        /// The name of the space, which need not have been written before.
        space: &'a str,
        /// The lower bound, which is included.
        start: &'a [u8],
        /// The upper bound, which is left out.
        end: &'a [u8],
    },
}

/// The error of a store that failed, or holds bytes that make no sense. The string says why, in
/// words for the log. The store's task must be opened again.
#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
#[error("{0}")]
pub struct StoreError(pub String);
