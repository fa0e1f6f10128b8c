//! The console in headless Chromium. The scripts beside this file do the clicking and asserting.

use weir_test_support::Record;

use super::NODES;
use super::browser::{TOKEN, browse};
use crate::app::{App, ready};
use crate::deploy::Ended;

const NUMBERS: &str = r#"{"2":12345678.123456789012,"1":1.10,"value":[1E2,"\u0041,}"]}"#;

#[test]
fn the_console_of_one_instance_under_load() {
    let settings = "settings: { api_key: written-secret, tag: '${SECRET}' }";
    let nodes = NODES.replace("PROBE }", &format!("PROBE, {settings} }}"));
    let body = format!("http:\n  token: {TOKEN}{nodes}");
    let app = App::new(2, &body);
    let mut instance = ready(app.launch("a").env("SECRET", "resolved-secret").start());
    let markup = r#"{"html":"<img src=x onerror=alert(1)>","id":12345678901234567890}"#;
    let rows = (0..60).map(|number| Record::new(format!("row-{number:02}"), "{}"));
    let numbers = Record::new("a/../?#&%", NUMBERS);
    app.send_to(&app.other, rows.chain([Record::new("<b>bold</b>", markup), numbers.clone()]));
    let deploy = || {
        let next =
            body.replace("grace: 0s", "grace: 5s").replace("written-secret", "written-secret-2");
        let next = next.replace("PROBE", weir_test_support::plugin("probe").to_str().unwrap());
        let mut command =
            app.deploying(&next, &["--author", "ada", "--message", "<i>more grace</i>"]);
        Ended::of(command.env("SECRET", "resolved-secret")).succeeded();
    };
    let address = instance.address().to_owned();
    app.under_load(|| {
        browse("console.mjs", &address, |order| {
            match order {
                "put row-1" => app.send_to(&app.other, [Record::new("row-1", r#""put""#)]),
                "delete row-1" => app.send_to(&app.other, [Record::tombstone("row-1")]),
                "put numbers" => app.send_to(&app.other, [numbers.clone()]),
                "fail once" => {
                    app.send_to(&app.input, [Record::new("failing", r#"{"do":"error"}"#)])
                }
                "deploy" => deploy(),
                "freeze" => instance.signal(libc::SIGSTOP),
                "thaw" => instance.signal(libc::SIGCONT),
                _ => panic!("unknown order `{order}`"),
            }
            String::new()
        });
    });
}

#[test]
fn the_example_page_follows_a_store_from_another_origin() {
    let body = format!(
        "http: {{ token: {TOKEN}, read_token: read, cors: ['${{PAGES}}'] }}
nodes: {{ rows: {{ table: IN }} }}"
    );
    let app = App::new(1, &body);
    app.send_to(&app.input, [Record::new("a1", "1"), Record::new("b", "2")]);
    let mut instances = Vec::new();
    // The instance starts once the script has said where the page is.
    browse("watch-page.mjs", "", |order| match order.strip_prefix("allow ") {
        Some(origin) => {
            instances.push(ready(app.launch("a").env("PAGES", origin).start()));
            format!("http://{}", instances[0].address())
        }
        None => {
            app.send_to(&app.input, [Record::tombstone("a1"), Record::new("a2", r#""<b>""#)]);
            String::new()
        }
    });
}

mod long {
    use std::fmt::Write;

    use serde_json::json;
    use weir_test_support::{Broker, Record, wait_until};

    use super::browse;
    use crate::app::{App, COUNT, key, query, ready, under_load};
    use crate::scaling::await_spread;

    fn with_region(number: usize) -> Record {
        Record::new(key(number), json!({ "n": number, "region": number % 5 }).to_string())
    }

    #[test]
    fn a_halt_a_wait_a_rising_lag_and_interventions() {
        let body = "
plugins: { probe: { path: PROBE } }
on_error: { dead_letter: OTHER }
nodes:
  events: { stream: IN }
  checked: { from: events, map_values: probe.misbehave, on_error: fail }
  counts: { from: events, count: {} }
  regional:
    from: checked
    group_by: { field: region }
    count: {}
    window: { tumbling: 1s, grace: 0s }
    emit: final
    to: OUT";
        let app = App::new(2, body);
        let instance = app.start();
        let weir = |command, options: &[&str]| {
            let reasons = ["--author", "ada", "--message", "<b>why</b>"];
            drop(app.weir(command, &[options, &reasons].concat()).succeeded());
        };
        under_load(app.broker, &app.input, 0, with_region, || {
            browse("console-halt.mjs", instance.address(), |order| {
                // Its key belongs in partition 1.
                let failing = Record::new(key(0), r#"{"do":"error"}"#);
                match order {
                    "halt" => app.send_to(&app.input, [failing]),
                    "skip" => weir("skip", &[]),
                    "pause" => weir("pause", &[]),
                    "resume" => weir("resume", &[]),
                    _ => {
                        weir("replay", &[]);
                        weir("erase", &["--key", "k1", "--store", "counts", "--yes"]);
                    }
                }
                String::new()
            });
        });
    }

    #[test]
    fn a_peer_that_freezes_and_then_dies() {
        const EARLIER: usize = 20_000;
        let app = App::new(2, &format!("standbys: 1{COUNT}"));
        // A freeze is to end before the group gives up on the peer.
        app.set_failover(Some("30s"));
        let [a, mut b] = app.start_all(["a", "b"]);
        await_spread([(&a, 1), (&b, 1)]);
        app.send(0..EARLIER);
        let counted = || query(&a, "/v1/history")["points"].as_array().unwrap().clone();
        wait_until("the history to show those", || {
            counted().iter().any(|point| point["read"].as_f64() > Some(0.0))
        });
        app.assert_counted(EARLIER);
        let mut others = Vec::new();
        browse("console-peers.mjs", a.address(), |order| {
            match order {
                "freeze" => b.signal(libc::SIGSTOP),
                "thaw" => b.signal(libc::SIGCONT),
                "send 120" => app.send(EARLIER..EARLIER + 120),
                "kill" => b.kill(),
                _ => others.push(ready(app.launch("c").start())),
            }
            others.last().map_or(String::new(), |it| format!("http://{}", it.address()))
        });
    }

    #[test]
    fn an_outage_of_kafka() {
        let broker = Broker::cluster(2, &[]);
        let app = App::without_topics(&broker, COUNT);
        app.create_topics(2);
        // A cluster keeps Kafka's own least session timeout.
        app.set_failover(None);
        let instance = app.start();
        app.under_load(|| {
            browse("console-outage.mjs", instance.address(), |order| {
                let signal = if order == "freeze Kafka" { libc::SIGSTOP } else { libc::SIGCONT };
                [1, 2].into_iter().for_each(|node| broker.signal_node(node, signal));
                String::new()
            });
        });
    }

    #[test]
    fn seven_tabs() {
        let app = App::new(1, COUNT);
        let instance = app.start();
        app.under_load(|| browse("console-tabs.mjs", instance.address(), |_| String::new()));
    }

    #[test]
    fn a_pipeline_of_forty_nodes() {
        let mut body = "
nodes:
  events: { stream: IN }
  names: { table: OTHER }
  valid: { from: events, filter: { expr: value.n >= 0 } }
  all: { from: [shaped0, shaped1, shaped2, shaped3, shaped4, shaped5], to: OUT }"
            .to_owned();
        for n in 0..6 {
            let nodes = format!(
                "
  sixth{n}: {{ from: valid, filter: {{ expr: value.n % 6 == {n} }} }}
  named{n}: {{ from: sixth{n}, join: {{ with: names, type: left, using: {{ expr: left }} }} }}
  shaped{n}: {{ from: named{n}, select: {{ n: value.n }} }}
  count{n}: {{ from: shaped{n}, count: {{}} }}
  minutely{n}: {{ from: shaped{n}, count: {{}}, window: {{ tumbling: 1m, grace: 5s }} }}
  large{n}: {{ from: count{n}, filter: {{ expr: value > 100 }} }}"
            );
            body.write_str(&nodes).unwrap();
        }
        let app = App::new(2, &body);
        let instance = app.start();
        app.under_load(|| browse("console-large.mjs", instance.address(), |_| String::new()));
    }
}
