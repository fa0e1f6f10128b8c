//! Builds a Rust plugin: cargo makes a core module, and `wit-component` wraps it.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use anyhow::{Context, anyhow};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use include_dir::{Dir, include_dir};
use serde_json::Value;
use sha2::{Digest, Sha256};
use toml_edit::{Document, TomlError};
use uuid::Uuid;
use weir_common::{Error, cache};
use wit_component::ComponentEncoder;

use super::cargo_metadata::Metadata;
use super::sdk::{self, File};
use super::{Builder, Component};

pub const BUILDER: Builder = Builder { language: "Rust", manifest: "Cargo.toml", sdk, build };

const TARGET: &str = "wasm32-unknown-unknown";

/// A profile of weir's own, so that a plugin is fast without any settings. Function names stay
/// in the module, for the messages about traps.
const CARGO_CONFIG: [&str; 5] = [
    "profile.weir.inherits='release'",
    "profile.weir.lto='fat'",
    "profile.weir.codegen-units=1",
    "profile.weir.panic='abort'",
    "profile.weir.strip='debuginfo'",
];
const SIMD: &str = "-Ctarget-feature=+simd128";

/// A total that overflows must fail its record, not wrap. The SDK's own loops are spared the cost.
const OVERFLOW_CHECKS: [&str; 2] =
    ["profile.weir.overflow-checks=true", "profile.weir.package.weir-sdk.overflow-checks=false"];

// Named one by one, so that a `target` directory beside them is never embedded.
static SDK_SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk/rust/src");
static MACROS_SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk/rust/macros/src");
const SDK_MANIFEST: &str = include_str!("../../../../guest-sdk/rust/Cargo.toml");
const MACROS_MANIFEST: &str = include_str!("../../../../guest-sdk/rust/macros/Cargo.toml");

fn sdk() -> Vec<File> {
    // Cargo refuses a workspace inside the plugin's own.
    let package = SDK_MANIFEST.split_once("\n[workspace]").map_or(SDK_MANIFEST, |parts| parts.0);
    let mut files = vec![
        File { path: "sdk/rust/Cargo.toml".into(), contents: package.as_bytes() },
        File { path: "sdk/rust/macros/Cargo.toml".into(), contents: MACROS_MANIFEST.as_bytes() },
    ];
    files.extend(sdk::files("sdk/rust/src", &SDK_SOURCE));
    files.extend(sdk::files("sdk/rust/macros/src", &MACROS_SOURCE));
    files
}

fn build(directory: &Path) -> Result<Component, Error> {
    check_target(directory)?;
    let Module { name, bytes, .. } = own_module(directory)?;
    Ok(Component { name, bytes: wrap(&bytes)? })
}

/// The core module that cargo made.
struct Module {
    name: String,
    bytes: Vec<u8>,
    /// Cargo saw no need to compile it.
    is_fresh: bool,
}

/// Cargo names a module after its crate alone. Where plugins of one name share a build directory,
/// it may hand back another's as up to date. So weir remembers what each directory last compiled to.
fn own_module(directory: &Path) -> anyhow::Result<Module> {
    let place = Sha256::digest(directory.canonicalize()?.as_os_str().as_encoded_bytes());
    let stamp = cache::directory().join("rust-modules").join(URL_SAFE_NO_PAD.encode(place));
    let metadata = metadata(directory)?;
    let mut module = compile(directory, &metadata, &[])?;
    let last = fs::read(&stamp).unwrap_or_default();
    if module.is_fresh && last != Sha256::digest(&module.bytes)[..] {
        let unique = format!("--cfg=weir_{}", Uuid::new_v4().simple());
        module = compile(directory, &metadata, &["--", &unique])?;
    }
    // Without the stamp, the next build only takes longer.
    let _ = super::write_if_changed(&stamp, &Sha256::digest(&module.bytes));
    Ok(module)
}

/// Runs a tool of the toolchain that applies in `directory`, and captures its stdout.
fn run(
    tool: &str,
    directory: &Path,
    arguments: &[&str],
    variable: Option<(&str, String)>,
) -> anyhow::Result<Output> {
    let program = env::var_os(tool.to_uppercase()).unwrap_or_else(|| tool.into());
    let mut command = Command::new(program);
    command.args(arguments).envs(variable).current_dir(directory);
    command.stdin(Stdio::null()).stderr(Stdio::inherit());
    let advice = format!(
        "Install Rust with\n  \
         curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- --target {TARGET}"
    );
    command.output().map_err(|error| super::cannot_run(tool, &error, &advice))
}

