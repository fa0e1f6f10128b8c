//! What an instance has counted since it started, over every task that it has run. Records that
//! an aborted commit made it process again count again.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use weir_application::LateLog;
use weir_engine::counters::{CacheCounts, Counters};
use weir_wasm::Histogram;

/// The counters and timings of one instance.
#[derive(Default)]
pub struct Metrics {
    /// The records that each node has taken and dropped.
    pub nodes: Mutex<Counters>,
    pub(crate) late: Mutex<LateLog>,
    /// The hits and misses of each store's cache.
    pub caches: Mutex<BTreeMap<String, CacheCounts>>,
    /// How long commits took, by whether they `succeeded` or `failed`.
    pub commits: Timings<&'static str>,
    /// How long restores took, by whether they read a `changelog` or a `peer`.
    pub restores: Timings<&'static str>,
    /// How long HTTP requests took, by route and status.
    pub requests: Timings<(String, u16)>,
}

/// A histogram of durations for each label, in seconds.
pub struct Timings<Label>(Mutex<BTreeMap<Label, Histogram>>);

impl<Label> Default for Timings<Label> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Label: Ord + Clone> Timings<Label> {
    /// Adds one duration under `label`.
    pub fn observe(&self, label: Label, taken: Duration) {
        self.0.lock().entry(label).or_default().observe(taken.as_secs_f64());
    }

    /// Returns a copy of the histograms as they are now.
    pub fn snapshot(&self) -> BTreeMap<Label, Histogram> {
        self.0.lock().clone()
    }
}
