//! The README's pipeline runs with the plugin that stands below it.

use std::fs;

use serde_json::json;
use weir_test_support::repository;

use crate::project::{BUILD_DIR, Finished, Project};

#[test]
fn the_pipeline_totals_paid_orders_with_valid_cards() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let block = |start| readme.split_once(start).unwrap().1.split("```").next().unwrap();
    let project = Project::empty();
    project.weir(&["new", "."]).exited(0);
    let manifest = fs::read_to_string(project.path().join("Cargo.toml")).unwrap();
    project.write("Cargo.toml", manifest.replace("\"rules\"", "\"cards\""));
    project.write("src/lib.rs", block("```rust\n"));
    project.write("pipeline.yaml", block("```yaml\n"));
    Finished::of(project.command(&["build"]).env("CARGO_BUILD_BUILD_DIR", BUILD_DIR)).exited(0);

    let orders = [
        ("paid", "4242 4242 4242 4242", 10.1),
        ("paid", "4242 4242 4242 4241", 20.0),
        ("failed", "4242 4242 4242 4242", 40.0),
        ("paid", "5555 5555 5555 4444", 0.2),
    ];
    let events = orders.map(|(status, card, amount)| {
        let order = json!({
            "status": status, "card": card, "amount": amount,
            "customer": {"id": "c-1"}, "placed_at": "2025-03-01T12:00:00Z",
        });
        json!({"value": order}).to_string()
    });
    let result = project.run(events.join("\n"), &["--drain"]).exited(0);
    assert_eq!(result.column("key"), json!(["c-1"]));
    assert_eq!(result.column("value"), json!([{"orders": 2, "amount": 10.3}]));
}
