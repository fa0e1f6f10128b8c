//! Lets a sink write a key or value of a registry format exactly as it came.
//!
//! A source notes two things in *private* headers: the cell's [`Origin`], and its bytes. Headers go
//! wherever a row goes, also through repartitions and queues. Each operator takes off those that it
//! makes untrue. Guests never see them, and no user's topic gets them.
//!
//! ```text
//! origin   format  flags  schema (with its length)  type name
//! ```

use std::sync::Arc;

use memchr::memmem;
use weir_pipeline::topology::{Format, LATE_PORT, Op, OperatorId, Part, Topology};

use crate::batch::Batch;
use crate::column::Column;
use crate::format::codec::{Found, Incoming, Origin, verbatim_header};
use crate::headers::{self, TYPE};
use crate::pack::{Pack, Unpack, packed};

const PRIVATE: &str = "weir.source.";
const KEY_ORIGIN: &str = "weir.source.key.origin";
const KEY_BYTES: &str = "weir.source.key";
const VALUE_ORIGIN: &str = "weir.source.value.origin";
const VALUE_BYTES: &str = "weir.source.value";
// Where Confluent's serializers may name the schema.
const KEY_SCHEMA: &str = "__key_schema_id";
const VALUE_SCHEMA: &str = "__value_schema_id";

/// An origin holds its position here, so the order is a stored format.
const FORMATS: [Format; 3] = [Format::Avro, Format::Protobuf, Format::JsonSchema];
const IN_HEADER: u8 = 1;
const PROJECTED: u8 = 2;

/// The names of one part's headers.
pub(crate) struct Names {
    origin: &'static str,
    bytes: &'static str,
    pub schema: &'static str,
}

pub(crate) fn names(part: Part) -> Names {
    match part {
        Part::Key => Names { origin: KEY_ORIGIN, bytes: KEY_BYTES, schema: KEY_SCHEMA },
        Part::Value => Names { origin: VALUE_ORIGIN, bytes: VALUE_BYTES, schema: VALUE_SCHEMA },
    }
}

pub(crate) fn is_private(name: &[u8]) -> bool {
    name.starts_with(PRIVATE.as_bytes())
}

pub(crate) fn type_name(part: Part, cell: &[u8]) -> Option<&str> {
    (part == Part::Value).then(|| str::from_utf8(headers::last(cell, TYPE)?).ok())?
}

pub(crate) fn incoming<'a>(part: Part, bytes: &'a [u8], cell: &'a [u8]) -> Incoming<'a> {
    let schema_header = headers::last(cell, names(part).schema);
    let is_verbatim = headers::last(cell, verbatim_header(part)).is_some();
    Incoming { bytes, schema_header, type_name: type_name(part, cell), is_verbatim }
}

/// Writes what a sink will want to know of one source's keys or values.
pub(crate) struct Recorder {
    part: Part,
    format: u8,
    notes_origin: bool,
    notes_bytes: bool,
}

impl Recorder {
    pub fn new(topology: &Topology, source: OperatorId, part: Part, format: Format) -> Self {
        let Names { origin, bytes, .. } = names(part);
        Self {
            part,
            format: FORMATS.iter().position(|&known| known == format).unwrap_or(0) as u8,
            notes_origin: reaches_sink(topology, source, part, origin),
            notes_bytes: reaches_sink(topology, source, part, bytes),
        }
    }

    /// Whether the record's own header of this name is used up or replaced.
    pub fn replaces(&self, name: &[u8]) -> bool {
        name == names(self.part).schema.as_bytes()
            || (self.part == Part::Value && name == TYPE.as_bytes())
    }

    pub fn note(&self, read: Incoming<'_>, found: &Found, cell: &mut Vec<u8>) {
        let names = names(self.part);
        if self.part == Part::Value && !found.type_name.is_empty() {
            headers::append(cell, TYPE.as_bytes(), Some(found.type_name.as_bytes()));
        }
        if self.notes_origin {
            let flags = read.schema_header.map_or(0, |_| IN_HEADER)
                | if found.is_projected { PROJECTED } else { 0 };
            let origin = packed(|out| {
                out.extend([self.format, flags]);
                out.cell(Some(&found.schema));
                out.extend_from_slice(found.type_name.as_bytes());
            });
            headers::append(cell, names.origin.as_bytes(), Some(&origin));
        }
        if self.notes_bytes {
            headers::append(cell, names.bytes.as_bytes(), Some(read.bytes));
        }
    }
}

pub(crate) fn origin(part: Part, cell: &[u8]) -> Option<Origin<'_>> {
    let mut parts = Unpack(headers::last(cell, names(part).origin)?);
    let [format, flags] = parts.array().ok()?;
    Some(Origin {
        format: *FORMATS.get(usize::from(format))?,
        schema: parts.cell().ok()??,
        is_in_header: flags & IN_HEADER != 0,
        type_name: str::from_utf8(parts.0).ok().filter(|name| !name.is_empty()),
        is_projected: flags & PROJECTED != 0,
        bytes: headers::last(cell, names(part).bytes),
    })
}

