use serde_json::json;
use weir_pipeline::topology::{
    Destination, Format, LATE_PORT, OnError, Op, Selector, StoreKind, TimeUnit, Timestamp,
    WindowKind, WindowOrigin, Windowing,
};

use crate::support::Plan;

const MINUTE: i64 = 60_000;

#[test]
fn stateful_readers_share_a_repartition_that_stateless_ones_skip() {
    let plan = Plan::new(
        "
        orders: { stream: orders }
        customers: { table: customers }
        keyed: { from: orders, key_by: { field: customer.id } }
        copy: { from: keyed, to: copies }
        enriched: { from: keyed, join: { with: customers }, to: enriched }
        counts: { from: keyed, count: {} }",
    );
    assert_eq!(
        plan.stages(),
        [
            "orders keyed copy copy/to keyed/send",
            "customers/source customers keyed/receive enriched enriched/to counts"
        ]
    );
    assert_eq!(plan.internal_topics(), ["keyed.repartition"]);
    assert_eq!(plan.store("counts").changelog.as_deref(), Some("app.counts.changelog"));
    let path = vec!["customer".to_owned(), "id".to_owned()];
    assert_eq!(plan.operator("keyed").op, Op::KeyBy(Selector::Field(path)));
}

#[test]
fn rows_visit_the_sinks_and_then_the_readers_in_file_order() {
    let plan = Plan::new(
        "
        waits: { from: keyed, join: { with: t } }
        copy: { from: keyed }
        s: { stream: s }
        keyed: { from: s, key_by: p.key, to: [a, b] }
        counts: { from: keyed, count: {} }
        t: { table: t }",
    );
    assert_eq!(plan.readers("keyed"), ["keyed/to", "keyed/to-2", "keyed/send", "copy"]);
    assert_eq!(plan.readers("keyed/receive"), ["waits", "counts"]);
}

#[test]
fn a_self_join_has_its_left_edge_first() {
    let plan = Plan::new("
        s: { stream: s }
        j: { from: s, join: { with: s, type: outer, within: { before: 1m, after: 0s }, grace: 2m } }",
    );
    let join = plan.operator("j");
    assert_eq!(Vec::from_iter(join.inputs.iter().map(|edge| edge.order)), [0, 1]);
    let Op::StreamJoin(join) = &join.op else { panic!() };
    assert_eq!((join.before, join.after, join.grace), (MINUTE, 0, 2 * MINUTE));
    assert_eq!(join.stores, [plan.store_id("j._left"), plan.store_id("j._right")]);
}

#[test]
fn tables_are_stored_only_where_needed() {
    let plan = Plan::new(
        "
        t: { table: t }
        passing: { from: t, map_values: p.f }
        asked: { from: t, map_values: p.f, store: { kind: memory, ttl: 1m, query: false } }
        joined: { from: passing, map_values: p.f }
        alias: { from: joined }
        filtered: { from: t, filter: p.keep }
        both: { from: alias, join: { with: filtered } }",
    );
    assert_eq!(plan.store_names(), ["t", "asked", "joined", "filtered"]);
    let asked = plan.store("asked");
    assert_eq!((asked.in_memory, asked.ttl, asked.queryable), (true, Some(MINUTE), false));
    let Op::TableJoin(join) = &plan.operator("both").op else { panic!() };
    assert_eq!([join.left, join.right], [plan.store_id("joined"), plan.store_id("filtered")]);
}

#[test]
fn a_filter_omits_idle_tombstones_unless_its_input_is_versioned() {
    let plan = Plan::new(
        "
        v: { table: v, store: { history: 1m } }
        first: { from: v, filter: p.keep }
        second: { from: first, filter: p.keep }",
    );
    let omits =
        |key| matches!(&plan.operator(key).op, Op::Materialize(m) if m.omit_idle_tombstones);
    assert_eq!(["v", "first/store", "second/store"].map(omits), [false, false, true]);
    assert_eq!(plan.store("v").kind, StoreKind::Versioned { history: MINUTE });
    assert_eq!(plan.store("first").kind, StoreKind::KeyValue);
}

#[test]
fn a_table_coalesces_only_if_nothing_can_tell() {
    let coalesces = |options: &str, reader: &str| {
        let plan =
            Plan::new(&format!("s: {{ stream: s }}\nt: {{ table: t, {options} }}\n{reader}"));
        plan.operator("t").shape.coalesce
    };
    assert!(coalesces("to: out", ""));
    assert!(coalesces("", "a: { from: t, filter: p.f }\nb: { from: a, map_values: p.f, to: out }"));
    assert!(!coalesces("emit: every", ""));
    assert!(!coalesces("emit: { at_most_every: 1s }", ""));
    assert!(!coalesces("store: { history: 1m }", ""));
    assert!(!coalesces("to: s", ""));
    assert!(!coalesces("to: { topic: { using: p.f, allow: [a, b] } }", ""));
    assert!(!coalesces("", "a: { from: t, filter: p.f }\nb: { from: a, emit: every }"));
    assert!(!coalesces("", "a: { from: t, to_stream: {} }"));
    assert!(!coalesces("", "a: { from: s, join: { with: t } }"));
    assert!(!coalesces("", "a: { from: t, count: {}, group_by: p.f }"));

    let plan = Plan::new("s: { stream: s }\nc: { from: s, count: {}, group_by: p.f, to: out }");
    let coalescing = plan.0.operators.iter().filter(|operator| operator.shape.coalesce);
    assert_eq!(Vec::from_iter(coalescing.map(|operator| &operator.key)), ["c", "c/to"]);
}

