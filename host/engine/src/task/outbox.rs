//! Holds a task's outputs until its next commit.

use std::collections::BTreeMap;

use weir_pipeline::topology::{OperatorId, TopicId};

use crate::batch::{Window, merged_order};
use crate::input::Inputs;
use crate::key_set::KeySet;
use crate::lineage::Lineage;
use crate::record::{Output, Records};
use crate::state::windows;
use crate::step::Produced;

#[derive(Default)]
pub(crate) struct Outbox {
    outputs: Vec<Output>,
    latest: BTreeMap<(OperatorId, TopicId), Latest>,
    bytes: usize,
}

impl Outbox {
    pub fn bytes(&self) -> usize {
        self.bytes + self.latest.values().map(|latest| latest.records.bytes()).sum::<usize>()
    }

    pub fn add(&mut self, produced: Vec<Produced>, lineage: &Lineage, inputs: Inputs<'_>) {
        let mut parts = Vec::new();
        for part in produced.into_iter().filter(|part| !part.records.is_empty()) {
            match &part.coalesce {
                Some((sink, windows)) => {
                    self.latest.entry((*sink, part.topic)).or_default().add(&part, windows)
                }
                None => parts.push(part),
            }
        }
        self.bytes += parts.iter().map(|part| part.records.bytes()).sum::<usize>();
        // Kafka keeps no order between topics, so only ranked runs pay for one.
        let is_ranked = inputs.picks.is_empty() || inputs.rank(0).is_some();
        let shares_topic = |(i, part): (usize, &Produced)| {
            parts[..i].iter().any(|other| other.topic == part.topic)
        };
        if !is_ranked && !parts.iter().enumerate().any(shares_topic) {
            self.outputs.extend(parts.into_iter().map(
                |Produced { topic, records, partitions, .. }| Output {
                    topics: vec![topic; records.len()],
                    records,
                    partitions,
                    ranks: Vec::new(),
                },
            ));
        } else if !parts.is_empty() {
            let mut output = Output::default();
            for (part, row) in merged_order(parts.iter().map(|part| &part.places[..]), lineage) {
                let part = &parts[part];
                output.records.push(part.records.get(row));
                output.topics.push(part.topic);
                output.partitions.push(part.partitions[row]);
                output.ranks.extend(inputs.rank(part.places[row].input));
            }
            self.outputs.push(output);
        }
    }

    pub fn take(&mut self) -> Vec<Output> {
        let Self { mut outputs, latest, .. } = std::mem::take(self);
        outputs.extend(latest.into_iter().map(|((_, topic), mut latest)| {
            latest.compact();
            let Latest { records, partitions, .. } = latest;
            Output { topics: vec![topic; records.len()], records, partitions, ranks: Vec::new() }
        }));
        outputs
    }
}

/// The last update of each key and window, in the order of those updates.
#[derive(Default)]
struct Latest {
    records: Records,
    partitions: Vec<u32>,
    identities: KeySet,
    /// The index in `records` of the last update of each of `identities`.
    rows: Vec<usize>,
}

impl Latest {
    fn add(&mut self, part: &Produced, windows: &[Option<Window>]) {
        let mut identity = Vec::new();
        for row in 0..part.records.len() {
            let record = part.records.get(row);
            windows::write_key(
                &mut identity,
                windows.get(row).copied().flatten(),
                record.key.unwrap_or_default(),
            );
            let number = self.identities.number(&identity);
            self.rows.resize(self.rows.len().max(number + 1), 0);
            self.rows[number] = self.records.len();
            self.records.push(record);
            self.partitions.push(part.partitions[row]);
        }
        if self.records.len() > 4 * self.rows.len() {
            self.compact();
        }
    }

    fn compact(&mut self) {
        if self.records.len() == self.rows.len() {
            return;
        }
        let mut identities: Vec<_> = (0..self.rows.len()).collect();
        identities.sort_unstable_by_key(|&identity| self.rows[identity]);
        let mut records = Records::default();
        let mut partitions = Vec::new();
        for identity in identities {
            let row = std::mem::replace(&mut self.rows[identity], records.len());
            records.push(self.records.get(row));
            partitions.push(self.partitions[row]);
        }
        self.records = records;
        self.partitions = partitions;
    }
}
