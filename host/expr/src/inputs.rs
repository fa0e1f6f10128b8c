//! Reads from a record what a set of expressions names.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::error::{EvalError, Fault};
use crate::json::find::{Member, Wanted};
use crate::json::scan::Malformed;
use crate::limits::MAX_JSON_DEPTH;
use crate::record::{Cell, Header, Record};
use crate::scope::Variable;
use crate::syntax::print;
use crate::tree::MemberPath;
use crate::types::Type;
use crate::value::{RawJson, Value};

/// Memory that is reused from record to record. One may serve any number of programs.
#[derive(Debug, Default)]
pub struct Scratch {
    slots: Vec<Range<usize>>,
    members: Vec<Member>,
}

/// The keys and values to read, and the members to find in them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    wanted: Wanted,
    roots: Vec<(Variable, usize)>,
    /// Whether the places of all members of `value` are noted.
    pub lists_members: bool,
}

/// The slot of a path's variable, then that of each of its steps.
pub(crate) type Route = Vec<usize>;

impl Plan {
    pub fn add<'n>(&mut self, variable: Variable, names: impl Iterator<Item = &'n str>) -> Route {
        if !variable.is_cell() {
            return Route::new();
        }
        let known = self.roots.iter().find(|(other, _)| *other == variable).map(|(_, slot)| *slot);
        let mut route = vec![known.unwrap_or_else(|| self.wanted.add_root())];
        self.roots.extend(known.is_none().then_some((variable, route[0])));
        for name in names {
            route.push(self.wanted.add_child(route[route.len() - 1], name));
        }
        route
    }

    #[inline]
    pub fn read<'a>(
        &self,
        record: &'a Record<'a>,
        scratch: &'a mut Scratch,
    ) -> Result<Inputs<'a>, EvalError> {
        scratch.slots.clear();
        scratch.slots.resize(self.wanted.slot_count(), 0..0);
        scratch.members.clear();
        let mut texts = [""; 4];
        for &(variable, root) in &self.roots {
            let cell = cell(record, variable);
            let (Cell::Json(bytes) | Cell::Text(bytes)) = cell else { continue };
            let text = str::from_utf8(bytes).map_err(|error| {
                EvalError::unreadable(format!("`{}` is not UTF-8: {error}", variable.name()))
            })?;
            texts[variable as usize] = text;
            if let Cell::Json(_) = cell {
                let is_listed = self.lists_members && variable == Variable::Value;
                let members = is_listed.then_some(&mut scratch.members);
                let found = self.wanted.find(text, root, &mut scratch.slots, members);
                found.map_err(|fault| malformed(variable, text, fault))?;
            }
        }
        Ok(Inputs { record, texts, scratch })
    }
}

fn cell<'a>(record: &Record<'a>, variable: Variable) -> Cell<'a> {
    match variable {
        Variable::Key => record.key,
        Variable::Left => record.left,
        Variable::Right => record.right,
        _ => record.value,
    }
}

#[cold]
fn malformed(variable: Variable, json: &str, fault: Malformed) -> EvalError {
    let problem = match fault {
        Malformed::TooDeep => format!("is nested deeper than the limit of {MAX_JSON_DEPTH}"),
        Malformed::At(at) => match json.get(at..).and_then(|rest| rest.chars().next()) {
            Some(found) => format!("is not valid JSON: unexpected {found:?} at byte {at}"),
            None => "is not valid JSON: it ends too soon".into(),
        },
    };
    EvalError::unreadable(format!("`{}` {problem}", variable.name()))
}

/// A record that has been checked, and the places of the members that were found in it.
#[derive(Debug)]
pub(crate) struct Inputs<'a> {
    record: &'a Record<'a>,
    /// The text of each cell that has one, by its variable.
    texts: [&'a str; 4],
    scratch: &'a Scratch,
}

