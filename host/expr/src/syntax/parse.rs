//! Has the `cel` crate parse the tokens, and converts its tree.

use std::ops::RangeInclusive;
use std::thread;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, SourceInfo, operators};

use super::ast::{Entry, Form, Name, OPERATORS, Syntax};
use super::lex::{self, Token};
use crate::error::CompileError;
use crate::limits::{MAX_DEPTH, MAX_SOURCE_BYTES};

/// The generated parser has large frames, above all without optimisation.
const PARSER_STACK_BYTES: usize = 64 << 20;

pub(crate) fn parse(source: &str) -> Result<Syntax, CompileError> {
    let error = |message: String| CompileError::new(&(0..source.len()), message);
    if source.len() > MAX_SOURCE_BYTES {
        return Err(error(format!("the expression exceeds the limit of {MAX_SOURCE_BYTES} bytes")));
    }
    thread::scope(|scope| {
        let parser = thread::Builder::new()
            .stack_size(PARSER_STACK_BYTES)
            .spawn_scoped(scope, || parse_tokens(&lex::tokens(source)?))
            .map_err(|cause| error(format!("cannot start the parser: {cause}")))?;
        parser.join().unwrap_or_else(|_| Err(error("cannot parse the expression".into())))
    })
}

fn parse_tokens(tokens: &[Token<'_>]) -> Result<Syntax, CompileError> {
    if tokens.is_empty() {
        return Err(CompileError::new(&(0..0), "the expression is empty"));
    }
    // On one line of ASCII, both the parser's columns and its offsets lead back to tokens.
    let mut line = String::new();
    let mut starts = Vec::with_capacity(tokens.len());
    for token in tokens {
        starts.push(line.len());
        line += match token {
            Token { literal: Some(_), .. } => "null",
            Token { text, .. } if text.starts_with('`') => "`quoted`",
            Token { text, .. } => text,
        };
        line.push(' ');
    }
    starts.push(line.len());
    // This environment has no macros, so they arrive as the calls that were written.
    let parser = cel::Env::default().parser().enable_optional_syntax(true);
    let parser = parser.enable_ident_escape_syntax(true).error_recovery_limit(1);
    match parser.max_recursion_depth(MAX_DEPTH as u16).parse_with_source_info(&line) {
        Ok((tree, info)) => Converter { tokens, starts, info }.convert(&tree, 0),
        Err(failure)
            if failure
                .errors
                .iter()
                .any(|error| error.msg.to_lowercase().contains("recursion")) =>
        {
            Err(too_deep(tokens))
        }
        Err(failure) => {
            let column = failure.errors.iter().map(|error| error.pos.1).find(|column| *column > 0);
            Err(unexpected(tokens, token_at(&starts, column.unwrap_or(1) as usize - 1)))
        }
    }
}

fn token_at(starts: &[usize], offset: usize) -> usize {
    starts.partition_point(|start| *start <= offset) - 1
}

fn too_deep(tokens: &[Token<'_>]) -> CompileError {
    let span = tokens[0].span.start..tokens[tokens.len() - 1].span.end;
    CompileError::new(&span, format!("operations nest deeper than the limit of {MAX_DEPTH}"))
}

fn unexpected(tokens: &[Token<'_>], index: usize) -> CompileError {
    let Some(token) = tokens.get(index) else {
        let end = tokens[tokens.len() - 1].span.end;
        return CompileError::new(&(end..end), "the expression ends too soon");
    };
    let previous = index.checked_sub(1).map(|index| &tokens[index]);
    let token = previous.filter(|token| token.text.eq_ignore_ascii_case("not")).unwrap_or(token);
    let error = CompileError::new(&token.span, format!("unexpected `{}`", token.text));
    error.help(match &*token.text.to_ascii_lowercase() {
        "and" => "did you mean `&&`?",
        "or" => "did you mean `||`?",
        "not" => "did you mean `!`, as in `!(a in b)`?",
        "is" => "did you mean `==` or `!=`?",
        "like" | "contains" | "matches" => "write `text.contains(…)` or `text.matches(…)`",
        "if" | "then" | "else" | "when" => "write `condition ? a : b`",
        _ if previous.is_some_and(|token| token.text == ".") => {
            "an element is `list[0]`, and a member with an unusual name is `value[\"name\"]`"
        }
        _ => "an operator, an operand or a comma may be missing before it",
    })
}

struct Converter<'a> {
    tokens: &'a [Token<'a>],
    starts: Vec<usize>,
    info: SourceInfo,
}

impl Converter<'_> {
    fn convert(&self, node: &IdedExpr, depth: usize) -> Result<Syntax, CompileError> {
        if depth > MAX_DEPTH {
            return Err(too_deep(self.tokens));
        }
        let own = self.own_token(node);
        let child = |node: &IdedExpr| self.convert(node, depth + 1);
        let refusal = || unexpected(self.tokens, own);
        let form = match &node.expr {
            Expr::Literal(_) => {
                Form::Literal(self.tokens[own].literal.clone().ok_or_else(refusal)?)
            }
            Expr::Ident(name) => Form::Ident(name.clone()),
            Expr::Select(select) => {
                let of = Box::new(child(&select.operand)?);
                Form::Member { of, name: self.name(own + 1), is_optional: false }
            }
            Expr::Call(call) => self.call(call, own, depth)?,
            Expr::List(list) => {
                let entries = list.elements.iter().enumerate().map(|(index, element)| {
                    let is_optional = list.optional_indices.contains(&index);
                    Ok(Entry { value: child(element)?, is_optional })
                });
                Form::List(entries.collect::<Result<_, _>>()?)
            }
            Expr::Map(map) => {
                let entries = map.entries.iter().map(|entry| {
                    let EntryExpr::MapEntry(entry) = &entry.expr else { return Err(refusal()) };
                    let key = child(&entry.key)?;
                    Ok((key, Entry { value: child(&entry.value)?, is_optional: entry.optional }))
                });
                Form::Map(entries.collect::<Result<_, _>>()?)
            }
            _ => return Err(refusal()),
        };
        let extent = self.extent(&form, own);
        let span = self.tokens[*extent.start()].span.start..self.tokens[*extent.end()].span.end;
        Ok(Syntax { form, span })
    }

    fn call(&self, call: &CallExpr, own: usize, depth: usize) -> Result<Form, CompileError> {
        let child = |node: &IdedExpr| self.convert(node, depth + 1);
        let boxed = |node: &IdedExpr| child(node).map(Box::new);
        let operator = OPERATORS.iter().find(|(text, _)| *text == self.tokens[own].text);
        Ok(match (&*call.func_name, &call.args[..], operator) {
            (operators::LOGICAL_NOT, [operand], _) => Form::Not(boxed(operand)?),
            (operators::NEGATE, [operand], _) => Form::Negate(boxed(operand)?),
            (operators::CONDITIONAL, [condition, then, otherwise], _) => {
                Form::Conditional(Box::new([child(condition)?, child(then)?, child(otherwise)?]))
            }
            (operators::OPT_SELECT, [of, _], _) => {
                Form::Member { of: boxed(of)?, name: self.name(own + 2), is_optional: true }
            }
            (name @ (operators::INDEX | operators::OPT_INDEX), [of, index], _) => {
                let is_optional = name == operators::OPT_INDEX;
                Form::Index { of: boxed(of)?, index: boxed(index)?, is_optional }
            }
            (_, [left, right], Some((_, operator))) => {
                Form::Binary(*operator, Box::new([child(left)?, child(right)?]))
            }
            (_, args, _) => Form::Call {
                target: call.target.as_deref().map(boxed).transpose()?,
                name: self.name(own.saturating_sub(1)),
                args: args.iter().map(child).collect::<Result<_, _>>()?,
            },
        })
    }

    /// The token that the parser places a node at: its operator, dot or opening bracket.
    fn own_token(&self, node: &IdedExpr) -> usize {
        let offset = self.info.offset_for(node.id).map_or(0, |(start, _)| start as usize);
        token_at(&self.starts, offset).min(self.tokens.len() - 1)
    }

    fn name(&self, index: usize) -> Name {
        let token = &self.tokens[index.min(self.tokens.len() - 1)];
        Name { text: token.text.trim_matches('`').into(), span: token.span.clone() }
    }

    /// All the tokens of a node, including the parentheses around its operands.
    fn extent(&self, form: &Form, own: usize) -> RangeInclusive<usize> {
        let own = &self.tokens[own].span;
        let (start, end) = match form {
            Form::Member { of, name, .. } => (of.span.start, name.span.end),
            Form::Index { of, .. } | Form::Call { target: Some(of), .. } => {
                (of.span.start, own.end)
            }
            Form::Call { name, .. } => (name.span.start, own.end),
            Form::Not(operand) | Form::Negate(operand) => (own.start, operand.span.end),
            Form::Binary(_, operands) => (operands[0].span.start, operands[1].span.end),
            Form::Conditional(parts) => (parts[0].span.start, parts[2].span.end),
            _ => (own.start, own.end),
        };
        let first = self.tokens.partition_point(|token| token.span.start < start);
        let last = self.tokens.partition_point(|token| token.span.end < end);
        let partners = self.tokens[first..=last].iter().map(|token| token.partner);
        partners.clone().fold(first, usize::min)..=partners.fold(last, usize::max)
    }
}
