//! Checks what a processor's call reports, and keeps as much of it as is sound.

use std::collections::HashSet;
use std::ops::Range;

use super::ProcessorRun;
use super::events::{EventKind, ProcessorEvent};
use super::stores::{self, StoreAccess, StoreWrite};
use super::timers::{self, TimeDomain};
use crate::batch::{Batch, Row};
use crate::call;
use crate::failure::Interrupt;
use crate::guest::{Effects, Emitted, TimerChanges, Trap};
use crate::operator::stateless::push_children;
use crate::state::table;
use crate::step::Context;
use crate::stored::Stored;
use crate::time::END_OF_TIME;

/// The effects of one call, once they are known to be well formed.
pub(super) struct Reported {
    done: usize,
    failure: Option<String>,
    output: Emitted,
    writes: Vec<StoreWrite>,
    timers: TimerChanges,
    valid_until: i64,
}

/// A timer's identity, and when it is now due.
type TimerChange = (Vec<u8>, Option<(TimeDomain, i64)>);

impl Reported {
    pub fn check(effects: Effects, mut access: StoreAccess<'_>, ports: u32) -> Result<Self, Trap> {
        let Effects { done, failure, output, unsent, timers } = effects;
        let events = access.fields.rows.len();
        let done = done as usize;
        if !(1..=events).contains(&(done + usize::from(failure.is_some()))) {
            return Err(call::malformed("a count of events that it was not given"));
        }
        call::check_emitted(&output, events, ports).map_err(call::malformed)?;
        access.take_writes(unsent).map_err(Trap::crashed)?;
        let lengths = [timers.ops.len(), timers.keys.len(), timers.names.len(), timers.at.len()];
        if lengths != [timers.events.len(); 4]
            || !timers.events.is_sorted()
            || timers.ops.iter().any(|&op| op > 2)
        {
            return Err(call::malformed(
                "timers that are out of order, of unequal lengths or of an unknown kind",
            ));
        }
        Ok(Self {
            done,
            failure,
            output,
            writes: access.writes,
            timers,
            valid_until: access.valid_until,
        })
    }

    fn parts_of(&self, event: usize) -> Parts {
        fn range<T>(items: &[T], event: usize, event_of: impl Fn(&T) -> usize) -> Range<usize> {
            items.partition_point(|item| event_of(item) < event)
                ..items.partition_point(|item| event_of(item) <= event)
        }
        Parts {
            outputs: range(&self.output.parents, event, |&parent| parent as usize),
            writes: range(&self.writes, event, |write| write.event),
            timers: range(&self.timers.events, event, |&event| event as usize),
        }
    }
}

/// One event's share of a call's effects.
struct Parts {
    outputs: Range<usize>,
    writes: Range<usize>,
    timers: Range<usize>,
}

