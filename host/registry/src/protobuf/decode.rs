//! Decodes Protobuf's bytes to JSON. The library's own JSON would order maps at random.

use prost_reflect::prost_types::{Duration, Timestamp};
use prost_reflect::{DynamicMessage, Kind, MapKey, MessageDescriptor, ReflectMessage, Value};
use weir_engine::json;

use super::WellKnown;
use crate::error::{DataResult, Within, bad_data, check_size, deeper, most_json_bytes};
use crate::value;

/// The seconds that a `Timestamp` may have: the years 1 to 9999.
pub(super) const TIMESTAMP_SECONDS: std::ops::RangeInclusive<i64> =
    -62_135_596_800..=253_402_300_799;
/// The most seconds that a `Duration` may have: 10,000 years.
pub(super) const DURATION_SECONDS: u64 = 315_576_000_000;
const SECOND_NS: u32 = 1_000_000_000;

pub fn decode(message: MessageDescriptor, record: &[u8], out: &mut Vec<u8>) -> DataResult {
    let message =
        DynamicMessage::decode(message, record).or_else(|error| bad_data(error.to_string()))?;
    Writer { start: out.len(), limit: most_json_bytes(record), out }.message(&message, 0)
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    limit: usize,
}

impl Writer<'_> {
    fn message(&mut self, message: &DynamicMessage, depth: usize) -> DataResult {
        let descriptor = message.descriptor();
        if let Some(known) = WellKnown::of(&descriptor) {
            return self.well_known(known, message, depth);
        }
        let depth = deeper(depth)?;
        self.out.push(b'{');
        for field in descriptor.fields() {
            json::write_name(field.name(), self.out);
            if !field.supports_presence() || message.has_field(&field) {
                self.value(&message.get_field(&field), &field.kind(), depth)
            } else if field.is_required() {
                bad_data("it is required, but missing")
            } else if field.field_descriptor_proto().default_value.is_some()
                && field.containing_oneof().is_none()
            {
                self.value(&field.default_value(), &field.kind(), depth)
            } else {
                self.null()
            }
            .within(field.name())?;
            self.out.push(b',');
        }
        json::close(b'}', self.out);
        check_size(self.out.len() - self.start, self.limit)
    }

    fn null(&mut self) -> DataResult {
        self.out.extend_from_slice(b"null");
        Ok(())
    }

    fn well_known(
        &mut self,
        known: WellKnown,
        message: &DynamicMessage,
        depth: usize,
    ) -> DataResult {
        let number = |field| message.get_field_by_number(field);
        let time = || Some((number(1)?.as_i64()?, number(2)?.as_i32()?));
        match (known, time()) {
            (WellKnown::Timestamp, Some((seconds, nanos)))
                if TIMESTAMP_SECONDS.contains(&seconds) && (nanos as u32) < SECOND_NS =>
            {
                json::write(&Timestamp { seconds, nanos }.to_string(), self.out);
            }
            (WellKnown::Duration, Some((seconds, nanos)))
                if seconds.unsigned_abs() <= DURATION_SECONDS
                    && nanos.unsigned_abs() < SECOND_NS =>
            {
                json::write(&Duration { seconds, nanos }.to_string(), self.out);
            }
            (WellKnown::Timestamp | WellKnown::Duration, _) => {
                return bad_data("the time is out of its type's range");
            }
            (WellKnown::Bare, _) => {
                for field in message.descriptor().fields() {
                    self.value(&message.get_field(&field), &field.kind(), depth)?;
                }
            }
            (WellKnown::Value, _) => match message.fields().next() {
                None | Some((_, Value::EnumNumber(_))) => self.null()?,
                Some((field, value)) => self.value(value, &field.kind(), depth)?,
            },
        }
        Ok(())
    }

    fn value(&mut self, value: &Value, kind: &Kind, depth: usize) -> DataResult {
        let out = &mut *self.out;
        match value {
            Value::Bool(value) => json::write(value, out),
            Value::I32(number) => json::write(number, out),
            Value::I64(number) => json::write(number, out),
            Value::U32(number) => json::write(number, out),
            Value::U64(number) => json::write(number, out),
            Value::F32(number) => value::write_float(*number, out),
            Value::F64(number) => value::write_float(*number, out),
            Value::String(text) => json::write(text, out),
            Value::Bytes(bytes) => value::write_base64(bytes, out),
            Value::EnumNumber(number) => match kind.as_enum().and_then(|e| e.get_value(*number)) {
                Some(known) => json::write(known.name(), out),
                None => json::write(number, out),
            },
            Value::Message(message) => self.message(message, depth)?,
            Value::List(items) => {
                let depth = deeper(depth)?;
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    self.value(item, kind, depth).within(index)?;
                    self.out.push(b',');
                    check_size(self.out.len() - self.start, self.limit)?;
                }
                json::close(b']', self.out);
            }
            Value::Map(entries) => {
                let depth = deeper(depth)?;
                let values = kind.as_message().map(|entry| entry.map_entry_value_field().kind());
                let mut entries: Vec<_> = entries.iter().collect();
                entries.sort_unstable_by_key(|entry| entry.0);
                out.push(b'{');
                for (key, value) in entries {
                    let name = key_text(key);
                    json::write_name(&name, self.out);
                    self.value(value, values.as_ref().unwrap_or(kind), depth).within(&name)?;
                    self.out.push(b',');
                }
                json::close(b'}', self.out);
            }
        }
        Ok(())
    }
}

fn key_text(key: &MapKey) -> String {
    match key {
        MapKey::Bool(value) => value.to_string(),
        MapKey::I32(number) => number.to_string(),
        MapKey::I64(number) => number.to_string(),
        MapKey::U32(number) => number.to_string(),
        MapKey::U64(number) => number.to_string(),
        MapKey::String(text) => text.clone(),
    }
}
