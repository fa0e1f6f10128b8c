//! A pipeline's plugins, compiled and ready to start.

use std::path::Path;
use std::sync::Arc;

use wasmtime::component::InstancePre;
use weir_pipeline::config;
use weir_pipeline::manifest::Manifest;
use weir_pipeline::topology::Topology;

use crate::component;
use crate::guest::{BindError, WasmGuest};
use crate::imports::Sandbox;
use crate::instance::Instance;
use crate::log::PluginLog;
use crate::metrics::{Metric, PluginMetrics};
use crate::usage::{Usage, UsageMeter};

/// Clones share the compiled code, the metrics and the log's rate limit.
#[derive(Clone)]
pub struct Plugins {
    plugins: Vec<Plugin>,
    manifests: Arc<[Manifest]>,
}

#[derive(Clone)]
pub(crate) struct Plugin {
    pub config: Arc<config::Plugin>,
    pub shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub component: InstancePre<Sandbox>,
    digest: String,
    pub log: PluginLog,
    pub metrics: PluginMetrics,
    pub usage: UsageMeter,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct LoadError {
    /// Index into the plugins given to [`Plugins::load`].
    pub plugin: usize,
    /// Names the file, what is wrong with it and what to do.
    pub message: String,
}

impl Plugins {
    /// Compiles each plugin, or finds it in `cache_dir`, and asks it for its manifest.
    pub fn load(configs: &[config::Plugin], cache_dir: Option<&Path>) -> Result<Self, LoadError> {
        let loaded = configs.iter().enumerate().map(|(plugin, config)| {
            Plugin::load(config, cache_dir).map_err(|problem| LoadError {
                plugin,
                message: format!("{} {problem}", config.path.display()),
            })
        });
        let (plugins, manifests): (_, Vec<_>) = loaded.collect::<Result<_, _>>()?;
        Ok(Self { plugins, manifests: manifests.into() })
    }

    pub fn manifests(&self) -> Vec<Manifest> {
        self.manifests.to_vec()
    }

    /// The SHA-256 of each component as it was loaded, in hexadecimal.
    pub fn digests(&self) -> Vec<String> {
        self.plugins.iter().map(|plugin| plugin.shared.digest.clone()).collect()
    }

    /// Replaces the settings of the plugin at that index, for guests started from now on.
    pub fn set_settings(&mut self, plugin: usize, settings: serde_json::Value) {
        Arc::make_mut(&mut self.plugins[plugin].config).settings = settings;
    }

    /// Instantiates the plugins that `topology` uses, and binds each of its functions.
    pub fn start(&self, topology: &Arc<Topology>) -> Result<WasmGuest, BindError> {
        WasmGuest::start(&self.plugins, &self.manifests, topology)
    }

    /// All that the guests started from here have reported so far.
    pub fn metrics(&self) -> Vec<Metric> {
        let of = |plugin: &Plugin| plugin.shared.metrics.snapshot(&plugin.config.name);
        self.plugins.iter().flat_map(of).collect()
    }

    pub fn usage(&self) -> Vec<Usage> {
        self.plugins.iter().map(|plugin| plugin.shared.usage.read(&plugin.config.name)).collect()
    }
}

impl Plugin {
    fn load(config: &config::Plugin, cache_dir: Option<&Path>) -> Result<(Self, Manifest), String> {
        let (component, digest) = component::load(&config.path, cache_dir)?;
        let (metrics, usage) = Default::default();
        let shared = Shared { component, digest, log: PluginLog::new(), metrics, usage };
        let plugin = Self { config: Arc::new(config.clone()), shared: Arc::new(shared) };
        let manifest = Instance::start(&plugin, Arc::default())?.describe()?;
        Ok((plugin, manifest))
    }
}
