//! What HTTP may see of a running instance.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock, RwLockWriteGuard};
use weir_engine::store::Store;
use weir_engine::{Progress, Stores};
use weir_pipeline::topology::StoreSpec;

use super::deployment::Deployment;
use super::lease::Lease;

/// A commit takes milliseconds. After this, Kafka is in trouble and the caller should know.
const COMMIT_WAIT: Duration = Duration::from_secs(2);

/// Outlives each [`View`].
#[derive(Default)]
pub struct Showcase {
    /// Absent while the instance waits for Kafka or its topics, and when it stops.
    pub view: RwLock<Option<Arc<View>>>,
    pub counters: Arc<Counters>,
}

pub struct View {
    deployment: RwLock<Arc<Deployment>>,
    tasks: Vec<RwLock<Option<Served>>>,
    global: RwLock<Option<Arc<dyn Store>>>,
    /// For each worker, the lease of its tasks once all are open.
    ready: Vec<Mutex<Option<Arc<Lease>>>>,
    stopping: AtomicBool,
}

/// The stores of an open task. They hold only what Kafka has committed.
pub struct Served {
    /// The one that made the last commit, and so the one that can read the stores.
    pub deployment: Arc<Deployment>,
    pub stores: Stores,
    pub progress: Progress,
    pub lease: Arc<Lease>,
}

/// Why this instance cannot answer for a partition now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// It belongs to another instance, or is moving or restoring.
    NotHere,
    /// The group may have given it to another instance.
    LeaseLapsed,
    Committing,
}

impl View {
    pub fn new(deployment: Arc<Deployment>, workers: usize) -> Self {
        Self {
            tasks: (0..deployment.plan.layout.tasks()).map(|_| RwLock::default()).collect(),
            ready: (0..workers).map(|_| Mutex::default()).collect(),
            global: RwLock::default(),
            stopping: AtomicBool::new(false),
            deployment: RwLock::new(deployment),
        }
    }

    /// The newest that this instance is ready to run. Tasks may still run earlier ones.
    pub fn deployment(&self) -> Arc<Deployment> {
        Arc::clone(&self.deployment.read())
    }

    /// Runs `read` on the store that holds a partition of `spec`, between two commits.
    /// A global table has no partition.
    pub fn read<T>(
        &self,
        spec: &StoreSpec,
        partition: Option<u32>,
        read: impl FnOnce(&Arc<dyn Store>, &Progress) -> T,
    ) -> Result<T, Unavailable> {
        let Some(partition) = partition else {
            let global = self.global.read();
            return Ok(read(global.as_ref().ok_or(Unavailable::NotHere)?, &Progress::default()));
        };
        let task = self.tasks.get(partition as usize).ok_or(Unavailable::NotHere)?;
        let task = task.try_read_for(COMMIT_WAIT).ok_or(Unavailable::Committing)?;
        let served = task.as_ref().ok_or(Unavailable::NotHere)?;
        let answer = read(served.stores.holding(spec), &served.progress);
        // Checked last, since the process may have been paused at any point before.
        served.lease.holds_at(Instant::now()).then_some(answer).ok_or(Unavailable::LeaseLapsed)
    }

    /// Queries for the task wait while this is held.
    pub(super) fn gate(&self, task: u32) -> RwLockWriteGuard<'_, Option<Served>> {
        self.tasks[task as usize].write()
    }

    pub(super) fn serve_global(&self, store: Option<Arc<dyn Store>>) {
        *self.global.write() = store;
    }

    pub(super) fn set_ready(&self, worker: usize, lease: Option<Arc<Lease>>) {
        *self.ready[worker].lock() = lease;
    }

    pub(super) fn set_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub fn is_ready(&self) -> bool {
        let now = Instant::now();
        let is_ready = |worker: &Mutex<Option<Arc<Lease>>>| {
            worker.lock().as_ref().is_some_and(|lease| lease.holds_at(now))
        };
        !self.stopping.load(Ordering::Relaxed) && self.ready.iter().all(is_ready)
    }
}

/// A node, and the reason if the records were dropped there.
pub type CounterKey = (String, Option<&'static str>);

/// Sums over every task that this instance has run. Records that an aborted commit made the
/// instance process again count again.
#[derive(Default)]
pub struct Counters {
    pub records: Mutex<BTreeMap<CounterKey, u64>>,
    pub commits: Mutex<Commits>,
}

#[derive(Clone, Copy, Default)]
pub struct Commits {
    pub succeeded: u64,
    pub failed: u64,
}
