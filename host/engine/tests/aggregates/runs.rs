//! Two ways to run the records of the topic `in` through a pipeline, with random interruptions.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use rand::RngExt;
use rand::rngs::StdRng;
use weir_engine::record::Record;
use weir_engine::store::KeyRange;
use weir_engine::{Driver, DriverConfig, Stores, headers};
use weir_pipeline::topology::Topology;

use crate::cluster::{self, Cluster};
use crate::events::{Event, pick};
use crate::guests::Native;
use crate::model::Slot;

/// Later than any record.
pub const NOW: i64 = 4_000_000_000_000;

/// What a run has written.
#[derive(Debug, Default, PartialEq)]
pub struct Written {
    /// The values in `out`, with `None` for a tombstone.
    pub updates: BTreeMap<Slot, Vec<Option<String>>>,
    /// How many records each other topic has.
    pub counts: BTreeMap<String, usize>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.into()).unwrap()
}

pub fn header(record: Record<'_>, name: &str) -> Option<String> {
    headers::iter(record.headers).find(|it| it.0 == name.as_bytes())?.1.map(text)
}

impl Written {
    fn add(&mut self, topic: &str, record: Record<'_>) {
        if topic != "out" {
            return *self.counts.entry(topic.into()).or_default() += 1;
        }
        let time = |name| header(record, name).map(|time| time.parse().unwrap());
        let bounds = time(headers::WINDOW_START).zip(time(headers::WINDOW_END));
        let slot = (text(record.key.unwrap()), bounds);
        self.updates.entry(slot).or_default().push(record.value.map(text));
    }

    pub fn of(cluster: &Cluster) -> Self {
        let mut written = Self::default();
        for topic in &cluster.topology.topics {
            cluster.records(&topic.name).for_each(|record| written.add(&topic.name, record));
        }
        written
    }

    pub fn count(&self, topic: &str) -> usize {
        self.counts.get(topic).copied().unwrap_or(0)
    }

    /// The last value of each result that is not deleted.
    pub fn table(&self) -> BTreeMap<&Slot, &String> {
        self.updates.iter().filter_map(|(slot, all)| Some((slot, all.last()?.as_ref()?))).collect()
    }
}

/// As if one record at a time, with restarts from the changelogs.
pub fn by_driver(rng: &mut StdRng, body: &str, partitions: u32, events: &[Event]) -> Written {
    let topology = cluster::topology(body);
    let config = DriverConfig {
        partitions,
        batch_rows: pick(rng, &[1, 3, 17, 1024]),
        cache_bytes: pick(rng, &[300, 1 << 20]),
        keep_changelogs: true,
        ..DriverConfig::default()
    };
    let mut driver = Driver::new(topology.clone(), config).unwrap();
    let input = topology.topics.iter().position(|topic| topic.name == "in").unwrap();
    let mut written = Written::default();
    for events in events.chunks(pick(rng, &[25, 60, 1000])) {
        for Event { key, json, time, .. } in events {
            let value = (!json.is_empty()).then_some(json.as_bytes());
            let key = Some(key.as_bytes());
            driver.push(input, Record { key, value, headers: &[], timestamp: *time });
        }
        let mut add = |topic: usize, _, record: Record<'_>| {
            written.add(&topology.topics[topic].name, record);
        };
        driver.run(&mut Native::default(), NOW, &mut add).unwrap();
        driver.restart().unwrap();
    }
    written
}

/// As on Kafka, with crashes that lose work. Also returns the most entries that were spilled.
pub fn by_tasks(
    rng: &mut StdRng,
    body: &str,
    partitions: u32,
    events: &[Event],
) -> (Cluster, usize) {
    let batch_rows = pick(rng, &[2, 9, 1024]);
    let mut cluster = Cluster::with(body, partitions, |config| config.batch_rows = batch_rows);
    cluster.now = NOW;
    let mut most_spilled = 0;
    for events in events.chunks(pick(rng, &[7, 20, 50])) {
        events.iter().for_each(|it| cluster.send("in", &it.key, &it.json, it.time));
        if rng.random_bool(0.3) {
            cluster.step().unwrap();
            cluster.crash();
        }
        cluster.settle();
        most_spilled = most_spilled.max(spilled(&cluster));
    }
    (cluster, most_spilled)
}

/// The committed keys of the stores whose labels end in `suffix`.
pub fn stored_keys(topology: &Topology, stores: &Stores, suffix: &str) -> Vec<Vec<u8>> {
    let mut keys = Vec::new();
    for spec in topology.stores.iter().filter(|spec| spec.label.ends_with(suffix)) {
        let mut visit = |key: &[u8], _: &[u8]| {
            keys.push(key.to_vec());
            ControlFlow::Continue(())
        };
        stores.holding(spec).scan(&spec.name, KeyRange::default(), &mut visit).unwrap();
    }
    keys
}

/// How many inputs and leases the second store has. Only its header stays for good.
pub fn spilled_in(topology: &Topology, stores: &Stores) -> usize {
    stored_keys(topology, stores, "._inputs").iter().filter(|key| **key != [0]).count()
}

pub fn spilled(cluster: &Cluster) -> usize {
    cluster.members.iter().map(|member| spilled_in(&cluster.topology, &member.stores)).sum()
}
