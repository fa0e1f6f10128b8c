//! Runs new code over its sources' history, with the erasures that the application has had.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_engine::errand::{Erasure, Errand};
use weir_engine::placement::Doubt;
use weir_engine::store::Store;
use weir_engine::{Commit, Progress, view};
use weir_kafka::{Cluster, Offsets, Partition};
use weir_pipeline::plan::Rebuild;
use weir_pipeline::topology::{Op, Topology};

use crate::deployment_log::intervention::{Controls, Erased, key_digest};
use crate::error::RuntimeError;
use crate::second_run::{Edition, Run, Runs, Scratch};
use crate::sys::{CancelToken, wall_ms};
use crate::topics::reading;

/// The way through the history.
pub struct HistoryRun<'a> {
    pub rebuild: &'a Rebuild,
    pub controls: &'a Controls,
    pub global: &'a Arc<dyn Store>,
    pub scratch: &'a Scratch,
    pub memory: usize,
    pub cluster: &'a dyn Cluster,
    pub cancel: &'a CancelToken,
}

/// A callback that takes how much of the history is done, and how much there is, in offsets.
type OnProgress<'a> = dyn FnMut(u64, u64) -> Result<(), RuntimeError> + 'a;

impl HistoryRun<'_> {
    /// Runs `edition` from empty stores up to `positions`, which are the running tasks'.
    pub fn run(
        &self,
        mut edition: Edition,
        positions: &Offsets,
        on_progress: &mut OnProgress<'_>,
    ) -> Result<Runs, RuntimeError> {
        loop {
            let mut runs = self.open(&edition)?;
            match self.take_history(&mut runs, positions, on_progress) {
                // The keys of old records may lie elsewhere than today's do.
                Err(RuntimeError::HoldTask(Some(Doubt { found: Some((source, _)), .. }))) => {
                    edition = edition.rerouting(source, self.cluster, self.cancel)?;
                }
                outcome => return outcome.map(|()| runs),
            }
        }
    }

    fn open(&self, edition: &Edition) -> Result<Runs, RuntimeError> {
        let topology = &*edition.pipeline.topology;
        let needed = self.rebuild.needed(topology);
        let stages = topology.stage_of_operators();
        // Any of a stage's sources moves the time by which a `ttl` or a timer goes.
        let moves_time = |source: usize| {
            let mut stores =
                topology.stores.iter().filter(|it| it.stage == stages[source] && needed[it.owner]);
            stores.any(|it| {
                it.ttl.is_some() || matches!(topology.operators[it.owner].op, Op::Process(_))
            })
        };
        let mut progress = vec![Progress::default(); edition.layout.tasks() as usize];
        let mut read = BTreeSet::new();
        for (source, topic) in edition.sources().filter(|&(it, _)| needed[it] || moves_time(it)) {
            let is_table = topology
                .mirrors()
                .any(|it| it.source == source && needed[topology.stores[it.store].owner]);
            for partition in edition.partitions(topic) {
                let held = self.cancel.retry(|| self.cluster.watermarks(&partition))?;
                let start = match self.rebuild.since.filter(|_| !is_table) {
                    Some(time) => self
                        .cancel
                        .retry(|| self.cluster.first_offset_since(&partition, time))?
                        .unwrap_or(held.end),
                    None => held.start,
                };
                progress[partition.number as usize].offsets.insert(partition.topic.clone(), start);
                read.insert(partition);
            }
        }
        let tasks = progress.into_iter().map(|progress| Ok((self.scratch.store()?, progress)));
        let tasks = tasks.collect::<Result<_, RuntimeError>>()?;
        let config = edition.task_config(self.memory / 2);
        let mut run =
            Run::open(edition.clone(), config, tasks, Arc::clone(self.global), self.controls)?;
        run.shadow.run_only(&needed);
        Runs::open(vec![run], |partition| read.contains(partition), self.memory / 4, self.cluster)
    }

    fn take_history(
        &self,
        runs: &mut Runs,
        positions: &Offsets,
        on_progress: &mut OnProgress<'_>,
    ) -> Result<(), RuntimeError> {
        let cancel = self.cancel;
        let edition = runs.runs[0].edition.clone();
        let partitions = runs.inputs.partitions();
        let ends = reading::ends(self.cluster, &partitions, cancel)?;
        let last = limits_within(positions, &ends);
        let mut report = |runs: &mut Runs| {
            let (done, total) = runs.inputs.extent(&last);
            on_progress(done, total).map(|()| false)
        };
        let at = |erased: &Erased| -> Offsets {
            let offset = |it: &Partition| {
                erased.positions.get(&edition.topic_digest(&it.topic))?.get(it.number as usize)
            };
            partitions
                .iter()
                .filter_map(|it| Some((it.clone(), last[it].min(*offset(it)?))))
                .collect()
        };
        let erasures = &self.controls.erasures;
        let mut keys = ErasedKeys::new(erasures);
        let topology = &edition.pipeline.topology;
        for (index, erased) in erasures.iter().enumerate() {
            let note = &mut |_, _, commit: &Commit| {
                keys.note(topology, commit);
                Ok(())
            };
            runs.limit(&at(erased), &ends);
            runs.advance(cancel, note, &mut report)?;
            // The erasure had waited for the records in flight, and so must this.
            let next = erasures.get(index + 1).map_or_else(|| last.clone(), at);
            runs.limit(&next, &ends);
            if !runs.drain(cancel, note)? {
                runs.limit(&next, &partitions.iter().map(|it| (it.clone(), 0)).collect());
                runs.drain(cancel, note)?;
            }
            let Run { shadow, guest, .. } = &mut runs.runs[0];
            shadow.run_errand(&keys.errand_for(erased), guest, wall_ms(), &mut |_, _| ())?;
        }
        runs.limit(&last, &ends);
        runs.advance(cancel, &mut |_, _, _| Ok(()), &mut report)
    }
}

/// Returns how far a rebuild may read: as far as the tasks have, or to the end of a topic that they
/// do not read.
pub fn limits_within(positions: &Offsets, ends: &Offsets) -> Offsets {
    ends.iter().map(|(it, &end)| (it.clone(), positions.get(it).copied().unwrap_or(end))).collect()
}

/// Finds the erased keys among those that the history brings, since the log has only their digests.
struct ErasedKeys(BTreeMap<String, Option<(String, Vec<u8>)>>);

impl ErasedKeys {
    fn new(erasures: &[Erased]) -> Self {
        Self(
            erasures
                .iter()
                .flat_map(|it| &it.digests)
                .map(|digest| (digest.clone(), None))
                .collect(),
        )
    }

    fn note(&mut self, topology: &Topology, commit: &Commit) {
        for changes in &commit.stores {
            let format = topology.stores[changes.store].key_format.plain().name();
            let store_keys = changes.keys().iter().flatten();
            for key in store_keys.filter_map(|it| view::key_of_entry(topology, changes.store, it)) {
                if let Some(found) = self.0.get_mut(&key_digest(format, &key)) {
                    *found = Some((format.into(), key));
                }
            }
        }
    }

    fn errand_for(&self, erased: &Erased) -> Errand {
        let keys = erased.digests.iter().filter_map(|digest| self.0[digest].clone()).collect();
        Errand::Erase(Erasure { store: erased.store.clone(), keys })
    }
}
