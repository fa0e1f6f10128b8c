//! Works out a [`Survey`] from the tasks' last commits and the ends of their inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_pipeline::topology::{Layout, TopicId, TopicRole, Topology};

use super::{Frontier, Milestones, Sent, Survey, TopicOutlook, WriterStatus};
use crate::progress::{InputProgress, Progress};
use crate::time::NO_TIME;

/// What a survey must find out for a topology.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// The topics of which each task needs the end of its own partition.
    pub own: BTreeSet<TopicId>,
    /// The topics of which every partition's end is needed, since they feed other tasks.
    pub upstream: BTreeSet<TopicId>,
    /// Whether any task goes by what others have committed.
    pub follows_commits: bool,
}

impl Scope {
    /// Returns the scope of a drain that brings sources to one time, which may be any of them.
    pub fn whole(topology: &Topology) -> Self {
        Self { follows_commits: true, ..Self::of(topology, true) }
    }

    /// Works out the scope for a topology. With `has_idle`, every input must be watched.
    pub fn of(topology: &Topology, has_idle: bool) -> Self {
        let mut scope = Self::default();
        let mut ordered = Vec::new();
        for stage in topology.stages.iter().filter(|stage| !stage.global) {
            let has_several = topology.inputs(stage).nth(1).is_some();
            for (_, topic) in topology.inputs(stage) {
                let is_fed = !topology.input_order[topic].feeders.is_empty();
                let is_announced = is_fed
                    && (topology.sender(topic))
                        .is_some_and(|(_, send)| send.announce_closed || send.announce_idle);
                ordered.extend((stage.is_ordered && is_fed).then_some(topic));
                scope.follows_commits |= is_announced || (stage.is_ordered && is_fed);
                if has_idle || is_announced || (stage.is_ordered && (is_fed || has_several)) {
                    scope.own.insert(topic);
                }
            }
        }
        scope.upstream = topology.upstream_of(ordered.into_iter());
        scope
    }
}

/// Makes one survey after another. It remembers earlier ends, since a busy task is never at the
/// latest one.
pub struct Surveyor {
    /// How long a writer may stand still before the others stop keeping pace with it.
    stall_ms: i64,
    /// The round up to which each partition's reader has finished at each earlier end, by topic
    /// name.
    finished: BTreeMap<String, Vec<Milestones<u64>>>,
    /// The time of each writer's frontier and when it got there, by topic name.
    moved: BTreeMap<String, Vec<(i64, i64)>>,
}

/// One round's findings so far. The lists are indexed by topic, and then by partition.
struct Round<'a> {
    number: u64,
    topology: &'a Topology,
    commits: &'a [Option<&'a Progress>],
    ends: Vec<Vec<Option<i64>>>,
    /// What each partition's reader has left.
    readers: Vec<Vec<Frontier>>,
}

impl Surveyor {
    /// Makes a surveyor that counts a writer as stalled once it has stood still for `stall_ms`.
    pub fn new(stall_ms: i64) -> Self {
        Self { stall_ms, finished: BTreeMap::new(), moved: BTreeMap::new() }
    }

    /// Makes the survey of round `number`. `commits` has each task's last record, and must have
    /// been read before Kafka was asked for any `end`.
    pub fn survey(
        &mut self,
        number: u64,
        (topology, layout): (&Topology, &Layout),
        commits: &[Option<&Progress>],
        end: impl Fn(TopicId, u32) -> Option<i64>,
        now: i64,
    ) -> Survey {
        let stages = topology.stages.iter().filter(|stage| !stage.global);
        let mut inputs: Vec<_> = stages.flat_map(|stage| topology.inputs(stage)).collect();
        // This puts feeders first, except those that feed through the pipeline's own output topics.
        inputs.sort_unstable();
        let mut round = Round {
            number,
            topology,
            commits,
            ends: vec![Vec::new(); topology.topics.len()],
            readers: vec![Vec::new(); topology.topics.len()],
        };
        for &(_, topic) in &inputs {
            round.ends[topic] = (0..layout.topics[topic]).map(|task| end(topic, task)).collect();
        }
        let mut pending: Vec<_> = inputs.iter().map(|&(_, topic)| topic).collect();
        while !pending.is_empty() {
            // Feeders form no cycle, so each pass settles at least one topic.
            pending.retain(|&topic| !self.settle(&mut round, topic));
        }
        let is_read = |name: &String| topology.topics.iter().any(|topic| topic.name == *name);
        self.finished.retain(|name, _| is_read(name));
        self.moved.retain(|name, _| is_read(name));
        let outlooks = inputs.into_iter().map(|(_, topic)| {
            (topology.topics[topic].name.clone(), Arc::new(self.outlook(&round, topic, now)))
        });
        Survey { round: number, deployment: topology.deployment, topics: outlooks.collect() }
    }

