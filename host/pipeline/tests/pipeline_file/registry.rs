//! The Schema Registry formats.

use weir_pipeline::topology::{Format, Op};

use crate::support::{Plan, file, parse, refused};

/// Each codec as `OPERATOR TOPIC PART FORMAT FILE`.
fn codecs(plan: &Plan) -> Vec<String> {
    let describe = |codec: &weir_pipeline::topology::Codec| {
        let operator = &plan.0.operators[codec.operator];
        let topic = &plan.0.topics[codec.topic];
        let part = codec.part.name();
        let format = codec.format.name();
        let file = codec.settings.file.as_deref().unwrap_or("-");
        format!("{} {} {part} {format} {file}", operator.key, topic.name)
    };
    plan.0.codecs.iter().map(describe).collect()
}

#[test]
fn a_sink_inherits_a_format_with_its_settings() {
    let plan = Plan::new(
        "a: { stream: a, key_format: avro, value_format: { format: protobuf, schema: a.proto } }
         kept: { from: a, filter: p.f, to: [kept, { topic: text, key_format: json, value_format: avro }] }
         changed: { from: a, map_values: p.f, to: { topic: changed, key_format: string } }
         sums: { from: a, aggregate: p.f, window: { tumbling: 1m, grace: 0 }, value_format: avro }
         late: { from: sums.late, to: { topic: { using: { field: t }, allow: [x, y] }, key_format: json } }",
    );
    assert_eq!(
        codecs(&plan),
        [
            "a a key avro -",
            "a a value protobuf a.proto",
            "kept/to kept key avro -",
            "kept/to kept value protobuf a.proto",
            "kept/to-2 text value avro -",
            "late/to x value protobuf a.proto",
            "late/to y value protobuf a.proto",
        ]
    );
}

#[test]
fn a_computed_key_takes_its_partners_schema() {
    let plan = Plan::new(
        "s: { stream: s }
         t: { table: t, key_format: { format: avro, schema: key.avsc, register: false } }
         keyed: { from: s, key_by: { field: customer } }
         joined: { from: keyed, join: { with: t }, to: out }",
    );
    assert_eq!(plan.operator("keyed").shape.key, Format::Avro);
    assert_eq!(codecs(&plan), ["t/source t key avro key.avsc", "joined/to out key avro key.avsc"]);
    assert!(!plan.0.codecs[1].settings.register);
}

#[test]
fn registry_keys_are_repartitioned_before_state() {
    let plan = Plan::new(
        "s: { stream: s, key_format: avro, to: copy }
         t: { table: t, key_format: avro, partitioner: crc32 }
         g: { global: g, key_format: avro }
         alone: { stream: alone, key_format: protobuf, value_format: avro, to: other }
         joined: { from: s, join: { with: t } }",
    );
    let mut topics = plan.internal_topics();
    topics.sort_unstable();
    assert_eq!(topics, ["s.repartition", "t.repartition"]);
    assert!(plan.send("t/send").carries_table && !plan.send("s/send").carries_table);
    assert_eq!(plan.0.source_before(plan.operator("t")), Some(plan.id("t/source")));
    for table in ["t", "g"] {
        let Op::Materialize(spec) = &plan.operator(table).op else { panic!("{table}") };
        assert_eq!(spec.origins, Some(plan.store_id(&format!("{table}._origins"))));
    }
    // Their topics need not have equal partition counts.
    let layout = plan.0.layout(|topic| topic as u32 + 1).unwrap();
    assert_eq!(layout.topics[plan.send("s/send").topic], layout.topics[plan.send("t/send").topic]);
}

#[test]
fn mistakes_in_formats() {
    let source = |format: &str| format!("n: {{ stream: a, value_format: {format} }}");
    refused(&source("»arvo"), "not a valid `value_format`", "`avro`");
    refused("n: { stream: a, »value_format: { schema: a.avsc } }", "needs `format`", "avro");
    refused(&source("{ format: json, »schema: a }"), "does not take `schema`", "json-schema");
    refused(&source("{ format: avro, »message: A }"), "does not take `message`", "protobuf");
    refused(&source("{ format: protobuf, »references: [a] }"), "does not take", "imports");
    refused(&source("{ format: avro, »references: [a] }"), "needs a schema", "schema: FILE");
    refused(&source("{ format: avro, schema: »\"${A}\" }"), "cannot come from", "agree");
    refused(
        "n: { from: s, process: { using: p.f, stores: { a: { value_format: »avro } } } }",
        "a store cannot have",
        "`json`",
    );
    refused(
        "a: { table: a, key_format: avro }\nn: { from: t, join: { with: »a } }",
        "has string keys, but `a` has avro",
        "one format",
    );
    refused(
        "a: { stream: x, value_format: avro }
         b: { stream: »x, value_format: { format: avro, schema: b.avsc } }",
        "different `value_format`",
        "read once",
    );
}

#[test]
fn the_registrys_settings() {
    let settings = "^schema_registry: { url: 'http://a:1, https://b', username: u, password: p }";
    let parsed = parse(file(&format!("s: {{ stream: s }}\n{settings}"))).unwrap();
    let registry = parsed.pipeline().schema_registry.as_ref().unwrap();
    assert_eq!(registry.urls, ["http://a:1", "https://b"]);
    assert_eq!(registry.credentials, Some(("u".into(), "p".into())));
    refused("^schema_registry: { url: »a:8081 }", "not a valid value", "`https://`");
    refused("^»schema_registry: { url: 'http://a', username: u }", "needs `password`", "add");
}

#[test]
fn no_message_shows_the_registrys_password() {
    for settings in [
        "{ url: 'https://me:hunter2@host', certificate: x }",
        "{ url: nothing, username: me, password: hunter2 }",
    ] {
        let text = file(&format!("s: {{ stream: s }}\n^schema_registry: {settings}"));
        let message = parse(text).err().unwrap().to_string();
        assert!(message.contains("*******") && !message.contains("hunter2"), "{message}");
    }
}
