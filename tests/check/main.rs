//! `weir check`, as a process, with real plugins.

mod schema;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use weir_test_support::{plugin, weir_binary};

const SECRET: &str = "s3cr3t";
const PIPELINE: &str = "\
application: shop
kafka:
  sasl.password: ${file:password}
  linger.ms: 5
plugins:
  rules:
    path: rules.wasm
    settings:
      min_amount: 100
nodes:
  orders: { stream: 'orders-${SECRET}' }
  large: { from: orders, filter: rules.is_large }
  counts: { from: large, count: {}, group_by: { field: customer.id }, to: counts }
";

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

/// Runs from outside the pipeline's directory, so that relative paths are put to the test.
fn check(pipeline: &str, arguments: &[&str]) -> Outcome {
    let root = tempfile::tempdir().unwrap();
    let directory = root.path().join("app");
    fs::create_dir(&directory).unwrap();
    fs::write(directory.join("pipeline.yaml"), pipeline).unwrap();
    fs::write(directory.join("password"), SECRET).unwrap();
    fs::copy(plugin("shop"), directory.join("rules.wasm")).unwrap();
    let mut command = Command::new(weir_binary());
    command.current_dir(&root).env("SECRET", SECRET).arg("check").args(arguments);
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(!stdout.contains(SECRET) && !stderr.contains(SECRET), "{stdout}{stderr}");
    Outcome { status: output.status.code(), stdout, stderr }
}

/// Replaces `from` with `to`, and expects one mistake, on `line`.
#[track_caller]
fn refused(from: &str, to: &str, line: u32, expected: &[&str]) {
    let outcome = check(&PIPELINE.replace(from, to), &["app/pipeline.yaml"]);
    let report = outcome.stderr;
    assert_eq!((outcome.status, outcome.stdout.as_str()), (Some(2), ""), "{report}");
    assert_eq!(report.matches(" --> ").count(), 1, "{report}");
    assert!(report.contains(&format!(" --> app/pipeline.yaml:{line}:")), "{report}");
    assert!(expected.iter().all(|part| report.contains(part)), "{report}");
}

#[test]
fn a_valid_pipeline_prints_its_topology() {
    let text = check(PIPELINE, &["app/pipeline.yaml"]);
    assert_eq!((text.status, text.stderr.as_str()), (Some(0), ""));
    assert!(text.stdout.contains("shop.counts.repartition"), "{}", text.stdout);

    let summary: Value = check(PIPELINE, &["app/pipeline.yaml", "--json"]).stdout.parse().unwrap();
    assert_eq!(summary["stages"][0]["reads"], json!(["orders-${SECRET}"]));
    assert_eq!(summary["nodes"][2]["kind"], "table");

    let chart = check(PIPELINE, &["app/pipeline.yaml", "--mermaid"]).stdout;
    assert!(chart.starts_with("flowchart LR\n") && chart.contains("n1 --> n2"), "{chart}");
}

#[test]
fn bash_completes_a_command_and_its_flags() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(weir che); COMP_CWORD=1; _weir weir che weir; echo "${COMPREPLY[@]}"
        COMP_WORDS=(weir check --m); COMP_CWORD=2; _weir weir --m check; echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash").args(["-c", script]).arg(weir_binary()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "check\n--mermaid\n");
}

#[test]
fn mistakes_come_as_json_too() {
    let outcome =
        check(&PIPELINE.replace("from: large", "from: larg"), &["app/pipeline.yaml", "--json"]);
    let mistake = json!({
        "file": "app/pipeline.yaml", "line": 13, "column": 19,
        "message": "unknown node `larg`", "help": "did you mean `large`?",
    });
    assert_eq!(outcome.status, Some(2));
    assert_eq!(outcome.stdout.parse::<Value>().unwrap(), json!({ "errors": [mistake] }));
}

#[test]
fn what_a_plugin_refuses_is_shown_in_the_file() {
    refused("rules.wasm", "gone.wasm", 7, &["gone.wasm", "weir build"]);
    refused("rules.wasm", "${SECRET}.wasm", 7, &["${SECRET}.wasm"]);
    refused("rules.wasm", "pipeline.yaml", 7, &["weir build"]);
    refused("is_large", "is_larg", 12, &["did you mean `rules.is_large`?"]);
    refused("filter:", "map_values:", 12, &["of kind `filter`"]);
    refused("min_amount: 100", "min_amount: ${SECRET}", 8, &["`min_amount`", "i64"]);
    refused("min_amount: 100", "minimum: 100", 8, &["`min_amount`"]);
}

#[test]
fn what_librdkafka_refuses_is_shown_in_the_file() {
    refused("linger.ms", "lingr.ms", 4, &["unknown Kafka property", "did you mean `linger.ms`?"]);
    refused("linger.ms", "num.stream.threads", 4, &["unknown Kafka property", "librdkafka"]);
    refused("linger.ms: 5", "security.protocol: ${SECRET}", 4, &["this value", "sasl_ssl"]);
    refused("linger.ms", "ssl.truststore.location", 4, &["ssl.ca.location"]);
}

#[test]
fn a_file_that_cannot_be_read_is_bad_usage() {
    for (path, hint) in [("gone.yaml", "gone.yaml"), ("app", "did you mean app/pipeline.yaml?")] {
        let outcome = check(PIPELINE, &[path]);
        assert_eq!(outcome.status, Some(2));
        assert!(outcome.stderr.starts_with("error: cannot read the pipeline file"));
        assert!(outcome.stderr.contains(hint), "{}", outcome.stderr);
    }
}
