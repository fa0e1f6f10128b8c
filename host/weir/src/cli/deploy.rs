//! `weir deploy` and `weir rollback` replace the deployment that runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use serde_json::json;
use weir_application::{Application, LocalFile};
use weir_common::Error;
use weir_kafka::Cluster;
use weir_librdkafka::{Kafka, check_properties};
use weir_pipeline::config::Pipeline;
use weir_pipeline::plan::Rebuild;
use weir_runtime::RuntimeError;
use weir_runtime::deployment_log::DeploymentLog;
use weir_runtime::deployment_log::history::History;
use weir_runtime::deployment_log::message::Origin;
use weir_runtime::rollout::command::{Command, DEFAULT_TIMEOUT, Ending, InstanceProgress};
use weir_runtime::rollout::draft::{Checked, Draft, StateOptions};
use weir_runtime::sys::CancelToken;

use super::attribution;
use super::report::print;
use super::time::{self, duration};
use crate::run::stop_on_signals;

/// The arguments of `weir deploy`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir deploy pipeline.yaml --message 'Round to cents'
  weir deploy pipeline.yaml --dry-run                 only the plan
  weir deploy pipeline.yaml --rebuild totals          and compute `totals` again from history
  weir deploy pipeline.yaml --discard-state totals    though `totals` loses its state")]
pub struct DeployArgs {
    /// The pipeline file
    file: PathBuf,
    #[command(flatten)]
    options: Options,
}

/// The arguments of `weir rollback`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir rollback pipeline.yaml           undo the last deployment
  weir rollback pipeline.yaml --to 7")]
pub struct RollbackArgs {
    /// The pipeline file. It only says where the application is
    file: PathBuf,
    /// The deployment to return to [default: the one before the current one]
    #[arg(long, value_name = "NUMBER")]
    to: Option<u64>,
    #[command(flatten)]
    options: Options,
}

/// The options that `weir deploy` and `weir rollback` share.
#[derive(clap::Args, Default)]
pub struct Options {
    /// Print the plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Let this node's state be lost. Repeat it for more nodes
    #[arg(long, value_name = "NODE")]
    pub discard_state: Vec<String>,
    /// Compute this node's state, and all that depends on it, from its sources' history. Repeat it for
    /// more nodes
    #[arg(long, value_name = "NODE")]
    pub rebuild: Vec<String>,
    /// Rebuild only from this time on: a date, a duration such as 7d, or earliest
    #[arg(long, value_name = "TIME", value_parser = time::since, requires = "rebuild")]
    pub since: Option<i64>,
    #[command(flatten)]
    pub attribution: attribution::Options,
    /// How long instances may take to get ready, and again to switch [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Print the plan and the result as JSON
    #[arg(long)]
    pub json: bool,
}

impl Options {
    fn state(&self) -> StateOptions {
        let rebuild = Rebuild { nodes: self.rebuild.clone(), since: self.since, attempt: 0 };
        let rebuild = Some(rebuild).filter(|it| !it.nodes.is_empty());
        StateOptions { discard: self.discard_state.clone(), rebuild, imported: None }
    }
}

/// Makes the draft that a command proposes, from the history as it is then.
type Drafter<'a> = &'a dyn Fn(&History, &dyn Cluster, &CancelToken) -> Result<Draft, RuntimeError>;

pub fn run(args: DeployArgs) -> Result<(), Error> {
    deploy(&Application::load(&args.file, check_properties)?, &args.options)
}

pub fn deploy(application: &Application, options: &Options) -> Result<(), Error> {
    carry_out(application.pipeline(), options, &|history, cluster, cancel| {
        Draft::new(application, Origin::Deploy, &options.state(), history, cluster, cancel)
    })
}

pub fn roll_back(args: RollbackArgs) -> Result<(), Error> {
    let file = LocalFile::without_plugins(&args.file, check_properties)?;
    carry_out(file.pipeline(), &args.options, &|history, cluster, cancel| {
        Draft::rollback(&file, args.to, &args.options.state(), history, cluster, cancel)
    })
}

