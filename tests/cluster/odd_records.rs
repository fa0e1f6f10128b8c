//! Odd records pass unchanged, or go to `on_error` with their cause.

use serde_json::json;
use weir_test_support::{Broker, Instance, RawRecord, Record, wait_for, wait_until};

use crate::app::{App, ready, stop};
use crate::secured::Secured;

/// So that the tests can read the batches.
const UNCOMPRESSED: &str = "  compression.type: none";

fn raw(key: Option<&[u8]>, value: Option<&[u8]>, timestamp: i64) -> RawRecord {
    RawRecord {
        key: key.map(Vec::from),
        value: value.map(Vec::from),
        headers: Vec::new(),
        timestamp,
    }
}

/// Once the instance has committed the first `sent` of its input.
fn written(app: &App, sent: usize, topic: &str) -> Vec<RawRecord> {
    wait_until("the input to be read", || {
        app.broker.committed_offsets(&app.name, &app.input) == [Some(sent as i64)]
    });
    app.broker.fetch_raw(topic).into_iter().flat_map(|batch| batch.records).collect()
}

fn header<'a>(record: &'a RawRecord, name: &str) -> &'a str {
    let (_, value) = record.headers.iter().find(|(found, _)| found == name.as_bytes()).unwrap();
    str::from_utf8(value.as_ref().unwrap()).unwrap()
}

#[test]
fn keys_values_headers_and_timestamps_cross_a_repartition_unchanged() {
    let body = "
nodes:
  events: { stream: IN, to: OTHER }
  moved: { from: events, repartition: {}, to: OUT }";
    let app = App::new(1, &format!("{UNCOMPRESSED}{body}"));
    let headers: [(&[u8], Option<&[u8]>); 8] = [
        (b"twice", Some(b"1")),
        (b"twice", Some(&[0xff, 0])),
        (b"null", None),
        (&[0xff, 0xfe], Some(b"name is not UTF-8")),
        (b"zero\0byte", Some(b"1")),
        (b"\0", None),
        (b"", Some(b"no name")),
        (b"empty", Some(b"")),
    ];
    let headers = headers.map(|(name, value)| (name.to_vec(), value.map(Vec::from))).to_vec();
    let sent = [
        raw(Some(b"at the epoch"), Some(b"1"), 0),
        raw(None, Some(b"1"), 7),
        raw(Some(b""), Some(b""), 1),
        raw(Some(&[0xff, 0, 0x80]), None, 6),
        raw(Some(b"k"), Some(b"{not JSON \xff"), 0),
        raw(Some(b"k"), Some(b"123456789012345678901234567890"), 5),
        RawRecord { headers, ..raw(Some(b"k"), Some(b"null"), 9) },
    ];
    app.broker.produce_raw(&app.input, &sent);
    let _instance = app.start();
    assert_eq!(written(&app, sent.len(), &app.other), sent);
    // As in Kafka Streams, a record without a key does not cross.
    let keyed: Vec<_> = sent.iter().filter(|record| record.key.is_some()).cloned().collect();
    let moved = wait_for("the repartitioned records", || {
        Some(written(&app, sent.len(), &app.output)).filter(|records| records.len() >= keyed.len())
    });
    assert_eq!(moved, keyed);
}

