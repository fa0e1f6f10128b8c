//! `weir query --watch` prints a subscription, and resumes it when its connection ends.

use std::io::{BufRead, BufReader, Read};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use serde_json::Value;
use serde_json::value::RawValue;
use weir_common::Error;

use super::remote::Remote;
use super::report::print_part;

const RETRY_AFTER: Duration = Duration::from_millis(500);

/// One server-sent event.
#[derive(Default)]
struct Event {
    name: String,
    id: Option<String>,
    data: String,
}

/// Prints each row as `show` gives it, up to `limit` of them.
pub fn print_rows(
    remote: &Remote,
    path: &[&str],
    parameters: &[(&str, String)],
    limit: Option<u64>,
    show: impl Fn(&RawValue) -> String,
) -> Result<(), Error> {
    let mut left = limit.unwrap_or(u64::MAX);
    let mut last_id = String::new();
    let mut last_trouble = String::new();
    let mut stream = remote.open(path, parameters)?;
    loop {
        for Event { name, id, data } in events(stream) {
            match &*name {
                "" => {
                    left -= 1;
                    let row = serde_json::from_str(&data).context("cannot read an event")?;
                    if !print_part(&show(row))? || left == 0 {
                        return Ok(());
                    }
                }
                "failed" => return Err(anyhow!(message(&data)).into()),
                "reset" => tracing::warn!("rows have changed meanwhile, so all follow again"),
                "waiting" if data != last_trouble => {
                    tracing::warn!("{}; still trying", message(&data));
                    last_trouble = data;
                }
                "current" => {
                    tracing::info!("up to date; waiting for changes");
                    last_trouble.clear();
                }
                _ => {}
            }
            last_id = id.unwrap_or(last_id);
        }
        let give_up_at = Instant::now() + remote.patience();
        let resumed = [parameters, &[("after", last_id.clone())]].concat();
        stream = loop {
            thread::sleep(RETRY_AFTER);
            match remote.open(path, &resumed) {
                Err(_) if Instant::now() < give_up_at => {}
                opened => break opened?,
            }
        };
    }
}

/// Reads events until the stream ends or breaks. One that is cut off is left out.
fn events(stream: impl Read) -> impl Iterator<Item = Event> {
    let mut lines = BufReader::new(stream).lines();
    std::iter::from_fn(move || {
        let mut event = Event::default();
        loop {
            let line = lines.next()?.ok()?;
            match line.split_once(": ") {
                Some(("event", name)) => event.name = name.into(),
                Some(("id", id)) => event.id = Some(id.into()),
                Some(("data", data)) => event.data = data.into(),
                None if line.is_empty() && !event.data.is_empty() => return Some(event),
                _ => {}
            }
        }
    })
}

fn message(data: &str) -> String {
    let body: Value = serde_json::from_str(data).unwrap_or_default();
    body["error"]["message"].as_str().unwrap_or(data).replace(char::is_control, " ")
}
