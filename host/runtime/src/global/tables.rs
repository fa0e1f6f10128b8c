//! One copy of the global tables. Their topics are their logs, so each batch goes straight
//! to the store.

use std::sync::{Arc, Weak};
use std::time::Instant;

use weir_engine::store::Store;
use weir_engine::{Position, Progress, Stores, Task};
use weir_kafka::{Feed, Fetcher, KafkaError, Partition};
use weir_pipeline::topology::TopicId;
use weir_wasm::WasmGuest;

use super::context::GlobalContext;
use super::letters::Letters;
use crate::deployment::{Deployment, GlobalHalt};
use crate::deployment_log::intervention::FailedRecord;
use crate::error::RuntimeError;
use crate::query::Global;
use crate::state::checkpoint::{Checkpoint, Checkpoints, LogBounds};
use crate::sys::{self, CancelToken, this_thread, wall_ms};
use crate::telemetry::counts::CountReporter;

/// One copy of the global tables, with the task that fills it from their topics.
pub struct Tables<'a> {
    context: &'a GlobalContext,
    deployment: Arc<Deployment>,
    task: Task,
    guest: WasmGuest,
    inputs: Vec<PartitionInput>,
    fetcher: Arc<dyn Fetcher>,
    store: Arc<dyn Store>,
    /// The deployments whose tasks may read the store.
    users: Vec<Weak<Deployment>>,
    letters: Letters<'a>,
    counts: CountReporter,
    /// The version of the taps that the task fills.
    taps_version: u64,
    /// While the tables load: since when, and how many records they have taken.
    loading: Option<(Instant, usize)>,
    /// Why the tables stopped following their topics. It is kept until they have caught up again.
    pub halt: Option<GlobalHalt>,
    /// How many skipped records the task knows of.
    skips: usize,
    /// Whether a record has failed. It is tried again only after a deployment or a skip.
    is_stopped: bool,
}

/// One partition that the global tables follow.
struct PartitionInput {
    topic: TopicId,
    partition: Partition,
    feed: Box<dyn Feed>,
    checkpoint: Checkpoint,
    /// Where the partition ended at the start.
    loaded_at: i64,
}

impl<'a> Tables<'a> {
    /// Opens the tables on `store`, which is empty or was filled under the same definition.
    pub fn open(
        context: &'a GlobalContext,
        deployment: &Arc<Deployment>,
        store: Arc<dyn Store>,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let started = sys::now();
        let skips = context.current.controls().skips;
        let task = start_task(context, deployment, &store, &skips)?;
        let fetcher = context.cluster.fetcher(context.settings.budget.queue_per_partition)?;
        let mut inputs = Vec::new();
        for topic in task.inputs() {
            for number in 0..deployment.plan.layout.topics[topic] {
                let fetcher = &*fetcher;
                let store = &*store;
                inputs.push(PartitionInput::open(
                    context, deployment, fetcher, store, topic, number, cancel,
                )?);
            }
        }
        Ok(Self {
            context,
            deployment: Arc::clone(deployment),
            task,
            guest: deployment.guest()?,
            inputs,
            fetcher,
            store,
            users: Vec::new(),
            letters: Letters::new(context, cancel),
            counts: CountReporter::default(),
            taps_version: 0,
            loading: Some((started, 0)),
            halt: None,
            skips: skips.len(),
            is_stopped: false,
        })
    }

    /// Whether the tables have all that their topics held when they were opened.
    pub fn is_loaded(&self) -> bool {
        self.loading.is_none()
    }

    pub fn lend_to(&mut self, deployment: &Arc<Deployment>) -> Arc<dyn Store> {
        self.users.retain(|user| user.strong_count() > 0);
        self.users.push(Arc::downgrade(deployment));
        Arc::clone(&self.store)
    }

