//! Writes the bytes that `serde_json` would, or gives up where that would fail or lose a float.

use serde::ser::{self, Serialize, Serializer};

use super::words::plain_length;
use crate::codec::{self, Misfit};

type Result<T = ()> = std::result::Result<T, Misfit>;
type Name = &'static str;

pub struct Writer<'a>(pub &'a mut Vec<u8>);

impl<'a> Writer<'a> {
    #[inline(always)]
    fn text(self, text: &str) -> Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }

    #[inline(never)]
    fn delegate(self, value: &(impl Serialize + ?Sized)) -> Result {
        serde_json::to_writer(self.0, value).map_err(|_| Misfit)
    }

    #[inline(always)]
    fn open(self, open: u8, close: &'static str) -> Result<Members<'a>> {
        self.0.push(open);
        Ok(Members { out: self.0, close, first: true, raw: false })
    }

    /// Starts `{"variant":`.
    fn variant(self, variant: Name) -> Result<Self> {
        self.0.push(b'{');
        Writer(self.0).serialize_str(variant)?;
        self.0.push(b':');
        Ok(self)
    }
}

macro_rules! write_each {
    ($($method:ident($value:ident: $type:ty))* => |$writer:ident, $shown:ident| $body:expr) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Result {
            let ($writer, $shown) = (self, $value);
            $body
        }
    )*};
}

impl<'a> Serializer for Writer<'a> {
    type Ok = ();
    type Error = Misfit;
    type SerializeSeq = Members<'a>;
    type SerializeTuple = Members<'a>;
    type SerializeTupleStruct = Members<'a>;
    type SerializeTupleVariant = Members<'a>;
    type SerializeMap = Members<'a>;
    type SerializeStruct = Members<'a>;
    type SerializeStructVariant = Members<'a>;

    write_each! {
        serialize_i8(n: i8) serialize_i16(n: i16) serialize_i32(n: i32) serialize_i64(n: i64)
        serialize_u8(n: u8) serialize_u16(n: u16) serialize_u32(n: u32) serialize_u64(n: u64)
        => |writer, integer| writer.text(itoa::Buffer::new().format(integer))
    }

    write_each! {
        serialize_i128(n: i128) serialize_u128(n: u128) serialize_bool(b: bool) serialize_char(c: char) serialize_bytes(bytes: &[u8])
        => |writer, value| writer.delegate(&value)
    }

    write_each! {
        serialize_f32(n: f32) serialize_f64(n: f64)
        => |writer, float| if float.is_finite() { writer.delegate(&float) } else { Err(Misfit) }
    }

    /// Inlined, a field's name is checked by the compiler and written as a constant.
    #[inline(always)]
    fn serialize_str(self, text: &str) -> Result {
        if plain_length(text.as_bytes()) < text.len() {
            return self.delegate(text);
        }
        self.0.push(b'"');
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(b'"');
        Ok(())
    }

    fn serialize_unit(self) -> Result {
        self.text("null")
    }

    fn serialize_none(self) -> Result {
        self.serialize_unit()
    }

    fn serialize_unit_struct(self, _: Name) -> Result {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result {
        value.serialize(Writer(self.0).variant(variant)?)?;
        self.text("}")
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Members<'a>> {
        self.open(b'[', "]")
    }

    fn serialize_tuple(self, _: usize) -> Result<Members<'a>> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Members<'a>> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Members<'a>> {
        self.variant(variant)?.open(b'[', "]}")
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Members<'a>> {
        self.open(b'{', "}")
    }

    #[inline(always)]
    fn serialize_struct(self, name: Name, _: usize) -> Result<Members<'a>> {
        if codec::is_raw(name) {
            return Ok(Members { out: self.0, close: "", first: true, raw: true });
        }
        self.serialize_map(None)
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Members<'a>> {
        self.variant(variant)?.open(b'{', "}}")
    }
}

/// The inside of an array or an object.
pub struct Members<'a> {
    out: &'a mut Vec<u8>,
    close: &'static str,
    first: bool,
    /// A `RawValue`, whose one field is text that is JSON already.
    raw: bool,
}

impl Members<'_> {
    #[inline(always)]
    fn next(&mut self) -> Writer<'_> {
        if !std::mem::take(&mut self.first) {
            self.out.push(b',');
        }
        Writer(self.out)
    }

    #[inline(always)]
    fn value(&mut self, value: &(impl Serialize + ?Sized)) -> Result {
        self.out.push(b':');
        value.serialize(Writer(self.out))
    }

    #[inline(always)]
    fn field(&mut self, name: Name, value: &(impl Serialize + ?Sized)) -> Result {
        if self.raw {
            return codec::write::text(value, self.out).map(drop);
        }
        self.next().serialize_str(name)?;
        self.value(value)
    }

    #[inline(always)]
    fn item(&mut self, value: &(impl Serialize + ?Sized)) -> Result {
        value.serialize(self.next())
    }

    fn key(&mut self, key: &(impl Serialize + ?Sized)) -> Result {
        let start = self.next().0.len();
        key.serialize(Writer(self.out))?;
        match self.out.get(start) {
            Some(b'"') => {}
            Some(b'0'..=b'9' | b'-' | b't' | b'f') => {
                self.out.insert(start, b'"');
                self.out.push(b'"');
            }
            _ => return Err(Misfit),
        }
        Ok(())
    }
}

macro_rules! members {
    ($($kind:ident { $($method:ident($($name:ident)?) => $target:ident),* })*) => {$(
        impl ser::$kind for Members<'_> {
            type Ok = ();
            type Error = Misfit;

            $(
                #[inline(always)]
                fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Result {
                    self.$target($($name,)? value)
                }
            )*

            #[inline(always)]
            fn end(self) -> Result {
                Writer(self.out).text(self.close)
            }
        }
    )*};
}

members! {
    SerializeSeq { serialize_element() => item }
    SerializeTuple { serialize_element() => item }
    SerializeTupleStruct { serialize_field() => item }
    SerializeTupleVariant { serialize_field() => item }
    SerializeMap { serialize_key() => key, serialize_value() => value }
    SerializeStruct { serialize_field(name) => field }
    SerializeStructVariant { serialize_field(name) => field }
}
