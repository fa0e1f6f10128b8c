//! Every operator ends the same on a real broker, through kills and restores, as over files.

use std::fs;

use tempfile::TempDir;
use weir_test_support::Broker;

use crate::on_broker::{Job, ROUND_RECORDS, input, send};

#[test]
fn every_operator_survives_kills_and_restores() {
    let (job, input, broker) = (Job::every_operator(), input(), Broker::start(&[]));
    job.create_topics(&broker, &input);
    let mut watcher = job.watch(&broker, &input);
    let directory = TempDir::new().expect("a directory");
    let state = directory.path().join("state");
    let launch = job.launch(&broker, &state);

    // Input is written while weir is down, so that a task finds all its partitions filled.
    let mut sent = 0;
    for round in input.chunks(ROUND_RECORDS) {
        send(&broker, round);
        sent += round.len();
        let mut instance = launch.start();
        instance.wait_ready();
        instance.kill();
        fs::remove_dir_all(&state).expect("there is state");

        let mut instance = launch.start();
        watcher.wait_for(&input[..sent]);
        instance.kill();
        fs::remove_dir_all(&state).expect("there is state");
    }
}
