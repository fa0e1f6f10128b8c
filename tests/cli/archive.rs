//! What `make dist` packs.

use std::fs;
use std::process::Command;

use weir_test_support::{plugin, repository, weir_binary};

use crate::project::Project;

#[test]
fn the_package_runs_after_moving_without_the_build_environment() {
    let project = Project::empty();
    let (built, moved) = (project.path().join("built"), project.path().join("moved here"));
    let mut pack = Command::new(repository().join("scripts/dist"));
    assert!(pack.arg(weir_binary()).arg(&built).status().unwrap().success());
    fs::rename(built, &moved).unwrap();
    let weir = moved.join("bin/weir");

    let libraries = Command::new("ldd").arg(&weir).env_remove("LD_LIBRARY_PATH").output().unwrap();
    let libraries = String::from_utf8(libraries.stdout).unwrap();
    assert!(libraries.contains("libssl") && !libraries.contains("toolchain"), "{libraries}");
    assert!(moved.join("licenses/wasmtime/LICENSE").is_file());

    fs::copy(plugin("probe"), project.path().join("probe.wasm")).unwrap();
    project.write("events.jsonl", r#"{"value":1}"#);
    project.write(
        "pipeline.yaml",
        "application: app
plugins: { probe: { path: probe.wasm, settings: { tag: a } } }
nodes: { in: { stream: in }, tagged: { from: in, map_values: probe.tag, to: out } }",
    );
    let mut run = Command::new(weir);
    run.env_clear().env("HOME", project.path()).current_dir(project.path());
    let output = run.args(["run", "pipeline.yaml", "--input", "events.jsonl"]).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains(r#""value":{"tag":"a","value":1}"#), "{output:?}");
}
