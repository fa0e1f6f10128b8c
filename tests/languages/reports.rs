//! What functions print, log and count.

use std::process::Command;
use std::time::Instant;

use serde_json::json;
use tempfile::NamedTempFile;
use weir_test_support::weir_binary;
use weir_wasm::MetricValue;

use crate::language::{Language, pipeline_file};
use crate::run::Run;
use crate::stateless::through;

in_every_language!(
    prints_and_logs_reach_the_log_with_their_origin,
    a_flood_of_lines_is_cut_off,
    metrics_add_up_over_calls,
);

/// The log of a weir that announces the numbers below `count`. Its stdout must hold only results.
fn log_of(language: &Language, count: usize) -> String {
    let plugins = json!({"p": language.plugin()});
    let pipeline = pipeline_file(&plugins, &through("map_values: p.announce"));
    let input = NamedTempFile::new().unwrap();
    std::fs::write(&input, (0..count).map(|number| format!("{number}\n")).collect::<String>())
        .unwrap();
    let output = Command::new(weir_binary())
        .arg("run")
        .arg(pipeline.path())
        .arg(format!("--input=in={}", input.path().display()))
        .env_remove("WEIR_LOG")
        .output()
        .unwrap();
    let [results, log] = [output.stdout, output.stderr].map(|out| String::from_utf8(out).unwrap());
    assert!(output.status.success(), "{log}");
    assert_eq!(results.lines().count(), count);
    log
}

fn prints_and_logs_reach_the_log_with_their_origin(language: &Language) {
    let log = log_of(language, 2);
    for line in ["INFO printed 0", "INFO printed 1", "WARN logged 0", "WARN logged 1"] {
        let labelled = format!(r#"{line} plugin="p" function="announce" node="it""#);
        assert_eq!(log.matches(&labelled).count(), 1, "{labelled} in:\n{log}");
    }
}

fn a_flood_of_lines_is_cut_off(language: &Language) {
    language.plugin();
    let start = Instant::now();
    let log = log_of(language, 10_000);
    // 200 at once, then 20 a second.
    let allowed = 200 + 20 * (start.elapsed().as_secs() as usize + 1);
    let lines = log.lines().filter(|line| line.contains(r#"function="announce""#)).count();
    assert!((200..=allowed).contains(&lines), "{lines} lines, of {allowed} allowed");
    assert!(log.contains("dropping the excess"), "{log}");
}

fn metrics_add_up_over_calls(language: &Language) {
    let mut run = Run::once(&language.plugin(), &through("map_values: p.announce"));
    for batch in [&["a=7", "b=30"][..], &["c=5"]] {
        run.send("in", batch);
        assert_eq!(run.read("out"), batch);
    }
    let metrics = run.application.plugins().metrics();
    let value = |name| {
        &metrics.iter().find(|metric| metric.node == "it" && metric.name == name).unwrap().value
    };
    assert_eq!(*value("seen"), MetricValue::Counter(3.0));
    assert_eq!(*value("latest"), MetricValue::Gauge(5.0));
    let MetricValue::Histogram(sizes) = value("sizes") else { panic!("not a histogram") };
    assert_eq!((sizes.count, sizes.sum), (3, 42.0));
}
