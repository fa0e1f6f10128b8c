//! What a topology does with its topics.

use weir_pipeline::topology::{Layout, Op, OperatorId, Source, TopicId, Topology};

/// The operators that read a topic, in the global stages or in the others.
pub fn readers(topology: &Topology, global: bool) -> impl Iterator<Item = (OperatorId, TopicId)> {
    let stages = topology.stages.iter().filter(move |stage| stage.global == global);
    stages.flat_map(|stage| &stage.operators).filter_map(|&id| match topology.operators[id].op {
        Op::Source(Source { topic, .. }) | Op::Receive { topic } => Some((id, topic)),
        _ => None,
    })
}

/// The readers of the topics that have a partition for `task`.
pub fn inputs(topology: &Topology, layout: &Layout, task: u32) -> Vec<(OperatorId, TopicId)> {
    readers(topology, false).filter(|&(_, topic)| task < layout.topics[topic]).collect()
}

/// Whether the operator's rows reach state under the key that they have now, so that it matters
/// which partition they are in.
pub fn feeds_state(topology: &Topology, from: OperatorId) -> bool {
    let mut readers = (topology.operators.iter().enumerate())
        .filter(|(_, operator)| operator.inputs.iter().any(|edge| edge.from == from));
    readers.any(|(id, operator)| match &operator.op {
        Op::Materialize(_) | Op::Aggregate(_) | Op::StreamJoin(_) | Op::TableJoin(_) => true,
        Op::LookupJoin(join) if !topology.stages[topology.stores[join.table].stage].global => true,
        Op::Process(process) if !process.stores.is_empty() => true,
        Op::Process(process) => process.keep_key && feeds_state(topology, id),
        Op::KeyBy(_) | Op::FlatMap { keep_key: false, .. } | Op::Regroup { .. } => false,
        _ => feeds_state(topology, id),
    })
}
