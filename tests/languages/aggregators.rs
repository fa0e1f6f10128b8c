//! Reducers and aggregators. `tally` gives `"SUM/COUNT"`.

use crate::language::Language;
use crate::run::Run;
use crate::stateless::through;

in_every_language!(
    a_reducer_starts_from_its_first_value,
    a_reducer_merges_sessions,
    each_key_starts_from_its_own_initial_value,
    subtracting_the_last_row_deletes_the_group,
    a_record_between_two_sessions_merges_them,
    sliding_windows_share_no_accumulator,
    an_aggregator_sees_each_of_a_records_windows,
    an_aggregator_of_a_table_sees_both_keys,
    returning_null_deletes_the_accumulator,
    a_failed_record_leaves_no_trace_in_its_accumulator,
    older_accumulators_are_migrated_once,
);

/// Aggregates `records` in `window`, and gives each window's last result.
fn final_results(
    language: &Language,
    operation: &str,
    window: &str,
    records: &[&str],
) -> Vec<String> {
    let operation = format!("{operation}, window: {{ {window}, grace: 1s }}, emit: final");
    let mut run = Run::new(language, &through(&operation));
    run.send("in", records);
    run.drain();
    run.read("out")
}

fn a_reducer_starts_from_its_first_value(language: &Language) {
    let nodes = through("reduce: p.concatenate");
    let mut json = Run::new(language, &nodes);
    json.send("in", &[r#"a="x""#, r#"b="""#, r#"a="é""#, "a=<null>", r#"b="y""#]);
    assert_eq!(json.read("out"), [r#"a="x""#, r#"b="""#, r#"a="xé""#, r#"b="y""#]);

    let nodes = nodes.replace("stream: in", "stream: in, value_format: string");
    let mut text = Run::new(language, &nodes);
    text.send("in", &["a=x", "b=", "a=é", "b=y"]);
    assert_eq!(text.read("out"), ["a=x", "b=", "a=xé", "b=y"]);
}

fn a_reducer_merges_sessions(language: &Language) {
    let records = [r#"a="x"@100"#, r#"a="y"@120"#, r#"a="z"@110"#];
    let results = final_results(language, "reduce: p.concatenate", "session: 10ms", &records);
    assert_eq!(results, [r#"a="xyz""#]);
}

fn each_key_starts_from_its_own_initial_value(language: &Language) {
    let mut run = Run::new(language, &through("aggregate: p.tally"));
    run.send("in", &["a=1", "b=10", "a=2", "a=<null>"]);
    assert_eq!(run.read("out"), [r#"a="1/1""#, r#"b="10/1""#, r#"a="3/2""#]);
    run.send("in", &["b=20"]);
    assert_eq!(run.read("out"), [r#"b="30/2""#]);
    assert_eq!(run.stored("it"), [r#"a="3/2""#, r#"b="30/2""#]);
}

fn regrouped(language: &Language, aggregator: &str) -> Run {
    let nodes = through(&format!("group_by: p.parity, aggregate: p.{aggregator}"));
    Run::new(language, &nodes.replace("stream: in", "table: in"))
}

fn subtracting_the_last_row_deletes_the_group(language: &Language) {
    let mut run = regrouped(language, "tally");
    run.send("in", &["a=1", "b=3", "a=2", "b=<null>", "c=5"]);
    let updates = ["odd=1/1", "odd=4/2", "odd=3/1", "even=2/1", "odd=<null>", "odd=5/1"];
    let out: Vec<_> = run.read("out").iter().map(|update| update.replace('"', "")).collect();
    assert_eq!(out, updates);
}

fn a_record_between_two_sessions_merges_them(language: &Language) {
    let records = ["a=1@100", "a=2@120", "a=8@200", "a=4@110"];
    let results = final_results(language, "aggregate: p.tally", "session: 10ms", &records);
    assert_eq!(results, [r#"a="7/3""#, r#"a="8/1""#]);
}

fn sliding_windows_share_no_accumulator(language: &Language) {
    let records = ["a=1@100", "a=2@105"];
    let results = final_results(language, "aggregate: p.tally", "sliding: 10ms", &records);
    // The windows end at 100, 105 and 111. The second begins as a copy of the first.
    assert_eq!(results, [r#"a="1/1""#, r#"a="3/2""#, r#"a="2/1""#]);
}

fn an_aggregator_sees_each_of_a_records_windows(language: &Language) {
    let window = "hopping: 100ms, advance: 50ms";
    let results = final_results(language, "aggregate: p.trail", window, &["a=1@160"]);
    assert_eq!(results, [r#"a=[["a","a",100]]"#, r#"a=[["a","a",150]]"#]);
}

fn an_aggregator_of_a_table_sees_both_keys(language: &Language) {
    let mut run = regrouped(language, "trail");
    run.send("in", &["a=1", "b=3", "a=2"]);
    run.read("out");
    assert_eq!(run.stored("it"), [r#"even=[["a","even",null]]"#, r#"odd=[["b","odd",null]]"#]);
}

fn returning_null_deletes_the_accumulator(language: &Language) {
    let mut run = Run::new(language, &through("aggregate: p.trail"));
    // An aggregate drops a tombstone itself, but passes on a JSON null.
    run.send("in", &["a=1", "a=null", "a=1"]);
    let fresh = r#"a=[["a","a",null]]"#;
    assert_eq!(run.read("out"), [fresh, "a=<null>", fresh]);
}

fn a_failed_record_leaves_no_trace_in_its_accumulator(language: &Language) {
    let mut run = Run::new(language, &through("aggregate: p.tally"));
    run.send("in", &["a=1", "a=13", "a=2"]);
    let [(record, message)] = &run.failures()[..] else { panic!("one record should fail") };
    assert!(record == "a=13" && message.contains("asked to fail"), "{record}: {message}");
    assert_eq!(run.read("out"), [r#"a="1/1""#, r#"a="3/2""#]);
}

fn older_accumulators_are_migrated_once(language: &Language) {
    let mut run = Run::new(language, &through("aggregate: p.old_tally"));
    run.send("in", &["a=1", "a=2", "b=5"]);
    assert_eq!(run.read("out"), ["a=[1,1]", "a=[3,2]", "b=[5,1]"]);

    for (number, tally) in [("a=4", r#"a="7/3""#), ("a=8", r#"a="15/4""#)] {
        run.restart_with(language, &through("aggregate: p.tally"));
        run.send("in", &[number]);
        assert_eq!(run.read("out"), [tally]);
        // No record has touched `b`, so the query migrates it.
        assert_eq!(run.stored("it"), [tally, r#"b="5/1""#]);
    }
}
