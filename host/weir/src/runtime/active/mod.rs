//! An open task: the engine's [`Task`], the feeds of its inputs, and its place in the commit cycle.

mod switch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use weir_engine::guest::Guest;
use weir_engine::{Position, Task};
use weir_pipeline::topology::TopicId;

use super::commit::{StoreLog, TaskCommit};
use super::deployment::Deployment;
use super::idle::IdleWatch;
use super::lease::Lease;
use super::local::LocalState;
use super::open::Opened;
use super::patience::Setback;
use super::ports::{Fault, Feed, Fetcher, Partition};
use super::sampler::RECORDS_PER_PARTITION;
use super::session::Session;
use super::tally::Tally;
use super::task_record::Owner;
use super::trim::TrimMarks;
use super::view::Served;
use crate::os::{self, Mutex};

/// The engine is kept this short of input, so that what it reads is still in the CPU's cache.
const READ_AHEAD_BYTES: usize = 64 << 10;
/// A quiet task still commits, so that its offsets do not expire and its state counts as fresh.
const REFRESH_INTERVAL: Duration = Duration::from_secs(10 * 60);

/// Its fields drop in order: the feeds must stop before the claim in `local` is given up.
pub struct ActiveTask {
    number: u32,
    session: Arc<Session>,
    deployment: Arc<Deployment>,
    task: Task,
    inlets: Vec<Inlet>,
    local: Arc<LocalState>,
    logs: Arc<Mutex<BTreeMap<String, StoreLog>>>,
    owner: Owner,
    /// As of its last prepared commit, by input.
    offsets: BTreeMap<String, i64>,
    /// The deployments of its last prepared commit, and of the last that has ended.
    prepared_under: u64,
    committed_under: u64,
    /// The id of the proposal that it drains for.
    draining: Option<String>,
    /// It may have opened in the middle of a drain, so it takes no step before it is told.
    has_orders: bool,
    /// That is no loss if another owner has read on meanwhile. Opening the task again will tell.
    pub has_lost_its_place: bool,
    tally: Tally,
    /// Of the taps that the task fills.
    taps_version: u64,
    /// Whether a step might do something, though nothing new has come.
    restless: bool,
    refresh_at: Option<Instant>,
    pub phase: Phase,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Phase {
    Running,
    /// Stopped before a record that failed under `on_error: fail`. It still answers queries.
    Halted {
        report: String,
        reported: bool,
    },
    /// Its next commit is its last.
    Leaving,
    /// Its last commit is under way.
    Left,
}

struct Inlet {
    topic: TopicId,
    partition: Partition,
    feed: Box<dyn Feed>,
    told: Position,
    idle: Option<IdleWatch>,
    sampled: usize,
}

/// What a worker lends to each task that it opens.
pub struct Fittings {
    pub worker: usize,
    pub fetcher: Arc<dyn Fetcher>,
    pub waker: Waker,
}

impl ActiveTask {
    pub fn start(
        session: &Arc<Session>,
        number: u32,
        opened: Opened,
        fittings: &Fittings,
        lease: &Arc<Lease>,
    ) -> Result<Self, Setback> {
        let Opened { deployment, local, progress, mut owner, checkpoints } = opened;
        let (stores, offsets) = (local.stores(&deployment), progress.offsets.clone());
        let served = Served {
            deployment: Arc::clone(&deployment),
            stores: stores.clone(),
            progress: progress.clone(),
            lease: Arc::clone(lease),
        };
        let task =
            Task::open(deployment.task_config(Some(number), &session.budget), stores, progress)?;

        let mut inlets = Vec::new();
        for (topic, spec) in deployment.topology().topics.iter().enumerate() {
            let Some(&offset) = offsets.get(&spec.name) else { continue };
            let partition = Partition::new(&spec.name, number);
            inlets.push(Inlet::open(topic, partition, offset, session, &deployment, fittings)?);
        }
        let logs = (checkpoints.into_iter()).map(|(store, checkpoint)| {
            (store, StoreLog { checkpoint, marks: TrimMarks::default() })
        });
        owner.producer = session.transactional_id(fittings.worker);

        *session.view.gate(number) = Some(served);
        session.view.serve_standby(number, None);
        Ok(Self {
            number,
            session: Arc::clone(session),
            prepared_under: deployment.number,
            committed_under: deployment.number,
            deployment,
            task,
            inlets,
            local,
            logs: Arc::new(Mutex::new(logs.collect())),
            owner,
            offsets,
            draining: None,
            has_orders: false,
            has_lost_its_place: false,
            tally: Tally::default(),
            taps_version: 0,
            restless: true,
            refresh_at: None,
            phase: Phase::Running,
        })
    }

    /// Reads and processes a little. Returns whether there may be more to do at once.
    pub fn advance(
        &mut self,
        guest: &mut dyn Guest,
        now: Instant,
        now_ms: i64,
    ) -> Result<bool, Setback> {
        if self.phase != Phase::Running || !self.has_orders || self.has_lost_its_place {
            return Ok(false);
        }
        self.session.taps.attach(&mut self.task, &mut self.taps_version);
        match self.read_and_step(guest, now, now_ms) {
            Err(Setback::Halted(failure)) => {
                self.phase = Phase::Halted { report: failure.to_string(), reported: false };
                Ok(false)
            }
            outcome => outcome,
        }
    }

