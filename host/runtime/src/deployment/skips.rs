//! Translates between the engine's positions of records and the log's, which name no topic.

use std::sync::Arc;

use weir_engine::{Failure, SourcePosition};
use weir_pipeline::plan::digest;

use super::Deployment;
use crate::deployment_log::intervention::FailedRecord;

impl Deployment {
    /// Returns the record that has failed, if `weir skip` can pass it.
    pub(crate) fn skippable(&self, failure: &Failure) -> Option<FailedRecord> {
        let source = failure.source.as_ref().filter(|_| failure.can_skip)?;
        Some(FailedRecord {
            node: failure.node.clone(),
            topic: self.topic_digest(&source.topic),
            partition: source.partition,
            offset: source.offset,
        })
    }

    /// Returns the positions of those of `skips` that lie in its topics.
    pub(crate) fn positions_of(&self, skips: &[FailedRecord]) -> Arc<[SourcePosition]> {
        let in_topic = |topic: &String| {
            let digest = self.topic_digest(topic);
            let topic = topic.clone();
            skips.iter().filter(move |it| it.topic == digest).map(move |it| SourcePosition {
                topic: topic.clone(),
                partition: it.partition,
                offset: it.offset,
            })
        };
        self.topology().topics.iter().map(|topic| &topic.name).flat_map(in_topic).collect()
    }

    fn topic_digest(&self, topic: &str) -> String {
        digest(&format!("{topic} {}", self.plan.topic_id(topic)))
    }
}
