//! Writes a starter project: `templates/common`, overlaid by the directory of one language.
//!
//! A template's `.in` suffix, which hides it from this repository's own tools, is left off.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use include_dir::{Dir, DirEntry, include_dir};
use weir_common::Error;

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");
const COMMON: &str = "common";
const MAX_NAME_LENGTH: usize = 64;

/// Lists the languages that have a starter project.
pub fn languages() -> impl Iterator<Item = &'static str> {
    TEMPLATES.dirs().filter_map(|dir| dir.path().to_str()).filter(|name| *name != COMMON)
}

/// Whether the starter in this language has a plugin to build.
pub fn has_plugin(language: &str) -> bool {
    language != "yaml"
}

/// Writes a starter project, and returns its files. It writes none if any of them exists.
pub fn create(directory: &Path, language: &str) -> Result<Vec<PathBuf>, Error> {
    let mut files = BTreeMap::new();
    for template in [COMMON, language].iter().filter_map(|name| TEMPLATES.get_dir(name)) {
        collect(template, directory, &mut files);
    }
    if let Some(path) = files.keys().find(|path| path.symlink_metadata().is_ok()) {
        let path = path.display();
        return Err(Error::Invalid(format!("error: {path} exists already; name a new directory")));
    }
    create_directory(directory)?;
    let application = application_name(directory);
    for (path, text) in &files {
        create_directory(path.parent().unwrap_or(directory))?;
        fs::write(path, text.replace("{{application}}", &application))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if has_plugin(language) {
        super::build::unpack_sdk(directory)?;
    }
    Ok(files.into_keys().collect())
}

fn collect(template: &Dir<'_>, directory: &Path, files: &mut BTreeMap<PathBuf, String>) {
    for entry in template.entries() {
        let name = entry.path().file_name().unwrap_or_default().to_string_lossy();
        let path = directory.join(name.strip_suffix(".in").unwrap_or(&name));
        match entry {
            DirEntry::Dir(inner) => collect(inner, &path, files),
            DirEntry::File(file) => {
                files.insert(path, String::from_utf8_lossy(file.contents()).into());
            }
        }
    }
}

fn create_directory(path: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
}

/// The directory's name, in the characters that Kafka allows in a topic's.
fn application_name(directory: &Path) -> String {
    let directory = directory.canonicalize().unwrap_or_else(|_| directory.into());
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    name.truncate(MAX_NAME_LENGTH);
    if name.is_empty() { "app".into() } else { name }
}
