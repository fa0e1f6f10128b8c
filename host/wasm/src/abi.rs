//! The types of `wit/plugin.wit`, which Wasmtime checks against each component.
//!
//! They are written out rather than generated so that whatever goes into a guest is borrowed:
//! a batch is copied once, straight into the guest's memory.

use wasmtime::component::{ComponentType, Lift, Lower};
use weir_engine::column::{self, MalformedColumn};
use weir_engine::guest;
use weir_pipeline::manifest;

use crate::message::shorten;

/// Declares WIT records that travel in the direction of the given trait.
macro_rules! records {
    ($direction:ident: $(
        $name:ident $(<$life:lifetime>)? { $($(#[$rename:meta])? $field:ident: $type:ty),* $(,)? }
    )*) => {$(
        #[derive(ComponentType, $direction)]
        #[component(record)]
        pub struct $name $(<$life>)? { $($(#[$rename])? pub $field: $type),* }
    )*};
}

records! { Lower:
    ColumnRef<'a> { data: &'a [u8], lengths: &'a [i32] }
    BatchRef<'a> { keys: ColumnRef<'a>, values: ColumnRef<'a>, timestamps: &'a [i64] }
    Plan<'a> { handles: &'a [u32], ops: &'a [u8], slots: &'a [u32], operands: &'a [u32] }
    Events<'a> {
        kinds: &'a [u8],
        rows: BatchRef<'a>,
        #[component(name = "stream-times")] stream_times: &'a [i64],
        fences: &'a [i64],
        #[component(name = "wall-time")] wall_time: i64,
    }
    Found { values: Column, versions: Vec<u32> }
    Page { keys: Column, found: Found, more: bool }
}

#[derive(ComponentType, Lift, Lower)]
#[component(record)]
pub struct Column {
    data: Vec<u8>,
    lengths: Vec<i32>,
}

records! { Lift:
    Batch { keys: Column, values: Column, timestamps: Vec<i64> }
    Field { name: String, cells: Column }
    Output { parents: Vec<u32>, ports: Vec<u32>, rows: Batch, fields: Vec<Field> }
    Failure { row: u32, message: String }
    Cells { values: Column, failures: Vec<Failure> }
    Selection { rows: Vec<u32>, failures: Vec<Failure> }
    Emitted { output: Output, failures: Vec<Failure> }
    Numbers { values: Vec<i64>, failures: Vec<Failure> }
    Folded { states: Column, results: Column, emptied: Vec<u32>, failure: Option<Failure> }

    Line { level: Level, message: String }
    Metric { name: String, instrument: Instrument, samples: Vec<f64> }

    Definition {
        name: String,
        kind: String,
        traits: Vec<String>,
        #[component(name = "state-version")] state_version: u32,
    }
    Manifest {
        sdk: String,
        definitions: Vec<Definition>,
        #[component(name = "settings-schema")] settings_schema: Option<String>,
    }
    Schedule {
        name: String,
        #[component(name = "interval-ms")] interval_ms: u64,
        #[component(name = "wall-clock")] wall_clock: bool,
    }
    Bound { handle: u32, schedules: Vec<Schedule> }

    Writes { events: Vec<u32>, stores: Vec<u32>, keys: Column, values: Column }
    Span { start: Option<Vec<u8>>, end: Option<Vec<u8>>, reverse: bool, limit: u32 }
    Timers { events: Vec<u32>, ops: Vec<u8>, keys: Column, names: Column, at: Vec<i64> }
    Effects { done: u32, failure: Option<String>, output: Output, unsent: Writes, timers: Timers }
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[allow(dead_code, reason = "only guests make these")]
pub enum Level {
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[allow(dead_code, reason = "only guests make these")]
pub enum Instrument {
    #[component(name = "counter")]
    Counter,
    #[component(name = "gauge")]
    Gauge,
    #[component(name = "histogram")]
    Histogram,
}

impl<'a> From<&'a column::Column> for ColumnRef<'a> {
    fn from(column: &'a column::Column) -> Self {
        Self { data: column.data(), lengths: column.lengths() }
    }
}

impl From<column::Column> for Column {
    fn from(column: column::Column) -> Self {
        let (data, lengths) = column.into_parts();
        Self { data, lengths }
    }
}

impl From<guest::Found> for Found {
    fn from(found: guest::Found) -> Self {
        Self { values: found.values.into(), versions: found.versions }
    }
}

impl From<guest::Page> for Page {
    fn from(page: guest::Page) -> Self {
        Self { keys: page.keys.into(), found: page.found.into(), more: page.more }
    }
}

impl From<Span> for guest::Span {
    fn from(Span { start, end, reverse, limit }: Span) -> Self {
        Self { start, end, reverse, limit }
    }
}

impl From<Schedule> for guest::Schedule {
    fn from(Schedule { name, interval_ms, wall_clock }: Schedule) -> Self {
        Self { name, interval_ms, wall_clock }
    }
}

impl From<Failure> for guest::RowFailure {
    fn from(failure: Failure) -> Self {
        Self { row: failure.row, message: shorten(failure.message) }
    }
}

impl From<Manifest> for manifest::Manifest {
    fn from(Manifest { sdk, definitions, settings_schema: _ }: Manifest) -> Self {
        let definitions = definitions.into_iter().map(|definition| manifest::Definition {
            name: definition.name,
            kind: definition.kind,
            traits: manifest::Traits::from_names(&definition.traits),
            state_version: definition.state_version,
        });
        Self { sdk, definitions: definitions.collect() }
    }
}

/// A value from a guest that has a counterpart in the engine.
pub trait Received {
    type Engine;
    fn receive(self) -> Result<Self::Engine, MalformedColumn>;
}

fn checked<T>(result: T, failures: Vec<Failure>) -> guest::Checked<T> {
    guest::Checked { result, failures: failures.into_iter().map(Into::into).collect() }
}

impl Received for Column {
    type Engine = column::Column;
    fn receive(self) -> Result<Self::Engine, MalformedColumn> {
        column::Column::from_parts(self.data, self.lengths)
    }
}

impl Received for Selection {
    type Engine = guest::Checked<Vec<u32>>;
    fn receive(self) -> Result<Self::Engine, MalformedColumn> {
        Ok(checked(self.rows, self.failures))
    }
}

impl Received for Numbers {
    type Engine = guest::Checked<Vec<i64>>;
    fn receive(self) -> Result<Self::Engine, MalformedColumn> {
        Ok(checked(self.values, self.failures))
    }
}

impl Received for Cells {
    type Engine = guest::Checked<column::Column>;
    fn receive(self) -> Result<Self::Engine, MalformedColumn> {
        Ok(checked(self.values.receive()?, self.failures))
    }
}

impl Received for Output {
    type Engine = guest::Emitted;
    fn receive(self) -> Result<Self::Engine, MalformedColumn> {
        let fields = self.fields.into_iter().map(|field| Ok((field.name, field.cells.receive()?)));
        Ok(guest::Emitted {
            parents: self.parents,
            ports: self.ports,
            keys: self.rows.keys.receive()?,
            values: self.rows.values.receive()?,
            timestamps: self.rows.timestamps,
            fields: fields.collect::<Result<_, _>>()?,
        })
    }
}

impl Received for Emitted {
    type Engine = guest::Checked<guest::Emitted>;
    fn receive(self) -> Result<Self::Engine, MalformedColumn> {
        Ok(checked(self.output.receive()?, self.failures))
    }
}

impl Received for Folded {
    type Engine = guest::Folded;
    fn receive(self) -> Result<Self::Engine, MalformedColumn> {
        Ok(guest::Folded {
            states: self.states.receive()?,
            results: self.results.receive()?,
            emptied: self.emptied,
            failure: self.failure.map(Into::into),
        })
    }
}

impl Received for Writes {
    type Engine = guest::Writes;
    fn receive(self) -> Result<Self::Engine, MalformedColumn> {
        let Self { events, stores, keys, values } = self;
        Ok(guest::Writes { events, stores, keys: keys.receive()?, values: values.receive()? })
    }
}

impl Received for Effects {
    type Engine = guest::Effects;
    fn receive(self) -> Result<Self::Engine, MalformedColumn> {
        let Timers { events, ops, keys, names, at } = self.timers;
        let keys = keys.receive()?;
        let names = names.receive()?;
        Ok(guest::Effects {
            done: self.done,
            failure: self.failure.map(shorten),
            output: self.output.receive()?,
            unsent: self.unsent.receive()?,
            timers: guest::TimerChanges { events, ops, keys, names, at },
        })
    }
}
