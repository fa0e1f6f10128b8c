//! `weir build` when something is missing. `make plugins` and the starter's test are its successes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use weir_test_support::weir_binary;

const MANIFEST: &str = r#"
[package]
name = "not-a-plugin"
edition = "2024"
# weir-sdk = { path = ".weir/sdk/rust" }
"#;

fn project(source: &str) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("src")).unwrap();
    fs::write(directory.path().join("Cargo.toml"), MANIFEST).unwrap();
    fs::write(directory.path().join("src/lib.rs"), source).unwrap();
    directory
}

fn build(directory: &Path) -> Command {
    let mut command = Command::new(weir_binary());
    command.arg("build").arg(directory).env_remove("CARGO_BUILD_BUILD_DIR");
    command
}

#[track_caller]
fn assert_fails(command: &mut Command, status: i32, expected: &str) {
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), &*output.stdout), (Some(status), &[][..]), "{log}");
    assert!(log.contains(expected), "{log}");
}

#[test]
fn bad_usage_is_explained() {
    let empty = tempfile::tempdir().unwrap();
    assert_fails(&mut build(empty.path()), 2, "has no Cargo.toml (Rust)");
    assert_fails(&mut build(&empty.path().join("absent")), 2, "absent is not a directory");
    assert_fails(build(empty.path()).args(["other", "--output", "x.wasm"]), 2, "one directory");
}

#[test]
fn a_missing_toolchain_or_target_comes_with_its_command() {
    let project = project("");
    let without_rust = || {
        let mut command = build(project.path());
        command.env("PATH", project.path()).env_remove("RUSTC");
        command
    };
    assert_fails(&mut without_rust(), 1, "| sh -s -- --target wasm32-unknown-unknown");

    // A shell writes it: a file that this process had open could still be busy when it is run.
    let script = "printf '#!/bin/sh\\necho /no/targets/here\\n' > rustc";
    Command::new("sh").args(["-c", script]).current_dir(&project).status().unwrap();
    fs::set_permissions(project.path().join("rustc"), Permissions::from_mode(0o755)).unwrap();
    assert_fails(&mut without_rust(), 1, "rustup target add wasm32-unknown-unknown");
}

#[test]
fn a_crate_must_compile_and_be_a_plugin() {
    assert_fails(&mut build(project("fn f() -> u8 { true }").path()), 1, "mismatched types");
    assert_fails(&mut build(project("").path()), 1, "no module marked `#[weir::plugin]`");
}

#[test]
fn the_sdk_is_written_only_where_it_differs() {
    let project = project("");
    let unpack = || build(project.path()).env("RUSTC", "false").output().unwrap();
    let [source, wit] =
        [".weir/sdk/rust/src/lib.rs", ".weir/wit/plugin.wit"].map(|file| project.path().join(file));
    unpack();
    let written = source.metadata().unwrap().modified().unwrap();
    fs::write(&wit, "from an older weir").unwrap();
    unpack();
    assert_eq!(source.metadata().unwrap().modified().unwrap(), written);
    assert_eq!(fs::read_to_string(wit).unwrap(), include_str!("../../wit/plugin.wit"));
}
