//! A command's part in an erasure.

use std::ops::ControlFlow;
use std::time::Duration;

use serde::Serialize;
use weir_application::LocalFile;
use weir_engine::errand::{self, Erasure, Errand};
use weir_engine::record::Record;
use weir_kafka::{Partition, ResetAdmin};
use weir_pipeline::suggest;
use weir_pipeline::topology::{Op, StoreId, Topology};

use super::command::Command;
use crate::deployment_log::errands::ErrandWriter;
use crate::deployment_log::intervention::{Action, Attribution, Erased, Positions, key_digest};
use crate::error::RuntimeError;
use crate::second_run::Edition;
use crate::sys;
use crate::task_record::reader::TaskRecords;
use crate::topics::reading;

/// Brokers compact a segment within this time of its first record, once another record has come.
const COMPACTION_LAG: &str = "max.compaction.lag.ms";
const LONGEST_LAG_MS: i64 = 7 * 24 * 60 * 60 * 1000;

/// What an erasure covers.
#[derive(Debug, Serialize)]
pub struct Reach {
    /// The labels of the stores from which the key is removed.
    pub stores: Vec<String>,
    /// What it cannot reach, for people to read.
    pub beyond: Vec<String>,
}

/// An erasure that is planned, and not yet ordered.
pub struct ErasurePlan {
    /// What it covers.
    pub reach: Reach,
    edition: Edition,
    erasure: Erasure,
}

impl ErasurePlan {
    /// Has brokers compact the changelogs in time. Any for which that fails is added to what it cannot
    /// reach.
    pub fn bound_changelogs(&mut self, admin: &dyn ResetAdmin) {
        let stores = &self.edition.pipeline.topology.stores;
        let changelogs: Vec<_> =
            stores.iter().filter_map(|store| store.changelog.as_deref()).collect();
        let settings = admin.settings(&changelogs).unwrap_or_default();
        let lag = |topic: &str| settings.get(topic)?.get(COMPACTION_LAG)?.parse::<i64>().ok();
        for topic in
            changelogs.iter().filter(|topic| lag(topic).is_none_or(|it| it > LONGEST_LAG_MS))
        {
            if let Err(error) = admin.configure(topic, COMPACTION_LAG, &LONGEST_LAG_MS.to_string())
            {
                self.reach.beyond.push(format!(
                    "the old values in topic `{topic}`, until it has {COMPACTION_LAG}={LONGEST_LAG_MS} ({error})"
                ));
            }
        }
    }
}

fn reach_of(topology: &Topology, erasure: &Erasure) -> Reach {
    let named = || (0..topology.stores.len()).filter(|&store| erasure.names(topology, store));
    let label = |store: StoreId| &topology.stores[store].label;
    let mut beyond = Vec::new();
    for store in
        named().filter(|&it| erasure.key_in(topology, it).is_none() && !topology.is_bookkeeping(it))
    {
        beyond.push(format!("`{}`, {}", label(store), match topology.stores[store].changelog {
            None => "a global table: write a tombstone to its topic",
            Some(_) if errand::is_erasable(topology, store) => "whose keys have a format that this one does not fit",
            Some(_) => "which aggregates a table: it loses the erased rows, and keeps a group that has others",
        }));
    }
    let is_processor = |&store: &StoreId| {
        matches!(topology.operators[topology.stores[store].owner].op, Op::Process(_))
    };
    let chosen = named().filter(is_processor).filter(|&it| !topology.is_bookkeeping(it));
    beyond
        .extend(chosen.map(|it| {
            format!("rows of `{}` that its processor keeps under other keys", label(it))
        }));
    beyond.push("rows under other keys that were made of this key's records".into());
    beyond.push("the records in your own topics, dead letters among them, and exports".into());
    let erased = named().filter(|&store| erasure.key_in(topology, store).is_some());
    Reach { stores: erased.map(|store| label(store).clone()).collect(), beyond }
}

