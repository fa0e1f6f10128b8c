//! What expressions give for a record.

use weir_expr::{Cell, Number, Program, Record, Scratch, Value};

use crate::support::{compile, evaluate, record, rows, run};

const VALUE: &str = r#"{"n": 10, "x": 10.50, "max": 9223372036854775807, "huge": 1e999,
    "id": 18446744073709551615, "s": "h\u00e9llo \ud83d\ude00", "half": "\ud83d", "nil": null,
    "yes": true, "a-b": 1, "in": 2, "o": {"p": {"q": 1.0}, "r": []}, "l": [3, 1.50, 2],
    "ls": [{"k": 1}, {}], "zone": "Asia/Tokyo", "at": "2026-03-29T01:30:00.1239Z"}"#;

#[test]
fn results_are_as_expected() {
    for [source, expected] in rows(
        r#"
        value.n * 1.2 => 12
        value.n - value.x => -0.5
        -value.x => -10.5
        - -value.n => 10
        1 - -1 => 2
        .5 + 1u + 0x10 + 1e2 => 117.5
        value.yes ?.5 : 1 => 0.5
        -9223372036854775808 => -9223372036854775808
        value.max - 1 => 9223372036854775806
        value.id == 18446744073709551615 && value.id > 18446744073709551614 => true
        [value.id, value.huge, value.half] => [18446744073709551615,1e999,"\ud83d"]
        value.yes ? value.x : 0 => 10.50
        value.?x.orValue(0) => 10.50
        value.l.sort() => [1.50,2,3]
        [value.l.min(), value.l.max(), greatest(value.?no, 4, value.n)] => [1.50,3,10]
        value.s => "h\u00e9llo \ud83d\ude00"
        value.s == 'héllo 😀' && size(value.s) == 7 => true
        value.s + "\n\"\u0001" => "héllo 😀\n\"\u0001"
        """a"b""" + r'\d' => "a\"b\\d"
        value["a-b"] + value.`a-b` + value["in"] => 4
        value.o.p.q => 1.0
        value.o == {"r": [], "p": {"q": 1}} => true
        value.o != {"r": []} && value.l != [3, 1.5] && value.nil != 0 => true
        {"k": 1.0} in value.ls && "p" in value.o && !("z" in value.o) && 1.5 in value.l => true
        value.n == "10" => false
        value.huge != null && value.half != null => true
        value.nil => null
        value.?nil => null
        value.?no => empty
        value.?no.deeper[0] => empty
        value.?o.no => empty
        value.?nil.?a => empty
        value.?no == 1 => false
        value.l[?3] => empty
        value.ls[1].?k => empty
        [has(value.nil), has(value.nil.a), has(value.ls[0].k), has(value.ls[5].k)] => [true,false,true,false]
        value.ls.map(e, has(e.k), e.k + value.n) => [11]
        value.ls.map(e, e.?k.orValue(0)) => [1,0]
        value.o.map(name, name) => ["p","r"]
        value.l.filter(x, value.l.exists(y, y > x)) => [1.50,2]
        value.l.map(value, value * 2) => [6,3,4]
        value.ls.exists(e, e.k == 1) && !value.ls.reverse().all(e, e.k == 2) => true
        [value.l.exists_one(x, x > 2), value.l.exists_one(x, x > 1)] => [true,false]
        value.no > 1 || value.yes => true
        value.yes || value.no > 1 => true
        {"z": 1, "a": value.n, 3: [value.nil]} => {"z":1,"a":10,"3":[null]}
        {10: "ten"}[value.n] => "ten"
        {"a": 1}[?value.nil] => empty
        headers.trace => "abc"
        [headers["raw-id"], headers.none, "trace" in headers, "x" in headers] => ["/w==",null,true,false]
        headers => {"raw-id":"/w==","none":null,"trace":"abc"}
        window => {"start":60000,"end":120000}
        string(window.end - window.start) => "60s"
        hex.encode(left + b"\x01") => "ff0001"
        right == null && right.?name.orValue("-") == "-" => true
        [value.s.charAt(1), value.s.substring(6, 99), value.s.substring(3, 1)] => ["é","😀",""]
        [value.s.indexOf("l"), value.s.indexOf("l", 3), value.s.lastIndexOf("l"), key.indexOf("z")] => [2,3,3,-1]
        ["a,b,c".split(",", 2), "aé".split(""), "".split(","), "a".split(",", 0)] => [["a","b,c"],["a","é"],[""],[]]
        ["aaa".replace("a", "b", 2), "É".lowerAscii(), "ßa".upper(), "  ".trim()] => ["bba","É","SSA",""]
        regex.extract(key, "z") => empty
        [value.o.r.sum(), value.l.sum(), value.l.slice(1, 2), value.o.r.first().hasValue()] => [0,6.5,[1.50],false]
        [abs(-2.5), ceil(-2.5), floor(2.5), round(-2.5), round(1250, -2), int(value.x)] => [2.5,-2,2,-3,1300,10]
        string(hex.decode("6869")) + string(base64.decode("aGk")) => "hihi"
        sha256(value.x) == sha256("10.5") => true
        string(timestamp(value.at)) => "2026-03-29T01:30:00.123Z"
        timestamp(value.at).getHours("Europe/Berlin") => 3
        (timestamp(value.at) - duration("1h")).getHours("Europe/Berlin") => 1
        [timestamp.getHours(value.zone), timestamp.getMinutes("+05:30"), timestamp.getDayOfWeek()] => [8,0,0]
        [timestamp.getFullYear(), timestamp.getDayOfYear(), timestamp.getDayOfMonth()] => [2026,59,0]
        [duration("-1d"), duration("0"), duration(1500).getSeconds(), timestamp(-0.5)] => [-86400000,0,1,-1]
        timestamp == 1772407800000 && 5 < timestamp => true
        "#,
    ) {
        assert_eq!(evaluate(source, VALUE).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn errors_name_the_expression_and_the_member() {
    for [source, expected] in rows(
        r#"
        value.o.no.deeper > 1 => `value.o.no` is missing; `value.o.?no` or `has(value.o.no)` allows for that
        value.nil.a => `value.nil.a` is missing, since `value.nil` is null
        value.no.?a => `value.no` is missing
        headers["x-y"] => `headers[?"x-y"]` or
        right.name => since `right` is null
        1 + (value.s + 1) * 2 => `value.s + 1`: cannot add a string and a number
        value.n - value.?no => an empty optional from a number; give it a default with `.orValue(…)`
        value.nil > 1 || false => `value.nil > 1`: cannot compare null with a number
        value.max + 1 => overflow
        value.huge > 1 => overflow
        int(value.id) => overflow
        value.n / (value.n - 10) => division by zero
        value.n % 0 => division by zero
        value.n.lower() => `value.n`: expected a string, found a number
        value.n && true => `value.n`: expected a bool, found a number
        value.half.size() => half of a surrogate pair
        value.l[3] => there is no element 3 in a list of 3
        value.ls.map(e, e.k) => `e.k`: there is no member "k" in a map
        value.ls.all(e, e.k == 1) => `e.k`
        [value.?no] => cannot hold an empty optional
        value.?no.value() => found an empty optional
        {key: 1, "o-1": 2} => has the key "o-1" twice
        value.o.r.max() => the list is empty
        [1, key].sort() => cannot compare a number with a string
        decimal(key) => "o-1" is not a number
        timestamp(key) => is not a time
        timestamp(value.max).getHours() => beyond the year 9999
        timestamp.getHours(key) => unknown time zone "o-1"
        regex.replace(key, "o", r"\1") => must precede a group's number
        "#,
    ) {
        let error = evaluate(source, VALUE).unwrap_err();
        assert!(error.starts_with(&format!("in `{source}`: ")), "{error}");
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn work_is_limited_and_the_error_is_not_absorbed() {
    let value = format!(r#"{{"l": [{}0], "s": "{}"}}"#, "0,".repeat(200), "a".repeat(20_000));
    for source in [
        "value.l.all(a, value.l.all(b, value.l.all(c, true))) || true".into(),
        "value.l.exists(a, value.l.exists(b, value.l.exists(c, value.no)))".into(),
        "value.l.map(a, value.l.map(b, value.s))".into(),
        "value.s.replace('a', value.s)".into(),
        "value.s.split('').join(value.s)".into(),
        "regex.replace(value.s, 'a', value.s)".into(),
        format!("[value.s]{}", ".map(x, x + x)".repeat(40)),
        format!("[key]{}", ".map(x, [x, x])".repeat(40)),
    ] {
        let error = evaluate(&source, &value).unwrap_err();
        assert!(error.contains("the work exceeds the limit"), "{error}");
    }
}

#[test]
fn one_reading_serves_several_expressions() {
    let sources = ["value.x", "value.o.p.q == 1", "key", "value.?no", "value.n"];
    let program = Program::new(sources.map(compile));
    let mut scratch = Scratch::default();
    let first = record(VALUE);
    let row = program.read(&first, &mut scratch).unwrap();
    assert_eq!(row.value(0), Ok(Value::Number("10.5".parse::<Number>().unwrap())));
    assert_eq!(row.test(1), Ok(true));
    assert_eq!(row.value(2), Ok(Value::String("o-1".into())));
    assert_eq!(row.value(3), Ok(Value::Empty));
    assert!(row.test(4).unwrap_err().message.contains("expected a bool"));

    let second = record("{}");
    let row = program.read(&second, &mut scratch).unwrap();
    assert!(row.value(0).unwrap_err().message.contains("`value.x` is missing"));
}

#[test]
fn only_what_is_read_must_be_well_formed() {
    let record = Record { key: Cell::Text(b"\xff"), ..record("{oops") };
    assert_eq!(run(compile("topic"), &record).unwrap(), r#""orders""#);
    assert!(run(compile("key"), &record).unwrap_err().starts_with("`key` is not UTF-8"));
    assert_eq!(
        run(compile("true || value.a"), &record).unwrap_err(),
        "`value` is not valid JSON: unexpected 'o' at byte 1"
    );
}
