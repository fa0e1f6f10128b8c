//! Decides which windows a row falls in, and when they close.
//!
//! ```text
//! hopping 10, advance 5:   a@12 -> [5,15) [10,20)
//! session gap 5:           a@0 a@9 a@5 -> [0,0], [9,9], then both deleted and [0,9]
//! ```

use weir_pipeline::topology::{Aggregate, CalendarUnit, WindowKind, Windowing, Zone};

use super::plan::Planner;
use crate::batch::Window;
use crate::failure::Interrupt;
use crate::guest::FoldOp;
use crate::late::{Late, Remedy};
use crate::operator::closing::Closing;
use crate::state::windows::{self, Segments};
use crate::step::Context;
use crate::time::NO_TIME;

pub(super) fn aggregates_nulls(windowing: Windowing) -> bool {
    !matches!(windowing.kind, WindowKind::Sliding { .. })
}

/// Moves every input's time as far as a tick says.
pub(super) fn advance(
    ctx: &mut Context<'_, '_>,
    spec: &Aggregate,
    windowing: Windowing,
) -> Option<Closing> {
    let time = ctx.step.advance_to?;
    let least = (0..spec.folds.len()).map(|side| ctx.clock.observe(side, time)).min()?;
    Some(Closing { place: ctx.after(0), before: windows::closed_before(windowing, least) })
}

impl Planner<'_, '_, '_> {
    pub fn plan_in_windows(&mut self, windowing: Windowing) -> Result<(), Interrupt> {
        let observed = self.observe(windowing);
        let closed_before =
            windows::closed_before(windowing, observed).max(self.ctx.clock.closed_before);
        let is_in_time = match windowing.kind {
            WindowKind::Hopping { size, advance } => {
                self.plan_hopping(size, advance, closed_before)?
            }
            WindowKind::Calendar { unit, zone } => self.plan_calendar(unit, zone, closed_before)?,
            WindowKind::Sliding { size } => {
                self.plan_sliding(Segments::sliding(size), size, closed_before)?
            }
            WindowKind::Session { gap } => {
                self.plan_session(Segments::session(gap), gap, closed_before)?
            }
        };
        if !is_in_time {
            self.plan.late.push((self.row, lateness(windowing, observed, self.time())));
        }
        Ok(())
    }

    /// Moves the time of the row's input, and returns that time. A cogroup's inputs each keep their
    /// own time, and a window closes when all have passed it. With `emit: final` they share one, so
    /// that a silent input cannot hold results back.
    fn observe(&mut self, windowing: Windowing) -> i64 {
        let side = self.input.sides[self.row];
        let time = self.ctx.step.time_brought_by(self.time());
        let observed = &mut self.plan.observed;
        if time > observed[side] {
            if self.spec.emit_final {
                observed.fill(time);
            }
            observed[side] = time;
            let before = windows::closed_before(
                windowing,
                observed.iter().copied().min().unwrap_or(NO_TIME),
            );
            let before = last_boundary(windowing, before);
            if before
                > self.plan.closings.last().map_or(self.ctx.clock.closed_before, |last| last.before)
            {
                self.plan
                    .closings
                    .push(Closing { place: self.input.rows.places[self.row], before });
            }
        }
        observed[side]
    }

    fn plan_hopping(
        &mut self,
        size: i64,
        advance: i64,
        closed_before: i64,
    ) -> Result<bool, Interrupt> {
        let mut is_in_time = false;
        for window in
            hopping_windows(size, advance, self.time()).filter(|it| it.end >= closed_before)
        {
            let slot = self.slot(Some(window))?;
            self.add(slot);
            is_in_time = true;
        }
        Ok(is_in_time)
    }

    fn plan_calendar(
        &mut self,
        unit: CalendarUnit,
        zone: Zone,
        closed_before: i64,
    ) -> Result<bool, Interrupt> {
        let window = calendar_window(unit, zone, self.time());
        if window.end < closed_before {
            return Ok(false);
        }
        let slot = self.slot(Some(window))?;
        self.add(slot);
        Ok(true)
    }

    /// Plans the merging of the record with the sessions near it. A closed session is final:
    /// nothing merges with it.
    fn plan_session(
        &mut self,
        segments: Segments,
        gap: i64,
        closed_before: i64,
    ) -> Result<bool, Interrupt> {
        let time = self.time();
        if time > self.ctx.step.now {
            self.plan.furthest_session = self.plan.furthest_session.max(time);
        }
        let latest = self.plan.observed.iter().copied().fold(self.plan.furthest_session, i64::max);
        let latest = latest.min(time + gap + self.plan.longest_session);
        let mut merged = Window { start: time, end: time };
        let mut parts = Vec::new();
        for session in self.windows_ending(segments, (time - gap).max(closed_before), latest)? {
            if session.start <= time + gap {
                let slot = self.slot(Some(session))?;
                if self.plan.slots[slot].exists {
                    merged = Window {
                        start: merged.start.min(session.start),
                        end: merged.end.max(session.end),
                    };
                    parts.push((session, slot));
                }
            }
        }
        if merged.end < closed_before {
            return Ok(false);
        }
        for &(session, part) in &parts {
            // As in Kafka Streams, only a session of this one instant is replaced without a tombstone.
            if merged.start < merged.end {
                self.delete(part, session.end);
                self.set_listed(segments, session, false)?;
            }
        }
        self.plan.longest_session = self.plan.longest_session.max(merged.end - merged.start);
        let slot = self.fresh_slot(Some(merged));
        for (_, part) in parts {
            self.step(FoldOp::Merge, slot, part);
        }
        self.add_stamped(slot, merged.end);
        self.set_listed(segments, merged, true)?;
        Ok(true)
    }
}

/// Lists the windows that hold `time`, the earliest first.
pub(super) fn hopping_windows(size: i64, advance: i64, time: i64) -> impl Iterator<Item = Window> {
    let first = (time - size + advance).max(0) / advance * advance;
    let starts = std::iter::successors(Some(first), move |start| Some(start + advance));
    starts
        .take_while(move |&start| start <= time)
        .map(move |start| Window { start, end: start + size })
}

/// Works out how late a record at `time` was that reached no window.
fn lateness(windowing: Windowing, observed: i64, time: i64) -> Late {
    // This is the end of the last window that the record would be in without any other record.
    let end = match windowing.kind {
        WindowKind::Hopping { size, advance } => time / advance * advance + size,
        WindowKind::Calendar { unit, zone } => calendar_window(unit, zone, time).end,
        WindowKind::Sliding { size } => time.max(size),
        WindowKind::Session { .. } => time,
    };
    let shortfall = windows::closed_before(windowing, observed) - end;
    Late::one(
        observed - time,
        (shortfall > 0).then_some(Remedy::Grace(windowing.grace + shortfall)),
    )
}

/// The earliest time that closes the same windows as `before`, so that time which passes between
/// two window ends causes no work.
fn last_boundary(windowing: Windowing, before: i64) -> i64 {
    match windowing.kind {
        WindowKind::Hopping { size, advance } => {
            (before - 1 - size).div_euclid(advance) * advance + size + 1
        }
        WindowKind::Calendar { unit, zone } if before > 0 => {
            calendar_window(unit, zone, before - 1).start + 1
        }
        _ => before,
    }
}

/// No window starts before 1970. A time beyond the calendar's last year is a window of its own.
fn calendar_window(unit: CalendarUnit, zone: Zone, time: i64) -> Window {
    let period = zone.period(unit, time).unwrap_or(time..time + 1);
    Window { start: period.start.max(0), end: period.end }
}
