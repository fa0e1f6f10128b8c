//! Compiles the Python SDK's JSON extension, which travels inside weir with the rest of that SDK.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

const SOURCES: &str = "../../guest-sdk/python/native/src";
const TARGET: &str = "wasm32-unknown-unknown";

/// A shared library that takes its memory and CPython's functions from the component around it.
/// The standard library is not built for that, and `-Clto` compiles what is used of it again.
const OPTIONS: &str = "--edition=2024 --crate-type=cdylib --crate-name=weir_json -Copt-level=3 \
    -Clto -Ccodegen-units=1 -Cpanic=abort -Cstrip=debuginfo -Crelocation-model=pic \
    -Clink-arg=--shared -Clink-arg=--experimental-pic -Clink-arg=--unresolved-symbols=import-dynamic";

fn main() {
    println!("cargo::rerun-if-changed={SOURCES}");
    let rustc = || Command::new(env::var_os("RUSTC").expect("cargo to name rustc"));
    let output = Path::new(&env::var_os("OUT_DIR").expect("a directory")).join("weir_json.wasm");

    let libraries = rustc().args(["--print=target-libdir", "--target", TARGET]).output();
    let libraries = String::from_utf8(libraries.expect("rustc to run").stdout).unwrap_or_default();
    if !Path::new(libraries.trim_end()).is_dir() {
        println!(
            "cargo::warning=Python plugins will be slower, since Rust lacks the target {TARGET}"
        );
        println!("cargo::rerun-if-changed={}", libraries.trim_end());
        return fs::write(output, "").expect("a writable directory");
    }
    let mut compile = rustc();
    compile.args(OPTIONS.split(' ')).args(["--target", TARGET, "-o"]).arg(output);
    let status = compile.arg(Path::new(SOURCES).join("lib.rs")).status().expect("rustc to run");
    assert!(status.success(), "the Python SDK's JSON extension does not compile");
}
