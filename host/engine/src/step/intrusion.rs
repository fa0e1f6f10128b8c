//! Rows that enter a stage in its middle, in a step of their own.

use weir_pipeline::topology::{OperatorId, StoreId};

use crate::letter::Letter;

/// What a step does besides taking records.
pub(crate) enum Intrusion<'a> {
    /// A table takes a tombstone for this key.
    Deletion { table: OperatorId, key: &'a [u8] },
    /// The operator at which a letter failed takes its row again.
    Replay { operator: OperatorId, letter: &'a Letter },
    /// A store's owner passes on the rows under these store keys as they are, absent or not.
    Correction { store: StoreId, keys: &'a [Vec<u8>] },
    /// A store's owner deletes the rows under these store keys, and passes on their tombstones.
    Erasure { store: StoreId, keys: &'a [Vec<u8>] },
}

impl<'a> Intrusion<'a> {
    pub fn letter(&self) -> Option<&'a Letter> {
        if let Self::Replay { letter, .. } = self { Some(letter) } else { None }
    }
}
