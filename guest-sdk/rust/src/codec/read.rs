//! Reads the `string` and `bytes` encodings.

use serde::de::value::{BorrowedStrDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, Visitor};
use serde_json::{Error, Result};

use super::Encoding;

/// Checking a whole cell at once is faster than letting the parser check each string.
#[inline]
pub fn text(bytes: &[u8]) -> Result<&str> {
    if is_ascii(bytes) {
        // SAFETY: ASCII is UTF-8.
        return Ok(unsafe { str::from_utf8_unchecked(bytes) });
    }
    str::from_utf8(bytes).map_err(Error::custom)
}

/// The standard library's check takes four bytes at a time in Wasm.
#[inline]
fn is_ascii(bytes: &[u8]) -> bool {
    let Some(last) = bytes.last_chunk::<32>() else { return bytes.is_ascii() };
    let merge = |bits: u64, block: &[u8; 32]| {
        block.as_chunks().0.iter().fold(bits, |bits, word| bits | u64::from_le_bytes(*word))
    };
    bytes.as_chunks().0.iter().fold(merge(0, last), merge) & u64::from_le_bytes([0x80; 8]) == 0
}

/// Gives a type the cell as it is if it asks for text or bytes, and otherwise parses it as JSON.
pub struct Plain<'a> {
    pub bytes: &'a [u8],
    pub encoding: Encoding,
}

macro_rules! parse_as_json {
    ($plain:ident.$method:ident($($argument:expr),*)) => {{
        let mut parser = serde_json::Deserializer::from_str(text($plain.bytes)?);
        let value = parser.$method($($argument),*)?;
        parser.end().map(|()| value)
    }};
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'a>>(self, $($name: $type,)* visitor: V) -> Result<V::Value> {
            parse_as_json!(self.$method($($name,)* visitor))
        }
    )*};
}

macro_rules! forward {
    ($($method:ident($($type:ty),*) => $target:ident,)*) => {$(
        fn $method<V: Visitor<'a>>(self, $(_: $type,)* visitor: V) -> Result<V::Value> {
            self.$target(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for Plain<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.encoding {
            Encoding::Bytes => self.deserialize_bytes(visitor),
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(text(self.bytes)?)
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_bytes(self.bytes)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.encoding {
            Encoding::Bytes => {
                SeqDeserializer::new(self.bytes.iter().copied()).deserialize_any(visitor)
            }
            _ => parse_as_json!(self.deserialize_seq(visitor)),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        if super::is_raw(name) {
            return parse_as_json!(self.deserialize_newtype_struct(name, visitor));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.bytes.starts_with(b"{") {
            return parse_as_json!(self.deserialize_enum(name, variants, visitor));
        }
        visitor.visit_enum(BorrowedStrDeserializer::new(text(self.bytes)?))
    }

    forward! {
        deserialize_char() => deserialize_str,
        deserialize_string() => deserialize_str,
        deserialize_identifier() => deserialize_str,
        deserialize_byte_buf() => deserialize_bytes,
        deserialize_ignored_any() => deserialize_bytes,
        deserialize_tuple(usize) => deserialize_seq,
        deserialize_tuple_struct(&'static str, usize) => deserialize_seq,
    }

    parse_as_json! {
        deserialize_bool() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_unit() deserialize_unit_struct(name: &'static str) deserialize_map()
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_stray_byte_is_refused_in_every_position() {
        for length in 0..100 {
            let sound = vec![0x7f; length];
            assert_eq!(super::text(&sound).unwrap().as_bytes(), sound);
            for at in 0..length {
                let mut bytes = sound.clone();
                bytes[at] = 0x80;
                assert!(super::text(&bytes).is_err(), "{at} of {length}");
            }
        }
    }
}