#[test]
fn a_throttled_table_is_looked_up_as_it_was_emitted() {
    let plan = Plan::new(
        "
        s: { stream: s }
        c: { from: s, count: {}, emit: { at_most_every: 1m }, to: out }
        j: { from: s, join: { with: c } }",
    );
    assert_eq!(plan.stages(), ["s c c/throttle c/emitted c/to j"]);
    let store = plan.store_id("c._throttle");
    assert_eq!(plan.operator("c/throttle").op, Op::Throttle { interval: MINUTE, store });
    let Op::LookupJoin(join) = &plan.operator("j").op else { panic!() };
    assert_eq!(join.table, plan.store_id("c._emitted"));
}

#[test]
fn retention_counts_from_each_kind_of_windows_minimum() {
    let window = |window: &str| {
        let plan = Plan::new(&format!(
            "s: {{ stream: s }}\nc: {{ from: s, count: {{}}, window: {{ {window}, grace: 1m }} }}"
        ));
        let StoreKind::Windowed(windowing) = plan.store("c").kind else { panic!() };
        assert_eq!(windowing.grace, MINUTE);
        (windowing.kind, windowing.kept_after_close / MINUTE)
    };
    let size = 5 * MINUTE;
    assert_eq!(window("tumbling: 5m"), (WindowKind::Hopping { size, advance: size }, 0));
    assert_eq!(
        window("hopping: 5m, advance: 30ms, retention: 1h"),
        (WindowKind::Hopping { size, advance: 30 }, 54)
    );
    assert_eq!(window("sliding: 5m, retention: 1h"), (WindowKind::Sliding { size }, 49));
    assert_eq!(window("session: 5m, retention: 6m"), (WindowKind::Session { gap: size }, 0));
}

#[test]
fn windows_flow_on_and_are_announced_only_to_state_that_keeps_them() {
    let plan = Plan::new(
        "
        s: { stream: s }
        w: { from: s, count: {}, window: { tumbling: 1m, grace: 0s } }
        top: { from: w, count: {}, group_by: p.key, emit: final }
        updates: { from: w, to_stream: {} }
        hop: { from: updates, repartition: {} }
        far: { from: hop, count: {}, group_by: p.key }
        anew: { from: updates, count: {}, group_by: p.key, window: { tumbling: 5m, grace: 0s } }
        mixed: { from: [updates, w.late] }
        processed: { from: updates, process: { using: p.f } }",
    );
    let kind = WindowKind::Hopping { size: MINUTE, advance: MINUTE };
    let windowing = Windowing { kind, grace: 0, kept_after_close: 0 };
    let closed_by = |key| Some(WindowOrigin { windowing, closed_by: plan.id(key) });
    assert_eq!(plan.operator("updates").shape.window, closed_by("w"));
    assert_eq!(plan.operator("top").shape.window, closed_by("top/receive"));
    assert_eq!(plan.store("top._rows").kind, StoreKind::Windowed(windowing));
    assert_eq!(["mixed", "processed"].map(|key| plan.operator(key).shape.window), [None, None]);
    assert_eq!(plan.operator("mixed").inputs[1].port, LATE_PORT);
    let announces =
        ["top/send", "hop/send", "far/send", "anew/send"].map(|key| plan.send(key).announce_closed);
    assert_eq!(announces, [true, true, true, false]);
}

#[test]
fn records_that_are_late_twice_keep_their_format() {
    let plan = Plan::new(
        "
        s: { stream: s, value_format: string }
        a: { from: s, count: {}, window: { tumbling: 1m, grace: 0s } }
        b: { from: a.late, count: {}, window: { tumbling: 1h, grace: 0s } }
        last: { from: b.late, map: p.f }",
    );
    assert_eq!(plan.0.shape_along(plan.operator("last").inputs[0]).value, Format::String);
}

#[test]
fn a_failed_subtract_follows_only_the_nodes_own_policy() {
    let plan = Plan::new(
        "
        ^on_error: { dead_letter: dead }
        t: { table: t, key_format: long }
        inherits: { from: t, count: {}, group_by: p.key }
        own: { from: t, aggregate: p.sum, group_by: p.key, value_format: string, on_error: skip }",
    );
    let policies = |key| {
        let operator = plan.operator(key);
        let Op::Aggregate(aggregate) = &operator.op else { panic!() };
        (operator.on_error, aggregate.regrouped.unwrap().on_subtract_error)
    };
    assert_eq!(plan.0.topics[0].name, "dead");
    assert_eq!(policies("inherits"), (OnError::DeadLetter(0), OnError::Fail));
    assert_eq!(policies("own"), (OnError::Skip, OnError::Skip));
    // Its rows keep their own keys; its slots have the group's.
    let inputs =
        json!([{ "key": "json", "value": "json" }, { "key": "string", "value": "string" }]);
    assert_eq!(plan.binding("p.sum")["inputs"], inputs);
}

