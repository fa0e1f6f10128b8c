//! Warns when a topic's keys are not where its `partitioner` would put them. Joins and queries
//! would then look in the wrong partition, and silently miss.

use std::collections::{BTreeMap, HashSet};

use weir_engine::partition;
use weir_engine::record::Records;
use weir_pipeline::topology::{Layout, Op, Partitioner, TopicId, Topology};

use super::topics;
use crate::os::Mutex;

/// How many of each partition's first records are looked at.
pub const RECORDS_PER_PARTITION: usize = 2000;
/// With this many keys, a partitioner is unlikely to fit by chance.
const ENOUGH_KEYS: usize = 16;
const MOST_KEYS: usize = 256;

const KNOWN: [(Partitioner, &str); 3] = [
    (Partitioner::Murmur2, "murmur2"),
    (Partitioner::Crc32, "crc32"),
    (Partitioner::Fnv1a, "fnv1a"),
];

pub struct Samplers(BTreeMap<TopicId, Mutex<Sampler>>);

struct Sampler {
    node: String,
    topic: String,
    partitions: u32,
    /// Index into [`KNOWN`].
    configured: usize,
    keys: HashSet<(u32, Vec<u8>)>,
    misplaced: [usize; KNOWN.len()],
    done: bool,
}

impl Samplers {
    pub fn new(topology: &Topology, layout: &Layout) -> Self {
        let samplers = topics::readers(topology, false).filter_map(|(id, topic)| {
            let operator = &topology.operators[id];
            let Op::Source(source) = &operator.op else { return None };
            let configured = KNOWN.iter().position(|known| known.0 == source.partitioner)?;
            let (name, partitions) = (&topology.topics[topic].name, layout.topics[topic]);
            let sampler = Sampler::new(&operator.node, name, partitions, configured);
            (partitions > 1 && topics::feeds_state(topology, id))
                .then(|| (topic, Mutex::new(sampler)))
        });
        Self(samplers.collect())
    }

    pub fn observe(&self, topic: TopicId, partition: u32, records: &Records) {
        let keys = (0..records.len()).filter_map(|row| records.get(row).key);
        let warning =
            self.0.get(&topic).and_then(|sampler| sampler.lock().observe(partition, keys));
        if let Some(warning) = warning {
            tracing::warn!("{warning}");
        }
    }
}

impl Sampler {
    fn new(node: &str, topic: &str, partitions: u32, configured: usize) -> Self {
        let (node, topic, keys) = (node.to_owned(), topic.to_owned(), HashSet::new());
        Self { node, topic, partitions, configured, keys, misplaced: [0; 3], done: false }
    }

    /// Warns at the first misplaced key, and once more if it only later has enough keys to advise.
    fn observe<'a>(
        &mut self,
        partition: u32,
        keys: impl Iterator<Item = &'a [u8]>,
    ) -> Option<String> {
        let has_hinted = self.misplaced[self.configured] > 0;
        for key in keys.filter(|key| !key.is_empty()) {
            if self.done || self.keys.len() == MOST_KEYS {
                break;
            }
            if self.keys.insert((partition, key.to_vec())) {
                for (misplaced, (known, _)) in self.misplaced.iter_mut().zip(KNOWN) {
                    *misplaced += usize::from(
                        partition::built_in(known, key, self.partitions) != Some(partition),
                    );
                }
            }
        }
        if self.done || self.misplaced[self.configured] == 0 {
            return None;
        }
        self.done = self.keys.len() >= ENOUGH_KEYS;
        (self.done || !has_hinted).then(|| self.warning())
    }

    fn warning(&self) -> String {
        let Self { node, topic, .. } = self;
        let advice = match self.misplaced.iter().position(|&misplaced| misplaced == 0) {
            _ if !self.done => format!(
                "The `partitioner` of node `{node}` must be its producers'. kcat uses crc32, \
                 or murmur2 with `-X partitioner=murmur2_random`"
            ),
            Some(fits) => {
                let name = KNOWN[fits].1;
                format!("They all fit {name}: set `partitioner: {name}` on node `{node}`")
            }
            None => format!(
                "They fit no built-in partitioner: give node `{node}` a `partitioner` function, \
                 or put a `repartition` node after it"
            ),
        };
        format!(
            "{} of {} sampled keys in topic `{topic}` are not where the {} partitioner puts them, \
             so joins and queries can miss them. {advice}",
            self.misplaced[self.configured],
            self.keys.len(),
            KNOWN[self.configured].1,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warnings(place: impl Fn(&[u8]) -> u32) -> Vec<String> {
        let mut sampler = Sampler::new("orders", "orders-v1", 4, 0);
        let keys = (0..100).map(|number| format!("key-{number}").into_bytes());
        keys.filter_map(|key| sampler.observe(place(&key), [&key[..]].into_iter())).collect()
    }

    #[test]
    fn it_warns_at_once_and_then_names_the_partitioner_that_fits() {
        let by = |known| move |key: &[u8]| partition::built_in(known, key, 4).unwrap();
        assert!(warnings(by(Partitioner::Murmur2)).is_empty());
        let [hint, warning] = &warnings(by(Partitioner::Crc32))[..] else { panic!("not two") };
        assert!(hint.starts_with("1 of ") && hint.contains("kcat uses crc32"), "{hint}");
        assert!(warning.ends_with("set `partitioner: crc32` on node `orders`"), "{warning}");
        assert!(warnings(|_| 0)[1].contains("fit no built-in partitioner"));
    }
}
