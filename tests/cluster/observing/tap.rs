use std::collections::BTreeSet;

use serde_json::json;
use weir_test_support::Record;

use super::{app, caught, start_tap};
use crate::app::{App, COUNT, KEYS, numbered, ready};
use crate::scaling::await_spread;

#[test]
fn each_drop_is_shown_with_its_reason() {
    let app = app(1);
    let instance = app.start();
    let drops = |node| start_tap(&instance, &[node, "--drops", "--limit", "1", "--json"]);
    let [failed, missed, mut keyless] = ["checked", "known", "counts"].map(drops);
    let mut late = start_tap(&instance, &["secondly", "--key", "slow", "--limit", "2"]);
    app.send_to(
        &app.input,
        [
            Record::new("a", r#"{"do":"error"}"#).at(5000),
            Record::new("slow", "\"\\u001b[2J\"").at(200),
            Record { key: None, ..Record::new("", "12345678901234567890123").at(5000) },
        ],
    );

    let failed = &caught(failed)[0];
    assert!(failed["message"].as_str().unwrap().contains("asked to fail"), "{failed}");
    let source = json!({ "topic": app.input, "partition": 0, "offset": 0 });
    let expected = json!({
        "event": "drop", "reason": "join_miss", "summary": "dropped: join miss", "key": "a",
        "value": { "do": "error" }, "timestamp": 5000, "source": source, "partition": 0,
        "host": instance.address(),
    });
    assert_eq!(caught(missed), [expected]);
    assert!(keyless.wait_exit().success());
    for part in [r#""reason":"null_key""#, r#""key":null,"value":12345678901234567890123}"#] {
        assert!(keyless.output().contains(part), "{}", keyless.output());
    }
    assert!(late.wait_exit().success());
    let expected = r#"1970-01-01T00:00:00.200Z  in from events        "slow"  "\u001b[2J"
1970-01-01T00:00:00.200Z  dropped: late, 4s 800ms behind stream time  "slow"  "\u001b[2J"
"#;
    assert_eq!(late.output(), expected);

    let unknown = instance.get("/v1/nodes/cuonts/tap");
    assert!(unknown.status == 404 && unknown.body.contains("`counts`"), "{unknown:?}");
}

#[test]
fn one_instance_shows_what_all_of_them_process() {
    let app = App::new(2, COUNT);
    let [a, b] = ["a", "b"].map(|id| ready(app.launch(id).start()));
    await_spread([(&a, 1), (&b, 1)]);
    let tap = start_tap(&a, &["counts", "--limit", "4", "--json"]);
    app.send_to(&app.input, [0, 1].map(|number| numbered(number as usize).on_partition(number)));
    let events = caught(tap);
    let seen =
        events.iter().map(|it| (it["host"].as_str().unwrap(), it["event"].as_str().unwrap()));
    let hosts = [a.address(), b.address()];
    let expected = hosts.into_iter().flat_map(|host| [(host, "in"), (host, "out")]);
    assert_eq!(seen.collect::<BTreeSet<_>>(), expected.collect());
}

#[test]
fn a_reader_that_stalls_or_is_flooded_holds_up_no_record() {
    const RECORDS: usize = 500 * KEYS;
    let app = App::new(1, COUNT);
    let instance = app.start();
    let [mut stalled, mut flooded] = [(); 2].map(|()| start_tap(&instance, &["counts"]));
    stalled.signal(libc::SIGSTOP);
    app.send(0..RECORDS);
    app.assert_counted(RECORDS);
    flooded.wait_for_log("this is a sample");
    assert!(flooded.output().lines().count() < RECORDS);
}
