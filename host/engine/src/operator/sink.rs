//! Writes rows to a user's topics.

use std::sync::Arc;

use weir_pipeline::topology::{Destination, Format, Partitioner, Sink, TopicId, WindowKind};

use super::stateless::converted;
use super::{encoders, select};
use crate::batch::{Batch, BatchBuilder, Row};
use crate::column::Column;
use crate::failure::Interrupt;
use crate::record::Records;
use crate::step::{Context, Failed, Produced};
use crate::{format, headers};

pub(super) fn write(ctx: &mut Context<'_, '_>, sink: &Sink, rows: Batch) -> Result<(), Interrupt> {
    if rows.is_empty() {
        return Ok(());
    }
    let (selector, allowed) = match &sink.destination {
        &Destination::Topic(topic) => return write_to(ctx, sink, topic, rows),
        Destination::Selected { selector, allow } => (selector, allow),
    };
    let rows = select::selectable(ctx, selector, rows);
    let (names, failed) = select::keys(ctx, selector, &rows, Format::String)?;
    let mut by_topic = vec![Vec::new(); allowed.len()];
    for (row, name) in names.iter().enumerate().filter(|(row, _)| !failed.has(*row)) {
        match allowed
            .iter()
            .position(|&topic| Some(ctx.topology.topics[topic].name.as_bytes()) == name)
        {
            Some(topic) => by_topic[topic].push(row as u32),
            None => {
                let name = crate::text::excerpt(name.unwrap_or(b"null"));
                ctx.fail(
                    rows.row(row),
                    None,
                    format!("the topic `{name}` is not in the node's `allow` list"),
                )?;
            }
        }
    }
    allowed
        .iter()
        .zip(by_topic)
        .try_for_each(|(&topic, chosen)| write_to(ctx, sink, topic, rows.gather(&chosen)))
}

fn write_to(
    ctx: &mut Context<'_, '_>,
    sink: &Sink,
    topic: TopicId,
    rows: Batch,
) -> Result<(), Interrupt> {
    let rows = in_wire_formats(ctx, sink, rows)?;
    let (mut rows, json_keys) = encoders::encode(ctx, topic, rows)?;
    // A hash goes by the topic's bytes, as in any producer. A function reads JSON.
    let shown = json_keys.filter(|_| matches!(sink.partitioner, Partitioner::Function(_)));
    let shown = shown.map(|keys| Batch { keys, ..rows.clone() });
    let (partitions, failed) = choose_partitions(
        ctx,
        sink.partitioner,
        topic,
        shown.as_ref().unwrap_or(&rows),
        sink.key_format,
    )?;
    if sink.window_key {
        let keys = keys_with_windows(ctx, &rows);
        rows = rows.with_keys(keys);
    }
    let may_coalesce = ctx.step.config.coalesce && ctx.operator.shape.coalesce;
    produce(ctx, topic, rows, partitions, failed, may_coalesce)
}

/// Returns each row's partition, and which rows the partitioner failed on.
pub(super) fn choose_partitions(
    ctx: &mut Context<'_, '_>,
    partitioner: Partitioner,
    topic: TopicId,
    rows: &Batch,
    key_format: Format,
) -> Result<(Vec<u32>, Failed), Interrupt> {
    let config = ctx.step.config;
    let placed = ctx.caller.partitions(
        partitioner,
        rows,
        key_format,
        config.layout.topics[topic],
        config.partition.unwrap_or(0),
    )?;
    let function =
        if let Partitioner::Function(function) = partitioner { Some(function) } else { None };
    Ok((placed.result, ctx.fail_all(rows, function, placed.failures)?))
}

