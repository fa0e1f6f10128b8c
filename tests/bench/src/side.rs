//! Starts weir, Kafka Streams or a bare copy loop on a workload.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use weir_test_support::{Process, free_port, plugin, repository, weir_binary};

use crate::settings::{COMPRESSION, Settings, Shape};
use crate::workload::Workload;

#[derive(Clone, Copy)]
pub enum Side {
    Weir,
    KafkaStreams,
    CopyLoop,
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
        topic.strip_prefix(self.application).is_some_and(|rest| rest.starts_with(['-', '.']))
    }
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Weir => "weir",
            Self::KafkaStreams => "Kafka Streams",
            Self::CopyLoop => "the copy loop",
        }
    }

    pub fn start(self, job: &Job<'_>, settings: &Settings) -> Process {
        Process::spawn(&mut match self {
            Self::Weir => weir(job, settings),
            Self::KafkaStreams => kafka_streams(job, settings),
            Self::CopyLoop => copy_loop(job),
        })
    }
}

pub fn write_pipeline(job: &Job<'_>, settings: &Settings) -> PathBuf {
    let Job { workload, shape: Shape { commit_ms, .. }, bootstrap, application, directory } = job;
    let cache_mib = settings.cache_mib;
    let nodes = repository().join(format!("tests/bench/pipelines/{}.yaml", workload.name));
    let nodes =
        fs::read_to_string(nodes).expect("the workload's nodes").replace("APP", application);
    let plugin = serde_json::to_string(&plugin("bench")).expect("a UTF-8 path");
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

fn weir(job: &Job<'_>, settings: &Settings) -> Command {
    let mut command = Command::new(weir_binary());
    command.arg("run").arg(write_pipeline(job, settings));
    command.arg("--state-dir").arg(job.directory.join("state"));
    command.arg(format!("--workers={}", settings.threads));
    command.arg(format!("--listen=127.0.0.1:{}", free_port()));
    command
}

fn kafka_streams(job: &Job<'_>, settings: &Settings) -> Command {
    let mut command = weir_bench::peer_java(job.directory);
    // A compiler thread that exited would take the record of its CPU time with it.
    command.arg("-XX:-UseDynamicNumberOfCompilerThreads");
    command.args(["-Xms", "-Xmx"].map(|bound| format!("{bound}{}m", job.workload.heap_mib)));
    command.args(settings.jvm_options.split_whitespace());
    command.args([
        "weir.bench.Peer",
        job.workload.name,
        job.application,
        &settings.cache_mib.to_string(),
        &job.shape.partitions.to_string(),
    ]);
    command.args([
        format!("application.id={}", job.application),
        format!("bootstrap.servers={}", job.bootstrap),
        format!("state.dir={}", job.directory.join("state").display()),
        format!("num.stream.threads={}", settings.threads),
        format!("commit.interval.ms={}", job.shape.commit_ms),
        format!("producer.compression.type={COMPRESSION}"),
    ]);
    command
}

fn copy_loop(job: &Job<'_>) -> Command {
    let mut command = Command::new(weir_binary().with_file_name("weir-bench-copy"));
    command.args([job.bootstrap, job.application, COMPRESSION]);
    command.arg(job.shape.commit_ms.to_string()).args(job.inputs()).arg(job.output());
    command
}
