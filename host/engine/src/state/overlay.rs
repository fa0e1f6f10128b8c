//! One store as its task sees it: uncommitted writes and a cache, in front of committed state.
//!
//! A step's writes also go to an undo log. That lets the task take a step back, and lets an
//! operator read the store as it was at any [`Place`] in the step.

mod commit;
mod group_filter;
mod groups;
mod scan;

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;

use self::group_filter::GroupFilter;
use self::groups::Groups;
pub(crate) use self::scan::Entries;
use super::slots::{Cell, SlotId, Slots};
use crate::changelog::Trim;
use crate::column::Column;
use crate::counters::CacheCounts;
use crate::lineage::{Lineage, Place};
use crate::pack::successor;
use crate::store::{KeyRange, Store, StoreError};
use crate::stored::Stored;

/// A value's memory is a multiple of this, so that the next value of its key is likely to fit.
const VALUE_STEP: usize = 16;

/// A moment in the current step.
#[derive(Clone, Copy)]
pub(crate) struct AsOf<'a> {
    pub place: Place,
    pub lineage: &'a Lineage,
}

/// One write of the current step, with what is needed to take it back.
struct Undo {
    slot: SlotId,
    replaced: Cell,
    /// The slot's `commit` and `last_write` before this write.
    commit: u64,
    previous: Option<u32>,
    place: Place,
}

/// One prepared commit's share of `Overlay::in_flight`.
struct InFlight {
    slots: usize,
    bytes: usize,
    /// The slots that it leaves without a value.
    emptied: Vec<SlotId>,
}

/// The cache and write buffer in front of one space of a [`Store`].
pub(crate) struct Overlay {
    store: Arc<dyn Store>,
    space: String,
    slots: Slots,
    undo: Vec<Undo>,
    /// The memory of values that were replaced a moment ago, and so is likely in the CPU's cache.
    spare_values: Vec<Vec<u8>>,
    /// The commit that new writes will join. The next field is the last commit that the store has.
    next_commit: u64,
    applied_commit: u64,
    /// Slots written since the last commit was prepared, and those of commits on their way.
    dirty: Vec<SlotId>,
    in_flight: Vec<SlotId>,
    in_flight_commits: VecDeque<InFlight>,
    dirty_bytes: usize,
    /// Slots ahead of the store, by key. Filled on demand, as most stores are never scanned:
    /// the counts say how many of `dirty` and `in_flight` it covers.
    ordered: BTreeMap<Box<[u8]>, SlotId>,
    ordered_dirty: usize,
    ordered_in_flight: usize,
    groups: Groups,
    /// Which groups the newest segments have. It is set up at the first scan of a group.
    group_filter: Option<GroupFilter>,
    /// Every stored key from here on has a slot, so a miss needs no read.
    /// `None` where someone else writes the store.
    complete_from: Option<Vec<u8>>,
    eviction_hand: SlotId,
    /// How far the store has expired, if it expires by time. Its keys then start with a time.
    trim: Trim,
    trim_at_step_start: Trim,
    dropped_before: i64,
    purged_before: i64,
    written_since_purge: usize,
    lookups: u64,
    keys_read: u64,
    /// The counts when [`Self::take_cache_counts`] was last called.
    reported: CacheCounts,
    /// Where the count of recent hits starts. It catches up by a share at each commit.
    old_hits: u64,
}

impl Overlay {
    /// Opens an overlay on one space of `store`. With `shared`, someone else writes the store, and
    /// the caller must `forget` after each step.
    pub fn open(
        store: Arc<dyn Store>,
        space: &str,
        trim: Trim,
        shared: bool,
    ) -> Result<Self, StoreError> {
        let mut complete_from = None;
        if !shared {
            let end = complete_from.insert(Vec::new());
            store.scan(
                space,
                KeyRange { reverse: true, ..KeyRange::default() },
                &mut |last, _| {
                    *end = successor(last);
                    ControlFlow::Break(())
                },
            )?;
        }
        Ok(Self {
            store,
            space: space.to_owned(),
            slots: Slots::default(),
            undo: Vec::new(),
            spare_values: Vec::new(),
            next_commit: 1,
            applied_commit: 0,
            dirty: Vec::new(),
            in_flight: Vec::new(),
            in_flight_commits: VecDeque::new(),
            dirty_bytes: 0,
            ordered: BTreeMap::new(),
            ordered_dirty: 0,
            ordered_in_flight: 0,
            groups: Groups::default(),
            group_filter: None,
            complete_from,
            eviction_hand: 0,
            trim,
            trim_at_step_start: trim,
            // A restore may have brought back expired entries, so the first commit drops them again.
            dropped_before: 0,
            purged_before: 0,
            written_since_purge: 0,
            lookups: 0,
            keys_read: 0,
            reported: CacheCounts::default(),
            old_hits: 0,
        })
    }

