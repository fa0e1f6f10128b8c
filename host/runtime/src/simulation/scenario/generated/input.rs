//! Records in order of time. Two have the same time only if they share a partition.

use weir_engine::headers;

use super::graph::Source;
use crate::simulation::coverage::{Feature, note_feature};
use crate::simulation::kafka::log::Message;
use crate::simulation::scenario::INGESTION_DELAY;
use crate::simulation::scenario::partition_of;
use crate::sys::simulated::{one_in, pick, random};

const KEYS: &[&str] = &["a", "b", "c", "d", "e", "f", "g", "h"];

/// A source, and the keys that its records have.
struct Feed<'a> {
    source: &'a Source,
    keys: Vec<&'static str>,
}

/// With `is_bulky`, they are more than the least `cache_memory` lets wait.
pub fn records(sources: &[Source], partitions: u32, is_bulky: bool) -> Vec<(String, Message)> {
    let feeds: Vec<_> = sources.iter().map(|source| Feed::random(source, partitions)).collect();
    let padding = vec![b'.'; if is_bulky { random(1000..4000) } else { 0 }];
    let has_ties = one_in(2);
    if has_ties {
        note_feature(Feature::EqualTimestamps);
    }
    let mut time = 1000;
    let mut feed = &feeds[0];
    let mut key = feeds[0].keys[0];
    let record = |serial: usize| {
        if has_ties && one_in(5) {
            let partition = |key: &str| partition_of(key.as_bytes(), partitions);
            let neighbours = feed.keys.iter().copied().filter(|it| partition(it) == partition(key));
            key = pick(&neighbours.collect::<Vec<_>>());
        } else {
            time += if one_in(30) { random(10..50) } else { random(1..4) } as i64;
            feed = &feeds[random(0..feeds.len())];
            key = pick(&feed.keys);
        }
        let mut message = feed.message(serial, key, time, partitions);
        // A run of records without a time is promised its place only while it fits in memory.
        if message.value.is_some() || !feed.source.has_selector {
            headers::append(&mut message.headers, b"padding", Some(&padding));
        }
        (feed.source.topic.clone(), message)
    };
    let mut records: Vec<_> = (0..random(40..120)).map(record).collect();
    misdate_tombstones(&mut records, sources, partitions);
    records
}

/// A tombstone that a selector gives no time goes no earlier than the record before it in its
/// partition, and no later than the one after it. Where that alone fixes its place among all the
/// records, its timestamp is made useless.
fn misdate_tombstones(records: &mut [(String, Message)], sources: &[Source], partitions: u32) {
    let place = |(topic, message): &(String, Message)| {
        (topic.clone(), partition_of(message.key.as_ref().unwrap(), partitions))
    };
    for index in 1..records.len() - 1 {
        let (topic, message) = &records[index];
        let has_selector = sources.iter().any(|it| it.topic == *topic && it.has_selector);
        let is_bound_by = |other: usize| {
            records[other].1.value.is_some() && place(&records[other]) == place(&records[index])
        };
        let timestamp = match (is_bound_by(index - 1), is_bound_by(index + 1)) {
            _ if !has_selector || message.value.is_some() => continue,
            (_, true) => message.timestamp + INGESTION_DELAY,
            (true, _) => 1,
            _ => continue,
        };
        note_feature(Feature::MisdatedTombstone);
        records[index].1.timestamp = timestamp;
    }
}

impl<'a> Feed<'a> {
    fn random(source: &'a Source, partitions: u32) -> Self {
        let mut keys = KEYS[..pick(&[4, 6, 8])].to_vec();
        let partition = |key: &str| partition_of(key.as_bytes(), partitions);
        let emptied = partition(pick(&keys));
        if one_in(5) && keys.iter().any(|key| partition(key) != emptied) {
            note_feature(Feature::EmptyPartition);
            keys.retain(|key| partition(key) != emptied);
        }
        Self { source, keys }
    }

    /// The plugin's functions see only the fields `left` and `right`.
    fn message(&self, serial: usize, key: &str, time: i64, partitions: u32) -> Message {
        let Source { is_table, has_selector, keyless_partition, .. } = *self.source;
        let right = match keyless_partition == Some(partition_of(key.as_bytes(), partitions)) {
            true => "null".to_owned(),
            false => format!("\"{}\"", pick(&KEYS[..6])),
        };
        let sound = if one_in(25) { "" } else { r#","sound":1"# };
        let value = format!(r#"{{"left":{serial},"right":{right},"at":{time}{sound}}}"#);
        let is_tombstone = one_in(if is_table || has_selector { 6 } else { 20 });
        let mut headers = Vec::new();
        headers::append(&mut headers, b"serial", Some(serial.to_string().as_bytes()));
        Message {
            key: Some(key.into()),
            value: (!is_tombstone).then(|| value.into_bytes()),
            headers,
            // A tombstone has no field, so only Kafka's timestamp can put it in order.
            timestamp: if has_selector && !is_tombstone { time + INGESTION_DELAY } else { time },
        }
    }
}
