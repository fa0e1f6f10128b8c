//! Members come, go and change with deployments, and the others keep their state.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;
use serde_json::{Value, json};

use crate::code::Code;
use crate::events::{for_each_seed, pick};
use crate::fleet::Fleet;
use crate::runs::spilled_in;

const KINDS: [&str; 5] = ["sum", "count_distinct", "max", "count", "min"];

#[derive(Clone)]
struct Member {
    name: String,
    kind: &'static str,
    factor: i64,
    /// What it has taken, by row of the table or by record of the stream.
    inputs: BTreeMap<usize, (usize, i64)>,
}

fn file(source: &str, members: &str) -> String {
    format!(
        "nodes:
  in: {{ {source}: in }}
  all: {{ from: in, group_by: {{ field: g }}, aggregate: {{ rows: {{ count: {{}} }}, {members} }} }}"
    )
}

fn written(members: &[Member]) -> String {
    let text = |it: &Member| format!("{}: {{ {}: value.n * {} }}", it.name, it.kind, it.factor);
    Vec::from_iter(members.iter().map(text)).join(", ")
}

fn spilled(fleet: &Fleet) -> usize {
    spilled_in(&fleet.config(0).topology, &fleet.members[0].stores)
}

impl Member {
    fn result(&self, group: usize) -> Value {
        let inputs = || self.inputs.values().filter(|it| it.0 == group).map(|it| it.1);
        match self.kind {
            "sum" => json!(inputs().reduce(|sum, number| sum + number)),
            "count_distinct" => json!(BTreeSet::from_iter(inputs()).len()),
            "max" => json!(inputs().max()),
            "min" => json!(inputs().min()),
            _ => json!(inputs().count()),
        }
    }
}

