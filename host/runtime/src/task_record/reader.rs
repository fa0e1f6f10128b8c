//! Follows the last commit of every task.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::record::Input;
use weir_kafka::{Cluster, Feed, Fetcher, KafkaError, Partition};

use super::TaskRecord;
use crate::error::RuntimeError;
use crate::sys::{CancelToken, this_thread};
use crate::topics::{InternalTopic, Role, reading};

const QUEUE_BYTES: usize = 64 << 10;

/// The last record of each task, kept up to date.
pub struct TaskRecords {
    partitions: Vec<Partition>,
    tasks: Vec<(Box<dyn Feed>, Option<TaskRecord>)>,
    fetcher: Arc<dyn Fetcher>,
}

impl TaskRecords {
    /// Starts to follow every task. The calling thread is woken when one has committed.
    pub fn open(
        application: &str,
        count: u32,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let fetcher = cluster.fetcher(QUEUE_BYTES)?;
        let mut tasks = Vec::new();
        let topic = InternalTopic::single(application, Role::TaskRecords).name;
        let partitions: Vec<_> = (0..count).map(|task| Partition::new(&topic, task)).collect();
        for partition in &partitions {
            let held = cancel.retry(|| cluster.watermarks(partition))?;
            tasks.push((fetcher.open(partition, reading::tail(held).start, this_thread())?, None));
        }
        Ok(Self { partitions, tasks, fetcher })
    }

    /// Reads what has come, without waiting. Returns whether anything had.
    pub fn follow(&mut self) -> Result<bool, KafkaError> {
        self.fetcher.serve();
        let mut has_news = false;
        for (feed, last) in &mut self.tasks {
            while let Some(input) = feed.read()? {
                *last = decode_last(&input);
                has_news = true;
            }
        }
        Ok(has_news)
    }

    /// Reads until it has every commit that had begun before this call, and then took effect.
    pub fn catch_up(
        &mut self,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        let ends = reading::ends(cluster, &self.partitions, cancel)?;
        let mut waiting = reading::StallWatch::default();
        loop {
            self.follow()?;
            let mut feeds = self.partitions.iter().zip(&self.tasks);
            match feeds.find(|(partition, (feed, _))| feed.position() < ends[partition]) {
                Some((partition, _)) => waiting.park(false, partition, cancel)?,
                None => return Ok(()),
            }
        }
    }

    /// Lists the last record of each task, in order of the tasks.
    pub fn last(&self) -> impl Iterator<Item = Option<&TaskRecord>> + Clone {
        self.tasks.iter().map(|(_, last)| last.as_ref())
    }
}

/// The last record of each task that has one, as far as no open transaction hides it.
pub fn last_of_each(
    application: &str,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<BTreeMap<u32, TaskRecord>, RuntimeError> {
    read_tails(application, |feed| feed.is_caught_up(), cluster, cancel)
}

/// Waits until each commit that is under way has taken effect or been aborted, whoever began it.
pub fn await_open_commits(
    application: &str,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    read_tails(application, |_| false, cluster, cancel).map(drop)
}

/// Reads each partition to its high watermark, or until `is_enough`. Returns the last records.
fn read_tails(
    application: &str,
    is_enough: fn(&dyn Feed) -> bool,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<BTreeMap<u32, TaskRecord>, RuntimeError> {
    let topic = InternalTopic::single(application, Role::TaskRecords).name;
    let Some(found) = cancel.retry(|| cluster.describe(&[&topic]))?.remove(&topic) else {
        return Ok(BTreeMap::new());
    };
    let fetcher = cluster.fetcher(QUEUE_BYTES)?;
    let mut feeds = Vec::new();
    for partition in (0..found.partitions).map(|task| Partition::new(&topic, task)) {
        let tail = reading::tail(cancel.retry(|| cluster.watermarks(&partition))?);
        if !tail.is_empty() {
            feeds.push((fetcher.open(&partition, tail.start, this_thread())?, tail.end, partition));
        }
    }
    let mut all = BTreeMap::new();
    for (mut feed, end, partition) in feeds {
        let mut last = None;
        let mut waiting = reading::StallWatch::default();
        while feed.position() < end && !is_enough(&*feed) {
            match feed.read()? {
                Some(input) => last = decode_last(&input),
                None => waiting.park(false, &partition, cancel)?,
            }
        }
        all.extend(last.map(|last| (partition.number, last)));
    }
    Ok(all)
}

fn decode_last(input: &Input) -> Option<TaskRecord> {
    let records = input.records();
    TaskRecord::decode(records.get(records.len() - 1)).ok()
}
