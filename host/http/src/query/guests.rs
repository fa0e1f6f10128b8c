//! Calls plugins for queries: `finish`, `migrate` and partitioners.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use weir_engine::TaskError;
use weir_engine::guest::Guest;
use weir_pipeline::topology::Topology;
use weir_runtime::deployment::Deployment;
use weir_wasm::WasmGuest;

use super::target::QueriedStore;
use crate::problem::Problem;

/// Bounds the guests that queries use at once, since each holds its own instance of every plugin.
static TURNS: Semaphore = Semaphore::const_new(4);

impl QueriedStore {
    /// A guest may spin until its timeout, so `work` runs on a thread of its own.
    pub(super) async fn with_guest<T: Send + 'static>(
        &self,
        deadline: Instant,
        work: impl FnOnce(&Topology, &mut WasmGuest) -> Result<T, TaskError> + Send + 'static,
    ) -> Result<T, Problem> {
        let deployment = Arc::clone(&self.deployment);
        let outcome = async {
            let turn = TURNS.acquire().await;
            let outcome = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                call(&deployment, work)
            });
            outcome.await
        };
        let late = |_| Problem::unavailable("a plugin's function did not answer in time");
        let outcome =
            timeout_at(deadline, outcome).await.map_err(late)?.map_err(Problem::failed)?;
        outcome.map_err(|message| Problem::failed(self.deployment.application.redact(&message)))
    }
}

fn call<T>(
    deployment: &Deployment,
    work: impl FnOnce(&Topology, &mut WasmGuest) -> Result<T, TaskError>,
) -> Result<T, String> {
    let topology = deployment.topology();
    let kit = &deployment.for_queries;
    let spare = kit.spare_guests.lock().pop();
    let mut guest = spare.map_or_else(|| deployment.guest(), Ok).map_err(|why| why.to_string())?;
    let functions = 0..topology.functions.len();
    kit.functions.get_or_init(|| functions.map(|id| guest.info(id).clone()).collect());
    let outcome = work(topology, &mut guest);
    kit.spare_guests.lock().push(guest);
    outcome.map_err(|error| error.to_string())
}
