//! Which stores an instance shows to queries, as its tasks open, commit and close.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{MappedRwLockWriteGuard, RwLockWriteGuard};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use weir_engine::query::Changed;
use weir_engine::{Commit, Progress};
use weir_kafka::Partition;

use super::lease::Lease;
use super::reading::{Changing, Global, Reading, Served, Standby, Unavailable};
use crate::deployment::Deployment;
use crate::deployment::current::CurrentDeployment;
use crate::sys::{self, Mutex, RwLock};

/// The stores that queries may read on this instance. No lock here is held while Kafka or a guest is called.
pub struct View {
    current: Arc<CurrentDeployment>,
    tasks: Vec<TaskView>,
    global: RwLock<Option<Global>>,
    changed: Notify,
    /// For each worker, the lease of its tasks once all are open.
    ready: Vec<Mutex<Option<Arc<Lease>>>>,
    /// For each worker, whether it has ever had that.
    was_ready: Vec<AtomicBool>,
    stopping: AtomicBool,
}

#[derive(Default)]
struct TaskView {
    shown: RwLock<Shown>,
    /// Since the last commit began.
    was_read: AtomicBool,
}

#[derive(Default)]
struct Shown {
    served: Option<Served>,
    changing: Changing,
    standby: Option<Standby>,
}

/// Queries for what a commit changes wait while this lives.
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

    /// The newest that this instance is ready to run. Tasks may still run earlier ones.
    pub fn deployment(&self) -> Arc<Deployment> {
        self.current.get()
    }

    pub fn tasks(&self) -> u32 {
        self.tasks.len() as u32
    }

    pub fn serves(&self, task: u32) -> bool {
        self.tasks.get(task as usize).is_some_and(|view| view.shown.read().served.is_some())
    }

    /// Ends when any commit does, or the global tables move on.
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
        let lapsed = shown.served.as_ref().filter(|it| stale && !it.lease.holds_at(sys::now()));
        let lapsed = lapsed.map(Served::as_standby);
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

    /// No query reads the task while this is held, so hold it only for a moment.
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

    /// Call before Kafka is asked to commit.
    pub(crate) fn committing(&self, task: u32, commit: &Commit) -> Committing<'_> {
        let view = &self.tasks[task as usize];
        // A task that no one asks does not pay for listing its keys.
        let is_asked = view.was_read.swap(false, Ordering::Relaxed);
        let changing =
            if is_asked { Changing::Only(Changed::by(commit)) } else { Changing::Anything };
        view.shown.write().changing = changing;
        Committing { view: self, task }
    }

    /// Returns once no query reads what was there before.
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

    /// Call once the store has all before `offset`.
    pub(crate) fn advance_global(&self, partition: &Partition, offset: i64) {
        if let Some(global) = &mut *self.global.write() {
            global.offsets.insert(partition.clone(), offset);
        }
        self.changed.notify_waiters();
    }

    pub(crate) fn set_ready(&self, worker: usize, lease: Option<Arc<Lease>>) {
        self.was_ready[worker].fetch_or(lease.is_some(), Ordering::Relaxed);
        *self.ready[worker].lock() = lease;
    }

    pub(crate) fn set_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Whether it has been ready, and is not stopping. It then has state, even without Kafka.
    pub fn is_ready_for_stale(&self) -> bool {
        !self.stopping.load(Ordering::Relaxed)
            && self.was_ready.iter().all(|it| it.load(Ordering::Relaxed))
    }

    pub fn is_ready(&self) -> bool {
        let now = sys::now();
        let is_ready = |worker: &Mutex<Option<Arc<Lease>>>| {
            worker.lock().as_ref().is_some_and(|lease| lease.holds_at(now))
        };
        !self.stopping.load(Ordering::Relaxed) && self.ready.iter().all(is_ready)
    }
}
