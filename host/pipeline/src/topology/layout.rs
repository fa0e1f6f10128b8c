//! Works out every partition count from those of the user's topics.

use super::{Layout, Op, OperatorId, Stage, StageId, TopicId, TopicRole, Topology};

/// A function that gives the partition count of a topic by its name, if the topic exists.
type Existing<'a> = &'a dyn Fn(&str) -> Option<u32>;

/// The reason why the topics that exist cannot run this topology.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LayoutError {
    /// The user's topic of this name is missing, or has no partitions.
    #[error("the topic `{0}` has no partitions")]
    NoPartitions(String),
    /// Two inputs of one stage's keyed state have different partition counts.
    #[error(
        "the node `{state}` needs its inputs to have equal partition counts, but {first} and \
         {second}. weir cannot even that out where a `repartition` states its `partitions`, or \
         where keys lie as their producers chose"
    )]
    Unequal {
        /// The node whose state needs the counts to be equal.
        state: String,
        /// The first of the stage's inputs that has a fixed count.
        first: Box<SizedInput>,
        /// An input with another count.
        second: Box<SizedInput>,
    },
}

/// An input topic whose partition count weir cannot choose.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the topic `{topic}` (of the node `{node}`) has {partitions}")]
pub struct SizedInput {
    /// The node that reads the topic.
    pub node: String,
    /// The topic's full name.
    pub topic: String,
    /// The count that the topic has, or that the file states for it.
    pub partitions: u32,
}

impl Topology {
    /// Works out every partition count. `partitions_of` is asked about each [`TopicRole::External`]
    /// topic.
    ///
    /// In a stage with keyed state, all inputs have the stage's own count. So a key's partition in
    /// any of its stores follows from [`Layout::stages`].
    pub fn layout(&self, partitions_of: impl Fn(TopicId) -> u32) -> Result<Layout, LayoutError> {
        self.fill_layout(self.given_counts(partitions_of)?)
    }

    /// Does what [`Self::layout`] does in a cluster, where a stage keeps the count that its state
    /// has. `existing` gives a topic's count by its name.
    pub fn layout_in(&self, existing: Existing<'_>) -> Result<Layout, LayoutError> {
        let mut topics = self.given_counts(|id| existing(&self.topics[id].name).unwrap_or(0))?;
        for (id, stage) in self.stages.iter().enumerate() {
            let Some(kept) = self.kept_count(id, existing) else { continue };
            for (_, topic) in self.inputs(stage) {
                topics[topic] = if topics[topic] == 0 { kept } else { topics[topic] };
            }
        }
        if self.patterns.is_empty() {
            return self.fill_layout(topics);
        }
        self.fill_around_missing(topics, existing)
    }

    /// Does what [`Self::fill_layout`] does, where patterns' topics may have gone.
    fn fill_around_missing(
        &self,
        mut topics: Vec<u32>,
        existing: Existing<'_>,
    ) -> Result<Layout, LayoutError> {
        let count = |topic: TopicId| existing(&self.topics[topic].name);
        let is_missing = |topic: TopicId| self.is_optional(topic) && count(topic).is_none();
        // A stage that has nothing to read still runs, since others wait for its word.
        for stage in &self.stages {
            if self.inputs(stage).all(|(_, topic)| is_missing(topic) && topics[topic] == 0) {
                self.inputs(stage).for_each(|(_, topic)| topics[topic] = 1);
            }
        }
        // A repartition topic cannot shrink when the topic that it was sized by goes.
        let mut layout = self.fill_layout(topics.clone())?;
        while let Some((topic, has)) = (0..topics.len()).find_map(|topic| {
            let has =
                count(topic).filter(|&has| topics[topic] == 0 && has > layout.topics[topic])?;
            Some((topic, has))
        }) {
            topics[topic] = has;
            layout = self.fill_layout(topics.clone())?;
        }
        (0..topics.len()).filter(|&it| is_missing(it)).for_each(|it| layout.topics[it] = 0);
        Ok(layout)
    }

