//! The thread that watches the topics for changes, and deletes what internal topics no longer need.

use std::sync::Arc;
use std::time::Duration;

use weir_common::LogLimiter;
use weir_kafka::{Cluster, KafkaError, Offsets, Partition};

use crate::deployment::current::CurrentDeployment;
use crate::error::RuntimeError;
use crate::sys::CancelToken;
use crate::telemetry::{Telemetry, retention};
use crate::topics::trim::Trims;

const INTERVAL: Duration = Duration::from_secs(5);

/// The chores of one membership.
pub struct Maintenance {
    pub cluster: Arc<dyn Cluster>,
    pub current: Arc<CurrentDeployment>,
    pub telemetry: Arc<Telemetry>,
    pub trims: Arc<Trims>,
}

impl Maintenance {
    /// Runs until it is cancelled.
    pub fn run(self, cancel: &CancelToken) -> Result<(), RuntimeError> {
        let warnings = LogLimiter::new();
        let mut deleted = Offsets::new();
        loop {
            cancel.sleep(INTERVAL)?;
            retention::review(&self.telemetry.status, &self.current.get(), &*self.cluster);
            if let Err(error) = self.tend_topics(&mut deleted)
                && warnings.allows()
            {
                tracing::warn!("{error}; still trying");
            }
        }
    }

    /// `deleted` has the offsets before which this thread has deleted records already.
    fn tend_topics(&self, deleted: &mut Offsets) -> Result<(), KafkaError> {
        let deployment = self.current.get();
        if let Some(change) = deployment.plan.change(&*self.cluster)? {
            self.current.rejoin(&change);
            return Ok(());
        }
        let mut obsolete = std::mem::take(&mut *self.trims.obsolete.lock());
        obsolete.retain(|partition, offset| deleted.get(partition) != Some(offset));
        if !obsolete.is_empty() {
            self.cluster.delete_before(&obsolete)?;
            deleted.extend(obsolete);
        }
        let changelogs = self.telemetry.status.task_numbers().into_iter().flat_map(|task| {
            deployment.changelogs(task).map(move |(_, changelog)| Partition::new(changelog, task))
        });
        let starts = self.cluster.starts(&Vec::from_iter(changelogs))?;
        *self.trims.changelog_starts.lock() = starts;
        Ok(())
    }
}
