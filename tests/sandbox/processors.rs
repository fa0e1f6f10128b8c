//! The Rust SDK's side of the `processor` and `state` interfaces.

use serde_json::{Value, json};
use weir_engine::guest::{Effects, Events, Guest, Schedule, Trap};
use weir_pipeline::config::Plugin;

use crate::harness::{Bench, NULL, column, config, json_node, texts};

const RECORD: u8 = 0;
const TIMER: u8 = 1;
const SCHEDULE: u8 = 2;

fn node() -> Value {
    let store = |name, read_only| json!({"name": name, "key": "string", "value": "json", "read_only": read_only});
    let mut node = json_node();
    node["stores"] =
        json!([store("notes", false), store("counts", false), store("price-list", true)]);
    node["ports"] = json!([{"name": "aside"}]);
    node
}

/// Each event is a kind, a key and a value. Event N has the timestamp and the fence 1000 + N.
fn process(bench: &mut Bench, events: &[(u8, &str, &str)]) -> Result<Effects, Trap> {
    let kinds: Vec<_> = events.iter().map(|event| event.0).collect();
    let (keys, values) = (column(events.iter().map(|e| e.1)), column(events.iter().map(|e| e.2)));
    bench.call_with_keys(&keys, &values, |guest, call| {
        let times = call.timestamps;
        guest.process(
            call,
            Events { kinds: &kinds, stream_times: times, fences: times, wall_time: 5 },
        )
    })
}

fn script(bench: &mut Bench, scripts: &[Value]) -> Effects {
    let scripts: Vec<_> = scripts.iter().map(Value::to_string).collect();
    let events: Vec<_> = scripts.iter().map(|script| (RECORD, "k", &**script)).collect();
    process(bench, &events).unwrap()
}

fn store(bench: &mut Bench, store: u32, key: &str, value: &str, version: u32) {
    bench.engine.entries.insert((store, key.into()), (value.into(), version));
}

#[test]
fn the_events_keys_are_read_in_bulk_without_hiding_writes() {
    let mut bench = Bench::of("number", &node());
    store(&mut bench, 1, "k0", "10", 0);
    let keys: Vec<_> = (0..500).map(|event| format!("k{}", event % 200)).collect();
    let events: Vec<_> = keys.iter().map(|key| (RECORD, &**key, NULL)).collect();
    let effects = process(&mut bench, &events).unwrap();

    let count = |event: u32| event / 200 + if event.is_multiple_of(200) { 11 } else { 1 };
    let expected: Vec<_> = (0..500).map(|event| count(event).to_string()).collect();
    assert_eq!((effects.done, texts(&effects.output.values)), (500, texts(&column(&expected))));
    assert_eq!(texts(&effects.unsent.keys), keys);
    assert_eq!(bench.engine.calls, 3);
}

