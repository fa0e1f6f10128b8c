//! Kafka Streams, in a JVM that answers one case after another.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;
use weir_test_support::repository;

use crate::case::{Case, Outputs};

pub struct Oracle {
    jvm: Child,
    answers: BufReader<ChildStdout>,
    _state: TempDir,
}

/// How Kafka Streams is set up for a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    /// Without the behaviour that weir departs from on purpose.
    Aligned,
    /// The same on memory stores, where they behave as RocksDB does. They open much faster.
    AlignedInMemory,
    /// As it comes, apart from the cache.
    Stock,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Answer {
    Outputs(Outputs),
    Error(String),
}

impl Oracle {
    pub fn start() -> Self {
        // The test driver commits after every record, so its files are best kept off the disk.
        let state = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).expect("a directory");
        let mut jvm = Command::new("java")
            .args(["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"])
            .args(["-cp", class_path(), "weir.oracle.Oracle"])
            .arg(state.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("java starts");
        let answers = BufReader::new(jvm.stdout.take().expect("a pipe"));
        Self { jvm, answers, _state: state }
    }

    /// An error is what Kafka Streams threw.
    pub fn run(&mut self, case: &Case, setup: Setup) -> Result<Outputs, String> {
        let nodes: Vec<_> = case.nodes.iter().map(|node| (&node.name, &node.spec)).collect();
        let request = json!({
            "nodes": nodes,
            "input": case.timeline(),
            "rocksdb": setup != Setup::AlignedInMemory,
            "stock": setup == Setup::Stock,
        });
        let requests = self.jvm.stdin.as_mut().expect("a pipe");
        requests.write_all(format!("{request}\n").as_bytes()).expect("the oracle is running");
        let mut line = String::new();
        self.answers.read_line(&mut line).expect("the oracle answers");
        match serde_json::from_str(&line) {
            Ok(Answer::Outputs(outputs)) => Ok(outputs),
            Ok(Answer::Error(trace)) => Err(trace),
            Err(error) => panic!("the oracle answered {line:?} ({error}) to\n{case}"),
        }
    }
}

impl Drop for Oracle {
    fn drop(&mut self) {
        // Waiting closes its input, and then it exits.
        let _ = self.jvm.wait();
    }
}

/// Compiles the oracle on first use.
pub fn class_path() -> &'static str {
    static CLASS_PATH: OnceLock<String> = OnceLock::new();
    CLASS_PATH.get_or_init(|| {
        let project = repository().join("tests/conformance/oracle");
        let build = Command::new("mvn")
            .args(["--batch-mode", "--quiet", "compile"])
            .current_dir(&project)
            .output()
            .expect("mvn starts");
        assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stdout));
        let jars = fs::read_to_string(project.join("target/classpath.txt")).expect("Maven's list");
        format!("{}:{jars}", project.join("target/classes").display())
    })
}
