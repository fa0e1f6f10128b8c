//! Foreign-key joins, in three steps on two sides of the cluster.
//!
//! A left row *subscribes* at the partition of its foreign key. That partition *answers* with the
//! right row, now and whenever it changes. The left partition *resolves* each answer, unless the
//! left row has changed meanwhile, which a hash of its value reveals.
//!
//! An inner join emits nothing for a row that has no match and had none. But the answer that took
//! its match away may have been discarded as outdated. So such a row is still answered, *quietly*,
//! and that becomes a tombstone if the row has a result.

use sha2::{Digest, Sha256};
use weir_pipeline::topology::{Answer, JoinType, Resolve, StoreId, Subscribe};

use super::shapes::KeyShapes;
use super::{JoinPairs, LEFT, WantedVersion, keys_of_side, look_up};
use crate::batch::{Batch, BatchBuilder, Row};
use crate::column::Column;
use crate::counters::DropReason;
use crate::failure::Interrupt;
use crate::operator::select;
use crate::pack::{Malformed, Pack, Unpack, packed, prefix_end, successor};
use crate::state::AsOf;
use crate::step::{Context, WORK_LIMIT};
use crate::store::KeyRange;
use crate::stored::Stored;

// What a subscription asks of the right side.
const UNSUBSCRIBE: u8 = 0;
const UNSUBSCRIBE_AND_ANSWER: u8 = 1;
const ANSWER_ALWAYS: u8 = 2;
const ANSWER_MISS_QUIETLY: u8 = 3;

/// The byte that follows a quiet answer's two cells.
const QUIET: &[u8] = &[1];

// Tags of keys in the left side's store.
const SUBSCRIBED: u8 = 0;
const HAS_RESULT: u8 = 1;

// Tags of keys in the right side's store.
const SUBSCRIBER: u8 = 0;
/// Tags a right update that has more subscribers to answer.
const UNFINISHED: u8 = 1;

/// Subscriptions, answers and the left side's store all hold two cells.
fn two_cells(first: Option<&[u8]>, second: Option<&[u8]>) -> Vec<u8> {
    packed(|out| [first, second].into_iter().for_each(|cell| out.cell(cell)))
}

fn read_two_cells(bytes: &[u8]) -> Result<[Option<&[u8]>; 2], Malformed> {
    let mut parts = Unpack(bytes);
    Ok([parts.cell()?, parts.cell()?])
}

/// Sends each left row's subscription to the partition of its foreign key. The store holds each
/// left row's hash and foreign key, so neither is ever computed twice.
pub(in crate::operator) fn subscribe(
    ctx: &mut Context<'_, '_>,
    spec: &Subscribe,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let rows = ctx.drop_rows(rows, DropReason::Outdated, Batch::is_outdated);
    // A row whose selector failed is in the left table all the same: it has no foreign key.
    let (foreign_keys, _) = select::keys_of_updates(ctx, &spec.by, &rows, ctx.operator.shape.key)?;
    let store_keys = left_store_keys(SUBSCRIBED, &rows);
    ctx.stores[spec.store].prefetch(store_keys.iter().flatten())?;
    let mut out = BatchBuilder::default();
    for ((row, mut new), store_key) in
        rows.rows().zip(foreign_keys.iter()).zip(store_keys.iter().flatten())
    {
        let key = row.key.unwrap_or_default();
        if let Err(message) =
            ctx.check_size("pair of keys", 2 * (key.len() + new.map_or(0, <[u8]>::len)))
        {
            ctx.fail(row, None, message)?;
            new = None;
        }
        let stored = ctx.stores[spec.store].get(store_key)?.map(|stored| stored.bytes().to_vec());
        if stored.is_none() && row.value.is_none() {
            continue;
        }
        let old = stored
            .as_deref()
            .map(read_two_cells)
            .transpose()?
            .and_then(|[_, foreign_key]| foreign_key);
        let digest = row.value.map(Sha256::digest);
        let hash = digest.as_ref().map(|digest| &digest[..16]);
        let mut send = |foreign_key, request: u8| {
            let value = [&[request], &two_cells(hash, Some(key))[..]].concat();
            out.push(Row { key: foreign_key, value: Some(&value), ..row });
        };
        let has_moved = old.is_some() && old != new;
        match (spec.join_type, new) {
            (JoinType::Inner, None) if has_moved => send(old, UNSUBSCRIBE_AND_ANSWER),
            (JoinType::Inner, _) if !has_moved => send(new, ANSWER_MISS_QUIETLY),
            _ if has_moved => [(old, UNSUBSCRIBE), (new, ANSWER_ALWAYS)]
                .into_iter()
                .for_each(|(key, request)| send(key, request)),
            _ => send(new, ANSWER_ALWAYS),
        }
        let entry = hash.map(|hash| two_cells(Some(hash), new));
        ctx.stores[spec.store].put(
            store_key,
            entry.as_ref().map(|entry| Stored::new(row.timestamp, entry)),
            row.place,
        );
    }
    Ok(out.finish())
}

