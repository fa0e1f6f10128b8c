//! Which stores an instance shows to queries, as its tasks open, commit and close.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{MappedRwLockWriteGuard, RwLockWriteGuard};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use weir_engine::query::Changed;
use weir_engine::{Commit, Progress};
use weir_kafka::Partition;

use super::journal::Journal;
use super::lease::Lease;
use super::reading::{Changing, Global, Reading, Served, Standby, Unavailable};
use crate::deployment::Deployment;
use crate::deployment::current::CurrentDeployment;
use crate::state::directory::Claim;
use crate::sys::{self, Mutex, RwLock};

/// The stores that queries may read on this instance. No lock here is held while Kafka or a guest is called.
pub struct View {
    current: Arc<CurrentDeployment>,
    tasks: Vec<TaskView>,
    global: RwLock<Option<Global>>,
    changed: Notify,
    /// The lease of each worker whose tasks are all open.
    ready: Vec<Mutex<Option<Arc<Lease>>>>,
    /// Whether each worker has ever been ready.
    was_ready: Vec<AtomicBool>,
    stopping: AtomicBool,
}

/// What queries see of one task.
#[derive(Default)]
struct TaskView {
    shown: RwLock<Shown>,
    /// Whether a query has read the task since its last commit began.
    was_read: AtomicBool,
    journal: Journal,
}

/// The stores that a task shows, as its owner or as a standby.
#[derive(Default)]
struct Shown {
    served: Option<Served>,
    changing: Changing,
    standby: Option<Standby>,
}

/// A commit that is under way. Queries for what it changes wait while this lives.
pub(crate) struct Committing<'a> {
    view: &'a View,
    task: u32,
}

impl Drop for Committing<'_> {
    fn drop(&mut self) {
        self.view.tasks[self.task as usize].shown.write().changing = Changing::Nothing;
        self.view.changed.notify_waiters();
    }
}

impl View {
    pub(crate) fn new(current: Arc<CurrentDeployment>, workers: usize) -> Self {
        Self {
            tasks: (0..current.get().plan.layout.tasks()).map(|_| TaskView::default()).collect(),
            ready: (0..workers).map(|_| Mutex::default()).collect(),
            was_ready: (0..workers).map(|_| AtomicBool::default()).collect(),
            global: RwLock::default(),
            changed: Notify::new(),
            stopping: AtomicBool::new(false),
            current,
        }
    }

    /// Returns the newest deployment that this instance is ready to run. Tasks may still run
    /// earlier ones.
    pub fn deployment(&self) -> Arc<Deployment> {
        self.current.get()
    }

    /// Returns how many tasks the application has.
    pub fn tasks(&self) -> u32 {
        self.tasks.len() as u32
    }

    /// Whether the task is open here, whatever the state of its lease.
    pub fn serves(&self, task: u32) -> bool {
        self.tasks.get(task as usize).is_some_and(|view| view.shown.read().served.is_some())
    }

    /// Returns what the task's latest commits here have changed.
    pub fn journal(&self, task: u32) -> Option<&Journal> {
        self.tasks.get(task as usize).map(|view| &view.journal)
    }

