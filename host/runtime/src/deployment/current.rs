//! The one home of the deployment that an instance's tasks are to run.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_kafka::Cluster;

use super::Deployment;
use crate::deployment_log::intervention::Controls;
use crate::deployment_log::message::Proposal;
use crate::error::RuntimeError;
use crate::sys::{CancelToken, RwLock, Signal};
use crate::topics::{self, Role};

/// What tasks are to do. The two change as one, so that a drained task cannot go on under the
/// deployment that it drained.
#[derive(Clone)]
pub struct Orders {
    pub deployment: Arc<Deployment>,
    /// The proposal for which tasks take input only from the topics that it drains.
    pub draining: Option<Arc<Proposal>>,
}

/// The current deployment, for one membership. The log's follower sets it, and all else reads it.
pub struct CurrentDeployment {
    state: RwLock<State>,
    changes: Signal,
}

/// All that a [`CurrentDeployment`] holds, under its one lock.
struct State {
    orders: Orders,
    /// The offset in the deployment log up to which the orders are right.
    known_until: Option<i64>,
    /// The pause and the skips, once the follower has told of them.
    controls: Option<Controls>,
    /// The deployment that may come next, whose global tables are to be loaded.
    candidate: Option<Arc<Deployment>>,
    /// Why the instance must leave the group and join again.
    rejoin: Option<String>,
    /// How far each worker has followed the orders.
    progress: BTreeMap<usize, SwitchProgress>,
}

/// How far some open tasks have followed their orders.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct SwitchProgress {
    /// The earliest deployment that any of them last committed under.
    pub oldest: Option<u64>,
    pub halted: Vec<u32>,
    /// The revision of the controls that all have followed. In a pause, they have also committed.
    pub interventions: u64,
}

impl CurrentDeployment {
    pub fn new(deployment: Arc<Deployment>) -> Self {
        let state = State {
            orders: Orders { deployment, draining: None },
            known_until: None,
            controls: None,
            candidate: None,
            rejoin: None,
            progress: BTreeMap::new(),
        };
        Self { state: RwLock::new(state), changes: Signal::default() }
    }

    /// Returns the newest deployment that is ready to run. Tasks may still run earlier ones.
    pub fn get(&self) -> Arc<Deployment> {
        Arc::clone(&self.state.read().orders.deployment)
    }

    pub fn orders(&self) -> Orders {
        self.state.read().orders.clone()
    }

    /// Whether tasks are bringing sources to one time, for a rebuild.
    pub fn is_aligning(&self) -> bool {
        self.state.read().orders.draining.as_ref().is_some_and(|it| !it.aligned.is_empty())
    }

    /// Returns the pause and the skips. They are known before any task opens.
    pub fn controls(&self) -> Controls {
        self.state.read().controls.clone().unwrap_or_default()
    }

    /// Waits until the controls are known.
    pub fn await_controls(&self, cancel: &CancelToken) -> Result<(), RuntimeError> {
        cancel.wait_for(&self.changes, || self.state.read().controls.as_ref().map(drop))
    }

    /// Gives the controls. Unlike the orders, they do not wait for a deployment to be ready.
    pub fn set_controls(&self, controls: &Controls) {
        let before = self.state.write().controls.replace(controls.clone());
        if before.is_none_or(|before| before.revision != controls.revision) {
            self.changes.notify();
        }
    }

    /// Returns the current deployment, and the one that may follow it.
    pub fn with_candidate(&self) -> (Arc<Deployment>, Option<Arc<Deployment>>) {
        let state = self.state.read();
        (Arc::clone(&state.orders.deployment), state.candidate.clone())
    }

    /// Returns the signal for any change here, and for a change inside one of the deployments.
    pub fn changes(&self) -> &Signal {
        &self.changes
    }

    /// Gives the orders that follow from the log up to the offset `known_until`.
    pub fn set(&self, orders: Orders, known_until: i64) {
        let mut state = self.state.write();
        let is_news = !Arc::ptr_eq(&state.orders.deployment, &orders.deployment)
            || state.orders.draining != orders.draining
            || state.known_until != Some(known_until);
        let before = std::mem::replace(&mut state.orders, orders);
        state.known_until = Some(known_until);
        drop(state);
        if is_news {
            self.changes.notify();
        }
        // It may be the last to hold a deployment, and freeing that takes time.
        drop(before);
    }

    /// Whether the log, which ends at `end`, holds a pause or anything that is not known here yet.
    pub fn may_be_paused(&self, end: i64) -> bool {
        let state = self.state.read();
        state.known_until < Some(end) || state.controls.as_ref().is_none_or(|it| it.is_paused)
    }

    /// Returns the current deployment, once the orders reflect all that the log holds now. Whatever
    /// a task's last owner had heard is then known here too, so the task can never go back.
    pub fn catch_up(
        &self,
        application: &str,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Arc<Deployment>, RuntimeError> {
        let partition = topics::first_partition(application, Role::Deployments);
        let end = cancel.retry(|| cluster.watermarks(&partition))?.end;
        cancel.wait_for(&self.changes, || {
            let state = self.state.read();
            (state.known_until >= Some(end)).then(|| Arc::clone(&state.orders.deployment))
        })
    }

    /// Names the deployment that may come next. A job that is cancelled may have a successor by
    /// now, whose offer must stand, so `cancel` is checked under the lock.
    pub fn offer(
        &self,
        candidate: &Arc<Deployment>,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        let mut state = self.state.write();
        cancel.check()?;
        state.candidate = Some(Arc::clone(candidate));
        drop(state);
        self.changes.notify();
        Ok(())
    }

    pub fn withdraw(&self, candidate: &Arc<Deployment>) {
        self.state.write().candidate.take_if(|offered| Arc::ptr_eq(offered, candidate));
    }

    /// Has the instance hand its tasks over and join again.
    pub fn rejoin(&self, reason: &str) {
        let is_first = self.state.write().rejoin.replace(reason.to_owned()).is_none();
        if is_first {
            self.changes.notify();
        }
    }

    pub fn rejoin_reason(&self) -> Option<String> {
        self.state.read().rejoin.clone()
    }

    pub fn report(&self, worker: usize, progress: SwitchProgress) {
        self.state.write().progress.insert(worker, progress);
        self.changes.notify();
    }

    /// Returns the sum of what the workers have reported.
    pub fn progress(&self) -> SwitchProgress {
        let state = self.state.read();
        let workers = || state.progress.values();
        let mut halted: Vec<_> = workers().flat_map(|it| &it.halted).copied().collect();
        halted.sort_unstable();
        let given = state.controls.as_ref().map_or(0, |controls| controls.revision);
        let interventions = workers().map(|it| it.interventions).fold(given, u64::min);
        SwitchProgress { oldest: workers().filter_map(|it| it.oldest).min(), halted, interventions }
    }
}
