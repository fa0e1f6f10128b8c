//! Compares as much of two results as is promised, as lines that people can read.

use std::collections::BTreeMap;

use weir_engine::headers;
use weir_engine::query::Entry;

use super::{Verdict, show};
use crate::simulation::kafka::log::Message;
use crate::simulation::scenario::Promise;

/// In the report of every such failure.
pub const WRONG_RESULT: &str = "differs from the file runner's";
/// How many lines a report shows of each side, from the one before the first difference.
const SHOWN_LINES: usize = 5;
/// A longer header shows as its checksum.
const LONGEST_HEADER: usize = 32;

impl Promise {
    pub(super) fn compare_records<'a>(
        self,
        what: &str,
        found: impl Iterator<Item = &'a Message>,
        expected: impl Iterator<Item = &'a Message>,
    ) -> Verdict {
        self.compare(what, &self.part_of(found.collect()), &self.part_of(expected.collect()))
    }

    pub(super) fn compare_rows(self, what: &str, found: &[Entry], expected: &[Entry]) -> Verdict {
        let line = |Entry { key, window, value, timestamp }: &Entry| {
            let pair = format!("{} {window:?}={}", show(key), show(value));
            if self == Self::LastValues { pair } else { format!("{pair} at {timestamp}") }
        };
        let [found, expected] = [found, expected].map(|rows| sorted(rows.iter().map(line)));
        self.compare(what, &found, &expected)
    }

    fn part_of(self, mut messages: Vec<&Message>) -> Vec<String> {
        match self {
            Self::Records => messages.into_iter().map(whole).collect(),
            Self::Sequences => {
                // Records without a key form no sequence.
                messages.sort_by_cached_key(|it| (&it.key, it.key.is_none().then(|| whole(it))));
                messages.into_iter().map(whole).collect()
            }
            Self::Bag => sorted(messages.into_iter().map(whole)),
            Self::Set => {
                let mut lines = Self::Bag.part_of(messages);
                lines.dedup();
                lines
            }
            Self::Values => {
                messages.sort_by_key(|message| &message.key);
                messages.into_iter().map(pair).collect()
            }
            Self::LastRecords | Self::LastValues => {
                let last: BTreeMap<_, _> =
                    messages.into_iter().map(|it| ((&it.key, window(it)), it)).collect();
                let line = |((_, window), message): ((_, String), _)| match self {
                    Self::LastRecords => whole(message),
                    _ => format!("{}{window}", pair(message)),
                };
                last.into_iter().filter(|(_, message)| message.value.is_some()).map(line).collect()
            }
        }
    }

    fn compare(self, what: &str, found: &[String], expected: &[String]) -> Verdict {
        if found == expected {
            return Ok(());
        }
        let same = found.iter().zip(expected).take_while(|(one, other)| one == other).count();
        let [found, expected] = [found, expected].map(|lines| {
            let shown = lines.iter().enumerate().skip(same.saturating_sub(1)).take(SHOWN_LINES);
            let shown = shown.map(|(index, line)| format!("\n    {index}: {line}"));
            format!("{} lines{}", lines.len(), shown.collect::<String>())
        });
        Err(format!(
            "{what} {WRONG_RESULT} in its {self:?}, at line {same}\n  found {found}\n  expected {expected}"
        ))
    }
}

pub fn last_values<'a>(messages: impl Iterator<Item = &'a Message>) -> BTreeMap<String, String> {
    let last: BTreeMap<_, _> = messages.map(|message| (&message.key, &message.value)).collect();
    let rows = last.into_iter().filter_map(|(key, value)| key.as_ref().zip(value.as_ref()));
    rows.map(|(key, value)| (show(key), show(value))).collect()
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}

fn text(bytes: Option<&[u8]>) -> String {
    bytes.map_or("null".into(), show)
}

fn pair(message: &Message) -> String {
    format!("{}={}", text(message.key.as_deref()), text(message.value.as_deref()))
}

fn whole(message: &Message) -> String {
    let headers: String = headers::iter(&message.headers).map(header).collect();
    format!("{} at {}{headers}", pair(message), message.timestamp)
}

fn window(message: &Message) -> String {
    let bounds = [headers::WINDOW_START, headers::WINDOW_END].map(str::as_bytes);
    headers::iter(&message.headers).filter(|(name, _)| bounds.contains(name)).map(header).collect()
}

fn header((name, value): (&[u8], Option<&[u8]>)) -> String {
    match value {
        Some(long) if long.len() > LONGEST_HEADER => {
            format!(" {}:#{:08x}", show(name), crc32fast::hash(long))
        }
        _ => format!(" {}:{}", show(name), text(value)),
    }
}
