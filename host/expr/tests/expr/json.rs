//! Holds the reading and writing of JSON against `serde_json`.

use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value as Json, json};
use weir_expr::{Cell, Expression, Program, Record, Scratch, Select, Set};

use crate::support::{compile, evaluate, record, rows, seeded};

fn members<const N: usize>(sources: [(&str, &str); N]) -> [(String, Expression); N] {
    sources.map(|(name, source)| (name.into(), compile(source)))
}

/// JSON with few names, so that they repeat, and with spaces and escapes.
fn json_text() -> impl Strategy<Value = String> {
    let scalars = ["null", "true", "false", "0", "-1.50", "2E+3", r#""\ud83d\ude00\/""#];
    let leaf = prop_oneof![
        select(scalars.to_vec()).prop_map(String::from),
        "[a-z \"\\\\\n\u{1}é!#\\]]{0,20}".prop_map(|text| json!(text).to_string()),
    ];
    leaf.prop_recursive(4, 32, 5, |inner| {
        let space = || select(&["", "", " ", "\r\n\t"][..]);
        let padded = (space(), inner, space()).prop_map(|(a, value, b)| format!("{a}{value}{b}"));
        let name = select(&["a", "b", "c", "\\u0061", "ab", ""][..]);
        let member = (space(), name, space(), padded.clone())
            .prop_map(|(a, name, b, value)| format!("{a}\"{name}\"{b}:{value}"));
        prop_oneof![
            1 => vec(padded, 0..4).prop_map(|elements| format!("[{}]", elements.join(","))),
            4 => vec(member, 0..6).prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

const POINTERS: [&str; 5] = ["", "/a", "/a/b", "/b/a/a", "/c"];

static PATHS: LazyLock<Program> = LazyLock::new(|| {
    let paths = POINTERS.map(|pointer| format!("value{}", pointer.replace('/', ".?")));
    // Going through a list makes the lookups happen at run time.
    let late = paths.clone().map(|path| path.replace("value", "[value][0]"));
    Program::new(paths.iter().chain(&late).map(|source| compile(source)))
});

static CHANGE: LazyLock<Set> = LazyLock::new(|| {
    Set::new(members([("a", "value.?b"), ("new", "size(value)")]), ["c".to_owned()])
});

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn members_are_found_as_in_a_tree(text in json_text()) {
        let tree: Json = serde_json::from_str(&text).unwrap();
        let record = record(&text);
        let mut scratch = Scratch::default();
        let row = PATHS.read(&record, &mut scratch).unwrap();
        for (index, pointer) in POINTERS.iter().chain(&POINTERS).enumerate() {
            let value = row.value(index).unwrap();
            let mut out = Vec::new();
            value.write_json(&mut out);
            match tree.pointer(pointer) {
                None => prop_assert_eq!(value, weir_expr::Value::Empty),
                Some(Json::Number(number)) => {
                    prop_assert_eq!(serde_json::from_slice::<f64>(&out).ok(), number.as_f64());
                }
                Some(found) => prop_assert_eq!(&serde_json::from_slice::<Json>(&out).unwrap(), found),
            }
        }
    }

    #[test]
    fn damaged_json_is_refused_just_if_it_is_invalid(
        text in json_text(),
        place: Index,
        removed in 0..3_usize,
        inserted in vec(select(&b"{}[],:\"\\u0-.e1 \n\0\x1f\xff"[..]), 0..3),
    ) {
        let mut bytes = text.into_bytes();
        let start = place.index(bytes.len());
        bytes.splice(start..bytes.len().min(start + removed), inserted);
        let is_valid = serde_json::from_slice::<&serde_json::value::RawValue>(&bytes).is_ok();
        let record = Record { value: Cell::Json(&bytes), ..Record::default() };
        prop_assert_eq!(PATHS.read(&record, &mut Scratch::default()).is_ok(), is_valid);
    }

    #[test]
    fn set_does_what_changing_a_tree_does(text in json_text()) {
        let mut out = Vec::new();
        let result = CHANGE.write(&record(&text), &mut Scratch::default(), &mut out);
        if let Json::Object(mut tree) = serde_json::from_str(&text).unwrap() {
            tree.insert("new".into(), tree.len().into());
            tree.remove("a");
            tree.remove("c");
            tree.extend(tree.get("b").cloned().map(|b| ("a".into(), b)));
            prop_assert_eq!(serde_json::from_slice::<Json>(&out).unwrap(), Json::Object(tree));
        } else {
            prop_assert!(result.unwrap_err().message.contains("needs `value` to be a JSON object"));
        }
    }
}

#[test]
fn set_keeps_the_text_and_order_of_other_members() {
    for [value, expected] in rows(
        r#"
        {"z" : 1.50, "a": 0, "c": 1, "b": [ "\u0041" ]} => {"z" : 1.50,"a":[ "\u0041" ],"b": [ "\u0041" ],"new":4}
        {"a": 1, "b": 2, "\u0061": 3, "new": null} => {"b": 2,"a":2,"new":3}
        {"a": 1, "c": 2, "c": 3} => {"new":2}
        "#,
    ) {
        let mut out = Vec::new();
        CHANGE.write(&record(value), &mut Scratch::default(), &mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}

#[test]
fn select_writes_its_members_in_order_or_nothing() {
    let select = Select::new(members([("z\"", "value.a"), ("no", "value.?no"), ("b", "value.b")]));
    let mut scratch = Scratch::default();
    let mut out = b"before,".to_vec();
    let error = select.write(&record(r#"{"a": 1}"#), &mut scratch, &mut out).unwrap_err();
    assert_eq!(error.expression.as_deref(), Some("value.b"));
    select.write(&record(r#"{"b": null, "a": 1.0}"#), &mut scratch, &mut out).unwrap();
    Select::new([]).write(&record("{}"), &mut scratch, &mut out).unwrap();
    assert_eq!(String::from_utf8(out).unwrap(), r#"before,{"z\"":1.0,"b":null}{}"#);
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    assert_eq!(evaluate("value == value", &nested(199)).unwrap(), "true");
    for depth in [200, 100_000] {
        assert!(evaluate("value.?b", &nested(depth)).unwrap_err().contains("limit of 200"));
    }
}
