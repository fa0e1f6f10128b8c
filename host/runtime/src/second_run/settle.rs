//! Brings a snapshot to a point at which no record is between two stages.

use super::cut::Cutter;
use super::run::Run;
use super::runs::{OnCommit, Runs};
use super::scratch::Scratch;
use super::snapshot::Snapshot;
use crate::deployment_log::intervention::Controls;
use crate::error::RuntimeError;
use crate::topics::reading;

/// Reads the whole state, and finishes the records that were in flight at its cut. The run that it
/// returns has the snapshot's stores, and `on_commit` gets what that has produced on the way.
pub fn settle(
    cutter: &mut Cutter<'_>,
    controls: &Controls,
    scratch: &Scratch,
    on_commit: &mut OnCommit<'_>,
) -> Result<Run, RuntimeError> {
    let (edition, cluster, cancel) = (cutter.edition, cutter.cluster, cutter.cancel);
    let memory = edition.pipeline.cache_memory_bytes as usize / 4;
    let mut snapshot = Snapshot::new(cutter, |_| true, scratch, memory)?;
    let cut = snapshot.catch_up(cutter, &|_, _, _| Ok(()))?;
    let mut progress = cut.progress();
    edition.begin_sources(&mut progress, cluster, cancel)?;
    let tasks = snapshot.stores.into_iter().zip(progress).collect();
    let mut run =
        Run::open(edition.clone(), edition.task_config(memory), tasks, scratch.store()?, controls)?;
    run.add_in_flight(&cut, edition);
    if run.shadow.is_drained() {
        return Ok(run);
    }
    run.load_global_tables(cluster, cancel)?;
    let mut runs = Runs::open(vec![run], |_| true, memory / 2, cluster)?;
    let ends = reading::ends(cluster, &runs.inputs.partitions(), cancel)?;
    runs.limit(&ends, &ends);
    let stuck = |why: &dyn std::fmt::Display| {
        RuntimeError::Fatal(format!(
            "records wait between two stages, and cannot be finished: {why}. Let the application get past that first"
        ))
    };
    match runs.drain(cancel, on_commit) {
        Ok(true) => Ok(runs.runs.remove(0)),
        Ok(false) => Err(stuck(&"they wait for input that does not come")),
        Err(error @ (RuntimeError::HaltTask(_) | RuntimeError::HoldTask(_))) => Err(stuck(&error)),
        Err(error) => Err(error),
    }
}
