//! `unwrap: debezium`, in runs over files.

use serde_json::{Value, json};

use crate::project::Project;

/// 2024-03-05T00:00:00Z
const DAY: i64 = 1_709_596_800_000;
const ROWS: &str = "on_error: { dead_letter: dead }
nodes: { rows: { stream: db.rows, unwrap: debezium, to: out } }";

fn change(topic: &str, key: Value, op: &str, after: Value) -> Value {
    json!({ "topic": topic, "key": key, "value": { "before": null, "after": after, "op": op } })
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

fn wrapped(fields: Value, payload: Value) -> Value {
    json!({ "schema": { "type": "struct", "fields": fields }, "payload": payload })
}

fn wrapped_row(columns: Value, row: Value) -> Value {
    let after = json!([{ "field": "after", "type": "struct", "fields": columns }]);
    wrapped(after, json!({ "after": row, "op": "c" }))
}

fn timed_rows(formats: &str) -> Project {
    Project::new(&format!(
        "nodes:
  rows: {{ stream: db.rows, unwrap: debezium, timestamp: {{ field: at }}, to: out, {formats} }}"
    ))
}

#[test]
fn a_delete_has_no_time_and_is_a_tombstone() {
    let events = lines(&[
        change("db.rows", json!({ "id": 1 }), "c", json!({ "id": 1, "at": DAY })),
        change("db.rows", json!({ "id": 1 }), "d", Value::Null),
        json!({ "topic": "db.rows", "key": { "id": 1 }, "value": null }),
    ]);
    let run = timed_rows("").run(&events, &[]).exited(0);
    assert_eq!(run.column("key"), json!([1, 1, 1]));
    assert_eq!(run.column("value"), json!([{ "id": 1, "at": DAY }, null, null]));
    assert_eq!(run.column("timestamp")[0], DAY);

    let envelopes = Project::new(
        "nodes:
  rows: { table: db.rows, key_format: json, timestamp: { field: after.at }, emit: every, to: out }",
    );
    assert_eq!(envelopes.run(&events, &[]).exited(0).lines().len(), 3);
}

#[test]
fn a_foreign_key_meets_a_key_of_one_column() {
    let project = Project::new(
        "nodes:
  customers: { table: db.customers, key_format: json, unwrap: debezium }
  orders: { table: db.orders, unwrap: debezium }
  joined: { from: orders, join: { with: customers, by: { field: customer_id } }, emit: every, to: out }",
    );
    let (ann, order) = (json!({ "id": 7, "name": "Ann" }), json!({ "id": 1, "customer_id": 7 }));
    let events = lines(&[
        change("db.customers", json!({ "id": 7 }), "r", ann.clone()),
        change("db.orders", json!({ "id": 1 }), "c", order.clone()),
        change("db.customers", json!({ "id": 7 }), "d", Value::Null),
    ]);
    for partitions in ["1", "5"] {
        let run = project.run(&events, &["--partitions", partitions]).exited(0);
        assert_eq!(run.column("key"), json!([1, 1]));
        assert_eq!(run.column("value"), json!([{ "left": order, "right": ann }, null]));
    }
}

#[test]
fn a_key_takes_its_partners_format_and_a_deleted_row_joins_nothing() {
    for kind in ["table", "global"] {
        let project = Project::new(&format!(
            "nodes:
  customers: {{ {kind}: db.customers, key_format: json, unwrap: debezium }}
  orders: {{ stream: orders }}
  joined: {{ from: orders, join: {{ with: customers }}, to: out }}"
        ));
        project.write(
            "a.test.yaml",
            "cases:
  - name: deleted
    steps:
      - input:
          - { topic: db.customers, key: { id: 7 }, value: { after: { name: Ann }, op: c } }
          - { topic: orders, key: '7', value: 1 }
        output: { out: [{ key: '7', value: { left: 1, right: { name: Ann } } }] }
      - input:
          - { topic: db.customers, key: { id: 7 }, value: { before: { id: 7 }, op: d } }
          - { topic: orders, key: '7', value: 2 }
        output: { out: [] }",
        );
        project.weir(&["test"]).exited(0).printed(&["1 passed, 0 failed"]);
    }
}

#[test]
fn only_a_real_wrapper_is_taken_off() {
    let row = json!({ "schema": { "type": "struct" }, "payload": "p" });
    let envelope = json!({ "after": row, "op": "u" });
    let (columns, unset) =
        (json!({ "payload": 1, "schema": "public" }), json!({ "payload": 1, "schema": null }));
    let events = [
        (wrapped(json!([]), json!({ "id": "a" })), wrapped(json!([]), envelope.clone())),
        (wrapped(json!([]), columns.clone()), envelope.clone()),
        (columns.clone(), json!({ "schema": null, "payload": null })),
        (unset.clone(), envelope.clone()),
        (json!(5), envelope.clone()),
        (Value::Null, envelope),
    ];
    let events = events.map(|(key, value)| json!({ "key": key, "value": value }));
    let run = Project::new(ROWS).run(lines(&events), &[]).exited(0);
    assert_eq!(run.column("key"), json!(["a", columns, columns, unset, 5, null]));
    assert_eq!(run.column("value"), json!([row, row, null, row, row, row]));
}

#[test]
fn what_changes_no_row_is_a_dead_letter_as_it_came() {
    let scaled = json!([{ "field": "n", "type": "bytes",
        "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": "2" } }]);
    let cases = [
        (json!({ "source": {}, "op": "t" }), "truncated table"),
        (json!({ "source": {}, "op": "m" }), "no change to a row"),
        (json!({ "after": "{}", "op": "c" }), "MongoDB"),
        (json!({ "after": null, "op": "u" }), "holds no row"),
        (json!({ "id": 1, "op": "d" }), "ExtractNewRecordState"),
        (json!([1]), "no Debezium change event"),
        (wrapped_row(scaled, json!({ "n": "?" })), "field `after.n`"),
    ];
    let events = cases.clone().map(|(value, _)| json!({ "key": { "id": 1 }, "value": value }));
    let run = Project::new(ROWS).run(lines(&events), &[]).exited(0);
    assert_eq!(run.lines().len(), cases.len());
    for (line, (value, cause)) in run.lines().into_iter().zip(cases) {
        let letter: Value = serde_json::from_str(line).unwrap();
        assert_eq!((&letter["topic"], &letter["key"]), (&json!("dead"), &json!({ "id": 1 })));
        assert_eq!(letter["value"], value);
        assert!(letter["headers"].to_string().contains(cause), "{letter}");
    }
}

