//! The commands that run weir, one of its peers or a bare copy loop on a workload.

use std::process::Command;

use weir_test_support::{cache, repository, weir_binary};

use crate::job::{COMPRESSION, Job};
use crate::settings::Settings;
use crate::workload::Workload;

#[derive(Clone, Copy)]
pub enum Side {
    Weir,
    /// weir, on another of the files in `pipelines` that does the workload's job.
    WeirOn(&'static str),
    WeirWithPython,
    WeirWithGo,
    KafkaStreams,
    FlinkOnRocksDb,
    FlinkOnHeap,
    QuixStreams,
    CopyLoop,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Weir => "weir",
            Self::WeirOn(pipeline) => pipeline,
            Self::WeirWithPython => "weir with Python",
            Self::WeirWithGo => "weir with Go",
            Self::KafkaStreams => "Kafka Streams",
            Self::FlinkOnRocksDb => "Flink with RocksDB state",
            Self::FlinkOnHeap => "Flink with heap state",
            Self::QuixStreams => "Quix Streams",
            Self::CopyLoop => "the copy loop",
        }
    }

    pub fn is_jvm(self) -> bool {
        matches!(self, Self::KafkaStreams | Self::FlinkOnRocksDb | Self::FlinkOnHeap)
    }

    pub fn commit_ms(self, job: &Job<'_>, settings: &Settings) -> u32 {
        match self {
            Self::FlinkOnRocksDb | Self::FlinkOnHeap | Self::QuixStreams => settings.checkpoint_ms,
            _ => job.shape.commit_ms,
        }
    }

    pub fn command(self, job: &Job<'_>, heap_mib: u32, settings: &Settings) -> Command {
        let weir = |workload: Workload| {
            let job = Job { workload: &workload, ..*job };
            compile_plugin(&job, settings);
            job.weir(&weir_binary(), settings.cache_mib, settings.threads)
        };
        let java = |module| java(module, job, heap_mib, settings);
        match self {
            Self::Weir => weir(*job.workload),
            Self::WeirOn(name) => weir(Workload { name, ..*job.workload }),
            Self::WeirWithPython => weir(Workload { plugin: "bench-python", ..*job.workload }),
            Self::WeirWithGo => weir(Workload { plugin: "bench-go", ..*job.workload }),
            Self::KafkaStreams => kafka_streams(java("peer"), job, settings),
            Self::FlinkOnRocksDb => flink(java("flink"), "rocksdb", job, settings),
            Self::FlinkOnHeap => flink(java("flink"), "hashmap", job, settings),
            Self::QuixStreams => quix_streams(job, settings),
            Self::CopyLoop => copy_loop(job),
        }
    }
}

/// Leaves its native code in weir's cache, so that a first run is like any other.
fn compile_plugin(job: &Job<'_>, settings: &Settings) {
    let mut check = Command::new(weir_binary());
    let checked = check.arg("check").arg(job.write_pipeline(settings.cache_mib)).output();
    let checked = checked.expect("weir to start");
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
}

fn java(module: &str, job: &Job<'_>, heap_mib: u32, settings: &Settings) -> Command {
    let mut command = weir_bench::module_java(module, job.directory);
    // A compiler thread that exited would take the record of its CPU time with it.
    command.arg("-XX:-UseDynamicNumberOfCompilerThreads");
    command.args(["-Xms", "-Xmx"].map(|bound| format!("{bound}{heap_mib}m")));
    command.args(settings.jvm_options.split_whitespace());
    command
}

fn kafka_streams(mut command: Command, job: &Job<'_>, settings: &Settings) -> Command {
    // It would spend its time on a warning for each record that it drops as late.
    command.arg("-Dorg.slf4j.simpleLogger.log.org.apache.kafka.streams.kstream.internals=error");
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

fn flink(mut command: Command, state: &str, job: &Job<'_>, settings: &Settings) -> Command {
    // It would log at each checkpoint, even warnings.
    command.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=error");
    command.args(["weir.bench.FlinkPeer", job.workload.name, job.application]);
    command.args([job.bootstrap, COMPRESSION]);
    command.args([
        format!("state.backend.type={state}"),
        format!("parallelism.default={}", settings.threads),
        format!("taskmanager.memory.managed.size={}m", settings.cache_mib),
        format!("execution.checkpointing.interval={}ms", settings.checkpoint_ms),
        format!("execution.checkpointing.dir=file://{}", job.directory.join("state").display()),
    ]);
    command
}

fn quix_streams(job: &Job<'_>, settings: &Settings) -> Command {
    let mut command = Command::new(cache().join("quix/bin/python"));
    command.arg(repository().join("tests/bench/quix/peer.py")).arg(job.workload.name);
    command.args([
        format!("--application={}", job.application),
        format!("--bootstrap={}", job.bootstrap),
        format!("--compression={COMPRESSION}"),
        format!("--state-dir={}", job.directory.join("state").display()),
        format!("--commit-ms={}", settings.checkpoint_ms),
        format!("--cache-mib={}", settings.cache_mib),
    ]);
    command
}

fn copy_loop(job: &Job<'_>) -> Command {
    let mut command = Command::new(weir_binary().with_file_name("weir-bench-copy"));
    command.args([job.bootstrap, job.application, COMPRESSION]);
    command.arg(job.shape.commit_ms.to_string()).args(job.inputs()).arg(job.output());
    command
}
