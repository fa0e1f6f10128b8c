//! Decides where a task goes on in each of its inputs, and refuses where that would leave its
//! state wrong.
//!
//! A commit writes the same offset to the group and to the task record. If they differ, someone
//! has moved the group's, which is how Kafka's tools skip or repeat input.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use weir_engine::store::KeyRange;
use weir_kafka::{Offsets, Partition};
use weir_pipeline::config::Guarantee;
use weir_pipeline::topology::{Op, OperatorId, Source, TopicId};

use super::Restore;
use crate::error::RuntimeError;
use crate::state::local::LocalState;
use crate::task_record::TaskRecord;

/// One of a task's inputs, as it is found.
struct FoundInput<'a> {
    reader: OperatorId,
    /// The input's source, or `None` for a topic of weir's own.
    source: Option<&'a Source>,
    partition: Partition,
    held: Range<i64>,
    group: Option<i64>,
}

impl FoundInput<'_> {
    fn holds(&self, offset: i64) -> bool {
        (self.held.start..=self.held.end).contains(&offset)
    }
}

impl Restore<'_> {
    /// Returns the offset at which to go on in each input, by topic. `local` must have been
    /// restored.
    pub(super) fn resume(
        &self,
        inputs: &[(OperatorId, TopicId)],
        group_offsets: &Offsets,
        record: Option<&TaskRecord>,
        local: &LocalState,
    ) -> Result<BTreeMap<String, i64>, RuntimeError> {
        let has_unrecorded_state = record.is_none() && self.has_rows(local)?;
        let mut offsets = BTreeMap::new();
        for &(reader, topic) in inputs {
            let source = match &self.deployment.topology().operators[reader].op {
                Op::Source(source) => Some(source),
                _ => None,
            };
            let partition = self.partition(topic);
            let held = self.watermarks(&partition)?;
            let group = group_offsets.get(&partition).copied();
            let input = FoundInput { reader, source, partition, held, group };
            let recorded =
                record.and_then(|it| Some((it, *it.progress.offsets.get(&input.partition.topic)?)));
            let offset = match (self.returning(&input, record), recorded) {
                (Some(offset), _) => offset,
                (None, Some((record, offset))) => self.go_on(&input, record, offset)?,
                (None, None) if self.is_all_new(topic, record) => input.held.start,
                (None, None) if has_unrecorded_state => self.without_record(&input)?,
                (None, None) => self.begin(&input)?,
            };
            offsets.insert(input.partition.topic, offset);
        }
        Ok(offsets)
    }

    /// Whether a pattern's topic has appeared, or was made again, since the task last committed. Any
    /// offset that the group has is then left over from an earlier topic of that name.
    fn is_all_new(&self, topic: TopicId, record: Option<&TaskRecord>) -> bool {
        let topology = self.deployment.topology();
        let name = &topology.topics[topic].name;
        record.is_some_and(|record| {
            topology.appeared_later(topic)
                || (topology.is_optional(topic) && record.metadata.left.contains_key(name))
        })
    }

    /// Returns where to read `input`, if it is one that a deployment has brought back.
    fn returning(&self, input: &FoundInput<'_>, record: Option<&TaskRecord>) -> Option<i64> {
        let reload_in = input.source.map_or(0, |source| source.reload_in);
        if record.map_or(0, |record| record.progress.deployment) < reload_in {
            return Some(input.held.start);
        }
        let left_at = record?.metadata.left_at(&input.partition.topic, &self.deployment.plan)?;
        Some(left_at.max(input.held.start))
    }

    fn go_on(
        &self,
        input: &FoundInput<'_>,
        record: &TaskRecord,
        recorded: i64,
    ) -> Result<i64, RuntimeError> {
        let FoundInput { partition, held, group, .. } = input;
        // A last commit may have brought back the group's offset in a topic that is gone. But no
        // commit sets it to 0 in a topic of weir's own.
        let moved = group.filter(|&it| it != recorded || (it == 0 && input.source.is_none()));
        let moved = moved.filter(|&it| input.holds(it));
        if record.metadata.was_replaced(&partition.topic, &self.deployment.plan) {
            if input.source.is_none() {
                let loss = format!("{partition} was deleted, with any records that waited in it");
                return moved.ok_or_else(|| self.gap(input, &loss, held.start));
            }
            tracing::warn!("{partition} was deleted and made again, so all that it holds is new");
            return Ok(moved.unwrap_or(held.start));
        }
        let truncated_at = record.metadata.truncated.get(&partition.topic);
        let is_atomic = self.restorer.settings.guarantee == Guarantee::ExactlyOnce;
        let offset = match (moved, truncated_at) {
            (None, Some(&end)) => {
                let loss = format!(
                    "a new leader has dropped the records of {partition} from offset {end} on, after they were processed"
                );
                return Err(self.gap(input, &loss, end));
            }
            (None, None) if input.holds(recorded) => return Ok(recorded),
            (None, None) => return Err(self.out_of_range(input, recorded)),
            (Some(moved), None) if input.holds(recorded) => match input.source {
                // Without transactions, the group's offset follows the record's by a moment.
                _ if !is_atomic => return Ok(moved),
                None => return Ok(recorded),
                Some(_) if moved < recorded && self.feeds_state(input) => {
                    return Err(RuntimeError::BlockTask(format!(
                        "the group's offset in {partition} was moved back from {recorded} to \
                         {moved}, so state would take those records twice. To go on from \
                         {recorded}, {}. To process them again, stop every instance and use \
                         `weir reset --to`",
                        self.how_to_forget(input)
                    )));
                }
                Some(_) => moved,
            },
            (Some(moved), _) => moved,
        };
        tracing::warn!(
            "the group's offset in {partition} was moved from {recorded} to {offset}; going on \
             from there, with the state as it is"
        );
        Ok(offset)
    }

    /// Returns where to begin an input that the task has never read.
    fn begin(&self, input: &FoundInput<'_>) -> Result<i64, RuntimeError> {
        let FoundInput { partition, held, .. } = input;
        let Some(source) = input.source else { return Ok(held.start) };
        let Some(group) = input.group else {
            let is_added = self.deployment.first_counts.was_added(partition);
            return Ok(if source.start_at_latest && !is_added { held.end } else { held.start });
        };
        let was_reset = || self.cancel.retry(|| self.restorer.cluster.was_reset(partition));
        if group == held.start || source.start_at_latest || !self.feeds_state(input) || was_reset()?
        {
            return self.checked(input, group);
        }
        if self.deployment.topology().mirrors().any(|table| table.source == input.reader) {
            tracing::info!("a table needs all of {partition}, so the group's offset is left aside");
            return Ok(held.start);
        }
        Err(RuntimeError::BlockTask(format!(
            "group `{}` has offset {group} in {partition}, but weir has no state for the records \
             before it: another consumer has set it, or the application's topics were deleted. To \
             read them, {}. To build state from there on only, give the source `start: latest`",
            self.restorer.settings.application,
            self.how_to_forget(input)
        )))
    }

    /// Returns where to go on when there is state but no task record. The group's offsets tell,
    /// since they are committed with the state too.
    fn without_record(&self, input: &FoundInput<'_>) -> Result<i64, RuntimeError> {
        match input.group {
            Some(group) => self.checked(input, group),
            None if input.source.is_none() => Ok(input.held.start),
            None => Err(RuntimeError::BlockTask(format!(
                "the task has state, but neither topic `{}` nor group `{}` tells how much of {} \
                 that holds. Stop every instance, and set the group's offsets if you know them, or \
                 else use `weir reset`",
                self.restorer.settings.task_records,
                self.restorer.settings.application,
                input.partition
            ))),
        }
    }

    fn has_rows(&self, local: &LocalState) -> Result<bool, RuntimeError> {
        let mut has_rows = false;
        for (store, _) in self.deployment.changelogs(self.task) {
            let spec = &self.deployment.topology().stores[store];
            local.store(spec).scan(&spec.name, KeyRange::default(), &mut |_, _| {
                has_rows = true;
                ControlFlow::Break(())
            })?;
        }
        Ok(has_rows)
    }

    fn feeds_state(&self, input: &FoundInput<'_>) -> bool {
        self.deployment.topology().feeds_state(input.reader)
    }

    fn checked(&self, input: &FoundInput<'_>, offset: i64) -> Result<i64, RuntimeError> {
        if input.holds(offset) { Ok(offset) } else { Err(self.out_of_range(input, offset)) }
    }

    fn out_of_range(&self, input: &FoundInput<'_>, offset: i64) -> RuntimeError {
        let FoundInput { partition, held: Range { start, end }, .. } = input;
        let loss = format!(
            "offset {offset} is out of range in {partition}, which now runs from {start} to {end}: \
             records were deleted before they were processed, or the topic was truncated"
        );
        self.gap(input, &loss, offset.min(*end).max(*start))
    }

    fn gap(&self, input: &FoundInput<'_>, loss: &str, next: i64) -> RuntimeError {
        let group = &self.restorer.settings.application;
        let Partition { topic, number } = &input.partition;
        RuntimeError::BlockTask(format!(
            "{loss}. To accept the gap and keep the state, stop every instance and run \
             kafka-consumer-groups.sh --group {group} --topic {topic}:{number} --reset-offsets \
             --to-offset {next} --execute"
        ))
    }

    /// Says how to delete the group's offsets in an input. Kafka allows that while instances run,
    /// since the group subscribes to none of them.
    fn how_to_forget(&self, input: &FoundInput<'_>) -> String {
        let group = &self.restorer.settings.application;
        let topic = &input.partition.topic;
        format!("run kafka-consumer-groups.sh --group {group} --topic {topic} --delete-offsets")
    }
}
