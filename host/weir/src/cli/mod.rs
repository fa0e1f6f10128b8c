//! The command line: one file for each command.

mod ask;
mod attribution;
mod broker;
mod build;
mod check;
mod deploy;
mod deployment_files;
mod deployments;
mod dev;
mod diff;
mod editors;
mod errands;
mod intervene;
mod logging;
mod new;
mod query;
mod remote;
mod report;
mod reset;
mod run;
mod scratch;
mod state;
mod status;
mod tap;
mod test;
mod time;
mod topics;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use weir_common::Error;

/// Stateful stream processing on Apache Kafka, with your code in WebAssembly.
#[derive(Parser)]
#[command(
    name = "weir",
    version,
    after_help = "To start:
  weir new orders && cd orders
  weir build && weir test
  weir dev pipeline.yaml"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to write logs. WEIR_LOG=debug shows more of them
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        env = "WEIR_LOG_FORMAT",
        hide_env_values = true
    )]
    #[arg(default_value = "text", help_heading = "Logging")]
    log_format: logging::Format,
}

/// The commands of `weir`.
#[derive(Subcommand)]
enum Command {
    /// Start a project: a pipeline, sample events, a test and perhaps a plugin
    New(new::Args),
    /// Compile plugins to WebAssembly components
    Build(build::Args),
    /// Validate a pipeline and its plugins without a broker, and print the topology
    Check(check::Args),
    /// Run the cases in *.test.yaml files, without a broker
    Test(test::Args),
    /// Run an instance of a pipeline on Kafka, or over files with --input
    Run(run::Args),
    /// Run a pipeline on a Kafka of its own, and deploy it again on each save
    Dev(dev::Args),
    /// Show a running application's instances, tasks, lag and deployment
    Status(status::Args),
    /// Read a running application's stores
    Query(query::Args),
    /// Follow a node: what goes in, what comes out, and what it drops and why
    Tap(tap::Args),
    /// Run a file beside the current deployment on real input, and show what would differ
    Diff(diff::Args),
    /// Print a plan, and swap every running instance to the file and its plugins
    Deploy(deploy::DeployArgs),
    /// Swap every running instance back to an earlier deployment
    Rollback(deploy::RollbackArgs),
    /// List deployments and other orders, or get a deployment's files back
    Deployments(deployments::Args),
    /// Stop processing on every instance, until `weir resume`. Queries go on
    #[command(after_help = "Example:
  weir pause pipeline.yaml --message 'The rates are wrong'")]
    Pause(intervene::Args),
    /// Go on after `weir pause`
    #[command(after_help = "Example:
  weir resume pipeline.yaml")]
    Resume(intervene::Args),
    /// Pass the record at which each task has halted, and only that one
    #[command(after_help = "Example:
  weir skip pipeline.yaml --message 'A test order'")]
    Skip(intervene::Args),
    /// Give each dead letter, once, to the node at which it failed
    Replay(errands::ReplayArgs),
    /// Remove a key from every store and window
    Erase(errands::EraseArgs),
    /// Export an application's state, or start an application from an export
    #[command(
        subcommand,
        after_help = "Examples:
  weir state export pipeline.yaml --output backup
  weir state import pipeline.yaml --input backup"
    )]
    State(state::Command),
    /// Print the topics and ACLs that an application needs, or create its internal topics
    Topics(topics::Args),
    /// Rewind a stopped application, and delete its state
    Reset(reset::Args),
    /// Run Apache Kafka on loopback, in the foreground
    Broker(broker::Args),
    /// Print a JSON Schema of pipeline files, for editors
    #[command(after_help = "Example:
  weir schema > weir.schema.json")]
    Schema,
    /// Print a script that completes weir's commands in a shell
    Completions(editors::CompletionsArgs),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::start(cli.log_format);
    match run(cli.command) {
        Ok(status) => status,
        Err(error) => {
            logging::last_words(cli.log_format, &error);
            ExitCode::from(if matches!(error, Error::Invalid(_)) { 2 } else { 1 })
        }
    }
}

fn run(command: Command) -> Result<ExitCode, Error> {
    let outcome = match command {
        Command::Diff(args) => return diff::run(args),
        Command::Replay(args) => errands::replay(args),
        Command::Erase(args) => errands::erase(args),
        Command::State(command) => state::run(command),
        Command::Build(args) => build::run(args),
        Command::Check(args) => check::run(args),
        Command::New(args) => new::run(args),
        Command::Test(args) => test::run(args),
        Command::Run(args) => run::run(args),
        Command::Dev(args) => dev::run(args),
        Command::Status(args) => status::run(args),
        Command::Query(args) => query::run(args),
        Command::Tap(args) => tap::run(args),
        Command::Deploy(args) => deploy::run(args),
        Command::Rollback(args) => deploy::roll_back(args),
        Command::Deployments(args) => deployments::run(args),
        Command::Pause(args) => intervene::pause(args),
        Command::Resume(args) => intervene::resume(args),
        Command::Skip(args) => intervene::skip(args),
        Command::Topics(args) => topics::run(args),
        Command::Reset(args) => reset::run(args),
        Command::Broker(args) => broker::run(args),
        Command::Schema => editors::schema(),
        Command::Completions(args) => editors::completions(args),
    };
    outcome.map(|()| ExitCode::SUCCESS)
}
