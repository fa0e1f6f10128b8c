//! The operators. Each is a function from its inputs' batches to one batch, which keeps whatever
//! outlasts a step in its stores and its clock, so that a step can be taken back.

mod aggregate;
mod closing;
mod due;
mod join;
mod materialize;
mod process;
mod regroup;
pub(crate) mod repartition;
mod select;
mod sink;
mod source;
mod stateless;
mod throttle;

pub(crate) use closing::closed_in_all;
pub(crate) use process::{recheck_schedules, wall_deadline};
pub(crate) use repartition::{has_announced_loaded, has_heard_loaded, idle_until};
use weir_pipeline::topology::{Edge, Op};

use crate::batch::Batch;
use crate::failure::Interrupt;
use crate::step::Context;

/// An operator's result.
#[derive(Default)]
pub(crate) struct Emission {
    pub rows: Batch,
    /// Empty if all rows leave by the main output.
    ports: Vec<u32>,
}

impl From<Batch> for Emission {
    fn from(rows: Batch) -> Self {
        Self { rows, ports: Vec::new() }
    }
}

impl Emission {
    pub fn port_of(&self, row: usize) -> u32 {
        self.ports.get(row).copied().unwrap_or(0)
    }

    /// The rows that cross one edge.
    pub fn along(&self, edge: Edge) -> Batch {
        let mut rows = match (self.ports.is_empty(), edge.port) {
            (true, 0) => self.rows.clone(),
            (true, _) => Batch::default(),
            (false, port) => self.rows.clone().retain(|row| self.ports[row] == port),
        };
        rows.places.iter_mut().for_each(|place| *place = place.along(edge.order));
        rows
    }
}

/// Runs even without rows, since time may have moved.
pub(crate) fn run(ctx: &mut Context<'_, '_>, inputs: Vec<Batch>) -> Result<Emission, Interrupt> {
    // `sides` says which input each row came by.
    let (rows, sides) = Batch::merge(inputs, &ctx.step.lineage);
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
        Op::Regroup { selector, store } => regroup::run(ctx, selector, *store, rows)?,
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
