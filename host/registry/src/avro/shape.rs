//! Describes those parts of a reader's schema that decide a record's JSON.

use std::fmt::Write;

use super::{Kind, Logical, Schema, TypeId};

impl Schema {
    /// Returns a text that is equal for schemas that differ only in what JSON does not show: names
    /// of types, comments, the order of fields, an integer's width, or whether a field may also be
    /// null.
    pub fn shape(&self) -> String {
        let mut met = vec![self.shown_as(self.root)];
        let mut shape = String::new();
        let mut next = 0;
        while let Some(&id) = met.get(next) {
            // Types are numbered in the order in which they are met, since they may form cycles.
            let mut number = |id| {
                let id = self.shown_as(id);
                met.iter().position(|&known| known == id).unwrap_or_else(|| {
                    met.push(id);
                    met.len() - 1
                })
            };
            let of = &self.types[id];
            // Writing to a string cannot fail.
            let _ = match (&of.kind, of.logical) {
                (_, Logical::Decimal { scale, .. }) => write!(shape, "decimal {scale}"),
                (_, Logical::Uuid) => write!(shape, "uuid"),
                (Kind::Int | Kind::Long, _) => write!(shape, "integer"),
                (Kind::Bytes | Kind::Fixed(_), _) => write!(shape, "bytes"),
                (Kind::Enum { default: None, .. }, _) => write!(shape, "enum"),
                (Kind::Enum { symbols, default: Some(default) }, _) => {
                    write!(shape, "enum {} or {default}", symbols.join(" "))
                }
                (&Kind::Array(of_items), _) | (&Kind::Map(of_items), _) => {
                    write!(shape, "{} {}", of.name, number(of_items))
                }
                (Kind::Record { fields, .. }, _) => {
                    let mut fields = Vec::from_iter(fields);
                    fields.sort_by_key(|field| &field.name);
                    fields.into_iter().try_for_each(|field| {
                        let default = field.default.as_deref().unwrap_or_default();
                        let default = String::from_utf8_lossy(default);
                        write!(shape, "{}:{}={default},", field.name, number(field.of))
                    })
                }
                (Kind::Union { branches, tagged }, _) => branches.iter().try_for_each(|&branch| {
                    let tag = if *tagged { &self.types[branch].name } else { "" };
                    write!(shape, "{tag}:{}|", number(branch))
                }),
                _ => write!(shape, "{}", of.name),
            };
            shape.push('\n');
            next += 1;
        }
        shape
    }

    /// A union of null and one other type is shown as that type.
    fn shown_as(&self, id: TypeId) -> TypeId {
        let Kind::Union { branches, .. } = &self.types[id].kind else { return id };
        let mut others = branches.iter().filter(|&&it| !matches!(self.types[it].kind, Kind::Null));
        match (others.next(), others.next()) {
            (Some(&only), None) => only,
            _ => id,
        }
    }
}
