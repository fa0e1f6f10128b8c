//! Finds the rows of rebuilt tables that differ from the old ones, and writes the errands for them.
//!
//! All rows are compared once while the tasks run, and after that only those that either side writes.
//! An errand counts only if its row is still as it was, so one that a later pass overtakes does nothing.

use std::sync::Arc;

use weir_engine::column::Column;
use weir_engine::errand::fingerprint;
use weir_engine::store::{KeyRange, Store, Write};
use weir_engine::view::{self, Comparison, RowPair, Side, StoreView};
use weir_pipeline::topology::StoreId;
use weir_wasm::WasmGuest;

use super::held::{Due, Held};
use crate::deployment_log::errands::ErrandWriter;
use crate::error::RuntimeError;
use crate::second_run::{Cut, Edition, Run, Snapshot};
use crate::state::checkpoint;

/// A rebuilt table, and the one that it replaces.
pub struct Table {
    pub new: StoreId,
    pub old: Option<StoreId>,
    /// How far each task had closed its windows at the last pass, if there was one. The old come first.
    closed: Option<Vec<i64>>,
    pub held: Held,
}

/// The keys that either side has written since the last pass. They are on disk, as they may be many.
pub struct Touched(pub Arc<dyn Store>);

impl Touched {
    fn space(table: StoreId, task: u32) -> String {
        format!("{table}/{task}")
    }

    pub fn add(&self, table: StoreId, task: u32, keys: &Column) -> Result<(), RuntimeError> {
        let values = keys.iter().map(|_| Some(&[][..])).collect();
        Ok(self.0.write(&[Write::Put {
            space: &Self::space(table, task),
            keys,
            values: &values,
        }])?)
    }
}

/// The application as it runs.
pub struct OldSide<'a> {
    pub edition: &'a Edition,
    pub snapshot: &'a Snapshot,
    pub cut: &'a Cut,
    pub guest: &'a mut WasmGuest,
}

impl Table {
    /// Lists the tables that `new` rebuilds.
    pub fn all(old: &Edition, new: &Edition, scratch: &Arc<dyn Store>) -> Vec<Self> {
        let topology = &new.pipeline.topology;
        let is_rebuilt = |&id: &StoreId| {
            topology.is_table_store(id)
                && new.ledger.rebuilt_in(&topology.stores[id].label) == new.ledger.deployment()
        };
        let table = |id: StoreId| {
            let name = new.ledger.rebuilt_from(&topology.stores[id].label);
            let old = old.pipeline.topology.stores.iter().position(|it| Some(&*it.name) == name);
            Self { new: id, old, closed: None, held: Held::new(id, Arc::clone(scratch)) }
        };
        (0..topology.stores.len()).filter(is_rebuilt).map(table).collect()
    }

    /// Makes one pass.
    pub fn compare(
        &mut self,
        old: &mut OldSide<'_>,
        run: &mut Run,
        touched: &Touched,
        writer: &mut ErrandWriter,
        is_last: bool,
    ) -> Result<(), RuntimeError> {
        let topology = &*old.edition.pipeline.topology;
        let old_views: Vec<_> = self
            .old
            .iter()
            .flat_map(|&id| {
                let tasks = old
                    .snapshot
                    .stores
                    .iter()
                    .zip(&old.cut.tasks)
                    .take(old.edition.layout.stages[topology.stores[id].stage] as usize);
                tasks.map(move |(store, task)| StoreView {
                    topology,
                    id,
                    store: &**store,
                    progress: &task.progress,
                })
            })
            .collect();
        let placed_by = run.candidates(self.new);
        let (new_views, guest) = run.views(self.new);
        let is_placed_alike = old_views.len() == new_views.len()
            && self
                .old
                .and_then(|it| old.edition.candidates(it))
                .zip(placed_by)
                .is_none_or(|(old, new)| old.and(new) == new);
        let mut comparison = Comparison {
            old: Side { views: old_views.clone(), guest: old.guest },
            new: Side { views: new_views.clone(), guest },
            is_placed_alike,
        };
        let views = || old_views.iter().enumerate().chain(new_views.iter().enumerate());
        let is_final = views().any(|(_, view)| view.topology.emits_final(view.id));
        let visit = |held: &mut Held, pair: RowPair<'_>| {
            let Some(task) = task_to_correct(&pair, &old_views, &new_views) else { return };
            let old_view =
                old_views.get(pair.old.map_or(task % old_views.len().max(1), |it| it.task));
            let due = match old_view {
                None => Due::Now,
                Some(view) if is_final && !view.has_passed_on(pair.store_key) => Due::AtTheEnd,
                Some(_) => Due::Soon,
            };
            held.add(pair.store_key, task as u32, fingerprint(pair.new.map(|it| it.stored)), due);
        };
        let held = &mut self.held;
        let before = self.closed.replace(views().map(|(_, view)| view.closed_before()).collect());
        if before.is_none() {
            comparison.all(&mut |pair| visit(held, pair))?;
        }
        // A window that closes is passed on without being written.
        for ((task, view), since) in views().zip(before.iter().flatten()).filter(|_| is_final) {
            let (start, end) =
                (since.to_be_bytes(), view.closed_before().max(*since).to_be_bytes());
            let range = KeyRange { start: &start, end: Some(&end), reverse: false };
            view::for_each_page(view.store, &view.spec().name, range, |page| {
                touched.add(self.new, task as u32, &page.keys)
            })?;
        }
        for task in 0..old_views.len().max(new_views.len()) {
            let space = Touched::space(self.new, task as u32);
            if before.is_some() {
                view::for_each_page(&*touched.0, &space, KeyRange::default(), |page| {
                    held.withdraw(&page.keys)?;
                    Ok::<_, RuntimeError>(
                        comparison.some(task, &page.keys, &mut |pair| visit(held, pair))?,
                    )
                })?;
            }
            checkpoint::clear(&*touched.0, &space)?;
        }
        held.release(&new_views[0].spec().name, is_last, writer)
    }
}

/// Returns the task that must pass on a row or its tombstone, if sinks lack that.
fn task_to_correct(
    pair: &RowPair<'_>,
    old: &[StoreView<'_>],
    new: &[StoreView<'_>],
) -> Option<usize> {
    let was_sent = pair.old.is_some_and(|it| old[it.task].has_passed_on(pair.store_key));
    let task = pair.new.or(pair.old)?.task % new.len();
    // One side may have forgotten a window that the other still has.
    let (_, window) = view::row_of(new[task].spec(), pair.store_key)?;
    let mut sides = old.get(task % old.len().max(1)).into_iter().chain([&new[task]]);
    let is_retained =
        sides.all(|view| window.is_none_or(|window| window.end >= view.retained_from()));
    let is_due = match pair.new {
        Some(_) => new[task].has_passed_on(pair.store_key) && !(was_sent && pair.is_same()),
        None => was_sent,
    };
    (is_retained && is_due).then_some(task)
}
