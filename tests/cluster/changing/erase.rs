//! `weir erase`

use std::fs;

use serde_json::json;
use weir_test_support::{Record, wait_until};

use super::{latest, time_of};
use crate::app::App;

const CUSTOMERS: &str = "
standbys: 1
nodes:
  events: { stream: IN }
  rows: { from: events, to_table: {}, store: { history: 1d } }
  countries: { from: rows, group_by: { field: country }, count: {}, to: OUT }
  pages:
    from: events
    aggregate: { pages: { count_distinct: value.page } }
    window: { session: 1m, grace: 1m }
    to: OTHER
  slow: { from: events, count: {}, emit: { at_most_every: 1h } }
  pairs: { from: events, join: { with: events, within: 1ms, grace: 1h, type: left } }";

#[test]
fn a_key_leaves_every_store_and_standby_and_what_depends_on_it_is_corrected() {
    let app = App::new(2, CUSTOMERS);
    let [first, mut second] = app.start_all(["a", "b"]);
    let visit = |who: &str, n| {
        Record::new(who, json!({ "country": "no", "page": format!("{who}-page-{n}") }).to_string())
            .at(time_of(n))
    };
    app.send_to(&app.input, (0..100).flat_map(|n| [visit("forget-me", n), visit("keep-me", n)]));
    app.await_input();
    app.weir("erase", &["--key", "forget-me"]).failed(2, "add --yes");
    app.weir("erase", &["--key", "x", "--store", "rwos", "--yes"]).failed(2, "`rows`");
    app.weir("erase", &["--key", "no", "--store", "countries", "--yes"])
        .failed(2, "aggregates a table");

    let said = app.weir("erase", &["--key", "forget-me", "--yes"]).succeeded().output;
    assert!(
        said.starts_with("Erased the key from:\n  rows\n") && said.contains("It cannot reach:"),
        "{said}"
    );
    app.await_rows(&app.output, latest, &[(("no".into(), None), vec![json!(1)])].into());
    let kept = [(("keep-me".into(), Some(time_of(0))), vec![json!({ "pages": 100 })])];
    app.await_rows(&app.other, latest, &kept.into());
    for (topic, _) in app
        .broker
        .topics()
        .iter()
        .filter(|it| it.0.starts_with(&app.internal("")) && it.0.ends_with(".changelog"))
    {
        let last: std::collections::BTreeMap<_, _> = app
            .broker
            .read_committed(topic)
            .into_iter()
            .map(|it| ((it.partition, it.key), it.value))
            .collect();
        let has = |name: &str| {
            let holds = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(name);
            last.iter().any(|((_, key), value)| {
                value.as_ref().is_some_and(|it| holds(it) || holds(key.as_ref().unwrap()))
            })
        };
        // The throttle holds the key's tombstone until its turn.
        assert!(!has("forget-me") || topic.contains("_throttle"), "{topic}");
        assert!(has("keep-me") || topic.contains("countries"), "{topic}");
        assert_eq!(app.broker.settings(topic)["max.compaction.lag.ms"], "604800000");
    }
    let log = app.broker.read_committed(&app.internal("deployments"));
    assert!(log.iter().all(|it| !it.json().to_string().contains("forget-me")));
    assert!(
        fs::read_to_string(app.export().join("rows.jsonl"))
            .unwrap()
            .lines()
            .all(|it| it.contains("keep-me"))
    );

    second.kill();
    for store in ["rows", "slow"] {
        let status = |key: &str| first.get(&format!("/v1/stores/{store}/keys/{key}")).status;
        wait_until("the standby to answer", || {
            (status("forget-me"), status("keep-me")) == (404, 200)
        });
    }
}