impl<'a> Inputs<'a> {
    #[inline]
    pub fn get(&self, path: &MemberPath, route: &[usize]) -> Result<Value<'a>, Fault> {
        match route.last().and_then(|slot| self.found(path.variable, *slot)) {
            Some(json) => Ok(json),
            None => self.follow(path, route),
        }
    }

    /// Each member of `value`, if the plan lists them: its text, its slot if it has one, and
    /// whether that slot holds this member rather than a later one of the same name.
    pub fn members(&self) -> impl Iterator<Item = (&'a str, Option<usize>, bool)> {
        let json = self.texts[Variable::Value as usize];
        let Scratch { slots, members } = self.scratch;
        members.iter().map(move |Member { span, slot }| {
            (&json[span.clone()], *slot, slot.is_some_and(|slot| slots[slot].end == span.end))
        })
    }

    pub fn has(&self, slot: usize) -> bool {
        !self.scratch.slots[slot].is_empty()
    }

    /// The whole of a variable. The root slot counts only for one that holds JSON.
    pub fn variable(&self, variable: Variable, route: &[usize]) -> Value<'a> {
        let record = self.record;
        match variable {
            Variable::Timestamp => Value::Timestamp(record.timestamp),
            Variable::Topic => record.topic.map_or(Value::Null, Value::string),
            Variable::Window => Value::Map(vec![
                ("start".into(), Value::Timestamp(record.window_start)),
                ("end".into(), Value::Timestamp(record.window_end)),
            ]),
            Variable::Headers => {
                let mut seen = BTreeSet::new();
                let named = record
                    .headers
                    .iter()
                    .rev()
                    .map(|header| (String::from_utf8_lossy(header.name), header_value(header)));
                let mut last: Vec<_> =
                    named.filter(|(name, _)| seen.insert(name.clone())).collect();
                last.reverse();
                Value::Map(last)
            }
            _ => match cell(record, variable) {
                Cell::Null => Value::Null,
                Cell::Json(_) => self.found(variable, route[0]).unwrap_or(Value::Null),
                Cell::Text(_) => Value::string(self.texts[variable as usize]),
                Cell::Bytes(bytes) => Value::Bytes(bytes.into()),
            },
        }
    }

    /// The JSON that was found for a slot.
    #[inline]
    pub fn text(&self, variable: Variable, slot: usize) -> Option<&'a str> {
        let span = self.scratch.slots[slot].clone();
        (!span.is_empty()).then(|| &self.texts[variable as usize][span])
    }

    #[inline]
    fn found(&self, variable: Variable, slot: usize) -> Option<Value<'a>> {
        self.text(variable, slot).map(|text| Value::Json(RawJson(text)))
    }

    /// Goes step by step, for what is no JSON and to tell which member is missing.
    fn follow(&self, path: &MemberPath, route: &[usize]) -> Result<Value<'a>, Fault> {
        // The maps of headers and of the window are only built where they are used whole.
        let mut value = match path.variable {
            Variable::Headers | Variable::Window if !path.steps.is_empty() => {
                Value::Map(Vec::new())
            }
            variable => self.variable(variable, route),
        };
        for (index, step) in path.steps.iter().enumerate() {
            let child = match (path.variable, index) {
                (Variable::Headers, 0) => {
                    let mut headers = self.record.headers.iter();
                    headers.rfind(|header| header.name == step.name.as_bytes()).map(header_value)
                }
                (Variable::Window, 0) if step.name == "start" => {
                    Some(Value::Timestamp(self.record.window_start))
                }
                (Variable::Window, 0) => Some(Value::Timestamp(self.record.window_end)),
                _ => route.get(index + 1).and_then(|slot| self.found(path.variable, *slot)),
            };
            value = match child {
                Some(child) => child,
                None if step.is_optional => return Ok(Value::Empty),
                None => return Err(missing(path, index, value.type_of())),
            };
        }
        Ok(value)
    }
}

fn header_value<'a>(header: &Header<'a>) -> Value<'a> {
    header.value.map_or(Value::Null, |bytes| {
        str::from_utf8(bytes).map_or(Value::Bytes(bytes.into()), Value::string)
    })
}

#[cold]
fn missing(path: &MemberPath, index: usize, parent_type: Type) -> Fault {
    let parent = path.prefix(index);
    let member = path.prefix(index + 1);
    let optional = parent.clone() + &print::member(&path.steps[index].name, true);
    let cause = match parent_type {
        Type::Map => String::new(),
        other => format!(", since `{parent}` is {other}"),
    };
    Fault::new(format!(
        "`{member}` is missing{cause}; `{optional}` or `has({member})` allows for that"
    ))
}
