//! The blob that describes a deployment, and the way from it to an [`Application`].

use std::{fs, io};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use weir_application::{Application, LocalFile, Package};
use weir_pipeline::plan::Ledger;

use super::blobs::Blobs;
use super::message::Proposal;
use crate::error::RuntimeError;

/// All of a deployment except its components. The log's format covers this, but the ledger has a
/// format of its own.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub package: Package,
    pub ledger: Ledger,
}

impl Manifest {
    pub fn encode(&self) -> Vec<u8> {
        // Maps with string keys always have a form in JSON.
        serde_json::to_vec(self).unwrap_or_default()
    }

    pub fn download(proposal: &Proposal, blobs: &mut Blobs<'_>) -> Result<Self, RuntimeError> {
        Self::find(proposal, blobs)?.ok_or_else(|| blobs.missing(proposal.number))
    }

    /// Downloads the manifest. If it is missing, makes one of `stand_in`'s package and the backup's
    /// ledger.
    pub fn download_or(
        proposal: &Proposal,
        stand_in: &Application,
        blobs: &mut Blobs<'_>,
    ) -> Result<Self, RuntimeError> {
        if let Some(manifest) = Self::find(proposal, blobs)? {
            return Ok(manifest);
        }
        let ledger = blobs.spare_ledger(&stand_in.pipeline().application, proposal)?;
        Ok(Self { package: stand_in.package(), ledger })
    }

    fn find(proposal: &Proposal, blobs: &mut Blobs<'_>) -> Result<Option<Self>, RuntimeError> {
        let bytes = blobs.download(&proposal.manifest)?;
        bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose().map_err(|error| {
            RuntimeError::Fatal(format!("cannot read deployment {}: {error}", proposal.number))
        })
    }

    /// Fetches, compiles and starts the plugins. The result has no stored names
    /// yet. The components pass through `scratch`.
    pub fn load(
        &self,
        proposal: &Proposal,
        file: &LocalFile,
        blobs: &mut Blobs<'_>,
        scratch: impl FnOnce() -> io::Result<TempDir>,
    ) -> Result<Application, RuntimeError> {
        let unwritable = |error| RuntimeError::Fatal(format!("cannot store a component: {error}"));
        let directory = scratch().map_err(unwritable)?;
        for plugin in proposal.components.keys() {
            let bytes = blobs.component(proposal, plugin)?;
            fs::write(directory.path().join(plugin), bytes).map_err(unwritable)?;
        }
        file.unpack(&self.package, directory.path()).map_err(RuntimeError::FixPipeline)
    }
}
