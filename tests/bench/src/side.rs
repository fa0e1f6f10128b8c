//! Starts weir, Kafka Streams or a bare copy loop on a workload.

use std::process::Command;

use weir_test_support::{Process, weir_binary};

use crate::job::{COMPRESSION, Job};
use crate::settings::Settings;
use crate::workload::Workload;

#[derive(Clone, Copy)]
pub enum Side {
    Weir,
    /// weir, on another of the files in `pipelines` that does the workload's job.
    WeirOn(&'static str),
    KafkaStreams,
    CopyLoop,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Weir => "weir",
            Self::WeirOn(pipeline) => pipeline,
            Self::KafkaStreams => "Kafka Streams",
            Self::CopyLoop => "the copy loop",
        }
    }

    pub fn start(self, job: &Job<'_>, settings: &Settings) -> Process {
        Process::spawn(&mut match self {
            Self::Weir => job.weir(&weir_binary(), settings.cache_mib, settings.threads),
            Self::WeirOn(name) => {
                let job = Job { workload: &Workload { name, ..*job.workload }, ..*job };
                return Self::Weir.start(&job, settings);
            }
            Self::KafkaStreams => kafka_streams(job, settings),
            Self::CopyLoop => copy_loop(job),
        })
    }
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
