//! `weir test`

use serde_json::{Value, json};
use weir_test_support::plugin;

use crate::project::{Finished, Project};

const COUNTS: &str = "nodes:
  clicks: { stream: clicks }
  totals: { from: clicks, count: {}, to: totals }
  recent: { from: clicks, count: {}, window: { tumbling: 10s, grace: 0s }, emit: final, to: recent }";

fn test(project: &Project, cases: &str, options: &[&str]) -> Finished {
    project.write("a.test.yaml", cases);
    project.weir(&[&["test"], options].concat())
}

#[test]
fn steps_advance_time_and_check_what_is_new() {
    let project = Project::new(COUNTS);
    project.write("more.jsonl", r#"{"key":"b","value":1,"timestamp":12000}"#);
    let cases = "
cases:
  - name: windows
    steps:
      - input:
          - { key: a, value: 1, timestamp: 1000 }
          - { key: a, value: 1, timestamp: 1970-01-01T00:00:02Z }
        advance_to: 9999
        output: { recent: [], totals: [{ value: 1 }, { key: a, value: 2, timestamp: 2000 }] }
        stores:
          recent: [{ key: a, window: { start: 0, end: 10000 }, value: 2 }]
      - advance_to: 10000
        output:
          totals: []
          recent: [{ key: a, value: 2, window: { start: 0, end: 10000 } }]
      - input: more.jsonl
        stores: { totals: { b: 1, a: 2 } }
      - drain: true
        output: { totals: [], recent: [{ key: b, value: 1 }] }
";
    let result = test(&project, cases, &[]).exited(0);
    assert_eq!(result.lines(), ["ok      a.test.yaml: windows", "", "1 passed, 0 failed"]);
}

const ONE_WRONG: &str = "\
x-input: &input [{ key: a, value: 1 }, { key: b, value: 1 }, { value: 1 }]
cases:
  - name: right
    input: *input
    stores: { totals: { a: 1, b: 1 } }
  - name: wrong
    input: *input
    output:
      totals: [{ key: a, value: 1 }, { key: b, value: 2 }]
    stores:
      totals: { a: 1 }
";

#[test]
fn a_failure_shows_a_diff_at_the_expectation() {
    let result = test(&Project::new(COUNTS), ONE_WRONG, &[]).exited(1);
    result.printed(&[
        r#"ok      a.test.yaml: right
FAILED  a.test.yaml: wrong
  a.test.yaml:9: the topic `totals` differs (- expected, + actual)
      { key: "a", value: 1 }
    - { key: "b", value: 2 }
    + { key: "b", value: 1 }
  a.test.yaml:11: the store `totals` differs (- expected, + actual)
      { key: "a", value: 1 }
    + { key: "b", value: 1 }
"#,
        "note: `totals` dropped 1 record: null key",
        "1 passed, 1 failed",
    ]);
}

#[test]
fn reports_as_json_and_selects_cases() {
    let project = Project::new(COUNTS);
    let result = test(&project, ONE_WRONG, &["--json"]).exited(1);
    let report: Value = serde_json::from_str(&result.stdout).unwrap();
    assert_eq!([&report["passed"], &report["failed"]], [1, 1]);
    assert_eq!(report["cases"][0]["failures"], json!([]));
    assert_eq!(report["cases"][1]["name"], "wrong");
    assert_eq!(report["cases"][1]["failures"][1]["line"], 11);

    test(&project, ONE_WRONG, &["--case", "right"]).exited(0).printed(&["1 passed, 0 failed"]);
    test(&project, ONE_WRONG, &["--case", "absent"]).exited(2);
}

#[test]
fn settings_change_for_one_case_only() {
    let project = Project::with_probe(
        "nodes: { source: { stream: in }, tagged: { from: source, map_values: probe.tag, to: out } }",
    );
    let cases = "
cases:
  - name: changed
    settings: { probe: { tag: b } }
    input: { value: '${HOME}' }
    output: { out: [{ value: { tag: b, value: '${HOME}' } }] }
  - name: unchanged
    input: { value: 007 }
    output: { out: [{ value: { value: '007', tag: a } }] }
";
    test(&project, cases, &[]).exited(0).printed(&["2 passed"]);
}

#[test]
fn errors_and_dead_letters_must_be_expected() {
    let project = Project::with_probe(
        "nodes:
           strict: { stream: strict }
           lenient: { stream: lenient }
           fails: { from: strict, map_values: probe.misbehave, to: out }
           survives: { from: lenient, map_values: probe.misbehave, on_error: { dead_letter: dead } }",
    );
    let cases = "\
cases:
  - name: expected
    input: [{ topic: strict, value: {} }, &bad { topic: strict, value: { do: error } }]
    error: probe.misbehave
    output: { out: [{ value: {} }] }
  - { name: unexpected, input: *bad, output: { out: [] } }
  - { name: another, input: *bad, error: out of coffee }
  - { name: missing, error: anything }
  - name: expected letter
    input: &letter { topic: lenient, value: { do: error } }
    output: { dead: [{ value: { do: error }, headers: { weir.error.node: survives } }] }
  - { name: unexpected letter, input: *letter, output: { out: [] } }
";
    test(&project, cases, &[]).exited(1).printed(&[
        "ok      a.test.yaml: expected\n",
        "a.test.yaml:6: the pipeline failed: a.test.yaml:6: node `fails`",
        "a.test.yaml:7: expected an error with `out of coffee`, got: ",
        "a.test.yaml:8: expected an error with `anything`, got none",
        "ok      a.test.yaml: expected letter\n",
        "a.test.yaml:12: the topic `dead` differs",
        "2 passed, 4 failed",
    ]);
}

#[test]
fn a_mistake_in_a_case_has_its_line_and_column() {
    let project = Project::new(COUNTS);
    for (line, column, message) in [
        ("outptu: {}", 5, "did you mean `output`?"),
        ("output: { total: [] }", 15, "did you mean `totals`?"),
        ("output: { totals: }", 0, "`[]` for none"),
        ("output: { totals: [{ vaule: 1 }] }", 26, "did you mean `value`?"),
        ("output: { totals: [{ window: 5 }] }", 34, "expected a `window`"),
        ("stores: { recnet: [] }", 15, "did you mean `recent`?"),
        ("input: { topic: click, value: 1 }", 21, "did you mean `clicks`?"),
        ("input: { value: 1, timestamp: noon }", 35, "year-first date"),
        ("input: absent.jsonl", 12, "cannot read absent.jsonl"),
        ("settings: { rules: {} }", 17, "has no plugin `rules`"),
        ("wait: 5", 11, "expected a duration"),
    ] {
        let cases = format!("cases:\n  - name: a\n    {line}\n    error: any\n");
        let place = if column == 0 { "3:".into() } else { format!("3:{column}\n") };
        test(&project, &cases, &[]).exited(2).logged(&[&format!("a.test.yaml:{place}"), message]);
    }
    test(&project, "cases: [{ name: a, drain: true }]", &[]).exited(2).logged(&["expects nothing"]);
}

#[test]
fn finds_test_files_below_a_directory() {
    let project = Project::new(COUNTS);
    project.weir(&["test"]).exited(2).logged(&["no *.test.yaml"]);
    let cases = "cases: [{ name: quiet, output: { totals: [] } }]";
    project.write("target/copy.test.yaml", "not a test");
    project.write("tests/b.test.yaml", cases);
    project.weir(&["test"]).exited(2).logged(&["no pipeline at tests/pipeline.yaml"]);
    project.write("tests/b.test.yaml", format!("pipeline: ../pipeline.yaml\n{cases}"));
    project.weir(&["test"]).exited(0).printed(&["ok      tests/b.test.yaml: quiet"]);
}

#[test]
fn only_waiting_moves_the_wall_clock() {
    let project = Project::new(&format!(
        "plugins: {{ kinds: {{ path: {:?} }} }}\nnodes:
           price_list: {{ table: prices }}
           commands: {{ stream: commands }}
           script:
             from: commands
             process: {{ using: kinds.script, stores: {{ notes: {{}} }}, reads: [price_list] }}
             to: out",
        plugin("kinds")
    ));
    let cases = "
cases:
  - name: timers
    clock: 10000
    steps:
      - input:
          topic: commands
          key: k
          value: [{ set_wall_clock: [wall, 15000] }, { set: [stream, 500] }, { put: [a, 1] }]
        stores: { script.notes: { a: 1 } }
      - { wait: 4999ms, output: { out: [] } }
      - { wait: 1ms, output: { out: [{ key: k, value: wall at 15000 }] } }
      - { advance_to: 500, output: { out: [{ key: k, value: stream at 500 }] } }
      - { wait: 59m55s, output: { out: [{ key: report, value: 3610000 }] } }
";
    test(&project, cases, &[]).exited(0);
}