    fn may_be_uncached(&self, key: &[u8]) -> bool {
        self.complete_from.as_deref().is_none_or(|from| key < from)
    }

    /// True only of a store without entries, though not of every such store.
    pub fn is_known_empty(&self) -> bool {
        self.slots.len() == 0 && !self.may_be_uncached(&[])
    }

    /// Reads the keys that are not cached, all at once.
    pub fn prefetch<'k>(&mut self, keys: impl Iterator<Item = &'k [u8]>) -> Result<(), StoreError> {
        let missing: Column =
            self.slots.warm(keys).filter(|key| self.may_be_uncached(key)).map(Some).collect();
        if !missing.is_empty() {
            let values = self.read(&missing)?;
            for (key, value) in missing.iter().flatten().zip(values.iter()) {
                if self.slots.find(key).is_none() {
                    self.keys_read += 1;
                    self.slots.insert(key, Cell::known(value));
                }
            }
        }
        Ok(())
    }

    fn read(&self, keys: &Column) -> Result<Column, StoreError> {
        let values = self.store.get(&self.space, keys)?;
        if values.len() != keys.len() {
            return Err(StoreError(format!(
                "the store gave {} values for {} keys",
                values.len(),
                keys.len()
            )));
        }
        Ok(values)
    }

    fn read_cell(&self, key: &[u8]) -> Result<Cell, StoreError> {
        Ok(Cell::known(self.read(&Column::from_iter([Some(key)]))?.get(0)))
    }

    /// Returns the key's value if that is cached, and counts no use of it.
    pub fn peek(&self, key: &[u8]) -> Result<Option<Stored<'_>>, StoreError> {
        let value = self.slots.find(key).and_then(|id| self.slots[id].cell.value());
        Ok(value.map(Stored::read).transpose()?)
    }

    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Result<Option<Stored<'_>>, StoreError> {
        self.get_as_of(key, None)
    }

    #[inline]
    pub fn get_as_of(
        &mut self,
        key: &[u8],
        as_of: Option<AsOf<'_>>,
    ) -> Result<Option<Stored<'_>>, StoreError> {
        self.lookups += 1;
        let id = match self.slots.find(key) {
            Some(id) => id,
            None if self.may_be_uncached(key) => {
                self.keys_read += 1;
                self.slots.insert(key, self.read_cell(key)?)
            }
            None => return Ok(None),
        };
        self.slots[id].recently_used = true;
        let undone = as_of.and_then(|as_of| self.writes_around(id, as_of).1);
        self.resolve(id, undone)
    }

    /// What the key held before its last write up to `as_of`. That write must be in this step.
    pub fn replaced(
        &mut self,
        key: &[u8],
        as_of: AsOf<'_>,
    ) -> Result<Option<Stored<'_>>, StoreError> {
        match self.slots.find(key) {
            Some(id) => self.resolve(id, self.writes_around(id, as_of).0),
            None => Ok(None),
        }
    }

    /// The slot's last write up to `as_of`, and its first one after.
    fn writes_around(&self, id: SlotId, as_of: AsOf<'_>) -> (Option<u32>, Option<u32>) {
        let mut before = self.slots[id].last_write;
        let mut after = None;
        while let Some(write) = before.map(|write| &self.undo[write as usize])
            && as_of.lineage.compare(write.place, as_of.place).is_gt()
        {
            after = before;
            before = write.previous;
        }
        (before, after)
    }

    fn cell(&self, id: SlotId, undone: Option<u32>) -> &Cell {
        undone.map_or(&self.slots[id].cell, |write| &self.undo[write as usize].replaced)
    }

    /// The slot's value, or the one that the write `undone` replaced.
    #[inline]
    fn resolve(
        &mut self,
        id: SlotId,
        undone: Option<u32>,
    ) -> Result<Option<Stored<'_>>, StoreError> {
        if matches!(self.cell(id, undone), Cell::Unknown) {
            self.keys_read += 1;
            let cell = self.read_cell(&self.slots[id].key)?;
            match undone {
                Some(write) => self.undo[write as usize].replaced = cell,
                None => drop(self.slots.replace(id, cell)),
            }
        }
        Ok(self.cell(id, undone).value().map(Stored::read).transpose()?)
    }

    /// The place of the first write after `as_of`, in a store that is written in order.
    pub fn next_write(&self, as_of: AsOf<'_>) -> Option<Place> {
        let earlier = self
            .undo
            .partition_point(|write| as_of.lineage.compare(write.place, as_of.place).is_le());
        self.undo.get(earlier).map(|write| write.place)
    }

    /// Writes a value at `place` in the step, or deletes the key for `None`.
    pub fn put(&mut self, key: &[u8], value: Option<Stored<'_>>, place: Place) {
        let id = self.slots.find(key).unwrap_or_else(|| {
            self.slots
                .insert(key, if self.may_be_uncached(key) { Cell::Unknown } else { Cell::Absent })
        });
        let cell = value.map_or(Cell::Absent, |value| {
            let room = (9 + value.bytes().len()).next_multiple_of(VALUE_STEP);
            let spare = self.spare_values.pop().filter(|spare| spare.capacity() == room);
            let mut bytes = spare.unwrap_or_else(|| Vec::with_capacity(room));
            bytes.clear();
            value.write(&mut bytes);
            Cell::Present(bytes)
        });
        let replaced = self.slots.replace(id, cell);
        let slot = &mut self.slots[id];
        self.dirty_bytes += slot.bytes();
        if slot.commit == self.next_commit {
            let counted = slot.bytes() - slot.cell.bytes() + replaced.bytes();
            self.dirty_bytes = self.dirty_bytes.saturating_sub(counted);
        } else {
            self.dirty.push(id);
        }
        self.undo.push(Undo {
            slot: id,
            replaced,
            commit: slot.commit,
            previous: slot.last_write,
            place,
        });
        slot.last_write = Some(self.undo.len() as u32 - 1);
        slot.commit = self.next_commit;
        slot.recently_used = true;
    }

    /// Notes a write that matters until `time`, in a store that expires by time.
    pub fn keep_until(&mut self, time: i64) {
        self.trim.written_until = self.trim.written_until.max(time);
    }

    /// Drops, at the next commit, the keys that start with a time before `time`.
    /// The caller must not read them again.
    pub fn expire_before(&mut self, time: i64) {
        self.trim.expired_before = self.trim.expired_before.max(time);
    }

    /// Takes the cache's hits and misses since the last call.
    pub fn take_cache_counts(&mut self) -> CacheCounts {
        let now = CacheCounts { hits: self.hits().max(self.reported.hits), misses: self.keys_read };
        let then = std::mem::replace(&mut self.reported, now);
        CacheCounts { hits: now.hits - then.hits, misses: now.misses - then.misses }
    }

    fn hits(&self) -> u64 {
        self.lookups.saturating_sub(self.keys_read)
    }

    /// How many reads of the store the cache has lately saved.
    pub fn recent_hits(&self) -> u64 {
        self.hits().saturating_sub(self.old_hits)
    }

    /// How many writes this step has made.
    pub fn writes(&self) -> usize {
        self.undo.len()
    }

    /// Takes back all but the first `writes` of this step.
    pub fn undo_to(&mut self, writes: usize) {
        while self.undo.len() > writes
            && let Some(write) = self.undo.pop()
        {
            self.groups.clear();
            self.dirty_bytes = self.dirty_bytes.saturating_sub(self.slots[write.slot].bytes());
            self.slots.replace(write.slot, write.replaced);
            let slot = &mut self.slots[write.slot];
            slot.commit = write.commit;
            slot.last_write = write.previous;
            if write.commit == self.next_commit {
                self.dirty_bytes += slot.bytes();
            } else {
                self.dirty.pop();
                self.ordered_dirty = self.ordered_dirty.min(self.dirty.len());
                self.unorder_if_applied(write.slot);
            }
        }
    }

    pub fn undo_step(&mut self) {
        self.undo_to(0);
        self.trim = self.trim_at_step_start;
    }

    pub fn accept_step(&mut self) {
        if !self.undo.is_empty() {
            self.spare_values.clear();
        }
        let mut room = self.slots.bytes() / 16;
        for write in self.undo.drain(..) {
            self.slots[write.slot].last_write = None;
            if let Cell::Present(bytes) = write.replaced
                && let Some(left) = room.checked_sub(bytes.capacity() + size_of::<Vec<u8>>())
            {
                room = left;
                self.spare_values.push(bytes);
            }
        }
        self.trim_at_step_start = self.trim;
    }

    /// Empties the cache of a shared store.
    pub fn forget(&mut self) {
        if self.complete_from.is_none() && self.slots.len() > 0 {
            self.slots = Slots::default();
        }
    }

    fn unorder_if_applied(&mut self, id: SlotId) {
        let slot = &mut self.slots[id];
        if slot.commit <= self.applied_commit && std::mem::take(&mut slot.in_order) {
            self.ordered.remove(&*slot.key);
        }
    }
}

#[cfg(test)]
mod tests;
