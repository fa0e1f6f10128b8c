//! `weir check` validates a pipeline, and prints its topology.

use std::path::PathBuf;

use serde_json::json;
use weir_application::{Application, LoadFailure};
use weir_common::Error;
use weir_librdkafka::check_properties;

use super::report::print;

/// The arguments of `weir check`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir check pipeline.yaml
  weir check pipeline.yaml --mermaid    for a README")]
pub struct Args {
    /// The pipeline file
    file: PathBuf,
    /// Print the topology, or the mistakes, as JSON
    #[arg(long)]
    json: bool,
    /// Print the nodes and topics as a Mermaid flowchart
    #[arg(long, conflicts_with = "json")]
    mermaid: bool,
}

pub fn run(args: Args) -> Result<(), Error> {
    match Application::load(&args.file, check_properties) {
        Ok(application) if args.json => print(&format!("{:#}\n", json!(application.summary()))),
        Ok(application) if args.mermaid => print(application.parsed().flowchart()),
        Ok(application) => print(&application.summary().to_string()),
        Err(refusal) => {
            if args.json {
                let errors = match &refusal {
                    LoadFailure::Mistakes(mistakes) => json!(mistakes.items()),
                    LoadFailure::Unreadable(message) => {
                        json!([{ "file": args.file.display().to_string(), "message": message }])
                    }
                };
                print(&format!("{:#}\n", json!({ "errors": errors })))?;
            }
            Err(refusal.into())
        }
    }
}
