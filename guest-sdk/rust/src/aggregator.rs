//! Runs weir's plan for a batch over accumulators that are decoded once and encoded on demand.

use std::any::Any;
use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::binding::Node;
use crate::call::Call;
use crate::codec::{self, Cell, Encoding};
use crate::column::{Column, ColumnWriter};
use crate::context::NO_ROW;
use crate::function::Migrate;
use crate::wit::aggregator::{Folded, Plan};
use crate::{Context, Result, wit};

/// What an aggregator may return to say whether its row stays in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retain {
    /// The same as returning nothing.
    Keep,
    /// Emits a tombstone. The key's next record starts from the initial value.
    Delete,
}

#[diagnostic::on_unimplemented(
    message = "a function that changes its accumulator in place cannot return `{Self}`",
    note = "return nothing, `weir::Retain`, or a `Result` of either"
)]
pub trait Verdict {
    fn apply<A>(self, accumulator: A) -> Option<A>;
}

impl Verdict for () {
    fn apply<A>(self, accumulator: A) -> Option<A> {
        Some(accumulator)
    }
}

impl Verdict for Retain {
    fn apply<A>(self, accumulator: A) -> Option<A> {
        (self == Self::Keep).then_some(accumulator)
    }
}

type Initial<A> = dyn Fn(&Context) -> Result<A>;
type Update<'a, A> = dyn Fn(&Context, A) -> Result<Option<A>> + 'a;
/// Reads a row, and lends the callback a way to add it to any number of accumulators.
type Add<A> = dyn Fn(&Context, &mut dyn FnMut(&Update<A>) -> Result) -> Result;
/// Adds a row to a slot, and returns whether that has emptied it.
type AddToSlot<'a> = dyn Fn(&Context, &mut Slot) -> Result<bool> + 'a;
type Merge<A> = dyn Fn(&Context, A, A) -> Result<Option<A>>;
type Finish<A> = dyn Fn(&Context, &A, Encoding, &mut Vec<u8>) -> Result<bool>;

pub struct Aggregator<A> {
    /// A reducer has none: it starts from its first row.
    pub initial: Option<Box<Initial<A>>>,
    pub add: Box<Add<A>>,
    pub subtract: Option<Box<Update<'static, A>>>,
    pub merge: Option<Box<Merge<A>>>,
    pub finish: Option<Box<Finish<A>>>,
    pub migrate: Option<Box<Migrate>>,
}

#[derive(Default)]
pub enum Slot<'a> {
    #[default]
    Absent,
    Encoded(Cow<'a, [u8]>),
    Decoded(Box<dyn Accumulator>),
}

/// An `Option` of the author's type, so that a step can move it out of its box and back.
pub trait Accumulator: Any {
    fn encode(&self, encoding: Encoding, out: &mut Vec<u8>) -> Result<bool>;
}

impl<A: Serialize + 'static> Accumulator for Option<A> {
    fn encode(&self, encoding: Encoding, out: &mut Vec<u8>) -> Result<bool> {
        encoding.encode(self, out)
    }
}

impl Slot<'_> {
    fn encode(&self, encoding: Encoding, out: &mut Vec<u8>) -> Result<bool> {
        match self {
            Self::Absent => Ok(false),
            Self::Encoded(bytes) => {
                out.extend_from_slice(bytes);
                Ok(true)
            }
            Self::Decoded(accumulator) => accumulator.encode(encoding, out),
        }
    }

    fn copy(&self, encoding: Encoding) -> Result<Slot<'static>> {
        let mut bytes = Vec::new();
        let present = self.encode(encoding, &mut bytes)?;
        Ok(if present { Slot::Encoded(bytes.into()) } else { Slot::Absent })
    }

    /// A cogroup's functions may each have their own type for the same accumulator.
    fn decoded<A: State>(&mut self, encoding: Encoding) -> Result<&mut Option<A>> {
        if let Self::Decoded(accumulator) = self
            && !(&**accumulator as &dyn Any).is::<Option<A>>()
        {
            *self = self.copy(encoding)?;
        }
        match self {
            Self::Absent => *self = Self::Decoded(Box::new(None::<A>)),
            Self::Encoded(bytes) => {
                let accumulator: A = encoding.decode_state("accumulator", bytes)?;
                *self = Self::Decoded(Box::new(Some(accumulator)));
            }
            Self::Decoded(_) => {}
        }
        let Self::Decoded(accumulator) = self else { unreachable!("it was decoded above") };
        Ok((&mut **accumulator as &mut dyn Any).downcast_mut().expect("its type was checked above"))
    }
}

