//! Builds a Go plugin: Go makes a WASI preview 1 module, and `wit-component` adapts and wraps it.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, anyhow};
use include_dir::{Dir, include_dir};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as ADAPTER_NAME,
    WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use weir_common::Error;
use wit_component::{ComponentEncoder, StringEncoding};

use super::sdk::{self, File};
use super::{Builder, Component};

pub const BUILDER: Builder = Builder { language: "Go", manifest: "go.mod", sdk, build };

static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk/go");
const WIT: &str = include_str!("../../../../wit/plugin.wit");

/// The SDK takes memory from the runtime by a private name. Function names stay, for traps.
const BUILD: [&str; 5] =
    ["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-checklinkname=0"];

fn sdk() -> Vec<File> {
    let mut files = sdk::files("sdk/go", &SDK);
    files.retain(|file| !file.path.to_string_lossy().ends_with("_test.go"));
    files
}

fn build(directory: &Path) -> Result<Component, Error> {
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    let module = scratch.path().join("plugin.wasm");
    let mut go = Command::new("go");
    go.args(BUILD).arg("-o").arg(&module).current_dir(directory);
    go.env("GOOS", "wasip1").env("GOARCH", "wasm").stdin(Stdio::null()).stdout(std::io::stderr());
    let advice = "Install Go 1.26 or later, for example with\n  \
                  conda install -c conda-forge 'go>=1.26'";
    let status = go.status().map_err(|error| super::cannot_run("go", &error, advice))?;
    if !status.success() {
        return Err(anyhow!("cannot compile {}", directory.display()).into());
    }
    let module = fs::read(&module).context("`go` made no WebAssembly module")?;
    Ok(Component { name: name(directory)?, bytes: wrap(module)? })
}

/// The last part of the module's path.
fn name(directory: &Path) -> anyhow::Result<String> {
    let manifest = fs::read_to_string(directory.join("go.mod")).context("cannot read go.mod")?;
    let is_module = |line: &&str| line.split_whitespace().next() == Some("module");
    let path = manifest.lines().find(is_module).and_then(|line| line.split_whitespace().nth(1));
    let name = path.and_then(|path| path.trim_matches('"').rsplit('/').next());
    name.map(str::to_owned).context("go.mod has no `module` line")
}

fn wrap(mut module: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    anyhow::ensure!(
        super::exports_the_contract(&module),
        "the package is not a plugin: it does not import \"weir\""
    );
    let mut resolve = wit_parser::Resolve::default();
    let package = resolve.push_str("plugin.wit", WIT)?;
    let world = resolve.select_world(&[package], None)?;
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    let encoder = ComponentEncoder::default().validate(true).module(&module);
    encoder
        .and_then(|encoder| encoder.adapter(ADAPTER_NAME, ADAPTER)?.encode())
        .context("cannot make a component. Does a dependency import functions from its host?")
}
