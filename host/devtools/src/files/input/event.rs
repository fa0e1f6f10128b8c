//! Turns one JSON event into the bytes that its topic would hold.

use std::sync::Arc;

use weir_engine::json::{self, Member};
use weir_engine::record::Record;
use weir_engine::{excerpt, format, headers};
use weir_pipeline::suggest;
use weir_pipeline::topology::{Format, Part, TopicId};

use crate::files::timestamp;
use crate::files::topics::{SourceTopic, Topics};

/// What is wrong with an event.
#[derive(Debug)]
pub(crate) struct Mistake {
    /// The member at fault, if any one is.
    pub field: Option<String>,
    pub message: String,
}

/// One member of an event, as it is written.
#[derive(Clone, Copy, Default)]
struct Field<'a> {
    name: &'a [u8],
    json: &'a [u8],
}

impl Field<'_> {
    fn mistake(self, message: impl Into<String>) -> Mistake {
        Mistake { field: Some(String::from_utf8_lossy(self.name).into()), message: message.into() }
    }

    fn is_given(&self) -> bool {
        self.json != b"null"
    }
}

/// The members of an event that weir knows.
#[derive(Default)]
struct Fields<'a> {
    topic: Option<Field<'a>>,
    key: Option<Field<'a>>,
    value: Option<Field<'a>>,
    timestamp: Option<Field<'a>>,
    headers: Option<Field<'a>>,
    window: Option<Field<'a>>,
    /// `kcat` has decoded an Avro key to JSON.
    key_schema_id: Option<Field<'a>>,
}

impl<'a> Fields<'a> {
    fn of(text: &'a [u8], members: &[Member]) -> Result<Self, Mistake> {
        let mut fields = Self::default();
        for Member { name, value } in members {
            let field = Field { name: &text[name.clone()], json: &text[value.clone()] };
            let slot = match field.name {
                b"topic" => &mut fields.topic,
                b"key" | b"key_text" | b"key_base64" => &mut fields.key,
                b"value" | b"value_text" | b"value_base64" | b"payload" => &mut fields.value,
                b"timestamp" | b"ts" => &mut fields.timestamp,
                b"headers" => &mut fields.headers,
                b"window" => &mut fields.window,
                b"key_schema_id" => &mut fields.key_schema_id,
                b"partition" | b"offset" | b"tstype" | b"broker" | b"value_schema_id" => continue,
                _ => return Err(unknown_field(field)),
            };
            if let Some(earlier) = slot.replace(field) {
                let earlier = excerpt(earlier.name);
                let later = excerpt(field.name);
                return Err(field.mistake(format!("`{later}` repeats the field `{earlier}`")));
            }
        }
        Ok(fields)
    }
}

fn unknown_field(field: Field<'_>) -> Mistake {
    const NAMES: [&str; 6] = ["topic", "key", "value", "timestamp", "headers", "window"];
    let name = excerpt(field.name);
    let help = match suggest::nearest(&name, &NAMES) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => "an event has `topic`, `key`, `value`, `timestamp` and `headers`; \
                 give a file of bare values as TOPIC=FILE"
            .into(),
    };
    field.mistake(format!("unknown field `{name}`; {help}"))
}

/// Turns events into records. It keeps its buffers, and the last timestamp, from one event to the
/// next.
pub struct EventParser {
    topics: Arc<Topics>,
    key: Vec<u8>,
    value: Vec<u8>,
    headers: Vec<u8>,
    /// The timestamp for an event that has none.
    timestamp: i64,
    warned_of_zone: bool,
}

/// An event's topic and record, or what is wrong with it.
type Parsed<'a> = Result<(TopicId, Record<'a>), Mistake>;

impl EventParser {
    /// Makes a parser for the events of `topics`.
    pub fn new(topics: Arc<Topics>) -> Self {
        let (key, value, headers) = Default::default();
        Self { topics, key, value, headers, timestamp: 0, warned_of_zone: false }
    }

