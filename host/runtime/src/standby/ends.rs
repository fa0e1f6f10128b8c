//! Tells standbys whether their tasks have committed, with one request for all of them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use weir_kafka::{Offsets, Partition};

use crate::restore::Restorer;
use crate::sys::{self, Mutex, wall_ms};

/// The least time between two requests.
const INTERVAL: Duration = Duration::from_millis(200);
/// Bounds the requests of an instance with very many standbys that are all busy.
const PAUSE_PER_TASK: Duration = Duration::from_millis(5);

/// Where the records of the tasks that are followed here end.
#[derive(Default)]
pub struct Ends(Mutex<State>);

#[derive(Default)]
struct State {
    tasks: BTreeSet<u32>,
    /// The last answer, when it was heard, and when it was asked for in epoch milliseconds.
    known: Option<(Offsets, Instant, i64)>,
}

impl Ends {
    /// Returns where the task's records end and when that was asked, or `None` while Kafka does not
    /// tell. The task is asked about until [`Self::forget`].
    pub fn of(&self, restorer: &Restorer, task: u32) -> Option<(i64, i64)> {
        let partition = |&task: &u32| Partition::new(&restorer.settings.task_records, task);
        let State { tasks, known } = &mut *self.0.lock();
        let is_new = tasks.insert(task);
        known.take_if(|(_, heard, _)| is_new || sys::now() - *heard >= INTERVAL);
        let (ends, _, asked_at) = known.get_or_insert_with(|| {
            let all = Vec::from_iter(tasks.iter().map(partition));
            let asked_at = wall_ms();
            (restorer.cluster.ends(&all).unwrap_or_default(), sys::now(), asked_at)
        });
        Some((*ends.get(&partition(&task))?, *asked_at))
    }

    pub fn forget(&self, task: u32) {
        self.0.lock().tasks.remove(&task);
    }

    /// Returns the pause between a standby's rounds.
    pub fn pause(&self) -> Duration {
        INTERVAL.max(PAUSE_PER_TASK * self.0.lock().tasks.len() as u32)
    }
}
