//! Runs all tasks of an application a second time, on records that the caller brings.
//!
//! It keeps the order of time as instances do, but its repartition topics are in memory and its
//! results go only to the caller. `weir diff`, a rebuild and an export each use one.

mod log;

use std::collections::BTreeMap;
use std::sync::Arc;

use log::Log;
use weir_pipeline::topology::{StageId, TopicId, Topology};

use crate::config::{Stores, TaskConfig};
use crate::errand::Errand;
use crate::failure::{Doubt, SourcePosition, TaskError};
use crate::guest::Guest;
use crate::input::{Demand, Position};
use crate::progress::Progress;
use crate::record::{Input, Record};
use crate::store::StoreError;
use crate::survey::Surveyor;
use crate::task::{Commit, Task};

/// A task commits once it holds this much.
const COMMIT_BYTES: usize = 4 << 20;
/// A record may need one round to be seen by a survey, and one more to hear of it.
const ROUNDS_TO_REST: u32 = 3;

/// A callback that takes each commit with its task's number, after the stores have it.
pub type OnCommit<'a> = dyn FnMut(u32, &Commit) + 'a;

/// One task, with what it has committed.
pub struct ShadowTask {
    /// The stores, which hold exactly what `progress` says.
    pub stores: Stores,
    /// The task's last record.
    pub progress: Progress,
    task: Task,
    logs: BTreeMap<TopicId, Log>,
}

/// A second run of an application.
pub struct Shadow {
    config: TaskConfig,
    tasks: Vec<ShadowTask>,
    /// The task of the global tables, and their store.
    global: ShadowTask,
    surveyor: Surveyor,
    round: u64,
    quiet_rounds: u32,
    /// A sum over each operator's writes to its stores, once [`Self::checksums`] has been called.
    written: Vec<u64>,
}

impl ShadowTask {
    fn open(
        config: TaskConfig,
        stores: Stores,
        mut progress: Progress,
    ) -> Result<Self, StoreError> {
        let topology = Arc::clone(&config.topology);
        let mut logs = BTreeMap::new();
        let inputs = config.partition.map(|task| topology.task_inputs(&config.layout, task));
        for (_, id) in inputs.into_iter().flatten() {
            let name = &topology.topics[id].name;
            let offset = progress.offsets.entry(name.clone()).or_default();
            // Its repartition topics begin empty, and have offsets of their own.
            if topology.sender(id).is_some() {
                *offset = 0;
                if let Some(input) = progress.inputs.get_mut(name) {
                    (input.rows_done, input.taken) = Default::default();
                }
            }
            let mut log = Log::starting_at(*offset);
            log.end = topology.sender(id).map(|_| 0);
            logs.insert(id, log);
        }
        let task = Task::open(config, stores.clone(), progress.clone())?;
        Ok(Self { stores, progress, task, logs })
    }

    /// Gives the task what it wants of its logs. Returns whether there was anything.
    fn read(&mut self, guest: &mut dyn Guest, now: i64) -> Result<bool, TaskError> {
        let mut has_read = false;
        for (&topic, log) in &mut self.logs {
            loop {
                match self.task.demand(topic) {
                    Demand::Nothing => break,
                    Demand::More => {}
                    Demand::From(offset) => log.cursor = offset,
                }
                let Some(input) = log.read() else {
                    let next_offset = Some(log.next_offset);
                    self.task.set_position(
                        topic,
                        Position { next_offset, caught_up: true, idle: false },
                    );
                    break;
                };
                self.task.push(topic, input, guest, now)?;
                has_read = true;
            }
        }
        Ok(has_read)
    }

    fn commit(&mut self, topology: &Topology) -> Result<Commit, StoreError> {
        let commit = self.task.prepare_commit();
        for changes in &commit.stores {
            let spec = &topology.stores[changes.store];
            self.stores.holding(spec).write(&changes.writes(&spec.name))?;
        }
        self.task.committed();
        self.task.take_failures();
        self.progress.clone_from(&commit.progress);
        for (&topic, log) in &mut self.logs {
            log.trim(self.progress.offsets.get(&topology.topics[topic].name).copied().unwrap_or(0));
        }
        Ok(commit)
    }
}

impl Shadow {
    /// Opens a task for each of `tasks`, and one for the global tables, which start empty. The
    /// partition in `config` is ignored. A source is read from its offset in the task's record.
    pub fn open(
        config: TaskConfig,
        tasks: Vec<(Stores, Progress)>,
        global: Stores,
    ) -> Result<Self, StoreError> {
        let open = |(task, (stores, progress))| {
            ShadowTask::open(
                TaskConfig { partition: Some(task), ..config.clone() },
                stores,
                progress,
            )
        };
        let of_global = TaskConfig { partition: None, merge_bytes: None, ..config.clone() };
        let mut global = ShadowTask::open(of_global, global, Progress::default())?;
        for topic in global.task.inputs() {
            global.task.set_position(topic, Position { caught_up: true, ..Position::default() });
        }
        Ok(Self {
            tasks: (0..).zip(tasks).map(open).collect::<Result<_, _>>()?,
            global,
            config,
            // No writer is ever given up on, which is what bounds the repartition topics.
            surveyor: Surveyor::new(i64::MAX),
            round: 0,
            quiet_rounds: 0,
            written: Vec::new(),
        })
    }

