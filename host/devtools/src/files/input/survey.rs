//! Finds the topics that event files name, which a pipeline with a pattern must know beforehand.

use std::collections::BTreeSet;
use std::io::Read;

use weir_engine::json::{self, Member};

use super::scanner::{Framing, Item, Next, Scanner};
use super::{EventFile, decode};

impl EventFile {
    /// Adds the file's topics to `names`. It stops at a mistake, which reading then reports.
    pub(crate) fn survey(&mut self, names: &mut BTreeSet<String>) -> Result<(), String> {
        if let Some(name) = &self.topic_name {
            names.insert(name.clone());
            return Ok(());
        }
        if !self.is_on_disk() {
            tracing::info!("reading all of {} first, to find the topics that match", self.name);
            let mut bytes = Vec::new();
            let read = self.open().and_then(|mut source| source.read_to_end(&mut bytes));
            read.map_err(|error| format!("cannot read {}: {error}", self.name))?;
            self.held = Some(bytes.into());
        }
        let Ok(source) = self.open().and_then(decode::as_utf8) else { return Ok(()) };
        let mut scanner = Scanner::new(source, Framing::Objects);
        loop {
            match scanner.next() {
                Ok(Next::Item(Item { text, members, .. })) => names.extend(topic(text, members)),
                Ok(Next::Starved) => {
                    if scanner.fill().is_err() {
                        return Ok(());
                    }
                }
                Ok(Next::End) | Err(_) => return Ok(()),
            }
        }
    }
}

fn topic(text: &[u8], members: &[Member]) -> Option<String> {
    let member = members.iter().find(|member| &text[member.name.clone()] == b"topic")?;
    topic_name(&text[member.value.clone()])
}

/// Reads the JSON of an event's `topic`.
pub(crate) fn topic_name(json: &[u8]) -> Option<String> {
    let name = json::unquote(json);
    str::from_utf8(name.as_deref().unwrap_or(json)).ok().map(str::to_owned)
}
