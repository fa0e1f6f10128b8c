//! Reads the `plugins` section.

use std::time::Duration;

use serde_json::{Number, Value as Json};

use super::item::{Item, every};
use crate::config::{Limits, Plugin};
use crate::diagnostic::Span;
use crate::yaml::Kind;

/// The positions of one plugin's keys, for mistakes that show once it is loaded.
#[derive(Clone)]
pub(crate) struct PluginSpans {
    pub path: Span,
    /// The position of `settings`, or of the plugin's name if it has none.
    pub settings: Span,
}

pub(super) fn plugin(item: Item<'_>) -> Option<(Plugin, PluginSpans)> {
    let name = item.key_as_name("a plugin");
    let fields = item.fields(&["path", "sha256", "settings", "limits"])?;
    let limits = fields.read("limits", limits).unwrap_or_default();
    let settings = fields.read("settings", |item| object(item.entries("settings by name")?));
    let sha256 = fields.read("sha256", digest);
    let path = fields.require("path", &format!("{}.wasm", item.key))?;
    let spans = PluginSpans {
        path: path.value.span,
        settings: fields.get("settings").unwrap_or(item).key_span,
    };
    let settings = settings.unwrap_or_else(|| Json::Object(serde_json::Map::new()));
    Some((Plugin { path: path.path()?, sha256, name: name?, settings, limits }, spans))
}

fn digest(item: Item<'_>) -> Option<String> {
    item.parsed("64 hexadecimal digits, as `sha256sum` prints them", |text| {
        let is_digest = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_digest.then(|| text.to_ascii_lowercase())
    })
}

fn limits(item: Item<'_>) -> Option<Limits> {
    let fields = item.fields(&["memory", "timeout"])?;
    let default = Limits::default();
    let timeout = |item: Item<'_>| item.duration_up_to(Duration::from_secs(3600), "1h");
    Some(Limits {
        // A 32-bit guest can address no more.
        memory_bytes: fields
            .read("memory", |item| item.mebibytes(1..=4096))
            .unwrap_or(default.memory_bytes),
        timeout: fields.read("timeout", timeout).unwrap_or(default.timeout),
    })
}

pub(super) fn object(entries: Vec<Item<'_>>) -> Option<Json> {
    let members = every(entries.into_iter().map(|item| Some((item.key.to_owned(), json(item)?))))?;
    Some(Json::Object(members.into_iter().collect()))
}

fn json(item: Item<'_>) -> Option<Json> {
    match &item.value.kind {
        _ if item.value.is_null() => Some(Json::Null),
        Kind::Map(_) => object(item.entries("a mapping")?),
        Kind::List(_) => every(item.items().into_iter().map(json)).map(Json::Array),
        Kind::Scalar { plain: false, .. } => item.text("text").map(Json::String),
        Kind::Scalar { plain: true, .. } => typed(item.text("a value")?).or_else(|| {
            item.fail("this number does not fit in 64 bits", "quote it, to pass it as text")
        }),
    }
}

/// Gives a plain scalar its JSON type. Only what JSON would also read as a number is one, so `007`
/// and `1.2.3` stay as written.
fn typed(text: String) -> Option<Json> {
    let is_integer = text.strip_prefix('-').unwrap_or(&text).bytes().all(|b| b.is_ascii_digit());
    match (text.as_str(), text.parse::<Number>()) {
        ("true" | "True" | "TRUE", _) => Some(Json::Bool(true)),
        ("false" | "False" | "FALSE", _) => Some(Json::Bool(false)),
        ("-0", _) => Some(Json::from(0)),
        (_, Ok(number)) if is_integer && number.is_f64() => None,
        (_, Ok(number)) => Some(Json::Number(number)),
        _ => Some(Json::String(text)),
    }
}
