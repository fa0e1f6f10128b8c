//! What `APP.instances` holds as instances come and go.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use weir_test_support::{Record, free_port, wait_until};

use super::{assert_refused, await_spread, list, outcome, weir};
use crate::app::{App, COUNT, query, stop};

/// The latest record of each instance, without those that have a tombstone.
fn announced(app: &App<'_>) -> BTreeMap<String, Value> {
    let records = app.broker.read_committed(&app.internal("instances"));
    let mut latest: BTreeMap<_, _> =
        records.iter().map(|it| (it.key_text().to_owned(), it.json())).collect();
    latest.retain(|_, value| !value.is_null());
    latest
}

#[test]
fn the_stopped_withdraw_and_the_dead_expire_whatever_their_clocks_say() {
    let app = App::new(3, COUNT);
    let start = |id| app.launch(id).arg("--instance-id").arg(id).start();
    let [a, mut b, c] = ["a", "b", "c"].map(start);
    await_spread(&[&a, &b, &c]);
    let record = announced(&app).remove("b").unwrap();
    assert_eq!(
        (&record["format"], &record["announcement"]["address"]),
        (&json!(1), &json!(b.address()))
    );

    b.kill();
    let status = query(&a, "/v1/status");
    let mut about_b = list(&status["instances"]).iter().filter(|it| it["instance"] == "b");
    assert!(about_b.all(|it| it["state"] == "unreachable"), "{status}");
    let future = jiff::Timestamp::now().as_millisecond() + 86_400_000;
    let newer = Record::new("newer", r#"{"format":2}"#).at(future);
    app.send_to(&app.internal("instances"), [newer, Record::tombstone("a")]);
    wait_until("the dead to be buried", || announced(&app).into_keys().eq(["a", "c"]));
    assert!(a.log().contains("it has format 2"));

    stop(c);
    assert!(!announced(&app).contains_key("c"));
    wait_until("one instance", || list(&query(&a, "/v1/status")["instances"]).len() == 1);
}

#[test]
fn an_address_that_leads_elsewhere_gives_no_answer() {
    let (app, other) = (App::new(2, COUNT), App::new(2, COUNT));
    let stranger = other.start();
    let asked = app.launch("a").start();
    let lost = app.launch("b").arg("--advertise").arg(stranger.address()).start();
    wait_until("the tasks to be shared", || {
        lost.try_get("/v1/status").is_some_and(|status| super::is_spread(&status.json(), 2))
    });
    wait_until("the stranger to be found out", || {
        let answer = asked.get("/v1/stores/counts/keys");
        assert_eq!(answer.status, 503, "{answer:?}");
        answer.body.contains("another process has that address now")
    });
    assert_refused(&asked, "/v1/stores/counts/keys", 503, "unavailable");
    assert_eq!(asked.get("/v1/stores/counts/keys").headers["retry-after"], "1");

    let (code, message) = outcome(&mut weir(&format!("127.0.0.1:{}", free_port()), &["status"]));
    assert!(code == 1 && message.contains("is `weir run` there?"), "{message}");
    let mut refused = app.launch("c").arg("--advertise").arg("http://127.0.0.1:1/").start();
    assert_eq!(refused.wait_exit().code(), Some(2));
    assert!(refused.log().contains("--advertise"));
}

#[test]
fn an_instance_waits_while_one_of_the_first_release_is_alive() {
    let app = App::new(2, COUNT);
    stop(app.start());
    app.send(0..10);
    let announce = || {
        let old = json!({ "format": 1, "announcement": { "instance": "old", "incarnation": "1" } });
        app.send_to(&app.internal("instances"), [Record::new("old", old.to_string())]);
    };
    announce();
    let mut new = app.launch("a").start();
    wait_until("the reason to be given", || {
        announce();
        new.log().contains("waiting for instance `old` to stop: it runs an older weir")
    });
    assert_eq!(new.get("/readyz").status, 503);
    assert!(app.broker.read_committed(&app.output).is_empty());

    // The old one falls silent.
    new.wait_ready();
    app.assert_counted(10);
}
