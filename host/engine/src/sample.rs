//! Samples a table's keys, to try a new partitioner on.

use std::ops::ControlFlow;

use weir_pipeline::topology::{StoreKind, StoreSpec};

use crate::state::{table, windows};
use crate::store::{KeyRange, Store, StoreError};

/// Returns up to `count` distinct keys, from both ends of the store. Returns none if any partition
/// may hold a key.
pub fn sample_keys(
    spec: &StoreSpec,
    store: &dyn Store,
    count: usize,
) -> Result<Vec<Vec<u8>>, StoreError> {
    let mut store_keys = Vec::new();
    for (reverse, share) in [(false, count - count / 2), (true, count)] {
        let range = KeyRange { start: &[], end: table::rows_end(spec), reverse };
        store.scan(&spec.name, range, &mut |key, _| {
            if spec.partitioner.is_none() || store_keys.len() == share {
                return ControlFlow::Break(());
            }
            store_keys.push(key.to_vec());
            ControlFlow::Continue(())
        })?;
    }
    let mut keys = Vec::new();
    for store_key in &store_keys {
        keys.push(match spec.kind {
            StoreKind::Windowed(_) => windows::read_key(store_key)?.1.to_vec(),
            _ => table::key_of_row(spec, store_key).to_vec(),
        });
    }
    keys.sort();
    keys.dedup();
    Ok(keys)
}
