use prost_reflect::DynamicMessage;
use prost_reflect::prost::Message;
use serde_json::{Value, json};
use weir_pipeline::topology::Format;

use crate::document::Document;
use crate::schema::{Deserializer, Schema, Serializer};
use crate::value::UnknownFields;

const EVERYTHING: &str = include_str!("../samples/everything.proto");

fn schema(text: &str, message: Option<&str>) -> Schema {
    Schema::parse(Format::Protobuf, &[Document::new("", text)], message).unwrap()
}

fn encode(schema: &Schema, json: &str) -> Result<Vec<u8>, String> {
    let serializer = Serializer::new(schema, false)?;
    let mut bytes = Vec::new();
    serializer
        .encode(json.as_bytes(), UnknownFields::Refused, &mut bytes)
        .map_err(|m| m.to_string())?;
    Ok(bytes)
}

fn decode(writer: &Schema, reader: Option<&Schema>, bytes: &[u8]) -> Result<String, String> {
    let mut json = Vec::new();
    Deserializer::of(writer, reader).decode(bytes, &mut json).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(json).unwrap())
}

fn through(schema: &Schema, json: &Value) -> Value {
    let bytes = encode(schema, &json.to_string()).unwrap();
    serde_json::from_str(&decode(schema, None, &bytes).unwrap()).unwrap()
}

#[test]
fn an_empty_message_shows_defaults_and_nulls() {
    let shown = json!({
        "flag": false, "small": 0, "large": 0, "twice": 0.0, "text": null, "blob": "",
        "suit": "CLUBS", "numbers": [], "inners": {}, "word": null, "single": null, "at": null,
        "took": null, "maybe": null, "extra": null, "any": null, "more": [],
    });
    let schema = schema(EVERYTHING, None);
    assert_eq!(decode(&schema, None, &[0]), Ok(shown.to_string()));
    assert_eq!(encode(&schema, &shown.to_string()), Ok(vec![0]));
}

#[test]
fn each_type_has_the_documented_json_and_the_librarys_bytes() {
    let schema = schema(EVERYTHING, None);
    let Schema::Protobuf(parsed, _) = &schema else { panic!() };
    for (field, value) in [
        ("flag", json!(true)),
        ("small", json!(-1)),
        ("large", json!(u64::MAX)),
        ("twice", json!("-Infinity")),
        ("text", json!("")),
        ("blob", json!("+/8=")),
        ("suit", json!("HEARTS")),
        ("suit", json!(7)),
        ("numbers", json!([0, 4_000_000_000_u32])),
        ("inners", json!({ "-2": { "change": -300 } })),
        ("word", json!("x".repeat(20_000))),
        ("single", json!(0.1)),
        ("at", json!("1969-12-31T23:59:59.250Z")),
        ("took", json!("-1.500s")),
        ("maybe", json!(0)),
        ("extra", json!({ "a": [1.5, null, "b", true, {}] })),
        ("any", json!({ "type_url": "example/Unknown", "value": "AQ==" })),
    ] {
        let given = json!({ field: value });
        assert_eq!(through(&schema, &given)[field], value);
        let ours = encode(&schema, &given.to_string()).unwrap();
        let theirs = DynamicMessage::decode(parsed.message(None).unwrap(), &ours[1..]).unwrap();
        assert_eq!(theirs.encode_to_vec(), ours[1..], "{given}");
    }
    let spelt = json!({ "large": "5", "at": "2024-01-31T13:00:00+01:00" });
    let shown = through(&schema, &spelt);
    assert_eq!((&shown["large"], &shown["at"]), (&json!(5), &json!("2024-01-31T12:00:00Z")));
}

#[test]
fn equal_values_have_equal_bytes_and_equal_json() {
    let schema = schema(EVERYTHING, None);
    let one = r#"{"large":2,"flag":true,"small":0}"#;
    let other = r#"{"flag":true,"large":2}"#;
    assert_eq!(encode(&schema, one), encode(&schema, other));
    let inners: serde_json::Map<_, _> = (0..50).rev().map(|n| (n.to_string(), json!({}))).collect();
    let shown = through(&schema, &json!({ "inners": inners }));
    assert!(
        shown["inners"].as_object().unwrap().keys().cloned().eq((0..50).map(|n| n.to_string()))
    );
}

