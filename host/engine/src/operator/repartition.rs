//! The two ends of a repartition topic. Rows cross it in an [`envelope`]. What else a writer has
//! to say stands in its task record, where its readers' surveys find it.

use weir_pipeline::topology::{Send, TopicId};

use super::{keys, sink};
use crate::batch::Batch;
use crate::column::Column;
use crate::envelope::{self, DETOUR_WRITER, TopicHashes};
use crate::failure::Interrupt;
use crate::input::Special;
use crate::pack::packed;
use crate::progress::Clock;
use crate::provenance;
use crate::record::Record;
use crate::step::{Context, Failed, Produced, WindowsClosed};
use crate::survey::{IDLE_UNTIL, REACHED, WriterStatus};
use crate::time::{END_OF_TIME, NO_TIME};

pub(super) fn send(ctx: &mut Context<'_, '_>, send: &Send, rows: Batch) -> Result<(), Interrupt> {
    let rows = if send.drop_null_keys { ctx.drop_null_keys(rows) } else { rows };
    if !rows.is_empty() {
        send_rows(ctx, send, rows)?;
    }
    if let Some(last) = ctx.closed.last().filter(|_| send.announce_closed) {
        ctx.clock.closed_before = ctx.clock.closed_before.max(last.before);
        if send.mark_closed || ctx.step.config.merge_bytes.is_none() {
            std::mem::take(&mut ctx.closed).into_iter().for_each(|it| mark(ctx, send.topic, it));
        }
    }
    if send.announce_idle {
        let idle_until = ctx.step.advance_to.filter(|&time| time != END_OF_TIME);
        let idle_until = ctx.clock.observe(IDLE_UNTIL, idle_until.unwrap_or(NO_TIME));
        let stream_time = ctx.step.stream_time(ctx.step.len() as u32 - 1);
        ctx.clock.observe(REACHED, idle_until.max(stream_time));
    }
    Ok(())
}

fn send_rows(ctx: &mut Context<'_, '_>, send: &Send, mut rows: Batch) -> Result<(), Interrupt> {
    provenance::trim(ctx.topology, ctx.id, &mut rows);
    let (partitions, failed) = keys::choose_partitions(ctx, send, &rows)?;
    let rows = wrap(ctx, send.topic, rows, None);
    sink::produce(ctx, send.topic, rows, partitions, failed, false)
}

/// Puts the rows in their envelopes, for `topic`. With a `target` they are on a detour.
pub(super) fn wrap(
    ctx: &Context<'_, '_>,
    topic: TopicId,
    mut rows: Batch,
    target: Option<u32>,
) -> Batch {
    let safe = ctx.step.config.limits_of(topic).safe_timestamps(ctx.step.now);
    let hashes = TopicHashes::new(ctx.topology);
    let deployment = ctx.topology.deployment;
    let mut values = Column::with_capacity(rows.len(), rows.values.data().len() + 24 * rows.len());
    for row in rows.rows() {
        let mut stamp = ctx.step.stamp(row.place.input);
        stamp.writer = target.map_or(stamp.writer, |_| DETOUR_WRITER);
        let source = ctx.step.inputs.source(row.place);
        let route = (source.is_some_and(|(arrival, row)| arrival.has_source(row)), target);
        let holds_timestamp = row.timestamp <= 0 || !safe.contains(&row.timestamp);
        values.push_with(|out| {
            envelope::write_row(out, deployment, stamp, row, route, holds_timestamp, &hashes)
        });
    }
    rows.timestamps.iter_mut().filter(|it| !safe.contains(it)).for_each(|it| *it = NO_TIME);
    rows.with_values(values)
}

/// Tells every partition of `topic` which windows this writer has closed.
fn mark(ctx: &mut Context<'_, '_>, topic: TopicId, WindowsClosed { input, before }: WindowsClosed) {
    let layout = &ctx.step.config.layout;
    let stamp = ctx.step.stamp(input);
    let writers = layout.stages[ctx.step.stage];
    let closed = envelope::ClosedMark { writer: stamp.writer, writers, before: before.max(0) };
    let hashes = TopicHashes::new(ctx.topology);
    let deployment = ctx.topology.deployment;
    let value = packed(|out| envelope::write_closed(out, deployment, stamp, closed, &hashes));
    // An old timestamp could fall foul of a broker's limits, and none is needed.
    let record = Record { key: None, value: Some(&value), headers: &[], timestamp: NO_TIME };
    let mut produced = Produced::new(topic);
    for partition in 0..layout.topics[topic] {
        produced.push(record, partition, ctx.after(input));
    }
    ctx.step.produced.push(produced);
}

/// Where a receiver's clock notes what one writer has closed, or all of them. The first format
/// kept two more times beside each.
fn position(writer: Option<u32>) -> usize {
    3 * writer.map_or(0, |writer| writer as usize + 1)
}

pub(super) fn receive(ctx: &mut Context<'_, '_>) -> Result<Batch, Interrupt> {
    let (rows, specials) = ctx.step.rows_of(ctx.id);
    let mut marks = Failed::default();
    for (row, special) in specials {
        marks.add(row);
        match special {
            Special::Fault { function, message } => {
                ctx.fail(rows.row(row), *function, message.clone())?;
            }
            &Special::Closed(envelope::ClosedMark { writer, writers, before }) => {
                ctx.clock.observe(position(Some(writer)), before);
                close_least(ctx, writers, rows.places[row].input);
            }
            Special::Detoured(_) | Special::Time(_) | Special::Nothing => {}
        }
    }
    let writers = ctx.step.inputs.surveyed_closings(ctx.id);
    if ctx.step.is_tick() && has_closed_more(ctx.clock, writers) {
        for (writer, WriterStatus { sent, .. }) in (0..).zip(writers) {
            ctx.clock.observe(position(Some(writer)), sent.closed_before);
        }
        close_least(ctx, writers.len() as u32, 0);
    }
    Ok(marks.remove_from(rows))
}

fn close_least(ctx: &mut Context<'_, '_>, writers: u32, input: u32) {
    let closed = (0..writers).map(|writer| ctx.clock.time(position(Some(writer))));
    let least = closed.min().unwrap_or(NO_TIME);
    if least > ctx.clock.time(position(None)) {
        ctx.clock.set_time(position(None), least);
        ctx.closed.push(WindowsClosed { input, before: least });
    }
}

/// Whether any of `writers` has closed windows of which the receiver has not heard.
pub(crate) fn has_closed_more(receiver: &Clock, writers: &[WriterStatus]) -> bool {
    (0..).zip(writers).any(|(writer, WriterStatus { sent, .. })| {
        sent.closed_before > receiver.time(position(Some(writer))).max(0)
    })
}

/// The writer that has closed the fewest windows.
pub(crate) fn slowest_writer(receiver: &Clock, writers: u32) -> u32 {
    (0..writers).min_by_key(|&writer| receiver.time(position(Some(writer)))).unwrap_or(0)
}
