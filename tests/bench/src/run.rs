//! One run of one side: warm it up, measure a backlog and then a steady flow, and digest its output.

use std::time::Instant;

use weir_test_support::{Broker, unique_name};

use crate::digest::Digest;
use crate::feeder::Feeder;
use crate::job::{Job, Shape};
use crate::latency::{self, Latency};
use crate::progress::{Moment, Progress};
use crate::settings::Settings;
use crate::side::Side;
use crate::usage;
use crate::workload::Workload;

pub struct Run {
    pub rates: Rates,
    pub latency: Latency,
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

pub fn run(
    side: Side,
    workload: &Workload,
    shape: Shape,
    broker: &Broker,
    settings: &Settings,
) -> Run {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let application = unique_name(workload.name);
    let job = Job {
        workload,
        shape,
        bootstrap: broker.bootstrap(),
        application: &application,
        directory: directory.path(),
    };
    let output = job.output();
    job.create_topics(broker);
    let (mut feeder, mut progress) = (Feeder::new(broker, &job), Progress::new(broker, &job));

    feeder.write(shape.size.warm_up);
    let (launched, mut process) = (Instant::now(), side.start(&job, settings));
    let first_record_s = (progress.first_commit(&mut process) - launched).as_secs_f64();
    progress.drain(&mut process);

    let gate = feeder.write_behind_gate(shape.size.measured);
    let start = Moment::of(&process);
    gate.open();
    let rates = rates(shape.size.measured, start, progress.drain(&mut process));

    let latency =
        latency::measure(broker, &output, &mut feeder, settings.paced_s, settings.paced_rate);
    progress.drain(&mut process);
    let peak_rss_mb = usage::peak_rss_mb(process.id());
    process.terminate();

    let digest = Digest::of_topic(broker, &output, workload.compare);
    job.delete_topics(broker);
    Run { rates, latency, peak_rss_mb, first_record_s, digest }
}

fn rates(records: u64, start: Moment, end: Moment) -> Rates {
    let (cpu_s, jit_s) = (end.cpu.total_s - start.cpu.total_s, end.cpu.jit_s - start.cpu.jit_s);
    Rates {
        records_per_s: records as f64 / (end.at - start.at).as_secs_f64(),
        records_per_cpu_s: records as f64 / (cpu_s - jit_s),
        jit_share: jit_s / cpu_s,
        gc_share: (end.cpu.gc_s - start.cpu.gc_s) / cpu_s,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::usage::Cpu;

    #[test]
    fn rates_leave_out_the_warm_up_and_the_compiler() {
        let at = Instant::now();
        let start = Moment { at, cpu: Cpu { total_s: 11.0, jit_s: 6.0, gc_s: 3.0 } };
        let cpu = Cpu { total_s: 16.0, jit_s: 7.0, gc_s: 3.5 };
        let expected =
            Rates { records_per_s: 40.0, records_per_cpu_s: 20.0, jit_share: 0.2, gc_share: 0.1 };
        assert_eq!(rates(80, start, Moment { at: at + Duration::from_secs(2), cpu }), expected);
    }
}
