//! The HTTP interface, and the commands that use it.

mod access;
mod exposure;
mod forwarding;
mod roster;
mod stores;
pub mod subscriber;
mod watch;

use std::process::{Command, Output};

use reqwest::blocking::Client;
use serde_json::{Value, json};
use weir_test_support::{Instance, Record, wait_for, wait_until, weir_binary};

use crate::app::{App, COUNT, query, ready};

#[track_caller]
fn assert_refused(instance: &Instance, path: &str, status: u16, code: &str) {
    let response = instance.get(path);
    assert_eq!(
        (response.status, &response.json()["error"]["code"]),
        (status, &json!(code)),
        "{path}"
    );
}

/// Waits until all of them run tasks and agree on which, and returns the status.
fn await_spread(instances: &[&Instance]) -> Value {
    wait_for("the tasks to be spread", || {
        let statuses =
            instances.iter().map(|instance| Some(instance.try_get("/v1/status")?.json()));
        let statuses: Vec<_> = statuses.collect::<Option<_>>()?;
        let agree = statuses.iter().all(|it| it["instances"] == statuses[0]["instances"]);
        (agree && is_spread(&statuses[0], instances.len())).then(|| statuses[0].clone())
    })
}

fn is_spread(status: &Value, count: usize) -> bool {
    let instances = list(&status["instances"]);
    instances.len() == count
        && instances.iter().all(|it| it["state"] == "ready" && it["active"] != json!([]))
        && list(&status["tasks"]).iter().all(|task| task["phase"] == "running")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// The items of every page, each page from the next of `instances`.
fn pages(instances: &[&Instance], path: &str) -> Vec<Value> {
    let (mut items, mut cursor) = (Vec::new(), String::new());
    for instance in instances.iter().cycle().take(1000) {
        let page = query(instance, &format!("{path}&cursor={cursor}"));
        items.extend_from_slice(list(&page["items"]));
        match page["cursor"].as_str() {
            Some(next) => cursor = next.into(),
            None => return items,
        }
    }
    panic!("{path} has no last page");
}

/// The position of all that `topic` holds.
fn end_of(app: &App<'_>, topic: &str) -> String {
    let ends = app.broker.watermarks(topic).into_iter().enumerate();
    let ends = ends.filter(|(_, offsets)| offsets.end > 0);
    ends.map(|(number, offsets)| format!("{topic}:{number}:{}", offsets.end - 1))
        .collect::<Vec<_>>()
        .join(",")
}

fn weir(url: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(weir_binary());
    command.args(arguments).args(["--url", url]).env_remove("WEIR_TOKEN").env_remove("WEIR_CA");
    command
}

/// The exit status, and stdout on success or else stderr.
fn outcome(command: &mut Command) -> (i32, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    (
        status.code().unwrap(),
        String::from_utf8(if status.success() { stdout } else { stderr }).unwrap(),
    )
}

#[test]
fn each_kind_of_store_answers_in_its_own_shape() {
    let app = App::new(
        3,
        "
nodes:
  events: { stream: IN }
  latest: { from: events, to_table: {}, store: { history: 1h } }
  counts: { from: events, count: {}, emit: every, to: OUT }
  hidden: { from: events, count: {}, store: { query: false } }
  minutely: { from: events, count: {}, window: { tumbling: 1m, grace: 1h } }
  by_id: { table: OTHER, key_format: long }",
    );
    let instance = app.start();
    let times = [1000, 2000, 61_000, 121_000];
    app.send_to(&app.other, [Record::new(42_i64.to_be_bytes(), r#"{"a":[1]}"#)]);
    app.send_to(&app.input, times.map(|time| Record::new("a/b é", time.to_string()).at(time)));
    let partition = app.broker.wait_for_records(&app.output, 4)[0].partition.unwrap();
    let at = |store: &str, rest: &str| format!("/v1/stores/{store}/keys/a%2Fb%20%C3%A9{rest}");

    assert_eq!(
        query(&instance, &at("counts", "")),
        json!({
            "key": "a/b é", "value": 4, "timestamp": 121_000,
            "partition": partition, "host": instance.address(), "stale": false,
            "position": format!("{}:{partition}:3", app.input),
        })
    );
    assert_eq!(query(&instance, &at("latest", ""))["value"], 121_000);
    assert_eq!(query(&instance, &at("latest", "?as_of=60000"))["value"], 2000);
    let window =
        |start: i64, count| json!({ "start": start, "end": start + 60_000, "value": count });
    let items = |rest| query(&instance, &at("minutely", rest))["items"].clone();
    assert_eq!(items("/windows"), json!([window(0, 2), window(60_000, 1), window(120_000, 1)]));
    assert_eq!(items("/windows?start=60000&end=119999"), json!([window(60_000, 1)]));
    wait_until("the table's row", || instance.get("/v1/stores/by_id/keys/42").status == 200);
    let row = query(&instance, "/v1/stores/by_id/keys/42");
    assert_eq!((&row["key"], &row["value"]), (&json!(42), &json!({ "a": [1] })));

    let stores = query(&instance, "/v1/stores").to_string();
    assert!(stores.contains(r#""minutely""#) && !stores.contains("hidden"), "{stores}");
    assert_refused(&instance, "/v1/stores/counts/keys/nobody", 404, "no_such_key");
    assert_refused(&instance, &at("latest", "?as_of=5"), 404, "no_such_key");
    assert_refused(&instance, &at("hidden", ""), 404, "no_such_store");
    assert_refused(&instance, "/v1/stores/by_id/keys/forty", 400, "bad_request");
    for path in [
        at("counts", "?as_of=1"),
        at("counts", "/windows"),
        at("minutely", ""),
        at("latest", "?as_of=x"),
    ] {
        assert_refused(&instance, &path, 400, "bad_request");
    }
}

#[test]
fn uncommitted_state_is_never_served() {
    let app = App::new(1, &format!("commit_interval: 5m{COUNT}"));
    let instance = app.start();
    app.send(0..5);
    let processed = r#"weir_records_total{node="counts"} 5"#;
    wait_until("the records to be processed", || instance.get("/metrics").body.contains(processed));
    assert_refused(&instance, "/v1/stores/counts/keys/k0", 404, "no_such_key");
}

#[test]
fn the_token_guards_all_but_the_probes_and_metrics_count_drops() {
    let app = App::new(1, &format!("http:\n  token: ${{TOKEN}}{COUNT}"));
    let instance = ready(app.launch("a").env("TOKEN", "open-sesame").start());
    app.send_to(&app.input, [Record { key: None, ..Record::new("", "{}") }]);
    let client = Client::builder().no_proxy().build().unwrap();
    let get = |path: &str, token: &str| {
        client
            .get(format!("http://{}{path}", instance.address()))
            .bearer_auth(token)
            .send()
            .unwrap()
    };
    for path in ["/v1/stores", "/v1/stores/counts/keys/k", "/metrics"] {
        assert_refused(&instance, path, 401, "unauthorized");
        assert_eq!(get(path, "open-sesam").status(), 401);
    }
    assert_eq!(get("/v1/stores", "open-sesame").status(), 200);
    wait_until("the drop to be counted", || {
        let metrics = get("/metrics", "open-sesame").text().unwrap();
        metrics.contains(r#"weir_dropped_records_total{node="counts",reason="null_key"} 1"#)
    });
    assert!(!instance.log().contains("open-sesame"));
}
