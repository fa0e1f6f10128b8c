//! Runs every task of a pipeline in one thread, over topics in memory.
//!
//! The result is as if each pushed record were processed to the end and committed before the
//! next. Where stages form a chain or a tree, whole batches go through them in turn. Where paths
//! through repartition topics meet again or loop, records go one at a time, earliest first.

mod member;
mod topics;

use std::ops::Range;
use std::sync::Arc;

use member::Member;
use topics::Topics;
use weir_pipeline::topology::{
    Layout, Op, OperatorId, StageId, StoreId, TopicId, TopicRole, Topology,
};

use crate::batch::Row;
use crate::call::Caller;
use crate::counters::Counters;
use crate::failure::{Failure, Interrupt, TaskError};
use crate::guest::Guest;
use crate::lineage::Place;
use crate::progress::END_OF_TIME;
use crate::query::{Entry, Reader};
use crate::record::{Output, Record, Records};
use crate::store::{MemoryStore, Store, StoreError};
use crate::task::TaskConfig;

/// A pipeline that reads what it writes may never come to rest.
const MAX_HOPS: usize = 1_000_000;

#[derive(Clone, Debug)]
pub struct DriverConfig {
    /// Of every user's topic.
    pub partitions: u32,
    pub batch_rows: usize,
    pub max_record_bytes: usize,
    /// For each task.
    pub cache_bytes: usize,
    /// Makes [`Driver::restart`] rebuild the stores from their changelogs.
    pub keep_changelogs: bool,
}

impl Default for DriverConfig {
    fn default() -> Self {
        Self {
            partitions: 1,
            batch_rows: 1024,
            max_record_bytes: 1_000_000,
            cache_bytes: 32 << 20,
            keep_changelogs: false,
        }
    }
}

/// Takes each record written to a user's topic, with its partition.
pub type OnOutput<'a> = dyn FnMut(TopicId, u32, Record<'_>) + 'a;

pub struct Driver {
    topology: Arc<Topology>,
    layout: Arc<Layout>,
    batch_rows: usize,
    /// By partition, and last the one for global tables.
    members: Vec<Member>,
    /// By topic: the stages that read it, and their source operators.
    readers: Vec<Vec<(StageId, OperatorId)>>,
    can_batch: bool,
    topics: Topics,
    pushed: Records,
    pushed_topics: Vec<TopicId>,
    /// How many records were pushed before those.
    first_rank: u64,
    /// Since the last commit.
    outputs: Vec<Output>,
    failures: Vec<Failure>,
}

impl Driver {
    /// Fails if the pipeline cannot run on that many partitions.
    pub fn new(topology: Arc<Topology>, config: DriverConfig) -> Result<Self, String> {
        let layout =
            Arc::new(topology.layout(|_| config.partitions).map_err(|error| error.to_string())?);
        let global: Arc<dyn Store> = Arc::new(MemoryStore::default());
        let member = |partition| {
            let DriverConfig { max_record_bytes, cache_bytes, keep_changelogs, .. } = config;
            let (topology, layout) = (topology.clone(), layout.clone());
            let task = TaskConfig {
                topology,
                layout,
                partition,
                coalesce: false,
                max_record_bytes,
                cache_bytes,
                batch_rows: config.batch_rows,
            };
            Member::new(task, global.clone(), keep_changelogs).map_err(|error| error.to_string())
        };
        let members =
            (0..layout.tasks()).map(Some).chain([None]).map(member).collect::<Result<_, _>>()?;
        let mut readers = vec![Vec::new(); topology.topics.len()];
        for (stage, spec) in topology.stages.iter().enumerate() {
            for &operator in &spec.operators {
                topology.operators[operator]
                    .op
                    .topic_read()
                    .into_iter()
                    .for_each(|topic| readers[topic].push((stage, operator)));
            }
        }
        Ok(Self {
            can_batch: can_batch(&topology, &readers),
            topology,
            layout,
            batch_rows: config.batch_rows.max(1),
            members,
            readers,
            topics: Topics::default(),
            pushed: Records::default(),
            pushed_topics: Vec::new(),
            first_rank: 0,
            outputs: Vec::new(),
            failures: Vec::new(),
        })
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
        let (records, topics) =
            (std::mem::take(&mut self.pushed), std::mem::take(&mut self.pushed_topics));
        let first_rank = self.first_rank;
        self.first_rank += records.len() as u64;
        self.tick(None, guest, now, on_output)?;
        let (mut next, mut halt) = (0, None);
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
                        .map_or(next, |rank| (rank - first_rank) as usize)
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
        self.members
            .iter_mut()
            .try_for_each(|member| member.restore().and_then(|()| member.reopen()))
    }

