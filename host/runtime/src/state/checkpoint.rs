//! How far a store has followed its log, kept in the store and written with what it describes.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use serde::{Deserialize, Serialize};
use weir_engine::column::Column;
use weir_engine::store::{KeyRange, Store, StoreError, Write};

/// The space that holds a store's checkpoints. No store can have this name.
const SPACE: &str = "weir/checkpoints";

/// How much of its log a store holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The ids of the log's cluster and topic, which a reset changes.
    pub log: String,
    /// The next offset to read.
    pub offset: i64,
    /// When the store last had all of the log, in epoch milliseconds.
    pub(crate) caught_up_at: i64,
    /// The task's commit that wrote it, if one did. While that is the last, the store is whole
    /// whatever has become of its log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) commit: Option<String>,
}

/// A changelog or a global table's partition, as it is now.
pub struct LogBounds {
    /// The ids of the cluster and the topic, to compare with [`Checkpoint::log`].
    pub id: String,
    /// The offsets that the log holds.
    pub offsets: Range<i64>,
    /// How long a reader may be away and still be sure to see every tombstone.
    pub stale_after_ms: i64,
}

impl Checkpoint {
    /// Reads the checkpoint called `name` from `store`, if it has one.
    pub fn read(store: &dyn Store, name: &str) -> Result<Option<Self>, StoreError> {
        let checkpoint =
            read_bytes(store, name)?.as_deref().map(serde_json::from_slice).transpose();
        checkpoint
            .map_err(|error| StoreError(format!("the checkpoint of `{name}` is damaged: {error}")))
    }

    /// Reads all checkpoints, by name. Damaged ones are left out.
    pub(crate) fn read_all(store: &dyn Store) -> Result<BTreeMap<String, Self>, StoreError> {
        let mut all = BTreeMap::new();
        store.scan(SPACE, KeyRange::default(), &mut |name, value| {
            let name = String::from_utf8(name.to_vec()).ok();
            all.extend(name.zip(serde_json::from_slice(value).ok()));
            ControlFlow::Continue(())
        })?;
        Ok(all)
    }

    /// Returns the checkpoint of an empty store, which can miss no tombstone written before
    /// `now_ms`.
    pub(crate) fn start_of(log: &LogBounds, now_ms: i64) -> Self {
        Self { log: log.id.clone(), offset: log.offsets.start, caught_up_at: now_ms, commit: None }
    }

    /// Returns why reading on from here would not give the log's state, if it would not.
    pub fn flaw(&self, log: &LogBounds, now_ms: i64) -> Option<&'static str> {
        if self.log != log.id {
            Some("it belongs to another cluster, or to a topic that was deleted since")
        } else if self.offset > log.offsets.end {
            Some("it is ahead of its topic")
        } else if self.offset < log.offsets.start {
            Some("its topic no longer has the records that follow it")
        } else if self.offset < log.offsets.end && self.is_older_than(log.stale_after_ms, now_ms) {
            Some("it is old enough to have missed deletions")
        } else {
            None
        }
    }

    pub(crate) fn is_older_than(&self, ms: i64, now_ms: i64) -> bool {
        now_ms.saturating_sub(self.caught_up_at) > ms
    }
}

/// Checkpoints on their way into a store.
#[derive(Default)]
pub struct Checkpoints {
    names: Column,
    values: Column,
}

impl Checkpoints {
    pub(crate) fn push(&mut self, name: &str, checkpoint: &Checkpoint) {
        self.push_bytes(name, serde_json::to_vec(checkpoint).ok().as_deref());
    }

    /// Adds a checkpoint that is encoded already, or with `None` deletes the one called `name`.
    pub fn push_bytes(&mut self, name: &str, bytes: Option<&[u8]>) {
        self.names.push(Some(name.as_bytes()));
        self.values.push(bytes);
    }

    /// Applies `writes` and the checkpoints as one.
    pub fn write_with<'a>(
        &'a self,
        mut writes: Vec<Write<'a>>,
        store: &dyn Store,
    ) -> Result<(), StoreError> {
        if self.names.is_empty() && writes.is_empty() {
            return Ok(());
        }
        writes.push(Write::Put { space: SPACE, keys: &self.names, values: &self.values });
        store.write(&writes)
    }
}

pub(crate) fn read_bytes(store: &dyn Store, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
    let found = store.get(SPACE, &[Some(name.as_bytes())].into_iter().collect())?;
    Ok(found.iter().next().flatten().map(<[u8]>::to_vec))
}

/// Empties a space and forgets its checkpoint.
pub(crate) fn clear(store: &dyn Store, space: &str) -> Result<(), StoreError> {
    let mut end = Vec::new();
    store.scan(space, KeyRange { reverse: true, ..KeyRange::default() }, &mut |last, _| {
        end = [last, &[0]].concat();
        ControlFlow::Break(())
    })?;
    let mut checkpoints = Checkpoints::default();
    checkpoints.push_bytes(space, None);
    checkpoints.write_with(vec![Write::DeleteRange { space, start: &[], end: &end }], store)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_is_kept_only_where_the_log_can_complete_it() {
        let log = LogBounds { id: "a".into(), offsets: 10..20, stale_after_ms: 100 };
        let is_kept = |id: &str, offset, age: i64| {
            Checkpoint { log: id.into(), offset, caught_up_at: 1000 - age, commit: None }
                .flaw(&log, 1000)
                .is_none()
        };
        assert!(is_kept("a", 10, 100) && is_kept("a", 19, 0));
        assert!(is_kept("a", 20, 999), "nothing was written, so nothing was missed");
        assert!(!is_kept("b", 15, 0));
        assert!(!is_kept("a", 9, 0) && !is_kept("a", 21, 0));
        assert!(!is_kept("a", 19, 101));
    }
}
