//! Keeps the standbys that fall to this instance, each on a thread of its own, and clears away the
//! state that nothing here needs.

mod duty;
mod ends;
mod task;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_kafka::{Fetcher, Partition};

use self::duty::{Duties, Duty};
use self::ends::Ends;
use self::task::{StandbyTask, Warmth};
use crate::deployment::Deployment;
use crate::deployment::current::CurrentDeployment;
use crate::error::RuntimeError;
use crate::restore::{Restore, Restorer};
use crate::state::damage::{has_met, require_damage};
use crate::state::directory::Claim;
use crate::state::local::LocalState;
use crate::state::permits::Purpose;
use crate::sys::{self, CancelToken, Job};

/// How often it looks at the other instances' standbys, and at its own disk.
const REVIEW_INTERVAL: Duration = Duration::from_millis(500);
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// The longest pause before a standby is tried again. On a full disk, each attempt takes the room
/// that running tasks need.
const SLOWEST_RETRY: Duration = Duration::from_secs(10 * 60);

/// Runs until it is cancelled. A standby that fails is tried again, and stops nothing else.
pub fn run(
    restorer: &Arc<Restorer>,
    current: &CurrentDeployment,
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    let _wakers = [restorer.roster.reassignments().subscribe(), current.changes().subscribe()];
    let mut manager = Manager {
        restorer,
        current,
        cancel,
        standbys: current.get().pipeline().standbys as usize,
        fetcher: None,
        ends: Arc::default(),
        running: BTreeMap::new(),
        failures: BTreeMap::new(),
    };
    let mut reviewed = None;
    let mut chores = Vec::new();
    loop {
        let basis = (restorer.roster.assignment().revision, restorer.roster.own_tasks());
        if reviewed
            .as_ref()
            .is_none_or(|(then, at)| *then != basis || *at + REVIEW_INTERVAL <= sys::now())
        {
            chores = manager.review(&basis.1);
            reviewed = Some((basis, sys::now()));
        }
        chores.iter().try_for_each(|chore| manager.tend(chore))?;
        manager.announce(chores.iter().map(|chore| chore.task));
        manager.fetcher.iter().for_each(|fetcher| fetcher.serve());
        cancel.park()?;
    }
}

/// What is to be done about one task.
struct Chore {
    task: u32,
    duty: Duty,
    runs_here: bool,
    runs_elsewhere: bool,
    /// Whether the task has halted, so that its owner may be waiting for a whole copy of its state.
    has_halted: bool,
}

/// Starts and stops the standbys.
struct Manager<'a> {
    restorer: &'a Arc<Restorer>,
    current: &'a CurrentDeployment,
    cancel: &'a CancelToken,
    standbys: usize,
    /// The fetcher that all standbys share, which is made for the first.
    fetcher: Option<Arc<dyn Fetcher>>,
    ends: Arc<Ends>,
    running: BTreeMap<u32, Running>,
    /// When to try again, and how long that was after the failure.
    failures: BTreeMap<u32, (Instant, Duration)>,
}

/// The thread of one standby, and the deployment that it follows.
struct Running {
    deployment: Arc<Deployment>,
    warmth: Arc<Warmth>,
    /// The inner error concerns only this standby.
    job: Job<Result<(), RuntimeError>>,
}

