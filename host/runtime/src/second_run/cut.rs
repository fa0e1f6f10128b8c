//! Finds one commit of each task such that none has taken a record that another has not sent.
//!
//! Each task's latest commit nearly always is such a one. Every record of a repartition topic names
//! its writer's commit, so reading those topics proves it, and finds the records still in flight.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use weir_engine::Progress;
use weir_engine::record::{Record, Records};
use weir_engine::transit::{Commits, Transit};
use weir_kafka::{Cluster, Fetcher, Partition};
use weir_pipeline::topology::TopicId;

use super::edition::Edition;
use crate::deployment_log::intervention::Controls;
use crate::error::RuntimeError;
use crate::sys::{self, CancelToken};
use crate::task_record::TaskRecord;
use crate::task_record::reader::TaskRecords;
use crate::topics::reading;

/// For how long it tries again while the tasks stand between two states.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(50);

/// The application's position at one moment.
pub struct Cut {
    /// Each task's commit. One that has made none has an empty record.
    pub tasks: Vec<TaskRecord>,
    /// The records that were sent and not taken, by topic and partition.
    pub in_flight: Vec<(TopicId, u32, Records)>,
}

impl Cut {
    pub fn progress(&self) -> Vec<Progress> {
        self.tasks.iter().map(|task| task.progress.clone()).collect()
    }
}

/// Takes cuts of one deployment.
pub struct Cutter<'a> {
    pub edition: &'a Edition,
    controls: Controls,
    records: TaskRecords,
    fetcher: Arc<dyn Fetcher>,
    pub cluster: &'a dyn Cluster,
    pub cancel: &'a CancelToken,
    /// Whether the records in flight are wanted. If not, the commits are only each task's latest.
    pub is_exact: bool,
}

impl<'a> Cutter<'a> {
    /// No cut is taken before the tasks have done the errands in `controls`.
    pub fn open(
        edition: &'a Edition,
        controls: Controls,
        cluster: &'a dyn Cluster,
        cancel: &'a CancelToken,
    ) -> Result<Self, RuntimeError> {
        let application = &edition.pipeline.application;
        let tasks = edition.layout.tasks();
        if edition.topics.get(&edition.task_records()).is_none_or(|it| it.partitions < tasks) {
            return Err(RuntimeError::Fatal(format!(
                "no instance has run all tasks of `{application}` yet; start one first"
            )));
        }
        let records = TaskRecords::open(application, tasks, cluster, cancel)?;
        let fetcher = cluster.fetcher(reading::QUEUE_BYTES)?;
        Ok(Self { edition, controls, records, fetcher, cluster, cancel, is_exact: true })
    }

    pub fn take(&mut self) -> Result<Cut, RuntimeError> {
        let deadline = sys::now() + PATIENCE;
        loop {
            match self.attempt() {
                Err(RuntimeError::Retry(_)) if sys::now() < deadline => self.cancel.sleep(PAUSE)?,
                outcome => return outcome,
            }
        }
    }

    fn latest(&mut self) -> Result<Vec<TaskRecord>, RuntimeError> {
        self.records.catch_up(self.cluster, self.cancel)?;
        Ok(self.records.last().map(|record| record.cloned().unwrap_or_default()).collect())
    }

    fn attempt(&mut self) -> Result<Cut, RuntimeError> {
        // What these had taken was sent by commits that the next reading includes.
        let earlier = if self.is_exact { self.latest()? } else { Vec::new() };
        let tasks = self.latest()?;
        for (number, TaskRecord { progress, metadata, .. }) in (0..).zip(&tasks) {
            if progress.deployment > self.edition.ledger.deployment() {
                return Err(RuntimeError::Fatal(
                    "another deployment has come meanwhile; try again".into(),
                ));
            }
            if self.controls.errands_for(number, metadata.errands).is_some() {
                return Err(RuntimeError::Retry(format!(
                    "task {number} has yet to finish an erasure, a replay or a rebuild; let an instance run until it has"
                )));
            }
        }
        let mut cut = Cut { tasks, in_flight: Vec::new() };
        if self.is_exact {
            cut.in_flight = self.in_flight(&earlier, &cut.progress())?;
        }
        Ok(cut)
    }

    fn in_flight(
        &self,
        earlier: &[TaskRecord],
        tasks: &[Progress],
    ) -> Result<Vec<(TopicId, u32, Records)>, RuntimeError> {
        let pipeline = &self.edition.pipeline;
        let topology = &*pipeline.topology;
        let commits = Commits::new(topology, tasks);
        let mut room = pipeline.cache_memory_bytes as usize / 2;
        let mut all = Vec::new();
        for topic in (0..topology.topics.len()).filter(|&topic| topology.sender(topic).is_some()) {
            let name = &topology.topics[topic].name;
            // A deployment that no instance has run yet has no topics.
            let found = self.cancel.retry(|| self.cluster.describe(&[name]))?;
            let partitions: Vec<_> = self
                .edition
                .partitions(topic)
                .take(found.get(name).map_or(0, |it| it.partitions as usize))
                .collect();
            for (partition, end) in reading::ends(self.cluster, &partitions, self.cancel)? {
                let task = partition.number;
                let start = earlier[task as usize].progress.offsets.get(name).copied().unwrap_or(0);
                let mut records = Records::default();
                let take = |offset, record: Record<'_>| {
                    let rows = commits.transits(topic, task, offset, record).ok_or_else(|| {
                        RuntimeError::Fatal(format!(
                            "weir did not write offset {offset} of {partition}"
                        ))
                    })?;
                    if rows.iter().any(|it| it.0 == Transit::Inconsistent) {
                        let why = "the tasks commit too fast for a consistent cut";
                        return Err(RuntimeError::Retry(why.into()));
                    }
                    for (_, row) in rows.into_iter().filter(|it| it.0 == Transit::InFlight) {
                        room = room
                            .checked_sub(row.bytes() + 64)
                            .ok_or_else(|| too_much(&partition))?;
                        records.push(row);
                    }
                    Ok(ControlFlow::Continue(()))
                };
                reading::read_with_offsets(
                    &*self.fetcher,
                    &partition,
                    start..end,
                    self.cancel,
                    take,
                )?;
                all.push((topic, task, records));
            }
        }
        Ok(all)
    }
}

fn too_much(partition: &Partition) -> RuntimeError {
    RuntimeError::Fatal(format!(
        "more than half of `cache_memory` waits in {partition} and the other repartition topics; \
         raise it, or let the application catch up"
    ))
}
