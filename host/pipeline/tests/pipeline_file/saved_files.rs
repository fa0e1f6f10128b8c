//! YAML as editors save it, and its limits.

use crate::support::{file, parse, refused, refused_file};

const CLEAN: &str = "\
application: app # café
nodes:
  a:
    stream: a
    key_format: long
  b:
    from: a
    key_by: { field: größe }
";

#[track_caller]
fn assert_same_as_clean(bytes: impl AsRef<[u8]>) {
    let clean = parse(CLEAN).unwrap();
    let other = parse(bytes).unwrap();
    assert_eq!(other.pipeline().topology, clean.pipeline().topology);
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    let windows = CLEAN.replace('\n', "\r\n");
    assert_same_as_clean(&windows);
    assert_same_as_clean(CLEAN.trim_end());
    assert_same_as_clean(format!("\u{feff}{CLEAN}"));
    assert_same_as_clean(format!("%YAML 1.2\n---\n\n{CLEAN}\n...\n---\n"));
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let marked = Vec::from_iter(format!("\u{feff}{windows}").encode_utf16().flat_map(order));
        assert_same_as_clean(&marked);
        let unmarked = parse(&marked[2..]).err().unwrap().to_string();
        assert!(unmarked.contains("save it as plain text in UTF-8"), "{unmarked}");
    }
}

#[test]
fn json_anchors_and_merge_keys_change_nothing() {
    assert_same_as_clean(
        r#"{"application":"app","nodes":{"a":{"stream":"a","key_format":"long"},"b":{"from":"a","key_by":{"field":"größe"}}}}"#,
    );
    assert_same_as_clean(
        "
x-first: &first { stream: overridden, key_format: long }
x-second: &second { key_format: int }
application: app
nodes:
  a: { stream: &name a, <<: [*first, *second] }
  b: { from: *name, key_by: { field: !!str größe } }",
    );
}

#[test]
fn places_count_characters_whatever_the_line_ends() {
    refused_file(
        "application: a\r\nnodes:\r\n  a: { stream: a, timestamp: { field: é }, »too: b }",
        "unknown key",
        "`to`?",
    );
}

#[test]
fn bytes_that_are_not_text_are_named_with_their_line() {
    let mistakes = parse(b"application: a\n# caf\xe9\n").err().unwrap();
    let mistake = &mistakes.items()[0];
    assert_eq!((mistake.line, mistake.column), (2, 6));
    assert!(mistake.message.contains("not valid UTF-8"), "{mistakes}");
    refused_file("application: a\n»\0nodes: {}", "control character", "UTF-8");
}

#[test]
fn a_no_break_space_is_named() {
    for (from, to) in [("stream: a", "stream:\u{a0}a"), ("    stream", "\u{a0}   stream")] {
        let mistakes = parse(CLEAN.replace(from, to)).err().unwrap();
        let mut named = mistakes.items().iter().filter(|found| found.message.contains("u{a0}"));
        assert_eq!(named.next().map(|found| found.line), Some(4), "{mistakes}");
    }
}

#[test]
fn yaml_mistakes() {
    refused_file("»# nothing\n", "empty", "`application`");
    refused_file("application: a\n---\n»nodes: {}", "second YAML document", "remove");
    refused_file("application: a\nnodes:\n\t»a: { stream: a }", "not valid YAML", "not tabs");
    refused("n: { stream: a }\n»n: { stream: b }", "`n` appears twice", "rename");
    refused("n: { stream: »${TOPIC} }", "needs quotes", "\"${VAR}\"");
    refused("n: { stream: [»${TOPIC}] }", "needs quotes", "\"${VAR}\"");
    refused("n: { stream: prefix-»${TOPIC:-a} }", "needs quotes", "\"${VAR}\"");
    refused("^kafka: { bootstrap.servers: a:1,»b:2 }", "without a value", "comma");
    refused("n: { stream: a, timestamp: { field: at, format: »%Y } }", "not valid YAML", "quote");
    refused("n: { from: »*gone }", "not valid YAML", "`&name`");
    refused_file(&format!("»```yaml\n{CLEAN}```\n"), "not valid YAML", "Markdown");
    refused("n: { stream: !Ref »a }", "tags", "remove");
    refused("n: { stream: a, <<: »b }", "only merge mappings", "*anchor");
    refused("n: &n { from: [»*n] }", "inside its own anchor", "follow");
    refused("n: { »[a]: b }", "not text", "name: value");
}

#[test]
fn a_mistake_in_an_anchor_is_reported_once() {
    let lines = "
        a: { from: s, count: {}, window: &w { tumbling: »5, grace: 0s } }
        b: { from: s, count: {}, window: *w }";
    refused(lines, "not a valid value", "duration");
}

#[test]
fn files_beyond_a_limit_are_refused() {
    let refusal = |text: String| parse(text).err().unwrap().items()[0].message.clone();
    assert_eq!(refusal(format!("{CLEAN}#{}", "x".repeat(1 << 20))), "the file is too large");
    assert_eq!(
        refusal(format!("x-a: {}{}", "[".repeat(70), "]".repeat(70))),
        "this is nested too deeply"
    );

    let chain = |levels: usize, copies: usize| {
        let level = |n| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(copies));
        format!("x-0: &a0 text\n{}", (1..levels).map(level).collect::<String>())
    };
    assert_eq!(refusal(chain(30, 9)), "the file expands to too much");
    assert_eq!(refusal(chain(70, 1)), "this is nested too deeply");

    let nodes = |count| {
        let chain: String = (1..count).map(|n| format!("n{n}: {{ from: n{} }}\n", n - 1)).collect();
        file(&format!("n0: {{ stream: a }}\n{chain}"))
    };
    assert!(parse(nodes(1000)).is_ok());
    assert_eq!(refusal(nodes(1001)), "there are too many nodes");
    let ports: String = (0..1001).map(|n| format!("p{n},")).collect();
    refused(
        &format!("n: {{ from: s, branch: {{ using: p.f, ports: »[{ports}] }} }}"),
        "too many",
        "1000",
    );
    let sinks = |count| file(&format!("n: {{ stream: a, to: [{}] }}", "b,".repeat(count)));
    assert!(parse(sinks(9_999)).is_ok());
    assert_eq!(refusal(sinks(10_000)), "the pipeline is too large");
}
