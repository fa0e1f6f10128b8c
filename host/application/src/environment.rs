//! The variables and files of this process, as a pipeline file sees them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::env::{self, VarError};
use std::io;
use std::path::{Path, PathBuf};

use weir_common::read_bounded;
use weir_pipeline::{Environment, MAX_VALUE_BYTES};

/// Resolves `${..}` and schema paths against this process.
pub struct ProcessEnvironment;

impl Environment for ProcessEnvironment {
    fn variable(&self, name: &str) -> io::Result<Option<String>> {
        match env::var(name) {
            Ok(value) => Ok(Some(value)),
            Err(VarError::NotPresent) => Ok(None),
            // That error's own message would show the value.
            Err(VarError::NotUnicode(_)) => Err(not_text()),
        }
    }

    fn file(&self, path: &Path) -> io::Result<String> {
        let bytes = read_bounded(path, MAX_VALUE_BYTES)?;
        if bytes.len() > MAX_VALUE_BYTES {
            return Err(io::Error::other("it is larger than 1 MiB"));
        }
        String::from_utf8(bytes).map_err(|_| not_text())
    }

    fn schema(&self, path: &Path) -> io::Result<String> {
        weir_registry::read_file(path)
    }
}

fn not_text() -> io::Error {
    io::Error::other("it is not UTF-8 text")
}

/// This process's environment, noting the schema files that are read through it.
pub(super) struct SchemaFiles<'a> {
    directory: PathBuf,
    /// The schema files of a deployment, which stand in for those on disk if present.
    shipped: Option<&'a BTreeMap<String, String>>,
    read: RefCell<BTreeMap<String, String>>,
}

impl<'a> SchemaFiles<'a> {
    pub fn new(directory: &Path, shipped: Option<&'a BTreeMap<String, String>>) -> Self {
        Self { directory: directory.to_owned(), shipped, read: RefCell::default() }
    }

    pub fn into_read(self) -> BTreeMap<String, String> {
        self.read.into_inner()
    }
}

impl Environment for SchemaFiles<'_> {
    fn variable(&self, name: &str) -> io::Result<Option<String>> {
        ProcessEnvironment.variable(name)
    }

    fn file(&self, path: &Path) -> io::Result<String> {
        ProcessEnvironment.file(path)
    }

    fn schema(&self, path: &Path) -> io::Result<String> {
        let name = path.strip_prefix(&self.directory).unwrap_or(path).to_string_lossy();
        let text = match self.shipped {
            Some(shipped) => {
                // An absolute path got a relative name if it lay beside the deployed file.
                let by_end = || shipped.iter().find(|(end, _)| path.ends_with(end)).map(|it| it.1);
                let found = shipped.get(&*name).or_else(|| name.starts_with('/').then(by_end)?);
                found.cloned().ok_or(io::ErrorKind::NotFound)?
            }
            None => ProcessEnvironment.schema(path)?,
        };
        self.read.borrow_mut().insert(name.into_owned(), text.clone());
        Ok(text)
    }
}
