//! `weir diff`

use std::collections::BTreeMap;

use serde_json::{Value, json};
use weir_test_support::{Record, wait_until};

use super::{order, orders, time_of};
use crate::app::{App, stop, under_load};
use crate::deploy::app_with;

const PRICES: &str = r#"
nodes:
  orders: { stream: IN }
  priced: { from: orders, select: { shop: value.shop, price: '{"net": value.amount}' }, to: OUT }
  takings:
    from: priced
    group_by: { field: shop }
    aggregate: { total: { sum: value.price.net } }
    to: OTHER"#;

fn counts(found: &Value) -> [u64; 4] {
    ["same", "changed", "added", "removed"].map(|kind| found[kind].as_u64().unwrap())
}

/// How far each of the application's topics reaches.
fn extents(app: &App) -> BTreeMap<String, Vec<std::ops::Range<i64>>> {
    let topics =
        app.broker.topics().into_keys().filter(|topic| {
            topic.strip_prefix(&app.name).is_some_and(|it| it.starts_with(['.', '-']))
        });
    topics.map(|topic| (topic.clone(), app.broker.watermarks(&topic))).collect()
}

#[test]
fn a_running_application_agrees_with_itself_and_shows_new_rows_and_halts() {
    let app = App::new(3, PRICES);
    let _instance = app.start();
    let sent = under_load(app.broker, &app.input, 0, order, || {
        app.await_progress();
        let said = app.diff(PRICES, &["--wait", "1s"]).succeeded().output;
        assert!(said.ends_with("They agree.\n"), "{said}");
    });
    let since = ["--since", &time_of(sent - 20).to_string()];
    let counted = format!("{PRICES}\n  counts: {{ from: orders, count: {{}} }}");
    let found = app.diff(&counted, &[&since[..], &["--json"]].concat()).failed(1, "").json();
    assert_eq!(
        (counts(&found["stores"]["counts"]), &found["records"]),
        ([0, 0, 20, 0], &json!(20))
    );

    app.send_to(&app.input, [Record::new("k0", r#"{"shop":"s0","amount":1}"#).at(time_of(sent))]);
    let strict = PRICES.replace(": value.amount}", ": value.amount + 0 * value.n}");
    let said = app.diff(&strict, &since).failed(1, "").output;
    assert!(said.contains("Only the file halts") && said.contains("removed  \"k0\""), "{said}");

    let windowed = PRICES.replace("    to: ", "    window: { tumbling: 1m, grace: 1s }\n    to: ");
    app.diff(&windowed, &[]).failed(2, "cannot start from the live state");
    app.diff(&windowed, &since).failed(1, "");
}

#[test]
fn a_function_that_is_not_deterministic_is_named() {
    let body = "
plugins: { system: { path: system.wasm } }
nodes:
  orders: { stream: IN }
  rolled: { from: orders, map_values: system.clock_and_dice }
  copied: { from: rolled, filter: { expr: 'true' }, to: OUT }";
    let app = app_with(2, &["system"], body);
    stop(app.start());
    app.send_to(&app.input, orders(0..10));
    let said = app.diff(body, &["--since", "earliest"]).failed(2, "").output;
    assert!(
        said.contains(
            "node `rolled` (`system.clock_and_dice`) of the candidate is not deterministic"
        ),
        "{said}"
    );
}

mod long {
    use super::*;

    #[test]
    fn one_changed_record_in_a_hundred_thousand_is_found_and_nothing_is_written() {
        let app = App::new(4, PRICES);
        let instance = app.start();
        app.send_to(&app.input, orders(0..700));
        wait_until("the takings", || {
            app.rows_in(&app.other)
                .values()
                .filter_map(|it| it.last()?["total"].as_u64())
                .sum::<u64>()
                == 3150
        });
        stop(instance);
        app.diff(PRICES, &["--wait", "1ms"]).failed(2, "");
        app.send_to(&app.input, orders(700..100_700));
        let before = extents(&app);

        let same = app.diff(PRICES, &["--json"]).succeeded().json();
        assert_eq!((&same["equal"], &same["records"]), (&json!(true), &json!(100_000)));
        assert_eq!(counts(&same["topics"][&app.output]), [100_000, 0, 0, 0]);
        assert_eq!(counts(&same["stores"]["takings"]), [7, 0, 0, 0]);

        let changed =
            PRICES.replace(": value.amount}", ": value.amount + (value.n == 100698 ? 1 : 0)}");
        let found = app.diff(&changed, &["--json"]).failed(1, "").json();
        assert_eq!(counts(&found["topics"][&app.output]), [99_999, 1, 0, 0]);
        let example = &found["topics"][&app.output]["examples"][0];
        assert_eq!(
            (&example["key"], &example["timestamp"]),
            (&json!("k18"), &json!(time_of(100_698)))
        );
        assert_eq!(
            example["members"],
            json!([{ "path": "value.price.net", "before": 8, "after": 9 }])
        );
        // The totals go on from the live state, which has the first 700.
        let total = (0..100_700).filter(|n| n % 7 == 100_698 % 7).map(|n| n % 10).sum::<usize>();
        let members = json!([{ "path": "value.total", "before": total, "after": total + 1 }]);
        assert_eq!(counts(&found["stores"]["takings"]), [6, 1, 0, 0]);
        assert_eq!(found["stores"]["takings"]["examples"][0]["members"], members);
        assert_eq!(extents(&app), before);
    }
}
