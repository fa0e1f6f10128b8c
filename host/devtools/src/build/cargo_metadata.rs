//! Where cargo finds a Rust plugin's sources, and what the compiler is to call those places.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

/// The parts of `cargo metadata` that a build needs.
#[derive(Deserialize)]
pub struct Metadata {
    pub workspace_root: PathBuf,
    target_directory: PathBuf,
    /// Older versions of cargo build in the target directory.
    build_directory: Option<PathBuf>,
    packages: Vec<Package>,
}

/// A crate of the workspace, or a dependency.
#[derive(Deserialize)]
struct Package {
    name: String,
    /// It is absent for a crate that is named by its path.
    source: Option<String>,
    manifest_path: PathBuf,
}

impl Metadata {
    /// Returns the flags that keep this machine's paths out of a module, where they would stand in
    /// the messages of panics. Cargo already names the workspace's own files by relative paths.
    pub fn remap_flags(&self) -> Vec<String> {
        let generated = self.build_directory.as_ref().unwrap_or(&self.target_directory);
        let places = self.packages.iter().filter_map(|package| self.place_of(package));
        // In this order a directory comes after those that hold it, and the last match wins.
        let places: BTreeMap<_, _> = places.chain([(&**generated, "target")]).collect();
        let flag =
            |(from, to): (&Path, &str)| format!("--remap-path-prefix={}={to}", from.display());
        places.into_iter().map(flag).collect()
    }

    fn place_of<'a>(&self, package: &'a Package) -> Option<(&'a Path, &'a str)> {
        let directory = package.manifest_path.parent()?;
        match &package.source {
            None if directory.starts_with(&self.workspace_root) => None,
            // One flag serves a whole registry, since each change of the flags compiles everything.
            Some(source) if !source.starts_with("git+") => Some((directory.parent()?, "registry")),
            _ => Some((directory, &package.name)),
        }
    }
}
