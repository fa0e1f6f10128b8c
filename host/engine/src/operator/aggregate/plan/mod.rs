//! Plans the steps that fold one run of rows, and loads the accumulators that they work on.

mod index;

use std::ops::Range;

use weir_pipeline::topology::{Aggregate, Fold};

use self::index::Index;
use super::AggregateInput;
use crate::batch::Window;
use crate::column::Column;
use crate::failure::Interrupt;
use crate::guest::{FoldOp, FoldPlan};
use crate::key_set::KeySet;
use crate::late::Late;
use crate::operator::closing::{self, Closing};
use crate::progress::Clock;
use crate::state::{table, windows};
use crate::step::Context;

/// A run ends once it has this many steps, however many windows each row has.
const MAX_STEPS: usize = 1 << 14;
const MAX_STATE_BYTES: usize = 8 << 20;

/// Which updates go downstream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Emit {
    /// Every update does. With `store_each` each is also stored, since another operator reads the
    /// store as of each one.
    Every {
        store_each: bool,
    },
    /// Only each accumulator's last update in the run does.
    Last,
    Nothing,
}

/// One accumulator.
pub(super) struct Slot {
    /// The number of its store key in [`RunPlan::keys`].
    pub key: usize,
    pub window: Option<Window>,
    /// Whether it exists after the plan so far, unless the guest deletes it.
    pub exists: bool,
    pub timestamp: i64,
    /// Its state version, if it came from the store.
    pub version: Option<u32>,
    /// The first and last rows whose planning looked at it.
    pub first_row: usize,
    pub last_row: usize,
    pub last_update: Option<usize>,
    /// The stream time from which its `ttl` runs, if it came from the store with one or has been
    /// updated.
    written: Option<i64>,
}

/// One change to one accumulator, which may be stored, emitted or both.
pub(super) struct Update {
    pub row: usize,
    pub slot: usize,
    pub timestamp: i64,
    pub is_deletion: bool,
    /// Its cell in the fold's states, if it is stored.
    pub state: Option<usize>,
    pub is_stored: bool,
    /// Its cell in the fold's results (states, without `finish`), if it is emitted.
    pub result: Option<usize>,
    pub is_emitted: bool,
}

/// All that is needed to fold one run of rows and to apply the result.
#[derive(Default)]
pub(super) struct RunPlan {
    pub rows: Range<usize>,
    pub keys: KeySet,
    pub slots: Vec<Slot>,
    /// Each slot's stored accumulator.
    pub initial: Column,
    pub steps: FoldPlan,
    pub step_rows: Vec<usize>,
    pub updates: Vec<Update>,
    pub state_count: usize,
    pub result_count: usize,
    pub has_finish: bool,
    index: Index,
    /// Each input's time, after the run.
    pub observed: Vec<i64>,
    pub longest_session: i64,
    pub furthest_session: i64,
    pub late: Vec<(usize, Late)>,
    pub closings: Vec<Closing>,
}

/// Builds the plan of one run, row by row.
pub(super) struct Planner<'p, 'a, 's> {
    pub ctx: &'p mut Context<'a, 's>,
    pub spec: &'p Aggregate,
    pub input: &'p AggregateInput,
    pub plan: RunPlan,
    /// The row being planned.
    pub row: usize,
    emit: Emit,
    /// For each key in `plan.keys`: the slot that now stands for that key. The next field says
    /// whether the store has the key.
    current: Vec<usize>,
    was_stored: Vec<bool>,
    store_key: Vec<u8>,
}

impl<'p, 'a, 's> Planner<'p, 'a, 's> {
    pub fn new(
        ctx: &'p mut Context<'a, 's>,
        spec: &'p Aggregate,
        input: &'p AggregateInput,
        emit: Emit,
    ) -> Self {
        let has_finish = matches!(spec.folds[0], Fold::Function(function) if ctx.caller.info(function).traits.finish);
        let observed = (0..spec.folds.len()).map(|side| ctx.clock.time(side)).collect();
        let Clock { longest_session, furthest_session, .. } = *ctx.clock;
        let plan = RunPlan {
            has_finish,
            observed,
            longest_session,
            furthest_session,
            ..RunPlan::default()
        };
        Self {
            ctx,
            spec,
            input,
            plan,
            row: 0,
            emit,
            current: Vec::new(),
            was_stored: Vec::new(),
            store_key: Vec::new(),
        }
    }

