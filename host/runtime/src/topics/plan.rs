//! Fits a topology to the cluster: waits for the user's topics, and makes and checks weir's own.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::TopicLimits;
use weir_kafka::{Cluster, KafkaError, TopicInfo, TopicSettings};
use weir_pipeline::config::Pipeline;
use weir_pipeline::plan::JoinTerms;
use weir_pipeline::topology::{Layout, Topology};

use super::fit::{Fitted, fit};
use super::internal::{self, DEFAULT_MAX_MESSAGE_BYTES, InternalTopic, Role};
use super::provide::provide;
use super::routes::{Routes, reroute_topics};
use super::{acl, durability};
use crate::error::RuntimeError;
use crate::sys::CancelToken;

/// What a batch of one record adds to the record's own bytes, generously.
pub(crate) const FRAMING_BYTES: usize = 512;
/// Kafka's default for `delete.retention.ms`, for topics whose settings may not be read.
const DEFAULT_TOMBSTONE_MS: i64 = 24 * 60 * 60 * 1000;

/// The settings of each topic, by its name.
type SettingsByTopic = BTreeMap<String, TopicSettings>;

/// The cluster as an instance found it. When a topic changes, the instance makes a new plan.
pub struct TopicPlan {
    cluster_id: String,
    /// The routes as they were when the plan was made.
    pub(crate) routes: Routes,
    /// The pipeline, with its sources rerouted as need be.
    pub(crate) pipeline: Pipeline,
    /// The partition count of each topic and stage.
    pub layout: Arc<Layout>,
    pub(crate) topics: BTreeMap<String, TopicInfo>,
    pub(crate) tokens: String,
    pub(crate) task_records: String,
    pub(crate) max_message_bytes: usize,
    settings: SettingsByTopic,
}

/// What [`TopicPlan::make`] would come to.
pub struct Preview {
    pub pipeline: Pipeline,
    pub layout: Layout,
    pub max_message_bytes: usize,
    /// An internal topic that exists would get more partitions.
    pub grows: bool,
}

impl Preview {
    /// Returns the terms on which an instance would join.
    pub fn join_terms(&self) -> JoinTerms {
        let terms = join_terms(&self.pipeline, &self.layout, self.max_message_bytes);
        JoinTerms { grows_topics: self.grows, ..terms }
    }
}

fn join_terms(pipeline: &Pipeline, layout: &Layout, max_message_bytes: usize) -> JoinTerms {
    JoinTerms {
        tasks: layout.tasks(),
        max_message_bytes,
        reroutes: reroute_topics(pipeline).map(|(_, topic)| topic.to_owned()).collect(),
        ..JoinTerms::of(pipeline)
    }
}

impl TopicPlan {
    pub(crate) fn make(
        pipeline: &Pipeline,
        routes: &Routes,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let Fitted { pipeline, layout, external: mut topics } =
            fit(pipeline, routes, cluster, cancel)?;
        let pipeline = &pipeline;
        let internal = internal::of_tasks(pipeline, &layout);
        topics.extend(provide(&internal, pipeline, cluster, cancel)?);

        let names: Vec<_> = topics.keys().map(String::as_str).collect();
        let health = cancel.retry(|| cluster.health(&names))?;
        acl::verify("cannot run the pipeline", &acl::for_instance(pipeline, &internal), &health)?;
        let settings = cancel.retry(|| cluster.settings(&names))?;
        let own: Vec<_> = internal.iter().map(|topic| &*topic.name).collect();
        if pipeline.topics.replication_factor != Some(1)
            && let Some(warning) = durability::warning(&own, &health, &settings)
        {
            tracing::warn!("{warning}");
        }
        let name = |role| InternalTopic::single(&pipeline.application, role).name;
        Ok(Self {
            cluster_id: cancel.retry(|| cluster.id())?,
            routes: routes.clone(),
            pipeline: pipeline.clone(),
            layout: Arc::new(layout),
            tokens: name(Role::Tokens),
            task_records: name(Role::TaskRecords),
            max_message_bytes: message_limit(&pipeline.topology, &names, &settings, cluster),
            topics,
            settings,
        })
    }

