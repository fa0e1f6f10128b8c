//! Checks against what plugins say about themselves.

use weir_pipeline::Diagnostics;
use weir_pipeline::manifest::{Definition, Manifest, Traits};

use crate::support::{assert_mistake, file_with_sources, parse};

const OFFERED: [(&str, &str, &[&str]); 16] = [
    ("is_large", "filter", &[]),
    ("value", "map-values", &[]),
    ("one", "map", &[]),
    ("many", "flat-map", &[]),
    ("route", "branch", &[]),
    ("key", "key", &[]),
    ("time", "timestamp", &[]),
    ("place", "partitioner", &[]),
    ("strict", "joiner", &["needs-value", "needs-right"]),
    ("lenient", "joiner", &["needs-value"]),
    ("add", "aggregator", &[]),
    ("full", "aggregator", &["subtract", "merge"]),
    ("mean", "aggregator", &["finish"]),
    ("max", "reducer", &[]),
    ("run", "processor", &[]),
    ("future", "teleporter", &[]),
];
const SESSION: &str = "window: { session: 1m, grace: 0s }";

fn check(file: &str) -> Option<Diagnostics> {
    let definitions = OFFERED.map(|(name, kind, traits)| Definition {
        name: name.into(),
        kind: kind.into(),
        traits: Traits::from_names(traits),
        state_version: 0,
    });
    let manifest = Manifest { definitions: definitions.into(), ..Manifest::default() };
    parse(file).unwrap().check_plugins(&[manifest, Manifest::default()]).err()
}

#[track_caller]
fn refused(lines: &str, message: &str, help: &str) {
    assert_mistake(&file_with_sources(lines), message, help, check);
}

#[test]
fn each_kind_of_function_has_its_place() {
    let lines = format!(
        "a: {{ stream: a, timestamp: p.time, partitioner: p.place }}
         b: {{ from: a, filter: p.is_large, to: {{ topic: {{ using: p.key, allow: [x] }} }} }}
         c: {{ from: b, map_values: p.value }}
         d: {{ from: c, map: p.one }}
         e: {{ from: d, flat_map: p.one }}
         f: {{ from: e, flat_map: p.many }}
         h: {{ from: f, branch: {{ using: p.route, ports: [x] }} }}
         i: {{ from: h.x, join: {{ with: t, using: p.strict }} }}
         j: {{ from: i, join: {{ with: g, by: p.key, type: left, using: p.lenient }} }}
         k: {{ from: j, reduce: p.max, {SESSION} }}
         l: {{ from: j, aggregate: p.full, {SESSION} }}
         m: {{ from: t, aggregate: p.full, group_by: p.key }}
         mean: {{ from: s, aggregate: p.mean }}
         results: {{ from: mean, store: {{}} }}
         n: {{ from: s, process: {{ using: p.run, reads: [m, results] }} }}"
    );
    assert_eq!(check(&file_with_sources(&lines)).map(|mistakes| mistakes.to_string()), None);
}

#[test]
fn unknown_and_misplaced_functions() {
    refused("n: { from: s, filter: »p.isLarge }", "unknown function", "`p.is_large`?");
    refused("n: { from: s, flat_map: »p.nothing }", "unknown function", "`one` or `many`");
    refused("n: { from: s, filter: »q.is_large }", "unknown function", "weir build");
    refused("n: { from: s, map: »p.many }", "of kind `flat-map`", "goes with `flat_map`");
    refused("n: { from: s, reduce: »p.add }", "of kind `aggregator`", "kind `reducer`");
    refused("n: { stream: a, timestamp: »p.key }", "of kind `key`", "kind `timestamp`");
    refused("n: { from: s, filter: »p.future }", "of kind `teleporter`", "kind `filter`");
}

#[test]
fn missing_abilities() {
    refused("n: { from: t, group_by: p.key, aggregate: »p.add }", "no `subtract`", "add");
    refused("n: { from: t, group_by: p.key, reduce: »p.max }", "no `subtract`", "add");
    refused(&format!("n: {{ from: s, aggregate: »p.add, {SESSION} }}"), "no `merge`", "add");
    refused("n: { from: s, join: { with: t, type: left, using: »p.strict } }", "right", "optional");
    refused(
        "n: { from: t, join: { with: t, type: outer, using: »p.lenient } }",
        "left",
        "optional",
    );
    refused(
        "a: { stream: a }\nn: { cogroup: { s: p.add, a: »p.mean } }",
        "differently",
        "`finish`",
    );
    let reader = "n: { from: s, process: { using: p.run, reads: [»alias] } }";
    let lines = format!("m: {{ from: s, aggregate: p.mean }}\nalias: {{ from: m }}\n{reader}");
    refused(&lines, "has `finish`", "store: {}");
}
