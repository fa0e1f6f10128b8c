//! Functions of strings. Positions count code points.

use super::call::{Call, Function, LIST, NUMBER, Outcome, Param, STRING};
use crate::error::Fault;
use crate::operators::position;
use crate::types::{PRESENT, Type};
use crate::value::{ELEMENT_BYTES, Value};

const SEQUENCE: Param = Param::Of(&[Type::String, Type::List]);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("text.contains(part)", &[SEQUENCE, Param::Of(PRESENT)], |call| {
        Ok(Value::Bool(find(call)?.is_some()))
    })
    .gives(Type::Bool),
    Function::new("text.indexOf(part)", &[SEQUENCE, Param::Of(PRESENT), NUMBER], index_of)
        .last_optional()
        .gives(Type::Number),
    Function::new("text.lastIndexOf(part)", &[STRING, STRING], |call| {
        let text = call.text(0)?;
        let found = text.rfind(call.text(1)?);
        Ok(Value::integer(found.map_or(-1, |at| text[..at].chars().count() as i64)))
    })
    .gives(Type::Number),
    Function::new("text.startsWith(prefix)", &[STRING, STRING], |call| {
        Ok(Value::Bool(call.text(0)?.starts_with(call.text(1)?)))
    })
    .gives(Type::Bool),
    Function::new("text.endsWith(suffix)", &[STRING, STRING], |call| {
        Ok(Value::Bool(call.text(0)?.ends_with(call.text(1)?)))
    })
    .gives(Type::Bool),
    Function::new("text.lower()", &[STRING], |call| recase(call, str::to_lowercase))
        .gives(Type::String),
    Function::new("text.upper()", &[STRING], |call| recase(call, str::to_uppercase))
        .gives(Type::String),
    Function::new("text.lowerAscii()", &[STRING], |call| recase(call, str::to_ascii_lowercase))
        .gives(Type::String),
    Function::new("text.upperAscii()", &[STRING], |call| recase(call, str::to_ascii_uppercase))
        .gives(Type::String),
    Function::new("text.trim()", &[STRING], trim).gives(Type::String),
    Function::new("text.replace(old, new)", &[STRING, STRING, STRING, NUMBER], replace)
        .last_optional()
        .gives(Type::String),
    Function::new("text.split(separator)", &[STRING, STRING, NUMBER], split)
        .last_optional()
        .gives(Type::List),
    Function::new("list.join(separator)", &[LIST, STRING], join)
        .last_optional()
        .gives(Type::String),
    Function::new("text.substring(start, end)", &[STRING, NUMBER, NUMBER], |call| {
        substring(call, call.position(1, 0)?, call.position(2, usize::MAX)?)
    })
    .last_optional()
    .gives(Type::String),
    Function::new("text.charAt(position)", &[STRING, NUMBER], |call| {
        let position = call.position(1, 0)?;
        substring(call, position, position.saturating_add(1))
    })
    .gives(Type::String),
];

/// The offset in bytes of a position, or the text's length if that lies beyond it.
fn offset(text: &str, position: usize) -> usize {
    text.char_indices().nth(position).map_or(text.len(), |(offset, _)| offset)
}

/// The index of the second argument in a list, or its offset in a string.
fn find(call: &Call<'_, '_>) -> Result<Option<usize>, Fault> {
    let from = call.position(2, 0)?;
    if let Value::List(list) = &call.args[0] {
        let found = position(list.get(from..).unwrap_or_default(), &call.args[1])?;
        return Ok(found.map(|index| from + index));
    }
    let text = call.text(0)?;
    let from = offset(text, from);
    Ok(text[from..].find(call.text(1)?).map(|at| from + at))
}

fn index_of<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    Ok(Value::integer(match (find(call)?, &call.args[0]) {
        (Some(at), Value::String(text)) => text[..at].chars().count() as i64,
        (Some(index), _) => index as i64,
        (None, _) => -1,
    }))
}

fn recase<'a>(call: &Call<'_, 'a>, convert: fn(&str) -> String) -> Outcome<'a> {
    Ok(Value::string(convert(call.text(0)?)))
}

fn trim<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let text = call.text(0)?.trim_end();
    call.part(text.len() - text.trim_start().len()..text.len())
}

/// A limit on a count, which there is none of if it is negative or left out.
fn limit(call: &Call<'_, '_>, index: usize) -> Result<usize, Fault> {
    let limit = if call.has(index) { call.integer(index)? } else { -1 };
    Ok(usize::try_from(limit).unwrap_or(usize::MAX))
}

fn replace<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let count = call.text(0)?.matches(call.text(1)?).take(limit(call, 3)?).count();
    if count == 0 {
        return Ok(call.take(0));
    }
    call.budget.spend_bytes(count.saturating_mul(call.text(2)?.len()))?;
    Ok(Value::string(call.text(0)?.replacen(call.text(1)?, call.text(2)?, count)))
}

fn split<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let limit = limit(call, 2)?;
    let most = call.text(0)?.matches(call.text(1)?).take(limit).count();
    call.budget.spend_bytes(most * ELEMENT_BYTES)?;
    let text = call.text(0)?;
    let separator = call.text(1)?;
    if limit == 0 || (text.is_empty() && separator.is_empty()) {
        return Ok(Value::List(Vec::new()));
    }
    // An empty separator also matches at both ends, where there is nothing to split off.
    let cuts = text.match_indices(separator).map(|(at, _)| at);
    let cuts = cuts.filter(|at| !separator.is_empty() || (1..text.len()).contains(at));
    let mut start = 0;
    let mut parts = Vec::new();
    for end in cuts.take(limit - 1).chain([text.len()]) {
        parts.push(call.part(start..end)?);
        start = end + separator.len();
    }
    Ok(Value::List(parts))
}

fn join<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let parts =
        call.take_list()?.into_iter().map(Value::into_name).collect::<Result<Vec<_>, _>>()?;
    call.budget.spend_bytes(parts.len().saturating_mul(call.args[1].weight()))?;
    Ok(Value::string(parts.join(if call.has(1) { call.text(1)? } else { "" })))
}

fn substring<'a>(call: &Call<'_, 'a>, start: usize, end: usize) -> Outcome<'a> {
    let text = call.text(0)?;
    call.part(offset(text, start.min(end))..offset(text, end))
}
