//! What a plugin costs: the time in its functions, and the memory of its instances.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// The time and memory that all of the process's instances of one plugin take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usage {
    /// The plugin's name in the pipeline.
    pub plugin: String,
    /// The time spent in the plugin's functions so far, for each node by its name.
    pub busy: BTreeMap<String, Duration>,
    /// The size of the running instances' memories and tables.
    pub memory_bytes: u64,
}

/// The counters that a plugin's instances add their [`Usage`] to.
#[derive(Default)]
pub(crate) struct UsageMeter {
    /// The stopwatch of each node, by its name.
    stopwatches: Mutex<BTreeMap<String, Arc<Stopwatch>>>,
    pub memory_bytes: Arc<AtomicU64>,
}

/// The total time of the calls for one node, on all threads.
#[derive(Default)]
pub(crate) struct Stopwatch {
    nanos: AtomicU64,
}

impl Stopwatch {
    pub fn add(&self, time: Duration) {
        self.nanos.fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
    }

    fn total(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(Ordering::Relaxed))
    }
}

impl UsageMeter {
    pub fn stopwatch(&self, node: &str) -> Arc<Stopwatch> {
        let mut stopwatches = self.stopwatches.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(stopwatches.entry(node.to_owned()).or_default())
    }

    pub fn read(&self, plugin: &str) -> Usage {
        let stopwatches = self.stopwatches.lock().unwrap_or_else(PoisonError::into_inner);
        Usage {
            plugin: plugin.to_owned(),
            busy: stopwatches.iter().map(|(node, it)| (node.clone(), it.total())).collect(),
            memory_bytes: self.memory_bytes.load(Ordering::Relaxed),
        }
    }
}
