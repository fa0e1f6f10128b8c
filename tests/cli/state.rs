//! `weir run --state`, and `state` in a test case.

use serde_json::json;

use crate::project::Project;

const PIPELINE: &str = "nodes:
  clicks: { stream: clicks }
  totals: { from: clicks, count: {}, to: totals }
  visits: { from: clicks, count: {}, window: { session: 10s, grace: 0s }, emit: final, to: visits }";

#[test]
fn a_run_goes_on_from_rows_that_a_person_wrote() {
    let project = Project::new(PIPELINE);
    std::fs::create_dir(project.path().join("state")).unwrap();
    project.write("state/totals.jsonl", "{\"key\":\"a\",\"value\":41}\r\n\r\n");
    let event = r#"{"key":"a","value":1,"timestamp":1000}"#;
    let options = ["--state", "state", "--partitions", "5"];
    assert_eq!(project.run(event, &options).exited(0).column("value"), json!([42]));

    project.write("state/totals.jsonl", r#"{"key":"a","value":"N/A"}"#);
    project
        .run(event, &options)
        .exited(2)
        .logged(&["totals.jsonl:1: its `value` must be a whole number"]);
    project.write("state/totals.jsonl", "");
    project.write("state/visits.jsonl", r#"{"key":"a","value":1}"#);
    project.run(event, &options).exited(2).logged(&["visits.jsonl:1: it has no `window`"]);
    project.write("state/totls.jsonl", "");
    project.run(event, &options).exited(2).logged(&["no store `totls`", "`totals`"]);
    project.run(event, &["--state", "nowhere"]).exited(2).logged(&["nowhere"]);
}

#[test]
fn a_case_starts_from_inline_rows_or_a_directory() {
    let project = Project::new(PIPELINE);
    std::fs::create_dir(project.path().join("state")).unwrap();
    project.write("state/totals.jsonl", r#"{"key":"a","value":7}"#);
    let cases = "
cases:
  - name: inline
    partitions: 3
    state:
      totals: { a: 41, b: 1 }
      visits: [{ key: a, window: { start: 1970-01-01T00:00:01Z, end: 5000 }, value: 4 }]
    input: [{ key: a, value: 1, timestamp: 9000 }]
    drain: true
    output:
      totals: [{ key: a, value: 42 }]
      visits: [{ key: a, value: 5, window: { start: 1000, end: 9000 } }]
    stores: { totals: { a: 42, b: 1 } }
  - name: directory
    state: state
    input: [{ key: a, value: 1 }]
    stores: { totals: { a: 8 } }
";
    project.write("a.test.yaml", cases);
    project.weir(&["test"]).exited(0).printed(&["2 passed"]);
    project.write(
        "a.test.yaml",
        cases.replace("window: { start: 1970-01-01T00:00:01Z, end: 5000 }, ", ""),
    );
    project.weir(&["test"]).exited(2).logged(&["it has no `window`", "a.test.yaml:7"]);
}
