//! The author's functions, as the code from `#[weir::plugin]` hands them over.
//!
//! Each becomes a closure over one row that decodes the arguments and encodes the result, so
//! the loops over batches are compiled once, whatever the author's types.

use std::fmt::Display;

use crate::aggregator::Fold;
use crate::binding::Binding;
use crate::codec::{Cell, Encoding};
use crate::output::Output;
use crate::processor::Callbacks;
use crate::{Context, Result};

pub struct Definition {
    pub name: &'static str,
    pub kind: &'static str,
    pub traits: &'static [&'static str],
    pub state_version: u32,
    pub bind: fn(&Binding) -> Result<Function>,
}

/// Appends a cell in the given encoding; false means null.
pub type WriteCell = dyn Fn(&Context, Encoding, &mut Vec<u8>) -> Result<bool>;
type Emit = dyn Fn(&Context, &mut Output) -> Result;
type Choose<T> = dyn Fn(&Context) -> Result<T>;
type Partition = dyn Fn(&Context, u32) -> Result<u32>;
type Join = dyn Fn(&Context, Cell, Encoding, &mut Vec<u8>) -> Result<bool>;
/// Takes the stored version, the stored value and the store's name.
pub type Migrate = dyn Fn(&Context, u32, Cell, &str, Encoding, &mut Vec<u8>) -> Result<bool>;

pub enum Function {
    Filter(Box<Choose<bool>>),
    MapValues(Box<WriteCell>),
    FlatMap(Box<Emit>),
    Branch(Box<WriteCell>),
    Key(Box<WriteCell>),
    Timestamp(Box<Choose<i64>>),
    Partitioner(Box<Partition>),
    Joiner(Box<Join>),
    Aggregator(Box<dyn Fold>),
    Processor(Callbacks),
}

/// `Returned(value).outcome()` is a [`Result`] whether or not the function returned one: the
/// inherent method wins where it applies, and [`Infallible`] serves for all other types.
pub struct Returned<T>(pub T);

impl<T, E> Returned<Result<T, E>> {
    #[inline]
    pub fn outcome(self) -> Result<T>
    where
        E: Display,
    {
        self.0.map_err(|error| format!("{error:#}").into())
    }
}

pub trait Infallible<T> {
    fn outcome(self) -> Result<T>;
}

impl<T> Infallible<T> for Returned<T> {
    #[inline]
    fn outcome(self) -> Result<T> {
        Ok(self.0)
    }
}
