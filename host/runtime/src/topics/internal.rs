//! The application's own topics: the one list of them, and what each must be like.

use std::collections::{BTreeMap, BTreeSet};

use weir_kafka::{NewTopic, Partition, TopicInfo, TopicSettings};
use weir_pipeline::config::Pipeline;
use weir_pipeline::topology::{Layout, TopicId, TopicRole};

use super::durability::Replication;
use crate::error::RuntimeError;

/// Kafka's default for `max.message.bytes`.
pub const DEFAULT_MAX_MESSAGE_BYTES: i64 = 1_048_588;
/// The setting for how far ahead a timestamp may be. Kafka 4 allows an hour. Before 3.6 it lacks
/// both this and [`BEHIND`].
pub const AHEAD: &str = "message.timestamp.after.max.ms";
pub const BEHIND: &str = "message.timestamp.before.max.ms";
/// The settings that weir can do without, in the order in which it gives them up.
pub const PREFERENCES: [&str; 5] =
    ["segment.bytes", AHEAD, BEHIND, "min.insync.replicas", "max.message.bytes"];

/// What an internal topic is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It records which topics are the application's own.
    Ownership,
    /// It holds the announcements of the instances.
    Instances,
    /// It says which worker runs each task.
    Assignment,
    /// It is the deployment log.
    Deployments,
    /// It holds the files of deployments, in chunks.
    Components,
    /// It records which dead letters of global tables have been written.
    Letters,
    /// It brings tasks their erasures, replays and corrections. It is made when one first needs it.
    Errands,
    /// It is empty. Each commit gives the group an offset in its task's partition, which the task's
    /// next owner waits for.
    Tokens,
    /// It holds the record that each commit leaves of its task.
    TaskRecords,
    /// It carries records from one stage to the next.
    Repartition,
    /// It is a repartition topic that brings a source's keys to their state.
    Reroute,
    /// It is the durable copy of one store.
    Changelog {
        /// Whether weir deletes its beginning as the store's windows expire.
        trimmed: bool,
    },
}

/// A topic that an application needs for itself.
#[derive(Clone, Debug)]
pub struct InternalTopic {
    /// The topic's whole name, which starts with the application's.
    pub name: String,
    /// How many partitions it needs.
    pub partitions: u32,
    /// What it is for, which decides its settings.
    pub role: Role,
}

impl Role {
    /// Returns the role's name for people and `--json`. If an application has only one such topic,
    /// this also ends the topic's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ownership => "topics",
            Self::Instances => "instances",
            Self::Assignment => "assignment",
            Self::Deployments => "deployments",
            Self::Components => "components",
            Self::Letters => "letters",
            Self::Errands => "errands",
            Self::Tokens => "tokens",
            Self::TaskRecords => "tasks",
            Self::Repartition | Self::Reroute => "repartition",
            Self::Changelog { .. } => "changelog",
        }
    }

    /// The settings without which records could be lost, or kept for ever.
    pub(crate) fn required_settings(self) -> &'static [(&'static str, &'static str)] {
        const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
        const DELETE: (&str, &str) = ("cleanup.policy", "delete");
        const NO_TIME: (&str, &str) = ("retention.ms", "-1");
        const NO_SIZE: (&str, &str) = ("retention.bytes", "-1");
        const OWN_TIMES: (&str, &str) = ("message.timestamp.type", "CreateTime");
        match self {
            Self::Tokens => &[],
            Self::Ownership
            | Self::Instances
            | Self::Assignment
            | Self::Components
            | Self::Letters
            | Self::TaskRecords => &[COMPACT],
            Self::Deployments | Self::Errands => &[DELETE, NO_TIME, NO_SIZE],
            Self::Repartition | Self::Reroute => &[DELETE, NO_TIME, NO_SIZE, OWN_TIMES],
            Self::Changelog { trimmed: false } => &[COMPACT, OWN_TIMES],
            // Brokers delete records on request only where the policy has `delete`.
            Self::Changelog { trimmed: true } => {
                &[("cleanup.policy", "compact,delete"), NO_TIME, NO_SIZE, OWN_TIMES]
            }
        }
    }

    /// Brokers compact and delete only closed segments.
    fn segment_bytes(self) -> u32 {
        match self {
            Self::Instances | Self::Assignment | Self::Letters => 1 << 20,
            Self::TaskRecords => 8 << 20,
            _ => 64 << 20,
        }
    }
}

