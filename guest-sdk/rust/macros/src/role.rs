//! The attributes that say what a function is for.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprLit, Ident, Lit, LitInt, Meta, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Filter,
    MapValues,
    Map,
    FlatMap,
    Branch,
    Key,
    Timestamp,
    Partitioner,
    Joiner,
    Aggregator,
    Reducer,
    Processor,
    Initial,
    Subtract,
    Merge,
    Finish,
    Migrate,
    Timer,
    Schedule,
}

pub struct Spec {
    pub role: Role,
    pub name: &'static str,
    /// What its ordinary parameters are, in order.
    pub parameters: &'static [&'static str],
    /// The roles of the functions that it can complete. Empty if it stands alone.
    pub completes: &'static [Role],
}

const fn spec(
    role: Role,
    name: &'static str,
    parameters: &'static [&'static str],
    completes: &'static [Role],
) -> Spec {
    Spec { role, name, parameters, completes }
}

const VALUE: &[&str] = &["the value"];
const UPDATE: &[&str] = &["the accumulator", "the value"];
const FOLDS: &[Role] = &[Role::Aggregator, Role::Reducer];
const STATEFUL: &[Role] = &[Role::Aggregator, Role::Reducer, Role::Processor];

pub const SPECS: &[Spec] = &[
    spec(Role::Filter, "filter", VALUE, &[]),
    spec(Role::MapValues, "map_values", VALUE, &[]),
    spec(Role::Map, "map", VALUE, &[]),
    spec(Role::FlatMap, "flat_map", VALUE, &[]),
    spec(Role::Branch, "branch", VALUE, &[]),
    spec(Role::Key, "key", VALUE, &[]),
    spec(Role::Timestamp, "timestamp", VALUE, &[]),
    spec(Role::Partitioner, "partitioner", &["the key", "the partition count"], &[]),
    spec(Role::Joiner, "joiner", &["the left value", "the right value"], &[]),
    spec(Role::Aggregator, "aggregator", UPDATE, &[]),
    spec(Role::Reducer, "reducer", UPDATE, &[]),
    spec(Role::Processor, "processor", VALUE, &[]),
    spec(Role::Initial, "initial", &[], &[Role::Aggregator]),
    spec(Role::Subtract, "subtract", UPDATE, FOLDS),
    spec(Role::Merge, "merge", &["the accumulator", "another accumulator"], FOLDS),
    spec(Role::Finish, "finish", &["the accumulator"], &[Role::Aggregator]),
    spec(
        Role::Migrate,
        "migrate",
        &["the stored version", "the stored value", "the store's name"],
        STATEFUL,
    ),
    spec(Role::Timer, "timer", &["the timer's name"], &[Role::Processor]),
    spec(Role::Schedule, "schedule", &[], &[Role::Processor]),
];

/// One attribute, such as `#[schedule(dedupe, every = "10s")]`.
pub struct Marker {
    pub spec: &'static Spec,
    pub span: Span,
    /// The function that this one completes.
    pub owner: Option<Ident>,
    pub version: u32,
    /// An expression of type `Duration`, which may use `binding`.
    pub every: Option<TokenStream>,
    pub wall_clock: bool,
}

impl Marker {
    /// `None` if the attribute is not one of weir's.
    pub fn parse(attribute: &Attribute) -> Result<Option<Self>> {
        let Some(spec) = SPECS.iter().find(|spec| attribute.path().is_ident(spec.name)) else {
            return Ok(None);
        };
        let span = attribute.path().span();
        let mut marker =
            Self { spec, span, owner: None, version: 0, every: None, wall_clock: false };
        if !matches!(attribute.meta, Meta::Path(_)) {
            attribute.parse_nested_meta(|option| marker.parse_option(&option))?;
        }
        let complete = spec.completes.is_empty()
            || marker.owner.is_some() && (spec.role != Role::Schedule || marker.every.is_some());
        if complete { Ok(Some(marker)) } else { Err(Error::new(span, marker.usage())) }
    }

    fn parse_option(&mut self, option: &ParseNestedMeta) -> Result<()> {
        let name = option.path.require_ident()?;
        let bare = !option.input.peek(syn::Token![=]);
        match (self.spec.role, name.to_string().as_str()) {
            _ if bare && self.owner.is_none() && !self.spec.completes.is_empty() => {
                self.owner = Some(name.unraw());
            }
            (role, "version") if STATEFUL.contains(&role) => {
                self.version = option.value()?.parse::<LitInt>()?.base10_parse()?;
            }
            (Role::Schedule, "every") => self.every = Some(interval(&option.value()?.parse()?)?),
            (Role::Schedule, "wall_clock") if bare => self.wall_clock = true,
            _ => return Err(option.error(self.usage())),
        }
        Ok(())
    }

    fn usage(&self) -> String {
        let name = self.spec.name;
        match self.spec.role {
            Role::Schedule => {
                "write `#[schedule(PROCESSOR, every = \"10s\")]`, optionally with `wall_clock`"
                    .into()
            }
            role if STATEFUL.contains(&role) => {
                format!("write `#[{name}]` or `#[{name}(version = 1)]`")
            }
            _ if self.spec.completes.is_empty() => format!("`#[{name}]` takes no options"),
            _ => {
                format!("write `#[{name}(FUNCTION)]`, naming the function that this one completes")
            }
        }
    }
}

/// A literal such as `"10s"`, or a function from the settings to a `Duration`.
fn interval(every: &Expr) -> Result<TokenStream> {
    let Expr::Lit(ExprLit { lit, .. }) = every else {
        return Ok(quote!((#every)(&binding.settings()?)));
    };
    let text = if let Lit::Str(text) = lit { text.value() } else { String::new() };
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let milliseconds = units.iter().find_map(|(unit, length)| {
        text.strip_suffix(unit)?
            .parse::<u64>()
            .ok()?
            .checked_mul(*length)
            .filter(|&total| total > 0)
    });
    let problem = "expected an interval such as \"250ms\", \"30s\", \"5m\", \"2h\" or \"7d\"";
    let milliseconds = milliseconds.ok_or_else(|| Error::new(lit.span(), problem))?;
    Ok(quote!(::std::time::Duration::from_millis(#milliseconds)))
}
