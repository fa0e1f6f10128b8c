//! Nodes, sources, sinks and tables that come and go while records flow.

use serde_json::json;
use weir_test_support::{Instance, Record, wait_until};

use super::app_with;
use crate::app::{App, COUNT, KEYS, count_of, key, numbered, query, stop};

#[track_caller]
fn await_value(instance: &Instance, store: &str, key: &str, value: serde_json::Value) {
    wait_until(&format!("{key} to be {value} in {store}"), || {
        let answer = instance.get(&format!("/v1/stores/{store}/keys/{key}"));
        answer.status == 200 && answer.json()["value"] == value
    });
}

#[test]
fn stores_and_sources_come_and_go_and_a_rename_keeps_its_state() {
    let app =
        App::new(2, "nodes: { events: { stream: IN } , copied: { from: events, to: OTHER } }");
    let instance = app.start();
    let started = instance.log().len();
    app.deploy(COUNT, &[]).succeeded();
    let renamed = COUNT.replace("counts: {", "totals: { was: counts,");
    let with_source =
        format!("{renamed}\n  more: {{ stream: OTHER }}\n  others: {{ from: more, count: {{}} }}");
    let sent = app.under_load(|| {
        app.await_progress();
        app.send_to(&app.other, [numbered(0)]);
        let plan = app.deploy(&with_source, &[]).succeeded().output;
        assert!(plan.contains("new        others") && plan.contains("kept       totals"), "{plan}");
        await_value(&instance, "others", "k0", json!(1));

        app.deploy(&renamed, &["--discard-state", "others"]).succeeded();
        assert_eq!(instance.get("/v1/stores/others/keys/k0").status, 404);
        app.send_to(&app.other, [numbered(1)]);
        // The source resumes where it left, and the store starts empty.
        app.roll_back(&[]).succeeded();
        await_value(&instance, "others", "k1", json!(1));
        assert_eq!(instance.get("/v1/stores/others/keys/k0").status, 404);
    });
    app.assert_counted(sent);
    let log = stop(instance);
    assert!(!log[started..].contains("restored"), "{log}");

    let elsewhere = crate::app::ready(app.launch("b").start());
    assert_eq!(query(&elsewhere, "/v1/stores/totals/keys/k3")["value"], count_of(3, sent));
    assert_eq!(query(&elsewhere, "/v1/stores/others/keys/k1")["value"], 1);
    assert_eq!(elsewhere.get("/v1/stores/others/keys/k0").status, 404);
}

#[test]
fn a_removed_repartition_topic_drains_first() {
    let direct = "nodes: { events: { stream: IN }, copied: { from: events, to: OUT } }";
    let moved = "
nodes:
  events: { stream: IN }
  first: { from: events, repartition: {} }
  second: { from: first, repartition: {} }
  copied: { from: second, to: OUT }";
    let app = App::new(4, moved);
    let _instances = app.start_all(["a", "b"]);
    let sent = app.under_load(|| {
        for body in [direct, moved, direct] {
            app.await_progress();
            app.deploy(body, &[]).succeeded();
        }
    });
    app.await_messages("draining", 2);
    assert!(app.numbers(sent).into_iter().eq(0..sent));
}

#[test]
fn a_drain_that_cannot_finish_changes_nothing() {
    let body = |tail: &str| {
        format!(
            "plugins: {{ probe: {{ path: probe.wasm }} }}\nnodes:\n  events: {{ stream: IN }}\n{tail}"
        )
    };
    let direct = body("  copied: { from: events, to: OUT }");
    let lenient =
        body("  moved: { from: events, repartition: {} }\n  copied: { from: moved, to: OUT }");
    let strict = lenient.replace("moved, to", "moved, map_values: probe.misbehave, to");
    let app = app_with(1, &["probe"], &direct);
    let mut instance = app.start();
    app.deploy(&strict, &[]).succeeded();
    let poison = Record::new("k", json!({ "n": 1, "do": "error" }).to_string());
    app.send_to(&app.input, [numbered(0), poison, numbered(2)]);
    instance.wait_for_log("halted");
    app.roll_back(&[]).failed(1, "has halted, and cannot drain");
    stop(instance);
    app.roll_back(&[]).failed(1, "no instance is running to drain");

    app.deploy(&lenient, &[]).succeeded();
    // Its file has no repartition, so it must drain under the current deployment first.
    app.write(&app.file(), &format!("commit_interval: 50ms\n{direct}"));
    let mut instance = app.start();
    instance.wait_for_log("switched");
    app.send(3..5);
    assert_eq!(app.numbers(5), [0, 1, 2, 3, 4]);
    assert_eq!(app.deployments()["deployments"][0]["command"], "run");
}

#[test]
fn a_global_table_is_loaded_before_the_switch() {
    let plain = "nodes: { events: { stream: IN, to: OUT } }";
    let joined = |kind: &str| {
        format!(
            "
nodes:
  events: {{ stream: IN }}
  names: {{ global: OTHER }}
  named: {{ from: events, join: {{ with: names, type: {kind} }}, to: OUT }}"
        )
    };
    let app = App::new(2, plain);
    app.send_to(&app.other, (0..KEYS).map(|number| Record::new(key(number), "1")));
    let instance = app.start();
    let sent = app.under_load(|| {
        for body in [&joined("inner"), &joined("left"), plain, &joined("inner")] {
            app.await_progress();
            app.deploy(body, &[]).succeeded();
        }
    });
    // An inner join with a table that was still loading would have dropped records.
    assert_eq!(app.broker.wait_for_records(&app.output, sent).len(), sent);
    app.send_to(&app.other, [Record::new("k0", "2")]);
    await_value(&instance, "names", "k0", json!(2));
    let log = stop(instance);
    assert_eq!(log.matches("loaded the global tables").count(), 2, "{log}");
    assert!(!log.contains("starting again"), "{log}");
}

#[test]
fn more_tasks_take_a_rebalance_and_the_plan_says_so() {
    let app = App::new(1, COUNT);
    let wider = format!(
        "{COUNT}\n  spread: {{ from: events, repartition: {{ partitions: 3 }}, to: OTHER }}"
    );
    let instance = app.start();
    let sent = app.under_load(|| {
        let plan = app.deploy(&wider, &["--dry-run"]).succeeded().output;
        assert!(plan.contains("Not live: partition counts change"), "{plan}");
        app.deploy(&wider, &[]).succeeded();
        app.broker.wait_for_records(&app.other, KEYS);
    });
    app.assert_counted(sent);
    assert_eq!(query(&instance, "/v1/status")["tasks"].as_array().unwrap().len(), 3);
}

#[test]
fn a_table_that_comes_back_is_read_from_its_start() {
    let with_table = format!("{COUNT}\n  names: {{ table: OTHER }}");
    let app = App::new(1, &with_table);
    app.send_to(&app.other, [Record::new("old", "1")]);
    let instance = app.start();
    await_value(&instance, "names", "old", json!(1));
    let sent = app.under_load(|| {
        app.deploy(COUNT, &["--discard-state", "names"]).succeeded();
        for options in [&[][..], &["--discard-state", "names"]] {
            app.deploy(&with_table, options).succeeded();
            await_value(&instance, "names", "old", json!(1));
        }
    });
    app.assert_counted(sent);
}
