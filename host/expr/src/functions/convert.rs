//! Conversions between types.

use super::call::{Call, Function, Outcome, Param};
use super::time;
use crate::error::{Fault, excerpt};
use crate::number::{Number, NumberError, Rounding};
use crate::types::{PRESENT, Type};
use crate::value::Value;

const NUMERIC: Param = Param::Of(&[Type::Number, Type::String, Type::Timestamp, Type::Duration]);
const SCALAR: Param = Param::Of(&[
    Type::String,
    Type::Number,
    Type::Bool,
    Type::Bytes,
    Type::Timestamp,
    Type::Duration,
]);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("int(x)", &[NUMERIC], int).gives(Type::Number),
    Function::new("decimal(x)", &[NUMERIC], decimal).gives(Type::Number),
    Function::new("double(x)", &[NUMERIC], decimal).gives(Type::Number),
    Function::new("string(x)", &[SCALAR], string).gives(Type::String),
    Function::new("bool(x)", &[Param::Of(&[Type::Bool, Type::String])], bool).gives(Type::Bool),
    Function::new("bytes(x)", &[Param::Of(&[Type::String, Type::Bytes])], bytes).gives(Type::Bytes),
    Function::new("optional.value()", &[Param::Of(PRESENT)], |call| Ok(call.take(0))),
];

fn number(call: &Call<'_, '_>) -> Result<Number, Fault> {
    match &call.args[0] {
        Value::Timestamp(millis) | Value::Duration(millis) => Ok((*millis).into()),
        Value::String(text) => text.parse().map_err(|error| match error {
            NumberError::Malformed => Fault::new(format!("{} is not a number", excerpt(text))),
            other => other.into(),
        }),
        _ => call.number(0).cloned(),
    }
}

fn int<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let whole = number(call)?.round(0, Rounding::TowardZero)?;
    Ok(Value::integer(whole.to_i64().ok_or(NumberError::Overflow)?))
}

fn decimal<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    number(call).map(Value::Number)
}

fn string<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    Ok(match call.take(0) {
        Value::Bytes(bytes) => Value::string(
            String::from_utf8(bytes.into_owned())
                .map_err(|_| Fault::new("the bytes are not UTF-8"))?,
        ),
        Value::Timestamp(millis) => Value::string(time::instant(millis)?.to_string()),
        Value::Duration(millis) => {
            Value::string(format!("{}s", Number::from(millis).checked_div(&1000.into())?))
        }
        other => Value::String(other.into_name()?),
    })
}

fn bool<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    match call.take(0) {
        Value::String(text) => match &*text {
            "true" | "True" | "TRUE" | "t" | "1" => Ok(Value::Bool(true)),
            "false" | "False" | "FALSE" | "f" | "0" => Ok(Value::Bool(false)),
            other => Err(Fault::new(format!("{} is not a bool", excerpt(other)))),
        },
        other => Ok(other),
    }
}

fn bytes<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    Ok(match call.take(0) {
        Value::String(text) => Value::Bytes(text.into_owned().into_bytes().into()),
        other => other,
    })
}
