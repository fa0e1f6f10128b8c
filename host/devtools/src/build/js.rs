//! Builds a JavaScript or TypeScript plugin, by running the SDK's `build/main.js` with pinned tools.

use std::fs::{self, File as Lock};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, ensure};
use include_dir::{Dir, include_dir};
use serde_json::Value;
use sha2::{Digest, Sha256};
use weir_common::{Error, cache};

use super::sdk::{self, File};
use super::{Builder, Component};

pub const BUILDER: Builder = Builder { language: "JavaScript", manifest: MANIFEST, sdk, build };

const MANIFEST: &str = "package.json";
const OLDEST_NODE: u32 = 20;

// Named one by one, so that no `node_modules` beside them is ever embedded.
static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk/js/src");
static TYPES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk/js/types");
static SCRIPTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk/js/build");
const SDK_MANIFEST: &[u8] = include_bytes!("../../../../guest-sdk/js/package.json");
const TOOLS_MANIFEST: &[u8] = include_bytes!("../../../../guest-sdk/js/toolchain/package.json");
const TOOLS_LOCK: &[u8] = include_bytes!("../../../../guest-sdk/js/toolchain/package-lock.json");

fn sdk() -> Vec<File> {
    let mut files = vec![File { path: "sdk/js/package.json".into(), contents: SDK_MANIFEST }];
    files.extend(sdk::files("sdk/js/src", &SOURCE));
    files.extend(sdk::files("sdk/js/types", &TYPES));
    files
}

fn build(directory: &Path) -> Result<Component, Error> {
    let name = component_name(directory)?;
    check_node()?;
    let tools = install_tools()?;
    Ok(Component { name, bytes: compile(directory, &tools)? })
}

/// The package's name, without its scope.
fn component_name(directory: &Path) -> Result<String, Error> {
    let path = directory.join(MANIFEST);
    let invalid = |problem| Error::Invalid(format!("error: {} {problem}", path.display()));
    let text = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let manifest: Value =
        serde_json::from_slice(&text).map_err(|error| invalid(format!("is not JSON: {error}")))?;
    let name = manifest["name"].as_str().and_then(|name| name.rsplit('/').next());
    let name = name.filter(|name| !name.is_empty());
    name.map(Into::into).ok_or_else(|| invalid("needs a \"name\", for the component's file".into()))
}

fn how_to_install() -> String {
    let command = match cfg!(target_os = "macos") {
        true => "brew install node",
        false => "conda install -c conda-forge nodejs",
    };
    format!("Install Node.js {OLDEST_NODE} or later from nodejs.org, or with\n  {command}")
}

fn run(command: &mut Command) -> anyhow::Result<Output> {
    let tool = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    output.map_err(|error| super::cannot_run(&tool, &error, &how_to_install()))
}

fn check_node() -> anyhow::Result<()> {
    let output = run(Command::new("node").arg("--version"))?;
    let version = String::from_utf8_lossy(&output.stdout);
    let major = version.trim_start_matches('v').split('.').next().and_then(|it| it.parse().ok());
    let major: u32 = major.context("`node --version` does not work")?;
    ensure!(major >= OLDEST_NODE, "Node.js {} is too old. {}", version.trim(), how_to_install());
    Ok(())
}

fn short_digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let digest = parts.into_iter().fold(Sha256::new(), Digest::chain_update).finalize();
    hex::encode(&digest[..8])
}

/// Returns the directory that holds their `node_modules`.
fn install_tools() -> anyhow::Result<PathBuf> {
    let tools = cache::directory().join("js").join(short_digest([TOOLS_MANIFEST, TOOLS_LOCK]));
    let tools = std::path::absolute(tools)?;
    let installed = tools.join("installed");
    if installed.exists() {
        return Ok(tools);
    }
    let cannot_write = || format!("cannot write to {}", tools.display());
    fs::create_dir_all(&tools).with_context(cannot_write)?;
    // Another build may be installing them too.
    let lock = Lock::create(tools.join("lock")).with_context(cannot_write)?;
    lock.lock().with_context(cannot_write)?;
    if !installed.exists() {
        eprintln!("Installing componentize-js and esbuild in {}", tools.display());
        fs::write(tools.join(MANIFEST), TOOLS_MANIFEST).with_context(cannot_write)?;
        fs::write(tools.join("package-lock.json"), TOOLS_LOCK).with_context(cannot_write)?;
        let options = ["--omit=dev", "--include=optional", "--ignore-scripts", "--loglevel=error"];
        let mut npm = Command::new("npm");
        npm.arg("ci").args(options).args(["--no-audit", "--no-fund"]).current_dir(&tools);
        ensure!(run(&mut npm)?.status.success(), "cannot install them; see npm's message above");
        fs::write(installed, "").with_context(cannot_write)?;
    }
    Ok(tools)
}

fn compile(directory: &Path, tools: &Path) -> anyhow::Result<Vec<u8>> {
    // Below the tools, so that Node finds them for the build's scripts.
    let scratch = tempfile::Builder::new().prefix("build-").tempdir_in(tools);
    let scratch = scratch.with_context(|| format!("cannot write to {}", tools.display()))?;
    let mut files = sdk();
    files.extend(sdk::files("sdk/js/build", &SCRIPTS));
    sdk::unpack(scratch.path(), files)?;

    let component = scratch.path().join("plugin.wasm");
    let mut node = Command::new("node");
    // The tools' memory grows in hundreds of steps, and each starts a collection of a small heap.
    // Sharing those among threads would double the build's processor time.
    node.arg("--single-threaded-gc");
    node.arg(scratch.path().join(sdk::DIRECTORY).join("sdk/js/build/main.js"));
    node.args([directory, &tools.join("components"), &component]).stdout(io::stderr());
    ensure!(run(&mut node)?.status.success(), "cannot build {}", directory.display());
    fs::read(&component).context("the build made no component")
}