    fn read_and_step(
        &mut self,
        guest: &mut dyn Guest,
        now: Instant,
        now_ms: i64,
    ) -> Result<bool, Setback> {
        for inlet in &mut self.inlets {
            while self.task.queued_bytes(inlet.topic) < READ_AHEAD_BYTES {
                let input = match inlet.feed.read() {
                    Ok(Some(input)) => input,
                    Ok(None) => break,
                    Err(Fault::OutOfRange) => {
                        let (partition, offset) = (&inlet.partition, inlet.feed.position());
                        tracing::warn!(
                            "{partition} lacks offset {offset}, so its task opens again"
                        );
                        self.has_lost_its_place = true;
                        return Ok(false);
                    }
                    Err(fault) => return Err(fault.into()),
                };
                if inlet.sampled < RECORDS_PER_PARTITION {
                    inlet.sampled += input.records().len();
                    self.deployment.samplers.observe(inlet.topic, self.number, input.records());
                }
                self.task.push(inlet.topic, input, guest, now_ms)?;
            }
            if let Some(position) = inlet.new_position(now) {
                self.task.set_position(inlet.topic, position);
                self.restless = true;
            }
        }
        if self.restless || self.deadline().is_some_and(|deadline| deadline <= now_ms) {
            self.restless = self.task.step(guest, now_ms)?;
        }
        Ok(self.restless)
    }

    /// When a step is due though no record comes, in epoch milliseconds.
    pub fn deadline(&self) -> Option<i64> {
        self.task.next_deadline().filter(|_| self.phase == Phase::Running)
    }

    pub fn pending_bytes(&self) -> usize {
        self.task.pending_bytes()
    }

    /// A task commits as soon as it opens, which pins `start: latest` and names its producer.
    pub fn wants_commit(&self, now: Instant) -> bool {
        self.phase == Phase::Leaving
            || self.task.has_uncommitted()
            || self.quiet().is_some_and(|quiet| self.owner.quiet != Some(quiet))
            || self.refresh_at.is_none_or(|at| at <= now)
    }

    pub fn prepare_commit(&mut self, now: Instant) -> TaskCommit {
        (self.owner.quiet, self.prepared_under) = (self.quiet(), self.deployment.number);
        if self.phase == Phase::Leaving {
            (self.phase, self.owner.producer) = (Phase::Left, None);
        }
        let changelogs = self.deployment.changelogs(self.number);
        let stale_after_ms =
            changelogs.map(|(_, topic)| self.deployment.plan.stale_after_ms(topic));
        let refresh = stale_after_ms.map(|ms| Duration::from_millis(ms.max(4000) as u64 / 4));
        self.refresh_at = Some(now + refresh.fold(REFRESH_INTERVAL, Duration::min));
        self.restless = true;

        let commit = self.task.prepare_commit();
        self.offsets.clone_from(&commit.progress.offsets);
        let offsets = self.inlets.iter().filter_map(|inlet| {
            Some((inlet.partition.clone(), *commit.progress.offsets.get(&inlet.partition.topic)?))
        });
        TaskCommit {
            number: self.number,
            deployment: Arc::clone(&self.deployment),
            offsets: offsets.collect(),
            commit,
            headers: self.owner.to_headers(),
            local: Arc::clone(&self.local),
            logs: Arc::clone(&self.logs),
        }
    }

    pub fn committed(&mut self) {
        self.task.committed();
        self.committed_under = self.prepared_under;
        self.restless = true;
    }

    pub fn report_counts(&mut self) {
        self.tally.report(&mut self.task, &self.session.meters);
    }

    /// Forgets all that is uncommitted. The stores hold none of it.
    pub fn into_local(self) -> Arc<LocalState> {
        Arc::clone(&self.local)
    }
}

impl Drop for ActiveTask {
    fn drop(&mut self) {
        self.report_counts();
        self.session.view.retire(self.number);
    }
}

impl Inlet {
    fn open(
        topic: TopicId,
        partition: Partition,
        offset: i64,
        session: &Session,
        deployment: &Deployment,
        fittings: &Fittings,
    ) -> Result<Self, Setback> {
        let feed = fittings.fetcher.open(&partition, offset, fittings.waker.clone())?;
        let told = Position::default();
        let inlet = Self { topic, partition, feed, told, idle: None, sampled: 0 };
        Ok(inlet.renamed(topic, session, deployment))
    }

    /// The same feed, as `deployment` knows it.
    fn renamed(self, topic: TopicId, session: &Session, deployment: &Deployment) -> Self {
        let idle = deployment.pipeline().idle.map(|after| match self.idle {
            Some(watch) if watch.after == after => watch,
            _ => session.probes.watch(self.partition.clone(), after, os::now()),
        });
        Self { topic, idle, told: Position::default(), ..self }
    }

    fn new_position(&mut self, now: Instant) -> Option<Position> {
        let (next_offset, caught_up) = (self.feed.position(), self.feed.is_caught_up());
        let idle = self.idle.as_mut().is_some_and(|watch| watch.is_idle(next_offset, now));
        let position = Position { next_offset: Some(next_offset), caught_up, idle };
        (std::mem::replace(&mut self.told, position) != position).then_some(position)
    }
}
