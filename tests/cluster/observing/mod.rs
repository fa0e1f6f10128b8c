//! Seeing inside: taps, metrics, the console and the description of the routes.

mod browser;
mod console;
mod metrics;
mod openapi;
mod tap;
mod warnings;

use std::process::Command;

use serde_json::Value;
use weir_test_support::{Instance, Process, weir_binary};

use crate::app::App;

/// Each way to drop a record has a node here.
const NODES: &str = "
on_error: skip
plugins: { probe: { path: PROBE } }
nodes:
  events: { stream: IN }
  names: { table: OTHER }
  checked: { from: events, map_values: probe.misbehave }
  known: { from: events, join: { with: names } }
  counts: { from: events, count: {}, emit: every, to: OUT }
  secondly: { from: events, count: {}, window: { tumbling: 1s, grace: 0s } }";

fn app(partitions: u16) -> App<'static> {
    App::new(partitions, NODES)
}

/// Returns once the tap is open on every instance.
pub fn start_tap(instance: &Instance, arguments: &[&str]) -> Process {
    let mut command = Command::new(weir_binary());
    command.arg("tap").args(arguments).args(["--url", instance.address()]).env_remove("WEIR_LOG");
    let mut tap = Process::spawn(&mut command);
    tap.wait_for_log("following");
    tap
}

/// What a tap with `--json` and `--limit` printed.
pub fn caught(mut tap: Process) -> Vec<Value> {
    assert!(tap.wait_exit().success());
    tap.output().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
