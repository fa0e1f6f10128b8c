//! The SDKs travel inside weir, so a plugin always builds against the weir that will run it.

use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, include_dir};

use super::write_if_changed;

/// The SDK's place inside a plugin's directory. It mirrors the repository, so `sdk/LANGUAGE` finds
/// `../../wit`.
pub const DIRECTORY: &str = ".weir";

static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../wit");

/// One embedded file of an SDK.
pub struct File {
    pub path: PathBuf,
    pub contents: &'static [u8],
}

/// All the files in `directory`, to be unpacked under `prefix`.
pub fn files(prefix: &str, directory: &Dir<'static>) -> Vec<File> {
    let below = |entry: &'static DirEntry| match entry {
        DirEntry::Dir(directory) => files(prefix, directory),
        DirEntry::File(file) => {
            vec![File { path: Path::new(prefix).join(file.path()), contents: file.contents() }]
        }
    };
    directory.entries().iter().flat_map(below).collect()
}

pub fn unpack(plugin: &Path, sdk: Vec<File>) -> anyhow::Result<()> {
    let ignore = File { path: ".gitignore".into(), contents: b"*\n" };
    let mut all = sdk.into_iter().chain(files("wit", &WIT)).chain([ignore]);
    all.try_for_each(|file| {
        write_if_changed(&plugin.join(DIRECTORY).join(file.path), file.contents)
    })
}