    /// Whether every deployment that the tables were lent to is gone, or is held only here.
    pub fn is_unused(&self) -> bool {
        let own = Arc::downgrade(&self.deployment);
        self.users.iter().all(|user| user.strong_count() <= usize::from(user.ptr_eq(&own)))
    }

    /// Goes on under the current deployment, which must define the same tables, and the current skips.
    pub fn switch_to(&mut self, current: &Arc<Deployment>) -> Result<(), RuntimeError> {
        let skips = self.context.current.controls().skips;
        if !Arc::ptr_eq(current, &self.deployment) || skips.len() != self.skips {
            self.task = start_task(self.context, current, &self.store, &skips)?;
            self.skips = skips.len();
            self.guest = current.guest()?;
            self.counts = CountReporter::default();
            self.taps_version = 0;
            self.letters.forget_held();
            let topics = &current.topology().topics;
            for mut source in std::mem::take(&mut self.inputs) {
                let id = topics.iter().position(|topic| topic.name == source.partition.topic);
                source.topic = id.unwrap_or(source.topic);
                self.inputs.push(source.at_checkpoint(&*self.fetcher)?);
            }
            self.deployment = Arc::clone(current);
            self.is_stopped = false;
        }
        Ok(())
    }

    pub fn served(&self) -> Global {
        let offset = |source: &PartitionInput| (source.partition.clone(), source.checkpoint.offset);
        let offsets = self.inputs.iter().map(offset).collect();
        Global { deployment: Arc::clone(&self.deployment), stores: stores(&self.store), offsets }
    }

    /// Applies a batch from each partition. Returns whether any had one.
    pub fn follow(&mut self) -> Result<bool, RuntimeError> {
        self.fetcher.serve();
        self.context.telemetry.taps.attach(&mut self.task, &mut self.taps_version);
        let mut moved = false;
        for index in 0..self.inputs.len() {
            if self.is_stopped {
                return Ok(false);
            }
            match self.apply_batch(index) {
                Err(halt @ (RuntimeError::HaltTask(_) | RuntimeError::BlockTask(_))) => {
                    let record = match &halt {
                        RuntimeError::HaltTask(failure) => self.deployment.skippable(failure),
                        _ => None,
                    };
                    let attempt = (self.deployment.number, self.skips);
                    self.halt = Some(GlobalHalt { attempt, report: halt.to_string(), record });
                    self.is_stopped = true;
                    return Ok(true);
                }
                applied => moved |= applied?,
            }
        }
        let has_caught_up = |it: &PartitionInput| {
            it.feed.is_caught_up() && it.feed.position() == it.checkpoint.offset
        };
        self.halt.take_if(|_| !self.is_stopped && self.inputs.iter().all(has_caught_up));
        let has_all = self.inputs.iter().all(|it| it.checkpoint.offset >= it.loaded_at);
        if let Some((started, records)) = self.loading.take_if(|_| has_all) {
            let ms = (sys::now() - started).as_millis();
            tracing::info!(records, ms, "loaded the global tables");
        }
        Ok(moved)
    }

