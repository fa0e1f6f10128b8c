//! Tasks that each run a deployment of their own, with commits that take time to arrive.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use weir_engine::format::codec;
use weir_engine::query::Reader;
use weir_engine::record::{Record, Records};
use weir_engine::store::MemoryStore;
use weir_engine::{Commit, Progress, Stores, Task, TaskConfig, TaskError, headers, partition};
use weir_pipeline::FixedEnvironment;
use weir_pipeline::plan::{self, Ledger, Proposal, Running};
use weir_pipeline::topology::{Partitioner, Topology};

use super::code::{self, Code};
use crate::cluster::{self, NOW};
use crate::feeding::Surveys;

struct Deployment {
    file: String,
    ledger: Ledger,
    topology: Arc<Topology>,
    code: Code,
}

pub struct Member {
    pub task: Task,
    pub guest: code::Running,
    topology: Arc<Topology>,
    pub stores: Stores,
    progress: Progress,
    in_flight: VecDeque<(Commit, Arc<Topology>)>,
    /// By topic: how many records the task has been given.
    read: BTreeMap<String, usize>,
}

#[derive(Default)]
pub struct Fleet {
    pub members: Vec<Member>,
    pub now: i64,
    pub cache_bytes: usize,
    batch_rows: usize,
    partitions: u32,
    active: Option<Deployment>,
    logs: BTreeMap<(String, u32), Records>,
    surveys: Surveys,
}

impl Fleet {
    pub fn new(body: &str, partitions: u32, batch_rows: usize) -> Self {
        let mut fleet =
            Self { now: NOW, cache_bytes: 400, batch_rows, partitions, ..Self::default() };
        fleet.activate(body, &Code::default(), &[]);
        for partition in 0..partitions {
            let store = || Arc::new(MemoryStore::default());
            let stores = Stores { disk: store(), memory: store(), global: store() };
            fleet.members.push(fleet.open(partition, stores, Progress::default()));
        }
        fleet
    }

    /// Drains what the plan asks for, as a runtime does. No task switches yet.
    #[track_caller]
    pub fn activate(&mut self, body: &str, code: &Code, discard: &[&str]) {
        let file = format!("application: app\nplugins: {{ p: {{ path: p.wasm }} }}\n{body}");
        let environment = FixedEnvironment::default();
        let parsed =
            weir_pipeline::parse("test.yaml".as_ref(), file.as_bytes(), &environment).unwrap();
        let active = self.active.as_ref();
        let plan = plan::plan(
            active.map(|active| Running { file: &active.file, ledger: &active.ledger }),
            Proposal {
                rebuild: None,
                imported: None,
                parsed: &parsed,
                manifests: &[code.manifest()],
                digests: &[code.tag.into()],
                discard: &Vec::from_iter(discard.iter().map(|node| node.to_string())),
                deployment: active.map_or(1, |active| active.ledger.deployment() + 1),
            },
        );
        let Some(ledger) = plan.ledger().cloned() else { panic!("{plan}") };
        if !plan.drains().is_empty() {
            for member in &mut self.members {
                let topics = plan.drains().iter().map(|drain| member.topic(&drain.topic));
                member.task.drain(Some(&Vec::from_iter(topics)));
            }
            self.settle();
        }
        let topology = parsed.with_ledger(&ledger).unwrap().pipeline().topology.clone();
        let file = parsed.shipped().to_owned();
        let code = code.clone();
        self.active = Some(Deployment { file, ledger, topology, code });
    }

    #[track_caller]
    pub fn deploy(&mut self, body: &str, code: &Code, discard: &[&str]) {
        self.activate(body, code, discard);
        (0..self.partitions).for_each(|partition| self.switch(partition));
    }

    pub fn config(&self, partition: u32) -> TaskConfig {
        let topology = &self.active.as_ref().unwrap().topology;
        let config = cluster::config(topology, self.partitions, partition);
        TaskConfig {
            codecs: codec::plain(),
            batch_rows: self.batch_rows,
            cache_bytes: self.cache_bytes,
            coalesce: false,
            ..config
        }
    }

    fn open(&self, partition: u32, stores: Stores, progress: Progress) -> Member {
        let Deployment { topology, code, .. } = self.active.as_ref().unwrap();
        let read = progress.offsets.iter().map(|(topic, &next)| (topic.clone(), next as usize));
        Member {
            task: Task::open(self.config(partition), stores.clone(), progress.clone()).unwrap(),
            guest: code.start(topology),
            topology: topology.clone(),
            read: read.collect(),
            in_flight: VecDeque::new(),
            stores,
            progress,
        }
    }

    /// Loses the commits on their way, and opens the task under the active deployment.
    pub fn crash(&mut self, partition: u32) {
        let Member { stores, progress, .. } = &self.members[partition as usize];
        let progress = Progress::decode(&progress.encode()).unwrap();
        self.members[partition as usize] = self.open(partition, stores.clone(), progress);
    }

    /// Leaves a commit on its way.
    pub fn switch(&mut self, partition: u32) {
        self.prepare(partition);
        let config = self.config(partition);
        let active = self.active.as_ref().unwrap();
        let member = &mut self.members[partition as usize];
        member.task.switch(config, member.stores.clone()).unwrap();
        member.guest = active.code.start(&active.topology);
        member.topology = active.topology.clone();
    }