    /// Lists the source topics whose partition counts do not suit their stages' state.
    pub fn unequal_sources(&self, existing: Existing<'_>) -> Vec<TopicId> {
        let mut unequal = Vec::new();
        for (id, stage) in self.stages.iter().enumerate().filter(|(_, stage)| !stage.global) {
            let mut stated = None;
            let mut sources = Vec::new();
            for (_, topic) in self.inputs(stage) {
                match self.topics[topic].role {
                    TopicRole::Repartition { partitions } => stated = stated.or(partitions),
                    TopicRole::External => {
                        sources.extend(existing(&self.topics[topic].name).map(|it| (topic, it)));
                    }
                }
            }
            let is_keyed = self.keyed_state(stage).is_some();
            let widest = sources.iter().map(|&(_, count)| count).max();
            let Some(wanted) =
                self.kept_count(id, existing).or(stated.or(widest).filter(|_| is_keyed))
            else {
                continue;
            };
            let misfits =
                sources.into_iter().filter(|it| it.1 > wanted || is_keyed && it.1 < wanted);
            unequal.extend(misfits.map(|(topic, _)| topic));
        }
        unequal
    }

    /// Finds the partition count of the stage's changelogs, or else of a reroute topic that may
    /// hold the stage's records.
    fn kept_count(&self, stage: StageId, existing: Existing<'_>) -> Option<u32> {
        let stores = self.stores.iter().filter(|store| store.stage == stage);
        let reroutes = (self.inputs(&self.stages[stage]))
            .filter(|&(_, topic)| self.sender(topic).is_some_and(|(_, send)| send.reroutes))
            .map(|(_, topic)| &*self.topics[topic].name);
        stores.filter_map(|store| store.changelog.as_deref()).chain(reroutes).find_map(existing)
    }

    /// Lists each topic's fixed partition count, with zero where weir chooses.
    fn given_counts(
        &self,
        partitions_of: impl Fn(TopicId) -> u32,
    ) -> Result<Vec<u32>, LayoutError> {
        let mut topics = Vec::new();
        for (id, topic) in self.topics.iter().enumerate() {
            topics.push(match topic.role {
                TopicRole::External => match partitions_of(id) {
                    0 if !self.is_optional(id) => {
                        return Err(LayoutError::NoPartitions(topic.name.clone()));
                    }
                    partitions => partitions,
                },
                TopicRole::Repartition { partitions } => partitions.unwrap_or(0),
            });
        }
        Ok(topics)
    }

    fn fill_layout(&self, mut topics: Vec<u32>) -> Result<Layout, LayoutError> {
        let mut matched = Vec::new();
        for stage in self.stages.iter().filter(|stage| !stage.global) {
            let Some(state) = self.keyed_state(stage) else { continue };
            let inputs = self.inputs(stage).map(|(_, topic)| topic);
            match self.common_count(stage, state, &topics)? {
                Some(count) => inputs.for_each(|topic| topics[topic] = count),
                None => matched.push(inputs.collect()),
            }
        }
        self.follow_writers(&mut topics, &matched);
        let count =
            |stage: &Stage| if stage.global { 0 } else { self.widest_input(stage, &topics) };
        Ok(Layout { stages: self.stages.iter().map(count).collect(), topics })
    }

    /// Lists each operator's stage, indexed by [`OperatorId`].
    pub fn stage_of_operators(&self) -> Vec<StageId> {
        let mut stage_of = vec![0; self.operators.len()];
        for (id, stage) in self.stages.iter().enumerate() {
            stage.operators.iter().for_each(|&operator| stage_of[operator] = id);
        }
        stage_of
    }

    /// Lists the topics that a stage reads, each with its `Source` or `Receive`.
    pub fn inputs(&self, stage: &Stage) -> impl Iterator<Item = (OperatorId, TopicId)> {
        stage.operators.iter().filter_map(|&id| Some((id, self.operators[id].op.topic_read()?)))
    }

