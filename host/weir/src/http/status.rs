//! `/v1/status`. Each instance reports on its own tasks, and the one that is asked joins the
//! reports. Unlike a scan it does not fail for want of one, since that is when it is needed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use weir_engine::counters::Counts;
use weir_engine::query;

use super::{Service, Shared};
use crate::runtime::ports::{Offsets, Partition};
use crate::runtime::roster::{self, Member};
use crate::runtime::status::{Restore, TaskPhase, TaskState};
use crate::runtime::view::{Reading, View};

pub const PEER_PATH: &str = "/v1/peer/status";
const KAFKA_TIME: Duration = Duration::from_secs(2);
const PEER_TIME: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub struct Report {
    incarnation: String,
    version: String,
    pub ready: bool,
    pub tasks: BTreeMap<u32, TaskReport>,
    pub parts: BTreeMap<String, Value>,
    nodes: BTreeMap<String, NodeCounts>,
}

/// Since the instance started.
#[derive(Default, Serialize, Deserialize)]
struct NodeCounts {
    records: u64,
    /// By reason.
    dropped: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
pub struct TaskReport {
    pub phase: TaskPhase,
    worker: usize,
    error: Option<String>,
    restore: Option<Restore>,
    /// Absent unless the task is open, and its worker in touch with the group.
    inputs: Option<Vec<Input>>,
    windows: Vec<Windows>,
}

#[derive(Serialize, Deserialize)]
struct Input {
    topic: String,
    /// The next to read, as committed.
    offset: i64,
    lag: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct Windows {
    store: String,
    closed_before: Option<i64>,
    held_by: u32,
}

impl TaskReport {
    fn new(view: &View, task: u32, state: TaskState) -> Self {
        let TaskState { worker, phase, error, restore } = state;
        let (inputs, windows) =
            view.read(Some(task), false, |reading| progress(task, reading)).ok().unzip();
        Self { phase, worker, error, restore, inputs, windows: windows.unwrap_or_default() }
    }

    pub fn lag(&self) -> Option<i64> {
        self.inputs.as_ref()?.iter().map(|input| input.lag).sum()
    }
}

fn progress(task: u32, reading: &Reading<'_>) -> (Vec<Input>, Vec<Windows>) {
    let (topology, layout) = (reading.deployment.topology(), &reading.deployment.plan.layout);
    let inputs = (reading.progress.offsets.iter()).map(|(topic, &offset)| Input {
        topic: topic.clone(),
        offset,
        lag: None,
    });
    let windows = query::open_windows(topology, layout, task, reading.progress).into_iter();
    let windows = windows.map(|open| Windows {
        store: topology.stores[open.store].label.clone(),
        closed_before: open.closed_before,
        held_by: open.held_by,
    });
    (inputs.collect(), windows.collect())
}

pub async fn of_instance(State(service): Shared) -> Json<Report> {
    Json(own_report(&service).await)
}

pub async fn own_report(service: &Service) -> Report {
    let (showcase, view) = (&service.showcase, service.view().ok());
    let mut tasks = BTreeMap::new();
    if let Some(view) = &view {
        let states = showcase.status.tasks().into_iter();
        tasks.extend(states.map(|(task, state)| (task, TaskReport::new(view, task, state))));
        for error in tasks.values_mut().filter_map(|report| report.error.as_mut()) {
            *error = view.deployment().application.redact(error);
        }
    }
    let inputs = tasks.iter_mut().flat_map(|(&task, report)| {
        report
            .inputs
            .iter_mut()
            .flatten()
            .map(move |input| (Partition::new(&input.topic, task), input))
    });
    let inputs: Vec<_> = inputs.collect();
    let ends = ends(service, inputs.iter().map(|(partition, _)| partition.clone()).collect()).await;
    for (partition, input) in inputs {
        input.lag = ends.get(&partition).map(|end| (end - input.offset).max(0));
    }
    Report {
        incarnation: showcase.roster.incarnation().into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ready: view.is_some_and(|view| view.is_ready()),
        tasks,
        parts: showcase.status.parts(),
        nodes: showcase.meters.nodes.lock().iter().map(node_counts).collect(),
    }
}

fn node_counts((node, counts): (&String, &Counts)) -> (String, NodeCounts) {
    let dropped = counts.drops().map(|(reason, count)| (reason.name().to_owned(), count));
    (node.clone(), NodeCounts { records: counts.records, dropped: dropped.collect() })
}

fn sum_nodes<'a>(reports: impl Iterator<Item = &'a Report>) -> BTreeMap<&'a str, NodeCounts> {
    let mut sums = BTreeMap::<_, NodeCounts>::new();
    for (node, counts) in reports.flat_map(|report| &report.nodes) {
        let sum = sums.entry(node.as_str()).or_default();
        sum.records += counts.records;
        for (reason, count) in &counts.dropped {
            *sum.dropped.entry(reason.clone()).or_default() += count;
        }
    }
    sums
}

