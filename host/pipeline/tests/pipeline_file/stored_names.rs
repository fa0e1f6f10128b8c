//! What state is stored under as deployments follow each other, and which topics must drain.

use std::collections::HashSet;

use weir_pipeline::plan::{Fate, Ledger, Plan};
use weir_pipeline::topology::Op;

use crate::deployments::{History, fate};
use crate::support::{file_with_sources, parse};

fn windowed(name: &str, more: &str) -> String {
    format!(
        "{name}: {{ from: s, count: {{}}, group_by: {{ field: a }}, \
         window: {{ tumbling: 1m, grace: 0s }}, to: out, {more} }}"
    )
}

fn drains(plan: &Plan) -> Vec<(&str, bool)> {
    plan.drains().iter().map(|drain| (drain.topic.as_str(), drain.optional)).collect()
}

#[test]
fn the_first_deployment_uses_the_names_in_the_file() {
    let file = windowed("a", "was: long_gone");
    let mut named = (*History::new(&file).topology()).clone();
    assert_eq!(std::mem::take(&mut named.deployment), 1);
    assert_eq!(named, *parse(file_with_sources(&file)).unwrap().pipeline().topology);
}

#[test]
fn a_renamed_node_keeps_its_names_without_was_and_through_a_rollback() {
    let mut history = History::new(&windowed("a", ""));
    let names = history.stored_names();
    let steps = [("b", "was: a"), ("b", "was: a"), ("b", ""), ("c", "was: b"), ("a", "")];
    for (name, was) in steps {
        let plan = history.deploy(&windowed(name, was), &[]);
        assert_eq!((fate(&plan, name), drains(&plan)), (Fate::Kept, vec![]), "{plan}");
        assert_eq!(history.stored_names(), names);
    }
}

#[test]
fn a_new_node_may_take_a_renamed_one_s_name_but_not_its_state() {
    let mut history = History::new(&windowed("a", ""));
    let both = format!("{}\n{}", windowed("a", ""), windowed("b", "was: a"));
    for _ in 0..2 {
        history.deploy(&both, &[]);
        assert_eq!([history.space("a"), history.space("b")], ["a._2", "a"]);
        let names = history.stored_names();
        assert_eq!(HashSet::<&String>::from_iter(&names).len(), names.len(), "{names:?}");
    }
}

#[test]
fn state_that_comes_back_shares_no_name_with_any_before_it() {
    let mut history = History::new("");
    let constant = history.stored_names();
    let mut seen = HashSet::new();
    for _ in 0..3 {
        let plan = history.deploy(&windowed("a", ""), &[]);
        assert!(plan.to_string().contains("a (starts empty at the switch"), "{plan}");
        let own = history.stored_names().into_iter().filter(|name| !constant.contains(name));
        for name in own.filter(|name| name != "out") {
            assert!(seen.insert(name.clone()), "{name} came back");
        }
        history.deploy("", &["a"]);
    }
    assert!(seen.contains("app.a.changelog") && seen.contains("app.a._4.repartition"), "{seen:?}");
}

#[test]
fn discarded_state_takes_its_clock_with_it() {
    let mut history = History::new(&windowed("a", ""));
    let clock = |history: &History| {
        let topology = history.topology();
        topology.operators[topology.stores.last().unwrap().owner].key.clone()
    };
    let before = clock(&history);
    history.deploy(&windowed("a", ""), &["a"]);
    assert_ne!(clock(&history), before);
}

#[test]
fn a_table_is_read_from_its_start_only_if_no_task_reads_its_topic() {
    let reload = |history: &History, topic: &str| {
        let topology = history.topology();
        topology.operators.iter().find_map(|operator| match &operator.op {
            Op::Source(source) if topology.topics[source.topic].name == topic => {
                Some(source.reload_in)
            }
            _ => None,
        })
    };
    let mut history = History::new("");
    for _ in 0..2 {
        history.deploy("a: { table: a }\nb: { table: s }", &[]);
        assert_eq!(["a", "s", "t"].map(|topic| reload(&history, topic).unwrap()), [2, 0, 0]);
    }
}

const TOPIC: &str = "app.r.repartition";

fn around(before: &str, after: &str) -> String {
    format!(
        "a: {{ from: s, {before} }}\nr: {{ from: a, repartition: {{}} }}\nb: {{ from: r, to: out, {after} }}"
    )
}

#[test]
fn a_topic_drains_if_a_waiting_record_could_pass_a_node_twice() {
    let double = "map_values: p.double";
    let history = History::new(&around(double, ""));
    assert_eq!(drains(&history.plan(&around("", ""), &[])), []);
    assert_eq!(drains(&history.plan(&around(double, "filter: p.f"), &[])), []);
    assert_eq!(drains(&history.plan(&around("", double), &[])), [(TOPIC, false)]);

    let mut in_two_steps = history;
    in_two_steps.deploy(&around("", ""), &[]);
    assert_eq!(drains(&in_two_steps.deploy(&around("", double), &[])), [(TOPIC, false)]);
    assert!(in_two_steps.stored_names().contains(&TOPIC.to_owned()));
    assert_eq!(drains(&in_two_steps.deploy(&around("", ""), &[])), []);
}

#[test]
fn a_topic_in_another_format_is_replaced() {
    let mut history = History::new(&around("map_values: p.v", ""));
    let plan = history.deploy(&around("map_values: p.v, value_format: bytes", ""), &[]);
    assert_eq!(drains(&plan), [(TOPIC, false)]);
    assert!(history.stored_names().contains(&"app.r._2.repartition".to_owned()));
}

#[test]
fn waiting_records_may_be_dropped_only_if_nothing_that_stays_would_miss_them() {
    let count = |name: &str, from: &str| format!("{name}: {{ from: {from}, count: {{}} }}");
    let spread = "r: { from: s, repartition: {} }";
    let history = History::new(&[spread, &count("a", "r"), &count("b", "r")].join("\n"));
    assert_eq!(drains(&history.plan("", &["a", "b"])), [(TOPIC, true)]);
    assert_eq!(drains(&history.plan(&count("b", "s"), &["a"])), [(TOPIC, false)]);
    let stateless = History::new(&around("", ""));
    assert_eq!(drains(&stateless.plan("", &[])), [(TOPIC, false)]);
    assert_eq!(drains(&stateless.plan("", &["b"])), [(TOPIC, true)]);
}

#[test]
fn a_ledger_of_a_newer_format_is_refused() {
    let error = serde_json::from_str::<Ledger>(r#"{"format":3,"stores":7}"#).unwrap_err();
    assert!(error.to_string().contains("run a newer weir"), "{error}");
}

#[test]
fn a_migration_drains_the_topics_behind_it_but_none_before_it() {
    let file = "a: { from: s, aggregate: p.add, group_by: { field: x } }
        b: { from: a, count: {}, group_by: { field: y } }";
    let mut history = History::new(file);
    history.version = 1;
    history.traits.migrate = true;
    assert_eq!(drains(&history.deploy(file, &[])), [("app.b.repartition", false)]);
    assert_eq!(drains(&history.deploy(file, &[])), []);
}

#[test]
fn a_discard_names_its_new_topic_and_the_state_that_it_leaves_behind() {
    let file = "a: { from: s, count: {} }\nb: { from: a, store: {} }\nc: { from: s, count: {} }";
    let plan = History::new(file).plan(file, &["a"]).to_string();
    let expected = "
  discarded  a (starts empty at the switch; in the topic app.a._2.changelog)
  kept       b (keeps what the discarded state before it has sent)
  kept       c
";
    assert!(plan.contains(expected), "{plan}");
}
