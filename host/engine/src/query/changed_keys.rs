//! Lists the keys of the rows that a commit writes in one store.

use serde::{Deserialize, Serialize};
use weir_pipeline::topology::{StoreId, StoreKind, Topology};

use super::base64_bytes;
use crate::pack::{Pack, Unpack};
use crate::progress::Progress;
use crate::state::{table, windows};
use crate::task::Commit;

/// The keys of rows as queries know them, without windows, in one buffer. A key may repeat.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChangedKeys(#[serde(with = "base64_bytes")] Vec<u8>);

impl ChangedKeys {
    /// Collects the keys that `commit` writes in `store`, unless they take more than `most_bytes`.
    pub fn by(
        commit: &Commit,
        topology: &Topology,
        store: StoreId,
        most_bytes: usize,
    ) -> Option<Self> {
        let spec = &topology.stores[store];
        let changes = commit.stores.iter().filter(|changes| changes.store == store);
        let mut packed = Vec::new();
        for store_key in changes.flat_map(|changes| changes.keys.iter().flatten()) {
            let key = match spec.kind {
                StoreKind::Windowed(_) => windows::read_key(store_key).ok()?.1,
                _ if table::rows_end(spec).is_some_and(|end| store_key >= end) => continue,
                _ => table::key_of_row(spec, store_key),
            };
            packed.cell(Some(key));
            if packed.len() > most_bytes {
                return None;
            }
        }
        Some(Self(packed))
    }

    /// Returns the memory that the keys take.
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// Iterates over the keys.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut parts = Unpack(&self.0);
        std::iter::from_fn(move || parts.cell().ok().flatten())
    }
}

impl Progress {
    /// Returns the number of the commit that made this record. A task's next owner counts on.
    pub fn commit_number(&self) -> u64 {
        self.commits
    }
}
