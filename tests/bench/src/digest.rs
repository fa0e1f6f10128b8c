//! Reduces a run's committed output to something that two runs can be compared by.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

#[derive(Clone, Copy)]
pub enum Compare {
    /// Every record, in order within its partition.
    EveryRecord,
    /// The last record of each key, since the two sides may skip different updates before it.
    FinalValues,
}

pub struct OutputRecord<'a> {
    pub partition: i32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub timestamp: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest {
    pub results: usize,
    hash: u64,
}

pub struct Digester {
    compare: Compare,
    records: usize,
    /// A running hash by partition, or the latest hash by partition and key.
    hashes: BTreeMap<(i32, Option<Vec<u8>>), u64>,
}

impl Digester {
    pub fn new(compare: Compare) -> Self {
        Self { compare, records: 0, hashes: BTreeMap::new() }
    }

    pub fn add(&mut self, OutputRecord { partition, key, value, timestamp }: OutputRecord<'_>) {
        self.records += 1;
        match self.compare {
            Compare::EveryRecord => {
                let running = self.hashes.entry((partition, None)).or_default();
                *running = hash((*running, key, value, timestamp));
            }
            Compare::FinalValues => {
                self.hashes.insert((partition, key.map(Vec::from)), hash((value, timestamp)));
            }
        }
    }

    pub fn finish(self) -> Digest {
        let results = match self.compare {
            Compare::EveryRecord => self.records,
            Compare::FinalValues => self.hashes.len(),
        };
        Digest { results, hash: hash(self.hashes) }
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a partition, a key and a value, of one character each.
    fn digest(compare: Compare, records: &str) -> Digest {
        let mut digester = Digester::new(compare);
        for word in records.split(' ').map(str::as_bytes) {
            let (key, value) = (word.get(1..2), word.get(2..3));
            digester.add(OutputRecord { partition: word[0].into(), key, value, timestamp: None });
        }
        digester.finish()
    }

    #[test]
    fn every_record_allows_only_partitions_to_interleave() {
        let expected = digest(Compare::EveryRecord, "0a1 0b2 1c3");
        assert_eq!(digest(Compare::EveryRecord, "1c3 0a1 0b2"), expected);
        for wrong in ["0b2 0a1 1c3", "0a1 1c3", "0a1 0a1 0b2 1c3", "0a9 0b2 1c3", "0a1 0b2 2c3"] {
            assert_ne!(digest(Compare::EveryRecord, wrong), expected, "{wrong}");
        }
    }

    #[test]
    fn final_values_allows_only_earlier_updates_to_differ() {
        let expected = digest(Compare::FinalValues, "0a1 0a2 0b3");
        assert_eq!(digest(Compare::FinalValues, "0b3 0a2"), expected);
        for wrong in ["0a2 0a1 0b3", "0a2", "0a3 0b2", "0a2 0b3 0c4", "0a2 0b"] {
            assert_ne!(digest(Compare::FinalValues, wrong), expected, "{wrong}");
        }
    }
}
