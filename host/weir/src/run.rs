//! Runs an [`Application`](crate::Application) on Kafka, as a library call.

use std::net::{Ipv6Addr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use weir_application::LocalFile;
use weir_common::Error;
use weir_engine::store::StoreFactory;
use weir_kafka::Cluster;
use weir_librdkafka::Kafka;
use weir_rocksdb::RocksDb;
use weir_runtime::RuntimeError;
use weir_runtime::instance::{Instance, InstanceHandle, MakeStores, StoreBudget};
use weir_runtime::roster::{self, Roster};
use weir_runtime::state::directory::StateDirectory;

pub(crate) const DEFAULT_STATE_DIR: &str = ".weir/state";
const LONGEST_NAME: usize = 100;

/// This leaves time to stop within the 30 seconds that most supervisors allow.
const DEFAULT_HANDOVER_TIMEOUT: Duration = Duration::from_secs(20);

/// What differs between the instances of an application.
#[must_use]
pub struct RunOptions {
    listen: Option<SocketAddr>,
    advertise: Option<String>,
    insecure: bool,
    state_dir: PathBuf,
    workers: NonZeroUsize,
    instance_id: Option<String>,
    zone: Option<String>,
    handover_timeout: Duration,
    may_deploy: bool,
    stores: Option<Arc<dyn StoreFactory>>,
    stop: Option<Arc<AtomicBool>>,
}

impl Default for RunOptions {
    /// One worker, RocksDB under `.weir/state`, and no HTTP.
    fn default() -> Self {
        Self {
            listen: None,
            advertise: None,
            insecure: false,
            state_dir: DEFAULT_STATE_DIR.into(),
            workers: NonZeroUsize::MIN,
            instance_id: None,
            zone: None,
            handover_timeout: DEFAULT_HANDOVER_TIMEOUT,
            may_deploy: true,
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

    /// The `HOST:PORT` at which other instances reach this one, if not where it listens.
    pub fn advertise(self, address: impl Into<String>) -> Self {
        Self { advertise: Some(address.into()), ..self }
    }

    /// Allows HTTP beyond loopback without `http.token`.
    pub fn insecure(self, insecure: bool) -> Self {
        Self { insecure, ..self }
    }

    /// The application keeps its state in a directory of its own under this one.
    pub fn state_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { state_dir: directory.into(), ..self }
    }

    /// How many threads process records.
    pub fn workers(self, workers: NonZeroUsize) -> Self {
        Self { workers, ..self }
    }

    /// Static membership: the group keeps this instance's tasks for it through a short restart.
    pub fn instance_id(self, id: impl Into<String>) -> Self {
        Self { instance_id: Some(id.into()), ..self }
    }

    /// Where the instance runs. A task's standbys go to other zones than its owner's.
    pub fn zone(self, name: impl Into<String>) -> Self {
        Self { zone: Some(name.into()), ..self }
    }

    /// How long a stopping instance goes on running its tasks, while others warm up to take them.
    pub fn handover_timeout(self, handover_timeout: Duration) -> Self {
        Self { handover_timeout, ..self }
    }

    /// With `false`, the instance runs the current deployment, and never deploys its own file.
    pub fn deploy(self, may_deploy: bool) -> Self {
        Self { may_deploy, ..self }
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

/// Runs an instance of `file`. It sets `observed` before the instance starts.
pub(crate) fn run_instance(
    file: &LocalFile,
    options: RunOptions,
    observed: &OnceLock<Arc<InstanceHandle>>,
) -> Result<(), Error> {
    let pipeline = file.pipeline();
    let access = weir_http::Access::new(&pipeline.http, options.listen, options.insecure)
        .map_err(Error::invalid)?;
    weir_registry::check(pipeline).map_err(Error::invalid)?;
    let advertise = options.advertise.map(with_brackets);
    let advertisable = advertise.as_deref().map_or(Ok(()), roster::check_address);
    advertisable.map_err(|reason| Error::invalid(format!("--advertise: {reason}")))?;
    for (flag, name) in [("--instance-id", &options.instance_id), ("--zone", &options.zone)] {
        name.as_deref().map_or(Ok(()), |name| check_name(flag, name)).map_err(Error::invalid)?;
    }
    let stop = options.stop.map_or_else(stop_on_signals, Ok)?;
    let cluster: Arc<dyn Cluster> = Arc::new(Kafka::new(pipeline).map_err(Error::invalid)?);
    raise_file_limit();
    let state = StateDirectory::open(options.state_dir.join(&pipeline.application))?;
    let listen = options.listen.map(|address| in_family_of(advertise.as_deref(), address));
    let socket = listen.map(weir_http::bind).transpose()?;
    let address = socket.as_ref().and_then(|socket| advertise.or_else(|| reachable(socket)));
    let mut is_displaced = false;
    loop {
        let id = match &options.instance_id {
            Some(id) => id.clone(),
            None => state.instance(is_displaced)?.to_string(),
        };
        let roster = Roster::new(id, address.clone());
        roster.update(|own| {
            (own.is_static, own.zone) = (options.instance_id.is_some(), options.zone.clone())
        });
        let handle = Arc::new(InstanceHandle::new(roster));
        observed.get_or_init(|| Arc::clone(&handle));
        let serve = |socket: &TcpListener| {
            let name = pipeline.application.clone();
            let handle = Arc::clone(&handle);
            weir_http::Server::start(
                socket.try_clone()?,
                name,
                &access,
                handle,
                Arc::clone(&cluster),
            )
        };
        let _server = socket.as_ref().map(serve).transpose()?;
        let instance = Instance {
            file: file.clone(),
            may_deploy: options.may_deploy,
            cluster: Arc::clone(&cluster),
            state: Arc::clone(&state),
            stores: make_stores(options.stores.clone()),
            workers: options.workers.get(),
            handover_timeout: options.handover_timeout,
            handle,
            peers: access.peers.clone(),
        };
        match instance.run(Arc::clone(&stop)) {
            Err(RuntimeError::TakeNewId) => is_displaced = true,
            ended => return Ok(ended?),
        }
        tracing::warn!(
            "an earlier instance has this one's id, as after a state directory was copied, so \
                 this one takes another"
        );
    }
}

/// Gives RocksDB unless the caller has brought stores of its own.
fn make_stores(custom: Option<Arc<dyn StoreFactory>>) -> Box<MakeStores> {
    Box::new(move |StoreBudget { cache_bytes, write_bytes, stores }| match &custom {
        Some(factory) => Ok(Arc::clone(factory)),
        None => Ok(Arc::new(RocksDb::new(cache_bytes, write_bytes, stores)?)),
    })
}

/// Has the process make files that only its user may read. RocksDB would let everyone.
pub(crate) fn keep_files_private() {
    // SAFETY: this sets a mask of the process, and touches no memory.
    unsafe { libc::umask(0o077) };
}

/// Raises the soft limit on open files to the hard one. Each task keeps a database open, and the
/// usual 1,024 files are soon reached.
pub(crate) fn raise_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls touch only `limit`, which is live.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            // Where this is refused, running out of files says what to do.
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}

/// Puts brackets around an IPv6 address, since Kubernetes makes `$(POD_IP):7080` of one without
/// them.
fn with_brackets(address: String) -> String {
    match address.rsplit_once(':') {
        Some((host, port)) if host.parse::<Ipv6Addr>().is_ok() => format!("[{host}]:{port}"),
        _ => address,
    }
}

/// Listening on every address must include the advertised one.
fn in_family_of(advertised: Option<&str>, listen: SocketAddr) -> SocketAddr {
    match advertised.map(str::parse) {
        Some(Ok(SocketAddr::V6(_))) if listen.ip().is_unspecified() => {
            (Ipv6Addr::UNSPECIFIED, listen.port()).into()
        }
        _ => listen,
    }
}

fn reachable(socket: &TcpListener) -> Option<String> {
    let address = socket.local_addr().ok()?;
    if address.ip().is_unspecified() {
        tracing::warn!(
            "other instances cannot forward queries to {address}, or copy state from it: \
             give --advertise HOST:PORT"
        );
        return None;
    }
    Some(address.to_string())
}

fn check_name(flag: &str, id: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if (1..=LONGEST_NAME).contains(&id.len()) && id.chars().all(is_allowed) {
        return Ok(());
    }
    Err(format!("{flag} {id:?} must be 1 to {LONGEST_NAME} letters, digits, `.`, `_` or `-`"))
}

/// A second SIGINT ends the process at once, for whoever will not wait for the handover.
pub(crate) fn stop_on_signals() -> Result<Arc<AtomicBool>, Error> {
    let stop = Arc::new(AtomicBool::new(false));
    flag::register_conditional_shutdown(SIGINT, 130, Arc::clone(&stop))
        .and_then(|_| flag::register(SIGINT, Arc::clone(&stop)))
        .and_then(|_| flag::register(SIGTERM, Arc::clone(&stop)))
        .context("cannot handle signals")?;
    Ok(stop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pods_address_is_advertised_and_listened_on_in_either_family() {
        let found = |pod: &str| {
            let advertised = with_brackets(format!("{pod}:7080"));
            roster::check_address(&advertised).unwrap();
            let listen = in_family_of(Some(&advertised), "0.0.0.0:7080".parse().unwrap());
            format!("{advertised} {listen}")
        };
        assert_eq!(found("10.1.2.3"), "10.1.2.3:7080 0.0.0.0:7080");
        assert_eq!(found("fd00:10::5"), "[fd00:10::5]:7080 [::]:7080");
        assert_eq!(found("[fd00:10::5]"), "[fd00:10::5]:7080 [::]:7080");
    }
}
