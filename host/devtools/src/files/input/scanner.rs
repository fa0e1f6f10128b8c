//! Cuts a stream into JSON documents or lines of text, in bounded memory.

use std::io::{self, Read};

use jiter::{JiterError, JiterErrorType, JsonErrorType};
use weir_engine::excerpt;
use weir_engine::json::{self, Member};

use super::Problem;

pub const MAX_RECORD_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 256 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How a file's records are told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// JSON objects, one after another or in arrays.
    Objects,
    /// Any JSON values. An array is a value, unless it opens the file and spans lines.
    Values,
    Lines,
}

/// What a scanner has found next.
pub enum Next<'a> {
    Item(Item<'a>),
    /// Call [`Scanner::fill`], which may block.
    Starved,
    End,
}

/// One JSON document, or one line of text.
pub struct Item<'a> {
    pub text: &'a [u8],
    /// The members of `text`, if that is a JSON object.
    pub members: &'a [Member],
    pub line: u64,
}

/// What may come next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    FileStart,
    BetweenItems,
    /// In an array of items, after `[` or `,`.
    BeforeElement,
    AfterElement,
}

/// Finds the records in a stream of bytes.
pub struct Scanner {
    source: Box<dyn Read>,
    framing: Framing,
    buffer: Vec<u8>,
    /// `buffer[start..end]` is unread.
    start: usize,
    end: usize,
    ended: bool,
    /// An error of the source, held back until all that came before it has been looked at.
    failure: Option<io::Error>,
    /// The number of the line at `start`.
    line: u64,
    place: Place,
    members: Vec<Member>,
}

impl Scanner {
    pub fn new(source: Box<dyn Read>, framing: Framing) -> Self {
        Self {
            source,
            framing,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            ended: false,
            failure: None,
            line: 1,
            place: Place::FileStart,
            members: Vec::new(),
        }
    }

