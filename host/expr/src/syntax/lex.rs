//! Splits an expression into tokens before the parser sees it.
//!
//! This bounds the parser's nesting, keeps the digits that it would round to a double, and
//! catches the habits of other languages with advice that it cannot give.

use cel::common::ast::{Expr, LiteralValue};

use crate::error::{CompileError, Span};
use crate::limits::MAX_BRACKET_DEPTH;
use crate::number::{Number, NumberError};
use crate::value::Value;

pub(super) struct Token<'a> {
    pub text: &'a str,
    pub span: Span,
    pub literal: Option<Value<'static>>,
    /// The index of the matching bracket, or else the token's own.
    pub partner: usize,
}

const PAIRS: [&str; 6] = ["==", "!=", "<=", ">=", "&&", "||"];

/// What other languages have, and what to write instead. Longer spellings come first.
const FOREIGN: [(&str, &str); 12] = [
    ("===", "did you mean `==`?"),
    ("!==", "did you mean `!=`?"),
    ("<>", "did you mean `!=`?"),
    ("=>", "write `list.map(x, …)` for a function of `x`, or `>=` to compare"),
    ("=~", "write `text.matches(\"…\")`"),
    ("??", "write `value.?a.orValue(…)` or `coalesce(value.?a, …)`"),
    ("=", "did you mean `==`?"),
    ("&", "did you mean `&&`?"),
    ("|", "did you mean `||`?"),
    ("$", "the record's value is `value`, and a member of it is `value.name`"),
    ("#", "a comment starts with `//`"),
    ("?.", "did you mean `.?`?"),
];

pub(super) fn tokens(source: &str) -> Result<Vec<Token<'_>>, CompileError> {
    let mut tokens: Vec<Token<'_>> = Vec::new();
    let mut rest = source.trim_start();
    while !rest.is_empty() {
        if rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after).trim_start();
            continue;
        }
        let start = source.len() - rest.len();
        let follows_operand = tokens.last().is_some_and(ends_operand);
        let (length, literal) = next(rest, start, follows_operand)?;
        let span = start..start + length;
        tokens.push(Token { text: &rest[..length], span, literal, partner: tokens.len() });
        rest = rest[length..].trim_start();
    }
    match_brackets(&mut tokens)?;
    Ok(tokens)
}

