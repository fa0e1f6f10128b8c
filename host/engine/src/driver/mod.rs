//! Runs every task of a pipeline over topics in memory.
//!
//! The result is as if each pushed record were processed to the end and committed before the
//! next.

mod flow;
pub mod parallel;
mod runner;
mod topics;

use std::ops::Range;
use std::sync::Arc;

use runner::TaskRunner;
use topics::Topics;
use weir_pipeline::topology::{Layout, OperatorId, StageId, StoreId, TopicId, TopicRole, Topology};

use crate::changelog::StoreChanges;
use crate::config::TaskConfig;
use crate::counters::Counters;
use crate::failure::{Failure, MAX_FAILURES, TaskError};
use crate::format::codec::{self, Codecs};
use crate::guest::Guest;
use crate::late::LateByNode;
use crate::progress::Progress;
use crate::query::{Entry, Reader};
use crate::record::{Output, Record, Records};
use crate::store::{MemoryStore, Store, StoreError};
use crate::time::END_OF_TIME;

/// The fewest rows that are worth another thread.
const LEAST_SHARED_ROWS: usize = 256;

/// The settings of a [`Driver`].
#[derive(Clone)]
pub struct DriverConfig {
    /// The number of partitions of every user's topic.
    pub partitions: u32,
    /// The most input records in one step and one commit. It changes no result.
    pub batch_rows: usize,
    /// The size limit of a record's key, value and headers together.
    pub max_record_bytes: usize,
    /// The size of each task's cache of committed state.
    pub cache_bytes: usize,
    /// Whether to keep changelogs, so that [`Driver::restart`] rebuilds the stores from them.
    pub keep_changelogs: bool,
    /// The Schema Registry formats. They must never wait for a schema.
    pub codecs: Arc<dyn Codecs>,
}

impl Default for DriverConfig {
    fn default() -> Self {
        Self {
            partitions: 1,
            batch_rows: 1024,
            max_record_bytes: 1_000_000,
            cache_bytes: 32 << 20,
            keep_changelogs: false,
            codecs: codec::plain(),
        }
    }
}

/// A callback that takes each record written to a user's topic, with its topic and partition.
pub type OnOutput<'a> = dyn FnMut(TopicId, u32, Record<'_>) + 'a;

/// Runs a whole pipeline without Kafka, as `TopologyTestDriver` does in Kafka Streams.
pub struct Driver {
    topology: Arc<Topology>,
    layout: Arc<Layout>,
    batch_rows: usize,
    /// One task for each partition, and last the one for global tables.
    runners: Vec<TaskRunner>,
    /// A guest for each thread besides the caller's.
    helpers: Vec<Box<dyn Guest + Send>>,
    /// The stages that read each topic, with their source operators.
    readers: Vec<Vec<(StageId, OperatorId)>>,
    can_batch: bool,
    topics: Topics,
    pushed: Records,
    pushed_topics: Vec<TopicId>,
    /// How many records were pushed before those in `pushed`.
    first_rank: u64,
    /// What the tasks have produced since the last commit.
    outputs: Vec<Output>,
    failures: Vec<Failure>,
    late: LateByNode,
}

impl Driver {
    /// Opens every task with empty stores. Fails if the pipeline cannot run on that many
    /// partitions.
    pub fn new(topology: Arc<Topology>, config: DriverConfig) -> Result<Self, String> {
        let layout =
            Arc::new(topology.layout(|_| config.partitions).map_err(|error| error.to_string())?);
        let global: Arc<dyn Store> = Arc::new(MemoryStore::default());
        let runner = |partition| {
            let DriverConfig { max_record_bytes, cache_bytes, keep_changelogs, .. } = config;
            let topology = topology.clone();
            let layout = layout.clone();
            let task = TaskConfig {
                codecs: config.codecs.clone(),
                topology,
                layout,
                partition,
                coalesce: false,
                max_record_bytes,
                topic_limits: Vec::new(),
                cache_bytes,
                merge_bytes: None,
                merge_pool: Arc::default(),
                placement: None,
                batch_rows: config.batch_rows,
            };
            TaskRunner::new(task, global.clone(), keep_changelogs)
                .map_err(|error| error.to_string())
        };
        let runners =
            (0..layout.tasks()).map(Some).chain([None]).map(runner).collect::<Result<_, _>>()?;
        let mut readers = vec![Vec::new(); topology.topics.len()];
        for (stage, spec) in topology.stages.iter().enumerate() {
            for (operator, topic) in topology.inputs(spec) {
                readers[topic].push((stage, operator));
            }
        }
        Ok(Self {
            can_batch: flow::can_batch(&topology, &readers),
            topology,
            layout,
            batch_rows: config.batch_rows.max(1),
            runners,
            helpers: Vec::new(),
            readers,
            topics: Topics::default(),
            pushed: Records::default(),
            pushed_topics: Vec::new(),
            first_rank: 0,
            outputs: Vec::new(),
            failures: Vec::new(),
            late: LateByNode::new(),
        })
    }

