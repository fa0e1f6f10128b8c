//! One pass of one stage over some input records, and what operators see of it.

mod dead_letter;
mod intrusion;
mod produced;
mod tapping;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use intrusion::Intrusion;
pub(crate) use produced::Produced;
use weir_pipeline::topology::{
    Format, FunctionId, OnError, Op, Operator, OperatorId, Shape, StageId, StoreId, StoreSpec,
    TopicId, Topology,
};

use crate::batch::{Batch, Row};
use crate::call::{Caller, Reply};
use crate::config::TaskConfig;
use crate::counters::{Counts, DropReason};
use crate::envelope::Stamp;
use crate::failure::{Failure, Interrupt, SourcePosition, TaskError};
use crate::guest::{self, Call, Checked, Guest, RowFailure, Trap};
use crate::input::{Inputs, Special};
use crate::late::Late;
use crate::letter::Stationery;
use crate::lineage::{Lineage, Place};
use crate::progress::{Clock, KeySchemas};
use crate::record::RecordId;
use crate::state::Overlay;
use crate::tap::{Event, TapBuffer};
use crate::time::{NO_TIME, stream_time_of};

/// How many closing windows, timers or answers one input may cause in one step.
pub(crate) const WORK_LIMIT: usize = 10_000;
/// A step whose inputs make one operator emit more than this is split.
const ROW_LIMIT: usize = 100_000;
const BYTE_LIMIT: usize = 32 << 20;
/// What a stored value's prefix, a repartition envelope or a packed change may add to a row.
const WRAPPING_BYTES: usize = 128;

/// One pass of a stage over its inputs, and all that the pass has produced so far.
pub(crate) struct Step<'a> {
    pub config: &'a TaskConfig,
    pub stage: StageId,
    /// The input records. There are none in a *tick*, which counts as one input without a record.
    pub inputs: Inputs<'a>,
    pub now: i64,
    /// The time that a tick moves operators to, as if a record had brought it.
    pub advance_to: Option<i64>,
    pub intrusion: Option<&'a Intrusion<'a>>,
    /// Which operators do not run, by id. It is empty if all do.
    pub muted: &'a [bool],
    pub stationery: &'a Stationery,
    /// A sum over the rows that each operator has made, by id. It is empty unless that is wanted.
    pub checksums: Vec<u64>,
    /// The number of the commit that will have the step's results.
    pub commit: u64,
    /// The turn of what a tick sends.
    pub tick_turn: i64,
    /// The stream time before the first input, and then after each.
    pub stream_times: Vec<i64>,
    /// The stream times of the operators behind a cycle. The list is empty if they have none of
    /// their own.
    pub delayed_times: Vec<i64>,
    /// Whether any input is a row that has come back from a detour.
    pub has_returned_rows: bool,
    pub lineage: Lineage,
    pub produced: Vec<Produced>,
    pub dead_letters: BTreeMap<(OperatorId, TopicId), Produced>,
    pub failures: Vec<Failure>,
    /// See [`crate::Task::skip`].
    pub skips: Arc<[SourcePosition]>,
    pub tap_buffers: Vec<TapBuffer>,
    pub key_schemas: KeySchemas,
}

