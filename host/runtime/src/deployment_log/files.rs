//! Gets a deployment's files back from Kafka.

use std::collections::BTreeMap;

use weir_application::Package;
use weir_kafka::Cluster;

use super::blobs::Blobs;
use super::history::History;
use super::listing::ListedDeployment;
use super::manifest::Manifest;
use crate::error::RuntimeError;
use crate::sys::CancelToken;

/// All that one deployment was made of.
pub struct Files {
    /// The pipeline file as it was shipped, and the schema files.
    pub package: Package,
    /// Each plugin's component, by the plugin's name.
    pub components: BTreeMap<String, Vec<u8>>,
}

impl Files {
    /// Downloads the files of deployment `number`, and checks each against its digest.
    pub fn download(
        application: &str,
        number: u64,
        history: &History,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let proposal = history.numbered(number)?;
        let mut blobs = Blobs::new(application, cluster, cancel);
        let package = Manifest::download(proposal, &mut blobs)?.package;
        let mut components = BTreeMap::new();
        for plugin in proposal.components.keys() {
            components.insert(plugin.clone(), blobs.component(proposal, plugin)?);
        }
        Ok(Self { package, components })
    }
}

/// Downloads a deployment's pipeline file and schemas, without its components.
pub fn package_of(
    application: &str,
    deployment: &ListedDeployment,
    cluster: &dyn Cluster,
    cancel: &CancelToken,
) -> Result<Package, RuntimeError> {
    let mut blobs = Blobs::new(application, cluster, cancel);
    Ok(Manifest::download(&deployment.proposal, &mut blobs)?.package)
}
