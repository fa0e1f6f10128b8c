//! Builds the tree from the parser's events, within fixed limits.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput, Tag};

use super::{Entry, Kind, Value, hints};
use crate::diagnostic::{Report, Span};

const MAX_DEPTH: usize = 64;
/// The most that a document may weigh with every alias written out: its text, and `VALUE_WEIGHT`
/// for each value.
const MAX_WEIGHT: usize = 8 << 20;
/// The weight of one value. It allows about 100,000 values, which bounds all later work.
const VALUE_WEIGHT: usize = 80;

pub(crate) fn parse(text: &str, report: &Report) -> Option<Value> {
    let mut builder = Builder {
        text,
        report,
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        weight: 0,
        deepest: 0,
    };
    let mut document = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (event, span) if event.is_node() => {
                let value = builder.value(event, span, 1)?;
                if !value.is_null() && document.replace(value).is_some() {
                    let help = "expected one document: remove the `---` before this";
                    return report.fail(span, "the file has a second YAML document", help);
                }
            }
            _ => {}
        }
    }
    document.or_else(|| {
        report.fail(
            Span::default(),
            "the file is empty",
            "a pipeline needs `application` and `nodes`, and a test file `cases`",
        )
    })
}

struct Anchored {
    value: Value,
    weight: usize,
    height: usize,
}

