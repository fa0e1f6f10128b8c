//! A pipeline's plugins, compiled and ready to start.

use std::path::Path;
use std::sync::Arc;

use weir_pipeline::config;
use weir_pipeline::manifest::Manifest;
use weir_pipeline::topology::Topology;

use crate::component::{self, CompiledPlugin};
use crate::guest::{BindError, WasmGuest};
use crate::instance::Instance;
use crate::metrics::Metric;
use crate::usage::Usage;

/// A pipeline's compiled plugins, from which each thread starts a [`WasmGuest`]. Clones share the
/// compiled code, the metrics and the log's rate limit.
#[derive(Clone)]
pub struct Plugins {
    plugins: Vec<CompiledPlugin>,
    manifests: Arc<[Manifest]>,
}

/// A plugin's file could not be read, compiled or started.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct LoadError {
    /// The plugin's index among those given to [`Plugins::load`].
    pub plugin: usize,
    /// A message that names the file, what is wrong with it and what to do.
    pub message: String,
}

impl Plugins {
    /// Compiles each plugin, or finds it in `cache_dir`, and asks it for its manifest.
    pub fn load(configs: &[config::Plugin], cache_dir: Option<&Path>) -> Result<Self, LoadError> {
        let loaded = configs.iter().enumerate().map(|(plugin, config)| {
            load_and_describe(config, cache_dir).map_err(|problem| LoadError {
                plugin,
                message: format!("{} {problem}", config.path.display()),
            })
        });
        let (plugins, manifests): (_, Vec<_>) = loaded.collect::<Result<_, _>>()?;
        Ok(Self { plugins, manifests: manifests.into() })
    }

    /// Returns what each plugin says that it defines, in the order in which they were loaded.
    pub fn manifests(&self) -> Vec<Manifest> {
        self.manifests.to_vec()
    }

    /// Returns the SHA-256 of each component as it was loaded, in hexadecimal.
    pub fn digests(&self) -> Vec<String> {
        self.plugins.iter().map(|plugin| plugin.digest.to_string()).collect()
    }

    /// Replaces the settings of the plugin at that index, for guests started from now on.
    pub fn set_settings(&mut self, plugin: usize, settings: serde_json::Value) {
        Arc::make_mut(&mut self.plugins[plugin].context.config).settings = settings;
    }

    /// Instantiates the plugins that `topology` uses, and binds each of its functions.
    pub fn start(&self, topology: &Arc<Topology>) -> Result<WasmGuest, BindError> {
        WasmGuest::start(&self.plugins, &self.manifests, topology)
    }

    /// Returns the totals of all metrics that the guests started from here have reported so far.
    pub fn metrics(&self) -> Vec<Metric> {
        let of = |CompiledPlugin { context, .. }: &CompiledPlugin| {
            context.telemetry.metrics.snapshot(&context.config.name)
        };
        self.plugins.iter().flat_map(of).collect()
    }

    /// Returns the time and the memory that each plugin's instances take.
    pub fn usage(&self) -> Vec<Usage> {
        let contexts = self.plugins.iter().map(|plugin| &plugin.context);
        contexts.map(|context| context.telemetry.usage.read(&context.config.name)).collect()
    }
}

/// Compiles a plugin, and starts an instance just to ask for its manifest.
fn load_and_describe(
    config: &config::Plugin,
    cache_dir: Option<&Path>,
) -> Result<(CompiledPlugin, Manifest), String> {
    let plugin = component::load(config, cache_dir)?;
    let manifest = Instance::start(&plugin, Arc::default())?.describe()?;
    Ok((plugin, manifest))
}
