//! Turns a proposal into an application with its plugins compiled.

use std::sync::Arc;

use weir_application::LocalFile;
use weir_kafka::Cluster;

use crate::deployment::LoadedDeployment;
use crate::deployment_log::blobs::Blobs;
use crate::deployment_log::manifest::Manifest;
use crate::deployment_log::message::{FirstCounts, Proposal};
use crate::error::RuntimeError;
use crate::state::directory::StateDirectory;
use crate::sys::CancelToken;

/// Loads deployments for one instance.
#[derive(Clone)]
pub struct Loader {
    /// The instance's own file, which supplies what a deployment does not carry.
    pub file: Arc<LocalFile>,
    pub cluster: Arc<dyn Cluster>,
    /// Components pass through its scratch directory.
    pub state: Arc<StateDirectory>,
}

impl Loader {
    pub(super) fn load(
        &self,
        proposal: &Proposal,
        first_counts: FirstCounts,
        cancel: &CancelToken,
    ) -> Result<LoadedDeployment, RuntimeError> {
        let Self { file, cluster, state } = self;
        let mut blobs = Blobs::new(&file.pipeline().application, &**cluster, cancel);
        let manifest = match file.application() {
            Ok(own) if own.package().digest() == proposal.package => {
                Manifest::download_or(proposal, own, &mut blobs)?
            }
            _ => Manifest::download(proposal, &mut blobs)?,
        };
        let drift = file.differs_from(&manifest.package);
        let application = match file.application() {
            Ok(own) if !drift => own.clone(),
            _ => manifest.load(proposal, file, &mut blobs, || state.scratch())?,
        };
        weir_registry::check(application.pipeline()).map_err(RuntimeError::FixPipeline)?;
        Ok(LoadedDeployment {
            number: proposal.number,
            application: application
                .with_ledger(&manifest.ledger)
                .map_err(RuntimeError::FixPipeline)?,
            ledger: Arc::new(manifest.ledger),
            first_counts,
            drift: drift && !file.is_watched,
        })
    }
}
