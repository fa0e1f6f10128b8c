//! What open tasks use of the instance and the worker that run them.

use std::sync::Arc;
use std::task::Waker;

use weir_kafka::Fetcher;

use crate::query::View;
use crate::routing::Doubts;
use crate::settings::Settings;
use crate::state::pool::StorePool;
use crate::survey::Surveys;
use crate::telemetry::Telemetry;
use crate::topics::trim::Trims;

/// What all of an instance's tasks have in common.
pub struct TaskContext {
    pub settings: Arc<Settings>,
    pub pool: Arc<StorePool>,
    pub view: Arc<View>,
    pub telemetry: Arc<Telemetry>,
    pub surveys: Arc<Surveys>,
    pub doubts: Arc<Doubts>,
    pub trims: Arc<Trims>,
}

/// What a worker lends to each task that it opens.
pub struct WorkerHandle {
    pub index: usize,
    pub fetcher: Arc<dyn Fetcher>,
    pub waker: Waker,
}
