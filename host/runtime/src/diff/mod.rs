//! `weir diff`: runs the current deployment and a candidate on the same input, and compares them.
//!
//! Each runs twice, so that a function which is not deterministic shows by differing from itself.

mod outputs;
pub mod report;
mod stores;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use weir_application::{Application, LocalFile};
use weir_common::progress;
use weir_engine::placement::Doubt;
use weir_engine::store::{Layer, Store};
use weir_engine::{Commit, Progress, TaskConfig};
use weir_kafka::Cluster;
use weir_pipeline::plan::Fate;
use weir_pipeline::topology::{Op, Topology};

use self::outputs::{TopicDiff, formats_of};
use self::report::Report;
use crate::deployment_log::DeploymentLog;
use crate::deployment_log::history::History;
use crate::deployment_log::message::Origin;
use crate::error::RuntimeError;
use crate::rollout::draft::{Draft, StateOptions};
use crate::second_run::{self, Cut, Cutter, Edition, Run, Runs, Scratch, Snapshot};
use crate::sys::{self, CancelToken};
use crate::topics::reading;

/// With fewer records than this, a diff waits for more.
const ENOUGH_RECORDS: u64 = 1000;
const LOOK_INTERVAL: Duration = Duration::from_millis(200);

/// One comparison.
pub struct Diff<'a> {
    /// The candidate.
    pub application: &'a Application,
    /// The time at which both start empty, in epoch milliseconds. Otherwise they start from the live
    /// state.
    pub since: Option<i64>,
    /// What `--discard-state` names.
    pub discard: &'a [String],
    /// For how long it waits for input, if there is little. With `None` it follows the input.
    pub wait: Option<Duration>,
    /// Once this is set, it reports what it has.
    pub stop: &'a Arc<AtomicBool>,
    /// How many examples of each kind it keeps, for each topic and store.
    pub examples: usize,
    /// Room for the state.
    pub scratch: &'a Scratch,
    /// The cluster, which it only reads.
    pub cluster: &'a dyn Cluster,
    /// Ends it with an error.
    pub cancel: &'a CancelToken,
}

/// What both sides start from.
#[derive(Default)]
struct Start {
    stores: Vec<Arc<dyn Store>>,
    progress: Vec<Progress>,
    cut: Option<Cut>,
}

