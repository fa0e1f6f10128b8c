//! `weir schema` and `weir completions`, which teach other tools about weir.

use clap::CommandFactory;
use clap_complete::Shell;
use weir_common::Error;

use super::Cli;
use super::report::print;

/// The arguments of `weir completions`.
#[derive(clap::Args)]
#[command(after_help = "Example:
  source <(weir completions bash)")]
pub struct CompletionsArgs {
    shell: Shell,
}

pub fn schema() -> Result<(), Error> {
    print(&format!("{:#}\n", weir_pipeline::json_schema()))
}

pub fn completions(args: CompletionsArgs) -> Result<(), Error> {
    // The generator panics if it cannot write, as into a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "weir", &mut script);
    print(&String::from_utf8_lossy(&script))
}
