//! The order in which the driver moves records through stages.
//!
//! Where stages form a chain or a tree, whole batches go through them in turn. Where paths through
//! repartition topics meet again or loop, records go one at a time, earliest first.

use std::ops::Range;
use std::sync::Arc;

use weir_pipeline::topology::{Op, OperatorId, Partitioner, StageId, TopicId, TopicRole, Topology};

use super::runner::TaskRunner;
use super::{Driver, OnOutput, parallel};
use crate::call::Caller;
use crate::column::Column;
use crate::failure::TaskError;
use crate::guest::Guest;
use crate::placement;
use crate::record::{Input, Records};

/// The most records in users' topics that one record may cause. A pipeline that reads what it
/// writes may never come to rest. Its internal topics make no such loop.
const MAX_HOPS: usize = 1_000_000;

impl Driver {
    pub(super) fn tick(
        &mut self,
        advance_to: Option<i64>,
        guest: &mut dyn Guest,
        now: i64,
        on_output: &mut OnOutput<'_>,
    ) -> Result<(), TaskError> {
        self.transaction(on_output, |driver| {
            for stage in 0..driver.topology.stages.len() {
                for runner in driver.runners_of(stage) {
                    driver.run_stage(runner, stage, advance_to, 0, guest, now)?;
                }
                driver.settle_singly(guest, now)?;
            }
            Ok(())
        })
    }

    pub(super) fn process(
        &mut self,
        records: &Records,
        topics: &[TopicId],
        rows: Range<usize>,
        first_rank: u64,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), TaskError> {
        for row in rows {
            let topic = topics[row];
            let record = records.get(row);
            if let Some(partition) = self.partition_of(topic, record.key, guest)? {
                self.topics.write(topic, partition, first_rank + row as u64, record);
            }
            if !self.can_batch || self.feeds_global(topic) {
                self.settle(guest, now)?;
            }
        }
        self.settle(guest, now)
    }

    /// Returns the partition that has a key's state, where Kafka would bring the key too. Returns
    /// `None` if no stage reads the topic.
    fn partition_of(
        &self,
        topic: TopicId,
        key: Option<&[u8]>,
        guest: &mut dyn Guest,
    ) -> Result<Option<u32>, TaskError> {
        let Some(&(_, reader)) = self.readers[topic].last() else { return Ok(None) };
        let group = self.topology.keying[reader].group.map(|it| &self.topology.key_groups[it]);
        let reader = &self.topology.operators[reader];
        let count = self.layout.topics[topic];
        let (Op::Source(source), 2..) = (&reader.op, count) else { return Ok(Some(0)) };
        let mut keys = Arc::new(Column::from_iter([key]));
        let partitioner = match group.map_or(source.partitioner, |group| group.partitioner) {
            // An event does not say which partition its producer chose.
            Partitioner::None => Partitioner::Murmur2,
            partitioner => {
                keys = placement::canonical_or_same(reader.shape.key, &keys);
                partitioner
            }
        };
        let placed = Caller::detached(guest, &self.topology).partitions_of_keys(
            partitioner,
            keys.iter(),
            reader.shape.key,
            count,
            0,
        )?;
        let mut partitions = placed.or_first_failure().map_err(|message| {
            TaskError::Fatal(format!("the partitioner of node `{}` failed: {message}", reader.node))
        })?;
        Ok(partitions.pop())
    }

    fn settle(&mut self, guest: &mut dyn Guest, now: i64) -> Result<(), TaskError> {
        if !self.can_batch {
            return self.settle_singly(guest, now);
        }
        let topology = self.topology.clone();
        for (stage, spec) in topology.stages.iter().enumerate().filter(|(_, spec)| !spec.global) {
            let mut inputs = vec![Vec::new(); self.runners.len()];
            for (_, topic) in topology.inputs(spec) {
                for partition in 0..self.layout.topics[topic] {
                    let (_, input) = self.read(topic, partition, usize::MAX, guest, now)?;
                    inputs[partition as usize].extend(input.map(|input| (topic, input)));
                }
            }
            self.run_stage_everywhere(stage, inputs, guest, now)?;
        }
        // Records that only global tables read are still waiting.
        self.settle_singly(guest, now)
    }