    fn apply_batch(&mut self, index: usize) -> Result<bool, RuntimeError> {
        let guest = &mut self.guest;
        let source = &mut self.inputs[index];
        let now_ms = wall_ms();
        // What is still queued after the steps waits for a schema, and no checkpoint may pass it.
        if self.task.queued_bytes(source.topic) > 0 {
            while self.task.step(guest, now_ms)? {}
        }
        if self.task.queued_bytes(source.topic) > 0 {
            return Ok(false);
        }
        match source.feed.read() {
            Ok(Some(input)) => {
                self.loading.iter_mut().for_each(|(_, records)| *records += input.records().len());
                self.task.push(source.topic, input, guest, now_ms)?;
                while self.task.step(guest, now_ms)? {}
                if self.task.queued_bytes(source.topic) > 0 {
                    return Ok(false);
                }
            }
            Ok(None) if source.feed.position() == source.checkpoint.offset => return Ok(false),
            Ok(None) => {}
            Err(KafkaError::OutOfRange) => {
                return Err(RuntimeError::stale(format!("{} was truncated", source.partition)));
            }
            Err(error) => return Err(error.into()),
        }
        source.checkpoint.offset = source.feed.position();
        if source.feed.is_caught_up() {
            source.checkpoint.caught_up_at = now_ms;
        }
        let mut checkpoints = Checkpoints::default();
        checkpoints.push(&checkpoint_name(&source.partition), &source.checkpoint);
        let commit = self.task.prepare_commit();
        let specs = &self.deployment.topology().stores;
        // Its only outputs are dead letters, and the checkpoint must not pass unwritten ones.
        let place = (source.topic, &source.partition);
        self.letters.deliver(&self.deployment, &*self.fetcher, place, &commit.outputs)?;
        let writes =
            commit.stores.iter().flat_map(|changes| changes.writes(&specs[changes.store].name));
        let write = || checkpoints.write_with(writes.collect(), &*self.store);
        if self.deployment.global_tables == self.context.current.get().global_tables {
            self.context.view.advance_global(&source.partition, source.checkpoint.offset, write)?;
        } else {
            write()?;
        }
        self.task.committed();
        self.counts.report(&mut self.task, &self.context.telemetry.metrics);
        Ok(true)
    }
}

fn stores(store: &Arc<dyn Store>) -> Stores {
    Stores { disk: Arc::clone(store), memory: Arc::clone(store), global: Arc::clone(store) }
}

fn start_task(
    context: &GlobalContext,
    deployment: &Deployment,
    store: &Arc<dyn Store>,
    skips: &[FailedRecord],
) -> Result<Task, RuntimeError> {
    let config = deployment.task_config(None, &context.settings.budget);
    let mut task = Task::open(config, stores(store), Progress::default())?;
    task.skip(deployment.positions_of(skips));
    for topic in task.inputs() {
        // Partitions are not merged by time, so none is worth waiting for.
        task.set_position(topic, Position { caught_up: true, ..Position::default() });
    }
    Ok(task)
}

impl PartitionInput {
    fn open(
        context: &GlobalContext,
        deployment: &Deployment,
        fetcher: &dyn Fetcher,
        store: &dyn Store,
        topic: TopicId,
        number: u32,
        cancel: &CancelToken,
    ) -> Result<Self, RuntimeError> {
        let plan = &deployment.plan;
        let now_ms = wall_ms();
        let partition = Partition::new(&deployment.topology().topics[topic].name, number);
        let log = LogBounds {
            id: plan.log_id(&partition.topic),
            offsets: cancel.retry(|| context.cluster.watermarks(&partition))?,
            stale_after_ms: plan.stale_after_ms(&partition.topic),
        };
        let checkpoint = Checkpoint::read(store, &checkpoint_name(&partition))?;
        if let Some(flaw) = checkpoint.as_ref().and_then(|checkpoint| checkpoint.flaw(&log, now_ms))
        {
            return Err(RuntimeError::stale(flaw));
        }
        let checkpoint = checkpoint.unwrap_or_else(|| Checkpoint::start_of(&log, now_ms));
        let feed = fetcher.open(&partition, checkpoint.offset, this_thread())?;
        Ok(Self { topic, partition, feed, checkpoint, loaded_at: log.offsets.end })
    }

    /// Rewinds to the checkpoint for a new task, which lacks any batch that the last one held while
    /// it waited for a schema.
    fn at_checkpoint(mut self, fetcher: &dyn Fetcher) -> Result<Self, KafkaError> {
        if self.feed.position() != self.checkpoint.offset {
            drop(self.feed);
            self.feed = fetcher.open(&self.partition, self.checkpoint.offset, this_thread())?;
        }
        Ok(self)
    }
}

fn checkpoint_name(partition: &Partition) -> String {
    format!("{}/{}", partition.topic, partition.number)
}