/// Adds rows, which are already in the topic's format, to the step's output. It leaves out the
/// `failed`, and applies `on_error` to those that the topic would refuse.
pub(super) fn produce(
    ctx: &mut Context<'_, '_>,
    topic: TopicId,
    rows: Batch,
    mut partitions: Vec<u32>,
    mut failed: Failed,
    may_coalesce: bool,
) -> Result<(), Interrupt> {
    let limits = ctx.step.config.limits_of(topic);
    let name = &ctx.topology.topics[topic].name;
    for (index, row) in rows.rows().enumerate() {
        let refusal = limits.refusal(row.key.is_some(), row.timestamp, ctx.step.now);
        let accepted = refusal.map_or(Ok(()), |why| Err(format!("topic `{name}` {why}")));
        if let Err(message) = accepted.and_then(|()| ctx.check_size("record", row.bytes()))
            && !failed.has(index)
        {
            ctx.fail(row, None, message)?;
            failed.add(index);
        }
    }
    failed.remove_among(&mut partitions);
    let Batch { keys, values, headers, timestamps, windows, places, .. } = failed.remove_from(rows);
    let headers = headers.map_or_else(|| Column::nulls(timestamps.len()), Arc::unwrap_or_clone);
    let records = Records {
        keys: Arc::unwrap_or_clone(keys),
        values: Arc::unwrap_or_clone(values),
        headers,
        timestamps,
    };
    let coalesce = may_coalesce.then_some((ctx.id, windows));
    ctx.step.produced.push(Produced { topic, records, partitions, places, coalesce });
    Ok(())
}

/// Converts rows to the sink's formats. A registry format is still JSON after this.
fn in_wire_formats(
    ctx: &mut Context<'_, '_>,
    sink: &Sink,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let key_format = ctx.operator.shape.key.plain();
    let value_format = format::held(ctx.operator.shape.value);
    if (key_format, value_format) == (sink.key_format.plain(), sink.value_format.plain())
        && rows.windows.is_empty()
    {
        return Ok(rows);
    }
    let mut out = BatchBuilder::default();
    let mut key = Vec::new();
    let mut value = Vec::new();
    let mut headers = Vec::new();
    for row in rows.rows() {
        let key = row
            .key
            .map_or(Ok(None), |bytes| converted(key_format, sink.key_format, bytes, &mut key));
        let value = row.value.map_or(Ok(None), |bytes| {
            converted(value_format, sink.value_format, bytes, &mut value)
        });
        match (key, value) {
            (Ok(key), Ok(value)) => {
                out.push(Row { key, value, headers: with_window(row, &mut headers), ..row })
            }
            (Err(cause), _) => {
                ctx.fail(row, None, format!("the key cannot be written: {cause}"))?
            }
            (_, Err(cause)) => {
                ctx.fail(row, None, format!("the value cannot be written: {cause}"))?
            }
        }
    }
    Ok(out.finish())
}

fn with_window<'a>(row: Row<'a>, cell: &'a mut Vec<u8>) -> &'a [u8] {
    let Some(window) = row.window else { return row.headers };
    let bounds = [
        (headers::WINDOW_START.as_bytes(), window.start),
        (headers::WINDOW_END.as_bytes(), window.end),
    ];
    cell.clear();
    for (name, value) in
        headers::iter(row.headers).filter(|(name, _)| bounds.iter().all(|(own, _)| own != name))
    {
        headers::append(cell, name, value);
    }
    for (name, time) in bounds {
        headers::append(cell, name, Some(itoa::Buffer::new().format(time).as_bytes()));
    }
    cell
}

/// Appends each row's window to its key, as Kafka Streams' windowed serializers do.
fn keys_with_windows(ctx: &Context<'_, '_>, rows: &Batch) -> Column {
    let is_session = ctx
        .operator
        .shape
        .window
        .is_some_and(|origin| matches!(origin.windowing.kind, WindowKind::Session { .. }));
    let mut keys = Column::default();
    for row in rows.rows() {
        match row.key.zip(row.window) {
            Some((key, window)) => keys.push_with(|out| {
                out.extend_from_slice(key);
                out.extend(is_session.then_some(window.end.to_be_bytes()).iter().flatten());
                out.extend(window.start.to_be_bytes());
            }),
            None => keys.push(row.key),
        }
    }
    keys
}