fn left_store_keys(tag: u8, rows: &Batch) -> Column {
    let mut keys = Column::default();
    for key in rows.keys.iter() {
        keys.push_with(|out| out.extend([tag].iter().chain(key.unwrap_or_default())));
    }
    keys
}

fn tagged(tag: u8, foreign_key: &[u8]) -> Vec<u8> {
    packed(|out| {
        out.push(tag);
        out.terminated(foreign_key);
    })
}

pub(in crate::operator) fn answer(
    ctx: &mut Context<'_, '_>,
    spec: &Answer,
    rows: &Batch,
    sides: &[usize],
) -> Result<Batch, Interrupt> {
    let mut out = BatchBuilder::default();
    if ctx.clock.backlog {
        resume(ctx, spec, &mut out)?;
    }
    let (rights, _) =
        look_up(ctx, spec.right, rows, &keys_of_side(rows, sides, LEFT), WantedVersion::Latest)?;
    // Either side may come first.
    let mut shapes =
        [KeyShapes::of_table(ctx, spec.right), KeyShapes::new(spec.store, &[SUBSCRIBER])];
    for (index, (row, &side)) in rows.rows().zip(sides).enumerate() {
        let is_new = match side {
            LEFT => row.value.is_some_and(|it| it >= &[ANSWER_ALWAYS][..]),
            _ => row.value.is_some(),
        };
        if let Some(key) = row.key.filter(|_| is_new && rights.values.is_null(index)) {
            shapes[side].refuse(ctx, row, key)?;
        }
        if side == LEFT {
            take_subscription(ctx, spec.store, row, rights.row(index), &mut out)?;
        } else if rows.is_outdated(index) {
            ctx.count_drop(DropReason::Outdated, row);
        } else {
            answer_subscribers(ctx, spec.store, row, &[], &mut out)?;
        }
    }
    Ok(out.finish())
}

fn take_subscription(
    ctx: &mut Context<'_, '_>,
    store: StoreId,
    row: Row<'_>,
    right: Row<'_>,
    out: &mut BatchBuilder,
) -> Result<(), Interrupt> {
    let (&request, rest) = row.value.and_then(<[u8]>::split_first).ok_or(Malformed)?;
    let [hash, left_key] = read_two_cells(rest)?;
    let stays = match request {
        UNSUBSCRIBE | UNSUBSCRIBE_AND_ANSWER => false,
        ANSWER_ALWAYS | ANSWER_MISS_QUIETLY => true,
        _ => return Err(Malformed.into()),
    };
    if let Some(foreign_key) = row.key {
        let key = [&tagged(SUBSCRIBER, foreign_key), left_key.unwrap_or_default()].concat();
        ctx.stores[store].put(
            &key,
            hash.filter(|_| stays).map(|hash| Stored::new(row.timestamp, hash)),
            row.place,
        );
    }
    if request != UNSUBSCRIBE {
        let mut answer = two_cells(hash, right.value.filter(|_| stays));
        if request == ANSWER_MISS_QUIETLY && right.value.is_none() {
            answer.extend_from_slice(QUIET);
        }
        out.push(Row {
            key: left_key,
            value: Some(&answer),
            timestamp: row.timestamp.max(right.timestamp),
            ..row
        });
    }
    Ok(())
}