impl<'a> Step<'a> {
    /// Returns the records for one source, and the special ones among them by index.
    pub fn rows_of(&self, reader: OperatorId) -> (Batch, Vec<(usize, &'a Special)>) {
        let (mut rows, specials) = self.inputs.for_reader(reader);
        let has_steady_time = LazyCell::new(|| self.has_steady_time());
        for (place, timestamp) in rows.places.iter().zip(&mut rows.timestamps) {
            // A record without a time takes one that moves no clock.
            if let Some((arrival, row)) = self.inputs.get(place.input)
                && arrival.is_untimed(row)
            {
                let pick = self.inputs.picks[place.input as usize];
                let latest = match self.config.topology.operators[reader].op {
                    _ if *has_steady_time => self.stream_time(place.input),
                    Op::Source(_) => pick.time_so_far,
                    _ => NO_TIME,
                };
                *timestamp = pick.turn.min(latest).max(arrival.time(row)).max(0);
            }
        }
        (rows, specials)
    }

    /// Whether the stream time at a record is the same however far behind each input was.
    fn has_steady_time(&self) -> bool {
        let topology = &*self.config.topology;
        let stage = &topology.stages[self.stage];
        let mut inputs = topology.inputs(stage);
        stage.is_ordered && inputs.all(|(_, topic)| !topology.input_order[topic].is_on_cycle)
    }

    /// Swaps in the delayed stream times for an operator behind a cycle. A second call swaps them
    /// back.
    pub fn swap_times_if(&mut self, is_delayed: bool) {
        if is_delayed && !self.delayed_times.is_empty() {
            std::mem::swap(&mut self.stream_times, &mut self.delayed_times);
        }
    }

    /// Returns the stamp for what `input` makes this task send to a repartition topic.
    #[inline]
    pub fn stamp(&self, input: u32) -> Stamp {
        let writer = self.config.partition.unwrap_or(0);
        let Some((arrival, row)) = self.inputs.get(input) else {
            return Stamp {
                writer,
                commit: self.commit,
                turn: self.tick_turn,
                cause: None,
                is_untimed: false,
            };
        };
        let turn = self.inputs.picks[input as usize].turn;
        Stamp {
            writer,
            commit: self.commit,
            turn,
            cause: arrival.cause(row),
            is_untimed: arrival.is_untimed(row),
        }
    }

    pub fn len(&self) -> usize {
        self.stream_times.len() - 1
    }

    pub fn is_tick(&self) -> bool {
        self.inputs.picks.is_empty()
    }

    /// `advance_to`, or a time that moves no clock.
    pub fn forced_time(&self) -> i64 {
        self.advance_to.unwrap_or(NO_TIME)
    }

    /// How far a row with this timestamp moves an operator's time.
    pub fn time_brought_by(&self, timestamp: i64) -> i64 {
        stream_time_of(timestamp, self.now)
    }

    pub fn stream_time(&self, input: u32) -> i64 {
        self.stream_times[input as usize + 1]
    }

    pub fn origin(&self, place: Place) -> Option<RecordId> {
        self.inputs.source(place).map(|(arrival, row)| arrival.origin(row))
    }

    pub fn source_position(&self, place: Place) -> Option<SourcePosition> {
        if let Some(letter) = self.intrusion.and_then(Intrusion::letter) {
            return letter.source.clone();
        }
        let RecordId { topic, partition, offset } = self.origin(place)?;
        let topic = self.config.topology.topics[topic].name.clone();
        Some(SourcePosition { topic, partition, offset })
    }
}

/// Says that after `input`, no more rows come for windows that end before `before`.
#[derive(Clone, Copy)]
pub(crate) struct WindowsClosed {
    pub input: u32,
    pub before: i64,
}

/// All that one operator can reach while it runs in a step.
pub(crate) struct Context<'a, 's> {
    pub step: &'a mut Step<'s>,
    pub caller: Caller<'a>,
    pub topology: &'a Topology,
    /// All the task's stores, indexed by [`StoreId`].
    pub stores: &'a mut [Overlay],
    pub id: OperatorId,
    pub operator: &'a Operator,
    /// The operator's index among those of its stage.
    pub position: usize,
    pub clock: &'a mut Clock,
    pub counts: &'a mut Counts,
    /// The windows that the operator's inputs have closed. It passes them on unless it changes
    /// this.
    pub closed: Vec<WindowsClosed>,
    pub is_tapped: bool,
    /// The operator's rows and the input that each came by, if its dead letters can be replayed.
    pub replayable: Option<(Batch, Vec<usize>)>,
}

/// Which rows of a batch go no further: most often, those that have failed.
#[derive(Default)]
pub(crate) struct Failed(Vec<bool>);

impl Failed {
    pub fn has(&self, row: usize) -> bool {
        self.0.get(row) == Some(&true)
    }

    pub fn add(&mut self, row: usize) {
        self.0.resize(self.0.len().max(row + 1), false);
        self.0[row] = true;
    }

