//! Resolves a writer's schema against a reader's into a [`Plan`], as the specification says.

use std::collections::HashMap;
use std::mem::discriminant;

use weir_engine::json;

use super::decode::{FieldStep, Length, Plan, Step, StepId};
use super::logical_types::unit_of;
use super::{Field, Kind, Logical, Schema, Type, TypeId};

/// A writer's type, and what it is read as.
type Pair = (TypeId, Side, TypeId);

/// Whose schema the type that a [`Pair`] is read as belongs to. A field that the reader lacks is
/// read as it was written, and dropped.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Writer,
    Reader,
    /// Both types are the reader's, since the writer lacks the field.
    Default,
}

impl Plan {
    pub fn new(writer: &Schema, reader: Option<&Schema>) -> Self {
        let has_reader = reader.is_some();
        let reader = reader.unwrap_or(writer);
        let mut resolver = Resolver {
            writer: &writer.types,
            reader: &reader.types,
            pairs: Vec::new(),
            known: HashMap::new(),
        };
        resolver.step((writer.root, Side::Reader, reader.root));
        // This is a work list rather than recursion, since named types can form a chain of any
        // length.
        let mut steps = Vec::new();
        let mut meanings = Vec::new();
        while let Some(&pair) = resolver.pairs.get(steps.len()) {
            steps.push(resolver.resolve(pair));
            meanings.push(resolver.meaning(pair));
        }
        let read_as = Vec::from_iter(reader.tops().into_iter().map(|(_, id)| id));
        let type_name = |(_, written): (_, TypeId)| {
            let read = &reader.types[best_branch(&writer.types[written], &read_as, &reader.types)?];
            matches!(read.kind, Kind::Record { .. }).then(|| read.name.clone())
        };
        let type_names = writer.tops().into_iter().map(type_name).collect();
        Self { steps, meanings, type_names, has_reader, is_bare_bytes: writer.is_bare_bytes() }
    }
}

struct Resolver<'a> {
    writer: &'a [Type],
    reader: &'a [Type],
    /// The pair that each step resolves, indexed by [`StepId`].
    pairs: Vec<Pair>,
    known: HashMap<Pair, StepId>,
}

impl<'a> Resolver<'a> {
    fn step(&mut self, pair: Pair) -> StepId {
        *self.known.entry(pair).or_insert_with(|| {
            self.pairs.push(pair);
            self.pairs.len() - 1
        })
    }

    /// Returns the lists of types that a pair's first and last ids refer to.
    fn types(&self, side: Side) -> (&'a [Type], &'a [Type]) {
        match side {
            Side::Writer => (self.writer, self.writer),
            Side::Reader => (self.writer, self.reader),
            Side::Default => (self.reader, self.reader),
        }
    }

    fn meaning(&self, (written_id, side, read_id): Pair) -> Logical {
        let (writer, reader) = self.types(side);
        let written = &writer[written_id];
        let read = match &reader[read_id].kind {
            Kind::Union { branches, .. } => best_branch(written, branches, reader),
            _ => Some(read_id),
        };
        let of_reader = read.map(|id| reader[id].logical);
        of_reader.filter(|&logical| logical != Logical::None).unwrap_or(written.logical)
    }

    fn resolve(&mut self, (written_id, side, read_id): Pair) -> Step {
        let (writer, reader) = self.types(side);
        let written = &writer[written_id];
        let read = &reader[read_id];
        match (&written.kind, &read.kind) {
            (Kind::Union { branches, .. }, _) => {
                Step::Union(branches.iter().map(|&id| self.step((id, side, read_id))).collect())
            }
            (_, Kind::Union { branches, tagged }) => match best_branch(written, branches, reader) {
                Some(branch) if *tagged && !matches!(written.kind, Kind::Null) => {
                    Step::Tagged(label(&reader[branch].name), self.step((written_id, side, branch)))
                }
                Some(branch) => self.resolve((written_id, side, branch)),
                None => mismatch(written, read),
            },
            _ if !keeps_meaning(written.logical, read.logical) => Step::Mismatch(
                "it was written with another unit, scale or logical type than the reader's".into(),
            ),
            (Kind::Record { .. }, Kind::Record { .. })
            | (Kind::Enum { .. }, Kind::Enum { .. })
            | (Kind::Fixed(_), Kind::Fixed(_))
                if !read.answers_to(&written.name) =>
            {
                Step::Mismatch(format!(
                    "it is a `{}`, and not the reader's `{}`; if that is only a new name, add the \
                     old one to its `aliases`",
                    written.name, read.name
                ))
            }
            (Kind::Null, Kind::Null) => Step::Null,
            (Kind::Boolean, Kind::Boolean) => Step::Boolean,
            (Kind::Int, Kind::Int | Kind::Long) => Step::Int,
            (Kind::Long, Kind::Long) => Step::Long,
            (Kind::Int | Kind::Long, Kind::Float) => Step::LongAsFloat,
            (Kind::Int | Kind::Long, Kind::Double) => Step::LongAsDouble,
            (Kind::Float, Kind::Float) => Step::Float,
            (Kind::Float, Kind::Double) => Step::FloatAsDouble,
            (Kind::Double, Kind::Double) => Step::Double,
            (Kind::String | Kind::Bytes, Kind::String) => Step::String,
            (Kind::String | Kind::Bytes, Kind::Bytes) => Step::Bytes(Length::Written, read.logical),
            (&Kind::Fixed(size), &Kind::Fixed(wanted)) if size == wanted => {
                Step::Bytes(Length::Fixed(size), read.logical)
            }
            (Kind::Enum { symbols, .. }, Kind::Enum { symbols: known, default }) => Step::Enum(
                symbols.iter().map(|symbol| read_symbol(symbol, known, default.as_ref())).collect(),
            ),
            (&Kind::Array(items), &Kind::Array(to)) => Step::Array(self.step((items, side, to))),
            (&Kind::Map(values), &Kind::Map(to)) => Step::Map(self.step((values, side, to))),
            (Kind::Record { fields, positions }, Kind::Record { fields: wanted, .. }) => {
                self.record(fields, positions, side, wanted)
            }
            _ => mismatch(written, read),
        }
    }

