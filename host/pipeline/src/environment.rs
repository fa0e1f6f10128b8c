//! Resolves the references `${VAR}`, `${VAR:-default}` and `${file:PATH}`.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

/// The size that one resolved value may have, which is ample for a chain of certificates.
pub const MAX_VALUE_BYTES: usize = 1 << 20;

/// The variables and files from which references get their values.
pub trait Environment {
    /// Reads a variable, and returns `Ok(None)` if it is unset.
    fn variable(&self, name: &str) -> io::Result<Option<String>>;
    /// Reads a file as text. `path` is already joined to the pipeline file's directory. Reading may
    /// stop after [`MAX_VALUE_BYTES`] + 1 bytes.
    fn file(&self, path: &Path) -> io::Result<String>;
    /// Reads a schema file, which unlike any other file travels with a deployment.
    fn schema(&self, path: &Path) -> io::Result<String> {
        self.file(path)
    }
}

/// An [`Environment`] whose variables and files are held in memory. The default has none.
#[derive(Clone, Default)]
pub struct FixedEnvironment {
    /// Each variable's value, by its name.
    pub variables: BTreeMap<String, String>,
    /// Each file's text, by its path as joined to the pipeline file's directory.
    pub files: BTreeMap<PathBuf, String>,
}

impl Environment for FixedEnvironment {
    fn variable(&self, name: &str) -> io::Result<Option<String>> {
        Ok(self.variables.get(name).cloned())
    }

    fn file(&self, path: &Path) -> io::Result<String> {
        self.files.get(path).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

/// A reference, and the value that it stood for.
#[derive(Clone)]
pub(crate) struct Substitution {
    pub reference: String,
    pub value: String,
}

/// The reason why a reference has no value.
pub(crate) struct Unresolved {
    pub message: String,
    pub help: String,
}

fn unresolved<T>(message: String, help: impl Into<String>) -> Result<T, Unresolved> {
    Err(Unresolved { message, help: help.into() })
}

/// Replaces each reference in `text`, once: values are never searched for more. `$${` is `${`.
pub(crate) fn resolve(
    text: &str,
    directory: &Path,
    environment: &dyn Environment,
    made: &mut Vec<Substitution>,
) -> Result<String, Unresolved> {
    let mut resolved = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        resolved.push_str(before);
        if before.ends_with('$') {
            resolved.push('{');
            rest = after;
            continue;
        }
        let Some((inner, after)) = after.split_once('}') else {
            return unresolved("`${` is never closed".into(), "add `}`, or write `$${` for `${`");
        };
        let value = match inner.strip_prefix("file:").filter(|path| !path.starts_with('-')) {
            Some(path) => file(path, directory, environment)?,
            None => variable(inner, environment)?,
        };
        resolved.push_str(&value);
        if resolved.len() > MAX_VALUE_BYTES {
            let help = "a value may have at most 1 MiB";
            return unresolved("this value is too large once it is resolved".into(), help);
        }
        let name = inner.split_once(":-").map_or(inner, |(name, _)| name);
        made.push(Substitution { reference: format!("${{{name}}}"), value });
        rest = after;
    }
    Ok(resolved + rest)
}

fn file(path: &str, directory: &Path, environment: &dyn Environment) -> Result<String, Unresolved> {
    match environment.file(&directory.join(path)) {
        Ok(text) => {
            // Editors and `echo` end a file with a line break that is no part of the secret.
            let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
            let line = text.strip_suffix('\n').map(|line| line.strip_suffix('\r').unwrap_or(line));
            Ok(line.unwrap_or(text).to_owned())
        }
        Err(error) => unresolved(
            format!("cannot read the file `{path}`: {error}"),
            "a relative path starts from the pipeline file's directory",
        ),
    }
}

fn variable(inner: &str, environment: &dyn Environment) -> Result<String, Unresolved> {
    let (name, default) = inner.split_once(":-").map_or((inner, None), |(n, d)| (n, Some(d)));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name || default.is_some_and(|default| default.contains("${")) {
        return unresolved(
            "this is not a valid reference".into(),
            "expected `${VAR}`, `${VAR:-default}` or `${file:PATH}`, not nested; `$${` is a plain `${`",
        );
    }
    match (environment.variable(name), default) {
        (Ok(value), Some(default)) => {
            Ok(value.filter(|value| !value.is_empty()).unwrap_or_else(|| default.to_owned()))
        }
        (Ok(Some(value)), None) => Ok(value),
        (Ok(None), None) => unresolved(
            format!("the variable `{name}` is not set"),
            format!("set it, or give it a default: `${{{name}:-default}}`"),
        ),
        (Err(error), _) => unresolved(
            format!("cannot read the variable `{name}`: {error}"),
            "set it to UTF-8 text",
        ),
    }
}
