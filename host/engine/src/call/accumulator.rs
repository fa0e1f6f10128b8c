//! Brings stored accumulators up to date, and turns them into results.

use std::collections::BTreeSet;

use weir_pipeline::topology::{Fold, Format, FunctionId, Op, OperatorId, StoreId, Topology};

use super::{Caller, malformed};
use crate::batch::Batch;
use crate::column::Column;
use crate::failure::Interrupt;
use crate::guest::{Call, Checked, FoldOp, FoldPlan, Folded, Guest, RowFailure, Trap};

/// The function whose accumulators a store holds, if it holds any.
pub(crate) fn owner(topology: &Topology, store: StoreId) -> Option<FunctionId> {
    match &topology.operators[topology.stores[store].owner].op {
        Op::Aggregate(aggregate) => aggregate.folds.iter().find_map(|fold| match fold {
            Fold::Function(function) => Some(*function),
            Fold::Count => None,
        }),
        _ => None,
    }
}

/// The store of the aggregate whose rows an operator passes on at once and unchanged, if any.
pub(crate) fn store_behind(topology: &Topology, operator: OperatorId) -> Option<StoreId> {
    let [input] = topology.operators[operator].inputs[..] else { return None };
    let from = &topology.operators[input.from];
    match &from.op {
        Op::Aggregate(aggregate) if input.port == 0 => Some(aggregate.store),
        Op::Merge | Op::Filter(_) | Op::Materialize(_) if from.shape.table => {
            store_behind(topology, input.from)
        }
        _ => None,
    }
}

impl Caller<'_> {
    /// Converts the values of `rows` from the given state versions to the function's current one.
    /// Returns `None` if they all have that version already.
    pub fn migrate(
        &mut self,
        function: FunctionId,
        rows: impl FnOnce() -> Batch,
        versions: &[Option<u32>],
        key_format: Format,
    ) -> Result<Option<Checked<Column>>, Interrupt> {
        let info = self.info(function);
        let current = info.state_version;
        let can_migrate = info.traits.migrate;
        let others: BTreeSet<u32> =
            versions.iter().flatten().copied().filter(|&version| version != current).collect();
        if others.is_empty() {
            return Ok(None);
        }
        let rows = rows();
        let mut values: Vec<_> =
            rows.values.iter().map(|value| value.map(<[u8]>::to_vec)).collect();
        let mut failures = Vec::new();
        for version in others {
            let old: Vec<u32> = (0..rows.len() as u32)
                .filter(|&row| versions[row as usize] == Some(version))
                .collect();
            let migrated = self.call(function, &rows.gather(&old), key_format, |guest, call, _| {
                if can_migrate {
                    return guest.migrate(call, version);
                }
                Err(Trap::crashed(format!(
                    "the stored state has version {version} and the function has version {current}, but no `migrate`"
                )))
            })?;
            for (&row, value) in old.iter().zip(migrated.result.iter()) {
                values[row as usize] = value.map(<[u8]>::to_vec);
            }
            failures.extend(
                migrated
                    .failures
                    .into_iter()
                    .map(|failure| RowFailure { row: old[failure.row as usize], ..failure }),
            );
        }
        failures.sort_by_key(|failure| failure.row);
        Ok(Some(Checked { result: values.iter().map(Option::as_deref).collect(), failures }))
    }

    /// Passes rows of `store` through `migrate` and `finish`, to give what the table's readers see.
    /// `versions` is `None` where a row is absent.
    pub fn present(
        &mut self,
        store: StoreId,
        mut rows: Batch,
        versions: &[Option<u32>],
    ) -> Result<Checked<Batch>, Interrupt> {
        let mut failures = Vec::new();
        if let Some(function) = owner(self.topology, store) {
            let key_format = self.topology.stores[store].key_format;
            if let Some(migrated) = self.migrate(function, || rows.clone(), versions, key_format)? {
                rows = rows.with_values(migrated.result);
                failures = migrated.failures;
            }
            if self.info(function).traits.finish {
                let finished =
                    self.call(function, &rows, key_format, |guest, call, _| finish(guest, call))?;
                rows = rows.with_values(finished.result);
                failures.extend(finished.failures);
                failures.sort_by_key(|failure| failure.row);
            }
        }
        Ok(Checked { result: rows, failures })
    }

    /// Merges the two accumulators in `rows` with the function's `merge`. The error says why that
    /// cannot be done.
    pub fn merge(
        &mut self,
        function: FunctionId,
        mut rows: Batch,
        versions: &[Option<u32>],
        key_format: Format,
    ) -> Result<Vec<u8>, String> {
        if !self.info(function).traits.merge {
            return Err(format!("`{}` has no `merge`", self.topology.functions[function].label));
        }
        let broken = |interrupt: Interrupt| interrupt.into_error().to_string();
        let migrated = self.migrate(function, || rows.clone(), versions, key_format);
        if let Some(migrated) = migrated.map_err(broken)? {
            rows = rows.with_values(migrated.or_first_failure()?);
        }
        let merged = self.call(function, &rows.slice(0..1), key_format, |guest, call, _| {
            let plan = FoldPlan {
                functions: vec![function; 2],
                ops: vec![FoldOp::Merge as u8, FoldOp::Encode as u8],
                slots: vec![0; 2],
                operands: vec![1, 0],
            };
            let states = fold_slots(guest, call, &rows.values, &plan)?.states;
            if states.len() != 1 {
                return Err(malformed("more or fewer than one state"));
            }
            Ok(Checked { result: states, failures: Vec::new() })
        });
        let merged = merged.map_err(broken)?.or_first_failure()?;
        Ok(merged.get(0).ok_or("`merge` has returned nothing")?.to_vec())
    }
}

fn finish(guest: &mut dyn Guest, call: Call<'_>) -> Result<Checked<Column>, Trap> {
    let slots = call.values.len();
    let results = apply_to_each(guest, call, FoldOp::Finish)?.results;
    if results.len() != slots {
        return Err(malformed("more or fewer results than the plan asked for"));
    }
    Ok(Checked { result: results, failures: Vec::new() })
}

/// Folds with one step, which takes no row, for each of the call's values.
pub(crate) fn apply_to_each(
    guest: &mut dyn Guest,
    call: Call<'_>,
    op: FoldOp,
) -> Result<Folded, Trap> {
    let slots = call.values;
    let plan = FoldPlan {
        functions: vec![call.function; slots.len()],
        ops: vec![op as u8; slots.len()],
        slots: (0..slots.len() as u32).collect(),
        operands: vec![0; slots.len()],
    };
    fold_slots(guest, call, slots, &plan)
}

/// Runs a plan whose steps take no rows.
fn fold_slots(
    guest: &mut dyn Guest,
    call: Call<'_>,
    slots: &Column,
    plan: &FoldPlan,
) -> Result<Folded, Trap> {
    let none = Column::default();
    let call = Call {
        function: call.function,
        keys: &none,
        values: &none,
        timestamps: &[],
        host: call.host,
    };
    let folded = guest.fold(call, slots, plan)?;
    match folded.failure {
        // A failure voids the whole fold, just as a trap does.
        Some(failure) => Err(Trap::crashed(failure.message)),
        None => Ok(folded),
    }
}
