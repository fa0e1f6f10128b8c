//! From Python's objects to JSON, byte for byte as the SDK has `json` write it. `None` leaves the
//! value to that.

use crate::MAX_DEPTH;
use crate::object::{Kind, Object};
use crate::text::plain_length;

pub fn value(value: &Object, default: Option<&Object>) -> Option<Object> {
    let mut writer = Writer { json: Vec::with_capacity(1024), default };
    writer.value(value, 0)?;
    Object::from_bytes(&writer.json)
}

struct Writer<'a> {
    json: Vec<u8>,
    default: Option<&'a Object>,
}

impl Writer<'_> {
    fn value(&mut self, value: &Object, depth: u32) -> Option<()> {
        (depth < MAX_DEPTH).then_some(())?;
        match value.kind() {
            Kind::None => self.json.extend(b"null"),
            Kind::True => self.json.extend(b"true"),
            Kind::False => self.json.extend(b"false"),
            Kind::Str => self.string(value.utf8()?),
            Kind::Int | Kind::Float => self.number(value)?,
            Kind::Dict => self.each(b"{}", value.members(), |writer, (name, member)| {
                (name.kind() == Kind::Str).then_some(())?;
                writer.string(name.utf8()?);
                writer.json.push(b':');
                writer.value(&member, depth + 1)
            })?,
            Kind::Sequence => {
                self.each(b"[]", value.items()?, |writer, item| writer.value(&item?, depth + 1))?;
            }
            Kind::Derived => return None,
            Kind::Other => self.value(&self.default?.call(value)?, depth + 1)?,
        }
        Some(())
    }

    fn each<T>(
        &mut self,
        &[open, close]: &[u8; 2],
        parts: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Option<()>,
    ) -> Option<()> {
        self.json.push(open);
        for (index, part) in parts.enumerate() {
            if index > 0 {
                self.json.push(b',');
            }
            write(self, part)?;
        }
        self.json.push(close);
        Some(())
    }

    fn number(&mut self, number: &Object) -> Option<()> {
        let Some(whole) = number.as_i64() else {
            let repr = number.repr()?;
            // JSON has no `nan` or `inf`.
            self.json
                .extend(repr.utf8().filter(|text| text.last().is_some_and(u8::is_ascii_digit))?);
            return Some(());
        };
        if whole < 0 {
            self.json.push(b'-');
        }
        let (start, mut rest) = (self.json.len(), whole.unsigned_abs());
        loop {
            self.json.push(b'0' + (rest % 10) as u8);
            rest /= 10;
            if rest == 0 {
                self.json[start..].reverse();
                return Some(());
            }
        }
    }

    fn string(&mut self, text: &[u8]) {
        self.json.push(b'"');
        let mut rest = text;
        loop {
            let plain;
            (plain, rest) = rest.split_at(plain_length(rest));
            self.json.extend(plain);
            match rest.split_off_first() {
                None => return self.json.push(b'"'),
                Some(&same @ (b'"' | b'\\')) => self.json.extend([b'\\', same]),
                Some(0x08) => self.json.extend(br"\b"),
                Some(0x0c) => self.json.extend(br"\f"),
                Some(b'\n') => self.json.extend(br"\n"),
                Some(b'\r') => self.json.extend(br"\r"),
                Some(b'\t') => self.json.extend(br"\t"),
                Some(&control) => {
                    let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
                    self.json.extend(br"\u00");
                    self.json.extend([digit(control >> 4), digit(control & 15)]);
                }
            }
        }
    }
}
