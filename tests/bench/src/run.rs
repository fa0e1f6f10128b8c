//! One run of one side: warm it up, measure a backlog and then a steady flow, and digest its output.

use std::fmt;
use std::time::{Duration, Instant};

use weir_test_support::{Process, unique_name};

use crate::digest::Digest;
use crate::feeder::Feeder;
use crate::job::{Job, Shape};
use crate::latency::{self, Latency};
use crate::progress::{Moment, Progress};
use crate::side::Side;
use crate::trial::Bench;
use crate::tuning::Tuning;
use crate::usage;
use crate::windows::Accuracy;
use crate::workload::{Size, Timing, Workload};

pub struct Run {
    pub rates: Rates,
    latency: Option<Latency>,
    accuracy: Option<Accuracy>,
    pub peak_rss_mb: f64,
    pub first_record_s: f64,
    pub digest: Digest,
    /// What another run needs to do the same work.
    pub tuning: Tuning,
    /// The rehearsals are part of this warm-up.
    pub size: Size,
}

impl Run {
    pub fn latency(&self) -> Latency {
        self.latency.expect("a workload that is timed by its offsets")
    }

    pub fn accuracy(&self) -> Accuracy {
        self.accuracy.expect("a workload with an audit")
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rate, memory) = (self.rates.records_per_cpu_s, self.peak_rss_mb);
        write!(f, "{rate:.0} records per CPU second, {memory:.0} MB")?;
        if let Some(latency) = self.latency {
            write!(f, ", p99 {:.0} ms", latency.p99_ms)?;
        }
        let Rates { jit_share, gc_share, .. } = self.rates;
        if jit_share + gc_share > 0.0 {
            let warm_up = self.size.warm_up;
            write!(f, "; after {warm_up} records, JIT {jit_share:.2} and GC {gc_share:.2}")?;
        }
        Ok(())
    }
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
    tuning: Tuning,
    bench: &Bench<'_>,
) -> Run {
    let Bench { broker, settings } = *bench;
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

    let Size { warm_up, measured } = shape.size;
    feeder.write(match workload.timing {
        Timing::Output { head_start: records @ 1.. } => records,
        _ => warm_up,
    });
    let mut command = side.command(&job, tuning.heap_mib, settings);
    let (launched, mut process) = (Instant::now(), Process::spawn(&mut command));
    let first_record_s = (progress.first_commit(&mut process) - launched).as_secs_f64();
    let commit_interval = Duration::from_millis(side.commit_ms(&job, settings).into());
    let drain = |process: &mut Process| match workload.timing {
        Timing::Offsets => progress.drain(process),
        Timing::Output { .. } => progress.drain_to_output(process, commit_interval),
    };
    drain(&mut process);
    if feeder.written() < warm_up {
        feeder.write(warm_up - feeder.written());
        drain(&mut process);
    }

    let mut rehearsals = 0;
    let rates = loop {
        let gate = feeder.write_behind_gate(measured);
        let start = Moment::of(&process);
        gate.open();
        let rates = rates(measured, start, drain(&mut process));
        if tuning.is_measured(rehearsals, &rates) {
            break rates;
        }
        rehearsals += 1;
    };
    let size = Size { warm_up: feeder.written() - measured, measured };

    let latency = (workload.timing == Timing::Offsets).then(|| {
        let (seconds, rate) = (settings.paced_s, settings.paced_rate);
        let latency = latency::measure(broker, &output, &mut feeder, seconds, rate);
        drain(&mut process);
        latency
    });
    let peak_rss_mb = usage::peak_rss_mb(process.id());
    process.terminate();

    let digest = Digest::of_topic(broker, &output, workload.compare);
    let accuracy = workload.audit.map(|audit| audit(broker, &job, feeder.written()));
    job.delete_topics(broker);
    let tuning = Tuning { rehearsals: Some(rehearsals), ..tuning };
    Run { rates, latency, accuracy, peak_rss_mb, first_record_s, digest, tuning, size }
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
