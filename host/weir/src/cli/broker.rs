//! `weir broker` runs Kafka on loopback.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};
use weir_common::Error;
use weir_devtools::broker::{self, KAFKA_VERSION, Listener, Options, Property, Topic};

/// The arguments of `weir broker`.
#[derive(clap::Args)]
#[command(after_help = "Example:
  weir broker --topic orders:4 --dir kafka-data")]
pub struct Args {
    /// How many nodes to run; with 3 or more, topics have 3 replicas
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=9))]
    nodes: u16,
    /// The port for clients, on 127.0.0.1; further nodes take the next ones, and 0 picks free ones
    #[arg(long, default_value_t = 9092)]
    port: u16,
    /// Where to keep topics between runs [default: a temporary directory]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Create this topic unless it exists; may be repeated
    #[arg(long = "topic", value_name = "NAME[:PARTITIONS]")]
    topics: Vec<Topic>,
    /// Also listen on this port of 127.0.0.1, as with TLS or SASL; may be repeated
    #[arg(long = "listener", value_name = "NAME:PROTOCOL:PORT")]
    listeners: Vec<Listener>,
    /// Set a Kafka broker property; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    properties: Vec<Property>,
    /// Pass an option to the JVM, such as -Xmx2g; may be repeated
    #[arg(long = "jvm-option", value_name = "OPTION", allow_hyphen_values = true)]
    jvm_options: Vec<String>,
}

pub fn run(args: Args) -> Result<(), Error> {
    let Args { nodes, port, dir, topics, listeners, properties, jvm_options } = args;
    let stop = stop_on_signals()?;
    let revive = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGUSR1, Arc::clone(&revive)).context("cannot handle signals")?;
    let options =
        Options { nodes, port, directory: dir, listeners, properties, topics, jvm_options };
    Ok(broker::run(&options, &stop, &revive, |bootstrap| {
        writeln!(io::stdout(), "Kafka {KAFKA_VERSION} is ready at {bootstrap}")
            .context("cannot write to stdout")
    })?)
}

pub(super) fn stop_on_signals() -> Result<Arc<AtomicBool>, Error> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&stop)).context("cannot handle signals")?;
    }
    Ok(stop)
}
