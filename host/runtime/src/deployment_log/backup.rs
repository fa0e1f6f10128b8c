//! A copy, in `APP.topics`, of what says how the application's state is stored. With it the state
//! outlasts the loss of `APP.deployments` or `APP.components`.

use serde::{Deserialize, Serialize};
use weir_kafka::Cluster;
use weir_pipeline::plan::Ledger;

use super::message::Summary;
use crate::error::RuntimeError;
use crate::sys::CancelToken;
use crate::topics::Ownership;

/// The last activated deployment, as `APP.topics` keeps it.
#[derive(Serialize, Deserialize)]
pub struct Backup {
    pub summary: Summary,
    /// The ledger of the summary's current deployment.
    pub ledger: Ledger,
}

impl Backup {
    /// Reads the backup. An application that only 0.1.0 has run has none.
    pub fn read(
        application: &str,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<Option<Self>, RuntimeError> {
        let backup = Ownership::read(application, cluster, cancel)?.backup;
        backup.map(serde_json::from_value).transpose().map_err(|error| {
            RuntimeError::Fatal(format!(
                "cannot read the backup of the current deployment: {error}"
            ))
        })
    }
}
