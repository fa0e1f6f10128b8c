//! Compares the stores of two runs.

use std::collections::BTreeMap;

use weir_engine::view::{self, Comparison, Side};
use weir_pipeline::topology::{StoreId, Topology};

use super::report::{Bounds, Differences, Example, shown};
use crate::error::RuntimeError;
use crate::second_run::Run;

fn shown_stores(topology: &Topology) -> Vec<StoreId> {
    let stores = 0..topology.stores.len();
    stores
        .filter(|&it| topology.stores[it].changelog.is_some() && !topology.is_bookkeeping(it))
        .collect()
}

/// Returns how each store differs, under the candidate's label if it has one.
pub fn compare(
    current: &mut Run,
    candidate: &mut Run,
    examples: usize,
) -> Result<BTreeMap<String, Differences>, RuntimeError> {
    let [old, new] = [&*current, &*candidate].map(|run| run.edition.pipeline.topology.clone());
    let mut left = shown_stores(&old);
    let mut pairs = Vec::new();
    for store in shown_stores(&new) {
        let spec = &new.stores[store];
        // A store that was renamed has kept its stored name.
        let same = left.iter().position(|&it| old.stores[it].name == spec.name);
        let same = same.or_else(|| left.iter().position(|&it| old.stores[it].label == spec.label));
        pairs.push((same.map(|index| left.remove(index)), Some(store)));
    }
    pairs.extend(left.into_iter().map(|store| (Some(store), None)));
    let mut all = BTreeMap::<String, Differences>::new();
    for (before, after) in pairs {
        let specs = [before.map(|it| &old.stores[it]), after.map(|it| &new.stores[it])];
        let Some(spec) = specs[1].or(specs[0]) else { continue };
        let found = all.entry(spec.label.clone()).or_default();
        let examples = if specs.iter().flatten().any(|it| it.is_secret) { 0 } else { examples };
        let layouts =
            specs.map(|it| it.map(|it| (std::mem::discriminant(&it.kind), it.key_format)));
        let parts = if layouts[0] == layouts[1] {
            vec![(before, after)]
        } else {
            vec![(before, None), (None, after)]
        };
        for (before, after) in parts {
            let placements = [
                before.and_then(|it| current.candidates(it)),
                after.and_then(|it| candidate.candidates(it)),
            ];
            let (old, new) = (side(current, before), side(candidate, after));
            let is_placed_alike =
                old.views.len() == new.views.len() && placements[0] == placements[1];
            Comparison { old, new, is_placed_alike }.all(&mut |pair| {
                if pair.is_same() {
                    return found.same += 1;
                }
                found.add((pair.old.is_some(), pair.new.is_some()), examples, || {
                    let spec = specs[usize::from(pair.old.is_none())].unwrap_or(spec);
                    let (key, window) = view::row_of(spec, pair.store_key).unwrap_or_default();
                    let [before, after] = [(pair.old, specs[0]), (pair.new, specs[1])]
                        .map(|(row, spec)| Some(shown(spec?.value_format, Some(row?.result))));
                    let window = window.map(|it| Bounds { start: it.start, end: it.end });
                    Example {
                        window,
                        ..Example::new(shown(spec.key_format, Some(key)), before, after)
                    }
                });
            })?;
        }
    }
    Ok(all)
}

fn side(run: &mut Run, store: Option<StoreId>) -> Side<'_> {
    match store {
        Some(store) => {
            let (views, guest) = run.views(store);
            Side { views, guest }
        }
        None => Side { views: Vec::new(), guest: &mut run.guest },
    }
}
