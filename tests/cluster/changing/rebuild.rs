//! `weir deploy --rebuild`

use serde_json::json;
use weir_test_support::rdkafka::admin::AdminOptions;
use weir_test_support::{Record, wait_until};

use super::{Rows, latest, order, orders, time_of};
use crate::app::{App, COUNT, block_on, query, stop, under_load};
use crate::offsets::at;

/// [`COUNT`], and final windows behind a repartition.
fn takings(amount: &str) -> String {
    format!(
        "{COUNT}
  priced: {{ from: events, select: {{ shop: value.shop, user: value.user, net: '{amount}' }} }}
  takings:
    from: priced
    group_by: {{ field: shop }}
    aggregate: {{ total: {{ sum: value.net }}, users: {{ count_distinct: value.user }} }}
    window: {{ tumbling: 30s, grace: 20s, retention: 1d }}
    emit: final
    to: OTHER"
    )
}

#[test]
fn windows_behind_a_repartition_are_rebuilt_under_load_and_only_those_that_change_are_sent() {
    let app = App::new(6, &takings("value.amount"));
    let fixed = takings(r#"value.shop == "s3" ? 2 * value.amount : value.amount"#);
    app.send_to(&app.input, orders(0..5000));
    let instances = app.start_all(["a", "b", "c"]);
    app.await_input();
    let sent = under_load(app.broker, &app.input, 5000, order, || {
        let said = app.deploy(&fixed, &["--rebuild", "takings"]).succeeded().output;
        assert!(
            said.contains("rebuilt    takings") && said.contains("runs on 3 instances"),
            "{said}"
        );
        app.await_progress();
        // Nothing changes this time, so no window may be sent again.
        app.deploy(&fixed, &["--rebuild", "takings"]).succeeded();
        app.await_progress();
    });
    app.assert_counted(sent);
    let expected = app.over_files(&fixed, orders(0..sent), &app.other, &["--partitions", "6"]);
    app.await_rows(&app.other, latest, &expected);
    for ((shop, start), values) in app.rows_in(&app.other) {
        let is_corrected = shop == "s3" && start < Some(time_of(4000));
        assert!(
            values.len() == 1 + usize::from(is_corrected) || shop == "s3" && values.len() == 2,
            "{shop} {start:?}: {values:?}"
        );
    }
    let all =
        app.over_files(&fixed, orders(0..sent), &app.other, &["--partitions", "6", "--drain"]);
    let stored = query(&instances[1], "/v1/stores/takings/keys?limit=1000");
    let row = |it: &serde_json::Value| {
        ((it["key"].as_str().unwrap().into(), it["start"].as_i64()), vec![it["value"].clone()])
    };
    assert_eq!(stored["items"].as_array().unwrap().iter().map(row).collect::<Rows>(), all);
    assert_eq!(app.deployments()["deployments"][0]["rebuilt"], json!(["takings"]));
}

const BY_SHOP: &str = "
nodes:
  orders: { table: IN }
  big: { from: orders, filter: { expr: value.amount >= 0 } }
  shops: { from: big, group_by: { field: shop }, aggregate: { total: { sum: value.amount * 1 } } }
  labels: { from: shops, select: { label: value.total + 1000 }, to: OUT }";

#[test]
fn what_depends_on_a_table_is_corrected_and_skips_and_erasures_hold() {
    let app = App::new(3, BY_SHOP);
    let mut instance = app.start();
    let row = |key: &str, shop: &str, amount| {
        Record::new(key, json!({ "shop": shop, "amount": amount }).to_string())
    };
    let rows = [
        row("a", "x", json!(1)),
        row("b", "x", json!(20)),
        row("c", "y", json!(3)),
        row("gone", "x", json!(400)),
    ];
    app.send_to(
        &app.input,
        rows.into_iter().chain([row("d", "z", json!(50)), row("bad", "z", json!("?"))]),
    );
    crate::app::await_halt(&mut instance, "`big`");
    app.weir("skip", &[]).succeeded();
    app.await_input();
    app.weir("erase", &["--key", "gone", "--yes"]).succeeded();
    app.send_to(&app.input, [row("again", "x", json!(100))]);
    app.await_input();
    app.weir("erase", &["--key", "again", "--yes"]).succeeded();
    app.send_to(&app.input, [row("again", "x", json!(600))]);
    let labels = |all: &[(&str, u32)]| {
        all.iter().map(|&(shop, it)| ((shop.into(), None), vec![json!({ "label": it })])).collect()
    };
    app.await_rows(&app.output, latest, &labels(&[("x", 1621), ("y", 1003), ("z", 1050)]));
    let before = app.rows_in(&app.output);

    app.deploy(&BY_SHOP.replace(">= 0", ">= 10"), &["--rebuild", "big"]).succeeded();
    let mut expected = before;
    expected.get_mut(&("x".into(), None)).unwrap().push(json!({ "label": 1620 }));
    expected.get_mut(&("y".into(), None)).unwrap().push(json!(null));
    app.await_rows(&app.output, |rows| rows, &expected);
    // The contributions were rebuilt too, or this would retract what was never added.
    app.send_to(&app.input, [Record::tombstone("a"), Record::tombstone("b")]);
    app.await_rows(&app.output, latest, &labels(&[("x", 1600), ("z", 1050)]));
}

#[test]
fn a_rebuild_is_refused_where_history_is_gone_and_a_failure_changes_nothing() {
    let app = App::new(1, COUNT);
    app.deploy(COUNT, &["--rebuild", "counts"]).failed(2, "has no deployment");
    app.send_to(&app.input, orders(0..48));
    let instance = app.start();
    app.assert_counted(48);
    let strict = COUNT.replace("  counts: { from: events", "  checked: { from: events, filter: { expr: 100 / (value.n - 30) != 0 } }\n  counts: { from: checked");
    app.deploy(&strict, &["--rebuild", "counts"]).failed(1, "in the history, node `checked`");

    block_on(app.admin().delete_records(&at(&app.input, 10), &AdminOptions::new())).unwrap();
    app.deploy(COUNT, &["--rebuild", "counts"])
        .failed(2, &format!("topic `{}` has lost its first 10", app.input));
    app.send_to(&app.input, orders(48..72));
    app.assert_counted(72);
    app.deploy(COUNT, &["--rebuild", "counts", "--since", &time_of(24).to_string()]).succeeded();
    wait_until("the corrections", || {
        latest(app.rows_in(&app.output)).values().all(|it| it[0] == 2)
    });
    assert_eq!(app.broker.read_committed(&app.output).len(), 72 + 24);
    stop(instance);
    app.deploy(COUNT, &["--rebuild", "counts", "--since", "1d"])
        .failed(1, "no instance is running");
}

#[test]
fn history_from_before_a_topic_grew_is_brought_to_its_keys() {
    let app = App::new(2, COUNT);
    app.send_to(&app.input, orders(0..240));
    crate::topics::grow_input(&app, 5);
    app.send_to(&app.input, orders(240..480));
    let copy = "nodes: { events: { stream: IN, to: OTHER } }";
    let _instance = crate::app::ready(
        weir_test_support::Launch::new(
            app.variant(copy),
            app.broker.bootstrap(),
            app.state_dir("a"),
        )
        .start(),
    );
    app.await_input();
    app.deploy(COUNT, &["--rebuild", "counts"]).succeeded();
    app.send_to(&app.input, orders(480..504));
    let expected =
        (0..24).map(|k| ((crate::app::key(k), None), vec![json!(20), json!(21)])).collect();
    app.await_rows(&app.output, |rows| rows, &expected);
}

mod long {
    use super::*;

    #[test]
    fn a_new_aggregate_is_filled_while_the_partitions_stand_at_different_times() {
        let app = App::new(4, &COUNT.replace("to: OUT", "to: OUT, on_error: fail"));
        let _instance = app.start();
        let said = app.deploy(&takings("value.amount"), &["--dry-run"]).succeeded().output;
        assert!(said.contains("`--rebuild takings` computes it"), "{said}");
        let again = format!("{COUNT}\n  again: {{ stream: IN, start: earliest, to: OTHER }}");
        let said = app.deploy(&again, &["--dry-run"]).succeeded().output;
        assert!(said.contains("`again` has `start: earliest`, but"), "{said}");
        app.deploy(COUNT, &["--rebuild", "cuonts"]).failed(2, "`counts`");

        // The tasks are still in this backlog when the rebuild begins, each as far as it has come.
        app.send_to(&app.input, orders(0..60_000));
        app.deploy(&takings("value.amount"), &["--rebuild", "takings"]).succeeded();
        app.send_to(&app.input, orders(60_000..61_000));
        let expected = app.over_files(
            &takings("value.amount"),
            orders(0..61_000),
            &app.other,
            &["--partitions", "4"],
        );
        app.await_rows(&app.other, |rows| rows, &expected);
        app.assert_counted(61_000);
    }
}
