//! Turns a plugin's file into a compiled component whose imports are all satisfied.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use bytesize::ByteSize;
use wasmtime::Engine;
use wasmtime::component::{Component, InstancePre};
use weir_pipeline::config;

use crate::cache::{self, CacheEntry};
use crate::context::PluginContext;
use crate::imports::{self, Sandbox};
use crate::{interpreter, limits};

const MAX_FILE_BYTES: u64 = 256 << 20;
const BUILD_IT: &str = "build the plugin with `weir build`";

/// A plugin whose component is compiled and linked, so that instances can start from it.
#[derive(Clone)]
pub struct CompiledPlugin {
    pub component: InstancePre<Sandbox>,
    /// The SHA-256 of the component as it was loaded, in hexadecimal.
    pub digest: Arc<str>,
    pub context: PluginContext,
}

/// Compiles a plugin, or finds it in `cache_dir`. An error is a clause that can follow the file's
/// name.
pub fn load(config: &config::Plugin, cache_dir: Option<&Path>) -> Result<CompiledPlugin, String> {
    let file = open(&config.path)?;
    let engine = limits::engine()?;
    let digest = cache::digest((&file).take(MAX_FILE_BYTES)).map_err(unreadable)?;
    check_digest(config, &digest)?;
    let cached = cache_dir.and_then(|cache| CacheEntry::new(cache, engine, &digest).load(engine));
    let (component, digest) = match cached {
        Some(component) => (component, digest),
        None => compile(engine, &read(file)?, cache_dir)?,
    };
    // The file may have changed between the two readings.
    check_digest(config, &digest)?;
    check_world(engine, &component)?;
    imports::linker(engine)
        .and_then(|linker| linker.instantiate_pre(&component))
        .map(|component| CompiledPlugin {
            component,
            digest: digest.into(),
            context: PluginContext::new(config),
        })
        .map_err(|error| format!("needs something that weir does not provide: {error:#}"))
}

fn check_digest(config: &config::Plugin, digest: &str) -> Result<(), String> {
    if config.sha256.as_deref().is_none_or(|wanted| wanted == digest) {
        return Ok(());
    }
    Err(format!("is not the component that `sha256` names: its digest is {digest}"))
}

pub fn wrong_contract(problem: &str) -> String {
    format!("was not built for this weir's plugin contract: {problem}; {BUILD_IT}")
}

fn unreadable(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => format!("does not exist; {BUILD_IT}"),
        _ => format!("cannot be read: {error}"),
    }
}

/// Suggests the only other `.wasm` file beside a missing one. A build names its component after the
/// project, which may not be what `path` says.
fn other_component(path: &Path) -> String {
    let beside = Path::new(".").join(path).with_file_name("").read_dir();
    let names = beside.into_iter().flatten().flatten().map(|entry| entry.file_name());
    let others = names.filter(|name| Some(&**name) != path.file_name());
    let components: Vec<_> =
        others.filter(|it| it.as_encoded_bytes().ends_with(b".wasm")).collect();
    match &components[..] {
        [only] => format!(", or did you mean `{}`?", only.display()),
        _ => String::new(),
    }
}

fn open(path: &Path) -> Result<File, String> {
    // Opening a pipe would block.
    let metadata = path.metadata().map_err(|error| unreadable(error) + &other_component(path))?;
    if !metadata.is_file() {
        return Err("is not a file; `path` names the `.wasm` file that `weir build` leaves".into());
    }
    if metadata.len() > MAX_FILE_BYTES {
        let size = ByteSize(metadata.len());
        let limit = ByteSize(MAX_FILE_BYTES);
        return Err(format!("is too large: it has {size}, and a plugin may have {limit}"));
    }
    File::open(path).map_err(unreadable)
}

fn read(mut file: File) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    file.rewind().map_err(unreadable)?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

fn check_header(bytes: &[u8]) -> Result<(), String> {
    let problem = match bytes {
        [] => "is empty",
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => "is a core WebAssembly module, not a component",
        [0, b'a', b's', b'm', ..] => return Ok(()),
        _ => "is not WebAssembly",
    };
    Err(format!("{problem}; {BUILD_IT}"))
}

fn compile(
    engine: &Engine,
    bytes: &[u8],
    cache_dir: Option<&Path>,
) -> Result<(Component, String), String> {
    check_header(bytes)?;
    let component = interpreter::compile(engine, bytes, cache_dir).map_err(|error| {
        format!("is truncated or is not a valid component ({}); {BUILD_IT}", error.root_cause())
    })?;
    // The entry is named after the bytes that were compiled, since the file may have changed since
    // it was first hashed.
    let digest = cache::digest(bytes).map_err(unreadable)?;
    if let Some(entry) = cache_dir.map(|cache| CacheEntry::new(cache, engine, &digest))
        && let Err(error) = entry.store(&component)
    {
        tracing::warn!("cannot keep the compiled plugin for next time: {error:#}");
    }
    Ok((component, digest))
}

/// Checks that the component is a weir plugin of this contract. This comes before linking, whose
/// complaints about a foreign component's imports would mislead.
fn check_world(engine: &Engine, component: &Component) -> Result<(), String> {
    const SETUP: &str = "weir:plugin/setup@1.0.0";
    if component.get_export_index(None, SETUP).is_some() {
        return Ok(());
    }
    let world = component.component_type();
    let other_version =
        world.exports(engine).find(|(name, _)| name.starts_with("weir:plugin/setup"));
    Err(match other_version {
        Some((name, _)) => wrong_contract(&format!("it exports `{name}`, not `{SETUP}`")),
        None => format!("is a component but not a weir plugin: it lacks `{SETUP}`; {BUILD_IT}"),
    })
}
