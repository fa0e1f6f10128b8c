//! Drives some runs on the same records from Kafka.

use weir_engine::Commit;
use weir_kafka::{Cluster, Offsets, Partition};

use super::inputs::Inputs;
use super::run::Run;
use crate::error::RuntimeError;
use crate::sys::{CancelToken, wall_ms};
use crate::topics::reading::StallWatch;

/// A callback that takes each commit, with the index of its run and the number of its task.
pub type OnCommit<'a> = dyn FnMut(usize, u32, &Commit) -> Result<(), RuntimeError> + 'a;

/// Runs that take the same input.
pub struct Runs {
    pub runs: Vec<Run>,
    pub inputs: Inputs,
    /// The index of the run whose error has ended [`Self::advance`].
    pub failed: usize,
}

impl Runs {
    /// Opens feeds for those of the runs' sources that are `wanted`.
    pub fn open(
        runs: Vec<Run>,
        wanted: impl Fn(&Partition) -> bool,
        memory: usize,
        cluster: &dyn Cluster,
    ) -> Result<Self, RuntimeError> {
        let mut starts = Offsets::new();
        for (partition, offset) in runs.iter().flat_map(Run::offsets).filter(|it| wanted(&it.0)) {
            starts
                .entry(partition)
                .and_modify(|start| *start = offset.min(*start))
                .or_insert(offset);
        }
        Ok(Self { inputs: Inputs::open(starts, memory, cluster)?, runs, failed: 0 })
    }

    /// See [`Inputs::limit`].
    pub fn limit(&mut self, limits: &Offsets, ends: &Offsets) {
        self.inputs.limit(limits, ends, &mut self.runs);
    }

    /// See [`Inputs::end_here`].
    pub fn end_here(&mut self) {
        self.inputs.end_here(&mut self.runs);
    }

    /// Processes the input up to its limits, as far as the order of time allows, or until `is_enough`.
    pub fn advance(
        &mut self,
        cancel: &CancelToken,
        on_commit: &mut OnCommit<'_>,
        is_enough: &mut dyn FnMut(&mut Self) -> Result<bool, RuntimeError>,
    ) -> Result<(), RuntimeError> {
        let mut waiting = StallWatch::default();
        // The clock stands still while no input comes, or a timer could keep the runs from resting.
        let mut now = wall_ms();
        while !is_enough(self)? {
            cancel.check()?;
            if self.inputs.pump(&mut self.runs)? {
                now = wall_ms();
                waiting = StallWatch::default();
            } else if self.runs.iter().all(|run| run.shadow.is_at_rest()) {
                let Some(partition) = self.inputs.awaited(&self.runs) else { break };
                waiting.park(false, partition, cancel)?;
            } else if self.runs.iter().any(|run| run.shadow.awaits_schema()) {
                cancel.park()?;
            }
            for (index, run) in
                self.runs.iter_mut().enumerate().filter(|(_, run)| !run.shadow.is_at_rest())
            {
                let mut outcome = Ok(());
                let ran = run.shadow.round(&mut run.guest, now, &mut |task, commit| {
                    outcome = std::mem::replace(&mut outcome, Ok(()))
                        .and_then(|()| on_commit(index, task, commit));
                });
                self.failed = index;
                outcome.and_then(|()| ran.or_else(|error| run.survive(error)))?;
            }
        }
        Ok(())
    }

    /// Empties the runs' repartition topics, taking only as much input as the order of time needs for
    /// that. Returns false if the limits leave too little.
    pub fn drain(
        &mut self,
        cancel: &CancelToken,
        on_commit: &mut OnCommit<'_>,
    ) -> Result<bool, RuntimeError> {
        let is_drained = |it: &mut Self| Ok(it.runs.iter().all(|run| run.shadow.is_drained()));
        self.runs.iter_mut().for_each(|run| run.shadow.set_draining(true));
        self.advance(cancel, on_commit, &mut { is_drained })?;
        self.runs.iter_mut().for_each(|run| run.shadow.set_draining(false));
        is_drained(self)
    }
}
