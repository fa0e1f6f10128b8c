//! Runs a pipeline on the engine, with a real component as its plugin `p`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use weir_application::Application;
use weir_engine::counters::DropReason;
use weir_engine::{Driver, DriverConfig, OnOutput, TaskError, headers, record};
use weir_pipeline::topology::Topology;
use weir_test_support::Record;
use weir_wasm::WasmGuest;

use crate::language::{Language, load, pipeline_file};

/// Stands for a null key or value.
pub const NULL: &str = "<null>";
/// The wall clock when a run begins.
pub const START: i64 = 1_800_000_000_000;
pub const WHOLE_BATCHES: usize = 1024;

/// By topic.
type Written = BTreeMap<String, Vec<Record>>;

pub struct Run {
    pub application: Application,
    pub guest: WasmGuest,
    pub now: i64,
    topology: Arc<Topology>,
    /// One for each batch size. All get the same input, and must give the same output.
    drivers: Vec<Driver>,
    written: Written,
}

impl Run {
    /// Runs both a record at a time and in batches.
    pub fn new(language: &Language, nodes: &str) -> Self {
        Self::partitioned(language, nodes, 1)
    }

    pub fn partitioned(language: &Language, nodes: &str, partitions: u32) -> Self {
        let config = |batch_rows| DriverConfig {
            batch_rows,
            partitions,
            keep_changelogs: true,
            ..DriverConfig::default()
        };
        Self::configured(application(&language.plugin(), nodes), [1, WHOLE_BATCHES].map(config))
    }

    /// Runs each record once, in batches.
    pub fn once(plugin: &Value, nodes: &str) -> Self {
        Self::of(application(plugin, nodes))
    }

    /// Like [`once`](Self::once), with any plugins.
    pub fn of(application: Application) -> Self {
        let config = DriverConfig { batch_rows: WHOLE_BATCHES, ..DriverConfig::default() };
        Self::configured(application, [config])
    }

    fn configured<const N: usize>(application: Application, configs: [DriverConfig; N]) -> Self {
        let topology = application.pipeline().topology.clone();
        let drivers = configs.map(|config| Driver::new(topology.clone(), config).unwrap()).into();
        let guest = application.guest().unwrap();
        Self { application, guest, now: START, topology, drivers, written: Written::new() }
    }

    /// Restores all state from its changelogs, and goes on with other code.
    /// `nodes` may differ from the first only in the names of their functions.
    pub fn restart_with(&mut self, language: &Language, nodes: &str) {
        self.application = application(&language.plugin(), nodes);
        self.guest = self.application.guest().unwrap();
        self.drivers.iter_mut().for_each(|driver| driver.restart().unwrap());
    }

    /// Queues a record.
    pub fn push(&mut self, topic: &str, record: &Record) {
        let topic = self.topology.topics.iter().position(|known| known.name == topic).unwrap();
        let mut cell = Vec::new();
        for (name, value) in &record.headers {
            headers::append(&mut cell, name.as_bytes(), value.as_deref());
        }
        let record = record::Record {
            key: record.key.as_deref(),
            value: record.value.as_deref(),
            headers: &cell,
            timestamp: record.timestamp.unwrap_or(1000),
        };
        self.drivers.iter_mut().for_each(|driver| driver.push(topic, record));
    }

    /// Queues a record for each `KEY=VALUE` or `KEY=VALUE@TIMESTAMP`.
    pub fn send(&mut self, topic: &str, records: &[&str]) {
        records.iter().for_each(|text| self.push(topic, &parse(text)));
    }

    /// Moves stream time, once what is queued has run.
    pub fn advance(&mut self, time: i64) {
        self.drive(|driver, guest, now, on_output| driver.advance(time, guest, now, on_output));
    }

    /// Closes every window, once what is queued has run.
    pub fn drain(&mut self) {
        self.drive(|driver, guest, now, on_output| driver.drain(guest, now, on_output));
    }

    /// Runs what is queued, and takes what has been written to a topic since the last time.
    pub fn take(&mut self, topic: &str) -> Vec<Record> {
        self.drive(|driver, guest, now, on_output| driver.run(guest, now, on_output));
        self.written.remove(topic).unwrap_or_default()
    }

