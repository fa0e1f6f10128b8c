//! Calls functions that take a [`Context`] or a [`Processor`] from `cargo test`.
//!
//! Other functions need no help: call them. To test whole pipelines, use `weir test`.
//!
//! ```
//! use weir::testing::{Event, TestNode};
//! use weir::{Processor, Record, Store};
//!
//! fn first_only(seen: Store<String, bool>, processor: &Processor) -> weir::Result {
//!     let key: &str = processor.key()?;
//!     if seen.get(key)?.is_some() {
//!         return processor.emit_to("repeats", Record::new("again"));
//!     }
//!     seen.put(key, &true)?;
//!     processor.emit(Record::new("new"))
//! }
//!
//! let node = TestNode::new().store("seen").port("repeats");
//! let event = Event::new().key("alice");
//! let run = || node.process(&event, |processor| first_only(processor.store("seen")?, processor));
//! assert_eq!(run()?.records[0].value, "new");
//! assert_eq!(run()?.records[0].port.as_deref(), Some("repeats"));
//! # Ok::<(), weir::Error>(())
//! ```

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;
use serde_json::Value;

use crate::binding::{Encodings, Node, Port, StoreSpec};
use crate::call::Call;
use crate::codec::Encoding;
use crate::column::{Column, ColumnWriter};
use crate::host::Host;
use crate::processor::{Run, Timeline};
use crate::wit::state::{Found, Page, Span, Writes};
use crate::{Context, Position, Processor, Result, Window, headers, wit};

/// weir's default formats.
const FORMATS: Encodings = Encodings { key: Encoding::String, value: Encoding::Json };

/// All of a record but its value, which the test passes to the function itself.
#[derive(Clone, Default)]
#[must_use]
pub struct Event {
    key: Option<Vec<u8>>,
    timestamp: i64,
    /// By their names in `host.fetch`.
    fields: BTreeMap<&'static str, Vec<u8>>,
}

impl Event {
    /// Has no key, and the timestamp 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Panics if the key cannot be serialized.
    pub fn key(self, key: impl Serialize) -> Self {
        let mut bytes = Vec::new();
        let present = FORMATS.key.encode(&key, &mut bytes).expect("a key that can be serialized");
        Self { key: present.then_some(bytes), ..self }
    }

    /// Also a processor's stream time and wall time.
    pub fn timestamp(self, timestamp: i64) -> Self {
        Self { timestamp, ..self }
    }

    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        headers::append(self.fields.entry("headers").or_default(), name, Some(value.as_ref()));
        self
    }

    pub fn window(self, window: Window) -> Self {
        self.number("window-start", window.start).number("window-end", window.end)
    }

    pub fn position(mut self, position: Position) -> Self {
        self.fields.insert("topic", position.topic.into());
        self.number("partition", position.partition.into()).number("offset", position.offset)
    }

    fn number(mut self, field: &'static str, number: i64) -> Self {
        self.fields.insert(field, number.to_le_bytes().into());
        self
    }

    /// Lends the event to `function` as a [`Context`].
    pub fn with_context<T>(&self, function: impl FnOnce(&Context) -> T) -> T {
        function(
            &Call::new(self.host(Entries::new()), self.row()).context(&TestNode::new().node, 0),
        )
    }

    fn host(&self, entries: Entries) -> Rc<TestHost> {
        Rc::new(TestHost { event: self.clone(), entries: entries.into() })
    }

    fn row(&self) -> wit::Batch {
        let (keys, values) = (column([self.key.as_deref()]), column([None]));
        wit::Batch { keys, values, timestamps: vec![self.timestamp] }
    }
}

/// A processor's node, whose stores last from one event to the next.
#[must_use]
pub struct TestNode {
    node: Node,
    entries: RefCell<Entries>,
}

/// By store and key.
type Entries = BTreeMap<(u32, Vec<u8>), Vec<u8>>;

/// What a processor did for one event, besides changing its stores.
#[derive(Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Effects {
    pub records: Vec<Emitted>,
    /// Each timer's name, and the time that it was set to or `None` if it was cancelled.
    pub timers: Vec<(String, Option<i64>)>,
}

/// A record that a processor emitted.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Emitted {
    /// `None` for the main output.
    pub port: Option<String>,
    /// `None` if it keeps the event's.
    pub key: Option<Value>,
    /// Null for a tombstone, and also for [`Record::unchanged`](crate::Record::unchanged).
    pub value: Value,
}

impl Default for TestNode {
    fn default() -> Self {
        let node = Node { name: "test".into(), inputs: vec![FORMATS], ..Node::default() };
        Self { node, entries: RefCell::default() }
    }
}

impl TestNode {
    /// Has no stores and no ports.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an empty store. It also serves as a table: fill it in an event of its own.
    pub fn store(mut self, name: &str) -> Self {
        let Encodings { key, value } = FORMATS;
        self.node.stores.push(StoreSpec { name: name.into(), key, value, read_only: false });
        self
    }

    pub fn port(mut self, name: &str) -> Self {
        self.node.ports.push(Port { name: name.into() });
        self
    }

    /// Runs one event. If `function` fails, the stores stay as they were.
    pub fn process(
        &self,
        event: &Event,
        function: impl FnOnce(&Processor) -> Result,
    ) -> Result<Effects> {
        let host = event.host(self.entries.borrow().clone());
        let call = Call::new(host.clone(), event.row());
        let timeline = Timeline::of_one_record(event.timestamp);
        let run = Run::new(&timeline, 0, None);
        function(&run.processor(&call, &self.node, 0))?;

        let wit::processor::Effects { output, unsent, timers, .. } = run.finish(1, None);
        host.apply(&unsent);
        self.entries.replace(host.entries.take());
        let names = Column::from(timers.names);
        let timers = timers.ops.iter().zip(timers.at).enumerate().map(|(cell, (&op, at))| {
            (
                String::from_utf8_lossy(names.get(cell).unwrap_or_default()).into(),
                (op != 0).then_some(at),
            )
        });
        Ok(Effects { records: self.records(output)?, timers: timers.collect() })
    }

