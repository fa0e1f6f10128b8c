//! `weir check`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;

use crate::Error;
use crate::application::{Application, Refusal};

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline file
    file: PathBuf,
    /// Print the topology, or the mistakes, as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<(), Error> {
    match Application::check(&args.file) {
        Ok(application) if args.json => print(&format!("{:#}\n", json!(application.summary()))),
        Ok(application) => print(&application.summary().to_string()),
        Err(refusal) => {
            if args.json {
                let errors = match &refusal {
                    Refusal::Mistakes(mistakes) => json!(mistakes.items()),
                    Refusal::Unreadable(message) => {
                        json!([{ "file": args.file.display().to_string(), "message": message }])
                    }
                };
                print(&format!("{:#}\n", json!({ "errors": errors })))?;
            }
            Err(refusal.into())
        }
    }
}

fn print(report: &str) -> Result<(), Error> {
    match io::stdout().write_all(report.as_bytes()) {
        // As with `| head`: the reader has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result.context("cannot write to standard output")?),
    }
}