    /// Like [`take`](Self::take), as `KEY=VALUE`. No record may have failed unnoticed.
    #[track_caller]
    pub fn read(&mut self, topic: &str) -> Vec<String> {
        assert_eq!(self.failures(), [], "records failed");
        self.take(topic).iter().map(show).collect()
    }

    /// Runs what is queued, which must halt at every batch size, and gives the error.
    pub fn halt(&mut self) -> String {
        let errors = self.drivers.iter_mut().map(|driver| {
            let outcome = driver.run(&mut self.guest, self.now, &mut |_, _, record| {
                panic!("it wrote {}", show(&owned(0, record)))
            });
            let Err(TaskError::Halted(failure)) = outcome else { panic!("it gave {outcome:?}") };
            failure.to_string()
        });
        let mut errors: Vec<_> = errors.collect();
        errors.dedup();
        assert_eq!(errors.len(), 1, "the batch size changed the error: {errors:?}");
        errors.remove(0)
    }

    /// The dead letters since the last time, as `KEY=VALUE` and message.
    pub fn failures(&mut self) -> Vec<(String, String)> {
        let message = |letter: &Record| letter.header_text("weir.error.message").unwrap().into();
        self.take("failed").iter().map(|letter| (show(letter), message(letter))).collect()
    }

    /// A store's rows as a query would give them, as `KEY=VALUE`.
    pub fn stored(&mut self, name: &str) -> Vec<String> {
        let store = self.topology.stores.iter().position(|store| store.name == name).unwrap();
        let entries = self.drivers[0].entries(store, &mut self.guest).unwrap();
        entries.into_iter().map(|entry| show(&Record::new(entry.key, entry.value))).collect()
    }

    pub fn dropped(&self, node: &str, reason: DropReason) -> u64 {
        self.drivers.last().unwrap().counters()[node].dropped(reason)
    }

    fn drive(
        &mut self,
        work: impl Fn(&mut Driver, &mut WasmGuest, i64, &mut OnOutput) -> Result<(), TaskError>,
    ) {
        let mut outcomes = self.drivers.iter_mut().map(|driver| {
            let mut written = Written::new();
            let outcome =
                work(driver, &mut self.guest, self.now, &mut |topic, partition, record| {
                    let topic = self.topology.topics[topic].name.clone();
                    written.entry(topic).or_default().push(owned(partition, record));
                });
            outcome.map_or_else(|error| panic!("{error}"), |()| written)
        });
        let first = outcomes.next().unwrap();
        outcomes.for_each(|other| assert_eq!(first, other, "the batch size changed the results"));
        for (topic, records) in first {
            self.written.entry(topic).or_default().extend(records);
        }
    }
}

fn application(plugin: &Value, nodes: &str) -> Application {
    load(&pipeline_file(&json!({"p": plugin}), nodes))
}

fn parse(text: &str) -> Record {
    let (cells, timestamp) = match text.rsplit_once('@') {
        Some((cells, timestamp)) => (cells, Some(timestamp.parse().unwrap())),
        None => (text, None),
    };
    let (key, value) = cells.split_once('=').expect("KEY=VALUE");
    let cell = |text: &str| (text != NULL).then(|| text.into());
    Record { key: cell(key), value: cell(value), timestamp, ..Record::default() }
}

pub fn show(record: &Record) -> String {
    let [key, value] = [&record.key, &record.value]
        .map(|cell| cell.as_deref().map_or(NULL.into(), String::from_utf8_lossy));
    format!("{key}={value}")
}

fn owned(partition: u32, record: record::Record<'_>) -> Record {
    let header = |(name, value): (&[u8], Option<&[u8]>)| {
        (String::from_utf8(name.into()).unwrap(), value.map(Vec::from))
    };
    Record {
        key: record.key.map(Vec::from),
        value: record.value.map(Vec::from),
        timestamp: Some(record.timestamp),
        partition: Some(partition.cast_signed()),
        offset: 0,
        headers: headers::iter(record.headers).map(header).collect(),
    }
}
