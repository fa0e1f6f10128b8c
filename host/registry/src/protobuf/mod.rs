//! The Protobuf format: its schemas, and the indexes by which a record names its message.

mod builtin;
mod decode;
mod encode;
mod parse;
mod paths;
mod shape;
#[cfg(test)]
mod tests;

pub use builtin::is_builtin;
pub use decode::decode;
pub use encode::encode;
pub use parse::imports;
pub use paths::{logical_type, members};

use prost_reflect::{FileDescriptor, MessageDescriptor};

use crate::binary::{Bytes, write_signed};
use crate::error::{DataResult, bad_data};

pub use shape::shape;

/// A compiled `.proto` file.
#[derive(Clone)]
pub struct Schema {
    file: FileDescriptor,
    /// Whether message indexes count the entry types of maps, as they do for clients that register
    /// a compiled descriptor.
    counts_map_entries: bool,
}

impl Schema {
    /// Returns the messages at the top of the file.
    pub fn messages(&self) -> impl ExactSizeIterator<Item = MessageDescriptor> {
        self.file.messages()
    }

    /// Returns the message that the pipeline has `chosen`, or else all at the top of the file.
    pub fn candidates(&self, chosen: Option<&MessageDescriptor>) -> Vec<MessageDescriptor> {
        chosen.map_or_else(|| self.messages().collect(), |chosen| vec![chosen.clone()])
    }

    fn children(&self, parent: &MessageDescriptor) -> impl Iterator<Item = MessageDescriptor> {
        parent.child_messages().filter(|child| self.counts_map_entries || !child.is_map_entry())
    }

    /// Takes the indexes off the front of a record, and returns the message that they name.
    pub fn indexed_message(&self, record: &mut Bytes<'_>) -> DataResult<MessageDescriptor> {
        // A count of zero is short for the first message.
        let count = record.size()?;
        let mut found = self.file.messages().nth(if count == 0 { 0 } else { record.size()? });
        for _ in 1..count {
            let Some(parent) = found else { break };
            let index = record.size()?;
            // A registry may have turned the writer's descriptor into text.
            found =
                self.children(&parent).nth(index).or_else(|| parent.child_messages().nth(index));
        }
        found.map_or_else(|| bad_data("its message indexes name no message of the schema"), Ok)
    }

    pub fn write_indexes(&self, message: &MessageDescriptor, out: &mut Vec<u8>) {
        let lineage = std::iter::successors(Some(message.clone()), |m| m.parent_message());
        let position = |message: MessageDescriptor| match message.parent_message() {
            Some(parent) => self.children(&parent).position(|sibling| sibling == message),
            None => self.file.messages().position(|sibling| sibling == message),
        };
        let indexes: Vec<_> = lineage.filter_map(position).collect();
        if indexes == [0] {
            return out.push(0);
        }
        write_signed(indexes.len() as i64, out);
        indexes.iter().rev().for_each(|&index| write_signed(index as i64, out));
    }

    /// Finds a message by its full name, or by its name within the package. Without a name, returns
    /// the first.
    pub fn message(&self, name: Option<&str>) -> Result<MessageDescriptor, String> {
        let Some(name) = name else {
            return self.file.messages().next().ok_or_else(|| "the schema has no message".into());
        };
        let names = [name.to_owned(), format!("{}.{name}", self.file.package_name())];
        let mut found =
            names.iter().filter_map(|name| self.file.parent_pool().get_message_by_name(name));
        found.find(|found| found.parent_file() == self.file).ok_or_else(|| {
            let names: Vec<_> = self.file.messages().map(|known| known.name().to_owned()).collect();
            format!("the schema has no message `{name}`, only `{}`", names.join("`, `"))
        })
    }

    /// Returns the message of this reader's schema that reads a record of `written`. If `chosen` is
    /// given, no other message may.
    pub fn counterpart(
        &self,
        written: &MessageDescriptor,
        chosen: Option<&MessageDescriptor>,
    ) -> DataResult<MessageDescriptor> {
        let name = written.full_name();
        let imported = || self.file.parent_pool().get_message_by_name(name);
        let refuse = || bad_data(format!("it is a `{name}`, which is not the reader's message"));
        let found = self.namesake(name, chosen).or_else(|| imported().filter(|_| chosen.is_none()));
        found.map_or_else(refuse, Ok)
    }

    /// Returns the message with this full name, or else one that has the name in another package.
    pub fn namesake(
        &self,
        name: &str,
        chosen: Option<&MessageDescriptor>,
    ) -> Option<MessageDescriptor> {
        let exact = self.file.parent_pool().get_message_by_name(name);
        let exact = exact.filter(|found| chosen.is_none() && found.parent_file() == self.file);
        let is_namesake = |it: &MessageDescriptor| name.rsplit('.').next() == Some(it.name());
        exact.or_else(|| self.candidates(chosen).into_iter().find(is_namesake))
    }
}

/// The messages that have a form of their own in JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WellKnown {
    Timestamp,
    Duration,
    /// A message that is shown as its only field: a wrapper, a `Struct` or a `ListValue`.
    Bare,
    Value,
}

impl WellKnown {
    fn of(message: &MessageDescriptor) -> Option<Self> {
        let name = message.full_name().strip_prefix("google.protobuf.")?;
        let file = message.parent_file_descriptor_proto().name();
        match (file.strip_prefix("google/protobuf/")?, name) {
            ("timestamp.proto", _) => Some(Self::Timestamp),
            ("duration.proto", _) => Some(Self::Duration),
            ("wrappers.proto", _) | ("struct.proto", "Struct" | "ListValue") => Some(Self::Bare),
            ("struct.proto", "Value") => Some(Self::Value),
            _ => None,
        }
    }
}
