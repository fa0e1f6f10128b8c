//! Reads the functions that are made of expressions. Lowering compiles them, once it knows their
//! inputs.

use super::item::{Fields, Item, every};
use crate::spec::{ExpressionText, FunctionForm, FunctionSpec, MemberSpec};
use crate::suggest;
use crate::topology::AggregateKind;
use crate::yaml::Kind;

const MAX_MEMBERS: usize = 1000;
const MAX_AGGREGATES: usize = 100;
const OPTIONS: [&str; 4] = ["where", "at", "by", "n"];
const MAX_TOP: u32 = 1000;

impl Item<'_> {
    /// Reads one expression. Here YAML's `null` is the language's.
    pub fn expression(self) -> Option<ExpressionText> {
        let (text, is_quoted) = match &self.value.kind {
            Kind::Scalar { text, plain: true } if &**text == "null" => ("null", false),
            Kind::Scalar { text, .. } if text.contains("${") => {
                let help = "every instance must agree on it, so write the value out; the text \
                            `${` is `\\x24{` in a string";
                return self.fail("an expression cannot come from `${..}`", help);
            }
            Kind::Scalar { plain, .. } => (self.literal("an expression")?, !plain),
            _ => {
                let message = format!("YAML reads `{}` as its own list or mapping", self.key);
                return self.fail(message, "put the expression in single quotes");
            }
        };
        Some(ExpressionText { text: text.to_owned(), span: self.value.span, is_quoted })
    }

    /// Reads the value of `expr` as a function.
    pub fn expression_function(self) -> Option<FunctionSpec> {
        let expression = self.expression()?;
        let label = format!("`{}`", Vec::from_iter(expression.text.split_whitespace()).join(" "));
        Some(self.function_of(label, FunctionForm::Expression(expression)))
    }

    fn function_of(self, label: String, form: FunctionForm) -> FunctionSpec {
        FunctionSpec { form, label, span: self.value.span }
    }

    fn members(self, expected: &str, most: usize) -> Option<Vec<Self>> {
        let members = self.entries(expected)?;
        if let Some(extra) = members.get(most) {
            extra.refuse_key(
                "there are too many members",
                format!("`{}` may have {most}", self.key),
            );
            return None;
        }
        Some(members)
    }

    /// Reads `{ NAME: EXPR, … }`.
    pub fn named_expressions(self) -> Option<Vec<(String, ExpressionText)>> {
        let members = self.members("`{ NAME: EXPRESSION, ... }`", MAX_MEMBERS)?;
        every(members.into_iter().map(|item| Some((item.key.to_owned(), item.expression()?))))
    }

    pub fn select(self) -> Option<FunctionSpec> {
        let members = self.named_expressions()?;
        if members.is_empty() {
            return self.fail("`select` has no members", "expected `{ NAME: EXPRESSION, ... }`");
        }
        Some(
            self.function_of(listed(members.iter().map(|it| &it.0)), FunctionForm::Select(members)),
        )
    }

    /// `node` may have a `drop`.
    pub fn set(self, node: &Fields<'_>) -> Option<FunctionSpec> {
        let members = self.named_expressions()?;
        let dropped = |item: Item<'_>| match item.literal("a member's name")? {
            name if members.iter().any(|(set, _)| set == name) => {
                item.fail(format!("`{name}` is both set and dropped"), "remove one of the two")
            }
            // A masked member that stayed in place would be a leak.
            name if name.contains('.') => item.fail(
                "`drop` takes the names of the value's own members, not paths",
                "to change a nested object, `set` it to a map of the members that stay",
            ),
            name => Some(name.to_owned()),
        };
        let drop = node.read("drop", |item| item.one_or_more(dropped)).unwrap_or_default();
        if let Some(item) = self.entries("")?.into_iter().find(|item| item.key.contains('.')) {
            item.refuse_key(
                "`set` takes the names of the value's own members, not paths",
                "set the outer member to a map, or use `select` for a name with a dot in it",
            );
        }
        let mut label = listed(members.iter().map(|it| &it.0));
        if !drop.is_empty() {
            label = format!("{label}, drop {}", listed(&drop));
        }
        Some(self.function_of(label, FunctionForm::Set { members, drop }))
    }

    /// Reads the members of a built-in aggregate.
    pub fn aggregates(self) -> Option<FunctionSpec> {
        let expected = "`{ NAME: { sum: EXPRESSION }, ... }`";
        let members = every(self.members(expected, MAX_AGGREGATES)?.into_iter().map(member))?;
        if members.is_empty() {
            return self.fail("`aggregate` has no members", format!("expected {expected}"));
        }
        let each = members.iter().map(|it| format!("{} ({})", it.name, it.kind.name()));
        Some(self.function_of(listed(each), FunctionForm::Aggregate(members)))
    }
}

