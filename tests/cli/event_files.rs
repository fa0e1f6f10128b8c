//! However an event file was saved, it gives the clean file's result or a message with its line.

use serde_json::json;

use crate::project::{COPY, Project};

const CLEAN: &str = r#"{"topic":"in","key":"zoë","value":{"n":1.50,"s":"a b"},"timestamp":1000}
{"topic":"in","key":null,"value":null,"timestamp":2000}
"#;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_way_of_saving_gives_the_same_result() {
    let pretty = r#"{
	"timestamp": "1970-01-01T01:00:01+01:00",
	"value": { "n": 1.50,
	  "s": "a b" },
	"key": "zo\u00eb"
}"#;
    let second = CLEAN.lines().nth(1).unwrap();
    let project = Project::new(COPY);
    for (name, saved) in [
        ("clean", CLEAN.into()),
        ("byte order mark", format!("\u{feff}{CLEAN}").into_bytes()),
        ("CRLF", CLEAN.replace('\n', "\r\n").into()),
        ("blank lines", format!("\n{}", CLEAN.replace('\n', "\n \n\n")).into()),
        ("no final newline", CLEAN.trim_end().into()),
        ("UTF-16LE", utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes)),
        ("UTF-16BE", utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes)),
        ("array", format!("[{}]", CLEAN.trim_end().replace('\n', ",")).into()),
        ("pretty", format!("{pretty}\n{second}").into()),
        ("pretty array", format!("[\n{pretty},\n{second}\n]\n").into()),
    ] {
        let result = project.run(saved, &[]);
        assert_eq!(
            result.stdout,
            CLEAN.replace(r#""in""#, r#""out""#),
            "{name}: {}",
            result.stderr
        );
        result.exited(0);
    }
}