pub trait State: Serialize + DeserializeOwned + 'static {}

impl<A: Serialize + DeserializeOwned + 'static> State for A {}

/// An [`Aggregator`] of any type. The updates return whether the author's code emptied the slot.
pub trait Fold {
    fn encoding(&self, node: &Node) -> Encoding;
    fn add(&self, context: &Context, each: &mut dyn FnMut(&AddToSlot) -> Result) -> Result;
    fn subtract(&self, context: &Context, slot: &mut Slot) -> Result<bool>;
    fn merge(&self, context: &Context, slot: &mut Slot, other: Slot) -> Result<bool>;
    fn finish(&self, context: &Context, slot: &mut Slot, out: &mut Vec<u8>) -> Result<bool>;
    fn check(&self, node: &Node, slot: &mut Slot) -> Result;
    fn migrate(&self) -> Option<&Migrate>;
}

impl<A: State> Aggregator<A> {
    /// Lets a reducer, which takes rows, merge two sessions.
    pub fn as_row<T>(
        context: &Context,
        other: &A,
        reduce: impl FnOnce(Cell) -> Result<T>,
    ) -> Result<T> {
        let (encoding, mut bytes) = (context.node.output.value, Vec::new());
        let present = encoding.encode(other, &mut bytes)?;
        reduce(encoding.cell("accumulator", present.then_some(&bytes)))
    }

    fn current(&self, context: &Context, accumulator: &mut Option<A>) -> Result<Option<A>> {
        match (accumulator.take(), &self.initial) {
            (None, Some(initial)) => initial(context).map(Some),
            (current, _) => Ok(current),
        }
    }
}

/// A null would be stored as absent, so it must be absent within the batch too.
fn put<A: Serialize>(slot: &mut Option<A>, accumulator: Option<A>) -> bool {
    *slot = accumulator.filter(|accumulator| !codec::is_null(accumulator));
    slot.is_none()
}

impl<A: State> Fold for Aggregator<A> {
    fn encoding(&self, node: &Node) -> Encoding {
        if self.finish.is_some() { Encoding::Json } else { node.output.value }
    }

    fn add(&self, context: &Context, each: &mut dyn FnMut(&AddToSlot) -> Result) -> Result {
        (self.add)(context, &mut |add| {
            each(&|context, slot| {
                let slot = slot.decoded(self.encoding(context.node))?;
                let next = match self.current(context, slot)? {
                    Some(accumulator) => add(context, accumulator)?,
                    None => context.value_cell().decode()?,
                };
                Ok(put(slot, next))
            })
        })
    }

    fn subtract(&self, context: &Context, slot: &mut Slot) -> Result<bool> {
        let subtract = self.subtract.as_ref().ok_or("the function has no `#[subtract]`")?;
        let slot = slot.decoded(self.encoding(context.node))?;
        let Some(accumulator) = slot.take() else { return Ok(false) };
        Ok(put(slot, subtract(context, accumulator)?))
    }

