//! Sizes an application's own topics by the user's, and by the state that it has.

use weir_kafka::{Cluster, KafkaError};
use weir_pipeline::config::Pipeline;
use weir_pipeline::topology::{Candidates, Layout, TopicId, TopicRole};

use super::internal::{optional, required};
use super::provide::Found;
use super::routes::Routes;
use crate::error::RuntimeError;
use crate::sys::CancelToken;

/// A pipeline with the partition counts that it has on one cluster.
pub struct Fitted {
    /// The pipeline, with the sources rerouted that the routes name or whose counts do not suit.
    pub pipeline: Pipeline,
    /// The partition count of each topic and stage.
    pub layout: Layout,
    /// The user's topics, as they were found.
    pub(crate) external: Found,
}

/// Waits for the user's topics, and fits `pipeline` to them.
pub fn fit(
    pipeline: &Pipeline,
    routes: &Routes,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<Fitted, RuntimeError> {
    let mut external = cancel.retry(|| users_topics(pipeline, cluster))?;
    let optional = optional(pipeline);
    if !optional.is_empty() {
        external.extend(cancel.retry(|| cluster.describe(&optional))?);
    }
    let mut rerouted: Vec<_> = pipeline.topology.readers(false).map(|it| it.1).collect();
    rerouted.retain(|&source| routes.rerouted().contains(&pipeline.reroute_topic(source)));
    let known = pipeline.rerouted(&rerouted);

    let changelogs = known.topology.stores.iter().filter_map(|store| store.changelog.as_deref());
    let repartitions = known.topology.topics.iter().filter(|it| it.role != TopicRole::External);
    let names: Vec<_> = changelogs.chain(repartitions.map(|topic| &*topic.name)).collect();
    let own = cancel.retry(|| cluster.describe(&names))?;
    let existing = |name: &str| Some(external.get(name).or(own.get(name))?.partitions);
    let must_stay = |source: &TopicId| {
        let mut groups = known.topology.key_groups.iter().filter(|it| it.sources.contains(source));
        groups.any(|group| routes.shared(&known, group) == Ok(Some(Candidates::NONE)))
    };
    rerouted
        .extend(known.topology.unequal_sources(&existing).into_iter().filter(|it| !must_stay(it)));

    let pipeline = pipeline.rerouted(&rerouted);
    let layout = pipeline.topology.layout_in(&existing);
    Ok(Fitted {
        layout: layout.map_err(|it| RuntimeError::FixPipeline(it.to_string()))?,
        pipeline,
        external,
    })
}

/// Succeeds once the sources, sinks and dead-letter topics exist.
pub(crate) fn users_topics(
    pipeline: &Pipeline,
    cluster: &dyn Cluster,
) -> Result<Found, KafkaError> {
    let wanted = required(pipeline);
    let found = cluster.describe(&wanted)?;
    let missing = wanted.iter().filter(|&&name| !found.contains_key(name));
    let missing: Vec<_> = missing.map(|name| format!("topic `{name}` does not exist")).collect();
    if missing.is_empty() {
        return Ok(found);
    }
    let help = "Create the pipeline's own topics, since weir makes only internal ones";
    Err(KafkaError::Retriable(format!("{}. {help}", missing.join(", "))))
}
