//! Tells which rows a commit may change. The others can be read while it is under way.

use hashbrown::HashSet;
use weir_pipeline::topology::{StoreKind, StoreSpec};

use crate::partition::murmur2;
use crate::state::table;
use crate::task::Commit;

/// The store keys that one commit writes, as hashes. A collision only makes a query wait.
pub struct Changed(HashSet<u32>);

impl Changed {
    /// Collects the keys that `commit` writes, in all of its stores.
    pub fn by(commit: &Commit) -> Self {
        let rows = commit.stores.iter().map(|changes| changes.keys.len()).sum();
        let mut hashes = HashSet::with_capacity(rows);
        let keys = commit.stores.iter().flat_map(|changes| changes.keys.iter().flatten());
        hashes.extend(keys.map(murmur2));
        Self(hashes)
    }

    /// Returns whether the latest value of `key` may differ after the commit.
    pub fn covers(&self, spec: &StoreSpec, key: &[u8]) -> bool {
        // Such rows also change as time passes.
        let expires = spec.ttl.is_some() || matches!(spec.kind, StoreKind::Windowed(_));
        expires || self.0.contains(&murmur2(&table::row_key(spec, key)))
    }
}
