//! The results that an export has made of records in flight, and that an import therefore writes.

use serde::{Deserialize, Serialize};
use weir_engine::format;
use weir_engine::record::{Record, Records};
use weir_pipeline::topology::Format;

/// One record for a sink, with its bytes in base64.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unsent {
    pub topic: String,
    pub partition: u32,
    /// How many partitions the topic had.
    pub partitions: u32,
    key_base64: Option<serde_json::Value>,
    value_base64: Option<serde_json::Value>,
    headers_base64: Option<serde_json::Value>,
    timestamp: i64,
}

fn encode(bytes: Option<&[u8]>) -> Option<serde_json::Value> {
    let mut json = Vec::new();
    format::to_json(Format::Bytes, bytes?, &mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

fn decode(text: &Option<serde_json::Value>) -> Result<Option<Vec<u8>>, String> {
    let mut bytes = Vec::new();
    let is_present = |text: &serde_json::Value| {
        format::from_json(Format::Bytes, text.to_string().as_bytes(), &mut bytes)
    };
    Ok(text.as_ref().map_or(Ok(false), is_present)?.then_some(bytes))
}

impl Unsent {
    pub fn new(topic: &str, partition: u32, partitions: u32, record: Record<'_>) -> Self {
        let [key_base64, value_base64, headers_base64] =
            [record.key, record.value, Some(record.headers)].map(encode);
        Self {
            topic: topic.into(),
            partition,
            partitions,
            key_base64,
            value_base64,
            headers_base64,
            timestamp: record.timestamp,
        }
    }

    /// Returns the record, as a list of one.
    pub fn record(&self) -> Result<Records, String> {
        let (key, value) = (decode(&self.key_base64)?, decode(&self.value_base64)?);
        let headers = &decode(&self.headers_base64)?.unwrap_or_default();
        if !weir_engine::headers::is_well_formed(headers) {
            return Err("its headers are damaged".into());
        }
        let mut records = Records::default();
        records.push(Record {
            key: key.as_deref(),
            value: value.as_deref(),
            headers,
            timestamp: self.timestamp,
        });
        Ok(records)
    }
}
