//! One transaction, and then its effect on local state. Each worker has a thread for this, so
//! that it can process the next records meanwhile.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_engine::Commit;
use weir_engine::record::Record;
use weir_engine::store::StoreError;
use weir_kafka::{Cluster, KafkaError, Offsets, OffsetsSent, Outgoing, Partition, Producer};
use weir_pipeline::config::Guarantee;
use weir_pipeline::topology::{StoreId, TopicRole};

use super::context::TaskContext;
use crate::deployment::Deployment;
use crate::deployment::current::CurrentDeployment;
use crate::error::RuntimeError;
use crate::roster::Roster;
use crate::state::checkpoint::{self, Checkpoint, Checkpoints};
use crate::state::local::LocalState;
use crate::sys::{self, CancelToken, Mutex, wall_ms};
use crate::task_record;
use crate::telemetry::retention;
use crate::topics::trim::TrimMarks;
use crate::topics::{self, Role};

/// Keeps an error that comes back at once from becoming a busy loop.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);
/// How often a transaction is sent if rebalances overtake it, and the pause in which the member learns of one.
const MOST_ATTEMPTS: u32 = 4;
const PAUSE_AFTER_REBALANCE: Duration = Duration::from_millis(5);

/// All that one worker commits at once.
pub struct Transaction {
    /// The group's id for the member that was given the tasks.
    pub member: String,
    /// The tasks' parts, in ascending order of their numbers.
    pub tasks: Vec<TaskCommit>,
}

/// One task's part of a transaction.
pub struct TaskCommit {
    pub number: u32,
    /// Gives the ids in `commit` their meaning.
    pub deployment: Arc<Deployment>,
    pub commit: Commit,
    pub id: Option<String>,
    /// Where the task stands in its inputs.
    pub offsets: Offsets,
    /// The inputs in which its offset has changed.
    pub read: Vec<String>,
    /// The offset in each changelog before which nothing is needed after this commit.
    pub expired: Offsets,
    /// The headers of the task record.
    pub headers: Vec<u8>,
    pub local: Arc<LocalState>,
    /// The changelogs, by store name so that they hold across a switch.
    pub logs: Arc<Mutex<BTreeMap<String, StoreLog>>>,
}

/// What is known of one store's changelog.
pub struct StoreLog {
    pub checkpoint: Checkpoint,
    marks: TrimMarks,
    /// The offset before which all has expired, if no commit has said so yet.
    pub expired_before: Option<i64>,
}

impl StoreLog {
    pub fn new(checkpoint: Checkpoint) -> Self {
        Self { checkpoint, marks: TrimMarks::default(), expired_before: None }
    }
}

/// How a commit ended.
pub enum CommitOutcome {
    /// Kafka has it all, and so do the stores, except those of the tasks listed.
    Committed { broken: Vec<(u32, StoreError)> },
    /// Kafka may or may not have it. The stores do not.
    Unknown(KafkaError),
    /// It was given up, since `weir pause` may have returned without waiting for this instance.
    /// Nothing that the worker has done since its last commit may count.
    MissedPause,
}

/// The end of each changelog that was written, for each task.
type Receipts = Vec<Vec<Cell<i64>>>;

/// Commits the transactions of one worker.
pub struct Committer {
    pub context: Arc<TaskContext>,
    pub cluster: Arc<dyn Cluster>,
    pub current: Arc<CurrentDeployment>,
    pub roster: Arc<Roster>,
    pub producer: Box<dyn Producer>,
    /// When it last made sure that it had missed no pause.
    pub checked_at: Instant,
}

impl Committer {
    /// Makes sure of a producer, and so that none of this worker's earlier transactions is open.
    pub fn connect(
        &mut self,
        cancel: &CancelToken,
        after_failure: bool,
    ) -> Result<(), RuntimeError> {
        if after_failure {
            cancel.sleep(PAUSE_AFTER_FAILURE)?;
        } else if self.producer.is_connected() {
            return Ok(());
        }
        cancel.retry(|| self.producer.connect())
    }

    pub fn commit(&mut self, transaction: &Transaction) -> CommitOutcome {
        let context = Arc::clone(&self.context);
        let tasks = &transaction.tasks;
        // A pause may follow the commit, and other owners may write during it.
        let caught_up_at = wall_ms();
        let started = sys::now();
        let sent = self.check_inputs(tasks).and_then(|()| self.send(transaction));
        let sent = sent.and_then(|receipts| Ok((receipts, self.may_have_missed_pause()?)));
        let sent = match sent {
            Ok((_, true)) => return CommitOutcome::MissedPause,
            sent => sent.map(|(receipts, _)| receipts),
        };
        // Whoever has seen a result in Kafka must not then be told of an older state.
        let view = &context.view;
        let waits: Vec<_> =
            tasks.iter().map(|task| view.committing(task.number, &task.commit)).collect();
        let receipts = match sent.and_then(|receipts| self.producer.commit().map(|()| receipts)) {
            Ok(receipts) => receipts,
            Err(error) => {
                tasks.iter().for_each(|task| view.retire(task.number));
                context.telemetry.metrics.commits.observe("failed", sys::now() - started);
                return CommitOutcome::Unknown(error);
            }
        };
        let mut broken = Vec::new();
        for ((task, receipts), _wait) in tasks.iter().zip(&receipts).zip(waits) {
            let applied = self.apply(task, receipts, caught_up_at).and_then(|()| self.serve(task));
            if let Err(error) = applied {
                *view.gate(task.number) = None;
                broken.push((task.number, error));
            }
        }
        context.telemetry.metrics.commits.observe("succeeded", sys::now() - started);
        for task in tasks {
            retention::check(
                &context.telemetry.status,
                &task.deployment,
                &task.commit.outputs,
                caught_up_at,
            );
        }
        CommitOutcome::Committed { broken }
    }

