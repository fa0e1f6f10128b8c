//! The sandbox as a user meets it, through `weir run --input`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use weir_test_support::{plugin, weir_binary};

use crate::harness::cache;

struct Run {
    status: Option<i32>,
    records: Vec<Value>,
    log: String,
}

impl Run {
    fn values(&self, topic: &str) -> Vec<Value> {
        let on_topic = self.records.iter().filter(|record| record["topic"] == topic);
        on_topic.map(|record| record["value"].clone()).collect()
    }
}

/// Sends the values, all with one key, through `node`, from the topic `in` to the topic `out`.
fn run(name: &str, limits: &str, node: &str, values: &[Value]) -> Run {
    let pipeline = format!(
        "application: sandbox
plugins:
  {name}: {{ path: {path:?}, limits: {{ {limits} }} }}
nodes:
  input: {{ stream: in }}
  checked: {{ from: input, {node}, to: out }}
",
        path = plugin(name)
    );
    let event = |(index, value)| {
        format!(
            "{}\n",
            json!({"topic": "in", "key": "k", "value": value, "timestamp": 1000 + index})
        )
    };
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("pipeline.yaml"), pipeline).unwrap();
    let events: String = values.iter().enumerate().map(event).collect();
    fs::write(directory.path().join("events.jsonl"), events).unwrap();

    let mut command = Command::new(weir_binary());
    command.args(["run", "pipeline.yaml", "--input", "events.jsonl"]).current_dir(&directory);
    let output = command.env("WEIR_CACHE", cache()).env_remove("WEIR_LOG").output().unwrap();
    let records = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    Run {
        status: output.status.code(),
        records: records.collect::<Result<_, _>>().unwrap(),
        log: String::from_utf8_lossy(&output.stderr).into(),
    }
}

const PATIENT: &str = "timeout: 2m";

/// The third of five records misbehaves, under each policy, in a stateless and a stateful node.
fn affects_only_its_record(misdeed: &str, limits: &str, reason: &str) {
    let request = json!({"do": misdeed});
    let values = [json!("a"), json!("b"), request.clone(), json!("c"), json!("d")];
    let operations = [
        ("map_values: probe.misbehave", "probe.misbehave", ["a", "b", "c", "d"].map(Value::from)),
        (
            "emit: every, aggregate: probe.count_behaved",
            "probe.count_behaved",
            [1, 2, 3, 4].map(Value::from),
        ),
    ];
    for (operation, function, results) in operations {
        let under =
            |policy| run("probe", limits, &format!("{operation}, on_error: {policy}"), &values);
        let assert_explains = |text: &str| {
            for part in ["`checked`", function, "topic `in`, partition 0, offset 2", reason] {
                assert!(text.contains(part), "no {part} in: {text}");
            }
        };

        let failed = under("fail");
        assert_eq!(
            (failed.status, &*failed.values("out")),
            (Some(1), &results[..2]),
            "{}",
            failed.log
        );
        assert_explains(&failed.log);

        let skipped = under("skip");
        assert_eq!(
            (skipped.status, &*skipped.values("out")),
            (Some(0), &results[..]),
            "{}",
            skipped.log
        );
        assert_explains(&skipped.log);

        let diverted = under("{ dead_letter: dead }");
        assert_eq!(
            (diverted.status, &*diverted.values("out")),
            (Some(0), &results[..]),
            "{}",
            diverted.log
        );
        assert_eq!(diverted.values("dead"), std::slice::from_ref(&request));
        let letter = diverted.records.iter().find(|record| record["topic"] == "dead").unwrap();
        let header = |name| letter["headers"][format!("weir.error.{name}")].as_str().unwrap();
        assert_eq!(
            ["node", "topic", "partition", "offset"].map(header),
            ["checked", "in", "0", "2"]
        );
        assert_eq!(header("function"), function);
        assert!(header("message").contains(reason), "{letter}");
    }
}

#[test]
fn an_error_affects_only_its_record() {
    affects_only_its_record("error", PATIENT, "asked to fail");
}

#[test]
fn a_panic_affects_only_its_record() {
    affects_only_its_record("panic", PATIENT, "asked to panic");
}

#[test]
fn an_endless_loop_affects_only_its_record() {
    affects_only_its_record("spin", "timeout: 1s", "timed out after 1s");
}

#[test]
fn a_memory_hog_affects_only_its_record() {
    affects_only_its_record("grow", "timeout: 2m, memory: 16MiB", "memory limit of 16.0 MiB");
}

#[test]
fn endless_recursion_affects_only_its_record() {
    affects_only_its_record("recurse", PATIENT, "stack overflow");
}

#[test]
fn what_a_plugin_logs_or_prints_is_labelled() {
    let announced = run("kinds", PATIENT, "map_values: kinds.announce", &[json!(7)]);
    for line in ["INFO printed 7", "WARN logged 7"] {
        let labelled = format!(r#"{line} plugin="kinds" function="announce" node="checked""#);
        assert!(announced.log.contains(&labelled), "{}", announced.log);
    }
}

#[test]
fn a_flood_of_output_is_cut_off() {
    let flooded = run("system", PATIENT, "map_values: system.print", &[json!(5000)]);
    assert_eq!(flooded.values("out"), [5000], "{}", flooded.log);
    assert!(
        flooded.log.contains(r#"INFO line 199 plugin="system" function="print""#),
        "{}",
        flooded.log
    );
    assert!(flooded.log.contains("dropping the excess"), "{}", flooded.log);
    assert!(flooded.log.lines().count() < 4000);
}

#[test]
fn a_processor_runs_on_the_engines_stores_and_timers() {
    let node = "on_error: skip, process: { using: kinds.remind, stores: { pending: {} } }";
    let reminded = run("kinds", PATIENT, node, &[2, 100, -1, 1, 0].map(Value::from));
    // Each reminder fires after the record that reaches its time, and lists those still pending.
    let expected = [json!(["1002", [1101]]), json!(["1004", [1101]])];
    assert_eq!(reminded.values("out"), expected, "{}", reminded.log);
}
