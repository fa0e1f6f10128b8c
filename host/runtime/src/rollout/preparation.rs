//! One instance's way from a proposal to a deployment that its tasks can switch to.

use std::sync::{Arc, Weak};

use weir_kafka::Cluster;

use super::fit::{self, Fit};
use super::joined::Joined;
use super::load::Loader;
use super::rebuilding::{Next, Rebuilding};
use crate::deployment::LoadedDeployment;
use crate::deployment_log::history::{History, Pending};
use crate::deployment_log::message::Proposal;
use crate::error::RuntimeError;
use crate::sys::Job;

/// The loading of one proposal, and its fitting to one membership, each on a thread of its own.
pub struct Preparation {
    pub proposal: Arc<Proposal>,
    pub rebuilding: Rebuilding,
    loading: Step<LoadedDeployment>,
    fitting: Option<(Weak<Joined>, Step<Fit>)>,
}

/// A step of a preparation, which is at work or has its result.
enum Step<T> {
    Working(Job<T>),
    Done(Result<T, String>),
}

impl<T: Send + 'static> Step<T> {
    fn poll(&mut self) -> Option<Result<&T, &str>> {
        if let Self::Working(job) = self {
            *self = Self::Done(job.poll()?.map_err(|error| error.to_string()));
        }
        match self {
            Self::Working(_) => None,
            Self::Done(result) => Some(result.as_ref().map_err(String::as_str)),
        }
    }
}

impl Preparation {
    /// Starts to load `proposal`, which is the history's current or pending one.
    pub fn start(
        proposal: &Arc<Proposal>,
        history: &History,
        loader: &Loader,
    ) -> Result<Self, RuntimeError> {
        let own = Arc::clone(proposal);
        let loader = loader.clone();
        let mut counts = history.first_counts.clone();
        counts.note(proposal);
        let job = Job::spawn("weir-load", move |cancel| loader.load(&own, counts, cancel))?;
        Ok(Self {
            proposal: Arc::clone(proposal),
            rebuilding: Rebuilding::default(),
            loading: Step::Working(job),
            fitting: None,
        })
    }

    /// Returns the loaded deployment, or `None` while it loads. An error quotes no resolved
    /// setting.
    pub fn loaded(&mut self) -> Option<Result<&LoadedDeployment, &str>> {
        self.loading.poll()
    }

    /// Returns how the deployment fits `joined`, or `None` while that is worked out. It starts the
    /// work if need be.
    pub fn fitted(
        &mut self,
        joined: &Arc<Joined>,
        cluster: &Arc<dyn Cluster>,
    ) -> Result<Option<Result<&Fit, &str>>, RuntimeError> {
        let loaded = match self.loading.poll() {
            Some(Ok(loaded)) => loaded,
            Some(Err(reason)) => return Ok(Some(Err(reason))),
            None => return Ok(None),
        };
        self.fitting.take_if(|(fitted_to, _)| !fitted_to.ptr_eq(&Arc::downgrade(joined)));
        if self.fitting.is_none() {
            let own = Arc::clone(joined);
            let loaded = loaded.clone();
            let cluster = Arc::clone(cluster);
            let job = Job::spawn("weir-fit", move |cancel| {
                let parsed = loaded.application.parsed().clone();
                let fit = fit::fit(&own, &*cluster, loaded, cancel);
                fit.map_err(|error| RuntimeError::FixPipeline(parsed.redact(&error.to_string())))
            })?;
            self.fitting = Some((Arc::downgrade(joined), Step::Working(job)));
        }
        Ok(self.fitting.as_mut().and_then(|(_, step)| step.poll()))
    }

    /// Says whether the instance is ready for the pending proposal, which is this one, and works towards
    /// that. It gives a message instead where one must be written first.
    pub fn advance(
        &mut self,
        pending: &Pending,
        instance: &str,
        joined: Option<&Arc<Joined>>,
        cluster: &Arc<dyn Cluster>,
    ) -> Result<Result<Next, String>, RuntimeError> {
        if let Err(error) = self.rebuilding.check(pending, instance) {
            let parsed = self.loaded().and_then(Result::ok).map(|it| it.application.parsed());
            return Ok(Err(parsed.map_or(error.to_string(), |it| it.redact(&error.to_string()))));
        }
        let Some(joined) = joined else {
            self.forget_fit();
            return Ok(self
                .loaded()
                .map_or(Ok(Next::Wait), |it| it.map(|_| Next::Ready).map_err(Into::into)));
        };
        let next = match self.fitted(joined, cluster)? {
            None => return Ok(Ok(Next::Wait)),
            Some(Err(reason)) => return Ok(Err(reason.into())),
            Some(Ok(_)) if pending.proposal.rebuild.is_none() => return Ok(Ok(Next::Ready)),
            Some(Ok(Fit::Rejoin(reason))) => {
                return Ok(Err(format!("a rebuild must be live, but {reason}")));
            }
            Some(Ok(Fit::Live(offer))) => Arc::clone(&offer.deployment),
        };
        Ok(self
            .rebuilding
            .tend(pending, instance, (joined, &next), cluster)
            .map_err(|it| it.to_string()))
    }

    pub fn forget_fit(&mut self) {
        self.fitting = None;
    }
}
