//! From JSON to Python's objects. `None` leaves the text to Python, and does not say that it is wrong.

use std::borrow::Cow;

use crate::object::Object;
use crate::text::plain_length;
use crate::{MAX_DEPTH, names};

pub fn value(json: &[u8]) -> Option<Object> {
    Reader::whole(json, |reader| reader.value(0))
}

/// Makes only the members whose names `wanted` contains, but checks the others too.
pub fn object(json: &[u8], wanted: Option<&Object>) -> Option<Object> {
    Reader::whole(json, |reader| reader.object(wanted, 0))
}

struct Reader<'a> {
    rest: &'a [u8],
}

enum Number<'a> {
    Whole { is_negative: bool, size: u64 },
    Fraction(&'a [u8]),
}

impl<'a> Reader<'a> {
    fn whole(json: &'a [u8], read: impl FnOnce(&mut Self) -> Option<Object>) -> Option<Object> {
        let mut reader = Self { rest: json };
        read(&mut reader).filter(|_| reader.peek().is_none())
    }

    /// Passes over white space first.
    fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\n' | b'\r', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    /// Takes a punctuation mark, if it comes next.
    fn mark(&mut self, mark: u8) -> bool {
        self.peek();
        self.byte(mark)
    }

    fn byte(&mut self, byte: u8) -> bool {
        let is_next = self.rest.first() == Some(&byte);
        self.rest = &self.rest[is_next.into()..];
        is_next
    }

    fn word(&mut self, word: &[u8]) -> Option<()> {
        self.rest = self.rest.strip_prefix(word)?;
        Some(())
    }

    fn value(&mut self, depth: u32) -> Option<Object> {
        match self.peek()? {
            b'"' => Object::from_utf8(&self.string()?),
            b'{' => self.object(None, depth),
            b'[' => {
                let list = Object::new_list()?;
                self.each(b"[]", depth, |reader| list.append(&reader.value(depth + 1)?))?;
                Some(list)
            }
            b't' => self.word(b"true").map(|()| Object::from_bool(true)),
            b'f' => self.word(b"false").map(|()| Object::from_bool(false)),
            b'n' => self.word(b"null").map(|()| Object::none()),
            _ => match self.number()? {
                Number::Whole { is_negative: false, size } => Object::from_u64(size),
                Number::Whole { size, .. } => Object::from_i64(0_i64.checked_sub_unsigned(size)?),
                Number::Fraction(text) => {
                    Object::from_f64(str::from_utf8(text).ok()?.parse().ok()?)
                }
            },
        }
    }

    fn object(&mut self, wanted: Option<&Object>, depth: u32) -> Option<Object> {
        let dict = Object::new_dict()?;
        self.each(b"{}", depth, |reader| {
            let name = names::object(&reader.name()?)?;
            if wanted.map_or(Some(true), |wanted| wanted.contains(&name))? {
                dict.insert(&name, &reader.value(depth + 1)?)
            } else {
                reader.skip(depth + 1)
            }
        })?;
        Some(dict)
    }

    fn skip(&mut self, depth: u32) -> Option<()> {
        let is_utf8 = |text: Cow<'_, [u8]>| str::from_utf8(&text).ok().map(drop);
        match self.peek()? {
            b'"' => is_utf8(self.string()?),
            b'{' => self.each(b"{}", depth, |it| is_utf8(it.name()?).and(it.skip(depth + 1))),
            b'[' => self.each(b"[]", depth, |it| it.skip(depth + 1)),
            b't' | b'f' | b'n' => self.value(depth).map(drop),
            _ => self.number().map(drop),
        }
    }

    /// Calls `read` for each part of an array or an object.
    fn each(
        &mut self,
        &[open, close]: &[u8; 2],
        depth: u32,
        mut read: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        (depth < MAX_DEPTH && self.mark(open)).then_some(())?;
        if self.mark(close) {
            return Some(());
        }
        loop {
            read(self)?;
            if !self.mark(b',') {
                return self.mark(close).then_some(());
            }
        }
    }

    fn name(&mut self) -> Option<Cow<'a, [u8]>> {
        self.string().filter(|_| self.mark(b':'))
    }

    /// Its bytes are not yet known to be UTF-8.
    fn string(&mut self) -> Option<Cow<'a, [u8]>> {
        self.mark(b'"').then_some(())?;
        let mut text = Cow::Borrowed(self.plain_text());
        while self.byte(b'\\') {
            let letter = self.escaped()?;
            text.to_mut().extend(letter.encode_utf8(&mut [0; 4]).as_bytes());
            text.to_mut().extend(self.plain_text());
        }
        self.byte(b'"').then_some(text)
    }

    fn plain_text(&mut self) -> &'a [u8] {
        let text;
        (text, self.rest) = self.rest.split_at(plain_length(self.rest));
        text
    }

    fn escaped(&mut self) -> Option<char> {
        Some(match self.rest.split_off_first()? {
            &same @ (b'"' | b'\\' | b'/') => same.into(),
            b'b' => '\x08',
            b'f' => '\x0c',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => {
                let first = self.code_unit()?;
                if let Some(letter) = char::from_u32(first.into()) {
                    return Some(letter);
                }
                self.word(br"\u")?;
                char::decode_utf16([first, self.code_unit()?]).next()?.ok()?
            }
            _ => return None,
        })
    }

    fn code_unit(&mut self) -> Option<u16> {
        let mut digits = self.rest.split_off(..4)?.iter().map(|&it| char::from(it).to_digit(16));
        digits.try_fold(0, |unit, digit| Some(unit << 4 | digit? as u16))
    }

    fn number(&mut self) -> Option<Number<'a>> {
        let start = self.rest;
        let is_negative = self.byte(b'-');
        let whole = self.digits().filter(|digits| !matches!(digits, [b'0', _, ..]))?;
        if !matches!(self.rest, [b'.' | b'e' | b'E', ..]) {
            return Some(Number::Whole { is_negative, size: size_of_digits(whole)? });
        }
        if self.byte(b'.') {
            self.digits()?;
        }
        if self.byte(b'e') || self.byte(b'E') {
            let _has_sign = self.byte(b'+') || self.byte(b'-');
            self.digits()?;
        }
        Some(Number::Fraction(&start[..start.len() - self.rest.len()]))
    }

    /// At least one.
    fn digits(&mut self) -> Option<&'a [u8]> {
        let count = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.rest.split_off(..count).filter(|digits| !digits.is_empty())
    }
}

fn size_of_digits(digits: &[u8]) -> Option<u64> {
    // So many cannot overflow, and WebAssembly checks a product slowly.
    let (safe, rest) = digits.split_at(digits.len().min(19));
    let size = safe.iter().fold(0, |size, digit| size * 10 + u64::from(digit - b'0'));
    rest.iter()
        .try_fold(size, |size, digit| size.checked_mul(10)?.checked_add((digit - b'0').into()))
}
