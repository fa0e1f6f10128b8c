//! Converts keys and values among a topic's bytes, JSON, and the encodings that guests see.
//!
//! A registry format counts as JSON here. Only [`codec`] knows its bytes.
//!
//! Each function appends to `out`, which may hold part of a result after an error.
//!
//! Sources, sinks and queries all convert through [`to_json`] and [`from_json`].
//! `host/pipeline/src/lib.rs` lists the steps to add a format.

pub mod codec;
pub(crate) mod debezium;
pub mod decimal;
pub(crate) mod field;
pub mod logical;
pub mod timestamp;

use base64::Engine;
use base64::engine::general_purpose::{
    STANDARD_PAD_INDIFFERENT, URL_SAFE_NO_PAD, URL_SAFE_NO_PAD_INDIFFERENT,
};
use weir_pipeline::topology::{Encoding, Format};

use crate::json::{self, number};
use crate::text::excerpt;

/// Appends a topic's bytes as JSON. The format `bytes` becomes a base64url string.
pub fn to_json(format: Format, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    match format {
        Format::Json | Format::Avro | Format::Protobuf | Format::JsonSchema => {
            json::validate(bytes)?;
            out.extend_from_slice(bytes);
        }
        Format::String => json::quote(utf8(bytes)?, out),
        Format::Bytes => json::quote(&URL_SAFE_NO_PAD.encode(bytes), out),
        Format::Int => write_integer(i32::from_be_bytes(fixed(format, bytes)?).into(), out),
        Format::Long => write_integer(i64::from_be_bytes(fixed(format, bytes)?), out),
        Format::Double => {
            let number = f64::from_be_bytes(fixed(format, bytes)?);
            let number = serde_json::Number::from_f64(number)
                .ok_or_else(|| format!("{number} has no form in JSON"))?;
            out.extend_from_slice(number.to_string().as_bytes());
        }
    }
    Ok(())
}

/// Appends JSON as a topic's bytes. As a `string`, JSON other than a string becomes its canonical
/// text. Returns false for a JSON null, and writes nothing.
pub fn from_json(format: Format, json: &[u8], out: &mut Vec<u8>) -> Result<bool, String> {
    let json = json.trim_ascii();
    let is_string = json.first() == Some(&b'"');
    match format {
        _ if json == b"null" => return Ok(false),
        Format::Json | Format::Avro | Format::Protobuf | Format::JsonSchema => {
            out.extend_from_slice(json)
        }
        Format::String if is_string => json::unquote_into(json, out)?,
        Format::String => json::canonical(json, out)?,
        Format::Bytes => {
            let mut text = Vec::new();
            let decoded = json::unquote_into(json, &mut text).is_ok_and(|()| {
                // Avro's and Protobuf's bytes are shown in the standard alphabet.
                let is_standard = text.iter().any(|byte| matches!(byte, b'+' | b'/'));
                let base64 = if is_standard {
                    STANDARD_PAD_INDIFFERENT
                } else {
                    URL_SAFE_NO_PAD_INDIFFERENT
                };
                base64.decode_vec(text, out).is_ok()
            });
            if !decoded {
                return Err(format!("{} is not a base64url string", excerpt(json)));
            }
        }
        Format::Int => out.extend(number::<i32>(format, json)?.to_be_bytes()),
        Format::Long => out.extend(number::<i64>(format, json)?.to_be_bytes()),
        Format::Double => out.extend(number::<f64>(format, json)?.to_be_bytes()),
    }
    Ok(true)
}

/// Converts a key like [`from_json`], but so that equal keys get equal bytes.
pub fn key_from_json(format: Format, json: &[u8], out: &mut Vec<u8>) -> Result<bool, String> {
    match format.plain() {
        Format::Json if json.trim_ascii() != b"null" => json::canonical(json, out).map(|()| true),
        _ => from_json(format, json, out),
    }
}

/// Returns the format in which the engine holds values of `format`: `json`, `string` or `bytes`.
pub fn held(format: Format) -> Format {
    match format.encoding() {
        Encoding::Json => Format::Json,
        Encoding::String => Format::String,
        Encoding::Bytes => Format::Bytes,
    }
}

/// Converts bytes from one format to another. Returns false for a JSON null.
pub(crate) fn convert(
    from: Format,
    to: Format,
    bytes: &[u8],
    out: &mut Vec<u8>,
) -> Result<bool, String> {
    let from = from.plain();
    let to = to.plain();
    match (from, to) {
        _ if from == to => out.extend_from_slice(bytes),
        (_, Format::Bytes) => out.extend_from_slice(bytes),
        (Format::Bytes, Format::String) => out.extend_from_slice(utf8(bytes)?.as_bytes()),
        (Format::Json, _) => return from_json(to, bytes, out),
        (_, Format::Json) => to_json(from, bytes, out)?,
        _ => {
            let mut json = Vec::new();
            to_json(from, bytes, &mut json)?;
            return from_json(to, &json, out);
        }
    }
    Ok(true)
}

