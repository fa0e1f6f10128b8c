//! How a function is declared, and how it gets at its arguments.

use std::borrow::Cow;
use std::mem;
use std::ops::{Range, RangeInclusive};

use crate::error::Fault;
use crate::limits::Budget;
use crate::number::Number;
use crate::types::Type;
use crate::value::Value;

pub(crate) const MAX_ARGS: usize = 4;

pub(super) type Outcome<'a> = Result<Value<'a>, Fault>;
type Run = for<'a> fn(&mut Call<'_, 'a>) -> Outcome<'a>;

pub(crate) struct Function {
    /// How a call is written, which also gives the name.
    pub usage: &'static str,
    pub params: &'static [Param],
    pub result: Option<Type>,
    /// Whether the result is an optional.
    pub is_optional: bool,
    pub run: Run,
    required: usize,
}

impl Function {
    pub(super) const fn new(usage: &'static str, params: &'static [Param], run: Run) -> Self {
        Self { usage, params, result: None, is_optional: false, run, required: params.len() }
    }

    pub(super) const fn gives(self, result: Type) -> Self {
        Self { result: Some(result), ..self }
    }

    pub(super) const fn gives_optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Lets a call leave out the last argument.
    pub(super) const fn last_optional(self) -> Self {
        Self { required: self.required - 1, ..self }
    }

    pub fn arity(&self) -> RangeInclusive<usize> {
        let is_variadic = matches!(self.params, [Param::Several]);
        self.required..=if is_variadic { usize::MAX } else { self.params.len() }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Param {
    Of(&'static [Type]),
    /// A regular expression, which must be constant.
    Pattern,
    /// The name of a time zone, which is looked up once if it is constant.
    Zone,
    /// A list, or two or more arguments that are passed as one.
    Several,
}

pub(super) const STRING: Param = Param::Of(&[Type::String]);
pub(super) const NUMBER: Param = Param::Of(&[Type::Number]);
pub(super) const LIST: Param = Param::Of(&[Type::List]);

impl Param {
    pub fn types(self) -> &'static [Type] {
        match self {
            Self::Of(types) => types,
            Self::Pattern | Self::Zone => &[Type::String],
            Self::Several => &[Type::List],
        }
    }
}

/// What the compiler made of a constant argument.
pub(crate) enum Prepared {
    Nothing,
    Regex(regex::Regex),
    Zone(jiff::tz::TimeZone),
}

pub(crate) struct Call<'c, 'a> {
    /// They are parsed and have the declared types. One that was left out is `Empty`.
    pub args: [Value<'a>; MAX_ARGS],
    pub prepared: &'c Prepared,
    /// A function whose result can be far larger than its arguments pays before it allocates.
    pub budget: &'c mut Budget,
}

impl<'a> Call<'_, 'a> {
    pub(super) fn take(&mut self, index: usize) -> Value<'a> {
        mem::take(&mut self.args[index])
    }

    pub(super) fn has(&self, index: usize) -> bool {
        !matches!(self.args[index], Value::Empty)
    }

    pub(super) fn text(&self, index: usize) -> Result<&str, Fault> {
        match &self.args[index] {
            Value::String(text) => Ok(text),
            other => Err(other.unexpected(&[Type::String])),
        }
    }

    /// A part of the first argument, which borrows from the record if that argument does.
    pub(super) fn part(&self, range: Range<usize>) -> Outcome<'a> {
        match &self.args[0] {
            Value::String(Cow::Borrowed(text)) => Ok(Value::string(&text[range])),
            _ => Ok(Value::string(self.text(0)?[range].to_owned())),
        }
    }

    pub(super) fn number(&self, index: usize) -> Result<&Number, Fault> {
        match &self.args[index] {
            Value::Number(number) => Ok(number),
            other => Err(other.unexpected(&[Type::Number])),
        }
    }

    pub(super) fn integer(&self, index: usize) -> Result<i64, Fault> {
        let number = self.number(index)?;
        number.to_i64().ok_or_else(|| Fault::new(format!("expected an integer, found {number}")))
    }

    /// A position or a count, or `default` if the argument was left out.
    pub(super) fn position(&self, index: usize, default: usize) -> Result<usize, Fault> {
        if !self.has(index) {
            return Ok(default);
        }
        let integer = self.integer(index)?;
        usize::try_from(integer)
            .map_err(|_| Fault::new(format!("{integer} is a negative position")))
    }

    pub(super) fn take_list(&mut self) -> Result<Vec<Value<'a>>, Fault> {
        match self.take(0) {
            Value::List(list) => Ok(list),
            other => Err(other.unexpected(&[Type::List])),
        }
    }
}
