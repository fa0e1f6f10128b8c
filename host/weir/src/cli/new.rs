//! `weir new` writes a starter project.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use weir_common::Error;
use weir_devtools::new;

/// The arguments of `weir new`.
#[derive(clap::Args)]
#[command(after_help = "Example:
  weir new orders --lang python")]
pub struct Args {
    /// Where to write the project. It also names the application
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// The plugin's language, or `yaml` for a pipeline without one
    #[arg(long, default_value = "rust", value_parser = PossibleValuesParser::new(new::languages()))]
    lang: String,
}

pub fn run(args: Args) -> Result<(), Error> {
    let files = new::create(&args.directory, &args.lang)?;
    let files: String = files.iter().map(|file| format!("  {}\n", file.display())).collect();
    let directory = args.directory.display();
    let build = if new::has_plugin(&args.lang) { "  weir build\n" } else { "" };
    // The project is there, whether or not anybody reads this.
    let _ = writeln!(
        io::stdout(),
        "Created:\n{files}\nNext, in {directory}:\n{build}  weir test\n  \
         weir run pipeline.yaml --input events.jsonl"
    );
    Ok(())
}