    fn records(&self, output: wit::Output) -> Result<Vec<Emitted>> {
        let (keys, values) = (Column::from(output.rows.keys), Column::from(output.rows.values));
        let json = |cell: Option<&[u8]>| cell.map(serde_json::from_slice).transpose();
        let record = |(row, port): (usize, u32)| {
            Ok(Emitted {
                port: port.checked_sub(1).map(|port| self.node.ports[port as usize].name.clone()),
                key: json(keys.get(row))?,
                value: json(values.get(row))?.unwrap_or_default(),
            })
        };
        output.ports.into_iter().enumerate().map(record).collect()
    }
}

struct TestHost {
    event: Event,
    entries: RefCell<Entries>,
}

impl TestHost {
    fn apply(&self, writes: &Writes) {
        let (keys, values) =
            (Column::from(writes.keys.clone()), Column::from(writes.values.clone()));
        for (cell, &store) in writes.stores.iter().enumerate() {
            let key = (store, keys.get(cell).unwrap_or_default().into());
            match values.get(cell) {
                Some(value) => self.entries.borrow_mut().insert(key, value.into()),
                None => self.entries.borrow_mut().remove(&key),
            };
        }
    }
}

impl Host for TestHost {
    fn fetch(&self, _: u32, name: &str) -> Option<wit::Column> {
        Some(column([Some(&self.event.fields.get(name)?[..])]))
    }

    fn get(&self, store: u32, keys: &wit::Column) -> Found {
        let (keys, entries) = (Column::from(keys.clone()), self.entries.borrow());
        let value = |cell| Some(&entries.get(&(store, keys.get(cell)?.into()))?[..]);
        Found { values: column((0..keys.len()).map(value)), versions: vec![0; keys.len()] }
    }

    fn scan(&self, store: u32, span: &Span, unsent: &Writes) -> Page {
        self.apply(unsent);
        let within = |key: &Vec<u8>| {
            span.start.as_ref().is_none_or(|start| start <= key)
                && span.end.as_ref().is_none_or(|end| key < end)
        };
        let entries = self.entries.borrow();
        let mut found: Vec<_> =
            entries.iter().filter(|(at, _)| at.0 == store && within(&at.1)).collect();
        if span.reverse {
            found.reverse();
        }
        let more = found.len() > span.limit as usize;
        found.truncate(span.limit as usize);
        let keys = column(found.iter().map(|(at, _)| Some(&at.1[..])));
        let values = column(found.iter().map(|(_, value)| Some(&value[..])));
        Page { keys, found: Found { values, versions: vec![0; found.len()] }, more }
    }
}

fn column<'a>(cells: impl IntoIterator<Item = Option<&'a [u8]>>) -> wit::Column {
    let mut column = ColumnWriter::default();
    cells.into_iter().for_each(|cell| column.push(cell));
    column.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Record, Scan};

    #[test]
    fn an_event_is_the_context() {
        let (window, position) =
            (Window { start: 0, end: 9 }, Position { topic: "t", partition: 1, offset: 2 });
        let event = Event::new().key(7).timestamp(5).header("a", "1").header("a", "2");
        event.window(window).position(position).with_context(|context| {
            assert_eq!((context.key::<u8>().unwrap(), context.timestamp()), (7, 5));
            assert_eq!((context.header("a"), context.header("b")), (Some(&b"2"[..]), None));
            assert_eq!((context.window(), context.position()), (Some(window), Some(position)));
        });
    }

    #[test]
    fn a_failed_event_leaves_the_stores_alone() {
        let node = TestNode::new().store("notes");
        let failed = node.process(&Event::new(), |processor| {
            let notes = processor.store::<u8, u8>("notes")?;
            notes.put(&1, &1)?;
            Err(format!("saw {}", notes.iter().count()).into())
        });
        assert_eq!(failed.unwrap_err().to_string(), "saw 1");

        let effects = node.process(&Event::new().key("k"), |processor| {
            processor.timer("soon").set(10)?;
            processor.timer("later").cancel()?;
            processor.emit(Record::new(processor.table::<u8, u8>("notes")?.iter().count()).key("n"))
        });
        let records = vec![Emitted { port: None, key: Some("n".into()), value: 0.into() }];
        let timers = vec![("soon".into(), Some(10)), ("later".into(), None)];
        assert_eq!(effects.unwrap(), Effects { records, timers });
    }

    #[test]
    fn scans_cross_pages_in_both_directions() {
        let scanned = TestNode::new().store("numbers").process(&Event::new(), |processor| {
            let numbers = processor.store::<u32, u32>("numbers")?;
            (100..400).try_for_each(|number| numbers.put(&number, &number))?;
            let keys =
                |scan: Scan<u32, u32>| scan.map(|entry| entry.unwrap().0).collect::<Vec<_>>();
            assert_eq!(keys(numbers.iter()), Vec::from_iter(100..400));
            assert_eq!(keys(numbers.range(150..350)?), Vec::from_iter(150..350));
            assert_eq!(
                keys(numbers.range(..=350)?.descending()),
                Vec::from_iter((100..=350).rev())
            );
            assert_eq!(keys(numbers.prefix("2")?), Vec::from_iter(200..300));
            numbers.iter().try_for_each(|entry| numbers.delete(&entry?.0))?;
            assert_eq!(numbers.iter().count(), 0);
            Ok(())
        });
        scanned.unwrap();
    }
}