    /// Returns a future that ends when any commit does, or when the global tables move on.
    pub fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    /// Reads a task, or without one the global tables. With `stale` a standby will do.
    /// The task's next commit waits for `read`, which must be brief.
    pub fn read<T>(
        &self,
        task: Option<u32>,
        stale: bool,
        read: impl FnOnce(&Reading<'_>) -> T,
    ) -> Result<T, Unavailable> {
        let changing = &Changing::Nothing;
        let Some(task) = task else {
            let global = self.global.read();
            let Global { deployment, stores, offsets } =
                global.as_ref().ok_or(Unavailable::NotHere)?;
            let progress = &Progress::default();
            let global = Some(offsets);
            return Ok(read(&Reading {
                deployment,
                stores,
                progress,
                changing,
                standby: None,
                global,
            }));
        };
        let view = self.tasks.get(task as usize).ok_or(Unavailable::NotHere)?;
        view.was_read.store(true, Ordering::Relaxed);
        let shown = view.shown.read();
        // An owner whose lease has lapsed may have been replaced, so it counts only as a standby.
        let has_lapsed = |served: &&Served| stale && !served.lease.holds_at(sys::now());
        let lapsed = shown.served.as_ref().filter(has_lapsed).map(Served::as_standby);
        let served = shown.served.as_ref().filter(|_| lapsed.is_none());
        let Some(Served { deployment, stores, progress, lease, .. }) = served else {
            let standby = lapsed.as_ref().or(shown.standby.as_ref()).filter(|_| stale);
            let Standby { deployment, stores, progress, .. } =
                standby.ok_or(Unavailable::NotHere)?;
            return Ok(read(&Reading {
                deployment,
                stores,
                progress,
                changing,
                standby,
                global: None,
            }));
        };
        let changing = &shown.changing;
        let answer =
            read(&Reading { deployment, stores, progress, changing, standby: None, global: None });
        // Checked last, since the process may have been paused at any point before.
        lease.holds_at(sys::now()).then_some(answer).ok_or(Unavailable::LeaseLapsed)
    }

    /// Lends a task's claim to `work`, if the task runs here under an earlier deployment than `number`.
    /// The task cannot close meanwhile.
    pub(crate) fn with_claim<T>(
        &self,
        task: u32,
        number: u64,
        work: impl FnOnce(&Claim) -> T,
    ) -> Option<T> {
        let shown = self.tasks.get(task as usize)?.shown.read();
        let served = shown.served.as_ref().filter(|served| served.deployment.number < number)?;
        Some(work(&*served.claim.upgrade()?))
    }

    /// Locks what the task serves. No query reads the task meanwhile, so hold it only for a moment.
    pub(crate) fn gate(&self, task: u32) -> MappedRwLockWriteGuard<'_, Option<Served>> {
        RwLockWriteGuard::map(self.tasks[task as usize].shown.write(), |shown| &mut shown.served)
    }

    /// Stops answering as the owner. What was committed still serves stale reads, until its stores
    /// close.
    pub(crate) fn retire(&self, task: u32) {
        let mut shown = self.tasks[task as usize].shown.write();
        if let Some(served) = shown.served.take() {
            shown.standby = Some(served.as_standby());
        }
    }

    /// Makes queries wait for `commit`. Call it before Kafka is asked to commit.
    pub(crate) fn committing(&self, task: u32, commit: &Commit) -> Committing<'_> {
        let view = &self.tasks[task as usize];
        // A task that no one asks does not pay for listing its keys.
        let is_asked = view.was_read.swap(false, Ordering::Relaxed);
        let changing =
            if is_asked { Changing::Only(Changed::by(commit)) } else { Changing::Anything };
        view.shown.write().changing = changing;
        Committing { view: self, task }
    }

    /// Replaces the task's standby, and returns once no query reads the old one.
    pub(crate) fn serve_standby(&self, task: u32, standby: Option<Standby>) {
        let _before =
            std::mem::replace(&mut self.tasks[task as usize].shown.write().standby, standby);
    }

    pub(crate) fn update_standby(&self, task: u32, update: impl FnOnce(&mut Standby)) {
        if let Some(standby) = &mut self.tasks[task as usize].shown.write().standby {
            update(standby);
        }
    }

    pub(crate) fn serve_global(&self, global: Option<Global>) {
        *self.global.write() = global;
    }

    /// Has `write` bring the global tables to `offset` in `partition`. No query sees rows that are ahead
    /// of the position which it reports.
    pub(crate) fn advance_global<E>(
        &self,
        partition: &Partition,
        offset: i64,
        write: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        let mut global = self.global.write();
        write()?;
        if let Some(global) = &mut *global {
            global.offsets.insert(partition.clone(), offset);
        }
        drop(global);
        self.changed.notify_waiters();
        Ok(())
    }

    pub(crate) fn set_ready(&self, worker: usize, lease: Option<Arc<Lease>>) {
        self.was_ready[worker].fetch_or(lease.is_some(), Ordering::Relaxed);
        *self.ready[worker].lock() = lease;
    }

    pub(crate) fn set_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Whether the instance has been ready and is not stopping. It then has state, even without
    /// Kafka.
    pub fn is_ready_for_stale(&self) -> bool {
        !self.stopping.load(Ordering::Relaxed)
            && self.was_ready.iter().all(|it| it.load(Ordering::Relaxed))
    }

    /// Whether every worker has settled its tasks and holds its lease, and the instance is not
    /// stopping. This is for the readiness probe; a query goes by its own task.
    pub fn is_ready(&self) -> bool {
        let now = sys::now();
        let is_ready = |worker: &Mutex<Option<Arc<Lease>>>| {
            worker.lock().as_ref().is_some_and(|lease| lease.holds_at(now))
        };
        !self.stopping.load(Ordering::Relaxed) && self.ready.iter().all(is_ready)
    }
}
