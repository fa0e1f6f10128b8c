//! Builds a Python plugin. The work is done by the SDK's `weir_build`, around componentize-py.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, anyhow, bail};
use weir_common::{Error, cache};

use super::sdk::{self, File};
use super::{Builder, Component};

pub const BUILDER: Builder = Builder { language: "Python", manifest: "pyproject.toml", sdk, build };

const OLDEST_MINOR_VERSION: u32 = 11;
const INTERPRETERS: [&str; 5] = ["python3", "python3.14", "python3.13", "python3.12", "python3.11"];

/// The script that starts the builder. With `-I`, neither the author's files nor their `PYTHONPATH`
/// can stand in for the builder's.
const RUN_BUILDER: &str = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); \
                           runpy.run_module('weir_build', run_name='__main__')";

/// Named one by one, so that the `__pycache__` directories among them are never embedded.
macro_rules! embed {
    ($($path:literal)*) => {
        vec![$(File {
            path: concat!("sdk/python/", $path).into(),
            contents: include_bytes!(concat!("../../../../guest-sdk/python/", $path)),
        }),*]
    };
}

fn sdk() -> Vec<File> {
    embed! {
        "pyproject.toml" "weir/py.typed" "weir/__init__.py" "weir/testing.py"
        "weir/_call.py" "weir/_codec.py" "weir/_column.py" "weir/_context.py" "weir/_convert.py"
        "weir/_errors.py" "weir/_events.py" "weir/_fold.py" "weir/_functions.py" "weir/_hints.py"
        "weir/_node.py" "weir/_processor.py" "weir/_record.py" "weir/_report.py"
        "weir/_scalars.py" "weir/_shape.py" "weir/_signature.py" "weir/_stateless.py"
        "weir/_store.py"
        "weir/_guest/__init__.py" "weir/_guest/archive.py" "weir/_guest/exports.py"
        "weir/_guest/host.py" "weir/_guest/snapshot.py" "weir/_guest/zones.py"
    }
}

fn builder() -> Vec<File> {
    let mut files = embed! {
        "weir_build/__init__.py" "weir_build/__main__.py" "weir_build/component.py"
        "weir_build/leak.py" "weir_build/project.py" "weir_build/tools.py"
    };
    files.push(File {
        path: "sdk/python/weir_build/weir_json.wasm".into(),
        contents: include_bytes!(concat!(env!("OUT_DIR"), "/weir_json.wasm")),
    });
    files
}

fn build(directory: &Path) -> Result<Component, Error> {
    Ok(run_builder(&interpreter()?, directory)?)
}

fn run_builder(python: &OsStr, directory: &Path) -> anyhow::Result<Component> {
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    sdk::unpack(scratch.path(), sdk().into_iter().chain(builder()).collect())?;
    let unpacked = scratch.path().join(sdk::DIRECTORY);

    let mut command = Command::new(python);
    command.args(["-I", "-X", "utf8", "-c", RUN_BUILDER]).arg(unpacked.join("sdk/python"));
    command.arg(directory).arg(unpacked.join("wit")).arg(cache::directory().join("python"));
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {}", python.display()))?;

    let printed = String::from_utf8_lossy(&output.stdout);
    match printed.trim_end().split_once('\n') {
        Some((name, path)) if output.status.success() => {
            let bytes = fs::read(path).with_context(|| format!("cannot read {path}"))?;
            Ok(Component { name: name.into(), bytes })
        }
        _ if printed.is_empty() => bail!("cannot build {}: {}", directory.display(), output.status),
        _ => bail!("{}", printed.trim_end()),
    }
}

/// `$PYTHON`, else the first on the path that is new enough.
fn interpreter() -> anyhow::Result<OsString> {
    let wanted = format!("Python 3.{OLDEST_MINOR_VERSION} or later");
    if let Some(python) = env::var_os("PYTHON").filter(|python| !python.is_empty()) {
        anyhow::ensure!(is_new_enough(&python), "$PYTHON is {}, not {wanted}", python.display());
        return Ok(python);
    }
    INTERPRETERS.iter().map(OsString::from).find(|python| is_new_enough(python)).ok_or_else(|| {
        let install = if cfg!(target_os = "macos") {
            "brew install python"
        } else if Path::new("/etc/debian_version").exists() {
            "sudo apt install python3 python3-venv"
        } else if Path::new("/etc/redhat-release").exists() {
            "sudo dnf install python3.12"
        } else {
            "conda install -c conda-forge python"
        };
        anyhow!("{wanted} is not installed, or not on the PATH. Install it with\n  {install}")
    })
}

fn is_new_enough(python: &OsStr) -> bool {
    let check = format!("import sys; sys.exit(sys.version_info < (3, {OLDEST_MINOR_VERSION}))");
    let output = Command::new(python).args(["-I", "-S", "-c", &check]).output();
    output.is_ok_and(|output| output.status.success())
}
