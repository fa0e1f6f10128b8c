//! Stores, timers and ports, through the processor `script`, which takes a list of steps.

use serde_json::{Value, json};
use weir_test_support::Record;

use crate::language::Language;
use crate::run::{Run, START};

in_every_language!(
    reads_see_earlier_writes,
    scans_merge_stored_entries_with_new_writes,
    a_long_scan_misses_nothing,
    a_table_is_read_as_of_each_record,
    records_go_to_ports,
    timers_fire_in_order_between_records,
    timers_move_and_cancel,
    timers_outlast_a_restart,
    wall_clock_timers_follow_the_clock,
    schedules_keep_their_grid,
    a_failed_event_leaves_no_effect,
    older_values_are_migrated_when_read,
);

pub const NODES: &str = "in: { stream: in }
    prices: { table: prices }
    it: { from: in, to: out, process: { using: p.script, stores: { notes: {} }, reads: [prices], ports: [side, ticks] } }
    side: { from: it.side, to: side }
    ticks: { from: it.ticks, to: ticks }";

fn script(run: &mut Run, key: &str, timestamp: i64, steps: impl IntoIterator<Item = Value>) {
    run.push("in", &Record::new(key, Value::from_iter(steps).to_string()).at(timestamp));
}

fn step(op: &str, key: &str) -> Value {
    json!({"op": op, "key": key})
}

fn put(key: &str, value: impl Into<Value>) -> Value {
    json!({"op": "put", "key": key, "value": value.into()})
}

fn timer(op: &str, name: &str, at: i64) -> Value {
    json!({"op": op, "name": name, "at": at})
}

