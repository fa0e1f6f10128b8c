//! The examples in `plugins/` work as they stand.

use std::fs;

use serde_json::{Value, json};
use weir_test_support::repository;

use crate::project::Project;

fn run_shop(options: &[&str]) -> Vec<Value> {
    let file = |name| format!("{}/plugins/shop/{name}", repository().display());
    let arguments = ["run", &file("pipeline.yaml"), "--input", &file("events.jsonl")];
    let result = Project::empty().weir(&[&arguments, options].concat()).exited(0);
    result.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_listed_example_passes_its_cases() {
    let readme = fs::read_to_string(repository().join("plugins/README.md")).unwrap();
    let names: Vec<_> =
        readme.lines().filter_map(|line| line.strip_prefix("| [")?.split(']').next()).collect();
    assert!(names.len() >= 6, "{names:?}");
    for name in names {
        let directory = repository().join("plugins").join(name);
        Project::empty().weir(&["test", directory.to_str().unwrap()]).exited(0);
    }
}

/// The first window is [1700000100000, 1700000400000). Order o-2 is small, carol is no known
/// customer, and o-5 comes 60 s after the window's end, which closes it.
#[test]
fn the_shop_prints_what_the_rules_say() {
    let enriched = |id: &str, customer: &Value, amount: u32, at: u64| {
        let order = json!({"id": id, "customer": customer, "amount": amount, "placed_at": at});
        json!({"topic": "enriched-orders", "key": customer["id"], "value": order, "timestamp": at})
    };
    let spend = |key: &str, amount: u32, orders: u32, at: u64, start: u64| {
        json!({
            "topic": "spend-5m", "key": key, "value": {"amount": amount, "orders": orders},
            "timestamp": at, "window": {"start": start, "end": start + 300_000},
        })
    };
    let alice = json!({"id": "alice", "name": "Alice", "tier": "gold"});
    let mut expected = [
        enriched("o-1", &alice, 120, 1700000101000),
        enriched("o-3", &alice, 300, 1700000160000),
        enriched("o-4", &json!({"id": "carol"}), 150, 1700000220000),
        enriched("o-5", &json!({"id": "bob", "name": "Bob"}), 500, 1700000460000),
        spend("alice", 420, 2, 1700000160000, 1700000100000),
        spend("carol", 150, 1, 1700000220000, 1700000100000),
        spend("bob", 500, 1, 1700000460000, 1700000400000),
    ];
    expected[1]["value"]["coupon"] = "WELCOME".into();
    assert_eq!(run_shop(&[]), expected[..6]);
    assert_eq!(run_shop(&["--drain"]), expected);
}

#[test]
fn the_cases_in_the_manual_pass() {
    let manual = fs::read_to_string(repository().join("docs/testing.md")).unwrap();
    let cases = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let project = Project::empty();
    project.write("manual.test.yaml", cases);
    for name in ["pipeline.yaml", "rules.wasm"] {
        project.write(name, fs::read(repository().join("plugins/shop").join(name)).unwrap());
    }
    project.weir(&["test"]).exited(0).printed(&["2 passed"]);
}
