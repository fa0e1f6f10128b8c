//! Gives typed access to YAML values. Whatever does not fit is reported, and reads as `None`.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

use super::node_keys::stands_beside;
use crate::diagnostic::{Report, Span};
use crate::environment::{self, Environment, Substitution};
use crate::spec::Located;
use crate::suggest;
use crate::yaml::{Entry, Kind, Value};

/// Bounds the memory that many references to one large file could take.
const MAX_RESOLVED_BYTES: usize = 16 << 20;
const MORE_MISTAKES_IN_A_LIST: usize = 4;

/// The context in which one file is read: where mistakes go, and how `${..}` is resolved.
pub(crate) struct Reader<'a> {
    pub report: &'a Report,
    pub environment: &'a dyn Environment,
    /// The directory of the file, from which relative paths start.
    pub directory: &'a Path,
    pub substitutions: RefCell<Vec<Substitution>>,
    pub resolved_bytes: Cell<usize>,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a Path, report: &'a Report, environment: &'a dyn Environment) -> Self {
        let directory = file.parent().unwrap_or(Path::new(""));
        let (substitutions, resolved_bytes) = Default::default();
        Self { report, environment, directory, substitutions, resolved_bytes }
    }
}

/// A value, and the key that it stands under.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    pub reader: &'a Reader<'a>,
    pub value: &'a Value,
    pub key: &'a str,
    pub key_span: Span,
}

impl<'a> Item<'a> {
    pub fn fail<T>(self, message: impl Into<String>, help: impl Into<String>) -> Option<T> {
        self.reader.report.fail(self.value.span, message, help)
    }

    pub fn refuse_key(self, message: impl Into<String>, help: impl Into<String>) {
        self.reader.report.add(self.key_span, message, help);
    }

    /// Reports that the value is not what was `expected`. The message never quotes the value, which
    /// the snippet shows unless it is a secret.
    pub fn expected<T>(self, expected: &str) -> Option<T> {
        let key = self.key;
        let message = match &self.value.kind {
            _ if self.value.is_null() => format!("`{key}` has no value"),
            Kind::Scalar { text, .. } if text.contains("${") => {
                format!("this resolves to an invalid value for `{key}`")
            }
            Kind::Scalar { .. } => format!("this is not a valid value for `{key}`"),
            Kind::List(_) => format!("`{key}` cannot be a list"),
            Kind::Map(_) => format!("`{key}` cannot be a mapping"),
        };
        self.fail(message, format!("expected {expected}"))
    }

    pub fn is_map(self) -> bool {
        matches!(self.value.kind, Kind::Map(_))
    }

    pub fn located<T>(self, value: T) -> Located<T> {
        let written = match &self.value.kind {
            Kind::Scalar { text, .. } => text.to_string(),
            _ => String::new(),
        };
        Located { value, span: self.value.span, written }
    }

