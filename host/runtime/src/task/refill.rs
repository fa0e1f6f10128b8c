//! Writes a store's rows to its changelog again, after that has lost records.
//!
//! The task processes nothing meanwhile. Each commit takes some rows, and the last also records
//! the changelog's new floor, so a refill that is cut short begins again.

use std::ops::ControlFlow;

use weir_engine::changelog::StoreChanges;
use weir_engine::column::Column;
use weir_engine::placement::stored;
use weir_engine::store::KeyRange;
use weir_pipeline::topology::StoreId;

use super::ActiveTask;
use crate::error::RuntimeError;

/// Small enough for any transaction timeout.
const COMMIT_BYTES: usize = 1 << 20;

/// The changelogs that a task still has to write again.
#[derive(Default)]
pub(super) struct Refills {
    /// The stores to refill, of which the last is under way.
    stores: Vec<Refill>,
    /// Rows that wait for the next commit.
    pub ready: Option<StoreChanges>,
}

/// How far one store's refill has come.
struct Refill {
    store: StoreId,
    /// Every row will be written at or after this offset.
    floor: i64,
    next_key: Vec<u8>,
}

impl Refills {
    pub fn add(&mut self, store: StoreId, floor: i64) {
        self.stores.push(Refill { store, floor, next_key: Vec::new() });
    }

    pub fn are_done(&self) -> bool {
        self.stores.is_empty() && self.ready.is_none()
    }
}

impl ActiveTask {
    pub(super) fn refill(&mut self) -> Result<(), RuntimeError> {
        let Refills { stores, ready: ready @ None } = &mut self.refills else { return Ok(()) };
        let Some(Refill { store, floor, next_key }) = stores.pop() else { return Ok(()) };
        let spec = &self.deployment.topology().stores[store];
        let mut keys = Column::default();
        let mut values = Column::default();
        let mut rest = None;
        let range = KeyRange { start: &next_key, ..KeyRange::default() };
        self.local.store(spec).scan(&spec.name, range, &mut |key, value| {
            if keys.bytes() + values.bytes() >= COMMIT_BYTES {
                rest = Some(key.to_vec());
                return ControlFlow::Break(());
            }
            keys.push(Some(key));
            values.push(Some(value));
            ControlFlow::Continue(())
        })?;
        *ready = Some(stored::changes(store, keys, values));
        match (rest, &spec.changelog) {
            (Some(next_key), _) => stores.push(Refill { store, floor, next_key }),
            (None, changelog) => changelog.iter().for_each(|it| self.metadata.set_floor(it, floor)),
        }
        Ok(())
    }
}
