//! `weir deployments` lists what the deployment log holds.

use std::path::PathBuf;

use serde_json::json;
use weir_application::LocalFile;
use weir_common::Error;
use weir_librdkafka::check_properties;
use weir_runtime::deployment_log::DeploymentLog;
use weir_runtime::deployment_log::listing::Listing;
use weir_runtime::sys::CancelToken;

use super::deploy::connect;
use super::report::print;

const DIGEST_SHOWN: usize = 12;

/// The arguments of `weir deployments`.
#[derive(clap::Args)]
#[command(after_help = "Example:
  weir deployments pipeline.yaml")]
pub struct Args {
    /// The pipeline file. It only says where the application is
    file: PathBuf,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<(), Error> {
    let file = LocalFile::without_plugins(&args.file, check_properties)?;
    let application = &file.pipeline().application;
    let history =
        DeploymentLog::read(application, &*connect(file.pipeline())?, &CancelToken::for_command())?;
    let listing = Listing::of(&history);
    if args.json {
        return print(&format!("{:#}\n", json!(listing)));
    }
    let rows = listing.deployments;
    if rows.is_empty() {
        return print(&format!("Application `{application}` has no deployment yet.\n"));
    }
    print(&line(["NUMBER", "STATE", "TIME", "BY", "DIGEST", "COMPONENTS"]))?;
    rows.iter().try_for_each(|row| {
        let components = row.components.iter().map(|(name, it)| format!("{name}:{}", short(it)));
        let components = components.collect::<Vec<_>>().join(" ");
        let number = row.number.to_string();
        let origin = row.origin.to_string();
        print(&line([&number, row.state, &row.time, &origin, short(&row.digest), &components]))
    })
}

fn short(digest: &str) -> &str {
    digest.get(..DIGEST_SHOWN).unwrap_or(digest)
}

fn line([number, state, time, origin, digest, components]: [&str; 6]) -> String {
    let line = format!("{number:<7} {state:<9} {time:<21} {origin:<16} {digest:<13} {components}");
    format!("{}\n", line.trim_end())
}
