//! Translates between the engine's positions of records and the log's, which name no topic.

use std::sync::Arc;

use weir_engine::{Failure, SourcePosition};
use weir_pipeline::topology::Topology;

use super::Deployment;
use crate::deployment_log::intervention::{FailedRecord, topic_digest};
use crate::topics::Found;

impl Deployment {
    /// Returns the record that has failed, if `weir skip` can pass it.
    pub(crate) fn skippable(&self, failure: &Failure) -> Option<FailedRecord> {
        let source = failure.source.as_ref().filter(|_| failure.can_skip)?;
        Some(FailedRecord {
            node: failure.node.clone(),
            topic: topic_digest(&source.topic, self.plan.topic_id(&source.topic)),
            partition: source.partition,
            offset: source.offset,
        })
    }

    /// Returns the positions of those of `skips` that lie in its topics.
    pub(crate) fn positions_of(&self, skips: &[FailedRecord]) -> Arc<[SourcePosition]> {
        positions_of(skips, self.topology(), &self.plan.topics)
    }
}

/// Does the same for any topology, whose topics are `found`.
pub fn positions_of(
    skips: &[FailedRecord],
    topology: &Topology,
    found: &Found,
) -> Arc<[SourcePosition]> {
    let in_topic = |topic: &String| {
        let digest = topic_digest(topic, found.get(topic).map_or("", |it| &it.id));
        let topic = topic.clone();
        skips.iter().filter(move |it| it.topic == digest).map(move |it| SourcePosition {
            topic: topic.clone(),
            partition: it.partition,
            offset: it.offset,
        })
    };
    topology.topics.iter().map(|topic| &topic.name).flat_map(in_topic).collect()
}
