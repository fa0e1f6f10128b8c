//! One run of a workload: its topics, and how weir is started on them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use weir_test_support::{Broker, free_port, plugin, repository};

use crate::workload::{Size, Workload};

pub const COMPRESSION: &str = "lz4";

/// The settings that a check may vary.
#[derive(Clone, Copy)]
pub struct Shape {
    pub size: Size,
    pub partitions: u16,
    pub commit_ms: u32,
}

/// What sets one run apart from the others on the same broker.
pub struct Job<'a> {
    pub workload: &'a Workload,
    pub shape: Shape,
    pub bootstrap: &'a str,
    pub application: &'a str,
    pub directory: &'a Path,
}

impl Job<'_> {
    pub fn topic(&self, name: &str) -> String {
        format!("{}-{name}", self.application)
    }

    pub fn inputs(&self) -> impl Iterator<Item = String> {
        self.workload.inputs.iter().map(|input| self.topic(input))
    }

    pub fn output(&self) -> String {
        self.topic("output")
    }

    pub fn owns(&self, topic: &str) -> bool {
        // Quix Streams starts its changelogs' names so.
        let topic = topic.trim_start_matches("changelog__");
        topic.strip_prefix(self.application).is_some_and(|rest| rest.starts_with(['-', '.']))
    }

    pub fn create_topics(&self, broker: &Broker) {
        let topics = self.inputs().chain([self.output()]);
        topics.for_each(|topic| broker.create_topic(&topic, self.shape.partitions));
    }

    pub fn delete_topics(&self, broker: &Broker) {
        broker.topics().keys().filter(|it| self.owns(it)).for_each(|it| broker.delete_topic(it));
    }

    pub fn write_pipeline(&self, cache_mib: u32) -> PathBuf {
        let Self { workload, shape: Shape { commit_ms, .. }, bootstrap, application, directory } =
            self;
        let nodes = repository().join(format!("tests/bench/pipelines/{}.yaml", workload.name));
        let nodes =
            fs::read_to_string(nodes).expect("the workload's nodes").replace("APP", application);
        let plugin = serde_json::to_string(&plugin(workload.plugin)).expect("a UTF-8 path");
        // Java's consumer always pays for CRC checks; librdkafka's has to be told to.
        let pipeline = format!(
            "application: {application}
kafka: {{ bootstrap.servers: '{bootstrap}', compression.type: {COMPRESSION}, check.crcs: 'true' }}
guarantee: exactly-once
commit_interval: {commit_ms}ms
cache_memory: {cache_mib}MiB
plugins: {{ bench: {{ path: {plugin} }} }}
{nodes}"
        );
        let path = directory.join("pipeline.yaml");
        fs::write(&path, pipeline).expect("a writable directory");
        path
    }

    pub fn weir(&self, binary: &Path, cache_mib: u32, workers: u16) -> Command {
        let mut command = Command::new(binary);
        command.arg("run").arg(self.write_pipeline(cache_mib));
        command.arg("--state-dir").arg(self.directory.join("state"));
        command.arg(format!("--workers={workers}"));
        command.arg(format!("--listen=127.0.0.1:{}", free_port()));
        command
    }
}
