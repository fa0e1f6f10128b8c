//! Runs the functions that are expressions, behind the same trait as a plugin's.

use weir_expr::{Cell, EvalError, Header, Record, Row, Scratch, Value, Variable, Written};
use weir_pipeline::manifest::Traits;
use weir_pipeline::topology::{Body, Encoding, Format, FunctionId, Inline};

use crate::aggregates::contribution::Contributor;
use crate::aggregates::{Accumulator, AggregateError};
use crate::column::Column;
use crate::guest::{
    Call, Checked, Effects, Emitted, Events, FoldOp, FoldPlan, Folded, FunctionInfo, Guest, Pairs,
    RowFailure, Trap,
};
use crate::text::excerpt;
use crate::{format, headers, json};

/// One such function.
pub(super) struct InlineGuest<'a>(pub &'a Inline);

/// What the engine may ask of the function.
pub(super) fn info(function: &Inline) -> &'static FunctionInfo {
    const fn with(needs_value: bool, finish: bool) -> FunctionInfo {
        let traits = Traits { needs_value, finish, ..Traits::NONE };
        FunctionInfo { traits, state_version: 0, schedules: Vec::new() }
    }
    static TAKES_NULLS: FunctionInfo = with(false, false);
    static NEEDS_VALUE: FunctionInfo = with(true, false);
    static AGGREGATE: FunctionInfo = with(true, true);
    match function.body {
        Body::Aggregate(..) => &AGGREGATE,
        _ if function.needs_value => &NEEDS_VALUE,
        _ => &TAKES_NULLS,
    }
}

/// Why a row has no result.
struct RowError(String);

impl From<EvalError> for RowError {
    fn from(error: EvalError) -> Self {
        Self(error.to_string())
    }
}

impl From<String> for RowError {
    fn from(message: String) -> Self {
        Self(message)
    }
}

fn cell(format: Format, bytes: Option<&[u8]>) -> Cell<'_> {
    bytes.map_or(Cell::Null, |bytes| match format.encoding() {
        Encoding::Json => Cell::Json(bytes),
        Encoding::String => Cell::Text(bytes),
        Encoding::Bytes => Cell::Bytes(bytes),
    })
}

fn unsupported<T>() -> Result<T, Trap> {
    Err(Trap::crashed("an expression cannot stand here"))
}

