//! Tasks as a runtime drives them: with commits, internal topics and restarts, but no broker.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use weir_engine::format::codec;
use weir_engine::guest::Guest;
use weir_engine::record::{Input, Record};
use weir_engine::store::MemoryStore;
use weir_engine::{Position, Progress, Stores, Task, TaskConfig, TaskError, headers, partition};
use weir_pipeline::FixedEnvironment;
use weir_pipeline::topology::{Partitioner, Topology};

use crate::guests::Native;

pub const NOW: i64 = 1_000_000_000;

pub fn topology(body: &str) -> Arc<Topology> {
    let file = format!("application: app\nplugins: {{ p: {{ path: p.wasm }} }}\n{body}");
    match weir_pipeline::parse(
        Path::new("test.yaml"),
        file.as_bytes(),
        &FixedEnvironment::default(),
    ) {
        Ok(parsed) => parsed.pipeline().topology.clone(),
        Err(mistakes) => panic!("{mistakes}"),
    }
}

pub fn config(topology: &Arc<Topology>, partitions: u32, partition: u32) -> TaskConfig {
    TaskConfig {
        codecs: codec::plain(),
        topology: topology.clone(),
        layout: Arc::new(topology.layout(|_| partitions).unwrap()),
        partition: Some(partition),
        coalesce: true,
        max_record_bytes: 100_000,
        cache_bytes: 1 << 20,
        batch_rows: 1024,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<u8>,
    timestamp: i64,
}

pub struct Member {
    pub task: Task,
    pub config: TaskConfig,
    pub stores: Stores,
    pub progress: Progress,
    /// By topic: how many records the task has been given.
    read: BTreeMap<usize, usize>,
}

pub struct Cluster {
    pub topology: Arc<Topology>,
    pub members: Vec<Member>,
    pub guest: Box<dyn Guest>,
    pub now: i64,
    /// The partitions of users' topics that count as idle.
    pub idle: Vec<u32>,
    topics: BTreeMap<(usize, u32), Vec<Stored>>,
}

impl Cluster {
    pub fn new(body: &str, partitions: u32) -> Self {
        Self::with(body, partitions, |_| {})
    }

    pub fn with(body: &str, partitions: u32, adjust: impl Fn(&mut TaskConfig)) -> Self {
        let topology = topology(body);
        let member = |partition| {
            let mut config = config(&topology, partitions, partition);
            adjust(&mut config);
            let store = || Arc::new(MemoryStore::default());
            let stores = Stores { disk: store(), memory: store(), global: store() };
            let task = Task::open(config.clone(), stores.clone(), Progress::default()).unwrap();
            Member { task, config, stores, progress: Progress::default(), read: BTreeMap::new() }
        };
        let members = (0..partitions).map(member).collect();
        Self {
            topology,
            members,
            guest: Box::<Native>::default(),
            now: NOW,
            idle: Vec::new(),
            topics: BTreeMap::new(),
        }
    }

    pub fn topic(&self, name: &str) -> usize {
        self.topology.topics.iter().position(|topic| topic.name == name).unwrap()
    }

    pub fn send(&mut self, topic: &str, key: &str, value: &str, timestamp: i64) {
        let partition =
            partition::built_in(Partitioner::Murmur2, key.as_bytes(), self.members.len() as u32)
                .unwrap();
        self.send_to(topic, partition, key, value, timestamp);
    }

    /// An empty value is a tombstone.
    pub fn send_to(&mut self, topic: &str, partition: u32, key: &str, value: &str, timestamp: i64) {
        let value = (!value.is_empty()).then(|| value.into());
        let record = Stored { key: Some(key.into()), value, headers: Vec::new(), timestamp };
        self.topics.entry((self.topic(topic), partition)).or_default().push(record);
    }

    /// Gives each task all its new input, and one step. Returns whether any had work.
    pub fn step(&mut self) -> Result<bool, TaskError> {
        let mut worked = false;
        for (partition, member) in (0..).zip(&mut self.members) {
            for topic in member.task.inputs() {
                let (records, read) = (
                    self.topics.entry((topic, partition)).or_default(),
                    member.read.entry(topic).or_default(),
                );
                let mut input = Input::new(partition);
                for (offset, stored) in records.iter().enumerate().skip(*read) {
                    let Stored { key, value, headers, timestamp } = stored;
                    input.push(
                        offset as i64,
                        Record {
                            key: key.as_deref(),
                            value: value.as_deref(),
                            headers,
                            timestamp: *timestamp,
                        },
                    );
                }
                *read = records.len();
                member.task.push(topic, input, &mut *self.guest, self.now)?;
                member.task.set_position(
                    topic,
                    Position {
                        next_offset: None,
                        caught_up: true,
                        idle: self.idle.contains(&partition),
                    },
                );
            }
            worked |= member.task.step(&mut *self.guest, self.now)?;
        }
        Ok(worked)
    }

    /// Returns how many records the largest of the tasks' commits produced.
    pub fn commit(&mut self) -> usize {
        let mut largest = 0;
        for member in &mut self.members {
            let commit = member.task.prepare_commit();
            largest = largest.max(commit.outputs.iter().map(|output| output.len()).sum());
            for (topic, partition, record) in commit.outputs.iter().flat_map(|output| output.iter())
            {
                let Record { key, value, headers, timestamp } = record;
                let stored = Stored {
                    key: key.map(Into::into),
                    value: value.map(Into::into),
                    headers: headers.into(),
                    timestamp,
                };
                self.topics.entry((topic, partition)).or_default().push(stored);
            }
            for changes in &commit.stores {
                let spec = &self.topology.stores[changes.store];
                member.stores.holding(spec).write(&changes.writes(&spec.name)).unwrap();
            }
            member.task.committed();
            member.progress = commit.progress;
        }
        largest
    }

    /// Loses all since the last commit.
    pub fn crash(&mut self) {
        for member in &mut self.members {
            let progress = Progress::decode(&member.progress.encode()).unwrap();
            let offset = |topic: usize| {
                progress
                    .offsets
                    .get(&self.topology.topics[topic].name)
                    .map_or(0, |&offset| offset as usize)
            };
            member.read =
                member.task.inputs().into_iter().map(|topic| (topic, offset(topic))).collect();
            member.task =
                Task::open(member.config.clone(), member.stores.clone(), progress).unwrap();
        }
    }

    /// Steps until there is nothing to do, committing only then.
    pub fn settle(&mut self) {
        loop {
            while self.step().unwrap() {}
            if self.commit() == 0 {
                return;
            }
        }
    }

    /// Each committed record as `KEY=VALUE@TIME`, with `[START` after a windowed key, by partition.
    pub fn read(&self, topic: &str) -> Vec<String> {
        let topic = self.topic(topic);
        let text = |bytes: &Option<Vec<u8>>| {
            String::from_utf8_lossy(bytes.as_deref().unwrap_or(b"null")).into_owned()
        };
        let records =
            self.topics.range((topic, 0)..(topic + 1, 0)).flat_map(|(_, records)| records);
        let show = |record: &Stored| {
            let start = headers::iter(&record.headers)
                .find(|(name, _)| *name == headers::WINDOW_START.as_bytes());
            let start = start
                .map_or(String::new(), |(_, start)| format!("[{}", text(&start.map(Into::into))));
            format!("{}{start}={}@{}", text(&record.key), text(&record.value), record.timestamp)
        };
        records.map(show).collect()
    }

    pub fn read_sorted(&self, topic: &str) -> Vec<String> {
        let mut records = self.read(topic);
        records.sort();
        records
    }
}
