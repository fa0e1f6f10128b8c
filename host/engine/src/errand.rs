//! Work that a task is given besides its input: erasures, replays and corrections.
//!
//! An errand travels as one record, whose value is a tag and then its fields.

use weir_pipeline::topology::{Format, Op, StoreId, Topology};

use crate::format;
use crate::letter::Letter;
use crate::pack::{Malformed, Pack, Unpack, packed};
use crate::progress::Progress;
use crate::record::Record;
use crate::store::StoreError;

const ERASE: u8 = 0;
const REPLAY: u8 = 1;
const CORRECT: u8 = 2;
const ADOPT: u8 = 3;

/// One piece of work for [`Task::run_errand`](crate::Task::run_errand).
#[derive(Clone, Debug)]
pub enum Errand {
    /// Removes a key from stores.
    Erase(Erasure),
    /// Gives a dead letter to the operator at which it failed.
    Replay(Box<Letter>),
    /// Sends rows of a rebuilt table to its sinks, and to no other state.
    Correct {
        /// The table's stored name.
        store: String,
        /// Each row's store key and [`fingerprint`]. A row that has changed since is left out, since
        /// that change was sent.
        rows: Vec<(Vec<u8>, u64)>,
    },
    /// The clocks of rebuilt state, which the task takes before it opens. See [`Progress::adopt`].
    Adopt(Box<Progress>),
}

/// A key to erase, and from where.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Erasure {
    /// The label of a store, or a node's name for all of its stores. Without it, every store.
    pub store: Option<String>,
    /// The key's bytes in each format that it fits, with the format's name.
    pub keys: Vec<(String, Vec<u8>)>,
}

impl Erasure {
    /// Reads `text` as a query would, in each format that the topology's stores have for keys.
    pub fn new(topology: &Topology, text: &str, store: Option<String>) -> Self {
        let formats = topology.stores.iter().map(|store| store.key_format.plain());
        let spelled =
            |it: Format| Some((it.name().to_owned(), format::key_from_text(it, text).ok()?));
        let mut keys: Vec<_> = formats.filter_map(spelled).collect();
        keys.sort();
        keys.dedup();
        Self { store, keys }
    }

    /// Whether the store is among those that it names.
    pub fn names(&self, topology: &Topology, store: StoreId) -> bool {
        let spec = &topology.stores[store];
        let node = &topology.operators[spec.owner].node;
        self.store.as_ref().is_none_or(|name| *name == spec.label || name == node)
    }

    /// Returns the key as `store` would have it, if it is to be erased there.
    pub fn key_in(&self, topology: &Topology, store: StoreId) -> Option<&[u8]> {
        let format = topology.stores[store].key_format.plain().name();
        let (_, key) = self.keys.iter().find(|(name, _)| name == format)?;
        (self.names(topology, store) && is_erasable(topology, store)).then_some(key)
    }
}

/// Whether a key can be taken out of the store itself. A global table is its topic, and the other
/// stores follow the tables that feed them, so they would go wrong at the next retraction.
pub fn is_erasable(topology: &Topology, store: StoreId) -> bool {
    let spec = &topology.stores[store];
    spec.changelog.is_some()
        && match &topology.operators[spec.owner].op {
            Op::Aggregate(aggregate) => aggregate.regrouped.is_none(),
            Op::Regroup(_) | Op::Subscribe(_) | Op::Answer(_) | Op::Throttle { .. } => false,
            _ => true,
        }
}

/// Returns a number that changes with a stored value, or 0 if there is none.
pub fn fingerprint(stored: Option<&[u8]>) -> u64 {
    stored.map_or(0, |bytes| (bytes.len() as u64) << 32 | u64::from(crc32fast::hash(bytes)))
}

impl Errand {
    /// Whether the task may take input while errands of this kind wait.
    pub fn lets_input_pass(&self) -> bool {
        matches!(self, Self::Correct { .. } | Self::Adopt(_))
    }

    /// Returns the value of its record.
    pub fn encode(&self) -> Vec<u8> {
        packed(|out| match self {
            Self::Erase(Erasure { store, keys }) => {
                out.push(ERASE);
                out.cell(store.as_deref().map(str::as_bytes));
                for (format, key) in keys {
                    out.cell(Some(format.as_bytes()));
                    out.cell(Some(key));
                }
            }
            Self::Replay(letter) => {
                let Record { key, value, headers, timestamp } = letter.record();
                out.push(REPLAY);
                [key, value, Some(headers)].into_iter().for_each(|cell| out.cell(cell));
                out.signed(timestamp);
            }
            Self::Correct { store, rows } => {
                out.push(CORRECT);
                out.cell(Some(store.as_bytes()));
                for (key, fingerprint) in rows {
                    out.cell(Some(key));
                    out.varint(*fingerprint);
                }
            }
            Self::Adopt(progress) => {
                out.push(ADOPT);
                out.extend(progress.encode());
            }
        })
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Self, StoreError> {
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).map_err(|_| Malformed);
        let mut parts = Unpack(bytes);
        Ok(match parts.byte()? {
            ERASE => {
                let mut erasure =
                    Erasure { store: parts.cell()?.map(text).transpose()?, keys: vec![] };
                while !parts.0.is_empty() {
                    let format = text(parts.cell()?.ok_or(Malformed)?)?;
                    erasure.keys.push((format, parts.cell()?.ok_or(Malformed)?.to_vec()));
                }
                Self::Erase(erasure)
            }
            REPLAY => {
                let (key, value) = (parts.cell()?, parts.cell()?);
                let headers = parts.cell()?.ok_or(Malformed)?;
                let record = Record { key, value, headers, timestamp: parts.signed()? };
                Self::Replay(Box::new(Letter::read(record).ok_or(Malformed)?))
            }
            CORRECT => {
                let store = text(parts.cell()?.ok_or(Malformed)?)?;
                let mut rows = Vec::new();
                while !parts.0.is_empty() {
                    rows.push((parts.cell()?.ok_or(Malformed)?.to_vec(), parts.varint()?));
                }
                Self::Correct { store, rows }
            }
            ADOPT => Self::Adopt(Box::new(Progress::decode(parts.0)?)),
            _ => return Err(Malformed.into()),
        })
    }
}