/// As many as Kafka tells in time.
async fn ends(service: &Service, partitions: Vec<Partition>) -> Offsets {
    let (cluster, stop_at) = (Arc::clone(&service.cluster), Instant::now() + KAFKA_TIME / 2);
    let ends = tokio::task::spawn_blocking(move || {
        let end =
            |partition| Some(cluster.watermarks(&partition).ok()?.end).map(|end| (partition, end));
        partitions.into_iter().take_while(|_| Instant::now() < stop_at).map_while(end).collect()
    });
    timeout(KAFKA_TIME, ends).await.ok().and_then(Result::ok).unwrap_or_default()
}

async fn report_of(service: &Service, member: &Member) -> Result<Report, String> {
    if member.instance == service.showcase.roster.id() {
        return Ok(own_report(service).await);
    }
    let address = member.address.as_deref().ok_or("it runs without --advertise")?;
    let report: Report =
        service.peers.ask(address, PEER_PATH, None, Instant::now() + PEER_TIME).await?;
    let is_its_own = report.incarnation == member.incarnation;
    is_its_own.then_some(report).ok_or_else(|| "another process has its address now".into())
}

pub async fn of_application(State(service): Shared) -> Json<Value> {
    let members = service.showcase.roster.members();
    let reports = join_all(members.iter().map(|member| report_of(&service, member))).await;
    let reports: BTreeMap<_, _> =
        members.iter().map(|member| &*member.instance).zip(reports).collect();
    let announced = members.iter().filter_map(|member| member.active.last()).map(|last| last + 1);
    let count = service.view().map_or_else(|_| announced.max().unwrap_or(0), |view| view.tasks());

    let (mut tasks, mut windows, mut lag) = (Vec::new(), BTreeMap::<_, &Windows>::new(), Some(0));
    for task in 0..count {
        let report = |owner: &Member| reports[&*owner.instance].as_ref().ok()?.tasks.get(&task);
        let mut owners = roster::owners(&members, task);
        owners.sort_by_key(|owner| Reverse(report(owner).map(|report| report.inputs.is_some())));
        let (owner, report) =
            (owners.first().copied(), owners.first().and_then(|owner| report(owner)));
        for open in report.iter().flat_map(|report| &report.windows) {
            let slowest = windows.entry(&open.store).or_insert(open);
            *slowest = std::cmp::min_by_key(*slowest, open, |open| open.closed_before);
        }
        lag = lag.zip(report.and_then(TaskReport::lag)).map(|(sum, lag)| sum + lag);
        let is_unreachable = owner.is_some_and(|owner| reports[&*owner.instance].is_err());
        tasks.push(describe_task(&members, task, owner, report, is_unreachable));
    }
    let instances =
        members.iter().map(|member| describe_instance(member, &reports[&*member.instance]));
    Json(json!({
        "application": service.application,
        "lag": lag.filter(|_| count > 0),
        "instances": instances.collect::<Vec<_>>(),
        "tasks": tasks,
        "windows": windows.into_values().collect::<Vec<_>>(),
        "nodes": sum_nodes(reports.values().flatten()),
    }))
}

fn describe_task(
    members: &[Member],
    task: u32,
    owner: Option<&Member>,
    report: Option<&TaskReport>,
    is_unreachable: bool,
) -> Value {
    let standbys = roster::standbys(members, task).into_iter();
    let standbys = standbys
        .map(|member| json!({ "instance": member.instance, "lag": member.standbys[&task] }));
    let unreported = if is_unreachable { "unreachable" } else { "unassigned" };
    json!({
        "task": task,
        "phase": report.map_or(json!(unreported), |report| json!(report.phase)),
        "instance": owner.filter(|_| report.is_some() || is_unreachable).map(|owner| &owner.instance),
        "worker": report.map(|report| report.worker),
        "lag": report.and_then(TaskReport::lag),
        "inputs": report.and_then(|report| report.inputs.as_deref()).unwrap_or_default(),
        "restore": report.and_then(|report| report.restore.as_ref()),
        "error": report.and_then(|report| report.error.as_ref()),
        "standbys": standbys.collect::<Vec<_>>(),
    })
}

fn describe_instance(member: &Member, report: &Result<Report, String>) -> Value {
    let mut entry = json!({
        "instance": member.instance,
        "host": member.address,
        "state": match report {
            Err(_) => "unreachable",
            Ok(_) if member.stopping => "stopping",
            Ok(report) if report.ready => "ready",
            Ok(_) => "starting",
        },
        "error": report.as_ref().err(),
        "version": report.as_ref().ok().map(|report| &report.version),
        "active": member.active,
        "standbys": member.standbys.keys().collect::<Vec<_>>(),
        "deployment": member.deployment,
    });
    for (name, part) in report.iter().flat_map(|report| &report.parts) {
        entry[name] = part.clone();
    }
    entry
}
