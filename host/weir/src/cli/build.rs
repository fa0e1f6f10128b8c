//! `weir build` compiles plugins to components.

use std::path::PathBuf;

use weir_common::Error;
use weir_devtools::build;

use super::report::print;

/// The arguments of `weir build`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir build                  the plugin in this directory
  weir build rules scoring    two plugins")]
pub struct Args {
    /// The plugins' directories
    #[arg(value_name = "DIR", default_value = ".")]
    directories: Vec<PathBuf>,
    /// Where to leave the component [default: DIR/NAME.wasm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Prints the path of each component.
pub fn run(args: Args) -> Result<(), Error> {
    if args.output.is_some() && args.directories.len() > 1 {
        return Err(Error::invalid("--output names one file, so it takes one directory"));
    }
    for directory in &args.directories {
        if args.output.is_none() && build::has_nothing_to_build(directory)? {
            eprintln!("Nothing to build: the pipeline in {} has no plugins.", directory.display());
            continue;
        }
        let component = build::build(directory, args.output.as_deref())?;
        print(&format!("{}\n", component.display()))?;
    }
    Ok(())
}
