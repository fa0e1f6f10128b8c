//! Logs go to stderr, so that stdout carries only results.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;
use weir_common::{Error, progress};

/// How log lines are written.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    /// An object on each line
    Json,
}

pub fn start(format: Format) {
    let filter = EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    if format == Format::Json {
        return logs.json().flatten_event(true).with_writer(io::stderr).init();
    }
    let wants_no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    progress::enable();
    logs.with_ansi(io::stderr().is_terminal() && !wants_no_colour)
        .with_writer(|| progress::Stderr)
        .init();
}

/// Says why the command failed, whatever `WEIR_LOG` hides.
pub fn last_words(format: Format, error: &Error) {
    match format {
        Format::Text => eprintln!("{error}"),
        Format::Json => {
            let timestamp = jiff::Timestamp::now().to_string();
            let message = error.to_string();
            let line =
                serde_json::json!({ "timestamp": timestamp, "level": "ERROR", "message": message });
            eprintln!("{line}");
        }
    }
}