    /// Returns the settings that it runs under.
    pub fn config(&self) -> &TaskConfig {
        &self.config
    }

    /// Returns the tasks, in the order of their numbers.
    pub fn tasks(&self) -> &[ShadowTask] {
        &self.tasks
    }

    fn each_task(&mut self) -> impl Iterator<Item = &mut Task> {
        self.quiet_rounds = 0;
        self.tasks.iter_mut().chain([&mut self.global]).map(|it| &mut it.task)
    }

    /// Lets only the `needed` operators run, by id.
    pub fn run_only(&mut self, needed: &[bool]) {
        let muted: Arc<[bool]> = needed.iter().map(|is_needed| !is_needed).collect();
        self.each_task().for_each(|task| task.mute(Arc::clone(&muted)));
    }

    /// See [`Task::skip`].
    pub fn skip(&mut self, records: &Arc<[SourcePosition]>) {
        self.each_task().for_each(|task| task.skip(Arc::clone(records)));
    }

    /// Starts or ends a drain of every repartition topic. See [`Task::drain`].
    pub fn set_draining(&mut self, is_draining: bool) {
        let topology = &self.config.topology;
        let topics = (0..topology.topics.len()).filter(|&topic| topology.sender(topic).is_some());
        let topics: Vec<_> = topics.collect();
        self.tasks.iter_mut().for_each(|it| it.task.drain(is_draining.then_some(&topics)));
        self.quiet_rounds = 0;
    }

    /// Whether no record is between two stages, or half done.
    pub fn is_drained(&self) -> bool {
        let topology = &self.config.topology;
        self.tasks.iter().all(|task| {
            let is_done = |(&topic, log): (&TopicId, &Log)| {
                let offset = task.progress.offsets.get(&topology.topics[topic].name);
                topology.sender(topic).is_none() || offset >= Some(&log.next_offset)
            };
            !task.progress.is_mid_record() && task.logs.iter().all(is_done)
        })
    }

    fn log(&mut self, topic: TopicId, partition: u32) -> Option<&mut Log> {
        self.tasks.get_mut(partition as usize)?.logs.get_mut(&topic)
    }

    /// Whether the task has read all that it was given of a source, if it reads that.
    pub fn wants(&self, topic: TopicId, partition: u32) -> Option<bool> {
        Some(self.tasks.get(partition as usize)?.logs.get(&topic)?.is_read())
    }

    /// Gives a task a source's records, which are all that come before `next_offset`. It passes over
    /// those that it has had.
    pub fn append(&mut self, topic: TopicId, partition: u32, input: &Input, next_offset: i64) {
        if let Some(log) = self.log(topic, partition).filter(|log| log.next_offset < next_offset) {
            log.append(input.within(log.next_offset..next_offset));
            log.next_offset = next_offset;
            self.quiet_rounds = 0;
        }
    }

    /// Says where a source's partition ends, if that is known. Records then stop waiting for what
    /// lies beyond. An end never moves back.
    pub fn set_end(&mut self, topic: TopicId, partition: u32, end: Option<i64>) {
        self.log(topic, partition).into_iter().for_each(|log| log.end = end);
        self.quiet_rounds = 0;
    }

    /// Adds a record that was in flight to a repartition topic.
    pub fn add_in_flight(&mut self, topic: TopicId, partition: u32, record: Record<'_>) {
        self.log(topic, partition).into_iter().for_each(|log| log.write(partition, record));
    }

