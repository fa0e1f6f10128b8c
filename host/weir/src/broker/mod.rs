//! A single-node Apache Kafka on loopback, for development and tests.

mod child;
mod java;
mod properties;
mod restart;
mod topics;

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tempfile::TempDir;

use self::child::{Child, Interrupted, pause};
use self::java::Installation;
pub use self::properties::{Listener, Property};
pub use self::topics::Topic;

pub const KAFKA_VERSION: &str = "4.4.0";

const START_TIMEOUT: Duration = Duration::from_secs(300);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

// In the broker's directory, which is also Kafka's working directory.
const DATA: &str = "data";
const PROPERTIES: &str = "server.properties";
const LOG: &str = "kafka.log";

pub struct Options {
    /// 0 picks a free one.
    pub port: u16,
    /// Temporary when absent.
    pub directory: Option<PathBuf>,
    pub listeners: Vec<Listener>,
    pub properties: Vec<Property>,
    pub topics: Vec<Topic>,
    pub jvm_options: Vec<String>,
}

/// Runs Kafka until `stop` is set, and calls `on_ready` once clients can use it.
pub fn run(
    options: &Options,
    stop: &AtomicBool,
    on_ready: impl FnOnce(SocketAddr) -> Result<()>,
) -> Result<()> {
    let port = reserve_port(options.port).map_err(|error| {
        anyhow!("cannot listen on 127.0.0.1:{}: {error}. Choose another with --port", options.port)
    })?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let directory = Directory::open(options.directory.as_deref())?;
    let mut kafka = match launch(options, port, &directory.path, stop) {
        Err(error) if error.is::<Interrupted>() => return Ok(()),
        launched => launched?,
    };
    let served = prepare(&mut kafka, address, &options.topics, stop)
        .and_then(|()| on_ready(address))
        .and_then(|()| supervise(&mut kafka, stop));
    // Data that is about to be deleted needs no orderly shutdown.
    if directory.temporary.is_none() {
        kafka.terminate(STOP_TIMEOUT)?;
    }
    served.or_else(|error| if error.is::<Interrupted>() { Ok(()) } else { Err(error) })
}

fn launch(options: &Options, port: u16, directory: &Path, stop: &AtomicBool) -> Result<Child> {
    let installation = Installation::prepare(stop)?;
    let controller_port = reserve_port(0).context("cannot find a free port")?;
    let Options { listeners, properties, .. } = options;
    let properties = properties::render(port, controller_port, DATA, listeners, properties);
    fs::write(directory.join(PROPERTIES), properties)
        .with_context(|| format!("cannot write to {}", directory.display()))?;

    let log = directory.join(LOG);
    tracing::info!("starting Apache Kafka {KAFKA_VERSION}; its log is {}", log.display());
    let spawn = |options: &[String], main_class, arguments: &[&str]| {
        let mut java = installation.command(options, main_class);
        Child::spawn("Kafka", java.args(arguments).current_dir(directory), &log)
            .context("cannot start Java")
    };
    if directory.join(DATA).join("meta.properties").exists() {
        let overrides = restart::overrides(controller_port);
        let arguments: Vec<_> =
            [PROPERTIES].into_iter().chain(overrides.iter().map(String::as_str)).collect();
        let controller = spawn(&options.jvm_options, "kafka.Kafka", &arguments)?;
        restart::retire_last_broker(controller, &log, stop)?;
    } else {
        let id = format!("--cluster-id={}", URL_SAFE_NO_PAD.encode(uuid::Uuid::new_v4()));
        let arguments = ["format", "--config", PROPERTIES, &id];
        spawn(&[], "kafka.tools.StorageTool", &arguments)?.finish(stop)?;
    }
    spawn(&options.jvm_options, "kafka.Kafka", &[PROPERTIES])
}

fn prepare(kafka: &mut Child, at: SocketAddr, topics: &[Topic], stop: &AtomicBool) -> Result<()> {
    let deadline = Instant::now() + START_TIMEOUT;
    let mut wait_until = |done: &dyn Fn() -> bool| -> Result<()> {
        while !done() {
            kafka.ensure_running()?;
            ensure!(Instant::now() < deadline, "Kafka was not ready after {START_TIMEOUT:?}");
            pause(stop)?;
        }
        Ok(())
    };
    // A Kafka client would log every refused connection.
    wait_until(&|| TcpStream::connect(at).is_ok())?;
    let admin = topics::Admin::connect(&at.to_string())?;
    wait_until(&|| admin.serves(&[]))?;
    topics.iter().try_for_each(|topic| admin.create(topic))?;
    wait_until(&|| admin.serves(topics))
}

fn supervise(kafka: &mut Child, stop: &AtomicBool) -> Result<()> {
    while pause(stop).is_ok() {
        kafka.ensure_running()?;
    }
    Ok(())
}

/// Checks that the port is free, and leaves a closed connection lingering on it. For the next
/// minute the kernel then gives it only to a server that asks for it by number.
fn reserve_port(port: u16) -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let address = listener.local_addr()?;
    let _client = TcpStream::connect(address)?;
    drop(listener.accept()?);
    Ok(address.port())
}

struct Directory {
    path: PathBuf,
    temporary: Option<TempDir>,
    _lock: File,
}

impl Directory {
    fn open(chosen: Option<&Path>) -> Result<Self> {
        let (path, temporary) = match chosen {
            Some(path) => (path.to_owned(), None),
            None => {
                let temporary = TempDir::with_prefix("weir-broker-")
                    .context("cannot create a temporary directory")?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        let lock = fs::create_dir_all(&path)
            .and_then(|()| File::create(path.join("broker.lock")))
            .with_context(|| format!("cannot use the directory {}", path.display()))?;
        lock.try_lock().map_err(|_| anyhow!("another broker is using {}", path.display()))?;
        Ok(Self { path, temporary, _lock: lock })
    }
}
