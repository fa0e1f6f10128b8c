//! `weir deployments`

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::deploy::connect;
use super::report::print;
use crate::Error;
use crate::application::package::LocalFile;
use crate::runtime::deploy::log::Log;
use crate::runtime::deploy::message::{Origin, Proposal};
use crate::runtime::patience::Patience;

const DIGEST_SHOWN: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline file. It only says where the application is
    file: PathBuf,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    number: u64,
    state: &'static str,
    time: String,
    #[serde(flatten)]
    origin: Origin,
    /// Equal for equal files and components.
    digest: &'a str,
    components: BTreeMap<&'a str, &'a str>,
}

pub fn run(args: Args) -> Result<(), Error> {
    let file = LocalFile::without_plugins(&args.file)?;
    let application = &file.pipeline().application;
    let history = Log::read(application, &*connect(&file)?, &Patience::of_a_command())?;
    let activated = (history.deployments.iter().rev().enumerate())
        .map(|(age, proposal)| Row::new(proposal, if age == 0 { "current" } else { "replaced" }));
    let pending = history.pending.iter().map(|pending| Row::new(&pending.proposal, "proposed"));
    let rows: Vec<_> = pending.chain(activated).collect();
    if args.json {
        let current = history.current().map(|current| current.number);
        return print(&format!("{:#}\n", json!({ "current": current, "deployments": rows })));
    }
    if rows.is_empty() {
        return print(&format!("Application `{application}` has no deployment yet.\n"));
    }
    print(&line(["NUMBER", "STATE", "TIME", "BY", "DIGEST", "COMPONENTS"]))?;
    rows.iter().try_for_each(|row| {
        let components = row.components.iter().map(|(name, it)| format!("{name}:{}", short(it)));
        let components = components.collect::<Vec<_>>().join(" ");
        let (number, origin) = (row.number.to_string(), row.origin.to_string());
        print(&line([&number, row.state, &row.time, &origin, short(row.digest), &components]))
    })
}

impl<'a> Row<'a> {
    fn new(proposal: &'a Proposal, state: &'static str) -> Self {
        let time = jiff::Timestamp::from_second(proposal.at / 1000).unwrap_or_default();
        let components = proposal.components.iter().map(|(name, blob)| (&**name, &*blob.digest));
        Self {
            number: proposal.number,
            state,
            time: time.to_string(),
            origin: proposal.origin,
            digest: &proposal.package,
            components: components.collect(),
        }
    }
}

fn short(digest: &str) -> &str {
    digest.get(..DIGEST_SHOWN).unwrap_or(digest)
}

fn line([number, state, time, origin, digest, components]: [&str; 6]) -> String {
    let line = format!("{number:<7} {state:<9} {time:<21} {origin:<16} {digest:<13} {components}");
    format!("{}\n", line.trim_end())
}
