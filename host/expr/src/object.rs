//! Makes a JSON object from named expressions.

use crate::error::EvalError;
use crate::expression::Expression;
use crate::inputs::{Route, Scratch};
use crate::json::string::quote;
use crate::program::{Program, Row};
use crate::record::Record;
use crate::scope::Variable;
use crate::types::Type;
use crate::value::Value;

/// Makes an object of just the given members. One whose result is an empty optional is left out.
#[derive(Clone, Debug)]
pub struct Select {
    program: Program,
    /// Each member's quoted name and colon.
    labels: Vec<Vec<u8>>,
}

impl Select {
    /// Takes the members in the order in which they are written. Their names must differ.
    pub fn new(members: impl IntoIterator<Item = (String, Expression)>) -> Self {
        let (names, expressions): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let label = |name: &String| {
            let mut label = Vec::new();
            quote(name, &mut label);
            label.push(b':');
            label
        };
        Self { program: Program::new(expressions), labels: names.iter().map(label).collect() }
    }

    /// Appends the object for a record. After an error, `out` is as it was.
    pub fn write(
        &self,
        record: &Record<'_>,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<(), EvalError> {
        let row = self.program.read(record, scratch)?;
        write_object(out, |out| {
            (0..self.labels.len()).try_for_each(|index| self.write_member(&row, index, out))
        })
    }

    fn write_member(
        &self,
        row: &Row<'_>,
        index: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), EvalError> {
        if let Some(text) = row.copied(index) {
            out.extend_from_slice(&self.labels[index]);
            out.extend_from_slice(text.as_bytes());
            out.push(b',');
            return Ok(());
        }
        let value = row.unparsed(index)?;
        if !matches!(value, Value::Empty) {
            out.extend_from_slice(&self.labels[index]);
            value.write_json(out);
            out.push(b',');
        }
        Ok(())
    }
}

/// Changes, adds and drops members of `value`, and keeps the others byte for byte and in order.
///
/// A changed member keeps its place, and new ones come last. One whose result is an empty optional
/// is left out. Every expression sees the record as it came. A dot in a name is just a dot.
#[derive(Clone, Debug)]
pub struct Set {
    select: Select,
    root: Route,
    /// The slot of each member that is set.
    changed: Vec<usize>,
    dropped: Vec<usize>,
}

impl Set {
    /// Takes the members to set, whose names must differ, and the names to drop.
    /// A member that is both set and dropped is set.
    pub fn new(
        members: impl IntoIterator<Item = (String, Expression)>,
        drop: impl IntoIterator<Item = String>,
    ) -> Self {
        let members: Vec<_> = members.into_iter().collect();
        let mut select = Select::new(members.iter().cloned());
        let plan = &mut select.program.plan;
        plan.lists_members = true;
        let root = plan.add(Variable::Value, [].into_iter());
        let mut slot = |name: &str| plan.add(Variable::Value, [name].into_iter())[1];
        let changed = members.iter().map(|(name, _)| slot(name)).collect();
        let dropped = drop.into_iter().map(|name| slot(&name)).collect();
        Self { select, root, changed, dropped }
    }

    /// Appends the changed object for a record. After an error, `out` is as it was.
    pub fn write(
        &self,
        record: &Record<'_>,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<(), EvalError> {
        let row = self.select.program.read(record, scratch)?;
        let found = row.inputs.variable(Variable::Value, &self.root).type_of();
        if found != Type::Map {
            let message = format!("`set` needs `value` to be a JSON object, but it is {found}");
            return Err(EvalError::unreadable(message));
        }
        write_object(out, |out| {
            for (text, slot, is_last) in row.inputs.members() {
                match self.changed.iter().position(|changed| slot == Some(*changed)) {
                    Some(index) if is_last => self.select.write_member(&row, index, out)?,
                    None if !slot.is_some_and(|slot| self.dropped.contains(&slot)) => {
                        out.extend_from_slice(text.as_bytes());
                        out.push(b',');
                    }
                    _ => {}
                }
            }
            let mut added = (0..self.changed.len()).filter(|i| !row.inputs.has(self.changed[*i]));
            added.try_for_each(|index| self.select.write_member(&row, index, out))
        })
    }
}

/// Puts braces around members, each of which is written with a comma after it.
fn write_object(
    out: &mut Vec<u8>,
    write_members: impl FnOnce(&mut Vec<u8>) -> Result<(), EvalError>,
) -> Result<(), EvalError> {
    let start = out.len();
    out.push(b'{');
    write_members(out).inspect_err(|_| out.truncate(start))?;
    out.pop_if(|last| *last == b',');
    out.push(b'}');
    Ok(())
}
