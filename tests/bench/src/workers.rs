//! Two workers against one, over a file, so that no broker competes for the cores.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use weir_test_support::weir_binary;

use crate::events;
use crate::job::Job;
use crate::spread::median;
use crate::targets::{Bound, Target};
use crate::trial::Bench;
use crate::workload::HOPPING;

pub fn check(bench: &Bench<'_>) -> Result<Vec<Target>, String> {
    let temporary = tempfile::tempdir().expect("a temporary directory");
    let (workload, directory) = (&HOPPING, temporary.path());
    let shape = bench.settings.shape(workload);
    let job = Job { workload, shape, bootstrap: "unused", application: "files", directory };
    let (events, results) = (directory.join("events.jsonl"), directory.join("results.jsonl"));
    write_events(&job, &events);
    let pipeline = job.write_pipeline(bench.settings.cache_mib);

    let run = |workers: u32, output: Stdio| {
        let mut command = Command::new(weir_binary());
        command.arg("run").arg(&pipeline).arg("--input").arg(&events).env("WEIR_LOG", "warn");
        command
            .args([format!("--partitions={}", shape.partitions), format!("--workers={workers}")]);
        let started = Instant::now();
        assert!(command.stdout(output).status().expect("weir to start").success());
        started.elapsed().as_secs_f64()
    };
    let [one, two] = [1, 2].map(|workers| {
        run(workers, File::create(&results).expect("a writable directory").into());
        digest(&results)
    });
    if one != two {
        return Err("one worker and two gave different results".into());
    }
    let turn = |_| [1, 2].map(|workers| run(workers, Stdio::null()));
    let seconds: Vec<_> = (0..bench.settings.repeats).map(turn).collect();
    let gain = median(&seconds, |[one, _]| *one) / median(&seconds, |[_, two]| *two);
    Ok(vec![Target::new(
        "`hopping` over a file, two workers' speed over one's",
        gain,
        Bound::AtLeast(1.7),
    )])
}

fn write_events(job: &Job<'_>, path: &Path) {
    let mut file = BufWriter::new(File::create(path).expect("a writable directory"));
    let mut random = SmallRng::seed_from_u64(events::SEED);
    for index in 0..job.shape.size.warm_up + job.shape.size.measured {
        let (_, record) = (job.workload.generate)(index, &mut random);
        let (key, value, timestamp) = (record.key_text(), record.json(), events::timestamp(index));
        writeln!(file, r#"{{"key":"{key}","value":{value},"timestamp":{timestamp}}}"#)
            .expect("room for the events");
    }
    file.flush().expect("room for the events");
}

fn digest(path: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    for line in BufReader::new(File::open(path).expect("the results")).split(b'\n') {
        hasher.write(&line.expect("readable results"));
    }
    hasher.finish()
}
