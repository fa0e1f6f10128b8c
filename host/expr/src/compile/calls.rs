//! Compiles calls of functions and macros.

use std::ops::RangeInclusive;

use super::{Compiled, Compiler, common_type, constant, require, typed};
use crate::error::{CompileError, Fault, Span};
use crate::functions::call::{Function, Param, Prepared};
use crate::functions::{self, pattern, time};
use crate::syntax::ast::{Form, Name, Syntax};
use crate::tree::{Item, Kind, Loop, Macro, Node};
use crate::types::Type;
use crate::value::Value;

const NAMESPACES: [&str; 5] = ["base64", "hex", "math", "optional", "regex"];

/// What evaluates its arguments in a way of its own.
#[derive(Clone, Copy)]
enum Special {
    Has,
    HasValue,
    Or,
    OrValue,
    Coalesce,
    Of,
    None,
    Loop(Macro),
}

const SPECIALS: [(&str, Special, RangeInclusive<usize>); 15] = [
    ("has(value.member)", Special::Has, 1..=1),
    ("optional.hasValue()", Special::HasValue, 1..=1),
    ("optional.or(optional)", Special::Or, 2..=2),
    ("optional.orValue(default)", Special::OrValue, 2..=2),
    ("coalesce(first, second, …)", Special::Coalesce, 2..=usize::MAX),
    ("optional.of(value)", Special::Of, 1..=1),
    ("optional.none()", Special::None, 0..=0),
    ("optional.optMap(x, result)", Special::Loop(Macro::OptMap), 3..=3),
    ("optional.optFlatMap(x, optional)", Special::Loop(Macro::OptMap), 3..=3),
    ("list.all(x, condition)", Special::Loop(Macro::All), 3..=3),
    ("list.exists(x, condition)", Special::Loop(Macro::Exists), 3..=3),
    ("list.exists_one(x, condition)", Special::Loop(Macro::ExistsOne), 3..=3),
    ("list.existsOne(x, condition)", Special::Loop(Macro::ExistsOne), 3..=3),
    ("list.filter(x, condition)", Special::Loop(Macro::Filter), 3..=3),
    ("list.map(x, result)", Special::Loop(Macro::Map), 3..=4),
];

/// What other languages call a function, and its name here.
const SYNONYMS: [(&str, &str); 12] = [
    ("len", "size"),
    ("length", "size"),
    ("count", "size"),
    ("toLowerCase", "lower"),
    ("toUpperCase", "upper"),
    ("includes", "contains"),
    ("str", "string"),
    ("toString", "string"),
    ("float", "decimal"),
    ("number", "decimal"),
    ("any", "exists"),
    ("strip", "trim"),
];

/// The name in a usage such as `list.map(x, result)`.
fn name_in(usage: &str) -> &str {
    let callee = usage.split_once('(').map_or(usage, |(callee, _)| callee);
    match callee.split_once('.') {
        Some(("base64" | "hex" | "regex", _)) | None => callee,
        Some((_, name)) => name,
    }
}