impl Manager<'_> {
    /// Lists the tasks that this instance is to follow, or has state of. It runs those in `own`.
    fn review(&self, own: &BTreeSet<u32>) -> Vec<Chore> {
        let Restorer { roster, pool, settings, .. } = &**self.restorer;
        let members = roster.members();
        let assignment = roster.assignment();
        let duties = Duties::of(roster.id(), &assignment, &members);
        if let Some(task) = assignment.moves_to(roster.id()).next() {
            // Opening the task asks this. A client that has to connect first would add to its pause.
            drop(self.restorer.cluster.stable_offsets(&[Partition::new(&settings.tokens, task)]));
        }
        // A directory may be left from when the application had more tasks.
        let kept = pool.state.tasks().unwrap_or_default();
        let others = duties.follow.range(..settings.tasks).chain(self.running.keys()).chain(own);
        let troubled =
            members.iter().filter(|it| it.confirmed).filter_map(|it| it.deployment.as_ref());
        let troubled: Vec<_> = troubled.filter(|it| !it.halted.is_empty()).collect();
        let chore = |&task: &u32| Chore {
            task,
            duty: duties.for_task(task),
            runs_here: own.contains(&task),
            runs_elsewhere: duties.elsewhere.contains(&task),
            has_halted: troubled.iter().any(|it| it.has_halted(task)),
        };
        let chores = BTreeSet::from_iter(others.chain(&kept)).into_iter().map(chore).collect();
        roster.update(|own| own.kept = kept);
        chores
    }

    fn tend(&mut self, chore: &Chore) -> Result<(), RuntimeError> {
        let restorer = self.restorer;
        let task = chore.task;
        let now = sys::now();
        let has_stores = self.current.get().changelogs(task).next().is_some();
        if let Some(running) = self.running.get(&task) {
            // Another deployment may have other stores, and delete the changelogs of these.
            let is_outdated = !Arc::ptr_eq(&running.deployment, &self.current.get());
            if is_outdated || chore.duty == Duty::None && !chore.runs_here {
                running.job.token().cancel();
            }
            let Some(outcome) = running.job.poll() else { return Ok(()) };
            self.running.remove(&task);
            if let Err(error) = outcome? {
                // An instance that cannot take its first task would never become ready.
                if let RuntimeError::DiscardState(cause) = &error
                    && self.is_coming(task)
                    && restorer.roster.own_tasks().is_empty()
                {
                    require_damage(cause)?;
                }
                self.note_failure(task, &error, now);
            }
        }
        if chore.runs_here {
            return Ok(());
        }
        let Some(claim) = restorer.pool.claim_if_spare(task) else { return Ok(()) };
        if chore.has_halted && claim.has_directory() {
            // Peers can copy only what is open. If it does not open, it is of no use to them.
            drop(restorer.pool.disk(task, &claim));
        }
        let is_wanted = match chore.duty {
            Duty::Follow => true,
            Duty::KeepWarm => self.standbys > 0 && restorer.pool.has_stores(task),
            Duty::None => false,
        };
        if is_wanted && has_stores && self.failures.get(&task).is_none_or(|it| it.0 <= now) {
            return self.start(task, claim);
        }
        // While no one has the task, as in an outage, its last state still answers stale queries.
        if task < restorer.settings.tasks && chore.runs_elsewhere {
            restorer.view.serve_standby(task, None);
        }
        let is_spare = chore.runs_elsewhere && !chore.has_halted;
        restorer.pool.tidy(task, &claim, is_spare || task >= restorer.settings.tasks, now);
        Ok(())
    }

    fn start(&mut self, task: u32, claim: Claim) -> Result<(), RuntimeError> {
        let fetcher = match &self.fetcher {
            Some(fetcher) => fetcher,
            None => {
                let queue_bytes = self.restorer.settings.budget.queue_per_partition;
                self.fetcher.insert(self.restorer.cluster.fetcher(queue_bytes)?)
            }
        };
        let restorer = Arc::clone(self.restorer);
        let fetcher = Arc::clone(fetcher);
        let deployment = self.current.get();
        let followed = Arc::clone(&deployment);
        let ends = Arc::clone(&self.ends);
        let transfers = self.cancel.clone();
        let purpose = if self.is_coming(task) { Purpose::WarmUp } else { Purpose::StandBy };
        let warmth = Arc::<Warmth>::default();
        let shown = Arc::clone(&warmth);
        let job = Job::spawn("weir-standby", move |cancel| {
            let _span = tracing::info_span!("standby").entered();
            let restore = Restore {
                restorer: &restorer,
                deployment: &followed,
                fetcher: &*fetcher,
                cancel,
                task,
                purpose,
            };
            restorer.telemetry.status.set_warming(task, true);
            let outcome = stand_by(&restore, claim, (&ends, &shown), &transfers);
            restorer.telemetry.status.set_warming(task, false);
            ends.forget(task);
            Ok(outcome)
        })?;
        self.running.insert(task, Running { deployment, warmth, job });
        Ok(())
    }

    /// Whether the task is moving to this instance.
    fn is_coming(&self, task: u32) -> bool {
        let roster = &self.restorer.roster;
        roster.assignment().moves_to(roster.id()).any(|it| it == task)
    }

    fn note_failure(&mut self, task: u32, error: &RuntimeError, now: Instant) {
        if matches!(error, RuntimeError::Cancelled) {
            return;
        }
        let recent = self.failures.get(&task).filter(|it| now < it.0 + SLOWEST_RETRY);
        let pause = recent.map_or(FIRST_RETRY, |it| (it.1 * 4).min(SLOWEST_RETRY));
        tracing::warn!(task, "a standby failed, and starts again in {pause:?}: {error}");
        self.failures.insert(task, (now + pause, pause));
    }

    /// Tells the roster of the standbys and copies here. A standby that is being promoted has no
    /// thread, but still answers.
    fn announce(&self, tasks: impl Iterator<Item = u32>) {
        let mut standbys: BTreeMap<_, _> = self.running.keys().map(|&task| (task, None)).collect();
        for task in tasks.filter(|&task| task < self.restorer.settings.tasks) {
            self.restorer.view.update_standby(task, |standby| {
                standbys.insert(task, standby.lag);
            });
        }
        let copies = self.restorer.pool.copies();
        let now = sys::now();
        let warm =
            self.running.iter().filter(|(_, it)| it.warmth.lock().is_some_and(|until| now < until));
        let warm = warm.map(|(&task, _)| task).collect();
        self.restorer
            .roster
            .update(|own| (own.standbys, own.copies, own.warm) = (standbys, copies, warm));
    }
}

impl Drop for Manager<'_> {
    fn drop(&mut self) {
        self.running.values().for_each(|running| running.job.token().cancel());
        std::mem::take(&mut self.running).into_values().for_each(|running| running.job.join());
        (0..self.restorer.settings.tasks)
            .for_each(|task| self.restorer.view.serve_standby(task, None));
        self.restorer
            .roster
            .update(|own| (own.standbys, own.copies, own.warm) = Default::default());
    }
}

/// Runs one standby, until a worker that wants the task cancels it. A copy that is on its way
/// from a peer is of use to that worker too, so only `transfers` cancels that.
fn stand_by(
    restore: &Restore<'_>,
    claim: Claim,
    (ends, warmth): (&Ends, &Warmth),
    transfers: &CancelToken,
) -> Result<(), RuntimeError> {
    let &Restore { restorer, deployment, cancel, task, .. } = restore;
    restorer.pool.yield_to_workers(task, cancel);
    let claim = Arc::new(claim);
    let outcome = LocalState::open(Arc::clone(&claim), &restorer.pool, deployment, task)
        .map_err(RuntimeError::from)
        .and_then(|local| restore.copy_if_quicker(local, transfers))
        .and_then(|local| StandbyTask::run(restore, &local, ends, warmth));
    // On a full disk it makes room for the tasks that run.
    if let Err(RuntimeError::DiscardState(error)) = &outcome
        && (require_damage(error).is_ok() || has_met(error, &[libc::ENOSPC]))
    {
        restorer.discard(task, &claim)?;
    }
    outcome
}
