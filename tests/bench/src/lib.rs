//! What the benchmarks have in common: workloads, ways to measure them, the JVM, and what they
//! record about where they ran.

pub mod digest;
pub mod events;
pub mod feeder;
pub mod job;
pub mod latency;
pub mod progress;
pub mod spread;
pub mod targets;
pub mod usage;
pub mod windows;
pub mod workload;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use weir_test_support::repository;

/// `weir broker` favours a quick start; here it should take as little CPU as it can.
pub const BROKER_ARGUMENTS: &[&str] = &[
    "--jvm-option=-XX:TieredStopAtLevel=4",
    "--jvm-option=-Xms512m",
    "--set=log.segment.delete.delay.ms=0",
];

/// A path in `target/bench`. A failed benchmark must not leave older figures there, so they go now.
pub fn fresh_results_file(name: &str) -> PathBuf {
    let directory = repository().join("target/bench");
    fs::create_dir_all(&directory).expect("a writable target directory");
    let path = directory.join(name);
    if path.exists() {
        fs::remove_file(&path).expect("a writable target directory");
    }
    path
}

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

/// A JVM with the Kafka Streams peer on its class path. Options and a class come next.
pub fn peer_java(temporary_directory: &Path) -> Command {
    module_java("peer", temporary_directory)
}

/// The same for any Maven module in `tests/bench`.
pub fn module_java(module: &str, temporary_directory: &Path) -> Command {
    let built = repository().join("tests/bench").join(module).join("target");
    let dependencies = fs::read_to_string(built.join("classpath.txt"));
    let dependencies =
        dependencies.expect("the peer to be compiled, as `make` does before a benchmark");
    let mut command = Command::new(java());
    command.arg("-XX:+ExitOnOutOfMemoryError");
    command.arg(format!("-Djava.io.tmpdir={}", temporary_directory.display()));
    command.arg("-cp").arg(format!("{}:{dependencies}", built.join("classes").display()));
    command
}

fn java() -> PathBuf {
    let home = env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
    home.map_or("java".into(), |home| Path::new(&home).join("bin/java"))
}

pub fn java_version() -> Option<String> {
    let output = Command::new(java()).arg("--version").output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned())
}
