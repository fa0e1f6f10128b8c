//! Each change event's own schema says where its decimals are.

use serde_json::json;
use weir_test_support::Record;

use super::{Registry, app_with_registry, framed};
use crate::app::stop;

#[test]
fn the_writers_schemas_give_decimals_in_keys_and_rows() {
    let _turn = super::take_turn();
    let app = app_with_registry(
        "on_error: { dead_letter: OTHER }
nodes: { rows: { stream: IN, key_format: avro, value_format: json-schema, unwrap: debezium, to: OUT } }",
    );
    app.create_topics(1);
    let id = json!({ "type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 0 });
    let key = json!({ "type": "record", "name": "Key", "fields": [{ "name": "id", "type": id }] });
    let key = framed(Registry::shared().register(&app.name, "AVRO", &key.to_string()), &[2, 7]);
    let events = ["2", "3"].map(|scale| {
        let price = json!({ "type": "number", "title": "org.apache.kafka.connect.data.Decimal",
            "connect.parameters": { "scale": scale } });
        let schema = json!({ "properties": { "after": { "properties": { "price": price } } } });
        let subject = format!("{}-{scale}", app.name);
        let id = Registry::shared().register(&subject, "JSON", &schema.to_string());
        Record::new(key.clone(), framed(id, br#"{"after":{"price":"BOI="},"op":"c"}"#))
    });
    app.send_to(&app.input, events.into_iter().chain([Record::new(key, "{}")]));
    let instance = app.start();
    let rows = app.broker.wait_for_records(&app.output, 2);
    for (row, value) in rows.iter().zip([r#"{"price":12.50}"#, r#"{"price":1.250}"#]) {
        assert_eq!((row.key_text(), row.value.as_deref()), ("7", Some(value.as_bytes())));
    }
    let letters = app.broker.wait_for_records(&app.other, 1);
    let cause = letters[0].header_text("weir.error.message").unwrap();
    assert!(cause.contains("`registry: false`"), "{cause}");
    stop(instance);
}
