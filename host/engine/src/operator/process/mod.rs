//! Processors: user code with its own stores, timers and ports.
//!
//! The guest runs many events in one call, on a guess: that none of them changes what comes
//! next. The host keeps the effects up to the first event for which the guess was wrong, and
//! plans the next call from there. `wit/plugin.wit` gives the protocol.

mod effects;
mod events;
mod old_versions;
mod stores;
mod timers;

use effects::Reported;
use events::{EventKind, ProcessorEvent};
use old_versions::OldVersions;
use stores::StoreAccess;
use timers::Timers;
pub(crate) use timers::{recheck_schedules, wall_deadline};
use weir_pipeline::topology::Process;

use super::Emission;
use crate::batch::{Batch, BatchBuilder};
use crate::call::{self, Fields, accumulator};
use crate::failure::Interrupt;
use crate::guest::{Call, Events, Trap, TrapKind};
use crate::state::AsOf;
use crate::step::{Context, WORK_LIMIT};

/// A processor's work in one step.
struct ProcessorRun<'r> {
    spec: &'r Process,
    rows: Batch,
    timers: Timers,
    old_versions: OldVersions,
    /// The input whose timers may still be due, and the first row not yet done.
    input: u32,
    next_row: usize,
    timers_fired: usize,
    out: BatchBuilder,
    ports: Vec<u32>,
}

pub(super) fn run(
    ctx: &mut Context<'_, '_>,
    spec: &Process,
    rows: Batch,
) -> Result<Emission, Interrupt> {
    let rows = ctx.rows_for(spec.function, rows);
    let schedules = ctx.caller.info(spec.function).schedules.clone();
    let timers = Timers::open(ctx, spec.timers, schedules)?;
    let mut run = ProcessorRun {
        spec,
        rows,
        timers,
        old_versions: OldVersions::default(),
        input: 0,
        next_row: 0,
        timers_fired: 0,
        out: BatchBuilder::default(),
        ports: Vec::new(),
    };
    let is_unfinished = run.all_events(ctx)?;
    ctx.clock.backlog = run.timers.finish(ctx)? || is_unfinished;
    let ports = if run.ports.iter().all(|&port| port == 0) { Vec::new() } else { run.ports };
    Ok(Emission { rows: run.out.finish(), ports })
}

impl ProcessorRun<'_> {
    /// Handles the step's events, and returns whether timers are left for a later step.
    fn all_events(&mut self, ctx: &mut Context<'_, '_>) -> Result<bool, Interrupt> {
        // `singles` more events go one to a call, since one of them traps.
        let mut span = self.rows.len() + 64;
        let mut singles = 0usize;
        let mut is_retry = false;
        loop {
            let mut events = self.next_events(ctx, if singles > 0 { 1 } else { span });
            let mut firings = events
                .iter()
                .enumerate()
                .filter(|(_, event)| matches!(event.kind, EventKind::Timer { .. }));
            if let Some((too_many, _)) = firings.nth(WORK_LIMIT - self.timers_fired) {
                ctx.split()?;
                events.truncate(too_many);
                if events.is_empty() {
                    return Ok(true);
                }
            }
            if events.is_empty() {
                return Ok(false);
            }
            let rows = self.as_rows(&events)?;
            match self.call(ctx, &events, &rows)? {
                Ok(reported) => span = 2 * self.apply(ctx, &events, &rows, reported)? + 1,
                Err(_) if events.len() > 1 => singles = events.len() + 1,
                // A lone event gets a fresh instance too, since earlier ones may have spoiled the last.
                Err(trap) if !is_retry && singles == 0 && trap.kind == TrapKind::Crashed => {
                    is_retry = true;
                    continue;
                }
                Err(trap) => self.fail(ctx, &events[0], rows.row(0), trap.message)?,
            }
            singles = singles.saturating_sub(1);
            is_retry = false;
            ctx.bound_output(self.out.len(), self.out.bytes())?;
        }
    }

    /// Calls the processor, again if it met rows that needed `migrate`. Leaves the stores as they
    /// were.
    fn call(
        &mut self,
        ctx: &mut Context<'_, '_>,
        events: &[ProcessorEvent],
        rows: &Batch,
    ) -> Result<Result<Reported, Trap>, Interrupt> {
        self.old_versions.shrink();
        loop {
            let outcome = self.call_once(ctx, events, rows)?;
            if !self.old_versions.migrate(&mut ctx.caller, events[0].place)? {
                return ctx.caller.screen(outcome);
            }
        }
    }

    fn call_once(
        &mut self,
        ctx: &mut Context<'_, '_>,
        events: &[ProcessorEvent],
        rows: &Batch,
    ) -> Result<Result<Reported, Trap>, Interrupt> {
        let version_of = |function| ctx.caller.info(function).state_version;
        let version = version_of(self.spec.function);
        let current = |store| {
            if ctx.store_spec(store).owner == ctx.id {
                version
            } else {
                accumulator::owner(ctx.topology, store).map_or(0, version_of)
            }
        };
        let stores: Vec<_> =
            self.spec.stores.iter().map(|&store| (store, current(store))).collect();
        let writes_before: Vec<_> =
            stores.iter().map(|&(store, _)| (store, ctx.stores[store].writes())).collect();
        let keys = call::guest_keys(ctx.input_shape(0).key, &rows.keys);
        let mut access = StoreAccess {
            fields: Fields {
                rows,
                keys: &keys,
                origins: ctx.caller.origins,
                topology: ctx.topology,
            },
            overlays: ctx.stores,
            old_versions: &mut self.old_versions,
            owner: ctx.id,
            stores: &stores,
            version,
            as_of: AsOf { place: events[0].place, lineage: &ctx.step.lineage },
            stream_time: events[0].stream_time,
            writes: Vec::new(),
            valid_until: i64::MAX,
            store_error: None,
        };
        let kinds: Vec<_> = events.iter().map(ProcessorEvent::number).collect();
        let (stream_times, fences): (Vec<_>, Vec<_>) =
            events.iter().map(|event| (event.stream_time, event.fence)).unzip();
        let call = Call {
            function: self.spec.function,
            keys: &keys,
            values: &rows.values,
            timestamps: &rows.timestamps,
            host: &mut access,
        };
        let outcome = ctx.caller.guest.process(
            call,
            Events {
                kinds: &kinds,
                stream_times: &stream_times,
                fences: &fences,
                wall_time: ctx.step.now,
            },
        );
        if let Some(error) = access.store_error.take() {
            return Err(error.into());
        }
        let outcome = outcome.and_then(|effects| Reported::check(effects, access, self.spec.ports));
        for (store, writes) in writes_before {
            ctx.stores[store].undo_to(writes);
        }
        Ok(outcome)
    }
}