    /// Plans `rows`, or as many of them as make a plan of a sensible size.
    pub fn plan(mut self, rows: Range<usize>) -> Result<RunPlan, Interrupt> {
        self.plan.rows = rows.start..rows.start;
        self.plan.keys = KeySet::with_capacity(rows.len());
        let mut prefetched_until = rows.start;
        for row in rows.clone() {
            if let Some(windowing) = self.spec.window.filter(|_| row == prefetched_until) {
                prefetched_until = self.prefetch(windowing, row..rows.end)?;
            }
            self.row = row;
            self.plan.rows.end = row + 1;
            match self.spec.window {
                Some(windowing) => self.plan_in_windows(windowing)?,
                None => self.plan_row()?,
            }
            if self.plan.step_rows.len() > MAX_STEPS || self.plan.initial.bytes() > MAX_STATE_BYTES
            {
                break;
            }
        }
        self.encode_last_updates();
        Ok(self.plan)
    }

    fn plan_row(&mut self) -> Result<(), Interrupt> {
        let row = self.input.rows.row(self.row);
        let window = self.ctx.operator.shape.window.and(row.window);
        if window.is_some() && closing::is_late(self.ctx, row) {
            self.plan.late.push((self.row, closing::lateness(self.ctx, row)));
            return Ok(());
        }
        let slot = self.slot(window)?;
        if !self.input.is_table {
            self.add(slot);
            return Ok(());
        }
        let timestamp = self.timestamp_after_add(slot);
        let subtracted = self.operand() - 1;
        let has = |half| !self.input.operands.values.is_null(2 * self.row + half);
        let has_removed = has(0);
        let has_added = has(1);
        if !has_removed && !has_added {
            return Ok(());
        }
        if has_removed && self.plan.slots[slot].exists {
            self.step(FoldOp::Subtract, slot, subtracted);
        }
        if has_added {
            self.add(slot);
        } else if self.plan.slots[slot].exists {
            self.update(slot, timestamp);
        } else {
            self.delete(slot, timestamp);
        }
        Ok(())
    }