/// Lists every topic of the application's own.
pub fn all(pipeline: &Pipeline, layout: &Layout) -> Vec<InternalTopic> {
    let single = |role| InternalTopic::single(&pipeline.application, role);
    let singles =
        [Role::Ownership, Role::Instances, Role::Deployments, Role::Components].map(single);
    let errands = for_each_task(pipeline, layout, Role::Errands);
    singles.into_iter().chain([errands]).chain(of_tasks(pipeline, layout)).collect()
}

/// Returns the application's only topic with this role, with a partition for each task.
pub fn for_each_task(pipeline: &Pipeline, layout: &Layout, role: Role) -> InternalTopic {
    InternalTopic {
        partitions: layout.tasks().max(1),
        ..InternalTopic::single(&pipeline.application, role)
    }
}

/// Lists the topics that tasks need. An instance rejoins if one of them changes.
pub fn of_tasks(pipeline: &Pipeline, layout: &Layout) -> Vec<InternalTopic> {
    let topology = &*pipeline.topology;
    let changelogs = topology.stores.iter().filter_map(|store| {
        let role = Role::Changelog { trimmed: store.kind.is_trimmed() };
        let partitions = layout.stages[store.stage];
        Some(InternalTopic { name: store.changelog.clone()?, partitions, role })
    });
    let repartitions = topology.topics.iter().enumerate().filter_map(|(id, topic)| {
        let role = if topology.sender(id)?.1.reroutes { Role::Reroute } else { Role::Repartition };
        Some(InternalTopic { name: topic.name.clone(), partitions: layout.topics[id], role })
    });
    let last = [Role::TaskRecords, Role::Tokens].map(|role| for_each_task(pipeline, layout, role));
    let assignment = InternalTopic::single(&pipeline.application, Role::Assignment);
    let mut global = topology.stages.iter().filter(|it| it.global).flat_map(|it| &it.operators);
    let letters = (global.any(|&id| topology.operators[id].dead_letter_topic().is_some()))
        .then(|| InternalTopic::single(&pipeline.application, Role::Letters));
    changelogs.chain(repartitions).chain(letters).chain(last).chain([assignment]).collect()
}

/// Lists the topics that come into use only if a source's keys turn out not to be where their state
/// is.
pub fn for_rerouting(pipeline: &Pipeline, layout: &Layout) -> Vec<InternalTopic> {
    let groups = pipeline.topology.key_groups.iter().filter(|group| !group.allowed().is_empty());
    let sources = groups.flat_map(|group| &group.sources).filter(|&&it| layout.topics[it] > 0);
    sources.flat_map(|&source| to_reroute(pipeline, layout, source)).collect()
}

/// The source's reroute topic, and then the changelogs that its tables gain.
pub fn to_reroute(pipeline: &Pipeline, layout: &Layout, source: TopicId) -> Vec<InternalTopic> {
    let partitions = layout.topics[source];
    let rerouted = pipeline.rerouted(&[source]);
    let gained = rerouted.topology.stores.iter().skip(pipeline.topology.stores.len());
    let changelogs =
        gained.filter_map(|it| Some((it.changelog.clone()?, Role::Changelog { trimmed: false })));
    let all = [(pipeline.reroute_topic(source), Role::Reroute)].into_iter().chain(changelogs);
    all.map(|(name, role)| InternalTopic { name, partitions, role }).collect()
}

/// Returns partition 0 of the application's only topic with this role.
pub fn first_partition(application: &str, role: Role) -> Partition {
    Partition::new(&InternalTopic::single(application, role).name, 0)
}

/// Returns a layout of single partitions, for listing topics where the counts do not matter or
/// cannot be known.
pub fn nominal_layout(pipeline: &Pipeline) -> Layout {
    let topology = &pipeline.topology;
    Layout { topics: vec![1; topology.topics.len()], stages: vec![1; topology.stages.len()] }
}

/// Lists the names of the user's topics.
pub fn external(pipeline: &Pipeline) -> Vec<&str> {
    let topics = pipeline.topology.topics.iter();
    topics.filter(|topic| topic.role == TopicRole::External).map(|topic| &*topic.name).collect()
}

/// Lists the user's topics without which the pipeline cannot run.
pub fn required(pipeline: &Pipeline) -> Vec<&str> {
    let optional = optional(pipeline);
    external(pipeline).into_iter().filter(|name| !optional.contains(name)).collect()
}