impl Diff<'_> {
    /// Runs both, and returns how they differ.
    pub fn run(&self) -> Result<Report, RuntimeError> {
        let Self { cluster, cancel, .. } = *self;
        let spinner = progress::spinner("loading the current deployment");
        let history =
            DeploymentLog::read(&self.application.pipeline().application, cluster, cancel)?;
        let current = Edition::current(
            &LocalFile::from(self.application.clone()),
            &history,
            cluster,
            cancel,
        )?;
        let draft = self.draft(&history)?;
        let ledger = Arc::new(draft.plan.ledger().cloned().unwrap_or_default());
        let candidate = Edition::fit(
            draft.application().clone(),
            ledger,
            history.routes.clone(),
            cluster,
            cancel,
        )?;
        spinner.set_message("reading the live state");
        let loading =
            Diff { cancel: &CancelToken::for_command_until(Arc::clone(self.stop)), ..*self };
        let start = match self.since {
            Some(_) => Start::default(),
            None => loading.live_state(&current, !draft.plan.drains().is_empty(), &history)?,
        };
        let mut editions = [current, candidate];
        loop {
            let mut runs = self.open(&editions, &start, &history)?;
            let outcome = self.compare(&mut runs, &|records| {
                spinner.set_message(format!("compared {records} records"))
            });
            let side = runs.failed % 2;
            match outcome {
                Err(RuntimeError::HoldTask(Some(Doubt { found: Some((source, _)), .. }))) => {
                    editions[side] = editions[side].rerouting(source, cluster, cancel)?;
                }
                Err(RuntimeError::HaltTask(failure)) => {
                    let whose = ["the current deployment", "the candidate"][side];
                    let failure = editions[side].application.redact(&failure.to_string());
                    return Err(RuntimeError::Fatal(format!(
                        "{whose} halts, and cannot go on: {failure}"
                    )));
                }
                outcome => return outcome,
            }
        }
    }

    fn draft(&self, history: &History) -> Result<Draft, RuntimeError> {
        let mut state = StateOptions { discard: self.discard.into(), ..StateOptions::default() };
        let plan = |state: &StateOptions| {
            Draft::untried(
                self.application,
                Origin::Deploy,
                state,
                history,
                self.cluster,
                self.cancel,
            )
        };
        let mut draft = plan(&state)?;
        // No state is kept then, so none needs to fit.
        if self.since.is_some() && draft.plan.stores.iter().any(|store| store.fate == Fate::Refused)
        {
            state.discard.extend(draft.plan.refusals.iter().filter_map(|it| it.discard.clone()));
            draft = plan(&state)?;
        }
        match draft.plan.refusals.first() {
            None => Ok(draft),
            Some(refusal) => Err(RuntimeError::FixPipeline(format!(
                "the file cannot start from the live state, though with `--since` both start empty:\n  {refusal}"
            ))),
        }
    }

    fn memory(&self) -> usize {
        self.application.pipeline().cache_memory_bytes as usize
    }

    fn live_state(
        &self,
        current: &Edition,
        must_drain: bool,
        history: &History,
    ) -> Result<Start, RuntimeError> {
        let mut cutter =
            Cutter::open(current, history.controls.clone(), self.cluster, self.cancel)?;
        if must_drain {
            let run = second_run::settle(
                &mut cutter,
                &history.controls,
                self.scratch,
                &mut |_, _, _| Ok(()),
            )?;
            let tasks = run
                .shadow
                .tasks()
                .iter()
                .map(|it| (Arc::clone(&it.stores.disk), it.progress.clone()));
            let (stores, progress) = tasks.unzip();
            return Ok(Start { stores, progress, cut: None });
        }
        let mut snapshot = Snapshot::new(&cutter, |_| true, self.scratch, self.memory() / 4)?;
        let cut = snapshot.catch_up(&mut cutter, &|_, _, _| Ok(()))?;
        Ok(Start { stores: snapshot.stores, progress: cut.progress(), cut: Some(cut) })
    }

    /// Opens the current deployment, the candidate, and then each again.
    fn open(
        &self,
        editions: &[Edition; 2],
        start: &Start,
        history: &History,
    ) -> Result<Runs, RuntimeError> {
        let Self { cluster, cancel, .. } = *self;
        let tasks = editions.iter().map(|it| it.layout.tasks() as usize).max().unwrap_or(0);
        let mut bases = start.stores.clone();
        // The last is for the global tables.
        while bases.len() <= tasks {
            bases.push(self.scratch.store()?);
        }
        let mut records = [start.progress.clone(), start.progress.clone()];
        for (progress, edition) in records.iter_mut().zip(editions) {
            progress.resize(edition.layout.tasks() as usize, Progress::default());
            edition.begin_sources(progress, cluster, cancel)?;
            for partition in edition.sources().flat_map(|(_, topic)| edition.partitions(topic)) {
                let Some(time) = self.since else { break };
                let end = cancel.retry(|| cluster.watermarks(&partition))?.end;
                let offset = cancel.retry(|| cluster.first_offset_since(&partition, time))?;
                progress[partition.number as usize]
                    .offsets
                    .insert(partition.topic, offset.unwrap_or(end));
            }
        }
        let mut runs = Vec::new();
        for side in [0, 1, 0, 1] {
            let edition = &editions[side];
            let name = uuid::Uuid::new_v4().simple().to_string();
            let layer = |base: &Arc<dyn Store>| {
                Arc::new(Layer::new(Arc::clone(base), &name)) as Arc<dyn Store>
            };
            let own = bases.iter().map(layer).zip(records[side].clone()).collect();
            let config = TaskConfig {
                topology: Arc::new(all_in_order(&edition.pipeline.topology)),
                codecs: edition.application.schemas().read_only(),
                coalesce: false,
                ..edition.task_config(self.memory() / 16)
            };
            let mut run =
                Run::open(edition.clone(), config, own, layer(&bases[tasks]), &history.controls)?;
            run.halts = Some(Vec::new());
            run.shadow.checksums();
            start.cut.iter().for_each(|cut| run.add_in_flight(cut, &editions[0]));
            run.load_global_tables(cluster, cancel)?;
            runs.push(run);
        }
        Runs::open(runs, |_| true, self.memory() / 10, cluster)
    }

    fn compare(&self, runs: &mut Runs, on_progress: &dyn Fn(u64)) -> Result<Report, RuntimeError> {
        let topologies = [0, 1].map(|side| Arc::clone(&runs.runs[side].edition.pipeline.topology));
        let topics = std::cell::RefCell::new(self.topic_diffs(&topologies));
        let deadline = self.wait.map(|wait| sys::now() + wait);
        let on_commit = &mut |run: usize, _, commit: &Commit| {
            let Some(topology) = topologies.get(run) else { return Ok(()) };
            let mut topics = topics.borrow_mut();
            for (topic, partition, record) in commit.outputs.iter().flat_map(|output| output.iter())
            {
                if let Some(diff) = topics.get_mut(&topology.topics[topic].name) {
                    diff.add(run, partition, record);
                }
            }
            Ok(())
        };
        let mut has_stopped = false;
        while !has_stopped {
            let ends = reading::ends(self.cluster, &runs.inputs.partitions(), self.cancel)?;
            runs.limit(&ends, &ends);
            runs.advance(self.cancel, on_commit, &mut |runs| {
                topics.borrow_mut().values_mut().for_each(TopicDiff::tidy);
                on_progress(runs.inputs.records);
                if self.stop.load(Ordering::Relaxed) && !std::mem::replace(&mut has_stopped, true) {
                    runs.end_here();
                }
                Ok(false)
            })?;
            let has_enough =
                runs.inputs.records >= if self.since.is_some() { 0 } else { ENOUGH_RECORDS };
            if deadline.is_some_and(|deadline| has_enough || sys::now() >= deadline) {
                break;
            }
            self.cancel.sleep(LOOK_INTERVAL)?;
        }
        let topics =
            topics.into_inner().into_iter().map(|(name, diff)| (name, diff.finish())).collect();
        self.conclude(runs, Report { records: runs.inputs.records, topics, ..Report::default() })
    }

    fn topic_diffs(&self, topologies: &[Arc<Topology>; 2]) -> BTreeMap<String, TopicDiff> {
        let written = topologies.iter().flat_map(|topology| {
            let topics = topology.operators.iter().flat_map(|it| it.topics_written());
            topics
                .filter(|&it| topology.sender(it).is_none())
                .map(|it| topology.topics[it].name.clone())
        });
        let diff = |name: &String| {
            let formats = topologies
                .each_ref()
                .map(|it| formats_of(it, it.topics.iter().position(|it| it.name == *name)));
            TopicDiff::new(formats, self.examples)
        };
        written.map(|name| (diff(&name), name)).map(|(diff, name)| (name, diff)).collect()
    }

    fn conclude(&self, runs: &mut Runs, mut report: Report) -> Result<Report, RuntimeError> {
        let [current, candidate, current_again, candidate_again] = &mut runs.runs[..] else {
            return Ok(report);
        };
        report.stores = stores::compare(current, candidate, self.examples)?;
        let only_in = |run: &Run, other: &Run| {
            let halts = run.halts.iter().flatten();
            let own = halts
                .filter(|it| other.halts.iter().flatten().all(|other| other.source != it.source));
            own.map(|failure| run.edition.application.redact(&failure.to_string())).collect()
        };
        (report.current_halts, report.candidate_halts) =
            (only_in(current, candidate), only_in(candidate, current));
        report.doubts.extend(first_whim(current, current_again, "the current deployment"));
        report.doubts.extend(first_whim(candidate, candidate_again, "the candidate"));
        let all = || report.topics.values().chain(report.stores.values());
        let is_equal = all().all(|it| it.are_none())
            && report.current_halts.is_empty()
            && report.candidate_halts.is_empty();
        if is_equal && report.records == 0 {
            report.doubts.push("no input came. `--since` takes earlier input, and `--wait` or `--follow` wait longer".into());
        }
        report.equal = report.doubts.is_empty().then_some(is_equal);
        Ok(report)
    }
}

/// Has every stage take its records in the order of time, so that even the updates on the way to a
/// result do not depend on how the runs were scheduled.
fn all_in_order(topology: &Topology) -> Topology {
    let mut ordered = topology.clone();
    ordered.stages.iter_mut().for_each(|stage| stage.is_ordered = !stage.global);
    ordered
}

/// Names the first operator that has done something else in a second run of the same code.
fn first_whim(run: &mut Run, again: &mut Run, whose: &str) -> Option<String> {
    let (ours, theirs) = (run.shadow.checksums(), again.shadow.checksums());
    let topology = &run.edition.pipeline.topology;
    let differs = |id: usize| {
        ours[id] != theirs[id] && !matches!(topology.operators[id].op, Op::Receive { .. })
    };
    let node = &topology.operators[(0..ours.len()).find(|&id| differs(id))?].node;
    let functions =
        topology.functions.iter().filter(|it| it.node == *node && it.plugin().is_some());
    let functions: Vec<_> = functions.map(|function| format!(" (`{}`)", function.label)).collect();
    Some(format!(
        "node `{node}`{} of {whose} is not deterministic: two runs on the same input gave different results. Look for use of the clock, random numbers or globals",
        functions.concat()
    ))
}
