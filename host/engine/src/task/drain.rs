//! Empties repartition topics before a switch.
//!
//! Where their readers keep to the order of time, stopping each writer where it stands would let
//! the records of the furthest through, and make the rest of the others' late. So all inputs on
//! which those topics depend first run on to one time: the latest turn that any writer has sent.

use weir_pipeline::topology::TopicId;

use super::Task;
use crate::input::{GateState, Limit};
use crate::survey::{Survey, sets_drain_time};

/// A drain that has topics whose order must be kept.
pub(super) struct OrderedDrain {
    topics: Vec<TopicId>,
    limit: Option<Limit>,
}

impl OrderedDrain {
    /// Returns the round of which the drain needs a survey.
    pub fn round(&self) -> u64 {
        self.limit.map_or(0, |limit| limit.round)
    }
}

impl Task {
    /// Starts a drain of `topics`, or ends it for `None`. Stages then empty these topics, take from
    /// others only what that needs, and let no time pass by the clock. What is queued from other
    /// topics stays so. A switch also ends it. A source among `topics` is not emptied, but all of its
    /// partitions come to one time.
    pub fn drain(&mut self, topics: Option<&[TopicId]>) {
        let topology = &*self.config.topology;
        let is_ordered =
            |&it: &TopicId| self.config.merge_bytes.is_some() && sets_drain_time(topology, it);
        let ordered: Vec<_> = topics.into_iter().flatten().copied().filter(is_ordered).collect();
        let awaited = topology.awaited_by(ordered.iter().copied());
        for stage in &mut self.stages {
            stage.is_draining = topics.is_some();
            for queue in &mut stage.queues {
                queue.gate.state = match topics {
                    Some(topics) if topics.contains(&queue.topic) && !queue.rules.is_source => {
                        GateState::Open
                    }
                    Some(_) if awaited.contains(&queue.topic) => GateState::Limited(None),
                    Some(_) => GateState::Closed,
                    None => GateState::Open,
                };
                queue.gate.stopped_at = queue.gate.stopped_at();
            }
        }
        self.drain = (!ordered.is_empty()).then_some(OrderedDrain { topics: ordered, limit: None });
    }

    /// Raises the drain's limit to the latest turn that the survey has found sent.
    pub(super) fn follow_drain(&mut self, survey: &Survey) {
        let Some(drain) = &mut self.drain else { return };
        let topology = &*self.config.topology;
        let latest = |&topic: &TopicId| {
            let outlook = survey.topic(&topology.topics[topic].name)?;
            match topology.sender(topic) {
                Some(_) => outlook.writers.iter().map(|writer| writer.sent.latest_turn).max(),
                None => Some(outlook.latest_taken),
            }
        };
        let Some(time) = drain.topics.iter().filter_map(latest).max() else { return };
        if drain.limit.is_none_or(|limit| limit.time < time) {
            // A survey reads the commits first, so its own ends lie beyond that record.
            drain.limit = Some(Limit { time, round: survey.round });
            for queue in self.stages.iter_mut().flat_map(|stage| &mut stage.queues) {
                if let GateState::Limited(limit) = &mut queue.gate.state {
                    *limit = drain.limit;
                }
            }
        }
    }

    /// Returns the time at which all of this task's inputs have stopped, once they have, in a drain
    /// that keeps order.
    pub fn drained_until(&self) -> Option<i64> {
        let time = self.drain.as_ref()?.limit?.time;
        let mut limited = self.queues().filter(|it| matches!(it.gate.state, GateState::Limited(_)));
        limited.all(|queue| queue.gate.stopped_at >= Some(time)).then_some(time)
    }
}
