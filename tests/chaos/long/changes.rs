//! Kills at each step of a rebuild, an import and a replay.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use weir_test_support::{Process, weir_binary};

use crate::rig::Api::{EndTxn, Produce};
use crate::rig::Point::{After, Before};
use crate::rig::Shape::{Bag, Log, Table};
use crate::rig::{Caught, Cluster, EVERYONE, Link, Point, Workload};
use crate::workloads::{LEDGER, entry};

fn succeeds(mut command: Process) {
    assert!(command.wait_exit().success(), "{}", command.log());
}

/// A cluster under load whose records are not compressed, so that traps can see their text.
fn readable(workload: Workload) -> Cluster<'static> {
    let mut cluster = Cluster::new(workload);
    fs::rename(variant(&cluster, "kafka:\n", "kafka:\n  compression.type: none\n"), cluster.file())
        .unwrap();
    cluster.resume_load();
    cluster.start_all();
    cluster
}

/// Catches the first such request of any instance, and returns it with that instance.
fn catch_first(
    cluster: &mut Cluster,
    (point, naming): (Point, &str),
    start: impl FnOnce(&Cluster) -> Process,
) -> (usize, Caught, Process) {
    let traps = EVERYONE.map(|it| cluster.links[it].trap(point, naming));
    let command = start(cluster);
    let (victim, caught) = cluster
        .wait_for(naming, |_| (0..).zip(&traps).find_map(|(it, trap)| Some((it, trap.poll()?))));
    (victim, caught, command)
}

/// Writes the cluster's file with one change.
fn variant(cluster: &Cluster, from: &str, to: &str) -> PathBuf {
    let (path, own) = (cluster.path("variant.yaml"), fs::read_to_string(cluster.file()).unwrap());
    assert!(own.contains(from));
    fs::write(&path, own.replace(from, to)).unwrap();
    path
}

/// `totals` is rebuilt, and the others must not notice.
const TOTALS: Workload = Workload {
    body: "
nodes:
  entries: { stream: @entries }
  counts:  { from: entries, count: {}, emit: every, to: @counts }
  kept:    { from: entries, filter: { expr: value.n >= 0 } }
  totals:  { from: kept, group_by: { field: account }, aggregate: ledger.total, to: @totals }
  windows: { from: entries, count: {}, window: { tumbling: 1s, grace: 0s }, emit: final, to: @windows }",
    inputs: &["entries"],
    outputs: &[("counts", Log), ("totals", Table), ("windows", Log)],
    stores: &["counts", "totals"],
    event: entry,
};

/// Starts to rebuild `totals` and `windows`. Each round has other totals, until the file's own.
fn start_rebuild(cluster: &Cluster, bootstrap: &str, least: usize) -> Process {
    let file = variant(cluster, "value.n >= 0", &format!("value.n >= {least}"));
    cluster.command(bootstrap, &file, &["deploy", "--rebuild", "totals", "--rebuild", "windows"])
}

