//! Follows the last commit of every task.

use std::sync::Arc;

use super::patience::{Patience, Setback, this_thread};
use super::ports::{Fault, Feed, Fetcher, Partition};
use super::reading;
use super::session::Session;
use super::task_record::TaskRecord;

const QUEUE_BYTES: usize = 64 << 10;

/// Its fields drop in order: the feeds must stop before their fetcher.
pub struct TaskRecords {
    tasks: Vec<(Box<dyn Feed>, Option<TaskRecord>)>,
    fetcher: Arc<dyn Fetcher>,
}

impl TaskRecords {
    /// This thread is woken when a task has committed.
    pub fn open(session: &Session, patience: &Patience) -> Result<Self, Setback> {
        let (fetcher, mut tasks) = (session.cluster.fetcher(QUEUE_BYTES)?, Vec::new());
        for task in 0..session.tasks {
            let partition = Partition::new(&session.task_records, task);
            let held = patience.retry(|| session.cluster.watermarks(&partition))?;
            tasks.push((fetcher.open(&partition, reading::tail(held).start, this_thread())?, None));
        }
        Ok(Self { tasks, fetcher })
    }

    /// Reads what has come, without waiting. Returns whether anything had.
    pub fn follow(&mut self) -> Result<bool, Fault> {
        self.fetcher.serve();
        let mut has_news = false;
        for (feed, last) in &mut self.tasks {
            while let Some(input) = feed.read()? {
                let records = input.records();
                *last = TaskRecord::decode(records.get(records.len() - 1)).ok();
                has_news = true;
            }
        }
        Ok(has_news)
    }

    /// By task.
    pub fn last(&self) -> impl Iterator<Item = Option<&TaskRecord>> + Clone {
        self.tasks.iter().map(|(_, last)| last.as_ref())
    }
}
