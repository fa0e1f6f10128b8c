//! Makes, checks and records internal topics. No other code creates one.

use std::collections::BTreeMap;

use weir_kafka::{Cluster, KafkaError, NewTopic, TopicInfo};
use weir_pipeline::config::Pipeline;

use super::durability::Replication;
use super::internal::{InternalTopic, PREFERENCES, Role, check_settings, external};
use super::ownership::Ownership;
use crate::error::RuntimeError;
use crate::sys::CancelToken;

/// The topics that exist, by name.
pub(crate) type Found = BTreeMap<String, TopicInfo>;

/// Returns once `wanted` exist, fit, and are recorded as the application's own. It changes nothing
/// unless every one that exists can be used.
pub fn provide(
    wanted: &[InternalTopic],
    pipeline: &Pipeline,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<Found, RuntimeError> {
    Provider { pipeline, cluster, cancel, adopts: false }.provide(wanted)
}

/// Does what [`provide`] does, on a person's word that whatever these topics hold is the
/// application's.
pub fn adopt(
    wanted: &[InternalTopic],
    pipeline: &Pipeline,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<Found, RuntimeError> {
    Provider { pipeline, cluster, cancel, adopts: true }.provide(wanted)
}

/// Succeeds once each topic has at least the partitions given.
pub fn present(cluster: &dyn Cluster, wanted: &[(&str, u32)]) -> Result<Found, KafkaError> {
    let found = cluster.describe(&wanted.iter().map(|&(name, _)| name).collect::<Vec<_>>())?;
    let missing = wanted.iter().filter_map(|&(name, partitions)| match found.get(name) {
        Some(topic) if topic.partitions >= partitions => None,
        Some(_) => Some(format!("topic `{name}` does not have {partitions} partitions yet")),
        None if partitions > 1 => {
            Some(format!("topic `{name}` does not exist (it needs {partitions} partitions)"))
        }
        None => Some(format!("topic `{name}` does not exist")),
    });
    let missing: Vec<_> = missing.collect();
    if missing.is_empty() { Ok(found) } else { Err(KafkaError::Retriable(missing.join(", "))) }
}

/// Makes and checks the internal topics of one pipeline.
struct Provider<'a> {
    pipeline: &'a Pipeline,
    cluster: &'a dyn Cluster,
    cancel: &'a CancelToken,
    adopts: bool,
}

impl Provider<'_> {
    fn provide(&self, wanted: &[InternalTopic]) -> Result<Found, RuntimeError> {
        let Self { pipeline, cluster, cancel, .. } = *self;
        let mut topics = vec![InternalTopic::single(&pipeline.application, Role::Ownership)];
        topics.extend(wanted.iter().filter(|topic| topic.role != Role::Ownership).cloned());
        let names: Vec<_> = topics.iter().map(|topic| &*topic.name).collect();
        if let Some(name) = external(pipeline).into_iter().find(|name| names.contains(name)) {
            return Err(RuntimeError::FixPipeline(format!(
                "weir needs the name `{name}` for an internal topic; rename that topic or the \
                 application"
            )));
        }
        let found = cancel.retry(|| cluster.describe(&names))?;
        let ownership = self.inspect(&topics, &found)?;
        let is_there = |topic: &InternalTopic| {
            found.get(&topic.name).is_some_and(|found| found.partitions >= topic.partitions)
        };
        if topics.iter().all(is_there) {
            return self.record(&ownership, found);
        }
        if pipeline.topics.create {
            self.create(&topics, &found)?;
        }
        let sizes: Vec<_> = topics.iter().map(|topic| (&*topic.name, topic.partitions)).collect();
        let found = cancel.retry(|| present(cluster, &sizes))?;
        // Someone else may have made them, and differently.
        self.record(&self.inspect(&topics, &found)?, found)
    }

    /// Checks those of `topics` that were `found`.
    fn inspect(&self, topics: &[InternalTopic], found: &Found) -> Result<Ownership, RuntimeError> {
        let ownership = self.ownership()?;
        topics.iter().try_for_each(|topic| topic.check_partitions(found.get(&topic.name)))?;
        let names: Vec<_> = found.keys().map(String::as_str).collect();
        let settings = self.cancel.retry(|| self.cluster.settings(&names))?;
        check_settings(topics, &settings)?;
        // A recorded name is enough: a copy of the whole application in another cluster has new ids.
        let mut unknown = ownership.unowned_in_use(found, self.cluster, self.cancel)?;
        unknown.retain(|name| !ownership.topics.contains_key(name));
        if self.adopts || unknown.is_empty() {
            return Ok(ownership);
        }
        // Another instance may have recorded the topic, and begun to write, since the first look.
        let ownership = self.ownership()?;
        let Some(name) = unknown.iter().find(|name| !ownership.topics.contains_key(*name)) else {
            return Ok(ownership);
        };
        Err(RuntimeError::FixPipeline(format!(
            "topic `{name}` holds records, but this application never recorded it as its own. \
             Choose another `application` name. Or, if the topic is this application's and topic \
             `{}` was lost, run `weir topics --adopt`",
            ownership.partition.topic
        )))
    }

    fn ownership(&self) -> Result<Ownership, RuntimeError> {
        let ownership = Ownership::read(&self.pipeline.application, self.cluster, self.cancel)?;
        ownership.check_no_reset().map(|()| ownership)
    }

    /// A reset marks, and then reads what to delete. This records, and then looks for a mark.
    /// So either the reset knows of these topics, or they are not used.
    fn record(&self, ownership: &Ownership, mut found: Found) -> Result<Found, RuntimeError> {
        found.remove(&ownership.partition.topic);
        let mut new = found.clone();
        new.retain(|name, topic| !ownership.owns(name, topic));
        if !new.is_empty() {
            ownership.record(&new, self.cluster, self.cancel)?;
            self.ownership()?;
        }
        Ok(found)
    }

    fn create(&self, topics: &[InternalTopic], found: &Found) -> Result<(), RuntimeError> {
        let Self { pipeline, cluster, cancel, .. } = *self;
        // Whoever only deploys may not be allowed to see the user's topics.
        let health = cancel
            .retry(|| cluster.health(&external(pipeline)).or_else(|_| cluster.health(&[])))?;
        let replication =
            Replication::choose(&pipeline.topics, &health, cluster.default_replicas());
        let mut given_up = Vec::new();
        for topic @ InternalTopic { name, partitions, .. } in topics {
            match found.get(name) {
                None => {
                    let new = topic.to_create(pipeline, replication, cluster.max_message_bytes());
                    let replicas = new.replication_factor;
                    tracing::info!(partitions, replicas, "creating topic `{name}`");
                    cancel.retry(|| self.create_as_allowed(new.clone(), &mut given_up))?;
                }
                Some(found) if found.partitions < *partitions => {
                    tracing::info!(partitions, "adding partitions to topic `{name}`");
                    cancel.retry(|| cluster.grow(name, *partitions))?;
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// Gives up one preference after another, until the cluster's version and policy take the topic.
    fn create_as_allowed(
        &self,
        mut topic: NewTopic,
        given_up: &mut Vec<&'static str>,
    ) -> Result<(), KafkaError> {
        let configured = &self.pipeline.topics;
        loop {
            topic.settings.retain(|name, _| !given_up.contains(&name.as_str()));
            let reason = match self.cluster.create(&topic) {
                Err(KafkaError::Rejected(reason)) => reason,
                outcome => return outcome,
            };
            let mut spare = PREFERENCES.into_iter().filter(|&name| {
                topic.settings.contains_key(name) && !configured.config.contains_key(name)
            });
            let named = spare.clone().find(|name| reason.contains(name));
            if let Some(setting) = named.or_else(|| spare.next()) {
                tracing::info!("trying without `{setting}`: {reason}");
                given_up.push(setting);
            } else if configured.replication_factor.is_some()
                || topic.replication_factor.take().is_none()
            {
                return Err(KafkaError::Rejected(reason));
            }
        }
    }
}
