//! Keeps this instance's copy of the global tables. Their topics are their logs, so nothing here
//! writes to Kafka, and each batch goes straight to the store.

use std::sync::Arc;

use weir_engine::Progress;
use weir_engine::guest::Guest;
use weir_engine::store::Store;
use weir_engine::{Position, Stores, Task};
use weir_pipeline::topology::{Operator, TopicId};

use super::checkpoint::{self, Checkpoint, Checkpoints, Log};
use super::deployment::Deployment;
use super::local::LocalState;
use super::patience::{Patience, Setback, this_thread, wall_ms};
use super::ports::{Fault, Feed, Fetcher, Partition};
use super::session::Session;
use super::tally::Tally;
use super::topics;
use super::view::Global;
use crate::os;

/// Calls `on_loaded` once the tables have all that their topics held at the start. Returns the
/// reason if they must be loaded afresh, which tasks that use them cannot sit through.
pub fn run(
    session: &Session,
    patience: &Patience,
    on_loaded: &dyn Fn(Arc<dyn Store>),
) -> Result<String, Setback> {
    let deployment = session.deployment();
    let mut guest = deployment.guest()?;
    let fetcher = session.cluster.fetcher(session.budget.queue_per_partition)?;
    let mut load =
        |discard| Tables::load(session, &deployment, &*fetcher, &mut guest, discard, patience);
    let mut tables = match load(false) {
        Err(Setback::Store(error)) => {
            tracing::warn!("discarding the global tables: {error}");
            load(true)?
        }
        loaded => loaded?,
    };
    session.view.serve_global(Some(tables.for_queries()));
    on_loaded(Arc::clone(&tables.local.disk));
    let setback = loop {
        fetcher.serve();
        if let Err(setback) = tables.follow(&mut guest, patience) {
            break setback;
        }
    };
    session.view.serve_global(None);
    let Setback::Store(error) = setback else { return Err(setback) };
    tables.local.discard()?;
    Ok(format!("discarding the global tables: {error}"))
}

/// Its fields drop in order: the feeds stop before the claim is given up.
struct Tables<'a> {
    session: &'a Session,
    deployment: Arc<Deployment>,
    task: Task,
    sources: Vec<Source>,
    local: LocalState,
    tally: Tally,
    records: usize,
}

struct Source {
    topic: TopicId,
    partition: Partition,
    feed: Box<dyn Feed>,
    checkpoint: Checkpoint,
    /// Where the partition ended at the start.
    loaded_at: i64,
}

impl<'a> Tables<'a> {
    fn load(
        session: &'a Session,
        deployment: &Arc<Deployment>,
        fetcher: &dyn Fetcher,
        guest: &mut dyn Guest,
        discard: bool,
        patience: &Patience,
    ) -> Result<Self, Setback> {
        let (started, local) =
            (os::now(), LocalState::open(session, deployment, None, discard, patience)?);
        check_definition(deployment, &*local.disk)?;
        let stores = stores(&local);
        let mut task =
            Task::open(deployment.task_config(None, &session.budget), stores, Progress::default())?;
        let mut sources = Vec::new();
        for topic in task.inputs() {
            // Partitions are not merged by time, so none is worth waiting for.
            task.set_position(topic, Position { caught_up: true, ..Position::default() });
            for number in 0..deployment.plan.layout.topics[topic] {
                sources.push(Source::open(
                    session,
                    deployment,
                    fetcher,
                    &*local.disk,
                    topic,
                    number,
                    patience,
                )?);
            }
        }
        let mut tables = Self {
            session,
            deployment: Arc::clone(deployment),
            task,
            sources,
            local,
            tally: Tally::default(),
            records: 0,
        };
        while tables.sources.iter().any(|source| source.checkpoint.offset < source.loaded_at) {
            tables.follow(guest, patience)?;
        }
        let (records, ms) = (tables.records, (os::now() - started).as_millis());
        tracing::info!(records, ms, "loaded the global tables");
        Ok(tables)
    }

    fn for_queries(&self) -> Global {
        let offset = |source: &Source| (source.partition.clone(), source.checkpoint.offset);
        let offsets = self.sources.iter().map(offset).collect();
        Global { deployment: Arc::clone(&self.deployment), stores: stores(&self.local), offsets }
    }

