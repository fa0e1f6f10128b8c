//! Deletes what has outlived its `ttl` or `history`. Reads ignore such entries anyway, so the
//! sweep changes no result, and only has to keep up with the writes.

use weir_pipeline::topology::{StoreKind, StoreSpec};

use crate::lineage::Place;
use crate::pack::successor;
use crate::state::{Overlay, table};
use crate::store::{KeyRange, StoreError};

/// Visiting three entries for each write keeps the expired ones to about a third of the store.
const VISITS_PER_WRITE: usize = 3;
const SMALLEST_VISIT: usize = 64;

/// Walks round one store a little at each step, and deletes the entries that have expired.
#[derive(Default)]
pub(super) struct ExpirySweep {
    cursor: Vec<u8>,
    visits_owed: usize,
}

impl ExpirySweep {
    /// Visits entries in proportion to the step's writes. Call it at the end of a step.
    pub fn run(
        &mut self,
        spec: &StoreSpec,
        store: &mut Overlay,
        stream_time: i64,
    ) -> Result<(), StoreError> {
        if spec.ttl.is_none() && !matches!(spec.kind, StoreKind::Versioned { .. }) {
            return Ok(());
        }
        // Each step adds one visit, so that a table is still swept when time goes on and nothing
        // writes to it.
        self.visits_owed += 1 + VISITS_PER_WRITE * store.writes();
        if self.visits_owed < SMALLEST_VISIT {
            return Ok(());
        }
        let floor = table::expiry_floor(spec, store, stream_time)?;
        let range = KeyRange { start: &self.cursor, ..KeyRange::default() };
        let entries = store.scan(range, std::mem::take(&mut self.visits_owed), None)?;
        for entry in entries.iter() {
            let (key, stored) = entry?;
            if !stored.outlives(floor) {
                store.put(key, None, Place::default());
            }
        }
        self.cursor =
            entries.last_key().filter(|_| entries.more).map(successor).unwrap_or_default();
        Ok(())
    }
}
