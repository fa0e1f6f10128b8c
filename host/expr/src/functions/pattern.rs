//! Functions of regular expressions.

use regex::{Captures, Regex, RegexBuilder};

use super::call::{Call, Function, Outcome, Param, Prepared, STRING};
use crate::error::Fault;
use crate::limits::MAX_REGEX_BYTES;
use crate::types::Type;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("text.matches(pattern)", &[STRING, Param::Pattern], |call| {
        Ok(Value::Bool(regex(call.prepared)?.is_match(call.text(0)?)))
    })
    .gives(Type::Bool),
    Function::new("regex.extract(text, pattern)", &[STRING, Param::Pattern], |call| {
        let found = regex(call.prepared)?.captures(call.text(0)?);
        found.map_or(Ok(Value::Empty), |found| extracted(call, &found))
    })
    .gives(Type::String)
    .gives_optional(),
    Function::new("regex.extractAll(text, pattern)", &[STRING, Param::Pattern], extract_all)
        .gives(Type::List),
    Function::new("regex.replace(text, pattern, new)", &[STRING, Param::Pattern, STRING], replace)
        .gives(Type::String),
];

pub(crate) fn compile(pattern: &str) -> Result<Regex, Fault> {
    RegexBuilder::new(pattern).size_limit(MAX_REGEX_BYTES).build().map_err(|error| {
        // The lines before the last only repeat the pattern.
        let report = error.to_string();
        let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Fault::new(format!("invalid regular expression: {cause}"))
    })
}

fn regex(prepared: &Prepared) -> Result<&Regex, Fault> {
    match prepared {
        Prepared::Regex(regex) => Ok(regex),
        _ => Err(Fault::new("a regular expression must be a constant string")),
    }
}

/// The first group of a match, or all of it if the pattern has no groups.
fn extracted<'a>(call: &Call<'_, 'a>, found: &Captures<'_>) -> Outcome<'a> {
    let group = found.get(usize::from(found.len() > 1));
    group.map_or(Ok(Value::Empty), |group| call.part(group.range()))
}

fn extract_all<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let Value::String(text) = call.args[0].clone() else { return Ok(Value::Empty) };
    let mut parts = Vec::new();
    for found in regex(call.prepared)?.captures_iter(&text) {
        call.budget.spend_steps(1)?;
        parts.extend(Some(extracted(call, &found)?).filter(|part| !part.is_nothing()));
    }
    Ok(Value::List(parts))
}

fn replace<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let [Value::String(text), _, Value::String(template), _] = &call.args else {
        return Ok(Value::Empty);
    };
    let mut result = String::new();
    let mut copied = 0;
    for found in regex(call.prepared)?.captures_iter(text) {
        call.budget.spend_steps(1)?;
        call.budget.spend_bytes(template.len())?;
        let whole = found.get_match();
        result += &text[copied..whole.start()];
        copied = whole.end();
        let mut rest = &**template;
        while let Some((plain, escape)) = rest.split_once('\\') {
            let inserted = match escape.bytes().next() {
                Some(b'\\') => "\\",
                Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < found.len() => {
                    found.get((digit - b'0').into()).map_or("", |group| group.as_str())
                }
                _ => return Err(Fault::new("`\\` must precede a group's number or another `\\`")),
            };
            call.budget.spend_bytes(inserted.len())?;
            result.extend([plain, inserted]);
            rest = &escape[1..];
        }
        result += rest;
    }
    Ok(Value::string(result + &text[copied..]))
}
