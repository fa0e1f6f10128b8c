//! Finds the topics of a cluster that a pipeline's patterns match.

use std::collections::BTreeSet;

use weir_kafka::Cluster;
use weir_pipeline::topology::TopicPattern;
use weir_pipeline::{Matches, Parsed};

use crate::error::RuntimeError;
use crate::sys::CancelToken;

/// Returns the topics that match now. `before` is what matched last.
pub fn matches(
    parsed: &Parsed,
    before: &Matches,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<Matches, RuntimeError> {
    if parsed.pipeline().topology.patterns.is_empty() {
        return Ok(Matches::default());
    }
    let mut existing: BTreeSet<_> = cancel.retry(|| cluster.topic_names())?;
    // A listing also lacks what this client may not see. Asking by name fails for such a topic, so
    // clients with different ACLs do not take turns at removing and adding it.
    let unlisted = before.topics().filter(|&name| !existing.contains(name));
    let unlisted = unlisted.map(str::to_owned).collect();
    let unlisted = parsed.find_matches(&unlisted, before);
    let unlisted: Vec<_> = unlisted.topics().collect();
    existing.extend(cancel.retry(|| cluster.describe(&unlisted))?.into_keys());
    Ok(parsed.find_matches(&existing, before))
}

/// Says that a pattern has no topic.
pub(crate) fn unmatched(pattern: &TopicPattern) -> String {
    format!("no topic matches the pattern `{}` of node `{}`", pattern.written, pattern.node)
}
