//! The Schema Registry formats, which the engine's host supplies. No call here may wait.

use std::sync::Arc;

use weir_pipeline::topology::{CodecId, TimeUnit};

use crate::column::Column;
use crate::format::json;

pub trait Codecs: Send + Sync {
    /// For one batch of a source's keys or values. It starts to fetch the schemas that they name.
    fn decoder(&self, codec: CodecId, cells: &Column) -> Box<dyn Decoder>;
    /// False while a sink's schema is being fetched. Once true, it stays so.
    fn can_encode(&self, codec: CodecId) -> bool;
    /// Appends a topic's bytes for some JSON. An error is the record's fault.
    fn encode(&self, codec: CodecId, json: &[u8], out: &mut Vec<u8>) -> Result<(), String>;
}

pub trait Decoder: Send {
    /// False while a schema is being fetched. Once true, it stays so.
    fn is_ready(&self) -> bool;
    /// Appends valid JSON for one of its cells. An error is the record's fault.
    fn decode(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String>;
    /// What the number at `path` in a cell's JSON counts since the epoch, if its schema says.
    fn time_unit(&self, _bytes: &[u8], _path: &[String]) -> Option<TimeUnit> {
        None
    }
}

/// For topics that hold JSON, whatever their format.
pub struct Plain;

pub fn plain() -> Arc<dyn Codecs> {
    Arc::new(Plain)
}

impl Codecs for Plain {
    fn decoder(&self, _: CodecId, _: &Column) -> Box<dyn Decoder> {
        Box::new(Self)
    }

    fn can_encode(&self, _: CodecId) -> bool {
        true
    }

    fn encode(&self, _: CodecId, json: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        self.decode(json, out)
    }
}

impl Decoder for Plain {
    fn is_ready(&self) -> bool {
        true
    }

    fn decode(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        json::validate(bytes).map(|()| out.extend_from_slice(bytes))
    }
}
