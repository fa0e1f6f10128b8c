//! Subscriptions.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread;

use serde_json::json;
use weir_test_support::{Instance, Process, Record, wait_until, weir_binary};

use super::assert_refused;
use super::subscriber::Subscriber;
use crate::app::{App, COUNT, KEYS, count_of, key, query, ready};
use crate::scaling::await_spread;

const TABLES: &str = "
nodes:
  rows: { table: IN }
  everywhere: { global: OTHER }
  events: { stream: OUT }
  secondly: { from: events, count: {}, window: { tumbling: 1s, grace: 0s, retention: 2s } }";
const NOTHING: [&str; 0] = [];

fn await_value(instance: &Instance, path: &str, value: serde_json::Value) {
    wait_until(path, || instance.get(&format!("/v1/stores/{path}")).json()["value"] == value);
}

#[test]
fn a_subscription_gives_the_present_rows_and_then_their_changes() {
    let app = App::new(2, TABLES);
    let instance = app.start();
    let address = instance.address();
    let put = |key: &str, value: &str| app.send_to(&app.input, [Record::new(key, value)]);
    let delete = |key: &str| app.send_to(&app.input, [Record::tombstone(key)]);
    app.send_to(&app.input, [Record::new("a1", "[1,\r\n2]").at(7), Record::new("b", "0")]);
    await_value(&instance, "rows/keys/a1", json!([1, 2]));

    let [mut one, mut absent, mut some] =
        ["rows/keys/a1/watch", "rows/keys/a/watch", "rows/watch?prefix=a"]
            .map(|path| Subscriber::new(address, path));
    let scanned = query(&instance, "/v1/stores/rows/keys?prefix=a");
    assert_eq!(one.next().unwrap().data, scanned["items"][0]);
    assert_eq!([one.until_current(), absent.until_current()], [NOTHING; 2]);
    assert_eq!(some.until_current(), ["a1=[1,2]"]);
    let mut weir = Command::new(weir_binary());
    weir.args(["query", "rows", "--prefix", "a", "--watch", "--limit", "3", "--url", address]);
    let mut printed = Process::spawn(weir.env_remove("WEIR_LOG"));
    printed.wait_for_log("up to date");

    put("b", "1");
    delete("a1");
    assert_eq!([one.said(), some.said()], ["a1 deleted"; 2]);
    printed.wait_for("the deletion", |it| it.output().contains("deleted").then_some(()));
    put("a", "1");
    assert_eq!([absent.said(), some.said()], ["a=1"; 2]);
    assert!(printed.wait_exit().success());
    assert_eq!(printed.output(), "\"a1\"\t[1,  2]\n\"a1\"\tdeleted\n\"a\"\t1\n");

    // A burst ends on its last value, and so do more keys than one page or one mark holds.
    app.send_to(&app.input, (1..=100).map(|it| Record::new("a", it.to_string())));
    while absent.said() != "a=100" {}
    while some.said() != "a=100" {}
    let mut many = Subscriber::new(address, "rows/watch?prefix=many");
    assert_eq!(many.until_current(), NOTHING);
    let keys = || (0..2500).map(|it| format!("many{it:04}"));
    for (value, suffix) in [(Some(b"1".to_vec()), "=1"), (None, " deleted")] {
        app.send_to(
            &app.input,
            keys().map(|it| Record { value: value.clone(), ..Record::new(it, "") }),
        );
        let mut said: Vec<_> = keys().map(|_| many.said()).collect();
        said.sort();
        assert!(said.into_iter().eq(keys().map(|it| it + suffix)));
    }

    // An id spares a client what it has, and lets it miss no deletion.
    [&mut absent, &mut some].into_iter().for_each(|it| it.resume_at(address));
    assert_eq!([absent.until_current(), some.until_current()], [NOTHING; 2]);
    delete("a");
    put("a2", "2");
    await_value(&instance, "rows/keys/a2", json!(2));
    await_value(&instance, "rows/keys/a", json!(null));
    [&mut absent, &mut some].into_iter().for_each(|it| it.resume_at(address));
    assert_eq!(absent.until_current(), ["a deleted"]);
    assert_eq!(some.until_current(), ["reset", "a2=2"]);

    let mut global = Subscriber::new(address, "everywhere/keys/g/watch");
    assert_eq!(global.until_current(), NOTHING);
    app.send_to(&app.other, [Record::new("g", "1")]);
    assert_eq!(global.said(), "g=1");
    global.resume_at(address);
    assert_eq!(global.until_current(), NOTHING);

    let mut windows = Subscriber::new(address, "secondly/keys/w/watch");
    assert_eq!(windows.until_current(), NOTHING);
    app.send_to(&app.output, [Record::new("w", "{}").at(1500)]);
    assert_eq!(windows.said(), "w@1000=1");
    // Other keys' records end the window's retention, which writes nothing under this key.
    app.send_to(&app.output, (0..KEYS).map(|it| Record::new(key(it), "{}").at(60_000)));
    assert_eq!(windows.said(), "w@1000 deleted");

    assert_refused(&instance, "/v1/stores/none/watch", 404, "no_such_store");
    for query in ["after=x", "after=0@%0A:0:0", "start=1", "limit=1"] {
        assert_refused(&instance, &format!("/v1/stores/rows/watch?{query}"), 400, "bad_request");
    }
    drop((one, absent, some, many, global, windows));
    wait_until("the subscriptions to end with their clients", || {
        let metrics = instance.get("/metrics").body;
        metrics
            .lines()
            .any(|line| matches!(line, "weir_subscriptions 0" | "weir_subscriptions 0.0"))
    });
}

