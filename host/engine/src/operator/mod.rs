//! The operators. Each is a function from its inputs' batches to one batch, which keeps whatever
//! outlasts a step in its stores and its clock, so that a step can be taken back.
//!
//! Each takes a [`Context`] and a [`Batch`], and [`run`] calls it. [`stateless`] has the simplest,
//! and [`throttle`] a small one with a store. `host/pipeline/src/lib.rs` lists the steps to add one.

mod aggregate;
mod closing;
mod deduplicate;
pub(crate) mod detour;
mod due;
mod encoders;
mod intrusion;
mod join;
mod keys;
mod materialize;
mod process;
mod regroup;
pub(crate) mod repartition;
mod select;
mod sink;
mod source;
mod stateless;
mod throttle;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub(crate) use join::stream::cover_records;
pub(crate) use process::{recheck_schedules, wall_deadline};
use weir_pipeline::topology::{Edge, Op};

use crate::batch::{Batch, Row};
use crate::call::Caller;
use crate::counters::Counts;
use crate::failure::Interrupt;
use crate::guest::Guest;
use crate::lineage::Place;
use crate::progress::Clock;
use crate::provenance;
use crate::state::Overlay;
use crate::step::{Context, Step, WindowsClosed};

/// An operator's result.
#[derive(Default)]
struct Emission {
    rows: Batch,
    /// Each row's port. The list is empty if all rows leave by the main output.
    ports: Vec<u32>,
}

impl From<Batch> for Emission {
    fn from(rows: Batch) -> Self {
        Self { rows, ports: Vec::new() }
    }
}

impl Emission {
    fn port_of(&self, row: usize) -> u32 {
        self.ports.get(row).copied().unwrap_or(0)
    }

    /// A sum over the rows, so that it does not depend on how steps divide them.
    fn checksum(&self) -> u64 {
        let hash = |(index, row): (usize, Row<'_>)| {
            let parts = (row.key, row.value, row.headers, row.timestamp, self.port_of(index));
            BuildHasherDefault::<DefaultHasher>::default().hash_one(parts)
        };
        self.rows.rows().enumerate().map(hash).fold(0, u64::wrapping_add)
    }

    /// The rows that cross one edge.
    fn along(&self, edge: Edge) -> Batch {
        let mut rows = match (self.ports.is_empty(), edge.port) {
            (true, 0) => self.rows.clone(),
            (true, _) => Batch::default(),
            (false, port) => self.rows.clone().retain(|row| self.ports[row] == port),
        };
        rows.places.iter_mut().for_each(|place| *place = place.along(edge.order));
        rows
    }
}

/// Runs each of a stage's operators once, in order. `clocks` and the returned counts are indexed by
/// position in the stage.
pub(crate) fn run_all(
    step: &mut Step<'_>,
    clocks: &mut [Clock],
    stores: &mut [Overlay],
    guest: &mut dyn Guest,
) -> Result<Vec<Counts>, Interrupt> {
    let topology = &*step.config.topology;
    let inputs = step.inputs;
    let operators = &topology.stages[step.stage].operators;
    let origins = |place: Place| inputs.source(place).map(|(arrival, row)| arrival.origin(row));
    let mut results: Vec<(Emission, Vec<WindowsClosed>)> = Vec::new();
    results.resize_with(topology.operators.len(), Default::default);
    let mut all_counts = vec![Counts::default(); operators.len()];
    for (position, &id) in operators.iter().enumerate() {
        if step.muted.get(id) == Some(&true) {
            continue;
        }
        let operator = &topology.operators[id];
        let mut batches: Vec<Batch> =
            operator.inputs.iter().map(|edge| results[edge.from].0.along(*edge)).collect();
        intrusion::add_inputs(step, id, position, &mut batches);
        let closed: Vec<&[WindowsClosed]> =
            operator.inputs.iter().map(|edge| &results[edge.from].1[..]).collect();
        let closed = closing::closed_in_all(operator, &closed, &mut clocks[position]);
        let is_tapped = step.is_tapped(&operator.node);
        if is_tapped {
            step.show_inputs(id, &batches);
        }
        let has_delayed_time = topology.delays[id].has_delayed_time;
        step.swap_times_if(has_delayed_time);
        let caller = Caller { guest, topology, origins: &origins, can_split: step.len() > 1 };
        let clock = &mut clocks[position];
        let counts = &mut all_counts[position];
        let mut context = Context {
            step,
            caller,
            topology,
            stores,
            id,
            operator,
            position,
            clock,
            counts,
            closed,
            is_tapped,
            replayable: None,
        };
        let mut emission = run(&mut context, batches)?;
        provenance::update(&operator.op, &mut emission.rows, &emission.ports);
        let closed = context.closed;
        all_counts[position].records = emission.rows.len() as u64;
        if let Some(checksum) = step.checksums.get_mut(id) {
            *checksum = emission.checksum();
        }
        if is_tapped {
            step.show_outputs(id, &emission.rows, |row| emission.port_of(row));
        }
        step.lineage.emit(&mut emission.rows.places);
        step.swap_times_if(has_delayed_time);
        results[id] = (emission, closed);
    }
    topology.stages[step.stage].time_detour.into_iter().for_each(|it| detour::send_time(step, it));
    Ok(all_counts)
}

