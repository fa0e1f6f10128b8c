//! Topic patterns in runs over files, and in test cases.

use std::fs::File;

use serde_json::{Value, json};

use crate::project::Project;

const COUNTS: &str = "nodes:
  orders: { stream: { pattern: 'orders-.*' } }
  counts: { from: orders, count: {}, group_by: { expr: topic }, emit: every, to: orders-counted }";

fn events(topics: &[&str]) -> String {
    topics.iter().map(|topic| format!("{}\n", json!({ "topic": topic, "value": 1 }))).collect()
}

#[test]
fn a_run_reads_every_topic_that_matches() {
    let project = Project::new(COUNTS);
    project.weir(&["check", "pipeline.yaml"]).exited(0).printed(&["topics that match orders-.*"]);
    project.write("bare.jsonl", "1\n");
    let events = events(&["orders-us", "orders-eu", "orders-us"]);
    let options = ["--input", "orders-asia=bare.jsonl", "--partitions", "3"];
    let run = project.run(events, &options).exited(0);
    assert_eq!(run.column("key"), json!(["orders-us", "orders-eu", "orders-us", "orders-asia"]));
    assert_eq!(run.column("value"), json!([1, 1, 2, 1]));

    let mut piped = project.command(&["run", "pipeline.yaml", "--input", "-"]);
    piped.stdin(File::open(project.path().join("events.jsonl")).unwrap());
    let output = String::from_utf8(piped.output().unwrap().stdout).unwrap();
    let value = |line| serde_json::from_str::<Value>(line).unwrap()["value"].take();
    assert_eq!(Vec::from_iter(output.lines().map(value)), [1, 1, 2]);
}

#[test]
fn an_event_needs_a_topic_that_the_pattern_reads() {
    let project = Project::new(COUNTS);
    for topic in ["my-orders-us", "orders-counted"] {
        let message = format!("events.jsonl:2: the pipeline reads no topic `{topic}`");
        project.run(events(&["orders-us", topic]), &[]).exited(2).logged(&[&message, "orders-.*"]);
    }
    project.run(r#"{"value":1}"#, &[]).exited(2).logged(&["give it one that matches `orders-.*`"]);
}

#[test]
fn cases_may_name_any_topic_that_matches() {
    let project = Project::new(COUNTS);
    project.write("more.jsonl", events(&["orders-eu", "orders-us"]));
    let cases = "
cases:
  - name: regions
    steps:
      - input: [{ topic: orders-us, value: 1 }, { topic: orders-asia, value: 1 }]
      - input: more.jsonl
        stores: { counts: { orders-us: 2, orders-eu: 1, orders-asia: 1 } }";
    project.write("a.test.yaml", cases);
    project.weir(&["test"]).exited(0);
    project.write("a.test.yaml", cases.replace("orders-us: 2", "orders-us: 3"));
    project.weir(&["test"]).exited(1).printed(&["the store `counts` differs"]);
}
