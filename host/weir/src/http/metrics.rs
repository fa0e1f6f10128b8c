//! `/metrics`, in Prometheus' text format.

use std::fmt::Write;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::Shared;
use crate::runtime::status::Status;

pub async fn render(State(service): Shared) -> impl IntoResponse {
    let counters = &service.showcase.counters;
    let (records, commits) = (counters.records.lock().clone(), *counters.commits.lock());
    // Node names hold only letters, digits, `_` and `-`, so labels need no escaping.
    let (drops, emitted): (Vec<_>, Vec<_>) =
        records.iter().partition(|((_, reason), _)| reason.is_some());
    let labelled = |(&(ref node, reason), &count): (&(String, Option<&str>), &u64)| match reason {
        Some(reason) => (format!(r#"node="{node}",reason="{reason}""#), count),
        None => (format!(r#"node="{node}""#), count),
    };
    let outcomes = [("succeeded", commits.succeeded), ("failed", commits.failed)];
    let outcomes = outcomes.map(|(outcome, count)| (format!(r#"outcome="{outcome}""#), count));
    let text = [
        counter("records", "Records that a node emitted.", emitted.into_iter().map(labelled)),
        counter(
            "dropped_records",
            "Records that went no further.",
            drops.into_iter().map(labelled),
        ),
        counter("commits", "Commits that this instance attempted.", outcomes.into_iter()),
        deployment(&service.showcase.status),
    ];
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], text.concat())
}

fn deployment(status: &Status) -> String {
    let Some(part) = status.parts().remove("deployment") else { return String::new() };
    let gauge = |name: &str, help: &str, value: u64| {
        format!("# HELP weir_{name} {help}\n# TYPE weir_{name} gauge\nweir_{name} {value}\n")
    };
    let (number, drift) = (part["number"].as_u64().unwrap_or(0), part["drift"] == true);
    gauge("deployment", "The earliest deployment that a task here runs.", number)
        + &gauge("deployment_drift", "1 if it is not this instance's own file.", drift.into())
}

fn counter(name: &str, help: &str, series: impl Iterator<Item = (String, u64)>) -> String {
    let name = format!("weir_{name}_total");
    series.fold(
        format!("# HELP {name} {help}\n# TYPE {name} counter\n"),
        |mut text, (labels, count)| {
            // Writing to a string cannot fail.
            let _ = writeln!(text, "{name}{{{labels}}} {count}");
            text
        },
    )
}
