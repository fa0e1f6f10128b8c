//! Reads which topics a source reads: names, or a pattern.

use std::collections::HashSet;

use super::item::Item;
use crate::pattern;
use crate::spec::{Pattern, SourceKind, TopicName};

const AS_STREAM: &str = "read them as a `stream`, and follow it with `to_table`";

impl Item<'_> {
    /// Reads a source's topics. It has either names or a pattern.
    pub fn source_topics(self, kind: SourceKind) -> Option<(Vec<TopicName>, Option<Pattern>)> {
        match (kind, self.is_map()) {
            (SourceKind::Stream, true) => Some((Vec::new(), Some(self.pattern()?))),
            (_, true) if self.entries("")?.iter().any(|entry| entry.key == "pattern") => {
                let message = format!("a `{}` reads one topic, so it takes no pattern", self.key);
                self.fail(message, AS_STREAM)
            }
            _ => Some((self.topic_names(kind)?, None)),
        }
    }

    fn pattern(self) -> Option<Pattern> {
        let item = self.fields(&["pattern"])?.require("pattern", "'orders-.*'")?;
        let expected = "a regular expression for whole names, such as `orders-.*`";
        let text = item.parsed(expected, |text| (!text.is_empty()).then(|| text.to_owned()))?;
        match pattern::compile(&text) {
            Ok(regex) => Some(item.located(regex)),
            Err(cause) => item.fail(
                format!("invalid regular expression: {cause}"),
                format!("expected {expected}"),
            ),
        }
    }

    fn topic_names(self, kind: SourceKind) -> Option<Vec<TopicName>> {
        let topics = self.one_or_more(|item| item.source_topic(kind))?;
        if kind != SourceKind::Stream && topics.len() > 1 {
            return self.fail(format!("a `{}` reads one topic", self.key), AS_STREAM);
        }
        let mut seen = HashSet::new();
        if let Some(again) = topics.iter().find(|topic| !seen.insert(&topic.value)) {
            let help = "remove it: each of its records would be read twice";
            return self.reader.report.fail(again.span, "this topic is listed twice", help);
        }
        Some(topics)
    }

    fn source_topic(self, kind: SourceKind) -> Option<TopicName> {
        let written = self.located(()).written;
        if written.contains("${") || !written.contains(['*', '+', '?', '|', '^', '[', '(', '\\']) {
            return self.topic();
        }
        // In `orders-*`, a regular expression would repeat the dash.
        let is_glob = !written.contains(".*") && !written.contains([']', ')', '\\']);
        let regex = if is_glob { written.replace('*', ".*") } else { written };
        let then = if kind == SourceKind::Stream { "" } else { ", and follow it with `to_table`" };
        let regex = regex.replace('\'', "''");
        self.fail(
            "this is not a topic's name",
            format!(
                "to read every topic that matches, write `stream: {{ pattern: '{regex}' }}`{then}"
            ),
        )
    }
}
