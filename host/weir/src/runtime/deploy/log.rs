//! One reader and writer of `APP.deployments`.

use std::sync::Arc;

use weir_pipeline::config::Pipeline;

use super::history::History;
use super::message::{Message, Unreadable};
use crate::runtime::internal::{self, Internal, Role};
use crate::runtime::patience::{Patience, Setback, this_thread};
use crate::runtime::ports::{Cluster, Fault, Feed, Fetcher, Journal, Partition};
use crate::runtime::reading;

const QUEUE_BYTES: usize = 1 << 20;
const KEY: &[u8] = b"deployments";

/// Wakes the thread that opened it when a record comes.
pub struct Log {
    pub history: History,
    partition: Partition,
    feed: Box<dyn Feed>,
    fetcher: Arc<dyn Fetcher>,
    journal: Box<dyn Journal>,
}

impl Log {
    /// Makes the topics if they are missing, and reads to the end.
    pub fn provide(
        pipeline: &Pipeline,
        cluster: &dyn Cluster,
        patience: &Patience,
    ) -> Result<Self, Setback> {
        let topics = [Role::Deployments, Role::Components];
        let topics = topics.map(|role| Internal::single(&pipeline.application, role));
        internal::provide(&topics, pipeline, cluster, patience)?;
        Self::open(&pipeline.application, cluster, patience)
    }

    /// Changes nothing. An application without the topic has an empty history.
    pub fn read(
        application: &str,
        cluster: &dyn Cluster,
        patience: &Patience,
    ) -> Result<History, Setback> {
        let topic = Internal::single(application, Role::Deployments).name;
        if patience.retry(|| cluster.describe(&[&topic]))?.is_empty() {
            return Ok(History::default());
        }
        Ok(Self::open(application, cluster, patience)?.history)
    }

    pub fn open(
        application: &str,
        cluster: &dyn Cluster,
        patience: &Patience,
    ) -> Result<Self, Setback> {
        let partition = internal::first_partition(application, Role::Deployments);
        let offsets = patience.retry(|| cluster.watermarks(&partition))?;
        if offsets.start > 0 {
            return Err(truncated(&partition));
        }
        let fetcher = cluster.fetcher(QUEUE_BYTES)?;
        let feed = fetcher.open(&partition, 0, this_thread())?;
        let (history, journal) = (History::default(), cluster.journal());
        let mut log = Self { history, partition, feed, fetcher, journal };
        log.read_to(offsets.end, patience).map(|()| log)
    }

    /// The offset up to which the history is known.
    pub fn position(&self) -> i64 {
        self.feed.position()
    }

    /// Takes in what has come, without waiting.
    pub fn poll(&mut self) -> Result<(), Setback> {
        self.fetcher.serve();
        let Self { feed, partition, history, .. } = self;
        let explain = |fault| match fault {
            Fault::OutOfRange => truncated(partition),
            fault => fault.into(),
        };
        while let Some(input) = feed.read().map_err(explain)? {
            for row in 0..input.records().len() {
                match Message::decode(input.records().get(row).value.unwrap_or_default()) {
                    Ok(message) => history.apply(message),
                    Err(Unreadable::Foreign) => {
                        tracing::warn!("passing over a record in {partition} that is not weir's");
                    }
                    Err(Unreadable::Newer(format)) => {
                        return Err(Setback::Fatal(format!(
                            "{partition} has a record of format {format}; run a newer weir"
                        )));
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns once the history includes the message, and so tells whether it counted.
    pub fn append(&mut self, message: &Message, patience: &Patience) -> Result<(), Setback> {
        let value = message.encode();
        let offset = patience.retry(|| self.journal.append(&self.partition, KEY, Some(&value)))?;
        if offset < self.position() {
            return Err(truncated(&self.partition));
        }
        self.read_to(offset + 1, patience)
    }

    /// Lends its producer for another topic.
    pub(super) fn journal(&mut self) -> &mut dyn Journal {
        &mut *self.journal
    }

    /// Makes one attempt, and does not wait to read it back.
    pub fn post(&mut self, message: &Message) -> Result<(), Fault> {
        self.journal.append(&self.partition, KEY, Some(&message.encode())).map(drop)
    }

    fn read_to(&mut self, end: i64, patience: &Patience) -> Result<(), Setback> {
        let mut waiting = reading::Waiting::default();
        loop {
            let before = self.position();
            self.poll()?;
            if self.position() >= end {
                return Ok(());
            }
            waiting.doze(self.position() > before, &self.partition, patience)?;
        }
    }
}

pub(super) fn truncated(partition: &Partition) -> Setback {
    Setback::Fatal(format!(
        "topic `{}` has lost records, so it no longer tells which deployment is current. \
         Restore it, or start again with `weir reset`",
        partition.topic
    ))
}