/// Lists the topics that patterns read, any of which may be missing.
pub fn optional(pipeline: &Pipeline) -> Vec<&str> {
    let topology = &pipeline.topology;
    let topics = topology.patterns.iter().flat_map(|pattern| &pattern.topics);
    let names: BTreeSet<_> = topics.map(|&topic| &*topology.topics[topic].name).collect();
    names.into_iter().collect()
}

/// Names every setting that is not as it must be.
pub fn check_settings(
    topics: &[InternalTopic],
    settings: &BTreeMap<String, TopicSettings>,
) -> Result<(), RuntimeError> {
    let wrong = topics.iter().filter_map(|it| Some(it.wrong_settings(settings.get(&it.name)?)));
    let wrong: Vec<_> = wrong.flatten().collect();
    if wrong.is_empty() { Ok(()) } else { Err(RuntimeError::FixPipeline(wrong.join("\n"))) }
}

impl InternalTopic {
    /// The application's only topic with this role, with one partition.
    pub(crate) fn single(application: &str, role: Role) -> Self {
        Self { name: format!("{application}.{}", role.name()), partitions: 1, role }
    }

    /// Returns the topic as weir creates it. `max_message_bytes` is the producers' limit.
    pub fn to_create(
        &self,
        pipeline: &Pipeline,
        replication: Replication,
        max_message_bytes: usize,
    ) -> NewTopic {
        let message_bytes = max_message_bytes.max(DEFAULT_MAX_MESSAGE_BYTES as usize);
        let mut settings = TopicSettings::from([
            ("segment.bytes".into(), self.role.segment_bytes().to_string()),
            ("max.message.bytes".into(), message_bytes.to_string()),
            (AHEAD.into(), i64::MAX.to_string()),
            (BEHIND.into(), i64::MAX.to_string()),
        ]);
        let in_sync = ("min.insync.replicas".into(), replication.in_sync.to_string());
        settings.extend((!replication.is_guess).then_some(in_sync));
        settings.extend(pipeline.topics.config.clone());
        let required = self.role.required_settings().iter();
        settings.extend(required.map(|&(name, value)| (name.into(), value.into())));
        let replication_factor = (!replication.is_guess).then_some(replication.factor);
        NewTopic {
            name: self.name.clone(),
            partitions: self.partitions,
            replication_factor,
            settings,
        }
    }

    pub(crate) fn check_partitions(&self, found: Option<&TopicInfo>) -> Result<(), RuntimeError> {
        let Self { name, partitions: needed, role } = self;
        let Some(has) = found.map(|topic| topic.partitions).filter(|has| has != needed) else {
            return Ok(());
        };
        match role {
            Role::Changelog { .. } => Err(RuntimeError::FixPipeline(format!(
                "the state in topic `{name}` is split over {has} partitions, but its input now has \
                 {needed}, so keys would no longer meet their state.\n\
                 weir cannot even that out where a `repartition` states its `partitions`, or where \
                 keys lie as their producers chose. To start again, use `weir reset`."
            ))),
            Role::Ownership
            | Role::Instances
            | Role::Assignment
            | Role::Deployments
            | Role::Components
            | Role::Letters => Err(RuntimeError::FixPipeline(format!(
                "topic `{name}` has {has} partitions, but must have one"
            ))),
            // It may be older than the state, whose count then says how many are used.
            Role::Reroute => Ok(()),
            Role::Repartition if has > *needed => Err(RuntimeError::FixPipeline(format!(
                "topic `{name}` has {has} partitions, but the pipeline would read only {needed}.\n\
                 Use `repartition: {{ partitions: {has} }}`, or start again with `weir reset`."
            ))),
            _ => Ok(()),
        }
    }

    fn wrong_settings(&self, settings: &TopicSettings) -> Vec<String> {
        let parts = |value: &str| {
            let mut parts: Vec<_> = value.split(',').map(|part| part.trim().to_owned()).collect();
            parts.sort();
            parts
        };
        let wrong = self.role.required_settings().iter().filter_map(|(setting, needed)| {
            let has = settings.get(*setting).filter(|has| parts(has) != parts(needed))?;
            Some(format!(
                "topic `{}` has {setting}={has}, which could lose or corrupt records; set it to \
                 {needed}",
                self.name
            ))
        });
        wrong.collect()
    }
}
