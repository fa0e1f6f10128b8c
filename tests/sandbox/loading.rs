//! Files that are not good plugins, and the cache of compiled ones.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use weir_pipeline::config::Plugin;
use weir_wasm::Plugins;

use crate::harness::{cache, config};

fn refusal(plugin: Plugin) -> String {
    let path = plugin.path.display().to_string();
    let error = Plugins::load(&[config("probe"), plugin], Some(&cache())).err().unwrap();
    assert_eq!(error.plugin, 1);
    error.message.strip_prefix(&path).expect("the file's name comes first").trim().into()
}

fn refusal_of(path: &Path) -> String {
    refusal(Plugin { path: path.into(), ..config("probe") })
}

fn replaced(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for start in 0..bytes.len() - from.len() {
        if bytes[start..].starts_with(from.as_bytes()) {
            bytes[start..][..from.len()].copy_from_slice(to.as_bytes());
        }
    }
    bytes
}

#[test]
fn each_kind_of_bad_file_is_named() {
    let good = fs::read(config("probe").path).unwrap();
    let cases = [
        (Vec::new(), "is empty"),
        (b"(component)".into(), "is not WebAssembly"),
        (b"\0asm\x01\0\0\0".into(), "is a core WebAssembly module, not a component"),
        (b"\0asm\x0d\0\x01\0".into(), "is a component but not a weir plugin"),
        (good[..6].into(), "is truncated"),
        (good[..good.len() / 2].into(), "is truncated"),
        (replaced(&good, "setup@1.0.0", "setup@2.0.0"), "it exports `weir:plugin/setup@2.0.0`"),
        (replaced(&good, "plugin/processor@", "plugin/professor@"), "does not export `process`"),
        (
            replaced(&good, "state-version", "store-version"),
            "`describe` of `weir:plugin/setup@1.0.0` differs",
        ),
        (
            replaced(&good, "weir:plugin/host", "acme:shared/mail"),
            "not provide: component imports instance `acme:shared/mail",
        ),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    for (bytes, expected) in cases {
        fs::write(&file, bytes).unwrap();
        let message = refusal_of(file.path());
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_path_must_be_a_file_of_reasonable_size() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("rules.wasm");
    assert_eq!(refusal_of(&path), "does not exist; build the plugin with `weir build`");
    assert!(refusal_of(directory.path()).starts_with("is not a file"));
    File::create(&path).unwrap().set_len(1 << 30).unwrap();
    assert!(refusal_of(&path.with_file_name("app.wasm")).ends_with("did you mean `rules.wasm`?"));
    assert_eq!(refusal_of(&path), "is too large: it has 1.0 GiB, and a plugin may have 256.0 MiB");
}

#[test]
fn a_memory_limit_too_low_to_start_says_so() {
    let mut plugin = config("probe");
    plugin.limits.memory_bytes = 64 << 10;
    assert!(refusal(plugin).starts_with("failed while starting: reached its memory limit"));
}

/// Loads the plugin, and returns its cache entry if that is new.
fn load(name: &str, function: &str, cache: &Path) -> Option<PathBuf> {
    let entries = || {
        let entries = fs::read_dir(cache).unwrap().map(Result::unwrap);
        entries.map(|entry| (entry.path(), entry.metadata().unwrap().ino())).collect::<Vec<_>>()
    };
    let before = entries();
    let manifests = Plugins::load(&[config(name)], Some(cache)).unwrap().manifests();
    assert_eq!(manifests[0].definitions[0].name, function);
    entries().into_iter().find(|entry| !before.contains(entry)).map(|entry| entry.0)
}

#[test]
fn the_cache_serves_only_sound_entries() {
    let cache = tempfile::tempdir().unwrap();
    let load_probe = || load("probe", "tag", cache.path());
    let entry = load_probe().unwrap();
    assert_eq!(load_probe(), None);

    let good = fs::read(&entry).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 3] ^= 1;
    let foreign = fs::read(load("shop", "is_large", cache.path()).unwrap()).unwrap();
    for spoiled in [&flipped, &good[..10], &foreign] {
        fs::write(&entry, spoiled).unwrap();
        assert_eq!(load_probe().as_ref(), Some(&entry));
    }
    fs::set_permissions(&entry, Permissions::from_mode(0o666)).unwrap();
    assert_eq!(load_probe(), Some(entry));
    assert_eq!(load_probe(), None);
}

#[test]
fn a_cache_that_cannot_be_written_is_done_without() {
    let not_a_directory = tempfile::NamedTempFile::new().unwrap();
    let plugins = Plugins::load(&[config("probe")], Some(not_a_directory.path())).unwrap();
    assert_eq!(plugins.manifests()[0].definitions[0].name, "tag");
}
