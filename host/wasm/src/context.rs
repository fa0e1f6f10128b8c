//! What every instance of one plugin is given: its settings, and the places that it reports to.

use std::sync::Arc;

use weir_pipeline::config;

use crate::log::PluginLog;
use crate::metrics::PluginMetrics;
use crate::usage::UsageMeter;

/// A plugin's configuration and telemetry. Clones share the telemetry.
#[derive(Clone)]
pub struct PluginContext {
    pub config: Arc<config::Plugin>,
    pub telemetry: Arc<Telemetry>,
}

/// The log, the metrics and the usage of all instances of one plugin.
pub struct Telemetry {
    pub log: PluginLog,
    pub metrics: PluginMetrics,
    pub usage: UsageMeter,
}

impl PluginContext {
    pub fn new(config: &config::Plugin) -> Self {
        let telemetry = Telemetry {
            log: PluginLog::new(),
            metrics: PluginMetrics::default(),
            usage: UsageMeter::default(),
        };
        Self { config: Arc::new(config.clone()), telemetry: Arc::new(telemetry) }
    }
}
