//! Appends JSON text to a buffer.

use serde::Serialize;

/// Appends a string, a number or a boolean.
#[inline]
pub fn write<T: Serialize + ?Sized>(scalar: &T, out: &mut Vec<u8>) {
    // Writing a scalar to a vector cannot fail.
    let _ = serde_json::to_writer(out, scalar);
}

/// Appends a string, with its quotes.
pub fn quote(text: &str, out: &mut Vec<u8>) {
    write(text, out);
}

/// Writes `"name":`.
pub fn write_name(name: &str, out: &mut Vec<u8>) {
    write(name, out);
    out.push(b':');
}

/// Ends an object or array in which each item was followed by a comma.
#[inline]
pub fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

/// Appends valid JSON without the white space between its tokens.
pub fn push_compact(out: &mut Vec<u8>, text: &[u8]) {
    if memchr::memchr3(b' ', b'\n', b'\t', text).is_none() && !text.contains(&b'\r') {
        return out.extend_from_slice(text);
    }
    let mut in_string = false;
    let mut escaped = false;
    let mut copied = 0;
    for (index, &byte) in text.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b' ' | b'\n' | b'\t' | b'\r' if !in_string => {
                out.extend_from_slice(&text[copied..index]);
                copied = index + 1;
            }
            _ => {}
        }
    }
    out.extend_from_slice(&text[copied..]);
}
