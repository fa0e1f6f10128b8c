//! The traits behind which the engine's host supplies the Schema Registry formats. No call here may
//! wait.

use std::sync::{Arc, OnceLock};

use weir_pipeline::topology::{CodecId, Format, Part};

use super::logical::LogicalType;
use crate::format::json;

/// Makes the decoders and encoders for all of a topology's registry formats.
pub trait Codecs: Send + Sync {
    /// Makes a decoder for one batch of a source's keys or values, and starts to fetch the schemas
    /// that they name.
    fn decoder(
        &self,
        codec: CodecId,
        cells: &mut dyn Iterator<Item = Incoming<'_>>,
    ) -> Box<dyn Decoder>;
    /// Says that a task runs this sink, so that trouble with its schema shows before any record.
    fn prepare(&self, _codec: CodecId) {}
    /// Makes an encoder for one batch of a sink's keys or values. `pins` is the task's memory of
    /// the schemas that it has written these keys with. Only the encoder knows what they mean, and
    /// it adds to them.
    fn encoder<'a>(&'a self, codec: CodecId, pins: &'a mut Vec<String>) -> Box<dyn Encoder + 'a>;
}

/// Turns one batch of keys or values from their topic's bytes into JSON.
pub trait Decoder: Send {
    /// Returns false while a schema is being fetched. Once true, it stays so.
    fn is_ready(&self) -> bool;
    /// Appends valid JSON for one cell of the batch, and fills in `found`, which starts empty. An
    /// error is the record's fault.
    fn decode(
        &self,
        cell: Incoming<'_>,
        out: &mut Vec<u8>,
        found: &mut Found,
    ) -> Result<(), String>;
    /// Returns what the part at `path` in a cell's JSON means, if its schema says.
    fn logical_type(&self, _cell: Incoming<'_>, _path: &[String]) -> Option<LogicalType> {
        None
    }
}

/// Turns one batch of keys or values from JSON into their topic's bytes.
pub trait Encoder {
    /// Appends the bytes of one key or value to `out`.
    fn encode(&mut self, cell: Outgoing<'_>, out: &mut Vec<u8>) -> Result<Written, Unwritten>;
}

/// A key or a value, as its topic has it.
#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    /// The whole key or value, with any schema id in front.
    pub bytes: &'a [u8],
    /// The header that names the schema, if the producer put it there and not in front of the
    /// bytes.
    pub schema_header: Option<&'a [u8]>,
    /// The value of the header [`crate::headers::TYPE`]. It counts only where no schema gives the
    /// type.
    pub type_name: Option<&'a str>,
    /// Whether an event in a file gave these bytes as they are, where it could have given JSON.
    pub is_verbatim: bool,
}

/// Returns the name of the header that sets [`Incoming::is_verbatim`]. It goes no further than the
/// source.
pub fn verbatim_header(part: Part) -> &'static str {
    match part {
        Part::Key => "weir.source.key.verbatim",
        Part::Value => "weir.source.value.verbatim",
    }
}

/// What decoding has found out about a cell.
#[derive(Default)]
pub struct Found {
    /// The bytes that name its schema.
    pub schema: Vec<u8>,
    /// The full name of its record or message type. It is empty if there is none.
    pub type_name: String,
    /// Whether its JSON follows a reader's schema, and so may differ from what was written.
    pub is_projected: bool,
}

/// The source record's key or value that a row's key or value was made of.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// The registry format in which the source read it.
    pub format: Format,
    /// The bytes that name its schema, from [`Found::schema`].
    pub schema: &'a [u8],
    /// Whether `schema` came in a header.
    pub is_in_header: bool,
    /// The full name of its record or message type, if it has one.
    pub type_name: Option<&'a str>,
    /// Whether its JSON followed a reader's schema, and so may differ from what was written.
    pub is_projected: bool,
    /// The bytes as their topic has them. They are present only as long as no operator has changed
    /// the cell.
    pub bytes: Option<&'a [u8]>,
}

/// A key or a value that a sink is to write.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    /// The key or value as JSON text.
    pub json: &'a [u8],
    /// What it was made of, if that came from a source with a registry format.
    pub origin: Option<Origin<'a>>,
    /// A value's header [`crate::headers::TYPE`], which a function may have set.
    pub type_name: Option<&'a str>,
}

/// How an encoder came by the bytes that it wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// It encoded the JSON.
    Encoded,
    /// It copied the origin's bytes, which may rely on the origin's schema header.
    Copied,
}

/// Why an encoder could not write a key or value.
pub enum Unwritten {
    /// The JSON does not fit the schema, for this reason. That is the record's fault.
    Misfit(String),
    /// A schema is missing. Try again once this fetch is done.
    Pending(Arc<dyn Fetch>),
}

/// A schema that is on its way.
pub trait Fetch: Send + Sync {
    /// Returns whether the fetch has ended, well or badly. Once true, it stays so.
    fn is_done(&self) -> bool;
}

impl<T: Send + Sync> Fetch for OnceLock<T> {
    fn is_done(&self) -> bool {
        self.get().is_some()
    }
}

/// Codecs for topics that hold JSON whatever their format says, as in a run over files.
pub struct Plain;

/// Returns the [`Plain`] codecs, ready to share among tasks.
pub fn plain() -> Arc<dyn Codecs> {
    Arc::new(Plain)
}

impl Codecs for Plain {
    fn decoder(&self, _: CodecId, _: &mut dyn Iterator<Item = Incoming<'_>>) -> Box<dyn Decoder> {
        Box::new(Self)
    }

    fn encoder<'a>(&'a self, _: CodecId, _: &'a mut Vec<String>) -> Box<dyn Encoder + 'a> {
        Box::new(Self)
    }
}

impl Decoder for Plain {
    fn is_ready(&self) -> bool {
        true
    }

    fn decode(
        &self,
        cell: Incoming<'_>,
        out: &mut Vec<u8>,
        found: &mut Found,
    ) -> Result<(), String> {
        found.type_name.extend(cell.type_name);
        json::validate(cell.bytes).map(|()| out.extend_from_slice(cell.bytes))
    }
}

impl Encoder for Plain {
    fn encode(&mut self, cell: Outgoing<'_>, out: &mut Vec<u8>) -> Result<Written, Unwritten> {
        json::validate(cell.json).map_err(Unwritten::Misfit)?;
        out.extend_from_slice(cell.json);
        Ok(Written::Encoded)
    }
}
