//! Turns the rows under a case's `state` into an export's lines.

use serde_json::json;
use weir_engine::json;
use weir_pipeline::cases::{Contents, Place};
use weir_pipeline::topology::Format;

use crate::files::timestamp;

/// Returns each row's line, or what is wrong with it.
pub fn lines(contents: &Contents, key_format: Format) -> Vec<(Place, Result<String, String>)> {
    match contents {
        Contents::ByKey(rows) => (rows.iter())
            .map(|(key, value)| {
                let is_text = matches!(key_format, Format::String | Format::Bytes)
                    || !json::is_valid(key.value.as_bytes());
                let text = if is_text { json!(key.value).to_string() } else { key.value.clone() };
                (key.place, Ok(format!(r#"{{"key":{text},"value":{}}}"#, value.value)))
            })
            .collect(),
        Contents::Entries(rows) => (rows.iter())
            .map(|row| {
                (
                    row.place,
                    object(
                        row.value.iter().map(|(name, it)| (name.as_bytes(), it.value.as_bytes())),
                    ),
                )
            })
            .collect(),
    }
}

/// Writes members as an object, with each time in epoch milliseconds.
fn object<'a>(members: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<String, String> {
    let member = |(name, value): (&[u8], &[u8])| {
        let name = String::from_utf8_lossy(name);
        let name = name.trim_matches('"');
        let value = match (name, json::members(value)) {
            ("timestamp" | "start" | "end", _) => timestamp::parse(value)?.epoch_ms.to_string(),
            ("window", Some(bounds)) => object(bounds.into_iter())?,
            _ => String::from_utf8_lossy(value).into_owned(),
        };
        Ok(format!("{}:{value}", json!(name)))
    };
    Ok(format!("{{{}}}", members.map(member).collect::<Result<Vec<_>, String>>()?.join(",")))
}
