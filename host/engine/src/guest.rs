//! The engine's view of user code: `wit/plugin.wit`, which documents each call, in Rust.
//!
//! An implementation only carries data across. The engine checks every length and index that
//! comes back, retries after a trap, and applies `on_error`.

use weir_pipeline::manifest::Traits;
use weir_pipeline::topology::FunctionId;

use crate::column::Column;

/// Runs the functions of one topology, on one thread, for any number of tasks.
pub trait Guest {
    /// Returns what a function declared about itself when it was bound.
    fn info(&self, function: FunctionId) -> &FunctionInfo;
    /// Returns the indexes of the rows to keep, in ascending order.
    fn filter(&mut self, call: Call<'_>) -> Result<Checked<Vec<u32>>, Trap>;
    /// Returns a new value for each row.
    fn map_values(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap>;
    /// Returns any number of new rows for each row. It also serves `map`.
    fn flat_map(&mut self, call: Call<'_>) -> Result<Checked<Emitted>, Trap>;
    /// Returns each row's port, counted from 1, or -1 to drop the row.
    fn branch(&mut self, call: Call<'_>) -> Result<Checked<Vec<i64>>, Trap>;
    /// Returns a key for each row. A null means no key.
    fn select_key(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap>;
    /// Returns each row's time since the epoch, in the source's `unit`.
    fn select_timestamp(&mut self, call: Call<'_>) -> Result<Checked<Vec<i64>>, Trap>;
    /// Returns a partition below `partitions` for each row. The rows have only keys.
    fn select_partition(
        &mut self,
        call: Call<'_>,
        partitions: u32,
    ) -> Result<Checked<Vec<i64>>, Trap>;
    /// Returns one value for each of `pairs`. The call's rows are the left side.
    fn join(&mut self, call: Call<'_>, pairs: Pairs<'_>) -> Result<Checked<Column>, Trap>;
    /// Runs the steps of `plan` over the accumulators in `slots`. `call.function` is any of the
    /// plan's functions, which are all of one plugin.
    fn fold(&mut self, call: Call<'_>, slots: &Column, plan: &FoldPlan) -> Result<Folded, Trap>;
    /// Converts the call's values, which are accumulators of state version `version`, to the
    /// current one.
    fn migrate(&mut self, call: Call<'_>, version: u32) -> Result<Checked<Column>, Trap>;
    /// Runs a processor over the call's rows in order, each of which is one of `events`. It may
    /// stop early.
    fn process(&mut self, call: Call<'_>, events: Events<'_>) -> Result<Effects, Trap>;
}

/// What a function declares about itself.
#[derive(Clone, Debug, Default)]
pub struct FunctionInfo {
    /// What it can do, such as `merge`, and what it needs of its rows.
    pub traits: Traits,
    /// The version that is stamped on every value that it stores.
    pub state_version: u32,
    /// Its punctuations, if it is a processor.
    pub schedules: Vec<Schedule>,
}

/// A processor's periodic callback, which Kafka Streams calls a punctuation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The name that the processor receives when the schedule fires.
    pub name: String,
    /// The time between firings, in milliseconds.
    pub interval_ms: u64,
    /// Whether it goes by the wall clock, and not by stream time.
    pub wall_clock: bool,
}

/// A function, its rows, and the way back into the host while it runs.
pub struct Call<'a> {
    /// The function to run.
    pub function: FunctionId,
    /// Each row's key, in the encoding that the guest reads.
    pub keys: &'a Column,
    /// Each row's value, in the encoding that the guest reads.
    pub values: &'a Column,
    /// Each row's timestamp, in epoch milliseconds.
    pub timestamps: &'a [i64],
    /// What the guest may ask for during this call.
    pub host: &'a mut dyn Host,
}

/// What a guest can ask of the engine while a call runs. An `Err` must end the guest's call as a
/// trap with that message.
pub trait Host {
    /// Returns the field `name` of each row, such as `headers` or `offset`, or `None` for an
    /// unknown field. Input 0 is the call's rows, and input 1 is a fold's steps.
    fn fetch(&mut self, input: u32, name: &str) -> Option<Column>;

    /// Looks up keys in one of a processor's stores, which count from 0.
    fn get(&mut self, _store: u32, _keys: Column) -> Result<Found, String> {
        Err(NO_STORES.into())
    }

    /// Takes the writes that the processor has not sent yet, and then reads a range of one of its
    /// stores.
    fn scan(&mut self, _store: u32, _span: Span, _unsent: Writes) -> Result<Page, String> {
        Err(NO_STORES.into())
    }
}

const NO_STORES: &str = "only a processor has stores";

/// The call ended without a result. The implementation starts the next one on a fresh instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trap {
    /// What ended the call, which decides whether and how it is tried again.
    pub kind: TrapKind,
    /// The cause, with the guest's own message, file and line where it gave them.
    pub message: String,
}

/// The ways in which a call can end without a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrapKind {
    /// The guest panicked, exhausted its stack or memory, or returned a malformed result.
    Crashed,
    /// The call ran for longer than its time limit.
    TimedOut,
    /// No instance could be started. That is no record's fault, so `on_error` does not apply.
    Unavailable,
}

impl Trap {
    /// Makes a trap of the kind [`TrapKind::Crashed`].
    pub fn crashed(message: impl Into<String>) -> Self {
        Self { kind: TrapKind::Crashed, message: message.into() }
    }
}

/// A result, and the rows that failed on the way to it.
#[derive(Debug, Default)]
pub struct Checked<T> {
    /// The result for all rows. Whatever it holds for a failed row means nothing.
    pub result: T,
    /// The rows that failed. They do not affect the others.
    pub failures: Vec<RowFailure>,
}

impl<T> Checked<T> {
    /// The result if no row has failed, and else the first one's message.
    pub(crate) fn or_first_failure(self) -> Result<T, String> {
        self.failures.into_iter().next().map_or(Ok(self.result), |failure| Err(failure.message))
    }
}

/// An error that a function returned for one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowFailure {
    /// The row's index in the call.
    pub row: u32,
    /// The guest's description of the error.
    pub message: String,
}

/// Whether a guest's message blames its stored state, rather than the record that met it.
pub(crate) fn blames_state(message: &str) -> bool {
    message.starts_with("stored state does not fit: ")
}

/// The new rows that a function has made, which the WIT calls `output`. An empty list or column
/// leaves that field as each row's parent has it.
#[derive(Debug, Default)]
pub struct Emitted {
    /// The index of the input row that each row was made of, in ascending order.
    pub parents: Vec<u32>,
    /// The port by which each row leaves. Port 0 is the main output.
    pub ports: Vec<u32>,
    /// Each row's key. A cell may also keep its parent's.
    pub keys: Column,
    /// Each row's value. A cell may also keep its parent's.
    pub values: Column,
    /// Each row's timestamp in epoch milliseconds, or -1 to keep its parent's.
    pub timestamps: Vec<i64>,
    /// Further columns by name. The engine knows only `headers`.
    pub fields: Vec<(String, Column)>,
}

/// The pairs of left and right rows that a joiner is to combine.
#[derive(Clone, Copy)]
pub struct Pairs<'a> {
    /// The right side's values.
    pub right: &'a Column,
    /// Each pair's index among the call's rows, or -1 if it has no left side.
    pub lefts: &'a [i32],
    /// Each pair's index in `right`, or -1 if it has no right side.
    pub rights: &'a [i32],
}

/// The steps of a fold, with one item in each list for each step. A *slot* holds one accumulator.
#[derive(Debug, Default)]
pub struct FoldPlan {
    /// The function that runs each step. They differ only in a cogroup.
    pub functions: Vec<FunctionId>,
    /// Each step's [`FoldOp`], as its number.
    pub ops: Vec<u8>,
    /// The slot that each step works on.
    pub slots: Vec<u32>,
    /// The row that each step adds or subtracts, or the slot that it merges or copies.
    pub operands: Vec<u32>,
}

/// What one step of a fold does to its slot. The numbers are the WIT's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum FoldOp {
    /// Adds the operand row to the accumulator.
    Add = 0,
    /// Takes the operand row out of the accumulator.
    Subtract = 1,
    /// Merges in the operand slot, when sessions meet.
    Merge = 2,
    /// Makes the slot a deep copy of the operand slot, for a new sliding window.
    Copy = 3,
    /// Appends the accumulator to [`Folded::states`].
    Encode = 4,
    /// Appends what `finish` makes of the accumulator to [`Folded::results`].
    Finish = 5,
    /// Only decodes the accumulator, to show that the function can read it.
    Check = 6,
}

/// The outcome of a fold.
#[derive(Debug, Default)]
pub struct Folded {
    /// One cell for each [`FoldOp::Encode`] step, which is null if the slot was absent.
    pub states: Column,
    /// One cell for each [`FoldOp::Finish`] step, which is null if the slot was absent.
    pub results: Column,
    /// The steps in which user code deleted the accumulator, in ascending order.
    pub emptied: Vec<u32>,
    /// The failure that voids the whole fold, if any. Its `row` is the index of a step.
    pub failure: Option<RowFailure>,
}

/// What a processor is told about its events besides their rows, with one item in each list for
/// each event.
#[derive(Clone, Copy)]
pub struct Events<'a> {
    /// Each event's kind: 0 for a row, 1 for a timer, 2 for a punctuation and 3 for a trial.
    pub kinds: &'a [u8],
    /// The stream time at each event, in epoch milliseconds.
    pub stream_times: &'a [i64],
    /// The guest must stop before an event if it has set a stream-time timer that is due by the
    /// event's fence.
    pub fences: &'a [i64],
    /// The wall-clock time of the whole call, in epoch milliseconds.
    pub wall_time: i64,
}

