//! Joins. The host finds the pairs; a joiner makes one value of each.

pub(super) mod foreign_key;
pub(super) mod lookup;
mod shapes;
pub(super) mod stream;
pub(super) mod table;

use weir_pipeline::topology::{Format, Joiner, StoreId, StoreKind};

use crate::batch::{Batch, BatchBuilder, Row};
use crate::call::accumulator;
use crate::column::Column;
use crate::failure::Interrupt;
use crate::format;
use crate::guest::{self, Checked, RowFailure};
use crate::state::{self, AsOf};
use crate::step::{Context, Failed};
use crate::stored::Stored;

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// The rows that a join will emit. A pair with neither side is a tombstone.
#[derive(Default)]
struct JoinPairs {
    /// The rows, with the left side's values.
    rows: BatchBuilder,
    rights: Column,
}

impl JoinPairs {
    fn push(&mut self, row: Row<'_>, left: Option<&[u8]>, right: Option<&[u8]>) {
        self.rows.push(Row { value: left, ..row });
        self.rights.push(right);
    }

    /// Adds the pair of a row that came by `side` and the other side's value.
    fn push_from(&mut self, side: usize, row: Row<'_>, other: Option<&[u8]>) {
        if side == LEFT {
            self.push(row, row.value, other)
        } else {
            self.push(row, other, row.value)
        }
    }

    fn join(self, ctx: &mut Context<'_, '_>, joiner: Joiner) -> Result<Batch, Interrupt> {
        join(ctx, joiner, self.rows.finish(), &self.rights)
    }
}

fn join(
    ctx: &mut Context<'_, '_>,
    joiner: Joiner,
    rows: Batch,
    rights: &Column,
) -> Result<Batch, Interrupt> {
    let has_side = |row: usize| !(rows.values.is_null(row) && rights.is_null(row));
    let joined: Vec<u32> = (0..rows.len() as u32).filter(|&row| has_side(row as usize)).collect();
    let Checked { result, failures } = if joined.len() == rows.len() {
        call_joiner(ctx, joiner, &rows, rights)?
    } else {
        let Checked { result, failures } =
            call_joiner(ctx, joiner, &rows.gather(&joined), &rights.gather(&joined))?;
        let mut values = result.iter();
        Checked {
            result: (0..rows.len()).map(|row| has_side(row).then(|| values.next())??).collect(),
            failures: failures
                .into_iter()
                .map(|failure| RowFailure { row: joined[failure.row as usize], ..failure })
                .collect(),
        }
    };
    let failed = ctx.fail_all(&rows, joiner.function, failures)?;
    Ok(failed.remove_from(Batch { outdated: Vec::new(), ..rows.with_values(result) }))
}

fn call_joiner(
    ctx: &mut Context<'_, '_>,
    joiner: Joiner,
    rows: &Batch,
    rights: &Column,
) -> Result<Checked<Column>, Interrupt> {
    let Some(function) = joiner.function else {
        return Ok(side_by_side(ctx, joiner, &rows.values, rights));
    };
    ctx.caller.call(function, rows, ctx.operator.shape.key, |guest, call, first| {
        let alone = (call.keys.len() < rights.len()).then(|| rights.gather(&[first as u32]));
        let right = alone.as_ref().unwrap_or(rights);
        // An absent left is still a row, so that the joiner can see the key and the time.
        let lefts: Vec<i32> = (0..right.len() as i32).collect();
        let rights: Vec<i32> = lefts
            .iter()
            .map(|&pair| if right.is_null(pair as usize) { -1 } else { pair })
            .collect();
        guest.join(call, guest::Pairs { right, lefts: &lefts, rights: &rights })
    })
}

/// Joins without a function, to `{"left": ..., "right": ...}`.
fn side_by_side(
    ctx: &Context<'_, '_>,
    joiner: Joiner,
    lefts: &Column,
    rights: &Column,
) -> Checked<Column> {
    let mut joined = Checked::<Column>::default();
    let output = format::held(ctx.operator.shape.value);
    let mut json = Vec::new();
    for (row, (left, right)) in lefts.iter().zip(rights.iter()).enumerate() {
        let outcome = joined.result.try_push_with(|out| {
            json.clear();
            for (name, value, side_format) in
                [("{\"left\":", left, joiner.left), (",\"right\":", right, joiner.right)]
            {
                json.extend_from_slice(name.as_bytes());
                match value {
                    Some(value) => format::to_json(format::held(side_format), value, &mut json)?,
                    None => json.extend_from_slice(b"null"),
                }
            }
            json.push(b'}');
            format::convert(Format::Json, output, &json, out)
        });
        joined
            .failures
            .extend(outcome.err().map(|message| RowFailure { row: row as u32, message }));
    }
    joined
}

/// Which version of a table's row a join looks up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WantedVersion {
    Latest,
    /// The version that was current at the row's timestamp, if the table is versioned.
    AtRowTime,
}

/// Looks up `keys` in a table, each as of the moment when its row in `rows` came. The value is null
/// where there was none, and for a null key.
fn look_up(
    ctx: &mut Context<'_, '_>,
    table: StoreId,
    rows: &Batch,
    keys: &Column,
    version: WantedVersion,
) -> Result<(Batch, Failed), Interrupt> {
    let spec = ctx.store_spec(table);
    if !matches!(spec.kind, StoreKind::Versioned { .. }) {
        ctx.stores[table].prefetch(keys.iter().flatten())?;
    }
    let mut found = BatchBuilder::default();
    let mut versions = Vec::with_capacity(rows.len());
    for (row, key) in rows.rows().zip(keys.iter()) {
        let as_of = Some(AsOf { place: row.place, lineage: &ctx.step.lineage });
        let store = &mut ctx.stores[table];
        let older;
        let stored = match (key, spec.kind) {
            (None, _) => None,
            (Some(key), StoreKind::Versioned { history })
                if version == WantedVersion::AtRowTime =>
            {
                older = state::table::version_at(store, history, key, row.timestamp, as_of)?;
                older.as_ref().map(|(value, timestamp)| Stored::new(*timestamp, value))
            }
            (Some(key), _) => {
                let stored = store.get_as_of(&state::table::row_key(spec, key), as_of)?;
                state::table::live(spec, stored, ctx.step.stream_time(row.place.input))
            }
        };
        let (value, timestamp) =
            stored.map_or((None, 0), |stored| (stored.value, stored.timestamp));
        found.push(Row { key, value, timestamp, headers: &[], window: None, place: row.place });
        versions.push(stored.map(|stored| stored.version));
        ctx.bound_output(0, found.bytes())?;
    }
    let presented = ctx.caller.present(table, found.finish(), &versions)?;
    let failed = ctx.fail_all(rows, accumulator::owner(ctx.topology, table), presented.failures)?;
    Ok((presented.result, failed))
}

/// The keys of the rows that came by `side`, and nulls for the rest.
fn keys_of_side(rows: &Batch, sides: &[usize], side: usize) -> Column {
    rows.keys.iter().zip(sides).map(|(key, &own)| key.filter(|_| own == side)).collect()
}
