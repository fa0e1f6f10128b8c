//! The record that each commit of task N leaves in partition N of `APP.tasks`.
//!
//! Its value is the engine's [`Progress`]. Unlike the group's offsets, it never expires.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_engine::Progress;
use weir_engine::headers;
use weir_engine::record::Record;

const FORMAT_HEADER: &[u8] = b"weir.format";
const FORMAT: &[u8] = b"1";
const OWNER_HEADER: &[u8] = b"weir.owner";
pub const KEY: &[u8] = b"task";

pub struct TaskRecord {
    pub progress: Progress,
    pub owner: Owner,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Owner {
    /// The transactional id that may have a transaction open on the task. A handover leaves none.
    pub producer: Option<String>,
    /// The ids of the inputs and changelogs that the progress refers to, by name.
    pub topics: BTreeMap<String, String>,
}

impl Owner {
    pub fn to_headers(&self) -> Vec<u8> {
        let mut cell = Vec::new();
        headers::append(&mut cell, FORMAT_HEADER, Some(FORMAT));
        headers::append(&mut cell, OWNER_HEADER, serde_json::to_vec(self).ok().as_deref());
        cell
    }
}

impl TaskRecord {
    pub fn decode(record: Record<'_>) -> Result<Self, String> {
        let header = |wanted| headers::iter(record.headers).find(|&(name, _)| name == wanted)?.1;
        match header(FORMAT_HEADER) {
            Some(FORMAT) => {}
            Some(_) => return Err("a newer weir wrote it".into()),
            None => return Err("weir did not write it".into()),
        }
        let owner = serde_json::from_slice(header(OWNER_HEADER).unwrap_or_default());
        let progress = Progress::decode(record.value.unwrap_or_default());
        Ok(Self {
            owner: owner.map_err(|error| error.to_string())?,
            progress: progress.map_err(|error| error.to_string())?,
        })
    }
}
