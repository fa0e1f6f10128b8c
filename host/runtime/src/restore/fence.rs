//! Ends the transactions that dead owners have left open.

use std::time::Duration;

use super::Restorer;
use crate::roster::Member;
use crate::sys;

/// The tasks of one dead worker arrive together, and one fence serves them all.
const FENCE_SERVES_FOR: Duration = Duration::from_secs(3);

impl Restorer {
    /// Ends the transaction that a task's last owner may have left open. That only saves waiting
    /// for its timeout: the group's generation is what keeps a former owner from committing.
    pub(super) fn fence(&self, producer: &str, task: u32) {
        let instance = producer.rsplit_once('.').map_or("", |(instance, _)| instance);
        // A live owner ends its own transaction, and fencing it would only fail its next commit.
        let has_let_go = |member: &Member| {
            instance == format!("{}.{}", self.settings.application, member.instance)
                && member.confirmed
                && !member.active.contains(&task)
        };
        let is_own =
            (0..self.settings.workers).any(|worker| self.settings.member_name(worker) == producer);
        if is_own || self.roster.members().iter().any(has_let_go) {
            return;
        }
        let mut fenced = self.fenced.lock();
        fenced.retain(|_, at| sys::now() - *at < FENCE_SERVES_FOR);
        if !fenced.contains_key(producer) {
            match self.cluster.fence(producer) {
                Ok(()) => tracing::info!("fenced {producer}, which did not hand over its tasks"),
                Err(error) => tracing::warn!("cannot fence {producer}: {error}"),
            }
            fenced.insert(producer.to_owned(), sys::now());
        }
    }
}
