//! Compiles variables and their members.

use std::collections::BTreeSet;

use super::{Compiled, Compiler, require, typed};
use crate::error::{CompileError, Span};
use crate::scope::Variable;
use crate::syntax::print;
use crate::tree::{Kind, MemberPath, Node, Step};
use crate::types::Type;
use crate::value::Value;

impl Compiler<'_> {
    pub(super) fn ident(&mut self, name: &str, span: &Span) -> Compiled {
        if let Some(index) = self.locals.iter().rposition(|local| local == name) {
            return Ok(typed(Kind::Local(index), span, None));
        }
        let found = self.scope.variables.iter().find(|(variable, _)| variable.name() == name);
        let &(variable, known) = found.ok_or_else(|| self.unknown_variable(name, span))?;
        self.paths.push(MemberPath { variable, steps: Vec::new(), span: span.clone() });
        Ok(typed(Kind::Path(self.paths.len() - 1), span, known))
    }

    fn unknown_variable(&self, name: &str, span: &Span) -> CompileError {
        let variables = self.scope.variables.iter().map(|(variable, _)| variable.name());
        let known: Vec<&str> = self
            .locals
            .iter()
            .map(String::as_str)
            .chain(variables.map(|name| -> &str { name }))
            .collect();
        let listed = format!("the variables here are `{}`", known.join("`, `"));
        if Variable::ALL.iter().any(|variable| variable.name() == name) {
            return CompileError::new(span, format!("there is no `{name}` here")).help(listed);
        }
        let error = CompileError::new(span, format!("unknown variable `{name}`"));
        if matches!(name, "None" | "nil" | "undefined") {
            return error.help("did you mean `null`?");
        }
        let help = match known.iter().find(|known| matches!(**known, "value" | "left")) {
            Some(root) => {
                format!(
                    "did you mean the member `{root}.{name}`, or the text `\"{name}\"`? {listed}"
                )
            }
            None => listed,
        };
        error.help(help).suggest(name, known.into_iter().chain(["true", "false", "null"]))
    }

    /// Compiles `of.name` or `of[index]`, which lengthens a path if the name is constant.
    pub(super) fn index(
        &mut self,
        of: Node,
        index: Node,
        is_optional: bool,
        span: &Span,
    ) -> Compiled {
        let is_optional = is_optional || of.is_optional;
        let of = match index.known {
            _ if of.known == Some(Type::Empty) => of,
            Some(Type::String) => require(of, &[Type::Map])?,
            _ => require(of, &[Type::List, Type::Map])?,
        };
        let (Kind::Path(path_index), Kind::Constant(Value::String(name))) = (&of.kind, &index.kind)
        else {
            return Ok(Node {
                is_optional,
                ..typed(Kind::Index(Box::new([of, index])), span, None)
            });
        };
        let path = &mut self.paths[*path_index];
        let is_bound = path.variable == Variable::Window;
        if is_bound && !matches!(&**name, "start" | "end") {
            let message = format!("there is no `window{}`", print::member(name, false));
            let error = CompileError::new(&index.span, message);
            let error = error.help("a window has `start` and `end`");
            return Err(error.suggest(name, ["start", "end"].into_iter()));
        }
        let name = name.to_string();
        path.steps.push(Step { name, span: index.span, is_guarded: is_optional, is_optional });
        path.span = span.clone();
        Ok(Node { is_optional, ..typed(of.kind, span, is_bound.then_some(Type::Timestamp)) })
    }

    /// Makes a member, and every member on the way to it, give an empty optional if it is missing.
    pub(super) fn guard(&mut self, node: &mut Node) {
        match &mut node.kind {
            Kind::Path(index) => {
                for step in &mut self.paths[*index].steps {
                    step.is_guarded = true;
                    step.is_optional = true;
                }
            }
            Kind::Index(operands) => {
                node.is_optional = true;
                self.guard(&mut operands[0]);
            }
            _ => {}
        }
    }

    /// Whether `name in headers` asks for one header, and so needs none of the others.
    pub(super) fn is_header_name(&self, name: &Node, container: &Node) -> bool {
        let Kind::Path(index) = container.kind else { return false };
        let path = &self.paths[index];
        path.variable == Variable::Headers
            && path.steps.is_empty()
            && matches!(name.kind, Kind::Constant(Value::String(_)))
    }

    /// Marks a member as guarded everywhere if it is anywhere, as in `has(value.a) && value.a > 1`.
    pub(super) fn share_guards(&mut self) {
        let mut guarded = BTreeSet::new();
        for path in &self.paths {
            let indexes = (0..path.steps.len()).filter(|index| path.steps[*index].is_guarded);
            guarded.extend(indexes.map(|index| path.prefix(index + 1)));
        }
        for path in &mut self.paths {
            for index in 0..path.steps.len() {
                path.steps[index].is_guarded = guarded.contains(&path.prefix(index + 1));
            }
        }
    }
}
