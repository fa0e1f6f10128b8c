//! Writes values as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::error::Fault;
use crate::json::string::quote;
use crate::number::Number;
use crate::value::Value;

impl Value<'_> {
    /// Appends the value as JSON. Times are milliseconds, bytes are base64, and `Empty` is null.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Empty | Self::Null => out.extend_from_slice(b"null"),
            Self::Bool(true) => out.extend_from_slice(b"true"),
            Self::Bool(false) => out.extend_from_slice(b"false"),
            Self::Number(number) => number.write(out),
            Self::String(text) => quote(text, out),
            Self::Bytes(bytes) => quote(&BASE64_STANDARD.encode(bytes), out),
            Self::Timestamp(millis) | Self::Duration(millis) => Number::from(*millis).write(out),
            Self::Json(json) => out.extend_from_slice(json.as_str().as_bytes()),
            Self::List(list) => {
                out.push(b'[');
                for (index, value) in list.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    value.write_json(out);
                }
                out.push(b']');
            }
            Self::Map(members) => {
                out.push(b'{');
                for (index, (name, value)) in members.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    quote(name, out);
                    out.push(b':');
                    value.write_json(out);
                }
                out.push(b'}');
            }
        }
    }

    /// Bytes that are the same for two values just if the values are equal.
    pub(crate) fn identity(&self) -> Result<Vec<u8>, Fault> {
        let mut identity = Vec::new();
        self.write_identity(&mut identity)?;
        Ok(identity)
    }

    fn write_identity(&self, out: &mut Vec<u8>) -> Result<(), Fault> {
        match self {
            Self::Json(json) => return json.parse()?.write_identity(out),
            Self::List(list) => {
                out.push(b'[');
                list.iter().try_for_each(|value| value.write_identity(out))?;
            }
            Self::Map(members) => {
                let mut sorted: Vec<_> = members.iter().collect();
                sorted.sort_unstable_by_key(|(name, _)| name);
                out.push(b'{');
                for (name, value) in sorted {
                    quote(name, out);
                    value.write_identity(out)?;
                }
            }
            Self::Bytes(_) | Self::Duration(_) | Self::Empty => {
                out.push(b'*');
                self.write_json(out);
            }
            _ => self.write_json(out),
        }
        out.push(b';');
        Ok(())
    }
}