    /// Applies records to the global tables. Returns whether all so far are done; if not, call it
    /// again without any.
    pub fn load_global(
        &mut self,
        topic: TopicId,
        input: Option<Input>,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<bool, TaskError> {
        let task = &mut self.global.task;
        input.map_or(Ok(()), |input| task.push(topic, input, guest, now))?;
        while task.step(guest, now)? {}
        self.global.commit(&self.config.topology)?;
        Ok(self.global.task.queued_bytes(topic) == 0)
    }

    /// Whether more rounds would do nothing, until it gets more input or the time moves.
    pub fn is_at_rest(&self) -> bool {
        self.quiet_rounds >= ROUNDS_TO_REST
    }

    /// Whether a task waits for the registry.
    pub fn awaits_schema(&self) -> bool {
        self.tasks.iter().any(|it| it.task.awaits_schema())
    }

    /// Lets each task do what it can with what it has. After [`TaskError::Halted`] it can go on, once
    /// that record is skipped. [`TaskError::Held`] means that a source must be rerouted.
    pub fn round(
        &mut self,
        guest: &mut dyn Guest,
        now: i64,
        on_commit: &mut OnCommit<'_>,
    ) -> Result<(), TaskError> {
        self.round += 1;
        let commits: Vec<_> = self.tasks.iter().map(|task| Some(&task.progress)).collect();
        let end = |topic, task: u32| self.tasks.get(task as usize)?.logs.get(&topic)?.end;
        let shape = (&*self.config.topology, &*self.config.layout);
        let survey = self.surveyor.survey(self.round, shape, &commits, end, now);
        let mut has_worked = false;
        for number in 0..self.tasks.len() {
            let task = &mut self.tasks[number];
            task.task.hear(&survey);
            task.task.set_next_round(self.round + 1);
            while task.task.pending_bytes() < COMMIT_BYTES {
                let has_read = task.read(guest, now)?;
                let has_stepped = match task.task.step(guest, now) {
                    Err(TaskError::Held(Some(doubt))) => {
                        resolve(&self.config, doubt).map(|()| true)?
                    }
                    outcome => outcome?,
                };
                if !has_read && !has_stepped {
                    break;
                }
                has_worked = true;
            }
            has_worked |= self.commit(number, on_commit)?;
        }
        self.quiet_rounds =
            if has_worked || self.awaits_schema() { 0 } else { self.quiet_rounds + 1 };
        Ok(())
    }

    /// Has every task do an errand.
    pub fn run_errand(
        &mut self,
        errand: &Errand,
        guest: &mut dyn Guest,
        now: i64,
        on_commit: &mut OnCommit<'_>,
    ) -> Result<(), TaskError> {
        for number in 0..self.tasks.len() {
            while !self.tasks[number].task.run_errand(errand, guest, now)? {
                self.commit(number, on_commit)?;
            }
            self.commit(number, on_commit)?;
        }
        self.quiet_rounds = 0;
        Ok(())
    }

    /// Moves each stage's time as far as `other`, a record of another run, has it for that task.
    pub fn advance_like(
        &mut self,
        task: u32,
        other: &Progress,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), TaskError> {
        let topology = Arc::clone(&self.config.topology);
        let time_of = |stage: StageId| {
            let inputs = topology.inputs(&topology.stages[stage]);
            inputs.filter_map(|(_, it)| other.stream_times.get(&topology.topics[it].name)).max()
        };
        self.quiet_rounds = 0;
        let task = &mut self.tasks[task as usize].task;
        (0..topology.stages.len())
            .try_for_each(|stage| task.finish_stage(stage, time_of(stage).copied(), guest, now))
    }

    /// Returns a sum over what each operator has made and stored since the first call, by id. Two runs
    /// on the same input have the same sums, unless a function is not deterministic.
    pub fn checksums(&mut self) -> Vec<u64> {
        self.written.resize(self.config.topology.operators.len(), 0);
        let mut sums = self.written.clone();
        for task in self.tasks.iter_mut().chain([&mut self.global]) {
            sums.iter_mut()
                .zip(task.task.checksums())
                .for_each(|(sum, it)| *sum = sum.wrapping_add(*it));
        }
        sums
    }

    /// Commits a task, and returns whether it had anything to commit.
    fn commit(&mut self, number: usize, on_commit: &mut OnCommit<'_>) -> Result<bool, StoreError> {
        if !self.tasks[number].task.has_uncommitted() {
            return Ok(false);
        }
        let topology = Arc::clone(&self.config.topology);
        let commit = self.tasks[number].commit(&topology)?;
        let is_internal: Vec<_> =
            (0..topology.topics.len()).map(|it| topology.sender(it).is_some()).collect();
        for (topic, partition, record) in commit.outputs.iter().flat_map(|output| output.iter()) {
            if is_internal[topic] {
                self.add_in_flight(topic, partition, record);
            }
        }
        for changes in &commit.stores {
            if let Some(sum) = self.written.get_mut(topology.stores[changes.store].owner) {
                let hashes = changes.values.iter().flatten().map(crc32fast::hash);
                *sum = hashes.map(u64::from).fold(*sum, u64::wrapping_add);
            }
        }
        on_commit(number as u32, &commit);
        Ok(true)
    }
}

/// Rules out the partitioners that a key has spoken against, as an instance's inquiry would.
fn resolve(config: &TaskConfig, doubt: Doubt) -> Result<(), TaskError> {
    let group = &config.topology.key_groups[doubt.group];
    let known = config.placement.as_ref().and_then(|it| Some((it, it.get(doubt.group)?)));
    let left = known.map(|(placement, candidates)| match doubt.found {
        Some((_, fits)) => (placement, candidates.and(fits)),
        None => (placement, group.choose(candidates)),
    });
    match left {
        Some((placement, left)) if !left.is_empty() && placement.set(doubt.group, left) => Ok(()),
        _ => Err(TaskError::Held(Some(doubt))),
    }
}
