//! Hands an overlay's writes to a commit, and afterwards frees what the store now has.

use weir_pipeline::topology::StoreId;

use super::{Cell, InFlight, Overlay, SlotId};
use crate::changelog::{StoreChanges, Trim};
use crate::column::Column;
use crate::pack::successor;

impl Overlay {
    pub fn dirty_bytes(&self) -> usize {
        self.dirty_bytes
    }

    /// Returns about how many of the cached bytes the store has too, and so can be freed.
    pub fn evictable_bytes(&self) -> usize {
        let in_flight: usize = self.in_flight_commits.iter().map(|commit| commit.bytes).sum();
        self.slots.bytes().saturating_sub(self.dirty_bytes + in_flight) + self.groups.bytes()
    }

    pub fn trim(&self) -> Trim {
        self.trim
    }

    pub fn has_changes(&self) -> bool {
        !self.dirty.is_empty() || self.trim.expired_before > self.dropped_before
    }

    /// Returns each changed key once, with its last value. The keys stay in the overlay until
    /// `committed`.
    pub fn prepare_commit(&mut self, store: StoreId, is_trimmed: bool) -> Option<StoreChanges> {
        let had_changes = self.has_changes();
        let mut keys = Column::with_capacity(self.dirty.len(), 0);
        let value_bytes = self.dirty.iter().map(|&id| self.slots[id].cell.bytes()).sum();
        let mut values = Column::with_capacity(self.dirty.len(), value_bytes);
        let mut emptied = Vec::new();
        for &id in &self.dirty {
            let slot = &mut self.slots[id];
            let value = slot.cell.value();
            // A key that was added and deleted between two commits needs no tombstone.
            if (value.is_some() || slot.maybe_stored)
                && !is_before(&slot.key, self.trim.expired_before)
            {
                keys.push(Some(&slot.key));
                values.push(value);
            }
            slot.maybe_stored = value.is_some();
            emptied.extend(value.is_none().then_some(id));
        }
        self.written_since_purge += self.dirty.len();
        self.in_flight_commits.push_back(InFlight {
            slots: self.dirty.len(),
            bytes: self.dirty_bytes,
            emptied,
        });
        self.in_flight.append(&mut self.dirty);
        self.ordered_dirty = 0;
        self.dirty_bytes = 0;
        self.next_commit += 1;
        let drop_before = (self.trim.expired_before > self.dropped_before).then(|| {
            self.dropped_before = self.trim.expired_before;
            self.dropped_before.to_be_bytes()
        });
        had_changes.then_some(StoreChanges {
            store,
            trim: is_trimmed.then_some(self.trim),
            keys,
            values,
            headers: Default::default(),
            drop_before,
        })
    }

    /// Notes that the oldest prepared commit is in the store.
    pub fn committed(&mut self) {
        let Some(InFlight { slots, emptied, .. }) = self.in_flight_commits.pop_front() else {
            return;
        };
        self.applied_commit += 1;
        let later = self.in_flight.split_off(slots);
        let applied = std::mem::replace(&mut self.in_flight, later);
        if !self.ordered.is_empty() {
            applied.into_iter().for_each(|id| self.unorder_if_applied(id));
        }
        self.old_hits += self.recent_hits().div_ceil(4);
        for id in emptied {
            let slot = &self.slots[id];
            if self.is_evictable(id)
                && slot.cell.value().is_none()
                && !self.may_be_uncached(&slot.key)
            {
                self.slots.remove(id);
            }
        }
        self.ordered_in_flight = 0;
        // A purge walks every slot, so it waits until there have been enough writes to pay for
        // that.
        if self.dropped_before > self.purged_before
            && self.written_since_purge >= self.slots.len() / 2
        {
            self.purge_expired();
        }
    }

    fn purge_expired(&mut self) {
        self.groups.clear();
        if let Some(group_filter) = &mut self.group_filter {
            group_filter.forget_before(self.dropped_before);
        }
        for id in 0..self.slots.end() {
            if self.is_evictable(id) && is_before(&self.slots[id].key, self.dropped_before) {
                self.slots.remove(id);
            }
        }
        self.purged_before = self.dropped_before;
        self.written_since_purge = 0;
    }

    fn is_evictable(&self, id: SlotId) -> bool {
        self.slots[id].occupied && self.slots[id].commit <= self.applied_commit
    }

    /// Frees about `bytes` by the clock algorithm, sparing what was used since the hand last
    /// passed.
    pub fn evict(&mut self, bytes: usize) {
        if self.groups.bytes() > self.slots.bytes() / 2 {
            self.groups.clear();
        }
        let target = self.slots.bytes().saturating_sub(bytes);
        for _ in 0..2 * u64::from(self.slots.end()) {
            if self.slots.bytes() <= target {
                break;
            }
            let id = (self.eviction_hand + 1) % self.slots.end();
            self.eviction_hand = id;
            if self.is_evictable(id) && !std::mem::take(&mut self.slots[id].recently_used) {
                let slot = self.slots.remove(id);
                if !matches!(slot.cell, Cell::Absent) && !self.may_be_uncached(&slot.key) {
                    self.complete_from = Some(successor(&slot.key));
                }
            }
        }
        // Every task could otherwise keep room for a whole commit.
        if self.slots.is_sparse() && self.dirty.is_empty() && self.in_flight.is_empty() {
            self.slots.compact();
            (self.dirty, self.in_flight, self.undo) = Default::default();
        }
    }
}

fn is_before(key: &[u8], time: i64) -> bool {
    let head = || key.first_chunk().map(|head| u64::from_be_bytes(*head));
    time > 0 && head().map_or_else(|| key < &time.to_be_bytes()[..], |head| head < time as u64)
}
