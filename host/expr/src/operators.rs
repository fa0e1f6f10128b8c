//! What the binary operators do.

use std::cmp::Ordering;

use crate::error::Fault;
use crate::types::{PRESENT, Type, advice};
use crate::value::Value;

/// An operator that gives a bool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Relation {
    #[inline]
    pub fn holds(self, left: &Value<'_>, right: &Value<'_>) -> Result<bool, Fault> {
        match self {
            Self::Equal => equal(left, right),
            Self::NotEqual => equal(left, right).map(|is_equal| !is_equal),
            Self::Less => compare(left, right).map(Ordering::is_lt),
            Self::LessOrEqual => compare(left, right).map(Ordering::is_le),
            Self::Greater => compare(left, right).map(Ordering::is_gt),
            Self::GreaterOrEqual => compare(left, right).map(Ordering::is_ge),
            Self::In => contains(right, left),
        }
    }

    /// Refuses operands of known types for which the operator fails, or cannot ever be true.
    pub fn check(self, left: Option<Type>, right: Option<Type>) -> Result<(), Fault> {
        let is_ordering = !matches!(self, Self::Equal | Self::NotEqual);
        let is_nothing = |operand| matches!(operand, Type::Null | Type::Empty);
        match (left, right) {
            (_, None | Some(Type::List | Type::Map)) if self == Self::In => Ok(()),
            (_, Some(right)) if self == Self::In => Err(no_container(right)),
            (Some(left), Some(right)) => {
                let fits = if is_ordering {
                    are_alike(left, right) && ORDERED.contains(&left)
                } else {
                    are_alike(left, right) || is_nothing(left) || is_nothing(right)
                };
                if fits { Ok(()) } else { Err(incomparable(left, right)) }
            }
            _ => Ok(()),
        }
    }
}

const ORDERED: &[Type] =
    &[Type::Bool, Type::Number, Type::String, Type::Bytes, Type::Timestamp, Type::Duration];

fn are_alike(left: Type, right: Type) -> bool {
    let is_instant = |operand| matches!(operand, Type::Number | Type::Timestamp);
    left == right || (is_instant(left) && is_instant(right))
}

#[cold]
fn incomparable(left: Type, right: Type) -> Fault {
    Fault::new(format!("cannot compare {left} with {right}{}", advice(&[left, right])))
}

#[cold]
fn no_container(found: Type) -> Fault {
    let help = if found == Type::String { "; use `contains`" } else { advice(&[found]) };
    Fault::new(format!("`in` needs a list or a map, found {found}{help}"))
}

#[inline]
pub(crate) fn compare(left: &Value<'_>, right: &Value<'_>) -> Result<Ordering, Fault> {
    use Value::{Bool, Bytes, Duration, Json, Number, String, Timestamp};
    Ok(match (left, right) {
        (Number(left), Number(right)) => left.cmp(right),
        (String(left), String(right)) => left.cmp(right),
        (Bool(left), Bool(right)) => left.cmp(right),
        (Bytes(left), Bytes(right)) => left.cmp(right),
        (Timestamp(left), Timestamp(right)) | (Duration(left), Duration(right)) => left.cmp(right),
        (Number(left), Timestamp(right)) => left.cmp(&(*right).into()),
        (Timestamp(left), Number(right)) => right.cmp(&(*left).into()).reverse(),
        (Json(left), _) => compare(&left.parse()?, right)?,
        (_, Json(right)) => compare(left, &right.parse()?)?,
        _ => return Err(incomparable(left.type_of(), right.type_of())),
    })
}

#[inline]
pub(crate) fn equal(left: &Value<'_>, right: &Value<'_>) -> Result<bool, Fault> {
    if let (Value::String(left), Value::String(right)) = (left, right) {
        return Ok(left == right);
    }
    match left.type_of() {
        left_type if !are_alike(left_type, right.type_of()) => Ok(false),
        Type::Null | Type::Empty => Ok(true),
        Type::List | Type::Map => Ok(left.identity()? == right.identity()?),
        _ => compare(left, right).map(Ordering::is_eq),
    }
}

fn contains(container: &Value<'_>, wanted: &Value<'_>) -> Result<bool, Fault> {
    match container {
        Value::List(list) => position(list, wanted).map(|found| found.is_some()),
        Value::Json(json) if container.type_of() == Type::List => contains(&json.parse()?, wanted),
        _ if container.type_of() == Type::Map => {
            Ok(wanted.borrowed().into_name().is_ok_and(|name| container.member(&name).is_some()))
        }
        _ => Err(no_container(container.type_of())),
    }
}

