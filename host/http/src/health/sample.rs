//! What one instance measures of itself. It works out its own rates by its own clock, so a peer
//! that misses a sample lacks a figure, and never gets a wrong one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use weir_runtime::telemetry::status::{Notes, OrderWait, TaskPhase};

use crate::Service;
use crate::status::{self, InstanceReport};

/// Rates span this many samples, since workers pass their counts on only twice a second.
const RATE_SAMPLES: usize = 3;

/// One instance's figures at one time.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// For how long Kafka has not answered, if it does not.
    pub cut_off_ms: Option<i64>,
    pub tasks: BTreeMap<u32, TaskSample>,
    pub notes: Notes,
    /// The rates of the nodes that have done anything.
    pub rates: BTreeMap<String, Rates>,
    /// The commits since the sample before.
    pub commits: Commits,
}

/// How one task stands.
#[derive(Clone, Serialize, Deserialize)]
pub struct TaskSample {
    pub phase: TaskPhase,
    /// Whether the task is open, and its worker in touch with the group.
    pub is_served: bool,
    pub error: Option<String>,
    /// The lag under the name of the node that reads each input, if all of it is known.
    pub lags: Option<Vec<(String, i64)>>,
    pub waiting: Vec<OrderWait>,
}

/// What one node does in a second.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rates {
    pub records: f64,
    /// The dropped records, by reason.
    pub dropped: BTreeMap<String, f64>,
}

/// Some commits.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Commits {
    pub succeeded: u64,
    /// The time that those took together.
    pub seconds: f64,
    pub failed: u64,
}

/// Takes an instance's samples, one after another.
#[derive(Default)]
pub struct Sampler {
    /// The counters at the latest samples, oldest first.
    before: VecDeque<Totals>,
    /// The question to Kafka that is under way. No sample waits for it.
    probe: Option<(Instant, JoinHandle<bool>)>,
    /// When the first of the questions was asked that have gone unanswered.
    cut_off_at: Option<Instant>,
}

/// The counters at one time.
struct Totals {
    at: Instant,
    nodes: weir_engine::counters::Counters,
    commits: Commits,
}

impl Sampler {
    pub async fn take(&mut self, service: &Service) -> Sample {
        self.probe_kafka(service);
        let InstanceReport { tasks, notes, .. } = status::own_report(service).await;
        let now = Totals::of(service);
        let rates = self.before.front().map(|it| now.rates_since(it)).unwrap_or_default();
        let commits = self.before.back().map(|it| now.commits_since(it)).unwrap_or_default();
        self.before.push_back(now);
        self.before.drain(..self.before.len().saturating_sub(RATE_SAMPLES));
        let deployment = service.view().ok().map(|view| view.deployment());
        let reader_of = |topic: &str| {
            let topology = deployment.as_ref()?.topology();
            let reads = |id: usize| topology.topics[id].name == topic;
            let reader = topology.operators.iter().find(|it| it.op.topic_read().is_some_and(reads));
            Some(reader?.node.clone())
        };
        let tasks = tasks.into_iter().map(|(task, report)| {
            // Without Kafka, the ends of the inputs are only those that it told last.
            let lags = report.inputs.filter(|_| self.cut_off_at.is_none()).and_then(|inputs| {
                let lags = inputs
                    .iter()
                    .map(|it| Some((reader_of(&it.topic).unwrap_or_default(), it.lag?)));
                lags.collect()
            });
            let (phase, is_served) = (report.phase, report.is_served);
            (
                task,
                TaskSample { phase, is_served, error: report.error, lags, waiting: report.waiting },
            )
        });
        let cut_off_ms = self.cut_off_at.map(|at| at.elapsed().as_millis() as i64);
        Sample { cut_off_ms, tasks: tasks.collect(), notes, rates, commits }
    }

    fn probe_kafka(&mut self, service: &Service) {
        if let Some((asked_at, probe)) = &mut self.probe {
            let Some(answered) = probe.now_or_never() else { return };
            let since = self.cut_off_at.unwrap_or(*asked_at);
            self.cut_off_at = matches!(answered, Ok(false)).then_some(since);
        }
        let cluster = Arc::clone(&service.cluster);
        let topic = format!("{}.instances", service.application);
        // One broker that does not answer is no outage, so another gets the chance.
        let probe = move || (0..2).any(|_| cluster.describe(&[&topic]).is_ok());
        self.probe = Some((Instant::now(), tokio::task::spawn_blocking(probe)));
    }
}

impl Totals {
    fn of(service: &Service) -> Self {
        let metrics = &service.handle.telemetry().metrics;
        let timings = metrics.commits.snapshot();
        let (succeeded, seconds) =
            timings.get("succeeded").map_or((0, 0.0), |it| (it.count, it.sum));
        let failed = timings.get("failed").map_or(0, |it| it.count);
        let nodes = metrics.nodes.lock().clone();
        Self { at: Instant::now(), nodes, commits: Commits { succeeded, seconds, failed } }
    }

    fn rates_since(&self, before: &Self) -> BTreeMap<String, Rates> {
        let seconds = (self.at - before.at).as_secs_f64().max(0.001);
        let rates = self.nodes.iter().map(|(node, counts)| {
            let counts = counts.since(before.nodes.get(node).copied().unwrap_or_default());
            let drops =
                counts.drops().map(|(reason, it)| (reason.name().into(), it as f64 / seconds));
            (
                node.clone(),
                Rates { records: counts.records as f64 / seconds, dropped: drops.collect() },
            )
        });
        rates.collect()
    }

    fn commits_since(&self, before: &Self) -> Commits {
        Commits {
            succeeded: self.commits.succeeded - before.commits.succeeded,
            seconds: self.commits.seconds - before.commits.seconds,
            failed: self.commits.failed - before.commits.failed,
        }
    }
}
