//! Moves a running task to another deployment. Everything carries over by its stored name, as it
//! would through a commit and a restart, but nothing is read or decoded until it is needed.

use std::collections::BTreeMap;

use weir_pipeline::topology::Topology;

use super::Task;
use super::stage::Stage;
use super::sweep::ExpirySweep;
use crate::config::{Stores, TaskConfig};
use crate::counters::Counts;
use crate::failure::TaskError;
use crate::input::Queue;
use crate::progress::Progress;
use crate::state::Overlay;

/// The caches and queues that a switch had no more use for. Dropping them takes time.
pub struct Leftovers {
    _stores: Vec<(Overlay, ExpirySweep)>,
    _queues: Vec<Queue>,
}

impl Task {
    /// Returns the number of the deployment that the task runs.
    pub fn deployment(&self) -> u64 {
        self.config.topology.deployment
    }

    /// Moves the task to the deployment in `config`. Call right after [`Self::prepare_commit`].
    /// Commits on their way keep the old topology's ids. An input that is new has no position yet.
    /// `stores` serves the spaces that are new or global. The next step needs a guest for the new
    /// topology.
    pub fn switch(&mut self, config: TaskConfig, stores: Stores) -> Result<Leftovers, TaskError> {
        let old = self.config.topology.clone();
        let new = config.topology.clone();
        if self.has_uncommitted() && self.pending_bytes() > 0 {
            return Err(TaskError::Fatal("a task can switch only right after a commit".into()));
        }
        let progress = self.progress();
        progress.require_no_newer_than(&new)?;

        // All that can fail comes first, so that a failure leaves the task as it was.
        let old_ids: BTreeMap<_, _> = (old.stores.iter().enumerate())
            .filter(|(_, spec)| self.config.runs(spec.stage))
            .map(|(id, spec)| (&spec.name, id))
            .collect();
        let mut opened = Vec::new();
        for spec in &new.stores {
            let is_kept = config.runs(spec.stage) && old_ids.contains_key(&spec.name);
            opened.push((!is_kept).then(|| config.open(spec, &stores, &progress)).transpose()?);
        }

        self.state.earlier_counters = self.counters();
        self.state.counts = vec![Counts::default(); new.operators.len()];
        let overlays = &mut self.state.stores;
        let sweeps = &mut self.state.sweeps;
        let mut left: Vec<_> = overlays.drain(..).zip(sweeps.drain(..)).map(Some).collect();
        let place = |(id, opened): (usize, Option<Overlay>)| match opened {
            Some(mut overlay) => {
                // A new store had no part in the commits on their way, but `committed` will be
                // called for each.
                (0..self.commits_in_flight).for_each(|_| drop(overlay.prepare_commit(id, false)));
                Some((overlay, ExpirySweep::default()))
            }
            None => left[old_ids[&new.stores[id].name]].take(),
        };
        (*overlays, *sweeps) = opened.into_iter().enumerate().filter_map(place).unzip();

        let mut queues: Vec<_> = self.stages.drain(..).flat_map(|stage| stage.queues).collect();
        self.stages = Stage::all(&config, &progress);
        for stage in &mut self.stages {
            for queue in &mut stage.queues {
                let is_global = config.partition.is_none();
                let wanted = identity(queue, &new, is_global);
                match queues.iter().position(|queue| identity(queue, &old, is_global) == wanted) {
                    Some(same) => queue.continue_from(queues.swap_remove(same), &config, stage.id),
                    None => {
                        let input = (queue.reader, queue.topic);
                        *queue = Queue::new(&config, stage.id, input, &Progress::default());
                    }
                }
            }
        }
        self.config = config;
        self.drain = None;
        self.erasure = Default::default();
        self.state.stationery = Default::default();
        self.state.has_uncommitted = true;
        Ok(Leftovers { _stores: left.into_iter().flatten().collect(), _queues: queues })
    }
}

/// Returns the names by which a queue is recognized in another deployment. Only global tables can
/// share a topic, and each then has a queue of its own.
fn identity<'a>(
    queue: &Queue,
    topology: &'a Topology,
    is_global: bool,
) -> (&'a str, Option<&'a str>) {
    let table = topology
        .stores
        .iter()
        .find(|store| is_global && topology.stages[store.stage].operators.contains(&queue.reader));
    (&topology.topics[queue.topic].name, table.map(|table| table.name.as_str()))
}
