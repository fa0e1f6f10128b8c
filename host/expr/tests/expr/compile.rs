//! What compiling refuses, and what it tells about an expression.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::select;
use weir_expr::limits::{MAX_BRACKET_DEPTH, MAX_DEPTH};
use weir_expr::{Expression, Program, Scope, Select, Set, Type, Variable};

use crate::support::{compile, evaluate, record, rows, run, scope, seeded};

#[test]
fn a_mistake_has_a_place_a_message_and_help() {
    for [source, place, message, help] in rows(
        r#"
        "é" + vaule.a => vaule => unknown variable `vaule` => did you mean `value`?
        amount > 1 => amount => unknown variable => `value.amount`
        value.a == True => True => unknown variable => did you mean `true`?
        value.l.map(item, itme) => itme => unknown variable => did you mean `item`?
        left.a => left => there is no `left` here => `value`, `key`
        window.strat => strat => there is no `window.strat` => did you mean `start`?
        value.a = 1 => = => `=` is not an operator => did you mean `==`?
        value.a === 1 => === => not an operator => did you mean `==`?
        value.a & true => & => not an operator => did you mean `&&`?
        value?.a => ?. => not an operator => did you mean `.?`?
        value.a and value.b => and => unexpected `and` => did you mean `&&`?
        (value.a > 1 OR value.b) => OR => unexpected `OR` => did you mean `||`?
        not value.a => not => unexpected `not` => did you mean `!`
        value.a not in [1] => not => unexpected `not` => !(a in b)
        value.a + => => ends too soon =>
        value.a + * 2 => * => unexpected `*` =>
        size(value.a => ( => never closed =>
        [1) => ) => closes nothing =>
        key == "abc => "abc => no closing quote =>
        key.matches("\d") => "\d" => unknown escape => raw string
        key == “a” => “ => unexpected character => quotes
        timestamp - 5m => 5m => not a number => duration
        key.startswith("a") => startswith => unknown function => did you mean `startsWith`?
        len(key) => len => unknown function => did you mean `size`?
        regex.extrct(key, "a") => extrct => unknown function => `regex.extract`
        now() => now => unknown function => `timestamp`
        !key.contains() => key.contains() => too few arguments => text.contains(part)
        key.trim(1) => key.trim(1) => too many arguments => text.trim()
        key.matches("(") => "(" => unclosed group =>
        key.matches(topic) => topic => must be a constant =>
        timestamp.getHours("Europe/Berlim") => "Europe/Berlim" => unknown time zone => `Europe/Berlin`
        timestamp > timestamp("noon") => timestamp("noon") => is not a time =>
        timestamp + duration("1y") => duration("1y") => is not a duration =>
        timestamp + 1000 => timestamp + 1000 => cannot add a timestamp and a number =>
        value.a + (1 + 1) / 0 => (1 + 1) / 0 => division by zero =>
        topic == 1 => topic == 1 => cannot compare a string with a number =>
        "a" in topic => "a" in topic => use `contains` =>
        size(key) && true => size(key) => expected a bool, found a number =>
        topic.name => topic => expected a map, found a string =>
        has(value) => value => takes a member => has(value.member)
        value.a.orValue(0) => value.a => no optional => `value.?name`
        value.l.all(1, true) => 1 => expected a name => list.all(x, condition)
        Order{id: 1} => { => unexpected `{` =>
        "#,
    ) {
        let scope = Scope::record().with(Variable::Window);
        let error = Expression::compile(source, &scope).expect_err(source);
        assert_eq!(&source[error.span.clone()], place, "{source}: {error:?}");
        assert!(error.message.contains(message), "{source}: {error:?}");
        assert!(error.help.as_deref().unwrap_or("").contains(help), "{source}: {error:?}");
    }
}

#[test]
fn canonical_texts_never_change() {
    for [source, canonical] in rows(
        r#"
        value . a=='x'&&(value.b>1.50) // why => value.a == "x" && value.b > 1.5
        (value.a||value.b)&&(value.c&&value.d)&&true => (value.a || value.b) && value.c && value.d && true
        (1-value.a)-(2-value.b)*-(-value.c) => 1 - value.a - (2 - value.b) * -(-value.c)
        (value.a?1:2)+(value.b?3:value.c?4:5) => (value.a ? 1 : 2) + (value.b ? 3 : value.c ? 4 : 5)
        {?'a':value.?a,'b':[?value[?'b'],0x10,]} => {?"a": value.?a, "b": [?value[?"b"], 16]}
        value.`a-b`.all( x,!(x in[r'\d',b'\xff"','é\n']) ) => value["a-b"].all(x, !(x in ["\\d", b"\xff\x22", "é\n"]))
        "#,
    ) {
        assert_eq!(compile(source).canonical(), canonical);
        assert_eq!(compile(source), compile(canonical));
        assert_eq!(compile(source).source(), source);
    }
}

#[test]
fn an_expression_tells_what_it_reads() {
    let source = r#"has(value.a) && value.a.b > value.?c.d.orValue(0) && value["e"][0].f == key"#;
    let expression = compile(source);
    let paths = expression.paths().iter().map(|path| {
        let steps = path.steps.iter().map(|step| (&source[step.span.clone()], step.is_guarded));
        (&source[path.span.clone()], steps.collect::<Vec<_>>())
    });
    assert_eq!(
        paths.collect::<Vec<_>>(),
        [
            ("value.a", vec![("a", true)]),
            ("value.a.b", vec![("a", true), ("b", false)]),
            ("value.?c.d", vec![("c", true), ("d", true)]),
            (r#"value["e"]"#, vec![(r#""e""#, false)]),
            ("key", vec![]),
        ]
    );
    assert_eq!(expression.variables(), [Variable::Value, Variable::Key].into());
    assert_eq!(expression.header_names(), Some(BTreeSet::new()));
    let named = compile("'a' in headers && headers.b == headers[?'c']");
    assert_eq!(named.header_names(), Some(["a", "b", "c"].into()));
    assert_eq!(compile("headers.a == headers[key]").header_names(), None);
}

#[test]
fn result_types_are_known_where_they_can_be() {
    for (source, expected) in [
        ("1 + 2", Some(Type::Number)),
        ("value.a * value.b", Some(Type::Number)),
        ("value.a + 'x'", Some(Type::String)),
        ("value.a + value.b", None),
        ("window.end - window.start", Some(Type::Duration)),
        ("value.a ? 1 : 'x'", None),
        ("value.?a.orValue(1)", None),
        ("value.a.exists(x, x)", Some(Type::Bool)),
    ] {
        assert_eq!(compile(source).result_type(), expected, "{source}");
    }
    let text = Scope::record().with_type(Variable::Value, Type::String);
    assert!(Expression::compile("value.a", &text).is_err());
    assert!(Expression::compile("value == null", &text).is_ok());
}

#[test]
fn compiled_forms_can_be_shared_between_threads() {
    fn is_shareable<T: Send + Sync + Clone + std::fmt::Debug>() {}
    is_shareable::<(Expression, Program, Select, Set)>();
    let expression = compile("key.matches('^o')");
    let result = std::thread::spawn(|| run(expression, &record("1"))).join().unwrap();
    assert_eq!(result.unwrap(), "true");
}

#[test]
fn size_and_depth_are_limited() {
    let nested =
        |open: &str, close: &str, depth| open.repeat(depth) + "value" + &close.repeat(depth);
    for source in [
        "1".repeat(20_000),
        nested("(", ")", 8000),
        nested("[", "]", MAX_BRACKET_DEPTH + 1),
        nested("", ".a", 8000),
        nested("", "[0]", 5000),
        nested("", "+1", 8000),
        nested("true?1:", "", 2000),
        nested("", ".trim()", MAX_DEPTH + 1),
        format!("key.matches('{}')", r"\\pL{999}".repeat(9)),
    ] {
        let error = Expression::compile(&source, &scope()).unwrap_err();
        assert!(error.message.contains("limit"), "{}: {error:?}", &source[..20]);
    }
    for (source, expected) in [
        (nested("(", ")", MAX_BRACKET_DEPTH), "1"),
        (nested("size([", "])", MAX_BRACKET_DEPTH / 2), "1"),
        (nested("[1].map(x, true ? ", " : 0)[0]", 20), "1"),
        (nested("", ".abs()", MAX_DEPTH - 1), "1"),
        (nested("!!", " == 1", 1).replace("!!", &"-".repeat(9000)), "true"),
        (nested("value==2||", "", 1500) + "==1", "true"),
    ] {
        assert_eq!(evaluate(&source, "1").unwrap(), expected);
    }
    let broken = nested("f([{1:", "?}])", MAX_BRACKET_DEPTH / 3);
    assert_eq!(Expression::compile(&broken, &scope()).unwrap_err().message, "unexpected `}`");
}

#[test]
fn deep_nesting_with_a_mistake_inside_is_refused_promptly() {
    let brackets =
        [("a.b[?", "]"), ("a.b{c:", "}"), ("{?", ":1}"), ("-(1?", ":1)"), ("a.f(!", ")")];
    for (open, close) in brackets {
        for inner in ["a", "", "1 1", "+", "?", "a.", ","] {
            let source = open.repeat(MAX_BRACKET_DEPTH) + inner + &close.repeat(MAX_BRACKET_DEPTH);
            let start = Instant::now();
            assert!(Expression::compile(&source, &scope()).is_err(), "{source}");
            assert!(start.elapsed() < Duration::from_secs(20), "{source}");
        }
    }
}

fn words(text: &'static str) -> impl Strategy<Value = &'static str> {
    select(text.split_whitespace().collect::<Vec<_>>())
}

fn token_soup() -> impl Strategy<Value = String> {
    let token = words(
        r#"value key . .? ? : , ( ) [ ] { } a has map x 1 0x 1e - ! + == in && " ' ''' \ r b ` é //"#,
    );
    proptest::collection::vec((token, select(&["", " ", "\n"][..])), 0..12)
        .prop_map(|parts| parts.into_iter().flat_map(|(token, gap)| [token, gap]).collect())
}

fn well_formed() -> impl Strategy<Value = String> {
    let leaf = words(
        "value.n value.s value.l value.o value.?no value.big value.low key left timestamp null \
         true 0 2 0.5 '' 'é' duration(1)",
    );
    leaf.prop_map(String::from).prop_recursive(3, 8, 3, |inner| {
        let name = words(
            "size int string bytes indexOf split replace join substring charAt slice sort sum min \
             round flatten distinct hash timestamp duration format getHours coalesce first trim",
        );
        let args = proptest::collection::vec(inner.clone(), 1..4);
        let operator = words("+ - * / % == < in && || ?1: [0]+");
        prop_oneof![
            (name, args).prop_map(|(name, args)| format!("{name}({})", args.join(","))),
            (inner.clone(), operator, inner).prop_map(|(a, op, b)| format!("({a} {op} {b})")),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_text_compiles_or_is_refused_at_a_place_within_it(
        source in prop_oneof![token_soup(), well_formed(), "\\PC{0,12}"],
    ) {
        let value = r#"{"n": 1, "s": "é%,a", "l": [1, "a", [2]], "o": {"é": null},
            "big": 1e300, "low": -9223372036854775808}"#;
        match Expression::compile(&source, &scope()) {
            Err(error) => {
                prop_assert!(source.get(error.span.clone()).is_some(), "{error:?}");
                prop_assert_ne!(error.message, "cannot parse the expression");
            }
            Ok(expression) => {
                let again = compile(expression.canonical());
                prop_assert_eq!(&again, &expression);
                let result = run(expression, &record(value)).ok();
                prop_assert_eq!(run(again, &record(value)).ok(), result);
            }
        }
    }
}
