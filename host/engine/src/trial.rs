//! Has a function read one of its stored values without a record, to show that it can.

use weir_pipeline::topology::{Fold, FunctionId, Op, Process, StoreId, StoreKind, Topology};

use crate::batch::{Batch, Row};
use crate::call::{self, Caller, accumulator};
use crate::changelog;
use crate::column::Column;
use crate::failure::Interrupt;
use crate::guest::{Call, Checked, Events, FoldOp, Found, Guest, Host, Page, Span, Trap, Writes};
use crate::lineage::Place;
use crate::record::Record;
use crate::state::{table, windows};
use crate::stored::Stored;

/// The kind of event that asks a processor to read a store.
const CHECK_EVENT: u8 = 3;

/// Returns the functions that give a store's values their form. A cogroup has several.
pub fn functions(topology: &Topology, store: StoreId) -> Vec<FunctionId> {
    match &topology.operators[topology.stores[store].owner].op {
        // The plan already protects their state.
        _ if topology.built_in_aggregate(store).is_some() => Vec::new(),
        Op::Aggregate(aggregate) if aggregate.store == store => (aggregate.folds.iter())
            .filter_map(|fold| match fold {
                Fold::Function(function) => Some(*function),
                Fold::Count => None,
            })
            .collect(),
        Op::Process(process) if process.timers != store => vec![process.function],
        _ => Vec::new(),
    }
}

/// Reads the value in a record of the store's changelog, through `migrate` if its version is
/// another. The error says why that failed.
pub fn read(
    topology: &Topology,
    store: StoreId,
    record: Record<'_>,
    guest: &mut dyn Guest,
) -> Result<(), String> {
    let spec = &topology.stores[store];
    let mut keys = Column::default();
    let mut values = Column::default();
    changelog::restore(record, &mut keys, &mut values).map_err(|error| error.to_string())?;
    let (Some(store_key), Some(value)) = (keys.get(0), values.get(0)) else { return Ok(()) };
    let stored = Stored::read(value).map_err(|_| "it is damaged")?;
    // Besides its rows, a store may hold an index of windows or older versions.
    let (window, key) = match spec.kind {
        StoreKind::Windowed(_) => match windows::read_key(store_key) {
            Ok((None, _)) => return Ok(()),
            parts => parts.map_err(|_| "its key is damaged")?,
        },
        _ if table::rows_end(spec).is_some_and(|end| store_key >= end) => return Ok(()),
        _ => (None, table::key_of_row(spec, store_key)),
    };
    let row = Row::timed(Some(key), stored.value, stored.timestamp, Place::default());
    let rows: Batch = [Row { window, ..row }].into_iter().collect();
    let mut caller = Caller::detached(guest, topology);
    match &topology.operators[spec.owner].op {
        Op::Process(process) => read_entry(&mut caller, process, store, &rows, stored.version),
        _ => read_accumulator(&mut caller, store, rows, stored.version),
    }
}

fn read_accumulator(
    caller: &mut Caller<'_>,
    store: StoreId,
    mut rows: Batch,
    version: u32,
) -> Result<(), String> {
    let topology = caller.topology;
    let key_format = caller.topology.stores[store].key_format;
    let Some(owner) = accumulator::owner(topology, store) else { return Ok(()) };
    let migrated = caller.migrate(owner, || rows.clone(), &[Some(version)], key_format);
    if let Some(migrated) = migrated.transpose() {
        rows = rows.with_values(settle(migrated)?);
    }
    for function in functions(topology, store) {
        if caller.info(function).traits.check {
            settle(caller.call(function, &rows, key_format, |guest, call, _| {
                accumulator::apply_to_each(guest, call, FoldOp::Check).map(|_| nothing())
            }))?;
        }
    }
    Ok(())
}

fn read_entry(
    caller: &mut Caller<'_>,
    process: &Process,
    store: StoreId,
    rows: &Batch,
    version: u32,
) -> Result<(), String> {
    let topology = caller.topology;
    let spec = &caller.topology.stores[store];
    if !caller.info(process.function).traits.check {
        return Ok(());
    }
    let name = spec.label.split_once('.').map_or("", |(_, name)| name);
    let names: Column = [Some(name.as_bytes())].into_iter().collect();
    // `migrate` may ask for the event's key, which is most often the entry's.
    let input_key = topology.shape_along(topology.operators[spec.owner].inputs[0]).key;
    let keys = match input_key == spec.key_format {
        true => call::guest_keys(input_key, &rows.keys).into_owned(),
        false => Column::nulls(1),
    };
    settle(caller.call(process.function, rows, spec.key_format, |guest, call, _| {
        let times = call.timestamps;
        let events =
            Events { kinds: &[CHECK_EVENT], stream_times: times, fences: times, wall_time: 0 };
        let function = call.function;
        let mut host = OneEntry { call, version };
        let call =
            Call { function, keys: &keys, values: &names, timestamps: times, host: &mut host };
        let failure = guest.process(call, events)?.failure;
        failure.map_or_else(|| Ok(nothing()), |message| Err(Trap::crashed(message)))
    }))
    .map(drop)
}

/// The reply of a call that is made only to see whether it fails.
fn nothing() -> Checked<Vec<u32>> {
    Checked::default()
}

/// The result of a call with one row, or why there is none.
fn settle<T>(outcome: Result<Checked<T>, Interrupt>) -> Result<T, String> {
    let Checked { result, mut failures } = outcome.map_err(|it| it.into_error().to_string())?;
    failures.pop().map_or(Ok(result), |failure| Err(failure.message))
}

/// A host in whose stores a scan finds only the row of `call`.
struct OneEntry<'a> {
    call: Call<'a>,
    version: u32,
}

impl Host for OneEntry<'_> {
    fn fetch(&mut self, input: u32, name: &str) -> Option<Column> {
        self.call.host.fetch(input, name)
    }

    fn get(&mut self, _: u32, keys: Column) -> Result<Found, String> {
        Ok(Found { values: Column::nulls(keys.len()), versions: vec![self.version; keys.len()] })
    }

    fn scan(&mut self, _: u32, _: Span, _: Writes) -> Result<Page, String> {
        let found = Found { values: self.call.values.clone(), versions: vec![self.version] };
        Ok(Page { keys: self.call.keys.clone(), found, more: false })
    }
}