impl Compiler<'_> {
    /// A method's receiver is its first argument, so `a.f(b)` and `f(a, b)` are the same.
    pub(super) fn call(
        &mut self,
        target: Option<&Syntax>,
        name: &Name,
        args: &[Syntax],
        span: &Span,
    ) -> Compiled {
        let namespace = target.and_then(|target| match &target.form {
            Form::Ident(word) if !self.locals.contains(word) => {
                NAMESPACES.into_iter().find(|namespace| namespace == word)
            }
            _ => None,
        });
        let full_name = match namespace {
            None | Some("math" | "optional") => name.text.clone(),
            Some(namespace) => format!("{namespace}.{}", name.text),
        };
        let receiver = target.filter(|_| namespace.is_none());
        let args: Vec<_> = receiver.into_iter().chain(args).collect();
        let check_count = |usage: &str, counts: RangeInclusive<usize>| {
            if counts.contains(&args.len()) {
                return Ok(());
            }
            let amount = if args.len() < *counts.start() { "few" } else { "many" };
            let message = format!("too {amount} arguments for `{full_name}`");
            Err(CompileError::new(span, message).help(format!("write `{usage}`")))
        };
        if let Some((usage, special, counts)) = SPECIALS.iter().find(|s| name_in(s.0) == full_name)
        {
            check_count(usage, counts.clone())?;
            return self.special(*special, usage, &args, span);
        }
        let function = functions::all().find(|function| name_in(function.usage) == full_name);
        let function = function.ok_or_else(|| unknown_function(&full_name, &name.span))?;
        check_count(function.usage, function.arity())?;
        self.function(function, &args, span)
    }

    fn nodes(&mut self, args: &[&Syntax]) -> Result<Vec<Node>, CompileError> {
        args.iter().map(|arg| self.node(arg)).collect()
    }

    fn function(&mut self, function: &'static Function, args: &[&Syntax], span: &Span) -> Compiled {
        let mut nodes = self.nodes(args)?;
        if nodes.len() > function.params.len() {
            let items = nodes.into_iter().map(|value| Item { value, skips_empty: true });
            nodes = vec![self.fold(typed(Kind::List(items.collect()), span, Some(Type::List)))?];
        }
        let mut prepared = Prepared::Nothing;
        let mut args = Vec::with_capacity(nodes.len());
        for (node, param) in nodes.into_iter().zip(function.params) {
            let node = require(node, param.types())?;
            let blame = |fault: Fault| fault.into_compile_error(&node.span);
            match (param, &node.kind) {
                (Param::Pattern, Kind::Constant(Value::String(text))) => {
                    prepared = Prepared::Regex(pattern::compile(text).map_err(blame)?);
                }
                (Param::Pattern, _) => {
                    let message = "a regular expression must be a constant string";
                    return Err(CompileError::new(&node.span, message));
                }
                (Param::Zone, Kind::Constant(Value::String(name))) => {
                    let zone = time::zone(name).map_err(|fault| unknown_zone(blame(fault), name));
                    prepared = Prepared::Zone(zone?);
                }
                _ => {}
            }
            args.push(node);
        }
        let node = typed(Kind::Call { function, args, prepared }, span, function.result);
        Ok(Node { is_optional: function.is_optional, ..node })
    }

    fn special(
        &mut self,
        special: Special,
        usage: &str,
        args: &[&Syntax],
        span: &Span,
    ) -> Compiled {
        match special {
            Special::Has | Special::HasValue => {
                let mut operand = self.node(args[0])?;
                if let Special::Has = special {
                    if !matches!(args[0].form, Form::Member { .. } | Form::Index { .. }) {
                        let error = CompileError::new(&operand.span, "`has` takes a member");
                        return Err(error.help(format!("write `{usage}`, or compare with `null`")));
                    }
                    self.guard(&mut operand);
                }
                Ok(typed(Kind::IsPresent(Box::new(operand)), span, Some(Type::Bool)))
            }
            Special::Or | Special::OrValue | Special::Coalesce => {
                let operands = self.nodes(args)?;
                let skips_null = matches!(special, Special::Coalesce);
                if !skips_null
                    && matches!(operands[0].kind, Kind::Path(_))
                    && !operands[0].is_optional
                {
                    let message = "this is no optional, so the default would never be used";
                    let error = CompileError::new(&operands[0].span, message);
                    return Err(error.help("put `?` before the member's name, as in `value.?name`"));
                }
                let known = common_type(&operands);
                let is_optional = operands.last().is_some_and(|last| last.is_optional);
                Ok(Node { is_optional, ..typed(Kind::First { skips_null, operands }, span, known) })
            }
            Special::Of => Ok(Node { is_optional: true, ..self.node(args[0])? }),
            Special::None => Ok(Node { is_optional: true, ..constant(Value::Empty, span) }),
            Special::Loop(kind) => self.comprehension(kind, usage, args, span),
        }
    }

    fn comprehension(
        &mut self,
        kind: Macro,
        usage: &str,
        args: &[&Syntax],
        span: &Span,
    ) -> Compiled {
        let range = self.node(args[0])?;
        let is_optional = kind == Macro::OptMap;
        let range = if is_optional { range } else { require(range, &[Type::List, Type::Map])? };
        let Form::Ident(local) = &args[1].form else {
            let error = CompileError::new(&args[1].span, "expected a name for each element");
            return Err(error.help(format!("write `{usage}`")));
        };
        self.locals.push(local.clone());
        let condition = (args.len() == 4).then(|| self.condition(args[2])).transpose()?;
        let body = match kind {
            Macro::Map | Macro::OptMap => self.node(args[args.len() - 1])?,
            _ => self.condition(args[2])?,
        };
        self.locals.pop();
        let known = match kind {
            Macro::All | Macro::Exists | Macro::ExistsOne => Some(Type::Bool),
            Macro::Filter | Macro::Map => Some(Type::List),
            Macro::OptMap => body.known,
        };
        let comprehension = Box::new(Loop { kind, range, condition, body });
        Ok(Node { is_optional, ..typed(Kind::Loop(comprehension), span, known) })
    }
}

fn unknown_function(name: &str, span: &Span) -> CompileError {
    let error = CompileError::new(span, format!("unknown function `{name}`"));
    match SYNONYMS.iter().find(|(synonym, _)| *synonym == name) {
        Some((_, ours)) => error.help(format!("did you mean `{ours}`?")),
        None if name == "now" => {
            error.help("a result must be the same on a replay, so use the record's `timestamp`")
        }
        None if name == "not" => error.help("did you mean `!`?"),
        None => {
            let usages = functions::all().map(|function| function.usage);
            error.suggest(name, usages.chain(SPECIALS.iter().map(|special| special.0)).map(name_in))
        }
    }
}

fn unknown_zone(error: CompileError, name: &str) -> CompileError {
    let zones: Vec<_> =
        jiff::tz::TimeZoneDatabase::bundled().available().map(|zone| zone.to_string()).collect();
    let error =
        error.help("give an IANA name such as `Europe/Berlin`, or an offset such as `+05:30`");
    error.suggest(name, zones.iter().map(String::as_str))
}
