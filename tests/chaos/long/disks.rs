//! State directories that are damaged, full or shared.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use weir_test_support::repository;

use crate::rig::Cluster;
use crate::workloads::LEDGER;

/// The largest file in a task's directory whose name has this part.
fn file(task: &Path, part: &str) -> PathBuf {
    let files = fs::read_dir(task).unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|path| path.file_name().unwrap().to_str().unwrap().contains(part));
    let largest = files.max_by_key(|path| path.metadata().unwrap().len());
    largest.unwrap_or_else(|| panic!("{} has no {part}", task.display()))
}

fn edit(path: &Path, change: fn(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    assert!(!bytes.is_empty(), "{} holds nothing to damage", path.display());
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[test]
fn each_task_of_a_state_directory_is_corrupt_in_its_own_way() {
    let mut cluster = Cluster::under_load(LEDGER);
    cluster.stop(1);
    cluster.stop(2);
    // A stop writes the buffers to table files, and the kill then loses later writes.
    cluster.catch_up();
    cluster.stop(0);
    cluster.start(0);
    for _ in 0..3 {
        cluster.await_commits();
        cluster.catch_up();
    }
    cluster.kill(0);

    let damages: [fn(&Path); 6] = [
        |task| edit(&file(task, ".sst"), |bytes| bytes[8] ^= 1),
        |task| fs::remove_file(file(task, ".sst")).unwrap(),
        |task| edit(&file(task, "MANIFEST"), |bytes| bytes.truncate(bytes.len() - 5)),
        |task| edit(&file(task, "MANIFEST"), |bytes| bytes[20] ^= 1),
        |task| fs::remove_file(file(task, "CURRENT")).unwrap(),
        |task| edit(&file(task, "CURRENT"), |bytes| bytes.fill(0)),
    ];
    for (task, damage) in damages.iter().enumerate() {
        damage(&cluster.state_dir(0).join(&cluster.name).join(format!("task-{task}")));
    }
    cluster.start(0);
    cluster.compare();
    let log = cluster.instance(0).log();
    for task in [0, 1, 5] {
        let is_about_it = |line: &&str| line.contains(&format!("task={task}"));
        assert!(log.lines().filter(is_about_it).any(|line| line.contains("discarding")), "{log}");
    }
    cluster.resume_load();
    cluster.start_all();
    cluster.finish();
}

#[test]
fn a_full_disk_stops_its_instance_and_the_others_take_over() {
    let mut cluster = Cluster::new(LEDGER);
    let (shim, switch) = (cluster.path("full_disk.so"), cluster.path("full"));
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-Wall", "-Werror", "-o"]).arg(&shim);
    compiler.arg(repository().join("tests/chaos/long/full_disk.c"));
    assert!(compiler.status().unwrap().success());
    fs::create_dir(cluster.state_dir(0)).unwrap();
    let launch = (cluster.launch(0).env("LD_PRELOAD", shim))
        .env("FULL_DISK", cluster.state_dir(0).canonicalize().unwrap())
        .env("FULL_DISK_SWITCH", &switch);
    cluster.resume_load();
    cluster.start_with(0, &launch);
    cluster.start_all();
    let auditor = cluster.audit();

    fs::write(&switch, "").unwrap();
    for is_full_from_the_start in [false, true] {
        if is_full_from_the_start {
            cluster.start_with(0, &launch);
        }
        let log = cluster.await_exit(0, 1);
        assert!(log.trim_end().lines().last().unwrap().contains("No space left"), "{log}");
        cluster.catch_up();
    }
    fs::remove_file(&switch).unwrap();
    cluster.start_with(0, &launch);
    cluster.await_commits();
    auditor.finish();
    cluster.finish();
}

#[test]
fn a_second_instance_on_one_state_directory_is_refused() {
    let mut cluster = Cluster::under_load(LEDGER);
    let mut intruder = cluster.launch(0).start();
    assert_eq!(intruder.wait_exit().code(), Some(2));
    assert!(intruder.log().contains("is in use by another instance"));
    cluster.await_commits();
    assert!(!cluster.instance(0).log().contains("discarding"));
    cluster.finish();
}
