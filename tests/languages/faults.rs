//! A function that goes wrong costs its own record, and says why.

use serde_json::{Value, json};

use crate::language::Language;
use crate::run::Run;
use crate::stateless::through;

in_every_language!(
    an_error_gives_its_message,
    a_panic_or_exception_gives_its_message_file_and_line,
    an_endless_loop_times_out,
    a_memory_hog_meets_the_limit,
    endless_recursion_runs_out_of_stack,
    malformed_input_fails_alone,
);

/// Puts a misdeed in the middle of a batch, checks that it fails alone, and returns its message.
fn message_of(plugin: &Value, misdeed: &str) -> String {
    let mut run = Run::once(plugin, &through("map_values: p.misbehave"));
    let culprit = format!(r#"b="{misdeed}""#);
    run.send("in", &[r#"a="before""#, &culprit, r#"c="after""#]);
    let failures = run.failures();
    let [(record, message)] = &failures[..] else { panic!("one should fail: {failures:?}") };
    assert_eq!(*record, culprit);
    run.send("in", &[r#"d="later""#]);
    assert_eq!(run.read("out"), [r#"a="before""#, r#"c="after""#, r#"d="later""#]);
    message.clone()
}

#[track_caller]
fn assert_mentions(message: &str, words: &str) {
    assert!(message.to_lowercase().contains(&words.to_lowercase()), "no `{words}` in: {message}");
}

fn an_error_gives_its_message(language: &Language) {
    let message = message_of(&language.plugin(), "error");
    assert_mentions(&message, "asked to fail");
    // In the others an error is a plain value, which has no place.
    if ["python", "js"].contains(&language.name) {
        assert_mentions(&message, &language.place_of("error"));
    }
}

fn a_panic_or_exception_gives_its_message_file_and_line(language: &Language) {
    let message = message_of(&language.plugin(), "panic");
    assert_mentions(&message, "asked to panic");
    assert_mentions(&message, &language.place_of("panic"));
}

fn an_endless_loop_times_out(language: &Language) {
    let mut plugin = language.plugin();
    plugin["limits"]["timeout"] = json!("1s");
    assert_mentions(&message_of(&plugin, "spin"), "timed out after 1s");
}

fn a_memory_hog_meets_the_limit(language: &Language) {
    assert_mentions(&message_of(&language.plugin(), "grow"), "memory limit of 256.0 MiB");
}

fn endless_recursion_runs_out_of_stack(language: &Language) {
    let message = message_of(&language.plugin(), "recurse");
    assert!(message.contains("stack") || message.contains("recursion"), "{message}");
}

fn malformed_input_fails_alone(language: &Language) {
    let mut run = Run::new(language, &through("map_values: p.wrap"));
    // Laid end to end, or joined by commas, some of these would pass for JSON.
    let malformed = ["b=[1", "c=2]", "d=1,2", "e=", "f=NaN", "g=1 2"];
    run.send("in", &["a=0"]);
    run.send("in", &malformed);
    run.push("in", &weir_test_support::Record::new("h", *b"\"\xff\""));
    run.send("in", &["i=9"]);
    let failed: Vec<_> = run.failures().into_iter().map(|(record, _)| record).collect();
    assert_eq!(failed, [&malformed[..], &["h=\"\u{fffd}\""]].concat());
    assert_eq!(run.read("out"), ["a=[0]", "i=[9]"]);
}
