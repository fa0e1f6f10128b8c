//! Converts between text and JSON strings.

use std::borrow::Cow;

use super::scan::plain_run;

/// The text of a well-formed JSON string, unless it holds half of a surrogate pair.
#[inline]
pub(crate) fn unquote(quoted: &str) -> Option<Cow<'_, str>> {
    let inner = quoted.get(1..quoted.len().checked_sub(1)?)?;
    if plain_run(quoted.as_bytes(), 1) > inner.len() {
        return Some(Cow::Borrowed(inner));
    }
    unescape(inner).map(Cow::Owned)
}

fn unescape(mut rest: &str) -> Option<String> {
    let mut text = String::with_capacity(rest.len());
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.push_str(plain);
        rest = escape.get(1..)?;
        text.push(match escape.as_bytes()[0] {
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => code_point(&mut rest)?,
            other => other.into(),
        });
    }
    Some(text + rest)
}

fn code_point(rest: &mut &str) -> Option<char> {
    let first = code_unit(rest)?;
    char::from_u32(first.into()).or_else(|| {
        *rest = rest.strip_prefix("\\u")?;
        char::decode_utf16([first, code_unit(rest)?]).next()?.ok()
    })
}

fn code_unit(rest: &mut &str) -> Option<u16> {
    let (digits, after) = rest.split_at_checked(4)?;
    *rest = after;
    u16::from_str_radix(digits, 16).ok()
}

/// Appends a text as a JSON string.
pub(crate) fn quote(text: &str, out: &mut Vec<u8>) {
    let mut rest = text.as_bytes();
    out.push(b'"');
    loop {
        let (plain, after) = rest.split_at(plain_run(rest, 0));
        out.extend_from_slice(plain);
        let Some((&special, after)) = after.split_first() else { break };
        match special {
            b'"' | b'\\' => out.extend([b'\\', special]),
            0x08 => out.extend(b"\\b"),
            0x0c => out.extend(b"\\f"),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            _ => out.extend(format!("\\u{special:04x}").bytes()),
        }
        rest = after;
    }
    out.push(b'"');
}
