//! Functions of lists.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::call::{Call, Function, LIST, NUMBER, Outcome, Param};
use crate::error::Fault;
use crate::number::Number;
use crate::operators::compare;
use crate::types::Type;
use crate::value::{ELEMENT_BYTES, Value};

const SIZED: Param = Param::Of(&[Type::String, Type::Bytes, Type::List, Type::Map]);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("size(x)", &[SIZED], size).gives(Type::Number),
    Function::new("list.sum()", &[LIST], sum).gives(Type::Number),
    Function::new("list.min()", &[Param::Several], |call| extreme(call, Ordering::Less)),
    Function::new("list.max()", &[Param::Several], |call| extreme(call, Ordering::Greater)),
    Function::new("least(a, b, …)", &[Param::Several], |call| extreme(call, Ordering::Less)),
    Function::new("greatest(a, b, …)", &[Param::Several], |call| {
        extreme(call, Ordering::Greater)
    }),
    Function::new("list.sort()", &[LIST], sort).gives(Type::List),
    Function::new("list.reverse()", &[LIST], |call| {
        Ok(Value::List(call.take_list()?.into_iter().rev().collect()))
    })
    .gives(Type::List),
    Function::new("list.distinct()", &[LIST], distinct).gives(Type::List),
    Function::new("list.slice(start, end)", &[LIST, NUMBER, NUMBER], |call| {
        let list = call.take_list()?.into_iter();
        Ok(Value::List(
            list.take(call.position(2, usize::MAX)?).skip(call.position(1, 0)?).collect(),
        ))
    })
    .last_optional()
    .gives(Type::List),
    Function::new("list.flatten()", &[LIST], flatten).gives(Type::List),
    Function::new("list.first()", &[LIST], |call| {
        Ok(call.take_list()?.into_iter().next().unwrap_or_default())
    })
    .gives_optional(),
    Function::new("list.last()", &[LIST], |call| Ok(call.take_list()?.pop().unwrap_or_default()))
        .gives_optional(),
];

fn size<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let size = match &call.args[0] {
        Value::String(text) => text.chars().count(),
        Value::Bytes(bytes) => bytes.len(),
        Value::Map(members) => members.len(),
        _ => call.take_list()?.len(),
    };
    Ok(Value::integer(size as i64))
}

fn sum<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let mut sum = Value::Number(Number::ZERO);
    for element in call.take_list()? {
        sum = match (sum, element.parsed()?) {
            (Value::Number(sum), Value::Number(number)) => Value::Number(sum.checked_add(&number)?),
            (_, other) => return Err(other.unexpected(&[Type::Number])),
        };
        call.budget.spend_bytes(sum.weight())?;
    }
    Ok(sum)
}

/// Each element after its parsed form, so that it is parsed once and still keeps its text.
fn keyed<'a>(call: &mut Call<'_, 'a>) -> Result<Vec<(Value<'a>, Value<'a>)>, Fault> {
    let mut keyed: Vec<(Value<'a>, Value<'a>)> = Vec::new();
    for element in call.take_list()? {
        let key = element.clone().parsed()?;
        call.budget.spend_steps(1)?;
        call.budget.spend_bytes(key.weight())?;
        compare(keyed.first().map_or(&key, |(first, _)| first), &key)?;
        keyed.push((key, element));
    }
    Ok(keyed)
}

/// The order of two keys, all of which `keyed` has found to be comparable.
fn order(left: &(Value<'_>, Value<'_>), right: &(Value<'_>, Value<'_>)) -> Ordering {
    compare(&left.0, &right.0).unwrap_or(Ordering::Equal)
}

fn extreme<'a>(call: &mut Call<'_, 'a>, wanted: Ordering) -> Outcome<'a> {
    let keyed = keyed(call)?.into_iter();
    let best = keyed.reduce(|best, next| if order(&next, &best) == wanted { next } else { best });
    best.map(|(_, element)| element).ok_or_else(|| Fault::new("the list is empty"))
}

fn sort<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let mut keyed = keyed(call)?;
    keyed.sort_by(order);
    Ok(Value::List(keyed.into_iter().map(|(_, element)| element).collect()))
}

fn distinct<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let mut seen = HashSet::new();
    let mut firsts = Vec::new();
    for element in call.take_list()? {
        call.budget.spend_steps(1)?;
        if seen.insert(element.identity()?) {
            firsts.push(element);
        }
    }
    Ok(Value::List(firsts))
}

fn flatten<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let mut flat = Vec::new();
    for element in call.take_list()? {
        match if element.type_of() == Type::List { element.parsed()? } else { element } {
            Value::List(inner) => {
                call.budget.spend_bytes(inner.len() * ELEMENT_BYTES)?;
                flat.extend(inner);
            }
            other => flat.push(other),
        }
    }
    Ok(Value::List(flat))
}
