//! What a command prints as its result.

use std::io::{self, Write};

use anyhow::Context;

use crate::Error;

pub fn print(report: &str) -> Result<(), Error> {
    match io::stdout().write_all(report.as_bytes()) {
        // As with `| head`: the reader has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result.context("cannot write to standard output")?),
    }
}
