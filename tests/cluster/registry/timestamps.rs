//! Each record's own schema says what unit its time is in.

use serde_json::json;
use weir_test_support::Record;

use super::{Registry, app_with_registry};
use crate::app::stop;

const TIME: i64 = 1_735_776_000_123;

/// A record of one positive `long`, in the registry's wire format.
fn avro(id: u32, number: i64) -> Record {
    let (mut bytes, mut rest) = ([&[0][..], &id.to_be_bytes()].concat(), 2 * number as u64);
    while rest > 0x7f {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    Record::new("k", bytes)
}

#[test]
fn the_writers_schema_gives_the_unit() {
    let _turn = super::take_turn();
    let app = app_with_registry(
        "nodes:
  events:
    stream: IN
    value_format: avro
    timestamp: { field: at }
    to: { topic: OUT, value_format: json }",
    );
    app.create_topics(1);
    let records = [("millis", 1), ("micros", 1000), ("nanos", 1_000_000)].map(|(unit, per_ms)| {
        let name = format!("{}_{unit}", app.name.replace('-', "_"));
        let of = json!({ "type": "long", "logicalType": format!("timestamp-{unit}") });
        let schema =
            json!({ "type": "record", "name": name, "fields": [{ "name": "at", "type": of }] });
        avro(Registry::shared().register(&name, "AVRO", &schema.to_string()), TIME * per_ms)
    });
    app.send_to(&app.input, records);
    let instance = app.start();
    let results = app.broker.wait_for_records(&app.output, 3);
    assert_eq!(Vec::from_iter(results.iter().map(|record| record.timestamp)), [Some(TIME); 3]);
    stop(instance);
}
