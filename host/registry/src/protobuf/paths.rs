//! Follows a path through a message's JSON, to find what its schema says of the value there.

use prost_reflect::{Kind, MessageDescriptor};
use weir_engine::format::logical::LogicalType;
use weir_pipeline::KnownMembers;

use super::{Schema, WellKnown, is_builtin};

impl Schema {
    /// Returns every message that a record may name through a registry, nested and imported ones
    /// too.
    pub fn readable_messages(&self) -> Vec<MessageDescriptor> {
        let is_own = |it: &MessageDescriptor| !is_builtin(it.parent_file().name());
        self.file
            .parent_pool()
            .all_messages()
            .filter(|it| is_own(it) && !it.is_map_entry())
            .collect()
    }
}

/// Returns the members that any of `messages` gives the object at `path`, unless any name may stand
/// there or it is no object.
pub fn members(mut messages: Vec<MessageDescriptor>, path: &[&str]) -> Option<KnownMembers> {
    for name in path {
        let mut children = Vec::new();
        for field in messages.iter().filter_map(|message| message.get_field_by_name(name)) {
            let Kind::Message(child) = field.kind() else { continue };
            if field.is_map() || field.is_list() || WellKnown::of(&child).is_some() {
                return None;
            }
            if !children.contains(&child) {
                children.push(child);
            }
        }
        messages = children;
    }
    let names = messages.iter().flat_map(|it| it.fields()).map(|it| it.name().to_owned()).collect();
    (!messages.is_empty()).then_some(KnownMembers { names, is_open: false })
}

/// Finds the decimals that Confluent's converter for Kafka Connect writes. It keeps no name of a
/// type that is only a number, so times have none.
pub fn logical_type(mut message: MessageDescriptor, path: &[String]) -> Option<LogicalType> {
    let mut names = path.iter();
    while let Some(name) = names.next() {
        let field = message.get_field_by_name(name)?;
        message = field.kind().as_message()?.clone();
        if field.is_list() || field.is_map() {
            names.next()?;
        }
        if field.is_map() {
            message = message.map_entry_value_field().kind().as_message()?.clone();
        }
    }
    let is_decimal =
        message.full_name() == "confluent.type.Decimal" || message.name() == "VariableScaleDecimal";
    is_decimal.then_some(LogicalType::DecimalParts)
}
