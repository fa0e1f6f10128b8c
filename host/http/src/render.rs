//! Writes the JSON of answers. Stored values are JSON already, and go in as they are.

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use weir_engine::format;
use weir_pipeline::topology::Format;

use crate::query::Responder;

/// An object that is being written.
pub struct Object(Vec<u8>);

impl Object {
    pub fn new() -> Self {
        let mut bytes = Vec::with_capacity(512);
        bytes.push(b'{');
        Self(bytes)
    }

    fn name(&mut self, name: &str) {
        if self.0.last() != Some(&b'{') {
            self.0.push(b',');
        }
        [b"\"", name.as_bytes(), b"\":"].iter().for_each(|part| self.0.extend_from_slice(part));
    }

    pub fn field(&mut self, name: &str, value: impl Serialize) -> &mut Self {
        self.name(name);
        // Only plain values are given, and writing to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.0, &value);
        self
    }

    /// Bytes that do not fit their format go under `NAME_base64`, or one such row would make a
    /// store impossible to scan.
    pub fn formatted(&mut self, name: &str, format: Format, bytes: &[u8]) -> &mut Self {
        let length = self.0.len();
        self.name(name);
        if format::to_json(format, bytes, &mut self.0).is_err() {
            self.0.truncate(length);
            self.formatted(&format!("{name}_base64"), Format::Bytes, bytes);
        }
        self
    }

    pub fn list<T>(
        &mut self,
        name: &str,
        items: impl Iterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) {
        self.name(name);
        self.0.push(b'[');
        for (index, item) in items.enumerate() {
            self.0.extend_from_slice(if index == 0 { b"{" } else { b",{" });
            write(self, item);
            self.0.push(b'}');
        }
        self.0.push(b']');
    }

    /// Ends the object, on one line. A line end in JSON is mere spacing.
    pub fn into_line(mut self) -> String {
        self.0.push(b'}');
        String::from_utf8_lossy(&self.0).replace(['\r', '\n'], " ")
    }

    /// Ends with how fresh the answer is: that of the stalest source.
    pub fn respond(mut self, status: StatusCode, sources: &[Responder]) -> Response {
        let lags = || sources.iter().filter_map(|source| source.standby);
        let lag_ms = lags().map(|lag| lag.ms).max();
        self.field("stale", lag_ms.is_some());
        if lag_ms.is_some() {
            let records = lags().try_fold(0, |most, lag| Some(lag.records?.max(most)));
            self.field("lag", records).field("lag_ms", lag_ms);
        }
        let positions =
            sources.iter().map(|source| &*source.position).filter(|text| !text.is_empty());
        self.field("position", positions.collect::<Vec<_>>().join(","));
        self.0.push(b'}');
        (status, [(CONTENT_TYPE, HeaderValue::from_static("application/json"))], self.0)
            .into_response()
    }
}
