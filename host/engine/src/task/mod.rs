//! Runs partition N of every stage: takes records and the time, and gives back a commit.
//!
//! ```text
//! push, step, ... -> prepare_commit -> (Kafka commits, the stores apply it) -> committed
//! ```
//!
//! Nothing leaves a task but through a [`Commit`], so to abort is to drop the task.

mod drain;
mod errands;
mod outbox;
mod pace;
mod stage;
mod stream_time;
mod sweep;
mod switch;
mod time_unit;
mod waiting;

use std::sync::Arc;

use drain::OrderedDrain;
use errands::ErasureCursor;
use outbox::Outbox;
use stage::Stage;
use sweep::ExpirySweep;
pub use switch::Leftovers;
pub use waiting::Wait;
use weir_pipeline::topology::{StageId, StoreId, TopicId, Topology};

use crate::changelog::StoreChanges;
use crate::config::{Stores, TaskConfig};
use crate::counters::{CacheCounts, Counters, Counts};
use crate::failure::{Failure, SourcePosition, TaskError};
use crate::guest::Guest;
use crate::input::{Demand, Position, Queue};
use crate::late::{Late, LateByNode};
use crate::letter::Stationery;
use crate::progress::{KeySchemas, Progress};
use crate::record::{Input, Output};
use crate::state::Overlay;
use crate::store::StoreError;
use crate::tap::Tap;

/// All that a task has done since its last commit. Kafka must take it in one transaction.
#[derive(Debug)]
pub struct Commit {
    /// The records for sinks, repartition topics and dead letter topics.
    pub outputs: Vec<Output>,
    /// The changes to each store that has any, for its changelog and then for the local store.
    pub stores: Vec<StoreChanges>,
    /// The task record, which has the input offsets.
    pub progress: Progress,
}

/// One partition of every stage, with its queues, caches and pending outputs. It commits as one.
pub struct Task {
    config: TaskConfig,
    stages: Vec<Stage>,
    state: SharedState,
    commits_in_flight: usize,
    drain: Option<OrderedDrain>,
    erasure: ErasureCursor,
}

/// What a task's stages share.
struct SharedState {
    stores: Vec<Overlay>,
    sweeps: Vec<ExpirySweep>,
    outbox: Outbox,
    /// What each operator has counted, indexed by its id.
    counts: Vec<Counts>,
    /// What earlier deployments counted.
    earlier_counters: Counters,
    failures: Vec<Failure>,
    skips: Arc<[SourcePosition]>,
    taps: Vec<Arc<Tap>>,
    key_schemas: KeySchemas,
    /// See [`Step`](crate::step::Step) for these three.
    muted: Arc<[bool]>,
    stationery: Arc<Stationery>,
    checksums: Vec<u64>,
    /// How many commits the task has prepared, ever.
    commits: u64,
    has_uncommitted: bool,
    /// The first round of surveys that has not begun.
    round: u64,
}

impl Task {
    /// Opens a task where its last commit left it. `stores` must hold exactly what was committed
    /// with `progress`.
    pub fn open(
        config: TaskConfig,
        stores: Stores,
        progress: Progress,
    ) -> Result<Self, StoreError> {
        let topology = &*config.topology;
        progress.require_no_newer_than(topology)?;
        let stages = Stage::all(&config, &progress);
        let open = |spec| config.open(spec, &stores, &progress);
        let state = SharedState {
            stores: topology.stores.iter().map(open).collect::<Result<_, _>>()?,
            sweeps: topology.stores.iter().map(|_| ExpirySweep::default()).collect(),
            outbox: Outbox::default(),
            counts: vec![Counts::default(); topology.operators.len()],
            earlier_counters: Counters::new(),
            failures: Vec::new(),
            skips: Arc::default(),
            taps: Vec::new(),
            key_schemas: progress.key_schemas.clone(),
            muted: Arc::default(),
            stationery: Arc::default(),
            checksums: Vec::new(),
            commits: progress.commits,
            has_uncommitted: false,
            round: 1,
        };
        Ok(Self {
            config,
            stages,
            state,
            commits_in_flight: 0,
            drain: None,
            erasure: ErasureCursor::default(),
        })
    }

    fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.stages.iter().flat_map(|stage| &stage.queues)
    }

    /// Returns the topics of which this task reads a partition.
    pub fn inputs(&self) -> Vec<TopicId> {
        let mut topics: Vec<_> = self.queues().map(|queue| queue.topic).collect();
        topics.sort_unstable();
        topics.dedup();
        topics
    }

    /// Queues records. A timestamp selector runs now, but nothing else.
    pub fn push(
        &mut self,
        topic: TopicId,
        input: Input,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), TaskError> {
        let config = &self.config;
        let mut queues = self
            .stages
            .iter_mut()
            .flat_map(|stage| &mut stage.queues)
            .filter(|queue| queue.topic == topic)
            .peekable();
        let mut input = Some(input);
        // Only global tables can share a topic, so there is seldom a copy.
        while let Some(queue) = queues.next()
            && let Some(input) = if queues.peek().is_some() { input.clone() } else { input.take() }
        {
            queue.push(input, self.state.round, config, guest, now)?;
        }
        Ok(())
    }

    /// Returns what to push next from `topic`. After [`Demand::From`], the next push must start
    /// there.
    pub fn demand(&mut self, topic: TopicId) -> Demand {
        let mut queues = self.stages.iter_mut().flat_map(|stage| &mut stage.queues);
        queues.find(|queue| queue.topic == topic).map_or(Demand::Nothing, Queue::demand)
    }

    /// Returns the memory that the queued records of `topic` take, without those that wait in a
    /// merge.
    pub fn queued_bytes(&self, topic: TopicId) -> usize {
        self.queues().filter(|queue| queue.topic == topic).map(Queue::bytes).sum()
    }

    /// Tells the task how far the reading of `topic` has come. The offset never moves back.
    pub fn set_position(&mut self, topic: TopicId, position: Position) {
        for queue in self
            .stages
            .iter_mut()
            .flat_map(|stage| &mut stage.queues)
            .filter(|queue| queue.topic == topic)
        {
            let before = queue.next_offset();
            queue.set_position(position);
            // Passing a transaction marker is worth a commit, or the lag would never reach zero.
            self.state.has_uncommitted |= queue.next_offset() != before;
        }
    }

    /// Has a table delete these rows, as tombstones would, before its stage takes more input.
    pub fn delete_rows(&mut self, store: StoreId, keys: Vec<Vec<u8>>) {
        let spec = &self.config.topology.stores[store];
        if let Some(stage) = self.stages.iter_mut().find(|stage| stage.id == spec.stage) {
            stage.deletions.extend(keys.into_iter().map(|key| (spec.owner, key)));
        }
    }

    /// Returns whether any rows given to [`Self::delete_rows`] are still to be deleted.
    pub fn has_deletions(&self) -> bool {
        self.stages.iter().any(|stage| !stage.deletions.is_empty())
    }

    /// Names all the records that must not halt the task. Where one fails, its operator's `on_skip`
    /// applies. It is processed as usual wherever it does not.
    pub fn skip(&mut self, records: Arc<[SourcePosition]>) {
        self.state.skips = records;
    }

    /// Has dead letters say what their operators were given, until the next switch, so that they can be
    /// replayed. `signature` tells them from those of any other application, or of this one before a
    /// reset.
    pub fn sign_letters(&mut self, signature: &str) {
        self.state.stationery = Arc::new(Stationery::new(&self.config.topology, signature));
    }

    /// Names the operators that are not to run, by id.
    pub(crate) fn mute(&mut self, muted: Arc<[bool]>) {
        self.state.muted = muted;
    }

    /// Returns a sum over all that each operator has made since the first call, by id.
    pub(crate) fn checksums(&mut self) -> &[u64] {
        self.state.checksums.resize(self.config.topology.operators.len(), 0);
        &self.state.checksums
    }

    /// Lets each stage do a bounded amount of work. Returns whether any had some.
    pub fn step(&mut self, guest: &mut dyn Guest, now: i64) -> Result<bool, TaskError> {
        let mut worked = false;
        for stage in &mut self.stages {
            worked |= stage.step(&self.config, &mut self.state, guest, now)?;
        }
        Ok(worked)
    }

    /// Runs one stage until it has nothing to do, after moving its time to `advance_to`.
    pub(crate) fn finish_stage(
        &mut self,
        id: StageId,
        advance_to: Option<i64>,
        guest: &mut dyn Guest,
        now: i64,
    ) -> Result<(), TaskError> {
        for stage in self.stages.iter_mut().filter(|stage| stage.id == id) {
            if advance_to.is_some() {
                stage.tick(&self.config, &mut self.state, guest, now, advance_to)?;
            }
            while stage.step(&self.config, &mut self.state, guest, now)? {}
        }
        Ok(())
    }

    pub(crate) fn take_outputs(&mut self) -> Vec<Output> {
        self.state.outbox.take()
    }

    /// Returns when to step again if no input comes, in wall-clock milliseconds.
    pub fn next_deadline(&self) -> Option<i64> {
        self.stages.iter().filter_map(|stage| stage.next_deadline(&self.config.topology)).min()
    }

    /// Whether a stage waits for a schema.
    pub fn awaits_schema(&self) -> bool {
        self.stages.iter().any(Stage::awaits_schema)
    }

    /// Returns the bytes of memory that only a commit can free.
    pub fn pending_bytes(&self) -> usize {
        self.state.outbox.bytes()
            + self.state.stores.iter().map(Overlay::dirty_bytes).sum::<usize>()
    }

    /// Returns whether anything has changed since the last commit was prepared.
    pub fn has_uncommitted(&self) -> bool {
        self.state.has_uncommitted
    }

    /// Takes all that the task has done since its last commit. It may go on stepping while the
    /// commit is on its way.
    pub fn prepare_commit(&mut self) -> Commit {
        let stores = self.config.topology.stores.iter().zip(&mut self.state.stores).enumerate();
        let stores = stores
            .filter_map(|(id, (spec, store))| store.prepare_commit(id, spec.kind.is_trimmed()))
            .collect();
        self.state.has_uncommitted = false;
        self.commits_in_flight += 1;
        self.state.commits += 1;
        Commit { outputs: self.take_outputs(), stores, progress: self.progress() }
    }

    fn progress(&self) -> Progress {
        let topology = &*self.config.topology;
        let mut progress = Progress {
            deployment: topology.deployment,
            commits: self.state.commits,
            ..Progress::default()
        };
        progress.key_schemas.clone_from(&self.state.key_schemas);
        for stage in &self.stages {
            stage.save(topology, &mut progress);
        }
        for (spec, store) in topology.stores.iter().zip(&self.state.stores) {
            if store.trim() != Default::default() {
                progress.trims.insert(spec.name.clone(), store.trim());
            }
        }
        progress
    }

    /// Tells the task that the oldest prepared commit is in Kafka, and has been applied to the
    /// stores.
    pub fn committed(&mut self) {
        self.commits_in_flight = self.commits_in_flight.saturating_sub(1);
        self.state.stores.iter_mut().for_each(Overlay::committed);
        self.state.shrink_caches(self.config.cache_bytes);
    }

    /// Returns each node's counts since the task was opened.
    pub fn counters(&self) -> Counters {
        let operators = &self.config.topology.operators;
        let mut counters = self.state.earlier_counters.clone();
        for (id, (operator, &counts)) in operators.iter().zip(&self.state.counts).enumerate() {
            let mut counts = counts;
            counts.late = Late::default();
            counts.records *= u64::from(self.config.topology.gives_results(id));
            *counters.entry(operator.node.clone()).or_default() += counts;
        }
        counters
    }

    /// Takes the cache's hits and misses since the last call, with the label of each store that was
    /// used.
    pub fn take_cache_counts(&mut self) -> impl Iterator<Item = (&str, CacheCounts)> {
        let stores = self.config.topology.stores.iter().zip(&mut self.state.stores);
        (stores.map(|(spec, store)| (&*spec.label, store.take_cache_counts())))
            .filter(|(_, counts)| *counts != CacheCounts::default())
    }

    /// Adds the late records since the last call to `total`.
    pub fn take_late(&mut self, total: &mut LateByNode) {
        for (operator, counts) in self.config.topology.operators.iter().zip(&mut self.state.counts)
        {
            if counts.late.records > 0 {
                *total.entry(operator.node.clone()).or_default() +=
                    std::mem::take(&mut counts.late);
            }
        }
    }

    /// Replaces the taps that the task fills.
    pub fn set_taps(&mut self, taps: Vec<Arc<Tap>>) {
        self.state.taps = taps;
    }

    /// Takes the first hundred failures that `on_error` has skipped or dead-lettered since the last
    /// call.
    pub fn take_failures(&mut self) -> Vec<Failure> {
        std::mem::take(&mut self.state.failures)
    }
}

