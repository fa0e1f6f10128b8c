//! Passes on what a task has counted, and logs the records that `on_error` let it get past.

use std::sync::Once;

use weir_engine::Task;
use weir_engine::counters;

use super::view::Counters;
use crate::throttle::Throttle;

#[derive(Default)]
pub struct Tally {
    reported: counters::Counters,
}

impl Tally {
    pub fn report(&mut self, task: &mut Task, totals: &Counters) {
        static DOUBT: Once = Once::new();
        static FAILURES: Throttle = Throttle::new();
        if let Some(failure) = task.take_failures().first().filter(|_| FAILURES.allows()) {
            tracing::warn!(
                "{failure}; `on_error` lets the task go on, and /metrics counts them all"
            );
        }
        let current = task.counters();
        if current == self.reported {
            return;
        }
        if let Some(doubt) = task.doubt_time_unit() {
            DOUBT.call_once(|| tracing::warn!("{doubt}"));
        }
        let mut totals = totals.records.lock();
        for (node, now) in &current {
            let before = self.reported.get(node).copied().unwrap_or_default();
            *totals.entry((node.clone(), None)).or_default() += now.records - before.records;
            for (reason, count) in now.drops() {
                let key = (node.clone(), Some(reason.name()));
                *totals.entry(key).or_default() += count - before.dropped(reason);
            }
        }
        self.reported = current;
    }
}
