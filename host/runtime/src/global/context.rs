//! What the global tables use of their instance.

use std::sync::Arc;

use weir_engine::store::Store;
use weir_kafka::Cluster;

use crate::deployment::Deployment;
use crate::deployment::current::CurrentDeployment;
use crate::query::View;
use crate::settings::Settings;
use crate::state::pool::StorePool;
use crate::telemetry::Telemetry;

/// What all copies of the global tables have in common.
pub struct GlobalContext {
    pub settings: Arc<Settings>,
    pub cluster: Arc<dyn Cluster>,
    pub current: Arc<CurrentDeployment>,
    pub pool: Arc<StorePool>,
    pub view: Arc<View>,
    pub telemetry: Arc<Telemetry>,
}

impl GlobalContext {
    /// Gives a deployment its global tables, or the reason why it gets none, unless it has either.
    pub(super) fn publish(
        &self,
        deployment: &Deployment,
        tables: impl FnOnce() -> Result<Arc<dyn Store>, String>,
    ) {
        if deployment.global.get().is_none() {
            deployment.global.get_or_init(tables);
            self.current.changes().notify();
        }
    }
}
