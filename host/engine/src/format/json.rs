//! Looking into JSON text without building a tree.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

fn invalid(error: impl std::fmt::Display) -> String {
    format!("the value is not valid JSON: {error}")
}

fn unreadable(error: JiterError) -> String {
    if error.error_type == JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) {
        return "the JSON is nested deeper than the limit of 200".into();
    }
    invalid(error)
}

pub(crate) fn validate(json: &[u8]) -> Result<(), String> {
    let text = std::str::from_utf8(json).map_err(invalid)?;
    serde_json::from_str::<serde::de::IgnoredAny>(text).map(drop).map_err(invalid)
}

/// The text of the value at `path`. A null on the way gives that null.
pub(crate) fn field<'a>(json: &'a [u8], path: &[String]) -> Result<&'a [u8], String> {
    find(json, path)
        .map_err(unreadable)?
        .ok_or_else(|| format!("the value has no field `{}`", path.join(".")))
}

fn find<'a>(json: &'a [u8], path: &[String]) -> Result<Option<&'a [u8]>, JiterError> {
    let mut parser = Jiter::new(json);
    let mut next = parser.peek()?;
    for name in path {
        let found = match next {
            Peek::Null => break,
            Peek::Object => member(&mut parser, name)?,
            Peek::Array => element(&mut parser, name)?,
            other => parser.known_skip(other).map(|()| None)?,
        };
        let Some(found) = found else { return Ok(None) };
        next = found;
    }
    let start = parser.current_index();
    parser.known_skip(next)?;
    Ok(Some(parser.slice_to_current(start)))
}

fn member(parser: &mut Jiter<'_>, name: &str) -> Result<Option<Peek>, JiterError> {
    let mut matches = parser.known_object()?.map(|key| key == name);
    while matches == Some(false) {
        parser.next_skip()?;
        matches = parser.next_key()?.map(|key| key == name);
    }
    matches.map(|_| parser.peek()).transpose()
}

fn element(parser: &mut Jiter<'_>, index: &str) -> Result<Option<Peek>, JiterError> {
    let Ok(index) = index.parse::<usize>() else { return Ok(None) };
    let mut next = parser.known_array()?;
    for _ in 0..index {
        let Some(skipped) = next else { break };
        parser.known_skip(skipped)?;
        next = parser.array_step()?;
    }
    Ok(next)
}

pub(crate) fn unquote(json: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    let mut parser = Jiter::new(json);
    out.extend_from_slice(parser.next_str().map_err(invalid)?.as_bytes());
    parser.finish().map_err(invalid)
}

pub(crate) fn quote(text: &str, out: &mut Vec<u8>) {
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// The same JSON without spaces, with members sorted by name and one way to escape.
/// Numbers keep their digits, so that large ones are not rounded.
pub(crate) fn canonical(json: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    // Skipping enforces the parser's depth limit, which then bounds the recursion below.
    let mut parser = Jiter::new(json);
    parser.next_skip().and_then(|()| parser.finish()).map_err(unreadable)?;
    write_canonical(&mut Jiter::new(json), out).map_err(invalid)
}

fn write_canonical(parser: &mut Jiter<'_>, out: &mut Vec<u8>) -> Result<(), JiterError> {
    match parser.peek()? {
        Peek::String => quote(parser.known_str()?, out),
        Peek::Array => {
            out.push(b'[');
            let mut next = parser.known_array()?;
            while next.is_some() {
                write_canonical(parser, out)?;
                next = parser.array_step()?;
                out.extend(next.map(|_| b','));
            }
            out.push(b']');
        }
        Peek::Object => {
            let mut members = std::collections::BTreeMap::new();
            let mut next = parser.known_object()?.map(str::to_owned);
            while let Some(name) = next {
                let mut value = Vec::new();
                write_canonical(parser, &mut value)?;
                members.insert(name, value);
                next = parser.next_key()?.map(str::to_owned);
            }
            out.push(b'{');
            for (position, (name, value)) in members.iter().enumerate() {
                out.extend((position > 0).then_some(b','));
                quote(name, out);
                out.push(b':');
                out.extend_from_slice(value);
            }
            out.push(b'}');
        }
        scalar => {
            let start = parser.current_index();
            parser.known_skip(scalar)?;
            out.extend_from_slice(parser.slice_to_current(start));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(json: &str, path: &str) -> Result<String, String> {
        let path: Vec<_> = path.split('.').map(String::from).collect();
        field(json.as_bytes(), &path).map(|found| String::from_utf8_lossy(found).into())
    }

    #[test]
    fn a_path_finds_members_and_elements() {
        let json = r#"{"x": {"a": 1}, "\u0061": {"b": [10, {"c": "deep"}], "none": null}}"#;
        assert_eq!(at(json, "a.b.1.c").unwrap(), r#""deep""#);
        assert_eq!(at(json, "a.none.further").unwrap(), "null");
        assert_eq!(at(json, "a.b.2").unwrap_err(), "the value has no field `a.b.2`");
        assert_eq!(at(json, "x.a.b").unwrap_err(), "the value has no field `x.a.b`");
        assert!(at("{oops", "a").unwrap_err().contains("not valid JSON"));
    }

    #[test]
    fn canonical_json_sorts_members_and_keeps_digits() {
        let mut out = Vec::new();
        canonical(br#" {"b": [1, 2.50], "a": 123456789012345678901234567890} "#, &mut out).unwrap();
        assert_eq!(out, br#"{"a":123456789012345678901234567890,"b":[1,2.50]}"#);
        assert!(canonical(&[b'['; 100_000], &mut out).is_err());
    }
}