fn reads_see_earlier_writes(language: &Language) {
    let mut run = Run::new(language, NODES);
    script(&mut run, "a", 1, [step("get", "a"), put("a", 0), step("get", "a"), put("é", "x")]);
    script(&mut run, "b", 2, [step("get", "a"), step("delete", "a"), put("b", json!([1]))]);
    script(&mut run, "a", 3, [step("get", "a")]);
    assert_eq!(run.read("out"), ["a=<null>", "a=0", "b=0", "a=<null>"]);
    assert_eq!(run.stored("it.notes"), ["b=[1]", r#"é="x""#]);

    script(&mut run, "b", 4, [step("get", "b"), put("b", Value::Null), step("get", "é")]);
    assert_eq!(run.read("out"), ["b=[1]", r#"b="x""#]);
    assert_eq!(run.stored("it.notes"), [r#"é="x""#]);
}

fn scans_merge_stored_entries_with_new_writes(language: &Language) {
    let mut run = Run::new(language, NODES);
    script(&mut run, "k", 1, [put("a", 1), put("b1", 2), put("b3", 3), put("c", 4)]);
    run.read("out");
    script(&mut run, "k", 2, [put("b2", 5), step("delete", "b3")]);
    let down = json!({"op": "down", "key": "b1", "end": "c"});
    let scans = [step("all", ""), put("bé", 6), step("prefix", "b"), down, step("prefix", "z")];
    script(&mut run, "k", 3, scans);
    let expected = [
        r#"k=[["a",1],["b1",2],["b2",5],["c",4]]"#,
        r#"k=[["b1",2],["b2",5],["bé",6]]"#,
        r#"k=[["bé",6],["b2",5],["b1",2]]"#,
        "k=[]",
    ];
    assert_eq!(run.read("out"), expected);
}

fn a_long_scan_misses_nothing(language: &Language) {
    let mut run = Run::new(language, NODES);
    let mut entries: Vec<_> = (0..3000).map(|number| (format!("n{number}"), number)).collect();
    script(&mut run, "k", 1, entries.iter().map(|(key, number)| put(key, *number)));
    script(&mut run, "k", 2, [step("all", ""), json!({"op": "down", "key": "n", "end": "o"})]);
    entries.sort();
    let descending: Vec<_> = entries.iter().rev().collect();
    assert_eq!(run.read("out"), [json!(entries), json!(descending)].map(|all| format!("k={all}")));
}

fn a_table_is_read_as_of_each_record(language: &Language) {
    let mut run = Run::new(language, NODES);
    for (timestamp, price) in [(10, "tea=3@11"), (20, "tea=4@21"), (30, "tea=<null>@31")] {
        script(&mut run, "tea", timestamp, [step("look", "tea")]);
        run.send("prices", &[price]);
    }
    script(&mut run, "tea", 40, [step("look", "tea")]);
    assert_eq!(run.read("out"), ["tea=<null>", "tea=3", "tea=4", "tea=<null>"]);
}

fn records_go_to_ports(language: &Language) {
    let mut run = Run::new(language, NODES);
    let send = |port| json!({"op": "send", "name": port, "key": "new", "value": {"n": 1}});
    script(&mut run, "a", 7, [send("side")]);
    script(&mut run, "b", 8, [send("nowhere")]);
    let [(_, message)] = &run.failures()[..] else { panic!("one record should fail") };
    assert!(message.contains("nowhere"), "{message}");
    assert_eq!(run.take("side"), [Record::new("new", r#"{"n":1}"#).at(7).on_partition(0)]);
    assert!(run.read("out").is_empty());
}

/// A timer emits its name, its time and its key's note.
fn timers_fire_in_order_between_records(language: &Language) {
    let mut run = Run::new(language, NODES);
    let for_b = json!({"op": "set_for", "key": "b", "name": "other", "at": 20});
    let timers = [timer("set", "late", 90), timer("set", "soon", 20), for_b];
    script(&mut run, "a", 10, timers.into_iter().chain([put("a", 1)]));
    // Timers fire after the record that brings their time, and before the next.
    script(&mut run, "c", 25, [put("a", 2)]);
    script(&mut run, "c", 30, [step("get", "a"), put("a", 3)]);
    assert_eq!(run.read("out"), [r#"a=["soon",20,2]"#, r#"b=["other",20,null]"#, "c=2"]);
    run.advance(89);
    assert!(run.read("out").is_empty());
    run.advance(90);
    assert_eq!(run.take("out"), [Record::new("a", r#"["late",90,3]"#).at(90).on_partition(0)]);
}

fn timers_move_and_cancel(language: &Language) {
    let mut run = Run::new(language, NODES);
    script(&mut run, "a", 10, [timer("set", "moved", 20), timer("set", "gone", 20)]);
    script(&mut run, "b", 10, [timer("set", "gone", 20)]);
    run.read("out");
    script(&mut run, "a", 15, [timer("set", "moved", 40), timer("cancel", "gone", 0)]);
    script(&mut run, "c", 30, []);
    script(&mut run, "c", 50, []);
    assert_eq!(run.read("out"), [r#"b=["gone",20,null]"#, r#"a=["moved",40,null]"#]);
}

fn timers_outlast_a_restart(language: &Language) {
    let mut run = Run::new(language, NODES);
    script(&mut run, "a", 10, [timer("set", "far", START), put("a", "kept")]);
    run.read("out");
    run.restart_with(language, NODES);
    run.advance(START);
    assert_eq!(run.read("out"), [format!(r#"a=["far",{START},"kept"]"#)]);
}

fn wall_clock_timers_follow_the_clock(language: &Language) {
    let mut run = Run::new(language, NODES);
    let due = START + 5000;
    script(&mut run, "a", 10, [timer("set_wall_clock", "alarm", due)]);
    run.advance(due + 1);
    assert!(run.read("out").is_empty());
    run.now = due;
    assert_eq!(run.read("out"), [format!(r#"a=["alarm",{due},null]"#)]);
}

fn schedules_keep_their_grid(language: &Language) {
    let mut run = Run::new(language, NODES);
    for timestamp in [1000, 59_999, 60_000, 200_000, 239_999, 240_001] {
        script(&mut run, "a", timestamp, []);
    }
    assert_eq!(
        run.read("ticks"),
        ["minute=1000", "minute=60000", "minute=200000", "minute=240001"]
    );
    run.now += 3_599_999;
    assert!(run.read("ticks").is_empty());
    run.now += 1;
    assert_eq!(run.read("ticks"), [format!("hour={}", run.now)]);
}

fn a_failed_event_leaves_no_effect(language: &Language) {
    for (fault, words) in [("error", "asked to fail"), ("panic", "asked to panic")] {
        let mut run = Run::new(language, NODES);
        script(&mut run, "a", 1, [put("a", 1)]);
        // The scan hands the first write to weir before the event fails.
        let effects = [put("a", 2), step("all", ""), put("b", 3), timer("set", "never", 5)];
        script(&mut run, "a", 2, effects.into_iter().chain([step(fault, "")]));
        script(&mut run, "a", 9, [step("get", "a"), step("all", "")]);
        let [(_, message)] = &run.failures()[..] else { panic!("one record should fail") };
        assert!(message.contains(words), "{message}");
        assert_eq!(run.read("out"), ["a=1", r#"a=[["a",1]]"#]);
    }
}

fn older_values_are_migrated_when_read(language: &Language) {
    let mut run = Run::new(language, &NODES.replace("p.script", "p.old_script"));
    run.send("in", &["a=1", "b=2"]);
    run.read("out");
    run.restart_with(language, NODES);
    script(&mut run, "a", 2000, [step("get", "a"), put("a", 3)]);
    assert_eq!(run.read("out"), [r#"a=[1,0,"notes"]"#]);
    script(&mut run, "a", 2001, [step("all", "")]);
    assert_eq!(run.read("out"), [r#"a=[["a",3],["b",[2,0,"notes"]]]"#]);
}
