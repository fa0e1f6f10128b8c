//! Fits a topology to the cluster: waits for the user's topics, and makes and checks weir's own.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_pipeline::config::Pipeline;
use weir_pipeline::topology::{Layout, TopicRole, Topology};

use super::patience::{Patience, Setback};
use super::ports::{Cluster, Fault, NewTopic, TopicInfo, TopicSettings};

/// What a batch of one record adds to the record's own bytes, generously.
const FRAMING_BYTES: usize = 512;
/// Kafka's defaults, for topics whose settings may not be read.
const DEFAULT_MAX_MESSAGE_BYTES: i64 = 1_048_588;
const DEFAULT_TOMBSTONE_MS: i64 = 24 * 60 * 60 * 1000;

/// The cluster as an instance found it. When a topic changes, the instance makes a new plan.
pub struct Plan {
    cluster_id: String,
    pub layout: Arc<Layout>,
    pub topics: BTreeMap<String, TopicInfo>,
    pub tokens: String,
    pub task_records: String,
    pub max_message_bytes: usize,
    settings: BTreeMap<String, TopicSettings>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Tokens,
    TaskRecords,
    Repartition,
    Changelog { trimmed: bool },
}

struct Internal {
    name: String,
    partitions: u32,
    role: Role,
}

impl Plan {
    pub fn make(
        pipeline: &Pipeline,
        cluster: &dyn Cluster,
        patience: &Patience,
    ) -> Result<Self, Setback> {
        let topology = &*pipeline.topology;
        let external = topology.topics.iter().filter(|topic| topic.role == TopicRole::External);
        let external: Vec<_> = external.map(|topic| (&*topic.name, 1)).collect();
        let mut topics = patience.retry(|| present(cluster, &external))?;
        let layout = (topology.layout(|topic| topics[&topology.topics[topic].name].partitions))
            .map_err(|error| Setback::Misfit(error.to_string()))?;

        let tokens = format!("{}.tokens", pipeline.application);
        let task_records = format!("{}.tasks", pipeline.application);
        let internal = internal_topics(topology, &layout, &tokens, &task_records);
        topics.extend(provide(&internal, pipeline, cluster, patience)?);

        let names: Vec<_> = topics.keys().map(String::as_str).collect();
        let settings = patience.retry(|| cluster.settings(&names))?;
        for topic in &internal {
            settings.get(&topic.name).map_or(Ok(()), |settings| topic.check_settings(settings))?;
        }
        let cluster_id = patience.retry(|| cluster.id())?;
        let (layout, max_message_bytes) = (Arc::new(layout), cluster.max_message_bytes());
        let mut plan =
            Self { cluster_id, layout, topics, tokens, task_records, max_message_bytes, settings };
        plan.max_message_bytes = max_message_bytes.min(plan.smallest_message_limit(topology));
        Ok(plan)
    }