    /// Lists the [`Self::inputs`] of all global stages, or of all the others if `global` is false.
    pub fn readers(&self, global: bool) -> impl Iterator<Item = (OperatorId, TopicId)> {
        let stages = self.stages.iter().filter(move |stage| stage.global == global);
        stages.flat_map(|stage| self.inputs(stage))
    }

    /// Lists the topics that have a partition for `task`, each with the operator that reads it.
    pub fn task_inputs(&self, layout: &Layout, task: u32) -> Vec<(OperatorId, TopicId)> {
        self.readers(false).filter(|&(_, topic)| task < layout.topics[topic]).collect()
    }

    fn widest_input(&self, stage: &Stage, topics: &[u32]) -> u32 {
        self.inputs(stage).map(|(_, topic)| topics[topic]).max().unwrap_or(0)
    }

    /// Finds an operator for which the stage's inputs must match, and prefers a join.
    fn keyed_state(&self, stage: &Stage) -> Option<OperatorId> {
        let is_local = |&store: &usize| self.stores[store].changelog.is_some();
        let weight = |id: OperatorId| match &self.operators[id].op {
            Op::LookupJoin(join) => is_local(&join.table).then_some(0),
            Op::StreamJoin(_) | Op::TableJoin(_) => Some(0),
            Op::Process(process) => process.stores.iter().any(is_local).then_some(1),
            Op::Aggregate(_) | Op::Deduplicate(_) => Some(1),
            Op::Materialize(_) => Some(2),
            _ => None,
        };
        stage.operators.iter().filter_map(|&id| Some((weight(id)?, id))).min().map(|(_, id)| id)
    }

    /// Returns the partition count that the stage's sized inputs share, if it has any such inputs.
    fn common_count(
        &self,
        stage: &Stage,
        state: OperatorId,
        topics: &[u32],
    ) -> Result<Option<u32>, LayoutError> {
        let mut sized =
            self.inputs(stage).filter(|&(_, topic)| topics[topic] > 0).map(|(reader, topic)| {
                let node = self.operators[reader].node.clone();
                Box::new(SizedInput {
                    node,
                    topic: self.topics[topic].name.clone(),
                    partitions: topics[topic],
                })
            });
        let Some(first) = sized.next() else { return Ok(None) };
        match sized.find(|other| other.partitions != first.partitions) {
            Some(second) => Err(LayoutError::Unequal {
                state: self.operators[state].node.clone(),
                first,
                second,
            }),
            None => Ok(Some(first.partitions)),
        }
    }

    /// Gives each unsized topic its writer's count, and each `matched` set its largest.
    /// Counts only grow, so this ends even where stages form a cycle.
    fn follow_writers(&self, topics: &mut [u32], matched: &[Vec<TopicId>]) {
        let is_packed =
            |id: OperatorId| matches!(self.operators[id].op, Op::Subscribe(_) | Op::Answer(_));
        let mut written = Vec::new();
        for stage in &self.stages {
            for operator in stage.operators.iter().map(|&id| &self.operators[id]) {
                // A foreign-key join's topics follow the table that they lead to instead.
                if let Op::Send(send) = &operator.op
                    && topics[send.topic] == 0
                    && !operator.inputs.iter().any(|edge| is_packed(edge.from))
                {
                    written.push((stage, send.topic));
                }
            }
        }
        loop {
            let before = topics.to_vec();
            for &(writer, topic) in &written {
                topics[topic] = topics[topic].max(self.widest_input(writer, topics));
            }
            for set in matched {
                let largest = set.iter().map(|&topic| topics[topic]).max().unwrap_or(0);
                set.iter().for_each(|&topic| topics[topic] = largest);
            }
            if before == topics {
                return;
            }
        }
    }
}
