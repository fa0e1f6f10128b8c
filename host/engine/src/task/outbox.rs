//! Holds a task's outputs until its next commit.

use std::collections::BTreeMap;

use weir_pipeline::topology::{OperatorId, TopicId, TopicRole};

use crate::batch::{Window, merged_order};
use crate::bundle::Bundler;
use crate::column::Column;
use crate::config::TaskConfig;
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
    usual_keys: usize,
    bundler: Bundler,
    bytes: usize,
}

impl Outbox {
    pub fn bytes(&self) -> usize {
        self.bytes
            + self.bundler.bytes()
            + self.latest.values().map(|latest| latest.records.bytes()).sum::<usize>()
    }

    pub fn add(
        &mut self,
        produced: Vec<Produced>,
        lineage: &Lineage,
        inputs: Inputs<'_>,
        config: &TaskConfig,
    ) {
        // A caller that decides the order of records needs them one by one.
        let is_bundled = |topic: TopicId| {
            config.merge_bytes.is_some()
                && config.topology.topics[topic].role != TopicRole::External
        };
        let mut parts = Vec::new();
        let mut bundled = Vec::new();
        for part in produced.into_iter().filter(|part| !part.records.is_empty()) {
            match &part.coalesce {
                Some((sink, windows)) => {
                    let new = || Latest {
                        identities: KeySet::with_capacity(self.usual_keys),
                        ..Latest::default()
                    };
                    self.latest.entry((*sink, part.topic)).or_insert_with(new).add(&part, windows)
                }
                None if is_bundled(part.topic) => bundled.push(part),
                None => parts.push(part),
            }
        }
        for (part, row) in merged_order(bundled.iter().map(|part| &part.places[..]), lineage) {
            let Produced { topic, records, partitions, .. } = &bundled[part];
            self.bundler.push(*topic, partitions[row], records.get(row), config.max_record_bytes);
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
                output.push(part.topic, part.partitions[row], part.records.get(row));
                output.ranks.extend(inputs.rank(part.places[row].input));
            }
            self.outputs.push(output);
        }
    }

    pub fn take(&mut self) -> Vec<Output> {
        let Self { mut outputs, latest, bundler, .. } = std::mem::take(self);
        // The next commit is likely to have as many keys, and growing would hash each several times.
        self.usual_keys = latest.values().map(|it| it.identities.len()).max().unwrap_or(0);
        outputs.extend(Some(bundler.finish()).filter(|output| !output.is_empty()));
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
        let keys = &part.records.keys;
        let mut windowed = Column::default();
        for (key, window) in keys.iter().map(Option::unwrap_or_default).zip(windows) {
            windowed.push_with(|out| windows::append_key(out, *window, key));
        }
        for (row, identity) in if windows.is_empty() { keys } else { &windowed }.iter().enumerate()
        {
            let number = self.identities.number(identity.unwrap_or_default());
            self.rows.resize(self.rows.len().max(number + 1), 0);
            self.rows[number] = self.records.len() + row;
        }
        self.records.append(&part.records);
        self.partitions.extend_from_slice(&part.partitions);
        if self.records.len() > 4 * self.rows.len() {
            self.compact();
        }
    }

    fn compact(&mut self) {
        if self.records.len() == self.rows.len() {
            return;
        }
        let mut identity_of = vec![None; self.records.len()];
        (0_u32..).zip(&self.rows).for_each(|(identity, &row)| identity_of[row] = Some(identity));
        let mut kept = Vec::with_capacity(self.rows.len());
        for (row, identity) in (0..).zip(identity_of) {
            if let Some(identity) = identity {
                self.rows[identity as usize] = kept.len();
                kept.push(row);
            }
        }
        self.records = self.records.gather(&kept);
        self.partitions = kept.iter().map(|&row| self.partitions[row as usize]).collect();
    }
}
