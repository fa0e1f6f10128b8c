//! Writes the one spelling that equal JSON values share.

use jiter::{Jiter, JiterError, Peek};

use super::number;
use super::read::{invalid, unreadable};
use super::write::quote;

/// Appends the same JSON without spaces, with members sorted by name and one way to escape. Equal
/// numbers get one spelling, and none is rounded.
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
            number::write_canonical(parser.slice_to_current(start), out);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_json_sorts_members_and_rounds_nothing() {
        let mut out = Vec::new();
        canonical(br#" {"b": [1, 2.50], "a": 123456789012345678901234567890} "#, &mut out).unwrap();
        assert_eq!(out, br#"{"a":123456789012345678901234567890,"b":[1,2.5]}"#);
        assert!(canonical(&[b'['; 100_000], &mut out).is_err());
    }
}
