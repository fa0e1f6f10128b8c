//! Dead letters of global tables. Every instance meets the same failing records, at every load.
//!
//! `APP.letters` holds, for each partition, the offset before which the letters are written. It
//! changes in one transaction with them. All instances share one transactional id, so whoever
//! reads that offset while it has the id either commits on top of it or is fenced.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_engine::headers;
use weir_engine::record::{Output, Record, Records};
use weir_kafka::{Fetcher, KafkaError, Outgoing, Partition, Producer, ProducerSpec};
use weir_pipeline::config::Guarantee;
use weir_pipeline::topology::TopicId;

use super::context::GlobalContext;
use crate::deployment::Deployment;
use crate::error::RuntimeError;
use crate::sys::CancelToken;
use crate::topics::{self, Role, reading};

const FORMAT: u32 = 1;
/// Instances take the id from each other at different times within this, so that one gets through.
const LONGEST_PAUSE_MS: u32 = 1000;

/// A record of `APP.letters`: the offset before which one partition's letters are written.
#[derive(Serialize, Deserialize)]
struct Mark {
    format: u32,
    offset: i64,
}

/// Letters, and the topic and partition that each goes to.
#[derive(Default)]
struct Bundle {
    records: Records,
    destinations: Vec<(TopicId, u32)>,
}

/// Writes the dead letters of global tables, once for the whole application.
pub struct Letters<'a> {
    /// The letters not yet written, by the partition that they are about. A batch that waited for a
    /// schema may be processed in another partition's turn, and no mark may move until it is whole.
    held: BTreeMap<Partition, Bundle>,
    context: &'a GlobalContext,
    cancel: CancelToken,
    marks: Partition,
    producer: Option<Box<dyn Producer>>,
    attempts: u32,
}

impl<'a> Letters<'a> {
    pub fn new(context: &'a GlobalContext, cancel: &CancelToken) -> Self {
        let marks = topics::first_partition(&context.settings.application, Role::Letters);
        let held = BTreeMap::new();
        let cancel = cancel.clone();
        Self { held, context, cancel, marks, producer: None, attempts: 0 }
    }

    /// Drops the held letters, for when every partition is read again from its checkpoint.
    pub fn forget_held(&mut self) {
        self.held.clear();
    }

    /// Returns once some instance has written the letters about `source`, whose batch is done.
    /// Holds the rest of `outputs` for their own partitions' turns.
    pub fn deliver(
        &mut self,
        deployment: &Deployment,
        fetcher: &dyn Fetcher,
        (topic, source): (TopicId, &Partition),
        outputs: &[Output],
    ) -> Result<(), RuntimeError> {
        for (topic, partition, letter) in outputs.iter().flat_map(Output::iter) {
            let about = source_partition(letter).unwrap_or_else(|| source.clone());
            let bundle = self.held.entry(about).or_default();
            bundle.records.push(letter);
            bundle.destinations.push((topic, partition));
        }
        let Some(Bundle { records, destinations }) = self.held.remove(source) else {
            return Ok(());
        };
        let letters = || destinations.iter().zip((0..).map(|row| records.get(row)));
        let last = letters().map(|(_, letter)| source_offset(letter)).max().unwrap_or(0);
        let key = mark_key(deployment, topic, source.number);
        let mut has_paused = false;
        let mark = serde_json::to_vec(&Mark { format: FORMAT, offset: last + 1 }).ok();
        loop {
            let written_before = self.read_mark(fetcher, &key)?;
            if written_before > last {
                return Ok(());
            }
            let Some(mut producer) = self.producer.take() else {
                (if has_paused { self.connect(deployment) } else { self.pause() })?;
                has_paused = !has_paused;
                continue;
            };
            let topics = &deployment.topology().topics;
            let new = letters().filter(|&(_, letter)| source_offset(letter) >= written_before);
            let mut new = new.map(|(&(topic, partition), record)| Outgoing {
                topic: &topics[topic].name,
                partition,
                record,
                receipt: None,
            });
            let key = Some(key.as_bytes());
            let value = mark.as_deref();
            let record = Record { key, value, headers: &[], timestamp: -1 };
            let mark = Outgoing { topic: &self.marks.topic, partition: 0, record, receipt: None };
            // Without a transaction, the mark must not overtake its letters.
            let sent = (producer.begin())
                .and_then(|()| producer.send(&mut new))
                .and_then(|()| producer.send(&mut [mark].into_iter()))
                .and_then(|()| producer.commit());
            match sent {
                Ok(()) => {
                    self.producer = Some(producer).filter(|producer| producer.is_connected());
                    return Ok(());
                }
                Err(KafkaError::Retriable(reason)) => {
                    tracing::info!("trying a global table's dead letters again: {reason}");
                }
                Err(lasting) => return Err(lasting.into()),
            }
        }
    }