    fn any(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn count(&self) -> usize {
        self.0.iter().filter(|&&has_failed| has_failed).count()
    }

    /// Removes the failed rows' items from a list that has one for each row.
    pub fn remove_among<T>(&self, items: &mut Vec<T>) {
        let mut failed = self.0.iter();
        if self.any() {
            items.retain(|_| failed.next() != Some(&true));
        }
    }

    pub fn remove_from(&self, batch: Batch) -> Batch {
        if self.any() { batch.retain(|row| !self.has(row)) } else { batch }
    }
}

impl<'a> Context<'a, '_> {
    pub fn input_shape(&self, input: usize) -> Shape {
        self.topology.shape_along(self.operator.inputs[input])
    }

    pub fn store_spec(&self, store: StoreId) -> &'a StoreSpec {
        &self.topology.stores[store]
    }

    /// Where the operator acts on the time that `input` brought.
    pub fn after(&self, input: u32) -> Place {
        Place::after_input(input, self.position)
    }

    pub fn count_drop(&mut self, reason: DropReason, row: Row<'_>) {
        self.counts.count_drops(reason, 1);
        if self.is_tapped {
            let behind = self.step.stream_time(row.place.input).saturating_sub(row.timestamp);
            let is_late = reason == DropReason::Late;
            let event = if is_late { Event::Late { behind } } else { Event::Dropped(reason) };
            self.step.show_drop(self.id, row, &event);
        }
    }

    pub fn count_late(&mut self, row: Row<'_>, late: Late) {
        self.counts.late += late;
        self.count_drop(DropReason::Late, row);
    }

    /// Counts the rows that are neither in `kept`, which ascends, nor among the `failed`.
    pub fn count_rest(&mut self, reason: DropReason, rows: &Batch, kept: &[u32], failed: &Failed) {
        if !self.is_tapped {
            return self.counts.count_drops(reason, rows.len() - kept.len() - failed.count());
        }
        let is_dropped =
            |&row: &usize| kept.binary_search(&(row as u32)).is_err() && !failed.has(row);
        (0..rows.len()).filter(is_dropped).for_each(|row| self.count_drop(reason, rows.row(row)));
    }

    /// Drops and counts the rows that `unwanted` picks.
    pub fn drop_rows(
        &mut self,
        batch: Batch,
        reason: DropReason,
        unwanted: impl Fn(&Batch, usize) -> bool,
    ) -> Batch {
        if !(0..batch.len()).any(|row| unwanted(&batch, row)) {
            return batch;
        }
        let kept: Vec<u32> =
            (0..batch.len() as u32).filter(|&row| !unwanted(&batch, row as usize)).collect();
        self.count_rest(reason, &batch, &kept, &Failed::default());
        batch.gather(&kept)
    }

    pub fn drop_null_keys(&mut self, batch: Batch) -> Batch {
        self.drop_rows(batch, DropReason::NullKey, |batch, row| batch.keys.is_null(row))
    }

    pub fn drop_null_values(&mut self, batch: Batch) -> Batch {
        self.drop_rows(batch, DropReason::NullValue, |batch, row| batch.values.is_null(row))
    }

    /// Drops the null values that `function` cannot take.
    pub fn rows_for(&mut self, function: FunctionId, batch: Batch) -> Batch {
        if self.caller.info(function).traits.needs_value {
            self.drop_null_values(batch)
        } else {
            batch
        }
    }