#[test]
fn what_a_node_cannot_read_is_dead_lettered_with_its_cause_and_its_bytes() {
    let body = "
on_error: { dead_letter: OTHER }
plugins: { probe: { path: PROBE } }
nodes:
  events: { stream: IN }
  tagged: { from: events, map_values: probe.tag }
  by_id: { from: tagged, key_by: { field: value.id }, to: OUT }";
    let app = App::new(1, &format!("{UNCOMPRESSED}{body}"));
    let large = br#"{"id":123456789012345678901234567890,"n":9007199254740993}"#;
    let failing = [
        (raw(Some(b"k"), Some(br#"{"id":1}"#), -1), "the timestamp -1 is negative"),
        (raw(None, Some(b"{\"id\":"), 0), "EOF while parsing"),
        (raw(Some(&[0xff]), Some(b"{\"id\":\"\xff\"}"), 3), "invalid utf-8"),
        (raw(Some(b""), Some(b""), 4), "EOF while parsing"),
        (raw(Some(b"k"), Some(b"{}"), 5), "no field `value.id`"),
    ];
    let mut sent: Vec<_> = failing.iter().map(|(record, _)| record.clone()).collect();
    sent.push(raw(Some(b"k"), Some(large), 0));
    app.broker.produce_raw(&app.input, &sent);
    let _instance = app.start();
    let tagged = [br#"{"tag":null,"value":"#, &large[..], b"}"].concat();
    let expected = raw(Some(b"123456789012345678901234567890"), Some(&tagged), 0);
    assert_eq!(written(&app, sent.len(), &app.output), [expected]);
    let letters = written(&app, sent.len(), &app.other);
    assert_eq!(letters.len(), failing.len());
    for (letter, (record, cause)) in letters.iter().zip(&failing) {
        assert_eq!((&letter.key, &letter.value), (&record.key, &record.value));
        assert!(record.timestamp < 0 || letter.timestamp == record.timestamp);
        let message = header(letter, "weir.error.message");
        assert!(message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn a_record_without_a_timestamp_can_take_one_from_its_value() {
    let body = "\nnodes: { events: { stream: IN, timestamp: { field: at }, to: OUT } }";
    let app = App::new(1, &format!("{UNCOMPRESSED}{body}"));
    let at = |time: i64, own| raw(None, Some(json!({ "at": time }).to_string().as_bytes()), own);
    app.broker.produce_raw(&app.input, &[at(0, -1), at(1, -1), at(0, 5)]);
    let _instance = app.start();
    assert_eq!(written(&app, 3, &app.output), [at(0, 0), at(1, 1), at(0, 0)]);
}

#[test]
fn a_table_keeps_empty_and_binary_keys_apart_through_a_restore() {
    let body = "
nodes:
  events: { stream: IN, key_format: bytes }
  counts: { from: events, count: {}, emit: every, to: OUT }";
    let app = App::new(1, &format!("{UNCOMPRESSED}{body}"));
    let keys: [Option<&[u8]>; 5] = [Some(b""), Some(&[0]), None, Some(&[0, 0]), Some(&[0xff])];
    for (round, state) in [(1, "a"), (2, "b")] {
        app.broker.produce_raw(&app.input, &keys.map(|key| raw(key, Some(b"1"), 0)));
        let instance = app.launch(state).start();
        let counted = keys.iter().filter(|key| key.is_some());
        let expected: Vec<_> =
            counted.map(|&key| raw(key, Some(round.to_string().as_bytes()), 0)).collect();
        assert_eq!(written(&app, 5 * round, &app.output)[4 * (round - 1)..], expected);
        stop(instance);
    }
}

#[test]
fn gaps_left_by_compaction_are_passed() {
    // Its cleaner is quick.
    let broker = &Secured::shared().broker;
    let app = App::without_topics(broker, "nodes: { rows: { table: IN, emit: every, to: OUT } }");
    let eager =
        [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    broker.create_topic_with(&app.input, 1, &eager);
    broker.create_topic(&app.output, 1);
    let row =
        |key: &str, time: i64| raw(Some(key.as_bytes()), Some(time.to_string().as_bytes()), time);
    // Each batch starts a segment. The first goes whole, and the second loses its middle and end.
    let batches = [
        &[row("a", 10)][..],
        &[row("b", 20), row("c", 21), row("a", 22), row("c", 23)],
        &[row("c", 30)],
        &[row("d", 40)],
    ];
    batches.iter().for_each(|batch| broker.produce_raw(&app.input, batch));
    let offsets =
        || broker.read_committed(&app.input).iter().map(|it| it.offset).collect::<Vec<_>>();
    wait_until("compaction", || offsets() == [1, 3, 5, 6]);
    let _instance = app.start();
    wait_until("the input to be read", || {
        broker.committed_offsets(&app.name, &app.input) == [Some(7)]
    });
    let values: Vec<_> = broker.read_committed(&app.output).iter().map(Record::json).collect();
    assert_eq!(values, [20, 22, 30, 40]);
}

#[test]
fn every_codec_is_read_as_java_writes_it_and_written() {
    let broker = Broker::shared();
    let value = json!("compressible ".repeat(100)).to_string();
    let running = ["gzip", "snappy", "lz4", "zstd"].map(|codec| {
        let body =
            format!("  compression.type: {codec}\nnodes: {{ events: {{ stream: IN, to: OUT }} }}");
        let app = App::without_topics(broker, &body);
        // The broker compresses what it is sent.
        broker.create_topic_with(&app.input, 1, &[("compression.type", codec)]);
        broker.create_topic(&app.output, 1);
        broker.produce_raw(&app.input, &vec![raw(None, Some(value.as_bytes()), 1); 3]);
        let instance = app.launch("a").start();
        (codec, app, instance)
    });
    for (codec, app, _instance) in running {
        let records = broker.wait_for_records(&app.output, 3);
        assert!(records.iter().all(|record| record.value.as_deref() == Some(value.as_bytes())));
        for topic in [&app.input, &app.output] {
            assert_eq!(broker.fetch_raw(topic)[0].codec, codec, "in {topic}");
        }
    }
}

#[test]
fn a_value_that_makes_an_accumulator_infinite_fails_alone() {
    let body = "
on_error: { dead_letter: OTHER }
plugins: { probe: { path: PROBE } }
nodes:
  events: { stream: IN }
  sums: { from: events, aggregate: probe.sum, to: OUT }";
    let app = App::new(1, &format!("{UNCOMPRESSED}{body}"));
    let values = ["1e308", "1.5e308", "-1e308", "2.5"];
    app.broker.produce_raw(&app.input, &values.map(|it| raw(Some(b"k"), Some(it.as_bytes()), 1)));
    let _instance = app.start();
    assert_eq!(written(&app, 4, &app.output).last(), Some(&raw(Some(b"k"), Some(b"2.5"), 1)));
    let [letter] = &written(&app, 4, &app.other)[..] else { panic!("not one dead letter") };
    assert_eq!(header(letter, "weir.error.offset"), "1");
    assert!(header(letter, "weir.error.message").contains("NaN or infinite"));
}

#[test]
fn a_global_tables_failing_record_is_dead_lettered_once_however_often_it_is_loaded() {
    let body = "
nodes:
  events: { stream: IN }
  rates: { global: OTHER, value_format: long, on_error: { dead_letter: OUT } }
  joined: { from: events, join: { with: rates } }";
    let app = App::new(2, body);
    let send = |key: &str| {
        let good = Record::new(key, 7_i64.to_be_bytes());
        app.send_to(&app.other, [Record::new(key, "short"), good]);
    };
    let await_row = |instance: &Instance, key: &str| {
        let path = format!("/v1/stores/rates/keys/{key}");
        wait_until("the row", || instance.try_get(&path).is_some_and(|it| it.status == 200));
    };
    send("before");
    let mut instances = Vec::from(["a", "b"].map(|name| app.launch(name).start()));
    instances.iter().for_each(|instance| await_row(instance, "before"));
    send("live");
    instances.push(ready(app.launch("c").start()));
    instances.iter().for_each(|instance| await_row(instance, "live"));
    let letters = app.broker.read_committed(&app.output);
    let mut keys: Vec<_> = letters.iter().map(Record::key_text).collect();
    keys.sort_unstable();
    assert_eq!(keys, ["before", "live"]);
    assert!(letters[0].header_text("weir.error.message").unwrap().contains("takes 8 bytes"));
}
