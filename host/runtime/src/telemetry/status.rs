//! What an instance is doing, for `/v1/status`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::deployment_log::listing::Listing;
use crate::roster::Roster;
use crate::sys::Mutex;

/// What a task is doing, as the status shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskPhase {
    /// It waits for a producer, or for the group's word that this worker is in it.
    Waiting,
    /// Its state is being brought up to date.
    Restoring,
    /// It processes records.
    Running,
    /// It stands still until `weir resume`.
    Paused,
    /// It cannot go on with a right result, and stands still until a person acts.
    Halted,
    /// It makes its last commit, before another worker takes it.
    HandingOver,
}

impl TaskPhase {
    /// Returns the phase as JSON and metrics spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Restoring => "restoring",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Halted => "halted",
            Self::HandingOver => "handing_over",
        }
    }
}

/// How far a task's restore has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestoreProgress {
    /// What is being read, in words for people.
    pub source: String,
    /// How much has been read, in the source's own unit: changelog records, or a peer's bytes.
    pub(crate) done: u64,
    pub(crate) total: u64,
}

/// A task's wait with a record that it cannot take, since an earlier one may still come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderWait {
    /// The task that waits.
    pub task: u32,
    /// The node that the record is for.
    pub node: String,
    /// The topic by which the earlier record would come.
    pub topic: String,
    /// The task that has input left.
    pub held_by: u32,
    /// How long the wait has lasted.
    pub seconds: u64,
}

/// The status of one task on this instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskState {
    /// The index of the worker that has the task.
    pub worker: usize,
    /// What the task is doing.
    pub phase: TaskPhase,
    /// Why it halted.
    pub error: Option<String>,
    /// How far its restore has come, while it restores.
    pub restore: Option<RestoreProgress>,
    /// Its waits for the order of time that have lasted a second or more.
    pub waiting: Vec<OrderWait>,
}

/// What an instance says of itself besides its tasks. It holds no resolved setting.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Notes {
    /// Which deployment it runs, once one is loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment: Option<DeploymentStatus>,
    /// The topics that may delete its results at once, in order of their names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiring: Option<Vec<Expiring>>,
}

/// How far an instance has followed the deployment log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct DeploymentStatus {
    /// The oldest deployment that one of its tasks runs.
    pub number: u64,
    /// The deployment that is current.
    pub(crate) current: u64,
    /// Whether its own file differs from that.
    pub drift: bool,
}

/// A topic that has been sent results which are older than its retention.
#[derive(Clone, Serialize, Deserialize)]
pub struct Expiring {
    /// The topic's name.
    pub topic: String,
    /// Its `retention.ms`.
    pub retention_ms: i64,
    /// How old the oldest such result was when it was written.
    pub age_ms: i64,
}

/// What an instance is doing now.
pub struct Status {
    roster: Arc<Roster>,
    tasks: Mutex<BTreeMap<u32, TaskState>>,
    warming: Mutex<BTreeMap<u32, Option<RestoreProgress>>>,
    notes: Mutex<Notes>,
    /// The application's deployments, once their log has been read.
    pub deployments: Mutex<Option<Listing>>,
}

impl Status {
    pub(crate) fn new(roster: Arc<Roster>) -> Self {
        Self {
            roster,
            tasks: Mutex::default(),
            warming: Mutex::default(),
            notes: Mutex::default(),
            deployments: Mutex::default(),
        }
    }

    /// Replaces all of one worker's tasks, each with its error if it has halted. It is cheap if
    /// nothing changed.
    pub(crate) fn set_tasks<'a>(
        &self,
        worker: usize,
        now: impl Iterator<Item = (u32, TaskPhase, Option<&'a str>)> + Clone,
    ) {
        let mut tasks = self.tasks.lock();
        let before = tasks.iter().filter(|(_, state)| state.worker == worker);
        let counts_agree = before.clone().count() == now.clone().count();
        let before = before.map(|(&task, state)| (task, state.phase, state.error.as_deref()));
        if before.zip(now.clone()).all(|(old, new)| old == new) && counts_agree {
            return;
        }
        let mut before: BTreeMap<_, _> =
            tasks.extract_if(.., |_, state| state.worker == worker).collect();
        tasks.extend(now.map(|(task, phase, error)| {
            let restore = before.remove(&task).and_then(|state| state.restore);
            let restore = restore.filter(|_| phase == TaskPhase::Restoring);
            let error = error.map(str::to_owned);
            (task, TaskState { worker, phase, error, restore, waiting: Vec::new() })
        }));
        self.roster.update(|own| {
            own.active = tasks.keys().copied().collect();
            own.running.retain(|task| tasks.contains_key(task));
            own.loads.retain(|task, _| tasks.contains_key(task));
            let running = tasks
                .iter()
                .filter(|(_, it)| matches!(it.phase, TaskPhase::Running | TaskPhase::Paused));
            own.running.extend(running.map(|(task, _)| task));
        });
    }

    /// Notes how far a restore has come, which is shown for as long as the task restores.
    pub(crate) fn restoring(&self, task: u32, source: &str, done: u64, total: u64) {
        let progress = RestoreProgress { source: source.to_owned(), done, total };
        if let Some(warming) = self.warming.lock().get_mut(&task) {
            *warming = Some(progress.clone());
        }
        if let Some(state) = self.tasks.lock().get_mut(&task) {
            state.restore = Some(progress);
        }
    }

    /// Notes whether a standby is on its way to its first whole copy.
    pub(crate) fn set_warming(&self, task: u32, is_warming: bool) {
        let mut warming = self.warming.lock();
        warming.remove(&task);
        warming.extend(is_warming.then_some((task, None)));
    }

    /// Returns how far each such standby has come.
    pub fn warming(&self) -> BTreeMap<u32, RestoreProgress> {
        self.warming.lock().iter().filter_map(|(&task, it)| Some((task, it.clone()?))).collect()
    }

    pub(crate) fn set_waiting(&self, task: u32, waiting: Vec<OrderWait>) {
        if let Some(state) = self.tasks.lock().get_mut(&task) {
            state.waiting = waiting;
        }
    }

    /// The tasks that were given to this instance.
    pub(crate) fn task_numbers(&self) -> Vec<u32> {
        self.tasks.lock().keys().copied().collect()
    }

    pub(crate) fn update_notes(&self, update: impl FnOnce(&mut Notes)) {
        update(&mut self.notes.lock());
    }

    /// Returns the status of each task that was given to this instance.
    pub fn tasks(&self) -> BTreeMap<u32, TaskState> {
        self.tasks.lock().clone()
    }

    /// Returns what the instance says of itself besides its tasks.
    pub fn notes(&self) -> Notes {
        self.notes.lock().clone()
    }
}
