//! What a topology remembers of the patterns that it was lowered from.

use super::{TopicId, Topology};

/// One `stream: { pattern }`, with the topics that it reads.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicPattern {
    /// The name of its node.
    pub node: String,
    /// The regular expression, with `${..}` unresolved.
    pub written: String,
    /// The topics that only a pattern brings into the pipeline. Any of them may be missing.
    pub topics: Vec<TopicId>,
    /// Those of its topics that appeared after it was first deployed.
    pub later: Vec<TopicId>,
    /// The one topic that it reads while none matches. That need not exist.
    pub stand_in: Option<TopicId>,
}

impl Topology {
    /// Whether the pipeline can run without the topic, which then has no partitions in its layout.
    pub fn is_optional(&self, topic: TopicId) -> bool {
        self.patterns.iter().any(|pattern| pattern.topics.contains(&topic))
    }

    /// Whether the topic appeared while a pattern was waiting for it, so that all of it is read.
    pub fn appeared_later(&self, topic: TopicId) -> bool {
        self.patterns.iter().any(|pattern| pattern.later.contains(&topic))
    }
}
