//! State outlives the language that wrote it.

use std::collections::BTreeMap;

use serde_json::json;
use weir_test_support::{Record, plugin};

use crate::app::{App, key, query, stop, under_load};

fn tallying(language: &str, function: &str) -> String {
    let path = plugin(&format!("suite-{language}"));
    format!(
        "
plugins: {{ {language}: {{ path: {path:?}, limits: {{ timeout: 2m }} }} }}
nodes:
  ones: {{ stream: IN }}
  tallies: {{ from: ones, aggregate: {language}.{function}, emit: every, to: OUT }}"
    )
}

/// `old_tally` stores and gives `[SUM, COUNT]`. `tally` migrates that, and gives `"SUM/COUNT"`.
#[test]
fn a_running_aggregator_is_replaced_by_one_in_each_other_language() {
    let app = App::new(2, &tallying("rust", "old_tally"));
    let instance = app.start();
    app.send_to(&app.input, [Record::new("once", "7")]);
    let sent = under_load(
        app.broker,
        &app.input,
        0,
        |number| Record::new(key(number), "1"),
        || {
            for language in ["python", "go", "js", "rust"] {
                app.await_progress();
                let plan = app.deploy(&tallying(language, "tally"), &["--json"]).succeeded().json();
                let fate = if language == "python" { "migrated" } else { "kept" };
                assert_eq!(plan["plan"]["stores"][0]["fate"], fate);
                app.await_progress();
                assert_eq!(query(&instance, "/v1/stores/tallies/keys/once")["value"], "7/1");
            }
        },
    );

    let mut counts = BTreeMap::<String, usize>::new();
    let results = app.broker.wait_for_records(&app.output, sent + 1);
    for result in results.iter().filter(|result| result.key_text() != "once") {
        let count = counts.entry(result.key_text().into()).or_default();
        *count += 1;
        let forms = [json!([*count, *count]), json!(format!("{count}/{count}"))];
        assert!(forms.contains(&result.json()), "{} after {count}", result.json());
    }
    assert_eq!(counts.values().sum::<usize>(), sent);
    stop(instance);
}