#[test]
fn a_mistake_names_its_line_after_all_before_it_is_printed() {
    let deep = format!(r#"{{"value":{}{}}}"#, "[".repeat(300), "]".repeat(300));
    let long = format!(r#"{{"value":"{}"}}"#, "x".repeat(17 << 20));
    let project = Project::new(COPY);
    for (line, message) in [
        (&br#"{"topic":"inn","value":1}"#[..], "reads no topic `inn`; did you mean `in`?"),
        (br#"{"value":1,"timestmap":1}"#, "unknown field `timestmap`; did you mean `timestamp`?"),
        (br#"{"amount":120}"#, "bare values as TOPIC=FILE"),
        (b"120", "bare values as TOPIC=FILE"),
        (br#"{"key":"a"}"#, "has no `value`"),
        (br#"{"value":1,"value":2}"#, "repeats the field `value`"),
        (br#"{"value":1,"timestamp":"01/02/2024"}"#, "year-first date"),
        (br#"{"value":1,"headers":["odd"]}"#, "expected `headers`"),
        (br#"{"key_base64":"a b","value":1}"#, "not a base64url string"),
        (br#"{"value":{"a":1,}}"#, "invalid JSON: trailing comma"),
        (br#"{"value":{"a":1}"#, "invalid JSON: expected `,` or `}`"),
        (b"{\"value\":\"zo\xeb\"}", "not UTF-8 (byte 0xeb)"),
        (deep.as_bytes(), "deeper than the limit of 200"),
        (long.as_bytes(), "longer than the limit of 16 MiB"),
    ] {
        let events = [CLEAN.as_bytes(), b"\n", line, b"\n", CLEAN.as_bytes()].concat();
        let result = project.run(events, &[]).exited(2).logged(&["events.jsonl:4: ", message]);
        assert_eq!(result.column("timestamp"), json!([1000, 2000]), "{message}");
    }
}

#[test]
fn values_pass_through_as_written() {
    let value = r#"{"z":123456789012345678901234567890,"a":[1.10,1e400,-0,"\u00e9 \" "]}"#;
    let result = Project::new(COPY).run(format!(r#"{{"value":{value}}}"#), &[]).exited(0);
    assert_eq!(
        result.lines(),
        [format!(r#"{{"topic":"out","key":null,"value":{value},"timestamp":0}}"#)]
    );
}

#[test]
fn an_event_without_a_timestamp_takes_the_previous_one() {
    let events = r#"{"value":1}
        {"value":2,"timestamp":50}
        {"value":3,"timestamp":"1970-01-01 00:00:00.020"}
        {"value":4}"#;
    let result = Project::new(COPY).run(events, &[]).exited(0).logged(&["read as UTC"]);
    assert_eq!(result.column("timestamp"), json!([0, 50, 20, 20]));
}

#[test]
fn keys_and_values_follow_their_formats() {
    let project = Project::new(
        "nodes: { copy: { stream: in, key_format: long, value_format: bytes, to: out } }",
    );
    // The second event gives the long 258 as the bytes 00 00 00 00 00 00 01 02.
    let events = r#"{"key":9007199254740993,"value":"_-8"}
        {"key_base64":"AAAAAAAAAQI","value_text":"hi"}"#;
    let result = project.run(events, &[]).exited(0);
    assert_eq!(result.column("key"), json!([9007199254740993_u64, 258]));
    assert_eq!(result.column("value"), json!(["_-8", "aGk"]));
}

#[test]
fn headers_may_repeat_or_be_null_or_binary() {
    let headers = r#""headers":{"a":"é","b":["1",null],"c":{"base64":"_w"}}"#;
    let result = Project::new(COPY).run(format!(r#"{{"value":1,{headers}}}"#), &[]).exited(0);
    assert_eq!(
        result.lines(),
        [format!(r#"{{"topic":"out","key":null,"value":1,"timestamp":0,{headers}}}"#)]
    );
}

#[test]
fn reads_what_kcat_dumps() {
    let start = r#"{"topic":"in","partition":3,"offset":7,"tstype":"create","ts":1000,"broker":1,"#;
    let dump = [
        &br#""headers":["h","1","h",null],"key":"k","payload":"{\"a\":\n 1}"}"#[..],
        br#""key":null,"payload":null}"#,
        b"\"key\":\"k\xff\\u0000\",\"payload\":\"2\"}",
    ]
    .map(|rest| [start.as_bytes(), rest, b"\n"].concat());
    let project = Project::new("nodes: { copy: { stream: in, key_format: bytes, to: out } }");
    assert_eq!(
        project.run(dump.concat(), &[]).exited(0).lines(),
        [
            r#"{"topic":"out","key":"aw","value":{"a":1},"timestamp":1000,"headers":{"h":["1",null]}}"#,
            r#"{"topic":"out","key":null,"value":null,"timestamp":1000}"#,
            r#"{"topic":"out","key":"a_8A","value":2,"timestamp":1000}"#,
        ]
    );
}

#[test]
fn bare_values_are_json_or_lines_of_text() {
    let project = Project::new(
        "nodes:
           docs: { stream: docs, to: docs-out }
           text: { stream: text, value_format: string, to: { topic: text-out, value_format: string } }",
    );
    project.write("docs.json", "{\"a\": 1}\n[2]\nnull\n");
    project.write("book.txt", "say \"hi\"\r\n\r\n42");
    project.write("day=1.jsonl", r#"{"topic":"docs","value":"last"}"#);
    let inputs =
        ["--input", "docs=docs.json", "--input", "text=book.txt", "--input", "day=1.jsonl"];
    let result = project.weir(&[&["run", "pipeline.yaml"][..], &inputs].concat()).exited(0);
    assert_eq!(result.column("value"), json!([{"a": 1}, [2], null, "say \"hi\"", "42", "last"]));
}

#[test]
fn a_wrong_input_is_refused_before_anything_runs() {
    let project = Project::new(COPY);
    for (input, message) in [
        ("absent.jsonl", "cannot read absent.jsonl"),
        (".", ". is a directory"),
        ("inn=events.jsonl", "did you mean `in`?"),
    ] {
        let result = project.run(CLEAN, &["--input", input]).exited(2).logged(&[message]);
        assert_eq!(result.stdout, "");
    }
}

#[test]
fn a_bare_array_on_one_line_is_one_value_with_a_warning() {
    let project = Project::new(COPY);
    let run = |values: &str| {
        project.write("values.json", values);
        project.weir(&["run", "pipeline.yaml", "--input", "in=values.json"]).exited(0)
    };
    assert_eq!(run("[1,2]").logged(&["this array is one value"]).column("value"), json!([[1, 2]]));
    assert_eq!(run("[\n1,\n2\n]").column("value"), json!([1, 2]));
}