#[test]
fn reads_and_scans_see_earlier_writes() {
    let mut bench = Bench::of("script", &node());
    for key in ["a", "b1", "b2", "b3", "c"] {
        store(&mut bench, 0, key, "0", 1);
    }
    let effects = script(
        &mut bench,
        &[
            json!([{"get": "b2"}, {"delete": "b2"}, {"put": ["b4", 4]}]),
            json!([{"get": "b2"}, {"prefix": "b"}, {"put": ["b3", null]}, {"down": ["a", "b4"]}]),
            json!([{"get": "b4"}, {"put": ["d", 5]}]),
        ],
    );
    let (upwards, downwards) =
        (r#"[["b1",0],["b3",0],["b4",4]]"#, r#"[["b4",4],["b1",0],["a",0]]"#);
    assert_eq!(texts(&effects.output.values), ["0", NULL, upwards, downwards, "4"]);
    assert_eq!(effects.output.parents, [0, 1, 1, 1, 2]);
    assert_eq!((texts(&effects.unsent.keys), &*effects.unsent.events), (vec!["d"], &[2][..]));
}

#[test]
fn a_failed_event_has_no_effects_and_ends_the_call() {
    let effects = script(
        &mut Bench::of("script", &node()),
        &[
            json!([{"put": ["a", 1]}, {"send": "aside"}, {"set": ["first", 5000]}]),
            json!([{"put": ["b", 2]}, {"get": "b"}, {"set": ["second", 5000]}, "fail"]),
            json!([{"put": ["c", 3]}]),
        ],
    );
    assert_eq!((effects.done, effects.failure.as_deref()), (1, Some("asked to fail")));
    assert_eq!((&*effects.output.parents, &*effects.output.ports), (&[0][..], &[1][..]));
    assert!(effects.output.values.keeps_parent(0));
    assert_eq!(
        (texts(&effects.unsent.keys), texts(&effects.timers.names)),
        (vec!["a"], vec!["first"])
    );
}

#[test]
fn the_call_stops_before_a_new_timer_falls_due() {
    let timers = json!([{"set": ["late", 9000]}, {"set_for": ["j", "soon", 1002]}, {"set": ["later", 9001]}, {"set_wall_clock": ["wall", 0]}]);
    let effects = script(&mut Bench::of("script", &node()), &[timers, json!([]), json!([])]);
    assert_eq!((effects.done, effects.failure), (2, None));
    assert_eq!(texts(&effects.timers.keys), ["k", "j", "k", "k"]);
    assert_eq!(
        (effects.timers.ops, effects.timers.at),
        (vec![1, 1, 1, 2], vec![9000, 1002, 9001, 0])
    );
}

#[test]
fn timers_and_schedules_fire_unless_changed_earlier_in_the_call() {
    let events = [
        (SCHEDULE, NULL, "report"),
        (RECORD, "k", r#"[{"cancel": "a"}, {"set": ["b", 9000]}]"#),
        (TIMER, "k", "a"),
        (TIMER, "k", "b"),
        (TIMER, "other", "a"),
        (SCHEDULE, NULL, "each_minute"),
    ];
    let effects = process(&mut Bench::of("script", &node()), &events).unwrap();
    assert_eq!(texts(&effects.output.values), ["5", "\"a at 1004\"", "1005"]);
    assert_eq!((effects.done, effects.output.parents), (6, vec![0, 4, 5]));
}

#[test]
fn schedules_are_declared_at_start() {
    let start = |report_ms: u64| {
        let plugin = Plugin { settings: json!({"report_ms": report_ms}), ..config("kinds") };
        Bench::try_start(plugin, &["script"], &node())
    };
    let schedule = |name: &str, interval_ms, wall_clock| Schedule {
        name: name.into(),
        interval_ms,
        wall_clock,
    };
    let expected = [schedule("each_minute", 60_000, false), schedule("report", 250, true)];
    assert_eq!(start(250).unwrap().guest.info(0).schedules, expected);
    assert!(start(0).err().unwrap().message.contains("`report` cannot run every 0ns"));
}

#[test]
fn its_own_old_values_migrate_and_a_tables_do_not() {
    let mut bench = Bench::of("script", &node());
    store(&mut bench, 0, "old", "7", 0);
    store(&mut bench, 2, "tea", "3", 9);
    let effects = script(&mut bench, &[json!([{"get": "old"}, {"prefix": ""}, {"look": "tea"}])]);
    assert_eq!(
        texts(&effects.output.values),
        [r#"[7,0,"notes"]"#, r#"[["old",[7,0,"notes"]]]"#, "3"]
    );

    let mut bench = Bench::of("number", &node());
    store(&mut bench, 1, "k", "7", 4);
    let failure = script(&mut bench, &[Value::Null]).failure.unwrap();
    assert_eq!(failure, "`counts` has a value of version 4, not 0; add a `#[migrate]`");
}

#[test]
fn a_missing_or_read_only_store_is_refused_at_start() {
    let refusal =
        |node| Bench::try_start(config("kinds"), &["number"], &node).err().unwrap().message;
    assert!(
        refusal(json_node()).ends_with("no store `counts` (the node has none); add it to `stores`")
    );
    let mut read_only = node();
    read_only["stores"][1]["read_only"] = true.into();
    assert!(refusal(read_only).contains("take it as a `Table`"));
}

#[test]
fn an_error_from_the_host_ends_the_call() {
    let trap =
        process(&mut Bench::of("number", &node()), &[(RECORD, "unreadable", NULL)]).unwrap_err();
    assert!(trap.message.starts_with("the disk is on fire"), "{}", trap.message);
}
