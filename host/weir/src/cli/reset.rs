//! `weir reset` rewinds a stopped application, and deletes its state.

use std::path::PathBuf;

use serde_json::json;
use weir_application::LocalFile;
use weir_common::Error;
use weir_librdkafka::{Kafka, check_properties};
use weir_pipeline::Matches;
use weir_runtime::RuntimeError;
use weir_runtime::reset::{Changes, Reset, ResetPoint, SourceStart};
use weir_runtime::sys::CancelToken;
use weir_runtime::topics::matching;

use super::ask::confirm;
use super::report::print;
use super::time;

/// The arguments of `weir reset`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir reset pipeline.yaml --to earliest
  weir reset pipeline.yaml --to 2026-03-01 --yes")]
pub struct Args {
    /// The pipeline file
    file: PathBuf,
    /// Where streams start: earliest, latest, a date, or epoch milliseconds [default: as each
    /// stream's `start` says]
    #[arg(long, value_name = "TIME", value_parser = target)]
    to: Option<ResetPoint>,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    /// Print what was done as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<(), Error> {
    let file = LocalFile::without_plugins(&args.file, check_properties)?;
    let cluster = Kafka::new(file.pipeline()).map_err(RuntimeError::FixPipeline)?;
    let cancel = CancelToken::for_command();
    let matches = matching::matches(file.parsed(), &Matches::default(), &cluster, &cancel)?;
    let parsed = file.parsed().with_matches(&matches);
    let parsed = parsed.map_err(|mistakes| Error::Invalid(mistakes.to_string()))?;
    let pipeline = parsed.pipeline();
    let reset = Reset { pipeline, cluster: &cluster, cancel: &cancel, to: args.to };
    let changes = reset.preview()?;
    if !args.yes {
        let name = &pipeline.application;
        confirm(
            name,
            &format!(
                "This resets application `{name}`, and cannot be undone:\n{}",
                describe(&changes)
            ),
        )?;
    }
    let changes = reset.apply(changes)?;
    if !pipeline.topics.create {
        tracing::warn!(
            "`topics.create` is false, so run `weir topics --create` before an instance"
        );
    }
    if args.json {
        return print(&format!("{:#}\n", json!(changes)));
    }
    print(&format!("Reset application `{}`:\n{}", pipeline.application, describe(&changes)))
}

fn describe(changes: &Changes) -> String {
    let deleted = changes.deleted.iter().map(|name| format!("  delete  {name}\n"));
    let sources = changes.sources.iter().map(|source| {
        let start = match &source.start {
            SourceStart::Earliest if source.table => "its beginning, as it is a table".into(),
            SourceStart::Earliest => "its beginning".into(),
            SourceStart::Latest => "its end at the next start".into(),
            SourceStart::Offsets(offsets) => format!("the offsets {offsets:?}"),
        };
        format!("  read    {} from {start}\n", source.topic)
    });
    let kept = "Sinks and dead-letter topics keep their records, so results will appear again.\n";
    deleted.chain(sources).chain([kept.into()]).collect()
}

fn target(text: &str) -> Result<ResetPoint, String> {
    match text {
        "earliest" => Ok(ResetPoint::Earliest),
        "latest" => Ok(ResetPoint::Latest),
        _ => Ok(ResetPoint::Time { epoch_ms: time::instant(text)? }),
    }
}
