//! Reads the changelog records of Kafka Streams' stores as an export's lines.
//!
//! ```text
//! key-value    key
//! window       key, the window's start in 8 bytes, a sequence number in 4
//! session      key, the session's end in 8 bytes, its start in 8
//! ```

use weir_pipeline::topology::{Fold, Format, Op, StoreId, StoreKind, Topology, WindowKind};

use super::line::{write_cell, write_key, write_number};
use crate::batch::Window;
use crate::stored::Stored;
use crate::{format, json};

/// How one of weir's stores takes the entries of one of Kafka Streams'.
#[derive(Clone, Copy)]
pub struct StreamsStore {
    window: Option<WindowKind>,
    key_format: Format,
    /// The format in which Kafka Streams has the values, and the one in which weir does.
    value_formats: (Format, Format),
}

impl StreamsStore {
    /// Says why `store` cannot take them, if it cannot.
    pub fn of(topology: &Topology, store: StoreId) -> Result<Self, &'static str> {
        let spec = &topology.stores[store];
        let window = match spec.kind {
            _ if spec.changelog.is_none() => return Err("a global table reads its own topic"),
            _ if topology.is_bookkeeping(store) => return Err("it is weir's own bookkeeping"),
            StoreKind::Windowed(windowing) => Some(windowing.kind),
            StoreKind::KeyValue => None,
            _ => return Err("only key-value, window and session stores can be taken over"),
        };
        let held = format::held(spec.value_format);
        let mut value_formats = (held, held);
        if let Op::Aggregate(aggregate) = &topology.operators[spec.owner].op {
            if aggregate.regrouped.is_some() {
                return Err(
                    "an aggregate of a table needs each row's contribution, which Kafka Streams does not keep; deploy it afterwards with `--rebuild`",
                );
            }
            if topology.built_in_aggregate(store).is_some() {
                return Err(
                    "a built-in aggregate has state that no other store has; use `count`, `reduce` or a plugin's aggregator",
                );
            }
            if aggregate.folds == [Fold::Count] {
                value_formats = (Format::Long, Format::Json);
            }
        }
        if spec.key_format.is_registry() {
            return Err("weir stores a registry's keys as JSON, and Kafka Streams as they came");
        }
        if let Some(WindowKind::Calendar { .. }) = window {
            return Err("Kafka Streams has no calendar windows");
        }
        Ok(Self { window, key_format: spec.key_format, value_formats })
    }

    fn split<'k>(&self, key: &'k [u8]) -> Option<(&'k [u8], Option<Window>)> {
        let time = |bytes: &[u8; 8]| {
            Some(i64::from_be_bytes(*bytes)).filter(|it| (0..1 << 60).contains(it))
        };
        match self.window {
            Some(WindowKind::Hopping { size, .. } | WindowKind::Sliding { size }) => {
                let (key, start) = key.split_last_chunk::<4>()?.0.split_last_chunk()?;
                let start = time(start)?;
                let fits = !matches!(self.window, Some(WindowKind::Hopping { advance, .. }) if start % advance != 0);
                fits.then_some((key, Some(Window { start, end: start + size })))
            }
            Some(_) => {
                let (key, start) = key.split_last_chunk()?;
                let (key, end) = key.split_last_chunk()?;
                Some((key, Some(Window { start: time(start)?, end: time(end)? })))
            }
            None => Some((key, None)),
        }
    }
}

/// Appends the line for a key's last changelog record, as [`crate::changelog::restore`] has stored it.
/// Returns the record's time. An error says why the record does not fit.
pub fn write_streams_line(
    store: &StreamsStore,
    partition: u32,
    (key, stored): (&[u8], &[u8]),
    out: &mut Vec<u8>,
) -> Result<i64, String> {
    let stored = Stored::read(stored).map_err(|_| "a record has no time")?;
    let (key, window) =
        store.split(key).ok_or("a key does not end with a window of this node's kind and size")?;
    let mut json = Vec::new();
    format::to_json(store.key_format, key, &mut json)
        .map_err(|why| format!("a key does not fit the node: {why}"))?;
    let mut canonical = Vec::new();
    let is_json = store.key_format == Format::Json
        && format::key_from_json(Format::Json, key, &mut canonical)?;
    write_key(out, store.key_format, if is_json { &canonical } else { key }, window);
    let mut value = Vec::new();
    let (theirs, ours) = store.value_formats;
    if theirs == ours {
        value.extend_from_slice(stored.bytes());
    } else {
        format::to_json(theirs, stored.bytes(), &mut value)
            .map_err(|why| format!("a count does not fit: {why}"))?;
    }
    if ours == Format::Json && !json::is_valid(&value) {
        return Err(format!(
            "the value `{}` is not JSON, as the node's are",
            crate::excerpt(&value)
        ));
    }
    out.push(b',');
    write_cell(out, "value", ours, Some(&value));
    // A session store logs a value with the stream time, and a session's own time is its end.
    let is_session = matches!(store.window, Some(WindowKind::Session { .. }));
    let timestamp = window.filter(|_| is_session).map_or(stored.timestamp, |window| window.end);
    write_number(out, "timestamp", Some(timestamp));
    write_number(out, "partition", Some(partition.into()));
    out.extend_from_slice(b"}\n");
    Ok(timestamp)
}
