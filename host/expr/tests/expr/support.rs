//! What the tests share.

use proptest::test_runner::{Config, RngSeed};
use weir_expr::{Cell, Expression, Header, Program, Record, Scope, Scratch, Variable, Written};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() }
}

pub fn scope() -> Scope {
    Scope::record().with(Variable::Window).with(Variable::Left).with(Variable::Right)
}

pub fn compile(source: &str) -> Expression {
    Expression::compile(source, &scope()).unwrap_or_else(|error| panic!("{source}: {error:?}"))
}

pub fn record(value: &str) -> Record<'_> {
    Record {
        value: Cell::Json(value.as_bytes()),
        key: Cell::Text(b"o-1"),
        left: Cell::Bytes(b"\xff\x00"),
        right: Cell::Null,
        headers: &[
            Header { name: b"trace", value: Some(b"old") },
            Header { name: b"raw-id", value: Some(b"\xff") },
            Header { name: b"none", value: None },
            Header { name: b"trace", value: Some(b"abc") },
        ],
        timestamp: 1_772_407_800_000,
        topic: Some("orders"),
        window_start: 60_000,
        window_end: 120_000,
    }
}

/// The result as JSON, or `empty`, or the error's text.
pub fn run(expression: Expression, record: &Record<'_>) -> Result<String, String> {
    let program = Program::new([expression]);
    let mut scratch = Scratch::default();
    let mut out = Vec::new();
    let written = program.read(record, &mut scratch).and_then(|row| row.write_json(0, &mut out));
    Ok(match written.map_err(|error| error.to_string())? {
        Written::Value => String::from_utf8(out).unwrap(),
        Written::Null => "null".into(),
        Written::Empty => "empty".into(),
    })
}

pub fn evaluate(source: &str, value: &str) -> Result<String, String> {
    run(compile(source), &record(value))
}

/// The cells of a table with a row on each line, and `=>` between its columns.
pub fn rows<const N: usize>(table: &str) -> impl Iterator<Item = [&str; N]> {
    table.lines().filter(|line| !line.trim().is_empty()).map(|line| {
        let cells: Vec<_> = line.split(" =>").map(str::trim).collect();
        cells.try_into().unwrap_or_else(|_| panic!("not {N} columns: {line}"))
    })
}
