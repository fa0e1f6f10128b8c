//! `stream: { pattern }`: which topics it reads, and how it is lowered.

use weir_pipeline::topology::Op;
use weir_pipeline::{Matches, Parsed};

use crate::invariants;
use crate::support::{Plan, file, parse, refused};

const COUNTS: &str = "in: { stream: { pattern: 'in-.*' }, start: latest }
                      counts: { from: in, count: {} }";

/// Lowers `parsed` again, for a cluster that has the topics in `names`.
fn among(parsed: &Parsed, names: &str) -> Parsed {
    let existing = names.split_whitespace().map(String::from).collect();
    let matched = parsed.with_matches(&parsed.find_matches(&existing, parsed.matches())).unwrap();
    invariants::check(&matched.pipeline().topology);
    matched
}

fn topics(parsed: &Parsed) -> Vec<&str> {
    parsed.matches().topics().collect()
}

#[test]
fn a_pattern_matches_whole_names() {
    let parsed = parse(file("in: { stream: { pattern: 'a|ab|c.' }, to: out }")).unwrap();
    assert_eq!(topics(&among(&parsed, "a ab abc xa c cd cde")), ["a", "ab", "cd"]);
}

#[test]
fn no_pattern_reads_what_weir_or_kafka_writes() {
    let nodes = "^on_error: { dead_letter: letters }
                 in: { stream: { pattern: '.*' }, to: out, on_error: { dead_letter: own } }";
    let existing =
        "out letters own __consumer_offsets app.tasks app.gone._3.changelog app.x.reroute
                    other.topics other.instances other.tokens other.n.repartition other.n.ids
                    app.events other.events forum.topics release.notes.changelog";
    assert_eq!(
        topics(&among(&parse(file(nodes)).unwrap(), existing)),
        ["app.events", "forum.topics", "other.events", "release.notes.changelog"]
    );
}

#[test]
fn a_later_topic_is_read_from_its_start_and_moves_no_key() {
    let first = among(&parse(file(COUNTS)).unwrap(), "in-b");
    let third = among(&among(&first, "in-a in-b"), "in-a in-b in-c");
    let plan = Plan(third.pipeline().topology.clone());
    assert_eq!(plan.stages(), ["in/topic/in-a in/topic/in-b in/topic/in-c in counts"]);
    let starts_at_latest =
        |key| matches!(&plan.operator(key).op, Op::Source(it) if it.start_at_latest);
    let keys = ["in/topic/in-a", "in/topic/in-b", "in/topic/in-c"];
    assert_eq!(keys.map(starts_at_latest), [false, true, false]);
    assert_eq!(Plan(first.pipeline().topology.clone()).stages(), ["in/topic/in-b in counts"]);
}

#[test]
fn a_missing_topic_has_no_partitions_and_shrinks_nothing() {
    let nodes = "in: { stream: { pattern: 'in-.*' } }
                 spread: { from: in, repartition: {}, to: out }";
    let parsed = among(&parse(file(nodes)).unwrap(), "in-a in-b");
    let topology = &parsed.pipeline().topology;
    let counts = |existing: &[(&str, u32)]| {
        let count = |name: &str| existing.iter().find(|it| it.0 == name).map(|it| it.1);
        let layout = topology.layout_in(&count).unwrap();
        (layout.topics, layout.stages)
    };
    let [out, spread] = [("out", 1), ("app.spread.repartition", 6)];
    assert_eq!(counts(&[("in-a", 2), ("in-b", 6), out]), (vec![2, 6, 6, 1], vec![6, 6]));
    assert_eq!(counts(&[("in-a", 2), out, spread]), (vec![2, 0, 6, 1], vec![2, 6]));
    assert_eq!(counts(&[out, spread]), (vec![0, 0, 6, 1], vec![1, 6]));
}

#[test]
fn a_topic_that_another_node_names_is_read_once() {
    let nodes = "in: { stream: { pattern: 'in-.*' }, to: out }
                 rows: { table: in-rows }";
    let parsed = among(&parse(file(nodes)).unwrap(), "in-a in-rows");
    let plan = Plan(parsed.pipeline().topology.clone());
    assert_eq!(plan.readers("in/topic/in-rows"), ["in", "rows"]);
    assert!(!plan.0.is_optional(plan.operator("in/topic/in-rows").op.topic_read().unwrap()));
}

#[test]
fn a_summary_shows_the_pattern() {
    let parsed = parse(file(COUNTS)).unwrap();
    assert_eq!(*parsed.matches(), Matches::default());
    assert_eq!(parsed.summary().nodes[0].operation, "topics that match in-.*");
    assert_eq!(parsed.summary().stages[0].reads, ["in-.*"]);
    assert!(parsed.flowchart().contains("t0[/\"in-.#42;\"/]"), "{}", parsed.flowchart());
}

#[test]
fn mistakes_in_patterns_are_reported_where_they_are() {
    let whole = "a regular expression for whole names";
    refused("a: { stream: { pattern: »'in-(' } }", "invalid regular expression: unclosed", whole);
    refused("a: { stream: { pattern: »'a)|(b' } }", "invalid regular expression: unopened", whole);
    refused("a: { stream: { pattern: »'' } }", "not a valid value for `pattern`", whole);
    refused("a: { table: »{ pattern: x } }", "a `table` reads one topic", "`to_table`");
    refused("a: { global: »{ pattern: x } }", "takes no pattern", "`to_table`");
    refused("a: { stream: »in-.* }", "not a topic's name", "`stream: { pattern: 'in-.*' }`");
    refused("a: { stream: »in-* }", "not a topic's name", "`stream: { pattern: 'in-.*' }`");
    refused(
        "a: { stream: { pattern: »'s|x' }, value_format: string }",
        "`s` also reads `s`, with a different `value_format`",
        "a topic is read once",
    );
}
