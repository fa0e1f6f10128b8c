//! Delays the rows of a stage's direct inputs until those of a cycle have caught up with them.
//!
//! They go to the task's own partition of the cycle's topic, and so are merged with its rows when
//! they come back. Stream time makes the same detour for the operators behind the cycle.

use weir_pipeline::topology::TopicId;

use super::{repartition, sink};
use crate::batch::{Batch, BatchBuilder};
use crate::envelope::{self, DETOUR_WRITER, Stamp, TopicHashes};
use crate::failure::Interrupt;
use crate::input::Special;
use crate::lineage::Place;
use crate::pack::packed;
use crate::partition::murmur2;
use crate::record::Record;
use crate::step::{Context, Failed, Produced, Step};
use crate::time::NO_TIME;

/// Sends off the rows of each side that makes a detour, and adds those that have come back.
pub(super) fn exchange(ctx: &mut Context<'_, '_>, inputs: &mut [Batch]) -> Result<(), Interrupt> {
    for &(side, topic) in &ctx.topology.delays[ctx.id].detours {
        if ctx.step.inputs.can_detour_by(topic) && !inputs[side].is_empty() {
            let rows = std::mem::take(&mut inputs[side]);
            let rows = repartition::wrap(ctx, topic, rows, Some(target(ctx, side)));
            let partitions = vec![ctx.step.config.partition.unwrap_or(0); rows.len()];
            sink::produce(ctx, topic, rows, partitions, Failed::default(), false)?;
        }
    }
    // After a deployment, rows may come back to a side that makes no detour any more.
    if ctx.step.has_returned_rows {
        for (side, rows) in inputs.iter_mut().enumerate() {
            let sides = vec![std::mem::take(rows), returned(ctx.step, target(ctx, side))];
            *rows = Batch::merge(sides, &ctx.step.lineage).0;
        }
    }
    Ok(())
}

/// Returns the number that stands for one of the operator's inputs in an envelope. The operator's
/// id would not survive an edit to the pipeline.
fn target(ctx: &Context<'_, '_>, side: usize) -> u32 {
    murmur2(ctx.operator.key.as_bytes()).wrapping_add(side as u32)
}

fn returned(step: &Step<'_>, target: u32) -> Batch {
    let mut rows = BatchBuilder::default();
    for input in 0..step.len() {
        if let Some((arrival, row)) = step.inputs.get(input as u32)
            && matches!(arrival.specials.get(&row), Some(&Special::Detoured(it)) if it == target)
        {
            let mut row = arrival.rows.row(row);
            row.place = Place::of_input(input);
            rows.push(row);
        }
    }
    rows.finish()
}

/// Sends a mark for each input that is too shallow to move the delayed time by itself.
pub(super) fn send_time(step: &mut Step<'_>, topic: TopicId) {
    if !step.inputs.can_detour_by(topic) {
        return;
    }
    let topology = &*step.config.topology;
    let partition = step.config.partition.unwrap_or(0);
    let hashes = TopicHashes::new(topology);
    let mut produced = Produced::new(topic);
    let last_position = topology.stages[step.stage].operators.len();
    for input in 0..step.inputs.picks.len() as u32 {
        let time = step.inputs.get(input).map_or(NO_TIME, |(arrival, row)| arrival.time(row));
        if time != NO_TIME && step.inputs.depth(input) < topology.input_order[topic].depth {
            let stamp = Stamp { writer: DETOUR_WRITER, ..step.stamp(input) };
            let value =
                packed(|out| envelope::write_time(out, topology.deployment, stamp, time, &hashes));
            let record =
                Record { key: None, value: Some(&value), headers: &[], timestamp: NO_TIME };
            produced.push(record, partition, Place::after_input(input, last_position));
        }
    }
    step.produced.push(produced);
}
