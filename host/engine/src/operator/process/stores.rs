//! A processor's stores, as the guest reaches them during one call.

use weir_pipeline::topology::{Format, OperatorId, StoreId, StoreSpec, Topology};

use super::old_versions::OldVersions;
use crate::call::{self, Fields};
use crate::column::Column;
use crate::format;
use crate::guest::{Found, Host, Page, Span, Writes};
use crate::pack::successor;
use crate::state::{AsOf, Overlay, table};
use crate::step::WORK_LIMIT;
use crate::store::{KeyRange, StoreError};
use crate::stored::Stored;

/// One checked write, with its key as the store has it.
pub(super) struct StoreWrite {
    pub event: usize,
    pub store: StoreId,
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

/// The host that a processor reads and writes its stores through.
pub(super) struct StoreAccess<'a> {
    pub fields: Fields<'a>,
    pub overlays: &'a mut [Overlay],
    pub old_versions: &'a mut OldVersions,
    pub owner: OperatorId,
    /// The node's stores in the guest's order, each with the state version that its current values
    /// have.
    pub stores: &'a [(StoreId, u32)],
    pub version: u32,
    /// The moment of the call's first event. The next field is the stream time then.
    pub as_of: AsOf<'a>,
    pub stream_time: i64,
    /// The guest's writes so far. Those that a scan followed are provisionally in the overlays too.
    pub writes: Vec<StoreWrite>,
    /// The stream time at which something that the guest was shown expires.
    pub valid_until: i64,
    /// A failure of the store, which ends the call but is no fault of the guest's.
    pub store_error: Option<StoreError>,
}

/// Converts a key from the guest, which sees numbers as JSON, to the bytes that a store or topic
/// has.
pub(super) fn wire_key(key_format: Format, key: Option<&[u8]>) -> Result<Vec<u8>, String> {
    let mut wire = Vec::new();
    match key.map(|key| format::convert(format::held(key_format), key_format, key, &mut wire)) {
        Some(Ok(true)) => Ok(wire),
        Some(Err(cause)) => Err(format!("a key does not fit its format: {cause}")),
        _ => Err("a store or a timer was given no key".into()),
    }
}

impl<'a> StoreAccess<'a> {
    fn topology(&self) -> &'a Topology {
        self.fields.topology
    }

    fn store(&self, number: u32) -> Result<(StoreId, u32, &'a StoreSpec), String> {
        let &(id, version) =
            self.stores.get(number as usize).ok_or("the node has no such store")?;
        Ok((id, version, &self.topology().stores[id]))
    }

    /// The guest's own stores are as it left them; tables are as the call's first event found them.
    fn as_of(&self, spec: &StoreSpec) -> Option<AsOf<'a>> {
        (spec.owner != self.owner).then_some(self.as_of)
    }

    pub fn take_writes(&mut self, writes: Writes) -> Result<(), String> {
        let count = writes.events.len();
        let in_order = self
            .writes
            .last()
            .map(|write| write.event as u32)
            .iter()
            .chain(&writes.events)
            .is_sorted();
        let in_range =
            writes.events.last().is_none_or(|&last| (last as usize) < self.fields.rows.len());
        if [writes.stores.len(), writes.keys.len(), writes.values.len()] != [count; 3]
            || !in_order
            || !in_range
        {
            return Err(call::malformed(
                "writes that are out of order, out of range or of unequal lengths",
            )
            .message);
        }
        for write in 0..count {
            let (store, _, spec) = self.store(writes.stores[write])?;
            if spec.owner != self.owner {
                return Err(format!(
                    "the table `{}` is in `reads`, so it cannot be written",
                    spec.label
                ));
            }
            let key = wire_key(spec.key_format, writes.keys.get(write))?;
            let value = writes.values.get(write).map(<[u8]>::to_vec);
            self.writes.push(StoreWrite {
                event: writes.events[write] as usize,
                store,
                key,
                value,
            });
        }
        Ok(())
    }

    fn note<T>(&mut self, outcome: Result<Result<T, String>, StoreError>) -> Result<T, String> {
        outcome.unwrap_or_else(|error| Err(self.store_error.insert(error).to_string()))
    }
}

/// Collects what the guest is shown of one store.
struct Shown<'a> {
    id: StoreId,
    spec: &'a StoreSpec,
    is_own: bool,
    /// The store's state version, and the processor's.
    versions: (u32, u32),
    stream_time: i64,
    found: Found,
    valid_until: i64,
}

impl Shown<'_> {
    /// Adds a stored value, and returns whether there was one. With `in_scan` an absent one is left
    /// out.
    fn push(
        &mut self,
        store_key: &[u8],
        stored: Option<Stored<'_>>,
        old_versions: &mut OldVersions,
        in_scan: bool,
    ) -> Result<bool, String> {
        let stored = table::live(self.spec, stored, self.stream_time);
        if let Some((since, ttl)) = stored.and_then(|stored| stored.aging_since).zip(self.spec.ttl)
        {
            self.valid_until = self.valid_until.min(since + ttl);
        }
        let version = stored.map_or(self.versions.0, |stored| stored.version);
        let migrated;
        let value = match stored {
            Some(stored) if !self.is_own && version != self.versions.0 => {
                migrated =
                    old_versions.value(self.id, table::key_of_row(self.spec, store_key), stored)?;
                migrated.as_deref()
            }
            stored => stored.and_then(|stored| stored.value),
        };
        if value.is_some() || !in_scan {
            self.found.values.push(value);
            self.found.versions.push(if self.is_own { version } else { self.versions.1 });
        }
        Ok(value.is_some())
    }
}

