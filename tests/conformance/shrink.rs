//! Makes a failing case small enough to read.

use serde_json::Value;

use crate::case::Case;

/// Removes records, nodes and options for as long as `fails` still describes a failure.
/// `fails` also meets invalid pipelines, and must let those pass.
pub fn shrink(
    mut case: Case,
    mut failure: String,
    mut fails: impl FnMut(&Case) -> Option<String>,
) -> (Case, String) {
    loop {
        let smaller = fewer_events(&case)
            .chain(fewer_nodes(&case))
            .chain(fewer_options(&case))
            .find_map(|candidate| fails(&candidate).map(|failure| (candidate, failure)));
        match smaller {
            Some(found) => (case, failure) = found,
            None => return (case, failure),
        }
    }
}

/// Without a half of the input, then a quarter, down to single events.
fn fewer_events(case: &Case) -> impl Iterator<Item = Case> {
    let events = case.input.len();
    let lengths = std::iter::successors(Some(events / 2), |length| Some(length / 2));
    lengths.take_while(|&length| length > 0).flat_map(move |length| {
        (0..events).step_by(length).rev().map(move |start| {
            let mut smaller = case.clone();
            smaller.input.drain(start..events.min(start + length));
            smaller
        })
    })
}

/// Without one node, whose readers read one of its inputs instead.
fn fewer_nodes(case: &Case) -> impl Iterator<Item = Case> {
    (0..case.nodes.len()).rev().flat_map(move |index| {
        let inputs = match &case.nodes[index].spec["from"] {
            Value::Array(names) => names.clone(),
            name => vec![name.clone()],
        };
        inputs.into_iter().map(move |input| {
            let mut smaller = case.clone();
            let removed = smaller.nodes.remove(index);
            for node in &mut smaller.nodes {
                replace(&mut node.spec, &removed.name, &input);
            }
            smaller
        })
    })
}

fn replace(spec: &mut Value, name: &str, with: &Value) {
    match spec {
        Value::String(text) if text == name => *spec = with.clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, name, with)),
        Value::Object(members) => members.values_mut().for_each(|item| replace(item, name, with)),
        _ => {}
    }
}

fn fewer_options(case: &Case) -> impl Iterator<Item = Case> {
    (0..case.nodes.len()).flat_map(move |index| {
        ["to", "emit", "store", "group_by", "timestamp", "window"].into_iter().filter_map(
            move |key| {
                let mut smaller = case.clone();
                smaller.nodes[index].spec.as_object_mut()?.remove(key)?;
                Some(smaller)
            },
        )
    })
}