impl ProcessorRun<'_> {
    /// Keeps the effects of the events that ran in the right order. Returns how many events are now
    /// done: at least one.
    pub(super) fn apply(
        &mut self,
        ctx: &mut Context<'_, '_>,
        events: &[ProcessorEvent],
        rows: &Batch,
        mut reported: Reported,
    ) -> Result<usize, Interrupt> {
        let mut changed = HashSet::new();
        // The earliest timer set in this call may have moved on since, which only costs an extra
        // call.
        let mut earliest_set = i64::MAX;
        let reached = reported.done + usize::from(reported.failure.is_some());
        for (index, event) in events[..reached].iter().enumerate() {
            ctx.bound_output(self.out.len(), self.out.bytes())?;
            let parts = reported.parts_of(index);
            if index > 0
                && (earliest_set <= event.fence || event.stream_time >= reported.valid_until)
            {
                return Ok(index);
            }
            if matches!(&event.kind, EventKind::Timer { identity, .. } if changed.contains(identity))
            {
                let was_skipped = index < reported.done
                    && parts.outputs.is_empty()
                    && parts.writes.is_empty()
                    && parts.timers.is_empty();
                if was_skipped {
                    continue;
                }
                return Ok(index);
            }
            let accepted = match reported.failure.take_if(|_| index == reported.done) {
                Some(message) => Err(message),
                None => self.accept(ctx, event, rows.row(index), &reported, &parts),
            };
            let timers = match accepted {
                Ok(timers) => timers,
                Err(message) => {
                    return self.fail(ctx, event, rows.row(index), message).map(|()| index + 1);
                }
            };
            self.pass(ctx, event)?;
            self.write(ctx, event, rows.timestamps[index], &reported.writes[parts.writes]);
            for (identity, due) in timers {
                self.timers.set(ctx, &identity, due, event.place)?;
                if let Some((TimeDomain::Stream, at)) = due {
                    earliest_set = earliest_set.min(at);
                }
                changed.insert(identity);
            }
        }
        Ok(reached)
    }

    /// Checks an event's effects and adds its outputs, or refuses all of them.
    fn accept(
        &mut self,
        ctx: &Context<'_, '_>,
        event: &ProcessorEvent,
        row: Row<'_>,
        reported: &Reported,
        parts: &Parts,
    ) -> Result<Vec<TimerChange>, String> {
        for write in &reported.writes[parts.writes.clone()] {
            ctx.check_size(
                "stored value",
                write.key.len() + write.value.as_ref().map_or(0, Vec::len),
            )?;
        }
        let timers = parts
            .timers
            .clone()
            .map(|change| timer_change(ctx, event, &reported.timers, change))
            .collect::<Result<_, _>>()?;
        // The name that stands in a timer's row is no value to pass on.
        let parent =
            Row { value: row.value.filter(|_| matches!(event.kind, EventKind::Row(_))), ..row };
        push_children(
            ctx,
            &mut self.out,
            &reported.output,
            parts.outputs.clone(),
            parent,
            self.spec.keep_key && row.key.is_some(),
        )?;
        self.ports.extend(
            parts
                .outputs
                .clone()
                .map(|output| reported.output.ports.get(output).copied().unwrap_or(0)),
        );
        Ok(timers)
    }

    fn write(
        &self,
        ctx: &mut Context<'_, '_>,
        event: &ProcessorEvent,
        timestamp: i64,
        writes: &[StoreWrite],
    ) {
        let version = ctx.caller.info(self.spec.function).state_version;
        for StoreWrite { store, key, value, .. } in writes {
            let spec = ctx.store_spec(*store);
            let stored = value.as_ref().map(|value| Stored {
                version,
                ..table::new_row(spec, value, timestamp, event.stream_time)
            });
            ctx.stores[*store].put(key, stored, event.place);
        }
    }

    pub(super) fn fail(
        &mut self,
        ctx: &mut Context<'_, '_>,
        event: &ProcessorEvent,
        row: Row<'_>,
        message: String,
    ) -> Result<(), Interrupt> {
        ctx.fail(row, Some(self.spec.function), message)?;
        self.pass(ctx, event)
    }

    /// Marks an event as done.
    fn pass(&mut self, ctx: &mut Context<'_, '_>, event: &ProcessorEvent) -> Result<(), Interrupt> {
        self.input = event.place.input;
        match &event.kind {
            EventKind::Row(row) => self.next_row = row + 1,
            EventKind::Timer { identity, .. } => {
                self.timers_fired += 1;
                self.timers.set(ctx, identity, None, event.place)?;
            }
            &EventKind::Schedule { index, time } => self.timers.punctuated(index, time),
        }
        Ok(())
    }
}

fn timer_change(
    ctx: &Context<'_, '_>,
    event: &ProcessorEvent,
    changes: &TimerChanges,
    change: usize,
) -> Result<TimerChange, String> {
    let key = stores::wire_key(ctx.input_shape(0).key, changes.keys.get(change))?;
    let identity = timers::identity(&key, changes.names.get(change).unwrap_or_default());
    ctx.check_size("timer's key and name", identity.len())?;
    let due = TimeDomain::from_number(changes.ops[change])
        .map(|time| (time, changes.at[change].clamp(0, END_OF_TIME)));
    match (&event.kind, due) {
        (EventKind::Timer { time, at, .. }, Some((new_time, new_at)))
            if *time == new_time && new_at <= *at =>
        {
            Err(format!("a timer firing at {at} set one for {new_at}, but may only set later ones"))
        }
        _ => Ok((identity, due)),
    }
}
