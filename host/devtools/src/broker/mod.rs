//! Apache Kafka on loopback, as one node or several, for development and tests.

mod child;
mod directory;
mod java;
mod node;
mod properties;
mod restart;
mod topics;

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use self::child::{Child, Interrupted, pause};
use self::directory::{Directory, PROPERTIES};
use self::java::Installation;
use self::node::Node;

pub use self::properties::{Listener, Property};
pub use self::topics::Topic;

/// The version of Apache Kafka that is fetched and run.
pub const KAFKA_VERSION: &str = "4.4.0";

const START_TIMEOUT: Duration = Duration::from_secs(300);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// How to run the broker.
pub struct Options {
    /// How many nodes to run, which is at least 1.
    pub nodes: u16,
    /// The first node's port for clients, or 0 to pick free ones.
    pub port: u16,
    /// Where data is kept, or `None` for a temporary directory.
    pub directory: Option<PathBuf>,
    /// Further ways in for clients.
    pub listeners: Vec<Listener>,
    /// Broker properties that override the defaults.
    pub properties: Vec<Property>,
    /// The topics to create unless they exist.
    pub topics: Vec<Topic>,
    /// Options for the JVM, which override the defaults.
    pub jvm_options: Vec<String>,
}

/// Runs Kafka until `stop` is set, and calls `on_ready` with its `bootstrap.servers` once clients
/// can use it. Whenever `revive` is set, the nodes that have ended start again.
pub fn run(
    options: &Options,
    stop: &AtomicBool,
    revive: &AtomicBool,
    on_ready: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    let ports = node::reserve_ports(options.port, options.nodes)?;
    let directory = Directory::open(options.directory.as_deref(), options.nodes)?;
    let nodes = (ports.into_iter().zip(&directory.nodes).zip(1..))
        .map(|((port, path), id)| Node::new(id, port, path))
        .collect::<Result<Vec<_>>>()?;
    let (installation, mut kafka) = match launch(options, &nodes, stop) {
        Err(error) if error.is::<Interrupted>() => return Ok(()),
        launched => launched?,
    };
    let served = prepare(&mut kafka, &nodes, &options.topics, stop)
        .and_then(|()| on_ready(&bootstrap(&nodes)))
        .and_then(|()| {
            let start = |node: &Node| start(&installation, options, node, &[]);
            supervise(&mut kafka, &nodes, stop, revive, start)
        });
    // Data that is about to be deleted needs no orderly shutdown.
    if !directory.is_temporary() {
        child::terminate(kafka, STOP_TIMEOUT)?;
    }
    served.or_else(|error| if error.is::<Interrupted>() { Ok(()) } else { Err(error) })
}

fn bootstrap(nodes: &[Node]) -> String {
    nodes.iter().map(|node| node.address().to_string()).collect::<Vec<_>>().join(",")
}

/// Starts one process for each node.
fn launch(
    options: &Options,
    nodes: &[Node],
    stop: &AtomicBool,
) -> Result<(Installation, Vec<Child>)> {
    for node in nodes {
        let properties = properties::render(node, nodes, &options.listeners, &options.properties)?;
        fs::write(node.directory.join(PROPERTIES), properties)
            .with_context(|| format!("cannot write to {}", node.directory.display()))?;
    }
    let installation = Installation::prepare(stop)?;
    let start = |node, overrides: &[String]| start(&installation, options, node, overrides);
    if let [node] = nodes {
        let log = node.log();
        tracing::info!("starting Apache Kafka {KAFKA_VERSION}; its log is {}", log.display());
        if node.is_formatted() {
            let controller = start(node, &restart::overrides(node.controller_port))?;
            restart::retire_last_broker(controller, &log, stop)?;
        }
    } else {
        tracing::info!("starting {} nodes of Apache Kafka {KAFKA_VERSION}", nodes.len());
    }
    format_storage(&installation, nodes, stop)?;
    let kafka = nodes.iter().map(|node| start(node, &[])).collect::<Result<Vec<_>>>()?;
    if nodes.len() > 1 {
        nodes.iter().zip(&kafka).for_each(|(node, process)| introduce(node, process));
    }
    Ok((installation, kafka))
}

fn start(
    installation: &Installation,
    options: &Options,
    node: &Node,
    overrides: &[String],
) -> Result<Child> {
    let mut java = installation.command(&options.jvm_options, "kafka.Kafka");
    node.spawn(java.arg(PROPERTIES).args(overrides))
}

fn introduce(node: &Node, process: &Child) {
    let id = node.id;
    let process = process.id();
    let log = node.log();
    tracing::info!("node {id} is process {process}; its log is {}", log.display());
}

/// Leaves alone the nodes that have storage. An interrupted start may have formatted only some.
fn format_storage(installation: &Installation, nodes: &[Node], stop: &AtomicBool) -> Result<()> {
    let id = nodes.iter().find_map(Node::cluster_id);
    let id = id.unwrap_or_else(|| URL_SAFE_NO_PAD.encode(uuid::Uuid::new_v4()));
    let arguments = ["format", "--config", PROPERTIES, &format!("--cluster-id={id}")];
    let tools = (nodes.iter().filter(|node| !node.is_formatted()))
        .map(|node| {
            node.spawn(installation.command(&[], "kafka.tools.StorageTool").args(arguments))
        })
        .collect::<Result<Vec<_>>>()?;
    tools.into_iter().try_for_each(|tool| tool.finish(stop))
}

fn prepare(kafka: &mut [Child], nodes: &[Node], topics: &[Topic], stop: &AtomicBool) -> Result<()> {
    let deadline = Instant::now() + START_TIMEOUT;
    let mut wait_until = |done: &dyn Fn() -> bool| -> Result<()> {
        while !done() {
            kafka.iter_mut().try_for_each(Child::ensure_running)?;
            ensure!(Instant::now() < deadline, "Kafka was not ready after {START_TIMEOUT:?}");
            pause(stop)?;
        }
        Ok(())
    };
    // A Kafka client would log every refused connection.
    wait_until(&|| nodes.iter().all(|node| TcpStream::connect(node.address()).is_ok()))?;
    let admin = topics::Admin::connect(&bootstrap(nodes), nodes.len())?;
    wait_until(&|| admin.serves(&[]))?;
    topics.iter().try_for_each(|topic| admin.create(topic))?;
    wait_until(&|| admin.serves(topics))
}

/// Watches the nodes until `stop` is set. Only the end of the last node is an error, so that a
/// cluster can be tried with a node down.
fn supervise(
    kafka: &mut [Child],
    nodes: &[Node],
    stop: &AtomicBool,
    revive: &AtomicBool,
    start: impl Fn(&Node) -> Result<Child>,
) -> Result<()> {
    let mut ended = BTreeSet::new();
    while pause(stop).is_ok() {
        let should_revive = revive.swap(false, Ordering::Relaxed);
        for (node, process) in nodes.iter().zip(&mut *kafka) {
            if !ended.contains(&node.id)
                && let Err(error) = process.ensure_running()
            {
                ended.insert(node.id);
                if ended.len() == nodes.len() {
                    return Err(error);
                }
                tracing::warn!("going on without node {} until SIGUSR1: {error}", node.id);
            }
            if should_revive && ended.remove(&node.id) {
                *process = start(node)?;
                introduce(node, process);
            }
        }
    }
    Ok(())
}
