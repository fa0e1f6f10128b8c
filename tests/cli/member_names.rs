//! `weir check` holds the members that expressions name against a source's schema file.

use crate::project::{Finished, Project};

const AVRO: &str = r#"{"type": "record", "name": "Order", "fields": [
  {"name": "amount", "type": "long"},
  {"name": "after", "type": ["null", {"type": "record", "name": "User", "fields": [
    {"name": "name", "type": "string"}, {"name": "boss", "type": ["null", "User"]}]}]},
  {"name": "tags", "type": {"type": "map", "values": "string"}},
  {"name": "by", "type": ["User", {"type": "record", "name": "Bot", "fields": [
    {"name": "model", "type": "string"}]}]}]}"#;
const PROTOBUF: &str = r#"syntax = "proto3"; import "google/protobuf/struct.proto";
  message Order {
    int64 amount = 1; map<string, string> tags = 2; google.protobuf.Struct extra = 3;
    oneof by { User user = 4; string bot_name = 5; }
  }
  message User { string name = 1; }"#;
const JSON_SCHEMA: &str = r##"{"allOf": [{"$ref": "#/definitions/base"}], "properties": {
    "user": {"oneOf": [{"type": "null"}, {"$ref": "user.json"}]},
    "tags": {"properties": {"a": {}}, "additionalProperties": {"type": "string"}},
    "either": {"anyOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]},
    "free": {"anyOf": [{"properties": {"a": {}}}, {"type": "object"}]}},
  "definitions": {"base": {"properties": {"amount": {"type": "integer"}}}}}"##;
const USER: &str =
    r##"{"properties": {"name": {}, "boss": {"$ref": "#"}}, "additionalProperties": false}"##;

fn check(source: &str, schema: &str, expression: &str) -> Finished {
    let project = Project::new(&format!(
        "nodes:
  orders: {{ stream: orders, {source} }}
  slim:
    from: orders
    to: out
    select:
      it: '{expression}'"
    ));
    project.write("schema", schema);
    project.write("user.json", USER);
    project.weir(&["check", "pipeline.yaml"])
}

/// Each mistake is an expression, and the name that is suggested.
fn assert_checks(source: &str, schema: &str, right: &str, mistakes: &[(&str, &str)]) {
    check(source, schema, right).exited(0);
    for (expression, meant) in mistakes {
        let checked = check(source, schema, expression).exited(2);
        checked.logged(&["has no member", &format!("did you mean `{meant}`?")]);
    }
}

#[test]
fn avro_members_are_checked_through_unions() {
    let source = "value_format: { format: avro, schema: schema }";
    let right = "[value.amount, value.after.boss.name, value.tags.any, value.by.Bot.model]";
    let mistakes = [("value.after.boss.nme", "name"), ("value.by.Bot.modl", "model")];
    assert_checks(source, AVRO, right, &mistakes);
    check(source, AVRO, "1 + value.amout").exited(2).logged(&[
        "pipeline.yaml:8:22",
        "the schema in `schema` has no member `amout`",
        "did you mean `amount`?",
    ]);
    let unwrapped = format!("{source}, unwrap: debezium");
    assert_checks(&unwrapped, AVRO, "value.name", &[("value.nme", "name")]);
}

#[test]
fn protobuf_members_have_the_names_of_the_schema() {
    let source = "value_format: { format: protobuf, schema: schema }";
    let right = "[value.user.name, value.bot_name, value.tags.any, value.extra.any, value.name]";
    let mistakes = [("value.botName", "bot_name"), ("value.user.nme", "name")];
    assert_checks(source, PROTOBUF, right, &mistakes);
    let chosen = "value_format: { format: protobuf, schema: schema, message: Order }";
    check(chosen, PROTOBUF, "value.name").exited(2).logged(&["has no member `name`"]);
}

#[test]
fn a_json_schema_may_allow_more_than_it_names() {
    let source = "value_format: { format: json-schema, schema: schema }";
    let right = "[value.amount, value.user.boss.name, value.tags.any, value.either.a, \
        value.either.b, value.free.any, value.?unnamed.orValue(0)]";
    let mistakes = [("value.amout", "amount"), ("has(value.user.boss.nme)", "name")];
    assert_checks(source, JSON_SCHEMA, right, &mistakes);
}
