//! Shows a record as one line of JSON, in the form that event files take.

use weir_engine::format::push_cell;
use weir_engine::headers::{self, WINDOW_END, WINDOW_START};
use weir_engine::json;
use weir_engine::query::Entry;
use weir_engine::record::Record;
use weir_pipeline::topology::{Format, TopicId};

use super::topics::Topics;

const ERROR_TOPIC: &str = "weir.error.topic";

/// Appends the record, without a line ending.
pub fn push_record(out: &mut Vec<u8>, topics: &Topics, id: TopicId, record: Record<'_>) {
    let topic = &topics.all()[id];
    // A dead letter holds the bytes of the topic that it was read from.
    let formats = match topic.takes_dead_letters.then(|| header(record, ERROR_TOPIC)).flatten() {
        Some(origin) => topics.read_as(origin),
        None => topic.written.unwrap_or_default(),
    };
    out.extend_from_slice(br#"{"topic":""#);
    // Kafka allows nothing in a name that needs an escape.
    out.extend_from_slice(topic.name.as_bytes());
    out.extend_from_slice(b"\",");
    push_cell(out, "key", formats.key, record.key);
    out.push(b',');
    push_cell(out, "value", formats.value, record.value);
    push_number(out, r#","timestamp":"#, record.timestamp);
    let bound = |name| str::from_utf8(header(record, name)?).ok()?.parse().ok();
    let window = bound(WINDOW_START).zip(bound(WINDOW_END));
    if let Some((start, end)) = window {
        push_window(out, start, end);
    }
    let shown = |name: &[u8]| {
        window.is_none() || (name != WINDOW_START.as_bytes() && name != WINDOW_END.as_bytes())
    };
    push_headers(out, headers::iter(record.headers).filter(|(name, _)| shown(name)).collect());
    out.push(b'}');
}

/// A store's entry, with the fields that a record would have.
pub(crate) fn entry(entry: &Entry, key_format: Format, value_format: Format) -> Vec<u8> {
    let mut out = vec![b'{'];
    push_cell(&mut out, "key", Some(key_format), Some(&entry.key));
    out.push(b',');
    push_cell(&mut out, "value", Some(value_format), Some(&entry.value));
    push_number(&mut out, r#","timestamp":"#, entry.timestamp);
    if let Some(window) = entry.window {
        push_window(&mut out, window.start, window.end);
    }
    out.push(b'}');
    out
}

fn push_window(out: &mut Vec<u8>, start: i64, end: i64) {
    push_number(out, r#","window":{"start":"#, start);
    push_number(out, r#","end":"#, end);
    out.push(b'}');
}

fn push_number(out: &mut Vec<u8>, prefix: &str, number: i64) {
    out.extend_from_slice(prefix.as_bytes());
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn header<'a>(record: Record<'a>, name: &str) -> Option<&'a [u8]> {
    headers::iter(record.headers).filter(|header| header.0 == name.as_bytes()).last()?.1
}

/// A name that repeats has a list of values.
fn push_headers(out: &mut Vec<u8>, mut headers: Vec<(&[u8], Option<&[u8]>)>) {
    if headers.is_empty() {
        return;
    }
    headers.sort_by_key(|header| header.0);
    out.extend_from_slice(br#","headers":"#);
    for (index, group) in headers.chunk_by(|a, b| a.0 == b.0).enumerate() {
        out.push(if index == 0 { b'{' } else { b',' });
        json::quote(&String::from_utf8_lossy(group[0].0), out);
        out.push(b':');
        if let [(_, value)] = group {
            push_header_value(out, *value);
            continue;
        }
        for (index, (_, value)) in group.iter().enumerate() {
            out.push(if index == 0 { b'[' } else { b',' });
            push_header_value(out, *value);
        }
        out.push(b']');
    }
    out.push(b'}');
}

fn push_header_value(out: &mut Vec<u8>, value: Option<&[u8]>) {
    match value.map(str::from_utf8) {
        None => out.extend_from_slice(b"null"),
        Some(Ok(text)) => json::quote(text, out),
        Some(Err(_)) => {
            out.push(b'{');
            push_cell(out, "base64", Some(Format::Bytes), value);
            out.push(b'}');
        }
    }
}