fn listed(names: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(names.into_iter().map(|name| name.to_string())).join(", ")
}

fn member(item: Item<'_>) -> Option<MemberSpec> {
    let kinds = AggregateKind::ALL.map(AggregateKind::name);
    if !item.is_map() && kinds.contains(&item.key) {
        let help = format!("give it a name: `NAME: {{ {}: ... }}`", item.key);
        item.refuse_key(format!("`{}` is a kind of member, not a member", item.key), help);
        return None;
    }
    let call = item.located(()).written;
    if let Some((kind, input)) = call.strip_suffix(')').and_then(|call| call.split_once('('))
        && kinds.contains(&kind)
    {
        let input = if matches!(input, "" | "*") { "{}" } else { input };
        return item
            .fail("a member is a mapping, not a call", format!("write `{{ {kind}: {input} }}`"));
    }
    let fields = item.fields(&[&kinds[..], &OPTIONS].concat())?;
    let mut given =
        AggregateKind::ALL.into_iter().filter_map(|it| Some((it, fields.get(it.name())?)));
    let Some((kind, input)) = given.next() else {
        if item.entries("")?.iter().all(|entry| OPTIONS.contains(&entry.key)) {
            let help = format!("add {}", suggest::one_of(&kinds));
            item.refuse_key(format!("`{}` needs a kind", item.key), help);
        }
        return None;
    };
    if let Some((_, second)) = given.next() {
        let message = format!("a member cannot be both `{}` and `{}`", input.key, second.key);
        second.refuse_key(message, "give each a name of its own");
    }
    for (key, taker) in [("at", "approx_percentile"), ("by", "top"), ("n", "top")] {
        if let Some(option) = fields.get(key).filter(|_| taker != input.key) {
            let message = format!("`{}` does not take `{key}`", input.key);
            option.refuse_key(message, format!("it goes with `{taker}`"));
        }
    }
    let kind = match kind {
        AggregateKind::ApproxPercentile(_) => {
            AggregateKind::ApproxPercentile(percentage(fields.require("at", "95")?)?)
        }
        AggregateKind::Top(_) => {
            let count = fields.require("n", "10")?;
            count.literal("a number")?;
            AggregateKind::Top(count.number(1..=MAX_TOP)? as usize)
        }
        kind => kind,
    };
    let counts_rows = kind == AggregateKind::Count && (input.is_map() || input.value.is_null());
    Some(MemberSpec {
        name: item.key_as_name("a member")?,
        kind,
        input: if counts_rows {
            input.fields(&[]).map(|_| None)?
        } else {
            Some(input.expression()?)
        },
        condition: fields.read("where", Item::expression),
        rank: fields.read("by", Item::expression),
    })
}

fn percentage(item: Item<'_>) -> Option<f64> {
    let expected = "a percentage from 1 to 100, such as `95` or `99.9`";
    match item.literal(expected)?.parse::<f64>() {
        // Elsewhere 0.95 is the 95th percentile.
        Ok(at) if 0.0 < at && at < 1.0 => item.fail(
            "`at` is a percentage, not a fraction",
            format!("did you mean `{}`?", (at * 1e6_f64).round() / 1e4),
        ),
        Ok(at) if (0.0..=100.0).contains(&at) => Some(at),
        _ => item.expected(expected),
    }
}
