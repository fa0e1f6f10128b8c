//! A database behind a write buffer.
//!
//! The changelog has every write, so RocksDB needs no log. A full buffer becomes one sorted file, without
//! what was overwritten or has expired meanwhile. A crash loses the buffer, which a restore replays.

use std::cmp::Ordering;
use std::iter::Peekable;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use weir_engine::column::Column;
use weir_engine::store::{KeyRange, StoreError, Visitor, Write};

use crate::buffer::Buffer;
use crate::database::{Database, Source};
use crate::order::Entry;

/// A buffer is written at this age, or once it has taken this many times its size. Both bound what a
/// restore must replay after a crash.
pub const OLDEST: Duration = Duration::from_secs(if cfg!(test) { 2 } else { 60 });
const MOST_TURNOVER: usize = 4;
/// Every read checks each deleted range of its space.
const MOST_RANGES: usize = 64;
pub const COMPACTION_POLL: Duration = Duration::from_millis(20);

pub struct Buffered {
    pub database: Database,
    buffers: RwLock<Buffers>,
    /// Held while a buffer is written.
    flushing: Mutex<()>,
}

#[derive(Default)]
struct Buffers {
    open: Buffer,
    /// The earlier buffer, until the database has it.
    closed: Arc<Buffer>,
    /// Why the closed buffer could not be written. It stays, so that reads are still right.
    failure: Option<StoreError>,
}

/// How soon the open buffer should be written.
#[derive(PartialEq, Eq)]
pub enum Urgency {
    None,
    Due,
    /// The buffers have outgrown their memory, so the writer must wait.
    Overdue,
}

impl Buffered {
    pub fn new(database: Database) -> Self {
        Self { database, buffers: RwLock::default(), flushing: Mutex::default() }
    }

    pub fn get(&self, space: &str, keys: &Column) -> Result<Column, StoreError> {
        let Some(prefix) = self.database.prefix(space) else {
            return Ok(Column::nulls(keys.len()));
        };
        let key = |row: usize| keys.get(row).unwrap_or_default();
        let mut buffered = Column::with_capacity(keys.len(), 0);
        let mut unknown = Vec::new();
        let buffers = self.buffers.read();
        for row in 0..keys.len() {
            let found = buffers.open.get(prefix, key(row));
            let found = found.or_else(|| buffers.closed.get(prefix, key(row)));
            unknown.extend(found.is_none().then_some(row));
            buffered.push(found.flatten());
        }
        drop(buffers);
        if unknown.is_empty() {
            return Ok(buffered);
        }
        let stored = self.database.get(prefix, unknown.iter().map(|&row| key(row)))?;
        if stored.len() == keys.len() {
            return Ok(stored);
        }
        let mut stored = unknown.into_iter().zip(stored.iter()).peekable();
        let cell = |row| stored.next_if(|it| it.0 == row).map_or(buffered.get(row), |it| it.1);
        Ok((0..keys.len()).map(cell).collect())
    }

