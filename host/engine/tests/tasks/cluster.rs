//! Tasks as a runtime drives them: with commits, internal topics and restarts, but no broker.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use weir_engine::format::codec;
use weir_engine::guest::Guest;
use weir_engine::record::Record;
use weir_engine::store::MemoryStore;
use weir_engine::transit::Commits;
use weir_engine::{Progress, Stores, Task, TaskConfig, TaskError, headers, partition};
use weir_pipeline::FixedEnvironment;
use weir_pipeline::topology::{Partitioner, Topology};

use crate::feeding::Surveys;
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
        topic_limits: Vec::new(),
        cache_bytes: 1 << 20,
        merge_bytes: Some(64 << 20),
        merge_pool: Arc::default(),
        placement: None,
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

impl Stored {
    fn new(Record { key, value, headers, timestamp }: Record<'_>) -> Self {
        let key = key.map(Into::into);
        let value = value.map(Into::into);
        Self { key, value, headers: headers.into(), timestamp }
    }

    fn record(&self) -> Record<'_> {
        let key = self.key.as_deref();
        let value = self.value.as_deref();
        Record { key, value, headers: &self.headers, timestamp: self.timestamp }
    }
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
    /// The tasks that do nothing.
    pub stalled: Vec<u32>,
    /// The most records in one fetch.
    pub batch: usize,
    surveys: Surveys,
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
            stalled: Vec::new(),
            batch: usize::MAX,
            surveys: Surveys::default(),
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

    pub fn append(&mut self, topic: usize, partition: u32, record: Record<'_>) {
        self.topics.entry((topic, partition)).or_default().push(Stored::new(record));
    }

    /// Gives each task its new input, a survey and one step. Returns whether any had work.
    pub fn step(&mut self) -> Result<bool, TaskError> {
        let commits = Vec::from_iter(self.members.iter().map(|member| member.progress.clone()));
        let log = |topic, partition| self.topics.get(&(topic, partition)).map_or(&[][..], |it| it);
        let mut worked = false;
        for (partition, member) in (0..).zip(&mut self.members) {
            if self.stalled.contains(&partition) {
                continue;
            }
            for is_surveyed in [false, true] {
                if is_surveyed {
                    let end = |topic, partition| log(topic, partition).len();
                    self.surveys.make(&mut member.task, &member.config, &commits, end);
                }
                for topic in member.task.inputs() {
                    self.surveys.feed(
                        (&mut member.task, &mut *self.guest),
                        (topic, partition),
                        (member.read.entry(topic).or_default(), self.batch),
                        |offset| log(topic, partition).get(offset).map(Stored::record),
                        self.now,
                        self.idle.contains(&partition),
                    )?;
                }
            }
            worked |= member.task.step(&mut *self.guest, self.now)?;
        }
        Ok(worked)
    }

    /// Returns how many rows the largest of the tasks' commits produced.
    pub fn commit(&mut self) -> usize {
        let mut largest = 0;
        for member in &mut self.members {
            let commit = member.task.prepare_commit();
            let mut rows = 0;
            for (topic, partition, record) in commit.outputs.iter().flat_map(|output| output.iter())
            {
                self.topics.entry((topic, partition)).or_default().push(Stored::new(record));
                let progress = [Progress::default()];
                let bundled = self.topology.sender(topic).and_then(|_| {
                    Commits::new(&self.topology, &progress).transits(topic, 0, 0, record)
                });
                rows += bundled.map_or(1, |rows| rows.len());
            }
            largest = largest.max(rows);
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
            let has_moved = self.members.iter().any(|member| member.task.has_uncommitted());
            // A commit without records may still tell another task that it can go on.
            if self.commit() == 0 && !has_moved {
                return;
            }
        }
    }

    /// Each committed record, by partition.
    pub fn records(&self, topic: &str) -> impl Iterator<Item = Record<'_>> {
        let topic = self.topic(topic);
        self.topics.range((topic, 0)..(topic + 1, 0)).flat_map(|(_, log)| log).map(Stored::record)
    }

    /// Each committed record as `KEY=VALUE@TIME`, with `[START` after a windowed key, by partition.
    pub fn read(&self, topic: &str) -> Vec<String> {
        let text =
            |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or(b"null")).into_owned();
        let show = |record: Record<'_>| {
            let start = headers::iter(record.headers)
                .find(|(name, _)| *name == headers::WINDOW_START.as_bytes());
            let start = start.map_or(String::new(), |(_, start)| format!("[{}", text(start)));
            format!("{}{start}={}@{}", text(record.key), text(record.value), record.timestamp)
        };
        self.records(topic).map(show).collect()
    }

    pub fn read_sorted(&self, topic: &str) -> Vec<String> {
        let mut records = self.read(topic);
        records.sort();
        records
    }
}