pub fn connect(pipeline: &Pipeline) -> Result<Arc<dyn Cluster>, Error> {
    Ok(Arc::new(Kafka::new(pipeline).map_err(RuntimeError::FixPipeline)?))
}

fn carry_out(pipeline: &Pipeline, options: &Options, drafter: Drafter<'_>) -> Result<(), Error> {
    let cluster = connect(pipeline)?;
    let cancel = CancelToken::for_command();
    let plan = |history: &History| {
        let mut draft = drafter(history, &*cluster, &cancel)?;
        draft.attribution = options.attribution.attribution();
        let checked = draft.check(history, &*cluster, &cancel);
        show_plan(draft, checked, options)
    };
    if options.dry_run {
        let (draft, checked) =
            plan(&DeploymentLog::read(&pipeline.application, &*cluster, &cancel)?)?;
        return show_json(&draft, &checked.rejoin_for, None, None, options);
    }
    let mut command = Command::start(pipeline, &cluster, &cancel)?;
    let outcome = (|| loop {
        let waiting = || tracing::info!("waiting for a deployment that is under way");
        let (draft, checked) = plan(command.history(waiting)?)?;
        let timeout = options.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let mut heading = "\nInstances\n";
        let mut report = |instance: &str, progress: &InstanceProgress| {
            if !options.json {
                // The deployment goes on whether or not anyone reads of it.
                drop(print(&format!("{}  {instance}  {progress}\n", std::mem::take(&mut heading))));
            }
        };
        if !options.rebuild.is_empty() {
            command.interrupted = stop_on_signals()?;
        }
        let ending = command.deploy(&draft, &checked, timeout, &mut report)?;
        if !ending.should_repeat {
            return show_ending(&draft, &checked, &ending, options);
        }
        tracing::info!("the topics that match have just changed; planning again");
    })();
    command.finish()?;
    outcome
}

fn show_plan(
    draft: Draft,
    checked: Result<Checked, RuntimeError>,
    options: &Options,
) -> Result<(Draft, Checked), Error> {
    if !options.json {
        print(&draft.plan.to_string())?;
    }
    let checked = match checked {
        Ok(checked) => checked,
        Err(error) => {
            show_json(&draft, &[], None, Some(&error.to_string()), options)?;
            return Err(error.into());
        }
    };
    for reason in checked.rejoin_for.iter().filter(|_| !options.json) {
        print(&format!(
            "\nNot live: {reason}, so each instance hands its tasks over and joins again.\n"
        ))?;
    }
    Ok((draft, checked))
}

fn show_ending(
    draft: &Draft,
    checked: &Checked,
    ending: &Ending,
    options: &Options,
) -> Result<(), Error> {
    show_json(draft, &checked.rejoin_for, Some(ending), ending.error.as_deref(), options)?;
    if let Some(error) = &ending.error {
        return Err(anyhow!("{error}").into());
    }
    let number = draft.plan.deployment;
    match ending
        .instances
        .values()
        .filter(|progress| **progress == InstanceProgress::Running)
        .count()
    {
        _ if options.json => Ok(()),
        0 => print(&format!(
            "\nDeployment {number} is active. The next instance to start runs it.\n"
        )),
        1 => print(&format!("\nDeployment {number} runs on 1 instance.\n")),
        count => print(&format!("\nDeployment {number} runs on {count} instances.\n")),
    }
}

fn show_json(
    draft: &Draft,
    rejoin_for: &[String],
    ending: Option<&Ending>,
    error: Option<&str>,
    options: &Options,
) -> Result<(), Error> {
    if !options.json {
        return Ok(());
    }
    let mut plan = draft.plan.clone();
    plan.rejoin_for.extend_from_slice(rejoin_for);
    let report = json!({
        "deployment": plan.deployment,
        "plan": plan,
        "activated": ending.is_some_and(|ending| ending.activated),
        "instances": ending.map(|ending| ending.instances.clone()).unwrap_or_default(),
        "error": error,
    });
    print(&format!("{report:#}\n"))
}
