//! Asks before a command does what cannot be undone.

use std::io::{self, IsTerminal};

use anyhow::{Context, anyhow};
use weir_common::Error;

/// Shows `warning`, and fails unless a person then types the application's name.
pub fn confirm(application: &str, warning: &str) -> Result<(), Error> {
    eprint!("{warning}");
    if !io::stdin().is_terminal() {
        return Err(Error::invalid("nothing was changed; add --yes to go ahead"));
    }
    eprint!("Type the application's name to go ahead: ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("cannot read the answer")?;
    if answer.trim() == application { Ok(()) } else { Err(anyhow!("nothing was changed").into()) }
}