    /// Fails if an input was deleted or replaced. A client reads on by name, so in a topic that was
    /// made again it would go on at its old offset, and those records would count again when the
    /// new topic is read from its beginning.
    fn check_inputs(&self, tasks: &[TaskCommit]) -> Result<(), KafkaError> {
        let ids = tasks.iter().flat_map(|task| {
            task.read.iter().map(|topic| (topic.as_str(), task.deployment.plan.topic_id(topic)))
        });
        let ids: BTreeSet<_> = ids.collect();
        if ids.is_empty() {
            return Ok(());
        }
        let names = Vec::from_iter(BTreeSet::from_iter(ids.iter().map(|&(name, _)| name)));
        // Any broker can tell, so one that does not answer need not cost the commit.
        let describe = || self.cluster.describe(&names);
        let found = describe().or_else(|_| describe())?;
        ids.into_iter().try_for_each(|(name, id)| match found.get(name) {
            Some(topic) if topic.id == id => Ok(()),
            Some(_) => {
                let change = format!("topic `{name}` was replaced");
                self.current.rejoin(&change);
                Err(KafkaError::Retriable(change))
            }
            None => Err(KafkaError::Retriable(format!("topic `{name}` was deleted"))),
        })
    }

    /// `weir pause` waits for the instances that it hears, and then for open transactions. This
    /// one is open now, so only a pause that is in the log already can have passed it by.
    fn may_have_missed_pause(&mut self) -> Result<bool, KafkaError> {
        let settings = &self.context.settings;
        let now = sys::now();
        let is_unsure = settings.guarantee == Guarantee::ExactlyOnce
            && self.roster.was_silent_since(self.checked_at, settings.failover_timeout);
        let log = || topics::first_partition(&settings.application, Role::Deployments);
        let missed = is_unsure && self.current.may_be_paused(self.cluster.watermarks(&log())?.end);
        self.checked_at = now;
        Ok(missed)
    }

    /// A rebalance moves no task, so the same records and offsets can simply go again.
    fn send(&mut self, transaction: &Transaction) -> Result<Receipts, KafkaError> {
        for attempt in 0..MOST_ATTEMPTS {
            if let (receipts, OffsetsSent::Accepted) = self.send_once(transaction)? {
                return Ok(receipts);
            }
            sys::thread::sleep(PAUSE_AFTER_REBALANCE * (1 << (2 * attempt)));
        }
        Err(KafkaError::Retriable("a rebalance has overtaken it".into()))
    }

    fn send_once(
        &mut self,
        transaction: &Transaction,
    ) -> Result<(Receipts, OffsetsSent), KafkaError> {
        let context = &*self.context;
        let tasks = &transaction.tasks;
        let timestamp = wall_ms();
        let receipts: Receipts =
            tasks.iter().map(|task| vec![Cell::new(0); task.commit.stores.len()]).collect();
        let progress: Vec<_> = tasks.iter().map(|task| task.commit.progress.encode()).collect();

        let outputs = tasks.iter().flat_map(|task| {
            let topics = &task.deployment.topology().topics;
            let records = task.commit.outputs.iter().flat_map(|output| output.iter());
            records.map(|(topic, partition, record)| Outgoing {
                topic: &topics[topic].name,
                partition,
                record,
                receipt: None,
            })
        });
        let changelogs = tasks.iter().zip(&receipts).flat_map(|(task, receipts)| {
            task.commit.stores.iter().zip(receipts).flat_map(move |(changes, receipt)| {
                let store = &task.deployment.topology().stores[changes.store];
                // Only global tables have no changelog, and they make no transactions.
                let topic = store.changelog.as_deref().unwrap_or_default();
                let partition = task.number;
                let receipt = Some(receipt);
                let timestamps = task.deployment.plan.limits(topic).safe_timestamps(timestamp);
                changes.changelog_within(timestamps).map(move |record| Outgoing {
                    topic,
                    partition,
                    record,
                    receipt,
                })
            })
        });
        let task_records = tasks.iter().zip(&progress).map(|(task, progress)| {
            let key = Some(task_record::KEY);
            let headers = &*task.headers;
            let record = Record { key, value: Some(progress), headers, timestamp };
            Outgoing {
                topic: &context.settings.task_records,
                partition: task.number,
                record,
                receipt: None,
            }
        });
        // The token's offset fences a task whatever inputs the pipeline gives it.
        let offsets = tasks.iter().flat_map(|task| {
            let token = (Partition::new(&context.settings.tokens, task.number), 0);
            task.offsets.clone().into_iter().chain([token])
        });

        self.producer.begin()?;
        if context.settings.guarantee == Guarantee::ExactlyOnce {
            self.producer.send(&mut task_records.chain(changelogs).chain(outputs))?;
        } else {
            // A task record holds offsets too, so it must not land before the outputs have.
            self.producer.send(&mut changelogs.chain(outputs))?;
            self.producer.send(&mut { task_records })?;
        }
        let sent = self.producer.send_offsets(&offsets.collect(), &transaction.member)?;
        Ok((receipts, sent))
    }

