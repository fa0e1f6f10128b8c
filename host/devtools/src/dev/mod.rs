//! What `weir dev` keeps built: a pipeline file, and the plugins whose source lies beside them.

mod watch;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use weir_application::Application;
use weir_common::Error;

use self::watch::{Snapshot, Watcher};
use crate::build;

/// A pipeline file with its plugins' sources, watched for saves.
pub struct Project {
    file: PathBuf,
    /// Other files that go into the application: schemas, and components without source.
    parts: Vec<PathBuf>,
    /// The schema files of the last application that loaded, with those that they import.
    schemas: Vec<String>,
    /// Plugins' directories, each as it was when it last built.
    sources: BTreeMap<PathBuf, Option<Snapshot>>,
    /// The files as they were just before the last `load`, so that a save during a build is not
    /// missed.
    seen: Snapshot,
    watcher: Watcher,
}

impl Project {
    /// Starts to keep the pipeline `file`. Nothing is built until [`Self::load`].
    pub fn new(file: &Path) -> Result<Self, Error> {
        Ok(Self {
            file: file.to_owned(),
            parts: Vec::new(),
            schemas: Vec::new(),
            sources: BTreeMap::new(),
            seen: Snapshot::default(),
            watcher: Watcher::new()?,
        })
    }

    /// Builds what has changed, and loads the application for the broker at `address`.
    pub fn load(&mut self, address: &str) -> Result<Application, Error> {
        self.seen = self.snapshot();
        let parsed = Application::parse_for_broker(&self.file, address)?;
        let named = parsed.pipeline().topology.codecs.iter().map(|codec| &codec.settings);
        let named = named.flat_map(|settings| settings.file.iter().chain(&settings.references));
        let schemas = named.chain(&self.schemas).map(|name| parsed.directory().join(name));
        let mut parts = Vec::from_iter(schemas);
        let mut sources = BTreeMap::new();
        for plugin in &parsed.pipeline().plugins {
            // `weir build DIR` leaves the component in DIR.
            let beside = Path::new(".").join(plugin.path.parent().unwrap_or(Path::new("")));
            if build::is_plugin(&beside) {
                sources.insert(beside.clone(), self.sources.get(&beside).cloned().flatten());
            } else {
                parts.push(plugin.path.clone());
            }
        }
        self.parts = parts;
        self.sources = sources;
        self.seen.add_unknown(self.snapshot());

        for (directory, built) in &mut self.sources {
            let now = Snapshot::take(&[], std::slice::from_ref(directory));
            if !built.as_ref().is_some_and(|built| built.has_same_files(&now)) {
                *built = None;
                build::build(directory, None)?;
                *built = Some(now);
            }
        }
        let application = Application::from_files(parsed)?;
        self.schemas = application.package().schemas.into_keys().collect();
        self.parts
            .extend(self.schemas.iter().map(|name| application.parsed().directory().join(name)));
        self.seen.add_unknown(self.snapshot());
        Ok(application)
    }

    /// Returns true once something has been saved since the last `load`, or false once `is_over`.
    pub fn await_save(&mut self, is_over: impl Fn() -> bool) -> Result<bool, Error> {
        let (files, trees) = self.paths();
        Ok(self.watcher.wait(&self.seen, || Snapshot::take(&files, &trees), is_over)?)
    }

    fn paths(&self) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let files = self.parts.iter().chain([&self.file]).cloned();
        (files.collect(), self.sources.keys().cloned().collect())
    }

    fn snapshot(&self) -> Snapshot {
        let (files, trees) = self.paths();
        Snapshot::take(&files, &trees)
    }
}
