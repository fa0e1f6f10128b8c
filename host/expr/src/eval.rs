//! Evaluates a compiled expression.

use crate::error::{Fault, excerpt};
use crate::functions::call::{Call, Function, MAX_ARGS, Prepared};
use crate::inputs::{Inputs, Route};
use crate::limits::Budget;
use crate::number::Number;
use crate::operators::{Relation, in_range};
use crate::tree::{Item, Kind, Loop, Macro, MemberPath, Node};
use crate::types::Type;
use crate::value::{ELEMENT_BYTES, Value};

/// What a failure that `&&` or `||` may yet absorb counts, since its message takes time to make.
const FAULT_STEPS: usize = 20;

pub(crate) struct Evaluator<'e, 'a> {
    inputs: &'e Inputs<'a>,
    paths: &'e [MemberPath],
    routes: &'e [Route],
    locals: Vec<Value<'a>>,
    budget: &'e mut Budget,
}

impl<'e, 'a> Evaluator<'e, 'a> {
    pub fn new(
        inputs: &'e Inputs<'a>,
        paths: &'e [MemberPath],
        routes: &'e [Route],
        budget: &'e mut Budget,
    ) -> Self {
        Self { inputs, paths, routes, locals: Vec::new(), budget }
    }

    /// Gives a part of the record unparsed, so that a copy keeps its text.
    #[inline]
    pub fn value(&mut self, node: &'a Node) -> Result<Value<'a>, Fault> {
        let value = match &node.kind {
            Kind::Path(index) => self.inputs.get(&self.paths[*index], &self.routes[*index]),
            _ => self.compute(node),
        };
        // Every operation takes time in proportion to its operands, so this bounds them all.
        value
            .and_then(|value| {
                self.budget.spend_steps(1)?;
                self.budget.spend_bytes(value.weight()).map(|()| value)
            })
            .map_err(|fault| fault.at(&node.span))
    }

    #[inline]
    pub fn parsed(&mut self, node: &'a Node) -> Result<Value<'a>, Fault> {
        self.value(node)?.parsed().map_err(|fault| fault.at(&node.span))
    }

    pub fn test(&mut self, node: &'a Node) -> Result<bool, Fault> {
        let truth = match &node.kind {
            Kind::Not(operand) => self.test(operand).map(|truth| !truth),
            Kind::Logic { decisive, operands } => {
                self.decide(*decisive, operands.iter(), Self::test)
            }
            Kind::Relation(relation, operands) => self.relate(*relation, operands),
            _ => match self.parsed(node)? {
                Value::Bool(truth) => Ok(truth),
                other => Err(other.unexpected(&[Type::Bool])),
            },
        };
        self.budget.spend_steps(1).and(truth).map_err(|fault| fault.at(&node.span))
    }

    fn compute(&mut self, node: &'a Node) -> Result<Value<'a>, Fault> {
        match &node.kind {
            Kind::Constant(value) => Ok(value.borrowed()),
            Kind::Path(_) => self.value(node),
            Kind::Local(index) => Ok(self.locals[*index].clone()),
            Kind::Index(operands) => self.index(operands, node.is_optional),
            Kind::Not(_) | Kind::Logic { .. } | Kind::Relation(..) => {
                self.test(node).map(Value::Bool)
            }
            Kind::Negate(operand) => match self.parsed(operand)? {
                Value::Number(number) => Ok(Value::Number(Number::ZERO.checked_sub(&number)?)),
                Value::Duration(millis) => in_range(millis.checked_neg()).map(Value::Duration),
                other => Err(other.unexpected(&[Type::Number, Type::Duration])),
            },
            Kind::Arithmetic(operator, operands) => {
                operator.apply(self.parsed(&operands[0])?, self.parsed(&operands[1])?)
            }
            Kind::Conditional(parts) => {
                let branch = if self.test(&parts[0])? { &parts[1] } else { &parts[2] };
                self.value(branch)
            }
            Kind::List(items) => {
                let values = items.iter().filter_map(|item| self.item(item).transpose());
                values.collect::<Result<_, _>>().map(Value::List)
            }
            Kind::Map(entries) => self.map(entries),
            Kind::IsPresent(operand) => {
                Ok(Value::Bool(!matches!(self.value(operand)?, Value::Empty)))
            }
            Kind::First { skips_null, operands } => self.first(operands, *skips_null),
            Kind::Call { function, args, prepared } => self.call(function, args, prepared),
            Kind::Loop(comprehension) => self.comprehend(comprehension),
        }
    }

    /// Any operand can decide the result, even after another has failed.
    fn decide<T>(
        &mut self,
        decisive: bool,
        operands: impl Iterator<Item = T>,
        mut test: impl FnMut(&mut Self, T) -> Result<bool, Fault>,
    ) -> Result<bool, Fault> {
        let mut first_fault = None;
        for operand in operands {
            match test(self, operand) {
                Ok(truth) if truth == decisive => return Ok(decisive),
                Ok(_) => {}
                Err(fault) if self.budget.is_spent() => return Err(fault),
                Err(fault) => {
                    self.budget.spend_steps(FAULT_STEPS)?;
                    first_fault.get_or_insert(fault);
                }
            }
        }
        first_fault.map_or(Ok(!decisive), Err)
    }

    fn relate(&mut self, relation: Relation, operands: &'a [Node; 2]) -> Result<bool, Fault> {
        let left = self.value(&operands[0])?;
        // The type alone settles a comparison with null, even for a value that cannot be parsed.
        let stays_raw = matches!(operands[1].kind, Kind::Constant(Value::Null))
            || matches!(left.type_of(), Type::List | Type::Map);
        let left = if stays_raw { left } else { left.parsed()? };
        match &operands[1].kind {
            // This spares a copy of the list in `x in [...]`.
            Kind::Constant(right) => {
                self.budget.spend_bytes(right.weight())?;
                relation.holds(&left, right)
            }
            _ => relation.holds(&left, &self.value(&operands[1])?),
        }
    }

    fn index(&mut self, operands: &'a [Node; 2], is_optional: bool) -> Result<Value<'a>, Fault> {
        let computed;
        let container = match &operands[0].kind {
            // This spares a copy of a table to look something up in.
            Kind::Constant(table) => self.budget.spend_bytes(table.weight()).map(|()| table)?,
            _ => {
                computed = match self.value(&operands[0])? {
                    list if list.type_of() == Type::List => list.parsed()?,
                    other => other,
                };
                &computed
            }
        };
        let index = self.parsed(&operands[1])?;
        let found = match (container, &index) {
            (Value::List(list), Value::Number(number)) => {
                let position = number.to_i64().and_then(|whole| usize::try_from(whole).ok());
                position.and_then(|position| list.get(position).cloned())
            }
            _ if index.is_nothing() => None,
            _ => container.member(&index.borrowed().into_name()?),
        };
        match found {
            Some(value) => Ok(value),
            None if is_optional => Ok(Value::Empty),
            None => Err(not_found(container, &index)),
        }
    }

    fn item(&mut self, item: &'a Item) -> Result<Option<Value<'a>>, Fault> {
        match self.value(&item.value)? {
            Value::Empty if item.skips_empty => Ok(None),
            Value::Empty => Err(empty_element().at(&item.value.span)),
            value => Ok(Some(value)),
        }
    }

    fn map(&mut self, entries: &'a [(Node, Item)]) -> Result<Value<'a>, Fault> {
        let mut members = Vec::with_capacity(entries.len());
        for (key, item) in entries {
            let name = self.value(key)?.into_name().map_err(|fault| fault.at(&key.span))?;
            self.budget.spend_bytes(members.len())?;
            if members.iter().any(|(other, _)| *other == name) {
                let message = format!("the map has the key {} twice", excerpt(&name));
                return Err(Fault::new(message).at(&key.span));
            }
            members.extend(self.item(item)?.map(|value| (name, value)));
        }
        Ok(Value::Map(members))
    }

    fn first(&mut self, operands: &'a [Node], skips_null: bool) -> Result<Value<'a>, Fault> {
        let mut value = Value::Empty;
        for operand in operands {
            value = self.value(operand)?;
            if !(matches!(value, Value::Empty) || (skips_null && value.is_nothing())) {
                break;
            }
        }
        Ok(value)
    }

    fn call(
        &mut self,
        function: &Function,
        nodes: &'a [Node],
        prepared: &Prepared,
    ) -> Result<Value<'a>, Fault> {
        let mut args: [Value<'a>; MAX_ARGS] = Default::default();
        for ((arg, node), param) in args.iter_mut().zip(nodes).zip(function.params) {
            *arg = self.parsed(node)?;
            if !param.types().contains(&arg.type_of()) {
                return Err(arg.unexpected(param.types()).at(&node.span));
            }
        }
        (function.run)(&mut Call { args, prepared, budget: self.budget })
    }

    fn comprehend(&mut self, comprehension: &'a Loop) -> Result<Value<'a>, Fault> {
        let Loop { kind, range, condition, body } = comprehension;
        if *kind == Macro::OptMap {
            return match self.value(range)? {
                Value::Empty => Ok(Value::Empty),
                value => self.with_local(value, |this| this.value(body)),
            };
        }
        let elements = match self.parsed(range)? {
            Value::List(elements) => elements,
            Value::Map(members) => {
                members.into_iter().map(|(name, _)| Value::String(name)).collect()
            }
            other => return Err(other.unexpected(&[Type::List, Type::Map]).at(&range.span)),
        };
        self.budget.spend_bytes(elements.len() * ELEMENT_BYTES)?;
        if let Macro::All | Macro::Exists = kind {
            let test = |this: &mut Self, element| this.with_local(element, |this| this.test(body));
            return self
                .decide(*kind == Macro::Exists, elements.into_iter(), test)
                .map(Value::Bool);
        }
        let mut results = Vec::new();
        for element in elements {
            results.extend(self.with_local(element, |this| match (kind, condition) {
                (Macro::Map, Some(condition)) if !this.test(condition)? => Ok(None),
                (Macro::Map, _) => match this.value(body)? {
                    Value::Empty => Err(empty_element().at(&body.span)),
                    value => Ok(Some(value)),
                },
                _ => Ok(this.test(body)?.then(|| this.locals.last().cloned()).flatten()),
            })?);
        }
        Ok(match kind {
            Macro::ExistsOne => Value::Bool(results.len() == 1),
            _ => Value::List(results),
        })
    }

    fn with_local<T>(&mut self, local: Value<'a>, run: impl FnOnce(&mut Self) -> T) -> T {
        self.locals.push(local);
        let result = run(self);
        self.locals.pop();
        result
    }
}

#[cold]
fn empty_element() -> Fault {
    Fault::new(
        "a list or a map cannot hold an empty optional; give it a default with `.orValue(…)`, or \
         leave it out with `[?…]` or `{?\"name\": …}`",
    )
}

#[cold]
fn not_found(container: &Value<'_>, index: &Value<'_>) -> Fault {
    let wanted = match index {
        Value::String(name) => format!("member {}", excerpt(name)),
        Value::Number(number) => format!("element {number}"),
        other => format!("member for {}", other.type_of()),
    };
    let place = match container {
        Value::List(list) => format!("a list of {}", list.len()),
        other => other.type_of().to_string(),
    };
    Fault::new(format!("there is no {wanted} in {place}; `.?name` or `[?index]` allows for that"))
}
