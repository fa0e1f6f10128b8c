//! Writes each encoding. All return false, and append nothing, for a null.

use serde::ser::{self, Impossible, Serialize, Serializer};

use super::Misfit;

#[inline]
pub fn json<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> crate::Result<bool> {
    let start = out.len();
    super::json::append(value, out).map_err(|error| format!("cannot write JSON: {error}"))?;
    let null = out[start..] == *b"null";
    if null {
        out.truncate(start);
    }
    Ok(!null)
}

pub fn string<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> crate::Result<bool> {
    let start = out.len();
    match text(value, out) {
        Ok(present) => Ok(present),
        Err(Misfit) => Ok(json(value, out)? && unquote(out, start)?),
    }
}

/// Accepts only text and null.
pub(super) fn text<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result {
    value.serialize(Verbatim { out: Some(out), accepts: Accepts::Text })
}

pub fn bytes<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> crate::Result<bool> {
    value.serialize(Verbatim { out: Some(out), accepts: Accepts::Bytes }).map_err(|Misfit| {
        format!("the `bytes` format takes bytes or text, not `{}`", std::any::type_name::<T>())
            .into()
    })
}

/// Costs nothing for a struct, since it stops at the first thing that is not null.
#[inline]
pub fn is_null<T: Serialize + ?Sized>(value: &T) -> bool {
    matches!(value.serialize(Verbatim { out: None, accepts: Accepts::Text }), Ok(false))
}

/// For the few things besides text that become JSON strings, such as a `char`.
fn unquote(out: &mut Vec<u8>, start: usize) -> crate::Result<bool> {
    if out.get(start) == Some(&b'"') {
        let text: String = serde_json::from_slice(&out[start..])?;
        out.truncate(start);
        out.extend_from_slice(text.as_bytes());
    }
    Ok(true)
}

/// Appends text or bytes as they are. Without `out`, it accepts only null.
struct Verbatim<'a> {
    out: Option<&'a mut Vec<u8>>,
    accepts: Accepts<'a>,
}

enum Accepts<'a> {
    Text,
    Bytes,
    /// Goes here rather than to `out`.
    OneByte(&'a mut Option<u8>),
}

#[inline]
fn as_byte<T: Serialize + ?Sized>(value: &T) -> Option<u8> {
    let mut byte = None;
    value.serialize(Verbatim { out: None, accepts: Accepts::OneByte(&mut byte) }).ok()?;
    byte
}

type Result<T = bool> = std::result::Result<T, Misfit>;

impl Verbatim<'_> {
    #[inline]
    fn append(self, fits: bool, bytes: &[u8]) -> Result {
        self.out.filter(|_| fits).ok_or(Misfit)?.extend_from_slice(bytes);
        Ok(true)
    }
}

macro_rules! refuse {
    ($($method:ident($($type:ty),*) $(-> $compound:ident)?;)*) => {$(
        #[inline]
        fn $method(self, $(_: $type),*) -> Result<$(Self::$compound)?> {
            Err(Misfit)
        }
    )*};
}

type Name = &'static str;

impl Serializer for Verbatim<'_> {
    type Ok = bool;
    type Error = Misfit;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Impossible<bool, Misfit>;
    type SerializeTupleVariant = Impossible<bool, Misfit>;
    type SerializeMap = Impossible<bool, Misfit>;
    type SerializeStruct = Impossible<bool, Misfit>;
    type SerializeStructVariant = Impossible<bool, Misfit>;

    fn serialize_str(self, text: &str) -> Result {
        self.append(true, text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        let fits = matches!(self.accepts, Accepts::Bytes);
        self.append(fits, bytes)
    }

    #[inline]
    fn serialize_u8(self, byte: u8) -> Result {
        let Accepts::OneByte(place) = self.accepts else { return Err(Misfit) };
        *place = Some(byte);
        Ok(true)
    }

    fn serialize_unit(self) -> Result {
        Ok(false)
    }

    fn serialize_none(self) -> Result {
        Ok(false)
    }

    fn serialize_unit_struct(self, _: Name) -> Result {
        Ok(false)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        _: &T,
    ) -> Result {
        Err(Misfit)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        if matches!(self.accepts, Accepts::Bytes) { Ok(self) } else { Err(Misfit) }
    }

    /// Slices come this way. Having no early exit lets the loop become a plain copy.
    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result {
        let out = self.serialize_seq(None)?.out.ok_or(Misfit)?;
        let mut fits = true;
        out.extend(items.into_iter().map(|item| {
            let byte = as_byte(&item);
            fits &= byte.is_some();
            byte.unwrap_or(0)
        }));
        if fits { Ok(true) } else { Err(Misfit) }
    }

    fn serialize_tuple(self, length: usize) -> Result<Self> {
        self.serialize_seq(Some(length))
    }

    refuse! {
        serialize_bool(bool); serialize_char(char); serialize_f32(f32); serialize_f64(f64);
        serialize_i8(i8); serialize_i16(i16); serialize_i32(i32); serialize_i64(i64);
        serialize_u16(u16); serialize_u32(u32); serialize_u64(u64);
        serialize_tuple_struct(Name, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant;
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_struct(Name, usize) -> SerializeStruct;
        serialize_struct_variant(Name, u32, Name, usize) -> SerializeStructVariant;
    }
}

macro_rules! sequence_of_bytes {
    ($($sequence:path),*) => {$(
        impl $sequence for Verbatim<'_> {
            type Ok = bool;
            type Error = Misfit;

            fn serialize_element<T: Serialize + ?Sized>(&mut self, byte: &T) -> Result<()> {
                self.out.as_mut().ok_or(Misfit)?.push(as_byte(byte).ok_or(Misfit)?);
                Ok(())
            }

            fn end(self) -> Result {
                Ok(true)
            }
        }
    )*};
}

sequence_of_bytes!(ser::SerializeSeq, ser::SerializeTuple);
