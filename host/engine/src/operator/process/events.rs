//! Lays out a processor's next call: its rows, among the timers and schedules known to be due.

use super::ProcessorRun;
use super::timers::{self, TimeDomain};
use crate::batch::{Batch, BatchBuilder, Row};
use crate::failure::Interrupt;
use crate::lineage::Place;
use crate::state::AsOf;
use crate::step::Context;
use crate::time::NO_TIME;

/// What a processor is called for: a row by its index, a timer, or a punctuation.
pub(super) enum EventKind {
    Row(usize),
    Timer { time: TimeDomain, at: i64, identity: Vec<u8> },
    Schedule { index: usize, time: i64 },
}

/// One thing that a processor is to handle, and when in the step it happens.
pub(super) struct ProcessorEvent {
    pub kind: EventKind,
    pub place: Place,
    pub stream_time: i64,
    /// A stream-time timer that is due by this must fire first.
    pub fence: i64,
}

impl ProcessorEvent {
    pub fn number(&self) -> u8 {
        match self.kind {
            EventKind::Row(_) => 0,
            EventKind::Timer { .. } => 1,
            EventKind::Schedule { .. } => 2,
        }
    }
}

impl ProcessorRun<'_> {
    /// Returns the next events: at most `limit`, and none once the step's work is done.
    pub(super) fn next_events(&self, ctx: &Context<'_, '_>, limit: usize) -> Vec<ProcessorEvent> {
        let mut events = Vec::new();
        let mut next_due = self.timers.next_due.clone();
        let timed = |kind, input, fence| ProcessorEvent {
            kind,
            place: ctx.after(input),
            stream_time: ctx.step.stream_time(input),
            fence,
        };
        let timer = |time, (at, identity): &(i64, Vec<u8>)| EventKind::Timer {
            time,
            at: *at,
            identity: identity.clone(),
        };
        if self.timers.is_wall_due {
            // Stream-time timers that these set fire after all of them.
            let now = ctx.step.now;
            let fence = NO_TIME;
            events.extend(
                self.timers
                    .wall
                    .iter()
                    .take(limit)
                    .map(|due| timed(timer(TimeDomain::Wall, due), 0, fence)),
            );
            let schedules = self.timers.take_due(&mut next_due, true, now).into_iter();
            events.extend(
                schedules.map(|index| timed(EventKind::Schedule { index, time: now }, 0, fence)),
            );
        }
        let mut stream_timers = self.timers.stream.iter().peekable();
        let mut row = self.next_row;
        for input in self.input..ctx.step.len() as u32 {
            let before = ctx.step.stream_times[input as usize];
            let time = ctx.step.stream_time(input);
            while events.len() < limit
                && self.rows.places.get(row).is_some_and(|place| place.input == input)
            {
                events.push(ProcessorEvent {
                    kind: EventKind::Row(row),
                    place: self.rows.places[row],
                    stream_time: time,
                    fence: before,
                });
                row += 1;
            }
            while events.len() < limit
                && let Some(due) = stream_timers.next_if(|(at, _)| *at <= time)
            {
                events.push(timed(timer(TimeDomain::Stream, due), input, due.0));
            }
            if events.len() >= limit {
                break;
            }
            if !self.timers.stream.has_unread() {
                let schedules = self.timers.take_due(&mut next_due, false, time).into_iter();
                events.extend(
                    schedules.map(|index| timed(EventKind::Schedule { index, time }, input, time)),
                );
            }
        }
        events.truncate(limit);
        self.keep_one_view(ctx, &mut events);
        events
    }

    /// A call sees each store as of its first event, so it ends before a table changes, or
    /// before something that it wrote itself could expire.
    fn keep_one_view(&self, ctx: &Context<'_, '_>, events: &mut Vec<ProcessorEvent>) {
        let Some(&ProcessorEvent { place, stream_time, .. }) = events.first() else { return };
        let lineage = &ctx.step.lineage;
        for &store in &self.spec.stores {
            let spec = ctx.store_spec(store);
            let kept = if spec.owner == ctx.id {
                spec.ttl.map(|ttl| {
                    events.partition_point(|event| event.stream_time < stream_time + ttl)
                })
            } else {
                let write = ctx.stores[store].next_write(AsOf { place, lineage });
                write.map(|write| {
                    events.partition_point(|event| lineage.compare(event.place, write).is_lt())
                })
            };
            events.truncate(kept.unwrap_or(usize::MAX).max(1));
        }
    }

    /// Returns a row for each event. A timer's or schedule's value is its name.
    pub(super) fn as_rows(&self, events: &[ProcessorEvent]) -> Result<Batch, Interrupt> {
        let mut rows = BatchBuilder::default();
        for event in events {
            match &event.kind {
                &EventKind::Row(row) => rows.push(self.rows.row(row)),
                EventKind::Timer { at, identity, .. } => {
                    let (key, name) = timers::key_and_name(identity)?;
                    rows.push(Row::timed(Some(&key), Some(name), *at, event.place));
                }
                &EventKind::Schedule { index, time } => {
                    rows.push(Row::timed(
                        None,
                        Some(self.timers.schedules[index].name.as_bytes()),
                        time,
                        event.place,
                    ));
                }
            }
        }
        Ok(rows.finish())
    }
}
