//! What Confluent's serializers write, weir reads, and what weir writes, they read.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Registry, app_with_registry, confluent};
use crate::app::stop;

const RECORDS: usize = 12;
const BIG: i64 = 9_007_199_254_740_993;

/// Keys are written with the latest version of the input's subject, and values with a file.
const PIPELINE: &str = "
nodes:
  avro:
    stream: IN-avro
    key_format: { format: avro, subject: IN-avro-key }
    value_format: avro
    to:
      - { topic: OTHER-avro, key_format: json, value_format: json }
      - topic: OUT-avro
        value_format:
          { format: avro, schema: schemas/order.avsc, references: [schemas/parts/line.avsc] }
  protobuf:
    stream: IN-protobuf
    key_format: { format: protobuf, subject: IN-protobuf-key, message: Order.Key }
    value_format: protobuf
    to:
      - { topic: OTHER-protobuf, key_format: json, value_format: json }
      - topic: OUT-protobuf
        value_format: { format: protobuf, schema: schemas/order.proto, message: shop.Order }
  json-schema:
    stream: IN-json-schema
    key_format: { format: json-schema, subject: IN-json-schema-key }
    value_format: { format: json-schema, schema: schemas/order.json }
    to:
      - { topic: OTHER-json-schema, key_format: json, value_format: json }
      - { topic: OUT-json-schema, partitioner: crc32 }";

struct Case {
    format: &'static str,
    /// How client.py is to write keys and values, and its producer's settings.
    job: Value,
    /// As Python has it, and as weir shows it.
    native: Value,
    shown: Value,
    /// What the output's schema refers to.
    reference: &'static str,
}

fn cases() -> [Case; 3] {
    let like_java = json!({ "partitioner": "murmur2_random" });
    let token = "0f8fad5b-d9cb-469f-a165-70867728950e";
    let plain = json!({ "id": BIG, "lines": [{ "sku": "é" }] });
    [
        Case {
            format: "avro",
            job: json!({
                "key": { "format": "avro", "schema": "key.avsc" },
                "value": {
                    "format": "avro", "schema": "order.avsc",
                    "references": { "shop.Line": "parts/line.avsc" },
                },
                "config": like_java,
            }),
            native: json!({
                "id": BIG, "note": "é", "state": "PAID",
                "placed_at": { "$time": "2024-01-31T12:00:00.000001+00:00" },
                "due": { "$date": "2024-01-31" }, "token": { "$uuid": token },
                "signature": { "$bytes": "fbff" }, "weights": { "a": 0.1, "b": { "$float": "nan" } },
                "lines": [{ "sku": "a", "price": { "$decimal": "-1234567890123456789012.50" } }],
                "payment": { "change": 0.5 },
            }),
            shown: json!({
                "id": BIG, "note": "é", "state": "PAID", "placed_at": 1_706_702_400_000_001_i64,
                "due": 19_753, "token": token, "signature": "+/8=",
                "weights": { "a": 0.1, "b": "NaN" },
                "lines": [{ "sku": "a", "price": "-1234567890123456789012.50" }],
                "payment": { "shop.Cash": { "change": 0.5 } },
            }),
            reference: "shop.Line",
        },
        Case {
            format: "protobuf",
            job: json!({
                "key": { "format": "protobuf", "schema": "order.proto", "message": "Order.Key" },
                "value": { "format": "protobuf", "schema": "order.proto", "message": "Order" },
                "config": like_java,
            }),
            native: json!({
                "id": BIG.to_string(), "state": "PAID", "placed_at": "2024-01-31T12:00:00.000001Z",
                "gift": false, "signature": "+/8=", "weights": { "a": 0.1, "b": "NaN" },
                "lines": [{ "sku": "a", "count": -2 }, {}], "card": 0,
            }),
            shown: json!({
                "id": BIG, "note": null, "state": "PAID", "placed_at": "2024-01-31T12:00:00.000001Z",
                "gift": false, "signature": "+/8=", "weights": { "a": 0.1, "b": "NaN" },
                "lines": [{ "sku": "a", "count": -2 }, { "sku": "", "count": 0 }],
                "card": 0, "voucher": null,
            }),
            reference: "parts/line.proto",
        },
        // Its producer keeps librdkafka's own partitioner.
        Case {
            format: "json-schema",
            job: json!({
                "key": { "format": "json-schema", "schema": "key.json" },
                "value": {
                    "format": "json-schema", "schema": "order.json",
                    "references": { "parts/line.json": "parts/line.json" },
                },
            }),
            native: plain.clone(),
            shown: plain,
            reference: "parts/line.json",
        },
    ]
}

/// `[key, value]` by id. The last is a tombstone.
fn records(value: &Value) -> Vec<Value> {
    let record = |id| json!([{ "shop": "a", "id": id }, (id < RECORDS).then_some(value)]);
    (1..=RECORDS).map(record).collect()
}

fn by_id(mut records: Vec<Value>) -> Vec<Value> {
    records.sort_by_key(|record| record[0]["id"].as_u64());
    records
}

#[test]
fn keys_and_values_pass_both_ways_in_every_format() {
    let _turn = super::take_turn();
    let (app, cases) = (app_with_registry(PIPELINE), cases());
    let topic = |base: &str, case: &Case| format!("{base}-{}", case.format);
    let jobs = |base: &str, action: &str, argument: &dyn Fn(&Case) -> Value| {
        cases.each_ref().map(|case| {
            let mut job = case.job.clone();
            (job["topic"], job[action]) = (topic(base, case).into(), argument(case));
            job
        })
    };
    for case in &cases {
        for (base, partitions) in [(&app.input, 5), (&app.output, 5), (&app.other, 1)] {
            app.broker.create_topic(&topic(base, case), partitions);
        }
    }
    confluent(&jobs(&app.input, "produce", &|case| records(&case.native).into()));
    let instance = app.start();

    for case in &cases {
        let read = |base| app.broker.wait_for_records(&topic(base, case), RECORDS);
        let shown = read(&app.other).into_iter().map(|record| {
            json!([serde_json::from_str::<Value>(record.key_text()).unwrap(), record.json()])
        });
        assert_eq!(by_id(shown.collect()), records(&case.shown), "{}", case.format);

        let places =
            |base| BTreeSet::from_iter(read(base).into_iter().map(|r| (r.key, r.partition)));
        assert_eq!(places(&app.output), places(&app.input), "{}", case.format);

        let registered = Registry::shared().latest(&format!("{}-value", topic(&app.output, case)));
        assert_eq!(registered["references"][0]["subject"], case.reference, "{registered}");
        let id = (registered["id"].as_u64().unwrap() as u32).to_be_bytes();
        assert!(read(&app.output).iter().flat_map(|r| &r.value).all(|value| value[1..5] == id));
    }
    stop(instance);
    let consumed = confluent(&jobs(&app.output, "consume", &|_| RECORDS.into()));
    for (case, consumed) in cases.iter().zip(consumed) {
        assert_eq!(by_id(consumed), records(&case.native), "{}", case.format);
    }
}
