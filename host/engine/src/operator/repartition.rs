//! The two ends of a repartition topic. Rows cross it in an [`envelope`], among marks by which
//! each writing task tells all readers how far its time has come.

use weir_pipeline::topology::{Send, TopicId, Topology};

use super::sink;
use crate::batch::Batch;
use crate::column::Column;
use crate::envelope::{self, Mark, MarkKind, Source};
use crate::failure::Interrupt;
use crate::pack::packed;
use crate::progress::{Clock, END_OF_TIME, NO_TIME};
use crate::record::Record;
use crate::step::{Closed, Context, Failed};
use crate::task::{Note, Produced};

/// The one position in a sender's clock. Any time there means yes.
const ANNOUNCED_LOADED: usize = 0;

pub(super) fn send(ctx: &mut Context<'_, '_>, send: &Send, rows: Batch) -> Result<(), Interrupt> {
    let rows = if send.drop_null_keys { ctx.drop_null_keys(rows) } else { rows };
    if !rows.is_empty() {
        let (partitions, failed) =
            sink::place(ctx, send.partitioner, send.topic, &rows, ctx.operator.shape.key)?;
        let hashes = envelope::topic_hashes(ctx.topology);
        let mut values =
            Column::with_capacity(rows.len(), rows.values.data().len() + 16 * rows.len());
        for row in rows.rows() {
            let source = ctx.step.origin(row.place).map(|origin| Source {
                topic_hash: hashes[origin.topic],
                partition: origin.partition,
                offset: origin.offset,
            });
            values.push_with(|out| envelope::write_row(out, ctx.topology.deployment, row, source));
        }
        sink::produce(ctx, send.topic, rows.with_values(values), partitions, failed, false)?;
    }
    if send.announce_closed {
        // Where no one replays a given order, the step's last word is enough.
        let skipped =
            if ctx.step.inputs.rank(0).is_some() { 0 } else { ctx.closed.len().saturating_sub(1) };
        for Closed { input, before } in ctx.closed.split_off(skipped) {
            announce(ctx, send.topic, MarkKind::Closed, before, input);
        }
    }
    if let Some(time) =
        ctx.step.advance_to.filter(|&time| send.announce_idle && time != END_OF_TIME)
    {
        announce(ctx, send.topic, MarkKind::Idle, time, 0);
    }
    if send.announce_loaded
        && !has_announced_loaded(ctx.clock)
        && ctx.step.is_tick()
        && ctx.step.inputs.is_at_end(ctx.operator.inputs[0].from)
    {
        ctx.clock.set_time(ANNOUNCED_LOADED, 0);
        announce(ctx, send.topic, MarkKind::Loaded, 0, 0);
    }
    Ok(())
}

fn announce(ctx: &mut Context<'_, '_>, topic: TopicId, kind: MarkKind, time: i64, input: u32) {
    let config = ctx.step.config;
    let mark = Mark {
        kind,
        writer: config.partition.unwrap_or(0),
        writers: config.layout.stages[ctx.step.stage],
        time: time.max(0),
    };
    let value = packed(|out| envelope::write_mark(out, ctx.topology.deployment, mark));
    let mut produced = Produced::new(topic);
    for partition in 0..config.layout.topics[topic] {
        produced.push(
            Record { key: None, value: Some(&value), headers: &[], timestamp: 0 },
            partition,
            ctx.after(input),
        );
    }
    ctx.step.produced.push(produced);
}

/// A receiver's clock holds the least time of each kind, and then each writer's three.
fn position(kind: MarkKind, writer: Option<u32>) -> usize {
    3 * writer.map_or(0, |writer| writer as usize + 1) + kind as usize
}

pub(super) fn receive(ctx: &mut Context<'_, '_>) -> Result<Batch, Interrupt> {
    let (rows, notes) = ctx.step.inputs.for_reader(ctx.id);
    let mut marks = Failed::default();
    for (row, note) in notes {
        marks.add(row);
        let Mark { kind, writer, writers, time } = match note {
            Note::Mark(mark) => *mark,
            Note::Fault { function, message } => {
                ctx.fail(rows.row(row), *function, message.clone())?;
                continue;
            }
        };
        ctx.clock.observe(position(kind, Some(writer)), time);
        let least = (0..writers)
            .map(|writer| ctx.clock.time(position(kind, Some(writer))))
            .min()
            .unwrap_or(NO_TIME);
        if least > ctx.clock.time(position(kind, None)) {
            ctx.clock.set_time(position(kind, None), least);
            if kind == MarkKind::Closed {
                ctx.closed.push(Closed { input: rows.places[row].input, before: least });
            }
        }
    }
    Ok(marks.remove_from(rows))
}

pub(crate) fn has_announced_loaded(sender: &Clock) -> bool {
    sender.time(ANNOUNCED_LOADED) != NO_TIME
}

/// From every writer.
pub(crate) fn has_heard_loaded(receiver: &Clock) -> bool {
    receiver.time(position(MarkKind::Loaded, None)) != NO_TIME
}

/// How far all of a topic's writers have followed the clock; `None` if they do not say.
pub(crate) fn idle_until(topology: &Topology, topic: TopicId, receiver: &Clock) -> Option<i64> {
    let (_, send) = topology.sender(topic)?;
    send.announce_idle.then(|| receiver.time(position(MarkKind::Idle, None)))
}

/// The writer that has closed the fewest windows.
pub(crate) fn slowest_writer(receiver: &Clock, writers: u32) -> u32 {
    let closed = |&writer: &u32| receiver.time(position(MarkKind::Closed, Some(writer)));
    (0..writers).min_by_key(closed).unwrap_or(0)
}
