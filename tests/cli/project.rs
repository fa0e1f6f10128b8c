//! A temporary directory in which to run `weir` as a user would.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;
use weir_test_support::{plugin, weir_binary};

/// Copies the topic `in` to `out`.
pub const COPY: &str = "nodes: { copy: { stream: in, to: out } }";

/// Every run has new projects, but need not compile the same dependencies again.
pub const BUILD_DIR: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/starter");

pub struct Project(TempDir);

pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// `pipeline` is all of pipeline.yaml but its `application`.
    pub fn new(pipeline: &str) -> Self {
        let project = Self::empty();
        project.write("pipeline.yaml", format!("application: app\n{pipeline}\n"));
        project
    }

    /// With the plugin `probe`, whose `tag` setting is `a`.
    pub fn with_probe(pipeline: &str) -> Self {
        let path = plugin("probe");
        Self::new(&format!(
            "plugins: {{ probe: {{ path: {path:?}, settings: {{ tag: a }} }} }}\n{pipeline}"
        ))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(weir_binary());
        command.args(arguments).current_dir(self.path()).env_remove("WEIR_LOG");
        command.stdin(Stdio::null());
        command
    }

    pub fn weir(&self, arguments: &[&str]) -> Finished {
        Finished::of(&mut self.command(arguments))
    }

    /// Saves `events` as events.jsonl, and runs the pipeline over it.
    pub fn run(&self, events: impl AsRef<[u8]>, options: &[&str]) -> Finished {
        self.write("events.jsonl", events);
        self.weir(&[&["run", "pipeline.yaml", "--input", "events.jsonl"], options].concat())
    }
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn exited(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn logged(self, parts: &[&str]) -> Self {
        assert_contains(&self.stderr, parts);
        self
    }

    #[track_caller]
    pub fn printed(self, parts: &[&str]) -> Self {
        assert_contains(&self.stdout, parts);
        self
    }

    pub fn lines(&self) -> Vec<&str> {
        self.stdout.lines().collect()
    }

    /// One field of each record printed.
    pub fn column(&self, field: &str) -> Value {
        let parse = |line| serde_json::from_str::<Value>(line).unwrap()[field].take();
        self.stdout.lines().map(parse).collect()
    }
}

#[track_caller]
fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
