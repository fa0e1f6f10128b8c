//! `weir test` runs test cases, and reports on them.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::anyhow;
use weir_common::Error;
use weir_devtools::testing::{self, CaseOutcome};

/// The arguments of `weir test`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir test                  all cases under this directory
  weir test --case refund")]
pub struct Args {
    /// Test files, or directories to search for *.test.yaml
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,

    /// Run only the cases whose names contain TEXT
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<(), Error> {
    let wanted = args.case.unwrap_or_default();
    let mut outcomes = Vec::new();
    for suite in testing::load(&args.paths)? {
        for case in suite.cases.iter().filter(|case| case.name.contains(&wanted)) {
            let outcome = suite.run(case)?;
            if !args.json {
                print(&describe(&outcome));
            }
            outcomes.push(outcome);
        }
    }
    if outcomes.is_empty() {
        return Err(Error::invalid(format!("no case has `{wanted}` in its name")));
    }
    let failed = outcomes.iter().filter(|outcome| !outcome.passed).count();
    let passed = outcomes.len() - failed;
    if args.json {
        let report = serde_json::json!({ "passed": passed, "failed": failed, "cases": outcomes });
        print(&format!("{report:#}"));
    } else {
        print(&format!("\n{passed} passed, {failed} failed"));
    }
    match failed {
        0 => Ok(()),
        _ => Err(anyhow!("{failed} of {} cases failed", outcomes.len()).into()),
    }
}

/// The exit status carries the verdict, even if nobody reads the report to its end.
fn print(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}

fn describe(outcome: &CaseOutcome) -> String {
    let file = outcome.file.display();
    if outcome.passed {
        return format!("ok      {file}: {}", outcome.name);
    }
    let mut lines = vec![format!("FAILED  {file}: {}", outcome.name)];
    for failure in &outcome.failures {
        lines.push(format!("  {file}:{}: {}", failure.line, failure.message));
        let diff = failure.diff.iter().flat_map(|diff| diff.lines());
        lines.extend(diff.map(|line| format!("    {line}")));
    }
    lines.extend(outcome.drops.iter().map(|drop| format!("  note: {drop}")));
    lines.join("\n")
}
