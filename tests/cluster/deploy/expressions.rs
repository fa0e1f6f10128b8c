//! Expressions and the members of an aggregate change while records flow.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use weir_test_support::{Record, wait_until};

use crate::app::{App, numbered, query, ready, stop};

fn nodes(tag: &str, members: &str) -> String {
    format!(
        r#"
nodes:
  events: {{ stream: IN }}
  once: {{ from: events, deduplicate: {{ by: {{ expr: value.n }}, within: 1h }} }}
  tagged: {{ from: once, select: {{ tag: '"{tag}"', value: value }}, to: OTHER }}
  totals:
    from: once
    group_by: {{ expr: value.n % 2 }}
    aggregate: {{ sum: {{ sum: value.n }}, different: {{ count_distinct: value.n }}{members} }}
    to: OUT"#
    )
}

#[test]
fn a_swap_loses_nothing_and_a_new_member_leaves_the_others_their_state() {
    let app = App::new(3, &nodes("old", ""));
    let [first, second] = app.start_all(["a", "b"]);
    let sent = app.under_load(|| {
        app.await_progress();
        let plan = app.deploy(&nodes("new", ", since: { min: value.n }"), &[]).succeeded().output;
        assert!(plan.contains("select.tag") && plan.contains("new        totals.since"), "{plan}");
        app.deploy(&nodes("new", ""), &[]).failed(2, "refused");
        wait_until("the new member to have inputs", || {
            let has_one = |key| {
                !query(&first, &format!("/v1/stores/totals/keys/{key}"))["value"]["since"].is_null()
            };
            has_one(0) && has_one(1)
        });
    });
    drop([first, second].map(stop));

    // All state comes from the changelogs. Repeats under other keys lie in other partitions.
    let elsewhere = ready(app.launch("c").start());
    let repeats = (0..sent).step_by(7).map(|n| Record::new("again", json!({ "n": n }).to_string()));
    app.send_to(
        &app.input,
        repeats
            .chain((sent..sent + 2).map(|n| Record { key: Some("again".into()), ..numbered(n) })),
    );
    let sent = sent + 2;
    let tags = app.tags(sent);
    assert_eq!([&tags[0], &tags[sent - 1]], ["old", "new"]);
    for parity in 0..2 {
        let own = (parity..sent).step_by(2);
        let mut last = Value::Null;
        wait_until("the last totals", || {
            let all = app.broker.read_committed(&app.output);
            let by_key = BTreeMap::from_iter(all.iter().map(|it| (it.key_text(), it.json())));
            last = by_key[&*parity.to_string()].clone();
            last["different"] == own.len()
        });
        assert_eq!(last["sum"], own.sum::<usize>());
        assert!(last["since"].as_u64().unwrap() > 1, "{last}");
        assert_eq!(query(&elsewhere, &format!("/v1/stores/totals/keys/{parity}"))["value"], last);
    }
}
