//! A copy of the application's stores, read from their changelogs up to a cut.
//!
//! Compaction may replace a record with one that lies beyond the cut. So it reads again, up to a newer
//! cut, until what is left was written moments ago.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use weir_engine::column::Column;
use weir_engine::store::{Store, Write};
use weir_engine::view::Entries;
use weir_engine::{changelog, parallel};
use weir_kafka::{Fetcher, Partition};
use weir_pipeline::topology::StoreId;

use super::cut::{Cut, Cutter};
use super::edition::Edition;
use super::scratch::Scratch;
use crate::error::RuntimeError;
use crate::sys::{self, CancelToken, Mutex};
use crate::task_record::{LOST, TaskRecord};
use crate::topics::reading;

/// One task's store, and how far each of its changelogs has been read.
type TaskCopy<'a, Cursors> = (&'a Arc<dyn Store>, &'a mut Cursors);

/// A pass that takes no longer than this is the last.
const BRIEF: Duration = Duration::from_secs(2);
const MOST_PASSES: usize = 8;
/// From this many offsets on, a changelog is written to its store in whole files.
const BULK_OFFSETS: i64 = 100_000;
/// What a record takes in a batch besides its bytes, sorting included.
const RECORD_OVERHEAD: usize = 72;
const READERS: usize = 2;

/// A callback that takes the store keys that a pass has written, with their store and task.
pub type OnKeys<'a> = dyn Fn(StoreId, u32, &Column) -> Result<(), RuntimeError> + Sync + 'a;

/// Some of the application's stores.
pub struct Snapshot {
    /// Each task's stores, under their stored names.
    pub stores: Vec<Arc<dyn Store>>,
    chosen: Vec<StoreId>,
    /// The offset from which each task reads each changelog next.
    cursors: Vec<BTreeMap<StoreId, i64>>,
    fetchers: Vec<Arc<dyn Fetcher>>,
    batch_bytes: usize,
}

/// What one pass reads of one changelog.
struct Stretch {
    partition: Partition,
    start: i64,
    /// Where the cut's own commit begins, and how many records it has.
    last_commit: (i64, usize),
    end: i64,
}

impl Snapshot {
    /// Makes one that is empty, and will take about `memory` bytes to fill.
    pub fn new(
        cutter: &Cutter<'_>,
        chosen: impl Fn(StoreId) -> bool,
        scratch: &Scratch,
        memory: usize,
    ) -> Result<Self, RuntimeError> {
        let Edition { pipeline, layout, .. } = cutter.edition;
        let specs = &pipeline.topology.stores;
        let chosen: Vec<_> =
            (0..specs.len()).filter(|&it| specs[it].changelog.is_some() && chosen(it)).collect();
        let share = memory / READERS;
        let fetcher = |_| cutter.cluster.fetcher((share / 8).clamp(1 << 20, reading::QUEUE_BYTES));
        Ok(Self {
            stores: (0..layout.tasks()).map(|_| scratch.store()).collect::<Result<_, _>>()?,
            cursors: vec![BTreeMap::new(); layout.tasks() as usize],
            fetchers: (0..READERS.min(chosen.len() * READERS))
                .map(fetcher)
                .collect::<Result<_, _>>()?,
            chosen,
            batch_bytes: (share / 2).max(1 << 20),
        })
    }