    /// Applies a batch from each partition, or waits a moment for one.
    fn follow(&mut self, guest: &mut dyn Guest, patience: &Patience) -> Result<(), Setback> {
        let mut moved = false;
        for index in 0..self.sources.len() {
            moved |= self.apply_batch(index, guest)?;
        }
        if moved { patience.check() } else { patience.doze() }
    }

    fn apply_batch(&mut self, index: usize, guest: &mut dyn Guest) -> Result<bool, Setback> {
        let (source, now_ms) = (&mut self.sources[index], wall_ms());
        match source.feed.read() {
            Ok(Some(input)) => {
                self.records += input.records().len();
                self.task.push(source.topic, input, guest, now_ms)?;
                while self.task.step(guest, now_ms)? {}
            }
            Ok(None) if source.feed.position() == source.checkpoint.offset => return Ok(false),
            Ok(None) => {}
            Err(Fault::OutOfRange) => {
                return Err(Setback::stale(format!("{} was truncated", source.partition)));
            }
            Err(fault) => return Err(fault.into()),
        }
        source.checkpoint.offset = source.feed.position();
        if source.feed.is_caught_up() {
            source.checkpoint.caught_up_at = now_ms;
        }
        let mut checkpoints = Checkpoints::default();
        checkpoints.push(&checkpoint_name(&source.partition), &source.checkpoint);
        // Its only outputs are dead letters, which every instance would write at every load.
        let (commit, specs) = (self.task.prepare_commit(), &self.deployment.topology().stores);
        let writes =
            commit.stores.iter().flat_map(|changes| changes.writes(&specs[changes.store].name));
        checkpoints.write_with(writes.collect(), &*self.local.disk)?;
        self.session.view.advance_global(&source.partition, source.checkpoint.offset);
        self.task.committed();
        self.tally.report(&mut self.task, &self.session.counters);
        Ok(true)
    }
}

fn stores(local: &LocalState) -> Stores {
    let store = || Arc::clone(&local.disk);
    Stores { disk: store(), memory: store(), global: store() }
}

/// A table that is new, or read differently, needs the records that the others have passed.
fn check_definition(deployment: &Deployment, store: &dyn Store) -> Result<(), Setback> {
    const NAME: &str = "global tables";
    let topology = deployment.topology();
    let definitions = topics::readers(topology, true).map(|(id, topic)| {
        let Operator { node, shape, .. } = &topology.operators[id];
        format!(
            "{node} {} {} {}\n",
            topology.topics[topic].name,
            shape.key.name(),
            shape.value.name()
        )
    });
    let mut definitions: Vec<_> = definitions.collect();
    definitions.sort();
    let definition = definitions.concat().into_bytes();
    if checkpoint::read_bytes(store, NAME)?.is_some_and(|stored| stored != definition) {
        return Err(Setback::stale("the pipeline's global tables have changed"));
    }
    let mut checkpoints = Checkpoints::default();
    checkpoints.push_bytes(NAME, Some(&definition));
    Ok(checkpoints.write_with(Vec::new(), store)?)
}

impl Source {
    fn open(
        session: &Session,
        deployment: &Deployment,
        fetcher: &dyn Fetcher,
        store: &dyn Store,
        topic: TopicId,
        number: u32,
        patience: &Patience,
    ) -> Result<Self, Setback> {
        let (plan, now_ms) = (&deployment.plan, wall_ms());
        let partition = Partition::new(&deployment.topology().topics[topic].name, number);
        let log = Log {
            id: plan.log_id(&partition.topic),
            offsets: patience.retry(|| session.cluster.watermarks(&partition))?,
            stale_after_ms: plan.stale_after_ms(&partition.topic),
        };
        let checkpoint = Checkpoint::read(store, &checkpoint_name(&partition))?;
        if let Some(flaw) = checkpoint.as_ref().and_then(|checkpoint| checkpoint.flaw(&log, now_ms))
        {
            return Err(Setback::stale(flaw));
        }
        let checkpoint = checkpoint.unwrap_or_else(|| Checkpoint::start_of(&log, now_ms));
        let feed = fetcher.open(&partition, checkpoint.offset, this_thread())?;
        Ok(Self { topic, partition, feed, checkpoint, loaded_at: log.offsets.end })
    }
}

fn checkpoint_name(partition: &Partition) -> String {
    format!("{}/{}", partition.topic, partition.number)
}
