//! Inputs at the edges. One that fails goes to `on_error`, names its member, and changes none.

use crate::cluster::Cluster;
use crate::runs::header;

fn start(source: &str, members: &str, more: &str) -> Cluster {
    let body = format!(
        "on_error: {{ dead_letter: dead }}
nodes:
  in: {{ {source}: in }}
  all: {{ from: in, group_by: {{ expr: '\"g\"' }}, aggregate: {{ {members} }}, to: out, {more} }}"
    );
    Cluster::new(&body, 1)
}

/// Sends each row, and returns the last result.
fn result_after(cluster: &mut Cluster, rows: &[(&str, &str)]) -> String {
    rows.iter().for_each(|(key, value)| cluster.send("in", key, value, 1));
    cluster.settle();
    let last = cluster.records("out").last().and_then(|record| record.value);
    String::from_utf8_lossy(last.unwrap_or(b"null")).into()
}

fn messages(cluster: &Cluster) -> Vec<String> {
    cluster.records("dead").map(|record| header(record, "weir.error.message").unwrap()).collect()
}

#[test]
fn each_failure_names_its_member_and_leaves_the_others_alone() {
    for (member, bad, cause) in [
        ("sum: value.x", r#"{"x":"1"}"#, "`sum` takes numbers"),
        ("avg: value.x", r#"{"x":[1]}"#, "`avg` takes numbers"),
        ("avg: value.x", r#"{"x":1e30}"#, "overflow"),
        ("sum: value.x", r#"{"x":9223372036854775807}"#, "overflow"),
        ("sum: value.x", r#"{"x":1e-999}"#, "overflow"),
        ("sum: value.x", "{}", "`value.x` is missing"),
        ("min: value.x", r#"{"x":"a"}"#, "a string cannot be compared with a number"),
        ("max: value.x", r#"{"x":{}}"#, "has no order"),
        ("max: value.x", r#"{"x":1e99999999999}"#, ""),
        ("approx_percentile: value.x, at: 50", r#"{"x":1e305}"#, "too large"),
        ("count: {}, where: value.x > 0", r#"{"x":"a"}"#, "value.x > 0"),
    ] {
        for source in ["stream", "table"] {
            let members = format!("rows: {{ count: {{}} }}, it: {{ {member} }}");
            let mut cluster = start(source, &members, "");
            let row = r#"{"x":1}"#;
            let expected = r#"{"rows":1,"it":1}"#;
            assert_eq!(result_after(&mut cluster, &[("a", row), ("b", bad)]), expected, "{bad}");
            if source == "table" {
                let rows = [("b", ""), ("c", row), ("c", bad)];
                assert_eq!(result_after(&mut cluster, &rows), expected, "{bad}");
                assert_eq!(result_after(&mut cluster, &[("c", "")]), expected, "{bad}");
            }
            let message = &messages(&cluster)[0];
            assert!(message.contains("the member `it`") && message.contains(cause), "{message}");
        }
    }
}

#[test]
fn a_retraction_cannot_overflow() {
    let mut cluster = start("table", "sum: { sum: value }", "");
    let rows = [("a", "9223372036854775807"), ("b", "-5"), ("c", "5"), ("b", "-6")];
    assert_eq!(result_after(&mut cluster, &rows), r#"{"sum":9223372036854775806}"#);
    assert_eq!(result_after(&mut cluster, &[("b", "")]), r#"{"sum":9223372036854775812}"#);
    assert_eq!(result_after(&mut cluster, &[("a", "")]), r#"{"sum":5}"#);
    assert!(messages(&cluster).is_empty());
}

#[test]
fn a_mean_exists_whatever_the_sum_is() {
    for (rows, mean) in [
        (
            ["9000000000000000001", "9000000000000000002", "9000000000000000006"],
            "9000000000000000003",
        ),
        (["1e-390", "0", "0"], "0"),
    ] {
        for window in ["", "window: { session: 5ms, grace: 0ms }"] {
            let mut cluster = start("stream", "mean: { avg: value }", window);
            let result = result_after(&mut cluster, &rows.map(|row| ("k", row)));
            assert_eq!(result, format!(r#"{{"mean":{mean}}}"#));
            assert!(messages(&cluster).is_empty());
        }
    }
}

#[test]
fn ties_go_by_text_however_long_the_rank_is() {
    let members = format!(r#"top: {{ top: value, by: '"{}"', n: 3 }}"#, "a".repeat(70));
    let mut cluster = start("stream", &members, "");
    let rows = ["12", "1", "1.5"].map(|value| ("k", value));
    assert_eq!(result_after(&mut cluster, &rows), r#"{"top":[1,1.5,12]}"#);
}

#[test]
fn percentiles_hold_at_any_magnitude_while_rows_are_retracted() {
    let mut cluster = start("table", "least: { approx_percentile: value, at: 1 }", "");
    let numbers =
        ["-1e300", "-7.7e150", "-3e-300", "0", "1e-300", "0.999", "1024", "1e19", "1e300"];
    result_after(&mut cluster, &numbers.map(|number| (number, number)));
    for number in numbers {
        let result: serde_json::Value = result_after(&mut cluster, &[]).parse().unwrap();
        let expected: f64 = number.parse().unwrap();
        let error = (result["least"].as_f64().unwrap() - expected).abs();
        assert!(error <= expected.abs() / 100.0, "{number}: {result}");
        cluster.send("in", number, "", 1);
    }
    assert_eq!(result_after(&mut cluster, &[]), "null");
}
