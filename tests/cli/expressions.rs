//! Expressions in each place where they may stand, run over files.

use serde_json::{Value, json};

use crate::project::Project;

const ORDERS: &str = r#"{"key":"a","value":{"id":1,"price":10,"items":["x","y"]},"timestamp":1000,"headers":{"via":"web"}}
    {"key":"b","value":{"id":2,"price":10.50,"items":[],"fee":0.1},"timestamp":2000}
    {"key":"c","value":null,"timestamp":3000}"#;

/// The keys and values that `node` makes of the orders.
fn results(source: &str, node: &str) -> Value {
    let nodes = format!("nodes:\n  in: {{ {source}: in }}\n  n: {{ from: in, {node}, to: out }}");
    let result = Project::new(&nodes).run(ORDERS, &[]).exited(0);
    let [keys, values] =
        ["key", "value"].map(|name| result.column(name).as_array().unwrap().clone());
    keys.into_iter().zip(values).map(|(key, value)| json!([key, value])).collect()
}

#[test]
fn each_operation_takes_an_expression() {
    for (node, expected) in [
        ("map_values: { expr: value.price * 1.2 }", json!([["a", 12], ["b", 12.6]])),
        ("map_values: { expr: value.?fee }", json!([["a", null], ["b", 0.1]])),
        (
            "map_values: { expr: key + topic }, value_format: string",
            json!([["a", "ain"], ["b", "bin"]]),
        ),
        ("flat_map: { expr: value.items }", json!([["a", "x"], ["a", "y"]])),
        (r#"map: { expr: '{"value": key, "key": value.id}' }"#, json!([["1", "a"], ["2", "b"]])),
        (
            "select: { via: headers.?via, at: timestamp, none: null }",
            json!([["a", {"via": "web", "at": 1000, "none": null}], ["b", {"at": 2000, "none": null}]]),
        ),
        (
            "set: { id: value.id + 1 }, drop: [items, price]",
            json!([["a", {"id": 2}], ["b", {"id": 3, "fee": 0.1}]]),
        ),
    ] {
        assert_eq!(results("stream", node), expected, "{node}");
    }
}

#[test]
fn a_percentile_lies_within_its_inputs_and_a_map_must_give_a_record() {
    let members = "aggregate: { p: { approx_percentile: value.id * 1234, at: 95 } }";
    assert_eq!(results("stream", members), json!([["a", {"p": 1234}], ["b", {"p": 2468}]]));
    let nodes =
        "nodes:\n  in: { stream: in }\n  n: { from: in, map: { expr: value.?row }, to: out }";
    Project::new(nodes).run(ORDERS, &[]).exited(1).logged(&["a `key` and a `value`, found null"]);
}

#[test]
fn a_selector_gives_a_key_no_key_or_a_composite() {
    let keys = |node| {
        let results = results("stream", node);
        Value::from_iter(results.as_array().unwrap().iter().map(|result| result[0].clone()))
    };
    assert_eq!(keys("key_by: { expr: value.?fee }"), json!([null, "0.1"]));
    let composite = "key_by: { expr: '[key, value.price]' }, key_format: json";
    assert_eq!(keys(composite), json!([["a", 10], ["b", 10.5]]));
    // A deletion keeps its way to a table, as long as its new key does not depend on its value.
    assert_eq!(keys("key_by: { expr: key.upperAscii() }"), json!(["A", "B", "C"]));
    assert_eq!(keys("filter: { expr: 'true' }"), json!(["a", "b"]));
}

#[test]
fn a_table_passes_its_deletions_and_a_copied_number_keeps_its_text() {
    let project = Project::new(
        "nodes:
  in: { table: in }
  n: { from: in, select: { price: value.price }, to: out }",
    );
    let result = project.run(ORDERS, &[]).exited(0);
    assert_eq!(result.column("value"), json!([{"price": 10}, {"price": 10.5}, null]));
    assert!(result.stdout.contains(r#"{"price":10.50}"#), "{}", result.stdout);
}

#[test]
fn branches_topics_timestamps_and_windows() {
    let project = Project::new(
        r#"nodes:
  in: { stream: in, timestamp: { expr: value.id * 60, unit: s } }
  by: { from: in, branch: { when: { dear: value.price > 10, any: "true", never: "true" } } }
  dear: { from: by.dear, to: { topic: { using: { expr: '"dear-" + key' }, allow: [dear-b] } } }
  never: { from: by.never, to: never }
  counts: { from: by.any, count: {}, window: { tumbling: 1m, grace: 0 } }
  shown: { from: counts, select: { n: value, from: window.start, until: window.end }, to: out }"#,
    );
    let result = project.run(ORDERS, &[]).exited(0).logged(&["`by` dropped 1 record: null value"]);
    assert_eq!(result.column("topic"), json!(["out", "dear-b"]));
    assert_eq!(result.column("timestamp"), json!([60_000, 120_000]));
    assert_eq!(result.column("value")[0], json!({"n": 1, "from": 60_000, "until": 120_000}));
}

#[test]
fn a_field_that_may_be_absent_takes_an_expression_and_the_error_says_so() {
    let nodes = |by| {
        format!(
            "nodes:
  coupons: {{ global: coupons }}
  orders: {{ stream: orders }}
  joined:
    from: orders
    join: {{ with: coupons, type: left, by: {by}, using: {{ expr: '[key, right]' }} }}
    to: out"
        )
    };
    let events = r#"{"topic":"coupons","key":"spring","value":5}
        {"topic":"orders","key":"1","value":{"coupon":"spring"}}
        {"topic":"orders","key":"2","value":{"coupon":null}}
        {"topic":"orders","key":"3","value":{}}"#;
    let by_field = Project::new(&nodes("{ field: coupon }"));
    by_field.run(events, &[]).exited(1).logged(&["`{ expr: value.?coupon }`"]);
    let result = Project::new(&nodes("{ expr: value.?coupon }")).run(events, &[]).exited(0);
    assert_eq!(result.column("value"), json!([["1", 5], ["2", null], ["3", null]]));
}

#[test]
fn a_failure_names_the_expression_the_member_and_the_record() {
    let nodes = "nodes:\n  in: { stream: in }\n  net: { from: in, select: { net: value.price - value.fee }, to: out }";
    Project::new(nodes).run(ORDERS, &[]).exited(1).logged(&[
        "node `net` (expression) failed at topic `in`, partition 0, offset 0",
        "in `value.price - value.fee`: `value.fee` is missing",
    ]);
    let project = Project::new(&format!("{nodes}\non_error: {{ dead_letter: failed }}"));
    let result = project.run(ORDERS, &[]).exited(0);
    assert_eq!(result.column("topic"), json!(["failed", "out"]));
    assert_eq!(result.column("value")[1], json!({"net": 10.4}));
}
