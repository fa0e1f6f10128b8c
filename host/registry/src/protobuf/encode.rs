//! Encodes JSON as Protobuf's bytes, as Google's libraries write them: fields in the order of their
//! numbers, and defaults left out. So equal keys get equal bytes, and the same partition.

use prost_reflect::prost::Message;
use prost_reflect::prost_types::{Duration, Timestamp};
use prost_reflect::{EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor, Syntax};

use super::WellKnown;
use super::decode::{DURATION_SECONDS, TIMESTAMP_SECONDS};
use crate::binary::{write_signed, write_unsigned};
use crate::error::{DataResult, Within, bad_data};
use crate::value::{Json, Member, UnknownFields};

// Wire types.
const SIZED: u64 = 2;
const GROUP_START: u64 = 3;
const GROUP_END: u64 = 4;

pub fn encode(
    message: &MessageDescriptor,
    json: &Json<'_>,
    unknown_fields: UnknownFields,
    out: &mut Vec<u8>,
) -> DataResult {
    Encoder { unknown_fields, out }.message(message, json)
}

/// Writes one message. It recurses only into the JSON, whose depth is bounded.
struct Encoder<'a> {
    unknown_fields: UnknownFields,
    out: &'a mut Vec<u8>,
}

impl Encoder<'_> {
    fn message(&mut self, message: &MessageDescriptor, json: &Json<'_>) -> DataResult {
        let number = match (WellKnown::of(message), json) {
            (None, _) => return self.fields(message, json.object()?),
            (Some(WellKnown::Timestamp), _) => {
                return timestamp(json).map(|time| self.out.extend(time.encode_to_vec()));
            }
            (Some(WellKnown::Duration), _) => {
                return duration(json).map(|length| self.out.extend(length.encode_to_vec()));
            }
            (Some(WellKnown::Bare), _) => 1,
            (Some(WellKnown::Value), Json::Null) => {
                self.out.extend([1 << 3, 0]);
                return Ok(());
            }
            (Some(WellKnown::Value), Json::Number(_)) => 2,
            (Some(WellKnown::Value), Json::String(_)) => 3,
            (Some(WellKnown::Value), Json::Boolean(_)) => 4,
            (Some(WellKnown::Value), Json::Object(_)) => 5,
            (Some(WellKnown::Value), Json::Array(_)) => 6,
        };
        message.get_field(number).map_or(Ok(()), |field| self.field(&field, json))
    }

    fn fields(&mut self, message: &MessageDescriptor, members: &[Member<'_>]) -> DataResult {
        let mut given = Vec::with_capacity(members.len());
        for (name, value) in members {
            match message.get_field_by_name(name).or_else(|| message.get_field_by_json_name(name)) {
                Some(_) if matches!(value, Json::Null) => {}
                Some(field) => given.push((field, value)),
                None if self.unknown_fields == UnknownFields::Dropped => {}
                None => return bad_data("the schema has no such field").within(name),
            }
        }
        given.sort_by_key(|(field, _)| field.number());
        for (index, (field, value)) in given.iter().enumerate() {
            let earlier = || given[..index].iter().map(|(other, _)| other);
            let rival = match field.containing_oneof() {
                None => earlier().next_back().filter(|other| other.number() == field.number()),
                oneof => earlier().find(|other| other.containing_oneof() == oneof),
            };
            match rival {
                Some(rival) => bad_data(format!("`{}` is set already", rival.name())),
                None => self.field(field, value),
            }
            .within(field.name())?;
        }
        if message.parent_file().syntax() == Syntax::Proto2 {
            let is_given = |field: &FieldDescriptor| given.iter().any(|(other, _)| other == field);
            if let Some(field) = message.fields().find(|f| f.is_required() && !is_given(f)) {
                return bad_data("it is required, but missing").within(field.name());
            }
        }
        Ok(())
    }

    fn field(&mut self, field: &FieldDescriptor, json: &Json<'_>) -> DataResult {
        let kind = field.kind();
        if let (true, Kind::Message(entry)) = (field.is_map(), &kind) {
            return json.object()?.iter().try_for_each(|(name, value)| {
                self.sized(field, |this| this.entry(entry, name, value)).within(name)
            });
        }
        if !field.is_list() {
            let start = self.out.len();
            let content = self.tagged(field, &kind, json)?;
            // Every type's default is written as zeros.
            if !field.supports_presence() && self.out[content..].iter().all(|&byte| byte == 0) {
                self.out.truncate(start);
            }
            return Ok(());
        }
        let mut items = json.array()?.iter().enumerate();
        if field.is_packed() && items.len() > 0 {
            return self.sized(field, |this| {
                items.try_for_each(|(index, item)| this.value(&kind, item).within(index))
            });
        }
        items.try_for_each(|(index, item)| self.tagged(field, &kind, item).map(drop).within(index))
    }

    fn entry(&mut self, entry: &MessageDescriptor, name: &str, value: &Json<'_>) -> DataResult {
        let key_field = entry.map_entry_key_field();
        let value_field = entry.map_entry_value_field();
        let key = match (key_field.kind(), name.parse()) {
            (Kind::Bool, Ok(truth)) => Json::Boolean(truth),
            _ => Json::String(name.into()),
        };
        self.tagged(&key_field, &key_field.kind(), &key)?;
        self.tagged(&value_field, &value_field.kind(), value).map(drop)
    }

    fn tag(&mut self, field: &FieldDescriptor, wire_type: u64) {
        write_unsigned(u64::from(field.number()) << 3 | wire_type, self.out);
    }

    /// Writes a field's tag and its value, and returns the position at which the tag ends.
    fn tagged(
        &mut self,
        field: &FieldDescriptor,
        kind: &Kind,
        json: &Json<'_>,
    ) -> DataResult<usize> {
        let group = kind.as_message().filter(|_| field.is_group());
        self.tag(field, if group.is_some() { GROUP_START } else { kind.wire_type() as u64 });
        let content = self.out.len();
        match group {
            Some(group) => self.message(group, json).map(|()| self.tag(field, GROUP_END))?,
            None => self.value(kind, json)?,
        }
        Ok(content)
    }

    fn sized(
        &mut self,
        field: &FieldDescriptor,
        write: impl FnOnce(&mut Self) -> DataResult,
    ) -> DataResult {
        self.tag(field, SIZED);
        self.with_length(write)
    }

    fn with_length(&mut self, write: impl FnOnce(&mut Self) -> DataResult) -> DataResult {
        let start = self.out.len();
        write(self)?;
        let length = self.out.len() - start;
        write_unsigned(length as u64, self.out);
        let prefix = self.out.len() - start - length;
        self.out[start..].rotate_right(prefix);
        Ok(())
    }

    fn value(&mut self, kind: &Kind, json: &Json<'_>) -> DataResult {
        let out = &mut *self.out;
        match kind {
            Kind::Double => out.extend(json.double()?.to_le_bytes()),
            Kind::Float => out.extend(json.float()?.to_le_bytes()),
            Kind::Int32 => write_unsigned(json.integer::<i32>("int32")? as u64, out),
            Kind::Int64 => write_unsigned(json.integer::<i64>("int64")? as u64, out),
            Kind::Uint32 => write_unsigned(json.integer::<u32>("uint32")?.into(), out),
            Kind::Uint64 => write_unsigned(json.integer("uint64")?, out),
            Kind::Sint32 => write_signed(json.integer::<i32>("sint32")?.into(), out),
            Kind::Sint64 => write_signed(json.integer("sint64")?, out),
            Kind::Fixed32 => out.extend(json.integer::<u32>("fixed32")?.to_le_bytes()),
            Kind::Fixed64 => out.extend(json.integer::<u64>("fixed64")?.to_le_bytes()),
            Kind::Sfixed32 => out.extend(json.integer::<i32>("sfixed32")?.to_le_bytes()),
            Kind::Sfixed64 => out.extend(json.integer::<i64>("sfixed64")?.to_le_bytes()),
            Kind::Bool => out.push(json.boolean()?.into()),
            Kind::String => write_sized(json.string()?.as_bytes(), out),
            Kind::Bytes => write_sized(&json.base64()?, out),
            Kind::Enum(enumeration) => write_unsigned(enum_number(enumeration, json)? as u64, out),
            Kind::Message(message) => self.with_length(|this| this.message(message, json))?,
        }
        Ok(())
    }
}

