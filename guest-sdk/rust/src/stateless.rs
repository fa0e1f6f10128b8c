//! Runs a function over each row of a batch. A row that fails yields nothing.

use crate::binding::Node;
use crate::call::Call;
use crate::codec::Encoding;
use crate::column::ColumnWriter;
use crate::function::WriteCell;
use crate::output::Output;
use crate::wit::stateless::{Emitted, Numbers, Selection};
use crate::{Context, Result, wit};

const NO_PORT: i64 = -1;

fn failures(rows: usize, mut run: impl FnMut(usize) -> Result) -> Vec<wit::Failure> {
    let failure = |row| {
        let error = run(row).err()?;
        Some(wit::Failure { row: row as u32, message: error.to_string() })
    };
    (0..rows).filter_map(failure).collect()
}

pub fn select(call: &Call, node: &Node, keep: impl Fn(&Context) -> Result<bool>) -> Selection {
    let mut rows = Vec::with_capacity(call.rows());
    let failures = failures(call.rows(), |row| {
        keep(&call.context(node, row)).map(|kept| rows.extend(kept.then_some(row as u32)))
    });
    Selection { rows, failures }
}

/// `bytes` is a guess at the size of the result.
pub fn cells(
    rows: usize,
    bytes: usize,
    write: impl Fn(usize, &mut Vec<u8>) -> Result<bool>,
) -> wit::Cells {
    let mut values = ColumnWriter::with_capacity(rows, bytes);
    let failures = failures(rows, |row| values.push_with(|out| write(row, out)));
    wit::Cells { values: values.finish(), failures }
}

pub fn numbers(
    call: &Call,
    node: &Node,
    mut choose: impl FnMut(&Context) -> Result<i64>,
) -> Numbers {
    let mut values = vec![0; call.rows()];
    let failures = failures(call.rows(), |row| {
        choose(&call.context(node, row)).map(|number| values[row] = number)
    });
    Numbers { values, failures }
}

pub fn ports(call: &Call, node: &Node, name_port: &WriteCell) -> Numbers {
    let mut name = Vec::new();
    numbers(call, node, |context| {
        name.clear();
        let named = name_port(context, Encoding::String, &mut name)?;
        if named { node.port(&name).map(i64::from) } else { Ok(NO_PORT) }
    })
}

pub fn emit(call: &Call, node: &Node, emit: impl Fn(&Context, &mut Output) -> Result) -> Emitted {
    let mut output = Output::default();
    let failures = failures(call.rows(), |row| {
        emit(&call.context(node, row), &mut output).inspect_err(|_| output.discard(row))
    });
    Emitted { output: output.finish(), failures }
}