    pub fn key(&self) -> &'p [u8] {
        self.input.rows.keys.get(self.row).unwrap_or_default()
    }

    pub fn time(&self) -> i64 {
        self.input.rows.timestamps[self.row]
    }

    fn stream_time(&self) -> i64 {
        self.ctx.step.stream_time(self.input.rows.places[self.row].input)
    }

    /// The position of this row's added value among those that the guest is given.
    fn operand(&self) -> usize {
        let position = self.row - self.plan.rows.start;
        if self.input.is_table { 2 * position + 1 } else { position }
    }

    /// The accumulator of this row's key in `window`.
    #[inline]
    pub fn slot(&mut self, window: Option<Window>) -> Result<usize, Interrupt> {
        let key = self.number(window);
        let table = self.ctx.store_spec(self.spec.store);
        if key == self.current.len() {
            let stream_time = self.stream_time();
            let stored = table::live(
                table,
                self.ctx.stores[self.spec.store].get(&self.store_key)?,
                stream_time,
            );
            self.plan.initial.push(stored.map(|stored| stored.bytes()));
            let (version, timestamp, written) = stored.map_or((None, 0, None), |stored| {
                (Some(stored.version), stored.timestamp, stored.aging_since)
            });
            self.current.push(self.plan.slots.len());
            self.was_stored.push(version.is_some());
            let first_row = self.row;
            let last_row = self.row;
            let exists = version.is_some();
            self.plan.slots.push(Slot {
                key,
                window,
                exists,
                timestamp,
                version,
                first_row,
                last_row,
                last_update: None,
                written,
            });
        }
        let slot = self.current[key];
        self.plan.slots[slot].last_row = self.row;
        let has_expired = table
            .ttl
            .zip(self.plan.slots[slot].written)
            .is_some_and(|(ttl, written)| written + ttl <= self.stream_time());
        Ok(if has_expired { self.fresh_slot(window) } else { slot })
    }

    fn number(&mut self, window: Option<Window>) -> usize {
        let key = self.key();
        windows::write_key(&mut self.store_key, window, key);
        self.plan.keys.number(&self.store_key)
    }

    /// An empty accumulator, which takes the place of any that this row's key has in `window`.
    pub fn fresh_slot(&mut self, window: Option<Window>) -> usize {
        let key = self.number(window);
        let slot = self.plan.slots.len();
        self.current.resize(self.current.len().max(key + 1), 0);
        self.was_stored.resize(self.current.len(), false);
        self.current[key] = slot;
        self.plan.initial.push(None);
        let first_row = self.row;
        let last_row = self.row;
        self.plan.slots.push(Slot {
            key,
            window,
            exists: false,
            timestamp: 0,
            version: None,
            first_row,
            last_row,
            last_update: None,
            written: None,
        });
        slot
    }

    pub fn step(&mut self, op: FoldOp, slot: usize, operand: usize) {
        let steps = &mut self.plan.steps;
        if let Fold::Function(function) = self.spec.folds[self.input.sides[self.row]] {
            steps.functions.push(function);
        }
        steps.ops.push(op as u8);
        steps.slots.push(slot as u32);
        steps.operands.push(operand as u32);
        self.plan.step_rows.push(self.row);
    }

    fn timestamp_after_add(&self, slot: usize) -> i64 {
        let slot = &self.plan.slots[slot];
        if slot.exists { slot.timestamp.max(self.time()) } else { self.time() }
    }

    pub fn add(&mut self, slot: usize) {
        self.add_stamped(slot, self.timestamp_after_add(slot));
    }

    pub fn add_stamped(&mut self, slot: usize, timestamp: i64) {
        self.step(FoldOp::Add, slot, self.operand());
        self.update(slot, timestamp);
    }

    /// Notes that the steps so far have given `slot` a new value.
    pub fn update(&mut self, slot: usize, timestamp: i64) {
        self.record(slot, timestamp, false);
    }

    pub fn delete(&mut self, slot: usize, timestamp: i64) {
        self.record(slot, timestamp, true);
    }

    fn record(&mut self, slot: usize, timestamp: i64, is_deletion: bool) {
        let update = self.plan.updates.len();
        let written = Some(self.stream_time());
        let target = &mut self.plan.slots[slot];
        target.exists = !is_deletion;
        target.timestamp = timestamp;
        target.last_update = Some(update);
        target.written = written;
        let row = self.row;
        self.plan.updates.push(Update {
            row,
            slot,
            timestamp,
            is_deletion,
            state: None,
            is_stored: false,
            result: None,
            is_emitted: false,
        });
        if let Emit::Every { store_each } = self.emit {
            self.encode(update, store_each, true);
        }
    }

    /// Adds the steps that fetch an update's value, which must still be its slot's.
    fn encode(&mut self, update: usize, to_store: bool, to_emit: bool) {
        let Update { slot, is_deletion, mut state, mut result, .. } = self.plan.updates[update];
        let has_finish = self.plan.has_finish;
        if !is_deletion && state.is_none() && (to_store || (to_emit && !has_finish)) {
            self.step(FoldOp::Encode, slot, 0);
            state = Some(self.plan.state_count);
            self.plan.state_count += 1;
        }
        if !is_deletion && to_emit && has_finish {
            self.step(FoldOp::Finish, slot, 0);
            result = Some(self.plan.result_count);
            self.plan.result_count += 1;
        }
        let update = &mut self.plan.updates[update];
        update.state = state;
        update.result = if has_finish { result } else { state };
        update.is_stored |= to_store;
        update.is_emitted |= to_emit;
    }

    fn encode_last_updates(&mut self) {
        for slot in 0..self.plan.slots.len() {
            let Slot { last_update: Some(update), exists, key, .. } = self.plan.slots[slot] else {
                continue;
            };
            // A session that began and was merged away within the run was never seen.
            let is_unseen = !exists && self.spec.window.is_some() && !self.was_stored[key];
            if self.current[key] == slot && !is_unseen {
                self.row = self.plan.updates[update].row;
                self.encode(update, true, self.emit == Emit::Last);
            }
        }
    }
}