/// The index of the first element that equals `wanted`.
pub(crate) fn position(list: &[Value<'_>], wanted: &Value<'_>) -> Result<Option<usize>, Fault> {
    // Working this out for each element would take quadratic time.
    let is_container = matches!(wanted.type_of(), Type::List | Type::Map);
    let identity = is_container.then(|| wanted.identity()).transpose()?;
    for (index, element) in list.iter().enumerate() {
        let is_equal = match &identity {
            Some(identity) => element.identity()? == *identity,
            None => equal(wanted, element)?,
        };
        if is_equal {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

impl Arithmetic {
    /// Both operands are parsed already.
    pub fn apply<'a>(self, left: Value<'a>, right: Value<'a>) -> Result<Value<'a>, Fault> {
        use Value::{Bytes, Duration, List, Number, String, Timestamp};
        Ok(match (self, left, right) {
            (_, Number(left), Number(right)) => Number(match self {
                Self::Add => left.checked_add(&right),
                Self::Subtract => left.checked_sub(&right),
                Self::Multiply => left.checked_mul(&right),
                Self::Divide => left.checked_div(&right),
                Self::Remainder => left.checked_rem(&right),
            }?),
            (Self::Add, String(left), String(right)) => Value::string(left.into_owned() + &right),
            (Self::Add, Bytes(left), Bytes(right)) => Bytes([left, right].concat().into()),
            (Self::Add, List(mut left), List(right)) => {
                left.extend(right);
                List(left)
            }
            (Self::Add, Timestamp(left), Duration(right))
            | (Self::Add, Duration(left), Timestamp(right)) => {
                Timestamp(in_range(left.checked_add(right))?)
            }
            (Self::Add, Duration(left), Duration(right)) => {
                Duration(in_range(left.checked_add(right))?)
            }
            (Self::Subtract, Timestamp(left), Duration(right)) => {
                Timestamp(in_range(left.checked_sub(right))?)
            }
            (Self::Subtract, Timestamp(left), Timestamp(right))
            | (Self::Subtract, Duration(left), Duration(right)) => {
                Duration(in_range(left.checked_sub(right))?)
            }
            (_, left, right) => return Err(self.misapplied(left.type_of(), right.type_of())),
        })
    }

    /// The type of the result, if all that the operands can be gives the same.
    pub fn check(self, left: Option<Type>, right: Option<Type>) -> Result<Option<Type>, Fault> {
        let candidates =
            |known: Option<Type>| PRESENT.iter().filter(move |t| known.is_none_or(|k| k == **t));
        let mut results = candidates(left)
            .flat_map(|left| candidates(right).filter_map(|right| self.result(*left, *right)));
        match (results.next(), left.or(right), right.or(left)) {
            (None, Some(left), Some(right)) => Err(self.misapplied(left, right)),
            (first, ..) => Ok(first.filter(|first| results.all(|other| other == *first))),
        }
    }

    fn result(self, left: Type, right: Type) -> Option<Type> {
        use Type::{Bytes, Duration, List, Number, String, Timestamp};
        match (self, left, right) {
            (_, Number, Number) => Some(Number),
            (Self::Add, String | Bytes | List | Duration, _) if left == right => Some(left),
            (Self::Add | Self::Subtract, Timestamp, Duration)
            | (Self::Add, Duration, Timestamp) => Some(Timestamp),
            (Self::Subtract, Timestamp | Duration, _) if left == right => Some(Duration),
            _ => None,
        }
    }

    #[cold]
    fn misapplied(self, left: Type, right: Type) -> Fault {
        let operands = [left, right];
        let help = match operands.iter().find(|operand| **operand != Type::Number) {
            _ if !operands.contains(&Type::Number) => advice(&operands),
            Some(Type::String) => "; convert one with `string(…)` or `decimal(…)`",
            Some(Type::Timestamp | Type::Duration) => {
                "; convert milliseconds with `timestamp(…)`, `duration(…)` or `int(…)`"
            }
            _ => advice(&operands),
        };
        Fault::new(match self {
            Self::Add => format!("cannot add {left} and {right}{help}"),
            Self::Subtract => format!("cannot subtract {right} from {left}{help}"),
            Self::Multiply => format!("cannot multiply {left} by {right}{help}"),
            Self::Divide | Self::Remainder => format!("cannot divide {left} by {right}{help}"),
        })
    }
}

pub(crate) fn in_range(millis: Option<i64>) -> Result<i64, Fault> {
    millis.ok_or_else(|| Fault::new("overflow: the time is beyond 64 bits of milliseconds"))
}
