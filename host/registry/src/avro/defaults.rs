//! Converts fields' defaults from the JSON of a schema to the JSON that weir shows.

use std::collections::BTreeMap;

use serde_json::Value;
use weir_engine::json;

use super::decode::write_bytes;
use super::{Kind, Type, TypeId};
use crate::error::deeper;
use crate::value::{self, Json};

/// The defaults as the schema spells them, keyed by record and the field's position in it.
pub(super) type DeclaredDefaults<'a> = BTreeMap<(TypeId, usize), &'a Value>;

/// The most JSON that a schema's defaults may have together. They may build on one another, and so
/// double at each level.
const MAX_BYTES_IN_ALL: usize = 4 << 20;

/// Gives each field its default. A default that does not fit its type counts as none.
pub(super) fn fill_in(types: &mut [Type], written: &DeclaredDefaults<'_>) {
    let mut room = MAX_BYTES_IN_ALL;
    for (&(record, position), value) in written {
        let Kind::Record { fields, .. } = &types[record].kind else { continue };
        let mut converter = Converter { types, written, room, out: Vec::new() };
        let fits = converter.value(fields[position].of, value, 0).is_some();
        let out = converter.out;
        room = room.saturating_sub(out.len());
        if let (true, Kind::Record { fields, .. }) = (fits, &mut types[record].kind) {
            fields[position].default = Some(out);
        }
    }
}

struct Converter<'a> {
    types: &'a [Type],
    written: &'a DeclaredDefaults<'a>,
    room: usize,
    out: Vec<u8>,
}

impl Converter<'_> {
    fn value(&mut self, id: TypeId, value: &Value, depth: usize) -> Option<()> {
        let of = &self.types[id];
        let out = &mut self.out;
        let depth = deeper(depth).ok().filter(|_| out.len() <= self.room)?;
        let number =
            || value.as_f64().or_else(|| Json::String(value.as_str()?.into()).double().ok());
        match &of.kind {
            Kind::Null => json::write(&value.as_null()?, out),
            Kind::Boolean => json::write(&value.as_bool()?, out),
            Kind::Int => json::write(&i32::try_from(value.as_i64()?).ok()?, out),
            Kind::Long => json::write(&value.as_i64()?, out),
            Kind::Float => value::write_float(number()? as f32, out),
            Kind::Double => value::write_float(number()?, out),
            Kind::String => json::write(value.as_str()?, out),
            Kind::Enum { symbols, .. } => json::write(symbols.iter().find(|s| *s == value)?, out),
            Kind::Bytes | Kind::Fixed(_) => {
                let bytes = value.as_str()?.chars().map(|byte| u8::try_from(byte).ok());
                write_bytes(of.logical, &bytes.collect::<Option<Vec<_>>>()?, out).ok()?;
            }
            &Kind::Array(items) => {
                out.push(b'[');
                for item in value.as_array()? {
                    self.value(items, item, depth)?;
                    self.out.push(b',');
                }
                json::close(b']', &mut self.out);
            }
            &Kind::Map(values) => {
                let entries = value.as_object()?.iter();
                self.object(entries.map(|(name, value)| Some((&**name, values, value))), depth)?;
            }
            Kind::Record { fields, .. } => {
                let given = value.as_object()?;
                let written = self.written;
                let members = fields.iter().enumerate().map(|(position, field)| {
                    let value = given.get(&field.name).or(written.get(&(id, position)).copied());
                    Some((&*field.name, field.of, value?))
                });
                self.object(members, depth)?;
            }
            Kind::Union { branches, tagged } => {
                let types = self.types;
                let &branch = branches.iter().find(|&&branch| suits(&types[branch].kind, value))?;
                if *tagged && !value.is_null() {
                    let member = Some((&*types[branch].name, branch, value));
                    return self.object([member].into_iter(), depth);
                }
                self.value(branch, value, depth)?;
            }
        }
        Some(())
    }

    fn object<'v>(
        &mut self,
        members: impl Iterator<Item = Option<(&'v str, TypeId, &'v Value)>>,
        depth: usize,
    ) -> Option<()> {
        self.out.push(b'{');
        for member in members {
            let (name, of, value) = member?;
            json::write_name(name, &mut self.out);
            self.value(of, value, depth)?;
            self.out.push(b',');
        }
        json::close(b'}', &mut self.out);
        Some(())
    }
}

fn suits(kind: &Kind, value: &Value) -> bool {
    match kind {
        Kind::Null => value.is_null(),
        Kind::Boolean => value.is_boolean(),
        Kind::Int | Kind::Long => value.is_i64(),
        Kind::Float | Kind::Double => value.is_number(),
        Kind::Array(_) => value.is_array(),
        kind if kind.is_text() => value.is_string(),
        _ => value.is_object(),
    }
}
