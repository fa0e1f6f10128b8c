//! Describes those parts of a reader's messages that decide a record's JSON.

use prost_reflect::{Kind, MessageDescriptor};

/// Returns a text that is equal for messages that differ only in what JSON does not show: names of
/// types, comments, the order of fields, or an integer's width.
pub fn shape(mut met: Vec<MessageDescriptor>) -> String {
    let mut shape = String::new();
    let mut next = 0;
    while let Some(message) = met.get(next).cloned() {
        // Fields come in the order of their numbers.
        for field in message.fields() {
            let of = match field.kind() {
                Kind::Int32 | Kind::Int64 => "int".to_owned(),
                Kind::Uint32 | Kind::Uint64 => "uint".to_owned(),
                Kind::Sint32 | Kind::Sint64 => "sint".to_owned(),
                Kind::Enum(of) => {
                    of.values().map(|it| format!("{}={} ", it.name(), it.number())).collect()
                }
                Kind::Message(of) if super::WellKnown::of(&of).is_some() => of.name().to_owned(),
                // Messages are numbered in the order in which they are met, since they may form
                // cycles.
                Kind::Message(of) => {
                    let known = met.iter().position(|known| *known == of).unwrap_or(met.len());
                    met.extend((known == met.len()).then_some(of));
                    format!("message {known}")
                }
                scalar => format!("{scalar:?}"),
            };
            let number = field.number();
            let name = field.name();
            let form = [field.is_list(), field.is_map(), field.supports_presence()];
            let default = field.field_descriptor_proto().default_value();
            shape += &format!("{number} {name} {of} {form:?} {default},");
        }
        shape.push('\n');
        next += 1;
    }
    shape
}
