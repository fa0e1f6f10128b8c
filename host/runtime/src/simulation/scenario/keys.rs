//! Producers that place and spell their keys in every way, and topics that grow meanwhile.

use std::collections::BTreeMap;

use weir_engine::partition;
use weir_pipeline::topology::Partitioner;

use super::{Change, Promise, Scenario, load, preamble};
use crate::simulation::kafka::log::Message;
use crate::sys::simulated::{one_in, pick, random};

const PARTITIONERS: [Partitioner; 3] =
    [Partitioner::Murmur2, Partitioner::Crc32, Partitioner::Fnv1a];
const KEYS: usize = 12;

const NODES: &str = "
nodes:
  visits: { stream: visits, key_format: json, to: copies }
  users:  { table: users, key_format: json }
  counts: { from: visits, count: {}, emit: every, to: counted }
  both:   { from: counts, join: { with: users } }
  kinds:  { from: visits, count: {}, group_by: { field: kind } }
";

/// One topic's producers, up to some record and from then on.
struct Producers {
    partitioners: [Partitioner; 2],
    partitions: [u32; 2],
    change_at: usize,
    /// After the change, both are at work.
    overlap: bool,
    spellings: usize,
}

impl Producers {
    fn random(partitions: u32, records: usize) -> Self {
        let first = pick(&PARTITIONERS);
        Self {
            partitioners: [first, if one_in(3) { pick(&PARTITIONERS) } else { first }],
            partitions: [partitions, partitions + if one_in(4) { 2 } else { 0 }],
            change_at: random(0..records),
            overlap: one_in(2),
            spellings: if one_in(3) { 3 } else { 1 },
        }
    }

    /// The key of user `id`, and its partition.
    fn key(&self, serial: usize, id: usize) -> (Vec<u8>, u32) {
        let is_later = usize::from(serial >= self.change_at && !(self.overlap && one_in(2)));
        let spelling =
            if self.overlap { random(0..self.spellings) } else { is_later * (self.spellings - 1) };
        let key = match spelling {
            0 => format!(r#"{{"id":{id},"shop":"a"}}"#),
            1 => format!(r#"{{"shop":"a","id":{id}}}"#),
            _ => format!(r#"{{"id": {id}.0, "shop": "a"}}"#),
        };
        let partitioner = self.partitioners[is_later];
        let count = self.partitions[is_later];
        let partition = partition::built_in(partitioner, key.as_bytes(), count).unwrap();
        (key.into_bytes(), partition)
    }
}

pub fn random_scenario() -> Scenario {
    let partitions = pick(&[2, 3, 4]);
    let records = random(40..120);
    let standbys = random(0..2) as u32;
    let file = |nodes: &str| load(&format!("{}{nodes}", preamble(standbys)));
    let mut scenario = Scenario::new(file(NODES), partitions);
    let topics = ["visits", "users"];
    let producers = topics.map(|_| Producers::random(partitions, records));
    for serial in 0..records {
        let side = usize::from(one_in(3));
        let (key, partition) = producers[side].key(serial, random(0..KEYS));
        let value = format!(r#"{{"kind":{}{},"n":{serial}}}"#, serial % 3, pick(&["", ".0"]));
        let value = (side == 0 || !one_in(5)).then(|| value.into_bytes());
        let message =
            Message { key: Some(key), value, headers: Vec::new(), timestamp: 1000 + serial as i64 };
        scenario.input.push((topics[side].into(), message));
        scenario.placed.push(partition);
    }
    let stated = NODES.replace("key_format: json", "key_format: json, partitioner: crc32");
    let more = format!("{NODES}  more: {{ from: users, store: {{ query: false }} }}\n");
    let edit = |nodes: &str, added_state| Change::Edit { edited: file(nodes), added_state };
    Scenario {
        change: match random(0..4) {
            0 => Some(edit(&stated, None)),
            1 => Some(edit(&more, Some("more"))),
            _ => None,
        },
        outputs: vec![("copies".into(), Promise::Bag), ("counted".into(), Promise::Values)],
        stores: BTreeMap::from(
            ["users", "counts", "kinds"].map(|it| (it.into(), Promise::LastValues)),
        ),
        backlog: pick(&[0, 0, records / 2, records]),
        ..scenario
    }
}
