//! Prints a syntax tree in its canonical form.
//!
//! That text is stored with deployments, so what this prints for a given tree must never change.

use super::ast::{Entry, Form, OPERATORS, Operator, Syntax, is_plain_name};
use crate::operators::Arithmetic;
use crate::value::Value;

const CONDITIONAL: u8 = 0;
const UNARY: u8 = 6;
const POSTFIX: u8 = 7;

pub(crate) fn canonical(syntax: &Syntax) -> String {
    let mark = |is_optional: bool| if is_optional { "?" } else { "" };
    match &syntax.form {
        Form::Literal(value) => literal(value),
        Form::Ident(name) => name.clone(),
        Form::Member { of, name, is_optional } => {
            operand(of, POSTFIX) + &member(&name.text, *is_optional)
        }
        Form::Index { of, index, is_optional } => {
            format!("{}[{}{}]", operand(of, POSTFIX), mark(*is_optional), canonical(index))
        }
        Form::Call { target, name, args } => {
            let target = target.as_ref().map(|target| operand(target, POSTFIX) + ".");
            let args = commas(args.iter().map(canonical));
            format!("{}{}({args})", target.unwrap_or_default(), name.text)
        }
        Form::Not(inner) => format!("!{}", operand(inner, POSTFIX)),
        Form::Negate(inner) => format!("-{}", operand(inner, POSTFIX)),
        Form::Binary(operator, operands) => {
            let own = precedence(syntax);
            // How a chain of these is grouped makes no difference, and is up to the parser.
            let is_associative = matches!(operator, Operator::And | Operator::Or);
            let right = operand(&operands[1], own + u8::from(!is_associative));
            let symbol = OPERATORS.iter().find(|(_, other)| other == operator);
            format!("{} {} {right}", operand(&operands[0], own), symbol.map_or("", |found| found.0))
        }
        Form::Conditional(parts) => {
            let [condition, then] = [0, 1].map(|index| operand(&parts[index], CONDITIONAL + 1));
            format!("{condition} ? {then} : {}", canonical(&parts[2]))
        }
        Form::List(entries) => {
            let print =
                |entry: &Entry| mark(entry.is_optional).to_owned() + &canonical(&entry.value);
            format!("[{}]", commas(entries.iter().map(print)))
        }
        Form::Map(entries) => {
            let entries = entries.iter().map(|(key, Entry { value, is_optional })| {
                format!("{}{}: {}", mark(*is_optional), canonical(key), canonical(value))
            });
            format!("{{{}}}", commas(entries))
        }
    }
}

/// The text that selects a member from what stands before it.
pub(crate) fn member(name: &str, is_optional: bool) -> String {
    let mark = if is_optional { "?" } else { "" };
    if is_plain_name(name) { format!(".{mark}{name}") } else { format!("[{mark}{}]", string(name)) }
}

fn commas(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

fn operand(syntax: &Syntax, least: u8) -> String {
    if precedence(syntax) < least { format!("({})", canonical(syntax)) } else { canonical(syntax) }
}

fn precedence(syntax: &Syntax) -> u8 {
    match syntax.form {
        Form::Conditional(_) => CONDITIONAL,
        Form::Binary(Operator::Or, _) => 1,
        Form::Binary(Operator::And, _) => 2,
        Form::Binary(Operator::Relation(_), _) => 3,
        Form::Binary(Operator::Arithmetic(Arithmetic::Add | Arithmetic::Subtract), _) => 4,
        Form::Binary(Operator::Arithmetic(_), _) => 5,
        Form::Not(_) | Form::Negate(_) => UNARY,
        _ => POSTFIX,
    }
}

fn literal(value: &Value<'_>) -> String {
    match value {
        Value::Bool(truth) => truth.to_string(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => string(text),
        Value::Bytes(bytes) => {
            let escaped = bytes.iter().map(|&byte| match byte {
                b' '..=b'~' if !matches!(byte, b'"' | b'\\') => char::from(byte).to_string(),
                _ => format!("\\x{byte:02x}"),
            });
            format!("b\"{}\"", escaped.collect::<String>())
        }
        _ => "null".into(),
    }
}

fn string(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        '\t' => "\\t".into(),
        _ if c.is_ascii_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
