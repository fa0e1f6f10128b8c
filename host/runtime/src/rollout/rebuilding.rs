//! One instance's part in a rebuild: it warms its own tasks with the new state, and the first to offer
//! computes that.

use std::sync::{Arc, Weak};

use weir_kafka::Cluster;

use super::drain;
use super::joined::Joined;
use crate::deployment::Deployment;
use crate::deployment_log::history::Pending;
use crate::deployment_log::message::{Build, Message};
use crate::error::RuntimeError;
use crate::rebuild::{Builder, Warmer};
use crate::sys::Job;

/// The threads that an instance runs for one proposal.
#[derive(Default)]
pub struct Rebuilding {
    /// Whether this process has offered to be the builder. An earlier one may have had its id.
    has_offered: bool,
    builder: Option<Job<()>>,
    warmer: Option<(Weak<Joined>, Warmer)>,
}

/// What the instance must do next for a rebuild.
pub enum Next {
    Write(Message),
    Wait,
    /// Its tasks can switch with little left to restore.
    Ready,
}

impl Rebuilding {
    /// Fails with the builder's error, if it has ended with one.
    pub fn check(&self, pending: &Pending, instance: &str) -> Result<(), RuntimeError> {
        if !self.has_offered && pending.build.as_ref().is_some_and(|it| it.instance == instance) {
            return Err(RuntimeError::Fatal("it was restarted while it was rebuilding".into()));
        }
        self.builder.as_ref().and_then(Job::poll).unwrap_or(Ok(()))
    }

    /// Starts what is due, once the proposal is fitted as `next`.
    pub fn tend(
        &mut self,
        pending: &Pending,
        instance: &str,
        (joined, next): (&Arc<Joined>, &Arc<Deployment>),
        cluster: &Arc<dyn Cluster>,
    ) -> Result<Next, RuntimeError> {
        let Some(build) = &pending.build else {
            self.has_offered = true;
            let build = Build { instance: instance.into(), percent: 0 };
            return Ok(Next::Write(Message::Building {
                proposal: pending.proposal.id.clone(),
                build,
            }));
        };
        if build.instance == instance && self.builder.is_none() {
            let builder = Builder {
                instance: instance.into(),
                proposal: Arc::clone(&pending.proposal),
                old: joined.current.get(),
                new: Arc::clone(next),
                settings: Arc::clone(&joined.settings),
                pool: Arc::clone(&joined.pool),
                cluster: Arc::clone(cluster),
                await_drain: drain::watch,
            };
            self.builder = Some(Job::spawn("weir-rebuild", move |cancel| builder.run(cancel))?);
        }
        self.warmer.take_if(|(membership, _)| !membership.ptr_eq(&Arc::downgrade(joined)));
        let warmer = match &mut self.warmer {
            Some((_, warmer)) => warmer,
            none => {
                let warmer = Warmer::start(next, &joined.view, &joined.pool, cluster)?;
                &mut none.insert((Arc::downgrade(joined), warmer)).1
            }
        };
        Ok(if build.percent == 100 && warmer.is_warm()? { Next::Ready } else { Next::Wait })
    }
}
