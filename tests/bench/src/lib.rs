//! What both benchmarks record about where they ran.

use std::fs;
use std::process::Command;

use weir_test_support::repository;

pub fn commit() -> Option<String> {
    let mut git = Command::new("git");
    git.current_dir(repository()).args(["describe", "--always", "--dirty", "--abbrev=40"]);
    let output = git.arg("--exclude=*").output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn processor_name() -> Option<String> {
    field("/proc/cpuinfo", "model name")
}

/// From a file of `name: value` lines, as in `/proc`.
pub fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let (_, value) = text.lines().find(|line| line.starts_with(name))?.split_once(':')?;
    Some(value.trim().to_owned())
}
