//! Functions of one record or one pair, and what they can see.

use serde_json::json;
use weir_application::Application;
use weir_engine::counters::DropReason;
use weir_test_support::Record;

use crate::language::{Language, pipeline_file};
use crate::run::{Run, show};

in_every_language!(
    a_filter_reads_its_settings_and_skips_nulls,
    an_unknown_function_is_refused_with_the_nearest_name,
    an_edit_keeps_the_other_members_and_their_order,
    json_comes_back_compact_and_unescaped,
    integers_keep_all_64_bits,
    text_and_bytes_are_not_json,
    a_third_party_package_works,
    a_function_sees_its_records_surroundings,
    a_function_sees_its_window,
    a_map_changes_key_value_timestamp_and_headers,
    a_flat_map_makes_any_number_of_records,
    a_branch_picks_a_port_or_none,
    selectors_give_keys_and_timestamps,
    a_partitioner_places_keys,
    a_joiners_edits_reach_no_other_pair,
    a_joiner_receives_absent_sides,
);

pub const ORDER: &str = include_str!("order.json").trim_ascii_end();

/// The nodes that take topic `in` through one operation to topic `out`.
pub fn through(operation: &str) -> String {
    format!("in: {{ stream: in }}\nit: {{ from: in, {operation}, to: out }}")
}

fn a_filter_reads_its_settings_and_skips_nulls(language: &Language) {
    let mut plugin = language.plugin();
    plugin["settings"] = json!({"minimum": 10});
    let mut run = Run::once(&plugin, &through("filter: p.at_least"));
    run.send("in", &["a=9", "b=10", "c=<null>", "<null>=11"]);
    assert_eq!(run.read("out"), ["b=10", "<null>=11"]);
    assert_eq!(run.dropped("it", DropReason::NullValue), 1);
    assert_eq!(run.dropped("it", DropReason::Filtered), 1);
}

fn an_unknown_function_is_refused_with_the_nearest_name(language: &Language) {
    let file = pipeline_file(&json!({"p": language.plugin()}), &through("filter: p.atleast"));
    let error = Application::load(file.path(), |_| Vec::new())
        .map_err(weir::Error::from)
        .err()
        .unwrap()
        .to_string();
    assert!(error.contains("at_least"), "{error}");
}

fn an_edit_keeps_the_other_members_and_their_order(language: &Language) {
    let mut run = Run::new(language, &through("map_values: p.edit"));
    run.push("in", &Record::new("a", ORDER));
    let edited = ORDER.replace("12050", "24100").replace("\"placed\"", "\"checked\"");
    assert_eq!(run.read("out"), [format!("a={edited}")]);
}