    /// Returns the number of partitions of each topic and stage.
    pub fn layout(&self) -> Arc<Layout> {
        Arc::clone(&self.layout)
    }

    /// Adds imported entries to a task's stores. Call [`Self::resume_from`] after the last.
    pub fn preload(&mut self, task: u32, changes: &StoreChanges) -> Result<(), StoreError> {
        self.runners[task as usize].apply(changes)
    }

    /// Opens each task again, with the record that an import has made for it.
    pub fn resume_from(&mut self, tasks: Vec<Progress>) -> Result<(), StoreError> {
        self.runners.iter_mut().zip(tasks).try_for_each(|(runner, progress)| {
            runner.progress = progress;
            runner.reopen()
        })
    }

    /// Lets one more thread, which calls `guest`, run partitions. It changes no result.
    pub fn add_helper(&mut self, guest: Box<dyn Guest + Send>) {
        self.helpers.push(guest);
    }

    /// Queues a record for the next [`run`](Self::run). Its *rank*, by which a [`Failure`]
    /// names it, is the number of records pushed before it.
    pub fn push(&mut self, topic: TopicId, record: Record<'_>) {
        self.pushed.push(record);
        self.pushed_topics.push(topic);
    }

    /// Fires the wall-clock timers due by `now`, and processes what was pushed. If a record halts
    /// the pipeline, all before it has been committed and delivered, and the rest is dropped.
    pub fn run(
        &mut self,
        guest: &mut dyn Guest,
        now: i64,
        on_output: &mut OnOutput<'_>,
    ) -> Result<(), TaskError> {
        let records = std::mem::take(&mut self.pushed);
        let topics = std::mem::take(&mut self.pushed_topics);
        let first_rank = self.first_rank;
        self.first_rank += records.len() as u64;
        self.tick(None, guest, now, on_output)?;
        let mut next = 0;
        let mut halt = None;
        let mut end = records.len();
        while next < end {
            let rows = next..end.min(next + self.batch_length(&topics[next..]));
            let outcome = self.transaction(on_output, |driver| {
                driver.process(&records, &topics, rows.clone(), first_rank, guest, now)
            });
            match outcome {
                Ok(()) => next = rows.end,
                Err(TaskError::Halted(failure)) => {
                    // Earlier stages have run ahead, so the batch runs again without the record.
                    end = failure
                        .rank
                        .map_or(next, |rank| rank.saturating_sub(first_rank) as usize)
                        .clamp(next, rows.end - 1);
                    halt = Some(TaskError::Halted(failure));
                }
                Err(error) => return Err(error),
            }
        }
        halt.map_or(Ok(()), Err)
    }

    /// Moves stream time to `time` without a record, in every stage.
    pub fn advance(
        &mut self,
        time: i64,
        guest: &mut dyn Guest,
        now: i64,
        on_output: &mut OnOutput<'_>,
    ) -> Result<(), TaskError> {
        self.run(guest, now, on_output)?;
        self.tick(Some(time.clamp(0, END_OF_TIME)), guest, now, on_output)
    }

    /// Closes every window, and releases every row that waits for time to pass. It fires no timers.
    pub fn drain(
        &mut self,
        guest: &mut dyn Guest,
        now: i64,
        on_output: &mut OnOutput<'_>,
    ) -> Result<(), TaskError> {
        self.advance(END_OF_TIME, guest, now, on_output)
    }

