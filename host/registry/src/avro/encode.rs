//! Encodes JSON as Avro's bytes.

use std::collections::HashMap;

use num_bigint::Sign;

use weir_engine::format::decimal::MAX_DIGITS;

use super::{Field, Kind, Logical, Schema, Type, TypeId};
use crate::binary::write_signed;
use crate::decimal;
use crate::error::{DataResult, Within, bad_data, deeper};
use crate::value::{Json, Member, UnknownFields};

const DAY_NS: i64 = 86_400_000_000_000;

impl Schema {
    pub fn encode(
        &self,
        json: &Json<'_>,
        unknown_fields: UnknownFields,
        out: &mut Vec<u8>,
    ) -> DataResult {
        if self.is_bare_bytes() {
            return bytes(self.types[self.root].logical, json, 0).map(|bytes| out.extend(bytes));
        }
        Encoder { types: &self.types, unknown_fields, out }.value(self.root, json, 0)
    }

    /// Encodes a value as that branch of the schema's union, unless the value names a branch
    /// itself: `{"BRANCH": value}`.
    pub fn encode_branch(
        &self,
        branch: usize,
        json: &Json<'_>,
        unknown_fields: UnknownFields,
        out: &mut Vec<u8>,
    ) -> DataResult {
        let types = &self.types;
        let tops = self.tops();
        let is_branch = |name: &str| tops.iter().any(|&(_, id)| types[id].name == name);
        if matches!(json.object(), Ok([(name, _)]) if is_branch(name)) {
            return self.encode(json, unknown_fields, out);
        }
        write_signed(branch as i64, out);
        Encoder { types, unknown_fields, out }.value(tops[branch].1, json, 0)
    }
}

struct Encoder<'a> {
    types: &'a [Type],
    unknown_fields: UnknownFields,
    out: &'a mut Vec<u8>,
}

impl Encoder<'_> {
    fn value(&mut self, id: TypeId, json: &Json<'_>, depth: usize) -> DataResult {
        let types = self.types;
        let out = &mut *self.out;
        let of = &types[id];
        match &of.kind {
            Kind::Null if matches!(json, Json::Null) => {}
            Kind::Null => return json.expected("null"),
            Kind::Boolean => out.push(json.boolean()?.into()),
            Kind::Int => write_signed(integer::<i32>(of, json)?.into(), out),
            Kind::Long => write_signed(integer(of, json)?, out),
            Kind::Float => out.extend(json.float()?.to_le_bytes()),
            Kind::Double => out.extend(json.double()?.to_le_bytes()),
            Kind::String => write_sized(json.string()?.as_bytes(), out),
            Kind::Bytes => write_sized(&bytes(of.logical, json, 0)?, out),
            &Kind::Fixed(size) => match bytes(of.logical, json, size)? {
                bytes if bytes.len() == size => out.extend(bytes),
                bytes => {
                    return bad_data(format!("it needs {} bytes, and not {size}", bytes.len()));
                }
            },
            Kind::Enum { symbols, .. } => {
                let given = json.string().ok();
                match symbols.iter().position(|symbol| Some(&**symbol) == given) {
                    Some(index) => write_signed(index as i64, out),
                    None => return json.expected(&format!("a symbol of `{}`", of.name)),
                }
            }
            &Kind::Array(items) => {
                let depth = deeper(depth)?;
                self.block(json.array()?, |this, index, item| {
                    this.value(items, item, depth).within(index)
                })?;
            }
            &Kind::Map(values) => {
                let depth = deeper(depth)?;
                self.block(json.object()?, |this, _, (name, value)| {
                    write_sized(name.as_bytes(), this.out);
                    this.value(values, value, depth).within(name)
                })?;
            }
            Kind::Record { fields, positions } => {
                self.record(fields, positions, json.object()?, deeper(depth)?)?;
            }
            Kind::Union { branches, tagged } => self.union(branches, *tagged, json, depth)?,
        }
        Ok(())
    }

    fn block<T>(
        &mut self,
        items: &[T],
        write: impl Fn(&mut Self, usize, &T) -> DataResult,
    ) -> DataResult {
        if !items.is_empty() {
            write_signed(items.len() as i64, self.out);
        }
        for (index, item) in items.iter().enumerate() {
            write(self, index, item)?;
        }
        self.out.push(0);
        Ok(())
    }

    fn record(
        &mut self,
        fields: &[Field],
        positions: &HashMap<String, usize>,
        members: &[Member<'_>],
        depth: usize,
    ) -> DataResult {
        let mut values = vec![None; fields.len()];
        for (index, (name, value)) in members.iter().enumerate() {
            let is_in_order = fields.get(index).is_some_and(|field| field.name == *name);
            match is_in_order.then_some(index).or_else(|| positions.get(&**name).copied()) {
                Some(position) => values[position] = Some(value),
                None if self.unknown_fields == UnknownFields::Dropped => {}
                None => return bad_data("the schema has no such field").within(name),
            }
        }
        for (field, value) in fields.iter().zip(values) {
            match (value, &field.default) {
                (Some(value), _) => self.value(field.of, value, depth),
                (None, Some(default)) => {
                    Json::parse(default).and_then(|default| self.value(field.of, &default, depth))
                }
                (None, None) if self.is_nullable(field) => self.value(field.of, &Json::Null, depth),
                (None, None) => bad_data("it is missing, and has no default"),
            }
            .within(&field.name)?;
        }
        Ok(())
    }

    fn is_nullable(&self, field: &Field) -> bool {
        matches!(&self.types[field.of].kind, Kind::Union { branches, .. }
            if branches.iter().any(|&branch| matches!(self.types[branch].kind, Kind::Null)))
    }

    fn union(
        &mut self,
        branches: &[TypeId],
        tagged: bool,
        json: &Json<'_>,
        depth: usize,
    ) -> DataResult {
        let types = self.types;
        let ranked = |rank| {
            let all = branches.iter().enumerate();
            all.filter(move |&(_, &branch)| rank_of(&types[branch], json) == Some(rank))
        };
        if let Json::Object(members) = json
            && let [(name, inner)] = &members[..]
            && let Some(index) = branches.iter().position(|&branch| types[branch].name == *name)
            && (tagged || ranked(0).next().is_none())
        {
            write_signed(index as i64, self.out);
            return self.value(branches[index], inner, depth).within(name);
        }
        let start = self.out.len();
        let mut first_error = None;
        for (index, &branch) in (0..=LAST_RANK).flat_map(ranked) {
            write_signed(index as i64, self.out);
            match self.value(branch, json, depth) {
                // Trying another branch for a nested value could take exponential time.
                Err(error) if !matches!(json, Json::Array(_) | Json::Object(_)) => {
                    first_error.get_or_insert(error);
                    self.out.truncate(start);
                }
                outcome => return outcome,
            }
        }
        let names: Vec<_> = branches.iter().map(|&branch| &*types[branch].name).collect();
        first_error.map_or_else(|| json.expected(&format!("`{}`", names.join("` or `"))), Err)
    }
}