    /// `text` is valid JSON, and `members` are its own.
    pub(crate) fn event(&mut self, text: &[u8], members: &[Member]) -> Parsed<'_> {
        let whole = |message: String| Mistake { field: None, message };
        if !text.starts_with(b"{") {
            let found = excerpt(text);
            return Err(whole(format!(
                "expected an object with `topic` and `value`, found `{found}`; \
                 give a file of bare values as TOPIC=FILE"
            )));
        }
        let fields = Fields::of(text, members)?;
        let topic = match fields.topic {
            Some(field) => self.topic(field)?,
            None => self.topics.only_source().map_err(whole)?,
        };
        let Some(value) = fields.value else {
            return Err(whole("the event has no `value`; a tombstone is `\"value\": null`".into()));
        };
        let from_kcat = value.name == b"payload";
        let key = fields.key.filter(Field::is_given);
        if let Some(key) = key {
            encode(key, topic.key, from_kcat && fields.key_schema_id.is_none(), &mut self.key)?;
        }
        if value.is_given() {
            encode(value, topic.value, from_kcat, &mut self.value)?;
        }
        self.read_headers(&fields)?;
        // Some bytes of Avro or Protobuf are valid JSON too.
        let parts = [(Part::Key, key), (Part::Value, Some(value))];
        for ((part, field), is_unregistered) in parts.into_iter().zip(topic.unregistered) {
            if is_unregistered && field.is_some_and(|it| it.name.ends_with(b"_base64")) {
                let name = format::codec::verbatim_header(part);
                headers::append(&mut self.headers, name.as_bytes(), Some(b"true"));
            }
        }
        let timestamp = self.read_timestamp(fields.timestamp)?;
        let record = Record {
            key: key.map(|_| &self.key[..]),
            value: value.is_given().then_some(&self.value),
            headers: &self.headers,
            timestamp,
        };
        Ok((topic.id, record))
    }

    /// `text` is a line of a `string` or `bytes` topic, or else valid JSON.
    pub(crate) fn bare_value<'a>(&'a mut self, topic: SourceTopic, text: &'a [u8]) -> Parsed<'a> {
        let field = Field { name: b"value", json: text };
        let value = match topic.value {
            Format::Bytes => Some(text),
            Format::String => Some(utf8(field, text)?.as_bytes()),
            _ if !field.is_given() => None,
            format => {
                encode(field, format, false, &mut self.value)?;
                Some(&self.value[..])
            }
        };
        Ok((topic.id, Record { key: None, value, headers: &[], timestamp: self.timestamp }))
    }

    fn topic(&self, field: Field<'_>) -> Result<SourceTopic, Mistake> {
        let name = json::unquote(field.json);
        let name = name.as_deref().unwrap_or(field.json);
        self.topics.source(name).map_err(|message| field.mistake(message))
    }

    fn read_timestamp(&mut self, field: Option<Field<'_>>) -> Result<i64, Mistake> {
        let Some(field) = field.filter(Field::is_given) else { return Ok(self.timestamp) };
        let time = timestamp::parse(field.json).map_err(|message| field.mistake(message))?;
        if time.assumed_utc && !std::mem::replace(&mut self.warned_of_zone, true) {
            let text = excerpt(field.json);
            tracing::warn!("timestamps that name no time zone, such as {text}, are read as UTC");
        }
        if time.epoch_ms >= 0 {
            self.timestamp = time.epoch_ms;
        }
        Ok(time.epoch_ms)
    }

    fn read_headers(&mut self, fields: &Fields<'_>) -> Result<(), Mistake> {
        self.headers.clear();
        if let Some(field) = fields.headers.filter(Field::is_given) {
            append_headers(&mut self.headers, field.json).ok_or_else(|| {
                field.mistake(r#"expected `headers` such as {"name": "text", "twice": ["a", "b"]}"#)
            })?;
        }
        if let Some(field) = fields.window.filter(Field::is_given) {
            let bounds = timestamp::parse_window(field.json).map_err(|text| field.mistake(text))?;
            for (name, bound) in [headers::WINDOW_START, headers::WINDOW_END].iter().zip(bounds) {
                let bound = bound.to_string();
                headers::append(&mut self.headers, name.as_bytes(), Some(bound.as_bytes()));
            }
        }
        Ok(())
    }
}

/// Leaves a key's or value's bytes in `out`. With `verbatim`, a string holds those very bytes.
fn encode(
    field: Field<'_>,
    format: Format,
    verbatim: bool,
    out: &mut Vec<u8>,
) -> Result<(), Mistake> {
    out.clear();
    let (format, verbatim) = match field.name {
        b"key_text" | b"value_text" => (Format::String, false),
        b"key_base64" | b"value_base64" => (Format::Bytes, false),
        _ => (format, verbatim),
    };
    if let Some(bytes) = verbatim.then(|| json::unquote(field.json)).flatten() {
        out.extend_from_slice(&bytes);
        return Ok(());
    }
    utf8(field, field.json)?;
    if format.plain() == Format::Json {
        json::push_compact(out, field.json);
        return Ok(());
    }
    format::key_from_json(format, field.json, out).map(drop).map_err(|error| {
        field.mistake(format!("`{}` is not valid here: {error}", excerpt(field.name)))
    })
}

fn utf8<'a>(field: Field<'_>, text: &'a [u8]) -> Result<&'a str, Mistake> {
    str::from_utf8(text).map_err(|error| {
        let name = excerpt(field.name);
        let byte = text[error.valid_up_to()];
        field.mistake(format!("the {name} is not UTF-8 (byte {byte:#04x}); save the file as UTF-8"))
    })
}

/// Takes an object, or `kcat`'s list of alternating names and values.
fn append_headers(cell: &mut Vec<u8>, json: &[u8]) -> Option<()> {
    if let Some(list) = json::elements(json) {
        let (pairs, []) = list.as_chunks() else { return None };
        return pairs.iter().try_for_each(|[name, value]| append_header(cell, name, value));
    }
    for (name, values) in json::members(json)? {
        for value in json::elements(values).unwrap_or_else(|| vec![values]) {
            append_header(cell, name, value)?;
        }
    }
    Some(())
}

fn append_header(cell: &mut Vec<u8>, name: &[u8], json: &[u8]) -> Option<()> {
    let value = match json {
        b"null" => None,
        [b'[', ..] => return None,
        [b'{', ..] => {
            let [(br#""base64""#, text)] = json::members(json)?[..] else { return None };
            let mut bytes = Vec::new();
            format::from_json(Format::Bytes, text, &mut bytes).ok()?;
            Some(bytes.into())
        }
        _ => Some(json::unquote(json).unwrap_or(json.into())),
    };
    headers::append(cell, &json::unquote(name)?, value.as_deref());
    Some(())
}
