//! Brings a task's state, and its place in its inputs, to where its last commit left them.
//!
//! | Step | Where |
//! |---|---|
//! | Choose between the local state, a peer's copy and the changelogs | `source` |
//! | Fetch a copy | `peer` |
//! | Fence the last owner, and read the task's last record | `open`, `fence` |
//! | Take over what a rebuild has computed | `handover` |
//! | Replay what the stores lack | `changelog`, and `salvage` if a changelog has lost records |
//! | Decide where each input goes on | `resume` |
//! | Find the rows whose tombstones were missed | `reconcile` |
//! | Find the deletions of a table that has just been rerouted | `recall` |
//!
//! A standby takes only the steps that concern state, again and again.

pub(crate) mod open;
pub(crate) mod read;

mod changelog;
mod fence;
mod handover;
mod peer;
mod recall;
mod reconcile;
mod resume;
mod salvage;
mod source;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use weir_engine::store::StoreError;
use weir_kafka::{Cluster, Fetcher};

use crate::deployment::Deployment;
use crate::query::View;
use crate::roster::{Peers, Roster};
use crate::settings::Settings;
use crate::state::directory::Claim;
use crate::state::permits::Purpose;
use crate::state::pool::StorePool;
use crate::sys::{CancelToken, Mutex};
use crate::telemetry::Telemetry;

/// What all of an instance's restores have in common.
pub struct Restorer {
    pub settings: Arc<Settings>,
    pub cluster: Arc<dyn Cluster>,
    pub pool: Arc<StorePool>,
    /// Queries must let go of a store before it is emptied or replaced.
    pub view: Arc<View>,
    pub telemetry: Arc<Telemetry>,
    pub roster: Arc<Roster>,
    pub peers: Arc<dyn Peers>,
    /// When each producer was last fenced.
    pub fenced: Mutex<HashMap<String, Instant>>,
}

/// The restore of one task.
pub struct Restore<'a> {
    pub restorer: &'a Restorer,
    pub deployment: &'a Arc<Deployment>,
    pub fetcher: &'a dyn Fetcher,
    pub cancel: &'a CancelToken,
    pub task: u32,
    pub purpose: Purpose,
}

impl Restorer {
    /// Closes a task's stores after they have failed, and removes their files.
    pub fn discard(&self, task: u32, claim: &Claim) -> Result<(), StoreError> {
        self.view.serve_standby(task, None);
        self.pool.discard(task, claim)
    }
}
