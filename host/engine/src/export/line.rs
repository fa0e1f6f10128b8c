//! One entry of a store, as a line of JSON.

use serde::Deserialize;
use serde_json::value::RawValue;
use weir_pipeline::topology::{Fold, Format, Op, StoreId, StoreKind, Topology};

use crate::batch::Window;
use crate::call::accumulator;
use crate::failure::TaskError;
use crate::guest::Guest;
use crate::pack::packed;
use crate::state::{table, windows};
use crate::store::StoreError;
use crate::stored::Stored;
use crate::view::{self, Entries, StoreView};
use crate::{format, json};

/// No timestamp or window lies beyond this, so that sums of times cannot overflow.
const LATEST_TIME: i64 = 1 << 60;
/// The same for counts.
const MOST_COUNTED: u64 = 1 << 60;

/// Appends a line for each of a page's entries that holds anything of its own. Returns how many.
pub fn write_lines(
    view: &StoreView<'_>,
    partition: u32,
    page: &Entries,
    guest: &mut dyn Guest,
    out: &mut Vec<u8>,
) -> Result<u64, TaskError> {
    let spec = view.spec();
    let is_bookkeeping = view.topology.is_bookkeeping(view.id);
    let is_accumulator = accumulator::owner(view.topology, view.id).is_some();
    let results = is_accumulator.then(|| view.results(page, guest)).transpose()?;
    let emitted_before = if view.topology.emits_final(view.id) { view.closed_before() } else { 0 };
    let mut lines = 0;
    for (row, (store_key, value)) in page.keys.iter().zip(page.values.iter()).enumerate() {
        let store_key = store_key.unwrap_or_default();
        let stored = Stored::read(value.unwrap_or_default()).map_err(StoreError::from)?;
        let mut is_emitted = stored.is_emitted;
        let mut result = stored.value.filter(|_| !is_bookkeeping);
        if is_bookkeeping {
            out.push(b'{');
            format::push_cell(out, "entry", Some(Format::Bytes), Some(store_key));
        } else if let Some((key, window)) = view::row_of(spec, store_key) {
            write_key(out, spec.key_format, key, window);
            is_emitted |= window.is_some_and(|window| window.end < emitted_before);
            result = results.as_ref().map_or(result, |results| results.get(row));
        } else if table::rows_end(spec).is_some()
            && let Ok(Some((key, _))) = table::read_version_key(store_key)
        {
            write_key(out, spec.key_format, &key, None);
            out.extend_from_slice(br#","superseded":true"#);
        } else {
            continue;
        }
        if result.is_some() || stored.value.is_none() {
            out.push(b',');
            write_cell(out, "value", spec.value_format, result);
        }
        if result != stored.value {
            out.push(b',');
            let is_text = !is_bookkeeping && view.topology.built_in_aggregate(view.id).is_none();
            write_cell(
                out,
                "state",
                if is_text { Format::Json } else { Format::Bytes },
                stored.value,
            );
        }
        write_number(out, "timestamp", Some(stored.timestamp));
        write_number(out, "version", Some(stored.version.into()).filter(|&it| it > 0));
        write_number(out, "aging_since", stored.aging_since);
        write_number(out, "partition", Some(partition.into()));
        out.extend_from_slice(if is_emitted { b",\"emitted\":true}\n" } else { b"}\n" });
        lines += 1;
    }
    Ok(lines)
}

/// Opens a line.
pub(super) fn write_key(out: &mut Vec<u8>, format: Format, key: &[u8], window: Option<Window>) {
    out.push(b'{');
    write_cell(out, "key", format, Some(key));
    if let Some(Window { start, end }) = window {
        out.extend_from_slice(format!(r#","window":{{"start":{start},"end":{end}}}"#).as_bytes());
    }
}

/// Appends a member from which the very same bytes come back.
pub(super) fn write_cell(out: &mut Vec<u8>, name: &str, format: Format, bytes: Option<&[u8]>) {
    let form = match (format.plain(), bytes) {
        (Format::Json, Some(text)) => {
            let is_line = text.trim_ascii().len() == text.len()
                && memchr::memchr2(b'\n', b'\r', text).is_none();
            if is_line && text != b"null" && str::from_utf8(text).is_ok() && json::is_valid(text) {
                return out.extend_from_slice(&[b"\"", name.as_bytes(), b"\":", text].concat());
            }
            None
        }
        (Format::Bytes, Some(_)) if name == "state" => {
            return format::push_cell(out, "state_base64", Some(Format::Bytes), bytes);
        }
        (format, _) => Some(format),
    };
    format::push_cell(out, name, form, bytes);
}

pub(super) fn write_number(out: &mut Vec<u8>, name: &str, number: Option<i64>) {
    if let Some(number) = number {
        out.push(b',');
        json::write_name(name, out);
        format::write_integer(number, out);
    }
}

/// A line as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_text: Option<String>,
    #[serde(borrow)]
    key_base64: Option<&'a RawValue>,
    #[serde(borrow)]
    entry: Option<&'a RawValue>,
    window: Option<Bounds>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    value_text: Option<String>,
    #[serde(borrow)]
    value_base64: Option<&'a RawValue>,
    #[serde(borrow)]
    state: Option<&'a RawValue>,
    state_text: Option<String>,
    #[serde(borrow)]
    state_base64: Option<&'a RawValue>,
    #[serde(default)]
    timestamp: i64,
    version: Option<u32>,
    aging_since: Option<i64>,
    partition: Option<u32>,
    #[serde(default)]
    emitted: bool,
    #[serde(default)]
    superseded: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Bounds {
    start: i64,
    end: i64,
}

/// A line, as the entry that it stands for.
pub(super) struct Line {
    pub store_key: Vec<u8>,
    pub stored: Vec<u8>,
    pub timestamp: i64,
    pub partition: Option<u32>,
}

/// Reads a member in whichever of its three forms it has.
fn cell(
    name: &str,
    format: Format,
    (json, text, base64): (Option<&RawValue>, Option<String>, Option<&RawValue>),
) -> Result<Option<Vec<u8>>, String> {
    let bytes = match (json, text, base64) {
        (None, None, None) => return Ok(None),
        (Some(json), None, None) if format.plain() == Format::Json => Ok(json.get().into()),
        (Some(json), None, None) => {
            let mut out = Vec::new();
            format::from_json(format, json.get().as_bytes(), &mut out).map(|_| out)
        }
        (None, Some(text), None) => Ok(text.into()),
        (None, None, Some(base64)) => {
            let mut out = Vec::new();
            format::from_json(Format::Bytes, base64.get().as_bytes(), &mut out).map(|_| out)
        }
        _ => Err("it is given in two forms".into()),
    };
    bytes.map(Some).map_err(|cause| format!("`{name}` cannot be read: {cause}"))
}

/// Says what is wrong with a line that a person has written for `store`, if anything is.
pub fn check_line(topology: &Topology, store: StoreId, text: &[u8]) -> Result<(), String> {
    Line::read(topology, store, (0, true), text).map(drop)
}

impl Line {
    /// Reads a line of `store`. One that weir did not export gets the state `version` of today's code.
    pub fn read(
        topology: &Topology,
        store: StoreId,
        (version, is_foreign): (u32, bool),
        text: &[u8],
    ) -> Result<Self, String> {
        let spec = &topology.stores[store];
        let fields: Fields<'_> = serde_json::from_slice(text)
            .map_err(|error| error.to_string().replace(" at line 1 column", " at column"))?;
        let Fields { timestamp, partition, superseded, .. } = fields;
        let window = fields.window.map(|Bounds { start, end }| Window { start, end });
        let bounds = window.into_iter().flat_map(|window| [window.start, window.end]);
        if bounds
            .chain([timestamp])
            .chain(fields.aging_since)
            .any(|it| !(-1..LATEST_TIME).contains(&it))
            || window.is_some_and(|it| it.start < 0 || it.end < it.start)
        {
            return Err("a time is out of range, or the window ends before it starts".into());
        }
        let state =
            cell("state", Format::Json, (fields.state, fields.state_text, fields.state_base64))?;
        if state.is_none() && topology.built_in_aggregate(store).is_some() {
            return Err(
                "it has no `state_base64`, which a built-in aggregate needs and only an export has"
                    .into(),
            );
        }
        let value = match state {
            None => cell(
                "value",
                spec.value_format,
                (fields.value, fields.value_text, fields.value_base64),
            )?,
            state => state,
        };
        let is_versioned = table::rows_end(spec).is_some();
        if value.is_none() && !is_versioned {
            return Err("it has no `value`".into());
        }
        let is_count = matches!(&topology.operators[spec.owner].op, Op::Aggregate(it) if it.folds == [Fold::Count]);
        let fits = |text: &[u8]| {
            str::from_utf8(text)
                .is_ok_and(|it| it.parse::<i64>().is_ok_and(|it| it.unsigned_abs() < MOST_COUNTED))
        };
        if is_count && !topology.is_bookkeeping(store) && !value.as_deref().is_none_or(fits) {
            return Err("its `value` must be a whole number, since the node counts".into());
        }
        let store_key = if topology.is_bookkeeping(store) {
            cell("entry", Format::Bytes, (None, None, fields.entry))?.ok_or("it has no `entry`")?
        } else {
            let is_typed = fields.key.is_some()
                && partition.is_none()
                && spec.key_format.plain() == Format::Json;
            let key =
                cell("key", spec.key_format, (fields.key, fields.key_text, fields.key_base64))?;
            let mut key = key.ok_or("it has no `key`")?;
            if is_typed {
                format::key_from_json(Format::Json, &std::mem::take(&mut key), &mut key)?;
            }
            match (spec.kind, window) {
                (StoreKind::Windowed(_), Some(window)) => windows::store_key(window, &key),
                (StoreKind::Windowed(_), None) => return Err("it has no `window`".into()),
                (_, Some(_)) => return Err("it has a `window`, and the store has none".into()),
                _ if superseded && is_versioned => table::older_key(&key, timestamp),
                _ if superseded => {
                    return Err("it is `superseded`, and the store has no `history`".into());
                }
                _ => table::row_key(spec, &key).into_owned(),
            }
        };
        let is_exported = partition.is_some() && !is_foreign;
        let stored = Stored {
            timestamp,
            version: fields.version.unwrap_or(if is_exported { 0 } else { version }),
            aging_since: fields
                .aging_since
                .or(spec.ttl.filter(|_| !is_exported).map(|_| timestamp)),
            is_emitted: fields.emitted,
            value: value.as_deref(),
        };
        Ok(Self { store_key, stored: packed(|out| stored.write(out)), timestamp, partition })
    }
}