fn write_sized(bytes: &[u8], out: &mut Vec<u8>) {
    write_unsigned(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

fn enum_number(enumeration: &EnumDescriptor, json: &Json<'_>) -> DataResult<i32> {
    let named = match json {
        Json::Number(_) => return json.integer("int32"),
        Json::String(name) => enumeration.get_value_by_name(name),
        _ => None,
    };
    let refuse = || json.expected(&format!("a value of `{}`", enumeration.full_name()));
    named.map_or_else(refuse, |value| Ok(value.number()))
}

fn timestamp(json: &Json<'_>) -> DataResult<Timestamp> {
    let parsed = json.string().ok().and_then(|text| text.parse::<Timestamp>().ok());
    let parsed = parsed.filter(|time| TIMESTAMP_SECONDS.contains(&time.seconds));
    parsed.map_or_else(|| json.expected("a time such as \"2024-01-31T12:00:00Z\""), Ok)
}

fn duration(json: &Json<'_>) -> DataResult<Duration> {
    let parsed = json.string().ok().and_then(|text| text.parse::<Duration>().ok());
    let parsed = parsed.filter(|length| length.seconds.unsigned_abs() <= DURATION_SECONDS);
    parsed.map_or_else(|| json.expected("a duration such as \"1.5s\""), Ok)
}