    /// All of a table or processor store, by key and then window.
    pub fn entries(&self, store: StoreId, guest: &mut dyn Guest) -> Result<Vec<Entry>, TaskError> {
        let (spec, mut entries) = (&self.topology.stores[store], Vec::new());
        for member in &self.members[self.members_of(spec.stage)] {
            entries.extend(
                Reader::new(&self.topology, store, member.stores.holding(spec), &member.progress)
                    .all(guest)?,
            );
        }
        entries.sort_by(|a, b| (&a.key, a.window).cmp(&(&b.key, b.window)));
        Ok(entries)
    }

    pub fn counters(&self) -> Counters {
        let mut total = Counters::new();
        self.members.iter().for_each(|member| member.add_counters_to(&mut total));
        total
    }

    /// Some of the failures that `on_error` has skipped or dead-lettered since the last call.
    pub fn take_failures(&mut self) -> Vec<Failure> {
        std::mem::take(&mut self.failures)
    }

    fn members_of(&self, stage: StageId) -> Range<usize> {
        if self.topology.stages[stage].global {
            self.members.len() - 1..self.members.len()
        } else {
            0..self.layout.stages[stage] as usize
        }
    }

    /// A global table's update must reach later records only, so it shares no batch with them.
    fn batch_length(&self, topics: &[TopicId]) -> usize {
        let is_global = |topic: &&TopicId| {
            self.readers[**topic].iter().any(|&(stage, _)| self.topology.stages[stage].global)
        };
        topics.iter().take(self.batch_rows).take_while(|topic| !is_global(topic)).count().max(1)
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
            (self.topics.next_offsets, self.outputs) = (offsets, Vec::new());
            self.members.iter_mut().try_for_each(Member::reopen)?;
            return Err(error);
        }
        for member in &mut self.members {
            member.commit()?;
            let room = 100usize.saturating_sub(self.failures.len());
            self.failures.extend(member.task.take_failures().into_iter().take(room));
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

    fn tick(
        &mut self,
        advance_to: Option<i64>,
        guest: &mut dyn Guest,
        now: i64,
        on_output: &mut OnOutput<'_>,
    ) -> Result<(), TaskError> {
        self.transaction(on_output, |driver| {
            for stage in 0..driver.topology.stages.len() {
                for member in driver.members_of(stage) {
                    driver.run_stage(member, stage, advance_to, 0, guest, now)?;
                }
                driver.settle_singly(guest, now)?;
            }
            Ok(())
        })
    }

    fn process(
        &mut self,
        records: &Records,
        topics: &[TopicId],
        rows: Range<usize>,
        first_rank: u64,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), TaskError> {
        for row in rows {
            let (topic, record) = (topics[row], records.get(row));
            if let Some(partition) = self.partition_of(topic, record.key, guest)? {
                self.topics.write(topic, partition, first_rank + row as u64, record);
            }
            if !self.can_batch
                || self.readers[topic].iter().any(|&(stage, _)| self.topology.stages[stage].global)
            {
                self.settle(guest, now)?;
            }
        }
        self.settle(guest, now)
    }

    /// Where the topic's producers would put a key; `None` if no one reads the topic.
    fn partition_of(
        &self,
        topic: TopicId,
        key: Option<&[u8]>,
        guest: &mut dyn Guest,
    ) -> Result<Option<u32>, TaskError> {
        let Some(&(_, reader)) = self.readers[topic].last() else { return Ok(None) };
        let (reader, count) = (&self.topology.operators[reader], self.layout.topics[topic]);
        let (Op::Source(source), 2..) = (&reader.op, count) else { return Ok(Some(0)) };
        let rows = std::iter::once(Row::timed(key, None, 0, Place::default())).collect();
        let mut placed = Caller::detached(guest, &self.topology)
            .partitions(source.partitioner, &rows, reader.shape.key, count, 0)
            .map_err(Interrupt::into_error)?;
        match placed.failures.pop() {
            Some(failure) => Err(TaskError::Fatal(format!(
                "the partitioner of node `{}` failed: {}",
                reader.node, failure.message
            ))),
            None => Ok(placed.result.pop()),
        }
    }

    fn settle(&mut self, guest: &mut dyn Guest, now: i64) -> Result<(), TaskError> {
        if !self.can_batch {
            return self.settle_singly(guest, now);
        }
        let topology = self.topology.clone();
        for (stage, spec) in topology.stages.iter().enumerate().filter(|(_, spec)| !spec.global) {
            for topic in spec
                .operators
                .iter()
                .filter_map(|&operator| topology.operators[operator].op.topic_read())
            {
                for partition in 0..self.layout.topics[topic] {
                    self.feed(topic, partition, usize::MAX, guest, now)?;
                }
            }
            for member in self.members_of(stage) {
                self.run_stage(member, stage, None, 0, guest, now)?;
            }
        }
        // What only global tables read.
        self.settle_singly(guest, now)
    }

    fn settle_singly(&mut self, guest: &mut dyn Guest, now: i64) -> Result<(), TaskError> {
        for _ in 0..MAX_HOPS {
            let Some((topic, partition)) = self.topics.earliest() else { return Ok(()) };
            let rank = self.feed(topic, partition, 1, guest, now)?;
            for (stage, _) in self.readers[topic]
                .clone()
                .into_iter()
                .filter(|&(stage, _)| !self.topology.stages[stage].global)
                .collect::<Vec<_>>()
            {
                self.run_stage(partition as usize, stage, None, rank, guest, now)?;
            }
        }
        Err(TaskError::Fatal(format!(
            "one record caused over {MAX_HOPS} more: does the pipeline feed itself without end?"
        )))
    }

    /// Hands a partition's waiting records to its readers, and returns the last one's rank.
    /// Global tables take them at once, and for good.
    fn feed(
        &mut self,
        topic: TopicId,
        partition: u32,
        limit: usize,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<u64, TaskError> {
        let Some(input) = self.topics.read(topic, partition, limit) else { return Ok(0) };
        let (rank, global) = (input.ranks.last().copied().unwrap_or(0), self.members.len() - 1);
        let (global_stages, others): (Vec<_>, Vec<_>) = self.readers[topic]
            .iter()
            .map(|&(stage, _)| stage)
            .partition(|&stage| self.topology.stages[stage].global);
        if !global_stages.is_empty() {
            self.members[global].task.push(topic, input.clone(), guest, now)?;
            global_stages
                .into_iter()
                .try_for_each(|stage| self.run_stage(global, stage, None, rank, guest, now))?;
            self.members[global].commit()?;
        }
        if !others.is_empty() {
            self.members[partition as usize].task.push(topic, input, guest, now)?;
        }
        Ok(rank)
    }

    /// Runs a stage to rest, and writes what it produced. What no input caused takes the rank before it.
    fn run_stage(
        &mut self,
        member: usize,
        stage: StageId,
        advance_to: Option<i64>,
        mut rank: u64,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), TaskError> {
        let task = &mut self.members[member].task;
        task.finish_stage(stage, advance_to, guest, now)?;
        for mut output in task.take_outputs() {
            output.ranks.resize(output.len(), rank);
            for (&own_rank, (topic, partition, record)) in output.ranks.iter().zip(output.iter()) {
                rank = own_rank;
                if !self.readers[topic].is_empty() {
                    self.topics.write(topic, partition, rank, record);
                }
            }
            self.outputs.push(output);
        }
        Ok(())
    }
}

/// Whether each stage hears from at most one other, by one repartition topic, and comes after it.
fn can_batch(topology: &Topology, readers: &[Vec<(StageId, OperatorId)>]) -> bool {
    let mut is_fed = vec![false; topology.stages.len()];
    topology.stages.iter().enumerate().all(|(writer, spec)| {
        let mut written = spec
            .operators
            .iter()
            .flat_map(|&operator| topology.operators[operator].topics_written());
        written.all(|topic| {
            readers[topic].iter().all(|&(reader, _)| {
                topology.topics[topic].role != TopicRole::External
                    && reader > writer
                    && !std::mem::replace(&mut is_fed[reader], true)
            })
        })
    })
}
