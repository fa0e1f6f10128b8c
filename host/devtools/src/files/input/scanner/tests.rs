//! Tests of how a stream is cut into records.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::files::input::decode::as_utf8;

/// Hands over a few bytes at a time, as a pipe may.
struct Trickle(io::Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = out.len().min(self.1);
        self.0.read(&mut out[..length])
    }
}

/// Each item with its line, and the line of the mistake that ended them.
type Scanned = (Vec<(u64, String)>, Option<u64>);

fn scan(bytes: &[u8], framing: Framing, step: usize) -> Scanned {
    let Ok(source) = as_utf8(Box::new(Trickle(io::Cursor::new(bytes.into()), step))) else {
        return (Vec::new(), Some(0));
    };
    let mut scanner = Scanner::new(source, framing);
    let mut items = Vec::new();
    loop {
        let problem = match scanner.next() {
            Ok(Next::Item(item)) => {
                items.push((item.line, String::from_utf8_lossy(item.text).into()));
                continue;
            }
            Ok(Next::Starved) => scanner.fill().err(),
            Ok(Next::End) => return (items, None),
            Err(problem) => Some(problem),
        };
        if let Some(problem) = problem {
            return (items, Some(problem.line));
        }
    }
}

#[track_caller]
fn check(text: &str, framing: Framing, items: &[(u64, &str)], mistake: Option<u64>) {
    let items: Vec<_> = items.iter().map(|&(line, text)| (line, text.to_owned())).collect();
    for step in (1..8).chain([usize::MAX]) {
        assert_eq!(scan(text.as_bytes(), framing, step), (items.clone(), mistake), "step {step}");
    }
}

#[test]
fn finds_objects_on_lines_and_in_arrays() {
    let text = "\u{feff}{}\r\n\n[ {\"a\":\n\"]\"},\n{}]\n\u{feff}{}{}";
    let items = [(1, "{}"), (3, "{\"a\":\n\"]\"}"), (5, "{}"), (6, "{}"), (6, "{}")];
    check(text, Framing::Objects, &items, None);
    check("[{}\n\u{feff},{}]", Framing::Objects, &[(1, "{}"), (2, "{}")], None);
    check("[{},\n{}\n", Framing::Objects, &[(1, "{}"), (2, "{}")], Some(3));
    check("{}\n{\"a\":1\n{}\n", Framing::Objects, &[(1, "{}")], Some(2));
}

#[test]
fn what_precedes_an_unreadable_character_is_delivered() {
    let item = format!("{{\"a\":\"{}\"}}", "b".repeat(40));
    for (framing, ending) in [(Framing::Objects, " "), (Framing::Lines, "\r")] {
        let lone_surrogate = [0xdc00, b'x'.into()];
        let units = format!("\u{feff}{item}{ending}");
        let units = units.encode_utf16().chain(lone_surrogate);
        let bytes: Vec<_> = units.flat_map(u16::to_le_bytes).collect();
        for step in (1..8).chain([usize::MAX]) {
            assert_eq!(scan(&bytes, framing, step), (vec![(1, item.clone())], Some(1)), "{step}");
        }
    }
}

#[test]
fn never_cuts_a_number_short() {
    check("12345\n-1.5e10\n7", Framing::Values, &[(1, "12345"), (2, "-1.5e10"), (3, "7")], None);
}

#[test]
fn yields_no_part_of_a_malformed_value() {
    for text in ["1\n1 000\n", "1\n1,5\n", "1\n2024-01-31\n", "1\ntrueish"] {
        check(text, Framing::Values, &[(1, "1")], Some(2));
    }
}

#[test]
fn an_array_is_a_bare_value_unless_it_spans_lines() {
    check("[1,2]\n[3]\n", Framing::Values, &[(1, "[1,2]"), (2, "[3]")], None);
    check("[\n1,\n[3]\n]", Framing::Values, &[(2, "1"), (3, "[3]")], None);
}

#[test]
fn lines_keep_their_spaces_and_lose_their_endings() {
    check("\u{feff}a b \r\n\r\n  \n c", Framing::Lines, &[(1, "a b "), (4, " c")], None);
}

#[test]
fn malformed_utf16_is_refused_at_its_line() {
    let units = "\u{feff}\"é\"\n".encode_utf16().chain([0xd800, 0x22]);
    let bytes: Vec<_> = units.flat_map(u16::to_le_bytes).collect();
    assert_eq!(scan(&bytes, Framing::Values, 1), (vec![(1, "\"é\"".into())], Some(2)));
}

const PIECES: [&str; 22] = [
    "{\"a\":1}",
    "{\"a\":",
    "{",
    "}",
    "[",
    "]",
    ",",
    "\n",
    "\n",
    "\r\n",
    " ",
    "\"",
    "\"é\"",
    "12",
    ".5",
    "e",
    "-",
    "null",
    "\"\\ud83d\\ude00\"",
    "\\",
    "\u{feff}",
    "\0",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn how_the_bytes_arrive_changes_nothing(
        pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..10),
        framing in prop::sample::select(&[Framing::Objects, Framing::Values, Framing::Lines][..]),
        step in 1..6usize,
    ) {
        let text = pieces.concat().into_bytes();
        prop_assert_eq!(scan(&text, framing, step), scan(&text, framing, usize::MAX));
    }
}