impl<'a> StoreAccess<'a> {
    fn shown(&self, id: StoreId, spec: &'a StoreSpec, version: u32) -> Shown<'a> {
        let is_own = spec.owner == self.owner;
        let versions = (version, self.version);
        Shown {
            id,
            spec,
            is_own,
            versions,
            stream_time: self.stream_time,
            found: Found::default(),
            valid_until: self.valid_until,
        }
    }

    fn read_keys(
        &mut self,
        id: StoreId,
        shown: &mut Shown<'_>,
        keys: &[Vec<u8>],
    ) -> Result<Result<(), String>, StoreError> {
        let as_of = self.as_of(shown.spec);
        let store = &mut self.overlays[id];
        store.prefetch(keys.iter().map(Vec::as_slice))?;
        for key in keys {
            if let Err(message) =
                shown.push(key, store.get_as_of(key, as_of)?, self.old_versions, false)
            {
                return Ok(Err(message));
            }
        }
        Ok(Ok(()))
    }

    /// Reads a range into `shown`. Returns the keys, and whether there are more.
    fn read_span(
        &mut self,
        id: StoreId,
        shown: &mut Shown<'_>,
        mut span: Span,
    ) -> Result<Result<(Column, bool), String>, StoreError> {
        let spec = shown.spec;
        let limit = (span.limit as usize).min(WORK_LIMIT);
        let mut keys = Column::default();
        loop {
            let range = KeyRange {
                start: span.start.as_deref().unwrap_or_default(),
                end: span.end.as_deref(),
                reverse: span.reverse,
            };
            let as_of = self.as_of(spec);
            let entries = self.overlays[id].scan(range, limit.max(64), as_of)?;
            for entry in entries.iter() {
                let (key, stored) = entry?;
                if table::live(spec, Some(stored), self.stream_time).is_none() {
                    continue;
                }
                if keys.len() == limit {
                    return Ok(Ok((keys, true)));
                }
                match shown.push(key, Some(stored), self.old_versions, true) {
                    Ok(true) => keys.push(Some(table::key_of_row(spec, key))),
                    Ok(false) if self.old_versions.has_hidden_enough(id, limit) => {
                        return Ok(Ok((keys, false)));
                    }
                    Ok(false) => {}
                    Err(message) => return Ok(Err(message)),
                }
            }
            match entries.last_key().filter(|_| entries.more) {
                None => return Ok(Ok((keys, false))),
                Some(_) if !keys.is_empty() => return Ok(Ok((keys, true))),
                Some(last) if span.reverse => span.end = Some(last.to_vec()),
                Some(last) => span.start = Some(successor(last)),
            }
        }
    }
}

impl Host for StoreAccess<'_> {
    fn fetch(&mut self, input: u32, name: &str) -> Option<Column> {
        self.fields.fetch(input, name)
    }

    fn get(&mut self, store: u32, keys: Column) -> Result<Found, String> {
        let (id, version, spec) = self.store(store)?;
        let store_key =
            |key| Ok(table::row_key(spec, &wire_key(spec.key_format, key)?).into_owned());
        let keys = keys.iter().map(store_key).collect::<Result<Vec<_>, String>>()?;
        let mut shown = self.shown(id, spec, version);
        let outcome = self.read_keys(id, &mut shown, &keys);
        self.valid_until = shown.valid_until;
        self.note(outcome).map(|()| shown.found)
    }

    fn scan(&mut self, store: u32, span: Span, unsent: Writes) -> Result<Page, String> {
        let earlier = self.writes.len();
        self.take_writes(unsent)?;
        for StoreWrite { store, key, value, .. } in &self.writes[earlier..] {
            let stored = value
                .as_ref()
                .map(|value| Stored { version: self.version, ..Stored::new(0, value) });
            self.overlays[*store].put(key, stored, self.as_of.place);
        }
        let (id, version, spec) = self.store(store)?;
        let bound =
            |bound: Option<Vec<u8>>| bound.map(|bound| span_bound(spec, &bound)).transpose();
        let end = bound(span.end)?.or(table::rows_end(spec).map(<[u8]>::to_vec));
        let span = Span { start: bound(span.start)?, end, ..span };
        let mut shown = self.shown(id, spec, version);
        let outcome = self.read_span(id, &mut shown, span);
        self.valid_until = shown.valid_until;
        let (keys, more) = self.note(outcome)?;
        Ok(Page {
            keys: call::guest_keys(spec.key_format, &keys).into_owned(),
            found: shown.found,
            more,
        })
    }
}

/// Converts a bound of a scan to a store key. A guest that pages asks for what follows a key by
/// adding a zero byte, to a number's text too.
fn span_bound(spec: &StoreSpec, bound: &[u8]) -> Result<Vec<u8>, String> {
    let key =
        match bound.strip_suffix(&[0]).filter(|_| format::held(spec.key_format) != spec.key_format)
        {
            Some(number) => successor(&wire_key(spec.key_format, Some(number))?),
            None => wire_key(spec.key_format, Some(bound))?,
        };
    Ok(table::row_key(spec, &key).into_owned())
}
