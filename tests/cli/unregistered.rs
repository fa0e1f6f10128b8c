//! Avro and Protobuf with `registry: false`, in `weir check` and in runs over files.

use serde_json::json;

use crate::project::Project;

fn project(options: &str) -> Project {
    let project = Project::new(&format!(
        "nodes:
  rows:
    stream: rows
    key_format: {{ format: avro, schema: key.avsc, registry: false }}
    value_format: {{ format: protobuf, schema: row.proto, registry: false{options} }}
    to: {{ topic: out, key_format: json, value_format: json }}"
    ));
    project.write("key.avsc", r#""int""#);
    project
}

#[test]
fn an_event_gives_json_or_the_topics_bytes() {
    let project = project("");
    project.write("row.proto", r#"syntax = "proto3"; message Row { string id = 1; }"#);
    // Avro writes 25 as the byte that is the digit 2.
    let events = r#"
        {"key_base64": "Mg==", "value_base64": "CgF4"}
        {"key": 2, "value": {}}
        {"key": 3, "value_text": "\n\u0001y"}"#;
    let run = project.run(events, &[]).exited(0);
    assert_eq!(run.column("key"), json!([25, 2, 3]));
    assert_eq!(run.column("value"), json!([{ "id": "x" }, { "id": "" }, { "id": "y" }]));
    assert_eq!(run.column("headers"), json!([null, null, null]));

    let framed = project.run(r#"{"value_base64": "AAAAAAEACgF4"}"#, &[]).exited(1);
    framed.logged(&["does not fit the schema in `row.proto`", "try without `registry: false`"]);
}

#[test]
fn one_of_several_messages_must_be_named() {
    let schema = r#"syntax = "proto3"; message A { int32 n = 1; } message B { string id = 1; }"#;
    let unnamed = project("");
    unnamed.write("row.proto", schema);
    let check = unnamed.weir(&["check", "pipeline.yaml"]).exited(2);
    check.logged(&["pipeline.yaml:6:", "has the messages `A`, `B`", "with `message`"]);

    let named = project(", message: B");
    named.write("row.proto", schema);
    let run = named.run(r#"{"value_base64": "CgF4"}"#, &[]).exited(0);
    assert_eq!(run.column("value"), json!([{ "id": "x" }]));
}
