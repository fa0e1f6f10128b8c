//! One run of one side: start it, watch its commits, and digest what it wrote.

use std::thread;
use std::time::{Duration, Instant};

use weir_test_support::rdkafka::consumer::{BaseConsumer, Consumer};
use weir_test_support::rdkafka::{Message, Offset, TopicPartitionList};
use weir_test_support::{Broker, PATIENCE, Process, unique_name, unwind_if_interrupted};

use crate::digest::{Digest, Digester, OutputRecord};
use crate::settings::Settings;
use crate::side::{Job, Side};
use crate::usage::{self, Cpu};
use crate::workload::Workload;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);

pub struct Run {
    pub rates: Rates,
    pub peak_rss_mb: f64,
    pub first_record_s: f64,
    pub digest: Digest,
}

#[derive(Debug, PartialEq)]
pub struct Rates {
    pub records_per_s: f64,
    pub records_per_cpu_s: f64,
    /// Of the process's CPU time. `records_per_cpu_s` leaves this part out.
    pub jit_share: f64,
    pub gc_share: f64,
}

/// The moment at which a commit was seen.
struct Sample {
    records: u64,
    elapsed_s: f64,
    cpu: Cpu,
}

pub fn run(side: Side, workload: &Workload, broker: &Broker, settings: &Settings) -> Run {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let application = unique_name(workload.name);
    let output = format!("{application}-output");
    broker.create_topic(&output, settings.partitions);
    let job = Job {
        workload,
        bootstrap: broker.bootstrap(),
        application: &application,
        output: &output,
        directory: directory.path(),
    };
    let progress = Progress::new(broker, &application, workload);
    let (size, inputs) = (settings.size(workload), workload.inputs.len() as u64);

    let mut process = side.start(&job, settings);
    let samples = watch(&mut process, &progress, size.total() * inputs);
    let peak_rss_mb = usage::peak_rss_mb(process.id());
    process.terminate();

    let digest = digest(broker, &output, workload);
    for topic in broker.topics().keys().filter(|topic| is_topic_of(&application, topic)) {
        broker.delete_topic(topic);
    }
    let rates = rates(&samples, size.warm_up * inputs, (size.warm_up + size.measured) * inputs);
    let rates = rates.expect("two commits among the measured records: raise BENCH_RECORDS");
    Run { rates, peak_rss_mb, first_record_s: samples[0].elapsed_s, digest }
}

fn is_topic_of(application: &str, topic: &str) -> bool {
    topic.strip_prefix(application).is_some_and(|rest| rest.starts_with(['-', '.']))
}

/// Reads how many input records an application has committed.
struct Progress {
    consumer: BaseConsumer,
    partitions: TopicPartitionList,
}

impl Progress {
    fn new(broker: &Broker, application: &str, workload: &Workload) -> Self {
        let mut config = broker.client_config();
        // A `read_committed` client would back off whenever a transaction is being committed.
        config.set("group.id", application).set("isolation.level", "read_uncommitted");
        let mut partitions = TopicPartitionList::new();
        for topic in workload.inputs.iter().map(|input| workload.topic(input)) {
            for element in broker.partition_list(&topic).elements() {
                partitions.add_partition(&topic, element.partition());
            }
        }
        let progress = Self { consumer: config.create().expect("a consumer"), partitions };
        // Finds the coordinator before the clock starts.
        assert_eq!(progress.committed(), 0);
        progress
    }

    fn committed(&self) -> u64 {
        let offsets = self.consumer.committed_offsets(self.partitions.clone(), PATIENCE);
        let count = |offset| if let Offset::Offset(at) = offset { at.cast_unsigned() } else { 0 };
        offsets.expect("committed offsets").elements().iter().map(|it| count(it.offset())).sum()
    }
}

fn watch(process: &mut Process, progress: &Progress, total: u64) -> Vec<Sample> {
    let started = Instant::now();
    let mut samples = Vec::new();
    let (mut records, mut last_commit) = (0, started);
    while records < total {
        thread::sleep(SAMPLE_INTERVAL);
        unwind_if_interrupted();
        assert_eq!(process.exit_status(), None, "it ended after {records} records");
        assert!(last_commit.elapsed() < PATIENCE, "it stalled after {records} records");
        let committed = progress.committed();
        if committed > records {
            (records, last_commit) = (committed, Instant::now());
            let elapsed_s = started.elapsed().as_secs_f64();
            samples.push(Sample { records, elapsed_s, cpu: usage::cpu(process.id()) });
        }
    }
    samples
}

/// From the first commit to the last one between `start` and `end` records. At both, the process
/// has equally much work in flight beyond the commit, so that work cancels out.
fn rates(samples: &[Sample], start: u64, end: u64) -> Option<Rates> {
    let mut within = samples.iter().filter(|sample| (start..=end).contains(&sample.records));
    let (first, last) = (within.next()?, within.next_back()?);
    let records = (last.records - first.records) as f64;
    let (cpu_s, jit_s) = (last.cpu.total_s - first.cpu.total_s, last.cpu.jit_s - first.cpu.jit_s);
    (cpu_s > jit_s).then(|| Rates {
        records_per_s: records / (last.elapsed_s - first.elapsed_s),
        records_per_cpu_s: records / (cpu_s - jit_s),
        jit_share: jit_s / cpu_s,
        gc_share: (last.cpu.gc_s - first.cpu.gc_s) / cpu_s,
    })
}

fn digest(broker: &Broker, topic: &str, workload: &Workload) -> Digest {
    let mut digester = Digester::new(workload.compare);
    broker.reader(topic).catch_up(|message| {
        unwind_if_interrupted();
        digester.add(OutputRecord {
            partition: message.partition(),
            key: message.key(),
            value: message.payload(),
            timestamp: message.timestamp().to_millis(),
        });
    });
    digester.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_leave_out_the_warm_up_the_tail_and_the_compiler() {
        let samples = [
            (90, 9.0, 9.0, 5.0),
            (110, 10.0, 11.0, 6.0),
            (190, 12.0, 16.0, 7.0),
            (210, 99.0, 99.0, 7.0),
        ]
        .map(|(records, elapsed_s, total_s, jit_s)| Sample {
            records,
            elapsed_s,
            cpu: Cpu { total_s, jit_s, gc_s: jit_s / 2.0 },
        });
        let expected =
            Rates { records_per_s: 40.0, records_per_cpu_s: 20.0, jit_share: 0.2, gc_share: 0.1 };
        assert_eq!(rates(&samples, 100, 200), Some(expected));
        assert_eq!(rates(&samples, 100, 150), None);
    }
}