/// What instances write in the course of a rebuild, and whether it is active by then. `NEXT` stands for
/// the deployment's number.
const REBUILD: [(Point, &str, bool); 8] = [
    (After(Produce), r#""type":"building""#, false),
    (After(Produce), "._NEXTr", false),
    (After(Produce), r#""percent":100"#, false),
    (Before(Produce), r#""quiet":"#, false),
    (After(Produce), ".errands", false),
    (Before(Produce), r#""type":"rebuilt""#, false),
    (After(Produce), r#""type":"rebuilt""#, true),
    (After(Produce), r#""deployment":{"number":NEXT,"#, true),
];

#[test]
fn an_instance_is_killed_at_each_step_of_a_rebuild() {
    let mut cluster = readable(TOTALS);
    for (round, (point, naming, is_active)) in REBUILD.into_iter().enumerate() {
        let next = current(&cluster) + 1;
        let naming = &naming.replace("NEXT", &next.to_string());
        let start = |it: &Cluster| start_rebuild(it, it.broker.bootstrap(), 20 * (round + 1));
        let (victim, caught, mut command) = catch_first(&mut cluster, (point, naming), start);
        cluster.kill(victim);
        drop(caught);
        command.wait_exit();
        assert!(!is_active || current(&cluster) == next, "{naming}: {}", command.log());
        cluster.start_all();
    }
    succeeds(start_rebuild(&cluster, cluster.broker.bootstrap(), 0));
    cluster.finish();
}

fn current(cluster: &Cluster) -> u64 {
    let mut listing =
        cluster.command(cluster.broker.bootstrap(), &cluster.file(), &["deployments", "--json"]);
    listing.wait_exit();
    serde_json::from_str::<serde_json::Value>(&listing.output()).unwrap()["current"]
        .as_u64()
        .unwrap()
}

#[test]
fn the_command_is_killed_at_each_step_of_a_rebuild() {
    let mut cluster = readable(TOTALS);
    let steps = [r#""type":"building""#, r#""percent":100"#, r#""quiet":"#, r#""type":"rebuilt""#];
    for (round, naming) in steps.into_iter().enumerate().rev() {
        let next = current(&cluster) + 1;
        let start = |it: &Cluster| start_rebuild(it, it.broker.bootstrap(), 20 * round);
        let (_, caught, mut command) = catch_first(&mut cluster, (Before(Produce), naming), start);
        command.kill();
        caught.pass();
        cluster.wait_for("the instances to finish it", |it| (current(it) == next).then_some(()));
    }
    cluster.finish();
}

fn state(cluster: &Cluster, bootstrap: &str, words: [&str; 2]) -> Process {
    let mut weir = Command::new(weir_binary());
    weir.args(["state", words[0]]).arg(cluster.file()).arg(words[1]).arg(cluster.path("export"));
    Process::spawn(weir.env("KAFKA_BOOTSTRAP", bootstrap))
}

#[test]
fn an_import_is_killed_at_each_step_and_so_is_the_first_instance() {
    let mut cluster = readable(LEDGER);
    cluster.catch_up();
    cluster.stop_all();
    let bootstrap = cluster.broker.bootstrap();
    succeeds(state(&cluster, bootstrap, ["export", "--output"]));
    succeeds(cluster.command(bootstrap, &cluster.file(), &["reset", "--yes"]));
    let link = Link::to(bootstrap);
    let steps = [
        (After(Produce), r#""type":"importing""#, 0),
        (After(Produce), ".changelog", 0),
        (After(EndTxn), "", 0),
        (After(Produce), ".tasks", 0),
        (Before(EndTxn), "", 1),
        (After(EndTxn), "", 1),
        (Before(Produce), r#""type":"proposed""#, 0),
    ];
    for (point, naming, spared) in steps {
        let trap = link.trap_later(point, naming, spared);
        let mut import = state(&cluster, &link.address(), ["import", "--input"]);
        let caught = trap.wait();
        import.kill();
        drop(caught);
        cluster.start(0);
        let log = cluster.await_exit(0, 1);
        assert!(log.contains("an import is under way or was cut short"), "{naming}: {log}");
    }
    succeeds(state(&cluster, bootstrap, ["import", "--input"]));
    for point in [Before(EndTxn), After(EndTxn)] {
        let trap = cluster.links[0].trap(point, "");
        cluster.start(0);
        let caught = trap.wait();
        cluster.kill(0);
        drop(caught);
    }
    cluster.start_all();
    cluster.finish();
}

/// No entry fails, unless `% 3 < 0` is changed.
const CHECKED: Workload = Workload {
    body: "
on_error: { dead_letter: @letters }
nodes:
  entries: { stream: @entries }
  counts:  { from: entries, count: {}, emit: every, to: @counts }
  checked: { from: entries, select: { n: 'value.n % 3 < 0 ? value.missing : value.n', account: value.account }, to: @checked }
  totals:  { from: checked, group_by: { field: account }, aggregate: ledger.total, to: @totals }",
    inputs: &["entries", "letters"],
    outputs: &[("counts", Log), ("checked", Bag), ("totals", Table)],
    stores: &["counts", "totals"],
    event: entry,
};

#[test]
fn an_instance_and_the_command_are_killed_at_each_step_of_a_replay() {
    let mut cluster = readable(CHECKED);
    // The letters are no input, so nothing must wait for them to be read.
    cluster.workload.inputs = &["entries"];
    let bootstrap = cluster.broker.bootstrap();
    let file = cluster.file();
    let make_letters = |cluster: &mut Cluster| {
        let before = cluster.broker.read_committed(&cluster.topic("letters")).len();
        succeeds(cluster.command(bootstrap, &variant(cluster, "% 3 < 0", "% 3 < 1"), &["deploy"]));
        cluster.broker.wait_for_records(&cluster.topic("letters"), before + 100);
        succeeds(cluster.command(bootstrap, &file, &["deploy"]));
    };
    let link = Link::to(bootstrap);
    let intervened = r#""type":"intervened""#;
    let mut late_writes = Vec::new();
    for (point, naming) in
        [(After(Produce), ".errands"), (Before(Produce), intervened), (After(Produce), intervened)]
    {
        make_letters(&mut cluster);
        let trap = link.trap(point, naming);
        let mut replay = cluster.command(&link.address(), &file, &["replay"]);
        let caught = trap.wait();
        replay.kill();
        late_writes.push(caught.cut());
    }
    late_writes.into_iter().for_each(|write| _ = write.arrive());
    for point in [Before(EndTxn), After(EndTxn)] {
        make_letters(&mut cluster);
        // With no input, the next commit is one with letters.
        cluster.pause_load();
        cluster.catch_up();
        let start = |it: &Cluster| it.command(bootstrap, &file, &["replay"]);
        let (victim, caught, replay) = catch_first(&mut cluster, (point, ""), start);
        cluster.kill(victim);
        cluster.resume_load();
        drop(caught);
        succeeds(replay);
        cluster.start_all();
    }
    cluster.finish();
}
