//! `weir state export` and `weir state import`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use super::{latest, order, orders};
use crate::app::{App, COUNT, stop, under_load};

/// Has every kind of state that goes by key: counts, sessions, large sets, and windows that wait.
const SHOP: &str = "
nodes:
  events: { stream: IN }
  counts: { from: events, count: {}, emit: every, to: OUT }
  visits: { from: events, count: {}, window: { session: 3s, grace: 20s }, emit: final }
  lengths: { from: visits, to_stream: {} }
  takings:
    from: events
    group_by: { field: shop }
    aggregate: { total: { sum: value.amount }, users: { count_distinct: value.user } }
    window: { tumbling: 2m, grace: 20s, retention: 1d }
    emit: final
    to: OTHER";

fn manifest(directory: &Path) -> Value {
    serde_json::from_slice(&fs::read(directory.join("export.json")).unwrap()).unwrap()
}

fn lines(directory: &Path, store: &str) -> Vec<Value> {
    let text = fs::read_to_string(directory.join(format!("{store}.jsonl"))).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn sum(values: impl IntoIterator<Item = Value>) -> u64 {
    values.into_iter().map(|value| value.as_u64().unwrap()).sum()
}

#[test]
fn an_export_from_four_partitions_carries_on_exactly_in_twelve() {
    let app = App::new(4, SHOP);
    app.send_to(&app.input, orders(0..30_000));
    // It is killed in its backlog, with records between its stages.
    let mut first = app.launch("a").start();
    app.broker.wait_for_records(&app.output, 1);
    first.kill();
    let directory = app.export();
    let input = ["--input", directory.to_str().unwrap()];
    assert_eq!(directory.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    app.state("import", &input).failed(2, "has run already");

    weir_test_support::wait_until("the group to empty", || {
        app.weir("reset", &["--yes"]).has_succeeded()
    });
    crate::topics::grow_input(&app, 12);
    let said = app.state("import", &input).succeeded().output;
    assert!(said.contains("into 12 tasks"), "{said}");
    let _instances = app.start_all(["b", "c"]);
    app.await_input();
    app.send_to(&app.input, orders(30_000..33_000));
    app.assert_counted(33_000);
    let expected = app.over_files(SHOP, orders(0..33_000), &app.other, &["--partitions", "12"]);
    app.await_rows(&app.other, |rows| rows, &expected);
    let sessions = lines(&app.export(), "visits");
    assert_eq!((sessions.len(), sum(sessions.iter().map(|it| it["value"].clone()))), (24, 33_000));
}

#[test]
fn an_export_starts_a_run_over_files_and_a_damaged_one_is_refused() {
    let app = App::new(3, COUNT);
    app.send_to(&app.input, orders(0..48));
    let instance = app.start();
    app.assert_counted(48);
    stop(instance);
    let directory = app.export();
    let path = directory.to_str().unwrap();
    app.state("export", &["--output", path]).failed(2, "is not empty");
    let rows =
        app.over_files(COUNT, orders(48..49), &app.output, &["--state", path, "--partitions", "2"]);
    assert_eq!(latest(rows), [(("k0".into(), None), vec![json!(3)])].into());

    app.weir("reset", &["--yes"]).succeeded();
    let file = directory.join("counts.jsonl");
    let whole = fs::read_to_string(&file).unwrap();
    fs::write(&file, whole.replacen("\"key\"", "\"kye\"", 1)).unwrap();
    app.state("import", &["--input", path]).failed(2, "counts.jsonl:1: unknown field `kye`");
    // These rows reach Kafka before the file turns out to be short.
    let strangers =
        (0..5000).map(|n| format!("{}\n", json!({ "key": format!("k{n}x"), "value": 1 })));
    fs::write(&file, strangers.collect::<String>()).unwrap();
    app.state("import", &["--input", path]).failed(2, "it has 5000 rows, and export.json says 24");
    app.deploy(COUNT, &[]).failed(1, "an import is under way or was cut short");

    fs::write(&file, format!("\u{feff}{}\r\n", whole.replace('\n', "\r\n"))).unwrap();
    let own = fs::read_to_string(app.file()).unwrap();
    fs::write(
        app.file(),
        own.replace("count: {}", "count: {}, window: { tumbling: 1m, grace: 0s }"),
    )
    .unwrap();
    app.state("import", &["--input", path]).failed(2, "does not fit node `counts`");
    fs::write(app.file(), own).unwrap();
    app.state("import", &["--input", path]).succeeded();
    let _instance = app.start();
    app.send_to(&app.input, orders(48..72));
    app.assert_counted(72);
    assert_eq!(lines(&app.export(), "counts").len(), 24);
}

mod long {
    use super::*;

    #[test]
    fn exports_under_load_are_consistent_across_stages() {
        let app = App::new(4, &format!("commit_interval: 20ms{SHOP}"));
        let _instances = app.start_all(["a", "b"]);
        under_load(app.broker, &app.input, 0, order, || {
            app.await_progress();
            for _ in 0..3 {
                let directory = app.export();
                let offsets = manifest(&directory)["sources"][&app.input]["offsets"].clone();
                let offsets: Vec<i64> = serde_json::from_value(offsets).unwrap();
                let mut records = app.broker.read_committed(&app.input);
                records.retain(|it| it.offset < offsets[it.partition.unwrap() as usize]);
                assert!(!records.is_empty());
                let counts = lines(&directory, "counts").into_iter().map(|it| it["value"].clone());
                let totals =
                    lines(&directory, "takings").into_iter().map(|it| it["value"]["total"].clone());
                let amounts = records.iter().map(|it| it.json()["amount"].clone());
                assert_eq!((sum(counts), sum(totals)), (records.len() as u64, sum(amounts)));
            }
        });
    }
}
