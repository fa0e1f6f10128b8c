//! The types that a whole record may have: the schema's one record, or those of its union.

use super::{Kind, Schema, Type, TypeId};

impl Schema {
    /// Returns the types at the top of the schema, each with its position if they are a union's
    /// branches.
    pub(super) fn tops(&self) -> Vec<(Option<usize>, TypeId)> {
        match &self.types[self.root].kind {
            Kind::Union { branches, .. } => (0..).map(Some).zip(branches.iter().copied()).collect(),
            _ => vec![(None, self.root)],
        }
    }

    fn records(&self) -> impl Iterator<Item = (Option<usize>, &Type)> {
        let tops = self.tops().into_iter().map(|(branch, id)| (branch, &self.types[id]));
        tops.filter(|(_, of)| matches!(of.kind, Kind::Record { .. }))
    }

    pub fn type_names(&self) -> Vec<String> {
        self.records().map(|(_, of)| of.name.clone()).collect()
    }

    /// Finds the top record that would read a record of this name, and returns its position if it
    /// is a union's branch.
    pub fn find_type(&self, name: &str) -> Option<Option<usize>> {
        let exact = self.records().find(|(_, of)| of.name == name);
        exact.or_else(|| self.records().find(|(_, of)| of.answers_to(name))).map(|found| found.0)
    }
}