    /// Calls a function on rows of the first input, and applies `on_error` to those that fail.
    pub fn call<T: Reply>(
        &mut self,
        function: FunctionId,
        rows: &Batch,
        invoke: impl FnMut(&mut dyn Guest, Call<'_>, usize) -> Result<Checked<T>, Trap>,
    ) -> Result<(T, Failed), Interrupt> {
        let key_format: Format = self.input_shape(0).key;
        let Checked { result, failures } = self.caller.call(function, rows, key_format, invoke)?;
        Ok((result, self.fail_all(rows, Some(function), failures)?))
    }

    pub fn fail_all(
        &mut self,
        rows: &Batch,
        function: Option<FunctionId>,
        failures: Vec<RowFailure>,
    ) -> Result<Failed, Interrupt> {
        let mut failed = Failed::default();
        for RowFailure { row, message } in failures {
            self.fail(rows.row(row as usize), function, message)?;
            failed.add(row as usize);
        }
        Ok(failed)
    }

    /// Applies `on_error`. If that returns, the caller must drop the row.
    pub fn fail(
        &mut self,
        row: Row<'_>,
        function: Option<FunctionId>,
        message: String,
    ) -> Result<(), Interrupt> {
        let failure = self.failure(row, function, message);
        // The record is good, and setting it aside would leave the state wrong for ever.
        if guest::blames_state(&failure.message) {
            return self.apply(OnError::Fail, row, failure);
        }
        // A replayed record has been set aside once, and must not halt the task now.
        let is_skipped = self.step.intrusion.and_then(Intrusion::letter).is_some()
            || failure.source.as_ref().is_some_and(|it| self.step.skips.contains(it));
        let on_error = match self.operator.on_error {
            OnError::Fail if is_skipped => self.operator.on_skip,
            other => other,
        };
        self.apply(on_error, row, Failure { can_skip: failure.source.is_some(), ..failure })
    }

    /// Applies `on_error` to a row that a table's aggregate could not take out again. It cannot be
    /// skipped, since the aggregate would count it for ever.
    pub fn fail_subtraction(
        &mut self,
        on_error: OnError,
        row: Row<'_>,
        function: Option<FunctionId>,
        message: String,
    ) -> Result<(), Interrupt> {
        let on_error = if guest::blames_state(&message) { OnError::Fail } else { on_error };
        self.apply(on_error, row, self.failure(row, function, message))
    }

    fn failure(&self, row: Row<'_>, function: Option<FunctionId>, message: String) -> Failure {
        Failure {
            node: self.operator.node.clone(),
            function: function.map(|function| self.topology.functions[function].label.clone()),
            message,
            source: self.step.source_position(row.place),
            can_skip: false,
            rank: self.step.inputs.rank(row.place.input),
        }
    }

    fn apply(
        &mut self,
        on_error: OnError,
        row: Row<'_>,
        failure: Failure,
    ) -> Result<(), Interrupt> {
        match on_error {
            OnError::Fail if row.place.input > 0 => {
                return Err(Interrupt::Shorten(row.place.input as usize));
            }
            OnError::Fail => {
                let message = failure.message.clone();
                self.step.show_drop(self.id, row, &Event::Halted { message });
                return Err(TaskError::Halted(Box::new(failure)).into());
            }
            OnError::Skip => {}
            OnError::DeadLetter(topic) => {
                let input = self.replayable.as_ref().and_then(|(rows, sides)| {
                    if let Op::Source(_) = self.operator.op {
                        return Some((0, row));
                    }
                    let index = rows.places.iter().position(|&place| place == row.place)?;
                    // A timer may fire at the place of a row that time has made.
                    let may_be_timer =
                        matches!(self.operator.op, Op::Process(_) | Op::Aggregate(_))
                            && !row.place.has_source
                            && (rows.keys.get(index), rows.values.get(index))
                                != (row.key, row.value);
                    (!may_be_timer).then(|| (sides[index], rows.row(index)))
                });
                dead_letter::send(self.step, self.id, topic, row, &failure, input)
            }
        }
        self.counts.count_drops(DropReason::Error, 1);
        if self.is_tapped {
            self.step.show_drop(self.id, row, &Event::Failed { message: failure.message.clone() });
        }
        self.step.failures.push(failure);
        Ok(())
    }

    /// The most bytes that [`Self::check_size`] allows.
    pub fn room(&self) -> usize {
        self.step.config.max_record_bytes.saturating_sub(WRAPPING_BYTES)
    }

    /// Refuses what no commit could carry, at the moment when `on_error` can still apply.
    pub fn check_size(&self, what: &str, bytes: usize) -> Result<(), String> {
        let limit = self.room();
        if bytes <= limit {
            return Ok(());
        }
        Err(format!(
            "the {what} has {bytes} bytes, but `message.max.bytes` leaves room for {limit}"
        ))
    }

    /// Starts the step again with half of its inputs. Returns if it has only one.
    pub fn split(&self) -> Result<(), Interrupt> {
        if self.step.len() > 1 { Err(Interrupt::Shorten(self.step.len() / 2)) } else { Ok(()) }
    }

    /// Keeps fan-out from filling the memory.
    pub fn bound_output(&self, rows: usize, bytes: usize) -> Result<(), Interrupt> {
        if rows > ROW_LIMIT || bytes > BYTE_LIMIT { self.split() } else { Ok(()) }
    }
}
