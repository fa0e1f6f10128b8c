//! Migrates the rows of tables in `reads` that have another state version than their aggregator.
//!
//! The host cannot call `migrate` while the processor runs. So such a row is hidden from the call,
//! whose result is thrown away. The host migrates all that it hid, and calls again.

use std::collections::BTreeMap;

use weir_pipeline::topology::StoreId;

use crate::batch::{Batch, Row};
use crate::call::Caller;
use crate::failure::Interrupt;
use crate::guest::blames_state;
use crate::lineage::Place;
use crate::step::WORK_LIMIT;
use crate::stored::Stored;

/// Bounds what a processor that scans a whole table makes one step hold.
const MAX_MIGRATED_BYTES: usize = 256 << 20;

struct Hidden {
    value: Vec<u8>,
    timestamp: i64,
    version: u32,
}

/// A row's value now, or why it has none.
type Migrated = Result<Option<Vec<u8>>, String>;

/// The rows that were hidden or migrated, by store and key. They hold for one step, since whatever
/// the step writes has the current version.
#[derive(Default)]
pub(super) struct OldVersions {
    hidden: BTreeMap<StoreId, BTreeMap<Vec<u8>, Hidden>>,
    migrated: BTreeMap<(StoreId, Vec<u8>), Migrated>,
    bytes: usize,
}

impl OldVersions {
    /// Returns what to show of a row of another version: its migrated value, or nothing until there
    /// is one.
    pub fn value(
        &mut self,
        store: StoreId,
        key: &[u8],
        stored: Stored<'_>,
    ) -> Result<Option<Vec<u8>>, String> {
        if let Some(known) = self.migrated.get(&(store, key.to_vec())) {
            return known.clone();
        }
        if self.bytes > MAX_MIGRATED_BYTES {
            return Err("it reads more than 256 MiB of rows that need `migrate`".into());
        }
        let hidden = self.hidden.entry(store).or_default();
        // Any more wait for the next round.
        if hidden.len() < WORK_LIMIT {
            let value = stored.bytes().to_vec();
            let Stored { timestamp, version, .. } = stored;
            hidden.insert(key.to_vec(), Hidden { value, timestamp, version });
        }
        Ok(None)
    }

    /// Whether a scan for `limit` rows need look no further. Each round may double the last, so
    /// a short scan migrates little and a long one takes few rounds.
    pub fn has_hidden_enough(&self, store: StoreId, limit: usize) -> bool {
        let enough = limit.max(self.migrated.len()).min(WORK_LIMIT);
        self.hidden.get(&store).is_some_and(|hidden| hidden.len() >= enough)
    }

    /// Migrates the rows that were hidden from the last call. Returns whether there were any, so
    /// that the call must be made again.
    pub fn migrate(&mut self, caller: &mut Caller<'_>, place: Place) -> Result<bool, Interrupt> {
        let has_hidden = !self.hidden.is_empty();
        for (store, hidden) in std::mem::take(&mut self.hidden) {
            let rows: Batch = (hidden.iter())
                .map(|(key, row)| Row::timed(Some(key), Some(&row.value), row.timestamp, place))
                .collect();
            let versions: Vec<_> = hidden.values().map(|row| Some(row.version)).collect();
            let presented = caller.present(store, rows, &versions)?;
            let values = presented.result.values.iter();
            let mut outcomes: Vec<_> = values.map(|value| Ok(value.map(<[u8]>::to_vec))).collect();
            for failure in presented.failures {
                let table = &caller.topology.stores[store].label;
                let message = match failure.message {
                    cause if blames_state(&cause) => format!("{cause} (in a row of `{table}`)"),
                    cause => format!("a row of `{table}` cannot be migrated: {cause}"),
                };
                outcomes[failure.row as usize] = Err(message);
            }
            self.bytes += presented.result.keys.bytes() + presented.result.values.bytes();
            self.migrated.extend(hidden.into_keys().map(|key| (store, key)).zip(outcomes));
        }
        Ok(has_hidden)
    }

    /// Forgets the migrated rows if they are many. Call it between calls, so that the limit applies
    /// to what one call reads.
    pub fn shrink(&mut self) {
        if self.bytes > MAX_MIGRATED_BYTES / 16 {
            *self = Self::default();
        }
    }
}