    fn record(
        &mut self,
        written: &[Field],
        positions: &HashMap<String, usize>,
        side: Side,
        wanted: &[Field],
    ) -> Step {
        let mut read_as: Vec<Option<&Field>> = vec![None; written.len()];
        // A field's own name takes precedence over another field's alias.
        let (named, others): (Vec<_>, Vec<_>) =
            wanted.iter().partition(|field| positions.contains_key(&field.name));
        let mut defaults = Vec::new();
        let mut defaulted = Vec::new();
        for field in named.into_iter().chain(others) {
            let names = std::iter::once(&field.name).chain(&field.aliases);
            let mut found = names.filter_map(|name| positions.get(name));
            match (found.find(|&&position| read_as[position].is_none()), &field.default) {
                (Some(&position), _) => read_as[position] = Some(field),
                (None, Some(default)) => {
                    defaults.extend([&label(&field.name)[..], default, b","].concat());
                    defaulted.push(FieldStep {
                        name: field.name.clone(),
                        label: label(&field.name),
                        step: self.step((field.of, Side::Default, field.of)),
                    });
                }
                (None, None) => {
                    return Step::Mismatch(format!(
                        "it was written without the field `{}`, for which the reader has no default",
                        field.name
                    ));
                }
            }
        }
        let fields = written.iter().zip(read_as).map(|(field, read)| FieldStep {
            name: read.unwrap_or(field).name.clone(),
            label: read.map(|read| label(&read.name)).unwrap_or_default(),
            step: self.step(match read {
                Some(read) => (field.of, side, read.of),
                None => (field.of, Side::Writer, field.of),
            }),
        });
        Step::Record { fields: fields.collect(), defaults, defaulted }
    }
}

/// Chooses the branch of a reader's union for a written type: the same type, else one of that name,
/// else one that it can be promoted to.
fn best_branch(written: &Type, branches: &[TypeId], types: &[Type]) -> Option<TypeId> {
    let find = |suits: &dyn Fn(&Type) -> bool| {
        branches.iter().copied().find(|&branch| suits(&types[branch]))
    };
    let is_kin = |read: &Type| discriminant(&read.kind) == discriminant(&written.kind);
    let is_namesake = |read: &Type| is_kin(read) && read.answers_to(&written.name);
    let is_wider = |read: &Type| {
        matches!(
            (&written.kind, &read.kind),
            (Kind::Int, Kind::Long)
                | (Kind::Int | Kind::Long, Kind::Float)
                | (Kind::Int | Kind::Long | Kind::Float, Kind::Double)
                | (Kind::String, Kind::Bytes)
                | (Kind::Bytes, Kind::String)
        )
    };
    find(&|read| is_kin(read) && read.name == written.name)
        .or_else(|| find(&is_namesake))
        .or_else(|| find(&is_wider))
}

/// Whether a value means the same under both logical types. Milliseconds read as microseconds, or
/// cents as whole units, would be silently wrong.
fn keeps_meaning(written: Logical, read: Logical) -> bool {
    match (written, read) {
        (Logical::None, _) | (_, Logical::None) => true,
        (Logical::Decimal { scale, .. }, Logical::Decimal { scale: wanted, .. }) => scale == wanted,
        (Logical::Connect(_), _) | (_, Logical::Connect(_)) => {
            unit_of(written).zip(unit_of(read)).is_none_or(|(written, read)| written == read)
        }
        _ => written == read,
    }
}

fn read_symbol(
    symbol: &String,
    known: &[String],
    default: Option<&String>,
) -> Result<Vec<u8>, String> {
    let read = known.contains(symbol).then_some(symbol).or(default);
    let read = read.ok_or_else(|| format!("the reader's enum has no `{symbol}` and no default"))?;
    let mut out = Vec::new();
    json::write(read, &mut out);
    Ok(out)
}

fn label(name: &str) -> Vec<u8> {
    let mut out = Vec::new();
    json::write_name(name, &mut out);
    out
}

fn mismatch(written: &Type, read: &Type) -> Step {
    let written = &written.name;
    let read = &read.name;
    Step::Mismatch(format!(
        "it was written as `{written}`, which does not fit the reader's `{read}`"
    ))
}
