//! Loads the windows that the next rows are likely to need, all at once. It changes no result.

use std::ops::Range;

use weir_pipeline::topology::{WindowKind, Windowing};

use super::plan::Planner;
use super::windowing::hopping_windows;
use crate::column::Column;
use crate::failure::Interrupt;
use crate::state::windows::{self, Segments};

/// About this many entries fit the CPU's cache.
const MOST_KEYS: usize = 1024;

impl Planner<'_, '_, '_> {
    /// Loads for one or more of the first `rows`, and returns where those end.
    pub fn prefetch(
        &mut self,
        windowing: Windowing,
        rows: Range<usize>,
    ) -> Result<usize, Interrupt> {
        let input = &self.input.rows;
        let closed_before =
            self.plan.closings.last().map_or(self.ctx.clock.closed_before, |it| it.before);
        let store = &mut self.ctx.stores[self.spec.store];
        let mut keys = Column::with_capacity(MOST_KEYS, 32 * MOST_KEYS);
        let mut end = rows.start;
        while end < rows.end && keys.len() < MOST_KEYS {
            let key = input.keys.get(end).unwrap_or_default();
            let time = input.timestamps[end];
            let mut want =
                |window| keys.push_with(|out| windows::append_key(out, Some(window), key));
            match windowing.kind {
                WindowKind::Hopping { size, advance } => hopping_windows(size, advance, time)
                    .filter(|it| it.end >= closed_before)
                    .for_each(want),
                WindowKind::Session { gap } => Segments::session(gap)
                    .covering(time - gap, time)
                    .for_each(|it| want(windows::index_window(it))),
                WindowKind::Calendar { .. } | WindowKind::Sliding { .. } => return Ok(rows.end),
            }
            end += 1;
        }
        store.prefetch(keys.iter().flatten())?;
        if let WindowKind::Session { .. } = windowing.kind {
            // A record most often extends its key's last session.
            let mut sessions = Column::with_capacity(keys.len(), keys.data().len());
            for index_key in keys.iter().flatten() {
                let listed = store
                    .peek(index_key)?
                    .map(|it| windows::last_in_index(it.bytes()))
                    .transpose()?;
                if let Some(last) = listed.flatten().filter(|it| it.end >= closed_before) {
                    let (_, key) = windows::read_key(index_key)?;
                    sessions.push_with(|out| windows::append_key(out, Some(last), key));
                }
            }
            store.prefetch(sessions.iter().flatten())?;
        }
        Ok(end)
    }
}
