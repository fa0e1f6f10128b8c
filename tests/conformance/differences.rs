//! Where weir departs from Kafka Streams on purpose. Each test shows what both do.
//! docs/kafka-streams.md has the same list.

use serde_json::{Value, json};

use crate::case::{Case, Event, Outputs, Row};
use crate::engine::{self, Plan};
use crate::oracle::{Oracle, Setup};

/// Both sides' records on the topic `out`.
#[track_caller]
fn assert_outputs(case: &Case, kafka_streams: &str, weir: &str) {
    let stock = Oracle::start().run(case, Setup::Stock).expect("Kafka Streams runs it");
    assert_eq!(shown(&stock), kafka_streams, "Kafka Streams");
    assert_eq!(shown(&weir_outputs(case)), weir, "weir");
}

fn weir_outputs(case: &Case) -> Outputs {
    let pipeline = engine::compile(case).expect("a valid pipeline");
    engine::run(case, &pipeline, Plan::default()).expect("weir runs it").outputs
}

fn shown(outputs: &Outputs) -> String {
    let rows = outputs.get("out").into_iter().flatten();
    rows.map(|row| format!("{row:?}")).collect::<Vec<_>>().join(" ")
}

fn counts(window: Value, emit: &str, input: Vec<Event>) -> Case {
    let count = json!({ "from": "in", "count": {}, "window": window, "emit": emit, "to": "out" });
    Case::new(json!([["in", { "stream": "in" }], ["counts", count]]), input)
}

fn at(key: &str, timestamp: i64) -> Event {
    Event::record("in", key, "v", timestamp)
}

#[test]
fn a_final_result_survives_a_jump_in_time() {
    let window = json!({ "tumbling": "10ms", "grace": "0ms" });
    let case = counts(window, "final", vec![at("a", 1), at("a", 100)]);
    assert_outputs(&case, "", "a[0,10]=1@1");
}

#[test]
fn retention_never_hides_an_open_session() {
    let window = json!({ "session": "10ms", "grace": "0ms" });
    let case = counts(window, "every", vec![at("a", 0), at("b", 10), at("a", 10)]);
    assert_outputs(
        &case,
        "a[0,0]=1@0 b[10,10]=1@10 a[10,10]=1@10",
        "a[0,0]=1@0 b[10,10]=1@10 a[0,0]=<null>@0 a[0,10]=2@10",
    );
}

#[test]
fn an_unmatched_record_leaves_as_soon_as_its_window_closes() {
    let join = json!({ "with": "right", "type": "left", "within": "5ms", "grace": "0ms" });
    let nodes = json!([
        ["in", { "stream": "in" }],
        ["right", { "stream": "right" }],
        ["joined", { "from": "in", "join": join, "to": "out" }],
    ]);
    // The scan at 6 remembers 4 as the oldest record still waiting, though 2 is older.
    let input = vec![at("a", 0), at("b", 2), at("c", 4), at("d", 6), at("e", 8)];
    assert_outputs(&Case::new(nodes, input), "a={v,null}@0", "a={v,null}@0 b={v,null}@2");
}

#[test]
fn a_closed_window_stays_closed_after_a_restart() {
    let window = json!({ "hopping": "10ms", "advance": "5ms", "grace": "0ms" });
    let case = counts(window, "every", vec![at("a", 10), Event::Restart, at("b", 3)]);
    let before = "a[5,15]=1@10 a[10,20]=1@10";
    assert_outputs(&case, &format!("{before} b[0,10]=1@3"), before);
}

#[test]
fn stream_time_does_not_pass_the_clock() {
    let window = json!({ "tumbling": "10ms", "grace": "0ms" });
    let case = Case { clock_lag: 95, ..counts(window, "every", vec![at("a", 100), at("b", 5)]) };
    assert_outputs(&case, "a[100,110]=1@100", "a[100,110]=1@100 b[0,10]=1@5");
}

/// Here weir does as Kafka Streams does on a cluster, and its test driver is the odd one out.
#[test]
fn each_stage_has_its_own_stream_time() {
    let process = json!({ "using": "f.ticker", "stores": { "notes": {} } });
    let nodes = json!([
        ["in", { "stream": "in" }],
        ["ticks", { "from": "in", "process": process, "to": "out" }],
        ["unrelated", { "stream": "unrelated", "to": "elsewhere" }],
    ]);
    let input = vec![at("a", 0), at("b", 1), Event::record("unrelated", "c", "v", 50)];
    assert_outputs(&Case::new(nodes, input), "a=null~v@0 b=null~v@50", "a=null~v@0");
}

/// Without its cache, Kafka Streams takes a new row's initial count of 0 out of its group.
#[test]
fn group_by_retracts_only_what_it_added() {
    let nodes = json!([
        ["in", { "stream": "in" }],
        ["counts", { "from": "in", "count": {} }],
        ["groups", { "from": "counts", "group_by": "f.pick", "count": {}, "to": "out" }],
    ]);
    let input = vec![at("a", 0), at("b", 1), at("c", 2)];
    assert_outputs(&Case::new(nodes, input), "c=<null>@0 a=1@0 a=0@1 c=1@2", "a=1@0 c=1@2");
}

#[test]
fn a_left_join_with_grace_takes_a_null_key() {
    let join = json!({ "with": "rates", "type": "left", "grace": "5ms" });
    let nodes = json!([
        ["in", { "stream": "in" }],
        ["rates", { "table": "rates", "store": { "history": "10ms" } }],
        ["joined", { "from": "in", "join": join, "to": "out" }],
    ]);
    let row = Row { key: None, window: None, value: Some("v".into()), timestamp: 3 };
    let case = Case::new(nodes, vec![Event::Record { topic: "in".into(), row }]);
    let crash = Oracle::start().run(&case, Setup::Stock).expect_err("Kafka Streams throws");
    assert!(crash.contains("NullPointerException: key cannot be null"), "{crash}");
    assert_eq!(shown(&weir_outputs(&case)), "<null>={v,null}@3");
}
