//! Finds the topics of a deployment that must be empty before the next one runs.

use weir_pipeline::plan::digest;
use weir_pipeline::topology::{TopicId, Topology};

use crate::deployment_log::message::{Drain, Proposal};

/// Returns the topics that tasks empty for a proposal. An optional topic that keeps order is left
/// out, since it is not worth bringing all of its writers to one time. The sources that it aligns
/// follow.
pub fn drained_topics(proposal: &Proposal, topology: &Topology) -> Vec<TopicId> {
    let sources = topology.readers(false).map(|(_, topic)| topic);
    let aligned =
        sources.filter(|&it| proposal.aligned.contains(&digest(&topology.topics[it].name)));
    drains(proposal, topology).map(|(_, topic)| topic).chain(aligned).collect()
}

/// Lists the same topics, each with what the proposal says of it.
pub fn drains<'a>(
    proposal: &'a Proposal,
    topology: &'a Topology,
) -> impl Iterator<Item = (&'a Drain, TopicId)> {
    proposal.drains.iter().filter_map(|drain| {
        let topic = topology.topics.iter().position(|topic| topic.name == drain.topic)?;
        (!drain.optional || !topology.is_ordered(topic)).then_some((drain, topic))
    })
}