    /// Reopens every task from what it has committed, as after a crash.
    pub fn restart(&mut self) -> Result<(), StoreError> {
        self.runners
            .iter_mut()
            .try_for_each(|runner| runner.restore().and_then(|()| runner.reopen()))
    }

    /// Returns every row of a table or processor store, sorted by key and then window.
    pub fn entries(&self, store: StoreId, guest: &mut dyn Guest) -> Result<Vec<Entry>, TaskError> {
        let spec = &self.topology.stores[store];
        let mut entries = Vec::new();
        for runner in &self.runners[self.runners_of(spec.stage)] {
            entries.extend(
                Reader::new(&self.topology, store, runner.stores.holding(spec), &runner.progress)
                    .all(guest)?,
            );
        }
        entries.sort_by(|a, b| (&a.key, a.window).cmp(&(&b.key, b.window)));
        Ok(entries)
    }

    /// Returns each node's committed counts, summed over all tasks and restarts.
    pub fn counters(&self) -> Counters {
        let mut total = Counters::new();
        self.runners.iter().for_each(|runner| runner.add_counters_to(&mut total));
        total
    }

    /// Returns a warning if records' timestamps look like seconds. See
    /// [`crate::Task::time_unit_warning`].
    pub fn time_unit_warning(&self) -> Option<String> {
        self.runners.iter().find_map(|runner| runner.task.time_unit_warning())
    }

    /// Takes the first hundred failures that `on_error` has skipped or dead-lettered since the last
    /// call.
    pub fn take_failures(&mut self) -> Vec<Failure> {
        std::mem::take(&mut self.failures)
    }

    /// Takes each node's late records since the last call.
    pub fn take_late(&mut self) -> LateByNode {
        std::mem::take(&mut self.late)
    }

    fn runners_of(&self, stage: StageId) -> Range<usize> {
        if self.topology.stages[stage].global {
            self.runners.len() - 1..self.runners.len()
        } else {
            0..self.layout.stages[stage] as usize
        }
    }

    fn helpers_for(&self, rows: usize) -> usize {
        self.helpers.len().min(rows / LEAST_SHARED_ROWS)
    }

    /// A global table's update must reach later records only, so it shares no batch with them.
    fn batch_length(&self, topics: &[TopicId]) -> usize {
        let batch = topics.iter().take(self.batch_rows);
        batch.take_while(|&&topic| !self.feeds_global(topic)).count().max(1)
    }

    fn feeds_global(&self, topic: TopicId) -> bool {
        self.readers[topic].iter().any(|&(stage, _)| self.topology.stages[stage].global)
    }

    /// Commits and delivers all that `work` does, or none of it.
    fn transaction(
        &mut self,
        on_output: &mut OnOutput<'_>,
        work: impl FnOnce(&mut Self) -> Result<(), TaskError>,
    ) -> Result<(), TaskError> {
        let offsets = self.topics.next_offsets.clone();
        if let Err(error) = work(self) {
            self.topics.clear();
            self.topics.next_offsets = offsets;
            self.outputs = Vec::new();
            self.runners.iter_mut().try_for_each(TaskRunner::reopen)?;
            return Err(error);
        }
        let rows = self.outputs.iter().map(Output::len).sum();
        let helpers = std::iter::repeat_n(TaskRunner::commit, self.helpers_for(rows));
        let commits =
            parallel::share(self.runners.iter_mut().collect(), TaskRunner::commit, helpers);
        commits.into_iter().collect::<Result<(), _>>()?;
        for runner in &mut self.runners {
            let room = MAX_FAILURES.saturating_sub(self.failures.len());
            self.failures.extend(runner.task.take_failures().into_iter().take(room));
            runner.task.take_late(&mut self.late);
        }
        let outputs = std::mem::take(&mut self.outputs);
        let ranked = outputs.iter().flat_map(|output| output.ranks.iter().zip(output.iter()));
        let mut external: Vec<_> = ranked
            .filter(|(_, (topic, ..))| self.topology.topics[*topic].role == TopicRole::External)
            .collect();
        external.sort_by_key(|(rank, _)| **rank);
        external
            .into_iter()
            .for_each(|(_, (topic, partition, record))| on_output(topic, partition, record));
        Ok(())
    }
}
