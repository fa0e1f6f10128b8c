//! Collects the mistakes in a pipeline file, and shows each beside its source.

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Serialize;

use crate::secrets;

/// The most mistakes that a report shows. It only counts the rest.
const MOST_SHOWN: usize = 20;

/// A range of byte offsets into the file's text, once that is decoded to UTF-8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

/// One mistake in a file, with its position and a way to fix it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    /// The file's path, as the caller gave it.
    pub file: String,
    /// The line where the mistake starts, counting from 1.
    pub line: usize,
    /// The column where the mistake starts, in characters and counting from 1.
    pub column: usize,
    /// What is wrong.
    pub message: String,
    /// What was expected, or what to try.
    pub help: String,
}

/// At least one mistake, in file order. Displays as a finished report that starts with `error:`.
#[derive(Clone, thiserror::Error)]
#[error("{report}")]
pub struct Diagnostics {
    items: Vec<Diagnostic>,
    report: String,
}

impl Diagnostics {
    /// Lists the mistakes that the report shows, which are at most the first 20.
    pub fn items(&self) -> &[Diagnostic] {
        &self.items
    }
}

impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.report)
    }
}

/// A mistake whose span has not yet been turned into a line and a column.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RawDiagnostic {
    span: Span,
    /// The text of the scalar at `span`, and the part of that text which is at fault.
    within: Option<(String, Span)>,
    message: String,
    help: String,
}

/// Collects mistakes, so that checking can go on after one.
///
/// Throughout the crate, `None` from a check means that the reason has been reported here.
#[derive(Default)]
pub(crate) struct Report {
    mistakes: RefCell<Vec<RawDiagnostic>>,
}

impl Report {
    pub fn add(&self, span: Span, message: impl Into<String>, help: impl Into<String>) {
        let mistake =
            RawDiagnostic { span, within: None, message: message.into(), help: help.into() };
        self.mistakes.borrow_mut().push(mistake);
    }

    /// Blames one `part` of a scalar's `text`, which the file may spell with quotes and breaks.
    pub fn add_within(
        &self,
        span: Span,
        text: &str,
        part: Range<usize>,
        message: String,
        help: String,
    ) {
        let within = Some((text.to_owned(), Span { start: part.start, end: part.end }));
        self.mistakes.borrow_mut().push(RawDiagnostic { span, within, message, help });
    }

    pub fn fail<T>(
        &self,
        span: Span,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Option<T> {
        self.add(span, message, help);
        None
    }

    pub fn count(&self) -> usize {
        self.mistakes.borrow().len()
    }

    /// Whether one of the latest mistakes is at `span`.
    pub fn points_at(&self, span: Span) -> bool {
        self.mistakes.borrow().iter().rev().take(MOST_SHOWN).any(|mistake| mistake.span == span)
    }

    /// Runs `check`, and keeps its result only if it reported nothing.
    pub fn unless_faulty<T>(&self, check: impl FnOnce() -> Option<T>) -> Option<T> {
        let before = self.count();
        check().filter(|_| self.count() == before)
    }

    pub fn into_diagnostics(self, path: &Path, text: &str) -> Diagnostics {
        let mut mistakes = self.mistakes.into_inner();
        for mistake in &mut mistakes {
            let found =
                mistake.within.take().and_then(|it| locate(text, mistake.span, &it.0, it.1));
            mistake.span = found.unwrap_or(mistake.span);
        }
        mistakes.sort();
        // An anchor's mistake is found again at each of its aliases.
        mistakes.dedup();
        let file = path.display().to_string();
        let masked = secrets::mask(text);
        let mut items = Vec::new();
        let mut parts = Vec::new();
        for mistake in mistakes.iter().take(MOST_SHOWN) {
            let (item, part) = render(mistake, &file, text, &masked);
            items.push(item);
            parts.push(part);
        }
        if mistakes.len() > MOST_SHOWN {
            parts
                .push(format!("error: and at least {} more mistakes", mistakes.len() - MOST_SHOWN));
        }
        Diagnostics { items, report: parts.join("\n\n") }
    }
}

/// Finds `part` of a scalar's text in the file, which has the same visible characters in the same
/// order, among quotes, backslashes and other spaces. `None` after an alias or a numeric escape.
fn locate(file: &str, scalar: Span, text: &str, part: Span) -> Option<Span> {
    let spelled = file.get(scalar.start..scalar.end)?;
    let has_quotes = spelled.starts_with(['"', '\'']) && spelled != text;
    let mut spelled = spelled.char_indices().skip(usize::from(has_quotes));
    let mut start = None;
    let mut end = scalar.start;
    for (at, wanted) in text.char_indices().filter(|(at, c)| *at < part.end && !c.is_whitespace()) {
        let (found, _) = spelled.find(|&(_, c)| c == wanted)?;
        start = start.or((at >= part.start).then_some(scalar.start + found));
        end = scalar.start + found + wanted.len_utf8();
    }
    Some(Span { start: start.unwrap_or(end), end })
}

/// Shows only the line where the mistake starts. `masked` has the same characters per line.
fn render(mistake: &RawDiagnostic, file: &str, text: &str, masked: &str) -> (Diagnostic, String) {
    let start = text.floor_char_boundary(mistake.span.start);
    let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
    let line = text[..line_start].matches('\n').count() + 1;
    let before = text[line_start..start].chars().count();
    let width = text[start..text.floor_char_boundary(mistake.span.end).max(start)].chars().count();

    let shown = masked.split('\n').nth(line - 1).unwrap_or_default();
    let offset = |chars| shown.char_indices().nth(chars).map_or(shown.len(), |(at, _)| at);
    let snippet = Snippet::source(shown)
        .line_start(line)
        .path(file)
        .annotation(AnnotationKind::Primary.span(offset(before)..offset(before + width)));
    let message = printable(&mistake.message);
    let help = printable(&mistake.help);
    let group =
        Level::ERROR.primary_title(&message).element(snippet).element(Level::HELP.message(&help));
    let part = Renderer::plain().render(&[group]);
    (Diagnostic { file: file.to_owned(), line, column: before + 1, message, help }, part)
}

/// Messages quote the file, which must not be able to steer a terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\n' { '\u{fffd}' } else { c }).collect()
}