impl InlineGuest<'_> {
    /// Shows each row to `evaluate`, with only the variables that are read. Returns its failures.
    fn for_each_row(
        &self,
        call: Call<'_>,
        rights: Option<&Column>,
        mut evaluate: impl FnMut(usize, &Record<'_>, &mut Scratch) -> Result<(), RowError>,
    ) -> Vec<RowFailure> {
        let Inline { variables, inputs, .. } = self.0;
        let mut fetch =
            |variable, name| variables.contains(&variable).then(|| call.host.fetch(0, name))?;
        let all_headers = fetch(Variable::Headers, "headers");
        let topics = fetch(Variable::Topic, "topic");
        let bounds = ["window-start", "window-end"].map(|name| fetch(Variable::Window, name));
        let (key_format, value_format) = inputs[0];
        let mut scratch = Scratch::default();
        let mut own_headers = Vec::new();
        let mut failures = Vec::new();
        for (row, &timestamp) in call.timestamps.iter().enumerate() {
            own_headers.clear();
            if let Some(cell) = all_headers.as_ref().and_then(|column| column.get(row)) {
                own_headers.extend(headers::iter(cell).map(|(name, value)| Header { name, value }));
            }
            let [window_start, window_end] = bounds.each_ref().map(|column| {
                let bytes = column.as_ref().and_then(|column| column.get(row)?.try_into().ok());
                bytes.map_or(0, i64::from_le_bytes)
            });
            let value = cell(value_format, call.values.get(row));
            let record = Record {
                value,
                key: cell(key_format, call.keys.get(row)),
                left: value,
                right: rights.map_or(Cell::Null, |rights| cell(inputs[1].1, rights.get(row))),
                headers: &own_headers,
                timestamp,
                topic: topics.as_ref().and_then(|column| str::from_utf8(column.get(row)?).ok()),
                window_start,
                window_end,
            };
            if let Err(RowError(message)) = evaluate(row, &record, &mut scratch) {
                failures.push(RowFailure { row: row as u32, message });
            }
        }
        failures
    }

    /// The same, for a function that is a list of expressions.
    fn evaluate(
        &self,
        call: Call<'_>,
        mut evaluate: impl FnMut(usize, &Row<'_>) -> Result<(), RowError>,
    ) -> Result<Vec<RowFailure>, Trap> {
        let (Body::Single(program) | Body::Record(program) | Body::When(program)) = &self.0.body
        else {
            return unsupported();
        };
        Ok(self.for_each_row(call, None, |row, record, scratch| {
            evaluate(row, &program.read(record, scratch)?)
        }))
    }

    /// Each row's result in the format `output`, or its contribution to an aggregate.
    fn cells(&self, call: Call<'_>, rights: Option<&Column>, output: Format) -> Checked<Column> {
        let mut result = Column::with_capacity(call.values.len(), call.values.data().len());
        let mut contributor = Contributor::default();
        let mut json = Vec::new();
        let failures = self.for_each_row(call, rights, |_, record, scratch| {
            let mut write = |out: &mut Vec<u8>| -> Result<bool, RowError> {
                match &self.0.body {
                    Body::Select(select) => select.write(record, scratch, out)?,
                    Body::Set(set) => set.write(record, scratch, out)?,
                    Body::Aggregate(program, members) => {
                        let row = program.read(record, scratch)?;
                        contributor.write(members, &row, record.timestamp, out)?;
                    }
                    Body::Single(program) | Body::Record(program) | Body::When(program) => {
                        let written = program.read(record, scratch)?.write_json(0, out)?;
                        return Ok(written == Written::Value);
                    }
                }
                Ok(true)
            };
            result.try_push_with(|out| {
                if output == Format::Json {
                    return write(out);
                }
                json.clear();
                Ok(write(&mut json)? && format::from_json(output, &json, out)?)
            })
        });
        Checked { result, failures }
    }

    fn key_format(&self) -> Format {
        if self.0.output.0 == Format::Bytes { Format::Bytes } else { Format::Json }
    }

    fn value_format(&self) -> Format {
        format::held(self.0.output.1)
    }

    fn unexpected(&self, expected: &str, json: &[u8]) -> RowError {
        let source = self.0.expressions[0].source().trim();
        RowError(format!("in `{source}`: expected {expected}, found {}", excerpt(json)))
    }

    /// Adds the rows that `map` or `flat_map` makes of an expression's result.
    fn emit(&self, parent: usize, json: &[u8], emitted: &mut Emitted) -> Result<(), RowError> {
        if let Body::Record(_) = self.0.body {
            let members = json::members(json).unwrap_or_default();
            let ([(b"\"key\"", key), (b"\"value\"", value)]
            | [(b"\"value\"", value), (b"\"key\"", key)]) = members[..]
            else {
                return Err(self.unexpected("a map with a `key` and a `value`", json));
            };
            emitted.keys.try_push_with(|out| format::from_json(self.key_format(), key, out))?;
            emitted
                .values
                .try_push_with(|out| format::from_json(self.value_format(), value, out))?;
            emitted.parents.push(parent as u32);
            return Ok(());
        }
        for value in json::elements(json).ok_or_else(|| self.unexpected("a list", json))? {
            emitted
                .values
                .try_push_with(|out| format::from_json(self.value_format(), value, out))?;
            emitted.parents.push(parent as u32);
        }
        Ok(())
    }
}

impl Guest for InlineGuest<'_> {
    fn info(&self, _: FunctionId) -> &FunctionInfo {
        info(self.0)
    }

    fn filter(&mut self, call: Call<'_>) -> Result<Checked<Vec<u32>>, Trap> {
        let mut result = Vec::with_capacity(call.values.len());
        let failures = self.evaluate(call, |index, row| {
            result.extend(row.test(0)?.then_some(index as u32));
            Ok(())
        })?;
        Ok(Checked { result, failures })
    }

    fn map_values(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap> {
        let is_aggregate = matches!(self.0.body, Body::Aggregate(..));
        Ok(self.cells(call, None, if is_aggregate { Format::Json } else { self.value_format() }))
    }

    fn flat_map(&mut self, call: Call<'_>) -> Result<Checked<Emitted>, Trap> {
        let Checked { result: results, mut failures } = self.cells(call, None, Format::Json);
        let mut result = Emitted::default();
        // No list is no record, but a `map` must give one.
        let nothing = matches!(self.0.body, Body::Record(_)).then_some(&b"null"[..]);
        let failed = Vec::from_iter(failures.iter().map(|failure| failure.row as usize));
        for (row, json) in results.iter().enumerate() {
            let json = json.or(nothing.filter(|_| failed.binary_search(&row).is_err()));
            let earlier = result.parents.len();
            if let Some(Err(RowError(message))) = json.map(|it| self.emit(row, it, &mut result)) {
                result.parents.truncate(earlier);
                result.keys.truncate(earlier);
                result.values.truncate(earlier);
                failures.push(RowFailure { row: row as u32, message });
            }
        }
        Ok(Checked { result, failures })
    }

    fn branch(&mut self, call: Call<'_>) -> Result<Checked<Vec<i64>>, Trap> {
        let mut result = vec![-1; call.values.len()];
        let failures = self.evaluate(call, |index, row| {
            for port in 0..self.0.expressions.len() {
                if row.test(port)? {
                    result[index] = port as i64 + 1;
                    break;
                }
            }
            Ok(())
        })?;
        Ok(Checked { result, failures })
    }

    fn select_key(&mut self, call: Call<'_>) -> Result<Checked<Column>, Trap> {
        Ok(self.cells(call, None, self.key_format()))
    }

    /// A time may be text or null, so sources ask for it as they would for a key.
    fn select_timestamp(&mut self, _: Call<'_>) -> Result<Checked<Vec<i64>>, Trap> {
        unsupported()
    }

    fn select_partition(&mut self, call: Call<'_>, count: u32) -> Result<Checked<Vec<i64>>, Trap> {
        let mut result = vec![-1; call.values.len()];
        let failures = self.evaluate(call, |index, row| {
            let value = row.value(0)?;
            let number = if let Value::Number(number) = &value { number.to_i64() } else { None };
            let Some(number) = number else {
                let mut json = Vec::new();
                value.write_json(&mut json);
                return Err(self.unexpected("a whole number", &json));
            };
            result[index] = number.rem_euclid(count.max(1).into());
            Ok(())
        })?;
        Ok(Checked { result, failures })
    }

    /// The engine gives a joiner one row for each pair.
    fn join(&mut self, call: Call<'_>, pairs: Pairs<'_>) -> Result<Checked<Column>, Trap> {
        Ok(self.cells(call, Some(pairs.right), self.value_format()))
    }

    /// Only finishes stored accumulators. Their operator folds them, since that takes a store.
    fn fold(&mut self, _: Call<'_>, slots: &Column, plan: &FoldPlan) -> Result<Folded, Trap> {
        if plan.ops.iter().any(|&op| op != FoldOp::Finish as u8) {
            return unsupported();
        }
        let mut results = Column::default();
        for stored in plan.slots.iter().map(|&slot| slots.get(slot as usize)) {
            let finished = results.try_push_with(|out| {
                let Some(stored) = stored else { return Ok(false) };
                Accumulator::read(self.0.members(), self.0.of_table, stored)?
                    .finish(out)
                    .map(|()| true)
            });
            finished.map_err(|error| match error {
                AggregateError::Record(message) => Trap::crashed(message),
                AggregateError::Store(error) => {
                    Trap::crashed(format!("stored state does not fit: {error}"))
                }
            })?;
        }
        Ok(Folded { results, ..Folded::default() })
    }

    fn migrate(&mut self, _: Call<'_>, _: u32) -> Result<Checked<Column>, Trap> {
        unsupported()
    }

    fn process(&mut self, _: Call<'_>, _: Events<'_>) -> Result<Effects, Trap> {
        unsupported()
    }
}
