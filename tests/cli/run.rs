//! `weir run --input`

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::thread;

use serde_json::json;
use weir_test_support::{PATIENCE, wait_for};

use crate::project::{COPY, Project};

const WINDOWED: &str = "nodes:
  clicks: { stream: clicks }
  counts: { from: clicks, count: {}, window: { tumbling: 10s, grace: 0s }, emit: final, to: counts }";

fn reading_stdin(project: &Project) -> Child {
    let mut command = project.command(&["run", "pipeline.yaml", "--input", "-"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn results_appear_as_lines_arrive() {
    let project = Project::new(COPY);
    let mut child = reading_stdin(&project);
    let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || BufReader::new(stdout).lines().try_for_each(|line| sender.send(line)));
    for value in 1..=3 {
        writeln!(stdin, r#"{{"value":{value}}}"#).unwrap();
        assert_eq!(
            lines.recv_timeout(PATIENCE).unwrap().unwrap(),
            format!(r#"{{"topic":"out","key":null,"value":{value},"timestamp":0}}"#)
        );
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let project = Project::new(COPY);
    let mut child = reading_stdin(&project);
    drop(child.stdout.take());
    let mut stdin = child.stdin.take().unwrap();
    // Another test's child may hold the pipe open for a moment, between its fork and its exec.
    let status = wait_for("weir to exit", || {
        let _ = stdin.write_all(b"{\"value\":1}\n");
        child.try_wait().unwrap()
    });
    assert!(status.success());
    assert_eq!(child.wait_with_output().unwrap().stderr, b"");
}

#[test]
fn drain_closes_the_open_windows_and_the_summary_counts_drops() {
    let events = r#"{"key":"a","value":1,"timestamp":1000,"headers":{"h":"x"}}
        {"key":"a","value":1,"timestamp":10000}
        {"key":"a","value":1,"timestamp":9999}
        {"value":1}
        {"value":1}"#;
    let project = Project::new(WINDOWED);
    let result = project.run(events, &[]).exited(0).logged(&[
        "read 5 records, wrote 1 record\n",
        "`counts` dropped 1 record: late",
        "`counts` dropped 2 records: null key",
        "--drain",
    ]);
    assert_eq!(result.column("window"), json!([{"start": 0, "end": 10000}]));
    assert!(!result.stdout.contains("weir.window"), "{}", result.stdout);

    let result = project.run(events, &["--drain"]).exited(0);
    assert_eq!(result.column("window")[1], json!({"start": 10000, "end": 20000}));
    assert_eq!(result.column("value"), json!([1, 1]));
}

#[test]
fn each_partition_has_its_own_stream_time() {
    // With murmur2, `a` is on partition 4 of 12 and `k1` on 5.
    let events = r#"{"key":"a","value":1,"timestamp":20000}
        {"key":"k1","value":1,"timestamp":1000}"#;
    let project = Project::new(WINDOWED);
    assert_eq!(project.run(events, &["--drain"]).exited(0).column("key"), json!(["a"]));
    let sharded = project.run(events, &["--drain", "--partitions", "12"]).exited(0);
    let mut keys = sharded.column("key").as_array().unwrap().clone();
    keys.sort_by_key(ToString::to_string);
    assert_eq!(keys, ["a", "k1"]);
}

#[test]
fn results_keep_the_order_of_the_file_across_batches_and_partitions() {
    let project = Project::new(
        "nodes:
           numbers: { stream: in }
           counts: { from: numbers, count: {}, group_by: { field: parity }, to: out }",
    );
    let event = |n| format!("{{\"key\":\"{n}\",\"value\":{{\"parity\":{}}}}}\n", n % 2);
    let events: String = (0..10_000).map(event).collect();
    let counts: Vec<_> = (0..10_000).map(|n| n / 2 + 1).collect();
    let result = project.run(events, &["--partitions", "3"]).exited(0);
    assert!(result.column("value") == json!(counts));
}

#[test]
fn a_failure_names_its_line_after_all_before_it_is_printed() {
    let project = Project::with_probe(
        "nodes:
           source: { stream: in }
           regrouped: { from: source, repartition: {} }
           risky: { from: regrouped, map_values: probe.misbehave, to: out }",
    );
    let good = |n| format!("{{\"key\":\"{n}\",\"value\":{{}},\"timestamp\":{n}}}\n");
    let mut events: String = (0..5000).map(good).collect();
    events += "\n{\"key\":\"bad\",\"value\":{\"do\":\"panic\"}}\n";
    events.extend((5000..5010).map(good));
    for partitions in ["1", "4"] {
        let result = project.run(&events, &["--partitions", partitions]).exited(1);
        let result = result.logged(&["events.jsonl:5002: ", "risky", "probe.misbehave"]);
        assert!(result.column("timestamp") == json!(Vec::from_iter(0..5000)), "{partitions}");
    }
}

#[test]
fn a_dead_letter_shows_the_record_that_failed() {
    let project = Project::new(
        "on_error: { dead_letter: dead }\nnodes:
           source: { stream: in, key_format: int }
           keyed: { from: source, key_by: { field: id }, to: out }",
    );
    let events = r#"{"key":1,"value":{"name":"x"}}
        {"key":2,"value_text":"{cut"}
        {"key":3,"value":{"id":"c"}}"#;
    let result = project.run(events, &[]).exited(0);
    assert_eq!(result.column("topic"), json!(["dead", "dead", "out"]));
    assert_eq!(result.column("key"), json!([1, 2, "c"]));
    assert_eq!(result.column("value")[0], json!({"name": "x"}));
    assert_eq!(result.column("value_text")[1], "{cut");
    assert_eq!(result.column("headers")[0]["weir.error.node"], "keyed");
}

#[test]
fn options_for_kafka_and_for_files_do_not_mix() {
    let project = Project::new(COPY);
    project
        .run("", &["--state-dir", "s"])
        .exited(2)
        .logged(&["--state-dir", "cannot be used with"]);
    project.weir(&["run", "pipeline.yaml", "--drain"]).exited(2).logged(&["--input"]);
}

#[test]
fn more_workers_give_the_same_output_and_stop_at_the_same_record() {
    let project = Project::with_probe(
        "nodes:
  events: { stream: in }
  checked: { from: events, map_values: probe.misbehave, to: checked }
  counts: { from: checked, count: {}, group_by: { field: group }, to: counts }",
    );
    let event = |index: usize| {
        let value = json!({ "group": index % 17, "do": (index == 5000).then_some("error") });
        format!("{}\n", json!({ "key": index.to_string(), "value": value }))
    };
    let events: String = (0..6000).map(event).collect();
    let [one, three] = ["--workers=1", "--workers=3"].map(|workers| {
        project.run(&events, &["--partitions=4", workers]).exited(1).logged(&["events.jsonl:5001"])
    });
    assert_eq!(one.lines().len(), 10_000);
    assert!(one.stdout == three.stdout, "the outputs differ");
}
