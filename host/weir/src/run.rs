//! Running an [`Application`] on Kafka, as a library call.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::kafka::Kafka;
use crate::runtime::view::Showcase;
use crate::runtime::{Instance, StateDirectory};
use crate::store::StoreFactory;
use crate::{Application, Error, http};

pub(crate) const DEFAULT_STATE_DIR: &str = ".weir/state";
const LONGEST_INSTANCE_ID: usize = 100;

/// What differs between the instances of an application.
#[must_use]
pub struct RunOptions {
    listen: Option<SocketAddr>,
    insecure: bool,
    state_dir: PathBuf,
    workers: NonZeroUsize,
    instance_id: Option<String>,
    stores: Option<Arc<dyn StoreFactory>>,
    stop: Option<Arc<AtomicBool>>,
}

impl Default for RunOptions {
    /// One worker, RocksDB under `.weir/state`, and no HTTP.
    fn default() -> Self {
        Self {
            listen: None,
            insecure: false,
            state_dir: DEFAULT_STATE_DIR.into(),
            workers: NonZeroUsize::MIN,
            instance_id: None,
            stores: None,
            stop: None,
        }
    }
}

impl RunOptions {
    /// Serves HTTP there.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { listen: Some(address), ..self }
    }

    /// Allows HTTP beyond loopback without `http.token`.
    pub fn insecure(self, insecure: bool) -> Self {
        Self { insecure, ..self }
    }

    /// The application keeps its state in a directory of its own under this one.
    pub fn state_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { state_dir: directory.into(), ..self }
    }

    pub fn workers(self, workers: NonZeroUsize) -> Self {
        Self { workers, ..self }
    }

    /// Static membership: the group keeps this instance's tasks for it through a short restart.
    pub fn instance_id(self, id: impl Into<String>) -> Self {
        Self { instance_id: Some(id.into()), ..self }
    }

    /// Replaces RocksDB.
    pub fn stores(self, factory: impl StoreFactory + 'static) -> Self {
        Self { stores: Some(Arc::new(factory)), ..self }
    }

    /// Stops when `stop` is set, and leaves SIGTERM and SIGINT to the caller.
    pub fn stop_when(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop: Some(stop), ..self }
    }
}

impl Application {
    /// Runs one instance until SIGTERM or SIGINT, then commits and hands over its tasks.
    /// It waits for Kafka and for missing topics, and fails only where waiting cannot help.
    pub fn run(&self, options: RunOptions) -> Result<(), Error> {
        let invalid = |reason| Error::Invalid(format!("error: {reason}"));
        let pipeline = self.pipeline();
        http::check(&pipeline.http, options.listen, options.insecure).map_err(invalid)?;
        options.instance_id.as_deref().map_or(Ok(()), check_instance_id).map_err(invalid)?;
        let stop = options.stop.map_or_else(stop_on_signals, Ok)?;
        let cluster = Arc::new(Kafka::new(pipeline).map_err(invalid)?);
        let state = StateDirectory::open(options.state_dir.join(&pipeline.application))?;
        let showcase = Arc::<Showcase>::default();
        let serve = |address| http::Server::start(address, self.clone(), Arc::clone(&showcase));
        let _server = options.listen.map(serve).transpose()?;
        if pipeline.standbys > 0 {
            tracing::info!("this version keeps no standbys: a task that moves restores from Kafka");
        }
        let instance = Instance {
            application: self.clone(),
            cluster,
            state,
            stores: options.stores,
            static_id: options.instance_id,
            workers: options.workers.get(),
            showcase,
        };
        instance.run(stop)
    }
}

fn check_instance_id(id: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if (1..=LONGEST_INSTANCE_ID).contains(&id.len()) && id.chars().all(is_allowed) {
        return Ok(());
    }
    Err(format!(
        "--instance-id {id:?} must be 1 to {LONGEST_INSTANCE_ID} letters, digits, `.`, `_` or `-`"
    ))
}

/// A second SIGINT ends the process at once, for whoever will not wait for the handover.
fn stop_on_signals() -> Result<Arc<AtomicBool>, Error> {
    let stop = Arc::new(AtomicBool::new(false));
    flag::register_conditional_shutdown(SIGINT, 130, Arc::clone(&stop))
        .and_then(|_| flag::register(SIGINT, Arc::clone(&stop)))
        .and_then(|_| flag::register(SIGTERM, Arc::clone(&stop)))
        .context("cannot handle signals")?;
    Ok(stop)
}
