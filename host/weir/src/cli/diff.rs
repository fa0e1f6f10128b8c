//! `weir diff` shows what a pipeline file would do differently from the current deployment.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::value::RawValue;
use weir_application::Application;
use weir_common::Error;
use weir_librdkafka::check_properties;
use weir_runtime::diff::Diff;
use weir_runtime::diff::report::{Differences, Example, Report};
use weir_runtime::sys::CancelToken;

use super::deploy::connect;
use super::report::print;
use super::{scratch, time};
use crate::run::stop_on_signals;

/// The most characters of a value, or lines of failures, that the text shows.
const WIDTH: usize = 100;
const MOST_HALTS: usize = 5;

/// The arguments of `weir diff`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir diff pipeline.yaml               from the live state, on the input that follows
  weir diff pipeline.yaml --since 2h    from nothing, on the last two hours
Exits 0 if they agree, 1 if they differ, and 2 if it cannot tell.")]
pub struct Args {
    /// The pipeline file to try
    file: PathBuf,
    /// Start both empty at this time: a date, a duration such as 2h, or earliest
    #[arg(long, value_name = "TIME", value_parser = time::since)]
    since: Option<i64>,
    /// Go on until interrupted
    #[arg(long)]
    follow: bool,
    /// How long to wait for a thousand records to compare
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = time::duration, conflicts_with_all = ["follow", "since"])]
    wait: Duration,
    /// Start this node empty, as `weir deploy --discard-state` would
    #[arg(long, value_name = "NODE")]
    discard_state: Vec<String>,
    /// How many examples of each kind to show, for each topic and store
    #[arg(long, value_name = "N", default_value_t = 3)]
    examples: usize,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Error> {
    // Status 1 means that they differ, so no failure may have it.
    let report = compare(&args).map_err(|error| Error::Invalid(error.to_string()))?;
    let json = || format!("{}\n", serde_json::to_string_pretty(&report).unwrap_or_default());
    print(&if args.json { json() } else { describe(&report) })
        .map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(report.equal.map_or(2, |is_equal| u8::from(!is_equal)).into())
}

fn compare(args: &Args) -> Result<Report, Error> {
    let application = &Application::load(&args.file, check_properties)?;
    let stop = stop_on_signals()?;
    let diff = Diff {
        application,
        since: args.since,
        discard: &args.discard_state,
        wait: (!args.follow).then_some(args.wait),
        stop: &stop,
        examples: args.examples,
        scratch: &scratch::make(application.pipeline())?,
        cluster: &*connect(application.pipeline())?,
        cancel: &CancelToken::for_command(),
    };
    Ok(diff.run()?)
}

fn describe(report: &Report) -> String {
    let mut text = format!(
        "Compared on {} input record{}.\n",
        report.records,
        if report.records == 1 { "" } else { "s" }
    );
    section(&mut text, "Topics", &report.topics);
    section(&mut text, "Stores", &report.stores);
    for (whose, halts) in
        [("current deployment", &report.current_halts), ("file", &report.candidate_halts)]
    {
        if !halts.is_empty() {
            _ = writeln!(text, "\nOnly the {whose} halts, at {} of the records", halts.len());
        }
        halts
            .iter()
            .take(MOST_HALTS)
            .for_each(|halt| _ = writeln!(text, "  {}", halt.replace(char::is_control, " ")));
    }
    text.push('\n');
    report.doubts.iter().for_each(|doubt| _ = writeln!(text, "Cannot tell: {doubt}."));
    text + report
        .equal
        .map_or("", |is_equal| if is_equal { "They agree.\n" } else { "They differ.\n" })
}

fn section(text: &mut String, title: &str, all: &BTreeMap<String, Differences>) {
    let width = all.keys().map(|name| name.chars().count()).max();
    let Some(width) = width else { return };
    _ = writeln!(text, "\n{title}");
    for (name, found) in all {
        let counts =
            [(found.changed, "changed"), (found.added, "added"), (found.removed, "removed")];
        let counts: String = counts
            .iter()
            .filter(|it| it.0 > 0)
            .map(|(count, kind)| format!(", {count} {kind}"))
            .collect();
        _ = writeln!(text, "  {name:<width$}  {} same{counts}", found.same);
        found.examples.iter().for_each(|it| example(text, it));
    }
}

fn example(
    text: &mut String,
    Example { kind, key, window, timestamp, before, after, members }: &Example,
) {
    let instant =
        |ms: i64| jiff::Timestamp::from_millisecond(ms).map_or(ms.to_string(), |it| it.to_string());
    _ = write!(text, "    {kind:<8} {}", brief(Some(key)));
    window
        .iter()
        .for_each(|it| _ = write!(text, " in {} to {}", instant(it.start), instant(it.end)));
    timestamp
        .iter()
        .filter(|_| window.is_none())
        .for_each(|&it| _ = write!(text, " at {}", instant(it)));
    if members.is_empty() {
        _ = write!(text, ": {}", brief(after.as_deref().or(before.as_deref())));
    }
    text.push('\n');
    for member in members {
        let path = member.path.replace(char::is_control, " ");
        _ = writeln!(
            text,
            "      {path}: {} -> {}",
            brief(member.before.as_deref()),
            brief(member.after.as_deref())
        );
    }
}

fn brief(json: Option<&RawValue>) -> String {
    let text = json.map_or("absent", RawValue::get).replace(char::is_control, " ");
    match text.char_indices().nth(WIDTH) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