    fn merge(&self, context: &Context, slot: &mut Slot, mut other: Slot) -> Result<bool> {
        let merge = self.merge.as_ref().ok_or("the function has no `#[merge]`")?;
        let encoding = self.encoding(context.node);
        let Some(other) = other.decoded(encoding)?.take() else { return Ok(false) };
        let slot = slot.decoded(encoding)?;
        let next = match self.current(context, slot)? {
            Some(accumulator) => merge(context, accumulator, other)?,
            None => Some(other),
        };
        Ok(put(slot, next))
    }

    fn finish(&self, context: &Context, slot: &mut Slot, out: &mut Vec<u8>) -> Result<bool> {
        let encoding = context.node.output.value;
        let Some(finish) = &self.finish else { return slot.encode(encoding, out) };
        match slot.decoded(Encoding::Json)? {
            Some(accumulator) => finish(context, accumulator, encoding, out),
            None => Ok(false),
        }
    }

    fn check(&self, node: &Node, slot: &mut Slot) -> Result {
        slot.decoded::<A>(self.encoding(node)).map(drop)
    }

    fn migrate(&self) -> Option<&Migrate> {
        self.migrate.as_deref()
    }
}

const ADD: u8 = 0;
const SUBTRACT: u8 = 1;
const MERGE: u8 = 2;
const COPY: u8 = 3;
const ENCODE: u8 = 4;
const FINISH: u8 = 5;
const CHECK: u8 = 6;

pub(crate) fn fold<'a>(
    call: &Call,
    stored: &Column,
    plan: &Plan,
    function: impl Fn(u32) -> (&'a Node, &'a dyn Fold),
) -> Folded {
    let slot = |slot| stored.get(slot).map_or(Slot::Absent, |bytes| Slot::Encoded(bytes.into()));
    let mut slots: Vec<_> = (0..stored.len()).map(slot).collect();
    let mut states = ColumnWriter::with_capacity(stored.len(), stored.bytes());
    let (mut results, mut emptied) = (ColumnWriter::default(), Vec::new());

    // It leaves `step` at the last one that it has run.
    let mut run = |step: &mut usize| -> Result {
        let (node, fold) = function(plan.handles[*step]);
        let (op, slot) = (plan.ops[*step], plan.slots[*step] as usize);
        let operand = plan.operands[*step] as usize;
        let row = if matches!(op, ADD | SUBTRACT) { operand } else { NO_ROW };
        let context = Context { call, row, step: Some(*step), node };
        let mut note =
            |step: usize, is_empty: bool| emptied.extend(is_empty.then_some(step as u32));
        let action =
            |step: usize| Some((*plan.ops.get(step)?, plan.operands[step], plan.handles[step]));
        match op {
            // A row goes to each of its windows in turn, and is read once for all of them.
            ADD => fold.add(&context, &mut |add| loop {
                let context = Context { step: Some(*step), ..context };
                note(*step, add(&context, &mut slots[plan.slots[*step] as usize])?);
                if action(*step + 1) != action(*step) {
                    return Ok(());
                }
                *step += 1;
            })?,
            SUBTRACT => note(*step, fold.subtract(&context, &mut slots[slot])?),
            MERGE => {
                let other = std::mem::take(&mut slots[operand]);
                note(*step, fold.merge(&context, &mut slots[slot], other)?);
            }
            COPY => slots[slot] = slots[operand].copy(fold.encoding(node))?,
            ENCODE => states.push_with(|out| slots[slot].encode(fold.encoding(node), out))?,
            FINISH => results.push_with(|out| fold.finish(&context, &mut slots[slot], out))?,
            CHECK => fold.check(node, &mut slots[slot])?,
            _ => return Err(format!("this SDK does not know the aggregation step {op}").into()),
        }
        Ok(())
    };
    let (mut step, mut failure) = (0, None);
    while step < plan.ops.len() && failure.is_none() {
        let error = run(&mut step).err();
        failure = error.map(|error| wit::Failure { row: step as u32, message: error.to_string() });
        step += 1;
    }
    Folded { states: states.finish(), results: results.finish(), emptied, failure }
}
