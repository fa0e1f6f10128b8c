//! The thread that takes a rebuild from its history to its activation.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_engine::Commit;
use weir_engine::changelog::StoreChanges;
use weir_engine::errand::Errand;
use weir_engine::placement::stored;
use weir_engine::store::{MemoryStore, Store};
use weir_kafka::{Cluster, Offsets, Partition};
use weir_pipeline::plan::Rebuild;
use weir_pipeline::topology::Candidates;

use super::corrections::{OldSide, Table, Touched};
use super::history::{HistoryRun, limits_within};
use crate::deployment::Deployment;
use crate::deployment_log::DeploymentLog;
use crate::deployment_log::errands::ErrandWriter;
use crate::deployment_log::message::{Build, Message, Proposal};
use crate::error::RuntimeError;
use crate::second_run::{Cut, Cutter, Edition, Run, Runs, Scratch, Snapshot};
use crate::settings::Settings;
use crate::state::pool::StorePool;
use crate::sys::{self, CancelToken, wall_ms};
use crate::topics::changelog_writer::ChangelogWriter;
use crate::topics::reading;
use crate::topics::routes::Finding;

/// Once a pass takes no longer than this, the builder is close enough for the tasks to drain.
const CLOSE: Duration = Duration::from_secs(1);
/// If passes stop getting shorter, it is as close as it will come after this many.
const MOST_PASSES: u32 = 20;
const PASS_PAUSE: Duration = Duration::from_millis(50);
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// Waits until the tasks have drained, and returns the verdict.
pub type DrainWatch =
    fn(&Deployment, &dyn Cluster, &Proposal, &CancelToken) -> Result<Message, RuntimeError>;

/// What the builder of one proposal works with.
pub struct Builder {
    pub instance: String,
    pub proposal: Arc<Proposal>,
    pub old: Arc<Deployment>,
    pub new: Arc<Deployment>,
    pub settings: Arc<Settings>,
    pub pool: Arc<StorePool>,
    pub cluster: Arc<dyn Cluster>,
    pub await_drain: DrainWatch,
}

/// The work of a builder that has taken the history, and now keeps up with the tasks.
struct Follower<'a> {
    builder: &'a Builder,
    cutter: Cutter<'a>,
    runs: Runs,
    tables: Vec<Table>,
    /// The old rows of those tables, and the code that presents them.
    snapshot: Snapshot,
    old_guest: weir_wasm::WasmGuest,
    touched: Touched,
    changelogs: ChangelogWriter,
    errands: ErrandWriter,
    /// Where the tasks stood at the last pass.
    positions: Offsets,
}

impl Builder {
    /// Runs until the proposal is activated. If that ends otherwise, the thread is cancelled.
    pub fn run(&self, cancel: &CancelToken) -> Result<(), RuntimeError> {
        self.build(cancel).map_err(|error| match error {
            RuntimeError::HaltTask(failure) => RuntimeError::Fatal(format!(
                "in the history, {failure}. Fix that, or give the node an `on_error` that lets it pass"
            )),
            RuntimeError::HoldTask(_) => RuntimeError::Fatal("a source's keys have moved during the rebuild; try again".into()),
            error => error,
        })
    }

    fn build(&self, cancel: &CancelToken) -> Result<(), RuntimeError> {
        let cluster = &*self.cluster;
        let rebuild = &self.proposal.rebuild.clone().unwrap_or_default();
        let mut log = DeploymentLog::open(&self.settings.application, cluster, cancel)?;
        let controls = log.history.controls.clone();
        let edition = |it: &Deployment| {
            let edition = Edition::fit(
                it.application.clone(),
                Arc::clone(&it.ledger),
                log.history.routes.clone(),
                cluster,
                cancel,
            )?;
            Ok::<_, RuntimeError>(Edition {
                max_record_bytes: it.plan.max_record_bytes(),
                ..edition
            })
        };
        let (old, new) = (edition(&self.old)?, edition(&self.new)?);
        let scratch = Scratch::new(Arc::clone(&self.pool.factory), self.pool.state.scratch())?;
        let memory = self.new.pipeline().cache_memory_bytes as usize / 4;
        let mut cutter = Cutter::open(&old, controls.clone(), cluster, cancel)?;
        cutter.is_exact = false;
        let global = self.new.global.get().cloned().and_then(Result::ok);
        let global: &Arc<dyn Store> = &global.unwrap_or_else(|| Arc::new(MemoryStore::default()));

        let positions = await_positions(&mut cutter)?;
        let mut reported = (0, sys::now());
        let history = HistoryRun {
            rebuild,
            controls: &controls,
            global,
            scratch: &scratch,
            memory,
            cluster,
            cancel,
        };
        let runs = history.run(new.clone(), &positions, &mut |done, total| {
            self.report((done * 99 / total.max(1)) as u8, &mut reported, &mut log, cancel)
        })?;
        let notes = scratch.store()?;
        let tables = Table::all(&old, &runs.runs[0].edition, &notes);
        let mut follower = Follower {
            builder: self,
            snapshot: Snapshot::new(
                &cutter,
                |store| tables.iter().any(|it| it.old == Some(store)),
                &scratch,
                memory / 4,
            )?,
            old_guest: self.old.guest()?,
            touched: Touched(notes),
            changelogs: ChangelogWriter::open(
                None,
                self.new.plan.max_message_bytes,
                cluster,
                cancel,
            )?,
            errands: ErrandWriter::open((&new.pipeline, &new.layout), cluster, cancel)?,
            cutter,
            runs,
            tables,
            positions,
        };
        follower.write_stores()?;
        for pass in 1.. {
            let started = sys::now();
            follower.pass(false)?;
            let is_close = pass > 1 && (sys::now() - started <= CLOSE || pass >= MOST_PASSES);
            if reported.0 < 100
                && is_close
                && follower.tables.iter().all(|it| it.held.has_released_most())
            {
                self.report(100, &mut reported, &mut log, cancel)?;
            }
            log.poll()?;
            if log.history.pending.as_ref().is_some_and(|pending| pending.draining) {
                break;
            }
            cancel.sleep(PASS_PAUSE)?;
        }
        let verdict = (self.await_drain)(&self.old, cluster, &self.proposal, cancel)?;
        if !matches!(verdict, Message::Activated { .. }) {
            return log.append(&verdict, cancel);
        }
        follower.pass(true)?;
        follower.hand_over(rebuild, &mut log)
    }

