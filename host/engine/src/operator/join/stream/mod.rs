//! Stream-stream joins: records of one key match when `left - before <= right <= left + after`.
//!
//! Each side's store holds its records, and on an outer side also those still unmatched:
//!
//! ```text
//! segment key timestamp sequence    a record; the segment is its last instant, so it expires as a range
//! UNMATCHED time key sequence       a record to emit alone at `time`
//! UNFINISHED sequence               a record that has more partners to meet
//! ```

mod partners;

use weir_pipeline::topology::{JoinType, StreamJoin};

use super::{JoinPairs, LEFT, RIGHT};
use crate::batch::{Batch, Row};
use crate::counters::DropReason;
use crate::failure::Interrupt;
use crate::late::{Late, Remedy};
use crate::lineage::Place;
use crate::operator::due::{self, Due, DueQueue};
use crate::pack::{Pack, Unpack, packed};
use crate::progress::Clock;
use crate::state::join_window::{self, group_of};
use crate::state::windows::Segments;
use crate::step::Context;
use crate::stored::Stored;

/// Tags the keys of unmatched records. It sorts after every key that starts with a time.
const UNMATCHED: u8 = 0x80;
// Positions in the clock. Each but the first is the left side's, and the right side's follows it.
const OBSERVED: usize = 0;
const STORED: usize = 1;
const EARLIEST: usize = 3;
/// The position of the latest timestamp that was ahead of the wall clock, and so of `STORED`.
const AHEAD: usize = 5;

struct Join<'j> {
    spec: &'j StreamJoin,
    segments: Segments,
    /// Each side's unmatched records. A side has no queue if those are not emitted.
    unmatched: [Option<DueQueue>; 2],
    pairs: JoinPairs,
    /// A search may be unfinished, so a record that looks unmatched may not be.
    is_searching: bool,
    scratch: partners::Scratch,
}

pub(in crate::operator) fn run(
    ctx: &mut Context<'_, '_>,
    spec: &StreamJoin,
    rows: &Batch,
    sides: &[usize],
) -> Result<Batch, Interrupt> {
    let Some(latest) = due::latest_time(ctx, OBSERVED, rows) else { return Ok(Batch::default()) };
    let mut open = |side: usize, is_outer: bool| {
        is_outer
            .then(|| DueQueue::open(ctx, spec.stores[side], UNMATCHED, EARLIEST + side, latest))
            .transpose()
    };
    let join_type = spec.joiner.join_type;
    let unmatched =
        [open(LEFT, join_type != JoinType::Inner)?, open(RIGHT, join_type == JoinType::Outer)?];
    let segments = Segments::with_length((spec.before + spec.after).max(1000));
    let pairs = JoinPairs::default();
    let is_searching = ctx.clock.backlog;
    let mut join =
        Join { spec, segments, unmatched, pairs, is_searching, scratch: Default::default() };

    for (row, &side) in rows.rows().zip(sides) {
        join.advance(ctx, ctx.step.time_brought_by(row.timestamp), row.place)?;
        join.take(ctx, side, row)?;
        ctx.bound_output(
            join.pairs.rows.len(),
            join.pairs.rows.bytes() + join.pairs.rights.bytes(),
        )?;
    }
    if ctx.clock.backlog {
        join.resume(ctx)?;
    }
    if ctx.step.is_tick() {
        join.advance(ctx, ctx.step.forced_time(), ctx.after(0))?;
    }
    join.finish(ctx)
}