/// Runs one operator. It runs even without rows, since time may have moved.
fn run(ctx: &mut Context<'_, '_>, mut inputs: Vec<Batch>) -> Result<Emission, Interrupt> {
    if let Some(rows) = intrusion::stored_rows(ctx)? {
        return Ok(rows.into());
    }
    detour::exchange(ctx, &mut inputs)?;
    keys::make_canonical(ctx, &mut inputs)?;
    if matches!(ctx.operator.op, Op::Merge) {
        stateless::bound_merge(ctx, &mut inputs)?;
    }
    // `sides` says which input each row came by.
    let (rows, sides) = Batch::merge(inputs, &ctx.step.lineage);
    if ctx.step.stationery.replayable.get(ctx.id) == Some(&true) {
        ctx.replayable = Some((rows.clone(), sides.clone()));
    }
    let rows = match &ctx.operator.op {
        Op::Source(_) => source::read(ctx)?,
        Op::Receive { .. } => repartition::receive(ctx)?,
        Op::Send(send) => repartition::send(ctx, send, rows).map(|()| Batch::default())?,
        Op::Sink(sink) => sink::write(ctx, sink, rows).map(|()| Batch::default())?,
        Op::Merge => rows,
        &Op::Filter(function) => stateless::filter(ctx, function, rows)?,
        &Op::MapValues(function) => stateless::map_values(ctx, function, rows)?,
        &Op::FlatMap { function, keep_key } => stateless::flat_map(ctx, function, keep_key, rows)?,
        Op::KeyBy(selector) => stateless::key_by(ctx, selector, rows)?,
        &Op::Branch { function, ports } => return stateless::branch(ctx, function, ports, rows),
        Op::Materialize(table) => materialize::run(ctx, table, rows)?,
        &Op::Throttle { interval, store } => throttle::run(ctx, interval, store, &rows)?,
        Op::Regroup(spec) => regroup::run(ctx, spec, rows)?,
        Op::Identify(selector) => deduplicate::identify(ctx, selector, rows)?,
        Op::Deduplicate(spec) => return deduplicate::run(ctx, spec, &rows),
        Op::Aggregate(spec) => return aggregate::run(ctx, spec, rows, sides),
        Op::LookupJoin(spec) => join::lookup::run(ctx, spec, rows)?,
        Op::StreamJoin(spec) => join::stream::run(ctx, spec, &rows, &sides)?,
        Op::TableJoin(spec) => join::table::run(ctx, spec, &rows, &sides)?,
        Op::Subscribe(spec) => join::foreign_key::subscribe(ctx, spec, rows)?,
        Op::Answer(spec) => join::foreign_key::answer(ctx, spec, &rows, &sides)?,
        Op::Resolve(spec) => join::foreign_key::resolve(ctx, spec, rows)?,
        Op::Process(spec) => return process::run(ctx, spec, rows),
    };
    Ok(rows.into())
}