    fn scalar(self, expected: &str) -> Option<&'a str> {
        match &self.value.kind {
            Kind::Scalar { text, .. } if !self.value.is_null() => Some(text),
            _ => self.expected(expected),
        }
    }

    /// Reads text that shapes the graph. It must be the same on every instance, so `${..}` is
    /// refused.
    pub fn literal(self, expected: &str) -> Option<&'a str> {
        let text = self.scalar(expected)?;
        if text.contains("${") {
            return self.fail(
                format!("`{}` cannot come from `${{..}}`", self.key),
                format!("every instance must agree on it, so write it out: {expected}"),
            );
        }
        Some(text)
    }

    /// Reads text, with its references resolved.
    pub fn text(self, expected: &str) -> Option<String> {
        let text = self.scalar(expected)?;
        let Reader { directory, environment, substitutions, resolved_bytes, .. } = self.reader;
        if resolved_bytes.get() > MAX_RESOLVED_BYTES {
            return self.fail("the file resolves to too much", "its values may have 16 MiB in all");
        }
        let mut made = substitutions.borrow_mut();
        let before = made.len();
        let resolved = environment::resolve(text, directory, *environment, &mut made);
        let added = made[before..].iter().map(|new| new.reference.len() + new.value.len());
        resolved_bytes.set(resolved_bytes.get() + added.sum::<usize>());
        resolved.map_or_else(|unresolved| self.fail(unresolved.message, unresolved.help), Some)
    }

    /// Reads resolved text that `parse` accepts.
    pub fn parsed<T>(self, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        parse(&self.text(expected)?).or_else(|| self.expected(expected))
    }

    pub fn path(self) -> Option<PathBuf> {
        self.parsed("a path", |path| (!path.is_empty()).then(|| self.reader.directory.join(path)))
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Option<T> {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        let given = self.literal(&suggest::one_of(&names))?;
        choices.iter().find(|choice| choice.0 == given).map(|choice| choice.1).or_else(|| {
            let message = format!("`{given}` is not a valid `{}`", self.key);
            self.fail(message, suggest::instead_of(given, &names))
        })
    }

    /// Returns the items of a list, or any other value by itself.
    pub fn items(self) -> Vec<Self> {
        match &self.value.kind {
            Kind::List(values) => values.iter().map(|value| Self { value, ..self }).collect(),
            _ => vec![self],
        }
    }

    /// Reads one value, or a list of at least one.
    pub fn one_or_more<T>(self, read: impl FnMut(Self) -> Option<T>) -> Option<Vec<T>> {
        let items = self.items();
        if items.is_empty() {
            return self.fail(format!("`{}` is an empty list", self.key), "expected at least one");
        }
        every(items.into_iter().map(read))
    }

    /// Reads a mapping with keys of the user's choice. An absent value is an empty mapping.
    pub fn entries(self, expected: &str) -> Option<Vec<Self>> {
        let item = |entry: &'a Entry| Self {
            reader: self.reader,
            value: &entry.value,
            key: &entry.key,
            key_span: entry.key_span,
        };
        match &self.value.kind {
            Kind::Map(entries) => Some(entries.iter().map(item).collect()),
            _ if self.value.is_null() => Some(Vec::new()),
            _ => self.expected(expected),
        }
    }

    /// Reads a mapping that may have only the given keys.
    pub fn fields(self, keys: &[&str]) -> Option<Fields<'a>> {
        let expected = match keys {
            [] => "`{}`".to_owned(),
            keys => format!("a mapping with {}", suggest::one_of(keys)),
        };
        let fields = Fields::of(self, self.entries(&expected)?);
        fields.allow_only(keys);
        Some(fields)
    }
}

/// Collects results into an `Option`, but goes on after a mistake so as to report a few more.
pub(super) fn every<T>(mut results: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    let all: Option<_> = results.by_ref().collect();
    if all.is_none() {
        results.filter(Option::is_none).take(MORE_MISTAKES_IN_A_LIST).for_each(drop);
    }
    all
}

/// The entries of a mapping with fixed keys.
pub(super) struct Fields<'a> {
    parent: Item<'a>,
    items: Vec<Item<'a>>,
}

impl<'a> Fields<'a> {
    pub fn of(parent: Item<'a>, items: Vec<Item<'a>>) -> Self {
        Self { parent, items }
    }

    pub fn allow_only(&self, keys: &[&str]) {
        for item in self.items.iter().filter(|item| !keys.contains(&item.key)) {
            if stands_beside(self.parent.key, item.key) {
                let message = format!("`{}` belongs beside `{}`", item.key, self.parent.key);
                item.refuse_key(message, "move it out one level, into the node");
                continue;
            }
            let help = suggest::instead_of(item.key, keys);
            item.refuse_key(format!("unknown key `{}` in `{}`", item.key, self.parent.key), help);
        }
    }

    pub fn get(&self, key: &str) -> Option<Item<'a>> {
        self.items.iter().find(|item| item.key == key).copied()
    }

    /// Reads a key's value. It gives `None` if the key is absent or its value is wrong.
    pub fn read<T>(&self, key: &str, read: impl FnOnce(Item<'a>) -> Option<T>) -> Option<T> {
        self.get(key).and_then(read)
    }

    pub fn require(&self, key: &str, example: &str) -> Option<Item<'a>> {
        let item = self.get(key);
        if item.is_none() && !self.has_misspelt(&[key]) {
            let message = format!("`{}` needs `{key}`", self.parent.key);
            self.parent.refuse_key(message, format!("add `{key}: {example}`"));
        }
        item
    }

    /// Whether an unknown key, which has been reported, was probably meant as one of `keys`.
    pub fn has_misspelt(&self, keys: &[&str]) -> bool {
        let report = self.parent.reader.report;
        self.items.iter().any(|item| {
            suggest::nearest(item.key, keys).is_some() && report.points_at(item.key_span)
        })
    }
}
