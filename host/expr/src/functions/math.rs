//! Functions of numbers.

use super::call::{Call, Function, NUMBER, Outcome};
use crate::number::{Number, Rounding};
use crate::types::Type;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("abs(number)", &[NUMBER], abs).gives(Type::Number),
    Function::new("ceil(number)", &[NUMBER], |call| round(call, Rounding::Ceiling))
        .gives(Type::Number),
    Function::new("floor(number)", &[NUMBER], |call| round(call, Rounding::Floor))
        .gives(Type::Number),
    Function::new("round(number, digits)", &[NUMBER, NUMBER], |call| {
        round(call, Rounding::HalfAwayFromZero)
    })
    .last_optional()
    .gives(Type::Number),
];

fn abs<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    match call.number(0)? {
        number if *number < Number::ZERO => Ok(Value::Number(Number::ZERO.checked_sub(number)?)),
        _ => Ok(call.take(0)),
    }
}

fn round<'a>(call: &Call<'_, 'a>, rounding: Rounding) -> Outcome<'a> {
    let places = if call.has(1) { call.integer(1)? } else { 0 };
    Ok(Value::Number(call.number(0)?.round(places, rounding)?))
}