fn json_comes_back_compact_and_unescaped(language: &Language) {
    let cases = [
        (r#" { "a": [true, null, 0.5, -7], "b": {} } "#, r#"[{"a":[true,null,0.5,-7],"b":{}}]"#),
        (r#""é€😀 <&>""#, r#"["é€😀 <&>"]"#),
        (r#""\u00e9\ud83d\ude00""#, r#"["é😀"]"#),
        (r#""\"\\\n\u0001""#, r#"["\"\\\n\u0001"]"#),
        (r#""""#, r#"[""]"#),
        ("0", "[0]"),
        ("false", "[false]"),
        ("null", "[null]"),
        ("<null>", "[null]"),
    ];
    let mut run = Run::new(language, &through("map_values: p.wrap"));
    cases.iter().for_each(|(input, _)| run.send("in", &[&format!("k={input}")]));
    assert_eq!(run.read("out"), cases.map(|(_, output)| format!("k={output}")));
}

fn integers_keep_all_64_bits(language: &Language) {
    let mut run = Run::new(language, &through("map_values: p.successor"));
    run.send("in", &["a=1", "b=9007199254740993", "c=9223372036854775806", "d=0"]);
    let successors = ["a=2", "b=9007199254740994", "c=9223372036854775807", "d=<null>"];
    assert_eq!(run.read("out"), successors);

    let extremes = r#"{"id":9223372036854775807,"ids":[-9223372036854775808,9007199254740993]}"#;
    let mut run = Run::new(language, &through("map_values: p.wrap"));
    run.push("in", &Record::new("k", extremes));
    assert_eq!(run.read("out"), [format!("k=[{extremes}]")]);
}

fn text_and_bytes_are_not_json(language: &Language) {
    let nodes = "texts: { stream: texts, value_format: string }
        loud: { from: texts, map_values: p.shout, value_format: string, to: loud }
        blobs: { stream: blobs, value_format: bytes }
        turned: { from: blobs, map_values: p.reverse, value_format: bytes, to: turned }";
    let mut run = Run::new(language, nodes);
    run.send("texts", &["a=say \"é\" 😀", "b=", "c=null", "d=plain"]);
    assert_eq!(run.read("loud"), ["a=SAY \"É\" 😀", "b=", "c=NULL", "d=PLAIN"]);

    run.push("blobs", &Record::new("a", [0, 0xff, 0x80]));
    run.push("blobs", &Record::new("b", []));
    let turned: Vec<_> = run.take("turned").into_iter().map(|record| record.value).collect();
    assert_eq!(turned, [Some(vec![0x80, 0xff, 0]), Some(vec![])]);
}

fn a_third_party_package_works(language: &Language) {
    let mut run = Run::new(language, &through("map_values: p.major"));
    run.send("in", &[r#"a="12.0.3-rc.1""#, r#"b="x""#]);
    assert!(matches!(&run.failures()[..], [(record, _)] if record == r#"b="x""#));
    assert_eq!(run.read("out"), ["a=12"]);
}

fn a_function_sees_its_records_surroundings(language: &Language) {
    let mut run = Run::new(language, &through("map_values: p.surroundings"));
    let mut traced = Record::new("é", "1").at(1_700_000_000_123).header("trace", "old");
    traced.headers.push(("flag".into(), None));
    run.send("in", &["<null>=1@5"]);
    run.push("in", &traced.header("trace", "new"));
    let seen: Vec<_> = run.take("out").iter().map(Record::json).collect();
    let expected = [
        json!({"node": "it", "key": null, "timestamp": 5, "headers": [], "trace": null,
            "window": null, "position": ["in", 0, 0]}),
        json!({"node": "it", "key": "é", "timestamp": 1_700_000_000_123_i64,
            "headers": [["trace", "old"], ["flag", null], ["trace", "new"]], "trace": "new",
            "window": null, "position": ["in", 0, 1]}),
    ];
    assert_eq!(seen, expected);
}

fn a_function_sees_its_window(language: &Language) {
    let nodes = "in: { stream: in }
        counts: { from: in, count: {}, window: { tumbling: 1s, grace: 0s } }
        it: { from: counts, map_values: p.surroundings, to: out }";
    let mut run = Run::new(language, nodes);
    run.send("in", &["a=1@999", "a=1@1700000000500"]);
    let windows: Vec<_> = run.take("out").iter().map(|out| out.json()["window"].take()).collect();
    assert_eq!(windows, [json!([0, 1000]), json!([1_700_000_000_000_i64, 1_700_000_001_000_i64])]);
}

fn a_map_changes_key_value_timestamp_and_headers(language: &Language) {
    let mut run = Run::new(language, &through("map: p.swap"));
    run.push("in", &Record::new("a", "\"b\"").at(7).header("secret", "1").header("kept", "2"));
    run.push("in", &Record::new("c", "\"d\"").at(1_700_000_000_000));
    let expected = [
        Record::new("b", "\"a\"").at(8).header("kept", "2"),
        Record::new("d", "\"c\"").at(1_700_000_000_001),
    ];
    assert_eq!(run.take("out"), expected.map(|record| record.header("by", "swap").on_partition(0)));
}

fn a_flat_map_makes_any_number_of_records(language: &Language) {
    let mut run = Run::new(language, &through("flat_map: p.spread"));
    let record = |key: &str, value: &str| Record::new(key, value).at(7).header("from", key);
    for (key, numbers) in [("a", "[1,2]"), ("b", "[]"), ("c", "[3]")] {
        run.push("in", &record(key, numbers));
    }
    let expected = [record("a", "1"), record("a", "2"), record("c", "3")];
    assert_eq!(run.take("out"), expected.map(|record| record.on_partition(0)));
}

fn a_branch_picks_a_port_or_none(language: &Language) {
    let nodes = "in: { stream: in }
        it: { from: in, branch: { using: p.sign, ports: [negative, positive] } }
        up: { from: it.positive, to: up }
        down: { from: it.negative, to: down }";
    let mut run = Run::new(language, nodes);
    run.send("in", &["a=1", "b=0", "c=-1", "d=2"]);
    assert_eq!(run.read("up"), ["a=1", "d=2"]);
    assert_eq!(run.read("down"), ["c=-1"]);
    assert_eq!(run.dropped("it", DropReason::NoPort), 1);
}

fn selectors_give_keys_and_timestamps(language: &Language) {
    let nodes = "in: { stream: in, timestamp: p.seconds }
        it: { from: in, key_by: p.parity, to: out }
        plain: { stream: plain }
        keyless: { from: plain, key_by: p.parity, to: keyless }";
    let mut run = Run::new(language, nodes);
    run.send("in", &["a=3", "b=1700000000"]);
    let out: Vec<_> = run.take("out").iter().map(|out| (show(out), out.timestamp)).collect();
    let expected = [("odd=3", 3000), ("even=1700000000", 1_700_000_000_000)];
    assert_eq!(out, expected.map(|(record, timestamp)| (record.into(), Some(timestamp))));
    run.send("plain", &["a=-1"]);
    assert_eq!(run.read("keyless"), ["<null>=-1"]);
}

fn a_partitioner_places_keys(language: &Language) {
    let nodes = "in: { stream: in, to: { topic: out, partitioner: p.by_length } }";
    let mut run = Run::partitioned(language, nodes, 3);
    run.send("in", &["a=0", "ab=0", "abc=0", "abcd=0"]);
    let partitions: Vec<_> = run.take("out").iter().map(|out| out.partition.unwrap()).collect();
    assert_eq!(partitions, [1, 2, 0, 1]);
}

fn a_joiners_edits_reach_no_other_pair(language: &Language) {
    let nodes = "lists: { stream: lists }
        items: { stream: items }
        it: { from: lists, join: { with: items, using: p.append, within: 1s, grace: 1s }, to: out }";
    let mut run = Run::new(language, nodes);
    run.send("items", &["a=1@100", "a=2@101", "b=3@102"]);
    run.send("lists", &["a=[0]@103", "c=[0]@104"]);
    run.send("items", &["a=4@105"]);
    assert_eq!(run.read("out"), ["a=[0,1]", "a=[0,2]", "a=[0,4]"]);
}

fn a_joiner_receives_absent_sides(language: &Language) {
    let nodes = "left: { table: left }
        right: { table: right }
        it: { from: left, join: { with: right, type: outer, using: p.either }, to: out }";
    let mut run = Run::new(language, nodes);
    run.send("left", &["a=0"]);
    run.send("right", &["a=2"]);
    run.send("left", &["a=<null>"]);
    run.send("right", &["a=<null>"]);
    assert_eq!(run.read("out"), ["a=[0,null]", "a=[0,2]", "a=[null,2]", "a=<null>"]);
}
