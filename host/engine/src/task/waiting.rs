//! What a task waits for, and how surveys reach it.

use weir_pipeline::topology::{Op, OperatorId, TopicId, Topology};

use super::Task;
use super::pace::Pace;
use crate::input::Queue;
use crate::survey::Survey;

/// A record that cannot be taken, since an earlier one may still come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    /// The first node after the input that depends on its order.
    pub node: String,
    /// The input that may bring the earlier record.
    pub topic: TopicId,
    /// The task that has yet to read that earlier record.
    pub held_by: u32,
    /// When the wait began, in wall-clock milliseconds.
    pub since: i64,
}

impl Task {
    /// Tells the task that the survey of `round` has not begun yet. Call it between fetching and
    /// pushing.
    pub fn set_next_round(&mut self, round: u64) {
        self.state.round = round;
    }

    /// Gives the task a survey, which may let waiting records pass. Surveys must come in the order
    /// of their rounds, but any may be left out.
    pub fn hear(&mut self, survey: &Survey) {
        if survey.deployment != self.deployment() {
            return;
        }
        let topics = &self.config.topology.topics;
        let task = self.config.partition.unwrap_or(0);
        for stage in &mut self.stages {
            stage.queues.iter_mut().for_each(|queue| queue.hear(survey, &self.config));
            for pace in &mut stage.paces {
                if let Some(outlook) = survey.topic(&topics[pace.topic].name) {
                    pace.hear(outlook, task);
                }
            }
        }
        self.follow_drain(survey);
    }

    /// Returns a round if the task needs surveys: one of that round or later, and then one whenever
    /// a task has committed.
    pub fn wanted_survey(&self) -> Option<u64> {
        let waiting = self
            .stages
            .iter()
            .filter(|stage| stage.queues.iter().any(|queue| queue.awaited_since.is_some()));
        let records = waiting.flat_map(|stage| &stage.queues).map(|queue| queue.round);
        let follows_commits = self.queues().any(|queue| queue.rules.follows_closings)
            || self.stages.iter().flat_map(|it| &it.paces).any(Pace::needs_surveys);
        let drain = self.drain.as_ref().map(|it| it.round());
        records.chain(follows_commits.then_some(0)).chain(drain).max()
    }

    /// Returns an entry for each input that keeps a record waiting.
    pub fn waits(&self) -> Vec<Wait> {
        let topology = &*self.config.topology;
        let own = self.config.partition.unwrap_or(0);
        let wait = |queue: &Queue| {
            Some(Wait {
                since: queue.awaited_since?,
                node: topology.operators[first_stateful(topology, queue.reader)].node.clone(),
                topic: queue.topic,
                held_by: queue.held_by().unwrap_or(own),
            })
        };
        self.queues().filter_map(wait).collect()
    }
}

/// The first operator with state that the reader's rows reach in its stage, or else the reader.
fn first_stateful(topology: &Topology, reader: OperatorId) -> OperatorId {
    let mut reached = vec![reader];
    for (id, operator) in topology.operators.iter().enumerate().skip(reader + 1) {
        if operator.inputs.iter().any(|edge| reached.contains(&edge.from)) {
            let has_state = matches!(operator.op, Op::LookupJoin(_) | Op::TableJoin(_))
                || topology.stores.iter().any(|store| store.owner == id);
            if has_state {
                return id;
            }
            reached.push(id);
        }
    }
    reader
}
