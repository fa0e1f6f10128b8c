//! Queues entries in a store until their time comes: timers, held rows, unmatched join records.

use std::collections::BTreeMap;

use weir_pipeline::topology::StoreId;

use crate::batch::Batch;
use crate::failure::Interrupt;
use crate::lineage::Place;
use crate::pack::{Pack, Unpack, packed};
use crate::step::{Context, WORK_LIMIT};
use crate::store::KeyRange;
use crate::stored::Stored;

/// The part of a stored queue that can fall due in this step, read with one scan. Its store keys
/// are a tag, the time, and a suffix that orders entries of equal time.
pub(super) struct DueQueue {
    store: StoreId,
    tag: u8,
    /// The position in the operator's clock of a time before which the queue is empty.
    /// Starting there spares each scan the deleted entries.
    earliest: usize,
    until: i64,
    entries: BTreeMap<(i64, Vec<u8>), Due>,
    /// The last entry that was read, if more is due than one step may take.
    read_to: Option<(i64, Vec<u8>)>,
}

#[derive(Clone)]
pub(super) struct Due {
    pub timestamp: i64,
    pub value: Vec<u8>,
}

impl DueQueue {
    /// Reads the entries due by `until`.
    pub fn open(
        ctx: &mut Context<'_, '_>,
        store: StoreId,
        tag: u8,
        earliest: usize,
        until: i64,
    ) -> Result<Self, Interrupt> {
        let mut queue =
            Self { store, tag, earliest, until, entries: BTreeMap::new(), read_to: None };
        let from = ctx.clock.time(earliest);
        if until < from.max(0) {
            return Ok(queue);
        }
        let start = queue.store_key(from, &[]);
        let end = queue.store_key(until.saturating_add(1), &[]);
        let entries = ctx.stores[store].scan(
            KeyRange { start: &start, end: Some(&end), reverse: false },
            WORK_LIMIT,
            None,
        )?;
        for entry in entries.iter() {
            let (key, stored) = entry?;
            let mut parts = Unpack(&key[1..]);
            queue.entries.insert(
                (parts.ordered_time()?, parts.0.to_vec()),
                Due { timestamp: stored.timestamp, value: stored.bytes().to_vec() },
            );
        }
        if entries.more {
            ctx.split()?;
            queue.read_to = queue.entries.keys().next_back().cloned();
        }
        Ok(queue)
    }

    fn store_key(&self, time: i64, suffix: &[u8]) -> Vec<u8> {
        packed(|out| {
            out.push(self.tag);
            out.ordered(time);
            out.extend_from_slice(suffix);
        })
    }

    pub fn insert(
        &mut self,
        ctx: &mut Context<'_, '_>,
        time: i64,
        suffix: Vec<u8>,
        due: Due,
        place: Place,
    ) {
        ctx.stores[self.store].put(
            &self.store_key(time, &suffix),
            Some(Stored::new(due.timestamp, &due.value)),
            place,
        );
        ctx.clock.set_time(self.earliest, time.min(ctx.clock.time(self.earliest)));
        let key = (time, suffix);
        if time <= self.until && self.read_to.as_ref().is_none_or(|last| key <= *last) {
            self.entries.insert(key, due);
        }
    }

    pub fn remove(
        &mut self,
        ctx: &mut Context<'_, '_>,
        time: i64,
        suffix: Vec<u8>,
        place: Place,
    ) -> Result<(), Interrupt> {
        let key = self.store_key(time, &suffix);
        if ctx.stores[self.store].get(&key)?.is_some() {
            ctx.stores[self.store].put(&key, None, place);
            self.entries.remove(&(time, suffix));
        }
        Ok(())
    }

    /// Takes the first entry, if it is due by `time`.
    pub fn pop(
        &mut self,
        ctx: &mut Context<'_, '_>,
        time: i64,
        place: Place,
    ) -> Option<(i64, Vec<u8>, Due)> {
        let ((time, suffix), due) =
            self.entries.first_entry().filter(|first| first.key().0 <= time)?.remove_entry();
        ctx.stores[self.store].put(&self.store_key(time, &suffix), None, place);
        Some((time, suffix, due))
    }

    /// The time and suffix of each entry read, in order.
    pub fn iter(&self) -> impl Iterator<Item = &(i64, Vec<u8>)> {
        self.entries.keys()
    }

    /// Whether more is due than this step could read.
    pub fn has_unread(&self) -> bool {
        self.read_to.is_some()
    }

    /// The time of the first entry in the whole queue.
    pub fn first_time(&self, ctx: &mut Context<'_, '_>) -> Result<Option<i64>, Interrupt> {
        let start = self.store_key(ctx.clock.time(self.earliest), &[]);
        let end = [self.tag + 1];
        let first = ctx.stores[self.store].scan(
            KeyRange { start: &start, end: Some(&end), reverse: false },
            1,
            None,
        )?;
        Ok(first.last_key().map(|key| Unpack(&key[1..]).ordered_time()).transpose()?)
    }

    /// Notes in the clock where the queue now starts. Returns whether due entries remain that this
    /// step could not read.
    pub fn finish(self, ctx: &mut Context<'_, '_>) -> bool {
        let unread = self.read_to.as_ref().map_or(self.until.saturating_add(1), |(time, _)| *time);
        let first = self.entries.keys().next().map_or(unread, |(time, _)| *time);
        ctx.clock.observe(self.earliest, first.min(unread));
        self.read_to.is_some()
    }
}

/// How far this step can take the time at position `observed` in the operator's clock.
/// `None` if the step brings the operator neither rows nor a tick.
pub(super) fn latest_time(ctx: &Context<'_, '_>, observed: usize, rows: &Batch) -> Option<i64> {
    if rows.is_empty() && !ctx.step.is_tick() {
        return None;
    }
    let without_rows = ctx.clock.time(observed).max(ctx.step.forced_time());
    let brought = rows.timestamps.iter().map(|&timestamp| ctx.step.time_brought_by(timestamp));
    Some(brought.fold(without_rows, i64::max))
}
