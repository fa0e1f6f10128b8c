//! `weir query` reads the stores of a running application.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use weir_common::Error;

use super::remote::{self, Remote};
use super::report::{print, print_part};
use super::watch;

const PAGE: u64 = 1000;

/// The arguments of `weir query`.
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(after_help = "Examples:
  weir query                             the stores
  weir query totals alice                one key
  weir query totals --prefix a --json    many
  weir query totals alice --watch        one key, and then each change")]
pub struct Args {
    /// A stored table, or NODE.STORE for a processor's store [default: list the stores]
    store: Option<String>,
    /// Text for strings and numbers, JSON for structs, base64url for bytes [default: all rows]
    key: Option<String>,
    /// Only keys from this one on
    #[arg(long, value_name = "KEY", requires = "store", conflicts_with = "key")]
    from: Option<String>,
    /// Only keys up to and including this one
    #[arg(long, value_name = "KEY", requires = "store", conflicts_with = "key")]
    to: Option<String>,
    /// Only keys that start so
    #[arg(long, requires = "store", conflicts_with = "key")]
    prefix: Option<String>,
    /// Only windows that start at this time or later: epoch milliseconds, or RFC 3339
    #[arg(long, value_name = "TIME", requires = "store", value_parser = time)]
    start: Option<i64>,
    /// Only windows that start at this time or earlier
    #[arg(long, value_name = "TIME", requires = "store", value_parser = time)]
    end: Option<i64>,
    /// The value at that time, in a table with `history`
    #[arg(long, value_name = "TIME", requires = "key", value_parser = time)]
    as_of: Option<i64>,
    /// Only this partition
    #[arg(long, value_name = "N", requires = "store")]
    partition: Option<u32>,
    /// Stop after this many rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Let a standby answer
    #[arg(long)]
    stale: bool,
    /// Wait until the answer reflects that input record
    #[arg(long, value_name = "TOPIC:PARTITION:OFFSET", requires = "store")]
    min_position: Option<String>,
    /// Print the rows, and then their changes, until interrupted or until --limit
    #[arg(long, requires = "store")]
    #[arg(conflicts_with_all = ["from", "to", "as_of", "partition", "stale", "min_position"])]
    watch: bool,
    /// Print each row as a line of JSON, with its timestamp and partition
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: remote::Options,
}

/// One page of an answer. Its values stay as they were written, so that no digit is lost.
#[derive(Deserialize)]
struct Page {
    items: Vec<Box<RawValue>>,
    cursor: Option<String>,
    #[serde(default)]
    stale: bool,
}

/// The names and values of a query string.
type Parameters = Vec<(&'static str, String)>;

pub fn run(args: Args) -> Result<(), Error> {
    let parameters = args.parameters();
    let Args { store, key, limit, watch, json, remote, .. } = args;
    let remote = remote.connect()?;
    let stores = || remote.get::<Page>(&["v1", "stores"], &[]);
    let Some(store) = store else {
        let stores = stores()?.items;
        return print(
            &stores.iter().map(|store| line(store, &["name", "kind"], json)).collect::<String>(),
        );
    };
    let keys = ["v1", "stores", &store, "keys"];
    if watch {
        let (path, columns): (&[&str], &[&str]) = match key {
            Some(_) => (&["keys", "-", "watch"], &["start", "end", "value"]),
            None => (&["watch"], &["key", "start", "end", "value"]),
        };
        let path = [&keys[..3], path].concat();
        return watch::print_rows(&remote, &path, &parameters, limit, |row| {
            line(row, columns, json)
        });
    }
    if key.is_none() {
        return print_pages(&remote, &keys, &parameters, limit, json);
    }
    let has_windows = stores()?.items.iter().any(|listed| {
        let listed: Value = serde_json::from_str(listed.get()).unwrap_or_default();
        listed["name"] == *store && listed["kind"] == "windowed"
    });
    // The key is among the parameters, since a path cannot spell every key.
    if has_windows {
        return print_pages(
            &remote,
            &[&keys[..], &["-", "windows"]].concat(),
            &parameters,
            limit,
            json,
        );
    }
    let row: Box<RawValue> = remote.get(&[&keys[..], &["-"]].concat(), &parameters)?;
    note_staleness(fields(&row).get("stale").is_some_and(|stale| stale.get() == "true"));
    print(&line(&row, &["value"], json))
}

impl Args {
    fn parameters(&self) -> Parameters {
        let number = |number: Option<i64>| number.map(|number| number.to_string());
        let all = [
            ("key", self.key.clone()),
            ("from", self.from.clone()),
            ("to", self.to.clone()),
            ("prefix", self.prefix.clone()),
            ("start", number(self.start)),
            ("end", number(self.end)),
            ("as_of", number(self.as_of)),
            ("partition", number(self.partition.map(i64::from))),
            ("stale", self.stale.then(|| "true".into())),
            ("min_position", self.min_position.clone()),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

fn print_pages(
    remote: &Remote,
    path: &[&str],
    parameters: &Parameters,
    limit: Option<u64>,
    json: bool,
) -> Result<(), Error> {
    let mut left = limit.unwrap_or(u64::MAX);
    let mut cursor = Some(String::new());
    let mut stale = false;
    while let Some(from) = cursor.filter(|_| left > 0) {
        let paging = [("limit", left.min(PAGE).to_string()), ("cursor", from)];
        let page: Page = remote.get(path, &[parameters, &paging[..]].concat())?;
        let lines = page.items.iter().map(|row| line(row, &["key", "start", "end", "value"], json));
        if !print_part(&lines.collect::<String>())? {
            break;
        }
        left = left.saturating_sub(page.items.len() as u64);
        cursor = page.cursor;
        stale |= page.stale;
    }
    note_staleness(stale);
    Ok(())
}

fn note_staleness(stale: bool) {
    if stale {
        tracing::warn!("a standby answered, so this may be out of date");
    }
}

fn fields(row: &RawValue) -> BTreeMap<&str, &RawValue> {
    serde_json::from_str(row.get()).unwrap_or_default()
}

/// Returns those of `columns` that the row has, between tabs. Tabs and line ends in JSON are mere
/// spacing.
fn line(row: &RawValue, columns: &[&str], json: bool) -> String {
    let flat = |value: &RawValue| value.get().replace(['\t', '\r', '\n'], " ");
    if json {
        return flat(row) + "\n";
    }
    let fields = fields(row);
    let cell = |&name: &&str| match (fields.get(name), fields.get(&*format!("{name}_base64"))) {
        (Some(word), _) if matches!(name, "name" | "kind") => {
            Some(word.get().trim_matches('"').into())
        }
        (Some(_), _) if name == "value" && fields.contains_key("deleted") => Some("deleted".into()),
        (Some(value), _) => Some(flat(value)),
        (None, bytes) => Some(format!("base64:{}", bytes?.get().trim_matches('"'))),
    };
    columns.iter().filter_map(cell).collect::<Vec<_>>().join("\t") + "\n"
}

fn time(text: &str) -> Result<i64, String> {
    let from_date = || Some(text.parse::<jiff::Timestamp>().ok()?.as_millisecond());
    let expected = || "expected epoch milliseconds, or a time like 2026-01-31T12:00:00Z".into();
    text.parse().ok().or_else(from_date).ok_or_else(expected)
}