fn ends_operand(token: &Token<'_>) -> bool {
    token.literal.is_some()
        || (token.text != "in" && token.text.ends_with(|c| is_word(c) || ")]}`".contains(c)))
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The length of the token at the start of `rest`, and its value if it is a literal.
fn next(
    rest: &str,
    start: usize,
    follows_operand: bool,
) -> Result<(usize, Option<Value<'static>>), CompileError> {
    let error =
        |length: usize, message: String| CompileError::new(&(start..start + length), message);
    let word = &rest[..rest.find(|c| !is_word(c)).unwrap_or(rest.len())];
    let prefix = word.to_ascii_lowercase();
    if matches!(&*prefix, "" | "r" | "b" | "br") && rest[word.len()..].starts_with(['"', '\'']) {
        let Some((length, inner)) = quoted(rest, word.len(), prefix.contains('r')) else {
            let line = rest.lines().next().unwrap_or(rest);
            return Err(error(line.len(), "this string has no closing quote".into()));
        };
        let value = if word.is_empty() && !inner.contains('\\') {
            Some(Value::string(inner.to_owned()))
        } else {
            unescape(&rest[..length])
        };
        return value.map(|value| (length, Some(value))).ok_or_else(|| {
            error(length, "this string has an unknown escape".into())
                .help(r#"double the backslash, or write a raw string such as r"\d+""#)
        });
    }
    let digits = if follows_operand { rest } else { rest.strip_prefix('.').unwrap_or(rest) };
    if digits.starts_with(|c: char| c.is_ascii_digit()) {
        let text = &rest[..number_length(rest)];
        return match number(text) {
            Ok(number) => Ok((text.len(), Some(Value::Number(number)))),
            Err(NumberError::Malformed) => {
                Err(error(text.len(), format!("`{text}` is not a number"))
                    .help("a length of time is written `duration(\"5m\")`"))
            }
            Err(other) => Err(error(text.len(), other.to_string())),
        };
    }
    match word {
        "" => {}
        "null" => return Ok((word.len(), Some(Value::Null))),
        "true" | "false" => return Ok((word.len(), Some(Value::Bool(word == "true")))),
        _ => return Ok((word.len(), None)),
    }
    if let Some(end) = rest.strip_prefix('`').and_then(|name| name.find('`')) {
        return Ok((end + 2, None));
    }
    let pair = PAIRS.iter().find(|pair| rest.starts_with(**pair));
    let is_fraction = rest.strip_prefix("?.").is_some_and(|r| r.starts_with(char::is_numeric));
    let foreign = FOREIGN.iter().find(|(text, _)| {
        rest.starts_with(text) && !is_fraction && pair.is_none_or(|pair| text.len() > pair.len())
    });
    match (foreign, rest.chars().next().unwrap_or_default()) {
        (Some((text, help)), _) => {
            Err(error(text.len(), format!("`{text}` is not an operator")).help(*help))
        }
        _ if pair.is_some() => Ok((2, None)),
        (_, first) if "()[]{}.,?:+-*/%!<>".contains(first) => Ok((1, None)),
        (_, first) => Err(error(first.len_utf8(), format!("unexpected character {first:?}"))
            .help("text goes in quotes, and a member with an unusual name is `value[\"name\"]`")),
    }
}

/// The length of the string literal whose quote is at `open`, and what is between its quotes.
fn quoted(text: &str, open: usize, is_raw: bool) -> Option<(usize, &str)> {
    let bytes = text.as_bytes();
    let triple = [bytes[open]; 3];
    let quote = if bytes[open..].starts_with(&triple) { &triple[..] } else { &triple[..1] };
    let mut at = open + quote.len();
    while !bytes.get(at..)?.starts_with(quote) {
        at += match bytes.get(at)? {
            b'\n' | b'\r' if quote.len() == 1 => return None,
            b'\\' if !is_raw => 2,
            _ => 1,
        };
    }
    Some((at + quote.len(), &text[open + quote.len()..at]))
}

fn unescape(literal: &str) -> Option<Value<'static>> {
    match cel::Env::default().parser().parse(literal).ok()?.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(Value::string(text.into_inner())),
        Expr::Literal(LiteralValue::Bytes(bytes)) => Some(Value::Bytes(bytes.into_inner().into())),
        _ => None,
    }
}

fn number_length(text: &str) -> usize {
    let is_digit_at = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let is_part = |at: usize, c: char| match c {
        '.' => is_digit_at(at + 1),
        '+' | '-' => text[..at].ends_with(['e', 'E']) && !text.starts_with("0x"),
        _ => is_word(c),
    };
    text.char_indices().find(|(at, c)| !is_part(*at, *c)).map_or(text.len(), |(at, _)| at)
}

fn number(text: &str) -> Result<Number, NumberError> {
    let text = text.strip_suffix(['u', 'U']).unwrap_or(text);
    match text.strip_prefix("0x") {
        Some(hex) => {
            u64::from_str_radix(hex, 16).map_err(|_| NumberError::Malformed)?.to_string().parse()
        }
        None => text.parse(),
    }
}

fn match_brackets(tokens: &mut [Token<'_>]) -> Result<(), CompileError> {
    let mut open = Vec::new();
    for index in 0..tokens.len() {
        let Token { text, span, .. } = &tokens[index];
        match *text {
            "(" | "[" | "{" if open.len() == MAX_BRACKET_DEPTH => {
                let message = format!("brackets nest deeper than the limit of {MAX_BRACKET_DEPTH}");
                return Err(CompileError::new(span, message));
            }
            "(" | "[" | "{" => open.push(index),
            ")" | "]" | "}" => {
                let is_pair = |other: &usize| {
                    matches!((tokens[*other].text, *text), ("(", ")") | ("[", "]") | ("{", "}"))
                };
                let Some(partner) = open.pop().filter(is_pair) else {
                    return Err(CompileError::new(span, format!("this `{text}` closes nothing")));
                };
                tokens[index].partner = partner;
                tokens[partner].partner = index;
            }
            _ => {}
        }
    }
    open.pop().map_or(Ok(()), |index| {
        let Token { text, span, .. } = &tokens[index];
        Err(CompileError::new(span, format!("this `{text}` is never closed")))
    })
}