    /// Brings the stores to a new cut, and returns that.
    pub fn catch_up(
        &mut self,
        cutter: &mut Cutter<'_>,
        on_keys: &OnKeys<'_>,
    ) -> Result<Cut, RuntimeError> {
        let mut passes = 0;
        loop {
            let cut = cutter.take()?;
            let started = sys::now();
            passes += 1;
            match self.read_to(&cut, cutter, on_keys) {
                Ok(()) if sys::now() - started <= BRIEF || passes >= MOST_PASSES => return Ok(cut),
                Ok(()) => {}
                // Expired windows were trimmed meanwhile, which a newer cut knows.
                Err(RuntimeError::Retry(_)) if passes < 4 * MOST_PASSES => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn read_to(
        &mut self,
        cut: &Cut,
        cutter: &Cutter<'_>,
        on_keys: &OnKeys<'_>,
    ) -> Result<(), RuntimeError> {
        let &Cutter { edition, cluster, cancel, .. } = cutter;
        let specs = &edition.pipeline.topology.stores;
        let names: Vec<_> =
            self.chosen.iter().filter_map(|&it| specs[it].changelog.as_deref()).collect();
        let found = cancel.retry(|| cluster.describe(&names))?;
        let spare = Mutex::new(self.fetchers.clone());
        let read_task = |((task, record), (store, cursors)): (
            (u32, &TaskRecord),
            TaskCopy<'_, BTreeMap<_, _>>,
        )| {
            let Some(fetcher) = spare.lock().pop() else { return Ok(()) };
            let own =
                self.chosen.iter().filter(|&&id| task < edition.layout.stages[specs[id].stage]);
            let outcome = own.copied().try_for_each(|id| {
                let spec = &specs[id];
                let partition = Partition::new(spec.changelog.as_deref().unwrap_or_default(), task);
                let known_id = record.metadata.topics.get(&partition.topic);
                let last_commit = record.metadata.logs.get(&spec.name).copied();
                let cursor = cursors.get(&id).copied();
                let lost = || {
                    RuntimeError::Retry(format!(
                        "{partition} has lost records, which a running instance writes again"
                    ))
                };
                if known_id
                    .is_some_and(|id| found.get(&partition.topic).is_none_or(|it| it.id != *id))
                {
                    return Err(lost());
                }
                if !found.contains_key(&partition.topic)
                    || cursor.is_some_and(|it| last_commit == Some((it, 0)))
                {
                    return Ok(());
                }
                let held = cancel.retry(|| cluster.watermarks(&partition))?;
                let is_noted = record.metadata.commit.is_some() || !spec.kind.is_trimmed();
                let floor =
                    if is_noted { record.metadata.floor(&partition.topic) } else { held.start };
                let start = cursor.unwrap_or(0).max(floor);
                if floor == LOST || start < held.start {
                    return Err(lost());
                }
                let stretch = Stretch {
                    partition,
                    start,
                    last_commit: last_commit.unwrap_or((held.end, 0)),
                    end: held.end,
                };
                copy(
                    &stretch,
                    (&**store, &spec.name),
                    self.batch_bytes,
                    &*fetcher,
                    cancel,
                    &|keys| on_keys(id, task, keys),
                )?;
                // The last commit is read again, since only its beginning is known.
                cursors.insert(id, start.max(stretch.last_commit.0));
                Ok(())
            });
            spare.lock().push(fetcher);
            outcome
        };
        let tasks = (0..).zip(&cut.tasks).zip(self.stores.iter().zip(&mut self.cursors));
        let helpers = std::iter::repeat_n(&read_task, self.fetchers.len().saturating_sub(1));
        parallel::share(tasks.collect(), &read_task, helpers).into_iter().collect()
    }
}

/// Writes a stretch of a changelog to a space.
fn copy(
    stretch: &Stretch,
    (store, space): (&dyn Store, &str),
    batch_bytes: usize,
    fetcher: &dyn Fetcher,
    cancel: &CancelToken,
    on_keys: &dyn Fn(&Column) -> Result<(), RuntimeError>,
) -> Result<(), RuntimeError> {
    let (from, mut left) = stretch.last_commit;
    let offsets = stretch.start..if left == 0 { from.min(stretch.end) } else { stretch.end };
    let bulk =
        if offsets.end - offsets.start >= BULK_OFFSETS { store.bulk_loader()? } else { None };
    let store = bulk.as_deref().map_or(store, |bulk| bulk as &dyn Store);
    let write = |Entries { keys, values }: &mut Entries| {
        if !keys.is_empty() {
            store.write(&[Write::Put { space, keys, values }])?;
            on_keys(keys)?;
        }
        keys.clear();
        values.clear();
        Ok::<_, RuntimeError>(())
    };
    let mut batch = Entries::default();
    reading::read_with_offsets(fetcher, &stretch.partition, offsets, cancel, |offset, record| {
        if offset >= from {
            let Some(fewer) = left.checked_sub(1) else { return Ok(ControlFlow::Break(())) };
            left = fewer;
        }
        changelog::restore(record, &mut batch.keys, &mut batch.values)?;
        if batch.keys.data().len() + batch.values.data().len() + RECORD_OVERHEAD * batch.keys.len()
            >= batch_bytes
        {
            write(&mut batch)?;
        }
        Ok(if offset >= from && left == 0 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    write(&mut batch)
}
