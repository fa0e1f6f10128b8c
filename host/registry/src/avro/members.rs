//! Finds the members that a reader's schema gives an object in a record's JSON.

use weir_pipeline::KnownMembers;

use super::{Kind, Schema, TypeId};

impl Schema {
    /// Returns the members of the object at `path`, unless that is a map or no object.
    pub fn members(&self, path: &[&str]) -> Option<KnownMembers> {
        let mut members = self.members_of(self.root)?;
        for step in path {
            members = self.members_of(members.iter().find(|(name, _)| name == step)?.1)?;
        }
        let names = members.into_iter().map(|(name, _)| name.to_owned()).collect();
        Some(KnownMembers { names, is_open: false })
    }

    fn members_of(&self, id: TypeId) -> Option<Vec<(&str, TypeId)>> {
        match &self.types[id].kind {
            Kind::Record { fields, .. } => {
                Some(fields.iter().map(|field| (&*field.name, field.of)).collect())
            }
            Kind::Union { branches, tagged: true } => {
                Some(branches.iter().map(|&id| (&*self.types[id].name, id)).collect())
            }
            // At most one of its branches is an object.
            Kind::Union { branches, .. } => branches.iter().find_map(|&id| self.members_of(id)),
            _ => None,
        }
    }
}