    fn apply(
        &self,
        task: &TaskCommit,
        receipts: &[Cell<i64>],
        caught_up_at: i64,
    ) -> Result<(), StoreError> {
        let specs = &task.deployment.topology().stores;
        let mut logs = task.logs.lock();
        for (store, changelog) in task.deployment.changelogs(task.number) {
            if !logs.contains_key(&specs[store].name) {
                // A store that came with a switch has a name, and so a changelog, never used before.
                let log = task.deployment.plan.log_id(changelog);
                let checkpoint = Checkpoint { log, offset: 0, caught_up_at, commit: None };
                logs.insert(specs[store].name.clone(), StoreLog::new(checkpoint));
            }
        }
        for (changes, receipt) in task.commit.stores.iter().zip(receipts) {
            if let Some(log) = logs.get_mut(&specs[changes.store].name) {
                log.checkpoint.offset = log.checkpoint.offset.max(receipt.get());
            }
        }
        for (in_memory, store) in [(false, &task.local.disk), (true, &task.local.memory)] {
            let is_here = |store: StoreId| specs[store].in_memory == in_memory;
            let mut checkpoints = Checkpoints::default();
            for spec in specs.iter().filter(|spec| spec.in_memory == in_memory) {
                if let Some(log) = logs.get_mut(&spec.name) {
                    log.checkpoint.caught_up_at = caught_up_at;
                    log.checkpoint.commit.clone_from(&task.id);
                    checkpoints.push(&spec.name, &log.checkpoint);
                }
            }
            let changes = task.commit.stores.iter().filter(|changes| is_here(changes.store));
            let writes = changes.flat_map(|changes| changes.writes(&specs[changes.store].name));
            checkpoints.write_with(writes.collect(), &**store)?;
        }
        self.note_obsolete(task, &mut logs);
        Ok(())
    }

    /// Shows the commit to queries. After a switch, that frees the stores that were left behind.
    fn serve(&self, task: &TaskCommit) -> Result<(), StoreError> {
        if let Some(journal) = self.context.view.journal(task.number) {
            journal.record(&task.commit, task.deployment.topology());
        }
        let mut gate = self.context.view.gate(task.number);
        let Some(served) = &mut *gate else { return Ok(()) };
        served.progress.clone_from(&task.commit.progress);
        served.current_at = wall_ms();
        if Arc::ptr_eq(&served.deployment, &task.deployment) {
            return Ok(());
        }
        let stores = std::mem::replace(&mut served.stores, task.local.stores(&task.deployment));
        let before = std::mem::replace(&mut served.deployment, Arc::clone(&task.deployment));
        drop(gate);
        let kept = &task.deployment.topology().stores;
        for (store, _) in before.changelogs(task.number) {
            let spec = &before.topology().stores[store];
            if kept.iter().all(|kept| kept.name != spec.name) {
                task.logs.lock().remove(&spec.name);
                checkpoint::clear(&**stores.holding(spec), &spec.name)?;
            }
        }
        Ok(())
    }

    fn note_obsolete(&self, task: &TaskCommit, logs: &mut BTreeMap<String, StoreLog>) {
        let topology = task.deployment.topology();
        let repartitions = topology.topics.iter().filter(|topic| topic.role != TopicRole::External);
        let consumed = repartitions.filter_map(|topic| {
            let partition = Partition::new(&topic.name, task.number);
            task.offsets.get(&partition).map(|&offset| (partition, offset))
        });
        for changes in &task.commit.stores {
            let log = logs.get_mut(&topology.stores[changes.store].name);
            if let Some((trim, log)) = changes.trim.zip(log) {
                let offset = log.marks.commit(
                    log.checkpoint.offset,
                    trim.written_until,
                    trim.expired_before,
                );
                log.expired_before = offset.or(log.expired_before);
            }
        }
        let obsolete = consumed.chain(task.expired.clone()).filter(|&(_, offset)| offset > 0);
        self.context.trims.obsolete.lock().extend(obsolete);
    }
}
