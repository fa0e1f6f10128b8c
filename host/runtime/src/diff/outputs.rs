//! Pairs the records that two runs write to one topic.
//!
//! Records are the same record if they have the same timestamp, key and window. Among those, equal ones
//! pair first, and the rest in their order.

use std::collections::{BTreeMap, VecDeque};

use weir_engine::record::Record;
use weir_engine::{headers, json};
use weir_pipeline::topology::{Format, Op, TopicId, Topology};

use super::report::{Bounds, Differences, Example, add_members, shown};

/// Beyond this, the oldest records without a partner are taken to have none.
const MOST_WAITING_BYTES: usize = 32 << 20;
/// What a waiting record takes besides its bytes.
const OVERHEAD: usize = 256;
/// Headers that differ between any two deployments.
const IGNORED: [&str; 1] = ["weir.error.deployment"];

type Identity = (i64, Option<Vec<u8>>, Option<Bounds>);

/// What may differ between two forms of one record.
#[derive(PartialEq, Eq)]
struct Written {
    value: Option<Vec<u8>>,
    headers: Vec<u8>,
    /// The partition, if the key decides it.
    partition: Option<u32>,
}

/// The comparison of one topic.
pub struct TopicDiff {
    /// Each side's formats of the key and the value.
    formats: [(Format, Format); 2],
    waiting: BTreeMap<Identity, [VecDeque<Written>; 2]>,
    bytes: usize,
    examples: usize,
    found: Differences,
}

/// Returns the formats in which a run writes a topic's keys and values.
pub fn formats_of(topology: &Topology, topic: Option<TopicId>) -> (Format, Format) {
    let mut writers = topology
        .operators
        .iter()
        .filter(|it| topic.is_some_and(|topic| it.topics_written().contains(&topic)));
    let formats = writers.find_map(|operator| match &operator.op {
        Op::Sink(sink) if operator.dead_letter_topic() != topic => {
            Some((sink.key_format, sink.value_format))
        }
        _ => None,
    });
    formats.unwrap_or((Format::String, Format::Json))
}

impl TopicDiff {
    pub fn new(formats: [(Format, Format); 2], examples: usize) -> Self {
        Self {
            formats,
            waiting: BTreeMap::new(),
            bytes: 0,
            examples,
            found: Differences::default(),
        }
    }

    /// Takes a record of the current deployment, which is side 0, or of the candidate.
    pub fn add(&mut self, side: usize, partition: u32, record: Record<'_>) {
        let mut own = Vec::new();
        let mut bounds = [None; 2];
        for (name, value) in headers::iter(record.headers) {
            match [headers::WINDOW_START, headers::WINDOW_END]
                .iter()
                .position(|it| it.as_bytes() == name)
            {
                Some(bound) => {
                    bounds[bound] = value.and_then(|it| str::from_utf8(it).ok()?.parse().ok())
                }
                None if IGNORED.iter().any(|it| it.as_bytes() == name) => {}
                None => headers::append(&mut own, name, value),
            }
        }
        let window = bounds[0].zip(bounds[1]).map(|(start, end)| Bounds { start, end });
        let identity = (record.timestamp, record.key.map(<[u8]>::to_vec), window);
        let written = Written {
            value: record.value.map(<[u8]>::to_vec),
            headers: own,
            partition: record.key.map(|_| partition),
        };
        let bytes = size_of_record(&identity, &written);
        let mut entry = match self.waiting.entry(identity) {
            std::collections::btree_map::Entry::Occupied(entry) => entry,
            vacant => vacant.insert_entry(Default::default()),
        };
        let sides = entry.get_mut();
        match sides[1 - side].iter().position(|other| *other == written) {
            Some(twin) => {
                sides[1 - side].remove(twin);
                self.found.same += 1;
                self.bytes -= bytes;
                if sides.iter().all(VecDeque::is_empty) {
                    entry.remove();
                }
            }
            None => {
                sides[side].push_back(written);
                self.bytes += bytes;
            }
        }
    }

    /// Keeps to its memory. Call it when both runs have had the same input.
    pub fn tidy(&mut self) {
        if self.bytes > MOST_WAITING_BYTES {
            self.judge_until(MOST_WAITING_BYTES / 2);
        }
    }

    pub fn finish(mut self) -> Differences {
        self.judge_until(0);
        self.found
    }

    /// Counts the oldest of the waiting records, until no more than `bytes` are left.
    fn judge_until(&mut self, bytes: usize) {
        while self.bytes > bytes
            && let Some((identity, [mut old, mut new])) = self.waiting.pop_first()
        {
            self.bytes -=
                old.iter().chain(&new).map(|it| size_of_record(&identity, it)).sum::<usize>();
            while !old.is_empty() || !new.is_empty() {
                self.judge(&identity, [old.pop_front(), new.pop_front()]);
            }
        }
    }

    fn judge(&mut self, (timestamp, key, window): &Identity, pair: [Option<Written>; 2]) {
        if let [Some(old), Some(new)] = &pair
            && (&old.headers, old.partition) == (&new.headers, new.partition)
            && self.formats.iter().all(|(_, value)| value.plain() == Format::Json)
            && old
                .value
                .as_ref()
                .zip(new.value.as_ref())
                .is_some_and(|(old, new)| json::is_same(old, new))
        {
            self.found.same += 1;
            return;
        }
        let formats = self.formats;
        self.found.add((pair[0].is_some(), pair[1].is_some()), self.examples, || {
            let [before, after] = [0, 1]
                .map(|side| Some(shown(formats[side].1, pair[side].as_ref()?.value.as_deref())));
            let key = shown(formats[usize::from(before.is_none())].0, key.as_deref());
            let mut example = Example {
                window: *window,
                timestamp: Some(*timestamp),
                ..Example::new(key, before, after)
            };
            if let [Some(old), Some(new)] = &pair {
                let [old_headers, new_headers] = [old, new].map(|it| as_object(&it.headers));
                add_members(
                    "headers",
                    Some(old_headers.as_bytes()),
                    Some(new_headers.as_bytes()),
                    &mut example.members,
                );
                let [old, new] = [old, new].map(|it| it.partition.unwrap_or(0).to_string());
                add_members(
                    "partition",
                    Some(old.as_bytes()),
                    Some(new.as_bytes()),
                    &mut example.members,
                );
            }
            example
        });
    }
}

fn size_of_record((_, key, _): &Identity, written: &Written) -> usize {
    let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
    length(key) + length(&written.value) + written.headers.len() + OVERHEAD
}

fn as_object(cell: &[u8]) -> String {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let members: BTreeMap<_, _> =
        headers::iter(cell).map(|(name, value)| (text(name), value.map(text))).collect();
    serde_json::json!(members).to_string()
}
