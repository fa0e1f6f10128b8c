//! A guest that misbehaves loses its call and nothing else.

use std::thread;
use std::time::Duration;

use serde_json::json;
use weir_engine::guest::{Trap, TrapKind};
use weir_pipeline::config::{Limits, Plugin};

use crate::harness::{Bench, NULL, config, failures, json_node, node, texts};

fn probe(limits: Limits) -> Bench {
    Bench::start(Plugin { limits, ..config("probe") }, "misbehave")
}

/// Misbehaves twice, and checks that the calls around each are served.
fn trap(limits: Limits, misdeed: &str) -> Trap {
    let mut bench = probe(limits);
    let request = json!({"do": misdeed}).to_string();
    let mut misbehave = || {
        let trap = bench.map_values(&["1", &request, "2"]).unwrap_err();
        assert_eq!(texts(&bench.map_values(&["3"]).unwrap().result), ["3"]);
        trap
    };
    assert_eq!(misbehave().kind, misbehave().kind);
    misbehave()
}

fn limits() -> Limits {
    config("probe").limits
}

#[test]
fn an_error_fails_one_row() {
    let mapped =
        probe(limits()).map_values(&["1", r#"{"do":"error"}"#, r#"{"do":"well"}"#]).unwrap();
    assert_eq!(texts(&mapped.result), ["1", NULL, r#"{"do":"well"}"#]);
    assert_eq!(failures(&mapped.failures), [(1, "asked to fail")]);
}

#[test]
fn a_panic_gives_its_message_file_and_line() {
    let source = include_str!("../../tests/plugins/probe/src/lib.rs");
    let line = 1 + source.lines().position(|line| line.contains("panic!")).unwrap();
    let Trap { kind, message } = trap(limits(), "panic");
    assert_eq!(kind, TrapKind::Crashed);
    assert!(message.starts_with(&format!("panicked at probe/src/lib.rs:{line}:")), "{message}");
    assert!(message.ends_with(": asked to panic"), "{message}");
}

#[test]
fn an_endless_loop_times_out() {
    let Trap { kind, message } =
        trap(Limits { timeout: Duration::from_secs(1), ..limits() }, "spin");
    assert_eq!(kind, TrapKind::TimedOut);
    assert!(message.starts_with("timed out after 1s"), "{message}");
    assert!(message.ends_with("raise `plugins.probe.limits.timeout`"), "{message}");
}

#[test]
fn a_memory_hog_meets_the_limit() {
    let expected =
        "reached its memory limit of 32.0 MiB; to allow more, raise `plugins.probe.limits.memory`";
    assert_eq!(
        trap(Limits { memory_bytes: 32 << 20, ..limits() }, "grow"),
        Trap::crashed(expected)
    );
}

#[test]
fn endless_recursion_is_a_trap_even_on_a_small_thread() {
    let mut bench = probe(limits());
    let recurse = move || bench.map_values(&[r#"{"do":"recurse"}"#]).unwrap_err();
    let on_small_thread = thread::Builder::new().stack_size(128 << 10).spawn(recurse).unwrap();
    for Trap { message, .. } in [on_small_thread.join().unwrap(), trap(limits(), "recurse")] {
        assert!(message.starts_with("stack overflow"), "{message}");
        assert!(message.ends_with("in `probe::recurse`"), "{message}");
    }
}

#[test]
fn a_new_instance_has_every_function_and_its_settings() {
    let plugin = Plugin { settings: json!({"tag": "blue"}), ..config("probe") };
    let mut bench = Bench::try_start(plugin, &["misbehave", "tag"], &json_node()).unwrap();
    bench.map_values(&[r#"{"do":"panic"}"#]).unwrap_err();
    let tagged = bench.call(&["[1]"], |guest, mut call| {
        call.function = 1;
        weir_engine::guest::Guest::map_values(guest, call)
    });
    assert_eq!(texts(&tagged.unwrap().result), [r#"{"tag":"blue","value":[1]}"#]);
}

#[test]
fn an_oversized_result_is_refused() {
    let mut bench = Bench::of("pad", &node(&["json"], "string"));
    let trap = bench.map_values(&[&(65 << 20).to_string()]).unwrap_err();
    assert!(trap.message.starts_with("returned more than 64.0 MiB at once"), "{}", trap.message);
    assert_eq!(texts(&bench.map_values(&["2"]).unwrap().result), ["  "]);
}