const LAST_RANK: u8 = 3;

/// Ranks how well a union's branch suits a value, without looking into nested values. Zero is best.
fn rank_of(branch: &Type, json: &Json<'_>) -> Option<u8> {
    let is_decimal = matches!(branch.logical, Logical::Decimal { .. });
    match (&branch.kind, json) {
        (Kind::Null, Json::Null)
        | (Kind::Boolean, Json::Boolean(_))
        | (Kind::Array(_), Json::Array(_))
        | (Kind::String | Kind::Enum { .. }, Json::String(_)) => Some(0),
        (Kind::Int | Kind::Long, Json::Number(digits)) => {
            Some(if digits.contains(['.', 'e', 'E']) { LAST_RANK } else { 0 })
        }
        (Kind::Double, Json::Number(_)) | (Kind::Bytes | Kind::Fixed(_), Json::String(_)) => {
            Some(1)
        }
        (Kind::Float, Json::Number(_)) => Some(2),
        (Kind::Int | Kind::Long | Kind::Float | Kind::Double, Json::String(_)) => Some(LAST_RANK),
        (_, Json::Number(_)) if is_decimal => Some(LAST_RANK),
        (Kind::Record { fields, positions }, Json::Object(members)) => {
            let is_given = |field: &Field| members.iter().any(|(name, _)| field.name == *name);
            if !members.iter().all(|(name, _)| positions.contains_key(&**name)) {
                return Some(LAST_RANK);
            }
            let is_whole = members.len() == fields.len()
                || fields.iter().all(|field| field.default.is_some() || is_given(field));
            Some(if is_whole { 0 } else { 1 })
        }
        (Kind::Map(_), Json::Object(_)) => Some(0),
        _ => None,
    }
}

/// Reads an integer. A date or a timestamp may also be text.
fn integer<T: TryFrom<i128>>(of: &Type, json: &Json<'_>) -> DataResult<T> {
    let (unit_ns, ending, expected) = match (of.logical, json) {
        (Logical::Date, Json::String(_)) => (DAY_NS, "T00:00:00Z", "a date such as 2024-01-31"),
        (Logical::Timestamp { unit_ns, local: true }, Json::String(_)) => {
            (unit_ns, "Z", "a time such as 2024-01-31T12:00:00")
        }
        (Logical::Timestamp { unit_ns, local: false }, Json::String(_)) => {
            (unit_ns, "", "a time such as 2024-01-31T12:00:00Z")
        }
        _ => return json.integer(&of.name),
    };
    json.integer(&of.name).or_else(|_| {
        let time = format!("{}{ending}", json.string()?).parse::<jiff::Timestamp>().ok();
        time.and_then(|time| time.as_nanosecond().div_euclid(unit_ns.into()).try_into().ok())
            .map_or_else(|| json.expected(&format!("a number, or {expected}")), Ok)
    })
}

/// Reads the content of a `bytes` or a `fixed`. A decimal is widened to `size` bytes.
fn bytes(logical: Logical, json: &Json<'_>, size: usize) -> DataResult<Vec<u8>> {
    match logical {
        Logical::Decimal { precision, scale } => {
            let Some(digits) = json.digits() else { return json.expected("a decimal number") };
            let number = decimal::scaled(digits, scale, precision)?;
            let bytes = number.to_signed_bytes_be();
            let filler = if number.sign() == Sign::Minus { 0xff } else { 0 };
            let missing = size.min(MAX_DIGITS).saturating_sub(bytes.len());
            Ok([vec![filler; missing], bytes].concat())
        }
        Logical::Uuid => match uuid::Uuid::try_parse(json.string()?) {
            Ok(uuid) => Ok(uuid.into_bytes().into()),
            Err(_) => json.expected("a UUID"),
        },
        _ => json.base64(),
    }
}

fn write_sized(bytes: &[u8], out: &mut Vec<u8>) {
    write_signed(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}
