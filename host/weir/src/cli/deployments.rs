//! `weir deployments` lists what the deployment log holds, or gets one deployment back.

use std::path::PathBuf;

use serde_json::json;
use weir_application::LocalFile;
use weir_common::Error;
use weir_librdkafka::check_properties;
use weir_runtime::deployment_log::DeploymentLog;
use weir_runtime::deployment_log::files::Files;
use weir_runtime::deployment_log::intervention::{Action, Attribution};
use weir_runtime::deployment_log::listing::{ListedIntervention, Listing};
use weir_runtime::sys::CancelToken;

use super::deploy::connect;
use super::deployment_files;
use super::report::print;

const DIGEST_SHOWN: usize = 12;

/// The arguments of `weir deployments`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir deployments pipeline.yaml
  weir deployments pipeline.yaml --get 7 --output seven")]
pub struct Args {
    /// The pipeline file. It only says where the application is
    file: PathBuf,
    /// Print the list as JSON
    #[arg(long, conflicts_with = "get")]
    json: bool,
    /// Write this deployment's pipeline file, components and schemas, instead of the list
    #[arg(long, value_name = "NUMBER", requires = "output")]
    get: Option<u64>,
    /// A new or empty directory for them
    #[arg(long, value_name = "DIR", requires = "get")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<(), Error> {
    let file = LocalFile::without_plugins(&args.file, check_properties)?;
    let application = &file.pipeline().application;
    let cluster = connect(file.pipeline())?;
    let cancel = CancelToken::for_command();
    let history = DeploymentLog::read(application, &*cluster, &cancel)?;
    if let Some((number, directory)) = args.get.zip(args.output) {
        let files = Files::download(application, number, &history, &*cluster, &cancel)?;
        let paths = deployment_files::write(&files, file.parsed(), &directory)?;
        return paths.iter().try_for_each(|path| print(&format!("{}\n", path.display())));
    }
    let listing = Listing::of(&history);
    if args.json {
        return print(&format!("{:#}\n", json!(listing)));
    }
    if listing.deployments.is_empty() {
        return print(&format!("Application `{application}` has no deployment yet.\n"));
    }
    print(&describe(&listing))
}

/// Lists the newest first, so each intervention stands above the deployment that was current.
fn describe(listing: &Listing) -> String {
    let mut text = line(["NUMBER", "STATE", "TIME", "BY", "DIGEST", "COMPONENTS"]);
    let mut interventions = listing.interventions.iter().peekable();
    for row in &listing.deployments {
        while let Some(it) = interventions.next_if(|it| it.deployment >= row.number) {
            text += &describe_intervention(it);
        }
        let components = row.components.iter().map(|(name, it)| format!("{name}:{}", short(it)));
        let components = components.collect::<Vec<_>>().join(" ");
        let number = row.number.to_string();
        let origin = row.origin.to_string();
        text += &line([&number, row.state, &row.time, &origin, short(&row.digest), &components]);
        text.extend(row.rebuilt.iter().map(|node| detail(&format!("rebuilds `{node}`"))));
        text += &describe_attribution(&row.attribution);
    }
    text.extend(interventions.map(describe_intervention));
    if listing.paused {
        text += "\nThe application is paused. `weir resume` goes on.\n";
    }
    text
}

fn describe_intervention(intervention: &ListedIntervention) -> String {
    let (command, details) = match &intervention.action {
        Action::Pause => ("pause", Vec::new()),
        Action::Resume => ("resume", Vec::new()),
        Action::Skip { records } => ("skip", records.iter().map(ToString::to_string).collect()),
        Action::Replay(replayed) => (
            "replay",
            replayed.letters.iter().map(|(node, count)| format!("{count} to `{node}`")).collect(),
        ),
        Action::Erase(erased) => {
            ("erase", erased.store.iter().map(|it| format!("from `{it}`")).collect())
        }
    };
    let mut text = line(["-", "-", &intervention.time, command, "", ""]);
    text.extend(details.iter().map(|it| detail(it)));
    text + &describe_attribution(&intervention.attribution)
}

fn describe_attribution(Attribution { author, message }: &Attribution) -> String {
    let parts: Vec<_> = author.iter().chain(message).map(String::as_str).collect();
    if parts.is_empty() { String::new() } else { detail(&parts.join(": ")) }
}

/// A line below a row. Someone else wrote its text, which could hold a terminal's escape codes.
fn detail(text: &str) -> String {
    format!("{:8}{}\n", "", text.replace(char::is_control, " "))
}

fn short(digest: &str) -> &str {
    digest.get(..DIGEST_SHOWN).unwrap_or(digest)
}

fn line([number, state, time, origin, digest, components]: [&str; 6]) -> String {
    let line = format!("{number:<7} {state:<9} {time:<21} {origin:<16} {digest:<13} {components}");
    format!("{}\n", line.trim_end())
}