impl Command<'_> {
    /// Finds out what erasing `key` would cover under the current deployment, and changes nothing.
    pub fn plan_erasure(
        &mut self,
        file: &LocalFile,
        key: &str,
        store: Option<String>,
    ) -> Result<ErasurePlan, RuntimeError> {
        let edition = self.current_edition(file)?;
        let topology = &edition.pipeline.topology;
        let erasure = Erasure::new(topology, key, store);
        let reach = reach_of(topology, &erasure);
        if !reach.stores.is_empty() {
            return Ok(ErasurePlan { reach, edition, erasure });
        }
        Err(RuntimeError::FixPipeline(match &erasure.store {
            Some(name) if !(0..topology.stores.len()).any(|it| erasure.names(topology, it)) => {
                let labels = (0..topology.stores.len()).filter(|&it| !topology.is_bookkeeping(it));
                let labels: Vec<_> = labels.map(|it| &*topology.stores[it].label).collect();
                format!("there is no store `{name}`; {}", suggest::instead_of(name, &labels))
            }
            _ if topology.stores.is_empty() => "the application has no store".into(),
            _ => format!("no store can have this key erased. It cannot reach {}", reach.beyond[0]),
        }))
    }

    /// Loads the current deployment, once no other is pending.
    pub(super) fn current_edition(&mut self, file: &LocalFile) -> Result<Edition, RuntimeError> {
        self.history(|| tracing::info!("waiting for a deployment that is under way"))?;
        Edition::current(file, &self.log.history, self.cluster, self.cancel)
    }

    /// Orders the erasure. Returns false if it must be planned again, since a deployment came first.
    pub fn erase(
        &mut self,
        plan: &ErasurePlan,
        attribution: Attribution,
        timeout: Duration,
    ) -> Result<bool, RuntimeError> {
        let ErasurePlan { edition, erasure, .. } = plan;
        let mut writer =
            ErrandWriter::open((&edition.pipeline, &edition.layout), self.cluster, self.cancel)?;
        let positions = self.await_records_in_flight(edition, timeout)?;
        let errand = Errand::Erase(erasure.clone());
        (0..edition.layout.tasks()).try_for_each(|task| writer.push(task, &errand))?;
        let digests = erasure.keys.iter().map(|(format, key)| key_digest(format, key)).collect();
        let erased = Erased { store: erasure.store.clone(), digests, positions };
        self.send_on_errands(Action::Erase(erased), writer.finish()?, attribution)
    }

    /// Waits until what the sources have passed on has reached its stores, or it would bring the key
    /// back. Returns how far they have been read by then.
    fn await_records_in_flight(
        &mut self,
        edition: &Edition,
        timeout: Duration,
    ) -> Result<Positions, RuntimeError> {
        let topology = &edition.pipeline.topology;
        let mut records = TaskRecords::open(
            &self.application,
            edition.layout.tasks(),
            self.cluster,
            self.cancel,
        )?;
        let fetcher = self.cluster.fetcher(reading::QUEUE_BYTES)?;
        let deadline = sys::now() + timeout;
        records.catch_up(self.cluster, self.cancel)?;
        // Writers come before their readers.
        let read = topology.operators.iter().filter_map(|operator| operator.op.topic_read());
        for topic in read.filter(|&topic| topology.sender(topic).is_some()) {
            let partitions: Vec<_> = edition.partitions(topic).collect();
            let ends = reading::ends(self.cluster, &partitions, self.cancel)?;
            let unread = |records: &TaskRecords, partition: &Partition| {
                let record = records.last().nth(partition.number as usize).flatten();
                record
                    .and_then(|it| it.progress.offsets.get(&partition.topic))
                    .copied()
                    .unwrap_or(0)..ends[partition]
            };
            // A task that has stopped may stand before a transaction's marker.
            let mut busy = Vec::new();
            for partition in &partitions {
                let any = |_, _: Record<'_>| Ok(ControlFlow::Break(()));
                match reading::read_with_offsets(
                    &*fetcher,
                    partition,
                    unread(&records, partition),
                    self.cancel,
                    any,
                ) {
                    Ok(true) | Err(RuntimeError::Retry(_)) => busy.push(partition),
                    outcome => drop(outcome?),
                }
            }
            while let Some(partition) = busy.iter().find(|it| !unread(&records, it).is_empty()) {
                if sys::now() >= deadline {
                    return Err(RuntimeError::Fatal(format!(
                        "records that may have the key still wait in {partition} after {timeout:?}, so nothing was \
                         erased. The application must be running, and neither paused nor halted"
                    )));
                }
                self.cancel.park()?;
                records.follow()?;
            }
        }
        let sources =
            topology.readers(false).filter(|&(_, topic)| topology.sender(topic).is_none());
        let offsets = sources.map(|(_, topic)| {
            let name = &topology.topics[topic].name;
            let tasks = records.last().take(edition.layout.topics[topic] as usize);
            let offsets = tasks
                .map(|it| it.and_then(|it| it.progress.offsets.get(name)).copied().unwrap_or(0));
            (edition.topic_digest(name), offsets.collect())
        });
        Ok(offsets.collect())
    }
}
