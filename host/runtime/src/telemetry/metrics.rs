//! What an instance has counted since it started, over every task that it has run. Records that
//! an aborted commit made it process again count again.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use weir_application::LateLog;
use weir_engine::counters::{CacheCounts, Counters};
use weir_wasm::Histogram;

#[derive(Default)]
pub struct Metrics {
    pub nodes: Mutex<Counters>,
    pub late: Mutex<LateLog>,
    /// By store.
    pub caches: Mutex<BTreeMap<String, CacheCounts>>,
    /// By outcome.
    pub commits: Timings<&'static str>,
    /// By source.
    pub restores: Timings<&'static str>,
    /// By route and status.
    pub requests: Timings<(String, u16)>,
}

/// In seconds.
pub struct Timings<Label>(Mutex<BTreeMap<Label, Histogram>>);

impl<Label> Default for Timings<Label> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Label: Ord + Clone> Timings<Label> {
    pub fn observe(&self, label: Label, taken: Duration) {
        self.0.lock().entry(label).or_default().observe(taken.as_secs_f64());
    }

    pub fn snapshot(&self) -> BTreeMap<Label, Histogram> {
        self.0.lock().clone()
    }
}
