//! Tells standbys whether their tasks have committed, with one request for all of them.

use std::time::{Duration, Instant};

use weir_kafka::{Offsets, Partition};

use crate::restore::Restorer;
use crate::sys::{self, Mutex, wall_ms};

/// The least time between two requests.
pub const INTERVAL: Duration = Duration::from_millis(200);

/// Where each task's records ended, when that was heard, and when it was asked in epoch milliseconds.
#[derive(Default)]
pub struct Ends(Mutex<Option<(Offsets, Instant, i64)>>);

impl Ends {
    /// Returns where the task's records end and when that was asked, or `None` while Kafka does not
    /// tell.
    pub fn of(&self, restorer: &Restorer, task: u32) -> Option<(i64, i64)> {
        let partition = |task| Partition::new(&restorer.settings.task_records, task);
        let mut known = self.0.lock();
        known.take_if(|(_, heard, _)| sys::now() - *heard >= INTERVAL);
        let (ends, _, asked_at) = known.get_or_insert_with(|| {
            let all = Vec::from_iter((0..restorer.settings.tasks).map(partition));
            let asked_at = wall_ms();
            (restorer.cluster.ends(&all).unwrap_or_default(), sys::now(), asked_at)
        });
        Some((*ends.get(&partition(task))?, *asked_at))
    }
}
