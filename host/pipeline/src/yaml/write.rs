//! Writes a tree as text that parses to the same tree, without comments or anchors.

use super::{Entry, Kind, Value};

/// Writes entries in block style, since `${..}` can be plain only there, and quotes would make a
/// number text.
pub(crate) fn document<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
    let mut out = String::new();
    entries.into_iter().for_each(|entry| write_entry(&mut out, entry, 0));
    out
}

fn write_entry(out: &mut String, Entry { key, value, .. }: &Entry, depth: usize) {
    let is_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    let is_plain = key.starts_with(|c: char| c.is_ascii_alphabetic()) && key.chars().all(is_word);
    let key = if is_plain { key.to_string() } else { quoted(key) };
    write_item(out, &format!("{key}:"), value, depth);
}

fn write_item(out: &mut String, lead: &str, value: &Value, depth: usize) {
    out.push_str(&"  ".repeat(depth));
    out.push_str(lead);
    match &value.kind {
        Kind::Map(entries) if !entries.is_empty() => {
            out.push('\n');
            entries.iter().for_each(|entry| write_entry(out, entry, depth + 1));
        }
        Kind::List(items) if !items.is_empty() => {
            out.push('\n');
            items.iter().for_each(|item| write_item(out, "-", item, depth + 1));
        }
        _ => out.extend([" ", &line(value), "\n"]),
    }
}

/// Writes a value on one line, for people to read.
pub(crate) fn line(value: &Value) -> String {
    match &value.kind {
        _ if value.is_null() => "null".into(),
        Kind::Scalar { text, plain: true } if can_stay_plain(text) => text.to_string(),
        Kind::Scalar { text, .. } => quoted(text),
        Kind::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(line)).join(", ")),
        Kind::Map(entries) if entries.is_empty() => "{}".into(),
        Kind::Map(entries) => {
            let entry = |entry: &Entry| format!("{}: {}", entry.key, line(&entry.value));
            format!("{{ {} }}", Vec::from_iter(entries.iter().map(entry)).join(", "))
        }
    }
}

/// Whether a scalar that was plain, perhaps inside braces or across lines, is so in block style
/// too.
fn can_stay_plain(text: &str) -> bool {
    !matches!(text, "-" | "?") && !text.ends_with(':') && !text.contains(needs_escape)
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            _ if needs_escape(c) => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out + "\""
}
