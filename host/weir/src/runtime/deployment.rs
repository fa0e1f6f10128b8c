//! One version of the application, fitted to the cluster. Each task holds the one that it runs,
//! and the last to let go of it frees its plugins.

use std::sync::Arc;

use weir_engine::TaskConfig;
use weir_pipeline::config::Pipeline;
use weir_pipeline::topology::{StoreId, Topology};
use weir_wasm::WasmGuest;

use super::budget::Budget;
use super::patience::Setback;
use super::plan::Plan;
use super::sampler::Samplers;
use super::view::QueryKit;
use crate::Application;

const BATCH_ROWS: usize = 1024;

/// The ids of stores, topics and operators hold only within one deployment. Names hold across them.
pub struct Deployment {
    /// Rises with each activation, from 1.
    pub number: u64,
    pub application: Application,
    pub plan: Plan,
    pub samplers: Samplers,
    pub for_queries: QueryKit,
}

impl Deployment {
    pub fn new(number: u64, application: Application, plan: Plan) -> Self {
        let samplers = Samplers::new(&application.pipeline().topology, &plan.layout);
        let for_queries = QueryKit::new(&application.pipeline().topology);
        Self { number, application, plan, samplers, for_queries }
    }

    pub fn pipeline(&self) -> &Pipeline {
        self.application.pipeline()
    }

    pub fn topology(&self) -> &Topology {
        &self.pipeline().topology
    }

    /// A new instance of each plugin, for one thread.
    pub fn guest(&self) -> Result<WasmGuest, Setback> {
        let plugins = self.application.plugins().start(&self.pipeline().topology);
        plugins.map_err(|error| Setback::Fatal(error.to_string()))
    }

    pub fn task_config(&self, partition: Option<u32>, budget: &Budget) -> TaskConfig {
        TaskConfig {
            topology: Arc::clone(&self.pipeline().topology),
            layout: Arc::clone(&self.plan.layout),
            partition,
            coalesce: true,
            max_record_bytes: self.plan.max_record_bytes(),
            cache_bytes: budget.cache_per_task,
            batch_rows: BATCH_ROWS,
        }
    }

    /// The stores that `task` has, with their changelogs.
    pub fn changelogs(&self, task: u32) -> impl Iterator<Item = (StoreId, &str)> {
        let stores = self.topology().stores.iter().enumerate();
        stores
            .filter(move |(_, store)| task < self.plan.layout.stages[store.stage])
            .filter_map(|(id, store)| Some((id, store.changelog.as_deref()?)))
    }
}
