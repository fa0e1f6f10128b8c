//! Reads ledgers of format 1, which weir 0.1.0 wrote.
//!
//! Format 1 differs from format 2 only in each store's [`Meaning`], which it holds as the words of
//! that release's messages. The texts here are a stored format, and must not follow the messages.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::{Error, Value};

use super::meaning::{Contents, KeyOrigin, Meaning, PlacedBy, Storage};
use crate::topology::{Encoding, Format, JoinType};

/// A [`Meaning`] as format 1 stores it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct MeaningV1 {
    kind: String,
    storage: String,
    key_format: String,
    value_format: Option<String>,
    accumulator: Option<String>,
    /// A digest, or empty if the rows have no window.
    window: String,
    join_type: Option<String>,
    topic: Option<String>,
    keyed_by: BTreeSet<String>,
    /// Release 0.1.0 did not write these; `Ledger::add_key_schemas` recovers them.
    key_schemas: BTreeMap<String, String>,
    partitioner: String,
    partitions: Option<String>,
    holds_results: bool,
}

/// Rewrites one store's record from format 1 to format 2.
pub(super) fn upgrade_store(record: &mut Value) -> Result<(), Error> {
    if let Some(meaning) = record.get_mut("meaning") {
        *meaning = serde_json::to_value(upgrade(serde_json::from_value(meaning.take())?)?)?;
    }
    Ok(())
}

fn upgrade(old: MeaningV1) -> Result<Meaning, Error> {
    Ok(Meaning {
        kind: read(&old.kind, contents)?,
        storage: read(&old.storage, storage)?,
        key_format: read(&old.key_format, format)?,
        value_format: old.value_format.map(|text| read(&text, format)).transpose()?,
        accumulator: old.accumulator.map(|text| read(&text, encoding)).transpose()?,
        window: Some(old.window).filter(|digest| !digest.is_empty()),
        join_type: old.join_type.map(|text| read(&text, join_type)).transpose()?,
        topic: old.topic,
        keyed_by: old
            .keyed_by
            .iter()
            .map(|text| read(text, key_origin))
            .collect::<Result<_, _>>()?,
        key_schemas: old.key_schemas,
        partitioner: read(&old.partitioner, partitioner)?,
        partitions: old.partitions,
        holds_results: old.holds_results,
    })
}

fn read<T>(text: &str, parse: fn(&str) -> Option<T>) -> Result<T, Error> {
    parse(text).ok_or_else(|| Error::custom(format!("{text:?} is unknown in format 1")))
}

fn contents(text: &str) -> Option<Contents> {
    Some(match text {
        "a count" => Contents::Count,
        "a count of a table" => Contents::TableCount,
        "an aggregate" => Contents::Aggregate,
        "an aggregate of a table" => Contents::TableAggregate,
        "a table" => Contents::Table,
        "a global table" => Contents::GlobalTable,
        "a versioned table" => Contents::VersionedTable,
        "a processor's store" => Contents::Processor,
        "held rows" => Contents::Buffer,
        "an index" => Contents::Index,
        _ => return None,
    })
}

fn storage(text: &str) -> Option<Storage> {
    Some(match text {
        "`memory`" => Storage::Memory,
        "`rocksdb`" => Storage::RocksDb,
        _ => return None,
    })
}

fn format(text: &str) -> Option<Format> {
    Some(match text {
        "`json`" => Format::Json,
        "`string`" => Format::String,
        "`bytes`" => Format::Bytes,
        "`int`" => Format::Int,
        "`long`" => Format::Long,
        "`double`" => Format::Double,
        "`avro`" => Format::Avro,
        "`protobuf`" => Format::Protobuf,
        "`json-schema`" => Format::JsonSchema,
        _ => return None,
    })
}

fn encoding(text: &str) -> Option<Encoding> {
    Some(match text {
        "`json`" => Encoding::Json,
        "`string`" => Encoding::String,
        "`bytes`" => Encoding::Bytes,
        _ => return None,
    })
}

fn join_type(text: &str) -> Option<JoinType> {
    Some(match text {
        "`inner`" => JoinType::Inner,
        "`left`" => JoinType::Left,
        "`outer`" => JoinType::Outer,
        _ => return None,
    })
}

fn partitioner(text: &str) -> Option<PlacedBy> {
    Some(match text {
        "`murmur2`" => PlacedBy::Murmur2,
        "`crc32`" => PlacedBy::Crc32,
        "`fnv1a`" => PlacedBy::Fnv1a,
        "`none`" => PlacedBy::None,
        _ => PlacedBy::Function(quoted_after("the function", text)?),
    })
}

fn key_origin(text: &str) -> Option<KeyOrigin> {
    (quoted_after("the field", text).map(KeyOrigin::Field))
        .or_else(|| quoted_after("the function", text).map(KeyOrigin::Function))
        .or_else(|| (text == "the source record's").then_some(KeyOrigin::Source))
}

/// Takes the name in backticks that follows `lead`. The name may have backticks of its own.
fn quoted_after(lead: &str, text: &str) -> Option<String> {
    Some(text.strip_prefix(lead)?.strip_prefix(" `")?.strip_suffix('`')?.to_owned())
}