    /// `last` has what it has last reported, and when.
    fn report(
        &self,
        percent: u8,
        last: &mut (u8, Instant),
        log: &mut DeploymentLog,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        if percent < 100 && (percent <= last.0 || sys::now() - last.1 < REPORT_INTERVAL) {
            return Ok(());
        }
        *last = (percent, sys::now());
        let build = Build { instance: self.instance.clone(), percent };
        log.append(&Message::Building { proposal: self.proposal.id.clone(), build }, cancel)
    }

    /// Writes a store's changes to its changelog, if the proposal replaces that store.
    fn log_changes(
        &self,
        run: &Edition,
        task: u32,
        changes: &StoreChanges,
        changelogs: &mut ChangelogWriter,
    ) -> Result<(), RuntimeError> {
        let spec = &run.pipeline.topology.stores[changes.store];
        match spec.changelog.as_deref().filter(|_| self.new.has_rebuilt(spec)) {
            Some(topic) => changelogs.write(
                topic,
                task,
                changes,
                self.new.plan.limits(topic).safe_timestamps(wall_ms()),
            ),
            None => Ok(()),
        }
    }
}

/// Returns where the tasks stand in their sources, if each has committed a position in all of them.
fn positions_in(cut: &Cut, edition: &Edition) -> Option<Offsets> {
    let partitions = edition.sources().flat_map(|(_, topic)| edition.partitions(topic));
    let position = |partition: Partition| {
        let progress = &cut.tasks[partition.number as usize].progress;
        let offset = *progress.offsets.get(&partition.topic)?;
        (progress.deployment == edition.ledger.deployment()).then_some((partition, offset))
    };
    partitions.map(position).collect()
}

fn await_positions(cutter: &mut Cutter<'_>) -> Result<Offsets, RuntimeError> {
    loop {
        match cutter.take().map(|cut| positions_in(&cut, cutter.edition)) {
            Ok(Some(positions)) => return Ok(positions),
            Ok(None) => cutter.cancel.park()?,
            Err(error) => return Err(error),
        }
    }
}