    /// An empty value is a tombstone.
    pub fn send(&mut self, topic: &str, key: &str, value: &str, timestamp: i64) {
        let partition = partition::built_in(Partitioner::Murmur2, key.as_bytes(), self.partitions);
        let value = (!value.is_empty()).then_some(value.as_bytes());
        let record = Record { key: Some(key.as_bytes()), value, headers: &[], timestamp };
        self.logs.entry((topic.into(), partition.unwrap())).or_default().push(record);
    }

    /// Queues what is new, and surveys.
    pub fn fetch(&mut self, partition: u32) {
        let commits = Vec::from_iter(self.members.iter().map(|member| member.progress.clone()));
        let member = &mut self.members[partition as usize];
        let config = cluster::config(&member.topology, self.partitions, partition);
        let name = |topic: usize| config.topology.topics[topic].name.clone();
        let log = |topic, partition| self.logs.get(&(name(topic), partition));
        for topic in member.task.inputs() {
            let records = log(topic, partition);
            let fed = self.surveys.feed(
                (&mut member.task, &mut member.guest),
                (topic, partition),
                (member.read.entry(name(topic)).or_default(), usize::MAX),
                |offset| records.filter(|it| offset < it.len()).map(|it| it.get(offset)),
                self.now,
                false,
            );
            fed.unwrap();
        }
        let end = |topic, partition| log(topic, partition).map_or(0, Records::len);
        self.surveys.make(&mut member.task, &config, &commits, end);
    }

    pub fn step(&mut self, partition: u32) -> Result<bool, TaskError> {
        self.fetch(partition);
        let member = &mut self.members[partition as usize];
        member.task.step(&mut member.guest, self.now)
    }

    pub fn prepare(&mut self, partition: u32) {
        let member = &mut self.members[partition as usize];
        member.in_flight.push_back((member.task.prepare_commit(), member.topology.clone()));
    }

    /// Ends the oldest commit on its way, and returns how many records it had.
    pub fn complete(&mut self, partition: u32) -> Option<usize> {
        let member = &mut self.members[partition as usize];
        let (commit, topology) = member.in_flight.pop_front()?;
        for (topic, partition, record) in commit.outputs.iter().flat_map(|output| output.iter()) {
            self.logs
                .entry((topology.topics[topic].name.clone(), partition))
                .or_default()
                .push(record);
        }
        for changes in &commit.stores {
            let spec = &topology.stores[changes.store];
            member.stores.holding(spec).write(&changes.writes(&spec.name)).unwrap();
        }
        member.task.committed();
        member.progress = commit.progress;
        Some(commit.outputs.iter().map(|output| output.len()).sum())
    }

    pub fn commit(&mut self, partition: u32) -> usize {
        self.prepare(partition);
        std::iter::from_fn(|| self.complete(partition)).sum()
    }

    pub fn try_settle(&mut self) -> Result<(), TaskError> {
        loop {
            let mut produced = 0;
            let mut has_moved = false;
            for partition in 0..self.partitions {
                while self.step(partition)? {}
                has_moved |= self.members[partition as usize].task.has_uncommitted();
                produced += self.commit(partition);
            }
            if produced == 0 && !has_moved {
                return Ok(());
            }
        }
    }

    #[track_caller]
    pub fn settle(&mut self) {
        self.try_settle().unwrap();
    }

    /// Each committed record as `KEY=VALUE`, by partition.
    pub fn read(&self, topic: &str) -> Vec<String> {
        self.records(topic)
            .map(|record| format!("{}={}", text(record.key), text(record.value)))
            .collect()
    }

    pub fn records(&self, topic: &str) -> impl Iterator<Item = Record<'_>> {
        let logs = self.logs.range((topic.to_owned(), 0)..(topic.to_owned(), u32::MAX));
        logs.flat_map(|(_, log)| (0..log.len()).map(|offset| log.get(offset)))
    }

    pub fn headers(&self, topic: &str, name: &str) -> Vec<String> {
        let all = self.records(topic).flat_map(|record| headers::iter(record.headers));
        all.filter(|header| header.0 == name.as_bytes()).map(|header| text(header.1)).collect()
    }

    /// A store's committed rows as `KEY=VALUE`, by partition.
    pub fn query(&mut self, label: &str) -> Vec<String> {
        let mut rows = Vec::new();
        for Member { topology, stores, progress, guest, .. } in &mut self.members {
            let id = topology.stores.iter().position(|store| store.label == label).unwrap();
            let reader = Reader::new(topology, id, stores.holding(&topology.stores[id]), progress);
            let entries = reader.all(guest).unwrap().into_iter();
            rows.extend(
                entries.map(|it| format!("{}={}", text(Some(&it.key)), text(Some(&it.value)))),
            );
        }
        rows
    }

    pub fn sample(&self, label: &str, count: usize) -> Vec<String> {
        let Member { topology, stores, .. } = &self.members[0];
        let spec = topology.stores.iter().find(|store| store.label == label).unwrap();
        let keys = weir_engine::sample_keys(spec, &**stores.holding(spec), count).unwrap();
        keys.iter().map(|key| text(Some(key))).collect()
    }
}

impl Member {
    pub fn topic(&self, name: &str) -> usize {
        self.topology.topics.iter().position(|topic| topic.name == name).unwrap()
    }
}

fn text(bytes: Option<&[u8]>) -> String {
    String::from_utf8_lossy(bytes.unwrap_or(b"null")).into_owned()
}
