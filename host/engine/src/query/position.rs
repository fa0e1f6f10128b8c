//! Finds the topics by which records reach a store.

use std::collections::BTreeSet;

use weir_pipeline::topology::{OperatorId, StoreId, TopicId, Topology};

use crate::progress::Progress;

/// The topics that a store's rows depend on, through any number of repartitions.
#[derive(Debug, PartialEq, Eq)]
pub struct Feeds {
    /// The topics that the store's own stage reads for it.
    pub direct: BTreeSet<TopicId>,
    /// Each repartition topic on the way, with the topics from which it is written.
    /// Writers come before their readers.
    pub repartitions: Vec<(TopicId, BTreeSet<TopicId>)>,
}

impl Feeds {
    /// Follows the topology upstream from the operator that owns `store`.
    pub fn of(topology: &Topology, store: StoreId) -> Self {
        let direct = topics_before(topology, topology.stores[store].owner);
        let mut repartitions = Vec::new();
        let mut seen = BTreeSet::new();
        direct.iter().for_each(|&topic| follow(topology, topic, &mut seen, &mut repartitions));
        Self { direct, repartitions }
    }

    /// Returns all the topics, direct and upstream.
    pub fn topics(&self) -> BTreeSet<TopicId> {
        let upstream = self.repartitions.iter().flat_map(|(_, topics)| topics);
        upstream.chain(&self.direct).copied().collect()
    }
}

/// Returns the topics whose rows reach `operator` within its own stage.
fn topics_before(topology: &Topology, operator: OperatorId) -> BTreeSet<TopicId> {
    let mut seen = BTreeSet::from([operator]);
    let mut waiting = vec![operator];
    while let Some(id) = waiting.pop() {
        let inputs = topology.operators[id].inputs.iter().map(|edge| edge.from);
        waiting.extend(inputs.filter(|&input| seen.insert(input)));
    }
    seen.into_iter().filter_map(|id| topology.operators[id].op.topic_read()).collect()
}

fn follow(
    topology: &Topology,
    topic: TopicId,
    seen: &mut BTreeSet<TopicId>,
    found: &mut Vec<(TopicId, BTreeSet<TopicId>)>,
) {
    if let Some((writer, _)) = topology.sender(topic).filter(|_| seen.insert(topic)) {
        let sources = topics_before(topology, writer);
        sources.iter().for_each(|&source| follow(topology, source, seen, found));
        found.push((topic, sources));
    }
}

/// Returns whether the stage that reads `topic` has committed only some results of its last record.
pub fn is_mid_record(topology: &Topology, topic: &str, progress: &Progress) -> bool {
    let reads =
        |stage: &&_| topology.inputs(stage).any(|(_, id)| topology.topics[id].name == topic);
    let mut operators = topology.stages.iter().filter(reads).flat_map(|stage| &stage.operators);
    operators.any(|&id| {
        progress.clocks.get(&topology.operators[id].key).is_some_and(|clock| clock.backlog)
    })
}
