//! The threads that wait for Kafka on a worker's behalf, so that the worker never does.

use std::sync::Arc;

use weir_kafka::Fetcher;

use crate::deployment::current::CurrentDeployment;
use crate::error::RuntimeError;
use crate::restore::open::Opened;
use crate::restore::{Restore, Restorer};
use crate::state::local::LocalState;
use crate::state::permits::Purpose;
use crate::sys::mpsc::{self, Receiver, Sender};
use crate::sys::{CancelToken, Job, this_thread};
use crate::task::commit::{CommitOutcome, Committer, Transaction};

/// What a background thread tells its worker.
pub enum BackgroundEvent {
    /// The producer is ready, and none of its earlier transactions is open.
    Connected,
    /// A commit has ended.
    Ended(CommitOutcome),
    /// An attempt to open a task has ended.
    Opened { task: u32, attempt: u64, result: Box<Result<Opened, RuntimeError>> },
}

/// Where a task's stores come from when it opens.
pub enum StoreOrigin {
    /// The task has just had them.
    Kept(Arc<LocalState>),
    Disk,
    /// What is on disk has failed, and is discarded first.
    Nothing,
}

/// A worker's commit thread, and a thread for each task that is opening. Each wakes the worker
/// when it has a [`BackgroundEvent`]. Dropping this waits for all of them.
pub struct Background {
    opener: Opener,
    transactions: Option<Sender<Transaction>>,
    commit_reports: Receiver<BackgroundEvent>,
    /// The commit thread, and those that dispose of things.
    jobs: Vec<Job<()>>,
    /// The tasks that are opening, each with the number of its attempt.
    openings: Vec<(u32, u64, OpeningJob)>,
}

/// The thread that opens one task. The inner error concerns only that task.
type OpeningJob = Job<Result<Opened, RuntimeError>>;

/// Opens tasks under the current deployment.
#[derive(Clone)]
pub struct Opener {
    pub restorer: Arc<Restorer>,
    pub current: Arc<CurrentDeployment>,
    pub fetcher: Arc<dyn Fetcher>,
}

impl Background {
    /// Starts the commit thread. Call it on the worker's thread, which is the one that will be
    /// woken.
    pub fn start(committer: Committer, opener: Opener) -> Result<Self, RuntimeError> {
        let (transactions, orders) = mpsc::channel();
        let (reports, commit_reports) = mpsc::channel();
        let worker = this_thread();
        let report = move |report| {
            // A worker that has gone needs no reports.
            drop(reports.send(report));
            worker.wake_by_ref();
        };
        let commits = Job::spawn("weir-commit", move |cancel| {
            commit_all(committer, &orders, &report, cancel)
        })?;
        Ok(Self {
            opener,
            transactions: Some(transactions),
            commit_reports,
            jobs: vec![commits],
            openings: Vec::new(),
        })
    }

    /// Starts a commit, which is answered by [`BackgroundEvent::Ended`] and then
    /// [`BackgroundEvent::Connected`].
    pub fn commit(&self, transaction: Transaction) {
        if let Some(transactions) = &self.transactions {
            // If the thread has gone, its result says why.
            drop(transactions.send(transaction));
        }
    }

    /// Starts to open a task, which is answered by [`BackgroundEvent::Opened`]. The token cancels
    /// that.
    pub fn open(
        &mut self,
        task: u32,
        attempt: u64,
        origin: StoreOrigin,
    ) -> Result<CancelToken, RuntimeError> {
        let opener = self.opener.clone();
        let job = Job::spawn("weir-restore", move |cancel| Ok(opener.open(task, origin, cancel)))?;
        let cancel = job.token().clone();
        self.openings.push((task, attempt, job));
        Ok(cancel)
    }

    /// Drops what may take time to free.
    pub fn dispose(&mut self, spent: impl Send + 'static) -> Result<(), RuntimeError> {
        let job = Job::spawn("weir-dispose", move |_| {
            drop(spent);
            Ok(())
        });
        job.map(|job| self.jobs.push(job))
    }

    /// Returns the next report, without waiting. It fails if a thread has.
    pub fn report(&mut self) -> Result<Option<BackgroundEvent>, RuntimeError> {
        if let Ok(report) = self.commit_reports.try_recv() {
            return Ok(Some(report));
        }
        Job::reap(&mut self.jobs)?;
        let mut openings = self.openings.iter().enumerate();
        let Some((index, result)) = openings.find_map(|(index, it)| Some((index, it.2.poll()?)))
        else {
            return Ok(None);
        };
        let (task, attempt, _) = self.openings.remove(index);
        Ok(Some(BackgroundEvent::Opened { task, attempt, result: Box::new(result?) }))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.transactions = None;
        self.jobs.drain(..).for_each(Job::join);
        self.openings.drain(..).for_each(|(.., job)| job.join());
    }
}

fn commit_all(
    mut committer: Committer,
    orders: &Receiver<Transaction>,
    report: &dyn Fn(BackgroundEvent),
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    let mut failed = false;
    loop {
        committer.connect(cancel, failed)?;
        report(BackgroundEvent::Connected);
        let Ok(transaction) = orders.recv() else { return Ok(()) };
        let outcome = committer.commit(&transaction);
        failed = !matches!(outcome, CommitOutcome::Committed { .. });
        // It shares the tasks' stores, which the worker may close as soon as it hears.
        drop(transaction);
        report(BackgroundEvent::Ended(outcome));
    }
}

impl Opener {
    fn open(
        &self,
        task: u32,
        origin: StoreOrigin,
        cancel: &CancelToken,
    ) -> Result<Opened, RuntimeError> {
        let Self { restorer, current, fetcher } = self;
        let catch_up =
            || current.catch_up(&restorer.settings.application, &*restorer.cluster, cancel);
        let deployment = &catch_up()?;
        let restore = Restore {
            restorer,
            deployment,
            fetcher: &**fetcher,
            cancel,
            task,
            purpose: Purpose::Run,
        };
        let open_stores = |claim| LocalState::open(claim, &restorer.pool, deployment, task);
        let local = match origin {
            StoreOrigin::Kept(kept) => open_stores({ kept }.claim())?,
            StoreOrigin::Disk | StoreOrigin::Nothing => {
                let claim = restorer.pool.claim(Some(task), cancel)?;
                if matches!(origin, StoreOrigin::Nothing) {
                    restorer.discard(task, &claim)?;
                }
                restore.copy_if_quicker(open_stores(Arc::new(claim))?, cancel)?
            }
        };
        match restore.open(local, &current.controls()) {
            // Only a worker that the group has evicted meanwhile can meet this.
            Err(RuntimeError::CatchUp(number)) if catch_up()?.number >= number => {
                self.open(task, StoreOrigin::Disk, cancel)
            }
            opened => opened,
        }
    }
}
