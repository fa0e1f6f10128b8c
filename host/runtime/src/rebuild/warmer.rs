//! Copies rebuilt state into the stores of an instance's tasks while those run, so that the switch finds
//! little left to restore.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use weir_engine::changelog;
use weir_engine::store::{Store, StoreError, Write};
use weir_engine::view::Entries;
use weir_kafka::{Cluster, Fetcher, Partition};
use weir_pipeline::topology::StoreSpec;

use crate::deployment::Deployment;
use crate::error::RuntimeError;
use crate::query::View;
use crate::state::checkpoint::{Checkpoint, Checkpoints};
use crate::state::pool::StorePool;
use crate::sys::{CancelToken, Job, this_thread, wall_ms};
use crate::topics::reading;

const PAUSE: Duration = Duration::from_millis(50);

/// A handle on the thread that does so.
pub struct Warmer {
    job: Job<()>,
    /// How many times it has gone over all tasks.
    passes: Arc<AtomicU64>,
    /// How many that were when [`Self::is_warm`] was first called.
    asked_at: Option<u64>,
}

struct Copier {
    next: Arc<Deployment>,
    view: Arc<View>,
    pool: Arc<StorePool>,
    cluster: Arc<dyn Cluster>,
    fetcher: Arc<dyn Fetcher>,
}

impl Warmer {
    pub fn start(
        next: &Arc<Deployment>,
        view: &Arc<View>,
        pool: &Arc<StorePool>,
        cluster: &Arc<dyn Cluster>,
    ) -> Result<Self, RuntimeError> {
        let fetcher = cluster.fetcher(reading::QUEUE_BYTES)?;
        let copier = Copier {
            next: Arc::clone(next),
            view: Arc::clone(view),
            pool: Arc::clone(pool),
            cluster: Arc::clone(cluster),
            fetcher,
        };
        let passes = Arc::<AtomicU64>::default();
        let counter = Arc::clone(&passes);
        let job = Job::spawn("weir-warm", move |cancel| {
            loop {
                copier.pass(cancel)?;
                counter.fetch_add(1, Ordering::Relaxed);
                cancel.sleep(PAUSE)?;
            }
        })?;
        Ok(Self { job, passes, asked_at: None })
    }

    /// Whether it has copied all that the changelogs held when this was first asked.
    pub fn is_warm(&mut self) -> Result<bool, RuntimeError> {
        self.job.poll().transpose()?;
        let passes = self.passes.load(Ordering::Relaxed);
        Ok(passes >= *self.asked_at.get_or_insert(passes) + 2)
    }
}

impl Copier {
    fn pass(&self, cancel: &CancelToken) -> Result<(), RuntimeError> {
        let specs = &self.next.topology().stores;
        let tasks = (0..self.view.tasks()).filter(|&task| self.view.serves(task));
        let own = tasks.flat_map(|task| {
            self.next
                .changelogs(task)
                .map(move |(store, it)| (&specs[store], Partition::new(it, task)))
        });
        let (specs, partitions): (Vec<_>, Vec<_>) =
            own.filter(|(spec, _)| self.next.has_rebuilt(spec)).unzip();
        let ends = reading::ends(&*self.cluster, &partitions, cancel)?;
        specs
            .into_iter()
            .zip(&partitions)
            .try_for_each(|(spec, it)| self.copy(spec, it, ends[it], cancel))
    }

    /// Lends out a task's store, if the task runs here and has not switched.
    fn with_store<T>(
        &self,
        spec: &StoreSpec,
        task: u32,
        work: impl FnOnce(&dyn Store) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        let outcome = self.view.with_claim(task, self.next.number, |claim| match spec.in_memory {
            true => work(&*self.pool.memory(task, claim)),
            false => work(&*self.pool.disk(task, claim)?),
        });
        outcome.transpose()
    }

    fn copy(
        &self,
        spec: &StoreSpec,
        partition: &Partition,
        end: i64,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        let space = &*spec.name;
        let log = self.next.plan.log_id(&partition.topic);
        let offset_of =
            |store: &dyn Store| Ok(Checkpoint::read(store, space)?.map_or(0, |it| it.offset));
        let Some(mut offset) =
            self.with_store(spec, partition.number, offset_of)?.filter(|&it| it < end)
        else {
            return Ok(());
        };
        let mut feed = self.fetcher.open(partition, offset, this_thread())?;
        while offset < end {
            self.fetcher.serve();
            let Some(input) = feed.read()? else {
                cancel.park()?;
                continue;
            };
            let Entries { keys, values } = &mut Entries::default();
            (0..input.records().len())
                .try_for_each(|row| changelog::restore(input.records().get(row), keys, values))?;
            let mut checkpoints = Checkpoints::default();
            checkpoints.push(
                space,
                &Checkpoint {
                    log: log.clone(),
                    offset: feed.position(),
                    caught_up_at: wall_ms(),
                    commit: None,
                },
            );
            // The task may have opened again meanwhile, which empties a store that it does not know.
            let write = |store: &dyn Store| match offset_of(store)? == offset {
                true => checkpoints
                    .write_with(vec![Write::Put { space, keys, values }], store)
                    .map(|()| true),
                false => Ok(false),
            };
            if self.with_store(spec, partition.number, write)? != Some(true) {
                break;
            }
            offset = feed.position();
            cancel.check()?;
        }
        Ok(())
    }
}