/// Returns the headers that no longer hold for a row that leaves an operator by `port`. Where a
/// guest decides row by row, [`of_child`] removes the rest.
///
/// Keys that are equal as JSON are one key to state, so they must leave it with equal bytes,
/// whichever each came with.
fn outdated_by(op: &Op, port: u32) -> &'static [&'static str] {
    match op {
        Op::Source(_) | Op::Receive { .. } | Op::Send(_) | Op::Sink(_) => &[],
        Op::Merge | Op::Filter(_) | Op::Branch { .. } | Op::FlatMap { .. } => &[],
        Op::Identify(_) | Op::Deduplicate(_) => &[],
        Op::Aggregate(_) if port == LATE_PORT => &[],
        Op::KeyBy(_) => &[KEY_BYTES, KEY_ORIGIN, KEY_SCHEMA],
        Op::Materialize(_) | Op::Throttle { .. } | Op::Process(_) => &[KEY_BYTES],
        Op::MapValues(_) => &[VALUE_BYTES],
        Op::LookupJoin(join) if join.joiner.function.is_some() => &[VALUE_BYTES],
        Op::LookupJoin(_) => &[VALUE_BYTES, VALUE_ORIGIN, TYPE],
        Op::Aggregate(_) | Op::StreamJoin(_) | Op::TableJoin(_) => {
            &[KEY_BYTES, VALUE_BYTES, VALUE_ORIGIN, TYPE]
        }
        Op::Regroup(_) => &[KEY_BYTES, KEY_ORIGIN, KEY_SCHEMA, VALUE_BYTES, VALUE_ORIGIN],
        Op::Subscribe(_) | Op::Answer(_) | Op::Resolve(_) => {
            &[KEY_BYTES, KEY_ORIGIN, KEY_SCHEMA, VALUE_BYTES, VALUE_ORIGIN, TYPE]
        }
    }
}

/// Takes the headers that an operator has made untrue off its result.
pub(crate) fn update(op: &Op, rows: &mut Batch, ports: &[u32]) {
    remove(rows, outdated_by(op, 0), |row| outdated_by(op, ports.get(row).copied().unwrap_or(0)));
}

/// Keeps out of a repartition topic what no sink behind it would use.
pub(crate) fn trim(topology: &Topology, send: OperatorId, rows: &mut Batch) {
    if topology.codecs.is_empty() {
        return;
    }
    let mut unused = Vec::new();
    for part in [Part::Key, Part::Value] {
        let Names { origin, bytes, .. } = names(part);
        unused.extend([origin, bytes].iter().filter(|it| !reaches_sink(topology, send, part, it)));
    }
    remove(rows, &unused, |_| &unused);
}

/// Removes from each row the headers that `of_row` names for it, which must be among `all`.
fn remove<'a>(rows: &mut Batch, all: &[&str], of_row: impl Fn(usize) -> &'a [&'a str]) {
    let Some(cells) = &rows.headers else { return };
    if all.iter().all(|name| memmem::find(cells.data(), name.as_bytes()).is_none()) {
        return;
    }
    let mut kept = Column::with_capacity(cells.len(), cells.data().len());
    for (row, cell) in cells.iter().enumerate() {
        let is_kept = |name: &[u8]| !is_among(of_row(row), name);
        kept.push_with(|out| headers::copy(cell.unwrap_or_default(), is_kept, out));
    }
    rows.headers = (!kept.data().is_empty()).then(|| Arc::new(kept));
}

fn is_among(names: &[&str], name: &[u8]) -> bool {
    names.iter().any(|known| known.as_bytes() == name)
}

/// Which parts of a guest's result are its parent's.
#[derive(Clone, Copy)]
pub(crate) struct Kept {
    pub key: bool,
    pub value: bool,
}

/// The headers of a row that a guest has made of another. `given` are those that it has set.
pub(crate) fn of_child(parent: &[u8], given: Option<&[u8]>, kept: Kept, out: &mut Vec<u8>) {
    let holds = |name: &[u8]| {
        (kept.key || !is_among(&[KEY_BYTES, KEY_ORIGIN, KEY_SCHEMA], name))
            && (kept.value || name != VALUE_BYTES.as_bytes())
    };
    headers::copy(given.unwrap_or(parent), |name| !is_private(name) && holds(name), out);
    headers::copy(parent, |name| is_private(name) && holds(name), out);
}

/// Whether a header of the rows that leave `start` can last until a sink that encodes `part`.
fn reaches_sink(topology: &Topology, start: OperatorId, part: Part, name: &str) -> bool {
    let mut reached = vec![false; topology.operators.len()];
    for id in start + 1..reached.len() {
        reached[id] = topology.feeders(id).into_iter().any(|(from, port)| {
            let op = &topology.operators[from].op;
            from == start || (reached[from] && !outdated_by(op, port).contains(&name))
        });
    }
    // No row reaches a source, so these are sinks.
    topology.codecs.iter().any(|codec| codec.part == part && reached[codec.operator])
}
