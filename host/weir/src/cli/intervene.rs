//! `weir pause`, `weir resume` and `weir skip` give orders to every instance, through Kafka.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use serde_json::json;
use weir_application::LocalFile;
use weir_common::Error;
use weir_librdkafka::check_properties;
use weir_runtime::deployment_log::DeploymentLog;
use weir_runtime::deployment_log::intervention::Action;
use weir_runtime::rollout::command::{Command, DEFAULT_TIMEOUT};
use weir_runtime::sys::CancelToken;

use super::attribution;
use super::deploy::connect;
use super::report::print;
use super::time::duration;

/// The arguments of every command that gives an order.
#[derive(clap::Args)]
pub struct Args {
    /// The pipeline file. It only says where the application is
    file: PathBuf,
    #[command(flatten)]
    pub attribution: attribution::Options,
    /// How long instances may take to follow [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn pause(args: Args) -> Result<(), Error> {
    args.with_command(|command, _| {
        let count = args.order(command, Action::Pause)?;
        args.show(
            json!({ "paused": true, "instances": count }),
            &match count {
                0 => "Paused. No instance runs, and one that starts will stand still.\n".into(),
                _ => format!("Paused on {}. `weir resume` goes on.\n", instances(count)),
            },
        )
    })
}

pub fn resume(args: Args) -> Result<(), Error> {
    args.with_command(|command, _| {
        let count = args.order(command, Action::Resume)?;
        args.show(
            json!({ "paused": false, "instances": count }),
            &match count {
                0 => {
                    "Resumed. No instance runs, and one that starts will process records.\n".into()
                }
                _ => format!("Resumed on {}.\n", instances(count)),
            },
        )
    })
}

pub fn skip(args: Args) -> Result<(), Error> {
    args.with_command(|command, _| {
        let halts = command.halts()?;
        if halts.is_empty() {
            return Err(anyhow!("no task has halted, so there is nothing to skip").into());
        }
        // A global table's record halts every task.
        let records = Vec::from_iter(BTreeSet::from_iter(halts.values().flatten().cloned()));
        if !records.is_empty() {
            let running = args.order(command, Action::Skip { records: records.clone() })?;
            let text: String =
                records.iter().map(|record| format!("Skipped {record}.\n")).collect();
            args.show(json!({ "skipped": records }), &text)?;
            if running > 0 {
                command.await_passing(&records, args.timeout())?;
            }
        }
        let stuck = halts.iter().filter(|(_, record)| record.is_none());
        match stuck.map(|(task, _)| task.to_string()).collect::<Vec<_>>().join(", ") {
            tasks if tasks.is_empty() => Ok(()),
            tasks => Err(anyhow!(
                "no record is at fault for the halt of task {tasks}, so no skip can end it; \
                 `weir status` says what will"
            )
            .into()),
        }
    })
}

impl Args {
    pub fn with_command(
        &self,
        work: impl FnOnce(&mut Command<'_>, &LocalFile) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let file = LocalFile::without_plugins(&self.file, check_properties)?;
        let application = &file.pipeline().application;
        let cluster = connect(file.pipeline())?;
        let cancel = CancelToken::for_command();
        // Starting a command makes topics, which a mistyped name must not.
        if DeploymentLog::read(application, &*cluster, &cancel)?.number() == 0 {
            return Err(Error::invalid(format!("application `{application}` has no deployment")));
        }
        let mut command = Command::start(file.pipeline(), &cluster, &cancel)?;
        let outcome = work(&mut command, &file);
        command.finish()?;
        outcome
    }

    /// Returns how many instances have followed the order.
    fn order(&self, command: &mut Command<'_>, action: Action) -> Result<usize, Error> {
        Ok(command.intervene(action, self.attribution.attribution(), self.timeout())?)
    }

    /// Prints the result in the form that was asked for.
    pub fn show(&self, json: serde_json::Value, text: &str) -> Result<(), Error> {
        if self.json { print(&format!("{json:#}\n")) } else { print(text) }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }
}

fn instances(count: usize) -> String {
    format!("{count} instance{}", if count == 1 { "" } else { "s" })
}
