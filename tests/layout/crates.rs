//! What each crate links, going by `Cargo.lock`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use toml_edit::Document;
use weir_test_support::repository;

/// The direct dependencies of each package. A crate of the host has none that only its tests use.
fn dependencies() -> BTreeMap<String, Vec<String>> {
    let read = |path: &str| {
        let text = fs::read_to_string(repository().join(path)).ok()?;
        Some(Document::parse(text).unwrap())
    };
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for package in read("Cargo.lock").unwrap()["package"].as_array_of_tables().unwrap() {
        let name = package["name"].as_str().unwrap();
        let manifest = read(&format!("host/{}/Cargo.toml", name.trim_start_matches("weir-")))
            .filter(|_| name.starts_with("weir"));
        let locked = package.get("dependencies").and_then(|list| list.as_array()).into_iter();
        let locked = locked.flatten().filter_map(|entry| entry.as_str()?.split(' ').next());
        let linked = locked.filter(|used| {
            manifest.as_ref().is_none_or(|it| it["dependencies"].get(used).is_some())
        });
        all.entry(name.to_owned()).or_default().extend(linked.map(str::to_owned));
    }
    all
}

fn linked_by(package: &str) -> BTreeSet<String> {
    let dependencies = dependencies();
    let mut linked = BTreeSet::new();
    let mut next = dependencies[package].clone();
    while let Some(name) = next.pop() {
        if linked.insert(name.clone()) {
            next.extend_from_slice(&dependencies[&name]);
        }
    }
    linked
}

#[test]
fn native_libraries_stay_behind_their_own_crates() {
    let natives = ["rdkafka-sys", "librocksdb-sys", "wasmtime"];
    for (package, expected) in [
        ("weir", [true, true, true]),
        ("weir-runtime", [false, false, true]),
        ("weir-http", [false, false, true]),
        ("weir-kafka", [false, false, false]),
        ("weir-engine", [false, false, false]),
        ("weir-registry", [false, false, false]),
    ] {
        let linked = linked_by(package);
        assert_eq!(natives.map(|native| linked.contains(native)), expected, "{package}");
    }
}