struct Builder<'a> {
    text: &'a str,
    report: &'a Report,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    weight: usize,
    /// The greatest depth reached inside the value being built.
    deepest: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Option<(Event<'a>, Span)> {
        loop {
            match self.parser.next_event() {
                Some(Ok((event, span))) => {
                    let range = span.byte_range().unwrap_or_default();
                    let ends = matches!(
                        event,
                        Event::StreamEnd { .. }
                            | Event::SequenceEnd { .. }
                            | Event::MappingEnd { .. }
                    );
                    if ends || event.is_node() {
                        return Some((event, Span { start: range.start, end: range.end }));
                    }
                }
                // The parser looks ahead, and so may meet its own limit first.
                Some(Err(error)) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => {
                    let start = error.marker().byte_offset().unwrap_or(0);
                    let start = self.text.floor_char_boundary(start);
                    return self.too_deep(Span { start, end: start + 1 });
                }
                Some(Err(error)) => {
                    hints::syntax_error(self.text, &error, self.report);
                    return None;
                }
                None => {
                    let end = Span { start: self.text.len(), end: self.text.len() };
                    return self.report.fail(end, "the file ends too early", "is it complete?");
                }
            }
        }
    }

    fn value(&mut self, event: Event<'a>, span: Span, depth: usize) -> Option<Value> {
        let weight_before = self.weight;
        let deepest_before = self.deepest;
        self.deepest = 0;
        self.grow(VALUE_WEIGHT, depth, span)?;
        let anchor = event.anchor_id();
        let is_text = self.is_tagged_text(event.tag(), span)?;
        let kind = match event {
            Event::Scalar { value, style, .. } => {
                self.grow(value.len(), depth, span)?;
                Kind::Scalar {
                    text: value.into(),
                    plain: matches!(style, ScalarStyle::Plain { .. }) && !is_text,
                }
            }
            Event::SequenceStart { .. } => self.list(depth)?,
            Event::MappingStart { .. } => self.map(depth)?,
            other => self.alias(other.alias_id(), depth, span)?,
        };
        let value = Value { span, kind };
        if let Some(anchor) = anchor {
            let weight = self.weight - weight_before;
            let height = self.deepest - depth;
            self.anchors.insert(anchor, Anchored { value: value.clone(), weight, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Some(value)
    }

    fn is_tagged_text(&self, tag: Option<&Tag>, span: Span) -> Option<bool> {
        match tag {
            None => Some(false),
            Some(tag) if tag.is_yaml_core_schema_tag("str") => Some(true),
            Some(_) => self.report.fail(
                span,
                "YAML tags are not supported",
                "remove the tag, or quote a value that starts with `!`",
            ),
        }
    }

    fn too_deep<T>(&self, span: Span) -> Option<T> {
        let help = format!("values may nest at most {MAX_DEPTH} deep");
        self.report.fail(span, "this is nested too deeply", help)
    }

    fn grow(&mut self, weight: usize, depth: usize, span: Span) -> Option<()> {
        self.weight += weight;
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            return self.too_deep(span);
        }
        if self.weight > MAX_WEIGHT {
            let help = "with its aliases written out, it may have about 100,000 values, or 8 MiB";
            return self.report.fail(span, "the file expands to too much", help);
        }
        Some(())
    }

    fn alias(&mut self, anchor: Option<usize>, depth: usize, span: Span) -> Option<Kind> {
        let Some(anchored) = anchor.and_then(|anchor| self.anchors.get(&anchor)) else {
            let help = "an alias may only follow the end of its anchor's value";
            return self.report.fail(span, "this alias is inside its own anchor", help);
        };
        let kind = anchored.value.kind.clone();
        self.grow(anchored.weight, depth + anchored.height, span)?;
        Some(kind)
    }

    fn child(&mut self, depth: usize) -> Option<Option<Value>> {
        let (event, span) = self.next()?;
        if event.is_node() { self.value(event, span, depth + 1).map(Some) } else { Some(None) }
    }

    fn list(&mut self, depth: usize) -> Option<Kind> {
        let mut items = Vec::new();
        while let Some(item) = self.child(depth)? {
            items.push(item);
        }
        Some(Kind::List(items.into()))
    }

    fn map(&mut self, depth: usize) -> Option<Kind> {
        let mut entries = Vec::new();
        let mut inherited = Vec::new();
        let mut keys = HashSet::new();
        while let Some(Value { span: key_span, kind }) = self.child(depth)? {
            let Kind::Scalar { text: key, plain } = kind else {
                return self.report.fail(
                    key_span,
                    "this key is not text",
                    "expected `name: value`",
                );
            };
            let mut value = self.child(depth)?.unwrap_or_else(|| null(key_span));
            if value.is_null() {
                self.require_colon(key_span)?;
                // An absent value has no text of its own to point at.
                value.span = key_span;
            }
            if !keys.insert(key.clone()) {
                let help = "remove or rename one of the two";
                self.report.add(key_span, format!("the key `{key}` appears twice"), help);
            } else if plain && &*key == "<<" {
                self.inherit(&value, &mut inherited);
            } else {
                entries.push(Entry { key, key_span, value });
            }
        }
        inherited.retain(|entry| keys.insert(entry.key.clone()));
        inherited.append(&mut entries);
        Some(Kind::Map(inherited.into()))
    }

    /// Refuses a key without a colon. YAML reads `{ hosts: a,b }` as two keys, the second without a
    /// value.
    fn require_colon(&self, key: Span) -> Option<()> {
        if self.text.get(key.end..).is_none_or(|after| after.trim_start().starts_with(':')) {
            return Some(());
        }
        let help = "put a space after each key's `:`, and quote a value that has a comma in it";
        self.report.fail(key, "this reads as a key without a value", help)
    }

    fn inherit(&self, merged: &Value, inherited: &mut Vec<Entry>) {
        let sources = match &merged.kind {
            Kind::List(items) => items,
            _ => std::slice::from_ref(merged),
        };
        for source in sources {
            match &source.kind {
                Kind::Map(entries) => inherited.extend_from_slice(entries),
                _ => self.report.add(
                    source.span,
                    "`<<` can only merge mappings",
                    "expected `<<: *anchor` or `<<: [*first, *second]`",
                ),
            }
        }
    }
}

fn null(span: Span) -> Value {
    Value { span, kind: Kind::Scalar { text: Rc::from(""), plain: true } }
}
