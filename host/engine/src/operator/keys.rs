//! Sees to it that each key meets its state: in the right partition, and in one spelling.

use std::borrow::Cow;
use std::sync::Arc;

use weir_pipeline::topology::{Candidates, Format, KeyGroupId, Op, Partitioner, Send, TopicId};

use super::sink;
use crate::batch::Batch;
use crate::column::Column;
use crate::failure::{Interrupt, TaskError};
use crate::format;
use crate::placement::{self, Doubt};
use crate::step::{Context, Failed};

/// Returns the operator's key group and its candidates. The task holds `rows` until those are
/// known.
fn candidates(
    ctx: &Context<'_, '_>,
    rows: &Batch,
) -> Result<Option<(KeyGroupId, Candidates)>, Interrupt> {
    let Some(group) = ctx.topology.keying[ctx.id].group.filter(|_| !rows.is_empty()) else {
        return Ok(None);
    };
    let candidates = match &ctx.step.config.placement {
        None => Candidates::of(ctx.topology.key_groups[group].partitioner),
        Some(placement) => placement.get(group).ok_or(TaskError::Held(None))?,
    };
    Ok(Some((group, candidates)))
}

/// Ends the step just before the record that `row` was made of.
fn hold(rows: &Batch, row: usize, doubt: Doubt) -> Interrupt {
    match rows.places[row].input {
        0 => TaskError::Held(Some(doubt)).into(),
        before => Interrupt::Shorten(before as usize),
    }
}

/// Returns `rows` with their keys spelled as state has them, to work out their partitions.
fn as_stored<'r>(ctx: &Context<'_, '_>, rows: &'r Batch) -> Cow<'r, Batch> {
    let keys = placement::canonical_or_same(ctx.operator.shape.key, &rows.keys);
    if Arc::ptr_eq(&keys, &rows.keys) {
        return Cow::Borrowed(rows);
    }
    Cow::Owned(Batch { keys, ..rows.clone() })
}

/// Each row's partition by each of `partitioners`, and the rows that a function has failed on.
fn partitions_by(
    ctx: &mut Context<'_, '_>,
    partitioners: &[Partitioner],
    topic: TopicId,
    rows: &Batch,
) -> Result<(Vec<Vec<u32>>, Failed), Interrupt> {
    let mut all = Vec::new();
    let mut failed = Failed::default();
    for &partitioner in partitioners {
        let partitions;
        // A function is never one of several.
        (partitions, failed) =
            sink::choose_partitions(ctx, partitioner, topic, rows, ctx.operator.shape.key)?;
        all.push(partitions);
    }
    Ok((all, failed))
}

/// Lets a source's rows pass only if every candidate puts their keys in this partition.
pub(super) fn check_partitions(ctx: &mut Context<'_, '_>, rows: Batch) -> Result<Batch, Interrupt> {
    let config = ctx.step.config;
    let known = candidates(ctx, &rows)?;
    let (Some((group, candidates)), Some(own), Some(topic), Some(_)) =
        (known, config.partition, ctx.operator.op.topic_read(), &config.placement)
    else {
        return Ok(rows);
    };
    if candidates.is_empty() || config.layout.topics[topic] == 1 {
        return Ok(rows);
    }
    let partitioners: Vec<_> = ctx.topology.key_groups[group].partitioners(candidates).collect();
    let (partitions, failed) = partitions_by(ctx, &partitioners, topic, &as_stored(ctx, &rows))?;
    let first_astray = |of_rows: &Vec<u32>| of_rows.iter().position(|&it| it != own);
    let Some(row) = partitions.iter().filter_map(first_astray).min() else {
        return Ok(failed.remove_from(rows));
    };
    let fitting = partitioners.iter().zip(&partitions).filter(|(_, of_rows)| of_rows[row] == own);
    let fits = fitting.fold(Candidates::NONE, |fits, (&it, _)| fits.or(Candidates::of(it)));
    Err(hold(&rows, row, Doubt { group, found: Some((topic, fits)) }))
}

/// Returns where a repartition puts each row, and which rows its partitioner has failed on.
pub(super) fn choose_partitions(
    ctx: &mut Context<'_, '_>,
    send: &Send,
    rows: &Batch,
) -> Result<(Vec<u32>, Failed), Interrupt> {
    let known = candidates(ctx, rows)?;
    let is_unplaced = known.is_some_and(|(_, candidates)| candidates.is_empty());
    let respelled = ctx.topology.keying[ctx.id].needs_canonical && !is_unplaced;
    let rows = &*if respelled { as_stored(ctx, rows) } else { Cow::Borrowed(rows) };
    let Some((group, candidates)) = known.filter(|_| !is_unplaced) else {
        return sink::choose_partitions(
            ctx,
            send.partitioner,
            send.topic,
            rows,
            ctx.operator.shape.key,
        );
    };
    let partitioners: Vec<_> = ctx.topology.key_groups[group].partitioners(candidates).collect();
    let (mut all, failed) = partitions_by(ctx, &partitioners, send.topic, rows)?;
    let first = all.pop().ok_or_else(|| hold(rows, 0, Doubt { group, found: None }))?;
    let differs = |other: &Vec<u32>| other.iter().zip(&first).position(|(a, b)| a != b);
    match all.iter().filter_map(differs).min() {
        Some(row) => Err(hold(rows, row, Doubt { group, found: None })),
        None => Ok((first, failed)),
    }
}

/// Gives JSON keys their one spelling, where the operator is about to go by them.
pub(super) fn make_canonical(
    ctx: &mut Context<'_, '_>,
    inputs: &mut [Batch],
) -> Result<(), Interrupt> {
    if !ctx.topology.keying[ctx.id].needs_canonical || matches!(ctx.operator.op, Op::Send(_)) {
        return Ok(());
    }
    for rows in inputs {
        // Keys that stay in the partitions that their producers chose also keep their producers'
        // spelling.
        if candidates(ctx, rows)?.is_some_and(|(_, candidates)| candidates.is_empty()) {
            continue;
        }
        let mut keys = Column::default();
        let mut failed = Failed::default();
        for (index, row) in rows.rows().enumerate() {
            let write = |out: &mut _| {
                row.key.map_or(Ok(false), |key| format::key_from_json(Format::Json, key, out))
            };
            if let Err(cause) = keys.try_push_with(write) {
                ctx.fail(row, None, format!("the key cannot be read: {cause}"))?;
                failed.add(index);
            }
        }
        *rows = failed.remove_from(std::mem::take(rows).with_keys(keys));
    }
    Ok(())
}