#[test]
fn each_member_holds_exactly_what_was_written_while_it_existed() {
    for_each_seed(12, |seed, rng| {
        let source = if seed % 2 == 0 { "table" } else { "stream" };
        let mut members = Vec::<Member>::new();
        let mut groups = BTreeMap::new();
        let mut fleet = Fleet::new(&file(source, ""), 2, pick(rng, &[3, 100]));
        for round in 0..10 {
            // Few names and many factors make a name come back, and keep definitions apart.
            let name = format!("m{}", rng.random_range(0..3));
            let kind = pick(rng, &KINDS);
            let new =
                Member { name: name.clone(), kind, factor: 2 + round, inputs: BTreeMap::new() };
            let mut discard = None;
            match (members.iter().position(|it| it.name == name), rng.random_range(0..4)) {
                (None, 0) if !members.is_empty() => members[0].name = name,
                (None, _) => members.insert(0, new),
                (Some(at), 0) => members[at].factor = new.factor,
                (Some(at), 1) => (members[at], discard) = (new, Some(format!("all.{name}"))),
                (Some(at), _) => discard = Some(format!("all.{}", members.remove(at).name)),
            }
            let body = file(source, &written(&members));
            fleet.activate(&body, &Code::default(), discard.as_deref().as_slice());
            for partition in 0..2 {
                if rng.random_bool(0.5) { fleet.switch(partition) } else { fleet.crash(partition) }
            }
            for record in 0..50 {
                let row = if source == "table" { rng.random_range(0..80) } else { groups.len() };
                let (group, number) = (pick(rng, &[0, 0, 0, 0, 1]), rng.random_range(-99..99));
                let is_deleted = source == "table" && rng.random_bool(0.15);
                let value = format!(r#"{{"g":"{group}","n":{number}}}"#);
                let value = if is_deleted { "" } else { &value };
                fleet.send("in", &row.to_string(), value, round * 50 + record);
                groups.insert(row, group);
                groups.retain(|&other, _| other != row || !is_deleted);
                for member in &mut members {
                    member.inputs.remove(&row);
                    member
                        .inputs
                        .extend((!is_deleted).then_some((row, (group, number * member.factor))));
                }
            }
            fleet.settle();
            let expected = BTreeSet::from_iter(groups.values()).into_iter().map(|&group| {
                let mut result =
                    json!({ "rows": groups.values().filter(|it| **it == group).count() });
                members.iter().for_each(|member| result[&member.name] = member.result(group));
                format!("{group}={result}")
            });
            let mut found = fleet.query("all");
            found.sort();
            assert_eq!(found, Vec::from_iter(expected), "{body}");
        }
    });
}

#[test]
fn a_change_from_a_task_that_has_switched_waits_for_the_new_member() {
    let mut fleet = Fleet::new(&file("table", ""), 2, 100);
    let send_all = |fleet: &mut Fleet, number: i64| {
        for row in 0..20 {
            let value = format!(r#"{{"g":"{}","n":{number}}}"#, row % 5);
            fleet.send("in", &row.to_string(), &value, number);
        }
    };
    send_all(&mut fleet, 1);
    fleet.settle();
    fleet.activate(&file("table", "sum: { sum: value.n }"), &Code::default(), &[]);
    fleet.switch(0);
    send_all(&mut fleet, 10);
    for partition in [0, 1].repeat(4) {
        while fleet.step(partition).unwrap() {}
        fleet.commit(partition);
    }
    fleet.switch(1);
    send_all(&mut fleet, 100);
    fleet.settle();
    let mut found = fleet.query("all");
    found.sort();
    assert_eq!(found, [0, 1, 2, 3, 4].map(|group| format!(r#"{group}={{"rows":4,"sum":400}}"#)));
}

#[test]
fn the_entries_of_a_removed_member_go_when_its_key_is_next_written() {
    let kept = "kept: { count_distinct: value.n }";
    for source in ["stream", "table"] {
        let both = format!("{kept}, removed: {{ count_distinct: -value.n }}");
        let mut fleet = Fleet::new(&file(source, &both), 1, 100);
        (0..40)
            .for_each(|n| fleet.send("in", &n.to_string(), &format!(r#"{{"g":"x","n":{n}}}"#), 1));
        fleet.settle();
        assert_eq!(spilled(&fleet), 80);
        fleet.deploy(&file(source, kept), &Code::default(), &["all.removed"]);
        fleet.send("in", "new", r#"{"g":"x","n":0}"#, 1);
        fleet.settle();
        assert_eq!(fleet.query("all"), [r#"x={"rows":41,"kept":40}"#]);
        assert_eq!(spilled(&fleet), 40);
    }
}

#[test]
fn the_entries_of_a_removed_member_go_with_their_group() {
    let kept = "kept: { max: value.g }";
    let mut fleet =
        Fleet::new(&file("table", &format!("{kept}, long: {{ max: value.s }}")), 1, 100);
    fleet.send("in", "k", &json!({ "g": "x", "s": "a".repeat(2000) }).to_string(), 1);
    fleet.settle();
    assert_eq!(spilled(&fleet), 1);
    fleet.deploy(&file("table", kept), &Code::default(), &["all.long"]);
    fleet.send("in", "k", "", 1);
    fleet.settle();
    assert_eq!((fleet.query("all").len(), spilled(&fleet)), (0, 0));
}

#[test]
#[should_panic(expected = "all.it")]
fn a_member_is_not_removed_without_a_discard() {
    let mut fleet = Fleet::new(&file("stream", "it: { sum: value.n }"), 1, 100);
    fleet.activate(&file("stream", ""), &Code::default(), &[]);
}

#[test]
#[should_panic(expected = "changes from the top 2 to the top 3")]
fn a_member_does_not_change_its_kind_without_a_discard() {
    let mut fleet = Fleet::new(&file("stream", "it: { top: value.n, n: 2 }"), 1, 100);
    fleet.activate(&file("stream", "it: { top: value.n, n: 3 }"), &Code::default(), &[]);
}
