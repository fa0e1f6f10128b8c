//! `weir new`

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::project::{BUILD_DIR, COPY, Finished, Project};

fn build(project: &Project) {
    let mut command = project.command(&["build", "My shop"]);
    let output = command.env("CARGO_BUILD_BUILD_DIR", BUILD_DIR).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !log.contains("warning"), "{log}");
}

/// Runs new, build, test and run, and leaves the starter in `My shop`.
pub fn check_starter(language: &str) -> Project {
    let project = Project::empty();
    project.weir(&["new", "My shop", "--lang", language]).exited(0).printed(&["weir build"]);
    build(&project);
    project.weir(&["test"]).exited(0).printed(&["2 passed, 0 failed"]);
    let run = ["run", "My shop/pipeline.yaml", "--input", "My shop/events.jsonl"];
    let result = project.weir(&run).exited(0);
    assert_eq!(result.column("key"), json!(["alice", "bob", "alice"]));
    assert_eq!(result.column("value")[2], json!({"orders": 2, "amount": 300}));
    check_money(&project);
    let component = String::from_utf8_lossy(&component(&project)).into_owned();
    let home = std::env::home_dir().unwrap();
    let registry = fs::read_dir(home.join(".cargo/registry/src")).into_iter().flatten();
    // Python's interpreter is built elsewhere, and names that machine's registry.
    let registry = registry.map(|it| it.unwrap().path()).filter(|_| language != "python");
    for place in registry.chain([project.path().into(), home.join(".cache"), BUILD_DIR.into()]) {
        assert!(!component.contains(place.to_str().unwrap()), "it names {}", place.display());
    }
    project
}

fn component(project: &Project) -> Vec<u8> {
    fs::read(project.path().join("My shop/rules.wasm")).unwrap()
}

/// The starter gives the same bytes in another directory.
fn check_reproducible(project: &Project, language: &str) {
    let twin = Project::empty();
    twin.weir(&["new", "My shop", "--lang", language]).exited(0);
    build(&twin);
    assert!(component(&twin) == component(project));
}

/// An amount that is no whole number fails its record, and a total never wraps or rounds.
fn check_money(project: &Project) {
    let file = fs::read_to_string(project.path().join("My shop/pipeline.yaml")).unwrap();
    project.write("My shop/skipping.yaml", file + "on_error: skip\n");
    let order = |amount: Value| json!({"value": {"customer": "ann", "amount": amount}});
    let largest = u64::MAX;
    let amounts =
        [json!(100), json!("120"), json!("180.50"), json!(120.5), json!(null), json!(200)];
    let orders = amounts.into_iter().chain([json!(largest)]).map(order);
    project.write("odd.jsonl", orders.map(|order| format!("{order}\n")).collect::<String>());
    let run = project.weir(&["run", "My shop/skipping.yaml", "--input", "odd.jsonl"]).exited(0);
    let totals = run.stdout.lines().map(|line| line.split(r#""amount":"#).nth(1).unwrap());
    let totals: Vec<u128> =
        totals.map(|it| it.split('}').next().unwrap().parse().unwrap()).collect();
    let exact = [100, 300, 300 + u128::from(largest)];
    assert!(totals == exact || totals == exact[..2], "{totals:?}");
}

#[test]
fn the_rust_starter_works_until_it_depends_on_batch_size() {
    let project = check_starter("rust");
    check_reproducible(&project, "rust");

    // An accumulator that forgets a field when it is stored is right only within one batch.
    let source = fs::read_to_string(project.path().join("My shop/src/lib.rs")).unwrap();
    let lossy = source.replace("orders: u64", r#"#[serde(deserialize_with = "zero")] orders: u64"#)
        + "fn zero<'a, D: serde::Deserializer<'a>>(it: D) -> Result<u64, D::Error> {
               u64::deserialize(it).map(|_| 0)
           }";
    let namesake = Project::empty();
    namesake.weir(&["new", "My shop"]).exited(0);
    namesake.write("My shop/src/lib.rs", lossy);
    build(&namesake);
    namesake.weir(&["test"]).exited(1).printed(&["depend on the batch size", "1 passed, 1 failed"]);

    // The two crates share a name and a build directory, and must still not be confused.
    build(&project);
    project.weir(&["test"]).exited(0).printed(&["2 passed, 0 failed"]);
}

#[test]
fn the_python_starter_works_and_is_built_only_once() {
    let project = check_starter("python");
    let before = component(&project);
    project.write("My shop/test_rules.py", "# Tests are no part of the component.");
    assert_eq!(project.weir(&["build", "My shop"]).exited(0).stderr, "");
    assert!(component(&project) == before);
}

#[test]
fn the_go_starter_works() {
    check_reproducible(&check_starter("go"), "go");
}

#[test]
fn the_typescript_starter_works_and_passes_its_type_check() {
    let project = check_starter("ts");
    let mut npm = Command::new("npm");
    let output = npm.args(["run", "check"]).current_dir(project.path().join("My shop")).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn the_yaml_starter_works_without_any_toolchain() {
    let project = Project::empty();
    let nowhere = Project::empty();
    let weir = |arguments: &[&str]| {
        Finished::of(project.command(arguments).env("PATH", nowhere.path())).exited(0)
    };
    let created = weir(&["new", ".", "--lang", "yaml"]).printed(&["weir test"]);
    assert!(!created.stdout.contains("weir build"), "{}", created.stdout);
    assert_eq!(weir(&["build"]).logged(&["Nothing to build"]).stdout, "");
    weir(&["test"]).printed(&["2 passed, 0 failed"]);
    let result = weir(&["run", "pipeline.yaml", "--input", "events.jsonl"]);
    assert_eq!(result.column("key"), json!(["alice", "bob", "alice"]));
    assert_eq!(result.column("value")[2], json!({"orders": 2, "amount": 300}));
    assert_eq!(fs::read_dir(project.path()).unwrap().count(), 3);
}

#[test]
fn a_build_without_source_fails_where_a_component_is_wanted() {
    Project::new(COPY).weir(&["build", "-o", "x.wasm"]).exited(2).logged(&["has no Cargo.toml"]);
    Project::with_probe(COPY).weir(&["build"]).exited(2).logged(&["has no Cargo.toml"]);
    Project::new("nodes: {}").weir(&["build"]).exited(2).logged(&["no nodes"]);
}

#[test]
fn new_overwrites_nothing() {
    let project = Project::empty();
    project.write("src/lib.rs", "mine");
    project.weir(&["new", "."]).exited(2).logged(&["src/lib.rs exists already"]);
    assert_eq!(fs::read_to_string(project.path().join("src/lib.rs")).unwrap(), "mine");
    assert!(!project.path().join("pipeline.yaml").exists());
}
