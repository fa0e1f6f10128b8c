//! Where a task's committed state lives.

mod memory;

use std::ops::ControlFlow;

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