    fn settle_singly(&mut self, guest: &mut dyn Guest, now: i64) -> Result<(), TaskError> {
        let mut hops = 0;
        while hops < MAX_HOPS {
            let Some((topic, partition)) = self.topics.earliest() else { return Ok(()) };
            hops += usize::from(self.topology.topics[topic].role == TopicRole::External);
            let (rank, input) = self.read(topic, partition, 1, guest, now)?;
            if let Some(input) = input {
                self.runners[partition as usize].task.push(topic, input, guest, now)?;
            }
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

    /// Takes a partition's waiting records, and returns the last one's rank. Global tables get
    /// them at once, and for good. They are returned if the partition's task reads them.
    fn read(
        &mut self,
        topic: TopicId,
        partition: u32,
        limit: usize,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(u64, Option<Input>), TaskError> {
        let Some(input) = self.topics.read(topic, partition, limit) else { return Ok((0, None)) };
        let rank = input.ranks.last().copied().unwrap_or(0);
        let global = self.runners.len() - 1;
        let (global_stages, others): (Vec<_>, Vec<_>) = self.readers[topic]
            .iter()
            .map(|&(stage, _)| stage)
            .partition(|&stage| self.topology.stages[stage].global);
        if !global_stages.is_empty() {
            self.runners[global].task.push(topic, input.clone(), guest, now)?;
            global_stages
                .into_iter()
                .try_for_each(|stage| self.run_stage(global, stage, None, rank, guest, now))?;
            self.runners[global].commit()?;
        }
        Ok((rank, (!others.is_empty()).then_some(input)))
    }

    /// Runs every partition of a stage to rest on its inputs, side by side if there are helpers.
    fn run_stage_everywhere(
        &mut self,
        stage: StageId,
        inputs: Vec<Vec<(TopicId, Input)>>,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), TaskError> {
        let rows = inputs.iter().flatten().map(|(_, input)| input.records().len()).sum();
        let runners = self.runners_of(stage);
        let helpers = self.helpers_for(rows);
        let run = |(runner, inputs): (&mut TaskRunner, Vec<_>), guest: &mut dyn Guest| {
            for (topic, input) in inputs {
                runner.task.push(topic, input, guest, now)?;
            }
            runner.task.finish_stage(stage, None, guest, now)
        };
        let helpers = self.helpers[..helpers].iter_mut();
        let outcomes = parallel::share(
            self.runners[runners.clone()].iter_mut().zip(inputs).collect(),
            |work| run(work, guest),
            helpers.map(|guest| move |work| run(work, &mut **guest)),
        );
        outcomes.into_iter().collect::<Result<(), _>>()?;
        runners.for_each(|runner| self.write_outputs(runner, 0));
        Ok(())
    }

    /// Runs a stage to rest, and writes what it produced.
    fn run_stage(
        &mut self,
        runner: usize,
        stage: StageId,
        advance_to: Option<i64>,
        rank: u64,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), TaskError> {
        self.runners[runner].task.finish_stage(stage, advance_to, guest, now)?;
        self.write_outputs(runner, rank);
        Ok(())
    }

    /// Moves a task's outputs to the driver's topics. An output that no input caused takes the rank
    /// of the one before it.
    fn write_outputs(&mut self, runner: usize, mut rank: u64) {
        for mut output in self.runners[runner].task.take_outputs() {
            output.ranks.resize(output.len(), rank);
            for (&own_rank, (topic, partition, record)) in output.ranks.iter().zip(output.iter()) {
                rank = own_rank;
                if !self.readers[topic].is_empty() {
                    self.topics.write(topic, partition, rank, record);
                }
            }
            self.outputs.push(output);
        }
    }
}

/// Whether each stage hears from at most one other, by one repartition topic, and comes after it.
pub(super) fn can_batch(topology: &Topology, readers: &[Vec<(StageId, OperatorId)>]) -> bool {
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