/// All that a processor did in one call.
#[derive(Debug, Default)]
pub struct Effects {
    /// How many events it has finished. Without a failure that is at least one.
    pub done: u32,
    /// The error of the event at index `done`, if that failed.
    pub failure: Option<String>,
    /// The rows that it emitted. Their parents are events.
    pub output: Emitted,
    /// The writes that it has not already handed to [`Host::scan`].
    pub unsent: Writes,
    /// The timers that it set or cancelled.
    pub timers: TimerChanges,
}

/// A processor's writes to its stores, in the order of its events.
#[derive(Debug, Default)]
pub struct Writes {
    /// The index of the event that made each write.
    pub events: Vec<u32>,
    /// The store of each write, counted from 0 among the node's.
    pub stores: Vec<u32>,
    /// The key of each write.
    pub keys: Column,
    /// The value of each write. A null deletes the key.
    pub values: Column,
}

/// The timers that a processor set or cancelled, in the order of its events.
#[derive(Debug, Default)]
pub struct TimerChanges {
    /// The index of the event that made each change.
    pub events: Vec<u32>,
    /// Each change's kind: 0 cancels, 1 sets on stream time and 2 sets on the wall clock.
    pub ops: Vec<u8>,
    /// Each timer's key, which with its name identifies it.
    pub keys: Column,
    /// Each timer's name, in UTF-8.
    pub names: Column,
    /// When each timer is due, in epoch milliseconds.
    pub at: Vec<i64>,
}

/// The values that a processor has read from a store.
#[derive(Debug, Default)]
pub struct Found {
    /// One cell for each key, which is null if the key is absent.
    pub values: Column,
    /// The state version of each value. The SDK migrates those that are not its own.
    pub versions: Vec<u32>,
}

/// The range of keys that a processor wants to scan, in byte order.
#[derive(Debug, Default)]
pub struct Span {
    /// The first key of the range, or `None` for the store's first.
    pub start: Option<Vec<u8>>,
    /// The first key after the range, or `None` to go to the store's end.
    pub end: Option<Vec<u8>>,
    /// Whether to read the range from its last key backwards.
    pub reverse: bool,
    /// The most entries to return.
    pub limit: u32,
}

/// The first entries of a range that a processor has scanned.
#[derive(Debug, Default)]
pub struct Page {
    /// The keys, in the order of the scan.
    pub keys: Column,
    /// The value of each key.
    pub found: Found,
    /// Whether the range may go on beyond these entries.
    pub more: bool,
}