    fn pause(&mut self) -> Result<(), RuntimeError> {
        self.attempts += 1;
        let seed = format!("{} {}", self.attempts, self.context.settings.member_name(0));
        let ms = crc32fast::hash(seed.as_bytes()) % LONGEST_PAUSE_MS;
        self.cancel.sleep(Duration::from_millis(ms.into()))
    }

    fn connect(&mut self, deployment: &Deployment) -> Result<(), RuntimeError> {
        let is_atomic = self.context.settings.guarantee == Guarantee::ExactlyOnce;
        let mut producer = self.context.cluster.lone_producer(ProducerSpec {
            transactional_id: is_atomic.then(|| self.marks.topic.clone()),
            max_message_bytes: deployment.plan.max_message_bytes,
        })?;
        self.cancel.retry(|| producer.connect())?;
        self.producer = Some(producer);
        Ok(())
    }

    /// Returns the offset that is marked under `key`. It waits for any transaction that is open.
    fn read_mark(&self, fetcher: &dyn Fetcher, key: &str) -> Result<i64, RuntimeError> {
        let held = self.cancel.retry(|| self.context.cluster.watermarks(&self.marks))?;
        let mut offset = 0;
        let is_unreadable = reading::read(fetcher, &self.marks, held, &self.cancel, |record| {
            match serde_json::from_slice(record.value.unwrap_or_default()) {
                _ if record.key != Some(key.as_bytes()) => {}
                Ok(Mark { format: FORMAT, offset: marked }) => offset = marked,
                _ => return ControlFlow::Break(()),
            }
            ControlFlow::Continue(())
        })?;
        let newer = || format!("a newer weir, or something else, wrote {}", self.marks);
        if is_unreadable { Err(RuntimeError::Fatal(newer())) } else { Ok(offset) }
    }
}

/// Returns the key of a partition's mark. It names the stores, since a table that reads the topic
/// differently has a new store, and other records may fail for that.
fn mark_key(deployment: &Deployment, topic: TopicId, partition: u32) -> String {
    let topology = deployment.topology();
    let stores = topology.stores.iter().filter(|store| {
        let stage = &topology.stages[store.stage];
        stage.global && topology.inputs(stage).any(|(_, input)| input == topic)
    });
    let mut names: Vec<_> = stores.map(|store| &*store.name).collect();
    names.sort_unstable();
    let id = deployment.plan.topic_id(&topology.topics[topic].name);
    format!("{id} {partition} {}", names.join(" "))
}

fn source_partition(letter: Record<'_>) -> Option<Partition> {
    let number = header(letter, "weir.error.partition")?.parse().ok()?;
    Some(Partition::new(header(letter, "weir.error.topic")?, number))
}

/// Returns the offset of the record that a letter is about, which every letter of a source states.
fn source_offset(letter: Record<'_>) -> i64 {
    header(letter, "weir.error.offset").and_then(|offset| offset.parse().ok()).unwrap_or(0)
}

fn header<'a>(letter: Record<'a>, wanted: &str) -> Option<&'a str> {
    let (_, value) = headers::iter(letter.headers).find(|(name, _)| *name == wanted.as_bytes())?;
    str::from_utf8(value?).ok()
}
