//! What goes wrong when an expression is compiled or evaluated.

use std::fmt;
use std::ops::Range;

/// A range of bytes in an expression's text.
pub(crate) type Span = Range<usize>;

/// A mistake in an expression's text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CompileError {
    /// These bytes of the text are at fault. The range is empty where something is missing.
    pub span: Range<usize>,
    /// This says what is wrong.
    pub message: String,
    /// This says what to write instead, where that is known.
    pub help: Option<String>,
}

impl CompileError {
    pub(crate) fn new(span: &Span, message: impl Into<String>) -> Self {
        Self { span: span.clone(), message: message.into(), help: None }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Replaces the help with the known name that is closest to `name`, if any is close.
    pub(crate) fn suggest<'a>(self, name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        let name = name.to_lowercase();
        let distance = |other: &str| strsim::osa_distance(&name, &other.to_lowercase());
        match known.min_by_key(|other| distance(other)) {
            Some(other) if distance(other) <= name.len().div_ceil(3) => {
                self.help(format!("did you mean `{other}`?"))
            }
            _ => self,
        }
    }
}

/// The reason why a record has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct EvalError {
    /// This is the text of the expression that failed, or `None` if the record is unreadable.
    pub expression: Option<String>,
    /// This says what went wrong, and in which part of the expression.
    pub message: String,
}

impl EvalError {
    pub(crate) fn unreadable(message: String) -> Self {
        Self { expression: None, message }
    }
}

impl fmt::Display for EvalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.expression {
            Some(expression) => write!(f, "in `{expression}`: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// A failure on its way out of an evaluation. It is boxed to keep results small.
#[derive(Debug)]
pub(crate) struct Fault(Box<(String, Option<Span>)>);

impl Fault {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new((message.into(), None)))
    }

    /// Blames a part of the text, unless a part within it is blamed already.
    #[cold]
    pub fn at(mut self, span: &Span) -> Self {
        self.0.1.get_or_insert_with(|| span.clone());
        self
    }

    #[cold]
    pub fn into_eval_error(self, source: &str) -> EvalError {
        let (message, span) = *self.0;
        let source_text = source.trim();
        let message = match span.and_then(|span| source.get(span)) {
            Some(part) if part != source_text && !message.starts_with(&format!("`{part}`")) => {
                format!("`{part}`: {message}")
            }
            _ => message,
        };
        EvalError { expression: Some(source_text.into()), message }
    }

    pub fn into_compile_error(self, fallback: &Span) -> CompileError {
        let (message, span) = *self.0;
        CompileError::new(span.as_ref().unwrap_or(fallback), message)
    }
}

/// The start of a text in quotes, since a record's strings can be too long for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
