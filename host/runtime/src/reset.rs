//! Makes a stopped application new again.
//!
//! A mark in the record of ownership, `APP.topics`, comes first and keeps instances from starting.
//! That record is deleted last. Every step between can be repeated, so a reset that was killed
//! only has to be run again. Local state names its changelogs by id, and goes stale with them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use uuid::Uuid;
use weir_kafka::{Acl, KafkaError, Offsets, Operation, Partition, ResetAdmin, TopicInfo};
use weir_pipeline::config::Pipeline;
use weir_pipeline::topology::{Op, OperatorId, Topology};

use crate::error::RuntimeError;
use crate::sys::{self, CancelToken};
use crate::topics::{self, InternalTopic, Ownership, Role, acl};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long after `failover_timeout` the group may take to drop a dead member.
const EVICTION_MARGIN: Duration = Duration::from_secs(3);

/// Where streams start after a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetPoint {
    /// The first record that each partition holds.
    Earliest,
    /// The end of each partition at the time of the reset.
    Latest,
    /// The first record at or after a time.
    Time {
        /// That time, in epoch milliseconds.
        epoch_ms: i64,
    },
}

/// The reset of one application.
pub struct Reset<'a> {
    /// The pipeline, which names the application and its sources.
    pub pipeline: &'a Pipeline,
    /// The way to Kafka.
    pub cluster: &'a dyn ResetAdmin,
    /// Ends the reset's waits and retries.
    pub cancel: &'a CancelToken,
    /// Where streams start afterwards. Without it, each starts where its `start` says.
    pub to: Option<ResetPoint>,
}

/// What a reset does. Its JSON is the output of `weir reset --json`.
#[derive(Serialize)]
pub struct Changes {
    /// The names of the topics that are deleted.
    pub deleted: Vec<String>,
    /// Where each source starts afterwards.
    pub sources: Vec<Rewound>,
}

/// One source after a reset.
#[derive(Serialize)]
pub struct Rewound {
    /// The name of the source's topic.
    pub topic: String,
    /// Whether the source is a table, which is read from its beginning so that it lacks no rows.
    pub table: bool,
    /// Where reading starts.
    #[serde(flatten)]
    pub start: SourceStart,
}

/// Where one source is read from after a reset.
#[derive(Serialize)]
#[serde(tag = "start", content = "offsets", rename_all = "lowercase")]
pub enum SourceStart {
    /// The topic's beginning, as it is when the application next starts.
    Earliest,
    /// The topic's end, as it is when the application next starts.
    Latest,
    /// These offsets, one for each partition.
    Offsets(Vec<i64>),
}

