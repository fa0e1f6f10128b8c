use apache_avro::types::Value;

use super::Schema;
use super::decode::Plan;
use crate::value::{Json, UnknownFields};

fn schema(text: &str) -> Schema {
    Schema::parse(&[text]).unwrap()
}

fn record(fields: &str) -> String {
    format!(r#"{{"type":"record","name":"R","fields":[{fields}]}}"#)
}

fn encode(of: &str, json: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    Json::parse(json.as_bytes())
        .and_then(|json| schema(of).encode(&json, UnknownFields::Refused, &mut bytes))
        .map_err(|error| error.to_string())?;
    Ok(bytes)
}

fn decode(writer: &str, reader: &str, bytes: &[u8]) -> Result<String, String> {
    let plan = Plan::new(&schema(writer), Some(&schema(reader)));
    let mut json = Vec::new();
    plan.decode(bytes, &mut json).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(json).unwrap())
}

fn evolve(writer: &str, json: &str, reader: &str) -> Result<String, String> {
    decode(writer, reader, &encode(writer, json).unwrap())
}

fn logical(base: &str, name: &str) -> String {
    format!(r#"{{"type":"{base}","logicalType":"{name}","precision":22,"scale":2}}"#)
}

const SUIT: &str = r#"{"type":"enum","name":"a.Suit","symbols":["CLUBS","HEARTS"]}"#;
const SHAPES: &str = r#"["null",
    {"type":"record","name":"Circle","fields":[{"name":"radius","type":"int"}]},
    {"type":"record","name":"Square","fields":[{"name":"side","type":"int"}]}]"#;
const CHAIN: &str =
    r#"{"type":"record","name":"Link","fields":[{"name":"next","type":["null","Link"]}]}"#;

