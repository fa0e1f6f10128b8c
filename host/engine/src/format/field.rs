//! Finds one field of a JSON value.
//!
//! The whole text is always read, so that the outcome cannot depend on the order of its members.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::json::{self, MAX_DEPTH};

/// Returns the text of the value at `path`. A null on the way gives that null.
pub(crate) fn find<'a>(value: &'a [u8], path: &[String]) -> Result<&'a [u8], String> {
    if is_too_deep(value) {
        return Err(json::too_deep());
    }
    let mut found = value.trim_ascii();
    for name in path {
        let child = match found {
            b"null" => break,
            [b'{' | b'[', ..] => child(found, name).map_err(json::invalid)?,
            _ => json::validate(found).map(|()| None)?,
        };
        found = child.ok_or_else(|| missing(found, path))?;
    }
    Ok(found)
}

fn missing(parent: &[u8], path: &[String]) -> String {
    let holds_json = parent.starts_with(b"\"{") || parent.starts_with(b"\"[");
    let cause = ": there is a string which holds JSON, as if it was encoded twice. In an event \
        file, such as a dump from `rpk`, give that text as `value_text`";
    let steps =
        path.iter().map(|name| match name.chars().all(|c| c == '_' || c.is_ascii_alphanumeric()) {
            true if !name.starts_with(|c: char| c.is_ascii_digit()) => format!(".?{name}"),
            _ => {
                name.parse::<usize>().map_or(format!("[?{name:?}]"), |index| format!("[?{index}]"))
            }
        });
    let hint =
        format!("; if it may be absent, use `{{ expr: value{} }}`", String::from_iter(steps));
    format!("the value has no field `{}`{}", path.join("."), if holds_json { cause } else { &hint })
}

fn child<'a>(parent: &'a [u8], name: &str) -> serde_json::Result<Option<&'a [u8]>> {
    let mut parser = serde_json::Deserializer::from_slice(parent);
    let found = parser.deserialize_any(Child(name))?;
    parser.end().map(|()| found.map(|raw| raw.get().as_bytes()))
}

fn is_too_deep(json: &[u8]) -> bool {
    if json.len() <= MAX_DEPTH || memchr::memchr2_iter(b'{', b'[', json).nth(MAX_DEPTH).is_none() {
        return false;
    }
    let mut depth = 0_usize;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next().filter(|_| depth <= MAX_DEPTH) {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > MAX_DEPTH
}

/// Visits an object to find a member by its name, or an array to find an element by its index.
struct Child<'a>(&'a str);

impl<'de> Visitor<'de> for Child<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    /// If several members have one name the last counts, as it does for guests.
    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(is_wanted) = members.next_key_seed(IsNamed(self.0))? {
            found = members.next_value_seed(TextIf(is_wanted))?.or(found);
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let wanted = self.0.parse::<usize>().ok();
        let mut index = 0;
        let mut found = None;
        while let Some(text) = elements.next_element_seed(TextIf(wanted == Some(index)))? {
            index += 1;
            found = text.or(found);
        }
        Ok(found)
    }
}

struct TextIf(bool);

impl<'de> DeserializeSeed<'de> for TextIf {
    type Value = Option<&'de RawValue>;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<Self::Value, D::Error> {
        if self.0 {
            <&RawValue>::deserialize(value).map(Some)
        } else {
            IgnoredAny::deserialize(value).map(|_| None)
        }
    }
}

/// Compares bytes, since a name with half of a surrogate pair is valid JSON but no Rust string.
struct IsNamed<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for IsNamed<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, name: D) -> Result<bool, D::Error> {
        name.deserialize_bytes(self)
    }
}

impl Visitor<'_> for IsNamed<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a member's name")
    }

    fn visit_bytes<E>(self, name: &[u8]) -> Result<bool, E> {
        Ok(name == self.0.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(json: &str, path: &str) -> Result<String, String> {
        let path: Vec<_> = path.split('.').map(String::from).collect();
        find(json.as_bytes(), &path).map(|found| String::from_utf8_lossy(found).into())
    }

    #[test]
    fn a_path_finds_members_and_elements() {
        let json = r#"{"x": {"a": 1}, "\u0061": {"b": [10, {"c": "deep"}], "none": null}}"#;
        assert_eq!(at(json, "a.b.1.c").unwrap(), r#""deep""#);
        assert_eq!(at(json, "a.none.further").unwrap(), "null");
        let missing = |path, optional| {
            format!(
                "the value has no field `{path}`; if it may be absent, use `{{ expr: {optional} }}`"
            )
        };
        assert_eq!(at(json, "a.b.2"), Err(missing("a.b.2", "value.?a.?b[?2]")));
        assert_eq!(at(json, "x.a.b"), Err(missing("x.a.b", "value.?x.?a.?b")));
        assert_eq!(at(r#"{"a": 1, "a": 1e999}"#, "a").unwrap(), "1e999");
        assert!(at("{oops", "a").unwrap_err().contains("not valid JSON"));
    }

    #[test]
    fn the_order_of_members_does_not_matter() {
        let nested = |levels| format!(r#""a":{}{}"#, "[".repeat(levels), "]".repeat(levels));
        for (other, refusal) in [
            (r#""a":"half \ud83d""#, None),
            (r#""\udc00":1"#, None),
            (&format!(r#""a":"\"{}""#, "[".repeat(300)), None),
            (&nested(199), None),
            (&nested(200), Some("deeper than the limit of 200")),
            (r#""a":NaN"#, Some("not valid JSON")),
            (r#""a":[1,"#, Some("not valid JSON")),
        ] {
            for json in [format!(r#"{{"id":7,{other}}}"#), format!(r#"{{{other},"id":7}}"#)] {
                match refusal {
                    None => assert_eq!(at(&json, "id").as_deref(), Ok("7"), "{json}"),
                    Some(cause) => assert!(at(&json, "id").unwrap_err().contains(cause), "{json}"),
                }
            }
        }
    }

    #[test]
    fn text_that_is_cut_short_or_goes_on_has_no_fields() {
        let whole = r#"{"order":{"id":7,"note":"a"},"total":12}"#;
        for json in (0..whole.len()).map(|end| whole[..end].to_owned()).chain([whole.repeat(2)]) {
            assert!(at(&json, "order.id").unwrap_err().contains("not valid JSON"), "{json}");
        }
    }

    #[test]
    fn a_refusal_names_what_cannot_be_seen() {
        assert!(at("\u{feff}{\"id\":1}", "id").unwrap_err().contains("byte order mark"));
        assert!(at(r#""{\"id\":1}""#, "id").unwrap_err().contains("a string which holds JSON"));
    }
}