#[test]
fn a_foreign_key_join_goes_to_the_right_table_and_back() {
    let plan = Plan::new(
        "
        ^idle: 1m
        left: { table: left }
        right: { table: right, key_format: long }
        j: { from: left, join: { with: right, by: p.key } }
        c: { from: j, count: {}, group_by: p.key }",
    );
    assert_eq!(
        plan.stages(),
        [
            "left/source left j/subscribe j/subscriptions/send j/answers/receive j c/regroup c/send",
            "right/source right j/subscriptions/receive j/answer j/answers/send",
            "c/receive c",
        ]
    );
    assert_eq!(plan.internal_topics(), ["j.subscriptions", "j.answers", "c.repartition"]);
    assert_eq!(
        ["j/subscribe", "j/answer"].map(|key| plan.operator(key).shape.key),
        [Format::Long, Format::String]
    );
    let sends = ["j/subscriptions/send", "j/answers/send", "c/send"].map(|key| plan.send(key));
    assert_eq!(sends.map(|send| send.announce_idle), [false, false, true]);
    assert_eq!(sends.map(|send| send.drop_null_keys), [false, false, true]);
}

#[test]
fn a_global_table_has_its_own_stage_and_needs_no_repartition() {
    let plan = Plan::new(
        "
        s: { stream: shared }
        keyed: { from: s, key_by: p.key }
        j: { from: keyed, join: { with: g, by: p.lookup } }
        reads: { from: j, process: { using: p.f, reads: [g] } }
        g: { global: shared, key_format: bytes }",
    );
    assert_eq!(plan.stages(), ["g/source g", "s keyed j reads"]);
    assert_eq!(plan.binding("p.lookup")["output"]["key"], "bytes");
}

#[test]
fn a_processor_is_bound_to_its_stores_then_its_tables() {
    let plan = Plan::new("
        s: { stream: s, value_format: bytes }
        t: { table: t, value_format: string }
        n: { from: s, process: { using: p.f, stores: { seen: { ttl: 1m, key_format: long } }, reads: [t], ports: [a, b] } }
        second: { from: n.b, count: {} }",
    );
    let binding = json!({
        "name": "n",
        "inputs": [{ "key": "string", "value": "bytes" }],
        "output": { "key": "json", "value": "json" },
        "stores": [
            { "name": "seen", "key": "json", "value": "json", "read_only": false },
            { "name": "t", "key": "string", "value": "string", "read_only": true },
        ],
        "ports": [{ "name": "a" }, { "name": "b" }],
    });
    assert_eq!(plan.binding("p.f"), &binding);
    assert_eq!(plan.store_names(), ["t", "n.seen", "n._timers", "second"]);
    assert_eq!((plan.store("n.seen").ttl, plan.store("n.seen").partitioner), (Some(MINUTE), None));
    assert_eq!(plan.operator("n/b/send").inputs[0].port, 2);
}

#[test]
fn nodes_that_name_one_topic_share_its_source() {
    let plan = Plan::new(
        "
        all: { stream: [a, b], timestamp: { field: [at.utc, 0], unit: us } }
        latest: { table: b, timestamp: { field: [at.utc, 0], unit: us } }",
    );
    assert_eq!(plan.stages(), ["all/source all/source-2 all latest"]);
    assert_eq!(plan.readers("all/source-2"), ["all", "latest"]);
    let Op::Source(source) = &plan.operator("all/source").op else { panic!() };
    let selector = Selector::Field(vec!["at.utc".into(), "0".into()]);
    assert_eq!(
        source.timestamp,
        Some(Timestamp { selector, unit: Some(TimeUnit::Microseconds), format: None, zone: None })
    );
}

#[test]
fn milliseconds_stated_by_one_reader_of_a_topic_hold_for_all() {
    let plan = Plan::new(
        "
        all: { stream: a, timestamp: { field: at } }
        latest: { table: a, timestamp: { field: at, unit: ms } }",
    );
    let Op::Source(source) = &plan.operator("all/source").op else { panic!() };
    assert_eq!(source.timestamp.as_ref().unwrap().unit, Some(TimeUnit::Milliseconds));
}

#[test]
fn a_sink_inherits_formats_unless_it_says_otherwise() {
    let plan = Plan::new(
        "s: { stream: s, key_format: int, to: [a, { topic: { using: p.f, allow: [a, b] }, value_format: string }] }",
    );
    let sinks = ["s/to", "s/to-2"].map(|key| match &plan.operator(key).op {
        Op::Sink(sink) => (sink.key_format, sink.value_format, sink.destination.clone()),
        other => panic!("{other:?}"),
    });
    let selected = Destination::Selected { selector: Selector::Function(0), allow: vec![1, 2] };
    assert_eq!(
        sinks,
        [
            (Format::Int, Format::Json, Destination::Topic(1)),
            (Format::Int, Format::String, selected)
        ]
    );
}
