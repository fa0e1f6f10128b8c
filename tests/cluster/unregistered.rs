//! Avro and Protobuf with `registry: false`, in a pipeline that has no registry.

use std::fs;

use weir_test_support::Record;

use crate::app::{App, stop};

#[test]
fn plain_bytes_are_read_copied_and_written() {
    let app = App::new(
        1,
        "nodes:
  rows:
    stream: IN
    key_format: { format: avro, schema: key.avsc, registry: false }
    value_format: { format: protobuf, schema: row.proto, message: Row, registry: false }
    to: OTHER
  longer:
    from: rows
    set: { id: 'value.id + string(key)' }
    to:
      - topic: OUT
        key_format: { format: avro, schema: wide.avsc, registry: false }
        value_format: { format: protobuf, schema: row.proto, message: Row, registry: false }",
    );
    for (name, text) in [
        ("key.avsc", r#""int""#),
        ("wide.avsc", r#"["null", "long"]"#),
        ("row.proto", r#"syntax = "proto3"; message First {} message Row { string id = 1; }"#),
    ] {
        fs::write(app.file().with_file_name(name), text).unwrap();
    }
    // The second has a field that the file does not know, and the third only defaults.
    let sent = [(&b"\x0e"[..], &b"\x0a\x01x"[..]), (b"\x02", b"\x0a\x01y\x10\x05"), (b"\x00", b"")];
    app.send_to(&app.input, sent.map(|(key, value)| Record::new(key, value)));
    let instance = app.start();
    let written = [
        (&b"\x02\x0e"[..], &b"\x0a\x02x7"[..]),
        (b"\x02\x02", b"\x0a\x02y1"),
        (b"\x02\x00", b"\x0a\x010"),
    ];
    for (topic, expected) in [(&app.other, sent), (&app.output, written)] {
        let records = app.broker.wait_for_records(topic, expected.len());
        for (record, (key, value)) in records.iter().zip(expected) {
            assert_eq!((record.key.as_deref(), record.value.as_deref()), (Some(key), Some(value)));
            assert_eq!(record.headers, []);
        }
    }
    stop(instance);
}
