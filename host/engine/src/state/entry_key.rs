//! Finds the key that any store's entry belongs to, which decides its task and what erases it.
//!
//! Each operator's file describes its layouts.

use std::borrow::Cow;

use weir_pipeline::topology::{Op, StoreId, StoreKind, Topology};

use super::{table, windows};
use crate::pack::{Malformed, Unpack};

/// In a stream join's store, the tags from here on sort after every time.
const FIRST_JOIN_TAG: u8 = 0x80;

/// Returns the key of the records that made an entry, or for a processor's store the entry's own.
/// It returns `None` for an entry of the whole task, and for a built-in aggregate's sets.
pub(crate) fn key_of_entry<'a>(
    topology: &Topology,
    store: StoreId,
    store_key: &'a [u8],
) -> Result<Option<Cow<'a, [u8]>>, Malformed> {
    let spec = &topology.stores[store];
    let owner = &topology.operators[spec.owner];
    let mut parts = Unpack(match spec.kind {
        StoreKind::Windowed(_) => windows::read_key(store_key)?.1,
        _ => store_key,
    });
    if let StoreKind::Versioned { .. } = spec.kind {
        return Ok(table::read_version_key(store_key)?.map(|(key, _)| key.into()));
    }
    if !topology.is_bookkeeping(store) {
        return Ok(Some(parts.0.into()));
    }
    Ok(Some(match &owner.op {
        Op::Aggregate(aggregate) if aggregate.spill == Some(store) => return Ok(None),
        Op::Aggregate(_) => parts.terminated()?.into(),
        Op::Subscribe(_) => parts.byte().map(|_| parts.0)?.into(),
        Op::Answer(_) => parts.byte().and_then(|_| parts.terminated())?.into(),
        Op::LookupJoin(_) => after_tag_and_time(&mut parts)?.terminated()?.into(),
        Op::StreamJoin(_) => match store_key.first() {
            Some(..FIRST_JOIN_TAG) => parts.ordered().and_then(|_| parts.terminated())?.into(),
            Some(&FIRST_JOIN_TAG) => after_tag_and_time(&mut parts)?.terminated()?.into(),
            _ => return Ok(None),
        },
        Op::Process(_) => after_queue_position(&mut parts)?.terminated()?.into(),
        Op::Throttle { .. } => {
            let identity = after_queue_position(&mut parts)?.0;
            let window = owner.shape.window.map_or(0, |_| 2 * size_of::<i64>());
            identity[..identity.len().checked_sub(window).ok_or(Malformed)?].into()
        }
        _ => parts.0.into(),
    }))
}

fn after_tag_and_time<'p, 'a>(parts: &'p mut Unpack<'a>) -> Result<&'p mut Unpack<'a>, Malformed> {
    parts.byte()?;
    parts.ordered().map(|_| parts)
}

/// Timers and held rows are each listed by name under tag 0, and by time under another.
fn after_queue_position<'p, 'a>(
    parts: &'p mut Unpack<'a>,
) -> Result<&'p mut Unpack<'a>, Malformed> {
    if parts.0.first() == Some(&0) {
        parts.byte().map(|_| parts)
    } else {
        after_tag_and_time(parts)
    }
}
