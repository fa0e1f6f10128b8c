//! How a source's `timestamp` reads a record.

use serde_json::json;

use crate::project::{COPY, Project};

/// 2025-01-02T00:00:00Z
const DAY: i64 = 1_735_776_000_000;

fn timed_by(selector: &str) -> Project {
    Project::new(&format!("nodes: {{ a: {{ stream: in, timestamp: {selector}, to: out }} }}"))
}

#[test]
fn a_selected_number_that_looks_like_seconds_needs_a_unit() {
    let event = r#"{"value":{"at":1735776000}}"#;
    let refused = timed_by("{ field: at }").run(event, &[]).exited(1);
    refused.logged(&["events.jsonl:1", "1735776000 looks like seconds", "`unit`"]);
    for (unit, time) in [("s", DAY), ("ms", DAY / 1000)] {
        let run = timed_by(&format!("{{ field: at, unit: {unit} }}")).run(event, &[]).exited(0);
        assert_eq!(run.column("timestamp"), json!([time]));
        assert!(!run.stderr.contains("1970"), "{}", run.stderr);
    }
}

#[test]
fn a_records_own_timestamp_that_looks_like_seconds_brings_a_warning() {
    let run = Project::new(COPY).run(r#"{"value":1,"timestamp":1735776000}"#, &[]).exited(0);
    assert_eq!(run.column("timestamp"), json!([DAY / 1000]));
    run.logged(&["the latest timestamp in `in`, 1735776000, is in 1970"]);
}

#[test]
fn a_format_reads_numbers_as_it_reads_text() {
    let events = r#"{"value":{"on":20250102}}
        {"value":{"on":"20250102"}}"#;
    let run = timed_by(r#"{ field: "on", format: "%Y%m%d" }"#).run(events, &[]).exited(0);
    assert_eq!(run.column("timestamp"), json!([DAY, DAY]));
}

#[test]
fn a_null_is_no_time_but_a_missing_member_is_an_error() {
    let events = r#"{"value":{"after":{"at":5}}}
        {"value":{"after":null},"timestamp":-1}
        {"value":{"after":{"at":null}},"timestamp":"2999-01-01T00:00:00Z"}
        {"value":null,"timestamp":-1}
        {"value":null,"timestamp":"2999-01-01T00:00:00Z"}
        {"value":{"after":{}},"timestamp":6}"#;
    let run = timed_by("{ field: after.at }").run(events, &[]).exited(1);
    let passed = json!([
        { "after": { "at": 5 } }, { "after": null }, { "after": { "at": null } }, null, null,
    ]);
    assert_eq!(run.column("value"), passed);
    let possible = 0..=jiff::Timestamp::now().as_millisecond();
    for time in run.column("timestamp").as_array().unwrap() {
        assert!(possible.contains(&time.as_i64().unwrap()), "{time}");
    }
    run.logged(&["events.jsonl:6", "the value has no field `after.at`"]);
}

#[test]
fn an_avro_schema_gives_the_unit_unless_one_is_stated() {
    let at = json!({ "name": "at", "type": ["null", { "type": "long", "logicalType": "timestamp-micros" }] });
    let after = json!(["null", { "type": "record", "name": "Row", "fields": [at] }]);
    let schema = json!({ "type": "record", "name": "Change", "fields": [{ "name": "after", "type": after }] });
    for (unit, time) in [("", DAY), (", unit: ns", DAY / 1000)] {
        let project = Project::new(&format!(
            "nodes:
  changes:
    stream: in
    value_format: {{ format: avro, schema: change.avsc }}
    timestamp: {{ field: after.at{unit} }}
    to: out"
        ));
        project.write("change.avsc", schema.to_string());
        let events = r#"{"value":{"after":{"at":1735776000000999}}}
            {"value":{"after":{"at":"2025-01-02T00:00:00Z"}}}"#;
        assert_eq!(project.run(events, &[]).exited(0).column("timestamp"), json!([time, time]));
    }
}
