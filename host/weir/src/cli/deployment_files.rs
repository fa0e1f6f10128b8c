//! Lays a deployment's files out in a directory, for `weir deployments --get`.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::Context;
use weir_common::Error;
use weir_pipeline::Parsed;
use weir_runtime::deployment_log::files::Files;

/// Writes the files, with `local`'s own sections in the pipeline file. Returns their paths.
pub fn write(files: &Files, local: &Parsed, directory: &Path) -> Result<Vec<PathBuf>, Error> {
    if directory.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::invalid(format!("{} is not empty", directory.display())));
    }
    let schemas = &files.package.schemas;
    // A schema may lie above the pipeline file, which must then lie that much deeper.
    let depth = schemas.keys().map(|path| steps_up(Path::new(path))).max().unwrap_or(0);
    let base = PathBuf::from("pipeline/".repeat(depth));
    let pipeline = local.with_local_sections(&files.package.file);

    let mut contents = BTreeMap::new();
    for (path, text) in schemas {
        contents.insert(resolve(&base, Path::new(path)), (text.as_bytes(), 0o666));
    }
    for (plugin, bytes) in &files.components {
        contents.insert(base.join(format!("{plugin}.wasm")), (bytes, 0o666));
    }
    // The local sections may hold a password.
    contents.insert(base.join("pipeline.yaml"), (pipeline.as_bytes(), 0o600));

    let create = |(path, (bytes, mode)): (PathBuf, (&[u8], u32))| {
        let path = directory.join(path);
        fs::create_dir_all(path.parent().unwrap_or(directory))
            .and_then(|()| OpenOptions::new().write(true).create_new(true).mode(mode).open(&path))
            .and_then(|mut file| file.write_all(bytes))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    };
    contents.into_iter().map(create).collect()
}

fn steps_up(path: &Path) -> usize {
    let heights = path.components().scan(0_isize, |height, part| {
        *height += match part {
            Component::ParentDir => 1,
            Component::Normal(_) => -1,
            _ => 0,
        };
        Some(*height)
    });
    heights.max().unwrap_or(0).max(0).unsigned_abs()
}

/// Follows `path` from `base`. The result is relative and has no `..`, whatever `path` is.
fn resolve(base: &Path, path: &Path) -> PathBuf {
    path.components().fold(base.to_owned(), |mut resolved, part| {
        match part {
            Component::Normal(name) => resolved.push(name),
            Component::ParentDir => drop(resolved.pop()),
            _ => {}
        }
        resolved
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_out_of_the_directory() {
        for (path, up, resolved) in [
            ("./a/b.avsc", 0, "base/a/b.avsc"),
            ("../a/b.avsc", 1, "a/b.avsc"),
            ("a/../../../b.avsc", 2, "b.avsc"),
            ("/etc/b.avsc", 0, "base/etc/b.avsc"),
        ] {
            let found = (steps_up(Path::new(path)), resolve(Path::new("base"), Path::new(path)));
            assert_eq!(found, (up, resolved.into()), "{path}");
        }
    }
}
