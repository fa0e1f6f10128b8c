//! Holds the fast path to `serde_json`, on sound documents and on every small corruption of them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::words::plain_length;
use super::*;

#[derive(Debug, Serialize, Deserialize)]
struct Order<'a> {
    id: u64,
    #[serde(borrow)]
    note: Option<Cow<'a, str>>,
    tag: Option<&'a str>,
    price: Option<f64>,
    weight: Option<f32>,
    small: Option<i8>,
    wide: Option<i128>,
    paid: Option<bool>,
    pair: Option<(Cents, char)>,
    raw: Option<&'a RawValue>,
    #[serde(default)]
    shapes: Vec<Shape>,
    #[serde(default)]
    by_number: BTreeMap<i32, ()>,
    #[serde(default, rename = "odd \"name\"", deserialize_with = "or_nothing")]
    lenient: Option<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Cents(i64);

#[derive(Debug, Serialize, Deserialize)]
enum Shape {
    Point,
    Circle(u8),
    Line(u8, u8),
    Box { side: u8 },
}

#[derive(Debug, Serialize, Deserialize)]
struct Loose {
    id: Id,
    #[serde(default, deserialize_with = "or_nothing")]
    small: Option<u8>,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Id {
    Text(String),
    Number(u64),
}

fn or_nothing<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<u8>, D::Error> {
    Ok(u8::deserialize(deserializer).ok())
}

/// The fast path must serve these by itself.
const COMMON: [&str; 5] = [
    r#"{"id":1,"note":"a plain note of some length, é€","tag":"","paid":true,"other":[null,{"a":-5}]}"#,
    r#" { "id" : 0 , "note" : "q\"\\\n\u00e9\ud83d\ude00" , "price" : -1.5e-3 , "paid" : false } "#,
    r#"{"id":18446744073709551615,"small":-128,"price":999999999999999999,"pair":[-10,"x"]}"#,
    r#"{"id":9223372036854775808,"weight":0.1,"wide":-1,"raw":{"k": [1.10, "\t"]},"tag":null}"#,
    r#"{"id":2,"shapes":["Point",{"Circle":1},{"Line":[1,2]},{"Box":{"side":3}}],"e":{},"l":[]}"#,
];

const UNUSUAL: [&str; 7] = [
    r#"{"id":3,"by_number":{"-1":null,"20":null},"odd \"name\"":300,"sm\u0061ll":1}"#,
    r#"{"id":"x","small":"1","price":-0,"other":1e999}"#,
    r#"[4,null,null,null,null,null,null,null,null,null]"#,
    r#""seven \u0000 bytes""#,
    "-9223372036854775808",
    "10",
    "null",
];

const NOISE: &str = "\"\\{}[],:01-+.eEn \t\n\0\u{1f}\u{7f}é";

fn agree<'a, T: Deserialize<'a> + Serialize + Debug>(text: &'a str) {
    let (fast, reference) = (from_str::<T>(text), serde_json::from_str::<T>(text));
    assert_eq!(format!("{fast:?}"), format!("{reference:?}"), "{text}");
    if let Ok(value) = reference {
        let mut written = Vec::new();
        value.serialize(write::Writer(&mut written)).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), serde_json::to_string(&value).unwrap());
    }
}

fn agree_as_every_type(text: &str) {
    agree::<Order>(text);
    agree::<Loose>(text);
    agree::<Value>(text);
    agree::<&RawValue>(text);
    agree::<Option<i64>>(text);
    let skips = from_str::<IgnoredAny>(text).is_ok();
    assert_eq!(skips, serde_json::from_str::<IgnoredAny>(text).is_ok(), "{text}");
}

#[test]
fn common_documents_take_the_fast_path() {
    for text in COMMON {
        assert!(read::attempt::<Order>(text).is_some(), "{text}");
        assert!(read::attempt::<Value>(text).is_some(), "{text}");
    }
}

#[test]
fn every_edit_of_one_character_reads_as_in_serde_json() {
    for text in COMMON.into_iter().chain(UNUSUAL) {
        agree_as_every_type(text);
        for (at, character) in text.char_indices().chain([(text.len(), '\0')]) {
            let (before, rest) = text.split_at(at);
            let after = rest.strip_prefix(character).unwrap_or(rest);
            agree_as_every_type(before);
            agree_as_every_type(&format!("{before}{after}"));
            for noise in NOISE.chars() {
                agree_as_every_type(&format!("{before}{noise}{rest}"));
                agree_as_every_type(&format!("{before}{noise}{after}"));
            }
        }
    }
}

#[test]
fn integers_of_every_length_read_as_in_serde_json_wherever_they_end() {
    for digits in ["123456789012345678901", "999999999999999999999", "100000000000000000000"] {
        for (length, padding) in (1..=digits.len()).flat_map(|it| (0..9).map(move |n| (it, n))) {
            let (number, spaces) = (&digits[..length], " ".repeat(padding));
            for text in [format!("{number}{spaces}"), format!("{spaces}-{number}")] {
                agree::<i64>(&text);
                assert!(length > 18 || read::attempt::<i64>(&text).is_some(), "{text}");
            }
            for next in ['/', ':', 'é', '\u{b9}'] {
                agree::<i64>(&format!("{number}{next}{spaces}"));
            }
        }
    }
}

#[test]
fn deep_nesting_is_left_to_serde_json() {
    for depth in [63, 64, 65, 127, 128, 100_000] {
        agree_as_every_type(&("[".repeat(depth) + &"]".repeat(depth)));
    }
}

#[test]
fn a_special_byte_is_found_in_every_position() {
    for (length, byte) in (1..20).flat_map(|length| (0..=255).map(move |byte| (length, byte))) {
        for at in 0..length {
            let mut bytes = vec![0xa2; length];
            bytes[at] = byte;
            let special = byte < 0x20 || byte == b'"' || byte == b'\\';
            assert_eq!(plain_length(&bytes), if special { at } else { length });
        }
    }
}

#[test]
fn what_json_cannot_hold_is_an_error() {
    let mut out = b"kept".to_vec();
    append(&(1, BTreeMap::from([(false, 0.5), (true, -0.0)])), &mut out).unwrap();
    for float in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let error = append(&(1, BTreeMap::from([(true, Some(float))])), &mut out).unwrap_err();
        assert_eq!(error.to_string(), "a float is NaN or infinite");
        assert!(append(&(float as f32), &mut out).is_err());
    }
    assert_eq!(out, br#"kept[1,{"false":0.5,"true":-0.0}]"#);
    let error = append(&BTreeMap::from([((1, 2), 3)]), &mut out).unwrap_err();
    assert_eq!(error.to_string(), "key must be a string");
}