    /// Describes the first difference between the plan and the cluster as it is now.
    pub fn change(&self, cluster: &dyn Cluster) -> Result<Option<String>, Fault> {
        let found =
            cluster.describe(&self.topics.keys().map(String::as_str).collect::<Vec<_>>())?;
        Ok(self.topics.iter().find_map(|(name, then)| match found.get(name) {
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

    pub fn max_record_bytes(&self) -> usize {
        self.max_message_bytes.saturating_sub(FRAMING_BYTES)
    }

    pub fn topic_id(&self, topic: &str) -> &str {
        self.topics.get(topic).map_or("", |topic| &topic.id)
    }

    /// The same only for the same topic in the same cluster.
    pub fn log_id(&self, topic: &str) -> String {
        format!("{}/{}", self.cluster_id, self.topic_id(topic))
    }

    /// How long a reader of `topic` may be away and still be sure to see every tombstone.
    pub fn stale_after_ms(&self, topic: &str) -> i64 {
        self.number(topic, "delete.retention.ms").unwrap_or(DEFAULT_TOMBSTONE_MS) / 2
    }

    fn number(&self, topic: &str, setting: &str) -> Option<i64> {
        self.settings.get(topic)?.get(setting)?.parse().ok()
    }

    fn smallest_message_limit(&self, topology: &Topology) -> usize {
        let is_only_read = |name: &str| {
            let Some(topic) = topology.topics.iter().position(|topic| topic.name == name) else {
                return false;
            };
            !topology.operators.iter().any(|operator| super::topics::writes(operator, topic))
        };
        let limits = (self.topics.keys().filter(|name| !is_only_read(name))).map(|name| {
            self.number(name, "max.message.bytes").unwrap_or(DEFAULT_MAX_MESSAGE_BYTES)
        });
        // librdkafka accepts no lower limit.
        limits.min().unwrap_or(DEFAULT_MAX_MESSAGE_BYTES).max(1000) as usize
    }
}

/// Succeeds once each topic has at least the partitions given.
fn present(
    cluster: &dyn Cluster,
    wanted: &[(&str, u32)],
) -> Result<BTreeMap<String, TopicInfo>, Fault> {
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
    if missing.is_empty() { Ok(found) } else { Err(Fault::Transient(missing.join(", "))) }
}

/// Tokens come last, so that no task is handed out before its other partitions exist.
fn internal_topics(
    topology: &Topology,
    layout: &Layout,
    tokens: &str,
    task_records: &str,
) -> Vec<Internal> {
    let changelogs = topology.stores.iter().filter_map(|store| {
        let role = Role::Changelog { trimmed: store.kind.is_trimmed() };
        Some((store.changelog.as_deref()?, layout.stages[store.stage], role))
    });
    let repartitions = (topology.topics.iter().zip(&layout.topics))
        .filter(|(topic, _)| topic.role != TopicRole::External)
        .map(|(topic, &partitions)| (&*topic.name, partitions, Role::Repartition));
    let tasks = layout.tasks().max(1);
    (changelogs.chain(repartitions))
        .chain([(task_records, tasks, Role::TaskRecords), (tokens, tasks, Role::Tokens)])
        .map(|(name, partitions, role)| Internal { name: name.to_owned(), partitions, role })
        .collect()
}

/// Changes nothing unless every topic that exists can be used.
fn provide(
    internal: &[Internal],
    pipeline: &Pipeline,
    cluster: &dyn Cluster,
    patience: &Patience,
) -> Result<BTreeMap<String, TopicInfo>, Setback> {
    let names: Vec<_> = internal.iter().map(|topic| &*topic.name).collect();
    let found = patience.retry(|| cluster.describe(&names))?;
    let check = |found: &BTreeMap<String, TopicInfo>| {
        internal.iter().try_for_each(|topic| topic.check_partitions(found.get(&topic.name)))
    };
    check(&found)?;
    for topic in internal.iter().filter(|_| pipeline.topics.create) {
        let Internal { name, partitions, .. } = topic;
        match found.get(name) {
            None => {
                tracing::info!(partitions, "creating topic `{name}`");
                patience.retry(|| topic.create(pipeline, cluster))?;
            }
            Some(found) if found.partitions < *partitions => {
                tracing::info!(partitions, "adding partitions to topic `{name}`");
                patience.retry(|| cluster.grow(name, *partitions))?;
            }
            Some(_) => {}
        }
    }
    let wanted: Vec<_> = internal.iter().map(|topic| (&*topic.name, topic.partitions)).collect();
    let found = patience.retry(|| present(cluster, &wanted))?;
    check(&found).map(|()| found)
}

impl Internal {
    fn check_partitions(&self, found: Option<&TopicInfo>) -> Result<(), Setback> {
        let Self { name, partitions: needed, role } = self;
        let Some(has) = found.map(|topic| topic.partitions).filter(|has| has != needed) else {
            return Ok(());
        };
        match role {
            Role::Changelog { .. } => Err(Setback::Misfit(format!(
                "the state in topic `{name}` is split over {has} partitions, but its input now has \
                 {needed}, so keys would no longer meet their state.\n\
                 To keep the state, put a node with `repartition: {{ partitions: {has} }}` before \
                 the stateful one. To start again, choose a new `application` name."
            ))),
            Role::Repartition if has > *needed => Err(Setback::Misfit(format!(
                "topic `{name}` has {has} partitions, but the pipeline would read only {needed}.\n\
                 Use `repartition: {{ partitions: {has} }}`, or choose a new `application` name."
            ))),
            _ => Ok(()),
        }
    }

    /// The settings without which records could be lost, or kept for ever.
    fn required_settings(&self) -> &'static [(&'static str, &'static str)] {
        const NO_TIME: (&str, &str) = ("retention.ms", "-1");
        const NO_SIZE: (&str, &str) = ("retention.bytes", "-1");
        const OWN_TIMES: (&str, &str) = ("message.timestamp.type", "CreateTime");
        match self.role {
            Role::Tokens => &[],
            Role::TaskRecords => &[("cleanup.policy", "compact")],
            Role::Repartition => &[("cleanup.policy", "delete"), NO_TIME, NO_SIZE, OWN_TIMES],
            Role::Changelog { trimmed: false } => &[("cleanup.policy", "compact"), OWN_TIMES],
            // Brokers delete records on request only where the policy has `delete`.
            Role::Changelog { trimmed: true } => {
                &[("cleanup.policy", "compact,delete"), NO_TIME, NO_SIZE, OWN_TIMES]
            }
        }
    }

    fn check_settings(&self, settings: &TopicSettings) -> Result<(), Setback> {
        let parts = |value: &str| {
            let mut parts: Vec<_> = value.split(',').map(|part| part.trim().to_owned()).collect();
            parts.sort();
            parts
        };
        for (setting, needed) in self.required_settings() {
            if let Some(has) = settings.get(*setting).filter(|has| parts(has) != parts(needed)) {
                return Err(Setback::Misfit(format!(
                    "topic `{}` has {setting}={has}, which could lose or corrupt records; \
                     set it to {needed}",
                    self.name
                )));
            }
        }
        Ok(())
    }

    fn create(&self, pipeline: &Pipeline, cluster: &dyn Cluster) -> Result<(), Fault> {
        // Brokers compact and delete only closed segments.
        let segment_bytes: u32 = if self.role == Role::TaskRecords { 8 << 20 } else { 64 << 20 };
        let message_bytes = cluster.max_message_bytes().max(DEFAULT_MAX_MESSAGE_BYTES as usize);
        let mut settings = TopicSettings::from([
            ("segment.bytes".into(), segment_bytes.to_string()),
            ("max.message.bytes".into(), message_bytes.to_string()),
        ]);
        settings.extend(pipeline.topics.config.clone());
        settings.extend(
            self.required_settings().iter().map(|&(name, value)| (name.into(), value.into())),
        );
        let mut topic = NewTopic {
            name: self.name.clone(),
            partitions: self.partitions,
            replication_factor: pipeline.topics.replication_factor,
            settings,
        };
        // Kafka 4 refuses timestamps over an hour ahead. Before 3.6 it lacks the setting.
        const AHEAD: &str = "message.timestamp.after.max.ms";
        topic.settings.entry(AHEAD.into()).or_insert_with(|| i64::MAX.to_string());
        match cluster.create(&topic) {
            Err(Fault::Permanent(reason)) if reason.contains(AHEAD) => {
                topic.settings.remove(AHEAD);
                cluster.create(&topic)
            }
            outcome => outcome,
        }
    }
}