impl Follower<'_> {
    /// Writes all that the rebuilt stores hold to their changelogs.
    fn write_stores(&mut self) -> Result<(), RuntimeError> {
        let run = &mut self.runs.runs[0];
        let edition = run.edition.clone();
        let stores = edition.pipeline.topology.stores.iter().enumerate();
        for (store, _) in stores.filter(|(_, spec)| self.builder.new.has_rebuilt(spec)) {
            for (task, view) in (0..).zip(run.views(store).0) {
                view.for_each_page(|page| {
                    self.cutter.cancel.check()?;
                    let changes = stored::changes(store, page.keys, page.values);
                    self.builder.log_changes(&edition, task, &changes, &mut self.changelogs)
                })?;
            }
        }
        Ok(())
    }

    /// Follows the tasks a little further. Until the last pass the new state stays one pass behind the
    /// old, so that a row which only has yet to catch up gets no correction.
    fn pass(&mut self, is_last: bool) -> Result<(), RuntimeError> {
        let (cluster, cancel) = (self.cutter.cluster, self.cutter.cancel);
        let (tables, touched) = (&self.tables, &self.touched);
        let cut = self.snapshot.catch_up(&mut self.cutter, &|store, task, keys| {
            tables
                .iter()
                .filter(|it| it.old == Some(store))
                .try_for_each(|it| touched.add(it.new, task, keys))
        })?;
        let now = positions_in(&cut, self.cutter.edition);
        let now = now.ok_or_else(|| {
            RuntimeError::Fatal("a task has lost its place during the rebuild".into())
        })?;
        let before = std::mem::replace(&mut self.positions, now);
        let ends = reading::ends(cluster, &self.runs.inputs.partitions(), cancel)?;
        let limits = limits_within(if is_last { &self.positions } else { &before }, &ends);
        self.runs.limit(&limits, if is_last { &limits } else { &ends });
        let edition = self.runs.runs[0].edition.clone();
        let on_commit = &mut |_, task, commit: &Commit| {
            commit.stores.iter().try_for_each(|changes| {
                if tables.iter().any(|table| table.new == changes.store) {
                    touched.add(changes.store, task, changes.keys())?;
                }
                self.builder.log_changes(&edition, task, changes, &mut self.changelogs)
            })
        };
        self.runs.advance(cancel, on_commit, &mut |_| Ok(false))?;
        // The clock has closed windows there, and must have closed the same here.
        if is_last && edition.pipeline.idle.is_some() {
            let Run { shadow, guest, .. } = &mut self.runs.runs[0];
            (0..).zip(&cut.tasks).try_for_each(|(task, it)| {
                shadow.advance_like(task, &it.progress, guest, wall_ms())
            })?;
            self.runs.advance(cancel, on_commit, &mut |_| Ok(false))?;
        }
        self.changelogs.flush()?;
        let mut old = OldSide {
            edition: self.cutter.edition,
            snapshot: &self.snapshot,
            cut: &cut,
            guest: &mut self.old_guest,
        };
        let run = &mut self.runs.runs[0];
        self.tables
            .iter_mut()
            .try_for_each(|it| it.compare(&mut old, run, &self.touched, &mut self.errands, is_last))
    }

    /// Gives each task its clocks, and activates the proposal.
    fn hand_over(mut self, rebuild: &Rebuild, log: &mut DeploymentLog) -> Result<(), RuntimeError> {
        let Builder { new, cluster, proposal, .. } = self.builder;
        let cancel = self.cutter.cancel;
        let run = &self.runs.runs[0];
        let offsets = run.offsets();
        let read = self.runs.inputs.partitions();
        let is_abreast =
            |it: &Partition| self.positions.get(it).is_none_or(|position| offsets[it] >= *position);
        if !run.shadow.is_drained() || !read.iter().all(is_abreast) {
            return Err(RuntimeError::Fatal(
                "the rebuild has not come to the position of the tasks".into(),
            ));
        }
        let names: Vec<_> = new.plan.topics.keys().map(String::as_str).collect();
        if let Some(change) = cancel.retry(|| new.plan.change_among(&names, &**cluster))? {
            return Err(RuntimeError::Fatal(format!("{change} during the rebuild; try again")));
        }
        let topology = &run.edition.pipeline.topology;
        let rebuilt = rebuild.operators(topology);
        for (number, task) in (0..).zip(run.shadow.tasks()) {
            let mut progress = task.progress.part_for(topology, &rebuilt);
            progress.offsets.retain(|topic, _| read.contains(&Partition::new(topic, number)));
            self.errands.push(number, &Errand::Adopt(Box::new(progress)))?;
        }
        let errands = self.errands.finish()?;
        note_placement(self.builder, run, log, cancel)?;
        log.append(&Message::Rebuilt { proposal: proposal.id.clone(), errands }, cancel)
    }
}

/// Tells the log which partitioners fit the rebuilt stores, or instances would read those to find out.
fn note_placement(
    builder: &Builder,
    run: &Run,
    log: &mut DeploymentLog,
    cancel: &CancelToken,
) -> Result<(), RuntimeError> {
    let pipeline = builder.new.pipeline();
    let topology = &pipeline.topology;
    loop {
        log.poll()?;
        let routes = &log.history.routes;
        let mut candidates = BTreeMap::new();
        for group in &topology.key_groups {
            let mut rebuilt = group
                .stores
                .iter()
                .map(|&it| &topology.stores[it])
                .filter(|it| builder.new.has_rebuilt(it));
            let in_run = |name: &str| {
                run.edition.pipeline.topology.stores.iter().position(|it| it.name == name)
            };
            let Some(found) = rebuilt.find_map(|it| run.candidates(in_run(&it.name)?)) else {
                continue;
            };
            let known = routes.shared(pipeline, group).map_err(RuntimeError::Fatal)?;
            let both = known.map_or(found, |known| known.and(found));
            if both == Candidates::NONE && found != Candidates::NONE {
                return Err(RuntimeError::HoldTask(None));
            }
            candidates.extend(routes.changes(pipeline, group, both));
        }
        if candidates.is_empty() || log.history.number() != builder.old.number {
            return Ok(());
        }
        let finding = Finding {
            deployment: builder.old.number,
            revision: routes.revision(),
            instance: builder.instance.clone(),
            candidates,
            ..Finding::default()
        };
        log.append(&Message::Routed(finding), cancel)?;
    }
}