/// Follows counts, none of which may fall, until `is_done`. If the stream ends, it goes on at `fallback`.
fn follow(
    subscriber: &mut Subscriber,
    fallback: &str,
    counts: &mut BTreeMap<String, u64>,
    is_done: impl Fn(&BTreeMap<String, u64>) -> bool,
) {
    while !is_done(counts) {
        let Some(event) = subscriber.next() else {
            subscriber.resume_at(fallback);
            continue;
        };
        assert_ne!(event.name, "failed", "{event:?}");
        if event.name.is_empty() {
            let count = event.data["value"].as_u64().unwrap_or_else(|| panic!("{event:?}"));
            let before = counts.insert(event.data["key"].as_str().unwrap().into(), count);
            assert!(before <= Some(count), "{event:?} came after {before:?}");
        }
    }
}

#[test]
fn keys_are_followed_through_a_sigkill_and_a_swap_to_the_store_s_values() {
    let app = App::new(4, COUNT);
    let [a, mut b] = app.start_all(["a", "b"]);
    await_spread([(&a, 2), (&b, 2)]);
    let paths = (0..KEYS).map(|it| (format!("counts/keys/{}/watch", key(it)), 1));
    let paths: Vec<_> = paths.chain([("counts/watch".into(), KEYS)]).collect();
    // Each key is followed at the instance that dies and at the one that stays.
    let mut clients: Vec<_> = [a.address(), b.address()]
        .into_iter()
        .flat_map(|at| {
            paths
                .iter()
                .map(move |(path, keys)| (Subscriber::new(at, path), *keys, BTreeMap::new()))
        })
        .collect();
    let mut follow_all = |reached: &(dyn Fn(&str, u64) -> bool + Sync)| {
        thread::scope(|scope| {
            for (subscriber, keys, counts) in &mut clients {
                let (keys, fallback) = (*keys, a.address());
                scope.spawn(move || {
                    follow(subscriber, fallback, counts, |counts| {
                        counts.len() == keys
                            && counts.iter().all(|(key, &count)| reached(key, count))
                    });
                });
            }
        });
    };
    let stored =
        |key: &str| query(&a, &format!("/v1/stores/counts/keys/{key}"))["value"].as_u64().unwrap();
    let sent = app.under_load(|| {
        follow_all(&|_, count| count > 5);
        b.kill();
        let after_kill: BTreeMap<_, _> = (0..KEYS).map(|it| (key(it), stored(&key(it)))).collect();
        follow_all(&|key, count| count > after_kill[key]);
        app.deploy(&format!("{COUNT}\n  more: {{ from: events, count: {{}} }}"), &[]).succeeded();
    });
    app.assert_counted(sent);
    let last: BTreeMap<_, _> = (0..KEYS).map(|it| (key(it), stored(&key(it)))).collect();
    assert!((0..KEYS).all(|it| last[&key(it)] == count_of(it, sent) as u64));
    follow_all(&|key, count| count == last[key]);

    let mut removed = Subscriber::new(a.address(), "more/watch");
    removed.until_current();
    app.deploy(COUNT, &["--discard-state", "more"]).succeeded();
    let last_event = std::iter::from_fn(|| removed.next()).last().unwrap();
    assert_eq!(
        (&*last_event.name, &last_event.data["error"]["code"]),
        ("failed", &json!("no_such_store"))
    );
}

#[test]
fn a_client_that_does_not_read_holds_up_nothing_and_then_gets_the_latest() {
    const ROUNDS: usize = 25;
    let app = App::new(
        1,
        "http: { token: all, read_token: read }\nnodes: { rows: { table: IN, to: OUT } }",
    );
    let instance = ready(app.launch("a").start());
    for refused in ["watch", "watch?access_token=all", "keys?access_token=read"] {
        assert_refused(&instance, &format!("/v1/stores/rows/{refused}"), 401, "unauthorized");
    }
    let mut stalled = Subscriber::new(instance.address(), "rows/watch?access_token=read");
    let mut lively = Subscriber::new(instance.address(), "rows/keys/round/watch?access_token=read");
    // Together these are several times what a connection's buffers hold.
    let filler = "x".repeat(500_000);
    for round in 0..ROUNDS {
        let large = ["a", "b", "c"].map(|key| Record::new(key, json!([round, filler]).to_string()));
        app.send_to(&app.input, large.into_iter().chain([Record::new("round", round.to_string())]));
        while lively.said() != format!("round={round}") {}
    }
    let mut rounds = 0;
    loop {
        let event = stalled.next().unwrap_or_else(|| {
            stalled.resume_at(instance.address());
            Default::default()
        });
        rounds += usize::from(event.data["key"] == "round");
        if event.data["key"] == "round" && event.data["value"] == ROUNDS - 1 {
            break;
        }
    }
    assert!(rounds < ROUNDS, "every value was kept for it");
}