impl SharedState {
    fn sweep(
        &mut self,
        topology: &Topology,
        stage: StageId,
        stream_time: i64,
    ) -> Result<(), StoreError> {
        let stores = topology.stores.iter().zip(&mut self.stores).zip(&mut self.sweeps);
        stores
            .filter(|((spec, _), _)| spec.stage == stage)
            .try_for_each(|((spec, store), sweep)| sweep.run(spec, store, stream_time))
    }

    /// Keeps the step's writes or takes them back. Returns whether there were any.
    fn end_step(&mut self, keep: bool, cache_bytes: usize) -> bool {
        let has_written = self.stores.iter().any(|store| store.writes() > 0);
        for store in &mut self.stores {
            if keep {
                store.accept_step();
            } else {
                store.undo_step();
            }
            store.forget();
        }
        self.shrink_caches(cache_bytes);
        has_written
    }

    /// Evicts until the caches fit `budget`, first from the store with the fewest hits for its bytes.
    /// Uncommitted writes do not count.
    fn shrink_caches(&mut self, budget: usize) {
        let total: usize = self.stores.iter().map(Overlay::evictable_bytes).sum();
        if total <= budget {
            return;
        }
        // Going a little further saves doing this again at the next step.
        let mut excess = total - budget + budget / 16;
        let worth =
            |store: &Overlay| store.recent_hits() as f64 / (1 + store.evictable_bytes()) as f64;
        let mut stores: Vec<_> = self.stores.iter_mut().collect();
        stores.sort_by(|one, other| worth(one).total_cmp(&worth(other)));
        for store in stores {
            let before = store.evictable_bytes();
            if excess > 0 {
                store.evict(excess.min(before));
            }
            excess = excess.saturating_sub(before.saturating_sub(store.evictable_bytes()));
        }
    }
}