    pub fn scan(
        &self,
        space: &str,
        range: KeyRange<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<(), StoreError> {
        let Some(prefix) = self.database.prefix(space).filter(|_| !range.is_empty()) else {
            return Ok(());
        };
        let order =
            |one: &[u8], other: &[u8]| if range.reverse { other.cmp(one) } else { one.cmp(other) };
        let Buffers { open, closed, .. } = &*self.buffers.read();
        let is_kept =
            |(key, _): &Entry<'_>| !open.deleted_ranges(prefix).any(|it| it.contains(key));
        let mut newer = open.scan(prefix, range).peekable();
        let mut older = closed.scan(prefix, range).filter(is_kept).peekable();
        let mut buffered = std::iter::from_fn(|| merged(&mut newer, &mut older, order)).peekable();
        let deleted = open.deleted_ranges(prefix).chain(closed.deleted_ranges(prefix));
        let mut cursor = self.database.cursor(prefix, range);
        loop {
            let stored = cursor.entry()?;
            if let Some(hidden) =
                stored.and_then(|(key, _)| deleted.clone().find(|it| it.contains(&key)))
            {
                cursor.pass(hidden);
                continue;
            }
            let comes_first =
                |it: &Entry<'_>| stored.is_none_or(|(key, _)| order(it.0, key).is_le());
            let next = buffered.next_if(comes_first);
            let Some((key, value)) = next.or(stored.map(|(key, value)| (key, Some(value)))) else {
                return Ok(());
            };
            if value.is_some_and(|value| visit(key, value).is_break()) {
                return Ok(());
            }
            if stored.is_some_and(|stored| stored.0 == key) {
                cursor.advance();
            }
        }
    }

    pub fn write(&self, writes: &[Write<'_>]) -> Result<(), StoreError> {
        let mut bytes = 0;
        let mut prefixes = Vec::new();
        for write in writes {
            prefixes.push(match *write {
                Write::Put { space, keys, values } => {
                    bytes += Buffer::bytes_for(keys, values);
                    Some(self.database.prefix_or_new(space)?)
                }
                Write::DeleteRange { space, start, end } => {
                    self.database.prefix(space).filter(|_| start < end)
                }
            });
        }
        if prefixes.iter().all(Option::is_none) {
            return Ok(());
        }
        let Buffers { open, failure, .. } = &mut *self.buffers.write();
        failure.clone().map_or(Ok(()), Err)?;
        if u32::try_from(open.bytes() + bytes).is_err() {
            return Err(StoreError(format!("a write of {bytes} bytes is too large")));
        }
        open.reserve(bytes, self.database.tuning.buffer_bytes);
        for (write, prefix) in writes.iter().zip(prefixes) {
            match (*write, prefix) {
                (Write::Put { keys, values, .. }, Some(prefix)) => open.put(prefix, keys, values),
                (Write::DeleteRange { start, end, .. }, Some(prefix)) => {
                    open.delete_range(prefix, start, end)
                }
                (_, None) => {}
            }
        }
        Ok(())
    }

    pub fn urgency(&self) -> Urgency {
        let limit = self.database.tuning.buffer_bytes;
        let Buffers { open, closed, .. } = &*self.buffers.read();
        let is_due = open.bytes() >= limit
            || open.written_bytes >= MOST_TURNOVER * limit
            || open.first_write.is_some_and(|it| it.elapsed() >= OLDEST / 2)
            || open.prefixes().any(|it| open.deleted_ranges(it).count() >= MOST_RANGES);
        match is_due {
            true if open.bytes() + closed.bytes() >= 2 * limit => Urgency::Overdue,
            true => Urgency::Due,
            false => Urgency::None,
        }
    }

    /// Has the database hold every write so far.
    pub fn flush(&self) -> Result<(), StoreError> {
        self.flush_if(|| true)
    }

    /// Writes the buffer if `is_wanted` still holds, once no other thread is writing one.
    fn flush_if(&self, is_wanted: impl FnOnce() -> bool) -> Result<(), StoreError> {
        let _only = self.flushing.lock();
        self.buffers.read().failure.clone().map_or(Ok(()), Err)?;
        if self.buffers.read().open.first_write.is_none() || !is_wanted() {
            return Ok(());
        }
        let closed = {
            let Buffers { open, closed, .. } = &mut *self.buffers.write();
            *closed = Arc::new(std::mem::take(open));
            Arc::clone(closed)
        };
        let outcome = self.ingest(&closed);
        match &outcome {
            Ok(()) => self.buffers.write().closed = Arc::default(),
            Err(error) => self.buffers.write().failure = Some(error.clone()),
        }
        outcome
    }

    /// Writes the buffer if it is due, at a pace that compaction can follow.
    pub fn flush_if_due(&self) -> Result<(), StoreError> {
        while self.urgency() != Urgency::None && self.database.is_congested() {
            thread::sleep(COMPACTION_POLL);
        }
        self.flush_if(|| self.urgency() != Urgency::None)
    }

    fn ingest(&self, buffer: &Buffer) -> Result<(), StoreError> {
        self.database.ingest(Source::Buffer, |table| {
            buffer.prefixes().try_for_each(|prefix| {
                buffer.deleted_ranges(prefix).try_for_each(|it| table.delete_range(prefix, it))?;
                buffer.scan(prefix, KeyRange::default()).try_for_each(|it| table.put(prefix, it))
            })
        })
    }
}

/// Takes the first entry of two sequences that are in `order`. Of two for one key, the newer counts.
fn merged<'a>(
    newer: &mut Peekable<impl Iterator<Item = Entry<'a>>>,
    older: &mut Peekable<impl Iterator<Item = Entry<'a>>>,
    order: impl Fn(&[u8], &[u8]) -> Ordering,
) -> Option<Entry<'a>> {
    let Some(&(key, _)) = newer.peek() else { return older.next() };
    older.next_if(|it| it.0 == key);
    older.next_if(|it| order(it.0, key).is_lt()).or_else(|| newer.next())
}
