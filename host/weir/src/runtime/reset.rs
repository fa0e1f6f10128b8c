//! Makes a stopped application new again.
//!
//! A mark in the [record of ownership](Ownership) comes first and keeps instances from starting.
//! That record is deleted last. Every step between can be repeated, so a reset that was killed
//! only has to be run again. Local state names its changelogs by id, and goes stale with them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use uuid::Uuid;
use weir_pipeline::config::Pipeline;
use weir_pipeline::topology::{Op, OperatorId, Topology};

use super::acl::{self, Acl, Operation};
use super::internal::{self, Internal, Ownership, Role};
use super::patience::{Patience, Setback};
use super::ports::{Cluster, Fault, Offsets, Partition, TopicInfo};
use super::topics;
use crate::os;

const GLANCE: Duration = Duration::from_millis(100);
/// How long after `failover_timeout` the group may take to drop a dead member.
const EVICTION_MARGIN: Duration = Duration::from_secs(3);

/// What a reset asks of Kafka beyond what an instance does. The group is the application's.
pub trait Steward: Cluster {
    fn member_hosts(&self) -> Result<Vec<String>, Fault>;
    /// Succeeds if there is none. Fails while it has members.
    fn delete_group(&self) -> Result<(), Fault>;
    fn set_offsets(&self, offsets: &Offsets) -> Result<(), Fault>;
    /// Of the first record whose timestamp is `time_ms` or later.
    fn first_offset_since(&self, partition: &Partition, time_ms: i64)
    -> Result<Option<i64>, Fault>;
}

/// Where streams start after a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Earliest,
    Latest,
    Time { epoch_ms: i64 },
}

pub struct Reset<'a> {
    pub pipeline: &'a Pipeline,
    pub cluster: &'a dyn Steward,
    pub patience: &'a Patience,
    /// Without it, each stream starts where its `start` says.
    pub to: Option<Target>,
}

/// Its JSON is `weir reset --json`.
#[derive(Serialize)]
pub struct Changes {
    pub deleted: Vec<String>,
    pub sources: Vec<Rewound>,
}

#[derive(Serialize)]
pub struct Rewound {
    pub topic: String,
    /// A table is read from its beginning, since it would otherwise lack rows.
    pub table: bool,
    #[serde(flatten)]
    pub start: Start,
}

#[derive(Serialize)]
#[serde(tag = "start", content = "offsets", rename_all = "lowercase")]
pub enum Start {
    /// As the topic is when the application next starts.
    Earliest,
    Latest,
    /// By partition.
    Offsets(Vec<i64>),
}

