//! `weir replay`

use serde_json::{Value, json};
use weir_test_support::Record;

use super::latest;
use crate::app::{App, stop};

/// Each order has two lines, which pass a repartition and then `priced`, or else become letters.
fn lines(price: &str, time: &str) -> String {
    format!(
        "
on_error: {{ dead_letter: OTHER }}
nodes:
  orders: {{ stream: IN, timestamp: {{ expr: '{time}' }} }}
  counts: {{ from: orders, count: {{}} }}
  lines: {{ from: orders, flat_map: {{ expr: value.lines }} }}
  moved: {{ from: lines, repartition: {{}} }}
  doubled: {{ from: moved, select: {{ id: value.id, price: value.price }} }}
  priced: {{ from: doubled, select: {{ id: value.id, price: '{price}' }}, to: OUT }}"
    )
}

const AT: i64 = 1_700_000_000_000;

fn order(key: &str, at: Value, second: Value) -> Record {
    let lines = json!([{ "id": format!("{key}1"), "price": 1 }, { "id": format!("{key}2"), "price": second }]);
    Record::new(key, json!({ "at": at, "lines": lines }).to_string())
}

fn ids(app: &App, count: usize) -> Vec<String> {
    let records = app.broker.wait_for_records(&app.output, count);
    let mut ids: Vec<_> =
        records.iter().map(|it| it.json()["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

#[test]
fn each_letter_goes_once_to_the_node_that_failed_and_to_no_other() {
    let app = App::new(3, &lines("value.price * 2", "value.at * 1"));
    let instance = app.start();
    assert_eq!(app.weir("replay", &[]).succeeded().output, "No dead letter is waiting.\n");
    let orders = [
        order("a", json!(AT), json!("2")),
        order("b", json!(AT.to_string()), json!(2)),
        order("c", json!(AT), json!("?")),
    ];
    app.send_to(&app.input, orders);
    app.broker.wait_for_records(&app.other, 3);
    assert_eq!(ids(&app, 2), ["a1", "c1"]);
    app.weir("replay", &["--node", "prised"]).failed(2, "`priced`");

    app.deploy(&lines("int(value.price) * 2", "int(value.at)"), &[]).succeeded();
    let counted = app.weir("replay", &["--dry-run", "--json"]).succeeded().json();
    assert_eq!(counted["replayed"], json!({ "orders": 1, "priced": 2 }));
    let said = app.weir("replay", &["--node", "priced"]).succeeded().output;
    assert_eq!(
        (&*said, ids(&app, 3)),
        ("Replayed 2 letters to `priced`.\n", ["a1", "a2", "c1"].map(String::from).into())
    );
    // The one that fails again is a new letter, for the same record.
    let letters = app.broker.read_committed(&app.other);
    let of_c: Vec<_> = letters.iter().filter(|it| it.key_text() == "c").collect();
    let told = |it: &Record| (it.json(), it.header_text("weir.error.offset").map(str::to_owned));
    assert_eq!((of_c.len(), told(of_c[0])), (2, told(of_c[1])));

    stop(instance);
    let said = app.weir("replay", &["--node", "orders"]).succeeded().output;
    assert!(
        said.contains("1 letter to `orders`") && said.contains("once the application runs"),
        "{said}"
    );
    assert_eq!(
        app.weir("replay", &["--node", "orders"]).succeeded().output,
        "No dead letter is waiting.\n"
    );
    let instance = app.start();
    assert_eq!(ids(&app, 5), ["a1", "a2", "b1", "b2", "c1"]);
    let counts = crate::app::query(&instance, "/v1/stores/counts/keys");
    assert!(
        counts["items"].as_array().unwrap().iter().map(|it| &it["value"]).eq([1, 1, 1].iter()),
        "{counts}"
    );
    assert!(app.weir("deployments", &[]).succeeded().output.contains("2 to `priced`"));
}

#[test]
fn letters_that_would_count_twice_or_undo_an_update_are_left() {
    let body = |amount: &str| {
        format!(
            "
on_error: {{ dead_letter: OTHER }}
nodes:
  orders: {{ stream: IN }}
  totals: {{ from: orders, aggregate: {{ total: {{ sum: '{amount}' }} }}, to: OUT }}
  rows: {{ from: orders, to_table: {{}} }}
  shown: {{ from: rows, select: {{ amount: '{amount}' }} }}"
        )
    };
    let app = App::new(2, &body("value.amount * 1"));
    let _instance = app.start();
    app.send_to(
        &app.input,
        [Record::new("a", r#"{"amount":"5"}"#), Record::new("a", r#"{"amount":1}"#)],
    );
    app.broker.wait_for_records(&app.other, 2);
    app.deploy(&body("int(value.amount)"), &["--rebuild", "totals"]).succeeded();
    let said = app.weir("replay", &[]).failed(1, "no letter could be replayed").output;
    assert!(
        said.contains("of `shown`, since it is a table's update")
            && said.contains("of `totals`, since a rebuild has"),
        "{said}"
    );
    app.await_rows(
        &app.output,
        latest,
        &[(("a".into(), None), vec![json!({ "total": 6 })])].into(),
    );
}
