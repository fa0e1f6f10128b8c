//! Checks JSON's grammar while passing over it.
//!
//! Each function starts at the first byte of its item, and gives the position after the last.

use std::ops::Range;

use crate::limits::MAX_JSON_DEPTH;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Malformed {
    At(usize),
    TooDeep,
}

pub(crate) type Scanned = Result<usize, Malformed>;

/// A member's name with its quotes.
pub(crate) struct Name {
    pub span: Range<usize>,
    pub has_escapes: bool,
}

/// The byte at a position. Past the end it is zero, which JSON allows nowhere.
#[inline(always)]
pub(crate) fn peek(json: &[u8], at: usize) -> u8 {
    json.get(at).copied().unwrap_or(0)
}

#[inline(always)]
pub(crate) fn space(json: &[u8], mut at: usize) -> usize {
    while matches!(peek(json, at), b' ' | b'\n' | b'\t' | b'\r') {
        at += 1;
    }
    at
}

/// Passes a value that lies within `depth` arrays and objects.
#[inline(always)]
pub(crate) fn value(json: &[u8], at: usize, depth: usize) -> Scanned {
    match peek(json, at) {
        b'"' => string(json, at).map(|(end, _)| end),
        b'-' | b'0'..=b'9' => number(json, at),
        _ => word_or_container(json, at, depth),
    }
}

fn word_or_container(json: &[u8], at: usize, depth: usize) -> Scanned {
    match json.get(at..).unwrap_or_default() {
        [b'{', ..] => object(json, at, depth, |_, at| value(json, at, depth + 1)),
        [b'[', ..] => array(json, at, depth, |at| value(json, at, depth + 1)),
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Ok(at + 5),
        _ => Err(Malformed::At(at)),
    }
}

/// Passes an object, leaving it to `member` to pass each value.
#[inline(always)]
pub(crate) fn object(
    json: &[u8],
    at: usize,
    depth: usize,
    mut member: impl FnMut(Name, usize) -> Scanned,
) -> Scanned {
    if depth >= MAX_JSON_DEPTH {
        return Err(Malformed::TooDeep);
    }
    let mut at = space(json, at + 1);
    if peek(json, at) == b'}' {
        return Ok(at + 1);
    }
    loop {
        at = expect(json, at, b'"')?;
        let (end, has_escapes) = string(json, at)?;
        let colon = expect(json, end, b':')?;
        at = member(Name { span: at..end, has_escapes }, space(json, colon + 1))?;
        match expect(json, at, b',') {
            Ok(comma) => at = comma + 1,
            Err(_) => return expect(json, at, b'}').map(|brace| brace + 1),
        }
    }
}

/// Passes an array, leaving it to `element` to pass each value.
#[inline(always)]
pub(crate) fn array(
    json: &[u8],
    at: usize,
    depth: usize,
    mut element: impl FnMut(usize) -> Scanned,
) -> Scanned {
    if depth >= MAX_JSON_DEPTH {
        return Err(Malformed::TooDeep);
    }
    let mut at = space(json, at + 1);
    if peek(json, at) == b']' {
        return Ok(at + 1);
    }
    loop {
        at = element(at)?;
        match expect(json, at, b',') {
            Ok(comma) => at = space(json, comma + 1),
            Err(_) => return expect(json, at, b']').map(|bracket| bracket + 1),
        }
    }
}

/// The position of `byte`, which must come next but for white space.
#[inline(always)]
fn expect(json: &[u8], at: usize, byte: u8) -> Scanned {
    if peek(json, at) == byte {
        return Ok(at);
    }
    let at = space(json, at);
    if peek(json, at) == byte { Ok(at) } else { Err(Malformed::At(at)) }
}

/// Passes a string, and tells whether it has escapes.
#[inline(always)]
fn string(json: &[u8], at: usize) -> Result<(usize, bool), Malformed> {
    let at = plain_run(json, at + 1);
    if peek(json, at) == b'"' { Ok((at + 1, false)) } else { Ok((escaped_rest(json, at)?, true)) }
}

#[cold]
fn escaped_rest(json: &[u8], mut at: usize) -> Scanned {
    loop {
        let length = match json.get(at..).unwrap_or_default() {
            [b'"', ..] => return Ok(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|x| x.is_ascii_hexdigit()) => {
                6
            }
            _ => return Err(Malformed::At(at)),
        };
        at = plain_run(json, at + length);
    }
}

/// The position of the next quote, backslash or control character, or else the end.
#[inline(always)]
pub(crate) fn plain_run(json: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // A borrow can only mark bytes after the first match, so the lowest mark is always right.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    while let Some(chunk) = json.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        // Flipping this bit makes a quote 0x20, and keeps control characters below that.
        let marks = below(word ^ (ONES * 0x02), 0x21) | below(word ^ (ONES * 0x5c), 1);
        if marks != 0 {
            return at + marks.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while !matches!(peek(json, at), b'"' | b'\\' | 0..0x20) {
        at += 1;
    }
    at
}

#[inline(always)]
fn number(json: &[u8], mut at: usize) -> Scanned {
    at += usize::from(peek(json, at) == b'-');
    at = if peek(json, at) == b'0' { at + 1 } else { digits(json, at)? };
    if peek(json, at) == b'.' {
        at = digits(json, at + 1)?;
    }
    if matches!(peek(json, at), b'e' | b'E') {
        at = digits(json, at + 1 + usize::from(matches!(peek(json, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

#[inline(always)]
fn digits(json: &[u8], start: usize) -> Scanned {
    let mut at = start;
    while peek(json, at).is_ascii_digit() {
        at += 1;
    }
    if at == start { Err(Malformed::At(at)) } else { Ok(at) }
}
