//! Decides, for each key or value that goes to Kafka, whether it is copied or encoded, and how.

use std::collections::HashMap;
use std::rc::Rc;

use weir_engine::format::codec::{self, Incoming, Origin, Outgoing, Unwritten, Written};
use weir_pipeline::topology::CodecId;

use crate::config::CodecConfig;
use crate::lookups::{AnswerSlot, Lookups};
use crate::record_type::RecordType;
use crate::subjects::{Answer, Request, SinkSchema, loosely, mismatch_message};
use crate::value::UnknownFields;
use crate::wire::{self, SchemaName};

/// Encodes the keys or the values of one sink.
pub(super) struct Encoder<'a> {
    lookups: &'a Lookups,
    codec: CodecId,
    config: &'a CodecConfig,
    /// The schemas that the task has written keys with, each a [`crate::subjects::Pin`] in JSON.
    pins: &'a mut Vec<String>,
    /// The request for each of `pins`.
    pinned: Rc<[Request]>,
    /// The answers that this encoder has asked for, which spares each row the lock of the shared
    /// cache.
    asked: HashMap<Request, AnswerSlot>,
}

fn requests(pins: &[String]) -> Rc<[Request]> {
    pins.iter().filter_map(|pin| serde_json::from_str(pin).ok()).map(Request::Pinned).collect()
}

fn schema_of(origin: Origin<'_>) -> Option<SchemaName> {
    wire::split(origin.schema).ok().map(|(schema, _)| schema)
}

impl<'a> Encoder<'a> {
    pub fn new(lookups: &'a Lookups, codec: CodecId, pins: &'a mut Vec<String>) -> Self {
        let config = lookups.config(codec);
        let pinned = requests(pins);
        Self { lookups, codec, config, pins, pinned, asked: HashMap::new() }
    }

    /// Returns the schema that answers a request, or `None` if the registry has no such schema.
    fn target(&mut self, request: &Request) -> Result<Option<&SinkSchema>, Unwritten> {
        if !self.asked.contains_key(request) {
            self.asked.insert(request.clone(), self.lookups.answer(self.codec, request));
        }
        let slot = &self.asked[request];
        match slot.get() {
            None => Err(Unwritten::Pending(AnswerSlot::clone(slot))),
            Some(Answer::Write(target)) => Ok(Some(target)),
            Some(Answer::Refused(cause)) => Err(Unwritten::Misfit(cause.clone())),
            Some(Answer::MayCopy | Answer::Absent) => Ok(None),
        }
    }

    /// Returns the source record's schema and type, if the sink may write with them.
    fn own_schema(&self, cell: Outgoing<'_>) -> Option<(SchemaName, Option<String>)> {
        let origin = cell.origin.filter(|origin| self.is_same_kind(*origin, cell))?;
        let is_usable = self.config.is_open() && !origin.is_projected;
        is_usable.then(|| Some((schema_of(origin)?, origin.type_name.map(str::to_owned))))?
    }

    fn is_same_kind(&self, origin: Origin<'_>, cell: Outgoing<'_>) -> bool {
        origin.format == self.config.codec.format
            && cell.type_name.is_none_or(|name| origin.type_name == Some(name))
    }

    fn value(&mut self, cell: Outgoing<'_>, out: &mut Vec<u8>) -> Result<Written, Unwritten> {
        let of = RecordType::of(cell, self.config.codec.format);
        let after = cell.origin.filter(|_| self.config.file.is_none()).and_then(schema_of);
        let origin = cell.origin.filter(|origin| self.is_same_kind(*origin, cell));
        let target = self.target(&Request::Stated { of, after, is_optional: false })?;
        let target = target.ok_or_else(no_schema)?;
        match origin.and_then(|origin| as_it_came(origin, cell.json, target)) {
            Some(bytes) => Ok(copy(bytes, out)),
            None => write(target, cell.json, out),
        }
    }

    /// Encodes a key with the first schema that it fits. Those that earlier keys were written with
    /// are tried first.
    fn key(&mut self, cell: Outgoing<'_>, out: &mut Vec<u8>) -> Result<Written, Unwritten> {
        let start = out.len();
        let mut error = None;
        let mut attempt = |this: &mut Self, request: &Request| {
            let Some(target) = this.target(request)? else { return Ok(None) };
            if let Err(cause) = write(target, cell.json, out) {
                out.truncate(start);
                error = Some(cause);
                return Ok(None);
            }
            Ok(Some(target.pin.clone()))
        };
        for request in Rc::clone(&self.pinned).iter() {
            if attempt(self, request)?.is_some() {
                return Ok(Written::Encoded);
            }
        }
        let own = self.own_schema(cell);
        let origin = cell.origin.filter(|_| self.config.file.is_none());
        let stated = Request::Stated {
            of: loosely(&origin.and_then(|origin| origin.type_name).map(str::to_owned)),
            after: origin.and_then(schema_of),
            is_optional: own.is_some(),
        };
        for request in [stated].into_iter().chain(own.map(|(own, name)| Request::Own(own, name))) {
            if let Some(pin) = attempt(self, &request)? {
                self.pins.extend(Some(pin).filter(|pin| !self.pins.contains(pin)));
                self.pinned = requests(self.pins);
                return Ok(Written::Encoded);
            }
        }
        Err(error.unwrap_or_else(no_schema))
    }
}

impl codec::Encoder for Encoder<'_> {
    fn encode(&mut self, cell: Outgoing<'_>, out: &mut Vec<u8>) -> Result<Written, Unwritten> {
        if let Some(bytes) = cell.origin.and_then(|origin| origin.bytes)
            && let Some((schema, name)) = self.own_schema(cell)
        {
            self.target(&Request::Copy(schema, name))?;
            return Ok(copy(bytes, out));
        }
        if self.config.is_key() { self.key(cell, out) } else { self.value(cell, out) }
    }
}

/// Returns the source record's bytes, if they are `json` in the very schema that the sink writes.
fn as_it_came<'a>(origin: Origin<'a>, json: &[u8], target: &SinkSchema) -> Option<&'a [u8]> {
    let schema_header = origin.is_in_header.then_some(origin.schema);
    let bytes = origin.bytes?;
    let record =
        wire::unframe(Incoming { bytes, schema_header, type_name: None, is_verbatim: false })
            .ok()?;
    let shows_the_same = || {
        let mut shown = Vec::with_capacity(json.len());
        target.deserializer.decode(&record.payload, &mut shown).is_ok() && shown == json
    };
    let is_same_schema = schema_of(origin) == Some(SchemaName::Id(target.id));
    (is_same_schema && (!origin.is_projected || shows_the_same())).then_some(bytes)
}

fn copy(bytes: &[u8], out: &mut Vec<u8>) -> Written {
    out.extend_from_slice(bytes);
    Written::Copied
}

fn write(target: &SinkSchema, json: &[u8], out: &mut Vec<u8>) -> Result<Written, Unwritten> {
    wire::write_prefix(target.id, out);
    match target.serializer.encode(json, UnknownFields::Refused, out) {
        Ok(()) => Ok(Written::Encoded),
        Err(error) => Err(Unwritten::Misfit(mismatch_message(target.id, &target.subject, &error))),
    }
}

fn no_schema() -> Unwritten {
    Unwritten::Misfit("the registry has no schema for it".into())
}