impl Reset<'_> {
    /// Changes nothing. Fails if the reset would.
    pub fn preview(&self) -> Result<Changes, Setback> {
        self.await_silence()?;
        self.await_empty_group()?;
        let ownership = Ownership::read(&self.pipeline.application, self.cluster, self.patience)?;
        self.check_nothing_is_left(&ownership)?;
        let deleted = self.owned(&ownership)?;
        let names: Vec<_> = deleted.iter().map(String::as_str).collect();
        let needs = names.iter().map(|name| Acl::topic(Operation::Delete, name)).collect();
        acl::verify("cannot reset", &needs, &self.patience.retry(|| self.cluster.survey(&names))?)?;
        Ok(Changes { deleted, sources: self.sources()? })
    }

    pub fn apply(&self, mut changes: Changes) -> Result<Changes, Setback> {
        let Self { pipeline, cluster, patience, .. } = *self;
        let (mark, mut ownership) =
            (Uuid::new_v4().to_string(), Ownership::empty(&pipeline.application));
        if !changes.deleted.is_empty() {
            ownership.mark_reset(&mark, true, cluster, patience)?;
            // An instance may have started since the preview. None can from here on.
            if let Err(live) = self.await_empty_group() {
                ownership.mark_reset(&mark, false, cluster, patience)?;
                return Err(live);
            }
            ownership = Ownership::read(&pipeline.application, cluster, patience)?;
            changes.deleted = self.owned(&ownership)?;
        }
        let (record, others): (Vec<_>, Vec<_>) =
            changes.deleted.iter().partition(|name| **name == ownership.partition.topic);
        // Topics before the group: an instance that is about to join can commit nothing after this.
        self.delete(&others)?;
        patience.retry(|| cluster.delete_group())?;
        let offsets: Offsets = changes.sources.iter().flat_map(Rewound::offsets).collect();
        if !offsets.is_empty() {
            patience.retry(|| cluster.set_offsets(&offsets))?;
        }
        self.delete(&record)?;
        Ok(changes)
    }

    /// An instance announces itself before it joins the group, and while it is out of it.
    fn await_silence(&self) -> Result<(), Setback> {
        let roster = Internal::single(&self.pipeline.application, Role::Instances).name;
        if self.describe(&[&roster])?.is_empty() {
            return Ok(());
        }
        let end = || self.patience.retry(|| self.cluster.watermarks(&Partition::new(&roster, 0)));
        // Two heartbeats.
        let (before, deadline) = (end()?, os::now() + self.pipeline.failover_timeout / 3);
        while os::now() < deadline {
            self.patience.sleep(GLANCE)?;
            if end()? != before {
                return Err(self.live("an instance is announcing itself"));
            }
        }
        Ok(())
    }

    /// An instance that was killed, or has an `--instance-id`, stays in the group for a while.
    fn await_empty_group(&self) -> Result<(), Setback> {
        let deadline = os::now() + self.pipeline.failover_timeout + EVICTION_MARGIN;
        loop {
            let mut hosts = self.patience.retry(|| self.cluster.member_hosts())?;
            if hosts.is_empty() {
                return Ok(());
            }
            if os::now() >= deadline {
                hosts.sort();
                hosts.dedup();
                return Err(self.live(&format!("its group has members on {}", hosts.join(", "))));
            }
            self.patience.sleep(GLANCE)?;
        }
    }

    fn live(&self, sign: &str) -> Setback {
        let application = &self.pipeline.application;
        Setback::Fatal(format!(
            "application `{application}` is running: {sign}. Stop every instance first"
        ))
    }

    /// Input that is read again into state that stays would count twice.
    fn check_nothing_is_left(&self, ownership: &Ownership) -> Result<(), Setback> {
        let used = internal::all(self.pipeline, &internal::nominal_layout(self.pipeline));
        let found = self.describe(&used.iter().map(|topic| &*topic.name).collect::<Vec<_>>())?;
        let unknown = ownership.unowned_in_use(&found, self.cluster, self.patience)?;
        let Some(name) = unknown.first() else { return Ok(()) };
        Err(Setback::Fatal(format!(
            "topic `{name}` holds records that the pipeline would use, but the application did not \
             record it as its own, so a reset will not delete it. If it is the application's, \
             delete it yourself or run `weir topics --adopt`"
        )))
    }

    /// The recorded topics that still exist, and the record itself if weir has written to it.
    fn owned(&self, ownership: &Ownership) -> Result<Vec<String>, Setback> {
        // Whoever may write the record must not be able to have other topics deleted.
        let prefix = format!("{}.", self.pipeline.application);
        let names = ownership.topics.keys().map(String::as_str);
        let names: Vec<_> = names.filter(|name| name.starts_with(&prefix)).collect();
        let found = self.describe(&names)?.into_iter();
        let owned = found.filter(|(name, topic)| ownership.owns(name, topic)).map(|(name, _)| name);
        let is_used = !ownership.topics.is_empty() || !ownership.resets.is_empty();
        Ok(owned.chain(is_used.then(|| ownership.partition.topic.clone())).collect())
    }

    /// Returns when the topics are seen to be gone, so that the next start makes new ones.
    fn delete(&self, topics: &[&String]) -> Result<(), Setback> {
        let names: Vec<_> = topics.iter().map(|name| name.as_str()).collect();
        let before = self.describe(&names)?;
        for name in before.keys() {
            tracing::info!("deleting topic `{name}`");
            self.patience.retry(|| self.cluster.delete(name))?;
        }
        self.patience.retry(|| {
            let mut found = self.cluster.describe(&names)?.into_iter();
            let left = found.find(|(name, topic)| before.get(name) == Some(topic));
            left.map_or(Ok(()), |(name, _)| {
                Err(Fault::Transient(format!("topic `{name}` is still there")))
            })
        })
    }

    fn sources(&self) -> Result<Vec<Rewound>, Setback> {
        let topology = &*self.pipeline.topology;
        let mut sources = Vec::new();
        for (reader, topic) in topics::readers(topology, false) {
            let Op::Source(source) = &topology.operators[reader].op else { continue };
            let (topic, table) = (topology.topics[topic].name.clone(), is_table(topology, reader));
            let start = match (self.to.filter(|_| !table), source.start_at_latest) {
                (None | Some(Target::Earliest), false) => Start::Earliest,
                (None, true) => Start::Latest,
                (Some(target), _) => Start::Offsets(self.offsets(&topic, target)?),
            };
            sources.push(Rewound { topic, table, start });
        }
        Ok(sources)
    }

    fn offsets(&self, topic: &str, target: Target) -> Result<Vec<i64>, Setback> {
        let found = self.patience.retry(|| internal::present(self.cluster, &[(topic, 1)]))?;
        let offset = |partition: &Partition| {
            // The end first: a record that arrives during the search must not be skipped.
            let all = self.cluster.watermarks(partition)?;
            Ok(match target {
                Target::Earliest => all.start,
                Target::Latest => all.end,
                Target::Time { epoch_ms } => {
                    self.cluster.first_offset_since(partition, epoch_ms)?.unwrap_or(all.end)
                }
            })
        };
        let partitions = (0..found[topic].partitions).map(|number| Partition::new(topic, number));
        partitions.map(|partition| self.patience.retry(|| offset(&partition))).collect()
    }

    fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>, Setback> {
        self.patience.retry(|| self.cluster.describe(topics))
    }
}

impl Rewound {
    fn offsets(&self) -> Offsets {
        let Start::Offsets(offsets) = &self.start else { return Offsets::new() };
        (0..)
            .map(|number| Partition::new(&self.topic, number))
            .zip(offsets.iter().copied())
            .collect()
    }
}

/// Whether the source's records are a table's rows just as they are.
fn is_table(topology: &Topology, source: OperatorId) -> bool {
    topology.operators.iter().any(|operator| {
        matches!(operator.op, Op::Materialize(_))
            && operator.inputs.iter().any(|edge| edge.from == source)
    })
}