#[test]
fn each_type_has_the_documented_json_and_the_specified_bytes() {
    let fixed = |rest| format!(r#"{{"type":"fixed","name":"F",{rest}}}"#);
    let cases: &[(&str, &str, &[u8])] = &[
        (r#""boolean""#, "true", &[1]),
        (r#""int""#, "-2147483648", &[0xff, 0xff, 0xff, 0xff, 0x0f]),
        (r#""long""#, "9007199254740993", &[0x82, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x20]),
        (r#""float""#, "0.1", &0.1_f32.to_le_bytes()),
        (r#""double""#, r#""NaN""#, &f64::NAN.to_le_bytes()),
        (r#""double""#, r#""-Infinity""#, &f64::NEG_INFINITY.to_le_bytes()),
        (r#""string""#, r#""é\n""#, &[6, 0xc3, 0xa9, b'\n']),
        (r#"{"type":"array","items":"bytes"}"#, r#"["+/8="]"#, &[2, 4, 0xfb, 0xff, 0]),
        (r#""bytes""#, r#""+/8=""#, &[0xfb, 0xff]),
        (r#"{"type":"map","values":"int"}"#, r#"{"a":1}"#, &[2, 2, b'a', 2, 0]),
        (SUIT, r#""HEARTS""#, &[2]),
        (&logical("bytes", "decimal"), r#""-0.05""#, &[0xfb]),
        (&logical("bytes", "decimal"), r#""1.28""#, &[0, 0x80]),
        (&logical("bytes", "decimal"), r#""5.17""#, &[2, 5]),
        (&format!("[{}]", logical("bytes", "decimal")), r#""0.05""#, &[0, 2, 5]),
        (&fixed(r#""size":2,"logicalType":"decimal","precision":4"#), r#""-1""#, &[0xff; 2]),
        (
            &fixed(r#""size":16,"logicalType":"uuid""#),
            r#""abababab-abab-abab-abab-abababababab""#,
            &[0xab; 16],
        ),
        (&logical("int", "date"), "1", &[2]),
        (&logical("long", "timestamp-micros"), "-1", &[1]),
        (&logical("string", "decimal"), r#""a""#, &[2, b'a']),
        (r#"["null","string"]"#, "null", &[0]),
        (r#"["null","string"]"#, r#""a""#, &[2, 2, b'a']),
        (r#"["double","long"]"#, "1", &[2, 2]),
        (r#"["long","double"]"#, "2.0", &[2, 0, 0, 0, 0, 0, 0, 0, 0x40]),
        (SHAPES, r#"{"Square":{"side":1}}"#, &[4, 2]),
        (SHAPES, "null", &[0]),
        (&format!(r#"["string",{SUIT},"int"]"#), r#"{"a.Suit":"CLUBS"}"#, &[2, 0]),
    ];
    for &(of, json, bytes) in cases {
        assert_eq!(encode(of, json).as_deref(), Ok(bytes), "{json} as {of}");
        assert_eq!(decode(of, of, bytes).as_deref(), Ok(json), "{of}");
    }
}

#[test]
fn writing_accepts_the_other_usual_spellings() {
    let defaults = record(
        r#"{"name":"a","type":"bytes","default":"\u00ff"},{"name":"b","type":["int","null"]},
           {"name":"c","type":["int","null"],"default":7}"#,
    );
    for (of, given, shown) in [
        (r#""long""#, r#""9007199254740993""#, "9007199254740993"),
        (r#""int""#, "1.0e3", "1000"),
        (r#""bytes""#, r#""-_8""#, r#""+/8=""#),
        (&logical("bytes", "decimal"), "12345678901234567890.1", r#""12345678901234567890.10""#),
        (&logical("bytes", "decimal"), "1.500e1", r#""15.00""#),
        (&logical("int", "date"), r#""1970-02-01""#, "31"),
        (&logical("long", "timestamp-millis"), r#""1970-01-01T01:00:01.0029+01:00""#, "1002"),
        (&logical("long", "local-timestamp-micros"), r#""1970-01-01T00:00:01""#, "1000000"),
        (r#"["null","string"]"#, r#"{"string":"a"}"#, r#""a""#),
        (r#"["null","double"]"#, "1", "1.0"),
        (r#"["int","long"]"#, "4294967296", "4294967296"),
        (SHAPES, r#"{"side":1}"#, r#"{"Square":{"side":1}}"#),
        (&defaults, "{}", r#"{"a":"/w==","b":null,"c":7}"#),
        (&defaults, r#"{"c":null,"b":1}"#, r#"{"a":"/w==","b":1,"c":null}"#),
    ] {
        assert_eq!(evolve(of, given, of).as_deref(), Ok(shown), "{given} as {of}");
    }
}

#[test]
fn a_value_that_does_not_fit_is_refused_with_its_path() {
    let line = format!(
        r#"{{"type":"record","name":"Line","fields":[{{"name":"price","type":["null",{}]}},
            {{"name":"count","type":"int"}},{{"name":"suit","type":{SUIT},"default":"CLUBS"}}]}}"#,
        logical("bytes", "decimal")
    );
    let order = record(&format!(r#"{{"name":"lines","type":{{"type":"array","items":{line}}}}}"#));
    for (line, message) in [
        (
            r#"{"count":2147483648}"#,
            "count`: expected an integer that fits `int`, but found 2147483648",
        ),
        (r#"{"count":1.5}"#, "count`: expected an integer that fits `int`, but found 1.5"),
        (r#"{"count":null}"#, "count`: expected an integer that fits `int`, but found null"),
        ("{}", "count`: it is missing, and has no default"),
        (r#"{"count":1,"cont":1}"#, "cont`: the schema has no such field"),
        (r#"{"count":1,"price":0.125}"#, "price`: 0.125 has more than 2 decimal places"),
        (r#"{"count":1,"price":"1e999999999"}"#, "price`: 1e999999999 needs more than 22 digits"),
        (r#"{"count":1,"price":[]}"#, "price`: expected `null` or `bytes`, but found an array"),
        (
            r#"{"count":1,"suit":"CUPS"}"#,
            r#"suit`: expected a symbol of `a.Suit`, but found "CUPS""#,
        ),
    ] {
        let refusal = encode(&order, &format!(r#"{{"lines":[{{"count":1}},{line}]}}"#));
        assert_eq!(refusal, Err(format!("field `lines.1.{message}")));
    }
    assert!(encode(r#""float""#, "1e39").unwrap_err().contains("fits `float`"));
}

#[test]
fn a_readers_schema_resolves_as_the_specification_says() {
    let writer = record(&format!(
        r#"{{"name":"old","type":"int"}},{{"name":"gone","type":{{"type":"map","values":{SHAPES}}}}},
           {{"name":"suit","type":{SUIT}}},{{"name":"text","type":["null","bytes"]}}"#
    ));
    let reader = record(&format!(
        r#"{{"name":"added","type":{},"default":"\u0001"}},
           {{"name":"text","type":"string"}},{{"name":"new","aliases":["old"],"type":["null","double"]}},
           {{"name":"suit","type":{{"type":"enum","name":"Suit","symbols":["CLUBS","OTHER"],"default":"OTHER"}}}}"#,
        logical("bytes", "decimal")
    ));
    let written = r#"{"old":1,"gone":{"a":{"side":1}},"suit":"HEARTS","text":"YQ=="}"#;
    let read = r#"{"new":1.0,"suit":"OTHER","text":"a","added":"0.01"}"#;
    assert_eq!(evolve(&writer, written, &reader).as_deref(), Ok(read));

    let refusal = |writer: &str, json, reader: &str| evolve(writer, json, reader).unwrap_err();
    let null = refusal(&writer, r#"{"old":1,"gone":{},"suit":"CLUBS"}"#, &reader);
    assert!(null.starts_with("field `text`: it was written as `null`"), "{null}");
    assert!(refusal(&record(""), "{}", &writer).contains("without the field `old`"));
    assert!(refusal(r#""long""#, "1", r#""int""#).contains("does not fit the reader's `int`"));
    let [millis, micros] = ["timestamp-millis", "timestamp-micros"].map(|u| logical("long", u));
    assert!(refusal(&millis, "1", &micros).contains("another unit"));
}

#[test]
fn bytes_without_a_length_may_be_read_as_any_type_that_takes_bytes() {
    for (reader, shown) in [(r#""string""#, r#""ab""#), (r#"["null","bytes"]"#, r#""YWI=""#)] {
        assert_eq!(decode(r#""bytes""#, reader, b"ab").as_deref(), Ok(shown));
    }
}

#[test]
fn a_named_type_is_read_only_as_one_of_its_name() {
    for (rest, json) in [
        (r#""type":"record","fields":[]"#, "{}"),
        (r#""type":"enum","symbols":["A"]"#, r#""A""#),
        (r#""type":"fixed","size":1"#, r#""AA==""#),
    ] {
        let named = |names: &str| format!(r#"{{{rest},"name":{names}}}"#);
        let nested = |of: &str| record(&format!(r#"{{"name":"a","type":{of}}}"#));
        let refund = named(r#""shop.Refund""#);
        let order = named(r#""shop.Order""#);
        for refusal in [
            evolve(&refund, json, &order),
            evolve(&nested(&refund), &format!(r#"{{"a":{json}}}"#), &nested(&order)),
        ] {
            assert!(refusal.unwrap_err().contains("it is a `shop.Refund`, and not"), "{rest}");
        }
        for reader in [r#""other.Refund""#, r#""Order","aliases":["Refund"]"#] {
            assert_eq!(evolve(&refund, json, &named(reader)).as_deref(), Ok(json));
        }
    }
}

#[test]
fn damaged_bytes_are_refused_within_bounds() {
    let nulls = r#"{"type":"array","items":"null"}"#;
    let huge = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01];
    let dropped = record(&format!(r#"{{"name":"a","type":{nulls}}}"#));
    let endless = record(r#"{"name":"a","type":"R"}"#);
    let cases: &[(&str, &[u8], &str)] = &[
        (r#""string""#, &huge, "ends too early"),
        (r#""string""#, &[1], "-1 is no length"),
        (r#""string""#, &[2, 0xff], "not UTF-8"),
        (r#""long""#, &[0xff; 11], "more than 64 bits"),
        (r#""int""#, &huge, "more than 32 bits"),
        (r#""int""#, &[2, 2], "1 bytes are left over"),
        (r#""boolean""#, &[2], "not a boolean"),
        (SUIT, &[4], "no symbol number 2"),
        (SHAPES, &[6], "no branch number 3"),
        (nulls, &huge, "would have more than"),
        (CHAIN, &[2; 100_000], "nested more than 100"),
        (&endless, &[], "nested more than 100"),
        (&logical("bytes", "decimal"), &[&[0x80, 0x20][..], &[1; 2048]].concat(), "2000 digits"),
    ];
    for &(of, bytes, cause) in cases {
        let refusal = decode(of, of, bytes).unwrap_err();
        assert!(refusal.contains(cause) && refusal.len() < 200, "{of}: {refusal}");
    }
    assert!(decode(&dropped, &record(""), &huge).unwrap_err().contains("would have more than"));
    assert_eq!(decode(nulls, nulls, &[3, 0, 2, 0]).as_deref(), Ok("[null,null,null]"));
    assert!(encode(CHAIN, &r#"{"next":"#.repeat(5000)).unwrap_err().contains("nested more than"));
}

#[test]
fn a_registrys_schema_may_have_defaults_that_make_no_sense() {
    let odd = record(
        r#"{"name":"a-b","type":["null","int"],"default":"0000-00-00"},
           {"name":"self","type":["null","R"],"default":{}}"#,
    );
    assert_eq!(decode(&odd, &odd, &[0, 0]).as_deref(), Ok(r#"{"a-b":null,"self":null}"#));
}

#[test]
fn the_apache_library_reads_and_writes_the_same_bytes() {
    let text = include_str!("../samples/everything.avsc");
    let theirs = apache_avro::Schema::parse_str(text).unwrap();
    let reader = apache_avro::reader::datum::GenericDatumReader::builder(&theirs).build().unwrap();
    let writer = apache_avro::writer::datum::GenericDatumWriter::builder(&theirs).build().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let large = random.i64(..) >> random.u32(..64);
        let twice = random.f64() * 1e12;
        let given = serde_json::json!({
            "flag": random.bool(), "small": random.i32(..), "large": large, "single": 0.25,
            "twice": twice, "text": random.bool().then(|| random.char(..)), "blob": "AAEC",
            "hash": "AAE=", "suit": "CLUBS", "price": format!("{}.{}", random.i64(..), random.u8(10..100)),
            "at": random.i64(..), "gaps": vec![(); random.usize(..3)], "counts": { "a": large },
            "either": { "string": "CLUBS" }, "next": null,
        });
        let ours = encode(text, &given.to_string()).unwrap();
        let Value::Record(fields) = reader.read_value(&mut &ours[..]).unwrap() else { panic!() };
        assert_eq!((&fields[2].1, &fields[4].1), (&Value::Long(large), &Value::Double(twice)));
        let again = writer.write_value_to_vec(Value::Record(fields)).unwrap();
        assert_eq!(again, ours);
        assert_eq!(decode(text, text, &again).unwrap(), given.to_string());
    }
}

#[test]
fn a_shape_changes_with_what_json_shows() {
    let shape = |a: &str, b: &str| {
        schema(&record(&format!(r#"{{"name":"a","type":{a}}},{{"name":{b}}}"#))).shape()
    };
    let a = r#""int""#;
    let b = &*format!(r#""b","type":{CHAIN}"#);
    for same in [r#""long""#, r#"["null","int"]"#, r#""int","doc":"An id""#] {
        assert_eq!(shape(same, &b.replace("Link", "Node")), shape(a, b), "{same}");
    }
    for other in [r#""double""#, r#""string""#, r#""int","default":1"#] {
        assert_ne!(shape(other, b), shape(a, b), "{other}");
    }
    assert_ne!(shape(a, &b.replace("next", "previous")), shape(a, b));
}
