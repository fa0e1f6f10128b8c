//! `weir test`: runs the cases in `*.test.yaml` files, with no broker.

mod plan;
mod row;
mod run;
mod state_rows;

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;
use weir_common::Error;

pub use plan::Suite;

/// What became of one case.
#[derive(Serialize)]
pub struct CaseOutcome {
    /// The test file that holds the case.
    pub file: PathBuf,
    /// The line at which the case begins.
    pub line: u64,
    /// The case's name in that file.
    pub name: String,
    /// Whether every expectation was met.
    pub passed: bool,
    /// The expectations that were not met.
    pub failures: Vec<Failure>,
    /// Records dropped, by node and reason, which often explains a missing result.
    pub drops: Vec<String>,
}

/// An expectation that was not met.
#[derive(Serialize)]
pub struct Failure {
    /// The expectation's line in the test file.
    pub line: u64,
    /// What was wrong, for people to read.
    pub message: String,
    /// The difference between the expected rows and the actual ones, if rows differ.
    pub diff: Option<String>,
}

/// Loads and checks the test files at or below `paths`, and reports the mistakes of all of them.
pub fn load(paths: &[PathBuf]) -> Result<Vec<Suite>, Error> {
    let mut suites = Vec::new();
    let mut reports = Vec::new();
    for path in paths {
        for file in find(path)? {
            match Suite::load(&file) {
                Ok(suite) => suites.push(suite),
                Err(Error::Invalid(report)) if reports.contains(&report) => {}
                Err(Error::Invalid(report)) => reports.push(report),
                Err(error) => return Err(error),
            }
        }
    }
    if reports.is_empty() { Ok(suites) } else { Err(Error::Invalid(reports.join("\n\n"))) }
}

fn find(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    walk(path, &mut files)?;
    if files.is_empty() {
        let path = path.display();
        return Err(Error::Invalid(format!("error: there is no *.test.yaml file in `{path}`")));
    }
    files.sort();
    Ok(files)
}

fn walk(directory: &Path, files: &mut Vec<PathBuf>) -> Result<(), Error> {
    let entries = fs::read_dir(directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    for entry in entries.map_err(|error| unreadable(directory, &error))? {
        let path = entry.path();
        let name = entry.file_name();
        let name = name.to_string_lossy();
        if name.starts_with('.') || matches!(&*name, "target" | "node_modules") {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            walk(&path, files)?;
        } else if name.ends_with(".test.yaml") || name.ends_with(".test.yml") {
            files.push(path.strip_prefix(".").unwrap_or(&path).into());
        }
    }
    Ok(())
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::Invalid(format!("error: cannot read {}: {error}", path.display()))
}
