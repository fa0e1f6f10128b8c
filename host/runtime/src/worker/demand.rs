//! Measures how much of a core each task would use.
//!
//! A task with a backlog counts as busy also while it waits for its turn. Otherwise its load would
//! depend on its neighbours, and change with each move.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(10);

/// The time in which each of a worker's tasks has had work, in this period.
pub struct Demand {
    since: Instant,
    /// With the end of the task's last turn, if it had more to do then.
    tasks: BTreeMap<u32, (Duration, Option<Instant>)>,
}

impl Demand {
    pub fn new(now: Instant) -> Self {
        Self { since: now, tasks: BTreeMap::new() }
    }

    pub fn note_turn(&mut self, task: u32, started: Instant, ended: Instant, has_more: bool) {
        let (busy, waited_since) = self.tasks.entry(task).or_default();
        *busy += ended - waited_since.unwrap_or(started);
        *waited_since = has_more.then_some(ended);
    }

    /// Ends the period if it is over, and returns the percent of it in which each task had work.
    pub fn take(&mut self, now: Instant) -> Option<BTreeMap<u32, u8>> {
        let period = Some(now - self.since).filter(|&it| it >= PERIOD)?;
        let Self { tasks, .. } = std::mem::replace(self, Self::new(now));
        let percent = |busy: Duration| (busy.div_duration_f64(period) * 100.0).min(100.0) as u8;
        Some(tasks.into_iter().map(|(task, (busy, _))| (task, percent(busy))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_counts_in_full_however_many_share_the_worker() {
        let start = Instant::now();
        let at = |tenths: u32| start + PERIOD * tenths / 10;
        let mut demand = Demand::new(start);
        for round in 0..2 {
            (0..5).for_each(|task| {
                demand.note_turn(task, at(5 * round + task), at(5 * round + task + 1), task == 0)
            });
        }
        assert_eq!(demand.take(at(9)), None);
        demand.note_turn(0, at(10), at(10), true);
        assert_eq!(demand.take(at(10)), Some((0..).zip([100, 20, 20, 20, 20]).collect()));
    }
}
