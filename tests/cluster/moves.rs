//! Where tasks and standbys go, and when.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};
use weir_test_support::rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use weir_test_support::{Instance, PATIENCE, wait_for, wait_until, weir_binary};

use crate::app::{App, COUNT, KEYS, numbered, ready, restores, stop, under_load};
use crate::deploy::Ended;
use crate::scaling::{await_spread, tasks};

/// Opens a transaction in the changelog, which no new copy gets past.
fn block_copies(app: &App, partitions: i32) -> BaseProducer {
    let mut config = app.broker.client_config();
    config.set("transactional.id", format!("blocker-{}", app.name));
    config.set("transaction.timeout.ms", PATIENCE.as_millis().to_string());
    let producer: BaseProducer = config.create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    let topic = app.internal("counts.changelog");
    for partition in 0..partitions {
        producer.send(BaseRecord::to(&topic).key("k0").payload("0").partition(partition)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    producer
}

fn await_moves(instance: &Instance, count: usize, reason: &str) -> Vec<Value> {
    wait_for("the moves", || {
        let moves = instance.get("/v1/status").json()["moves"].as_array()?.clone();
        (moves.iter().filter(|it| it["reason"] == reason).count() == count).then_some(moves)
    })
}

#[test]
fn a_task_runs_on_until_its_next_owner_is_warm_also_after_sigterm() {
    let app = App::new(4, COUNT);
    app.send(0..KEYS);
    let mut first = ready(app.launch("a").arg("--handover-timeout").arg("10m").start());
    app.assert_counted(KEYS);
    let blocker = block_copies(&app, 4);
    let second = app.launch("b").start();
    let sent = under_load(app.broker, &app.input, KEYS, numbered, || {
        let moves = await_moves(&first, 2, "balance");
        assert!(
            moves.iter().all(|it| it["phase"] == "warming" && it["from"] != it["to"]),
            "{moves:?}"
        );
        app.await_progress();
        assert_eq!((tasks(&first).len(), second.get("/readyz").status), (4, 503));

        first.signal(libc::SIGTERM);
        await_moves(&second, 4, "stopping");
        let mut status = Command::new(weir_binary());
        let said =
            Ended::of(status.args(["status", "--url", &format!("http://{}", second.address())]))
                .succeeded()
                .output;
        assert!(
            said.contains("Task 3 is moving from")
                && said.contains("is stopping. It runs on until"),
            "{said}"
        );
        app.await_progress();
        assert_eq!((tasks(&first).len(), first.get("/readyz").status), (4, 503));

        blocker.abort_transaction(PATIENCE).unwrap();
        assert!(first.wait_exit().success());
        await_spread([(&second, 4)]);
    });
    app.assert_counted(sent);
    let log = second.log();
    let as_owner: String =
        log.split_inclusive('\n').filter(|line| !line.contains("standby")).collect();
    assert!(restores(&as_owner, "counts").iter().all(|it| it.from > 0), "{log}");
    assert!(
        !log.contains("fenced") && !first.log().contains("before another instance is warm"),
        "{log}"
    );
}

#[test]
fn a_stopping_instance_waits_no_longer_than_it_is_told() {
    let app = App::new(2, COUNT);
    app.send(0..KEYS);
    let first = ready(app.launch("a").arg("--handover-timeout").arg("300ms").start());
    app.assert_counted(KEYS);
    let blocker = block_copies(&app, 2);
    let _second = app.launch("b").start();
    await_moves(&first, 1, "balance");
    assert!(stop(first).contains("stopping before another instance is warm"));
    blocker.abort_transaction(PATIENCE).unwrap();
    app.send(KEYS..2 * KEYS);
    app.assert_counted(2 * KEYS);
}

/// Each task's owner and standby, by their hosts, once nothing moves and all have caught up.
fn await_places(instance: &Instance, instances: usize) -> Vec<(String, String)> {
    wait_for("the assignment to settle", || {
        let status = instance.get("/v1/status").json();
        let all = status["instances"].as_array()?;
        let host = |of: &Value| {
            Some(
                all.iter().find(|it| it["instance"] == of["instance"])?["host"]
                    .as_str()?
                    .to_owned(),
            )
        };
        let place = |task: &Value| match &task["standbys"].as_array()?[..] {
            [standby] if task["phase"] == "running" && standby["lag"].is_u64() => {
                host(task).zip(host(standby))
            }
            _ => None,
        };
        let is_settled = status["moves"] == json!([])
            && all.iter().filter(|it| it["state"] == "ready").count() == instances;
        status["tasks"].as_array().filter(|_| is_settled)?.iter().map(place).collect()
    })
}

#[test]
fn standbys_are_in_another_zone_and_take_over_and_a_small_topic_is_spread() {
    let small =
        "few: { from: events, repartition: { partitions: 4 } }\n  others: { from: few, to: OTHER }";
    let app = App::new(12, &format!("standbys: 1{COUNT}\n  {small}"));
    let mut zones = BTreeMap::new();
    let mut instances =
        [("a", "east"), ("b", "east"), ("c", "west"), ("d", "west")].map(|(name, zone)| {
            let instance = ready(app.launch(name).arg("--zone").arg(zone).start());
            zones.insert(instance.address().to_owned(), zone);
            instance
        });
    let sent = app.under_load(|| {
        let places = await_places(&instances[0], 4);
        assert!(places.iter().all(|(owner, standby)| zones[owner] != zones[standby]), "{places:?}");
        let shares = await_spread([0, 1, 2, 3].map(|it| (&instances[it], 3)));
        assert!(shares.iter().all(|tasks| tasks.range(..4).count() == 1), "{shares:?}");

        // The first is the leader too.
        let logged = instances.each_ref().map(|it| it.log().len());
        instances[0].kill();
        for task in &shares[0] {
            let heir =
                instances.iter().position(|it| it.address() == places[*task as usize].1).unwrap();
            wait_until("the standby to run the task", || {
                instances[heir].log()[logged[heir]..].contains(&format!(" running task={task} "))
            });
        }
        await_spread([1, 2, 3].map(|it| (&instances[it], 4)));
    });
    app.assert_counted(sent);
}

#[test]
fn a_lost_or_spoiled_assignment_is_made_again() {
    let app = App::new(4, COUNT);
    let [first, second] = app.start_all(["a", "b"]);
    let topic = app.internal("assignment");
    let sent = app.under_load(|| {
        app.send_to(&topic, [weir_test_support::Record::new("assignment", "?")]);
        wait_until("the leader to repeat it", || {
            app.broker.read_committed(&topic).last().unwrap().value.as_deref() != Some(b"?")
        });
        app.broker.delete_topic(&topic);
        wait_until("both to rejoin", || {
            [&first, &second].iter().all(|it| it.log().matches("starting application").count() > 1)
        });
        await_spread([(&first, 2), (&second, 2)]);
        app.await_progress();
    });
    app.assert_counted(sent);
}