fn check_target(directory: &Path) -> anyhow::Result<()> {
    let output = run("rustc", directory, &["--print", "sysroot"], None)?;
    anyhow::ensure!(output.status.success(), "`rustc` does not work; see its message above");
    let sysroot = PathBuf::from(String::from_utf8_lossy(&output.stdout).trim());
    if sysroot.join("lib/rustlib").join(TARGET).is_dir() {
        return Ok(());
    }
    let install = if sysroot.join("conda-meta").is_dir() {
        format!("conda install --prefix {} -c conda-forge rust-std-{TARGET}", sysroot.display())
    } else if sysroot == Path::new("/usr") && Path::new("/etc/debian_version").exists() {
        "sudo apt install libstd-rust-dev-wasm32 lld".into()
    } else {
        format!("rustup target add {TARGET}")
    };
    Err(anyhow!("Rust's WebAssembly target is not installed. Add it with\n  {install}"))
}

fn metadata(directory: &Path) -> anyhow::Result<Metadata> {
    let arguments = ["metadata", "--format-version=1", "--filter-platform", TARGET];
    let output = run("cargo", directory, &arguments, None)?;
    anyhow::ensure!(output.status.success(), "cannot compile {}", directory.display());
    serde_json::from_slice(&output.stdout).context("cannot read what `cargo metadata` printed")
}

/// Cargo ignores configured flags when the environment has any, so these must join the author's.
fn own_flags_with(flags: &[String]) -> Option<(&'static str, String)> {
    const ENCODED: &str = "CARGO_ENCODED_RUSTFLAGS";
    let (own, separator) = match env::var(ENCODED) {
        Ok(own) => (own, '\x1f'),
        Err(_) => (env::var("RUSTFLAGS").ok()?, ' '),
    };
    let own = own.split(separator).filter(|flag| !flag.is_empty());
    Some((ENCODED, Vec::from_iter(flags.iter().map(String::as_str).chain(own)).join("\x1f")))
}

/// Cargo lets `--config` override a manifest, and has no way to give it a mere default.
fn decides_on_overflow(metadata: &Metadata) -> anyhow::Result<bool> {
    let path = metadata.workspace_root.join("Cargo.toml");
    let unreadable = || format!("cannot read {}", path.display());
    let text = fs::read_to_string(&path).with_context(unreadable)?;
    sets_overflow_checks(&text).with_context(unreadable)
}

fn sets_overflow_checks(manifest: &str) -> Result<bool, TomlError> {
    let manifest = Document::parse(manifest)?;
    let setting = |profile| manifest.get("profile")?.get(profile)?.get("overflow-checks");
    Ok(["release", "weir"].into_iter().any(|profile| setting(profile).is_some()))
}

fn compile(
    directory: &Path,
    metadata: &Metadata,
    last_arguments: &[&str],
) -> anyhow::Result<Module> {
    let mut arguments = vec!["rustc", "--lib", "--crate-type=cdylib", "--profile=weir"];
    arguments.extend(["--target", TARGET, "--message-format=json-render-diagnostics"]);
    let checks = if decides_on_overflow(metadata)? { &[][..] } else { &OVERFLOW_CHECKS };
    arguments.extend(CARGO_CONFIG.iter().chain(checks).flat_map(|setting| ["--config", setting]));
    let remaps = metadata.remap_flags();
    // A JSON list of strings is TOML too.
    let flags = Value::from_iter(remaps.iter().map(String::as_str).chain([SIMD]));
    let flags = format!("target.{TARGET}.rustflags={flags}");
    arguments.extend(["--config", &flags]);
    arguments.extend(last_arguments);
    let output = run("cargo", directory, &arguments, own_flags_with(&remaps))?;
    anyhow::ensure!(output.status.success(), "cannot compile {}", directory.display());

    // The plugin's own artifact is the last, since it depends on all the others.
    let messages = output.stdout.rsplit(|&byte| byte == b'\n');
    let mut messages = messages.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let module = messages.find_map(|message| {
        let files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
        let is_module = |file: &PathBuf| file.extension().is_some_and(|end| end == "wasm");
        Some((files.map(PathBuf::from).find(is_module)?, message["fresh"] != false))
    });
    let (path, is_fresh) = module.context("cargo made no WebAssembly module")?;
    let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Module {
        name: path.file_stem().unwrap_or_default().to_string_lossy().into(),
        bytes,
        is_fresh,
    })
}

fn wrap(module: &[u8]) -> anyhow::Result<Vec<u8>> {
    anyhow::ensure!(
        super::exports_the_contract(module),
        "the crate is not a plugin: it has no module marked `#[weir::plugin]`"
    );
    ComponentEncoder::default()
        .validate(true)
        .module(module)
        .and_then(|mut it| it.encode())
        .context(
            "cannot make a component. If a dependency wants JavaScript or an operating system, \
         turn that feature off",
        )
}

#[cfg(test)]
mod tests {
    use super::sets_overflow_checks;

    #[test]
    fn only_a_profile_that_weir_builds_with_decides_on_overflow() {
        for (manifest, decides) in [
            ("[profile.release]\noverflow-checks = false", true),
            ("profile = { weir.overflow-checks = true }", true),
            ("[profile.release]\nopt-level = 2 # overflow-checks = false", false),
            ("[profile.dev]\noverflow-checks = false", false),
        ] {
            assert_eq!(sets_overflow_checks(manifest), Ok(decides), "{manifest}");
        }
    }
}
