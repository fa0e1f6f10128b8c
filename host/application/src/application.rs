//! A pipeline file and its plugins, checked and ready to run.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use weir_common::{Error, cache, progress, read_bounded};
use weir_pipeline::config::{Pipeline, Plugin};
use weir_pipeline::plan::Ledger;
use weir_pipeline::summary::Summary;
use weir_pipeline::{Diagnostics, Fault, FaultSite, MAX_FILE_BYTES, Matches, Parsed, suggest};
use weir_registry::Schemas;
use weir_wasm::{BindError, LoadError, Plugins, WasmGuest};

use crate::environment::{ProcessEnvironment, SchemaFiles};
use crate::package::Package;

/// A pipeline file and its plugins, checked and ready to run.
///
/// It holds resolved secrets, so it has no `Debug`. Clones share the compiled plugins.
#[derive(Clone)]
pub struct Application {
    parsed: Parsed,
    plugins: Plugins,
    schemas: Schemas,
    /// The text of each schema file, by its path from the pipeline file.
    schema_files: BTreeMap<String, String>,
}

/// Finds the mistakes in a `kafka` section, which only the client library can judge.
pub type PropertyCheck = fn(&BTreeMap<String, String>) -> Vec<Fault<'_>>;

/// Why a file did not load, for callers that want each mistake by itself.
pub enum LoadFailure {
    /// The file cannot be read, for this reason.
    Unreadable(String),
    /// The file or its plugins have these mistakes.
    Mistakes(Diagnostics),
}

impl From<Diagnostics> for LoadFailure {
    fn from(mistakes: Diagnostics) -> Self {
        Self::Mistakes(mistakes)
    }
}

impl From<LoadFailure> for Error {
    fn from(failure: LoadFailure) -> Self {
        match failure {
            LoadFailure::Unreadable(message) => Self::invalid(message),
            LoadFailure::Mistakes(mistakes) => Self::Invalid(mistakes.to_string()),
        }
    }
}

impl Application {
    /// Checks all that can be checked without a broker: the file, its plugins, and that each
    /// function accepts its node and settings. `${..}` resolves in this process's environment.
    pub fn load(path: &Path, check: PropertyCheck) -> Result<Self, LoadFailure> {
        Self::from_files(Self::parse(path, check)?)
    }

    pub(super) fn parse(path: &Path, check: PropertyCheck) -> Result<Parsed, LoadFailure> {
        let parsed = weir_pipeline::parse(path, &read_file(path)?, &ProcessEnvironment)?;
        let faults = check(&parsed.pipeline().kafka);
        if !faults.is_empty() {
            return Err(parsed.report(faults).into());
        }
        Ok(parsed)
    }

    /// Parses a file for the broker at `address`, as [`weir_pipeline::parse_for_broker`] does.
    pub fn parse_for_broker(path: &Path, address: &str) -> Result<Parsed, LoadFailure> {
        Ok(weir_pipeline::parse_for_broker(path, &read_file(path)?, &ProcessEnvironment, address)?)
    }

    /// Loads the plugins and schemas of a parsed file from the paths that it names.
    pub fn from_files(parsed: Parsed) -> Result<Self, LoadFailure> {
        let plugins = parsed.pipeline().plugins.clone();
        Self::assemble(parsed, &plugins, None)
    }

    /// Compiles and checks `plugins`, which are the pipeline's but may have other paths. Without
    /// `shipped`, schema files are read from disk.
    pub(super) fn assemble(
        mut parsed: Parsed,
        plugins: &[Plugin],
        shipped: Option<&BTreeMap<String, String>>,
    ) -> Result<Self, LoadFailure> {
        let environment = SchemaFiles::new(parsed.directory(), shipped);
        let schemas = Schemas::load(&parsed, &environment)?;
        parsed.check_member_names(&|codec, path| schemas.members(codec, path))?;
        parsed.set_schema_fingerprints(schemas.shapes());
        let cache = cache::directory().join("components");
        let _spinner = progress::spinner("compiling plugins");
        let plugins = Plugins::load(plugins, Some(&cache))
            .map_err(|error| parsed.report([load_fault(error)]))?;
        parsed.check_plugins(&plugins.manifests())?;
        let schema_files = environment.into_read();
        let application = Self { parsed, plugins, schemas, schema_files };
        application.start()?;
        Ok(application)
    }

    /// Returns the pipeline, with its settings resolved.
    pub fn pipeline(&self) -> &Pipeline {
        self.parsed.pipeline()
    }

    /// Returns the topology in a form for people to read.
    pub fn summary(&self) -> &Summary {
        self.parsed.summary()
    }

    /// Returns the schemas of the pipeline's registry formats.
    pub fn schemas(&self) -> &Schemas {
        &self.schemas
    }

    /// Returns the compiled plugins.
    pub fn plugins(&self) -> &Plugins {
        &self.plugins
    }

    /// Starts a new instance of each plugin, for one thread.
    pub fn guest(&self) -> Result<WasmGuest, Error> {
        Ok(self.start()?)
    }

