//! Calls guests, distrusts what they return, and finds the row to blame for a trap.

pub(crate) mod accumulator;
mod fields;
mod inline;
mod reply;

use std::borrow::Cow;

pub(crate) use fields::{Fields, Origins, window_field};
pub(crate) use reply::{Reply, check_emitted};
use weir_pipeline::topology::{Format, FunctionId, Partitioner, Topology};

use self::inline::InlineGuest;
use crate::batch::{Batch, Row};
use crate::column::Column;
use crate::failure::{Interrupt, TaskError};
use crate::guest::{Call, Checked, FunctionInfo, Guest, RowFailure, Trap, TrapKind};
use crate::lineage::Place;
use crate::{format, partition};

/// A guest, with what the engine needs to call it and to check its replies.
pub(crate) struct Caller<'a> {
    pub guest: &'a mut dyn Guest,
    pub topology: &'a Topology,
    pub origins: Origins<'a>,
    /// Whether this is a step with several inputs, which [`Interrupt::Singly`] can split.
    pub can_split: bool,
}

impl<'a> Caller<'a> {
    /// Makes a caller for work outside a step, where no input record stands behind the rows.
    pub fn detached(guest: &'a mut dyn Guest, topology: &'a Topology) -> Self {
        Self { guest, topology, origins: &|_| None, can_split: false }
    }

    /// Returns what the function can do and what it needs, wherever its code is.
    pub fn info(&self, function: FunctionId) -> &FunctionInfo {
        match self.topology.functions[function].inline() {
            Some(inline) => inline::info(inline),
            None => self.guest.info(function),
        }
    }

