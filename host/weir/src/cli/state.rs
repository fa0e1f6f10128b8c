//! `weir state export` and `weir state import` move an application's state out of Kafka and into it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use serde_json::json;
use weir_application::export::ExportDirectory;
use weir_application::{Application, LocalFile};
use weir_common::Error;
use weir_kafka::Cluster;
use weir_librdkafka::{Kafka, check_properties};
use weir_pipeline::Matches;
use weir_pipeline::config::Pipeline;
use weir_runtime::RuntimeError;
use weir_runtime::rollout::command::Command as LogCommand;
use weir_runtime::sys::CancelToken;
use weir_runtime::topics::matching;
use weir_runtime::transfer::{self, Import, StreamsApplication};

use super::report::print;
use super::{attribution, scratch};
use crate::run::stop_on_signals;

/// The commands under `weir state`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Write every store to a directory, with the input positions that they reflect
    Export(ExportArgs),
    /// Start a new or reset application from an export, or from Kafka Streams' state
    Import(ImportArgs),
}

/// The arguments of `weir state export`.
#[derive(clap::Args)]
#[command(after_help = "Example:
  weir state export pipeline.yaml --output backup")]
pub struct ExportArgs {
    /// The pipeline file. It only says where the application is
    file: PathBuf,
    /// A new or empty directory
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// The arguments of `weir state import`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir state import pipeline.yaml --input backup
  weir state import pipeline.yaml --kafka-streams billing --store totals-store=totals")]
pub struct ImportArgs {
    /// The pipeline file, which becomes the first deployment
    file: PathBuf,
    /// The directory of an export
    #[arg(
        long,
        value_name = "DIR",
        required_unless_present = "kafka_streams",
        conflicts_with = "kafka_streams"
    )]
    input: Option<PathBuf>,
    /// The `application.id` of a stopped Kafka Streams application
    #[arg(long, value_name = "APP", requires = "store")]
    kafka_streams: Option<String>,
    /// One of its stores, and the store here that takes it. Repeat it for each
    #[arg(long, value_name = "OLD=NODE", value_parser = pair, requires = "kafka_streams")]
    store: Vec<(String, String)>,
    #[command(flatten)]
    attribution: attribution::Options,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(command: Command) -> Result<(), Error> {
    let cancel = CancelToken::for_command_until(stop_on_signals()?);
    match command {
        Command::Export(args) => export(&args, &cancel),
        Command::Import(args) => import(&args, &cancel),
    }
}

fn connect(pipeline: &Pipeline) -> Result<Kafka, RuntimeError> {
    Kafka::new(pipeline).map_err(RuntimeError::FixPipeline)
}

fn export(
    ExportArgs { file, output, json }: &ExportArgs,
    cancel: &CancelToken,
) -> Result<(), Error> {
    let file = LocalFile::without_plugins(file, check_properties)?;
    if output.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::invalid(format!("{} is not empty", output.display())));
    }
    let scratch = scratch::make(file.pipeline())?;
    fs::create_dir_all(output).with_context(|| format!("cannot make {}", output.display()))?;
    let exported = transfer::export(&file, output, &scratch, &connect(file.pipeline())?, cancel);
    // Some of the stores could pass for all of them.
    let manifest = exported.inspect_err(|_| {
        output
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|it| drop(fs::remove_file(it.path())))
    })?;
    let stores: BTreeMap<_, _> =
        manifest.stores.iter().map(|(label, store)| (label.clone(), store.rows)).collect();
    if *json {
        let offsets: BTreeMap<_, _> =
            manifest.sources.iter().map(|(name, it)| (name, &it.offsets)).collect();
        return print(&format!(
            "{:#}\n",
            json!({ "deployment": manifest.deployment, "stores": stores, "offsets": offsets })
        ));
    }
    print(&format!(
        "Exported deployment {} to {}:\n{}",
        manifest.deployment,
        output.display(),
        rows(&stores)
    ))
}

fn import(args: &ImportArgs, cancel: &CancelToken) -> Result<(), Error> {
    let application = &Application::load(&args.file, check_properties)?;
    let pipeline = application.pipeline();
    let scratch = &scratch::make(pipeline)?;
    let admin = Arc::new(connect(pipeline)?);
    let directory = &match (&args.input, &args.kafka_streams) {
        (Some(path), _) => ExportDirectory::open(path)?,
        (None, id) => {
            let id = id.as_deref().unwrap_or_default();
            let matches =
                matching::matches(application.parsed(), &Matches::default(), &*admin, cancel)?;
            let matched = application.with_matches(&matches).map_err(Error::invalid)?;
            let admin = &connect(&Pipeline { application: id.into(), ..pipeline.clone() })?;
            StreamsApplication { id, stores: &args.store, admin, cancel }
                .export(&matched.pipeline().topology, scratch)?
        }
    };
    let import = Import {
        application,
        directory,
        attribution: args.attribution.attribution(),
        admin: &*admin,
        scratch,
    };
    let cluster = Arc::clone(&admin) as Arc<dyn Cluster>;
    let mut command = LogCommand::start(pipeline, &cluster, cancel)?;
    let imported = import.run(&mut command);
    command.finish()?;
    let imported = imported?;
    if args.json {
        return print(&format!("{:#}\n", json!(imported)));
    }
    let notes: String = imported.notes.iter().map(|note| format!("{note}.\n")).collect();
    let tasks = format!("{} task{}", imported.tasks, if imported.tasks == 1 { "" } else { "s" });
    print(&format!(
        "Imported into {tasks}:\n{}{notes}`weir run` goes on from there.\n",
        rows(&imported.stores)
    ))
}

fn rows(stores: &BTreeMap<String, u64>) -> String {
    let width = stores.keys().map(|label| label.chars().count()).max().unwrap_or(0);
    stores
        .iter()
        .map(|(label, &rows)| {
            format!("  {label:<width$}  {rows} row{}\n", if rows == 1 { "" } else { "s" })
        })
        .collect()
}

fn pair(text: &str) -> Result<(String, String), String> {
    let names = text.split_once('=').filter(|(old, new)| !old.is_empty() && !new.is_empty());
    names
        .map(|(old, new)| (old.into(), new.into()))
        .ok_or_else(|| "expected OLD=NODE, such as totals-store=totals".into())
}
