//! Describes how the topics that a pipeline reads depend on one another in the order of time.

use std::collections::BTreeSet;

use super::{StageId, TopicId, Topology};
use crate::graph::closure;

/// How one input takes its place among the others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InputOrder {
    /// The inputs whose records may yet lead to records here, if the pipeline writes this topic.
    pub feeders: Vec<TopicId>,
    /// Whether this is a repartition topic whose reader feeds it, by repartitions alone.
    pub is_on_cycle: bool,
    /// How many of a cycle's topics this input's rows, or the rows that they meet, have crossed. No
    /// record waits for an input that is deeper than its own.
    pub depth: u32,
    /// The rank that breaks ties: of source records with equal times, the lower rank comes first.
    pub precedence: u32,
}

/// How an operator behind a cycle keeps in step with the rows that have come round it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delay {
    /// The inputs, by index, whose rows first go through their own partition of a cycle's topic,
    /// each with that topic.
    pub detours: Vec<(usize, TopicId)>,
    /// Whether the operator's stream time also goes through a cycle's topic first.
    pub has_delayed_time: bool,
}

impl Topology {
    /// Finds the stage that reads a topic, leaving global tables aside.
    fn reading_stage(&self, topic: TopicId) -> Option<StageId> {
        let reads = |stage| self.inputs(stage).any(|(_, input)| input == topic);
        self.stages.iter().position(|stage| !stage.global && reads(stage))
    }

    /// Whether the topic's reader takes its records in the order of time.
    pub fn is_ordered(&self, topic: TopicId) -> bool {
        self.reading_stage(topic).is_some_and(|stage| self.stages[stage].is_ordered)
    }

    /// Returns the topics that feed any of `topics`, directly or not.
    pub fn upstream_of(&self, topics: impl Iterator<Item = TopicId>) -> BTreeSet<TopicId> {
        let feeders = |topic: TopicId| self.input_order[topic].feeders.clone();
        closure(topics.flat_map(feeders), feeders)
    }

    /// Returns `topics`, and every input for which their records may have to wait.
    pub fn awaited_by(&self, topics: impl Iterator<Item = TopicId>) -> BTreeSet<TopicId> {
        let inputs = |stage: StageId| self.inputs(&self.stages[stage]).map(|(_, topic)| topic);
        let stages = closure(topics.filter_map(|topic| self.reading_stage(topic)), |stage| {
            let feeders = inputs(stage).flat_map(|topic| &self.input_order[topic].feeders);
            feeders.filter_map(|&feeder| self.reading_stage(feeder)).collect()
        });
        stages.into_iter().flat_map(inputs).collect()
    }
}