    /// Hides the resolved settings in `text`, which a plugin may have quoted.
    pub fn redact(&self, text: &str) -> String {
        self.parsed.redact(text)
    }

    /// Returns the same application with all of one plugin's settings replaced, for a test case.
    /// The new settings would be no part of a deployment.
    pub fn with_settings(&self, plugin: &str, settings: serde_json::Value) -> Result<Self, Error> {
        let names: Vec<_> = self.pipeline().plugins.iter().map(|p| p.name.as_str()).collect();
        let index = names.iter().position(|&name| name == plugin).ok_or_else(|| {
            let help = suggest::instead_of(plugin, &names);
            Error::invalid(format!("the pipeline has no plugin `{plugin}`; {help}"))
        })?;
        let mut changed = self.clone();
        changed.parsed.set_plugin_settings(index, settings.clone());
        changed.plugins.set_settings(index, settings);
        changed.start()?;
        Ok(changed)
    }

    /// Returns the application in the form that a deployment carries.
    pub fn package(&self) -> Package {
        let names = self.pipeline().plugins.iter().map(|plugin| plugin.name.clone());
        Package {
            file: self.parsed.shipped().to_owned(),
            schemas: self.schema_files.clone(),
            components: names.zip(self.plugins.digests()).collect(),
        }
    }

    /// Returns the parsed file that the pipeline came from.
    pub fn parsed(&self) -> &Parsed {
        &self.parsed
    }

    /// Returns a package's pipeline with its schemas but no plugins, if it resolves in this
    /// environment.
    pub fn outline(&self, package: &Package) -> Option<Parsed> {
        let mut parsed = self.parsed.parse_shipped(&package.file, &ProcessEnvironment).ok()?;
        let files = SchemaFiles::new(parsed.directory(), Some(&package.schemas));
        parsed.set_schema_fingerprints(Schemas::load(&parsed, &files).ok()?.shapes());
        Some(parsed)
    }

    /// Returns the same application, with its patterns reading these topics.
    pub fn with_matches(&self, matches: &Matches) -> Result<Self, String> {
        if matches == self.parsed.matches() {
            return Ok(self.clone());
        }
        let explain = |mistakes: Diagnostics| {
            let each = mistakes.items().iter().map(|it| format!("{}; {}", it.message, it.help));
            each.collect::<Vec<_>>().join("\n")
        };
        let mut parsed = self.parsed.with_matches(matches).map_err(explain)?;
        let files = SchemaFiles::new(parsed.directory(), Some(&self.schema_files));
        let schemas = Schemas::load(&parsed, &files).map_err(explain)?;
        parsed.set_schema_fingerprints(schemas.shapes());
        Ok(Self { parsed, schemas, ..self.clone() })
    }

    /// Returns the same application, with its patterns reading those of `names` that they match.
    pub fn among_topics(&self, names: &BTreeSet<String>) -> Result<Self, Error> {
        let matches = self.parsed.find_matches(names, &Matches::default());
        self.with_matches(&matches).map_err(Error::invalid)
    }

    /// Returns the same application under a deployment's number, topics and stored names.
    pub fn with_ledger(&self, ledger: &Ledger) -> Result<Self, String> {
        let matched = self.with_matches(ledger.matches())?;
        let parsed = matched.parsed.with_ledger(ledger).map_err(|error| error.to_string())?;
        Ok(Self { parsed, ..matched })
    }

    fn start(&self) -> Result<WasmGuest, LoadFailure> {
        let guest = self.plugins.start(&self.pipeline().topology);
        guest.map_err(|error| self.parsed.report([self.bind_fault(error)]).into())
    }

    fn bind_fault(&self, error: BindError) -> Fault<'static> {
        let plugin = self.pipeline().topology.functions[error.function].plugin();
        // A guest's refusal is free text, and only that tells which of the two it is about.
        let reason = error.message.split_once(": ").map_or("", |(_, reason)| reason);
        let (place, help) = if let Some(plugin) = plugin.filter(|_| reason.contains("setting")) {
            (
                FaultSite::PluginSettings(plugin),
                "give `settings` the names and types that the plugin reads",
            )
        } else {
            (
                FaultSite::Function(error.function),
                "make the function and its node agree on formats, stores and ports",
            )
        };
        Fault { place, message: error.message, help: help.to_owned() }
    }
}

fn load_fault(error: LoadError) -> Fault<'static> {
    let help = "`path` starts from the pipeline file's directory, and names what `weir build` made";
    Fault {
        place: FaultSite::PluginPath(error.plugin),
        message: error.message,
        help: help.to_owned(),
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, LoadFailure> {
    read_bounded(path, MAX_FILE_BYTES).map_err(|error| unreadable(path, &error))
}

fn unreadable(path: &Path, error: &io::Error) -> LoadFailure {
    let usual = path.join("pipeline.yaml");
    let hint = if usual.is_file() {
        format!("; did you mean {}?", usual.display())
    } else {
        String::new()
    };
    LoadFailure::Unreadable(format!(
        "cannot read the pipeline file {}: {error}{hint}",
        path.display()
    ))
}