impl Join<'_> {
    /// How far ahead of a record on `side` its partners may be.
    fn reach(&self, side: usize) -> i64 {
        if side == LEFT { self.spec.after } else { self.spec.before }
    }

    /// As in Kafka Streams, each side keeps its records by its own time.
    fn visible_from(&self, ctx: &Context<'_, '_>, side: usize) -> i64 {
        ctx.clock.time(STORED + side) - (self.spec.before + self.spec.after + self.spec.grace) + 1
    }

    fn unmatched_at(&self, side: usize, timestamp: i64) -> i64 {
        timestamp + self.reach(side) + self.spec.grace + 1
    }

    /// Emits the records that can no longer find a partner: by time, then right before left.
    fn advance(
        &mut self,
        ctx: &mut Context<'_, '_>,
        time: i64,
        place: Place,
    ) -> Result<(), Interrupt> {
        let time = ctx.clock.observe(OBSERVED, time);
        let mut closed = Vec::new();
        if self.is_searching {
            return Ok(());
        }
        for side in [RIGHT, LEFT] {
            while let Some((_, suffix, due)) =
                self.unmatched[side].as_mut().and_then(|queue| queue.pop(ctx, time, place))
            {
                closed.push((side, Unpack(&suffix).terminated()?, due));
            }
        }
        closed.sort_by_key(|(_, _, due)| due.timestamp);
        for (side, key, due) in closed {
            self.pairs.push_from(
                side,
                Row::timed(Some(&key), Some(&due.value), due.timestamp, place),
                None,
            );
        }
        Ok(())
    }

    fn take(
        &mut self,
        ctx: &mut Context<'_, '_>,
        side: usize,
        row: Row<'_>,
    ) -> Result<(), Interrupt> {
        let is_outer = self.unmatched[side].is_some();
        let row = Row { window: None, ..row };
        let (Some(key), Some(value)) = (row.key, row.value) else {
            match row.value {
                None => ctx.count_drop(DropReason::NullValue, row),
                Some(_) if is_outer => self.pairs.push_from(side, row, None),
                Some(_) => ctx.count_drop(DropReason::NullKey, row),
            }
            return Ok(());
        };
        if let Err(message) = ctx.check_size("record", 2 * key.len() + value.len()) {
            return ctx.fail(row, None, message);
        }
        let sequence = ctx.clock.next_sequence();
        let has_matched = self.match_other_side(ctx, side, sequence, row)?;
        let store = self.spec.stores[side];
        let segment = self.segments.containing(row.timestamp);
        if !has_matched && row.timestamp + self.reach(side) < ctx.clock.time(OBSERVED) && is_outer {
            self.pairs.push_from(side, row, None);
        } else if !has_matched {
            let time = self.unmatched_at(side, row.timestamp);
            if let Some(queue) = &mut self.unmatched[side] {
                queue.insert(
                    ctx,
                    time,
                    unmatched_suffix(key, sequence),
                    Due { timestamp: row.timestamp, value: value.to_vec() },
                    row.place,
                );
            }
        }
        if row.timestamp > ctx.clock.observe(STORED + side, ctx.step.time_brought_by(row.timestamp))
        {
            ctx.clock.observe(AHEAD + side, row.timestamp);
        }
        if row.timestamp >= self.visible_from(ctx, side) {
            let store_key = &mut self.scratch.start;
            join_window::write_key(store_key, segment, key, (row.timestamp, sequence));
            let stored = Stored::new(row.timestamp, value);
            ctx.stores[store].put_in_group(group_of(store_key), store_key, stored, row.place);
        } else if !has_matched && !is_outer {
            let grace = self.spec.grace + self.visible_from(ctx, side) - row.timestamp;
            let behind = ctx.clock.time(STORED + side) - row.timestamp;
            ctx.count_late(row, Late::one(behind, Some(Remedy::Grace(grace))));
        }
        // One more, since an unmatched record waits that much longer than it is visible.
        ctx.stores[store].keep_until(segment + 1);
        Ok(())
    }

    fn finish(mut self, ctx: &mut Context<'_, '_>) -> Result<Batch, Interrupt> {
        ctx.clock.backlog = self.is_searching;
        for queue in std::mem::take(&mut self.unmatched).into_iter().flatten() {
            ctx.clock.backlog |= queue.finish(ctx);
        }
        for side in [LEFT, RIGHT].into_iter().filter(|_| !ctx.clock.backlog) {
            let time = self.segments.start_of(self.visible_from(ctx, side));
            ctx.stores[self.spec.stores[side]].expire_before(time);
        }
        self.pairs.join(ctx, self.spec.joiner)
    }
}

/// No record on `side` is later than this.
fn latest_record(ctx: &Context<'_, '_>, side: usize) -> i64 {
    ctx.clock.time(STORED + side).max(ctx.clock.time(AHEAD + side))
}

/// Has a join's clock reach records up to `latest`, though its time is earlier.
pub(crate) fn cover_records(clock: &mut Clock, latest: i64) {
    [LEFT, RIGHT].into_iter().for_each(|side| _ = clock.observe(AHEAD + side, latest));
}

fn unmatched_suffix(key: &[u8], sequence: i64) -> Vec<u8> {
    packed(|out| {
        out.terminated(key);
        out.ordered(sequence);
    })
}
