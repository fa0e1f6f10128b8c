//! A run's working copy of the index that lists each key's sliding windows or sessions.

use super::{Planner, RunPlan};
use crate::batch::Window;
use crate::failure::Interrupt;
use crate::key_set::KeySet;
use crate::state::windows::{self, Segments};

#[derive(Default)]
pub(super) struct Index {
    keys: KeySet,
    lists: Vec<List>,
    scratch: Vec<u8>,
}

/// The windows of one key that end in one segment.
struct List {
    segment: i64,
    /// The windows, in the order in which they close.
    windows: Vec<Window>,
    /// The last row that changed the list.
    changed_by: Option<usize>,
}

/// An index entry to write.
pub(in crate::operator::aggregate) struct IndexEntry<'a> {
    pub store_key: &'a [u8],
    pub value: Option<Vec<u8>>,
    pub segment: i64,
    pub row: usize,
}

impl Planner<'_, '_, '_> {
    fn list(&mut self, segment: i64) -> Result<&mut List, Interrupt> {
        let key = self.key();
        let index = &mut self.plan.index;
        windows::write_index_key(&mut index.scratch, segment, key);
        let number = index.keys.number(&index.scratch);
        if number == index.lists.len() {
            let stored = self.ctx.stores[self.spec.store].get(&index.scratch)?;
            let windows = windows::read_index(stored.map_or(&[], |stored| stored.bytes()))?;
            index.lists.push(List { segment, windows, changed_by: None });
        }
        Ok(&mut index.lists[number])
    }

    /// The windows of this row's key that end within `first..=last`, in order.
    pub fn windows_ending(
        &mut self,
        segments: Segments,
        first: i64,
        last: i64,
    ) -> Result<Vec<Window>, Interrupt> {
        let mut found = Vec::new();
        for segment in segments.covering(first, last) {
            let windows = &self.list(segment)?.windows;
            let earlier = windows.partition_point(|window| window.end < first);
            found.extend(windows[earlier..].iter().take_while(|window| window.end <= last));
        }
        Ok(found)
    }

    pub fn set_listed(
        &mut self,
        segments: Segments,
        window: Window,
        is_listed: bool,
    ) -> Result<(), Interrupt> {
        let row = self.row;
        let list = self.list(segments.containing(window.end))?;
        match list.windows.binary_search(&window) {
            Ok(position) if !is_listed => drop(list.windows.remove(position)),
            Err(position) if is_listed => list.windows.insert(position, window),
            _ => return Ok(()),
        }
        list.changed_by = Some(row);
        Ok(())
    }
}

impl RunPlan {
    /// Returns the lists that the run has changed. A window whose accumulator the guest deleted
    /// stays listed; readers find it absent.
    pub fn index_entries(&self) -> impl Iterator<Item = IndexEntry<'_>> {
        self.index.lists.iter().enumerate().filter_map(|(number, list)| {
            let row = list.changed_by?;
            let value = (!list.windows.is_empty()).then(|| windows::write_index(&list.windows));
            Some(IndexEntry {
                store_key: self.index.keys.key(number),
                value,
                segment: list.segment,
                row,
            })
        })
    }
}
