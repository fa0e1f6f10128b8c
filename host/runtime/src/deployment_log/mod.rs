//! The topic `APP.deployments`, which decides what runs.
//!
//! Its records are each a `message`. Every process folds them into the same `history`, so Kafka's
//! order settles races and no instance leads. The files that a deployment needs lie in `blobs`.

pub mod batch;
pub mod errands;
pub mod files;
pub mod history;
pub mod intervention;
pub mod listing;
pub mod message;

pub(crate) mod blobs;
pub(crate) mod manifest;

mod backup;

use std::sync::Arc;

use weir_kafka::{Appender, Cluster, Feed, Fetcher, KafkaError, Partition};
use weir_pipeline::config::Pipeline;
use weir_pipeline::plan::Ledger;

use self::backup::Backup;
use self::history::History;
use self::message::{Message, Unreadable};
use crate::error::RuntimeError;
use crate::sys::{CancelToken, this_thread};
use crate::topics::{self, InternalTopic, Ownership, Role, reading};

const QUEUE_BYTES: usize = 1 << 20;
const KEY: &[u8] = b"deployments";

/// A reader and writer of the deployment log. It wakes the thread that opened it when a record
/// comes.
pub struct DeploymentLog {
    /// What the records that have been read amount to.
    pub history: History,
    partition: Partition,
    topic_id: String,
    feed: Box<dyn Feed>,
    fetcher: Arc<dyn Fetcher>,
    appender: Box<dyn Appender>,
}

impl DeploymentLog {
    /// Makes the topics if they are missing, and reads to the end.
    pub(crate) fn provide(
        pipeline: &Pipeline,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let topics = [Role::Deployments, Role::Components];
        let topics = topics.map(|role| InternalTopic::single(&pipeline.application, role));
        topics::provide(&topics, pipeline, cluster, cancel)?;
        let mut log = Self::open(&pipeline.application, cluster, cancel)?;
        if let Some(restored) = restoration(&log.history, &pipeline.application, cluster, cancel)? {
            // The backup may be that of a first deployment which has only just been made.
            log.read_to(cancel.retry(|| cluster.watermarks(&log.partition))?.end, cancel)?;
            if log.history.number() == 0 {
                tracing::warn!("{} was lost, so it begins again from its backup", log.partition);
                log.append(&restored, cancel)?;
            }
        }
        Ok(log)
    }

    /// Reads the history, and changes nothing. It is empty if there is neither a topic nor a
    /// backup.
    pub fn read(
        application: &str,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<History, RuntimeError> {
        let topic = InternalTopic::single(application, Role::Deployments).name;
        let mut history = match cancel.retry(|| cluster.describe(&[&topic]))?.is_empty() {
            true => History::default(),
            false => Self::open(application, cluster, cancel)?.history,
        };
        if let Some(restored) = restoration(&history, application, cluster, cancel)? {
            history.apply(restored);
        }
        Ok(history)
    }

    /// Opens the topic, which must exist, and reads to its end.
    pub(crate) fn open(
        application: &str,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let partition = topics::first_partition(application, Role::Deployments);
        let found = cancel.retry(|| topics::present(cluster, &[(&partition.topic, 1)]))?;
        let topic_id = found[&partition.topic].id.clone();
        let offsets = cancel.retry(|| cluster.watermarks(&partition))?;
        if offsets.start > 0 {
            return Err(RuntimeError::Fatal(format!(
                "topic `{}` has lost its beginning, so it no longer tells which deployment is \
                 current. Delete it, and weir begins it again from its backup, with the state intact",
                partition.topic
            )));
        }
        let fetcher = cluster.lone_fetcher(QUEUE_BYTES)?;
        let feed = fetcher.open(&partition, 0, this_thread())?;
        let history = History::default();
        let appender = cluster.appender();
        let mut log = Self { history, partition, topic_id, feed, fetcher, appender };
        log.read_to(offsets.end, cancel).map(|()| log)
    }

    /// The offset up to which the history is known.
    pub(crate) fn position(&self) -> i64 {
        self.feed.position()
    }

    /// Fails if the topic was deleted or replaced, which a feed would not tell.
    pub(crate) fn check_topic(&self, cluster: &dyn Cluster) -> Result<(), RuntimeError> {
        let name = &*self.partition.topic;
        match cluster.describe(&[name]) {
            Ok(found) if found.get(name).is_none_or(|it| it.id != self.topic_id) => {
                Err(replaced(&self.partition))
            }
            _ => Ok(()),
        }
    }

    /// Takes in what has come, without waiting.
    pub(crate) fn poll(&mut self) -> Result<(), RuntimeError> {
        self.fetcher.serve();
        let Self { feed, partition, history, .. } = self;
        let explain = |error| match error {
            KafkaError::OutOfRange => replaced(partition),
            error => error.into(),
        };
        while let Some(input) = feed.read().map_err(explain)? {
            for row in 0..input.records().len() {
                match Message::decode(input.records().get(row).value.unwrap_or_default()) {
                    Ok(message) => history.apply(message),
                    Err(Unreadable::Foreign) => {
                        tracing::warn!("passing over a record in {partition} that is not weir's");
                    }
                    Err(Unreadable::Newer(format)) => {
                        return Err(RuntimeError::Fatal(format!(
                            "{partition} has a record of format {format}; run a newer weir"
                        )));
                    }
                }
            }
        }
        Ok(())
    }

    /// Writes a message, and returns once the history includes it and so tells whether it counted.
    pub(crate) fn append(
        &mut self,
        message: &Message,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        let value = message.encode();
        let offset = cancel.retry(|| self.appender.append(&self.partition, KEY, Some(&value)))?;
        if offset < self.position() {
            return Err(replaced(&self.partition));
        }
        self.read_to(offset + 1, cancel)
    }

    /// Makes one attempt to back up the history with `ledger`, if that is the current deployment's.
    pub(crate) fn back_up(&mut self, application: &str, ledger: &Ledger) -> Result<(), KafkaError> {
        let summary = self.history.summary().filter(|it| it.current.number == ledger.deployment());
        let Some(summary) = summary else { return Ok(()) };
        let backup = serde_json::json!(Backup { summary, ledger: ledger.clone() });
        Ownership::write_backup(application, backup, &mut *self.appender)
    }

    /// Lends its producer for another topic.
    fn appender(&mut self) -> &mut dyn Appender {
        &mut *self.appender
    }

    /// Makes one attempt to write a message, and does not wait to read it back.
    pub(crate) fn post(&mut self, message: &Message) -> Result<(), KafkaError> {
        self.appender.append(&self.partition, KEY, Some(&message.encode())).map(drop)
    }

    fn read_to(&mut self, end: i64, cancel: &CancelToken) -> Result<(), RuntimeError> {
        let mut waiting = reading::StallWatch::default();
        loop {
            let before = self.position();
            self.poll()?;
            if self.position() >= end {
                return Ok(());
            }
            waiting.park(self.position() > before, &self.partition, cancel)?;
        }
    }
}

/// What an empty history must begin with, if the application has had a deployment.
fn restoration(
    history: &History,
    application: &str,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<Option<Message>, RuntimeError> {
    if history.number() > 0 {
        return Ok(None);
    }
    let backup = Backup::read(application, cluster, cancel)?;
    Ok(backup.map(|backup| Message::Restored(Box::new(backup.summary))))
}

fn replaced(partition: &Partition) -> RuntimeError {
    RuntimeError::Retry(format!("topic `{}` was deleted, or has lost records", partition.topic))
}
