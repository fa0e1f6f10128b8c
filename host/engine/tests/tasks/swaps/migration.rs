//! Stored values reach every reader in the current version, and are converted only when read.

use weir_engine::TaskError;

use super::code::Code;
use super::fleet::Fleet;

const SUMS: &str = "nodes:
  in: { stream: in }
  ask: { stream: ask }
  sums: { from: in, aggregate: p.sum }
  ";

fn version(version: u32) -> Code {
    Code { version, ..Code::default() }
}

/// Leaves `a`, `b` and `c` with the sums 1, 2 and 3 in versions 0, 1 and 2, under version 3.
fn with_three_versions(file: &str) -> Fleet {
    let mut fleet = Fleet::new(file, 1, 100);
    for (next, key) in (1..).zip(["a", "b", "c"]) {
        fleet.send("in", key, &next.to_string(), 1);
        fleet.settle();
        fleet.deploy(file, &version(next), &[]);
    }
    fleet.settle();
    assert_eq!(fleet.members[0].guest.migrated, 0);
    fleet
}

#[test]
fn processing_and_queries_convert_each_version() {
    let mut fleet = with_three_versions(SUMS);
    fleet.send("in", "a", "10", 2);
    fleet.settle();
    assert_eq!(fleet.members[0].guest.migrated, 1);
    assert_eq!(fleet.query("sums"), [r#"a={"v3":11}"#, r#"b={"v3":2}"#, r#"c={"v3":3}"#]);
    assert_eq!(fleet.members[0].guest.migrated, 3);
}

#[test]
fn windows_of_different_versions_merge_slide_and_close() {
    let windows = [
        ("session: 10ms", vec![7]),
        ("sliding: 10ms", vec![1, 5, 4, 6, 2]),
        ("tumbling: 20ms", vec![5, 2]),
    ];
    for (window, sums) in windows {
        let file = format!(
            "{SUMS}w: {{ from: ask, aggregate: p.sum, window: {{ {window}, grace: 50ms }}, emit: final, to: out }}"
        );
        let mut fleet = Fleet::new(&file, 1, 100);
        for (next, (number, time)) in (1..).zip([("1", 10), ("2", 26), ("4", 18)]) {
            fleet.send("ask", "k", number, time);
            fleet.settle();
            fleet.deploy(&file, &version(next), &[]);
        }
        fleet.send("ask", "other", "0", 1000);
        fleet.settle();
        let expected = sums.iter().map(|sum| format!(r#"k={{"v3":{sum}}}"#));
        assert_eq!(fleet.read("out"), Vec::from_iter(expected), "{window}");
    }
}

#[test]
fn a_join_sees_the_current_version() {
    let mut fleet =
        with_three_versions(&format!("{SUMS}j: {{ from: ask, join: {{ with: sums }}, to: out }}"));
    fleet.send("ask", "b", "0", 2);
    fleet.settle();
    assert_eq!(fleet.read("out"), [r#"b={"left":0,"right":{"v3":2}}"#]);
}

#[test]
fn a_retraction_takes_out_the_row_in_the_current_version() {
    let total = "all: { from: kept, aggregate: p.sum, group_by: p.all }";
    let mut fleet =
        with_three_versions(&format!("{SUMS}kept: {{ from: sums, filter: p.any }}\n  {total}"));
    ["a", "b", "a", "c"].into_iter().for_each(|key| fleet.send("in", key, "10", 2));
    fleet.settle();
    assert_eq!(fleet.query("all"), [r#"all={"v3":46}"#]);
}

#[test]
fn changes_on_their_way_to_a_group_are_applied_before_a_migration() {
    let file = format!("{SUMS}all: {{ from: sums, aggregate: p.sum, group_by: p.all }}");
    let mut fleet = Fleet::new(&file, 1, 100);
    ["1", "2"].into_iter().for_each(|number| fleet.send("in", "a", number, 1));
    fleet.step(0).unwrap();
    fleet.deploy(&file, &version(1), &[]);
    fleet.send("in", "a", "4", 1);
    fleet.settle();
    assert_eq!(fleet.query("all"), [r#"all={"v1":7}"#]);
}

#[test]
fn a_foreign_key_still_finds_a_row_that_was_written_before_a_migration() {
    let file = format!(
        "{SUMS}t: {{ table: t }}\n  j: {{ from: sums, join: {{ with: t, by: p.all }}, to: out }}"
    );
    let mut fleet = with_three_versions(&file);
    fleet.send("t", "all", "9", 2);
    fleet.settle();
    let joined = |(key, sum)| format!(r#"{key}={{"left":{{"v3":{sum}}},"right":9}}"#);
    assert_eq!(fleet.read("out"), [("a", 1), ("b", 2), ("c", 3)].map(joined));
}

fn reading(function: &str, more: &str) -> String {
    format!(
        "{SUMS}p: {{ from: ask, process: {{ using: p.{function}, reads: [sums] }}, to: out, {more} }}"
    )
}

#[test]
fn a_processor_reads_an_aggregate_in_the_current_version() {
    let mut fleet = with_three_versions(&reading("recall", ""));
    ["a", "none", "c", "a"].into_iter().for_each(|key| fleet.send("ask", key, "0", 2));
    fleet.settle();
    let expected = [r#"a={"v3":1}"#, "none=null", r#"c={"v3":3}"#, r#"a={"v3":1}"#];
    assert_eq!(fleet.read("out"), expected);
    assert_eq!(fleet.members[0].guest.migrated, 2);

    let mut fleet = with_three_versions(&reading("list", ""));
    fleet.send("in", "b", "10", 2);
    fleet.send("ask", "k", "0", 3);
    fleet.settle();
    assert_eq!(fleet.read("out"), [r#"k=[{"v3":1},{"v3":12},{"v3":3}]"#]);
}

#[test]
fn a_row_that_cannot_be_migrated_fails_only_the_record_that_reads_it() {
    let refusing = Code { refuses: Some(2), ..version(3) };
    let mut fleet = with_three_versions(&reading("recall", ""));
    fleet.deploy(&reading("recall", ""), &refusing, &[]);
    ["a", "b", "c"].into_iter().for_each(|key| fleet.send("ask", key, "0", 2));
    let Err(TaskError::Halted(failure)) = fleet.try_settle() else { panic!("it did not halt") };
    assert!(
        failure.to_string().ends_with("offset 1: a row of `sums` cannot be migrated: not 2"),
        "{failure}"
    );
    fleet.deploy(&reading("recall", "on_error: skip"), &refusing, &[]);
    fleet.settle();
    assert_eq!(fleet.read("out"), [r#"a={"v3":1}"#, r#"c={"v3":3}"#]);
}
