//! Turns a plugin's source into a component, with one builder for each language.

mod cargo_metadata;
mod go;
mod js;
mod python;
mod rust;
mod sdk;

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use weir_application::Application;
use weir_common::Error;

/// How to build plugins in one language.
struct Builder {
    language: &'static str,
    /// The file that marks a directory as a plugin in this language.
    manifest: &'static str,
    /// The SDK's files, by their paths under `.weir/`.
    sdk: fn() -> Vec<sdk::File>,
    build: fn(&Path) -> Result<Component, Error>,
}

const BUILDERS: &[Builder] = &[rust::BUILDER, python::BUILDER, js::BUILDER, go::BUILDER];

/// A built plugin, with the name for its file.
struct Component {
    name: String,
    bytes: Vec<u8>,
}

/// Builds the plugin in `directory`. Returns where it left the component.
pub fn build(directory: &Path, output: Option<&Path>) -> Result<PathBuf, Error> {
    let builder = builder(directory)?;
    // A manifest that takes the SDK from elsewhere does not need a copy.
    let manifest = fs::read(directory.join(builder.manifest)).unwrap_or_default();
    if String::from_utf8_lossy(&manifest).contains(sdk::DIRECTORY) {
        unpack_sdk(directory)?;
    }
    let component = (builder.build)(directory)?;
    let path =
        output.map_or_else(|| directory.join(format!("{}.wasm", component.name)), Into::into);
    write_if_changed(&path, &component.bytes)?;
    Ok(path)
}

/// Whether `directory` holds no plugin's source, and a `pipeline.yaml` that needs none.
pub fn has_nothing_to_build(directory: &Path) -> Result<bool, Error> {
    let file = directory.join("pipeline.yaml");
    if is_plugin(directory) || !file.is_file() {
        return Ok(false);
    }
    // Nothing connects. With an address, the variables under `kafka` need not be set.
    Ok(Application::parse_for_broker(&file, "127.0.0.1:9092")?.pipeline().plugins.is_empty())
}

/// Makes `directory/.weir/` hold this weir's SDK for the plugin's language, and the WIT.
pub(crate) fn unpack_sdk(directory: &Path) -> Result<(), Error> {
    Ok(sdk::unpack(directory, (builder(directory)?.sdk)())?)
}

pub(crate) fn is_plugin(directory: &Path) -> bool {
    builder(directory).is_ok()
}

fn builder(directory: &Path) -> Result<&'static Builder, Error> {
    BUILDERS.iter().find(|builder| directory.join(builder.manifest).is_file()).ok_or_else(|| {
        let describe = |builder: &Builder| format!("{} ({})", builder.manifest, builder.language);
        let manifests: Vec<_> = BUILDERS.iter().map(describe).collect();
        let problem = match directory.is_dir() {
            true => format!("has no {}; `weir new` starts a plugin", manifests.join(" or ")),
            false => "is not a directory".into(),
        };
        Error::Invalid(format!("error: {} {problem}", directory.display()))
    })
}

/// Why `tool` did not start. `advice` says how to install it.
fn cannot_run(tool: &str, error: &io::Error, advice: &str) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::NotFound => {
            anyhow!("`{tool}` is not installed, or not on the PATH. {advice}")
        }
        _ => anyhow!("cannot run `{tool}`: {error}"),
    }
}

/// Whether a core module was linked with an SDK.
fn exports_the_contract(module: &[u8]) -> bool {
    const EXPORT: &[u8] = b"weir:plugin/setup@";
    module.windows(EXPORT.len()).any(|bytes| bytes == EXPORT)
}

/// An unchanged file keeps its time, so nothing is rebuilt. A reader never sees half of one.
fn write_if_changed(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let write = || {
        match path.metadata() {
            // Renaming would replace a device or a pipe, rather than write to it.
            Ok(existing) if !existing.is_file() => return fs::write(path, bytes),
            Ok(_) if fs::read(path).is_ok_and(|existing| existing == bytes) => return Ok(()),
            _ => {}
        }
        let path = std::path::absolute(path)?;
        let directory = path.parent().unwrap_or(&path);
        fs::create_dir_all(directory)?;
        let ordinary = Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(ordinary).tempfile_in(directory)?;
        file.write_all(bytes)?;
        file.persist(&path)?;
        io::Result::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
