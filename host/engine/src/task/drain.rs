//! Empties repartition topics before a switch.
//!
//! Where their readers keep to the order of time, stopping each writer where it stands would let
//! the records of the furthest through, and make the rest of the others' late. So all inputs on
//! which those topics depend first run on to one time: the latest turn that any writer has sent.

use weir_pipeline::topology::TopicId;

use super::Task;
use super::inbox::has_reached;
use super::queue::Queue;
use crate::progress::NO_TIME;
use crate::survey::Survey;

/// Which of a queue's records its stage may take.
#[derive(Clone, Copy, Default)]
pub(super) struct Gate {
    kind: Kind,
    /// The queue has come as far as this limit, and takes nothing more unless the limit moves.
    stopped_at: Option<i64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Open,
    Closed,
    /// Open before a limit, once a survey has told it.
    Limited(Option<Limit>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Limit {
    time: i64,
    /// The first round after a record with that turn was known to exist.
    round: u64,
}

impl Gate {
    /// A task may open in the middle of a drain, and must then stay where its commit said.
    pub fn restored(stopped_at: Option<i64>) -> Self {
        Self { kind: Kind::Open, stopped_at }
    }

    pub fn is_closed(self) -> bool {
        self.kind == Kind::Closed
    }

    #[inline]
    pub fn stopped_at(self) -> Option<i64> {
        self.stopped_at.filter(|_| matches!(self.kind, Kind::Limited(_)))
    }

    #[inline]
    pub fn admits(self, turn: i64) -> bool {
        match self.kind {
            Kind::Open => true,
            Kind::Limited(Some(Limit { time, .. })) => turn < time && self.stopped_at < Some(time),
            Kind::Closed | Kind::Limited(None) => false,
        }
    }
}

/// Stops the queue if it has come to its limit. Returns whether that is news.
pub(super) fn stop_at_limit(queue: &mut Queue) -> bool {
    let Kind::Limited(Some(Limit { time, round })) = queue.gate.kind else { return false };
    let stops =
        queue.gate.stopped_at < Some(time) && (time == NO_TIME || has_reached(queue, time, round));
    if stops {
        queue.gate.stopped_at = Some(time);
    }
    stops
}

/// A drain that has topics whose order must be kept.
pub(super) struct OrderedDrain {
    topics: Vec<TopicId>,
    limit: Option<Limit>,
}

impl OrderedDrain {
    /// The round that it needs a survey of.
    pub fn round(&self) -> u64 {
        self.limit.map_or(0, |limit| limit.round)
    }
}

impl Task {
    /// With `Some`, stages empty these topics, take from others only what that needs, and let no
    /// time pass by the clock. What is queued from other topics stays so. A switch ends it.
    pub fn drain(&mut self, topics: Option<&[TopicId]>) {
        let topology = &*self.config.topology;
        let is_ordered =
            |&it: &TopicId| self.config.merge_bytes.is_some() && topology.is_ordered(it);
        let ordered: Vec<_> = topics.into_iter().flatten().copied().filter(is_ordered).collect();
        let awaited = topology.awaited_by(ordered.iter().copied());
        for stage in &mut self.stages {
            stage.is_draining = topics.is_some();
            for queue in &mut stage.queues {
                queue.gate.kind = match topics {
                    Some(topics) if topics.contains(&queue.topic) => Kind::Open,
                    Some(_) if awaited.contains(&queue.topic) => Kind::Limited(None),
                    Some(_) => Kind::Closed,
                    None => Kind::Open,
                };
                queue.gate.stopped_at = queue.gate.stopped_at();
            }
        }
        self.drain = (!ordered.is_empty()).then_some(OrderedDrain { topics: ordered, limit: None });
    }

    /// Raises the drain's limit to the latest turn that the survey has found sent.
    pub(super) fn follow_drain(&mut self, survey: &Survey) {
        let Some(drain) = &mut self.drain else { return };
        let names = drain.topics.iter().map(|&topic| &self.config.topology.topics[topic].name);
        let writers = names.filter_map(|name| survey.topic(name)).flat_map(|it| &it.writers);
        let Some(time) = writers.map(|writer| writer.sent.latest_turn).max() else { return };
        if drain.limit.is_none_or(|limit| limit.time < time) {
            // A survey reads the commits first, so its own ends lie beyond that record.
            drain.limit = Some(Limit { time, round: survey.round });
            for queue in self.stages.iter_mut().flat_map(|stage| &mut stage.queues) {
                if let Kind::Limited(limit) = &mut queue.gate.kind {
                    *limit = drain.limit;
                }
            }
        }
    }

    /// In a drain that keeps order: the time at which all of this task's inputs have stopped.
    pub fn drained_until(&self) -> Option<i64> {
        let time = self.drain.as_ref()?.limit?.time;
        let mut limited = self.queues().filter(|it| matches!(it.gate.kind, Kind::Limited(_)));
        limited.all(|queue| queue.gate.stopped_at >= Some(time)).then_some(time)
    }
}
