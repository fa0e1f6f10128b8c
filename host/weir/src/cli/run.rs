//! `weir run` runs an instance on Kafka, or a pipeline over files.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use clap::ArgGroup;
use weir_application::{Application, LocalFile};
use weir_common::Error;
use weir_devtools::files;
use weir_librdkafka::check_properties;

use crate::run::{DEFAULT_STATE_DIR, RunOptions, keep_files_private, run_instance};

const MOST_WORKERS: usize = 1024;

/// The arguments of `weir run`.
#[derive(clap::Args)]
#[command(group(
    ArgGroup::new("on_kafka")
        .args(["listen", "advertise", "insecure", "state_dir", "instance_id", "zone", "handover_timeout", "no_deploy"])
        .multiple(true)
        .conflicts_with("input")
))]
#[command(after_help = "Examples:
  weir run pipeline.yaml --state-dir /var/lib/weir       on Kafka
  weir run pipeline.yaml --input events.jsonl --drain    over a file
  weir run pipeline.yaml --input orders=-                over values on stdin")]
pub struct Args {
    /// The pipeline file
    file: PathBuf,
    /// Where to serve queries, metrics and probes
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7080", value_parser = address)]
    listen: SocketAddr,
    /// Where other instances reach this one [default: the address that it listens on]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// Allow listening beyond loopback without `http.token`
    #[arg(long)]
    insecure: bool,
    /// Where to keep local state. Each instance needs its own
    #[arg(long, value_name = "DIR", default_value = DEFAULT_STATE_DIR)]
    state_dir: PathBuf,
    /// How many threads process records
    #[arg(long, value_name = "N", default_value = "1", value_parser = workers)]
    workers: NonZeroUsize,
    /// A name for this instance, under which it keeps its tasks through a short restart
    #[arg(long, value_name = "ID")]
    instance_id: Option<String>,
    /// Where this instance runs. A task's standbys go to other zones than its owner's
    #[arg(long, value_name = "NAME")]
    zone: Option<String>,
    /// How long to go on after SIGTERM, while other instances warm up to take the tasks [default: 20s]
    #[arg(long, value_name = "DURATION", value_parser = super::time::duration_or_zero)]
    handover_timeout: Option<Duration>,
    /// Run the current deployment, and never deploy this file
    #[arg(long)]
    no_deploy: bool,
    #[command(flatten)]
    files: files::Options,
}

pub fn run(args: Args) -> Result<(), Error> {
    if !args.files.input.is_empty() {
        return files::run(
            &Application::load(&args.file, check_properties)?,
            args.files,
            args.workers.get(),
        );
    }
    keep_files_private();
    let file = LocalFile::load(&args.file, check_properties)?;
    let options = RunOptions::default()
        .deploy(!args.no_deploy)
        .listen(args.listen)
        .insecure(args.insecure)
        .state_dir(args.state_dir)
        .workers(args.workers);
    let options = args.advertise.into_iter().fold(options, RunOptions::advertise);
    let options = args.instance_id.into_iter().fold(options, RunOptions::instance_id);
    let options = args.zone.into_iter().fold(options, RunOptions::zone);
    let options = args.handover_timeout.into_iter().fold(options, RunOptions::handover_timeout);
    run_instance(&file, options, &OnceLock::new())
}

pub(super) fn address(text: &str) -> Result<SocketAddr, String> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or_else(|| "expected HOST:PORT, such as 127.0.0.1:7080".into())
}

fn workers(text: &str) -> Result<NonZeroUsize, String> {
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST_WORKERS);
    count.ok_or_else(|| format!("expected a number from 1 to {MOST_WORKERS}"))
}