    pub fn next(&mut self) -> Result<Next<'_>, Problem> {
        let length = match self.framing {
            Framing::Lines => self.find_line(),
            Framing::Objects | Framing::Values => self.find_document()?,
        };
        if length.unwrap_or(self.unread().len()) > MAX_RECORD_BYTES {
            let limit = MAX_RECORD_BYTES >> 20;
            return Err(self.problem(format!("the record is longer than the limit of {limit} MiB")));
        }
        let Some(length) = length else {
            return Ok(if self.ended { Next::End } else { Next::Starved });
        };
        let start = self.start;
        let line = self.line;
        self.consume(length);
        Ok(Next::Item(Item { text: &self.buffer[start..self.start], members: &self.members, line }))
    }

    /// Reads more. An unfinished record is parsed again from its start, so a long one waits for
    /// a line's end or for twice the bytes.
    pub fn fill(&mut self) -> Result<(), Problem> {
        if let Some(error) = self.failure.take() {
            return Err(Problem::new(self.line + newlines(self.unread()), error.to_string()));
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let enough = 2 * self.end;
        self.buffer.resize(self.buffer.len().max(enough + READ_BYTES), 0);
        loop {
            let count = match self.source.read(&mut self.buffer[self.end..]) {
                Ok(count) => count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => {
                    self.failure = Some(error);
                    return Ok(());
                }
            };
            self.ended = count == 0;
            self.end += count;
            let line_end = memchr::memchr2(b'\n', b'\r', &self.unread()[self.end - count..]);
            if self.ended || self.end >= enough || line_end.is_some() {
                return Ok(());
            }
        }
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    fn consume(&mut self, length: usize) {
        self.line += newlines(&self.unread()[..length]);
        self.start += length;
    }

    fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.line, message)
    }

    /// The length of the next line that is not blank, without its ending.
    fn find_line(&mut self) -> Option<usize> {
        loop {
            while self.unread().starts_with(BYTE_ORDER_MARK) {
                self.consume(BYTE_ORDER_MARK.len());
            }
            let unread = self.unread();
            let last = (self.ended && !unread.is_empty()).then_some(unread.len());
            let length = memchr::memchr2(b'\n', b'\r', unread).or(last)?;
            if !unread[..length].trim_ascii().is_empty() {
                return Some(length);
            }
            self.consume(unread.len().min(length + 1));
        }
    }

    /// Passes over what separates documents, and gives the length of the next.
    fn find_document(&mut self) -> Result<Option<usize>, Problem> {
        use Place::*;
        loop {
            let unread = self.unread();
            let (length, place) = match (unread, self.place) {
                ([], BeforeElement | AfterElement) if self.ended => {
                    return Err(self.problem("the file ends before its array's closing `]`"));
                }
                ([], _) => return Ok(None),
                ([b' ' | b'\t' | b'\r' | b'\n', ..], place) => (1, place),
                // Files that were joined end to end have one each.
                (_, place) if unread.starts_with(BYTE_ORDER_MARK) => (BYTE_ORDER_MARK.len(), place),
                _ if !self.ended && BYTE_ORDER_MARK.starts_with(unread) => return Ok(None),
                ([b'[', ..], FileStart | BetweenItems) if self.framing == Framing::Objects => {
                    (1, BeforeElement)
                }
                ([b'[', ..], FileStart) => match self.array_spans_lines() {
                    None => return Ok(None),
                    Some(true) => (1, BeforeElement),
                    Some(false) => (0, BetweenItems),
                },
                ([b']', ..], BeforeElement | AfterElement) => (1, BetweenItems),
                ([b',', ..], AfterElement) => (1, BeforeElement),
                (_, AfterElement) => return Err(self.problem("expected `,` or `]` in the array")),
                _ => return self.parse_document(),
            };
            self.consume(length);
            self.place = place;
        }
    }

    /// Whether the array that opens the file spans lines, or `None` until its first line is all
    /// here.
    fn array_spans_lines(&self) -> Option<bool> {
        let unread = self.unread();
        let length = memchr::memchr(b'\n', unread).or(self.ended.then_some(unread.len()))?;
        Some(json::parse(&unread[..length], &mut Vec::new()).is_err())
    }

    fn parse_document(&mut self) -> Result<Option<usize>, Problem> {
        let unread = &self.buffer[self.start..self.end];
        let length = match json::parse(unread, &mut self.members) {
            Ok(length) => length,
            Err(error) if !self.ended && may_be_unfinished(unread, &error) => return Ok(None),
            Err(error) => return Err(self.problem(self.describe(&error))),
        };
        let in_array = self.place == Place::BeforeElement;
        if !matches!(unread[0], b'{' | b'[') {
            // More digits may follow, and `1 000` or `1,5` must not pass for 1.
            match unread[length..].iter().find(|byte| !b" \t".contains(byte)) {
                None if !self.ended => return Ok(None),
                None | Some(b'\r' | b'\n') => {}
                Some(b',' | b']') if in_array => {}
                Some(_) => {
                    let found = excerpt(unread);
                    return Err(self.problem(format!("`{found}` is not one JSON value")));
                }
            }
        }
        self.place = if in_array { Place::AfterElement } else { Place::BetweenItems };
        Ok(Some(length))
    }

    fn describe(&self, error: &JiterError) -> String {
        if error.error_type == JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) {
            return format!("the JSON is nested deeper than the limit of {}", json::MAX_DEPTH);
        }
        let (before, after) = self.unread().split_at(error.index.min(self.unread().len()));
        if after.is_empty() {
            return "invalid JSON: the file ends in the middle of this record".into();
        }
        let place = match (excerpt(after), newlines(before)) {
            (rest, 0) if rest.is_empty() => "the end of the line".into(),
            (rest, 0) => format!("`{rest}`"),
            (rest, lines) => format!("`{rest}` on line {}", self.line + lines),
        };
        format!("invalid JSON: {} at {place}", error.error_type)
    }
}

/// Whether the error lies in a token that the end of `text` may have cut short.
fn may_be_unfinished(text: &[u8], error: &JiterError) -> bool {
    const LONGEST_ESCAPE: usize = r"\ud83d\ude00".len();
    let rest = text.get(error.index..).unwrap_or_default();
    rest.len() <= LONGEST_ESCAPE && !rest.contains(&b'\n')
}

fn newlines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

#[cfg(test)]
mod tests;