impl Reset<'_> {
    /// Returns what the reset would do, and changes nothing. It fails where the reset would.
    pub fn preview(&self) -> Result<Changes, RuntimeError> {
        self.await_silence()?;
        self.await_empty_group()?;
        let ownership = Ownership::read(&self.pipeline.application, self.cluster, self.cancel)?;
        self.check_nothing_is_left(&ownership)?;
        let deleted = self.owned(&ownership)?;
        let names: Vec<_> = deleted.iter().map(String::as_str).collect();
        let needs = names.iter().map(|name| Acl::topic(Operation::Delete, name)).collect();
        acl::verify("cannot reset", &needs, &self.cancel.retry(|| self.cluster.health(&names))?)?;
        Ok(Changes { deleted, sources: self.sources()? })
    }

    /// Carries out the `changes` from [`Self::preview`], and returns them as they were made.
    pub fn apply(&self, mut changes: Changes) -> Result<Changes, RuntimeError> {
        let Self { pipeline, cluster, cancel, .. } = *self;
        let mark = Uuid::new_v4().to_string();
        let mut ownership = Ownership::empty(&pipeline.application);
        if !changes.deleted.is_empty() {
            ownership.mark_reset(&mark, true, cluster, cancel)?;
            // An instance may have started since the preview. None can from here on.
            if let Err(live) = self.await_empty_group() {
                ownership.mark_reset(&mark, false, cluster, cancel)?;
                return Err(live);
            }
            ownership = Ownership::read(&pipeline.application, cluster, cancel)?;
            changes.deleted = self.owned(&ownership)?;
        }
        let (record, others): (Vec<_>, Vec<_>) =
            changes.deleted.iter().partition(|name| **name == ownership.partition.topic);
        // Topics before the group: an instance that is about to join can commit nothing after this.
        self.delete(&others)?;
        cancel.retry(|| cluster.delete_group())?;
        let offsets: Offsets = changes.sources.iter().flat_map(Rewound::offsets).collect();
        if !offsets.is_empty() {
            cancel.retry(|| cluster.set_offsets(&offsets))?;
        }
        self.delete(&record)?;
        Ok(changes)
    }

    /// Fails if an instance announces itself, which it does before it joins the group and while it
    /// is out of it.
    fn await_silence(&self) -> Result<(), RuntimeError> {
        let roster = InternalTopic::single(&self.pipeline.application, Role::Instances).name;
        if self.describe(&[&roster])?.is_empty() {
            return Ok(());
        }
        let end = || self.cancel.retry(|| self.cluster.watermarks(&Partition::new(&roster, 0)));
        // Two heartbeats.
        let before = end()?;
        let deadline = sys::now() + self.pipeline.failover_timeout / 3;
        while sys::now() < deadline {
            self.cancel.sleep(POLL_INTERVAL)?;
            if end()? != before {
                return Err(self.live("an instance is announcing itself"));
            }
        }
        Ok(())
    }

    /// Waits for the group to empty. An instance that was killed, or has an `--instance-id`, stays
    /// in it for a while.
    fn await_empty_group(&self) -> Result<(), RuntimeError> {
        let deadline = sys::now() + self.pipeline.failover_timeout + EVICTION_MARGIN;
        loop {
            let mut hosts = self.cancel.retry(|| self.cluster.member_hosts())?;
            if hosts.is_empty() {
                return Ok(());
            }
            if sys::now() >= deadline {
                hosts.sort();
                hosts.dedup();
                return Err(self.live(&format!("its group has members on {}", hosts.join(", "))));
            }
            self.cancel.sleep(POLL_INTERVAL)?;
        }
    }

    fn live(&self, sign: &str) -> RuntimeError {
        let application = &self.pipeline.application;
        RuntimeError::Fatal(format!(
            "application `{application}` is running: {sign}. Stop every instance first"
        ))
    }

    /// Fails if an unrecorded topic would outlast the reset. Input that is read again into state
    /// that stays would count twice.
    fn check_nothing_is_left(&self, ownership: &Ownership) -> Result<(), RuntimeError> {
        let used = topics::all(self.pipeline, &topics::nominal_layout(self.pipeline));
        let found = self.describe(&used.iter().map(|topic| &*topic.name).collect::<Vec<_>>())?;
        let unknown = ownership.unowned_in_use(&found, self.cluster, self.cancel)?;
        let Some(name) = unknown.first() else { return Ok(()) };
        Err(RuntimeError::Fatal(format!(
            "topic `{name}` holds records that the pipeline would use, but the application did not \
             record it as its own, so a reset will not delete it. If it is the application's, \
             delete it yourself or run `weir topics --adopt`"
        )))
    }

    /// The recorded topics that still exist, and the record itself if weir has written to it.
    fn owned(&self, ownership: &Ownership) -> Result<Vec<String>, RuntimeError> {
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
    fn delete(&self, topics: &[&String]) -> Result<(), RuntimeError> {
        let names: Vec<_> = topics.iter().map(|name| name.as_str()).collect();
        let before = self.describe(&names)?;
        for name in before.keys() {
            tracing::info!("deleting topic `{name}`");
            self.cancel.retry(|| self.cluster.delete(name))?;
        }
        self.cancel.retry(|| {
            let mut found = self.cluster.describe(&names)?.into_iter();
            let left = found.find(|(name, topic)| before.get(name) == Some(topic));
            left.map_or(Ok(()), |(name, _)| {
                Err(KafkaError::Retriable(format!("topic `{name}` is still there")))
            })
        })
    }

    fn sources(&self) -> Result<Vec<Rewound>, RuntimeError> {
        let topology = &*self.pipeline.topology;
        let mut sources = Vec::new();
        for (reader, topic) in topology.readers(false) {
            let Op::Source(source) = &topology.operators[reader].op else { continue };
            if topology.patterns.iter().any(|pattern| pattern.stand_in == Some(topic)) {
                continue;
            }
            let topic = topology.topics[topic].name.clone();
            let table = is_table(topology, reader);
            let start = match (self.to.filter(|_| !table), source.start_at_latest) {
                (None | Some(ResetPoint::Earliest), false) => SourceStart::Earliest,
                (None, true) => SourceStart::Latest,
                (Some(target), _) => SourceStart::Offsets(self.offsets(&topic, target)?),
            };
            sources.push(Rewound { topic, table, start });
        }
        Ok(sources)
    }

    fn offsets(&self, topic: &str, target: ResetPoint) -> Result<Vec<i64>, RuntimeError> {
        let found = self.cancel.retry(|| topics::present(self.cluster, &[(topic, 1)]))?;
        let offset = |partition: &Partition| {
            // The end first: a record that arrives during the search must not be skipped.
            let all = self.cluster.watermarks(partition)?;
            Ok(match target {
                ResetPoint::Earliest => all.start,
                ResetPoint::Latest => all.end,
                ResetPoint::Time { epoch_ms } => {
                    self.cluster.first_offset_since(partition, epoch_ms)?.unwrap_or(all.end)
                }
            })
        };
        let partitions = (0..found[topic].partitions).map(|number| Partition::new(topic, number));
        partitions.map(|partition| self.cancel.retry(|| offset(&partition))).collect()
    }

    fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>, RuntimeError> {
        self.cancel.retry(|| self.cluster.describe(topics))
    }
}

impl Rewound {
    fn offsets(&self) -> Offsets {
        let SourceStart::Offsets(offsets) = &self.start else { return Offsets::new() };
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