    /// Returns what the plan would be. It changes nothing, and does not wait for a topic.
    pub(crate) fn preview(
        pipeline: &Pipeline,
        routes: &Routes,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Preview, RuntimeError> {
        let missing =
            |name: &str, help: &str| RuntimeError::FixPipeline(format!("topic `{name}` {help}"));
        let mut names = internal::external(pipeline);
        let found = cancel.retry(|| cluster.describe(&names))?;
        if let Some(name) = internal::required(pipeline).iter().find(|it| !found.contains_key(**it))
        {
            return Err(missing(name, "does not exist"));
        }
        let Fitted { pipeline, layout, .. } = fit(pipeline, routes, cluster, cancel)?;
        let internal = internal::of_tasks(&pipeline, &layout);
        names.extend(internal.iter().map(|topic| &*topic.name));
        let found = cancel.retry(|| cluster.describe(&names))?;
        let mut grows = false;
        for topic in &internal {
            let found = found.get(&topic.name);
            topic.check_partitions(found)?;
            let is_small = found.is_some_and(|found| found.partitions < topic.partitions);
            if (found.is_none() || is_small) && !pipeline.topics.create {
                let help =
                    "is missing or too small, and `topics.create` is false; see `weir topics`";
                return Err(missing(&topic.name, help));
            }
            grows |= is_small;
        }
        names.retain(|name| found.contains_key(*name));
        let settings = cancel.retry(|| cluster.settings(&names))?;
        internal::check_settings(&internal, &settings)?;
        let max_message_bytes = message_limit(&pipeline.topology, &names, &settings, cluster);
        Ok(Preview { pipeline, layout, max_message_bytes, grows })
    }

    /// Returns the terms on which an instance with this plan has joined.
    pub(crate) fn join_terms(&self) -> JoinTerms {
        join_terms(&self.pipeline, &self.layout, self.max_message_bytes)
    }

    /// Describes the first difference between the plan and the cluster as it is now.
    pub(crate) fn change(&self, cluster: &dyn Cluster) -> Result<Option<String>, KafkaError> {
        let names: Vec<_> = self.topics.keys().map(String::as_str).collect();
        if let Some(change) = self.change_among(&names, cluster)? {
            return Ok(Some(change));
        }
        let mut missing = internal::optional(&self.pipeline);
        missing.retain(|&name| !self.topics.contains_key(name));
        if !missing.is_empty()
            && let Some(name) = cluster.describe(&missing)?.keys().next()
        {
            return Ok(Some(format!("topic `{name}` exists now")));
        }
        let settings = cluster.settings(&names)?;
        let mut known = settings.keys().filter(|&name| self.settings.contains_key(name));
        let changed = known.find(|name| limits(&settings, name) != self.limits(name));
        Ok(changed.map(|name| format!("topic `{name}` now accepts other records")))
    }

    /// Describes the first difference among the topics `names`, leaving their settings aside.
    pub(crate) fn change_among(
        &self,
        names: &[&str],
        cluster: &dyn Cluster,
    ) -> Result<Option<String>, KafkaError> {
        if names.is_empty() {
            return Ok(None);
        }
        let found = cluster.describe(names)?;
        let mut planned = names.iter().filter_map(|&name| self.topics.get_key_value(name));
        Ok(planned.find_map(|(name, then)| match found.get(name) {
            Some(now) if now.id != then.id => Some(format!("topic `{name}` was replaced")),
            // A broker that lags may still report fewer.
            Some(now) if now.partitions <= then.partitions => None,
            Some(now) => Some(format!(
                "topic `{name}` grew from {} to {} partitions",
                then.partitions, now.partitions
            )),
            None => Some(format!("topic `{name}` was deleted")),
        }))
    }

    pub(crate) fn max_record_bytes(&self) -> usize {
        self.max_message_bytes.saturating_sub(FRAMING_BYTES)
    }

    /// What this one topic takes, whatever the others do.
    pub(crate) fn limits(&self, topic: &str) -> TopicLimits {
        limits(&self.settings, topic)
    }

    /// Whether compaction may remove its tombstones, as far as is known.
    pub(crate) fn may_lose_tombstones(&self, topic: &str) -> bool {
        self.settings(topic).is_none() || self.limits(topic).needs_key
    }

    pub(crate) fn topic_id(&self, topic: &str) -> &str {
        self.topics.get(topic).map_or("", |topic| &topic.id)
    }

    /// Returns an id that is equal only for the same topic in the same cluster.
    pub(crate) fn log_id(&self, topic: &str) -> String {
        format!("{}/{}", self.cluster_id, self.topic_id(topic))
    }

    /// Returns a topic's settings, or `None` if they may not be read.
    pub(crate) fn settings(&self, topic: &str) -> Option<&TopicSettings> {
        self.settings.get(topic)
    }

    /// How long a reader of `topic` may be away and still be sure to see every tombstone.
    pub(crate) fn stale_after_ms(&self, topic: &str) -> i64 {
        number(&self.settings, topic, "delete.retention.ms").unwrap_or(DEFAULT_TOMBSTONE_MS) / 2
    }
}

fn number(settings: &SettingsByTopic, topic: &str, setting: &str) -> Option<i64> {
    settings.get(topic)?.get(setting)?.parse().ok()
}

fn limits(settings: &SettingsByTopic, topic: &str) -> TopicLimits {
    let text =
        |name: &str| settings.get(topic).and_then(|it| it.get(name)).map_or("", String::as_str);
    let of_timestamps = |side: &str| {
        // Before Kafka 3.6, one setting stood for both sides.
        let both =
            [side, "message.timestamp.difference.max.ms"].map(|it| number(settings, topic, it));
        let applies = text("message.timestamp.type") == "CreateTime";
        both.into_iter().flatten().find(|&limit| applies && limit != i64::MAX)
    };
    TopicLimits {
        max_record_bytes: Some(
            (topic_limit(settings, topic) as usize).saturating_sub(FRAMING_BYTES),
        ),
        needs_key: text("cleanup.policy").contains("compact"),
        max_age: of_timestamps(internal::BEHIND),
        max_lead: of_timestamps(internal::AHEAD),
    }
}

fn topic_limit(settings: &SettingsByTopic, topic: &str) -> i64 {
    number(settings, topic, "max.message.bytes").unwrap_or(DEFAULT_MAX_MESSAGE_BYTES)
}

/// The largest message that the producers, and all of `topics` that are written, accept.
fn message_limit(
    topology: &Topology,
    topics: &[&str],
    settings: &SettingsByTopic,
    cluster: &dyn Cluster,
) -> usize {
    let is_only_read = |name: &str| {
        let Some(topic) = topology.topics.iter().position(|topic| topic.name == name) else {
            return false;
        };
        !topology.operators.iter().any(|operator| operator.topics_written().contains(&topic))
    };
    let written = topics.iter().filter(|name| !is_only_read(name));
    let limits = written.map(|name| topic_limit(settings, name));
    // librdkafka accepts no lower limit.
    let smallest = limits.min().unwrap_or(DEFAULT_MAX_MESSAGE_BYTES).max(1000) as usize;
    smallest.min(cluster.max_message_bytes())
}