#[test]
fn the_wrapper_gives_decimals_and_units() {
    let decimal = |field: &str, scale: &str| {
        json!({ "field": field, "type": "bytes",
            "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": scale } })
    };
    let event = |time: &str, at: i64, scale: &str| {
        let columns = json!([
            { "field": "at", "type": "int64", "name": format!("io.debezium.time.{time}") },
            decimal("price", scale),
            decimal("numeric", "2"),
            { "field": "all", "type": "array", "items": decimal("", "1") },
            { "field": "any", "type": "struct", "name": "io.debezium.data.VariableScaleDecimal" },
            { "field": "blob", "type": "bytes" },
        ]);
        let row = json!({ "at": at, "price": "BOI=", "numeric": 1.5, "all": ["+w==", null],
            "any": { "scale": 20, "value": "AQAAAAAAAAAB" }, "blob": "BOI=" });
        let key = wrapped(json!([decimal("id", "0")]), json!({ "id": "Bw==" }));
        json!({ "key": key, "value": wrapped_row(columns, row) })
    };
    let events = [
        event("MicroTimestamp", DAY * 1000, "2"),
        event("NanoTimestamp", DAY * 1_000_000, "3"),
        event("Date", DAY / 86_400_000, "-1"),
    ];
    let run = timed_rows("").run(lines(&events), &[]).exited(0);
    assert_eq!(run.column("key"), json!([7, 7, 7]));
    assert_eq!(run.column("timestamp"), json!([DAY, DAY, DAY]));
    let rest = r#""numeric":1.5,"all":[-0.5,null],"any":0.18446744073709551617,"blob":"BOI="}"#;
    for (line, price) in run.lines().into_iter().zip(["12.50", "1.250", "12500"]) {
        assert!(line.contains(&format!(r#""price":{price},{rest}"#)), "{line}");
    }
}

#[test]
fn each_registry_format_gives_decimals() {
    let avro = r#"{"type": "record", "name": "Envelope", "fields": [
      {"name": "op", "type": "string"},
      {"name": "after", "type": ["null", {"type": "record", "name": "Value", "fields": [
        {"name": "at", "type": {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}},
        {"name": "price", "type": ["null",
          {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}]},
        {"name": "any", "type": {"type": "record", "name": "VariableScaleDecimal",
          "connect.name": "io.debezium.data.VariableScaleDecimal",
          "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]}}]}]}]}"#;
    let protobuf = r#"syntax = "proto3"; import "confluent/type/decimal.proto";
      message Envelope {
        string op = 1; Value after = 2;
        message Value { int64 at = 1; confluent.type.Decimal price = 2; VariableScaleDecimal any = 3; }
        message VariableScaleDecimal { int32 scale = 1; bytes value = 2; }
      }"#;
    let json_schema = r##"{"properties": {"after": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/Value"}]}},
      "definitions": {"Value": {"properties": {
        "at": {"type": "integer", "title": "io.debezium.time.MicroTimestamp"},
        "price": {"title": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "2"}},
        "any": {"title": "io.debezium.data.VariableScaleDecimal"}}}}}"##;
    for (format, schema, at, price) in [
        ("avro", avro, DAY * 1000, json!("12.5")),
        ("protobuf", protobuf, DAY, json!({ "value": "BOI=", "scale": 2 })),
        ("json-schema", json_schema, DAY * 1000, json!("BOI=")),
    ] {
        let project = timed_rows(&format!("value_format: {{ format: {format}, schema: schema }}"));
        project.write("schema", schema);
        let row = json!({ "at": at, "price": price, "any": { "scale": 1, "value": "+w==" } });
        let run = project.run(lines(&[change("db.rows", json!({ "id": 1 }), "c", row)]), &[]);
        let run = run.exited(0).printed(&[r#""price":12.50,"any":-0.5}"#]);
        assert_eq!(run.column("timestamp"), json!([DAY]), "{format}");
    }
}
