//! Tracks what the tasks know of where keys belong.
//!
//! Each [key group](KeyGroup) has *candidates*: the partitioners that agree on all of its keys so
//! far. A key passes only if they agree on it too. Candidates are only ever ruled out, so a task
//! that has not heard of that yet holds more keys than it must, and never places one wrongly.

pub mod stored;

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

use weir_pipeline::topology::{Candidates, Format, KeyGroup, KeyGroupId, Topology};

use crate::call::Caller;
use crate::column::Column;
pub use crate::failure::Doubt;
use crate::failure::TaskError;
use crate::format;
use crate::guest::Guest;

/// Stands in for a group's candidates until they are known.
const UNKNOWN: u8 = u8::MAX;

/// Each key group's candidates, for all the tasks of one topology.
#[derive(Debug)]
pub struct Placement {
    groups: Vec<AtomicU8>,
    version: AtomicU64,
}

impl Placement {
    /// Makes a placement that knows no group's candidates yet, so that tasks hold every key.
    pub fn unknown(topology: &Topology) -> Self {
        let groups = topology.key_groups.iter().map(|_| AtomicU8::new(UNKNOWN)).collect();
        Self { groups, version: AtomicU64::new(0) }
    }

    /// Returns a group's candidates, or `None` until they have been set.
    pub fn get(&self, group: KeyGroupId) -> Option<Candidates> {
        Some(self.groups[group].load(Ordering::SeqCst)).filter(|&it| it != UNKNOWN).map(Candidates)
    }

    /// Sets a group's candidates, and returns whether they have changed.
    pub fn set(&self, group: KeyGroupId, candidates: Candidates) -> bool {
        let is_news = self.groups[group].swap(candidates.0, Ordering::SeqCst) != candidates.0;
        self.version.fetch_add(u64::from(is_news), Ordering::SeqCst);
        is_news
    }

    /// Returns whether the key that raised `doubt` can pass now.
    pub fn has_answered(&self, doubt: &Doubt) -> bool {
        self.get(doubt.group).is_some_and(|candidates| match doubt.found {
            Some((_, fits)) => candidates.and(fits) == candidates,
            None => candidates.0.count_ones() <= 1,
        })
    }

    /// Returns a number that rises with each change.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::SeqCst)
    }
}

/// Returns keys in the spelling that state has: canonical if they are JSON. A key that is not valid
/// stays as it is.
pub fn canonical_or_same(key_format: Format, keys: &Arc<Column>) -> Arc<Column> {
    if key_format.plain() != Format::Json {
        return Arc::clone(keys);
    }
    let mut canonical = Column::with_capacity(keys.len(), keys.bytes());
    let mut scratch = Vec::new();
    for key in keys.iter() {
        scratch.clear();
        canonical.push(key.and_then(|key| {
            match format::key_from_json(key_format, key, &mut scratch) {
                Ok(is_key) => is_key.then_some(&scratch[..]),
                Err(_) => Some(key),
            }
        }));
    }
    Arc::new(canonical)
}

/// Returns, for each key, those of the group's partitioners that put its bytes in `partition` of
/// `count`.
pub fn fitting(
    topology: &Topology,
    group: &KeyGroup,
    keys: &Column,
    (partition, count): (u32, u32),
    guest: &mut dyn Guest,
) -> Result<Vec<Candidates>, TaskError> {
    let mut fits = vec![Candidates::NONE; keys.len()];
    for partitioner in group.partitioners(group.allowed()) {
        // A key on which a function fails stays in `partition`, and is left to `on_error`.
        let placed = Caller::detached(guest, topology).partitions_of_keys(
            partitioner,
            keys.iter(),
            group.key_format,
            count,
            partition,
        )?;
        for (fit, _) in fits.iter_mut().zip(placed.result).filter(|&(_, it)| it == partition) {
            *fit = fit.or(Candidates::of(partitioner));
        }
    }
    Ok(fits)
}
