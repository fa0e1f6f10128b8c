//! What earlier releases built and stored still works. Each directory here is one release's:
//!
//! ```text
//! pipeline.yaml   every operator and every kind of store
//! plugin.wasm     its functions, as that release's SDK built them
//! examples/       further pipelines, with their cases and plugins
//! stored.tar.gz   events.jsonl, and what the release left after two thirds of those events:
//!                   kafka/  Kafka's log of every topic: changelogs, control topics, and
//!                           repartition topics with records still to be read
//!                   state/  the state directory
//! ```
//!
//! Never change a release's files. `make compat-record` adds those of a new one.

mod record;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use weir_test_support::{Broker, Record, repository, weir_binary};

use crate::on_broker::{Job, ROUND_RECORDS, parse, send};

const APPLICATION: &str = "every-operator";
const ARCHIVE: &str = "stored.tar.gz";

fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(repository().join("tests/compat")).unwrap();
    let found: Vec<_> = entries.map(|it| it.unwrap().path()).filter(|it| it.is_dir()).collect();
    assert!(!found.is_empty());
    found
}

fn job(release: &Path) -> Job {
    Job { pipeline: release.join("pipeline.yaml"), plugin: release.join("plugin.wasm") }
}

/// Tombstones stay for a century, or the state would be discarded merely for its age.
fn start_broker(stored: &Path) -> Broker {
    let directory = stored.join("kafka").display().to_string();
    Broker::start(&["--dir", &directory, "--set", "log.cleaner.delete.retention.ms=3153600000000"])
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn old_pipelines_and_components_pass_their_cases() {
    for release in releases() {
        succeed(Command::new(weir_binary()).arg("test").arg(release.join("examples")));
    }
}

#[test]
fn old_state_and_topics_carry_on_and_newer_ones_are_refused() {
    for release in releases() {
        let (job, stored) = (job(&release), TempDir::new().unwrap());
        succeed(Command::new("tar").arg("-xzf").arg(release.join(ARCHIVE)).current_dir(&stored));
        let input = parse(&fs::read(stored.path().join("events.jsonl")).unwrap());
        let (broker, state) = (start_broker(stored.path()), stored.path().join("state"));
        let launch = job.launch(&broker, &state).arg("--no-deploy");
        let mut watcher = job.watch(&broker, &input);
        let weir = |name| {
            let mut command = job.command(name);
            command.env("KAFKA_BOOTSTRAP", broker.bootstrap());
            command
        };

        // From the old state directory, which must be used as it is.
        let (recorded, halfway) = (2 * ROUND_RECORDS, 5 * ROUND_RECORDS / 2);
        send(&broker, &input[recorded..halfway]);
        let mut instance = launch.start();
        watcher.wait_for(&input[..halfway]);
        let history: Value =
            serde_json::from_str(&succeed(weir("deployments").arg("--json"))).unwrap();
        assert_eq!(history["current"], 2);
        succeed(&mut weir("rollback"));
        assert!(instance.terminate().success());
        let log = instance.log();
        let restores = log.lines().filter(|line| line.contains(" restored "));
        let (kept, replayed): (Vec<_>, Vec<_>) =
            restores.partition(|it| it.contains(" records=0 "));
        assert!(!log.contains("discarding") && kept.len() > 50, "{log}");
        assert!(replayed.iter().all(|line| line.contains("store=reduced ")), "{replayed:#?}");

        // From the old changelogs alone.
        fs::remove_dir_all(&state).unwrap();
        send(&broker, &input[halfway..]);
        let mut instance = launch.start();
        watcher.wait_for(&input);
        assert!(instance.terminate().success());

        refuses_newer_formats(&job, &broker, &state);
    }
}

fn refuses_newer_formats(job: &Job, broker: &Broker, state: &Path) {
    let refusal = || {
        let mut instance = job.launch(broker, state).arg("--no-deploy").start();
        assert!(!instance.wait_exit().success());
        assert!(instance.log().contains("newer weir"), "{}", instance.log());
    };
    let listing = || succeed(Command::new("ls").args(["-lR", "--full-time"]).arg(state));
    let format_file = state.join(APPLICATION).join("format");
    let format = fs::read(&format_file).unwrap();
    fs::write(&format_file, "weir state 9999\n").unwrap();
    let before = listing();
    refusal();
    assert_eq!(listing(), before);
    fs::write(&format_file, format).unwrap();

    let (topic, producer) = (format!("{APPLICATION}.tasks"), broker.producer());
    let newer = Record::new("task", "{}").header("weir.format", "9999").on_partition(0);
    producer.send(&topic, &newer);
    producer.flush();
    let end = broker.watermarks(&topic)[0].end;
    refusal();
    assert_eq!(broker.watermarks(&topic)[0].end, end);
}