#[test]
fn a_value_that_does_not_fit_is_refused_with_its_path() {
    let schema = schema(EVERYTHING, None);
    for (json, message) in [
        (r#"{"more":[{},{"large":-1}]}"#, "`more.1.large`: expected an integer that fits `uint64`"),
        (r#"{"inners":{"1":{"chnage":1}}}"#, "`inners.1.chnage`: the schema has no such field"),
        (r#"{"inners":{"a":{}}}"#, "`inners.a`: expected an integer that fits `int32`"),
        (r#"{"word":"a","single":1}"#, "`single`: `word` is set already"),
        (r#"{"suit":"CUPS"}"#, "`suit`: expected a value of `sample.Everything.Suit`"),
        (r#"{"at":5}"#, "`at`: expected a time such as"),
        (r#"{"numbers":[null]}"#, "`numbers.0`: expected an integer"),
    ] {
        let refusal = encode(&schema, json).unwrap_err();
        assert!(refusal.starts_with(&format!("field {message}")), "{refusal}");
    }
}

#[test]
fn indexes_name_the_message() {
    let text = "syntax = 'proto3'; package p; message A { int32 a = 1; }
        message B { map<string, string> m = 1; message C {} message D { int32 d = 1; } }";
    let all = schema(text, None);
    for (name, json, bytes) in [
        ("A", r#"{"a":1}"#, &[0, 8, 1][..]),
        ("p.B", r#"{"m":{}}"#, &[2, 2]),
        ("B.D", r#"{"d":1}"#, &[4, 2, 2, 8, 1]),
    ] {
        assert_eq!(encode(&schema(text, Some(name)), json).as_deref(), Ok(bytes));
        assert_eq!(decode(&all, None, bytes).as_deref(), Ok(json));
    }
    assert_eq!(decode(&all, None, &[2, 0, 8, 1]).as_deref(), Ok(r#"{"a":1}"#));
    for bytes in [&[2, 4][..], &[4, 0, 0], &[0xfe, 0xff, 0xff, 0xff, 0x0f, 0, 0, 0]] {
        assert!(decode(&all, None, bytes).unwrap_err().contains("name no message"));
    }
    let missing = Schema::parse(Format::Protobuf, &[Document::new("", text)], Some("E")).err();
    assert_eq!(missing.as_deref(), Some("the schema has no message `E`, only `A`, `B`"));
}

#[test]
fn a_readers_schema_goes_by_field_numbers_and_the_messages_name() {
    let parse = |body: &str, message| schema(&format!("syntax = 'proto3'; {body}"), message);
    let reader = parse("message Order { int64 renamed = 1; string added = 3; }", None);
    let read = Ok(r#"{"renamed":5,"added":""}"#.to_owned());
    let older = parse("message Order { int32 id = 1; bool gone = 2; }", None);
    assert_eq!(decode(&older, Some(&reader), &[0, 8, 5, 16, 1]), read);
    let alone = parse("message Refund { int32 id = 1; }", None);
    assert!(decode(&alone, Some(&reader), &[0, 8, 5]).unwrap_err().contains("it is a `Refund`"));
    let several = parse("package p; message Refund { int32 id = 1; } message Order {}", None);
    assert_eq!(decode(&several, Some(&reader), &[2, 2, 8, 5]), read);
    let other = decode(&several, Some(&reader), &[0, 8, 5]).unwrap_err();
    assert!(other.contains("`p.Refund`, which is not the reader's"), "{other}");
}

#[test]
fn proto2_has_defaults_groups_and_required_fields() {
    let text = "message M { required int32 id = 1; optional string unit = 2 [default = 'kg'];
        optional group Part = 3 { optional int32 n = 1; } repeated int32 list = 4; }";
    let schema = schema(text, None);
    let bytes = encode(&schema, r#"{"id":0,"part":{"n":1},"list":[1,2]}"#).unwrap();
    assert_eq!(bytes, [0, 8, 0, 0x1b, 8, 1, 0x1c, 0x20, 1, 0x20, 2]);
    let shown = r#"{"id":0,"unit":"kg","part":{"n":1},"list":[1,2]}"#;
    assert_eq!(decode(&schema, None, &bytes).as_deref(), Ok(shown));
    let missing = Err("field `id`: it is required, but missing".to_owned());
    assert_eq!(decode(&schema, None, &[0]), missing);
    assert_eq!(encode(&schema, "{}").map(|_| String::new()), missing);
}

#[test]
fn the_imports_that_a_registry_takes_for_granted_are_there() {
    let google = "calendar_period color date datetime dayofweek decimal expr fraction interval \
        latlng money month phone_number postal_address quaternion timeofday";
    let names = google.split_whitespace().map(|name| format!("google/type/{name}"));
    let names =
        names.chain(["meta", "type/decimal", "type/variant"].map(|n| format!("confluent/{n}")));
    let imports: String = names.map(|name| format!("import '{name}.proto';")).collect();
    let text = format!(
        "syntax = 'proto3'; {imports} option (confluent.file_meta) = {{ doc: 'a' }};
         message M {{ google.type.Money price = 1 [(confluent.field_meta) = {{ doc: 'b' }}]; }}"
    );
    let shown = decode(&schema(&text, None), None, &[0, 10, 2, 16, 3]);
    assert_eq!(shown.as_deref(), Ok(r#"{"price":{"currency_code":"","units":3,"nanos":0}}"#));
}

#[test]
fn damaged_bytes_are_refused_within_bounds() {
    let schema = schema(EVERYTHING, None);
    let nested = (0..2000).fold(Vec::new(), |inner, _| {
        let mut outer = vec![0x8a, 0x01];
        crate::binary::write_unsigned(inner.len() as u64, &mut outer);
        [outer, inner].concat()
    });
    let cases: &[(&[u8], &str)] = &[
        (&[0x2a, 0xff, 0xff, 0xff, 0xff, 0x0f], "underflow"),
        (&[0x2a, 1, 0xff], "UTF-8"),
        (&nested, "recursion limit"),
        (&[0xfb, 0x01].repeat(100_000), "recursion limit"),
        (&[0x62, 7, 8, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f], "out of its type's range"),
    ];
    for &(bytes, cause) in cases {
        let refusal = decode(&schema, None, &[&[0], bytes].concat()).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_shape_changes_with_what_json_shows() {
    let shape = |body: &str| {
        let text = format!("syntax = 'proto3'; message Key {{ Id id = 1; }} message Id {{ {body}");
        schema(&text, Some("Key")).shape()
    };
    for same in ["int64 n = 1; }", "int32 n = 1; } message Other { bool b = 1; }"] {
        assert_eq!(shape(same), shape("int32 n = 1; }"), "{same}");
    }
    for other in ["int32 m = 1; }", "optional int32 n = 1; }", "int32 n = 1; bool b = 2; }"] {
        assert_ne!(shape(other), shape("int32 n = 1; }"), "{other}");
    }
}
