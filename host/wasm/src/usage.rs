//! What a plugin costs: the time in its functions, and the memory of its instances.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// Over all of the process's instances of one plugin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usage {
    pub plugin: String,
    /// By node.
    pub busy: BTreeMap<String, Duration>,
    pub memory_bytes: u64,
}

#[derive(Default)]
pub(crate) struct UsageMeter {
    /// By node.
    stopwatches: Mutex<BTreeMap<String, Arc<Stopwatch>>>,
    pub memory_bytes: Arc<AtomicU64>,
}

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
