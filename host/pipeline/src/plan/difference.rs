//! Compares two [`Meaning`]s of a store, and words what differs. No text here is stored.

use std::fmt;

use super::meaning::{Contents, KeyOrigin, Meaning, PlacedBy, Storage};
use crate::topology::{Encoding, Format, JoinType};

/// A property of a store that cannot change while the store keeps its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aspect {
    /// What the rows are, such as counts or a table.
    Kind,
    /// The shape of an aggregate's or a stream join's window.
    Window,
    /// The field or function that gives the rows their key.
    Key,
    /// The format in which keys are stored.
    KeyFormat,
    /// The reader's schema for keys in a registry format.
    KeySchema,
    /// The function that puts keys in their partitions.
    Partitioner,
    /// The partition count that a `repartition` states.
    PartitionCount,
    /// The format in which values are stored.
    ValueFormat,
    /// The encoding in which a guest keeps its accumulator.
    Accumulator,
    /// Whether a join is inner, left or outer.
    JoinType,
    /// The topic that a table is read from.
    Topic,
    /// Whether the rows lie in memory or in RocksDB.
    Storage,
    /// Whether results are held back for `emit: final`.
    Emit,
}

/// A reason why a store's rows would be wrong under a new pipeline.
pub(super) struct Difference {
    pub aspect: Aspect,
    /// The words for the old value and the new one, if they may be shown.
    pub values: Option<(String, String)>,
}

impl Meaning {
    /// Finds the first reason why rows stored under `self` would be wrong under `new`.
    pub fn difference(&self, new: &Self) -> Option<Difference> {
        // A merge may gain or lose an input, whose keys are then meant to be like the others.
        let keeps_key =
            self.keyed_by.is_subset(&new.keyed_by) || new.keyed_by.is_subset(&self.keyed_by);
        let [old_keys, new_keys] = [self, new].map(|it| Vec::from_iter(&it.keyed_by));
        let shows_other_keys = (self.key_schemas.iter())
            .any(|(topic, old)| new.key_schemas.get(topic).is_some_and(|new| new != old));
        // Rows stay where a built-in partitioner has put them, whichever the file names later.
        let has_function =
            [self, new].iter().any(|it| matches!(it.partitioner, PlacedBy::Function(_)));
        let drops_results = self.holds_results && !new.holds_results;
        let both_differ = |old: &Option<String>, new: &Option<String>| {
            old.is_some() && new.is_some() && old != new
        };
        [
            shown(Aspect::Kind, &self.kind, &new.kind),
            hidden(Aspect::Window, self.window != new.window),
            shown(Aspect::Key, &old_keys, &new_keys).filter(|_| !keeps_key),
            shown(Aspect::KeyFormat, &self.key_format, &new.key_format),
            hidden(Aspect::KeySchema, shows_other_keys),
            shown(Aspect::Partitioner, &self.partitioner, &new.partitioner)
                .filter(|_| has_function),
            hidden(Aspect::PartitionCount, both_differ(&self.partitions, &new.partitions)),
            shown_if_both(Aspect::ValueFormat, self.value_format, new.value_format),
            shown_if_both(Aspect::Accumulator, self.accumulator, new.accumulator),
            shown_if_both(Aspect::JoinType, self.join_type, new.join_type),
            hidden(Aspect::Topic, both_differ(&self.topic, &new.topic)),
            shown(Aspect::Storage, &self.storage, &new.storage),
            drops_results.then(|| Difference {
                aspect: Aspect::Emit,
                values: Some(("`final`".into(), "updates".into())),
            }),
        ]
        .into_iter()
        .flatten()
        .next()
    }
}

fn shown<T: PartialEq + Words>(aspect: Aspect, old: &T, new: &T) -> Option<Difference> {
    (old != new).then(|| Difference { aspect, values: Some((old.words(), new.words())) })
}

fn shown_if_both<T: PartialEq + Words>(
    aspect: Aspect,
    old: Option<T>,
    new: Option<T>,
) -> Option<Difference> {
    shown(aspect, &old?, &new?)
}

/// Gives a difference without its values, of which the ledger has only digests.
fn hidden(aspect: Aspect, differs: bool) -> Option<Difference> {
    differs.then_some(Difference { aspect, values: None })
}

impl fmt::Display for Aspect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Kind => "kind",
            Self::Window => "window",
            Self::Key => "key",
            Self::KeyFormat => "key format",
            Self::KeySchema => "key schema",
            Self::Partitioner => "partitioner",
            Self::PartitionCount => "partition count",
            Self::ValueFormat => "value format",
            Self::Accumulator => "accumulator's encoding",
            Self::JoinType => "join type",
            Self::Topic => "topic",
            Self::Storage => "store kind",
            Self::Emit => "`emit`",
        })
    }
}

/// How a refusal words a value, in "changes from .. to ..".
trait Words {
    fn words(&self) -> String;
}

impl Words for Contents {
    fn words(&self) -> String {
        String::from(match self {
            Self::Count => "a count",
            Self::TableCount => "a count of a table",
            Self::Aggregate => "an aggregate",
            Self::TableAggregate => "an aggregate of a table",
            Self::BuiltIn => "built-in aggregates",
            Self::TableBuiltIn => "built-in aggregates of a table",
            Self::Table => "a table",
            Self::GlobalTable => "a global table",
            Self::VersionedTable => "a versioned table",
            Self::Processor => "a processor's store",
            Self::Buffer => "held rows",
            Self::Index => "an index",
        })
    }
}

impl Words for Vec<&KeyOrigin> {
    fn words(&self) -> String {
        let each = self.iter().map(|origin| match origin {
            KeyOrigin::Field(path) => format!("the field `{path}`"),
            KeyOrigin::Function(name) => format!("the function `{name}`"),
            KeyOrigin::Expression(text) => format!("the expression `{text}`"),
            KeyOrigin::Debezium => "the unwrapped row's".into(),
            KeyOrigin::Source => "the source record's".into(),
        });
        let mut each = Vec::from_iter(each);
        each.sort();
        each.join(" and ")
    }
}

impl Words for PlacedBy {
    fn words(&self) -> String {
        match self {
            Self::Murmur2 => "`murmur2`".into(),
            Self::Crc32 => "`crc32`".into(),
            Self::Fnv1a => "`fnv1a`".into(),
            Self::Function(name) => format!("the function `{name}`"),
            Self::None => "`none`".into(),
        }
    }
}

impl Words for Storage {
    fn words(&self) -> String {
        String::from(match self {
            Self::Memory => "`memory`",
            Self::RocksDb => "`rocksdb`",
        })
    }
}

impl Words for JoinType {
    fn words(&self) -> String {
        String::from(match self {
            Self::Inner => "`inner`",
            Self::Left => "`left`",
            Self::Outer => "`outer`",
        })
    }
}

impl Words for Format {
    fn words(&self) -> String {
        format!("`{}`", self.name())
    }
}

impl Words for Encoding {
    fn words(&self) -> String {
        format!("`{}`", self.name())
    }
}
