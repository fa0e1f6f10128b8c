//! Passes on what a task has counted, and logs the records that were late or that failed.

use std::sync::Once;

use weir_common::LogLimiter;
use weir_engine::Task;
use weir_engine::counters::Counters;
use weir_engine::late::LateByNode;

use super::metrics::Metrics;

/// Adds one task's counts to the instance's metrics, each count once.
#[derive(Default)]
pub struct CountReporter {
    reported: Counters,
}

impl CountReporter {
    pub fn report(&mut self, task: &mut Task, metrics: &Metrics) {
        static DOUBT: Once = Once::new();
        static FAILURES: LogLimiter = LogLimiter::new();
        if let Some(failure) = task.take_failures().first().filter(|_| FAILURES.allows()) {
            tracing::warn!(
                "{failure}; `on_error` lets the task go on. Not every failure is logged: \
                 `weir status` counts them, and `weir tap` shows them"
            );
        }
        let current = task.counters();
        if current == self.reported {
            return;
        }
        if let Some(doubt) = task.time_unit_warning() {
            DOUBT.call_once(|| tracing::warn!("{doubt}"));
        }
        let mut late = LateByNode::new();
        task.take_late(&mut late);
        metrics.late.lock().report(late);
        for (store, counts) in task.take_cache_counts() {
            let mut caches = metrics.caches.lock();
            let total = caches.entry(store.to_owned()).or_default();
            (total.hits, total.misses) = (total.hits + counts.hits, total.misses + counts.misses);
        }
        let mut totals = metrics.nodes.lock();
        for (node, &now) in &current {
            let before = self.reported.get(node).copied().unwrap_or_default();
            *totals.entry(node.clone()).or_default() += now.since(before);
        }
        self.reported = current;
    }
}
