//! `${..}`, and that no secret is shown.

use serde_json::json;
use weir_pipeline::{Fault, FaultSite, FixedEnvironment};

use crate::support::{file_with_sources, parse_in, refused};

const SECRET: &str = "s3cr3t";

fn environment() -> FixedEnvironment {
    let variables = [("SECRET", SECRET), ("EMPTY", ""), ("N", "4711"), ("TRICKY", "${N}: {\"a")];
    FixedEnvironment {
        variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
        files: [("conf/password".into(), "from a file\r\n".into())].into(),
    }
}

#[test]
fn references_resolve_after_parsing() {
    let file = r#"
application: app
nodes: { s: { stream: s } }
plugins:
  p:
    path: p.wasm
    settings:
      joined: a-${SECRET}-${N}
      defaults: ${UNSET:-localhost:9092} ${EMPTY:-b} ${N:-c}
      empty: ${EMPTY}
      file: ${file:password}
      tricky: ${TRICKY}
      escaped: $${N} costs $5
      number: ${N}
      text: "${N}"
"#;
    let expected = json!({
        "joined": "a-s3cr3t-4711", "defaults": "localhost:9092 b 4711", "empty": "",
        "file": "from a file", "tricky": "${N}: {\"a", "escaped": "${N} costs $5",
        "number": 4711, "text": "4711",
    });
    assert_eq!(parse_in(file, &environment()).unwrap().pipeline().plugins[0].settings, expected);
}

#[test]
fn wrong_references() {
    refused("^idle: »${UNSET}", "`UNSET` is not set", "${UNSET:-default}");
    refused("^idle: »${file:gone}", "cannot read the file `gone`", "directory");
    refused("^idle: »${OPEN", "never closed", "$${");
    refused("^idle: »${A:5m}", "not a valid reference", "${VAR:-default}");
    refused("^idle: »${A:-${B}}", "not a valid reference", "not nested");
    refused("n: { from: »'${NODE:-s}' }", "cannot come from", "every instance");
}

#[test]
fn references_cannot_swell_without_bound() {
    let mut environment = FixedEnvironment::default();
    environment.variables.insert("BIG".into(), "x".repeat(600 << 10));
    let refusal = |value: &str| {
        let file = file_with_sources(&format!("^kafka: {{ client.id: {value} }}"));
        parse_in(file, &environment).err().unwrap().items()[0].help.clone()
    };
    assert!(refusal("'${BIG}${BIG}'").contains("1 MiB"));
    assert!(refusal(&format!("[{}]", "'${BIG}',".repeat(30))).contains("16 MiB"));
}

#[test]
fn the_summary_shows_references_and_never_their_values() {
    let file = r#"
application: ${SECRET}
nodes:
  s: { stream: "in-${SECRET}" }
  r: { from: s, repartition: { partitions: "${N}" } }
  c: { from: r, count: {}, window: { tumbling: "${N}ms", grace: 0s }, to: "${SECRET}" }
  d: { from: c, count: {}, group_by: { field: a }, emit: { at_most_every: "${N}ms" } }
"#;
    let parsed = parse_in(file, &environment()).unwrap();
    assert_eq!(parsed.pipeline().topology.topics[1].name, "s3cr3t.r.repartition");
    for shown in [parsed.summary().to_string(), json!(parsed.summary()).to_string()] {
        assert!(!shown.contains(SECRET) && !shown.contains("4711"), "{shown}");
        assert!(shown.contains("${SECRET}.c.changelog"), "{shown}");
        assert_eq!(shown.matches("tumbling ${N}ms").count(), 2, "{shown}");
    }
}

#[test]
fn diagnostics_show_neither_resolved_nor_written_secrets() {
    for mistake in [
        "^standbys: ${SECRET}",
        "n: { stream: '${SECRET} ' }",
        "a: { stream: '${SECRET}' }\nb: { stream: '${SECRET}', start: latest }",
        "^kafka: { sasl.password: s3cr3t, group.id: g }",
        "^kafka: { 'ssl.key.password': \"a, s3cr3t\", group.id: g }",
        "^kafka: { sasl.password: '${UNSET:-s3cr3t}', group.id: g }",
        "^kafka: { sasl.jaas.config: Module required password=s3cr3t; }",
        "^http: { token: s3cr3t with spaces }",
        "^kafka: { sasl.password: a,s3cr3t, client.id: c }",
        "^http: { tokn: s3cr3t }",
        "^token: a: s3cr3t",
    ] {
        let report =
            parse_in(file_with_sources(mistake), &environment()).err().unwrap().to_string();
        assert!(!report.contains(SECRET), "{report}");
    }
}

#[test]
fn a_node_with_a_name_like_a_secrets_is_still_shown() {
    let line = "tokens: { from: nowhere }";
    let report = parse_in(file_with_sources(line), &environment()).err().unwrap().to_string();
    assert!(report.contains(line), "{report}");
}

#[test]
fn a_fault_found_later_is_shown_in_the_file_without_resolved_values() {
    let file = file_with_sources("^kafka: { a: '${SECRET}', b: '${TRICKY}', c: '${UNSET:-1}' }");
    let parsed = parse_in(file, &environment()).unwrap();
    let message = format!("{SECRET}x, {:?}, 1, 100", environment().variables["TRICKY"]);
    let mistakes =
        parsed.report([Fault { place: FaultSite::KafkaProperty("b"), message, help: "".into() }]);
    let found = &mistakes.items()[0];
    assert_eq!(found.message, r#"${SECRET}x, "${TRICKY}", ${UNSET}, 100"#);
    assert_eq!((found.line, found.column), (7, 26));
    assert_eq!(parsed.redact(&format!("{SECRET} at offset 1")), "${SECRET} at offset 1");
}
