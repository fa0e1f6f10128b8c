//! `weir status` shows what a running application is doing.

use std::cmp::Reverse;

use serde_json::Value;
use weir_common::Error;
use weir_runtime::telemetry::retention;

use super::remote;
use super::report::print;

/// The arguments of `weir status`.
#[derive(clap::Args)]
#[command(after_help = "Example:
  weir status --url weir-0:7080")]
pub struct Args {
    /// Print what /v1/status answers
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: remote::Options,
}

pub fn run(args: Args) -> Result<(), Error> {
    let status: Value = args.remote.connect()?.get(&["v1", "status"], &[])?;
    print(&if args.json { format!("{status:#}\n") } else { describe(&status) })
}

fn describe(status: &Value) -> String {
    let instances = each(&status["instances"]).map(|instance| {
        let [id, host, state, active, standbys] =
            ["instance", "host", "state", "active", "standbys"].map(|name| cell(&instance[name]));
        let id = if instance["zone"].is_null() {
            id
        } else {
            format!("{id} ({})", cell(&instance["zone"]))
        };
        vec![id, host, state, cell(&instance["deployment"]["number"]), active, standbys]
    });
    let tasks = each(&status["tasks"]).map(|task| {
        let standby = |it: &Value| format!("{} (lag {})", cell(&it["instance"]), cell(&it["lag"]));
        let standbys = cell(&each(&task["standbys"]).map(standby).collect());
        let cells = ["task", "phase", "lag", "instance"].map(|name| cell(&task[name]));
        cells.into_iter().chain([standbys]).collect()
    });
    let sections = [
        format!("application {}, lag {}\n", cell(&status["application"]), cell(&status["lag"])),
        table(&["INSTANCE", "HOST", "STATE", "DEPLOYMENT", "TASKS", "STANDBYS"], instances),
        table(&["TASK", "PHASE", "LAG", "INSTANCE", "STANDBYS"], tasks),
        drops(status),
        notes(status).into_iter().map(|note| note + "\n").collect(),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Returns the table of dropped records, which is empty if no node has dropped anything.
fn drops(status: &Value) -> String {
    let rows = members(&status["nodes"]).filter_map(|(node, counts)| {
        let reasons = members(&counts["dropped"]);
        let reasons: Vec<_> = reasons.map(|(reason, count)| format!("{count} {reason}")).collect();
        let row = vec![node.clone(), cell(&counts["records"]), reasons.join(", ")];
        (!reasons.is_empty()).then_some(row)
    });
    let mut rows = rows.peekable();
    if rows.peek().is_some() { table(&["NODE", "PASSED", "DROPPED"], rows) } else { String::new() }
}

pub fn halts(status: &Value) -> Vec<String> {
    let halted = each(&status["tasks"]).filter(|task| !task["error"].is_null());
    halted
        .map(|task| format!("Task {} has halted: {}", task["task"], cell(&task["error"])))
        .collect()
}

/// A line for each topic, from the instance that has written the oldest results to it.
fn expiring(status: &Value) -> impl Iterator<Item = String> {
    let entries = each(&status["instances"]).flat_map(|instance| each(&instance["expiring"]));
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by_key(|it| (it["topic"].as_str(), Reverse(it["age_ms"].as_i64())));
    entries.dedup_by_key(|it| it["topic"].as_str());
    entries.into_iter().filter_map(|it| {
        let retention_ms = it["retention_ms"].as_i64()?;
        let age_ms = it["age_ms"].as_i64()?;
        Some(retention::describe(&cell(&it["topic"]), retention_ms, age_ms))
    })
}

fn restored(of: &Value) -> Option<String> {
    let restore = &of["restore"];
    let percent = (100.0 * restore["done"].as_f64()? / restore["total"].as_f64()?.max(1.0)).floor();
    Some(format!("restored {percent}% from {}", cell(&restore["source"])))
}

fn describe_move(moving: &Value) -> String {
    let [task, from, to, lag] = ["task", "from", "to", "lag"].map(|name| cell(&moving[name]));
    let why = if moving["reason"] == "stopping" {
        format!("since {from} is stopping")
    } else {
        "to even out the work".into()
    };
    let how = match &moving["lag"] {
        _ if moving["phase"] == "handing_over" => "It is being handed over".into(),
        _ if let Some(restored) = restored(moving) => {
            format!("It runs on until {to}, which has {restored}, is warm")
        }
        Value::Null => format!("It runs on until {to} has its state"),
        _ => format!("It runs on until {to}, which is {lag} records behind, has caught up"),
    };
    format!("Task {task} is moving from {from} to {to}, {why}. {how}.")
}

/// What a table has no room for.
fn notes(status: &Value) -> Vec<String> {
    let mut notes = Vec::new();
    for instance in each(&status["instances"]) {
        let id = cell(&instance["instance"]);
        if !instance["error"].is_null() {
            notes.push(format!("Instance {id} cannot be reached: {}.", cell(&instance["error"])));
        }
        if instance["state"] == "starting" && instance["deployment"].is_null() {
            notes.push(format!(
                "Instance {id} may be waiting for Kafka or a topic. Its log says which."
            ));
        }
        if instance["deployment"]["drift"] == true {
            notes.push(format!(
                "Instance {id} runs the current deployment, which differs from its file."
            ));
        }
    }
    if each(&status["tasks"]).any(|task| task["phase"] == "paused") {
        notes.push("The application is paused. `weir deployments` says by whom.".into());
    }
    notes.extend(halts(status));
    notes.extend(each(&status["moves"]).map(describe_move));
    notes.extend(each(&status["waiting"]).map(|wait| {
        let [task, seconds, node, topic, holder] =
            ["task", "seconds", "node", "topic", "held_by"].map(|name| cell(&wait[name]));
        format!(
            "Task {task} has waited {seconds}s at `{node}`, since task {holder} may still bring earlier records by `{topic}`."
        )
    }));
    notes.extend(expiring(status));
    notes.extend(
        each(&status["tasks"])
            .filter_map(|task| Some(format!("Task {} has {}.", task["task"], restored(task)?))),
    );
    notes.extend(each(&status["windows"]).map(|windows| {
        let store = cell(&windows["store"]);
        let partition = &windows["held_by"];
        let time = windows["closed_before"].as_i64().map(jiff::Timestamp::from_millisecond);
        match time.and_then(Result::ok) {
            Some(time) => format!(
                "Windows of `{store}` that end before {time} are closed. Partition {partition} holds the rest open."
            ),
            None => format!(
                "Time has not moved yet in partition {partition} of `{store}`. If final results are missing, it needs a record, or `idle`."
            ),
        }
    }));
    notes
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn cell(value: &Value) -> String {
    match value {
        // A plugin's message could hold a terminal's escape codes.
        Value::String(text) => text.replace(|c: char| c.is_control() && c != '\n', " "),
        Value::Array(list) if !list.is_empty() => {
            list.iter().map(cell).collect::<Vec<_>>().join(",")
        }
        Value::Array(_) | Value::Null => "-".into(),
        other => other.to_string(),
    }
}

fn table(heads: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<_>> =
        std::iter::once(heads.iter().map(|&head| head.into()).collect()).chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..heads.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn trouble_is_spelled_out_below_the_tables() {
        let status = json!({
            "application": "shop", "lag": null,
            "instances": [
                { "instance": "a", "host": "a:1", "state": "ready", "active": [0, 1], "standbys": [2],
                  "deployment": { "number": 3, "drift": true } },
                { "instance": "b", "host": "b:1", "state": "unreachable", "error": "refused", "active": [2] },
            ],
            "tasks": [
                { "task": 0, "phase": "halted", "lag": 7, "instance": "a", "error": "bad\u{1b}record" },
                { "task": 1, "phase": "restoring", "instance": "a",
                  "restore": { "source": "b:1", "done": 999, "total": 1000 } },
                { "task": 2, "phase": "unreachable", "instance": "b", "standbys": [{ "instance": "a", "lag": 0 }] },
            ],
            "windows": [{ "store": "spend", "closed_before": 60_000, "held_by": 1 }],
            "nodes": {
                "orders": { "records": 9, "dropped": {} },
                "spend": { "records": 6, "dropped": { "error": 1, "late": 2 } },
            },
        });
        let expected = "\
application shop, lag -

INSTANCE  HOST  STATE        DEPLOYMENT  TASKS  STANDBYS
a         a:1   ready        3           0,1    2
b         b:1   unreachable  -           2      -

TASK  PHASE        LAG  INSTANCE  STANDBYS
0     halted       7    a         -
1     restoring    -    a         -
2     unreachable  -    b         a (lag 0)

NODE   PASSED  DROPPED
spend  6       1 error, 2 late

Instance a runs the current deployment, which differs from its file.
Instance b cannot be reached: refused.
Task 0 has halted: bad record
Task 1 has restored 99% from b:1.
Windows of `spend` that end before 1970-01-01T00:01:00Z are closed. Partition 1 holds the rest open.
";
        assert_eq!(super::describe(&status), expected);
    }
}