    /// Finds what the topic's readers have left, if that is known for its feeders.
    fn settle(&mut self, round: &mut Round<'_>, topic: TopicId) -> bool {
        let topology = round.topology;
        let number = round.number;
        if topology.input_order[topic].feeders.iter().any(|&it| round.readers[it].is_empty()) {
            return false;
        }
        let name = &topology.topics[topic].name;
        let ends = &round.ends[topic];
        let beyond = round.writers(topic).fold(Frontier::finished(number), Frontier::and);
        let finished = self.finished.entry(name.clone()).or_default();
        finished.resize_with(ends.len(), Milestones::default);
        let readers = (0..).zip(ends).zip(finished).map(|((task, &end), finished)| {
            let commit = round.commits.get(task as usize).copied().flatten();
            let offset = commit.and_then(|it| it.offsets.get(name)).copied().unwrap_or(0);
            let input = commit.and_then(|it| it.inputs.get(name));
            let InputProgress { next_turn, is_mid_record, .. } =
                *input.unwrap_or(InputProgress::NONE);
            // Until its last record is done, it has not come as far as its offset says.
            let position = if is_mid_record { -1 } else { offset };
            if let Some(end) = end {
                finished.add(end, number, beyond.finished_round, position);
            }
            if end.is_some_and(|end| end <= position) {
                return beyond;
            }
            let finished_round = finished.at(position).copied().unwrap_or(0);
            let own =
                Frontier { round: number, time: next_turn, finished_round, held_by: Some(task) };
            // The writers of a user's topic are not merged, so its time says nothing of theirs.
            if topology.topics[topic].role == TopicRole::External { own.and(beyond) } else { own }
        });
        round.readers[topic] = readers.collect();
        true
    }

    fn outlook(&mut self, round: &Round<'_>, topic: TopicId, now: i64) -> TopicOutlook {
        let frontiers: Vec<_> = round.writers(topic).collect();
        let moved = self.moved.entry(round.topology.topics[topic].name.clone()).or_default();
        moved.resize(frontiers.len(), (i64::MAX, now));
        let writers = frontiers.iter().zip(moved).enumerate().map(|(task, (&frontier, moved))| {
            if frontier.time != moved.0 || frontier.time == i64::MAX {
                *moved = (frontier.time, now);
            }
            let commit = round.commits.get(task).copied().flatten();
            let sent = commit.map_or(Sent::NOTHING, |it| Sent::of(round.topology, topic, it));
            WriterStatus { frontier, has_stalled: now - moved.1 >= self.stall_ms, sent }
        });
        let name = &round.topology.topics[topic].name;
        let taken = round.commits.iter().flatten().map(|commit| commit.latest_turn_in(name));
        TopicOutlook {
            latest_taken: taken.max().unwrap_or(NO_TIME),
            ends: round.ends[topic].clone(),
            writers: writers.collect(),
            frontier: frontiers.into_iter().fold(Frontier::finished(round.number), Frontier::and),
        }
    }
}

impl Round<'_> {
    /// Returns, for each task, the frontier of the input that may still lead to records in `topic`.
    fn writers(&self, topic: TopicId) -> impl Iterator<Item = Frontier> {
        let feeders = self.topology.input_order[topic].feeders.iter();
        let feeders = feeders.map(|&feeder| &self.readers[feeder]);
        (0..feeders.clone().map(Vec::len).max().unwrap_or(0)).map(move |task| {
            let own = feeders.clone().filter_map(|readers| readers.get(task).copied());
            own.fold(Frontier::finished(self.number), Frontier::and)
        })
    }
}