/// Converts a key that a guest computed from its [`Format::computed_key_encoding`] to `format`.
pub(crate) fn computed_key(format: Format, key: &[u8], out: &mut Vec<u8>) -> Result<bool, String> {
    match format {
        Format::Bytes => convert(format, format, key, out),
        _ => key_from_json(format, key, out),
    }
    .map_err(|cause| format!("the key does not fit its format: {cause}"))
}

/// Returns the bytes of the key that a person has typed: a string or base64 as it is, and any other
/// format as JSON.
pub fn key_from_text(format: Format, text: &str) -> Result<Vec<u8>, String> {
    let json = match format {
        Format::String => return Ok(text.into()),
        Format::Bytes => serde_json::Value::from(text).to_string(),
        _ => text.to_owned(),
    };
    let mut key = Vec::new();
    match key_from_json(format, json.as_bytes(), &mut key) {
        Ok(true) => Ok(key),
        Ok(false) => Err("cannot be null".into()),
        Err(why) => Err(format!("does not fit the store: {why}")),
    }
}

/// Appends the member `name`. Bytes that do not fit `format` go under `NAME_text`, or else
/// `NAME_base64`, so that they cannot pass for a value.
pub fn push_cell(out: &mut Vec<u8>, name: &str, format: Option<Format>, bytes: Option<&[u8]>) {
    let start = out.len();
    let forms = [("", format), ("_text", Some(Format::String)), ("_base64", Some(Format::Bytes))];
    for (suffix, format) in forms {
        out.truncate(start);
        for part in ["\"", name, suffix, "\":"] {
            out.extend_from_slice(part.as_bytes());
        }
        match (bytes, format) {
            (None, _) => return out.extend_from_slice(b"null"),
            (Some(bytes), Some(format)) if push_json(out, format, bytes) => return,
            _ => {}
        }
    }
}

/// Appends `bytes` as JSON, and returns whether they fit `format`.
fn push_json(out: &mut Vec<u8>, format: Format, bytes: &[u8]) -> bool {
    if format.plain() != Format::Json {
        return to_json(format, bytes, out).is_ok();
    }
    // The text `null` is not a tombstone, so it must not look like one.
    let fits = json::is_valid(bytes) && bytes.trim_ascii() != b"null";
    if fits {
        json::push_compact(out, bytes);
    }
    fits
}

pub(crate) fn write_integer(number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn utf8(bytes: &[u8]) -> Result<&str, String> {
    std::str::from_utf8(bytes).map_err(|error| format!("the text is not UTF-8: {error}"))
}

fn fixed<const N: usize>(format: Format, bytes: &[u8]) -> Result<[u8; N], String> {
    bytes.try_into().map_err(|_| {
        format!("the format `{}` takes {N} bytes, but there are {}", format.name(), bytes.len())
    })
}

/// Parses a JSON number. It may be in quotes, as JSON writers give 64-bit integers.
fn number<T: serde::de::DeserializeOwned>(format: Format, json: &[u8]) -> Result<T, String> {
    let unquoted = json.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
    let text = unquoted.unwrap_or(json);
    let mut plain = Vec::new();
    serde_json::from_slice(text)
        .or_else(|_| {
            // `7.0` is an integer too.
            number::write_canonical(text, &mut plain);
            serde_json::from_slice(&plain)
        })
        .map_err(|_| format!("{} does not fit the format `{}`", excerpt(json), format.name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_passes_through_json_unchanged() {
        for (format, bytes, json) in [
            (Format::Json, &b"{\"a\": 1}"[..], "{\"a\": 1}"),
            (Format::String, "caf\u{e9}\n".as_bytes(), "\"caf\u{e9}\\n\""),
            (Format::Bytes, &[0xfb, 0xff], "\"-_8\""),
            (Format::Int, &[0xff, 0xff, 0xff, 0xfe], "-2"),
            (Format::Long, &i64::MAX.to_be_bytes(), "9223372036854775807"),
            (Format::Double, &[0x3f, 0xf8, 0, 0, 0, 0, 0, 0], "1.5"),
        ] {
            let mut shown = Vec::new();
            let mut back = Vec::new();
            to_json(format, bytes, &mut shown).unwrap();
            assert_eq!(String::from_utf8_lossy(&shown), json);
            assert_eq!(from_json(format, &shown, &mut back), Ok(true));
            assert_eq!(back, bytes);
        }
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        let out = &mut Vec::new();
        assert!(from_json(Format::Int, b"2147483648", out).is_err());
        assert!(from_json(Format::Long, b"1.5", out).is_err());
        assert!(to_json(Format::Long, b"abc", out).unwrap_err().contains("takes 8 bytes"));
        assert!(to_json(Format::Double, &f64::NAN.to_be_bytes(), out).is_err());
    }
}
