//! The public face of an application.

use std::path::Path;
use std::sync::OnceLock;

use weir_common::Error;
use weir_librdkafka::check_properties;

use crate::run::{RunOptions, run_instance};

/// A pipeline file and its plugins, checked and ready to run.
///
/// It holds resolved secrets, so it has no `Debug`. Clones share the compiled plugins.
#[derive(Clone)]
pub struct Application(weir_application::Application);

impl Application {
    /// Checks all that can be checked without a broker: the file, its plugins, and that each
    /// function accepts its node and settings. `${..}` resolves in this process's environment.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Ok(Self(weir_application::Application::load(path, check_properties)?))
    }

    /// Runs one instance until SIGTERM or SIGINT, then commits and hands over its tasks.
    /// It waits for Kafka and for missing topics, and fails only where waiting cannot help.
    /// What runs is the current deployment, as with `weir run`, and so not always this application.
    ///
    /// It raises the process's soft limit on open files to the hard one. Its signal handlers stay
    /// after it returns. [`RunOptions::stop_when`] does without them.
    pub fn run(&self, options: RunOptions) -> Result<(), Error> {
        run_instance(&self.0.clone().into(), options, &OnceLock::new())
    }
}
