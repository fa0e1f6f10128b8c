//! The pipeline file that a process was given, which supplies what a deployment does not carry.

use std::path::Path;

use weir_common::Error;
use weir_pipeline::Parsed;
use weir_pipeline::config::Pipeline;

use crate::application::{Application, LoadFailure, PropertyCheck};
use crate::environment::ProcessEnvironment;
use crate::package::Package;

/// The file that a process was given. It may lack its plugins, since deployments bring their own.
#[derive(Clone)]
pub struct LocalFile {
    parsed: Parsed,
    /// The application, or the report of what is missing for it.
    application: Result<Application, String>,
    /// Whether each edit of the file is deployed, so that a deployment which differs from it is no
    /// drift.
    pub is_watched: bool,
}

impl From<Application> for LocalFile {
    fn from(application: Application) -> Self {
        Self {
            parsed: application.parsed().clone(),
            application: Ok(application),
            is_watched: false,
        }
    }
}

impl LocalFile {
    /// Loads the file. It fails as [`Application::load`] does, except where a plugin's file does
    /// not exist.
    pub fn load(path: &Path, check: PropertyCheck) -> Result<Self, Error> {
        let parsed = Application::parse(path, check)?;
        let is_complete = parsed.pipeline().plugins.iter().all(|plugin| plugin.path.exists());
        match Application::from_files(parsed.clone()).map_err(Error::from) {
            Err(error) if is_complete => Err(error),
            loaded => Ok(Self {
                parsed,
                application: loaded.map_err(|error| error.to_string()),
                is_watched: false,
            }),
        }
    }

    /// Loads the file but not its plugins, for commands that only need to find the application.
    pub fn without_plugins(path: &Path, check: PropertyCheck) -> Result<Self, Error> {
        let application = Err("error: the file's plugins were not loaded".into());
        Ok(Self { parsed: Application::parse(path, check)?, application, is_watched: false })
    }

    /// Returns the file's pipeline, which is known even if its plugins are missing.
    pub fn pipeline(&self) -> &Pipeline {
        self.parsed.pipeline()
    }

    /// Returns the parsed file, which is known even if its plugins are missing.
    pub fn parsed(&self) -> &Parsed {
        &self.parsed
    }

    /// Returns the application, or the report of what is missing for it.
    pub fn application(&self) -> Result<&Application, Error> {
        self.application.as_ref().map_err(|report| Error::Invalid(report.clone()))
    }

    /// Whether the package has another pipeline, or other plugins than those that are here.
    pub fn differs_from(&self, package: &Package) -> bool {
        match &self.application {
            Ok(own) => own.package() != *package,
            Err(_) => self.parsed.shipped() != package.file,
        }
    }

    /// Hides the file's resolved settings in `text`.
    pub fn redact(&self, text: &str) -> String {
        self.parsed.redact(text)
    }

    /// Resolves the package in this process's environment. `directory` holds each component under
    /// its plugin's name. An error quotes nothing from the file, and no resolved value.
    pub fn unpack(&self, package: &Package, directory: &Path) -> Result<Application, String> {
        let unpacked = self.parsed.parse_shipped(&package.file, &ProcessEnvironment);
        let unpacked = unpacked.map_err(LoadFailure::from).and_then(|parsed| {
            let mut plugins = parsed.pipeline().plugins.clone();
            plugins.iter_mut().for_each(|plugin| plugin.path = directory.join(&plugin.name));
            Application::assemble(parsed, &plugins, Some(&package.schemas))
        });
        unpacked.map_err(|failure| match failure {
            LoadFailure::Unreadable(message) => message,
            LoadFailure::Mistakes(mistakes) => {
                let messages: Vec<_> = mistakes.items().iter().map(|it| &*it.message).collect();
                messages.join("; ").replace(&format!("{}/", directory.display()), "plugin ")
            }
        })
    }
}