/// Answers a right row's subscribers from `cursor` on. What one step cannot do is left in the
/// store.
fn answer_subscribers(
    ctx: &mut Context<'_, '_>,
    store: StoreId,
    right: Row<'_>,
    cursor: &[u8],
    out: &mut BatchBuilder,
) -> Result<(), Interrupt> {
    let prefix = tagged(SUBSCRIBER, right.key.unwrap_or_default());
    let start = [&prefix, cursor].concat();
    let end = prefix_end(&prefix);
    let room = ((8 << 20) / (1 + right.bytes())).clamp(1, WORK_LIMIT);
    let limit = if out.len() > WORK_LIMIT || out.bytes() > 16 << 20 { 0 } else { room };
    let subscribers = ctx.stores[store].scan(
        KeyRange { start: &start, end: Some(&end), reverse: false },
        limit,
        None,
    )?;
    for entry in subscribers.iter() {
        let (key, hash) = entry?;
        out.push(Row {
            key: Some(&key[prefix.len()..]),
            value: Some(&two_cells(hash.value, right.value)),
            ..right
        });
    }
    if subscribers.more {
        ctx.split()?;
    }
    // A newer update of the same row supersedes one that is unfinished.
    if subscribers.more || ctx.clock.backlog {
        let next =
            subscribers.last_key().map_or(cursor.to_vec(), |last| successor(&last[prefix.len()..]));
        let unfinished = subscribers.more.then_some(Stored::new(right.timestamp, &next));
        ctx.stores[store].put(
            &tagged(UNFINISHED, right.key.unwrap_or_default()),
            unfinished,
            right.place,
        );
        ctx.clock.backlog = true;
    }
    Ok(())
}

/// Goes on with one unfinished update. The stage takes no input meanwhile, so its row is current.
fn resume(
    ctx: &mut Context<'_, '_>,
    spec: &Answer,
    out: &mut BatchBuilder,
) -> Result<(), Interrupt> {
    let unfinished = ctx.stores[spec.store].scan(
        KeyRange { start: &[UNFINISHED], ..KeyRange::default() },
        1,
        None,
    )?;
    let Some((store_key, cursor)) = unfinished.iter().next().transpose()? else {
        ctx.clock.backlog = false;
        return Ok(());
    };
    let key = Unpack(&store_key[1..]).terminated()?;
    let update = Row::timed(Some(&key), None, cursor.timestamp, ctx.after(0));
    let rows: Batch = std::iter::once(update).collect();
    let (right, _) = look_up(ctx, spec.right, &rows, &rows.keys, WantedVersion::Latest)?;
    answer_subscribers(
        ctx,
        spec.store,
        Row { value: right.values.get(0), ..update },
        cursor.bytes(),
        out,
    )
}

pub(in crate::operator) fn resolve(
    ctx: &mut Context<'_, '_>,
    spec: &Resolve,
    rows: Batch,
) -> Result<Batch, Interrupt> {
    let (lefts, failed) = look_up(ctx, spec.left, &rows, &rows.keys, WantedVersion::Latest)?;
    let is_inner = spec.joiner.join_type == JoinType::Inner;
    let [subscribed, results] = [SUBSCRIBED, HAS_RESULT].map(|tag| left_store_keys(tag, &rows));
    let wanted = subscribed.iter().chain(results.iter().filter(|_| is_inner));
    ctx.stores[spec.subscribed].prefetch(wanted.flatten())?;
    let mut pairs = JoinPairs::default();
    for (index, row) in rows.rows().enumerate().filter(|(index, _)| !failed.has(*index)) {
        let mut answer = Unpack(row.value.unwrap_or_default());
        let hash = answer.cell()?;
        let right = answer.cell()?;
        let is_quiet = answer.0 == QUIET;
        let store = &mut ctx.stores[spec.subscribed];
        let as_of = AsOf { place: row.place, lineage: &ctx.step.lineage };
        let current = store.get_as_of(subscribed.get(index).unwrap_or_default(), Some(as_of))?;
        let current = current.map(|stored| read_two_cells(stored.bytes())).transpose()?;
        if hash != current.and_then(|[hash, _]| hash) {
            continue;
        }
        let left = lefts.values.get(index).filter(|_| right.is_some() || !is_inner);
        if is_inner {
            let key = results.get(index).unwrap_or_default();
            let had_result = store.get(key)?.is_some();
            if had_result != left.is_some() {
                store.put(key, left.map(|_| Stored::new(row.timestamp, &[])), row.place);
            } else if is_quiet {
                continue;
            }
        }
        pairs.push(row, left, left.and(right));
    }
    pairs.join(ctx, spec.joiner)
}