    /// Calls `function` on all of `rows`. After a trap it calls it on each alone, so only rows
    /// that fail by themselves are reported. Failures are in row order, one for a row at most.
    pub fn call<T: Reply>(
        &mut self,
        function: FunctionId,
        rows: &Batch,
        key_format: Format,
        mut invoke: impl FnMut(&mut dyn Guest, Call<'_>, usize) -> Result<Checked<T>, Trap>,
    ) -> Result<Checked<T>, Interrupt> {
        if rows.is_empty() {
            return Ok(Checked::default());
        }
        let trap =
            match self.attempt(function, rows, key_format, |guest, call| invoke(guest, call, 0))? {
                Ok(checked) => return Ok(checked),
                Err(trap) => trap,
            };
        let mut all = Checked::<T>::default();
        for row in 0..rows.len() {
            // Even a lone row gets a fresh instance, since earlier rows may have spoiled the last.
            let outcome = if rows.len() == 1 && trap.kind == TrapKind::TimedOut {
                Err(trap.clone())
            } else {
                let alone = rows.slice(row..row + 1);
                self.attempt(function, &alone, key_format, |guest, call| invoke(guest, call, row))?
            };
            let (result, message) = match outcome {
                Ok(Checked { result, mut failures }) => {
                    (result, failures.pop().map(|failure| failure.message))
                }
                Err(trap) => (T::default(), Some(trap.message)),
            };
            all.result.append(message.is_none().then_some(result), row as u32);
            all.failures.extend(message.map(|message| RowFailure { row: row as u32, message }));
        }
        Ok(all)
    }

    fn attempt<T: Reply>(
        &mut self,
        function: FunctionId,
        rows: &Batch,
        key_format: Format,
        invoke: impl FnOnce(&mut dyn Guest, Call<'_>) -> Result<Checked<T>, Trap>,
    ) -> Result<Result<Checked<T>, Trap>, Interrupt> {
        let keys = guest_keys(key_format, &rows.keys);
        let mut host = Fields { rows, keys: &keys, origins: self.origins, topology: self.topology };
        let call = Call {
            function,
            keys: &keys,
            values: &rows.values,
            timestamps: &rows.timestamps,
            host: &mut host,
        };
        let outcome = match self.topology.functions[function].inline() {
            Some(inline) => invoke(&mut InlineGuest(inline), call),
            None => invoke(self.guest, call),
        };
        let outcome = outcome.and_then(|mut checked| {
            checked.failures.sort_by_key(|failure| failure.row);
            checked.failures.dedup_by_key(|failure| failure.row);
            if checked.failures.last().is_some_and(|failure| failure.row as usize >= rows.len()) {
                return Err(malformed("a failure for a row that it was not given"));
            }
            checked.result.check(rows.len()).map_err(malformed)?;
            Ok(checked)
        });
        self.screen(outcome)
    }

    /// Lets through the traps that a row may be blamed for here and now.
    pub fn screen<T>(&self, outcome: Result<T, Trap>) -> Result<Result<T, Trap>, Interrupt> {
        match outcome {
            Err(Trap { kind: TrapKind::Unavailable, message }) => {
                Err(TaskError::Fatal(message).into())
            }
            Err(Trap { kind: TrapKind::TimedOut, .. }) if self.can_split => Err(Interrupt::Singly),
            outcome => Ok(outcome),
        }
    }

    /// Returns the partition of each row's key. Null keys stay on `home`, which keeps their order.
    pub fn partitions(
        &mut self,
        partitioner: Partitioner,
        rows: &Batch,
        key_format: Format,
        count: u32,
        home: u32,
    ) -> Result<Checked<Vec<u32>>, Interrupt> {
        let place =
            |key: Option<&[u8]>| key.and_then(|key| partition::built_in(partitioner, key, count));
        let stay = home % count.max(1);
        let result = rows.keys.iter().map(|key| place(key).unwrap_or(stay)).collect();
        let mut placed = Checked::<Vec<u32>> { result, failures: Vec::new() };
        let Partitioner::Function(function) = partitioner else { return Ok(placed) };

        let keyed: Vec<u32> =
            (0..rows.len() as u32).filter(|&row| !rows.keys.is_null(row as usize)).collect();
        let keys = rows.gather(&keyed).with_values(Column::nulls(keyed.len()));
        let Checked { result, failures } =
            self.call(function, &keys, key_format, |guest, call, _| {
                guest.select_partition(call, count)
            })?;
        let mut failures = failures.into_iter().peekable();
        for (position, (&row, chosen)) in keyed.iter().zip(result).enumerate() {
            let message = match failures.next_if(|failure| failure.row as usize == position) {
                Some(failure) => failure.message,
                None if (0..count.into()).contains(&chosen) => {
                    placed.result[row as usize] = chosen as u32;
                    continue;
                }
                None => format!("it chose partition {chosen}, but the topic has {count}"),
            };
            placed.failures.push(RowFailure { row, message });
        }
        Ok(placed)
    }

    /// Like [`Self::partitions`], for bare keys that no record stands behind.
    pub fn partitions_of_keys<'k>(
        &mut self,
        partitioner: Partitioner,
        keys: impl IntoIterator<Item = Option<&'k [u8]>>,
        key_format: Format,
        count: u32,
        home: u32,
    ) -> Result<Checked<Vec<u32>>, TaskError> {
        let rows = keys.into_iter().map(|key| Row::timed(key, None, 0, Place::default())).collect();
        self.partitions(partitioner, &rows, key_format, count, home).map_err(Interrupt::into_error)
    }
}

pub(crate) fn malformed(what: &str) -> Trap {
    Trap::crashed(format!("the plugin broke the guest contract: it returned {what}"))
}

/// Converts keys to the encoding that guests read.
pub(crate) fn guest_keys(key_format: Format, keys: &Column) -> Cow<'_, Column> {
    if format::held(key_format) == key_format.plain() {
        return Cow::Borrowed(keys);
    }
    let mut converted = Column::default();
    for key in keys.iter() {
        // Sources refuse the keys that could fail here.
        let _ = converted.try_push_with(|out| match key {
            Some(key) => format::to_json(key_format, key, out).map(|()| true),
            None => Ok(false),
        });
    }
    Cow::Owned(converted)
}
