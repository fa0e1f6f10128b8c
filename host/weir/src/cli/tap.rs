//! `weir tap` follows the records of one node.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};

use anyhow::{Context, anyhow};
use serde_json::value::RawValue;
use weir_common::Error;

use super::report::print_part;
use super::{remote, status};

/// The arguments of `weir tap`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir tap enriched --key alice    why is there no output for alice?
  weir tap spend --drops           only what the node drops, and why")]
pub struct Args {
    /// A node of the running pipeline
    node: String,
    /// Only the records with this key, and what they cause
    #[arg(long)]
    key: Option<String>,
    /// Only the records that the node drops, or halts at
    #[arg(long)]
    drops: bool,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: remote::Options,
}

/// The members of one event, as they were written.
type Fields<'a> = HashMap<&'a str, &'a RawValue>;

pub fn run(args: Args) -> Result<(), Error> {
    let query = Vec::from_iter(args.key.map(|key| ("key", key)));
    let remote = args.remote.connect()?;
    // A halted task has nothing to show, which would look like a lack of input.
    let halts = status::halts(&remote.get(&["v1", "status"], &[])?);
    let stream = remote.open(&["v1", "nodes", &args.node, "tap"], &query)?;
    halts.iter().for_each(|halt| tracing::warn!("{halt}"));
    tracing::info!("following `{}`", args.node);
    let mut lines = BufReader::new(stream).lines();
    let mut shown = 0;
    while args.limit.is_none_or(|limit| shown < limit) {
        let Some(Ok(line)) = lines.next() else {
            return Err(anyhow!("the instance has gone; any other can be given with --url").into());
        };
        let Some(data) = line.strip_prefix("data: ") else { continue };
        let fields: Fields<'_> = serde_json::from_str(data).context("cannot read an event")?;
        match &*text(&fields, "event") {
            "notice" => tracing::warn!("{}", text(&fields, "summary")),
            event if matches!(event, "drop" | "halt") || !args.drops => {
                shown += 1;
                let line = if args.json { data.to_owned() } else { describe(&fields) };
                if !print_part(&format!("{line}\n"))? {
                    break;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Returns a member's text without control characters, which a record could use to rewrite the
/// terminal.
fn text(fields: &Fields<'_>, name: &str) -> String {
    let text = fields.get(name).and_then(|raw| serde_json::from_str::<String>(raw.get()).ok());
    text.unwrap_or_default().replace(char::is_control, " ")
}

fn describe(fields: &Fields<'_>) -> String {
    let cell = |name: &str| {
        let forms = ["", "_text", "_base64"].map(|suffix| format!("{name}{suffix}"));
        forms.iter().find_map(|form| fields.get(&**form)).map_or("", |raw| raw.get())
    };
    let time =
        cell("timestamp").parse().ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    let time = time.map_or("-".into(), |time| format!("{time:.3}"));
    let line =
        format!("{time}  {:<20}  {}  {}", text(fields, "summary"), cell("key"), cell("value"));
    line.trim_end().replace(char::is_control, " ")
}
