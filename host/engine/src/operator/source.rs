//! Lets a user's topic into a stage.

use weir_pipeline::topology::Format;

use super::keys;
use crate::batch::Batch;
use crate::failure::Interrupt;
use crate::input::Special;
use crate::json;
use crate::step::{Context, Failed};

pub(super) fn read(ctx: &mut Context<'_, '_>) -> Result<Batch, Interrupt> {
    let (rows, specials) = ctx.step.rows_of(ctx.id);
    let mut failed = Failed::default();
    for (row, special) in specials {
        if let Special::Fault { function, message } = special {
            ctx.fail(rows.row(row), *function, message.clone())?;
            failed.add(row);
        }
    }
    keys::check_partitions(ctx, failed.remove_from(rows))
}

/// Streams are not parsed until someone needs a field. A table's rows are checked on their way
/// in, or one bad value would fail every record that is ever joined to it.
pub(super) fn check_table_rows(ctx: &mut Context<'_, '_>, rows: Batch) -> Result<Batch, Interrupt> {
    let is_from_topic = ctx.topology.source_before(ctx.operator).is_some();
    if !is_from_topic || ctx.operator.shape.value != Format::Json {
        return Ok(rows);
    }
    let mut failed = Failed::default();
    for (index, row) in rows.rows().enumerate() {
        if let Some(Err(message)) = row.value.map(json::validate) {
            ctx.fail(row, None, message)?;
            failed.add(index);
        }
    }
    Ok(failed.remove_from(rows))
}
