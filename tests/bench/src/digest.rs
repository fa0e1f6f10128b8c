//! Reduces a run's committed output to something that two runs can be compared by.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use rdkafka::Message;
use weir_test_support::{Broker, unwind_if_interrupted};

#[derive(Clone, Copy)]
pub enum Compare {
    /// Every record, in order within its partition.
    EveryRecord,
    /// Every record, since two inputs may interleave differently.
    AnyOrder,
    /// The same without partitions and timestamps, which each system chooses for a closed window.
    KeysAndValues,
    /// The last record of each key, since the two sides may skip different updates before it.
    FinalRecords,
    /// The same without timestamps, which depend on a race between two repartition topics.
    FinalValues,
}

struct OutputRecord<'a> {
    partition: i32,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    timestamp: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest {
    pub results: usize,
    hash: u64,
}

impl Digest {
    pub fn of_topic(broker: &Broker, topic: &str, compare: Compare) -> Self {
        let mut digester = Digester::new(compare);
        broker.reader(topic).catch_up(|message| {
            unwind_if_interrupted();
            digester.add(OutputRecord {
                partition: message.partition(),
                key: message.key(),
                value: message.payload(),
                timestamp: message.timestamp().to_millis(),
            });
        });
        digester.finish()
    }
}

struct Digester {
    compare: Compare,
    records: usize,
    /// A running hash by partition, or the latest hash by the hash of partition and key.
    hashes: HashMap<u64, u64>,
}

impl Digester {
    fn new(compare: Compare) -> Self {
        Self { compare, records: 0, hashes: HashMap::new() }
    }

    fn add(&mut self, OutputRecord { partition, key, value, timestamp }: OutputRecord<'_>) {
        self.records += 1;
        match self.compare {
            Compare::EveryRecord => {
                let running = self.hashes.entry(hash(partition)).or_default();
                *running = hash((*running, key, value, timestamp));
            }
            Compare::AnyOrder => {
                let sum = self.hashes.entry(hash(partition)).or_default();
                *sum = sum.wrapping_add(hash((key, value, timestamp)));
            }
            Compare::KeysAndValues => {
                let sum = self.hashes.entry(0).or_default();
                *sum = sum.wrapping_add(hash((key, value)));
            }
            _ if value.is_none() => drop(self.hashes.remove(&hash((partition, key)))),
            Compare::FinalRecords => {
                self.hashes.insert(hash((partition, key)), hash((value, timestamp)));
            }
            Compare::FinalValues => drop(self.hashes.insert(hash((partition, key)), hash(value))),
        }
    }

    fn finish(self) -> Digest {
        let results = match self.compare {
            Compare::EveryRecord | Compare::AnyOrder | Compare::KeysAndValues => self.records,
            Compare::FinalRecords | Compare::FinalValues => self.hashes.len(),
        };
        Digest { results, hash: self.hashes.into_iter().map(hash).fold(0, u64::wrapping_add) }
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
    fn any_order_allows_nothing_else() {
        let expected = digest(Compare::AnyOrder, "0a1 0b2 1c3");
        assert_eq!(digest(Compare::AnyOrder, "1c3 0b2 0a1"), expected);
        for wrong in ["0a1 1c3", "0a1 0a1 0b2 1c3", "0a2 0b1 1c3", "0a1 1b2 1c3"] {
            assert_ne!(digest(Compare::AnyOrder, wrong), expected, "{wrong}");
        }
    }

    #[test]
    fn keys_and_values_may_lie_anywhere_but_only_once() {
        let expected = digest(Compare::KeysAndValues, "0a1 0b2 1c3");
        assert_eq!(digest(Compare::KeysAndValues, "0c3 2b2 1a1"), expected);
        for wrong in ["0a1 1c3", "0a1 0a1 0b2 1c3", "0a2 0b1 1c3"] {
            assert_ne!(digest(Compare::KeysAndValues, wrong), expected, "{wrong}");
        }
    }

    #[test]
    fn final_records_allow_only_earlier_updates_to_differ() {
        for compare in [Compare::FinalRecords, Compare::FinalValues] {
            let expected = digest(compare, "0a1 0a2 0b3");
            assert_eq!(digest(compare, "0b3 0c4 0a2 0c"), expected);
            for wrong in ["0a2 0a1 0b3", "0a2", "0a3 0b2", "0a2 0b3 0c4", "0a2 0b"] {
                assert_ne!(digest(compare, wrong), expected, "{wrong}");
            }
        }
    }
}
