//! What a command prints as its result.

use std::io::{self, Write};

use anyhow::Context;
use weir_common::Error;

pub fn print(report: &str) -> Result<(), Error> {
    print_part(report).map(drop)
}

/// Returns whether anyone would read more.
pub fn print_part(part: &str) -> Result<bool, Error> {
    match io::stdout().write_all(part.as_bytes()) {
        // As with `| head`: the reader has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => Ok(result.map(|()| true).context("cannot write to standard output")?),
    }
}
