//! The feed of one of a task's inputs.

use std::time::Instant;

use weir_engine::record::Input;
use weir_engine::{Demand, Position};
use weir_kafka::{Feed, KafkaError, Partition};
use weir_pipeline::topology::TopicId;

use super::context::WorkerHandle;
use super::idle::IdleWatch;
use crate::deployment::Deployment;
use crate::survey::Published;
use crate::sys;

/// One partition that a task reads.
pub(super) struct TaskInput {
    pub topic: TopicId,
    pub partition: Partition,
    /// The feed, which is absent only after a seek has failed.
    feed: Option<Box<dyn Feed>>,
    /// What the task was last told.
    told: Position,
    idle: Option<IdleWatch>,
}

impl TaskInput {
    pub fn open(
        topic: TopicId,
        partition: Partition,
        offset: i64,
        deployment: &Deployment,
        worker: &WorkerHandle,
    ) -> Result<Self, KafkaError> {
        let told = Position::default();
        let mut input = Self { topic, partition, feed: None, told, idle: None };
        input.seek(offset, worker)?;
        Ok(input.renamed(topic, deployment))
    }

    /// Returns the same feed, under the id and the settings that it has in `deployment`.
    pub fn renamed(self, topic: TopicId, deployment: &Deployment) -> Self {
        let idle = deployment.pipeline().idle.map(|after| match self.idle {
            Some(watch) if watch.after == after => watch,
            _ => IdleWatch::new(after, sys::now()),
        });
        Self { topic, idle, told: Position::default(), ..self }
    }

    fn seek(&mut self, offset: i64, worker: &WorkerHandle) -> Result<(), KafkaError> {
        // A fetcher reads a partition in one place at a time.
        self.feed = None;
        self.told = Position::default();
        self.feed = Some(worker.fetcher.open(&self.partition, offset, worker.waker.clone())?);
        Ok(())
    }

    pub fn read(
        &mut self,
        demand: Demand,
        worker: &WorkerHandle,
    ) -> Result<Option<Input>, KafkaError> {
        match demand {
            Demand::Nothing => return Ok(None),
            Demand::More => {}
            Demand::From(offset) => {
                tracing::debug!("reading {} again, from offset {offset}", self.partition);
                self.seek(offset, worker)?;
            }
        }
        self.feed.as_mut().map_or(Ok(None), |feed| feed.read())
    }

    /// Returns where the partition ends, if all before that has been read.
    pub fn end(&self) -> Option<i64> {
        self.feed.as_ref().filter(|feed| feed.is_caught_up()).map(|feed| feed.position())
    }

    pub fn truncated_at(&self) -> Option<i64> {
        self.feed.as_ref()?.truncated_at()
    }

    pub fn describe_gap(&self) -> String {
        let offset = self.feed.as_ref().map_or(0, |feed| feed.position());
        format!("{} lacks offset {offset}", self.partition)
    }

    /// Returns the feed's position, if the task has not been told of it yet.
    pub fn new_position(&mut self, survey: Option<&Published>, now: Instant) -> Option<Position> {
        let feed = self.feed.as_ref()?;
        let next_offset = feed.position();
        let caught_up = feed.is_caught_up();
        let Partition { topic, number } = &self.partition;
        let idle = self.idle.as_mut().is_some_and(|watch| {
            let answer = survey.and_then(|it| Some((it.began, it.survey.end(topic, *number)?)));
            watch.is_idle(next_offset, answer, now)
        });
        let position = Position { next_offset: Some(next_offset), caught_up, idle };
        (std::mem::replace(&mut self.told, position) != position).then_some(position)
    }
}
