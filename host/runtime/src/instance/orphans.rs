//! Notices tasks that the group has given to nobody, and has it share them out again.
//!
//! A token changes hands in two rounds: its owner gives it up, and then starts the second round.
//! A member that joins afresh between the two gets back the rest of its share, with no round.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use weir_kafka::Cluster;

use crate::error::RuntimeError;
use crate::query::View;
use crate::roster::Roster;
use crate::settings::Settings;
use crate::sys::{self, CancelToken, this_thread};

/// Watches for tasks without an owner.
pub struct Orphans {
    settings: Arc<Settings>,
    view: Arc<View>,
    roster: Arc<Roster>,
    /// When each task was first seen without an owner.
    since: BTreeMap<u32, Instant>,
}

impl Orphans {
    pub fn new(settings: Arc<Settings>, view: Arc<View>, roster: Arc<Roster>) -> Self {
        Self { settings, view, roster, since: BTreeMap::new() }
    }

    /// Looks once, and starts a rebalance if tasks have had no owner for too long.
    pub fn tend(
        &mut self,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        if !self.view.is_ready() {
            self.since.clear();
            return Ok(());
        }
        let members = self.roster.members();
        let now = sys::now();
        let unowned = (0..self.settings.tasks)
            .filter(|task| members.iter().all(|member| !member.active.contains(task)));
        self.since = unowned.map(|task| (task, *self.since.get(&task).unwrap_or(&now))).collect();
        // For this long, the group keeps the tasks of a member that has died.
        if self.since.values().all(|&since| now - since <= self.settings.failover_timeout) {
            return Ok(());
        }
        let tasks: Vec<_> = std::mem::take(&mut self.since).into_keys().collect();
        tracing::warn!(?tasks, "no instance has these tasks; starting a rebalance");
        start_rebalance(&self.settings, cluster, cancel)
    }
}

/// Has a member join and leave, which starts a rebalance. librdkafka has no call for that.
fn start_rebalance(
    settings: &Settings,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    let mut visitor =
        cluster.join(&settings.tokens, None, settings.failover_timeout, this_thread())?;
    while visitor.poll()?.is_none() {
        cancel.park()?;
    }
    Ok(())
}
